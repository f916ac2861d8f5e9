"""A mock HTTP server on loopback."""

import copy
import http.server
import ssl
import threading
from collections.abc import Callable, Mapping
from email.utils import formatdate

from .process import LOOPBACK

Script = Callable[["Exchange"], tuple[int, Mapping[str, object], str | bytes]]


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Scripted"
    body = b""

    def answer(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(copy.copy(self))  # the next request on this connection reuses self
        status, headers, body = self.server.script(self)
        self.send_response_only(status)
        for name, value in {"Date": formatdate(usegmt=True), "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body.encode() if isinstance(body, str) else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


class Scripted(http.server.ThreadingHTTPServer):
    """Answers each request with the status, headers and body that script gives, until its `with` ends."""

    def __init__(self, script: Script, tls: ssl.SSLContext | None = None) -> None:
        super().__init__((LOOPBACK, 0), Exchange)
        self.script = script
        self.seen: list[Exchange] = []
        self.endpoint = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
