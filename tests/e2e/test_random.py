"""Random calls on a mount and on an ext4 twin must give the same results, errors and trees."""

import contextlib
import mmap
import os
import stat

import linux
from judged import assert_like_judge
from linux import KIB, MIB, USER, become, outcome
from trees import RECENT_NS, chosen_time

ROUNDS = 9
CALLS_PER_ROUND = 300
SLOTS = 6
NAMES = ["a", "b", "c", "d", "A", "a a", "e\udcff"]
XATTRS = ["user.x", "user.y", "user.z"]
FILE_MODES = [0o644, 0o644, 0o755, 0o755, 0o700, 0o555, 0o444, 0o200, 0o1777, 0o2755, 0o6755]


def summary(status):
    size = None if stat.S_ISDIR(status.st_mode) else status.st_size
    return (
        oct(status.st_mode),
        status.st_nlink,
        status.st_uid,
        status.st_gid,
        size,
        chosen_time(status.st_mtime_ns),
    )


class Side:
    """One twin's open files, and the calls on it. Paths are relative to the current directory."""

    def __init__(self, top):
        self.top = top
        self.fds = [-1] * SLOTS

    def close(self, slot):
        fd, self.fds[slot] = self.fds[slot], -1
        os.close(fd)

    def close_all(self):
        for slot in range(SLOTS):
            outcome(self.close, slot)

    def open(self, slot, path, flags, mode):
        fd = os.open(path, flags, mode)
        outcome(self.close, slot)
        self.fds[slot] = fd

    def write(self, slot, data, offset):
        return os.pwrite(self.fds[slot], data, offset)

    def write_mapped(self, slot, data, offset):
        if os.fstat(self.fds[slot]).st_size >= offset + len(data):
            with mmap.mmap(self.fds[slot], 0) as pages:
                pages[offset : offset + len(data)] = data
                pages.flush()

    def read(self, slot, size, offset):
        os.posix_fadvise(self.fds[slot], 0, 0, os.POSIX_FADV_DONTNEED)
        return os.pread(self.fds[slot], size, offset)

    def ftruncate(self, slot, size):
        os.ftruncate(self.fds[slot], size)

    def fallocate(self, slot, mode, offset, size):
        linux.fallocate(self.fds[slot], mode, offset, size)

    def copy(self, source, source_offset, target, target_offset, size):
        return linux.copy_range(self.fds[source], source_offset, self.fds[target], target_offset, size)

    def fstat(self, slot):
        return summary(os.fstat(self.fds[slot]))

    def lstat(self, path):
        return summary(os.lstat(path))

    def listdir(self, path):
        return sorted(os.listdir(path))

    def xattrs(self, path):
        return {name: os.getxattr(path, name) for name in os.listxattr(path) if name in XATTRS}

    def utime(self, path, time_ns):
        os.utime(path, ns=(time_ns, time_ns), follow_symlinks=False)

    def rename(self, old, new, flags):
        linux.rename(old, new, flags)

    def perform(self, user, name, arguments):
        """Calls the method of that name, or else the function of os."""
        with contextlib.chdir(self.top), become(user):
            return outcome(getattr(self, name, None) or getattr(os, name), *arguments)


