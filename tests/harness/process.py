"""Starting and stopping servers on loopback."""

import socket
import subprocess
import time
from collections.abc import Callable

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(
    condition: Callable[[], object], what: str, timeout_s: float = 30, every_s: float = 0.01
) -> None:
    """Returns once condition() is true; the TimeoutError otherwise names `what`."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(every_s)


def stop(process: subprocess.Popen[bytes]) -> None:
    """Kills a server whose data nobody needs any more."""
    process.kill()
    process.wait()
