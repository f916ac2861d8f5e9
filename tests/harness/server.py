"""What the real S3 servers share: a process on loopback, with keys of its own."""

import os
import secrets
import shutil
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from .process import LOOPBACK, free_port, stop, wait_until
from .s3 import Client, S3Error
from .sigv4 import Credentials


def make_certificate(certificate: Path, key: Path, address: str = LOOPBACK) -> None:
    """Self-signed, so the certificate is its own authority."""
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    files = ["-out", str(certificate), "-keyout", str(key)]
    command = ["openssl", *options.split(), f"subjectAltName=IP:{address}", *files]
    subprocess.run(command, check=True, capture_output=True)


class Server:
    """Runs from a subclass's construction until close(), with its data and log under directory."""

    def __init__(self, directory: Path, certificate: Path | None = None) -> None:
        self.port = free_port()
        self.endpoint = f"{'https' if certificate else 'http'}://{LOOPBACK}:{self.port}"
        self.certificate = certificate
        self.credentials = Credentials(secrets.token_hex(8), secrets.token_hex(16))
        tls = ssl.create_default_context(cafile=certificate) if certificate else None
        self.client = Client(self.port, self.credentials, tls=tls)
        self.data = directory / "data"
        self.data.mkdir(parents=True, exist_ok=True)
        self._log = directory / "server.log"

    def _start(self, program: str, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        path = shutil.which(program)
        if path is None:
            raise FileNotFoundError(f"{program} is not on PATH: scripts/test installs it")
        home = self._log.parent
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), **variables}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [path, *arguments], env=environment, cwd=home, stdout=log, stderr=log
            )
        try:
            wait_until(self._is_ready, f"{program} to start", timeout_s=60, every_s=0.05)
        except BaseException:
            self.close()
            raise

    def _is_ready(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError(f"the server did not start: {self._log.read_text()}")
        try:
            self.client.request("GET", "/")
        except (ConnectionError, S3Error):
            return False
        return True

    def environment(self) -> dict[str, str]:
        """The variables that lead an AWS client here."""
        trust = {"AWS_CA_BUNDLE": str(self.certificate)} if self.certificate else {}
        return {"AWS_ENDPOINT_URL": self.endpoint, **self.credentials.environment(), **trust}

    def new_bucket(self, *, versioned: bool = False) -> str:
        bucket = f"bucket-{secrets.token_hex(4)}"
        self.client.make_bucket(bucket)
        if versioned:
            setting = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
            self.client.request("PUT", f"/{bucket}?versioning", setting)
        return bucket

    def close(self) -> None:
        stop(self._process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
