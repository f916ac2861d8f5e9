"""Unusual shapes of data and of use, and how time and memory grow with them."""

import argparse
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import million, shape_rows, workloads
from .command_suite import Step, verify
from .commands import Command, run
from .fixtures import Fixtures
from .results import Sample
from .runner import Turn, new_site
from .shape_jobs import MIB, command
from .subjects import SUBJECTS, Agentfs
from .suite import TROUBLE, Bench, Suite, announce

LIMIT_S = 1800
CACHE_SHARE = 20
SETTLE_S = 20  # until spare threads have ended and memory is given back
UNITS_PER_CORE = 8


class Session(Agentfs):
    """Goes past the proxy until it is first resumed, so that filling it is quick."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(replace(new_site(bench), endpoint=bench.minio.endpoint))
        self.bench = bench
        self.is_mounted = False

    def mount(self) -> None:
        super().mount()
        self.is_mounted = True

    def close(self) -> None:
        self.destroy()
        self.bench.drop_bucket(self.site.bucket)

    def work(self, job: Command) -> str:
        return run(job, cwd=self.root, environment=self.bench.fixtures.environment, limit_s=LIMIT_S)

    def time(self, job: Command, expected: str = "", resumes: bool = False, saves: bool = False) -> Sample:
        """Resuming is a mount with empty cache and state, and is timed too."""
        if resumes:
            if self.is_mounted:
                self.unmount()
            self.site = replace(self.site, endpoint=self.bench.proxy.endpoint)
        self.bench.proxy.take_traffic()
        start = time.monotonic()
        if resumes:
            self.mount()
        output = self.work(job)
        sample = Sample({"returned_s": time.monotonic() - start})
        if saves:
            self.save(LIMIT_S)
            sample.figures["saved_s"] = time.monotonic() - start
        self.bench.count_traffic(sample)
        sample.figures["daemon_mb"] = self.peak_memory_bytes() / 1e6
        return verify(sample, output, expected)


Samples = Iterator[tuple[str, Sample]]


def many_files(count: int, suffix: str, repeats: int, session: Session) -> Samples:
    site = session.site
    source = shlex.join([sys.executable, million.__file__, str(count)])
    sink = shlex.join([str(site.build / "agentfs"), "import", "bench", "-"])
    settings = [f"AGENTFS_STORE=s3://{site.bucket}/bench", f"AWS_ENDPOINT_URL={site.endpoint}"]
    session.run(["env", *settings, "bash", "-o", "pipefail", "-c", f"{source} | {sink}"], LIMIT_S)
    for turn in range(1, repeats + 1):
        index = count * turn // (repeats + 1)
        first = session.time(
            ["cat", million.path_of(index)], million.content_of(index).decode(), resumes=True
        )
        yield f"million-mount{suffix}", first
    walk = ["find", "tree", "-type", "f", "-size", f"{len(million.content_of(0))}c", "-printf", "."]
    yield f"million-walk{suffix}", session.time(walk, "." * count)


def many_commits(count: int, suffix: str, repeats: int, session: Session) -> Samples:
    session.mount()
    session.work(command("commit_files", "notes", count))
    for _ in range(repeats):
        yield f"commits-mount{suffix}", session.time(command("read_files", "notes", 1), resumes=True)
    yield f"commits-read{suffix}", session.time(command("read_files", "notes", count))


def huge_file(mib: int, session: Session) -> Samples:
    cache_bytes = mib * MIB // CACHE_SHARE
    session.options = [f"cache_size={cache_bytes}"]
    jobs = {"huge-write": command("write_noise", "huge", mib), "huge-read": command("read_noise", "huge", 0)}
    for row, job in jobs.items():
        sample = session.time(job, resumes=True, saves=row == "huge-write")
        cached = int(run(["du", "-sB1", session.local / "cache"]).split()[0])
        if cached > cache_bytes:
            sample.problem = f"failed: the cache holds {cached:,} bytes"
        yield row, verify(sample, (session.root / "huge").stat().st_size, mib * MIB)


def idle_mount(seconds: int, session: Session) -> Samples:
    session.time(command("create_files", "files", 1000), resumes=True, saves=True)
    time.sleep(min(SETTLE_S, seconds))
    before_s = session.cpu_s()
    sample = session.time(["sleep", str(seconds)])
    sample.figures["cpu_ms"] = (session.cpu_s() - before_s) * 1000
    yield "idle-mount", sample


def full_build(functions: int, repeats: int, session: Session) -> Samples:
    """On the local disk. The poller runs in both rows, so that they differ only by the daemon."""
    cores, source = len(os.sched_getaffinity(0)), session.site.directory / "unit.c"
    body = "(int *a, int n) { int s = 0; for (int i = 0; i < n; i++) s += a[i] * a[s % n] / 7; return s + "
    source.write_text("".join(f"int f{i}{body}{i}; }}\n" for i in range(functions)))
    compile_one = f"env CCACHE_DISABLE=1 cc -O2 -S -o /dev/null {shlex.quote(str(source))}"
    build = ["sh", "-c", f"seq {UNITS_PER_CORE * cores} | xargs -P {cores} -I UNIT {compile_one}"]
    session.time(["true"], resumes=True)
    for row, polled in [("build-alone", session.site.directory), ("build-polled", session.root)] * repeats:
        with subprocess.Popen(command("poll", polled, LIMIT_S)) as poller:
            try:
                sample = session.time(build)
            finally:
                poller.terminate()
        yield row, sample


class ShapeSuite(Suite):
    name = "shapes"
    subjects = tuple(kind.name for kind in SUBJECTS)

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        self._groups = shape_rows.groups(fixtures.small)
        self._scenarios: list[tuple[Callable[[Session], Samples], dict[str, str]]] = []
        shrink = 20 if fixtures.small else 1
        for divisor, suffix in ((10 * shrink, "-tenth"), (shrink, "")):
            self._add_counts(1_000_000 // divisor, 5_000 // divisor, suffix)
        mib, seconds = options.huge_gib * 1024 // shrink, 60 // shrink
        self._add(
            partial(huge_file, mib),
            {
                "huge-write": f"Write {mib:,} MiB through a cache of {mib // CACHE_SHARE:,}",
                "huge-read": "Read it, cold",
            },
        )
        self._add(partial(idle_mount, seconds), {"idle-mount": f"Leave a mount idle for {seconds} s"})
        self._add(
            partial(full_build, 200 // shrink, options.repeats),
            {"build-alone": "Build on every core", "build-polled": "The same while a mount is polled"},
        )
        steps = [Step(*row) for _, titles in self._scenarios for row in titles.items()]
        self.rows = [*(row for group in self._groups for row in group), *steps]

    def _add(self, scenario: Callable[[Session], Samples], titles: dict[str, str]) -> None:
        self._scenarios.append((scenario, titles))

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
        self._groups = [rows for group in self._groups if (rows := workloads.select(group, names))]
        self._scenarios = [entry for entry in self._scenarios if entry[1].keys() & set(names)]
        mounted = [row.name for group in self._groups for row in group]
        super().select([*mounted, *(name for _, titles in self._scenarios for name in titles)])

    def programs(self) -> list[str | Path]:
        floor = [self.options.build / "bench/floor"] * ("floor" in self.systems)
        return [*super().programs(), "fusermount3", "cc", *floor]

    def measure(self, bench: Bench) -> None:
        for group in self._groups:
            for kind in SUBJECTS:
                if kind.name in self.systems:
                    Turn(bench, kind, lambda _: LIMIT_S).take(group)
        if "agentfs" in self.systems:
            for scenario, titles in self._scenarios:
                self._attempt(bench, scenario, list(titles))

    def _attempt(self, bench: Bench, scenario: Callable[[Session], Samples], rows: list[str]) -> None:
        try:
            with closing(Session(bench)) as session:
                samples = list(scenario(session))
        except TROUBLE as error:
            samples = [(row, Sample(problem=f"failed: {error}")) for row in rows]
        for row, sample in samples:
            announce("agentfs", row, sample)
            bench.results.add(row, "agentfs", sample)
