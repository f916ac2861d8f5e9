"""rm, purge and keep; what counts as an access; and the space that collection frees."""

import os
import time
from pathlib import Path

import pytest

import trees
from harness import Hang, Status, wait_until
from linux import KIB, MIB

FENCE_BYTES = 96
FAILURE = 1


@pytest.fixture
def store(local_store):
    return Path(local_store["AGENTFS_STORE"])


def stored(top):
    return {str(path.relative_to(top)): path.stat().st_size for path in top.rglob("*") if path.is_file()}


def beyond_fences(store):
    return {key for key, size in stored(store).items() if "/log/" not in key or size != FENCE_BYTES}


def put(store, key, text):
    (store / key).parent.mkdir(parents=True, exist_ok=True)
    (store / key).write_text(text)


def make(host, session, script):
    mount = host.mount(session)
    mount.sh(script)
    mount.umount()


def sessions(host, *options):
    return {session["id"]: session for session in host.json("ls", *options)["sessions"]}


def test_rm_keeps_output_and_other_peoples_objects(host, store):
    put(store, "work/same", "input")
    put(store, "work/changed", "input")
    make(host, "work", "mkdir output; echo result > output/report; head -c 1M /dev/urandom > scratch")
    put(store, "work/changed", "another input")
    put(store, "work/later", "never taken in")

    report = host.json("rm", "work")
    assert report["bytes"] > MIB and report["plain_objects"] == 1
    assert beyond_fences(store) == {"work/output/report", "work/changed", "work/later"}
    assert sessions(host) == {}

    mount = host.mount("work")
    assert mount.sh("cat output/report; ls").split() == ["result", "changed", "later", "output"]
    mount.umount()
    put(store, "work/last", "never taken in")
    host.run("agentfs", "rm", "work", "--include-plain")
    assert beyond_fences(store) == {"work/output/report"}


@pytest.mark.parametrize("options", [[], ["--purge"]])
def test_a_prefix_that_never_was_a_session_is_left_alone(host, store, options):
    put(store, "photos/a", "mine")
    assert "no session" in host.run("agentfs", "rm", "photos", *options, status=FAILURE).stderr
    assert beyond_fences(store) == {"photos/a"}
    host.run("agentfs", "rm", "photos", "--include-plain", *options)
    assert beyond_fences(store) == set()


@pytest.mark.parametrize("options", [[], ["--purge"]])
def test_a_mounted_session_is_not_removed(rig, host, local_store, options):
    mount = host.mount()
    mount.sh("echo precious > file")
    assert str(mount.path) in host.run("agentfs", "rm", "work", *options, status=FAILURE).stderr
    assert "lease" in rig.host(local_store).run("agentfs", "rm", "work", *options, status=FAILURE).stderr
    mount.umount()
    reader = host.mount("work", "ro")
    host.run("agentfs", "rm", "work", *options, status=FAILURE)
    assert reader.sh("cat file") == "precious\n"


def test_rm_publishes_what_a_dead_mount_left(host, store):
    mount = host.mount()
    mount.sh("mkdir output; echo result > output/report")
    mount.daemon.kill()
    host.run("agentfs", "rm", "work")
    assert beyond_fences(store) == {"work/output/report"}


def test_rm_finishes_publishing(host, store):
    put(store, "work/output", "in the way")
    mount = host.mount()
    mount.sh("rm output; mkdir output; echo result > output/report")
    (store / "work/output").write_text("still in the way")
    host.run("agentfs", "umount", mount.path, status=FAILURE)
    mount.daemon.wait()
    (store / "work/output").unlink()
    host.run("agentfs", "rm", "work")
    assert beyond_fences(store) == {"work/output/report"}
    assert (store / "work/output/report").read_text() == "result\n"


def test_output_that_cannot_be_published_stays_packed(host, store):
    mount = host.mount()
    mount.sh(r"mkdir -p output a/b; echo result > output/$'odd\tname'; head -c 2M /dev/urandom > a/b/scratch")
    host.run("agentfs", "snapshot", "work", "named")
    host.run("agentfs", "umount", mount.path, status=FAILURE)
    mount.daemon.wait()

    assert "NOT published" in host.run("agentfs", "rm", "work", status=FAILURE).stderr
    assert sum(stored(store).values()) < 64 * KIB
    assert host.mount("work", "ro").sh("ls; cat output/*") == "output\nresult\n"
    host.run("agentfs", "fsck", "--data", "work")


