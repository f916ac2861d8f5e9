"""The policies in packaging/iam, enforced by MinIO."""

import re
from pathlib import Path

import pytest

from harness.s3 import Client, S3Error
from harness.sigv4 import Credentials

POLICIES = Path(__file__).parents[2] / "packaging/iam"


@pytest.fixture
def bucket(s3_store):
    return s3_store["AGENTFS_STORE"].split("/")[2]


@pytest.fixture
def confined(rig, minio, s3_store, bucket):
    """Makes a host whose keys have only one of the policies, and a function that makes requests with them."""

    def make(policy):
        words = {"BUCKET": bucket, "PREFIX": "prefix", "SESSION": "job", "ANCESTOR": "base"}
        words["PARENT"] = "base"
        text = re.sub("|".join(words), lambda word: words[word[0]], (POLICIES / policy).read_text())
        keys = minio.temporary_keys(re.sub(r"\s", "", text))
        credentials = Credentials(keys["AccessKeyId"], keys["SecretAccessKey"])
        host = rig.host({**s3_store, **credentials.environment(), "AWS_SESSION_TOKEN": keys["Token"]})
        token = {"x-amz-security-token": keys["Token"]}
        return host, lambda method, path: Client(minio.port, credentials).request(method, path, b"", token)

    return make


def make_session(host, session):
    mount = host.mount(session)
    mount.sh(f"echo {session} >name; mkdir output; echo done >output/result; head -c 5M /dev/urandom >large")
    mount.umount()


def assert_refused(request, method, path):
    with pytest.raises(S3Error, match="AccessDenied"):
        request(method, path)


def test_a_session_needs_no_more_than_its_policy_and_gets_no_more(rig, minio, s3_store, bucket, confined):
    owner = rig.host(s3_store)
    for session in ("base", "job2"):
        make_session(owner, session)
    minio.client.request("PUT", f"/{bucket}/prefix/job/input", b"given\n")
    host, request = confined("session.json")

    mount = host.mount("job", "from=base")
    assert mount.sh("cat name input; wc -c <large") == f"base\ngiven\n{5 << 20}\n"
    mount.sh("echo mine >output/kept; echo gone >output/gone; head -c 5M /dev/urandom >more")
    mount.sync()
    mount.sh("rm output/gone")
    mount.options = ()
    mount.assert_survives_remount()
    mount.umount()
    assert minio.client.request("GET", f"/{bucket}/prefix/job/output/kept") == b"mine\n"
    with pytest.raises(S3Error, match="NoSuchKey"):
        minio.client.request("GET", f"/{bucket}/prefix/job/output/gone")
    owner.run("agentfs", "fsck", "--data")

    first_entry = "log/fffffffffffffffe"
    for method, key in [
        ("GET", f"_agentfs/sessions/job2/{first_entry}"),
        ("GET", "job2/output/result"),
        ("PUT", "_agentfs/live/job2"),
        ("PUT", f"_agentfs/sessions/base/{first_entry}"),
        ("DELETE", f"_agentfs/sessions/base/{first_entry}"),
        ("DELETE", "_agentfs/sessions/base/pins/job2.1"),
        ("DELETE", "job/input"),
    ]:
        assert_refused(request, method, f"/{bucket}/prefix/{key}")
    assert "AccessDenied" in host.run("agentfs", "ls", status=1).stderr


def test_a_displaced_writer_is_rescued_under_the_policy(rig, s3_store, confined):
    host, _ = confined("session.json")
    mount = host.mount("job", "fsync=local")
    mount.sh("echo unsaved >file; sync file")
    mount.daemon.kill()
    owner = rig.host(s3_store)
    other = owner.mount("job", "takeover")
    other.sh("echo other >file")
    other.umount()

    host.run("agentfs", "drain")
    assert owner.run("agentfs", "cat", "job.rescue-1", "file").stdout == "unsaved\n"


def test_the_sweeper_tiers_and_expires_under_its_policy(rig, s3_store, bucket, confined):
    owner = rig.host(s3_store)
    make_session(owner, "base")
    host, request = confined("sweeper.json")

    tiering = host.json("sweep", "--tier-after=0s", "--tier-class=REDUCED_REDUNDANCY")
    assert tiering["tiered"]["objects"] > 0
    expiry = host.json("sweep", "--expire-after=0s", "--thorough")
    assert expiry["counts"]["expired"] == 1
    assert tiering["warnings"] == expiry["warnings"] == []
    assert owner.json("ls")["sessions"] == []
    assert_refused(request, "PUT", f"/{bucket}/prefix/base/input")
    assert_refused(request, "DELETE", f"/{bucket}/elsewhere")
