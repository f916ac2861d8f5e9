"""Writers of one shared prefix: locks, conflict copies, and what outages and dead daemons leave."""

import errno
import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import linux
from harness import Hang, LoseReply, Status, StripHeader, wait_until
from rig import make_directory

SHORT_LEASE = "lock_lease=2s"


class Share:
    """A new bucket, whose prefix `data` is mounted by hosts that have nothing else in common."""

    def __init__(self, rig, minio):
        self.rig = rig
        self.minio = minio
        self.bucket = minio.new_bucket()
        self.url = f"s3://{self.bucket}/data"

    def host(self, proxy=None):
        endpoint = (proxy or self.minio).endpoint
        return self.rig.host({**self.minio.environment(), "AWS_ENDPOINT_URL": endpoint})

    def mount(self, *options, proxy=None):
        return self.host(proxy).mount(self.url, *options)

    def put(self, path, body):
        self.minio.client.put(self.bucket, f"data/{path}", body)

    def rclone_put(self, path, body):
        host = self.host()
        source = make_directory(self.rig.directory, "rclone") / "file"
        source.write_bytes(body)
        remote = f":s3,provider=Other,env_auth,endpoint='{self.minio.endpoint}':{self.bucket}/data/{path}"
        host.run(shutil.which("rclone"), "copyto", "--ignore-times", source, remote)

    def objects(self):
        keys = self.minio.client.list(self.bucket, "data/")
        return {key.removeprefix("data/"): self.minio.client.get(self.bucket, key) for key in keys}

    def copies(self):
        return sorted(body for path, body in self.objects().items() if ".conflict-" in path)

    def locks(self):
        return self.host().json("locks", self.url)["locks"]


@pytest.fixture
def share(rig, minio):
    return Share(rig, minio)


