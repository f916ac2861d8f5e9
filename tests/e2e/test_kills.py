"""kill -9 at random moments under git, SQLite and a writer whose every operation is known."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections import Counter

import pytest

import crash_writer
from harness import wait_until
from linux import opened
from test_workloads import GIT_IDENTITY

SOAK_KILLS = 1000
KILLS_PER_SESSION = 25

# The workers share one report, outside the mount, with a line for each step that has returned.
SET_UP = """
    mkdir a b && git init -q --template= repo && git -C repo commit -q --allow-empty -m first
    sqlite3 app.db 'PRAGMA journal_mode = {}; CREATE TABLE items (number INTEGER PRIMARY KEY, data)'"""
GIT = """
    cd repo && find .git -name '*.lock' -delete
    while :; do
        echo $SRANDOM >file-$((RANDOM % 5)) && git add -A && git -c maintenance.auto=0 commit -qm next || exit
        echo git
    done"""
SQLITE = """
    yes "INSERT INTO items SELECT count(*), randomblob(3000) FROM items; SELECT 'sqlite$2';" |
        sqlite3 -bail -cmd "PRAGMA synchronous = $1" app.db"""
INSPECT = """
    git -C repo fsck --full --strict --no-dangling && git -C repo rev-list --count HEAD
    sqlite3 app.db 'PRAGMA integrity_check; SELECT count(*), coalesce(max(number) + 1, 0) FROM items'"""


def durable_steps(lines):
    """An fsync covers its own worker's steps, and all that was reported before that worker began it."""
    durable, reported, before_step = Counter(), Counter(), {}
    for worker, *is_durable in map(str.split, lines):
        reported[worker] += 1
        if is_durable:
            durable |= before_step.get(worker, Counter()) | Counter({worker: reported[worker]})
        before_step[worker] = reported.copy()
    return durable


class Session:
    def __init__(self, host, rng):
        self.host, self.rng = host, rng
        host.env.update(GIT_IDENTITY)
        self.mount = host.mount("work", "idmap=none")
        self.mount.sh(SET_UP.format(rng.choice(["WAL", "DELETE"])))
        self.mount.sync()
        self.files, self.counts = self.inspect()

    def inspect(self):
        commits, integrity, rows = self.mount.sh(INSPECT).splitlines()
        count, without_gaps = rows.split("|")
        assert (integrity, count) == ("ok", without_gaps)
        top = self.mount.path
        files = {str(path.relative_to(top)): path.read_bytes() for path in top.glob("[ab]/*")}
        return files, {"git": int(commits), "sqlite": int(count)}

    def work_until_killed(self, seed, fsync_share):
        report = self.host.home / "report"
        report.write_bytes(b"")
        commands = [
            [sys.executable, "-I", "-S", crash_writer.__file__, seed, fsync_share, *self.files],
            ["bash", "-c", GIT],
            ["bash", "-c", SQLITE, "-", *self.rng.choice([("EXTRA", " durable"), ("OFF", "")])],
        ]
        with report.open("ab") as output:
            options = {"cwd": self.mount.path, "stdout": output, "stderr": subprocess.DEVNULL}
            workers = [self.host.start(*command, **options) for command in commands]
        # So that a slow machine tests as much as a fast one.
        awaited = self.rng.choice([b"files", b"files", b"sqlite", b"git"])
        wait_until(lambda: awaited in report.read_bytes(), f"a step of {awaited}", every_s=0.005)
        time.sleep(self.rng.uniform(0, 0.05))
        assert [worker.poll() for worker in workers] == [None] * 3
        self.mount.daemon.kill()
        for worker in workers:
            worker.wait()
        return report.read_text().splitlines()

    def kill_a_mount_as_it_recovers(self, options):
        command = ["mount.agentfs", "work", self.mount.path, "-o", f"{options},foreground"]
        process = self.host.start(*command, stderr=subprocess.DEVNULL)
        time.sleep(self.rng.uniform(0, 0.06))
        process.kill()
        process.wait()

    def crash(self, lose_host):
        seed, fsync_share = str(self.rng.random()), self.rng.choice([0, 0.02, 0.2])
        lines = self.work_until_killed(seed, fsync_share)
        returned = Counter(line.split()[0] for line in lines)
        options = "idmap=none,takeover" if lose_host else "idmap=none"
        if lose_host:
            shutil.rmtree(self.host.state)
            shutil.rmtree(self.host.cache)
        if self.rng.random() < 0.3:
            self.kill_a_mount_as_it_recovers(options)
        self.mount.start("mount.agentfs", "work", self.mount.path, "-o", options)
        assert "not saved" not in self.mount.message

        # Each worker may have had one more step under way.
        least = durable_steps(lines) if lose_host else returned
        files, counts = self.inspect()
        for worker, count in counts.items():
            assert least[worker] <= count - self.counts[worker] <= returned[worker] + 1, worker
        operations = crash_writer.operations(seed, list(self.files), fsync_share)
        for operation in itertools.islice(operations, least["files"]):
            crash_writer.model(self.files, *operation)
        for operation in itertools.islice(operations, returned["files"] + 1 - least["files"]):
            if self.files != files:
                crash_writer.model(self.files, *operation)
        is_same = self.files == files  # pytest would try to show the difference
        assert is_same, f"no tree from step {least['files']} to {returned['files'] + 1} matches"
        self.counts = counts
        # SQLite's own recovery, in inspect(), is where the next round starts from.
        with opened(self.mount.path, os.O_RDONLY) as fd:
            os.fsync(fd)


def sessions():
    stores = ["s3_store", "local_store"]
    yield from (pytest.param(store, 8, id=store) for store in stores)
    marks = [pytest.mark.soak, pytest.mark.timeout(600)]
    for number in range(SOAK_KILLS // KILLS_PER_SESSION):
        yield pytest.param(stores[number % 2], KILLS_PER_SESSION, id=f"soak-{number}", marks=marks)


@pytest.mark.parametrize(("store", "kills"), list(sessions()))
def test_kill_9_under_real_work(request, rig, rng, store, kills):
    session = Session(rig.host(request.getfixturevalue(store)), rng)
    for number in range(kills):
        session.crash(lose_host=number % 3 == 2)
    session.mount.assert_survives_remount()
