"""A shared mount as programs see it, beside other clients of the bucket."""

import errno
import fcntl
import mmap
import os
import shutil
import subprocess
from bisect import bisect_left, bisect_right
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness import wait_until
from harness.scripted import Scripted
from linux import KIB, MIB
from rig import make_directory

ODD_FILES = {
    "a space": b"1",
    "plus+sign": b"2",
    "100%25 %": b"3",
    "中文/文件 一.txt": b"4",
    "deep/er/still & <more>": b"5",
    "nothing": b"",
}


class Prefix:
    """A new bucket's data/, as its various clients reach it."""

    def __init__(self, rig, minio):
        self.rig = rig
        self.minio = minio
        self.bucket = minio.new_bucket()

    def host(self):
        return self.rig.host(
            {"AWS_ENDPOINT_URL": self.minio.endpoint, **self.minio.credentials.environment()}
        )

    def mount(self, *options):
        return self.host().mount(f"s3://{self.bucket}/data", *options)

    def put(self, path, body):
        self.minio.client.put(self.bucket, f"data/{path}", body)

    def get(self, path):
        return self.minio.client.get(self.bucket, f"data/{path}")

    def listing(self):
        return {key.removeprefix("data/") for key in self.minio.client.list(self.bucket, "data/")}

    def rclone(self, *arguments):
        remote = {"TYPE": "s3", "PROVIDER": "Minio", "ENV_AUTH": "true", "ENDPOINT": self.minio.endpoint}
        env = {f"RCLONE_CONFIG_S3_{name}": value for name, value in remote.items()}
        self.host().run(
            shutil.which("rclone"), "--s3-directory-markers", *arguments, "--create-empty-src-dirs", env=env
        )


@pytest.fixture
def prefix(rig, minio):
    return Prefix(rig, minio)


@pytest.fixture
def s3fs(rig, prefix):
    """Mounts the prefix with s3fs, and gives the directory."""
    running = []

    def mount():
        path = make_directory(rig.directory, "s3fs")
        options = f"url={prefix.minio.endpoint},use_path_request_style"
        running.append(
            (
                path,
                prefix.host().start(
                    "s3fs", f"{prefix.bucket}:/data", path, "-f", "-o", options, stdout=subprocess.DEVNULL
                ),
            )
        )
        wait_until(lambda: path in rig.mount_points(), "s3fs to mount")
        return path

    yield mount
    for path, process in running:
        subprocess.run(["umount", path], check=True)
        process.wait()


def write_odd_tree(top):
    for name, body in ODD_FILES.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(body)
    (top / "empty dir").mkdir()


def assert_odd_tree(top):
    found = {
        str(path.relative_to(top)): None if path.is_dir() else path.read_bytes() for path in top.rglob("*")
    }
    assert found == ODD_FILES | dict.fromkeys(["中文", "deep", "deep/er", "empty dir"])


def errno_of(call, *arguments):
    with pytest.raises(OSError) as raised:
        call(*arguments)
    return raised.value.errno


def test_we_read_what_rclone_wrote(rig, prefix):
    source = make_directory(rig.directory, "source")
    write_odd_tree(source)
    prefix.rclone("copy", source, f"s3:{prefix.bucket}/data")
    assert_odd_tree(prefix.mount().path)


def test_we_read_what_s3fs_wrote(prefix, s3fs):
    prefix.put("", b"")
    write_odd_tree(s3fs())
    assert_odd_tree(prefix.mount().path)


def test_rclone_and_s3fs_read_what_we_wrote(rig, prefix, s3fs):
    write_odd_tree(prefix.mount().path)
    copy = make_directory(rig.directory, "copy")
    prefix.rclone("copy", f"s3:{prefix.bucket}/data", copy)
    assert_odd_tree(copy)
    assert_odd_tree(s3fs())


