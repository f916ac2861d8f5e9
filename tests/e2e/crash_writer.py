"""Seeded file operations, and what each does to a model. As a program, it performs them without end in the
current directory, and reports each one that returns."""

import os
import random
import sys

PAGE = 4096
NAMES = [f"{folder}/{number}" for folder in "ab" for number in range(6)]


def operations(seed, existing, fsync_share):
    """Each is one request: the kernel splits only writes that start inside a page and leave it."""
    rng, names = random.Random(seed), set(existing)
    while True:
        name, other = rng.sample(NAMES, 2)
        dice = rng.random()
        if name not in names:
            names.add(name)
            yield "create", name
        elif rng.random() < fsync_share:
            yield "fsync", name
        elif dice < 0.45:
            offset = rng.randrange(16 * PAGE)
            yield "write", name, offset, rng.randbytes(rng.randint(1, PAGE - offset % PAGE))
        elif dice < 0.7:
            yield "write", name, rng.randrange(16) * PAGE, rng.randbytes(rng.randint(1, 24 * PAGE))
        elif dice < 0.8:
            yield "truncate", name, rng.randrange(32 * PAGE)
        elif dice < 0.93:
            names = names - {name} | {other}
            yield "rename", name, other
        else:
            names.remove(name)
            yield "unlink", name


def model(files, kind, name, *rest):
    match kind, rest:
        case "create", ():
            files[name] = b""
        case "write", (offset, data):
            files[name] = files[name][:offset].ljust(offset, b"\0") + data + files[name][offset + len(data) :]
        case "truncate", (size,):
            files[name] = files[name][:size].ljust(size, b"\0")
        case "rename", (other,):
            files[other] = files.pop(name)
        case "unlink", ():
            del files[name]


def perform(kind, name, *rest):
    if kind in ("truncate", "rename", "unlink"):
        getattr(os, kind)(name, *rest)
        return
    fd = os.open(name, os.O_WRONLY | (os.O_CREAT | os.O_EXCL if kind == "create" else 0))
    if kind == "write":
        offset, data = rest
        assert os.pwrite(fd, data, offset) == len(data)
    elif kind == "fsync":
        os.fsync(fd)
    os.close(fd)


if __name__ == "__main__":
    for operation in operations(sys.argv[1], sys.argv[3:], float(sys.argv[2])):
        perform(*operation)
        os.write(1, b"files durable\n" if operation[0] == "fsync" else b"files\n")
