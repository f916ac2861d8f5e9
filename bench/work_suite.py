"""Package installs, builds, git, a search, data analysis and a test suite, on a mounted filesystem."""

import argparse
from pathlib import Path

from . import work_rows
from .fixtures import Fixtures
from .mount_suite import MountSuite
from .suite import Bench
from .work_inputs import WorkInputs


class WorkSuite(MountSuite):
    name = "work"

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        self._inputs = WorkInputs(fixtures)
        self.rows = work_rows.rows(self._inputs)

    def programs(self) -> list[str | Path]:
        return [*super().programs(), "rg", "cargo", "make", "cc", "perl"]

    def measure(self, bench: Bench) -> None:
        self._inputs.make()
        super().measure(bench)
