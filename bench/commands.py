"""Running programs that may hang on a mount."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

Command = Sequence[str | Path]


class FailedError(Exception):
    """A program under test did not do its job."""


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
    limit_s: float | None = None,
) -> str:
    """Returns the command's output, or raises FailedError or TimeoutError."""
    process = subprocess.Popen(
        command,
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="backslashreplace",
        process_group=0,
    )
    try:
        output, errors = process.communicate(timeout=limit_s)
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{command[0]} took over {limit_s:.0f} s") from None
    finally:
        # No wait: a process inside a FUSE request dies only when the daemon answers or goes.
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode != 0:
        raise FailedError(
            f"{Path(command[0]).name} exited with {process.returncode}: {last_lines(errors or output)}"
        )
    return output


def last_lines(text: str) -> str:
    return " / ".join(text.strip().splitlines()[-2:])


def family(pid: int) -> list[int]:
    """A process and its descendants."""
    members = [pid]
    for member in members:
        for listing in Path(f"/proc/{member}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):
                members += map(int, listing.read_text().split())
    return members


def cpu_s(pid: int) -> float:
    """Of all its threads, past and present. /proc counts only in ticks of 10 ms."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def peak_memory_bytes(pid: int) -> int:
    """The most that a live process has had resident; 0 for one that has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    return 0
