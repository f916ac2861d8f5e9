"""What the tests of `agentfs sweep` do on more than one server."""

import json
import os
import shutil
import time
from urllib.parse import quote
from xml.etree import ElementTree

from rig import make_directory

NOW = ("--expire-after", "0")


def let_a_second_pass():
    """Some dates are in whole seconds."""
    time.sleep(1.1)


def sweep(host, *options, status=0):
    result = host.run("agentfs", "sweep", "--json", *options, status=status)
    report = json.loads(result.stdout)
    assert report["ok"] == (status == 0)
    return report


def actions(report):
    return {session["id"]: session["action"] for session in report["sessions"]}


def sessions(host):
    return [session["id"] for session in host.json("ls")["sessions"]]


def create(host, *ids, size=100):
    source = make_directory(host.home, "source")
    (source / "data").write_bytes(os.urandom(size))
    for session in ids:
        host.run("agentfs", "import", session, source)


def classes(server, bucket):
    """Of the packs that are large enough to be tiered, and of everything else."""
    found = {True: set(), False: set()}
    for key, size in server.client.list(bucket).items():
        name = server.client.head(bucket, key)["x-amz-storage-class"] or "STANDARD"
        found["/packs/" in key and size >= 128 * 1024].add(name)
    return found[True], found[False]


def rclone_cat(host, server, path):
    remote = {"TYPE": "s3", "PROVIDER": "Other", "ENV_AUTH": "true", "ENDPOINT": server.endpoint}
    env = {f"RCLONE_CONFIG_BUCKET_{name}": value for name, value in remote.items()}
    return host.run(shutil.which("rclone"), "cat", f"bucket:{path}", env=env).stdout


def check_whole_life(host, server, bucket, storage_class):
    """The host's store is the whole bucket."""
    policy = ("--tier-after", "1s", "--tier-class", storage_class)
    mount = host.mount("life")
    digest = mount.sh("head -c 1M /dev/urandom >large; mkdir -p output; echo 42 >output/answer; cksum large")
    assert actions(sweep(host, "--tier-after", "0", *NOW)) == {"life": "skipped"}
    mount.umount()
    assert not actions(sweep(host, "--tier-after", "1h"))

    time.sleep(2)
    report = sweep(host, *policy)
    assert actions(report) == {"life": "tiered"}
    assert report["tiered"]["bytes"] >= 2**20
    assert classes(server, bucket) == ({storage_class}, {"STANDARD"})
    assert not actions(sweep(host, *policy))

    shutil.rmtree(host.cache)
    mount.start()
    assert mount.sh("cksum large") == digest
    mount.umount()

    time.sleep(2)
    assert actions(sweep(host, *policy, "--expire-after", "1s")) == {"life": "expired"}
    assert not sessions(host)
    assert all("/log/" in key for key in server.client.list(bucket, "_agentfs/"))
    assert rclone_cat(host, server, f"{bucket}/life/output/answer") == "42\n"
    mount.start()
    assert mount.sh("find . -type f; cat output/answer") == "./output/answer\n42\n"
    mount.umount()


def check_abandoned_uploads(host, server, bucket):
    """The host's store is the whole bucket, and has the session `life`."""
    others = {"life/input", "stranger/output/file"}
    for key in (*others, "life/output/large"):
        server.client.request("POST", quote(f"/{bucket}/{key}") + "?uploads")

    def open_uploads():
        listing = ElementTree.fromstring(server.client.request("GET", f"/{bucket}?uploads"))
        return {upload.findtext("{*}Key") for upload in listing.iterfind("{*}Upload")}

    assert sweep(host)["uploads_aborted"] == 0
    let_a_second_pass()
    assert sweep(host, "--abort-uploads-after", "1s", "--dry-run")["uploads_aborted"] == 1
    assert len(open_uploads()) == 3
    assert sweep(host, "--abort-uploads-after", "1s")["uploads_aborted"] == 1
    assert open_uploads() == others
    assert not server.client.list(bucket, "_agentfs/uploads/")
