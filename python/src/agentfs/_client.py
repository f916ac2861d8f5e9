"""The way to a host's tools."""

import asyncio
import atexit
import os
import shlex
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Self

from ._connection import Connection, Json
from ._errors import ConnectionException


class Client:
    """Runs `command`, which must lead to `agentfs serve`, at the first call and again if it has ended.
    The default is $AGENTFS_SERVE_COMMAND, or `agentfs serve`. Text is split into words; no shell reads it.

    Any number of threads, event loops and sandboxes may share one client.
    """

    def __init__(
        self,
        command: str | Sequence[str] | None = None,
        *,
        env: Mapping[str, str] | None = None,
        protocol_version: str | None = None,
    ) -> None:
        self._command = command
        self._env = env
        self._version = {} if protocol_version is None else {"protocol_version": protocol_version}
        # By process id, because a forked child must not use its parent's.
        self._locks: dict[int, threading.Lock] = {}
        self._connections: dict[int, Connection] = {}

    def call(self, tool_name: str, tool_args: Mapping[str, Any] | None = None) -> Json:
        """Calls any tool of agent-protocol.json, and gives its result as it came."""
        future = self._send(tool_name, tool_args)
        try:
            return future.result()
        finally:
            future.cancel()  # takes effect if the wait was interrupted

    async def acall(self, tool_name: str, tool_args: Mapping[str, Any] | None = None) -> Json:
        """As call(). Cancelling the task cancels the call."""
        return await asyncio.wrap_future(self._send(tool_name, tool_args))

    def close(self) -> None:
        """Ends the command. Sandboxes live on."""
        with self._lock():
            connection = self._connections.pop(os.getpid(), None)
            atexit.unregister(self.close)
        if connection:
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _send(self, tool_name: str, tool_args: Mapping[str, Any] | None) -> Future[Json]:
        request = {**self._version, "tool_name": tool_name, "tool_args": dict(tool_args or {})}
        return self._connect().send(request)

    def _connect(self) -> Connection:
        with self._lock():
            connection = self._connections.get(os.getpid())
            if not connection or connection.why_ended:
                connection = self._connections[os.getpid()] = Connection(self._words(), self._env)
                atexit.register(self.close)
            return connection

    def _words(self) -> Sequence[str]:
        command = self._command
        if command is None:
            command = os.environ.get("AGENTFS_SERVE_COMMAND", "").strip() or "agentfs serve"
        try:
            words = shlex.split(command) if isinstance(command, str) else list(map(os.fspath, command))
        except ValueError as error:
            raise ConnectionException(f"cannot split the command {command!r}: {error}") from None
        if not words:
            raise ConnectionException("the command is empty; it must start `agentfs serve`")
        return words


DEFAULT_CLIENT = Client()
