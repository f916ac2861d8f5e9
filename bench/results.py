"""What was measured."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Metric = Literal[
    "returned_s",
    "saved_s",
    "saving_s",
    "requests",
    "puts",
    "bytes_up",
    "bytes_down",
    "peak_mb",
    "p95_s",
    "p99_s",
    "each_mb",
    "daemon_mb",
    "cpu_ms",
    "server_mb",
    "client_mb",
]


@dataclass
class Sample:
    """One row on one system, once."""

    figures: dict[Metric, float] = field(default_factory=dict)
    lower_bounds: list[Metric] = field(default_factory=list)  # figures cut short by the time limit
    requests_by_method: dict[str, int] = field(default_factory=dict)
    problem: str = ""  # why it was not run, how it failed, or what was wrong with the content

    @staticmethod
    def of_times(times_s: Sequence[float]) -> "Sample":
        """Many short turns, whose median is the row's time."""
        cuts = statistics.quantiles(times_s, n=100, method="inclusive")
        return Sample({"returned_s": cuts[49], "p95_s": cuts[94], "p99_s": cuts[98]})


@dataclass(frozen=True)
class Figure:
    value: float
    is_lower_bound: bool = False


class Results:
    def __init__(self) -> None:
        self.samples: dict[str, dict[str, list[Sample]]] = defaultdict(dict)  # by row, then system
        self.server_s: dict[str, float] = {}  # by row: the same bytes with no filesystem

    def add(self, row: str, system: str, sample: Sample) -> None:
        self.samples[row].setdefault(system, []).append(sample)

    def of(self, row: str, system: str) -> list[Sample]:
        return self.samples.get(row, {}).get(system, [])

    def values(self, row: str, system: str, metric: Metric) -> list[float]:
        return [sample.figures[metric] for sample in self.of(row, system) if metric in sample.figures]

    def median(self, row: str, system: str, metric: Metric) -> Figure | None:
        values = self.values(row, system, metric)
        is_lower_bound = any(metric in sample.lower_bounds for sample in self.of(row, system))
        return Figure(statistics.median(values), is_lower_bound) if values else None

    def problem(self, row: str, system: str) -> str:
        return next((sample.problem for sample in self.of(row, system) if sample.problem), "")

    def peak_mb(self, system: str, rows: Sequence[str] = ()) -> float | None:
        """Over these rows, or all."""
        return max(
            (mb for row in rows or self.samples for mb in self.values(row, system, "peak_mb")), default=None
        )


def verify(sample: Sample, actual: object, expected: object) -> Sample:
    if actual != expected:
        sample.problem = f"wrong content: got {str(actual)[:70]!r}"
    return sample
