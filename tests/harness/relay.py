"""Carries one client connection's requests to the server, with faults as told."""

import socket
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote

from .faults import Fault, Hang, LoseReply, Reset, Rule, Status, StripHeader, Truncate
from .minio import Minio
from .process import LOOPBACK
from .traffic import Request
from .wire import Head, Pump, Wire, first_half, size_of


def describe(head: Head) -> Request:
    method, target, _ = head.start
    path, _, query = target.partition("?")
    return Request(method, unquote(path[1:].partition("/")[2]), query, head.headers)


class Relay:
    def __init__(self, client: Wire, minio: Minio) -> None:
        self._client = client
        self._minio = minio
        self._server: Wire | None = None
        self._pump = Pump()

    def carry(self, head: Head, request: Request, rule: Rule | None) -> bool:
        """Deals with the request whose head was just read. True if the connection lives on."""
        fault = rule.fault if rule else None
        if "expect" in head.headers:
            self._client.socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        if isinstance(fault, Status):
            self._upload(head, request, None)
            self._answer(request, fault)
            return True
        if rule and isinstance(fault, Hang):
            self._upload(head, request, None)
            while not (rule.lifted.wait(0.05) or self._client.is_readable()):
                pass
        if isinstance(fault, Hang | Reset):
            self._client.abort()
            return False
        if isinstance(fault, StripHeader):
            head = self._without(head, fault.name.lower())
        server = self._connect()
        server.socket.sendall(head.raw)
        self._upload(head, request, server)
        return self._download(server, request, fault)

    def _connect(self) -> Wire:
        # Between requests there is something to read only if the server has hung up.
        if self._server and self._server.is_readable():
            self._server.socket.close()
            self._server = None
        if self._server is None:
            self._server = Wire(socket.create_connection((LOOPBACK, self._minio.port)))
        return self._server

    def _upload(self, head: Head, request: Request, server: Wire | None) -> None:
        for step in self._pump.steps(self._client.body(head), self._client):
            request.bytes_up += size_of(step)
            if server:
                # A server that refuses a request may answer and hang up before the body ends.
                with suppress(ConnectionError):
                    self._pump.send(step, server)
            self._pump.drop()

    def _download(self, server: Wire, request: Request, fault: Fault | None) -> bool:
        while (status := int((reply := server.read_head()).start[1])) == HTTPStatus.CONTINUE:
            pass
        if isinstance(fault, LoseReply):
            self._client.abort()
            return False
        request.status = status
        self._client.socket.sendall(reply.raw)
        if request.method != "HEAD" and status != HTTPStatus.NOT_MODIFIED:
            body = server.body(reply)
            if isinstance(fault, Truncate):
                body = first_half(body, reply)
            for step in self._pump.steps(body, server):
                request.bytes_down += size_of(step)
                self._pump.send(step, self._client)
        return not isinstance(fault, Truncate) and reply.headers.get("connection") != "close"

    def _answer(self, request: Request, fault: Status) -> None:
        body = f"<Error><Code>{fault.code}</Code><Message>Injected</Message></Error>".encode()
        head = Head.build(
            ["HTTP/1.1", str(fault.status), fault.code],
            {"content-type": "application/xml", "content-length": str(len(body))},
        )
        request.status = fault.status
        self._client.socket.sendall(head.raw + (b"" if request.method == "HEAD" else body))

    def _without(self, head: Head, name: str) -> Head:
        """Takes a header out, and signs again if the signature covered it."""
        headers = {key: value for key, value in head.headers.items() if key != name}
        signed = headers["authorization"].partition("SignedHeaders=")[2].split(",")[0].split(";")
        if name in signed:
            method, target, _ = head.start
            headers["authorization"] = self._minio.credentials.authorization(
                method, target, {key: headers[key] for key in signed if key != name}
            )
        return Head.build(head.start, headers)

    def close(self) -> None:
        self._pump.close()
        self._client.socket.close()
        if self._server:
            self._server.socket.close()
