"""One piece of work on a mount, and how to tell that it went right. Commands run in the root."""

from collections.abc import Sequence
from dataclasses import dataclass

from .commands import Command


@dataclass(frozen=True)
class Check:
    """The content is right if this command succeeds and prints exactly `expected`."""

    command: Command
    expected: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    work: Command
    checks: Sequence[Check]
    prints: str | None = None  # the lines that the work must print, in any order
    prepare: Sequence[Command] = ()  # not timed
    needs: Sequence[str] = ()  # earlier rows that leave what this one works on
    writes: bool = False  # also timed until it is in the bucket
    follows_on: bool = False  # earlier rows' checks wait until after it, as they would warm the caches
    cold: bool = False  # only for systems with a bucket
    remounts: bool = False  # begins by mounting again, with empty cache and state
    times_mount: bool = False
    fsync_local: bool = False  # on a new filesystem, where agentfs's fsync stops at the local disk
    charted: bool = False  # peers take it although no target compares them
    steady: bool = False  # long and bound by the processor, so that one turn is enough


def with_needs(every: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """The named rows and those that they need."""
    wanted = set(names)
    for row in reversed(every):
        if row.name in wanted:
            wanted.update(row.needs)
    return [row for row in every if row.name in wanted]
