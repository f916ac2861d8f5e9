"""One running `agentfs serve`, and the calls that wait for it."""

import itertools
import json
import os
import queue
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from ._errors import ConnectionException, InvalidArgumentException, from_reply

Json = dict[str, Any]

EXIT_WAIT_S = 10
ERRORS_SHOWN_BYTES = 2000
MAX_REQUEST_BYTES = 16 << 20


def _plain(value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"one is of type {type(value).__name__}")
    return dict(value)


def _encode(message: Json) -> bytes:
    # What the server cannot parse, it cannot answer by id.
    try:
        line = json.dumps(message, ensure_ascii=False, allow_nan=False, default=_plain).encode() + b"\n"
    except (TypeError, ValueError) as error:
        raise InvalidArgumentException(f"the arguments cannot be sent as JSON: {error}") from None
    if len(line) > MAX_REQUEST_BYTES:
        raise InvalidArgumentException(f"the call takes {len(line)} bytes; the most is {MAX_REQUEST_BYTES}")
    return line


class Connection:
    """Threads of its own do the reading and writing. So a full pipe never blocks an event loop, and an
    interrupted caller never leaves half a line."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str] | None) -> None:
        self._name = shlex.join(command)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In its own session it outlives Ctrl-C, and can still remove the sandbox of a `with` block.
            self._process = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise ConnectionException(
                f"cannot run `{self._name}`: {error.strerror}. Install agentfs, or give the command that "
                "starts `agentfs serve` in AGENTFS_SERVE_COMMAND or to Client()"
            ) from None
        self._ids = itertools.count(1)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # an empty one ends the input
        self._lock = threading.Lock()
        self._waiting: dict[int, Future[Json]] = {}  # under _lock
        self.why_ended = ""  # set under _lock
        self._reader = threading.Thread(target=self._read, name="agentfs-read", daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, name="agentfs-write", daemon=True).start()

    def send(self, request: Json) -> Future[Json]:
        """Cancelling the future cancels the call."""
        call_id = next(self._ids)
        line = _encode({"id": call_id, **request})
        future: Future[Json] = Future()

        def pass_on_cancellation(done: Future[Json]) -> None:
            if done.cancelled():
                self._lines.put(_encode({"cancel": call_id}))

        future.add_done_callback(pass_on_cancellation)
        with self._lock:
            if self.why_ended:
                raise ConnectionException(self.why_ended)
            self._waiting[call_id] = future
            self._lines.put(line)
        return future

    def close(self) -> None:
        self._lines.put(b"")
        self._reap()
        self._reader.join(EXIT_WAIT_S)

    def _reap(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(EXIT_WAIT_S)
        self._process.kill()
        return self._process.wait()

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:  # the reader tells why it broke
            while line := self._lines.get():
                pipe.write(line)
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout
        problem = ""
        with self._process.stdout as pipe:
            for line in pipe:
                try:
                    self._deliver(json.loads(line))
                except (ValueError, LookupError, TypeError):
                    problem = f"printed {line[:400]!r}, which answers no call"
                    self._process.terminate()
                    break
        self._lines.put(b"")
        status = self._reap()
        self._end(f"`{self._name}` {problem or f'exited with status {status}'}{self._last_errors()}")

    def _deliver(self, reply: Json) -> None:
        outcome = reply["result"] if reply["ok"] else from_reply(reply["error"])
        with self._lock:
            future = self._waiting.pop(reply["id"])
        _settle(future, outcome)

    def _last_errors(self) -> str:
        with self._errors as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - ERRORS_SHOWN_BYTES))
            text = file.read().decode(errors="replace").strip()
        return text and f": {text}"

    def _end(self, why: str) -> None:
        with self._lock:
            self.why_ended = why
            waiting, self._waiting = self._waiting, {}
        for future in waiting.values():
            _settle(future, ConnectionException(why))


def _settle(future: Future[Json], outcome: Json | Exception) -> None:
    if not future.set_running_or_notify_cancel():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