class Writer:
    """A process with a file open. A descriptor of the test's own would be flushed by each child it starts."""

    SCRIPT = """
import fcntl, os, sys
path = sys.argv[1]
for line in sys.stdin:
    try:
        exec(line)
        print(0, flush=True)
    except OSError as error:
        print(error.errno, flush=True)
"""

    def __init__(self, mount, name):
        self.process = mount.host.start(
            "python3", "-c", self.SCRIPT, mount.path / name, stdin=subprocess.PIPE
        )

    def do(self, statement):
        """Gives the errno, or 0."""
        print(statement, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def begin(self, data):
        assert self.do(f"fd = os.open(path, os.O_WRONLY | os.O_TRUNC); os.write(fd, {data})") == 0
        return self

    def close(self):
        return self.do("os.close(fd)")

    def end(self):
        self.process.communicate()


def kill(mount):
    mount.daemon.kill()
    linux.detach(mount.path)


def log_of(mount):
    return "".join(path.read_text() for path in mount.host.state.rglob("*.log"))


def on_each(mounts, action):
    with ThreadPoolExecutor(len(mounts)) as pool:
        return list(pool.map(action, mounts))


def test_four_mounts_count_to_400_under_flock(share):
    share.put("counter", b"0\n")
    mounts = [share.mount() for _ in range(4)]
    script = "for i in $(seq 100); do flock counter sh -ec 'read n <counter; echo $((n + 1)) >counter'; done"
    on_each(mounts, lambda mount: mount.sh(script))
    assert share.objects() == {"counter": b"400\n"}
    assert on_each(mounts, lambda mount: mount.sh("flock counter cat counter")) == ["400\n"] * 4


def test_without_flock_each_append_lands_or_is_refused(share):
    share.put("log", b"")
    mounts = [share.mount() for _ in range(4)]

    def append(mount):
        script = 'for i in $(seq 10); do if echo "$$-$i" >>log; then echo "$$-$i"; fi; done'
        return mount.sh(script).split()

    accepted = [line for lines in on_each(mounts, append) for line in lines]
    objects = share.objects()
    assert len(accepted) >= 10
    assert list(objects) == ["log"]
    assert sorted(objects["log"].decode().split()) == sorted(accepted)


def test_a_lock_keeps_others_out_through_any_prefix(share):
    share.put("file", b"old")
    share.put("other", b"other")
    holder = share.mount(SHORT_LEASE)
    outer = share.host().mount(f"s3://{share.bucket}")
    writer = Writer(holder, "file").begin(b"new")
    file, other = outer.path / "data/file", outer.path / "data/other"

    # Together these outlast the lease, so it must have been renewed.
    assert linux.outcome(os.open, file, os.O_WRONLY) == "EBUSY"
    assert linux.outcome(os.unlink, file) == "EBUSY"
    assert linux.outcome(os.rename, other, file) == "EBUSY"
    assert linux.outcome(os.rename, file, other) == "EBUSY"
    with file.open() as reader, pytest.raises(BlockingIOError):
        fcntl.flock(reader, fcntl.LOCK_EX | fcntl.LOCK_NB)
    (lock,) = share.locks()
    assert lock["path"] == "file"
    assert lock["holder"].startswith(f"process {holder.daemon.pid} on ")
    assert lock["holder"] in log_of(outer)

    assert writer.close() == 0
    wait_until(lambda: not share.locks(), "the lock to be released", 5)
    assert share.objects() == {"file": b"new", "other": b"other"}
    outer.host.run("agentfs", "sweep", "--store", f"s3://{share.bucket}")
    outer.host.run("agentfs", "fsck", "--store", f"s3://{share.bucket}")


@pytest.mark.parametrize("size", [4, 9 * linux.MIB], ids=["one-put", "multipart"])
def test_what_rclone_writes_meanwhile_stays_and_ours_is_a_conflict_copy(share, size):
    share.put("report.csv", b"old")
    mount = share.mount()
    writer = Writer(mount, "report.csv").begin(f"b'x' * {size}")
    share.rclone_put("report.csv", b"rclone")
    assert writer.close() == errno.ESTALE
    assert share.objects()["report.csv"] == b"rclone"
    assert share.copies() == [b"x" * size]
    assert mount.sh("cat report.csv") == "rclone"
    assert mount.sh("ls report.conflict-*.csv").strip() in log_of(mount)


def test_a_version_written_between_the_read_and_the_write_of_a_flock_stays(share):
    share.put("counter", b"1")
    writer = Writer(share.mount(), "counter")
    assert writer.do("lock = open(path); fcntl.flock(lock, fcntl.LOCK_EX); n = int(lock.read())") == 0
    share.rclone_put("counter", b"50")
    assert writer.begin("b'%d' % (n + 1)").close() == errno.ESTALE
    assert share.objects()["counter"] == b"50"
    assert share.copies() == [b"2"]


def test_a_killed_holder_blocks_until_its_lock_lapses_and_its_half_is_drained(share):
    share.put("file", b"old")
    dead, other = share.mount(SHORT_LEASE), share.mount()
    Writer(dead, "file").begin(b"half")
    kill(dead)
    other.sh("flock --nonblock file true", status=1)
    assert other.sh("flock --wait 10 file cat file") == "old"

    (draft,) = dead.host.json("status")["drafts"]
    assert (draft["store"], draft["path"], draft["unsaved_bytes"]) == (share.url, "file", 4)
    dead.host.run("agentfs", "drain")
    assert share.objects()["file"] == b"old"
    assert share.copies() == [b"half"]
    assert not list(dead.host.state.glob("agentfs/drafts/*"))


def test_a_stopped_holder_cannot_overwrite_after_its_lock_lapsed(share):
    share.put("file", b"old")
    share.put("counter", b"1")
    stopped, other = share.mount(SHORT_LEASE), share.mount()
    writer = Writer(stopped, "file").begin(b"late")
    counter = Writer(stopped, "counter")
    assert counter.do("lock = open(path); fcntl.flock(lock, fcntl.LOCK_EX)") == 0
    os.kill(stopped.daemon.pid, signal.SIGSTOP)
    try:
        # The file stays as it was, so nothing but the lock can refuse the late upload.
        other.sh("flock --wait 10 file true; flock --wait 10 counter sh -c 'printf 2 >counter'")
    finally:
        os.kill(stopped.daemon.pid, signal.SIGCONT)
    assert writer.close() == errno.ESTALE
    assert counter.do("open(path, 'w')") == errno.ENOLCK
    assert (share.objects()["file"], share.objects()["counter"]) == (b"old", b"2")
    assert share.copies() == [b"late"]
    counter.end()
    stopped.sh("flock counter sh -c 'printf 3 >counter'")
    assert share.objects()["counter"] == b"3"


@pytest.mark.parametrize("rescuer", ["daemon", "drain", "remount"])
def test_a_failed_upload_is_kept_and_made_later(share, proxy, rescuer):
    share.put("file", b"old")
    mount = share.mount("deadline=1s", "lock_lease=1s", proxy=proxy)
    writer = Writer(mount, "file").begin(b"new")
    with proxy.inject(Status(), method="PUT", key="data/file"):
        assert writer.close() == errno.EIO
        assert mount.sh("cat file") == "new"
        assert "file is not uploaded yet" in mount.host.run("agentfs", "sync", mount.path, status=1).stderr
        if rescuer != "daemon":
            kill(mount)
    if rescuer == "drain":
        mount.host.run("agentfs", "drain")
    if rescuer == "remount":
        mount.start()
    wait_until(lambda: share.objects() == {"file": b"new"}, "the upload", 20)


def test_lost_replies_make_no_conflict_and_no_stuck_lock(share, proxy):
    mount = share.mount(proxy=proxy)
    seen = set()

    def is_first_attempt(request):
        attempt = (request.key, request.headers.get("if-match"))
        is_new = request.method == "PUT" and attempt not in seen
        seen.add(attempt if is_new else None)
        return is_new

    with proxy.inject_if(LoseReply(), is_first_attempt) as rule:
        mount.sh("echo one >file")
        assert share.objects() == {"file": b"one\n"}
    assert rule.hits >= 2
    wait_until(lambda: not share.locks(), "the lock to be released", 5)


def uploads_of(proxy, path):
    return [r.bytes_up for r in proxy.traffic() if (r.method, r.key) == ("PUT", f"data/{path}")]


def test_a_shell_redirection_uploads_once_and_never_empties_the_object(share, proxy):
    share.put("file", b"old")
    mount = share.mount(proxy=proxy)
    mount.sh("echo new >file")
    assert [size > 0 for size in uploads_of(proxy, "file")] == [True]
    mount.sh(": >file")
    mount.sync()
    assert share.objects() == {"file": b""}


@pytest.mark.parametrize("command", ["echo a >new", "/bin/echo a >new", "ls none 2>new || true"])
def test_a_redirection_to_a_new_file_uploads_once(share, proxy, command):
    share.mount(proxy=proxy).sh(command)
    assert len(uploads_of(proxy, "new")) == 1
    assert share.objects()["new"]


@pytest.mark.parametrize("command", [": >new", "/bin/true >new", "touch new"])
def test_a_new_empty_file_is_stored_when_its_command_ends(share, proxy, command):
    mount = share.mount(proxy=proxy)
    proxy.delay_s = 0.1
    mount.sh(command)
    assert share.objects() == {"new": b""}


def test_an_open_file_follows_a_rename_and_outlives_an_unlink(share):
    mount = share.mount()
    mount.sh("exec 3>a 4>gone; echo 1 >&3; mv a b; echo 2 >&3; rm gone; echo 3 >&4")
    mount.sync()
    assert share.objects() == {"b": b"1\n2\n"}


def test_drafts_stay_within_staging_size(share):
    mount = share.mount("staging_size=16Mi")
    assert "No space left" in mount.sh("head -c 17M /dev/zero 2>&1 >big || true")
    mount.sh("rm big; head -c 10M /dev/zero >fits")
    unlimited = share.mount()
    limits = {m["mount_point"]: m.get("staging_limit_bytes") for m in unlimited.host.json("status")["mounts"]}
    assert (limits[str(mount.path)], limits[str(unlimited.path)]) == (16 * linux.MIB, None)


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
def test_a_store_that_ignores_a_condition_is_read_only_unless_one_writer_is_declared(share, proxy, header):
    share.put("file", b"old")
    proxy.inject(StripHeader(header), method="PUT")
    mount = share.mount(proxy=proxy)
    assert "single_writer" in mount.message
    assert linux.outcome(os.open, mount.path / "file", os.O_WRONLY) == "EROFS"
    share.mount("single_writer", proxy=proxy).sh("printf new >file")
    assert share.objects() == {"file": b"new"}


@pytest.mark.parametrize("server_checks", [True, False])
def test_a_large_file_replaced_before_its_first_write_is_not_mixed(share, proxy, server_checks):
    share.put("large", b"a" * 2 * linux.MIB)
    if not server_checks:
        proxy.inject(StripHeader("If-Match"), method="GET")
    writer = Writer(share.mount(proxy=proxy), "large")
    assert writer.do("fd = os.open(path, os.O_WRONLY | os.O_APPEND)") == 0
    share.put("large", b"b" * 3 * linux.MIB)
    assert writer.do("os.write(fd, b'tail')") == errno.ESTALE
    assert writer.close() == 0
    assert share.objects() == {"large": b"b" * 3 * linux.MIB}


def test_names_that_no_object_can_have_are_refused_for_what_they_are(share):
    mount = share.mount()
    deep = mount.path.joinpath(*["d" * 200] * 4)
    deep.mkdir(parents=True)
    for path, refusal in [
        (mount.path / "_agentfs", "EPERM"),
        (mount.path / os.fsdecode(b"\xff"), "EILSEQ"),
        (deep / ("f" * 218), "ENAMETOOLONG"),  # too long only with the prefix
    ]:
        assert linux.outcome(os.open, path, os.O_WRONLY | os.O_CREAT) == refusal


def test_mkdir_succeeds_on_one_mount_and_hides_no_file(share):
    mounts = [share.mount(), share.mount()]
    for mount in mounts:
        assert mount.sh("ls; test ! -e lock -a ! -e file -a ! -e implied") == ""
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda mount: linux.outcome(os.mkdir, mount.path / "lock"), mounts))
    assert outcomes.count("EEXIST") == 1
    share.put("file", b"unseen")
    share.put("implied/a", b"a")
    assert linux.outcome(os.mkdir, mounts[0].path / "file") == "EEXIST"
    assert mounts[0].sh("cat file; mkdir -p implied/sub; ls implied") == "unseena\nsub\n"
    assert share.objects() == {"file": b"unseen", "implied/a": b"a", "implied/sub/": b"", "lock/": b""}


