"""Sandboxes: starting one, running a command in one, and many at once."""

import argparse
import json
import os
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import agent
from .commands import run
from .fixtures import Fixtures
from .results import Sample
from .sandbox_host import SandboxHost, sandbox_host, time_command
from .suite import TROUBLE, Bench, Step, Suite, announce


def time_runc_exec(directory: Path, count: int) -> Sample:
    """In a container of runc's own default configuration, on the host's /usr."""
    (directory / "rootfs").mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (directory / "rootfs" / name).symlink_to(f"usr/{name}")
    run(["runc", "spec"], cwd=directory)
    config = json.loads((directory / "config.json").read_text())
    config["process"] |= {"terminal": False, "args": ["sleep", "600"]}
    config["mounts"].append({"destination": "/usr", "source": "/usr", "options": ["rbind", "ro"]})
    (directory / "config.json").write_text(json.dumps(config))
    runc, name = ["runc", "--root", str(directory / "state")], f"agentfs-bench-{os.getpid()}"
    try:
        quiet = subprocess.DEVNULL
        subprocess.run(
            [*runc, "run", "--detach", name], cwd=directory, stdin=quiet, stdout=quiet, check=False
        )
        return Sample.of_times([time_command([*runc, "exec", name, "true"]) for _ in range(count)])
    finally:
        run([*runc, "delete", "--force", name])


class SandboxSuite(Suite):
    name = "sandboxes"
    peers = ("runc",)

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        self._turns, self._alive, self._busy = (10, 5, 3) if fixtures.small else (100, 50, 15)
        crowd = f"{self._busy} of {self._alive} sandboxes"
        self.rows = [
            Step("create", "Create to first output, local store"),
            Step("create-template", "Create to first output, from the tree"),
            Step("exec", "Run `true`"),
            Step("idle", f"Create {self._alive} at once, and leave them idle"),
            Step("busy-replay", f"An agent's command, in {crowd}"),
            Step("busy-build", f"A full build, in {crowd}"),
            Step("busy-mixed", f"An agent's command, while a third of {self._busy} build"),
            Step("burst", f"Create {self._turns} at once"),
        ]

    def measure(self, bench: Bench) -> None:
        if "runc" in self.systems:
            self._row(bench, "exec", lambda: time_runc_exec(bench.directory / "runc", self._turns), "runc")
        if "agentfs" not in self.systems:
            return
        with sandbox_host(bench, local=True) as host:
            self._row(bench, "create", lambda: self._create(host))
            self._row(bench, "exec", lambda: self._exec(host))
        with sandbox_host(bench) as host:
            self._row(bench, "create-template", lambda: self._create_from_tree(host))
            self._crowd(bench, host)
        with sandbox_host(bench) as host:
            names = [f"burst-{n}" for n in range(self._turns)]
            self._row(bench, "burst", lambda: Sample.of_times(host.create_all(names)))

    def _wants(self, row: str) -> bool:
        return any(step.name == row for step in self.rows)

    def _row(self, bench: Bench, row: str, work: Callable[[], Sample], system: str = "agentfs") -> None:
        if not self._wants(row):
            return
        try:
            sample = work()
        except TROUBLE as error:
            sample = Sample(problem=f"failed: {error}")
        announce(system, row, sample)
        bench.results.add(row, system, sample)

    def _create(self, host: SandboxHost, *options: str) -> Sample:
        return Sample.of_times([host.time_first_output(*options) for _ in range(self._turns)])

    def _create_from_tree(self, host: SandboxHost) -> Sample:
        host.agentfs("import", "tree", self.fixtures.tar, "--all")
        return self._create(host, "--from", "tree")

    def _exec(self, host: SandboxHost) -> Sample:
        host.agentfs("sandbox", "create", "one")
        return Sample.of_times(
            [host.time("sandbox", "exec", "one", "--", "true") for _ in range(self._turns)]
        )

    def _crowd(self, bench: Bench, host: SandboxHost) -> None:
        replay, build = agent.session(self._turns), [agent.BUILD] * 2
        builders = self._busy // 3
        loads = {
            "busy-replay": ([replay] * self._busy, []),
            "busy-build": ([build] * self._busy, []),
            "busy-mixed": ([replay] * (self._busy - builders), [build * 3] * builders),
        }
        if not any(map(self._wants, ["idle", *loads])):
            return
        agent.write_project(host.home / "project")
        host.agentfs("import", "project", host.home / "project")
        names = [f"agent-{n}" for n in range(self._alive)]
        idle = Sample.of_times(host.create_all(names, "--from", "project"))
        idle.figures["each_mb"] = host.proportional_bytes() / len(names) / 1e6
        self._row(bench, "idle", lambda: idle)
        for row, (timed, untimed) in loads.items():
            self._row(bench, row, partial(self._load, host, names, timed, untimed))

    def _load(
        self, host: SandboxHost, names: Sequence[str], timed: list[list[str]], untimed: list[list[str]]
    ) -> Sample:
        """Each list of commands runs in a sandbox of its own, with no pause between them."""

        def work(name: str, commands: Sequence[str]) -> list[float]:
            return [host.time("sandbox", "exec", name, "--", "sh", "-c", command) for command in commands]

        with ThreadPoolExecutor(self._busy) as pool:
            times = list(pool.map(work, names, timed + untimed))
        return Sample.of_times([each for sandbox in times[: len(timed)] for each in sandbox])
