"""The shape of a suite, and what all of them share."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from harness import Minio, Proxy

from .commands import FailedError
from .fixtures import Fixtures
from .results import Metric, Results, Sample

TROUBLE = (FailedError, OSError, subprocess.TimeoutExpired)


class Heading(Protocol):
    """What the report needs of a row. No two rows share a name, even across suites."""

    @property
    def name(self) -> str: ...
    @property
    def title(self) -> str: ...


@dataclass(frozen=True)
class Step:
    """A row that its suite measures in a way of its own."""

    name: str
    title: str


@contextmanager
def serving(parent: Path, delay_ms: float) -> Iterator[tuple[Minio, Proxy]]:
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as directory,
        Minio(Path(directory)) as minio,
        Proxy(minio, delay_ms / 1000) as proxy,
    ):
        yield minio, proxy


@dataclass(frozen=True)
class Bench:
    directory: Path
    build: Path
    fixtures: Fixtures
    minio: Minio
    proxy: Proxy
    results: Results

    @contextmanager
    def surviving(self, rows: Sequence[Heading], system: str) -> Iterator[None]:
        """An error that nothing foresaw fails the rows that it cut short, and the run goes on."""
        before = {row.name: len(self.results.of(row.name, system)) for row in rows}
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            for row, count in before.items():
                if len(self.results.of(row, system)) == count:
                    self.results.add(row, system, Sample(problem=f"failed: {error!r}"))

    def drop_bucket(self, bucket: str) -> None:
        # Asked to delete it, MinIO would do so in the background of some later row.
        shutil.rmtree(self.minio.data / bucket, ignore_errors=True)

    def count_traffic(self, sample: Sample) -> None:
        """All that the proxy has seen since it was last asked."""
        traffic = self.proxy.take_traffic()
        counts: dict[Metric, float] = {
            "requests": len(traffic),
            "puts": traffic.by_method["PUT"],
            "bytes_up": traffic.bytes_up,
            "bytes_down": traffic.bytes_down,
        }
        sample.requests_by_method = dict(traffic.by_method)
        sample.figures |= counts
        if sample.lower_bounds:
            sample.lower_bounds += counts


def announce(system: str, row: str, sample: Sample) -> None:
    outcome = (
        sample.problem or f"{'over ' if sample.lower_bounds else ''}{sample.figures['returned_s']:.2f} s"
    )
    print(f"{system} {row}: {outcome}", file=sys.stderr)


class Suite:
    """One table of the report: rows, measured on some systems."""

    name: ClassVar[str]
    subjects: ClassVar[Sequence[str]] = ("agentfs",)  # a problem with one of these fails the run
    peers: ClassVar[Sequence[str]] = ()  # by default, measured if they are on PATH
    rows: Sequence[Heading]

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        self.options = options
        self.fixtures = fixtures
        wanted = options.systems or [*self.subjects, *filter(shutil.which, self.peers)]
        self.systems = [name for name in (*self.subjects, *self.peers) if name in wanted]

    def select(self, names: Sequence[str]) -> None:
        self.rows = [row for row in self.rows if row.name in names]

    def programs(self) -> list[str | Path]:
        """Names on PATH, and paths in the build directory."""
        peers = [name for name in self.peers if name in self.systems]
        return [*peers, *[self.options.build / "agentfs"] * ("agentfs" in self.systems)]

    def measure(self, bench: Bench) -> None:
        """Adds samples to bench.results."""
        raise NotImplementedError