def choose_call(rng, judge):
    """A call's name and arguments. Most suit the judge's present state, so that most calls succeed."""
    directories, files = ["."], []
    for directory in directories:
        for entry in sorted(os.scandir(f"{judge.top}/{directory}"), key=lambda entry: entry.name):
            (directories if entry.is_dir(follow_symlinks=False) else files).append(
                f"{directory}/{entry.name}"
            )
    known = directories[1:] + files
    open_slots = [slot for slot, fd in enumerate(judge.fds) if fd >= 0]

    def mostly(choices, otherwise):
        return rng.choice(choices) if choices and rng.random() < 0.9 else otherwise()

    def fresh():
        return f"{mostly(directories, lambda: rng.choice(known or ['.']))}/{rng.choice(NAMES)}"

    def path():
        return mostly(known, fresh)

    def file():
        return mostly(files, path)

    def either():
        return rng.choice([fresh, path])()

    def number():
        edge = rng.choice([0, 0, 0, 4 * KIB, 64 * KIB, 128 * KIB, MIB])
        return max(0, edge + rng.choice([-1, 0, 1, rng.randrange(100), rng.randrange(20 * KIB)]))

    def data():
        size = number() + 1
        return rng.choice([rng.randbytes(size), rng.randbytes(1) * size])

    def any_slot():
        return rng.randrange(SLOTS)

    def slot():
        return mostly(open_slots, any_slot)

    def flags():
        extra = rng.choice([0, 0, 0, os.O_TRUNC, os.O_APPEND, os.O_EXCL, os.O_NOFOLLOW])
        return os.O_RDWR | os.O_CREAT | extra

    fallocate_modes = [0, linux.KEEP_SIZE, linux.PUNCH_HOLE, linux.ZERO_RANGE]
    rename_flags = [0, 0, linux.RENAME_NOREPLACE, linux.RENAME_EXCHANGE]
    xattr_flags = [0, 0, os.XATTR_CREATE, os.XATTR_REPLACE]
    calls = [
        (12, "open", lambda: (any_slot(), rng.choice([fresh, file])(), flags(), rng.choice(FILE_MODES))),
        (1, "close", lambda: (slot(),)),
        (14, "write", lambda: (slot(), data(), number())),
        (2, "write_mapped", lambda: (slot(), data(), number())),
        (8, "read", lambda: (slot(), number(), number())),
        (3, "ftruncate", lambda: (slot(), number())),
        (3, "fallocate", lambda: (slot(), rng.choice(fallocate_modes), number(), number() + 1)),
        (4, "copy", lambda: (slot(), number(), slot(), number(), number())),
        (3, "fstat", lambda: (slot(),)),
        (4, "lstat", lambda: (either(),)),
        (3, "listdir", lambda: (rng.choice(directories),)),
        (2, "truncate", lambda: (file(), number())),
        (4, "mkdir", lambda: (fresh(), rng.choice([0o755, 0o1777]))),
        (3, "rmdir", lambda: (path(),)),
        (6, "unlink", lambda: (file(),)),
        (8, "rename", lambda: (path(), either(), rng.choice(rename_flags))),
        (3, "link", lambda: (file(), fresh())),
        # A target is one name with no "..", so no link leads out of the twin.
        (2, "symlink", lambda: (rng.choice(NAMES), fresh())),
        (1, "readlink", lambda: (path(),)),
        (2, "chmod", lambda: (path(), rng.choice(FILE_MODES))),
        (1, "lchown", lambda: (path(), rng.choice([-1, USER]), rng.choice([-1, USER]))),
        (6, "utime", lambda: (path(), rng.randrange(RECENT_NS))),
        (3, "setxattr", lambda: (path(), rng.choice(XATTRS), data()[:300], rng.choice(xattr_flags))),
        (1, "removexattr", lambda: (path(), rng.choice(XATTRS))),
        (2, "xattrs", lambda: (path(),)),
    ]
    _, name, arguments = rng.choices(calls, [weight for weight, *_ in calls])[0]
    return name, arguments()


def brief(value):
    return f"<{len(value)} bytes>" if isinstance(value, bytes) else value


def test_random_calls_agree_with_ext4(twins, actor, rng):
    mount, judge = twins
    ours, theirs = Side(mount.path), Side(judge)
    successes = 0
    try:
        for round_number in range(ROUNDS):
            for _ in range(CALLS_PER_ROUND):
                name, arguments = choose_call(rng, theirs)
                expected = theirs.perform(actor, name, arguments)
                print(name, *map(ascii, map(brief, arguments)), "->", ascii(brief(expected)))
                assert ours.perform(actor, name, arguments) == expected
                successes += not (isinstance(expected, str) and expected.startswith("E"))
                if rng.random() < 0.01:
                    print("sync")
                    mount.sync()
            assert_like_judge(mount, judge)
            if round_number % 3 == 2:
                print("cold remount")
                ours.close_all()
                theirs.close_all()
                mount.assert_survives_remount()
    finally:
        ours.close_all()
        theirs.close_all()
    assert successes > ROUNDS * CALLS_PER_ROUND / 3, "so many calls failed that the run proves little"
