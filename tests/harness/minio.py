"""A real MinIO on loopback, with keys of its own."""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

from .process import LOOPBACK, free_port, stop, wait_until
from .s3 import Client, S3Error
from .sigv4 import Credentials


class Minio:
    """Runs from construction until close(), with its data and log under directory."""

    def __init__(self, directory: Path) -> None:
        program = shutil.which("minio")
        if program is None:
            raise FileNotFoundError("minio is not on PATH: conda-forge has it as minio-server")
        self.port = free_port()
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        self.credentials = Credentials(secrets.token_hex(8), secrets.token_hex(16))
        self.client = Client(self.port, self.credentials)
        directory.mkdir(parents=True, exist_ok=True)
        self.data = directory / "data"
        self._log = directory / "minio.log"
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "MINIO_ROOT_USER": self.credentials.access_key,
            "MINIO_ROOT_PASSWORD": self.credentials.secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [program, "server", "--address", f"{LOOPBACK}:{self.port}", str(self.data)]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            wait_until(self._is_ready, "MinIO to start", timeout_s=60, every_s=0.05)
        except BaseException:
            self.close()
            raise

    def _is_ready(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError(f"MinIO did not start: {self._log.read_text()}")
        try:
            self.client.request("GET", "/")
        except (ConnectionError, S3Error):
            return False
        return True

    def new_bucket(self) -> str:
        bucket = f"bucket-{secrets.token_hex(4)}"
        self.client.make_bucket(bucket)
        return bucket

    def close(self) -> None:
        stop(self._process)

    def __enter__(self) -> "Minio":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
