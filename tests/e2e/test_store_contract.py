"""The stores' contract suite, on MinIO: directly, and through each kind of passing fault."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import LoseReply, Proxy, Reset, Status, Truncate

FAULTS = {
    "none": [],
    "busy": [(Status(), None, 30), (Status(500, "InternalError"), None, 5)],
    "broken connections": [(Reset(), None, 10), (LoseReply(), None, 10), (Truncate(), "GET", 30)],
}


@pytest.mark.parametrize("faults", FAULTS)
def test_contract(minio, faults, tmp_path, pytestconfig):
    build = Path(os.environ.get("AGENTFS_BUILD", pytestconfig.rootpath / "build/test"))
    with Proxy(minio) as proxy:
        rules = [proxy.inject(fault, method=method, percent=share) for fault, method, share in FAULTS[faults]]
        environment = minio.credentials.environment() | {
            "HOME": str(tmp_path),
            "AWS_ENDPOINT_URL": proxy.endpoint if rules else minio.endpoint,
            "AGENTFS_TEST_STORE": f"s3://{minio.new_bucket()}/a prefix+&",
        }
        subprocess.run([build / "tests/unit/test_store_contract"], env=environment, check=True)
    assert all(rule.hits for rule in rules)
