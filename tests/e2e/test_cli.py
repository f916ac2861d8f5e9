"""The commands: help, reports, settings, exit statuses, and mounts that must fail."""

import os
import socket

import pytest

import linux
from harness import wait_until

COMMANDS = ("mount", "sync", "umount", "stats", "ls")
FAILURE, USAGE = 1, 2
MOUNT8_USAGE, MOUNT8_FAILURE = 1, 32
# A mount that cannot work says so within this long. Generous, because the machine may be busy.
PATIENCE_S = 20


def test_help_lists_every_command(host):
    listed = {line.split()[0] for line in host.run("agentfs", "--help").stdout.splitlines() if line.strip()}
    assert listed >= set(COMMANDS)


@pytest.mark.parametrize("command", ["mount.agentfs", *(f"agentfs {name}" for name in COMMANDS)])
def test_help_of_each_command(host, command):
    result = host.run(*command.split(), "--help")
    assert command in result.stdout
    assert result.stderr == ""
    assert os.listdir(host.home) == []


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "agentfs"),
        ("frobnicate", "frobnicate"),
        ("ls --frobnicate", "--frobnicate"),
        ("ls --store", "--store"),
        ("sync", "DIR"),
        ("umount one two", "two"),
        ("mount", "SESSION"),
        ("mount work -o frobnicate", "frobnicate"),
    ],
)
def test_usage_errors(host, arguments, named):
    result = host.run("agentfs", *arguments.split(), status=USAGE)
    assert named in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("command", ["sync", "umount", "stats"])
@pytest.mark.parametrize("name", ["", "missing"])
def test_a_directory_that_is_no_mount_is_a_failure(host, command, name):
    assert str(host.home / name) in host.run("agentfs", command, host.home / name, status=FAILURE).stderr


def test_mounting_says_whether_it_created_or_resumed_and_where(mount, local_store):
    assert "created" in mount.message.lower()
    assert local_store["AGENTFS_STORE"] in mount.message
    mount.remount_cold()
    assert "resumed" in mount.message.lower()
    assert local_store["AGENTFS_STORE"] in mount.message


def test_a_mount_point_may_have_any_name(host):
    path = host.home / "a b,c\\d\té"
    mount = host.mount_with(path, "agentfs", "mount", "work", path)
    (path / "file").write_text("text")
    host.run("agentfs", "sync", ".", cwd=path)
    assert str(path) in host.json("stats", f"{path}/").values()
    mount.umount()


def test_relative_paths_outlive_the_daemons_change_of_directory(host):
    script = "cd && agentfs mount work mnt --store store --state-dir state --cache-dir cache"
    mount = host.mount_with(host.home / "mnt", "sh", "-c", script)
    (mount.path / "file").write_text("text")
    mount.umount()
    assert sorted(os.listdir(host.home)) == ["cache", "mnt", "state", "store"]
    assert (host.mount("work", f"store={host.home}/store").path / "file").read_text() == "text"


def test_foreground_stays_until_unmounted(host):
    path = host.home / "mnt"
    process = host.start("mount.agentfs", "work", path, "-o", "foreground")
    wait_until(lambda: path in linux.mounts(), "the mount")
    (path / "file").write_text("text")
    assert process.poll() is None
    host.run("agentfs", "umount", path)
    assert process.wait() == 0


def test_the_options_that_mount8_passes_on_are_accepted(host):
    path = host.home / "mnt"
    host.mount_with(path, "mount.agentfs", "work", path, "-n", "-o", "rw,_netdev,nofail,noatime,noexec")
    assert "noexec" in linux.mounts()[path][1]


def test_agentfs_has_a_default_store_and_mount_agentfs_has_none(rig):
    host = rig.host({})
    path = host.home / "mnt"
    assert "store" in host.run("mount.agentfs", "work", path, status=MOUNT8_USAGE).stderr
    mount = host.mount_with(path, "agentfs", "mount", "work", path)
    assert f"{host.home}/.local/share/" in mount.message


def session_ids(host, *arguments):
    return [session["id"] for session in host.json(*arguments)["sessions"]]


