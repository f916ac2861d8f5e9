"""goofys's command lines and fstab entries."""

import json
import subprocess

import pytest

from linux import ROOT, USER
from rig import make_directory

USAGE = 1


@pytest.fixture
def bucket(minio):
    name = minio.new_bucket()
    minio.client.put(name, "in/put/dir/file", b"text")
    return name


@pytest.fixture
def bare_host(rig, minio):
    """Has keys in a profile, and no other setting."""
    host = rig.host({})
    keys = minio.credentials.environment()
    (host.home / ".aws").mkdir()
    (host.home / ".aws/credentials").write_text(
        f"[team]\naws_access_key_id = {keys['AWS_ACCESS_KEY_ID']}\n"
        f"aws_secret_access_key = {keys['AWS_SECRET_ACCESS_KEY']}\n"
    )
    # mount(8) does not pass HOME on.
    host.env |= {
        "AWS_SHARED_CREDENTIALS_FILE": host.home / ".aws/credentials",
        "AWS_CONFIG_FILE": host.home / ".aws/config",
        "XDG_CONFIG_HOME": host.home / ".config",
        "XDG_STATE_HOME": host.state,
        "XDG_CACHE_HOME": host.cache,
    }
    return host


@pytest.fixture
def point(rig):
    return make_directory(rig.directory, "mnt")


def owner_and_mode(path):
    st = path.stat()
    return st.st_uid, st.st_gid, st.st_mode & 0o777


def test_a_script(bare_host, minio, bucket, point):
    options = (
        f"--endpoint {minio.endpoint}/ --region=us-east-1 -profile team --uid 1234 -gid=99 --dir-mode 0750 "
        "--file-mode=0440 --stat-cache-ttl 1m0s --type-cache-ttl=0 --cheap --http-timeout 30s -o allow_other"
    )
    command = ("mount.agentfs", "--goofys", *options.split(), f"{bucket}:/in/put/", point)
    assert "--cheap is ignored" in bare_host.mount_with(point, *command).message
    assert (point / "dir/file").read_text() == "text"
    assert owner_and_mode(point / "dir") == (1234, 99, 0o750)
    assert owner_and_mode(point / "dir/file") == (1234, 99, 0o440)


def test_an_fstab_entry_lets_everyone_in(rig, bare_host, minio, bucket, point):
    """By way of mount.fuse3, which finds the program on PATH and so needs none installed."""
    options = f"goofys,_netdev,allow_other,--file-mode=0666,--dir-mode=0777,--endpoint={minio.endpoint}"
    fstab = rig.directory / "fstab"
    fstab.write_text(f"{rig.programs}/mount.agentfs#{bucket} {point} fuse {options},--profile=team 0 0\n")
    bare_host.mount_with(point, "mount", "--fstab", fstab, point)
    assert owner_and_mode(point / "in/put/dir/file") == (ROOT, ROOT, 0o666)
    bare_host.run("sh", "-c", f"echo new > {point}/new", user=USER)
    assert minio.client.get(bucket, "new") == b"new\n"


def test_f_means_foreground_in_a_script_and_fake_to_mount(bare_host, minio, bucket, point):
    words = ("--endpoint", minio.endpoint, "--profile", "team", "-f", f"{bucket}:in", point)
    bare_host.run("mount.agentfs", *words, "-o", "goofys")
    assert not point.is_mount()
    daemon = bare_host.start("mount.agentfs", "--goofys", "--json", *words, stderr=subprocess.DEVNULL)
    text = ""
    while not text.rstrip().endswith("}"):
        text += daemon.stdout.readline() or pytest.fail("it did not mount")
    assert json.loads(text)["mount_point"] == str(point)
    assert (point / "put/dir/file").read_text() == "text"
    daemon.terminate()
    assert daemon.wait() == 0


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("bucket:prefix", "add --goofys"),
        ("bucket --file-mode=0666", "--goofys"),
        ("bucket -o _netdev,--dir-mode=0777", "--goofys"),
        ("--goofys --file-mode 644 bucket", "leading 0"),
        ("--goofys --dir-mode 01777 bucket", "0777"),
        ("--goofys --cache /var/cache bucket", "--cache-dir"),
        ("--goofys --sse-c=hunter2 bucket", "--sse-kms"),
        ("bucket -o goofys,--acl=public-read", "bucket policy"),
        ("bucket -o goofys,--uid", "needs a value"),
        ("--goofys --storage-class STANDARD_IA bucket", "transition rule"),
    ],
)
def test_refusals(rig, s3_store, point, words, advice):
    result = rig.host(s3_store).run("mount.agentfs", *words.split(), point, status=USAGE)
    assert advice in result.stderr
    assert "hunter2" not in result.stderr
