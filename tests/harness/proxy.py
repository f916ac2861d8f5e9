"""A proxy in front of MinIO that adds delay, records requests and injects faults."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from .faults import Fault, Rule
from .minio import Minio
from .process import LOOPBACK
from .relay import Relay, describe
from .s3 import Client
from .traffic import Request, Traffic
from .wire import Wire


class Proxy:
    """Serves on threads of this process from construction until close(). Path style only."""

    def __init__(self, minio: Minio, delay_s: float = 0) -> None:
        self.delay_s = delay_s
        self._minio = minio
        self._lock = threading.Lock()  # guards the next three
        self._rules: list[Rule] = []
        self._traffic = Traffic()
        self._clients: set[Wire] = set()
        # Bound but never listening: it keeps the port ours while connections are refused.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind((LOOPBACK, 0))
        self.port: int = self._reservation.getsockname()[1]
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        self.client = Client(self.port, minio.credentials)
        self._listen()

    def traffic(self) -> Traffic:
        """The requests that have arrived since the last take_traffic()."""
        with self._lock:
            return Traffic(self._traffic)

    def take_traffic(self) -> Traffic:
        with self._lock:
            taken, self._traffic = self._traffic, Traffic()
        return taken

    def inject(
        self,
        fault: Fault,
        *,
        method: str | None = None,
        key: str = "",
        skip: int = 0,
        count: int | None = None,
        percent: float = 100,
    ) -> Rule:
        """Of the requests with this method and this text in their key, spares the first `skip`,
        then strikes `percent` of them, `count` times at most. The oldest rule that strikes wins.
        """
        return self._add(
            Rule(fault, lambda r: method in (None, r.method) and key in r.key, skip, count, percent)
        )

    def inject_if(self, fault: Fault, matches: Callable[[Request], bool], count: int | None = None) -> Rule:
        return self._add(Rule(fault, matches, 0, count, 100))

    def _add(self, rule: Rule) -> Rule:
        with self._lock:
            self._rules.append(rule)
        return rule

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """The server is down: open connections are reset and new ones refused."""
        self._hang_up()
        try:
            yield
        finally:
            self._listen()

    def close(self) -> None:
        self._hang_up()
        self._reservation.close()

    def __enter__(self) -> "Proxy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _listen(self) -> None:
        self._listener = socket.create_server((LOOPBACK, self.port), backlog=socket.SOMAXCONN)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _hang_up(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        with self._lock:
            for client in self._clients:
                client.abort()
            self._clients.clear()

    def _accept(self) -> None:
        with suppress(OSError):  # _hang_up() ends the loop by making accept() fail
            while True:
                client = Wire(self._listener.accept()[0])
                with self._lock:
                    self._clients.add(client)
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: Wire) -> None:
        with closing(Relay(client, self._minio)) as relay:
            with suppress(EOFError, OSError):  # either side may hang up at any moment
                while self._serve_request(client, relay):
                    pass
            with self._lock:
                self._clients.discard(client)

    def _serve_request(self, client: Wire, relay: Relay) -> bool:
        head = client.read_head()
        request = describe(head)
        rule = self._admit(client, request)
        try:
            time.sleep(self.delay_s)
            return relay.carry(head, request, rule)
        finally:
            request.finished_at = time.monotonic()

    def _admit(self, client: Wire, request: Request) -> Rule | None:
        with self._lock:
            if client not in self._clients:
                raise ConnectionAbortedError
            self._traffic.append(request)
            return next((rule for rule in self._rules if rule.claims(request)), None)