def serve_keys(keys, seaweed=False):
    """A read-only bucket whose objects hold their own keys, for what MinIO cannot list, or not quickly."""
    order = (lambda key: key.split("/")) if seaweed else str
    keys = sorted(keys, key=order)

    def answer(exchange):
        url = urlsplit(exchange.path)
        query = dict(parse_qsl(url.query))
        if "list-type" not in query:
            key = url.path.removeprefix("/bucket/")
            return 200, {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}, key
        top, after = query.get("prefix", ""), query.get("continuation-token") or query.get("start-after", "")
        at = max(bisect_left(keys, order(top), key=order), bisect_right(keys, order(after), key=order))
        page = []
        while at < len(keys) and keys[at].startswith(top) and len(page) < int(query.get("max-keys", 1000)):
            after = keys[at]
            name, slash, _ = after.removeprefix(top).partition("/")
            if slash and "delimiter" in query:
                page.append(f"<CommonPrefixes><Prefix>{top}{name}/</Prefix></CommonPrefixes>")
                after = f"{top}{name}/~"
            else:
                page.append(
                    f"<Contents><Key>{after}</Key><Size>{len(after)}</Size><ETag>1</ETag>"
                    "<LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>"
                )
            at = bisect_right(keys, order(after), key=order)
        more = at < len(keys) and keys[at].startswith(top)
        token = f"<NextContinuationToken>{after}</NextContinuationToken>" if more else ""
        truncated = f"<IsTruncated>{str(more).lower()}</IsTruncated>"
        headers = {"Server": "SeaweedFS"} if seaweed else {}
        return 200, headers, f"<ListBucketResult>{truncated}{token}{''.join(page)}</ListBucketResult>"

    return Scripted(answer)


def mount_served(rig, server):
    keys = {"AWS_ACCESS_KEY_ID": "k", "AWS_SECRET_ACCESS_KEY": "s"}
    return rig.host({"AWS_ENDPOINT_URL": server.endpoint, **keys}).mount("s3://bucket", "ro")


def test_a_server_that_lists_in_its_own_order_is_not_listed_whole(rig):
    keys = ["a-", "a.txt", *(f"a/{folder}/{name}" for folder in range(50) for name in range(2000))]
    with serve_keys([*keys, "a/49-", "b"], seaweed=True) as server:
        mount = mount_served(rig, server)
        assert len(server.seen) < 30  # all would take 100
        assert sorted(os.listdir(mount.path)) == ["a", "a-", "a.txt", "b"]
        assert mount.sh("cat a/49- a/49/1999") == "a/49-a/49/1999"
        assert len(os.listdir(mount.path / "a/7")) == 2000
        mount.umount()


def test_a_file_is_found_behind_a_large_folder_whose_name_begins_like_its_own(prefix):
    paths = [*(f"a-b/{number}" for number in range(1100)), "a/1", "a/2", "z"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda path: prefix.put(path, b"x"), paths))
    assert prefix.mount("ro", "stat_cache_ttl=0").sh("cat a/2; ls a") == "x1\n2\n"


def test_100000_keys_in_a_directory_and_an_object_named_like_one(rig):
    names = [str(number) for number in range(100_000)]
    with serve_keys(["a", "a.txt", "a/b", *(f"many/{name}" for name in names)]) as server:
        mount = mount_served(rig, server)
        assert sorted(os.listdir(mount.path)) == ["a", "a.txt", "many"]
        assert mount.sh("cat a/b a.txt") == "a/ba.txt"
        assert sorted(os.listdir(mount.path / "many")) == sorted(names)
        assert (mount.path / "many/99999").stat().st_size == len("many/99999")
        mount.umount()


def test_a_refused_upload_fails_close_and_is_kept(prefix):
    prefix.put("file", b"first")
    path = prefix.mount().path / "file"
    fd = os.open(path, os.O_WRONLY | os.O_APPEND)
    os.write(fd, b" and ours")
    prefix.put("file", b"theirs")
    assert errno_of(os.close, fd) == errno.ESTALE
    (copy,) = prefix.listing() - {"file"}
    assert prefix.get(copy) == b"first and ours"
    wait_until(lambda: path.read_bytes() == b"theirs", "the other client's version to show")