def test_a_chain_of_forks_is_freed_with_its_last(host, store):
    make(host, "a", "head -c 1M /dev/urandom > a")
    for parent, child in ("ab", "bc"):
        host.run("agentfs", "fork", parent, child)
        make(host, child, f"head -c 1M /dev/urandom > {child}")
    mount = host.mount("c")
    before = trees.snapshot(mount.path)

    for session in "ab":
        assert host.json("rm", session)["forks"] == 1
    mount.remount_cold()
    trees.assert_same(trees.snapshot(mount.path), before, "without its ancestors")
    mount.umount()
    assert list(sessions(host)) == ["c"]
    assert host.json("fsck", "--data")["ok"]
    assert host.json("fsck", "a")["sessions"][0]["deleted"]

    for session in "cba":
        host.run("agentfs", "rm", session)
    assert beyond_fences(store) == set()


def test_a_deleted_fork_leaves_no_pin_on_its_template(host, store):
    make(host, "template", "echo text > file")
    before = beyond_fences(store)
    host.run("agentfs", "fork", "template", "child")
    host.run("agentfs", "rm", "child")
    assert beyond_fences(store) == before


def test_purge_leaves_no_trace(host, store):
    make(host, "other", "echo text > file")
    make(host, "work", "mkdir output; echo result > output/report; head -c 1M /dev/urandom > saved")
    mount = host.mount("work")
    mount.sh("cat saved > /dev/null; echo unsaved > file")
    mount.daemon.kill()
    put(store, "work/later", "never taken in")
    state = host.state / "agentfs"
    (journal,) = state.glob("journals/work.*")
    put(state, f"rescued/work.rescue-3{journal.suffix}.aB3xyz/file", "salvaged")
    spared = {
        f"rescued/{name}.aB3xyz/file"
        for name in (f"network.rescue-3{journal.suffix}", f"work.rescue-3.{'0' * 16}")
    }
    for path in spared:
        put(state, path, "another session's, or another store's")

    assert host.json("rm", "--purge", "work")["survivors"] == []
    assert {key for key in beyond_fences(store) if "other" not in key} == set()
    assert set(stored(state)) == {"logs/other.log", *spared}
    assert sum(stored(host.cache).values()) < 256 * KIB
    assert host.run("agentfs", "cat", "other", "file").stdout == "text\n"


def test_purge_takes_odd_output_and_the_folder_marker(rig, minio, s3_store):
    bucket = s3_store["AGENTFS_STORE"].split("/")[2]
    minio.client.put(bucket, "prefix/work/", b"")
    host = rig.host(s3_store)
    make(host, "work", "mkdir -p output/_agentfs; echo secret | tee output/report > output/_agentfs/report")
    assert "prefix/work/output/_agentfs/report" in minio.client.list(bucket)
    host.run("agentfs", "rm", "--purge", "work")
    assert not minio.client.list(bucket, "prefix/work/")


def test_purge_fails_while_a_fork_survives(host, store):
    make(host, "work", "echo secret > file")
    host.run("agentfs", "fork", "work", "copy")
    assert "survives: fork copy" in host.run("agentfs", "rm", "--purge", "work", status=FAILURE).stdout
    assert host.run("agentfs", "cat", "copy", "file").stdout == "secret\n"
    for session in ("copy", "work"):
        host.run("agentfs", "rm", "--purge", session)
    assert beyond_fences(store) == set()


def test_purge_fails_while_old_versions_survive(rig, minio, s3_store):
    body = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
    bucket = s3_store["AGENTFS_STORE"].split("/")[2]
    minio.client.request("PUT", f"/{bucket}?versioning=", body)
    host = rig.host(s3_store)
    make(host, "work", "mkdir output; echo secret > output/report")
    listed = host.run("agentfs", "rm", "--purge", "work", status=FAILURE).stdout
    assert "survives: version work/output/report" in listed
    assert "survives: version _agentfs/sessions/work/log/" in listed


