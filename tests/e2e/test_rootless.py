"""An ordinary user's sandbox, on cgroup v1. in_guest.py has the same for v2."""

import os
import subprocess
from pathlib import Path

import pytest

from images import docker_save, save, shell, tar
from linux import MIB, STRANGER
from rig import make_directory
from sandboxes import CGROUPS

FIRST_SUBORDINATE = 1_000_000_000


@pytest.fixture
def delegated():
    """Moves this process into cgroups beneath its own that the user may write to."""
    if not (CGROUPS / "pids").exists():
        pytest.skip("needs cgroup v1")
    memberships = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    # runc joins every hierarchy, whether or not it holds a limit.
    parents = [CGROUPS / (names.removeprefix("name=") or "unified") / path[1:] for names, path in memberships]
    parents = [parent for parent in parents if parent.exists()]
    scopes = [parent / f"agentfs-test-{os.getpid()}" for parent in parents]
    for scope in scopes:
        scope.mkdir()
        for setting in (*scope.glob("cpuset.cpus"), *scope.glob("cpuset.mems")):
            setting.write_text((scope.parent / setting.name).read_text())
        for path in (scope, scope / "cgroup.procs"):
            os.chown(path, STRANGER, STRANGER)
        (scope / "cgroup.procs").write_text("0")
    yield
    for scope in scopes:
        for pid in (scope / "cgroup.procs").read_text().split():
            (scope.parent / "cgroup.procs").write_text(pid)
        scope.rmdir()


@pytest.fixture
def rootless(user_host, delegated, rig):
    """The account exists only in the private mount namespace that user_host has entered."""
    etc = make_directory(rig.directory, "etc")
    ids = f"stranger:{FIRST_SUBORDINATE}:65536\n"
    account = f"root:x:0:0::/:/bin/sh\nstranger:x:{STRANGER}:{STRANGER}::/:/bin/sh\n"
    for name, text in {"passwd": account, "subuid": ids, "subgid": ids}.items():
        (etc / name).write_text(text)
        subprocess.run(["mount", "--bind", etc / name, f"/etc/{name}"], check=True)
    return user_host(STRANGER)


def test_the_root_is_read_only_and_the_cache_is_bounded(rootless):
    script = "id -u; touch made; touch /usr/x /x; head -c 64M /dev/zero >/cache/big; stat -c %s /cache/big"
    result = rootless.run("agentfs", "run", "--memory", "64M", "--", "sh", "-c", script)
    assert result.stdout.split() == ["1000", str(16 * MIB)]
    assert result.stderr.count("Read-only file system") == 2
    assert "No space left" in result.stderr


def test_an_image(rootless):
    image = save(rootless, docker_save([tar(shell())], {"config": {"Env": ["MODE=on"]}}))
    result = rootless.run("agentfs", "run", "--image", image, "--", "/bin/sh", "-c", "echo $MODE")
    assert result.stdout == "on\n"
