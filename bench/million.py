"""Writes a tar stream of many tiny files to standard output. Usage: million.py COUNT"""

import sys
import tarfile
from collections.abc import Iterator

BLOCK = 512
PER_DIRECTORY = 100
CHECKSUM = slice(148, 156)


def path_of(index: int) -> str:
    return f"tree/{index // PER_DIRECTORY**2:03}/{index // PER_DIRECTORY % PER_DIRECTORY:02}/{index:07}.txt"


def content_of(index: int) -> bytes:
    return b"file %07d\n" % index


def members(count: int) -> Iterator[bytes]:
    """Only the name and checksum differ between headers. tarfile would take a minute to make them all."""
    info = tarfile.TarInfo(path_of(0))
    info.size = len(content_of(0))
    header = info.tobuf(tarfile.USTAR_FORMAT)
    middle, end = header[len(info.name) : CHECKSUM.start], header[CHECKSUM.stop :]
    constant = sum(middle + b" " * 8 + end)
    for index in range(count):
        name = path_of(index).encode()
        checksum = b"%06o\0 " % (constant + sum(name))
        yield name + middle + checksum + end + content_of(index).ljust(BLOCK, b"\0")
    yield bytes(2 * BLOCK)


if __name__ == "__main__":
    with open(sys.stdout.fileno(), "wb", buffering=1 << 16, closefd=False) as stream:
        stream.writelines(members(int(sys.argv[1])))
