"""Other filesystems on S3, each in its fastest settings, with telemetry off. A name is also the program's."""

import http.client
import json
import subprocess
from contextlib import closing
from typing import ClassVar

from harness import free_port, stop, wait_until

from .commands import Command
from .system import System

HOUR_S = 3600


class Peer(System):
    # Some are still busy with one row well into the next, and GeeseFS cannot sync after an rm -rf.
    starts_afresh = True
    preparing_s = 20
    # Slow rows that it can finish, and so is given longer for.
    long_rows: ClassVar[tuple[str, ...]] = ()
    # Rows that it is given only in a thorough run.
    hopeless_rows: ClassVar[tuple[str, ...]] = ()


class ZeroFS(Peer):
    name = "zerofs"
    long_rows = ("untar", "read", "cold-read", "clone", "npm", "uv")

    def create(self) -> None:
        self._config = self.site.directory / "zerofs.toml"
        self._socket = self.local / "9p"
        self._config.write_text(f"""
            [cache]
            dir = "{self.local}/cache"
            disk_size_gb = 10.0
            memory_size_gb = 2.0
            [storage]
            url = "s3://{self.site.bucket}/bench"
            encryption_password = "${{AWS_SECRET_ACCESS_KEY}}"
            [filesystem]
            compression = "lz4"
            [servers.ninep]
            unix_socket = "{self._socket}"
            [servers.rpc]
            unix_socket = "{self.local}/rpc"
            [aws]
            access_key_id = "${{AWS_ACCESS_KEY_ID}}"
            secret_access_key = "${{AWS_SECRET_ACCESS_KEY}}"
            endpoint = "{self.site.endpoint}"
            default_region = "us-east-1"
            allow_http = "true"
            [telemetry]
            enabled = false
        """)

    def mount(self) -> None:
        self.start(["zerofs", "run", "--config", self._config], self._socket.exists)
        super().mount()

    def mount_command(self) -> Command:
        return ["zerofs", "mount", f"unix:{self._socket}", self.root]

    def save(self, limit_s: float) -> None:
        self.run(["zerofs", "flush", "--config", self._config], limit_s)


class GeeseFS(Peer):
    name = "geesefs"
    long_rows = ("untar", "clone", "uv")

    def mount_command(self) -> Command:
        return [
            *("geesefs", "-f", "--endpoint", self.site.endpoint, "--region=us-east-1"),
            *("--max-flushers=64", "--no-checksum", "--memory-limit=2000", "--stat-cache-ttl=1h"),
            *("--enable-perms", "--enable-mtime", self.site.bucket, self.root),
        ]

    def save(self, limit_s: float) -> None:
        self.run(["sync", self.root], limit_s)  # its fsync of a directory covers all beneath


class JuiceFS(Peer):
    """Its metadata is in a local Redis, which has no delay, stays warm and is not counted."""

    name = "juicefs"
    long_rows = ("uv",)
    _redis: subprocess.Popen[bytes] | None = None

    def create(self) -> None:
        socket = self.site.directory / "redis"
        self._redis = subprocess.Popen(
            ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""], stdout=subprocess.DEVNULL
        )
        wait_until(socket.exists, "Redis to start")
        self._metadata = f"unix://{socket}"
        self.environment["ACCESS_KEY"] = self.site.credentials.access_key
        self.environment["SECRET_KEY"] = self.site.credentials.secret_key
        store = ["--storage=minio", f"--bucket={self.site.endpoint}/{self.site.bucket}"]
        self.run(["juicefs", "format", "--no-agent", "--trash-days=0", *store, self._metadata, "bench"])

    def mount_command(self) -> Command:
        lifetimes = ["attr", "entry", "dir-entry", "negative-entry", "open"]
        return [
            *("juicefs", "mount", "--no-usage-report", "--no-agent", "--no-syslog", "--backup-meta=0"),
            *("--metrics=127.0.0.1:0", "--writeback", "--max-uploads=50", f"--cache-dir={self.local}"),
            *(f"--{kind}-cache={HOUR_S}" for kind in lifetimes),
            *(self._metadata, self.root),
        ]

    def save(self, limit_s: float) -> None:
        wait_until(self._is_saved, "JuiceFS to upload", limit_s, every_s=0.05)

    def _is_saved(self) -> bool:
        gauges = dict(line.split() for line in (self.root / ".stats").read_text().splitlines())
        pending = ["staging_blocks", "staging_writing_blocks", "object_request_uploading"]
        return not any(float(gauges[f"juicefs_{name}"]) for name in pending)

    def destroy(self) -> None:
        if self._redis:
            stop(self._redis)
        super().destroy()


class Rclone(Peer):
    name = "rclone"

    def mount_command(self) -> Command:
        self._port = free_port()
        return [
            *("rclone", "mount", f":s3:{self.site.bucket}", self.root, f"--cache-dir={self.local}"),
            *("--s3-provider=Minio", "--s3-env-auth", f"--s3-endpoint={self.site.endpoint}"),
            *("--s3-no-check-bucket", "--s3-no-head", "--s3-disable-checksum", "--links"),
            *("--vfs-cache-mode=full", "--transfers=32", "--vfs-write-back=1s"),
            *("--dir-cache-time=1h", "--attr-timeout=1h", "--rc", f"--rc-addr=127.0.0.1:{self._port}"),
        ]

    def save(self, limit_s: float) -> None:
        wait_until(self._is_saved, "rclone to upload", limit_s, every_s=0.05)

    def _is_saved(self) -> bool:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("POST", "/vfs/stats")
            cache = json.load(connection.getresponse())["diskCache"]
        return not (cache["uploadsQueued"] or cache["uploadsInProgress"])


class UploadsOnClose(Peer):
    """It has nothing left to save. Each file costs it a round trip, which untar is enough to show."""

    hopeless_rows = ("clone", "npm", "pip", "pandas", "uv", "ripgrep", "pnpm", "checkout", "cargo", "build")


class Goofys(UploadsOnClose):
    name = "goofys"

    def mount_command(self) -> Command:
        return [
            *("goofys", "-f", "--endpoint", self.site.endpoint, "--region=us-east-1"),
            *("--stat-cache-ttl=1h", "--type-cache-ttl=1h", self.site.bucket, self.root),
        ]


class S3fs(UploadsOnClose):
    name = "s3fs"

    def mount_command(self) -> Command:
        options = [
            f"url={self.site.endpoint}",
            "use_path_request_style",
            f"use_cache={self.local}",
            f"stat_cache_expire={HOUR_S}",
            "enable_unsigned_payload",
        ]
        return ["s3fs", self.site.bucket, self.root, "-f", "-o", ",".join(options)]


PEERS: list[type[Peer]] = [ZeroFS, GeeseFS, JuiceFS, Rclone, Goofys, S3fs]
