"""HTTP/1.1 framing on a socket. Bodies move by splice, so they never enter this process."""

import fcntl
import os
import select
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

PIPE_BYTES = 1 << 20
READ_BYTES = 1 << 14


@dataclass
class Head:
    start: list[str]  # method, target, version; or version, status, reason
    headers: dict[str, str]  # lower-case names
    raw: bytes

    @staticmethod
    def parse(raw: bytes) -> "Head":
        start, *lines = raw[:-4].decode("latin-1").split("\r\n")
        fields = (line.partition(":") for line in lines)
        return Head(start.split(" ", 2), {n.lower(): v.strip() for n, _, v in fields}, raw)

    @staticmethod
    def build(start: list[str], headers: dict[str, str]) -> "Head":
        lines = [" ".join(start), *(f"{name}: {value}" for name, value in headers.items())]
        return Head(start, headers, ("\r\n".join(lines) + "\r\n\r\n").encode("latin-1"))


# A piece of a body: bytes already read, or a number of them still in the socket.
Piece = bytes | int


def size_of(piece: Piece) -> int:
    return piece if isinstance(piece, int) else len(piece)


def first_half(pieces: Iterable[Piece], head: Head) -> Iterator[Piece]:
    """Half of a body; of a chunked one, whose length is unknown, a single byte."""
    left = int(head.headers.get("content-length", 2)) // 2
    for piece in pieces:
        part = min(piece, left) if isinstance(piece, int) else piece[:left]
        yield part
        left -= size_of(part)
        if not left:
            return


class Wire:
    """One end of a connection. Reading past its end raises EOFError."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self._buffer = b""

    def read_head(self) -> Head:
        return Head.parse(self._read_through(b"\r\n\r\n"))

    def _read_through(self, end: bytes) -> bytes:
        while end not in self._buffer:
            more = self.socket.recv(READ_BYTES)
            if not more:
                raise EOFError
            self._buffer += more
        return self._take(self._buffer.index(end) + len(end))

    def _take(self, size: int) -> bytes:
        taken, self._buffer = self._buffer[:size], self._buffer[size:]
        return taken

    def _next(self, size: int) -> Iterator[Piece]:
        if buffered := self._take(size):
            yield buffered
        if size > len(buffered):
            yield size - len(buffered)

    def body(self, head: Head) -> Iterator[Piece]:
        """The body that follows head, chunk framing and all."""
        if "transfer-encoding" not in head.headers:
            yield from self._next(int(head.headers.get("content-length", 0)))
            return
        while size := int((line := self._read_through(b"\r\n")).split(b";")[0], 16):
            yield line
            yield from self._next(size + 2)
        yield line
        while line != b"\r\n":
            yield (line := self._read_through(b"\r\n"))

    def is_readable(self) -> bool:
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(poller.poll(0))

    def abort(self) -> None:
        """Wakes the thread that reads, and makes its close() a reset. Any thread may call it."""
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.socket.shutdown(socket.SHUT_RD)


class Pump:
    """Moves bodies from one wire to another, for one thread."""

    def __init__(self) -> None:
        self._out, self._in = os.pipe()
        self._held = 0
        with suppress(PermissionError):  # past a user's allowance, the pipe is only slower
            fcntl.fcntl(self._in, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def steps(self, pieces: Iterable[Piece], source: Wire) -> Iterator[Piece]:
        """Yields pieces that are ready to send. Each must go to send() or drop() in turn."""
        for piece in pieces:
            if isinstance(piece, bytes):
                yield piece
                continue
            left = piece
            while left:
                moved = os.splice(source.socket.fileno(), self._in, min(left, PIPE_BYTES))
                if not moved:
                    raise EOFError
                left -= moved
                self._held = moved
                yield moved

    def send(self, step: Piece, sink: Wire) -> None:
        if isinstance(step, bytes):
            sink.socket.sendall(step)
        while self._held:
            self._held -= os.splice(self._out, sink.socket.fileno(), self._held)

    def drop(self) -> None:
        """Forgets whatever of the last step was not sent."""
        while self._held:
            self._held -= len(os.read(self._out, self._held))

    def close(self) -> None:
        os.close(self._out)
        os.close(self._in)
