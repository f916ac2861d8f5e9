"""Quotas, back-pressure, a full staging disk and the memory budget."""

import os
import subprocess
from pathlib import Path

import pytest

import trees
from linux import KIB, MIB, opened, outcome
from rig import make_directory
from test_outages import await_blocked, await_drained, fsync, read_from_daemon, stats
from test_saving import assert_store_has


def noise(size):
    return f"head -c {size} /dev/zero | openssl enc -aes-128-ctr -K {'1' * 32} -iv {'2' * 32}"


def test_a_quota_of_bytes_refuses_growth_and_nothing_else(host):
    mount = host.mount("work", "quota=1Mi")
    room = os.statvfs(mount.path)
    assert room.f_blocks * room.f_frsize == MIB
    with opened(mount.path / "full") as fd:
        assert outcome(os.posix_fallocate, fd, 0, 2 * MIB) == "EDQUOT"
        assert os.write(fd, bytes(MIB)) == MIB
        assert outcome(os.write, fd, b"x") == "EDQUOT"
        assert outcome(os.setxattr, fd, "user.more", b"x") == "EDQUOT"
        assert os.pwrite(fd, b"overwritten", 100) == 11
    assert os.statvfs(mount.path).f_bavail == 0
    mount.options = ("quota=64Ki",)  # now far over it
    mount.assert_survives_remount()
    assert outcome((mount.path / "more").write_bytes, b"x") == "EDQUOT"
    mount.sh("mv full renamed && truncate -s 512K renamed && rm renamed && head -c 60K /dev/zero >more")
    mount.assert_survives_remount()


def test_a_quota_of_inodes_counts_every_kind(host):
    mount = host.mount("work", "quota_inodes=4")
    mount.sh("mkdir folder && touch file && ln -s file symlink && ln file link")
    new = mount.path / "new"
    for call in (new.touch, new.mkdir, lambda: new.symlink_to("file"), lambda: os.mkfifo(new)):
        assert outcome(call) == "EDQUOT"
    assert os.statvfs(mount.path).f_ffree == 0
    mount.sh("rmdir folder && touch new")
    mount.assert_survives_remount()


def test_deleting_makes_room_for_the_very_next_call(host):
    mount = host.mount("work", "quota=64Ki,quota_inodes=2")
    for _ in range(500):
        (mount.path / "file").write_bytes(bytes(64 * KIB))
        (mount.path / "file").unlink()


def test_writes_wait_while_staging_is_full(proxied_host, proxy):
    mount = proxied_host.mount("work", "staging_size=2Mi,deadline=500ms")
    mount.sh("echo old >old && mkdir folder && sync .")
    with proxy.refusing():
        writer = proxied_host.start("bash", "-c", f"{noise(8 * MIB)} >large", cwd=mount.path)
        await_blocked(mount, writer)
        assert outcome(fsync, mount.path / "old") == "EIO"  # so the deadline has passed, and it still waits
        assert 2 * MIB <= stats(mount)["unsaved_bytes"] <= 3 * MIB + 4 * KIB
        mount.sh("grep -q old old && rm old && rmdir folder")
        second = proxied_host.start("touch", "never", cwd=mount.path)
        await_blocked(mount, second)
        second.kill()
        second.wait(timeout=10)
    assert writer.wait() == 0
    mount.remount_cold()
    assert mount.sh(f"{noise(8 * MIB)} | cmp - large && ls") == "large\n"


@pytest.fixture
def small_disk(rig):
    """Room for the 8 MiB reserve and 4 MiB more. The rig unmounts it."""
    path = make_directory(rig.directory, "disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", path], check=True)
    return path


def fill(disk):
    assert outcome((disk / "filler").write_bytes, bytes(16 * MIB)) == "ENOSPC"


def test_a_file_larger_than_the_staging_disk(host, small_disk):
    mount = host.mount("work", f"state_dir={small_disk}")
    mount.sh(f"{noise(24 * MIB)} >large")
    mount.remount_cold()
    mount.sh(f"{noise(24 * MIB)} | cmp - large")


def test_the_staging_disk_fills_during_an_outage(proxied_host, proxy, small_disk):
    mount = proxied_host.mount("work", f"state_dir={small_disk},deadline=1s")
    mount.sh("mkdir old && for n in $(seq 1000); do echo $n >old/$n; done && echo kept >kept && sync .")
    with proxy.refusing():
        writer = proxied_host.start("bash", "-c", f"{noise(10 * MIB)} >large", cwd=mount.path)
        await_blocked(mount, writer)
        assert os.statvfs(small_disk).f_bavail * 4 * KIB < MIB
        mount.sh("rm -r old")
        assert read_from_daemon(mount.path / "kept") == b"kept\n"
    assert writer.wait() == 0
    mount.remount_cold()
    assert mount.sh(f"{noise(10 * MIB)} | cmp - large && ls") == "kept\nlarge\n"


def test_something_else_fills_the_staging_disk(host, small_disk):
    mount = host.mount("work", f"state_dir={small_disk}")
    mount.sh("echo old >old && echo kept >kept && sync .")
    fill(small_disk)
    assert outcome((mount.path / "new").write_bytes, b"new") == "ENOSPC"
    mount.sh("rm old && sync .")
    assert read_from_daemon(mount.path / "kept") == b"kept\n"
    (small_disk / "filler").unlink()
    (mount.path / "new").write_bytes(b"new")
    mount.assert_survives_remount()
    assert sorted(os.listdir(mount.path)) == ["kept", "new"]


def test_a_daemon_killed_on_a_full_staging_disk_loses_nothing(host, small_disk):
    mount = host.mount("work", f"state_dir={small_disk}")
    mount.sh("seq 100000 >numbers")
    tree = trees.snapshot(mount.path)
    mount.daemon.kill()
    fill(small_disk)
    mount.start()
    assert_store_has(mount, tree)


MANY_ATTRIBUTES = """
import os, sys
for number in range(int(sys.argv[1])):
    open(f"many/{number}", "x").close()
    os.setxattr(f"many/{number}", "user.padding", os.urandom(30000))
"""


@pytest.mark.parametrize("budget_mib", [48, pytest.param(192, marks=pytest.mark.soak)])
def test_memory_stays_within_its_budget_during_an_outage(proxied_host, proxy, budget_mib):
    budget, files = budget_mib * MIB, budget_mib * 20
    mount = proxied_host.mount("work", f"memory={budget_mib}Mi")
    mount.sh("mkdir many old && touch old/{1..100} && sync .")
    idle = mount.daemon.peak_memory()
    with proxy.refusing():
        mount.sh(f"{noise(2 * budget)} >large")
        writer = proxied_host.start("python3", "-c", MANY_ATTRIBUTES, files, cwd=mount.path)
        await_blocked(mount, writer)
        mount.sh("rm -r old")
        growth = mount.daemon.peak_memory() - idle
    assert writer.wait() == 0
    await_drained(mount)
    assert growth < budget
    # AddressSanitizer's shadow and quarantine are outside the budget.
    if "asan" not in Path(f"/proc/{mount.daemon.pid}/maps").read_text():
        assert mount.daemon.peak_memory() < budget
    mount.remount_cold()
    assert mount.sh(f"{noise(2 * budget)} | cmp - large && ls many | wc -l") == f"{files}\n"
