"""--share: plain objects at a path in a sandbox."""

import os
import signal
from pathlib import Path

import pytest

from sandboxes import RUNTIMES
from test_sandbox import assert_nothing_left, configure

FAILURE, USAGE = 1, 2


@pytest.fixture
def host(rig, s3_store):
    return rig.host(s3_store)


@pytest.fixture
def bucket(minio, s3_store):
    """The one that holds the sessions too, under "prefix"."""
    name = s3_store["AGENTFS_STORE"].split("/")[2]
    minio.client.put(name, "in: put/file", b"text")
    return name


def footprint(box):
    return box.processes() | {share["pid"] for share in box.description["shares"]}, box.cgroups()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_share_is_read_only_by_default(host, minio, bucket, runtime):
    box = host.sandbox("box", "--runtime", runtime, "--share", f"s3://{bucket}/in: put:/data/in/")
    assert box.sh("cat /data/in/file") == "text"
    for change in ("echo x > file", "echo x > new", "rm -f file", "mkdir dir"):
        assert "Read-only file system" in box.result(f"cd /data/in; {change}")["stderr"], change
    assert box.sh("awk '$2 == \"/data/in\" { print $4 }' /proc/mounts").startswith("ro")
    assert b"--ro" in Path(f"/proc/{box.description['shares'][0]['pid']}/cmdline").read_bytes().split(b"\0")
    assert minio.client.list(bucket, "in: put/") == {"in: put/file": 4}
    assert box.audit()[0]["shares"] == [
        {"url": f"s3://{bucket}/in: put", "path": "/data/in", "writable": False}
    ]
    left = footprint(box)
    box.remove()
    assert_nothing_left(host, *left)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_share_shows_a_replaced_object(host, minio, bucket, runtime):
    configure(host, "[agentfs]\nstat_cache_ttl = 0\n")
    box = host.sandbox("box", "--runtime", runtime, "--share", f"s3://{bucket}/in: put:/data")
    assert box.sh("cat /data/file") == "text"
    for body in ("next", "a longer one"):
        minio.client.put(bucket, "in: put/file", body.encode())
        assert box.sh("cat /data/file") == body


def test_a_writable_share_takes_turns_with_other_mounts(host, minio, bucket):
    box = host.sandbox("box", "--share", f"s3://{bucket}/out:/out:rw")
    other = host.mount(f"s3://{bucket}/out")
    box.sh("echo one > /out/log")
    other.sh("echo two >> log")
    box.sh("echo three >> /out/log")
    assert minio.client.get(bucket, "out/log") == b"one\ntwo\nthree\n"
    box.sh("flock /out/log sh -c 'touch /tmp/held; sleep 600'", "-d")
    box.sh("until [ -e /tmp/held ]; do sleep 0.02; done")
    other.sh("flock -n log true", status=FAILURE)
    box.remove()
    other.sh("flock -n log true")


def test_what_a_share_has_yet_to_upload_is_bounded(host, bucket):
    box = host.sandbox("box", "--quota", "1M", "--share", f"s3://{bucket}/out:/out:rw")
    assert "No space left" in box.result("head -c 4M /dev/zero > /out/big")["stderr"]


def test_gvisor_gets_no_writable_share(host, bucket):
    create = ("agentfs", "sandbox", "create", "--runtime", "runsc", "--share", f"s3://{bucket}:/data:rw")
    assert "--runtime runc" in host.run(*create, status=USAGE).stderr


def test_a_clone_has_the_shares(host, bucket):
    host.sandbox("box", "--share", f"s3://{bucket}/in: put:/data").command("clone", "twin")
    assert host.run("agentfs", "sandbox", "exec", "twin", "--", "cat", "/data/file").stdout == "text"


def test_a_share_of_the_whole_bucket_hides_the_sessions(host, minio, bucket):
    box = host.sandbox("box", "--share", f"s3://{bucket}:/all:rw")
    assert box.result("echo private > note")["durable"]
    key = next(iter(minio.client.list(bucket, "prefix/_agentfs/")))
    assert "_agentfs" not in box.sh("find /all")
    for script in (
        f"cat /all/{key}",
        "mkdir -p /all/prefix/_agentfs",
        "mkdir /all/d; mv /all/d /all/_agentfs",
    ):
        assert box.result(script)["exit_code"] == 1, script


@pytest.mark.parametrize("victim", ["share", "supervisor", "warden"])
def test_a_kill_leaves_nothing(host, minio, bucket, victim):
    box = host.sandbox("box", "--share", f"s3://{bucket}/out:/out:rw", "--share", f"s3://{bucket}:/all")
    box.sh("echo kept > /out/note")
    box.sh("cd /all; exec sleep 600", "-d")
    left = footprint(box)
    pids = {**box.description["pids"], "share": box.description["shares"][0]["pid"]}
    os.kill(pids[victim], signal.SIGKILL)
    assert_nothing_left(host, *left)
    assert minio.client.get(bucket, "out/note") == b"kept\n"


def test_refusals_name_the_cause_and_make_no_session(host, bucket):
    def refusal(*shares, status=USAGE):
        options = [f"--share={share.replace('URL', f's3://{bucket}')}" for share in shares]
        return host.run("agentfs", "sandbox", "create", "box", *options, status=status).stderr

    for path in ("/", "//", "/workspace/current", "/data/../proc", "/usr/share/x", "/tmp/", "/.agentfs-init"):
        assert "is the sandbox's own" in refusal(f"URL:{path}"), path
    for share in ("URL", "URL:data", "s3://:/data", "/host/dir:/data"):
        assert "s3://BUCKET/PREFIX:/PATH[:rw]" in refusal(share), share
    assert ":ro or :rw" in refusal("URL:/data:write")
    assert "overlaps" in refusal("URL/a:/data/a", "URL/b:/data")
    assert "at most 16" in refusal(*(f"URL:/data/{number}" for number in range(17)))
    assert "_agentfs" in refusal("URL/prefix/_agentfs/sessions:/data", status=FAILURE)
    assert "--share at /gone" in refusal("URL:/data", "URL-missing:/gone", status=FAILURE)
    assert "box" not in host.run("agentfs", "ls").stdout


def test_a_link_in_the_image_is_not_followed(rig, host, bucket):
    image = rig.directory / "image"
    (image / "outside").mkdir(parents=True)
    (image / "data").symlink_to(image / "outside")
    run = ("agentfs", "run", "--image", image, "--share", f"s3://{bucket}:/data/in", "--", "true")
    assert "has a link" in host.run(*run, status=USAGE).stderr
    assert not any((image / "outside").iterdir())
