"""Just enough of an S3 client to look into a bucket, or to tamper with it."""

import hashlib
import http.client
import ssl
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from .process import LOOPBACK
from .sigv4 import Credentials


class S3Error(Exception):
    def __init__(self, request: str, status: int, body: bytes) -> None:
        self.status = status
        self.code = ElementTree.fromstring(body).findtext("Code", "") if body else ""
        super().__init__(f"{request}: {status} {self.code}")


@dataclass(frozen=True)
class Client:
    """Talks to a port on loopback, in path style. Threads may share one."""

    port: int
    credentials: Credentials
    timeout_s: float = 60
    tls: ssl.SSLContext | None = None
    service: str = "s3"

    def _connect(self) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection(LOOPBACK, self.port, timeout=self.timeout_s, context=self.tls)
        return http.client.HTTPConnection(LOOPBACK, self.port, self.timeout_s)

    def request(
        self, method: str, target: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> bytes:
        """Sends one signed request and returns the reply's body, or raises S3Error."""
        return self._exchange(method, target, body, headers)[1]

    def head(self, bucket: str, key: str) -> http.client.HTTPMessage:
        return self._exchange("HEAD", quote(f"/{bucket}/{key}"), b"", None)[0]

    def _exchange(
        self, method: str, target: str, body: bytes, headers: Mapping[str, str] | None
    ) -> tuple[http.client.HTTPMessage, bytes]:
        signed = {name.lower(): value for name, value in (headers or {}).items()} | {
            "host": f"{LOOPBACK}:{self.port}",
            "x-amz-content-sha256": "UNSIGNED-PAYLOAD",
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        if self.service != "s3":
            signed["x-amz-content-sha256"] = hashlib.sha256(body).hexdigest()
        signed["authorization"] = self.credentials.authorization(method, target, signed, self.service)
        with closing(self._connect()) as connection:
            connection.request(method, target, body, signed)
            reply = connection.getresponse()
            content = reply.read()
        if reply.status >= http.HTTPStatus.MULTIPLE_CHOICES:
            raise S3Error(f"{method} {target}", reply.status, content)
        return reply.headers, content

    def make_bucket(self, bucket: str) -> None:
        self.request("PUT", f"/{bucket}")

    def put(self, bucket: str, key: str, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        self.request("PUT", quote(f"/{bucket}/{key}"), body, headers)

    def get(self, bucket: str, key: str) -> bytes:
        return self.request("GET", quote(f"/{bucket}/{key}"))

    def delete(self, bucket: str, key: str) -> None:
        self.request("DELETE", quote(f"/{bucket}/{key}"))

    def list(self, bucket: str, prefix: str = "") -> dict[str, int]:
        """Maps every key under prefix, in order, to its size."""
        sizes = {}
        query = {"list-type": "2", "prefix": prefix}
        while True:
            target = f"/{bucket}?{urlencode(query, quote_via=quote)}"
            page = ElementTree.fromstring(self.request("GET", target))
            for entry in page.iterfind("{*}Contents"):
                sizes[entry.findtext("{*}Key", "")] = int(entry.findtext("{*}Size", ""))
            token = page.findtext("{*}NextContinuationToken")
            if not token:
                return sizes
            query["continuation-token"] = token