def test_a_rename_that_cannot_remove_the_original_shows_the_new_target(share, proxy):
    share.put("from", b"the new bytes")
    share.put("to", b"old")
    mount = share.mount(proxy=proxy)
    assert mount.sh("cat to") == "old"
    with proxy.inject(Status(403, "AccessDenied"), method="DELETE"):
        assert linux.outcome(os.rename, mount.path / "from", mount.path / "to") == "EIO"
    wait_until(lambda: (mount.path / "to").stat().st_size == len("the new bytes"), "the new target")
    assert mount.sh("cat from to") == "the new bytes" * 2


@pytest.mark.parametrize("call", ["os.unlink(path)", "os.rename(path, path + '2')"])
def test_a_removal_that_is_tried_again_spares_what_was_written_meanwhile(share, proxy, call):
    share.put("file", b"old")
    mount = share.mount(proxy=proxy)
    conditions = []

    def write_meanwhile(request):
        if request.method == "DELETE":
            conditions.append(request.headers.get("if-match"))
            share.put("file", b"theirs")
        return request.method == "DELETE"

    proxy.inject_if(Status(), write_meanwhile, count=1)
    assert Writer(mount, "file").do(call) == 0
    assert conditions == [f'"{hashlib.md5(b"old").hexdigest()}"']
    assert share.objects()["file"] == b"theirs"
    assert mount.sh("cat file") == "theirs"


