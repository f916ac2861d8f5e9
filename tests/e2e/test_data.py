"""Reading, writing, mapping, locking, holes and copies."""

import fcntl
import mmap
import os
import random
import subprocess
import threading
from pathlib import Path

from judged import judged
from linux import GIB, KEEP_SIZE, KIB, MIB, PUNCH_HOLE, ZERO_RANGE, copy_range, fallocate, opened, outcome

NOISE = random.Random(0).randbytes(3 * MIB + 17)


def read_past_the_kernel(fd, size, offset=0):
    """Reads from the filesystem itself, not from the page cache."""
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    return os.pread(fd, size, offset)


@judged
def test_files_of_sizes_around_every_power_of_two():
    for size in {(1 << bits) + step for bits in range(22) for step in (-1, 0, 1)}:
        with opened(str(size)) as fd:
            assert os.write(fd, NOISE[:size]) == size
            assert read_past_the_kernel(fd, size + 1) == NOISE[:size]


@judged
def test_overwrites_before_and_after_saving():
    expected = bytearray(NOISE)
    with opened("file") as fd:
        os.write(fd, NOISE)
        for number, offset in enumerate([0, 4095, MIB - 3, 100, 2 * MIB, len(NOISE) - 1, 4090]):
            expected[offset : offset + 7000] = bytes([number]) * 7000
            os.pwrite(fd, bytes([number]) * 7000, offset)
            if number % 2:
                os.fsync(fd)
            assert read_past_the_kernel(fd, 4 * MIB) == expected


@judged
def test_truncated_bytes_never_come_back():
    with opened("file") as fd:
        os.write(fd, NOISE)
        os.fsync(fd)
        os.ftruncate(fd, 5000)
        os.ftruncate(fd, MIB)
        assert read_past_the_kernel(fd, 2 * MIB) == NOISE[:5000].ljust(MIB, b"\0")
        with opened("file", os.O_WRONLY | os.O_TRUNC):
            assert os.fstat(fd).st_size == 0
        os.pwrite(fd, b"end", 100)
        assert read_past_the_kernel(fd, MIB) == bytes(100) + b"end"


@judged
def test_closing_one_descriptor_does_not_finish_the_file():
    with opened("file") as fd:
        for part in (b"one ", b"two ", b"three"):
            os.write(fd, part)
            os.close(os.dup(fd))
    assert Path("file").read_bytes() == b"one two three"


@judged
def test_writes_follow_the_file_and_not_its_name():
    with opened("log") as old:
        os.write(old, b"old")
        os.rename("log", "log.1")
        Path("log").write_bytes(b"new")
        os.write(old, b" and more")
    assert (Path("log").read_bytes(), Path("log.1").read_bytes()) == (b"new", b"old and more")


