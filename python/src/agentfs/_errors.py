"""What calls raise."""

from typing import Any

from ._results import CommandResult


class SandboxException(Exception):
    """`code` is the server's word for the cause, or empty if the server did not refuse the call."""

    code = ""


class InvalidArgumentException(SandboxException):
    """An argument is of the wrong type, out of bounds or too large."""


class NotFoundException(SandboxException):
    """There is no such sandbox, file, command or snapshot."""


class DeniedException(SandboxException):
    """The operator's policy or a file's permissions forbid it."""


class ConnectionException(SandboxException):
    """The server could not be started, or was lost. A call that was under way may have taken effect."""


class TimeoutException(SandboxException):
    """`result` has what a command printed before it was killed."""

    result: CommandResult | None = None


class CommandExitException(SandboxException):
    def __init__(self, result: CommandResult) -> None:
        super().__init__(result)
        self.result = result
        self.exit_code = result.exit_code
        self.stdout = result.stdout
        self.stderr = result.stderr
        self.error = result.error

    def __str__(self) -> str:
        cause = self.error or ("out of memory" if self.result.out_of_memory else self.stderr or self.stdout)
        return f"the command exited with status {self.exit_code}" + (cause and f": {cause.strip()[-2000:]}")


_BY_CODE: dict[str, type[SandboxException]] = {
    "invalid_argument": InvalidArgumentException,
    "too_large": InvalidArgumentException,
    "not_found": NotFoundException,
    "no_sandbox": NotFoundException,
    "denied": DeniedException,
    "timeout": TimeoutException,
}


def from_reply(error: dict[str, Any]) -> SandboxException:
    exception = _BY_CODE.get(error["code"], SandboxException)(error["message"])
    exception.code = error["code"]
    return exception


def raise_for_status(result: CommandResult) -> None:
    if result.timed_out:
        exception = TimeoutException("the command was killed at its timeout; pass a longer `timeout`")
        exception.result = result
        raise exception
    if result.exit_code:
        raise CommandExitException(result)
