"""The blocking flavour."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, Self, Unpack, overload

from . import _calls as calls
from ._calls import CreateOptions, Handle, Path
from ._client import Client
from ._steps import blocking, run_blocking


class Commands(Handle):
    run = blocking(calls.run)
    output = blocking(calls.output)


class Filesystem(Handle):
    write = blocking(calls.write)
    edit = blocking(calls.edit)
    list = blocking(calls.list_files)

    @overload
    def read(self, path: Path, format: Literal["text"] = "text") -> str: ...
    @overload
    def read(self, path: Path, format: Literal["bytes"]) -> bytes: ...
    @overload
    def read(self, path: Path, format: Literal["stream"]) -> Iterator[bytes]: ...
    def read(self, path: Path, format: str = "text") -> str | bytes | Iterator[bytes]:
        """The whole file. A stream holds one page of it at a time."""
        if format == "stream":
            return self._stream(calls.file_pages(self, path))
        return run_blocking(calls.read(self, path, format))

    def _stream(self, pages: calls.Pages) -> Iterator[bytes]:
        while pages.more:
            yield run_blocking(pages.next())


class Sandbox(Handle):
    """Leaving its `with` block kills it. Its session stays in the store."""

    @classmethod
    def create(cls, template: str | None = None, **options: Unpack[CreateOptions]) -> Self:
        """Starts a sandbox. `template` is a session to copy: SESSION, SESSION@SNAPSHOT or SESSION@COMMIT."""
        return run_blocking(calls.create(cls, template, **options))

    @classmethod
    def connect(cls, sandbox_id: str, *, client: Client | None = None) -> Self:
        """Finds a live sandbox, and resumes it if it is paused."""
        return run_blocking(calls.connect(cls(sandbox_id, client)))

    @cached_property
    def commands(self) -> Commands:
        return Commands(self.sandbox_id, self.client)

    @cached_property
    def files(self) -> Filesystem:
        return Filesystem(self.sandbox_id, self.client)

    list = staticmethod(blocking(calls.list_sandboxes))
    get_info = blocking(calls.get_info)
    is_running = blocking(calls.is_running)
    pause = blocking(calls.pause)
    resume = blocking(calls.resume)
    kill = blocking(calls.kill)
    run_code = blocking(calls.run_code)
    create_snapshot = blocking(calls.create_snapshot)
    fork = blocking(calls.fork)
    history = blocking(calls.history)
    rollback = blocking(calls.rollback)
    diff = blocking(calls.diff)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
