"""The rows of the mounts suite."""

from dataclasses import replace
from pathlib import Path

from . import jobs
from .commands import Command
from .fixtures import PROJECT, Fixtures
from .rows import Check, Row


def rows(fixtures: Fixtures) -> list[Row]:
    """In the order in which they run, on one mount."""
    return [*tree_rows(fixtures), *git_rows(fixtures), *other_rows(fixtures)]


def is_the_tree(path: str, fixtures: Fixtures) -> Check:
    return Check(jobs.command("digest_tree", path), fixtures.digest)


def tree_rows(fixtures: Fixtures) -> list[Row]:
    intact = [is_the_tree("node_modules", fixtures)]
    read = jobs.command("read_tree", "node_modules")
    # With these flags root makes the same calls as any other user.
    untar: Command = ["tar", "xf", fixtures.tar, "--no-same-owner", "--no-same-permissions"]
    return [
        Row("untar", "tar x", untar, intact, writes=True),
        Row("read", "Read every file", read, intact, needs=["untar"], follows_on=True, charted=True),
        Row(
            "mount",
            "Mount and first file, cold",
            ["cat", "node_modules/express/package.json"],
            intact,
            needs=["untar"],
            cold=True,
            remounts=True,
            times_mount=True,
        ),
        Row(
            "cold-read",
            "Then read every file",
            read,
            intact,
            needs=["read", "mount"],
            follows_on=True,
            cold=True,
            charted=True,
        ),
    ]


def git_rows(fixtures: Fixtures) -> list[Row]:
    status = ["git", "-C", "clone", "status", "--porcelain"]
    return [
        Row(
            "clone",
            "git clone",
            ["git", "clone", "--quiet", "--no-hardlinks", fixtures.repository, "clone"],
            [is_the_tree("clone/node_modules", fixtures)],
            writes=True,
        ),
        Row(
            "status",
            "git status",
            status,
            [Check(status)],
            # Git rereads the files written in the same second as its index: a matter of luck.
            prepare=[["sleep", "1"], status],
            needs=["clone"],
            follows_on=True,
        ),
        Row("rm", "rm -rf", ["rm", "-rf", "clone"], [Check(["test", "!", "-e", "clone"])], needs=["clone"]),
    ]


def other_rows(fixtures: Fixtures) -> list[Row]:
    same_bytes = [Check(["cmp", fixtures.large_file, "large"])]
    size = f"{fixtures.large_file_bytes >> 20} MiB"
    sqlite = Row(
        "sqlite",
        f"{jobs.COMMITS} SQLite commits",
        jobs.command("fill_database", "notes.db"),
        [Check(jobs.command("inspect_database", "notes.db"), f"wal\nok\n{jobs.COMMITS}\n")],
        prepare=[jobs.command("create_database", "notes.db")],
        writes=True,
    )
    return [
        Row(
            "npm",
            "npm ci",
            [*fixtures.npm_ci(Path("project")), "--offline"],
            [is_the_tree("project/node_modules", fixtures)],
            prepare=[["cp", "-r", PROJECT, "project"]],
            writes=True,
        ),
        sqlite,
        Row(
            "write-large",
            f"Write {size}",
            ["dd", f"if={fixtures.large_file}", "of=large", "bs=1M"],
            same_bytes,
            prepare=[
                ["dd", f"if={fixtures.large_file}", "of=/dev/null", "bs=1M"],
                jobs.command("touch_memory", 4 * fixtures.large_file_bytes),
            ],
            writes=True,
        ),
        Row(
            "read-large",
            f"Read {size}, cold",
            ["dd", "if=large", "of=/dev/null", "bs=1M"],
            same_bytes,
            needs=["write-large"],
            cold=True,
            remounts=True,
        ),
        replace(sqlite, name="sqlite-local", title=f"{sqlite.title} with fsync=local", fsync_local=True),
    ]