def test_an_option_beats_the_environment_wherever_it_stands(host, mount):
    other = host.home / "other"
    host.mount("elsewhere", f"store={other}")
    assert session_ids(host, "ls") == ["work"]
    assert session_ids(host, "ls", "--store", other) == ["elsewhere"]
    assert session_ids(host, f"--store={other}", "ls") == ["elsewhere"]


@pytest.mark.parametrize("store", ["local_store", "s3_store"])
def test_ls(request, rig, store):
    host = rig.host(request.getfixturevalue(store))
    assert session_ids(host, "ls") == []
    host.mount("beta")
    host.mount("alpha.1").umount()
    assert session_ids(host, "ls") == ["alpha.1", "beta"]
    assert {"alpha.1", "beta"} <= set(host.run("agentfs", "ls").stdout.split())


def refusal(rig, host, status, session, *arguments):
    """The message of a mount that must fail soon and leave nothing mounted or running."""
    __tracebackhide__ = True
    before = linux.children()
    command = ["timeout", PATIENCE_S, "mount.agentfs", session, host.home / "mnt", *arguments]
    message = host.run(*command, status=status).stderr
    assert rig.mount_points() == []
    for straggler in rig.adopt(linux.children() - before):
        straggler.wait()
    return message


@pytest.mark.parametrize(
    ("variable", "cause"),
    [("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch"), ("AWS_ACCESS_KEY_ID", "InvalidAccessKeyId")],
)
def test_a_wrong_key(rig, s3_store, variable, cause):
    host = rig.host({**s3_store, variable: "not-the-right-one"})
    message = refusal(rig, host, MOUNT8_FAILURE, "work")
    assert cause in message
    assert host.env["AWS_SECRET_ACCESS_KEY"] not in message
    assert cause in host.run("agentfs", "ls", status=FAILURE).stderr


def test_no_key(rig, s3_store):
    host = rig.host({**s3_store, "AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None})
    assert "AWS_ACCESS_KEY_ID" in refusal(rig, host, MOUNT8_FAILURE, "work")


def test_a_missing_bucket(rig, s3_store):
    host = rig.host({**s3_store, "AGENTFS_STORE": "s3://never-made/prefix"})
    message = refusal(rig, host, MOUNT8_FAILURE, "work")
    assert "never-made" in message
    assert "bucket" in message.lower()


@pytest.mark.parametrize(("listens", "cause"), [(False, "connect"), (True, "no answer")])
def test_an_unreachable_endpoint(rig, s3_store, listens, cause):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        port = server.getsockname()[1]
        host = rig.host({**s3_store, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"})
        message = refusal(rig, host, MOUNT8_FAILURE, "work")
    assert str(port) in message
    assert cause in message.lower()


@pytest.mark.parametrize(
    "session",
    ["", ".hidden", "../up", "a/b", "a b", "current", "\x1b[2J", "n" * 300],
    ids=lambda text: ascii(text[:10]),
)
def test_a_bad_id(rig, host, local_store, session):
    message = refusal(rig, host, MOUNT8_USAGE, session)
    assert "session" in message
    assert "\x1b" not in message
    assert os.listdir(local_store["AGENTFS_STORE"]) == []


@pytest.mark.parametrize("option", ["frobnicate", "uid=-1", "gid=1x", "cache_size=big", "idmap=maybe"])
def test_a_bad_option(rig, host, local_store, option):
    assert option.split("=")[0] in refusal(rig, host, MOUNT8_USAGE, "work", "-o", option)
    assert os.listdir(local_store["AGENTFS_STORE"]) == []


@pytest.mark.parametrize("option", ["must_exist", "ro"])
def test_a_session_that_must_exist_is_not_created(rig, host, option):
    assert "absent" in refusal(rig, host, MOUNT8_FAILURE, "absent", "-o", option)
    assert session_ids(host, "ls") == []


def test_a_mount_point_that_is_a_file(rig, host):
    (host.home / "mnt").write_text("precious")
    assert str(host.home / "mnt") in refusal(rig, host, MOUNT8_FAILURE, "work")
    assert (host.home / "mnt").read_text() == "precious"