def test_a_rename_under_flock_spares_a_version_written_meanwhile(prefix):
    prefix.put("file", b"first")
    top = prefix.mount().path
    with open(top / "file", "rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        (top / "edited").write_bytes(held.read() + b", edited")
        prefix.put("file", b"theirs")
        assert errno_of(os.rename, top / "edited", top / "file") == errno.ESTALE
    assert (prefix.get("file"), prefix.get("edited")) == (b"theirs", b"first, edited")


def test_a_file_refused_at_unlock_is_not_mixed_with_the_version_that_won(prefix):
    prefix.put("file", b"first")
    path = prefix.mount().path / "file"
    fd = os.open(path, os.O_RDWR)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        os.write(fd, b"ours!")
        prefix.put("file", b"theirs, and longer")
        assert errno_of(fcntl.flock, fd, fcntl.LOCK_UN) == errno.ESTALE
        with open(path, "ab") as appended:
            appended.write(b"+")
        assert prefix.get("file") == b"theirs, and longer+"
        assert path.read_bytes() == b"theirs, and longer+"
    finally:
        assert errno_of(os.close, fd) == errno.ESTALE


def test_close_fails_although_a_child_met_the_conflict_first(prefix):
    prefix.put("file", b"first")
    fd = os.open(prefix.mount().path / "file", os.O_WRONLY)
    os.write(fd, b"ours!")
    prefix.put("file", b"theirs")
    subprocess.run(["true"], check=True)
    assert errno_of(os.close, fd) == errno.ESTALE


def test_mapped_writes_are_uploaded(prefix):
    prefix.put("file", b"." * 8 * KIB)
    mount = prefix.mount()
    with open(mount.path / "file", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[5000:5002] = b"hi"
        mount.sync()
        assert prefix.get("file")[4999:5003] == b".hi."


def test_every_kind_of_change_is_in_the_bucket_at_close(prefix):
    prefix.put("old", b"0123456789")
    mount = prefix.mount()
    for script, expected in [
        ("printf ab >> old", b"0123456789ab"),
        ("printf X | dd of=old bs=1 seek=3 conv=notrunc status=none", b"012X456789ab"),
        ("truncate -s 5 old", b"012X4"),
        ("python3 -c 'import os; os.truncate(\"old\", 6)'", b"012X4\0"),
        ("printf new > old", b"new"),
        ("sed -i s/new/sed/ old", b"sed"),
        ("printf moved > other; mv other old", b"moved"),
    ]:
        mount.sh(script)
        assert prefix.get("old") == (mount.path / "old").read_bytes() == expected, script
    assert prefix.listing() == {"old"}
    assert mount.sh("rm old; mkdir d; rmdir d; ls -A") == ""
    assert prefix.listing() == set()


def test_an_open_file_is_listed_read_and_synced(prefix):
    mount = prefix.mount()
    with open(mount.path / "log", "wb", buffering=0) as log:
        log.write(b"one")
        assert os.listdir(mount.path) == ["log"]
        assert (mount.path / "log").read_bytes() == b"one"
        os.fsync(log.fileno())
        assert prefix.get("log") == b"one"
        log.write(b"two")
        mount.sync()
        assert prefix.get("log") == b"onetwo"
        os.rename(mount.path / "log", mount.path / "log.1")
        log.write(b"three")
    assert prefix.listing() == {"log.1"}
    assert prefix.get("log.1") == (mount.path / "log.1").read_bytes() == b"onetwothree"


def test_tools_fall_back_from_what_objects_cannot_do(prefix):
    mount = prefix.mount()
    top = mount.path
    mount.sh("mkdir -p d/e; echo hi > d/e/f")
    assert errno_of(os.rename, top / "d", top / "d2") == errno.EXDEV
    assert errno_of(os.link, top / "d/e/f", top / "l") == errno.EPERM
    assert errno_of(os.symlink, "d", top / "l") == errno.EPERM
    assert errno_of(os.mkdir, top / "_agentfs") == errno.EPERM
    assert errno_of(os.rmdir, top / "d") == errno.ENOTEMPTY
    assert errno_of(os.open, top, os.O_TMPFILE | os.O_RDWR) == errno.EOPNOTSUPP
    assert errno_of(os.setxattr, top / "d/e/f", "user.a", b"") == errno.EOPNOTSUPP
    mount.sh("mv d moved; cp -a moved copied")
    shutil.move(top / "copied", top / "last")
    assert {key for key in prefix.listing() if not key.endswith("/")} == {"moved/e/f", "last/e/f"}
    git = "git -c safe.directory='*' -c user.name=a -c user.email=a@example.com"
    mount.sh(f"{git} init -q --template=; {git} add .; {git} commit -qm first; {git} fsck")
    assert mount.sh(f"{git} status --short") == ""


def test_an_object_replaced_in_mid_read_gives_no_mixed_bytes(prefix):
    prefix.put("big", b"a" * 96 * MIB)
    mount = prefix.mount()
    with open(mount.path / "big", "rb", buffering=0) as old:
        seen = old.read(4 * KIB)
        prefix.put("big", b"b" * 96 * MIB)
        mount.host.run("agentfs", "refresh", mount.path)
        assert set((mount.path / "big").read_bytes()) == set(b"b")
        try:
            while piece := old.read(MIB):
                assert b"b" not in piece
        except OSError as error:
            assert error.errno == errno.ESTALE
    assert seen == b"a" * 4 * KIB


def test_an_open_does_not_fail_because_the_listing_is_old(prefix):
    for name in ("read", "appended", "deleted"):
        prefix.put(name, b"a long first version")
    prefix.put("large", b"a" * 2 * MIB)
    mount = prefix.mount()
    mount.sh("ls -l; cat appended deleted; test ! -e new")
    for name in ("large", "appended", "new"):
        prefix.put(name, b"second")
    prefix.minio.client.delete(prefix.bucket, "data/deleted")
    assert mount.sh("cat large") == "second"
    mount.sh("for name in appended deleted new; do printf + >> $name; done")
    assert mount.sh("cat appended deleted new") == "second++second+"
    assert [prefix.get(name) for name in ("appended", "deleted", "new")] == [b"second+", b"+", b"second+"]


def test_refresh_shows_other_clients_changes(prefix):
    for name in ("changed", "gone/file"):
        prefix.put(name, b"1")
    mount = prefix.mount()
    look = "cat changed; for name in new gone; do if test -e $name; then printf ' %s' $name; fi; done"
    assert mount.sh(look) == "1 gone"
    prefix.put("changed", b"22")
    prefix.put("new", b"")
    prefix.minio.client.delete(prefix.bucket, "data/gone/file")
    assert mount.sh(look) == "1 gone"
    mount.host.run("agentfs", "refresh", mount.path)
    assert mount.sh(look) == "22 new"


def test_flock_shows_the_newest_version(prefix):
    for name in ("file", "guarded"):
        prefix.put(name, b"first")
    mount = prefix.mount()
    mount.sh("cat file guarded")
    for name in ("file", "guarded"):
        prefix.put(name, b"the second")
    assert (
        mount.sh("flock file sh -c 'stat -c %s file; cat file guarded; printf + >> file'")
        == "10\n" + "the second" * 2
    )
    assert prefix.get("file") == b"the second+"
    with open(mount.path / "file", "rb") as file:
        prefix.put("file", b"3rd")
        fcntl.flock(file, fcntl.LOCK_EX)
        assert file.read() == b"3rd"


@pytest.mark.parametrize("same_mount", [True, False])
def test_a_wait_for_flock_can_be_ended(prefix, same_mount):
    holder = prefix.mount()
    waiter = holder if same_mount else prefix.mount()
    holder.sh("printf x > file")
    with open(holder.path / "file") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        waiter.sh("flock -n -E 7 file true", status=7)
        waiter.sh("flock -w 0.2 -E 7 file true", status=7)
        killed, patient = (waiter.host.start("flock", waiter.path / "file", "echo", "in") for _ in range(2))
        wait_until(lambda: "request_wait" in Path(f"/proc/{killed.pid}/wchan").read_text(), "flock to wait")
        assert waiter.sh("cat file") == "x"
        killed.kill()
        killed.wait(5)
        assert patient.poll() is None
    assert patient.communicate(timeout=10)[0] == "in\n"


def test_flock_keeps_one_mounts_processes_apart(prefix):
    prefix.put("n", b"0")
    mounts = [prefix.mount(), prefix.mount()] * 2
    script = "for i in $(seq 10); do flock n sh -c 'n=$(cat n); echo $((n + 1)) > n'; done"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda mount: mount.sh(script), mounts))
    assert prefix.get("n") == b"40\n"


def test_commands_know_a_shared_mount(prefix):
    mount = prefix.mount()
    (mount.path / "a").write_bytes(b"a")
    assert mount.host.json("stats", mount.path)["uploads"] == 1
    assert "shared mount: mounted" in mount.host.run("agentfs", "status").stdout
    assert errno_of((prefix.mount("ro").path / "a").write_bytes, b"") == errno.EROFS
    elsewhere = make_directory(prefix.rig.directory, "mnt")
    for url, status, cause in [
        (f"s3://{prefix.bucket}/x/_agentfs", 1, "by its id"),
        ("s3://no-such-bucket", 32, "no-such-bucket"),
    ]:
        assert cause in mount.host.run("mount.agentfs", url, elsewhere, status=status).stderr
