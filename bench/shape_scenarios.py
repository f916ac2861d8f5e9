"""The shapes that only agentfs takes. Each has a session of its own."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

from . import million
from .commands import Command, run
from .results import Sample, verify
from .runner import new_site
from .shape_jobs import MIB, command
from .subjects import Agentfs
from .suite import Bench

LIMIT_S = 600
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


def huge_file(mib: int, suffix: str, session: Session) -> Samples:
    cache_bytes = mib * MIB // CACHE_SHARE
    session.options = [f"cache_size={cache_bytes}"]
    jobs = {"huge-write": command("write_noise", "huge", mib), "huge-read": command("read_noise", "huge", 0)}
    for row, job in jobs.items():
        sample = session.time(job, resumes=True, saves=row == "huge-write")
        cached = int(run(["du", "-sB1", session.local / "cache"]).split()[0])
        if cached > cache_bytes:
            sample.problem = f"failed: the cache holds {cached:,} bytes"
        yield row + suffix, verify(sample, (session.root / "huge").stat().st_size, mib * MIB)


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
