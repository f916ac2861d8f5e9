"""A host that keeps its cache, state and sandboxes from one command to the next."""

import ctypes
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from .commands import FailedError, family, last_lines, run
from .suite import Bench

LIMIT_S = 600
PR_SET_CHILD_SUBREAPER = 36


class SandboxHost:
    def __init__(self, bench: Bench, local: bool) -> None:
        self.home = Path(tempfile.mkdtemp(dir=bench.directory))
        self.program = bench.build / "agentfs"
        self.bucket = bench.minio.new_bucket()
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "AGENTFS_STORE": str(self.home / "store") if local else f"s3://{self.bucket}/bench",
            "AWS_ENDPOINT_URL": bench.proxy.endpoint,
            **bench.minio.credentials.environment(),
        }
        self._others = set(family(os.getpid()))

    def agentfs(self, *arguments: str | Path) -> str:
        return run([self.program, *arguments], environment=self.environment, limit_s=LIMIT_S)

    def time(self, *arguments: str | Path) -> float:
        return time_command([self.program, *arguments], self.environment)

    def time_first_output(self, *options: str) -> float:
        """Of a command in a new sandbox."""
        start = time.monotonic()
        with subprocess.Popen(
            [self.program, "run", *options, "--", "echo", "ready"],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            line = process.stdout and process.stdout.readline()
            elapsed = time.monotonic() - start
            _, errors = process.communicate(timeout=LIMIT_S)
        if process.returncode or line != "ready\n":
            raise FailedError(f"run exited with {process.returncode}: {last_lines(errors)}")
        return elapsed

    def create_all(self, names: Sequence[str], *options: str) -> list[float]:
        """All at once."""
        with ThreadPoolExecutor(len(names)) as pool:
            return list(pool.map(lambda name: self.time("sandbox", "create", name, *options), names))

    def proportional_bytes(self) -> int:
        """Of every process that this host has started, with each shared page divided among its users."""
        total = 0
        for pid in set(family(os.getpid())) - self._others:
            with suppress(FileNotFoundError, ProcessLookupError):
                total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024
        return total

    def remove_all(self) -> None:
        names = [
            sandbox["id"] for sandbox in json.loads(self.agentfs("sandbox", "ls", "--json"))["sandboxes"]
        ]
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda name: self.agentfs("sandbox", "rm", name), names))


def time_command(command: Sequence[str | Path], environment: dict[str, str] | None = None) -> float:
    """Spawns in the cheapest way, since some commands take less time than a fork of Python."""
    with tempfile.TemporaryFile("w+") as output:
        streams = [(os.POSIX_SPAWN_DUP2, output.fileno(), fd) for fd in (1, 2)]
        start = time.monotonic()
        pid = os.posix_spawnp(command[0], tuple(command), environment or os.environ, file_actions=streams)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        elapsed = time.monotonic() - start
        if status:
            output.seek(0)
            raise FailedError(f"{Path(command[0]).name} exited with {status}: {last_lines(output.read())}")
    return elapsed


@contextmanager
def sandbox_host(bench: Bench, local: bool = False) -> Iterator[SandboxHost]:
    # Daemons then stay our descendants, which is how their memory is found.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    host = SandboxHost(bench, local)
    try:
        yield host
    finally:
        host.remove_all()
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        bench.drop_bucket(host.bucket)
