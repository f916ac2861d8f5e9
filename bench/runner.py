"""Takes one system through the rows."""

import time
from collections.abc import Callable, Sequence

from .commands import Command, run
from .results import Sample, verify
from .rows import Check, Row
from .suite import TROUBLE, Bench, announce
from .system import PATIENCE_S, Site, System


def new_site(bench: Bench, fsync_local: bool = False) -> Site:
    bucket = bench.minio.new_bucket()
    return Site(
        bench.directory / bucket,
        bench.build,
        bench.proxy.endpoint,
        bucket,
        bench.minio.credentials,
        fsync_local,
    )


class Turn:
    """Rows share a filesystem. After one that fails or is stopped, the rest get a new one."""

    def __init__(self, bench: Bench, kind: type[System], limit_s: Callable[[Row], float]) -> None:
        self._bench = bench
        self._kind = kind
        self._limit_s = limit_s
        self._system: System | None = None
        self._done: set[str] = set()
        self._unchecked: list[tuple[Check, Sample]] = []

    def take(self, rows: Sequence[Row]) -> None:
        rows = [row for row in rows if self._kind.has_bucket or not row.cold]
        with self._bench.surviving(rows, self._kind.name):
            try:
                for row in rows:
                    self._bench.results.add(row.name, self._kind.name, self._attempt(row))
                self._check()
            finally:
                self._discard()

    def _attempt(self, row: Row) -> Sample:
        if missing := [name for name in row.needs if name not in self._done]:
            return Sample(problem=f"not run: it needs {missing[0]}")
        if not row.follows_on:
            self._check()
        if self._kind.starts_afresh and not row.needs:
            self._discard()
        if self._system and self._system.site.fsync_local != row.fsync_local:
            self._discard()
        sample = Sample()
        try:
            self._measure(self._prepare(row), row, sample)
        except TROUBLE as error:
            sample = Sample(problem=f"failed: {error}")
        if sample.problem or sample.lower_bounds:
            self._discard()
        else:
            self._done.add(row.name)
            self._unchecked += [(check, sample) for check in row.checks]
        announce(self._kind.name, row.name, sample)
        return sample

    def _prepare(self, row: Row) -> System:
        if self._system is None:
            self._system = self._kind(new_site(self._bench, row.fsync_local))
            self._system.create()
            self._system.mount()
        for command in row.prepare:
            self._run(self._system, command, self._system.preparing_s)
        if not row.cold:
            self._system.save(PATIENCE_S)
        if row.remounts:
            self._system.unmount()
            if not row.times_mount:
                self._system.mount()
        return self._system

    def _measure(self, system: System, row: Row, sample: Sample) -> None:
        limit_s = self._limit_s(row)
        self._bench.proxy.take_traffic()
        start = time.monotonic()
        if row.times_mount:
            system.mount()
        try:
            output = self._run(system, row.work, limit_s)
        except TimeoutError:
            sample.lower_bounds += ["returned_s", "saved_s"]
        else:
            if row.prints is not None:
                verify(sample, sorted(output.splitlines()), sorted(row.prints.splitlines()))
        returned = time.monotonic()
        sample.figures["returned_s"] = returned - start
        if row.writes and system.has_bucket:
            saved = returned if sample.lower_bounds else self._save(system, limit_s, sample, returned)
            sample.figures["saved_s"] = saved - start
            sample.figures["saving_s"] = saved - returned
        if system.has_bucket:
            self._count(system, sample)

    def _save(self, system: System, limit_s: float, sample: Sample, returned: float) -> float:
        """Returns the moment at which it was all in the bucket, or the last at which it surely was not."""
        try:
            system.save(limit_s)
        except TimeoutError:
            sample.lower_bounds += ["saved_s", "saving_s"]
            # It may have finished uploading and only failed to say so.
            return max([returned, *(r.finished_at or 0 for r in self._bench.proxy.traffic())])
        return time.monotonic()

    def _count(self, system: System, sample: Sample) -> None:
        self._bench.count_traffic(sample)
        sample.figures["peak_mb"] = system.peak_memory_bytes() / 1e6

    def _check(self) -> None:
        """Runs each waiting check once, however many rows share it."""
        while self._unchecked and self._system:
            check = self._unchecked[0][0]
            problem = self._problem_with(self._system, check)
            for waiting, sample in self._unchecked:
                if waiting == check:
                    sample.problem = sample.problem or problem
            self._unchecked = [entry for entry in self._unchecked if entry[0] != check]

    def _problem_with(self, system: System, check: Check) -> str:
        try:
            output = self._run(system, check.command, PATIENCE_S)
        except TimeoutError as error:
            return f"not verified: {error}"
        except TROUBLE as error:
            return f"wrong content: {error}"
        return "" if output == check.expected else f"wrong content: got {output[:70]!r}"

    def _run(self, system: System, command: Command, limit_s: float) -> str:
        return run(command, cwd=system.root, environment=self._bench.fixtures.environment, limit_s=limit_s)

    def _discard(self) -> None:
        for _, sample in self._unchecked:
            sample.problem = "not verified: the next row did not finish"
        self._unchecked.clear()
        self._done.clear()
        if self._system:
            self._system.destroy()
            self._bench.drop_bucket(self._system.site.bucket)
            self._system = None
