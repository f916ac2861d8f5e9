"""What calls return. Fields have the protocol's names."""

import posixpath
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self


@dataclass(frozen=True, kw_only=True)
class Result:
    raw: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """All that the server said, including what has no field here."""

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        return cls(raw=raw, **{each.name: raw[each.name] for each in fields(cls) if each.name in raw})


@dataclass(frozen=True, kw_only=True)
class Change(Result):
    undo: str = ""
    """For rollback(): the state before this call."""
    commit: int | None = None
    durable: bool = False
    """Whether the change had reached the store when the call returned."""


@dataclass(frozen=True, kw_only=True)
class CommandResult(Change):
    command_id: str
    exit_code: int | None = None
    """None for a command in the background."""
    stdout: str = ""
    stderr: str = ""
    truncated: bool = False
    """Lines were cut; commands.output() has them all."""
    timed_out: bool = False
    out_of_memory: bool = False
    error: str | None = None
    duration_ms: float = 0
    files: list[Any] = field(default_factory=list)
    denials: list[Any] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class CommandOutput(Result):
    content: str
    next_offset: int
    running: bool
    exit_code: int | None = None


@dataclass(frozen=True, kw_only=True)
class WriteInfo(Change):
    path: str
    size: int


@dataclass(frozen=True, kw_only=True)
class EntryInfo(Result):
    path: str
    type: Literal["file", "directory", "link", "special"]
    size: int = 0
    target: str | None = None

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


@dataclass(frozen=True, kw_only=True)
class SandboxInfo(Result):
    sandbox_id: str
    state: str


@dataclass(frozen=True, kw_only=True)
class SnapshotInfo(Result):
    snapshot: str
    commit: int
    snapshot_id: str
    """For create(): SESSION@NAME."""


@dataclass(frozen=True, kw_only=True)
class Commit(Result):
    commit: int
    time: str
    label: str | None = None
    command: str | None = None
    snapshots: list[str] = field(default_factory=list)
