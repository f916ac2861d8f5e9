"""Work of unusual shapes. A script, like jobs.py. A job that reads fails if the bytes are wrong."""

import os
import random
import sys
import time
from collections.abc import Iterator

BLOCK = 4096
MIB = 1 << 20
POLL_S = 0.005


def require(condition: bool, what: str) -> None:
    if not condition:
        sys.exit(f"wrong content in {what}")


def line(index: int) -> bytes:
    return b"%09d the quick brown fox jumps over the lazy dog\n" % index


def create_files(directory: str, count: int, commit: bool = False) -> None:
    os.mkdir(directory)
    for index in range(count):
        fd = os.open(f"{directory}/{index}", os.O_WRONLY | os.O_CREAT, 0o644)
        os.write(fd, line(index))
        if commit:
            os.fsync(fd)
        os.close(fd)


def commit_files(directory: str, count: int) -> None:
    create_files(directory, count, commit=True)


def read_files(directory: str, count: int) -> None:
    for index in range(count):
        with open(f"{directory}/{index}", "rb", buffering=0) as file:
            require(file.readall() == line(index), file.name)


def list_files(directory: str, count: int) -> None:
    sizes = {entry.name: entry.stat().st_size for entry in os.scandir(directory)}
    require(sizes == {str(index): len(line(index)) for index in range(count)}, directory)


def append_lines(path: str, count: int) -> None:
    with open(path, "ab", buffering=0) as file:
        for index in range(count):
            file.write(line(index))


def read_lines(path: str, count: int) -> None:
    with open(path, "rb") as file:
        require(file.read() == b"".join(map(line, range(count))), path)


class Noise:
    """Bytes that do not compress, that differ in every block, and that are cheap to make again."""

    def __init__(self) -> None:
        self._pool = random.Random(0).randbytes(2 * MIB)

    def at(self, offset: int, size: int) -> bytes:
        """Within one MiB of the file."""
        start = offset // MIB + offset % MIB
        return self._pool[start : start + size]


def write_noise(path: str, mib: int) -> None:
    noise = Noise()
    with open(path, "wb") as file:
        file.writelines(noise.at(index * MIB, MIB) for index in range(mib))


def offsets(fd: int, count: int) -> Iterator[int]:
    blocks = os.fstat(fd).st_size // BLOCK
    return (block * BLOCK for block in random.Random(count).sample(range(blocks), count))


def read_blocks(path: str, count: int) -> None:
    noise, fd = Noise(), os.open(path, os.O_RDONLY)
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    for offset in offsets(fd, count):
        require(os.pread(fd, BLOCK, offset) == noise.at(offset, BLOCK), path)


def write_blocks(path: str, count: int) -> None:
    noise, fd = Noise(), os.open(path, os.O_WRONLY)
    for offset in offsets(fd, count):
        os.pwrite(fd, noise.at(offset + 1, BLOCK), offset)


def read_noise(path: str, blocks_written: int) -> None:
    noise, fd = Noise(), os.open(path, os.O_RDONLY)
    written = sorted(offsets(fd, blocks_written), reverse=True)
    for start in range(0, os.fstat(fd).st_size, MIB):
        expected = bytearray(noise.at(start, MIB))
        while written and written[-1] < start + MIB:
            offset = written.pop()
            expected[offset - start : offset - start + BLOCK] = noise.at(offset + 1, BLOCK)
        require(os.read(fd, MIB) == expected, path)


def poll(path: str, seconds: int) -> None:
    """The kernel does not cache the answer to statvfs, so each call reaches the daemon."""
    for _ in range(int(seconds / POLL_S)):
        os.statvfs(path)
        time.sleep(POLL_S)


def command(job: str, path: object, number: int) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, job, str(path), str(number)]


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