@pytest.mark.parametrize(
    ("refusal", "left"),
    [
        (Status(412, "PreconditionFailed"), {"file": b"theirs"}),
        (Status(412, "PreconditionFailed"), {}),
        (Status(501, "NotImplemented"), {}),
    ],
    ids=["honoured", "misunderstood", "not-implemented"],
)
def test_a_server_refuses_the_condition_of_a_removal(share, proxy, refusal, left):
    share.put("file", b"old")
    mount = share.mount(proxy=proxy)

    def is_conditional_removal(request):
        if request.method == "DELETE" and left:
            share.put("file", left["file"])
        return request.method == "DELETE" and "if-match" in request.headers

    with proxy.inject_if(refusal, is_conditional_removal) as rule:
        os.unlink(mount.path / "file")
    assert (rule.hits, share.objects()) == (1, left)


def test_a_removal_under_flock_spares_a_version_written_meanwhile(share):
    share.put("queue", b"1")
    writer = Writer(share.mount(), "queue")
    assert writer.do("lock = open(path); fcntl.flock(lock, fcntl.LOCK_EX); lock.read()") == 0
    share.put("queue", b"1 2")
    assert writer.do("os.unlink(path)") == errno.ESTALE
    assert share.objects() == {"queue": b"1 2"}


def test_a_file_that_has_gone_does_not_excuse_the_next_open_from_its_check(share):
    for name in ("lock", "gone", "guarded"):
        share.put(name, b"old")
    mount = share.mount()
    assert mount.sh("cat gone guarded") == "oldold"
    share.minio.client.delete(share.bucket, "data/gone")
    share.put("guarded", b"new")
    writer = Writer(mount, "")
    assert writer.do("os.chdir(path); lock = open('lock'); fcntl.flock(lock, fcntl.LOCK_EX)") == 0
    assert writer.do("open('gone')") == errno.ENOENT
    assert writer.do("seen = open('guarded').read(); open('seen', 'w').write(seen)") == 0
    assert share.objects()["seen"] == b"new"


def test_a_lock_that_nobody_else_has_had_is_taken_without_reading_it(share, proxy):
    mount = share.mount(proxy=proxy)
    proxy.take_traffic()
    mount.sh("echo a >a; echo b >a; mv a b; rm b")
    mount.umount()
    assert {r.method for r in proxy.traffic() if r.key.startswith("_agentfs/locks/")} == {"PUT"}
    assert not share.locks()


def test_a_large_file_goes_up_in_several_parts_at_once(share, proxy, rng):
    content = rng.randbytes(25 * linux.MIB)
    mount = share.mount(proxy=proxy)
    with ThreadPoolExecutor() as pool:
        with proxy.inject_if(Hang(), lambda r: "partNumber=1" in r.query):
            written = pool.submit((mount.path / "large").write_bytes, content)
            wait_until(lambda: any("partNumber=4" in r.query for r in proxy.traffic()), "the last part")
        written.result()
    assert share.objects() == {"large": content}
