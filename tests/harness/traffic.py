"""The proxy's record of what passed through it."""

from collections import Counter
from dataclasses import dataclass


@dataclass
class Request:
    """Recorded on arrival, and filled in as it goes."""

    method: str
    key: str  # decoded, without the bucket; empty for a listing
    query: str
    headers: dict[str, str]  # lower-case names
    status: int | None = None  # None until the client is answered
    bytes_up: int = 0
    bytes_down: int = 0
    finished_at: float | None = None  # by time.monotonic()


class Traffic(list[Request]):
    """Requests in order of arrival."""

    def where(self, method: str | None = None, key: str = "") -> "Traffic":
        return Traffic(r for r in self if method in (None, r.method) and key in r.key)

    @property
    def by_method(self) -> Counter[str]:
        return Counter(request.method for request in self)

    @property
    def bytes_up(self) -> int:
        return sum(request.bytes_up for request in self)

    @property
    def bytes_down(self) -> int:
        return sum(request.bytes_down for request in self)
