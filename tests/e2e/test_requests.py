"""The request bill, counted by the proxy in front of MinIO."""

import os

import pytest

import trees
from harness import Hang, Traffic, wait_until
from linux import KIB, MIB, opened

FILES = 2000


@pytest.fixture
def mount(proxied_host):
    return proxied_host.mount()


@pytest.fixture
def take(proxy):
    """The requests since the last call, but for the lease's renewals, which go by the clock."""
    return lambda: Traffic(request for request in proxy.take_traffic() if "/live/" not in request.key)


def write_tree(top, rng):
    for number in range(FILES):
        path = top / f"package-{number // 100}/lib-{number // 10}/file-{number}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(rng.randbytes(rng.randrange(3 * KIB)).hex())


def use_everything(top):
    """Looks up, lists and reads every file, and looks for one that is missing beside it."""
    tree = trees.snapshot(top)
    assert not any(os.path.exists(top / f"{path}.missing") for path in tree)
    assert len(tree) > FILES


def test_many_small_files_take_few_requests(mount, take, rng):
    take()
    write_tree(mount.path, rng)
    mount.sync()
    assert 0 < len(take()) <= 40

    mount.remount_cold()
    take()
    use_everything(mount.path)
    assert 0 < len(take()) <= 60


def test_using_what_was_just_written_makes_no_request(mount, take, rng):
    write_tree(mount.path, rng)
    mount.sync()
    for path in mount.path.rglob("*.js"):
        with opened(path, os.O_RDONLY) as fd:
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    take()
    use_everything(mount.path)
    assert take() == []


def test_a_new_mount_with_a_warm_cache_makes_no_request(mount, take, rng):
    write_tree(mount.path, rng)
    mount.remount_cold()
    use_everything(mount.path)
    mount.umount()
    mount.start()
    take()
    use_everything(mount.path)
    assert take() == []


def test_a_small_fsync_is_one_put(mount, take):
    with opened(mount.path / "journal") as fd:
        os.fsync(fd)
        take()
        for _ in range(20):
            os.write(fd, os.urandom(4 * KIB))
            os.fsync(fd)
            assert take().by_method == {"PUT": 1}


def test_saving_when_nothing_changed_makes_no_request(mount, take):
    with opened(mount.path / "file") as fd:
        os.fsync(fd)
        take()
        os.fsync(fd)
    mount.sync()
    assert take() == []


def test_a_file_that_dies_before_its_commit_is_never_uploaded(mount, proxy, take):
    # A commit that is held up keeps the next one from starting while the file is alive.
    with proxy.inject(Hang(), method="PUT", key="/log/") as hung:
        (mount.path / "kept").write_text("kept")
        sync = mount.host.start("agentfs", "sync", mount.path)
        wait_until(lambda: hung.hits, "the commit to start")
        (mount.path / "temporary").write_bytes(os.urandom(MIB))
        (mount.path / "temporary").unlink()
    assert sync.wait() == 0
    mount.umount()
    assert take().bytes_up < 64 * KIB


def test_bytes_uploaded_grow_with_bytes_written(mount, take, rng):
    size = 32 * MIB
    (mount.path / "large").write_bytes(rng.randbytes(size))
    mount.remount_cold()
    assert size < take().bytes_up < 1.05 * size

    with opened(mount.path / "large") as fd:
        for offset in [rng.randrange(size) for _ in range(9)] + [size]:
            os.pwrite(fd, rng.randbytes(4 * KIB), offset)
    mount.sh("chmod 600 large && mkdir dir && mv large dir && ln dir/large link")
    mount.umount()
    assert 40 * KIB < take().bytes_up < 128 * KIB


def test_text_is_compressed_and_holes_are_not_stored(mount, take):
    take()
    mount.sh("seq 1000000 >text && truncate -s 10G sparse")
    mount.sync()
    assert take().bytes_up < (mount.path / "text").stat().st_size / 3


def test_a_small_cold_read_does_not_fetch_the_whole_file(mount, take, rng):
    data = rng.randbytes(64 * MIB)
    (mount.path / "large").write_bytes(data)
    mount.remount_cold()
    take()
    with opened(mount.path / "large", os.O_RDONLY) as fd:
        assert os.pread(fd, 100, 20 * MIB) == data[20 * MIB :][:100]
    mount.umount()
    assert take().bytes_down < len(data) / 4


