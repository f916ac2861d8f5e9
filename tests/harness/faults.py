"""What the proxy can do to a request, and the rules that say to which."""

import random
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from .traffic import Request


@dataclass(frozen=True)
class Reset:
    """Resets the connection. The server never sees the request."""


@dataclass(frozen=True)
class Hang:
    """Takes the request and says nothing. Lifting the rule resets the connection."""


@dataclass(frozen=True)
class Status:
    """Answers with an S3 error. The server never sees the request."""

    status: int = 503
    code: str = "SlowDown"


@dataclass(frozen=True)
class LoseReply:
    """Lets the server carry out the request, then resets the connection."""


@dataclass(frozen=True)
class Truncate:
    """Closes the connection halfway through the reply's body."""


@dataclass(frozen=True)
class StripHeader:
    """Forwards the request without a header, like a server that ignores it."""

    name: str


Fault = Reset | Hang | Status | LoseReply | Truncate | StripHeader


@dataclass
class Rule:
    """A fault in force until lift(), or until the end of a `with` block."""

    fault: Fault
    matches: Callable[[Request], bool]
    skip: int
    count: int | None
    percent: float
    hits: int = 0
    lifted: threading.Event = field(default_factory=threading.Event)
    _dice: random.Random = field(default_factory=lambda: random.Random(0))

    def claims(self, request: Request) -> bool:
        if self.lifted.is_set() or self.hits == self.count or not self.matches(request):
            return False
        if self.skip > 0:
            self.skip -= 1
            return False
        if self._dice.random() * 100 >= self.percent:
            return False
        self.hits += 1
        return True

    def lift(self) -> None:
        self.lifted.set()

    def __enter__(self) -> "Rule":
        return self

    def __exit__(self, *_: object) -> None:
        self.lift()
