"""Fixtures for tests of real mounts. docs/testing.md describes them."""

import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import linux
from harness import Minio, Proxy
from linux import ROOT, USER
from rig import PROGRAMS, Rig, make_directory


@pytest.fixture(scope="session")
def scratch():
    """A folder on disk that every user can reach, which the checkout and pytest's own may not be."""
    if os.geteuid() != ROOT:
        pytest.fail("these tests act as several users, so they need root: run scripts/test", pytrace=False)
    os.umask(0o022)
    directory = make_directory(Path(os.environ.get("TMPDIR", "/var/tmp")).resolve(), "agentfs")
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def programs(scratch, pytestconfig):
    build = Path(os.environ.get("AGENTFS_BUILD", pytestconfig.rootpath / "build/test"))
    directory = make_directory(scratch, "bin")
    for name in (*PROGRAMS, *(library.name for library in build.glob("libfuse3.so.*"))):
        shutil.copyfile(build / name, directory / name)
        (directory / name).chmod(0o755)
    return directory


@pytest.fixture(scope="session")
def ext4(scratch):
    """A folder on ext4, the judge of what is right."""
    kind = subprocess.check_output(["findmnt", "-n", "-o", "FSTYPE", "--target", scratch], text=True)
    directory = make_directory(scratch, "ext4")
    if kind.split()[-1] == "ext4":
        yield directory
        return
    image = scratch / "ext4.img"
    subprocess.run(["mkfs.ext4", "-q", "-b", "4096", "-I", "256", image, "2G"], check=True)
    subprocess.run(["mount", "-o", "loop", image, directory], check=True)
    yield directory
    linux.detach(directory)


@pytest.fixture
def rig(request, programs, scratch):
    linux.adopt_orphans()
    marker = request.node.get_closest_marker("timeout")
    timeout_s = marker.args[0] if marker else float(request.config.getini("timeout"))
    rig = Rig(programs, make_directory(scratch, "test"), timeout_s)
    yield rig
    rig.close()


@pytest.fixture
def local_store(rig):
    return {"AGENTFS_STORE": str(make_directory(rig.directory, "store"))}


@pytest.fixture(scope="session")
def minio(scratch):
    with Minio(make_directory(scratch, "minio")) as server:
        yield server


@pytest.fixture
def s3_store(minio):
    """A new bucket."""
    return {
        "AGENTFS_STORE": f"s3://{minio.new_bucket()}/prefix",
        "AWS_ENDPOINT_URL": minio.endpoint,
        **minio.credentials.environment(),
    }


@pytest.fixture
def proxy(rig, minio):
    with Proxy(minio) as running:
        yield running
        rig.unmount_all()  # while the store can still be reached


@pytest.fixture
def proxied_host(rig, s3_store, proxy):
    """Root, with a bucket behind the proxy."""
    return rig.host({**s3_store, "AWS_ENDPOINT_URL": proxy.endpoint})


@pytest.fixture
def host(rig, local_store):
    """Root, with a local store."""
    return rig.host(local_store)


@pytest.fixture
def mount(host):
    return host.mount()


@pytest.fixture
def user_host(rig, scratch):
    """Makes the host of an ordinary user who can mount, with a local store."""

    def make(user):
        return rig.host({"AGENTFS_STORE": str(make_directory(rig.directory, "store", user))}, user)

    with linux.own_fuse_device(make_directory(scratch, "dev")):
        yield make
        rig.unmount_all()


@pytest.fixture(params=[ROOT, USER], ids=["root", "user"])
def actor(request):
    """Runs a test once for root and once for an ordinary user."""
    return request.param


@pytest.fixture
def twins(host, ext4, actor):
    """A mount and a folder on ext4, both empty and the actor's."""
    mount = host.mount("work", "idmap=none") if actor == ROOT else host.mount()
    judge = make_directory(ext4, "twin", actor)
    for top in (mount.path, judge):
        top.chmod(0o700)  # all that the top of a mapped mount can show
    yield mount, judge
    shutil.rmtree(judge)


@pytest.fixture
def rng(request):
    """Random numbers that are the same in every run, unless AGENTFS_SEED chooses others."""
    seed = os.environ.get("AGENTFS_SEED") or "0"
    print(f"To repeat: AGENTFS_SEED={seed} scripts/test '{request.node.nodeid}'")
    return random.Random(f"{seed} {request.node.name}")


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, which every program under test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
