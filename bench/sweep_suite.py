"""`agentfs sweep` on a large store with nothing due, and on many sessions that are all due."""

import argparse
import json
import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime

from .client import Client
from .commands import Command, FailedError
from .files import write_files
from .fixtures import Fixtures
from .results import Sample, verify
from .suite import TROUBLE, Bench, Step, Suite, announce

DAY_S = 86400
TIERED_IN_FIVE = 4
# A child's peak starts at its parent's, so the parent must be a small process.
WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def time_sweep(client: Client, *options: str) -> tuple[Sample, dict[str, int]]:
    """Also gives the report's counts that are not 0."""
    sample, output = client.time(
        [sys.executable, "-c", WITH_PEAK, client.agentfs, "sweep", "--json", *options]
    )
    report, peak_kib = output.rsplit(maxsplit=1)
    sample.figures["peak_mb"] = int(peak_kib) * 1024 / 1e6
    return sample, {name: count for name, count in json.loads(report)["counts"].items() if count}


def plant(client: Client, keys: Sequence[str], days_old: int) -> None:
    """MinIO keeps a small object as one file that does not hold its name, so copies of it are objects too."""
    minio = client.bench.minio
    date = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - days_old * DAY_S))
    minio.client.put(client.bucket, keys[0], b"", {"x-minio-source-mtime": date})
    top = minio.data / client.bucket
    stored = (top / keys[0] / "xl.meta").read_bytes()
    for index, key in enumerate(keys[1:]):
        os.mkdir(top / key)
        if index % 50_000 == 0:  # ext4 allows a file 65,000 names
            original = top / key / "xl.meta"
            original.write_bytes(stored)
        else:
            os.link(original, top / key / "xl.meta")


class SweepSuite(Suite):
    name = "sweep"

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        self._idle, self._due = (2_000, 20) if fixtures.small else (100_000, 1_000)
        self.rows = [
            Step("sweep-idle", f"Sweep {self._idle:,} sessions, none due"),
            Step("sweep-expire", f"Expire {self._due:,} sessions"),
        ]

    def measure(self, bench: Bench) -> None:
        for row in self.rows:
            client = Client(bench)
            try:
                sample = self._sweep_idle(client) if row.name == "sweep-idle" else self._expire(client)
            except TROUBLE as error:
                sample = Sample(problem=f"failed: {error}")
            bench.drop_bucket(client.bucket)
            announce("agentfs", row.name, sample)
            bench.results.add(row.name, "agentfs", sample)

    def _sweep_idle(self, client: Client) -> Sample:
        """The sessions have no logs. A sweep that looked at one would count it, which fails the row."""
        ids = [f"session-{i:06}" for i in range(self._idle)]
        tiered = [name for i, name in enumerate(ids) if i % 5 < TIERED_IN_FIVE]
        recent = [name for i, name in enumerate(ids) if i % 5 >= TIERED_IN_FIVE]
        plant(client, [f"bench/_agentfs/live/{name}" for name in tiered], days_old=3)
        plant(client, [f"bench/_agentfs/marks/{name}.tiered" for name in tiered], days_old=2)
        plant(client, [f"bench/_agentfs/live/{name}" for name in recent], days_old=0)
        date = client.bench.minio.client.head(client.bucket, f"bench/_agentfs/live/{tiered[-1]}")[
            "last-modified"
        ]
        if time.time() - parsedate_to_datetime(date).timestamp() < DAY_S:
            raise FailedError("this MinIO does not let an object be backdated")
        sample, counts = time_sweep(client)
        return verify(sample, counts, {"seen": self._idle})

    def _expire(self, client: Client) -> Sample:
        """Each is a real session with its own data and a published output/."""
        source = client.directory / "source"
        write_files(
            source, {f"src/{i}.txt": os.urandom(500).hex() for i in range(20)} | {"output/answer": "42"}
        )
        script = 'for i in $(seq "$2" 2 "$3"); do "$0" import "session-$i" "$1" || exit; done'
        halves: list[Command] = [
            ["sh", "-c", script, client.agentfs, source, i, str(self._due)] for i in "12"
        ]
        with ThreadPoolExecutor() as pool:
            list(pool.map(client.run, halves))
        time.sleep(2)
        sample, counts = time_sweep(client, "--expire-after", "1s")
        left = [key for key in client.bench.minio.client.list(client.bucket) if "/log/" not in key]
        outputs = sorted(f"bench/session-{i + 1}/output/answer" for i in range(self._due))
        return verify(sample, (counts, left), ({"seen": self._due, "expired": self._due}, outputs))
