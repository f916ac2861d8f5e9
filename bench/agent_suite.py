"""An agent's session, saved after each command, against a local disk that is archived to the bucket."""

import argparse
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Client

from . import agent, jobs
from .commands import Command, FailedError, run
from .files import write_files
from .fixtures import PROJECT, Fixtures
from .mount_suite import MARGIN
from .results import Metric, Results, Sample, verify
from .runner import new_site
from .subjects import Agentfs
from .suite import TROUBLE, Bench, Step, Suite, announce
from .system import PATIENCE_S, Site, System
from .targets import contests

SESSION = Step("agent-session", "An agent's commands, saved after each")
FIRST_RESUME = Step("agent-resume-new", "Resume, and pass a test that is new there")
RESUME = Step("agent-resume", "Resume, and pass a test that has run before")
TEST = """\
const assert = require("assert");
const check = globalThis.test || ((_, body) => body());
check("has a route", () => assert(require("express")().get("/", () => {})._router.stack.length));
"""


class Tarball(System):
    """A plain directory, saved as one object by `tar | zstd` on every core."""

    name = "tar"

    def __init__(self, site: Site, client: Client) -> None:
        super().__init__(site)
        self._client = client
        self._is_saved = False

    def _pipe(self, script: str, data: bytes, limit_s: float) -> bytes:
        command = ["bash", "-o", "pipefail", "-c", script]
        done = subprocess.run(
            command, cwd=self.root, input=data, stdout=subprocess.PIPE, timeout=limit_s, check=False
        )
        if done.returncode != 0:
            raise FailedError(f"{script} exited with {done.returncode}")
        return done.stdout

    def mount(self) -> None:
        if self._is_saved:
            archive = self._client.get(self.site.bucket, "tree.tar.zst")
            self._pipe("zstd -d | tar x --no-same-owner --no-same-permissions", archive, PATIENCE_S)

    def save(self, limit_s: float) -> None:
        self._client.put(self.site.bucket, "tree.tar.zst", self._pipe("tar c . | zstd -T0", b"", limit_s))
        self._is_saved = True

    def unmount(self, keep_local: bool = False) -> None:
        # Set aside: ext4 is slow to create files just after deleting many.
        if not keep_local:
            self.root.rename(self.local / str(time.monotonic_ns()))
            self.root.mkdir()


def has_lost(figures: dict[Metric, float], results: Results) -> bool:
    """Whether a peer that has come this far in the session is past all of its targets."""
    return all(
        (ours := results.median(SESSION.name, "agentfs", target.metric))
        and figures[target.metric] > MARGIN * target.factor * ours.value
        for target in contests(SESSION.name)
    )


class AgentSuite(Suite):
    name = "agent"
    peers = (Tarball.name,)

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        self._commands = agent.session(10 if fixtures.small else 100)
        self.rows = [SESSION, FIRST_RESUME, RESUME]

    def programs(self) -> list[str | Path]:
        return [*super().programs(), "zstd", "node", "make", "cc"]

    def measure(self, bench: Bench) -> None:
        if Agentfs.name in self.systems:
            for _ in range(self.options.repeats):
                self._turn(bench, Agentfs)
        if Tarball.name in self.systems:
            self._turn(bench, lambda site: Tarball(site, bench.proxy.client))

    def _turn(self, bench: Bench, make: Callable[[Site], System]) -> None:
        system = make(new_site(bench))
        samples = self._samples(bench, system)
        try:
            for row in (SESSION, FIRST_RESUME, RESUME):
                try:
                    sample = next(samples, Sample(problem="not run: an earlier row failed"))
                except TROUBLE as error:
                    sample = Sample(problem=f"failed: {error}")
                if row in self.rows:
                    announce(system.name, row.name, sample)
                    bench.results.add(row.name, system.name, sample)
        finally:
            system.destroy()
            bench.drop_bucket(system.site.bucket)

    def _samples(self, bench: Bench, system: System) -> Iterator[Sample]:
        system.mount()
        self._run(system, ["tar", "xf", self.fixtures.tar, "--no-same-owner", "--no-same-permissions"])
        agent.write_project(system.root)
        shutil.copyfile(PROJECT / "package.json", system.root / "package.json")
        write_files(system.root, {"app.test.js": TEST})
        system.save(PATIENCE_S)
        yield self._session(bench, system)
        yield self._resume(bench, system)
        write_files(system.root, {"notes/passed": "The test passes.\n"})
        system.save(PATIENCE_S)
        yield self._resume(bench, system)

    def _session(self, bench: Bench, system: System) -> Sample:
        sample, commands = Sample(), iter(self._commands)
        start = self._start_clock(bench)
        for command in commands:
            self._run(system, ["sh", "-c", command])
            system.save(PATIENCE_S)
            sample.figures = {
                "returned_s": time.monotonic() - start,
                "bytes_up": bench.proxy.traffic().bytes_up,
            }
            if system.name in self.peers and has_lost(sample.figures, bench.results):
                break
        rest = list(commands)
        if rest:
            sample.lower_bounds.append("returned_s")
        bench.count_traffic(sample)
        # So that all resume from the same files.
        self._run(system, ["sh", "-ec", "\n".join(rest)])
        system.save(PATIENCE_S)
        return sample

    def _resume(self, bench: Bench, system: System) -> Sample:
        """On a host with nothing: no files, no cache and no state."""
        digest = jobs.command("digest_tree", "src")
        expected = self._run(system, digest)
        system.unmount()
        jest = ["node_modules/jest/bin/jest.js", "--no-cache", f"--cacheDirectory={system.local}/jest"]
        start = self._start_clock(bench)
        system.mount()
        self._run(system, ["node", *([] if self.fixtures.small else jest), "app.test.js"])
        sample = Sample({"returned_s": time.monotonic() - start})
        bench.count_traffic(sample)
        return verify(sample, self._run(system, digest), expected)

    def _start_clock(self, bench: Bench) -> float:
        os.sync()  # or the disk would still be writing what came before
        bench.proxy.take_traffic()
        return time.monotonic()

    def _run(self, system: System, command: Command) -> str:
        return run(command, cwd=system.root, environment=self.fixtures.environment, limit_s=PATIENCE_S)
