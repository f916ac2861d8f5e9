"""Plain objects: inputs, and the copies of output/."""

import http.client
import os
import shutil
import signal
from contextlib import closing
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest

import linux
from harness import Hang, LoseReply, Scripted, Status, wait_until
from linux import MIB, opened
from rig import make_directory


class Objects:
    """A session's prefix, as another S3 client sees it."""

    def __init__(self, minio, store, session):
        self.client = minio.client
        self.bucket = store["AGENTFS_STORE"].split("/")[2]
        self.prefix = f"prefix/{session}/"

    def put(self, path, text):
        self.client.put(self.bucket, self.prefix + path, text.encode())

    def get(self, path):
        return self.client.get(self.bucket, self.prefix + path)

    def head(self, path):
        return self.client.head(self.bucket, self.prefix + path)

    def delete(self, path):
        self.client.delete(self.bucket, self.prefix + path)

    def all(self):
        paths = [key.removeprefix(self.prefix) for key in self.client.list(self.bucket, self.prefix)]
        return {path: self.get(path).decode() for path in paths}


@pytest.fixture
def host(proxied_host):
    return proxied_host


@pytest.fixture
def objects(minio, s3_store):
    return Objects(minio, s3_store, "work")


@pytest.fixture
def rclone(host, minio):
    options = ["--s3-provider=Minio", "--s3-env-auth", f"--s3-endpoint={minio.endpoint}"]
    return lambda *words: host.run(shutil.which("rclone"), *words, *options).stdout


def files(mount):
    paths = [path for path in mount.path.rglob("*") if path.is_file()]
    return {str(path.relative_to(mount.path)): path.read_text() for path in paths}


def problems(mount, kind):
    (status,) = [
        each for each in mount.host.json("status")["mounts"] if each["mount_point"] == str(mount.path)
    ]
    return [problem["path"] for problem in status[kind]]


def test_rclone_reads_a_result_right_after_sync(mount, objects, rclone, rng):
    large = rng.randbytes(9 * MIB)
    mount.sh("""
        mkdir output private; echo a,b > output/report.csv; echo secret > private/key
        ln -s ../private output/dir; ln -s ../private/key output/link; mkfifo output/fifo""")
    (mount.path / "output/large").write_bytes(large)
    mount.sync()
    remote = f":s3:{objects.bucket}/{objects.prefix}"
    assert rclone("cat", remote + "output/report.csv") == "a,b\n"
    assert rclone("lsf", "-R", "--files-only", remote).split() == ["output/large", "output/report.csv"]
    assert objects.head("output/report.csv")["Content-Type"].startswith("text/csv")
    assert objects.get("output/large") == large
    assert objects.head("output/large")["ETag"].endswith('-2"')


def test_a_prefix_written_by_rclone_opens_as_a_session(host, objects, rclone):
    host.run("sh", "-c", "mkdir -p t/empty t/a/b; echo 1 > 't/a/b/é +%.txt'; : > t/zero", cwd=host.home)
    remote = f":s3:{objects.bucket}/{objects.prefix}"
    rclone("copy", host.home / "t", remote, "--create-empty-src-dirs", "--s3-directory-markers")
    mount = host.mount()
    assert files(mount) == {"a/b/é +%.txt": "1\n", "zero": ""}
    assert (mount.path / "empty").is_dir()


def test_a_prefix_written_by_s3fs_opens_as_a_session(host, objects, minio):
    point = make_directory(host.rig.directory, "s3fs")
    options = f"url={minio.endpoint},use_path_request_style"
    s3fs = host.start(shutil.which("s3fs"), objects.bucket, point, "-f", "-o", options)
    wait_until(lambda: point in linux.mounts(), "s3fs to mount")
    script = "mkdir -p prefix/work; cd prefix/work; mkdir -p empty a/b; echo 1 > a/b/file"
    host.run("sh", "-ec", script, cwd=point)
    host.run("umount", point)
    s3fs.wait()
    mount = host.mount()
    assert files(mount) == {"a/b/file": "1\n"}
    assert (mount.path / "empty").is_dir()


@pytest.mark.parametrize("mounted", [True, False], ids=["mounted", "unmounted"])
def test_refresh_takes_changes_and_keeps_both_sides_of_a_clash(host, objects, mounted):
    for name in ("updated", "clash.txt", "deleted", "revived", "edited", "withdrawn"):
        objects.put(name, "1")
    mount = host.mount()
    assert set(files(mount).values()) == {"1"}
    assert not (mount.path / "new").exists()  # the kernel now remembers that
    mount.sh("printf mine | tee clash.txt edited same; rm deleted revived; ln -s /tmp link")
    for name in ("updated", "clash.txt", "revived", "new", "link/file"):
        objects.put(name, "22")
    objects.put("same", "mine")
    objects.delete("withdrawn")
    before = objects.all()
    if not mounted:
        mount.umount()
    result = host.json("refresh", "work")
    if not mounted:
        mount.start()
    assert (result["files"], result["conflicts"]) == (5, 2)
    expected = {
        **dict.fromkeys(["updated", "clash.conflict-1.txt", "revived", "new", "link.conflict-1/file"], "22"),
        **dict.fromkeys(["clash.txt", "edited", "same"], "mine"),
        "withdrawn": "1",
    }
    (mount.path / "link").unlink()
    assert files(mount) == expected
    mount.remount_cold()
    assert files(mount) == expected
    assert objects.all() == before


