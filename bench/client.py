"""Running and timing commands that need a bucket and no mount."""

import os
import tempfile
import time

from .commands import Command, run
from .results import Sample
from .suite import Bench

LIMIT_S = 300


class Client:
    """A new bucket, and a host that has never seen it: each command starts with an empty cache."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.bucket = bench.minio.new_bucket()
        self.directory = bench.directory / self.bucket
        self.directory.mkdir()
        self.agentfs = bench.build / "agentfs"

    def run(self, command: Command, endpoint: str = "") -> str:
        """Past the proxy, unless it is named."""
        endpoint = endpoint or self.bench.minio.endpoint
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": tempfile.mkdtemp(dir=self.directory),
            "AGENTFS_STORE": f"s3://{self.bucket}/bench",
            "AWS_ENDPOINT_URL": endpoint,
            "RESTIC_REPOSITORY": f"s3:{endpoint}/{self.bucket}/restic",
            "RESTIC_PASSWORD": "bench",
            **self.bench.minio.credentials.environment(),
        }
        return run(command, cwd=self.bench.directory, environment=environment, limit_s=LIMIT_S)

    def time(self, command: Command) -> tuple[Sample, str]:
        os.sync()  # or the disk would still be writing what came before
        self.bench.proxy.take_traffic()
        start = time.monotonic()
        output = self.run(command, self.bench.proxy.endpoint)
        sample = Sample({"returned_s": time.monotonic() - start})
        self.bench.count_traffic(sample)
        return sample, output
