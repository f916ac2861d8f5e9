"""The contract suite and a real mount on each real server."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import sweeping
from harness import Minio, Seaweed, StripHeader
from rig import make_directory

WORK = """
git config --global safe.directory '*'
git init -q . && mkdir src && seq 100000 >src/numbers && head -c 20M /dev/urandom >large
git add src && git -c user.name=test -c user.email=test@example.com commit -qm first
ln -s src/numbers link && sqlite3 notes.db 'create table t(x); insert into t values (42)'
"""


@pytest.fixture
def contract(tmp_path, pytestconfig):
    build = Path(os.environ.get("AGENTFS_BUILD", pytestconfig.rootpath / "build/test"))

    def run(server, pattern="*", *, versioned=False):
        environment = server.environment() | {
            "HOME": str(tmp_path),
            "AGENTFS_TEST_STORE": f"s3://{server.new_bucket(versioned=versioned)}/a prefix+&",
        }
        if versioned:
            environment["AGENTFS_TEST_VERSIONED"] = "1"
        subprocess.run([build / "tests/unit/test_store_contract", pattern], env=environment, check=True)

    return run


@contextmanager
def new_bucket_on(rig, server):
    """Gives a host that uses it, and its name."""
    bucket = server.new_bucket()
    try:
        yield rig.host(server.environment() | {"AGENTFS_STORE": f"s3://{bucket}"}), bucket
    finally:
        rig.unmount_all()


def work_and_remount(mount):
    mount.sh(WORK)
    mount.assert_survives_remount()
    assert mount.sh("git fsck --strict; sqlite3 notes.db 'select x from t'") == "42\n"


def test_versioned_minio(minio, contract):
    contract(minio, "*versions", versioned=True)


@pytest.mark.timeout(300)  # this server takes one to two minutes
def test_seaweedfs(rig, contract):
    with Seaweed(make_directory(rig.directory, "seaweed")) as server, new_bucket_on(rig, server) as (host, _):
        contract(server)
        contract(server, "*versions", versioned=True)
        work_and_remount(host.mount())
        with new_bucket_on(rig, server) as (sweeper, bucket):
            sweeping.check_whole_life(sweeper, server, bucket, "STANDARD_IA")
            sweeping.check_abandoned_uploads(sweeper, server, bucket)


def test_minio_over_tls_with_encryption(rig, contract):
    with (
        Minio(make_directory(rig.directory, "minio"), tls=True) as server,
        new_bucket_on(rig, server) as (host, bucket),
    ):
        contract(server)
        trust = f"ca_bundle={host.env.pop('AWS_CA_BUNDLE')}"
        assert "not trusted" in host.run("agentfs", "ls", status=1).stderr
        work_and_remount(host.mount("kms", trust, f"sse_kms_key={server.KMS_KEY}"))
        host.mount("s3", trust, "sse=s3").sh("echo text >file; sync file")
        for session, algorithm in (("kms", "aws:kms"), ("s3", "AES256")):
            keys = server.client.list(bucket, f"_agentfs/sessions/{session}/")
            assert {server.client.head(bucket, key)["x-amz-server-side-encryption"] for key in keys} == {
                algorithm
            }


def test_a_store_that_ignores_if_none_match_is_refused(rig, proxy, proxied_host):
    proxy.inject(StripHeader("If-None-Match"), method="PUT")
    result = proxied_host.run("agentfs", "mount", "work", make_directory(rig.directory, "mnt"), status=1)
    assert "does not enforce If-None-Match" in result.stderr
    assert not rig.mount_points()
    work_and_remount(proxied_host.mount("work", "single_writer"))
