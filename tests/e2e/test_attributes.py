"""Modes, times, extended attributes and statfs."""

import mmap
import os
import stat
import time
from pathlib import Path

from judged import judged
from linux import MIB, PUNCH_HOLE, ROOT, fallocate, opened, outcome

OLD_NS = 1_234_567_890_123_456_789
# Longer than the kernel's coarsest clock tick, so that two stamps differ.
TICK_S = 0.02


def mode_of(path):
    return stat.S_IMODE(os.lstat(path).st_mode)


def stamped_by(action, path):
    """Which of a path's times an action moves."""
    os.utime(path, ns=(OLD_NS, OLD_NS))
    before = os.stat(path)
    time.sleep(TICK_S)
    action()
    after = os.stat(path)
    return {
        name for name in ("mtime", "ctime") if getattr(after, f"st_{name}") > getattr(before, f"st_{name}")
    }


@judged
def test_modes_and_umask():
    for mode in (0, 0o400, 0o755, 0o1777, 0o2750, 0o4711, 0o7777):
        Path(f"{mode:o}").touch()
        os.chmod(f"{mode:o}", mode)
        assert mode_of(f"{mode:o}") == mode
    saved = os.umask(0o027)
    try:
        Path("file").touch(0o666)
        os.mkdir("dir", 0o1777)
    finally:
        os.umask(saved)
    assert (mode_of("file"), mode_of("dir")) == (0o640, 0o1750)


@judged
def test_permissions_are_checked_at_open_only():
    with opened("object", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o444) as fd:
        os.write(fd, b"as git writes them")
        os.fchmod(fd, 0)
        os.ftruncate(fd, 6)
        os.fsync(fd)
        assert os.pread(fd, 99, 0) == b"as git"
    assert outcome(Path("object").read_bytes) == (b"as git" if os.getuid() == ROOT else "EACCES")


@judged
def test_directory_permissions_bind_all_but_root():
    os.mkdir("dir")
    Path("dir/file").touch()
    results = []
    for mode in (0o500, 0o300, 0o600):
        os.chmod("dir", mode)
        calls = [(os.mkdir, f"dir/{mode}"), (os.listdir, "dir"), (os.stat, "dir/file")]
        results.append([outcome(*call) == "EACCES" for call in calls])
    assert any(map(any, results)) == (os.getuid() != ROOT)
    return results


@judged
def test_a_users_write_clears_setuid():
    for name, change in [("written", lambda fd: os.write(fd, b"x")), ("cut", lambda fd: os.ftruncate(fd, 1))]:
        with opened(name) as fd:
            os.fchmod(fd, 0o6755)
            change(fd)
        assert mode_of(name) == (0o6755 if os.getuid() == ROOT else 0o755)


@judged
def test_setgid_directories_pass_it_on():
    os.mkdir("dir")
    os.chmod("dir", 0o2755)
    os.mkdir("dir/sub")
    Path("dir/file").touch()
    assert (mode_of("dir/sub"), mode_of("dir/file")) == (0o2755, 0o644)


@judged
def test_times_keep_their_nanoseconds():
    Path("file").write_text("unsaved")
    os.mkdir("dir")
    os.symlink("file", "link")
    for name, time_ns in [("file", OLD_NS), ("dir", -1_000_000_001), ("link", 2**33 * 10**9 + 999_999_999)]:
        os.utime(name, ns=(time_ns - 1, time_ns), follow_symlinks=False)
        assert (os.lstat(name).st_atime_ns, os.lstat(name).st_mtime_ns) == (time_ns - 1, time_ns)


@judged
def test_mtime_is_stamped_when_the_write_arrives():
    with opened("file") as fd:
        time.sleep(2 * TICK_S)
        start = time.time()
        os.write(fd, b"data")
        end = time.time()
        time.sleep(2 * TICK_S)
        os.fsync(fd)
    assert start - TICK_S <= os.stat("file").st_mtime <= end + 1e-6


@judged
def test_a_time_set_before_close_stays():
    """As tar and cp -p set it."""
    with opened("file") as fd:
        os.write(fd, b"data")
        os.utime(fd, ns=(OLD_NS, OLD_NS))
        os.fsync(fd)
    assert os.stat("file").st_mtime_ns == OLD_NS