@judged
def test_concurrent_appends_are_all_kept():
    def append(letter):
        with opened("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT) as fd:
            for n in range(200):
                os.write(fd, f"{letter}{n}\n".encode())

    writers = [threading.Thread(target=append, args=letter) for letter in "abcd"]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    with opened("log") as fd:
        lines = read_past_the_kernel(fd, MIB).decode().split()
    assert sorted(lines) == sorted(f"{letter}{n}" for letter in "abcd" for n in range(200))
    os.unlink("log")  # the order differs from run to run


@judged
def test_offsets_are_64_bit():
    offsets = [2 * GIB - 2, 4 * GIB - 2, 1024 * GIB + 5]
    with opened("huge") as fd:
        for offset in offsets:
            os.pwrite(fd, b"%d" % offset, offset)
        for offset in offsets:
            assert read_past_the_kernel(fd, 20, offset).rstrip(b"\0") == b"%d" % offset
        assert os.pread(fd, 20, 0) == bytes(20)
        assert os.fstat(fd).st_blocks * 512 < MIB


@judged
def test_holes_are_seen_before_and_after_saving():
    with opened("sparse") as fd:
        os.pwrite(fd, NOISE[:MIB], 8 * MIB)
        os.ftruncate(fd, 32 * MIB)
        for _ in ("unsaved", "saved"):
            assert os.lseek(fd, 0, os.SEEK_HOLE) == 0
            assert os.lseek(fd, 0, os.SEEK_DATA) == 8 * MIB
            assert os.lseek(fd, 8 * MIB, os.SEEK_HOLE) == 9 * MIB
            assert outcome(os.lseek, fd, 9 * MIB, os.SEEK_DATA) == "ENXIO"
            assert outcome(os.lseek, fd, 32 * MIB, os.SEEK_HOLE) == "ENXIO"
            assert MIB <= os.fstat(fd).st_blocks * 512 < 2 * MIB
            os.fsync(fd)


@judged
def test_sparse_aware_tools_copy_unsaved_data():
    """tar takes a file with no blocks for one that is all hole."""
    Path("small").write_bytes(b"tiny")
    with opened("sparse") as fd:
        os.pwrite(fd, NOISE, 8 * MIB)
    script = "mkdir tar cp && tar -cS small sparse | tar -xm -C tar && cp --sparse=always small sparse cp"
    subprocess.run(script, shell=True, check=True)
    for name in ("small", "sparse"):
        assert Path("tar", name).read_bytes() == Path("cp", name).read_bytes() == Path(name).read_bytes()


@judged
def test_fallocate():
    with opened("file") as fd:
        os.write(fd, NOISE[:MIB])
        fallocate(fd, 0, 0, 2 * MIB)
        fallocate(fd, KEEP_SIZE, 0, 4 * MIB)
        assert read_past_the_kernel(fd, 4 * MIB) == NOISE[:MIB] + bytes(MIB)

        fallocate(fd, PUNCH_HOLE, 64 * KIB, 64 * KIB)
        assert os.lseek(fd, 0, os.SEEK_HOLE) == 64 * KIB
        fallocate(fd, PUNCH_HOLE, 10, 10)
        fallocate(fd, ZERO_RANGE, MIB - 5, 2 * MIB)
        assert read_past_the_kernel(fd, 30) == NOISE[:10] + bytes(10) + NOISE[20:30]
        assert os.fstat(fd).st_size == 3 * MIB - 5


@judged
def test_a_copy_sees_unsaved_bytes_and_is_independent():
    with opened("source") as source, opened("copy") as copy:
        os.write(source, NOISE[:MIB])
        os.fsync(source)
        os.write(source, NOISE[MIB:])
        assert copy_range(source, 3, copy, 1000, 8 * MIB) == len(NOISE) - 3
        os.pwrite(source, b"changed", 3)
        assert copy_range(copy, 1000, copy, 0, 1000) == 1000
        os.unlink("source")
        assert read_past_the_kernel(copy, 8 * MIB) == NOISE[3:1003] + NOISE[3:]


@judged
def test_shared_mappings_agree_with_read_and_write():
    with opened("file") as fd:
        os.write(fd, NOISE[: MIB + 100])
        with mmap.mmap(fd, 0) as first, mmap.mmap(fd, 0) as second:
            first[4090:4100] = b"0123456789"
            assert second[4090:4100] == os.pread(fd, 10, 4090) == b"0123456789"
            os.pwrite(fd, b"written", 4096)
            assert first[4096:4103] == b"written"
            first.flush()
            second[-4:] = b"tail"
        assert os.fstat(fd).st_size == MIB + 100
    assert Path("file").read_bytes().endswith(b"tail")


@judged
def test_private_mappings_change_nothing():
    Path("file").write_bytes(b"original")
    with opened("file") as fd, mmap.mmap(fd, 0, flags=mmap.MAP_PRIVATE) as private:
        private[:] = b"modified"
    assert Path("file").read_bytes() == b"original"


@judged
def test_programs_run_from_the_mount():
    subprocess.run(["install", "/bin/bash", "bash"], check=True)
    assert subprocess.check_output(["./bash", "-c", "echo ran"]) == b"ran\n"


@judged
def test_flock_excludes_through_any_link():
    with opened("lock") as first:
        os.link("lock", "alias")
        with opened("alias") as second:
            fcntl.flock(first, fcntl.LOCK_SH)
            fcntl.flock(second, fcntl.LOCK_SH | fcntl.LOCK_NB)
            assert outcome(fcntl.flock, first, fcntl.LOCK_EX | fcntl.LOCK_NB) == "EAGAIN"
        fcntl.flock(first, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert subprocess.run(["flock", "--nonblock", "alias", "true"]).returncode == 1


@judged
def test_fcntl_locks_exclude_other_processes_by_range():
    def another_process_can_lock(offset):
        script = f"import fcntl; fcntl.lockf(open('db', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, {offset})"
        return subprocess.run(["/usr/bin/python3", "-ISc", script], capture_output=True).returncode == 0

    with opened("db") as fd:
        fcntl.lockf(fd, fcntl.LOCK_EX, 10, 100)
        assert [another_process_can_lock(offset) for offset in (99, 105, 110)] == [True, False, True]
    assert another_process_can_lock(105)
