"""A cold mount fetches, unasked, what the session or its template read first."""

import os
import shutil

import pytest

from harness import Hang, wait_until
from linux import KIB, MIB, opened

SIZE = 512 * KIB


@pytest.fixture
def files(rng):
    """In the order in which they are stored, with enough between them that no request merges two."""
    return {name: rng.randbytes(SIZE if len(name) == 1 else 9 * MIB) for name in ("a", "ab", "b", "bc", "c")}


@pytest.fixture
def mount(proxied_host, files):
    """Mounted cold, having read nothing so far."""
    mount = proxied_host.mount()
    for name, data in files.items():
        (mount.path / name).write_bytes(data)
    mount.remount_cold()
    return mount


def read_and_change(mount, *names):
    for name in names:
        (mount.path / name).read_bytes()
    mount.sh("date +%N >changed")


def go_cold(mount, proxy):
    mount.umount()
    shutil.rmtree(mount.host.cache)
    proxy.take_traffic()


def assert_fetched_unasked(mount, proxy, files, names):
    wait_until(lambda: proxy.traffic().bytes_down >= len(names) * SIZE, "the files to be fetched")
    assert proxy.take_traffic().bytes_down < (len(names) + 1) * SIZE
    for name in names:
        assert (mount.path / name).read_bytes() == files[name]
    assert proxy.take_traffic().where("GET") == []


def test_a_resume_fetches_what_earlier_mounts_read_and_still_exists(mount, proxy, files):
    read_and_change(mount, "a")
    mount.remount_cold()
    read_and_change(mount, "b", "c")
    (mount.path / "b").unlink()
    go_cold(mount, proxy)
    mount.start()
    assert_fetched_unasked(mount, proxy, files, "ac")


def test_a_fork_fetches_what_its_template_read(mount, proxy, files):
    read_and_change(mount, "b")
    go_cold(mount, proxy)
    assert_fetched_unasked(mount.host.mount("fork", "from=work"), proxy, files, "b")


def test_remembering_takes_no_request_of_its_own(mount, proxy):
    def puts():
        return [put for put in proxy.take_traffic().where("PUT") if "/live/" not in put.key]

    proxy.take_traffic()
    (mount.path / "a").read_bytes()
    mount.sync()
    assert puts() == []
    with opened(mount.path / "small") as fd:
        os.fsync(fd)
    assert len(puts()) == 1


def test_a_fetch_that_hangs_delays_neither_the_mount_nor_its_end(mount, proxy):
    read_and_change(mount, "a")
    go_cold(mount, proxy)
    with proxy.inject(Hang(), method="GET", key="/packs/") as hung:
        mount.start()
        wait_until(lambda: hung.hits, "the fetch to start")
        mount.umount()
        assert hung.hits == 1
