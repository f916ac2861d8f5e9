"""Describes a directory tree, so that two can be compared."""

import hashlib
import os
import stat

from linux import GIB, MIB, opened, outcome

# Tests set times before this one, so a later time came from the clock.
RECENT_NS = 1_600_000_000 * 10**9

_STAT_FIELDS = ("mode", "ino", "nlink", "uid", "gid", "rdev", "size", "blocks")
_TIME_FIELDS = ("atime_ns", "mtime_ns", "ctime_ns")
_ZEROS = bytes(MIB)


def _digest(path, size):
    """Blocks of zeros are left out, so that the holes of a huge file need not be read."""
    digest, offset = hashlib.sha1(), 0
    with opened(path, os.O_RDONLY) as fd:
        while True:
            if size > GIB:
                data = outcome(os.lseek, fd, offset, os.SEEK_DATA)
                offset = size if data == "ENXIO" else data - data % MIB
            block = os.pread(fd, MIB, offset)
            if not block:
                return f"{offset} bytes, {digest.hexdigest()}"
            if block != _ZEROS[: len(block)]:
                digest.update(b"%d:" % offset + block)
            offset += len(block)


def _describe(path):
    status = os.lstat(path)
    entry = {field: getattr(status, "st_" + field) for field in _STAT_FIELDS + _TIME_FIELDS}
    entry["xattrs"] = {
        name: os.getxattr(path, name, follow_symlinks=False)
        for name in os.listxattr(path, follow_symlinks=False)
        if not name.startswith("security.")  # a security module labels each filesystem differently
    }
    if stat.S_ISREG(status.st_mode):
        entry["content"] = _digest(path, status.st_size)
    elif stat.S_ISLNK(status.st_mode):
        entry["content"] = os.readlink(path)
    return entry


def snapshot(top):
    """Content, xattrs and all of stat, by relative path: what a remount must preserve."""
    tree, pending = {}, ["."]
    while pending:
        relative = pending.pop()
        path = os.path.join(top, relative)
        assert relative not in tree, f"{relative} is listed twice"
        tree[relative] = _describe(path)
        if stat.S_ISDIR(tree[relative]["mode"]):
            pending += [f"{relative}/{name}" for name in os.listdir(path)]
    return tree


def chosen_time(time_ns):
    """A time that a test set, or "now" for one that came from the clock."""
    return time_ns if time_ns < RECENT_NS else "now"


def portable(tree):
    """The part of a snapshot on which two correct filesystems agree after the same calls."""
    result, first_name = {}, {}
    for path, entry in sorted(tree.items()):
        result[path] = {key: entry[key] for key in ("mode", "nlink", "uid", "gid", "rdev", "xattrs")}
        result[path]["same file as"] = first_name.setdefault(entry["ino"], path)
        result[path]["mtime_ns"] = chosen_time(entry["mtime_ns"])
        if "content" in entry:
            result[path].update(content=entry["content"], size=entry["size"])
    return result


def assert_same(actual, expected, context):
    __tracebackhide__ = True
    lines = [f"missing: {path!r}" for path in expected.keys() - actual.keys()]
    lines += [f"unexpected: {path!r}" for path in actual.keys() - expected.keys()]
    lines += [
        f"{path!r}: {key} is {actual[path].get(key)!r}, expected {value!r}"
        for path in expected.keys() & actual.keys()
        for key, value in expected[path].items()
        if actual[path].get(key) != value
    ]
    if lines:
        raise AssertionError("\n".join([f"{len(lines)} differences {context}:", *sorted(lines)[:20]]))