def test_copies_follow_changes_rollbacks_and_every_way_of_stopping(host, mount, objects):
    mount.sh("mkdir output; cd output; printf 1 | tee edited deleted moved becomes-dir")
    host.run("agentfs", "snapshot", "work", "first")
    first = objects.all()
    assert len(first) == 4
    mount.sh("cd output; printf 2 >edited; rm deleted becomes-dir; mkdir becomes-dir; mv moved becomes-dir")
    mount.umount()
    assert objects.all() == {"output/edited": "2", "output/becomes-dir/moved": "1"}
    host.run("agentfs", "rollback", "work@first")
    assert objects.all() == first
    mount.start()
    mount.sh("rm -r output")
    os.kill(mount.daemon.pid, signal.SIGTERM)
    assert mount.daemon.wait() == 0
    assert objects.all() == {}


def test_an_import_is_published(host, objects):
    host.run("sh", "-c", "mkdir -p tree/output; printf 1 > tree/output/result", cwd=host.home)
    host.run("agentfs", "import", "work", host.home / "tree")
    assert objects.all() == {"output/result": "1"}


def test_the_background_waits_for_a_file_to_stop_changing(mount, objects):
    mount.sh("mkdir output; printf done > output/still")
    with opened(mount.path / "output/growing") as fd:

        def grow_and_look():
            os.write(fd, b"x")
            os.fsync(fd)
            return objects.all()

        wait_until(grow_and_look, "the finished file to be published", every_s=0.3)
        assert objects.all() == {"output/still": "done"}


def test_a_fork_publishes_only_its_own_work(host, mount, minio, s3_store):
    mount.sh("mkdir output; printf 1 | tee config output/inherited output/edited")
    mount.umount()
    host.run("agentfs", "fork", "work", "child")
    objects = Objects(minio, s3_store, "child")
    objects.put("config", "own")
    child = host.mount("child")
    child.sh("printf 2 | tee output/edited output/added")
    child.remount_cold()
    child.sync()
    assert objects.all() == {"config": "own", "output/edited": "2", "output/added": "2"}
    assert files(child) == {**objects.all(), "output/inherited": "1"}


@pytest.mark.parametrize("then", ["mount", "drain", "lose the host"])
@pytest.mark.parametrize("arrives", [False, True], ids=["before upload", "before record"])
def test_a_crash_while_publishing_is_repaired(host, mount, objects, proxy, arrives, then):
    mount.sh("mkdir output; printf 1 > output/edited")
    mount.sync()
    mount.sh("cd output; printf 2 | tee edited added doomed")
    with (
        proxy.inject(Hang(), method="HEAD", key="/output/"),
        proxy.inject(LoseReply() if arrives else Hang(), method="PUT", key="/output/") as struck,
    ):
        host.start("agentfs", "sync", mount.path)
        wait_until(lambda: struck.hits >= 3, "the uploads to start")
        wait_until(lambda: not arrives or list(objects.all().values()) == ["2"] * 3, "them to arrive")
        mount.sh("cd output; printf 3 > edited; rm doomed; sync edited")
        mount.daemon.kill()
    if then == "drain":
        host.run("agentfs", "drain")
    else:
        if then == "lose the host":
            shutil.rmtree(host.state)
            mount.options = ["takeover"]
            linux.detach(mount.path)
        mount.start()
        mount.sync()
        assert files(mount) == objects.all()
    assert objects.all() == {"output/edited": "3", "output/added": "2"}


def test_what_cannot_be_published_is_reported_and_blocks_nothing(host, mount, objects):
    mount.sh("mkdir output; cd output; printf 1 | tee replaced deleted")
    mount.sync()
    for name in ("taken", "replaced", "deleted"):
        objects.put(f"output/{name}", "theirs")
    mount.sh(r"cd output; printf mine | tee taken replaced good $'bad\xff'; rm deleted; truncate -s 1T holes")
    assert "NOT published" in host.run("agentfs", "sync", mount.path, status=1).stderr
    assert len(problems(mount, "unpublished")) == 4
    assert "output/taken: someone else's" in host.run("agentfs", "status").stdout
    theirs = dict.fromkeys(["output/taken", "output/replaced", "output/deleted"], "theirs")
    assert objects.all() == {**theirs, "output/good": "mine"}
    host.run("agentfs", "fork", "work", "unhindered")

    assert "NOT published" in host.run("agentfs", "umount", mount.path, status=1).stderr
    assert mount.daemon.wait() == 32  # what mount(8) calls a failure
    mount.start()
    mount.sh("rm output/bad* output/holes")
    mount.sync()
    assert objects.all() == {
        **dict.fromkeys(
            ["output/taken.conflict-1", "output/replaced.conflict-1", "output/deleted"], "theirs"
        ),
        **dict.fromkeys(["output/taken", "output/replaced", "output/good"], "mine"),
    }