def test_the_far_part_of_a_huge_file_is_cached_on_its_second_download(mount, take, rng):
    data = rng.randbytes(MIB) * 160
    (mount.path / "large").write_bytes(data)
    mount.remount_cold()
    downloads = []
    for _ in range(3):
        take()
        is_same = (mount.path / "large").read_bytes() == data
        assert is_same
        mount.umount()
        mount.start()
        downloads.append(take().bytes_down // MIB)
    assert downloads[0] >= 160 and 32 < downloads[1] <= 100 and downloads[2] < 8, downloads


def test_reading_the_files_of_small_commits_fetches_their_neighbours(mount, take):
    for number in range(60):
        with opened(mount.path / str(number), os.O_WRONLY | os.O_CREAT) as fd:
            os.write(fd, b"note %d" % number)
            os.fsync(fd)
    mount.remount_cold()
    take()
    for number in range(10, 16):
        assert (mount.path / str(number)).read_bytes() == b"note %d" % number
    mount.umount()
    assert 12 < take().by_method["GET"] < 70


def read_at_random(mount, take, rng, count):
    """Of 64 MiB, which is 256 frames."""
    data = rng.randbytes(64 * MIB)
    (mount.path / "large").write_bytes(data)
    mount.remount_cold()
    take()
    with opened(mount.path / "large", os.O_RDONLY) as fd:
        for frame in rng.sample(range(256), count):
            offset = frame * 256 * KIB + 4 * KIB
            assert os.pread(fd, 4 * KIB, offset) == data[offset : offset + 4 * KIB]
    mount.umount()
    return take()


def test_random_reads_come_to_fetch_whole_packs(mount, take, rng):
    assert len(read_at_random(mount, take, rng, 256)) < 50


def test_random_reads_of_a_file_larger_than_the_cache_fetch_only_their_frames(proxied_host, take, rng):
    mount = proxied_host.mount("work", "cache_size=16Mi")
    assert read_at_random(mount, take, rng, 40).bytes_down < 40 * 300 * KIB


@pytest.mark.parametrize(("size", "memory", "most"), [(24 * MIB, "192Mi", 22), (64 * MIB, "48Mi", 50)])
def test_a_file_patched_all_over_is_read_in_few_requests(proxied_host, take, rng, size, memory, most):
    """The second is larger than the room for downloads, so reading ahead keeps having to stop."""
    mount = proxied_host.mount("work", f"memory={memory}")
    data = bytearray(rng.randbytes(size))
    (mount.path / "large").write_bytes(data)
    mount.sync()
    with opened(mount.path / "large") as fd:
        for offset in range(0, len(data), 64 * KIB):
            data[offset : offset + 4 * KIB] = rng.randbytes(4 * KIB)
            os.pwrite(fd, data[offset : offset + 4 * KIB], offset)
    mount.remount_cold()
    take()
    is_same = (mount.path / "large").read_bytes() == data  # pytest would try to show the difference
    assert is_same
    assert len(take()) < most


def test_a_scan_of_a_large_tree_fetches_its_pages_together(mount, take, rng):
    """Long links make over 300 leaves of few files."""
    targets = [rng.randbytes(2000).hex() for _ in range(3000)]
    for number, target in enumerate(targets):
        os.symlink(target, mount.path / str(number))
    mount.remount_cold()
    take()
    assert os.readlink(mount.path / "1500") == targets[1500]
    assert take().bytes_down < 2 * MIB
    assert all(os.readlink(mount.path / str(number)) == target for number, target in enumerate(targets))
    assert len(take()) < 16


def test_a_fork_reads_its_parents_head_once(mount, take):
    mount.umount()
    take()
    mount.host.run("agentfs", "fork", mount.session, "child")
    traffic = take()
    assert len(traffic.where("GET", "/log/")) == 1
    assert len(traffic) == 8


@pytest.mark.parametrize(
    ("command", "listings"), [(["ls"], ["live", "marks"]), (["fork", "work", "child"], ["work", "child"])]
)
def test_listings_do_not_wait_for_each_other(proxied_host, proxy, command, listings):
    proxied_host.mount("work").umount()
    proxy.take_traffic()
    with proxy.inject(Hang(), method="GET"):
        process = proxied_host.start("agentfs", *command)
        wait_until(lambda: all(any(name in r.query for r in proxy.traffic()) for name in listings), "both")
    assert process.wait() == 0
