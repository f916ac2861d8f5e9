"""Drives agentfs sandboxes through `agentfs serve`, on this host or another."""

from ._async import AsyncCommands, AsyncFilesystem, AsyncSandbox
from ._client import Client
from ._errors import (
    CommandExitException,
    ConnectionException,
    DeniedException,
    InvalidArgumentException,
    NotFoundException,
    SandboxException,
    TimeoutException,
)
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
from ._sync import Commands, Filesystem, Sandbox

__all__ = [
    "AsyncCommands",
    "AsyncFilesystem",
    "AsyncSandbox",
    "Change",
    "Client",
    "CommandExitException",
    "CommandOutput",
    "CommandResult",
    "Commands",
    "Commit",
    "ConnectionException",
    "DeniedException",
    "EntryInfo",
    "Filesystem",
    "InvalidArgumentException",
    "NotFoundException",
    "Sandbox",
    "SandboxException",
    "SandboxInfo",
    "SnapshotInfo",
    "TimeoutException",
    "WriteInfo",
]
