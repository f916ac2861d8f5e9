"""The Linux calls that the tests need and Python's os module lacks."""

import contextlib
import ctypes
import errno
import os
import re
import stat
import struct
import subprocess
from pathlib import Path

ROOT = 0
USER = 1000  # Like STRANGER, needs no passwd entry.
STRANGER = 4321

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

RENAME_NOREPLACE = 1
RENAME_EXCHANGE = 2

KEEP_SIZE = 0x01
PUNCH_HOLE = 0x02 | KEEP_SIZE
ZERO_RANGE = 0x10

_AT_FDCWD = -100
_CLONE_FS = 0x200
_CLONE_NEWNS = 0x20000
_CLONE_NEWNET = 0x40000000
_PR_SET_CHILD_SUBREAPER = 36

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def rename(old, new, flags):
    _check(_libc.renameat2(_AT_FDCWD, os.fsencode(old), _AT_FDCWD, os.fsencode(new), flags))


def fallocate(fd, mode, offset, length):
    _check(_libc.fallocate64(fd, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


def copy_range(source, source_offset, target, target_offset, length):
    """copy_file_range, repeated until it has copied everything or meets the end of the source."""
    done = 0
    while done < length:
        count = os.copy_file_range(source, target, length - done, source_offset + done, target_offset + done)
        if count == 0:
            break
        done += count
    return done


def read_entries(fd):
    """The next few (name, inode, type, cookie) of an open directory; none at its end."""
    buffer = ctypes.create_string_buffer(KIB)
    size = _libc.getdents64(fd, buffer, ctypes.c_size_t(len(buffer)))
    _check(size)
    data, entries = buffer.raw[:size], []
    while data:
        inode, cookie, length, kind = struct.unpack_from("QqHB", data)
        entries.append((os.fsdecode(data[19:length].split(b"\0")[0]), inode, kind, cookie))
        data = data[length:]
    return entries


def outcome(call, *args, **kwargs):
    """What a call returns, or the name of its errno."""
    try:
        return call(*args, **kwargs)
    except OSError as error:
        return errno.errorcode[error.errno]


@contextlib.contextmanager
def opened(path, flags=os.O_RDWR | os.O_CREAT, mode=0o644):
    fd = os.open(path, flags, mode)
    try:
        yield fd
    finally:
        os.close(fd)


@contextlib.contextmanager
def become(user):
    """Makes this process, and those it starts, that user with the group of the same number."""
    groups = os.getgroups()
    os.setgroups([])
    os.setresgid(user, user, ROOT)
    os.setresuid(user, user, ROOT)
    try:
        yield
    finally:
        os.setresuid(ROOT, ROOT, ROOT)
        os.setresgid(ROOT, ROOT, ROOT)
        os.setgroups(groups)


def adopt_orphans():
    """Makes daemons our children once they detach, so that we learn how they exit."""
    _check(_libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)))


def children():
    listing = subprocess.run(
        ["pgrep", "--parent", str(os.getpid())], stdout=subprocess.PIPE, text=True, check=False
    )
    return {int(pid) for pid in listing.stdout.split()}


def mounts():
    """The type and the set of options of each mount, by its directory."""
    table = {}
    for line in Path("/proc/thread-self/mounts").read_bytes().splitlines():
        _, directory, kind, options, *_ = line.split(b" ")
        directory = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), directory)
        table[Path(os.fsdecode(directory))] = (kind.decode(), set(os.fsdecode(options).split(",")))
    return table


@contextlib.contextmanager
def _own_namespace(name, flag):
    with opened(f"/proc/thread-self/ns/{name}", os.O_RDONLY) as outside:
        _check(_libc.unshare(flag))
        try:
            yield
        finally:
            # A thread started meanwhile may still share our root and directory, and then setns refuses.
            _check(_libc.unshare(_CLONE_FS))
            _check(_libc.setns(outside, flag))


@contextlib.contextmanager
def own_network():
    """Enters a network namespace that has only loopback."""
    with _own_namespace("net", _CLONE_NEWNET):
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        yield


@contextlib.contextmanager
def own_mounts():
    """Enters a private mount namespace. The host is not touched."""
    with contextlib.chdir("/"), _own_namespace("mnt", _CLONE_NEWNS):
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        # Our copy of another test's mount would keep its daemon from seeing the unmount.
        for point, (kind, _) in mounts().items():
            if kind.startswith("fuse.") and not Path(__file__).is_relative_to(point):
                detach(point)
        yield


@contextlib.contextmanager
def own_fuse_device(directory):
    """Enters a private mount namespace in which USER and STRANGER can mount."""
    with own_mounts():
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", directory], check=True)
        node = directory / "fuse"
        os.mknod(node, stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
        node.chmod(0o666)
        subprocess.run(["mount", "--bind", node, "/dev/fuse"], check=True)
        # fusermount3 refuses a user who has no name.
        passwd = directory / "passwd"
        names = "".join(f"user{user}:x:{user}:{user}::/:/bin/sh\n" for user in (USER, STRANGER))
        passwd.write_text(names + Path("/etc/passwd").read_text())
        subprocess.run(["mount", "--bind", passwd, "/etc/passwd"], check=True)
        yield


def detach(point):
    """Unmounts lazily, which works even when the daemon is dead. It may be gone already."""
    subprocess.run(["umount", "--lazy", "--no-canonicalize", "--quiet", point], check=False)
