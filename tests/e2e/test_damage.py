"""Damaged caches, packs and journals: right bytes or an error, and no remount to recover."""

import os
import shutil
from pathlib import Path

import pytest

import trees
from linux import KIB, MIB, opened, outcome
from test_outages import read_from_daemon, stats


def flip(path, offset):
    with opened(path) as fd:
        os.pwrite(fd, bytes([os.pread(fd, 1, offset)[0] ^ 1]), offset)


def files_under(top):
    return [path for path in top.rglob("*") if path.is_file() and path.stat().st_size]


def delete(cache):
    shutil.rmtree(cache, ignore_errors=True)  # the daemon may be writing there


def flip_bytes(cache):
    for path in files_under(cache):
        for offset in range(1000, path.stat().st_size, 3001):
            flip(path, offset)


def overwrite(cache):
    for path in files_under(cache):
        with opened(path) as fd:
            os.write(fd, b"\xa5" * path.stat().st_size)


def truncate(cache):
    for path in files_under(cache):
        os.truncate(path, path.stat().st_size // 2)


def fill_session(mount, rng):
    contents = {f"small-{n}": rng.randbytes(KIB).hex().encode() for n in range(600)}
    contents["large"] = rng.randbytes(8 * MIB)
    for name, content in contents.items():
        (mount.path / name).write_bytes(content)
    return contents


def read_all(mount, contents):
    """What is wrong, by name."""
    found = {name: outcome(read_from_daemon, mount.path / name) for name in contents}
    return {
        name: result if isinstance(result, str) else "wrong bytes"
        for name, result in found.items()
        if result != contents[name]
    }


@pytest.mark.parametrize("damage", [delete, flip_bytes, overwrite, truncate])
def test_a_damaged_cache_costs_only_downloads(rig, s3_store, rng, damage):
    host = rig.host(s3_store)
    mount = host.mount()
    contents = fill_session(mount, rng)
    mount.remount_cold()
    assert read_all(mount, contents) == {}
    mount.umount()

    mount.start()  # with nothing in memory, and everything in the cache
    damage(host.cache)
    assert read_all(mount, contents) == {}
    assert stats(mount)["bytes_read"] >= 8 * MIB / 2
    (mount.path / "new").write_bytes(b"new")
    mount.umount()

    damage(host.cache)
    mount.start()
    assert read_all(mount, {**contents, "new": b"new"}) == {}
    mount.umount()
    mount.start()
    assert read_all(mount, contents) == {}
    assert stats(mount)["bytes_read"] < MIB, "the cache works again"


def test_a_flipped_byte_in_a_pack_fails_only_its_own_bytes_until_it_is_mended(mount, local_store, rng):
    contents = fill_session(mount, rng)
    mount.remount_cold()
    marker = contents["large"][3 * MIB : 3 * MIB + 32]
    packs = Path(local_store["AGENTFS_STORE"]).glob("_agentfs/sessions/work/packs/*")
    ((pack, offset),) = [(path, at) for path in packs if (at := path.read_bytes().find(marker)) >= 0]
    flip(pack, offset)
    assert read_all(mount, contents) == {"large": "EIO"}
    with opened(mount.path / "large", os.O_RDONLY) as fd:
        assert outcome(os.pread, fd, 1, 3 * MIB) == "EIO"
        assert os.pread(fd, KIB, 6 * MIB) == contents["large"][6 * MIB : 6 * MIB + KIB]
    (log,) = mount.host.state.rglob("work.log")
    assert f"{pack.name} in " in log.read_text()
    flip(pack, offset)
    assert read_all(mount, contents) == {}


def test_flipped_bytes_all_over_the_packs_never_give_wrong_bytes(mount, local_store, rng):
    contents = dict(list(fill_session(mount, rng).items())[::-20])  # each failed read is slow
    mount.remount_cold()
    packs = list(Path(local_store["AGENTFS_STORE"]).glob("_agentfs/sessions/work/packs/*"))
    flips = [(pack, at) for pack in packs for at in range(rng.randrange(KIB), pack.stat().st_size, 20 * KIB)]
    for pack, offset in flips:
        flip(pack, offset)
    assert set(read_all(mount, contents).values()) == {"EIO"}
    for pack, offset in flips:
        flip(pack, offset)
    assert read_all(mount, contents) == {}


def test_new_work_is_saved_beside_a_damaged_last_page(mount, local_store):
    def write_batch(batch):
        contents = {f"{batch}-{n}": f"{batch} {n}".encode() for n in range(700)}
        for name, content in contents.items():
            (mount.path / name).write_bytes(content)
        mount.sync()
        return contents

    old = write_batch("old")
    mount.umount()
    packs = Path(local_store["AGENTFS_STORE"]).glob("_agentfs/sessions/work/packs/*")
    pages = max(packs, key=lambda path: path.stat().st_mtime_ns)
    offset = pages.stat().st_size - KIB  # only the root follows the last leaf
    flip(pages, offset)
    delete(mount.host.cache)
    mount.start()
    new = write_batch("new")
    mount.remount_cold()
    assert read_all(mount, new) == {}
    assert read_all(mount, {"old-699": old["old-699"]}) == {"old-699": "EIO"}
    flip(pages, offset)
    assert read_all(mount, old) == {}


@pytest.mark.parametrize("damage", [flip, os.truncate])
def test_a_torn_journal_is_replayed_up_to_the_tear(host, mount, rng, damage):
    (mount.path / "whole").write_bytes(b"before the tear")
    (mount.path / "torn").touch()
    tree = trees.snapshot(mount.path)
    marker = rng.randbytes(100)
    with opened(mount.path / "torn") as fd:
        os.write(fd, marker)
    (mount.path / "after").touch()
    mount.daemon.kill()
    (journal,) = [path for path in host.state.rglob("*.journal") if marker in path.read_bytes()]
    damage(journal, journal.read_bytes().index(marker) + 50)
    mount.start()
    trees.assert_same(trees.snapshot(mount.path), tree, "after the replay")
    mount.assert_survives_remount()
