"""The asyncio flavour."""

from collections.abc import AsyncIterator
from functools import cached_property
from typing import Literal, Self, Unpack, overload

from . import _calls as calls
from ._calls import CreateOptions, Handle, Path
from ._client import Client
from ._steps import awaitable, run_awaiting


class AsyncCommands(Handle):
    run = awaitable(calls.run)
    output = awaitable(calls.output)


class AsyncFilesystem(Handle):
    write = awaitable(calls.write)
    edit = awaitable(calls.edit)
    list = awaitable(calls.list_files)

    @overload
    async def read(self, path: Path, format: Literal["text"] = "text") -> str: ...
    @overload
    async def read(self, path: Path, format: Literal["bytes"]) -> bytes: ...
    @overload
    async def read(self, path: Path, format: Literal["stream"]) -> AsyncIterator[bytes]: ...
    async def read(self, path: Path, format: str = "text") -> str | bytes | AsyncIterator[bytes]:
        """The whole file. A stream holds one page of it at a time."""
        if format == "stream":
            return self._stream(calls.file_pages(self, path))
        return await run_awaiting(calls.read(self, path, format))

    async def _stream(self, pages: calls.Pages) -> AsyncIterator[bytes]:
        while pages.more:
            yield await run_awaiting(pages.next())


class AsyncSandbox(Handle):
    """Leaving its `async with` block kills it. Its session stays in the store."""

    @classmethod
    async def create(cls, template: str | None = None, **options: Unpack[CreateOptions]) -> Self:
        """Starts a sandbox. `template` is a session to copy: SESSION, SESSION@SNAPSHOT or SESSION@COMMIT."""
        return await run_awaiting(calls.create(cls, template, **options))

    @classmethod
    async def connect(cls, sandbox_id: str, *, client: Client | None = None) -> Self:
        """Finds a live sandbox, and resumes it if it is paused."""
        return await run_awaiting(calls.connect(cls(sandbox_id, client)))

    @cached_property
    def commands(self) -> AsyncCommands:
        return AsyncCommands(self.sandbox_id, self.client)

    @cached_property
    def files(self) -> AsyncFilesystem:
        return AsyncFilesystem(self.sandbox_id, self.client)

    list = staticmethod(awaitable(calls.list_sandboxes))
    get_info = awaitable(calls.get_info)
    is_running = awaitable(calls.is_running)
    pause = awaitable(calls.pause)
    resume = awaitable(calls.resume)
    kill = awaitable(calls.kill)
    run_code = awaitable(calls.run_code)
    create_snapshot = awaitable(calls.create_snapshot)
    fork = awaitable(calls.fork)
    history = awaitable(calls.history)
    rollback = awaitable(calls.rollback)
    diff = awaitable(calls.diff)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.kill()
