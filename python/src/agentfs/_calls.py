"""Every method, as the tool calls that it stands for. Checks and defaults are the server's."""

import base64
import io
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import IO, Any, Literal, Self, TypedDict, TypeVar, Unpack

from ._client import DEFAULT_CLIENT, Client
from ._connection import Json
from ._errors import InvalidArgumentException, NotFoundException, SandboxException, raise_for_status
from ._results import (
    Change,
    CommandOutput,
    CommandResult,
    Commit,
    EntryInfo,
    SandboxInfo,
    SnapshotInfo,
    WriteInfo,
)
from ._steps import Steps, call

PAGE_BYTES = 1 << 20
PAGE_ENTRIES = 5000
PART_BYTES = 4 << 20  # the most that fits one write_file, in base64

Path = str | os.PathLike[str]
Revision = str | int


class Handle:
    """Names a sandbox on a host. Making one makes no call."""

    def __init__(self, sandbox_id: str, client: Client | None = None) -> None:
        self.sandbox_id = sandbox_id
        self.client = client or DEFAULT_CLIENT

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.sandbox_id!r})"

    def _call(self, tool_name: str, **tool_args: Any) -> Steps[Json]:
        return call(self.client, tool_name, {"sandbox_id": self.sandbox_id, **tool_args})

    def _beside(self, sandbox_id: str) -> Self:
        return type(self)(sandbox_id, self.client)


H = TypeVar("H", bound=Handle)


class CreateOptions(TypedDict, total=False):
    sandbox_id: str | None
    envs: Mapping[str, str] | None
    task: str | None
    cpus: float | None
    memory_mb: int | None
    idle_ttl_seconds: int | None
    allow: Sequence[str] | None
    client: Client | None


class Pages:
    """Where a reading of bytes has got to."""

    def __init__(self, handle: Handle, tool_name: str, key: str, **tool_args: Any) -> None:
        self._handle, self._tool_name, self._key = handle, tool_name, key
        self._tool_args = {"encoding": "base64", "limit": PAGE_BYTES, **tool_args}
        self.last: Json = {}
        self.more = True

    def next(self) -> Steps[bytes]:
        self.last = yield from self._handle._call(self._tool_name, **self._tool_args)
        # A diff names the states that it compared, so that its later pages are of the same patch.
        self._tool_args |= {end: str(self.last[end]) for end in ("from", "to") if end in self.last}
        self._tool_args["offset"] = self.last["next_offset"]
        # A running command's output has no eof, so catching up with it ends the reading too.
        self.more = self.last["offset"] < self.last["next_offset"] < self.last["size"]
        content: str = self.last[self._key]
        return base64.b64decode(content) if self._tool_args["encoding"] == "base64" else content.encode()

    def rest(self) -> Steps[bytes]:
        pages = []
        while self.more:
            pages.append((yield from self.next()))
        return b"".join(pages)


def _revision(revision: Revision | None) -> str | None:
    return None if revision is None else str(revision)


