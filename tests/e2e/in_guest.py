"""What only cgroup v2 has. These change the whole machine, so they run only in the guest of tests/vm."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import linux
from harness import wait_until
from linux import ROOT, USER
from rig import make_directory
from test_cgroups import count_forks, hold

CGROUPS = Path("/sys/fs/cgroup")


@pytest.fixture(scope="module", autouse=True)
def guest():
    assert "cgroup_no_v1=all" in Path("/proc/cmdline").read_text(), "run make check-cgroup2"
    Path("/run/subids").write_text(f"{USER}:100000:65536\n")
    for name in ("subuid", "subgid"):
        subprocess.run(["mount", "--bind", "/run/subids", f"/etc/{name}"], check=True)


@pytest.fixture
def swap(scratch):
    file = scratch / "swap"
    script = 'umask 077 && fallocate -l 1G "$0" && mkswap -q "$0" && swapon "$0"'
    subprocess.run(["sh", "-c", script, file], check=True)
    yield
    subprocess.run(["swapoff", file], check=True)


def make_cgroup(name, user=ROOT):
    """As systemd delegates one."""
    path = CGROUPS / name
    path.mkdir()
    for owned in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        os.chown(path / owned, user, user)
    return path


def joining(cgroup, user=ROOT):
    """The start of a command line that runs in that cgroup."""
    become = ("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups")
    return "sh", "-c", 'echo $$ >"$0" && exec "$@"', cgroup / "cgroup.procs", *become


def test_defaults(host):
    box = host.sandbox()
    (cgroup,) = box.cgroups()
    expected = {
        "cpu.max": "200000 100000",
        "memory.max": str(4 << 30),
        "memory.swap.max": "0",
        "pids.max": "512",
        "io.weight": "default 10",
    }
    assert {name: (cgroup / name).read_text().strip() for name in expected} == expected
    assert (box.description["cgroup"]["version"], box.description["cgroup"]["io_weight"]) == (2, 10)


def test_swap_is_no_way_past_the_memory_limit(host, swap):
    assert host.sandbox("box", "--memory", "64M").result(hold(128))["out_of_memory"]


def start_user_manager(host):
    """The systemd that a user gets by logging in. Returns how to run a command beside it."""
    runtime = make_directory(host.rig.directory, "run", host.user)
    (runtime / "default.target").write_text("[Unit]\n")
    units = f"{runtime}:{runtime}/systemd/transient"
    host.env["XDG_RUNTIME_DIR"] = runtime
    cgroup = make_cgroup(runtime.name, host.user)
    manager = (*joining(cgroup, host.user), "/lib/systemd/systemd", "--user")
    host.start(*manager, user=ROOT, env={"SYSTEMD_UNIT_PATH": units})
    wait_until((runtime / "systemd/private").exists, "the user's systemd")
    return joining(cgroup / "init.scope", host.user)


@pytest.mark.parametrize(("user", "runtime"), [(ROOT, "runc"), (ROOT, "runsc"), (USER, "runc")])
def test_limits_under_systemd(user_host, user, runtime):
    host = user_host(user)
    session = start_user_manager(host) if user != ROOT else ()
    command = ("agentfs", "run", "--json", "--runtime", runtime, "--memory", "256M", "--", "sh", "-c")
    within = host.run(*session, *command, hold(32), user=ROOT)
    assert not json.loads(within.stdout)["out_of_memory"]
    beyond = host.run(*session, *command, hold(512), user=ROOT, status=None)
    assert json.loads(beyond.stdout)["out_of_memory"], beyond.stdout + beyond.stderr
    assert not list(CGROUPS.glob("**/agentfs-*/"))


def test_without_systemd_a_shared_cgroup_is_refused_and_a_parent_is_the_way_out(host):
    with linux.own_mounts():
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run/systemd"], check=True)
        assert "--cgroup-parent" in host.run("agentfs", "sandbox", "create", "box", status=1).stderr
        parent = make_cgroup("parent")
        box = host.sandbox("box", "--cgroup-parent", parent, "--pids-limit", "20")
        assert [path.parent for path in box.cgroups()] == [parent]
        assert count_forks(box) < 20
