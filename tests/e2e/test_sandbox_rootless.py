"""Sandboxes of an ordinary user, who is given ids and cgroups only within these tests."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from images import docker_save, save, shell, tar
from linux import MIB, ROOT, USER
from rig import make_directory
from sandboxes import Sandbox

FIRST_ID, ID_COUNT = 3_000_000, 65536


@pytest.fixture
def user(rig, user_host):
    return user_host(USER)


def give_ids(rig, text):
    """In the mount namespace that user_host made."""
    path = make_directory(rig.directory, "ids") / "subuid"
    path.write_text(text)
    for name in ("/etc/subuid", "/etc/subgid"):
        subprocess.run(["mount", "--bind", path, name], check=True)


@pytest.fixture
def delegated(host, user):
    """A command prefix by which root becomes the user, in cgroups of their own beneath ours."""
    probe = host.sandbox("probe")
    cgroups = [path.with_name(path.name + "-user") for path in probe.cgroups()]
    probe.remove()
    for path in cgroups:
        path.mkdir()
        for name in ("cpuset.cpus", "cpuset.mems"):
            if (path / name).exists() and (path.parent / name).exists():
                (path / name).write_text((path.parent / name).read_text())
        for item in (path, *path.iterdir()):
            os.chown(item, USER, USER)
    enter = "".join(f"echo $$ > {path}/cgroup.procs; " for path in cgroups)
    yield [
        "sh",
        "-ec",
        enter + 'exec "$@"',
        "enter",
        "setpriv",
        f"--reuid={USER}",
        f"--regid={USER}",
        "--clear-groups",
    ]
    user.remove_sandboxes()
    for path in cgroups:
        wait_until(lambda path=path: not (path / "cgroup.procs").read_text(), f"{path} to empty", 30)
        path.rmdir()


def test_a_user_with_ids_and_cgroups_has_the_same_sandbox(rig, user, delegated):
    give_ids(rig, f"user{USER}:{FIRST_ID}:{ID_COUNT}\n")
    user.run(*delegated, "agentfs", "sandbox", "create", "box", "--memory", "64M", user=ROOT)
    box = Sandbox(user, user.json("sandbox", "inspect", "box"))
    assert box.description["rootless"]
    assert box.sh("id -u; echo mine > note; touch /cache/x /tmp/x") == "1000\n"
    assert box.result("python3 -c 'bytearray(b\"x\") * (100 << 20)'")["exit_code"] == 137
    (init,) = box.processes() - set(box.description["pids"].values())
    assert FIRST_ID <= box.description["host_uid"] < FIRST_ID + ID_COUNT
    assert f"Uid:\t{box.description['host_uid']}\t" in Path(f"/proc/{init}/status").read_text()
    box.remove()
    assert not box.cgroups()
    assert user.run("agentfs", "cat", "box", "note").stdout == "mine\n"


def test_a_users_root_is_read_only_and_their_cache_is_bounded(rig, user, delegated):
    give_ids(rig, f"user{USER}:{FIRST_ID}:{ID_COUNT}\n")
    run = (*delegated, "agentfs", "run", "--memory", "64M")
    script = "touch /usr/x /x; head -c 64M /dev/zero >/cache/big; wc -c </cache/big"
    result = user.run(*run, "--", "sh", "-c", script, user=ROOT)
    assert int(result.stdout) == 16 * MIB
    assert result.stderr.count("Read-only file system") == 2
    assert "No space left" in result.stderr
    image = save(user, docker_save([tar(shell())], {"config": {"Env": ["MODE=on"]}}))
    assert user.run(*run, "--image", image, "--", "/bin/sh", "-c", "echo $MODE", user=ROOT).stdout == "on\n"


@pytest.mark.parametrize(
    ("ids", "fix"),
    [("", "usermod --add-subuids"), (f"{USER}:{FIRST_ID}:{ID_COUNT}\n", "--cgroup-parent")],
    ids=["no ids", "no cgroup"],
)
def test_a_user_who_lacks_either_is_told_the_fix(rig, user, ids, fix):
    give_ids(rig, ids)
    assert fix in user.run("agentfs", "run", "--session", "box", "--", "true", status=125).stderr
    assert "box" not in user.run("agentfs", "ls").stdout


def test_no_two_sandboxes_share_an_id(rig, user, delegated):
    give_ids(rig, f"user{USER}:{FIRST_ID}:4\n")
    create = (*delegated, "agentfs", "sandbox", "create")
    for name in ("one", "two"):
        user.run(*create, name, user=ROOT)
    uids = {user.json("sandbox", "inspect", name)["host_uid"] for name in ("one", "two")}
    assert uids == {FIRST_ID + 1, FIRST_ID + 3}
    assert "widen your range" in user.run(*create, "three", user=ROOT, status=1).stderr
    user.run("agentfs", "sandbox", "rm", "one")
    user.run(*create, "three", user=ROOT)


def test_a_user_who_lacks_one_hierarchy_is_told_the_fix(rig, user, delegated):
    give_ids(rig, f"user{USER}:{FIRST_ID}:{ID_COUNT}\n")
    devices = re.search(r"(/sys/fs/cgroup/devices/\S+)/cgroup.procs", delegated[2])
    if not devices:
        pytest.skip("cgroup version 2 has one hierarchy")
    os.chown(devices[1], ROOT, ROOT)
    refusal = user.run(*delegated, "agentfs", "run", "--", "true", user=ROOT, status=125).stderr
    assert devices[1] in refusal
    assert "--cgroup-parent" in refusal


def test_a_user_has_shares(rig, user, delegated, minio):
    give_ids(rig, f"user{USER}:{FIRST_ID}:{ID_COUNT}\n")
    bucket = minio.new_bucket()
    minio.client.put(bucket, "in/file", b"text")
    shares = ("--share", f"s3://{bucket}/in:/in", "--share", f"s3://{bucket}/out:/out:rw")
    run = (*delegated, "agentfs", "run", *shares, "--", "sh", "-c", "cp /in/file /out; ! touch /in/new")
    assert "Read-only file system" in user.run(*run, user=ROOT, env=minio.environment()).stderr
    assert minio.client.get(bucket, "out/file") == b"text"


def test_gvisor_is_refused_with_the_fix(user):
    run = ("agentfs", "run", "--session", "box", "--runtime", "runsc", "--", "true")
    assert "run as root, or use --runtime runc" in user.run(*run, status=125).stderr
    assert "box" not in user.run("agentfs", "ls").stdout
