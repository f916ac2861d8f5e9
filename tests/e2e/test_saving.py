"""What is written reaches the store, however the mount ends."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

import linux
import trees
from harness import wait_until
from linux import KIB, MIB, opened

WORK = "mkdir -p a/b && seq 100000 >a/b/numbers && ln a/b/numbers link && mv a c && echo end >>link"

# In a process of its own, because closing any descriptor of a file writes its pages back,
# and starting a command closes copies of ours.
HOLD_A_DIRTY_MAPPING = """
import mmap, sys
file = open("mapped", "r+b")
pages = mmap.mmap(file.fileno(), 0)
pages[5000:5005] = b"dirty"
print("written", flush=True)
sys.stdin.read()
"""


def worked_on(mount):
    mount.sh(WORK)
    return trees.snapshot(mount.path)


def assert_store_has(mount, tree):
    __tracebackhide__ = True
    trees.assert_same(trees.snapshot(mount.from_another_host().path), tree, "on another host")


def test_sync_saves_everything(mount):
    tree = worked_on(mount)
    mount.sync()
    mount.daemon.kill()
    assert_store_has(mount, tree)


@pytest.mark.parametrize("path", ["link", "c"], ids=["file", "directory"])
def test_fsync_saves_every_earlier_operation(mount, path):
    tree = worked_on(mount)
    with opened(mount.path / path, os.O_RDONLY) as fd:
        os.fsync(fd)
    mount.daemon.kill()
    assert_store_has(mount, tree)


def test_sync_saves_pages_that_are_still_mapped(host, mount):
    (mount.path / "mapped").write_bytes(bytes(16 * KIB))
    writer = host.start("python3", "-c", HOLD_A_DIRTY_MAPPING, cwd=mount.path, stdin=subprocess.PIPE)
    assert writer.stdout.readline() == "written\n"
    mount.sync()
    assert (mount.from_another_host().path / "mapped").read_bytes()[5000:5005] == b"dirty"


def test_writes_to_an_open_file_are_saved_unasked(proxied_host, proxy):
    mount = proxied_host.mount()
    proxy.take_traffic()
    with opened(mount.path / "log") as fd:
        os.write(fd, b"still open")

        def is_in_the_store():
            reader = mount.from_another_host()
            return linux.outcome((reader.path / "log").read_bytes) == b"still open"

        wait_until(lambda: proxy.traffic().where("PUT", "/log/"), "a commit")
        wait_until(is_in_the_store, "the write to be saved", every_s=1)


def test_sigterm_saves_and_unmounts(mount):
    tree = worked_on(mount)
    os.kill(mount.daemon.pid, signal.SIGTERM)
    assert mount.daemon.wait() == 0
    assert mount.path not in linux.mounts()
    assert_store_has(mount, tree)


def test_a_remount_straight_after_plain_umount_waits_for_the_old_daemon(proxied_host, proxy):
    mount = proxied_host.mount()
    tree = worked_on(mount)
    old = mount.daemon
    proxy.delay_s = 0.2
    subprocess.run(["umount", mount.path], check=True)
    mount.start()
    proxy.delay_s = 0
    assert old.wait() == 0
    trees.assert_same(trees.snapshot(mount.path), tree, "after the remount")
    assert_store_has(mount, tree)


def test_mounting_again_clears_a_dead_mount_and_has_everything(mount):
    tree = worked_on(mount)
    mount.daemon.kill()
    mount.start()
    trees.assert_same(trees.snapshot(mount.path), tree, "after the daemon was killed")
    mount.assert_survives_remount()


def test_umount_refuses_a_busy_mount_and_leaves_it_working(host, mount):
    with opened(mount.path / "file") as fd:
        assert "busy" in host.run("agentfs", "umount", mount.path, status=1).stderr.lower()
        os.write(fd, b"afterwards")
    mount.assert_survives_remount()


def test_a_second_writer_is_refused(rig, local_store, mount):
    other = rig.host(local_store)
    result = other.run("mount.agentfs", "work", other.home / "mnt", status=32)
    assert "work" in result.stderr
    assert rig.mount_points() == [mount.path]
    worked_on(mount)
    mount.assert_survives_remount()


def test_a_read_only_mount_changes_nothing(host, local_store, mount):
    worked_on(mount)
    mount.umount()
    store = Path(local_store["AGENTFS_STORE"])
    before = sorted(store.glob("_agentfs/sessions/**/*"))
    reader = host.mount("work", "ro")
    assert linux.outcome(os.unlink, reader.path / "link") == "EROFS"
    reader.umount()
    assert sorted(store.glob("_agentfs/sessions/**/*")) == before != []


def disk_usage(directory):
    return sum(path.lstat().st_blocks * 512 for path in directory.rglob("*"))


def test_random_writes_and_appends_to_a_file_larger_than_the_cache(host, rng):
    cache_size = 16 * MIB
    mount = host.mount("work", f"cache_size={cache_size // MIB}Mi")
    path = mount.path / "large"
    expected = bytearray(rng.randbytes(4 * cache_size))
    path.write_bytes(expected)
    for _ in range(2):
        mount.remount_cold()
        with opened(path) as fd:
            for _ in range(200):
                data = rng.randbytes(rng.choice([1, 4 * KIB, rng.randrange(1, 300 * KIB)]))
                offset = len(expected) if rng.random() < 0.1 else rng.randrange(len(expected))
                expected[offset : offset + len(data)] = data
                os.pwrite(fd, data, offset)
                offset = rng.randrange(len(expected))
                assert os.pread(fd, 9000, offset) == expected[offset : offset + 9000]
    mount.remount_cold()
    is_same = path.read_bytes() == expected  # pytest would try to show the difference
    assert is_same
    mount.umount()
    assert 0 < disk_usage(host.cache) < 1.25 * cache_size


def test_memory_does_not_grow_with_file_size(mount):
    size = 512 * MIB
    noise = f"head -c {size} /dev/zero | openssl enc -aes-128-ctr -K {'1' * 32} -iv {'2' * 32}"
    mount.sh(f"{noise} >huge")
    mount.sync()
    assert mount.daemon.peak_memory() < size / 2
    mount.remount_cold()
    mount.sh(f"{noise} | cmp - huge")
    assert mount.daemon.peak_memory() < size / 2


@pytest.mark.parametrize(
    "job",
    [
        "--ioengine=psync --rw=randwrite --bsrange=512-128k --fsync=64 --numjobs=2",
        "--ioengine=mmap --rw=randwrite --bs=4k --end_fsync=1",
        "--ioengine=psync --rw=write --bs=1m --direct=1",
    ],
    ids=["random", "mapped", "direct"],
)
def test_fio_verifies_before_and_after_a_remount(mount, job):
    fio = f"fio --name=job --size=16m --verify=crc32c --verify_fatal=1 --verify_state_save=0 {job}"
    mount.sh(fio, user=linux.USER)
    mount.assert_survives_remount()
    mount.sh(f"{fio} --verify_only", user=linux.USER)
