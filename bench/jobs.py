"""Work that no everyday command does. A script, so that it can be stopped when a mount hangs."""

import os
import sys
from collections.abc import Iterator

COMMITS = 200


def files_under(directory: str) -> Iterator[os.DirEntry[str]]:
    for entry in list(os.scandir(directory)):
        if entry.is_dir(follow_symlinks=False):
            yield from files_under(entry.path)
        else:
            yield entry


def content_of(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def read_tree(directory: str) -> None:
    for entry in files_under(directory):
        if not entry.is_symlink():
            content_of(entry.path)


def digest_tree(directory: str) -> None:
    """Prints a digest of every name, link and byte."""
    import hashlib

    digests = []
    for entry in files_under(directory):
        is_link = os.path.islink(entry.path)  # some peers list links as files
        content = os.fsencode(os.readlink(entry.path)) if is_link else content_of(entry.path)
        digests.append((entry.path.removeprefix(directory), is_link, hashlib.sha256(content).digest()))
    print(hashlib.sha256(repr(sorted(digests)).encode()).hexdigest())


def run_sql(path: str, statements: list[str]) -> None:
    """Commits each statement. Exits without closing, which would add a checkpoint's fsyncs."""
    import sqlite3

    database = sqlite3.connect(path, isolation_level=None)
    database.execute("PRAGMA synchronous=FULL")
    for statement in statements:
        for row in database.execute(statement):
            print(*row, flush=True)
    os._exit(0)


def create_database(path: str) -> None:
    run_sql(path, ["PRAGMA journal_mode=WAL", "CREATE TABLE notes(id INTEGER PRIMARY KEY, body)"])


def fill_database(path: str) -> None:
    run_sql(path, ["INSERT INTO notes(body) VALUES (randomblob(100))"] * COMMITS)


def inspect_database(path: str) -> None:
    run_sql(path, ["PRAGMA journal_mode", "PRAGMA integrity_check", "SELECT count(*) FROM notes"])


def inspect_django_database(path: str) -> None:
    run_sql(path, ["PRAGMA integrity_check", "SELECT count(*) FROM queries_tag"])


def touch_memory(size: str) -> None:
    """A virtual machine may hand idle memory back to its host. It is then slow to use again, which would
    favour whoever runs just after a large free."""
    import mmap

    mmap.mmap(-1, int(size), flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def command(job: str, path: object) -> list[str]:
    """What runs the function of this file named `job`, with the least start-up time."""
    return [sys.executable, "-I", "-S", __file__, job, str(path)]


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
