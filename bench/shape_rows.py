"""The shapes that a local disk and the floor can take too. Each list runs on a filesystem of its own."""

from .rows import Check, Row
from .shape_jobs import command


def wide_rows(count: int, suffix: str) -> list[Row]:
    create, intact = f"wide{suffix}", [Check(command("read_files", "wide", count))]
    work, listing = command("create_files", "wide", count), command("list_files", "wide", count)
    return [
        Row(create, f"Create {count:,} files in one directory", work, intact, writes=True),
        Row(f"wide-list{suffix}", "List them, cold", listing, [], needs=[create], cold=True, remounts=True),
        Row(
            f"wide-rm{suffix}",
            "Remove them",
            ["rm", "-rf", "wide"],
            [Check(["test", "!", "-e", "wide"])],
            needs=[create],
            writes=True,
        ),
    ]


def log_rows(count: int, suffix: str) -> list[Row]:
    append, read = f"append{suffix}", command("read_lines", "log", count)
    work = command("append_lines", "log", count)
    return [
        Row(append, f"Append {count:,} lines", work, [Check(read)], writes=True),
        Row(f"append-read{suffix}", "Read them, cold", read, [], needs=[append], cold=True, remounts=True),
    ]


def random_rows(mib: int, suffix: str) -> list[Row]:
    reads, writes = 4 * mib, 64 * mib
    fill, read = command("write_noise", "data", mib), command("read_blocks", "data", reads)
    first, second, scan = (
        f"random-read{suffix}",
        f"random-write{suffix}",
        command("read_noise", "data", writes),
    )
    return [
        Row(
            first, f"{reads:,} random reads of 4 KiB in {mib} MiB", read, [], prepare=[fill, ["sync", "data"]]
        ),
        Row(f"random-read-cold{suffix}", "The same, cold", read, [], needs=[first], cold=True, remounts=True),
        Row(
            second,
            f"{writes:,} random writes of 4 KiB",
            command("write_blocks", "data", writes),
            [Check(scan)],
            needs=[first],
            writes=True,
        ),
        Row(f"random-scan{suffix}", "Read it all, cold", scan, [], needs=[second], cold=True, remounts=True),
    ]


def groups(small: bool) -> list[list[Row]]:
    """Each shape at a tenth of its size, and then in full."""
    shapes = [(wide_rows, 200_000), (log_rows, 500_000), (random_rows, 250)]
    return [
        rows(max(size // divisor // (25 if small else 1), 1), suffix)
        for rows, size in shapes
        for divisor, suffix in ((10, "-tenth"), (1, ""))
    ]