def _path(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def create(cls: type[H], template: str | None, **options: Unpack[CreateOptions]) -> Steps[H]:
    client = options.pop("client", None) or DEFAULT_CLIENT
    tool_args = {"from": template, "env_vars": options.pop("envs", None), **options}
    return cls((yield from call(client, "sandbox_create", tool_args))["sandbox_id"], client)


def connect(self: H) -> Steps[H]:
    if (yield from get_info(self)).state == "paused":
        yield from resume(self)
    return self


def list_sandboxes(*, client: Client | None = None) -> Steps[list[SandboxInfo]]:
    """Those that are running or paused."""
    result = yield from call(client or DEFAULT_CLIENT, "sandbox_list", {})
    return [SandboxInfo.parse(each) for each in result["sandboxes"]]


def get_info(self: Handle) -> Steps[SandboxInfo]:
    return SandboxInfo.parse((yield from self._call("sandbox_inspect")))


def is_running(self: Handle) -> Steps[bool]:
    try:
        return (yield from get_info(self)).state == "running"
    except NotFoundException:
        return False


def pause(self: Handle) -> Steps[None]:
    """Freezes its processes."""
    yield from self._call("sandbox_pause")


def resume(self: Handle) -> Steps[None]:
    yield from self._call("sandbox_resume")


def kill(self: Handle) -> Steps[bool]:
    """Ends the sandbox and saves its session. False if it had already ended."""
    try:
        result = yield from self._call("sandbox_destroy")
    except NotFoundException:
        return False
    if not result["durable"]:
        raise SandboxException(
            f"sandbox {self.sandbox_id} has ended, but its last changes are not yet in the store; "
            "`agentfs status` on its host shows them draining"
        )
    return True


def create_snapshot(self: Handle, name: str | None = None, *, replace: bool = False) -> Steps[SnapshotInfo]:
    """Names the workspace's present state, for rollback(), diff() and create()."""
    name = f"snapshot-{uuid.uuid4().hex[:12]}" if name is None else name
    result = yield from self._call("snapshot", name=name, replace=replace)
    return SnapshotInfo.parse({**result, "snapshot_id": f"{self.sandbox_id}@{name}"})


def fork(self: H, *new_ids: str, count: int = 1) -> Steps[list[H]]:
    """New sandboxes with a copy of the workspace: one for each id, or else `count`.
    If one cannot start, the others are ended."""
    made_up = (f"{self.sandbox_id[:100]}-{uuid.uuid4().hex[:12]}" for _ in range(count))
    result = yield from self._call("fork", new_ids=list(new_ids or made_up))
    forks = [self._beside(each["sandbox_id"]) for each in result["sandboxes"]]
    if failed := result.get("failed"):
        for each in forks:
            yield from kill(each)
        raise SandboxException("; ".join(f"{each['sandbox_id']}: {each['error']}" for each in failed))
    return forks


def history(self: Handle, limit: int | None = None) -> Steps[list[Commit]]:
    """Newest first."""
    return [Commit.parse(each) for each in (yield from self._call("history", limit=limit))["commits"]]


def rollback(self: Handle, to: Revision) -> Steps[Change]:
    """Puts the workspace back to a result's `undo`, a snapshot or a commit."""
    return Change.parse((yield from self._call("rollback", to=_revision(to))))


def diff(
    self: Handle,
    since: Revision | None = None,
    to: Revision | None = None,
    *,
    paths: Sequence[str] | None = None,
    include_ignored: bool = False,
) -> Steps[str]:
    """The whole patch; by default, from the session's start until now.
    Bytes that are not UTF-8 survive as with errors="surrogateescape"."""
    ends = {"from": _revision(since), "to": _revision(to)}
    pages = Pages(self, "diff", "patch", paths=paths, include_ignored=include_ignored, **ends)
    return (yield from pages.rest()).decode(errors="surrogateescape")


def run_code(
    self: Handle,
    code: str,
    language: Literal["python", "javascript", "shell"] = "python",
    *,
    input_uri: str | None = None,
    output_uri: str | None = None,
    envs: Mapping[str, str] | None = None,
    timeout: int | None = None,
    network_access: bool | None = None,
) -> Steps[CommandResult]:
    """Calls code_runner. Code that fails gives a result, not an exception."""
    result = yield from self._call(
        "code_runner",
        code_snippet=code,
        language=language,
        input_uri=input_uri,
        output_uri=output_uri,
        env_vars=envs,
        timeout_seconds=timeout,
        network_access=network_access,
    )
    return CommandResult.parse(result)


def run(
    self: Handle,
    cmd: str,
    background: bool = False,
    envs: Mapping[str, str] | None = None,
    *,
    cwd: Path | None = None,
    timeout: int | None = None,
    stdin: str | None = None,
    check: bool = True,
) -> Steps[CommandResult]:
    """Runs a shell command. With `check`, one that fails or times out raises."""
    raw = yield from self._call(
        "run_command",
        command=cmd,
        background=background,
        env_vars=envs,
        workdir=_path(cwd),
        timeout_seconds=timeout,
        stdin=stdin,
    )
    result = CommandResult.parse(raw)
    if check:
        raise_for_status(result)
    return result


def output(
    self: Handle, command_id: str, stream: Literal["stdout", "stderr"] = "stdout", *, offset: int = 0
) -> Steps[CommandOutput]:
    """What a command has printed from `offset` until now, uncut."""
    pages = Pages(
        self, "read_output", "content", command_id=command_id, stream=stream, offset=offset, encoding="utf-8"
    )
    content = (yield from pages.rest()).decode()
    return CommandOutput.parse({**pages.last, "content": content})


def file_pages(self: Handle, path: Path) -> Pages:
    return Pages(self, "read_file", "content", path=_path(path))


def read(self: Handle, path: Path, format: str) -> Steps[str | bytes]:
    if format not in ("text", "bytes"):
        raise InvalidArgumentException(f"format is {format!r}; it must be 'text', 'bytes' or 'stream'")
    data = yield from file_pages(self, path).rest()
    try:
        return data.decode() if format == "text" else data
    except UnicodeDecodeError as error:
        raise InvalidArgumentException(
            f"{_path(path)!r} is not UTF-8 at byte {error.start}; pass format='bytes'"
        ) from None


def write(
    self: Handle, path: Path, data: str | bytes | IO[str] | IO[bytes], *, append: bool = False
) -> Steps[WriteInfo]:
    """Creates or replaces a file, with the directories above it. Large data goes in several calls."""
    if isinstance(data, str):
        data = data.encode()
    source = io.BytesIO(data) if isinstance(data, bytes | bytearray | memoryview) else data
    # A character takes up to four bytes.
    part_size = PART_BYTES if isinstance(source.read(0), bytes) else PART_BYTES // 4

    def write_part(part: str | bytes, append: bool) -> Steps[Json]:
        content = base64.b64encode(part.encode() if isinstance(part, str) else part).decode()
        return self._call("write_file", path=_path(path), content=content, encoding="base64", append=append)

    first = last = yield from write_part(source.read(part_size), append)
    while part := source.read(part_size):
        last = yield from write_part(part, True)
    return WriteInfo.parse({**last, "undo": first["undo"]})


def edit(
    self: Handle, path: Path, old_text: str, new_text: str, *, replace_all: bool = False
) -> Steps[WriteInfo]:
    """Replaces text that occurs exactly once, or with `replace_all` wherever it occurs."""
    result = yield from self._call(
        "edit_file", path=_path(path), old_text=old_text, new_text=new_text, replace_all=replace_all
    )
    return WriteInfo.parse(result)


def list_files(self: Handle, path: Path = ".", depth: int = 1) -> Steps[list[EntryInfo]]:
    entries: list[EntryInfo] = []
    page: Json = {"eof": False, "next_offset": 0}
    while not page["eof"]:
        page = yield from self._call(
            "list_files", path=_path(path), depth=depth, offset=page["next_offset"], limit=PAGE_ENTRIES
        )
        entries += map(EntryInfo.parse, page["entries"])
    return entries
