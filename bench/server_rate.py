"""How fast the test server moves the large file's bytes with no filesystem in the way."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .fixtures import MIB
from .suite import Bench

OBJECT_BYTES = 8 * MIB
CONNECTIONS = 16


def measure_server(bench: Bench) -> None:
    client = bench.proxy.client
    bucket = bench.minio.new_bucket()
    body = os.urandom(OBJECT_BYTES)
    keys = [str(number) for number in range(bench.fixtures.large_file_bytes // OBJECT_BYTES)]

    def seconds_for(transfer: Callable[[str], object]) -> float:
        start = time.monotonic()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(transfer, keys))
        return time.monotonic() - start

    bench.results.server_s["write-large"] = seconds_for(lambda key: client.put(bucket, key, body))
    bench.results.server_s["read-large"] = seconds_for(lambda key: len(client.get(bucket, key)))
    bench.drop_bucket(bucket)