def test_an_id_used_again_goes_on_from_its_old_output(mount, objects):
    mount.sh("mkdir output; cd output; printf 1 | tee kept edited deleted; echo lost > ../scratch")
    mount.umount()
    for key in objects.client.list(objects.bucket, "prefix/_agentfs/"):
        objects.client.delete(objects.bucket, key)
    mount.start()
    assert files(mount) == objects.all() != {}
    mount.sh("cd output; printf 2 > edited; rm deleted")
    mount.sync()
    assert objects.all() == {"output/kept": "1", "output/edited": "2"}


def test_a_mount_outlives_inputs_that_it_may_not_read(host, objects, proxy):
    objects.put("forbidden", "1")
    objects.put("good", "1")
    denied = Status(403, "AccessDenied")
    with proxy.inject_if(denied, is_listing):
        mount = host.mount()
        assert "inputs were NOT taken in" in mount.message
    with proxy.inject(denied, method="GET", key="/forbidden"):
        assert "forbidden" in host.run("agentfs", "refresh", "work", status=1).stderr
    assert problems(mount, "not_taken_in") == ["forbidden"]
    assert files(mount) == {"good": "1"}


def test_odd_keys_stay_inside_the_workspace(rig, minio, s3_store):
    unfit = ["../up", "/absolute", "a/../../up", "dot/./file", "double//slash", "n" * 256]
    keys = {**dict.fromkeys([*unfit, "a", "a/b", "old/file", "n" * 255], "1"), "old": "", "dir/": "", "": ""}

    def serve(exchange):
        """MinIO, with keys in the session's prefix that it would refuse."""
        url = urlsplit(exchange.path)
        if is_listing(url):
            entries = "".join(
                f"<Contents><Key>prefix/work/{quote(key)}</Key><Size>{len(text)}</Size><ETag>e</ETag>"
                "<LastModified>2020-01-01T00:00:00.000Z</LastModified></Contents>"
                for key, text in sorted(keys.items())
            )
            return 200, {}, f"<ListBucketResult><IsTruncated>false</IsTruncated>{entries}</ListBucketResult>"
        if "/prefix/work/" in url.path:
            text = keys[unquote(url.path).split("/prefix/work/")[1]]
            return 200, {"ETag": '"e"', "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}, text
        with closing(http.client.HTTPConnection(urlsplit(minio.endpoint).netloc)) as connection:
            connection.request(exchange.command, exchange.path, exchange.body, dict(exchange.headers))
            reply = connection.getresponse()
            return reply.status, dict(reply.headers), reply.read()

    with Scripted(serve) as server:
        host = rig.host({**s3_store, "AWS_ENDPOINT_URL": server.endpoint})
        mount = host.mount()
        assert files(mount) == dict.fromkeys(["a.conflict-1", "a/b", "old/file", "n" * 255], "1")
        assert (mount.path / "dir").is_dir()
        assert problems(mount, "not_taken_in") == unfit
        mount.umount()


def is_listing(request):
    return parse_qs(request.query).get("prefix") == ["prefix/work/"]


def test_a_session_pays_one_listing_when_there_is_nothing_new(mount, objects, proxy):
    def plain_requests():
        return [
            request for request in proxy.take_traffic() if is_listing(request) or "x/work/" in request.key
        ]

    mount.sh("echo 1 > file")
    mount.umount()
    assert len(plain_requests()) == 1
    objects.put("input", "1")
    mount.start()
    mount.sh("mkdir output; echo 1 > output/result")
    mount.umount()
    plain_requests()
    mount.start()
    mount.sync()
    assert mount.host.json("stats", mount.path)["commits"] == 0
    assert len(plain_requests()) == 1


def test_a_large_output_goes_up_in_several_parts_at_once(mount, objects, proxy, rng):
    content = rng.randbytes(25 * MIB)
    (mount.path / "output").mkdir()
    with proxy.inject_if(Hang(), lambda r: "partNumber=1" in r.query):
        (mount.path / "output/large").write_bytes(content)
        sync = mount.host.start("agentfs", "sync", mount.path)
        wait_until(lambda: any("partNumber=4" in r.query for r in proxy.traffic()), "the last part")
    assert sync.wait() == 0
    assert objects.get("output/large") == content