def test_rm_takes_few_requests(proxied_host, proxy):
    make(proxied_host, "work", "mkdir output; echo result > output/report; head -c 1M /dev/urandom > file")
    proxy.take_traffic()
    proxied_host.run("agentfs", "rm", "work")
    assert len(proxy.take_traffic()) <= 13


def test_keep_works_with_and_without_a_mount(host):
    mount = host.mount()
    host.run("agentfs", "keep", "work")
    mount.sh("echo text > file")
    mount.umount()
    host.run("agentfs", "fork", "work", "child")
    for options in ([], ["-l"]):
        assert [session["kept"] for session in sessions(host, *options).values()] == [False, True]
    assert "kept" in host.run("agentfs", "ls").stdout

    host.run("agentfs", "keep", "--undo", "work")
    for options in ([], ["-l"]):
        assert not sessions(host, *options)["work"]["kept"]
    host.run("agentfs", "keep", "missing", status=FAILURE)


def test_what_counts_as_an_access(host, store, tmp_path):
    make(host, "work", "echo text > file")
    host.run("agentfs", "snapshot", "work", "base")
    put(tmp_path, "source/new", "text")
    live = store / "_agentfs/live/work"

    def is_access(action):
        long_ago = time.time() - 3600
        os.utime(live, (long_ago, long_ago))
        action()
        return live.stat().st_mtime > long_ago + 1

    def command(line):
        return lambda: host.run("agentfs", *line.split())

    for line in ("ls", "ls -l", "log work", "fsck", "fsck --data work"):
        assert not is_access(command(line)), line
    for line in (
        "fork work child",
        "diff work",
        "cat work file",
        "cat work@base file",
        f"export work {tmp_path}/exported",
        f"import work {tmp_path}/source",
    ):
        assert is_access(command(line)), line
    assert is_access(lambda: host.mount("work", "ro").umount())


def test_a_reader_needs_no_right_to_write(proxied_host, proxy):
    make(proxied_host, "work", "echo text > file")
    proxy.inject(Status(403, "AccessDenied"), method="PUT")
    assert proxied_host.run("agentfs", "cat", "work", "file").stdout == "text\n"
    assert proxied_host.mount("work", "ro").sh("cat file") == "text\n"


def test_a_daemon_collects_for_itself(host, store):
    mount = host.mount()
    with open(mount.path / "file", "wb", buffering=0) as file:
        for round_number in range(1100):
            os.pwrite(file.fileno(), round_number.to_bytes(4, "big"), 0)
            os.fsync(file.fileno())
    wait_until(lambda: len(os.listdir(store / "_agentfs/sessions/work/log")) < 200, "a collection", 20)
    mount.assert_survives_remount()
    host.run("agentfs", "fsck", "--data", "work")


def test_dropping_history_leaves_about_a_fresh_import(host, store, tmp_path):
    mount = host.mount()
    for _ in range(21):
        for number in range(50):
            (mount.path / str(number)).write_bytes(os.urandom(20 * KIB))
        mount.sync()
    host.run("agentfs", "import", "fresh", mount.path, "--store", tmp_path)
    before = trees.snapshot(mount.path)
    mount.umount()

    assert sum(stored(store).values()) > 20 * sum(stored(tmp_path).values())
    host.run("agentfs", "sweep", "--drop-history-after", "0")
    assert sum(stored(store).values()) <= 1.5 * sum(stored(tmp_path).values())
    trees.assert_same(trees.snapshot(host.mount().path), before, "after repacking")


def test_an_input_that_is_replaced_after_the_listing_stays(proxied_host, proxy, minio, s3_store):
    bucket = s3_store["AGENTFS_STORE"].split("/")[2]
    for name in ("same", "replaced"):
        minio.client.put(bucket, f"prefix/work/{name}", b"old")
    proxied_host.mount("work").umount()
    with proxy.inject(Hang(), method="HEAD", key="work/replaced") as hung:
        process = proxied_host.start("agentfs", "rm", "work")
        wait_until(lambda: hung.hits, "the deletion to begin")
        minio.client.put(bucket, "prefix/work/replaced", b"new")
    assert process.wait() == 0
    assert list(minio.client.list(bucket, "prefix/work/")) == ["prefix/work/replaced"]
