"""A real SeaweedFS."""

import json
from pathlib import Path

from .process import LOOPBACK, free_port
from .server import Server

PORTS = (
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
    "s3.port.grpc",
)


class Seaweed(Server):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        keys = {"accessKey": self.credentials.access_key, "secretKey": self.credentials.secret_key}
        identities = directory / "identities.json"
        identities.write_text(
            json.dumps({"identities": [{"name": "test", "credentials": [keys], "actions": ["Admin"]}]})
        )
        options = {
            "dir": self.data,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "master.telemetry": "false",
            "master.peers": "none",  # no election to wait for
            "master.volumeSizeLimitMB": 256,
            "volume.max": 200,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": identities,
            "s3.localSocket": "s3.sock",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            **{name: free_port() for name in PORTS},
        }
        self._start("weed", ["server", *(f"-{name}={value}" for name, value in options.items())], {})
