"""Unusual shapes of data and of use, and how time and memory grow with them."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from . import shape_rows
from .fixtures import Fixtures
from .rows import with_needs
from .runner import Turn
from .shape_scenarios import (
    CACHE_SHARE,
    LIMIT_S,
    Samples,
    Session,
    full_build,
    huge_file,
    idle_mount,
    many_commits,
    many_files,
)
from .subjects import SUBJECTS, Agentfs
from .suite import Bench, Step, Suite, announce, serving


@dataclass(frozen=True)
class Scenario:
    play: Callable[[Session], Samples]
    titles: dict[str, str]  # by row
    on_disk: bool = False  # its bucket is too large for a server in memory


class ShapeSuite(Suite):
    name = "shapes"
    subjects = tuple(kind.name for kind in SUBJECTS)

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        self._groups = shape_rows.groups(fixtures.small)
        self._scenarios: list[Scenario] = []
        shrink = 20 if fixtures.small else 1
        for divisor, suffix in ((10 * shrink, "-tenth"), (shrink, "")):
            self._add_counts(1_000_000 // divisor, 5_000 // divisor, suffix)
            self._add_huge(options.huge_gib * 1024 // divisor, suffix)
        seconds = 60 // shrink
        self._add(partial(idle_mount, seconds), {"idle-mount": f"Leave a mount idle for {seconds} s"})
        self._add(
            partial(full_build, 200 // shrink, options.repeats),
            {"build-alone": "Build on every core", "build-polled": "The same while a mount is polled"},
        )
        steps = [Step(*row) for scenario in self._scenarios for row in scenario.titles.items()]
        self.rows = [*(row for group in self._groups for row in group), *steps]

    def _add(self, scenario: Callable[[Session], Samples], titles: dict[str, str]) -> None:
        self._scenarios.append(Scenario(scenario, titles))

    def _add_huge(self, mib: int, suffix: str) -> None:
        titles = {
            f"huge-write{suffix}": f"Write {mib:,} MiB through a cache of {mib // CACHE_SHARE:,}",
            f"huge-read{suffix}": "Read it, cold",
        }
        self._scenarios.append(Scenario(partial(huge_file, mib, suffix), titles, on_disk=True))

    def _add_counts(self, files: int, commits: int, suffix: str) -> None:
        self._add(
            partial(many_files, files, suffix, self.options.repeats),
            {
                f"million-mount{suffix}": f"Mount {files:,} files and read one, cold",
                f"million-walk{suffix}": "Then stat them all",
            },
        )
        self._add(
            partial(many_commits, commits, suffix, self.options.repeats),
            {
                f"commits-mount{suffix}": f"Mount after {commits:,} commits and read a file, cold",
                f"commits-read{suffix}": "Then read each commit's file",
            },
        )

    def select(self, names: Sequence[str]) -> None:
        """A scenario is run whole."""
        self._groups = [rows for group in self._groups if (rows := with_needs(group, names))]
        self._scenarios = [entry for entry in self._scenarios if entry.titles.keys() & set(names)]
        mounted = [row.name for group in self._groups for row in group]
        super().select([*mounted, *(name for scenario in self._scenarios for name in scenario.titles)])

    def programs(self) -> list[str | Path]:
        floor = [self.options.build / "bench/floor"] * ("floor" in self.systems)
        return [*super().programs(), "fusermount3", "cc", *floor]

    def measure(self, bench: Bench) -> None:
        # No target rests on the disk or the floor, so by default they take each shape at a tenth only.
        for group in self._groups:
            everyone = self.options.thorough or self.options.systems or group[0].name.endswith("-tenth")
            for kind in SUBJECTS if everyone else [Agentfs]:
                if kind.name in self.systems:
                    Turn(bench, kind, lambda _: LIMIT_S).take(group)
        if "agentfs" in self.systems:
            for scenario in self._scenarios:
                self._attempt(bench, scenario)

    def _attempt(self, bench: Bench, scenario: Scenario) -> None:
        rows = [row for row in self.rows if row.name in scenario.titles]
        with bench.surviving(rows, "agentfs"), ExitStack() as stack:
            if scenario.on_disk:
                minio, proxy = stack.enter_context(serving(bench.directory, self.options.delay))
                bench = replace(bench, minio=minio, proxy=proxy)
            for row, sample in scenario.play(stack.enter_context(closing(Session(bench)))):
                announce("agentfs", row, sample)
                bench.results.add(row, "agentfs", sample)
