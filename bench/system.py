"""What the runner needs of a filesystem, and what all FUSE daemons have in common."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from harness import Credentials, wait_until

from .commands import Command, FailedError, cpu_s, family, last_lines, peak_memory_bytes, run

PATIENCE_S = 60  # for mounting and unmounting


@dataclass(frozen=True)
class Site:
    """What one instance of a system has to itself."""

    directory: Path
    build: Path
    endpoint: str
    bucket: str
    credentials: Credentials
    fsync_local: bool


class System:
    """One empty filesystem, from create() until destroy()."""

    name: ClassVar[str]
    has_bucket: ClassVar[bool] = True
    starts_afresh: ClassVar[bool] = False  # for each row that needs no earlier one
    preparing_s: ClassVar[float] = PATIENCE_S  # the limit on each command that prepares a row

    def __init__(self, site: Site) -> None:
        self.site = site
        self.root = site.directory / "mount"
        self.local = site.directory / "local"  # cache and state: emptied by unmount()
        self.root.mkdir(parents=True)
        self.local.mkdir()
        self._log = site.directory / "log"
        self._daemons: list[subprocess.Popen[bytes]] = []
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(site.directory),
            **site.credentials.environment(),
        }

    def create(self) -> None:
        """Whatever must be done once, before the first mount."""

    def mount(self) -> None:
        self.start(self.mount_command(), self.root.is_mount)

    def mount_command(self) -> Command:
        """A daemon that stays in the foreground."""
        raise NotImplementedError

    def save(self, limit_s: float) -> None:
        """Returns once everything written is in the bucket, or raises TimeoutError."""

    def detach(self) -> None:
        self.run(["fusermount3", "-u", self.root])

    def unmount(self, keep_local: bool = False) -> None:
        self.detach()
        for daemon in reversed(self._daemons):
            daemon.terminate()
            daemon.wait(PATIENCE_S)
        self._daemons.clear()
        if not keep_local:
            shutil.rmtree(self.local)
            self.local.mkdir()

    def destroy(self) -> None:
        for pid in self._pids():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for daemon in self._daemons:
            daemon.wait()
        with suppress(FailedError):  # it may not be mounted
            self.run(["fusermount3", "-uz", self.root])
        shutil.rmtree(self.site.directory)

    def peak_memory_bytes(self) -> int:
        return sum(map(peak_memory_bytes, self._pids()))

    def cpu_s(self) -> float:
        return sum(map(cpu_s, self._pids()))

    def _pids(self) -> list[int]:
        return [pid for daemon in self._daemons if daemon.poll() is None for pid in family(daemon.pid)]

    def run(self, command: Command, limit_s: float = PATIENCE_S) -> str:
        return run(command, environment=self.environment, limit_s=limit_s)

    def start(self, command: Command, is_ready: Callable[[], bool]) -> None:
        """Starts a daemon that lives as long as the mount, and counts towards its memory."""
        with self._log.open("ab") as log:
            daemon = subprocess.Popen(
                command, env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._daemons.append(daemon)
        wait_until(
            lambda: daemon.poll() is not None or is_ready(), f"{self.name} to start", PATIENCE_S, 0.002
        )
        if daemon.returncode is not None:
            raise FailedError(
                f"{self.name} did not start: {last_lines(self._log.read_text(errors='replace'))}"
            )