@judged
def test_which_calls_stamp_a_file():
    both = {"mtime", "ctime"}
    with opened("file") as fd:
        for expected, action in [
            (both, lambda: os.write(fd, bytes(9000))),
            (both, lambda: os.truncate("file", 8000)),
            (both, lambda: fallocate(fd, PUNCH_HOLE, 0, 100)),
            (both, lambda: os.copy_file_range(fd, fd, 10, 0, 100)),
            (both, lambda: os.utime("file")),
            (both, lambda: open("file", "w").close()),
            ({"ctime"}, lambda: os.chmod("file", 0o600)),
            ({"ctime"}, lambda: os.link("file", "link")),
            ({"ctime"}, lambda: os.rename("link", "moved")),
            ({"ctime"}, lambda: os.unlink("moved")),
            ({"ctime"}, lambda: os.setxattr("file", "user.a", b"1")),
            ({"ctime"}, lambda: os.removexattr("file", "user.a")),
            (set(), lambda: Path("file").read_bytes()),
            (set(), lambda: os.fsync(fd)),
        ]:
            assert stamped_by(action, "file") == expected, f"line {action.__code__.co_firstlineno}"


@judged
def test_which_calls_stamp_a_directory():
    both = {"mtime", "ctime"}
    os.mkdir("dir")
    for expected, action in [
        (both, lambda: Path("dir/file").touch()),
        (set(), lambda: Path("dir/file").write_text("data")),
        (both, lambda: os.rename("dir/file", "file")),
        (both, lambda: os.rename("file", "dir/file")),
        (both, lambda: os.link("dir/file", "dir/link")),
        (both, lambda: os.unlink("dir/link")),
        (both, lambda: os.mkdir("dir/sub")),
        (both, lambda: os.rmdir("dir/sub")),
        (set(), lambda: os.listdir("dir")),
    ]:
        assert stamped_by(action, "dir") == expected, f"line {action.__code__.co_firstlineno}"


@judged
def test_a_write_through_a_mapping_stamps_the_file():
    """Or make and git would miss the change."""

    def write_mapped():
        with opened("file") as fd, mmap.mmap(fd, 0) as pages:
            pages[:3] = b"new"
            pages.flush()

    Path("file").write_text("old")
    assert stamped_by(write_mapped, "file") == {"mtime", "ctime"}


@judged
def test_extended_attributes():
    Path("file").touch()
    os.mkdir("dir")
    for path in ("file", "dir"):
        assert outcome(os.getxattr, path, "user.a") == "ENODATA"
        assert outcome(os.removexattr, path, "user.a") == "ENODATA"
        assert outcome(os.setxattr, path, "user.a", b"1", os.XATTR_REPLACE) == "ENODATA"
        os.setxattr(path, "user.a", b"1", os.XATTR_CREATE)
        assert outcome(os.setxattr, path, "user.a", b"2", os.XATTR_CREATE) == "EEXIST"
        # Longer than Python's first buffer, so it meets ERANGE and asks again.
        values = {"user.a": bytes(range(256)) * 8, "user.empty": b"", "user." + "n" * 250: b"long name"}
        for name, value in {**values, "user.gone": b"soon"}.items():
            os.setxattr(path, name, value)
        os.removexattr(path, "user.gone")
        assert {name: os.getxattr(path, name) for name in os.listxattr(path) if "user." in name} == values
    os.link("file", "link")
    assert os.getxattr("link", "user.empty") == b""


@judged
def test_xattr_namespaces():
    Path("file").touch()
    os.symlink("file", "link")
    assert outcome(os.setxattr, "link", "user.a", b"1", follow_symlinks=False) == "EPERM"
    return [outcome(os.setxattr, "file", name, b"1") for name in ("trusted.a", "unknown.a", "user.")]


def test_statfs_shows_room_and_use(mount):
    def used(status):
        return (status.f_blocks - status.f_bfree) * status.f_frsize, status.f_files - status.f_ffree

    empty = os.statvfs(mount.path)
    assert empty.f_namemax == 255
    assert 0 < empty.f_bavail <= empty.f_bfree <= empty.f_blocks
    assert 0 < empty.f_ffree <= empty.f_files

    (mount.path / "file").write_bytes(os.urandom(8 * MIB))
    for _ in ("unsaved", "remounted"):
        used_bytes, used_inodes = used(os.statvfs(mount.path))
        assert used_bytes >= 8 * MIB
        assert used_inodes == used(empty)[1] + 1
        mount.remount_cold()


def test_asking_for_the_birth_time_is_answered(mount):
    """The kernel sends that as a request of its own kind, which libfuse 3.18 knows and older ones do not."""
    mount.sh("printf abc > file")
    for _ in range(2):
        assert mount.sh("timeout -s KILL 20 stat --cached=never -c '%s %w' file") == "3 -\n"
