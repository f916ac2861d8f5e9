"""A store that is down, silent or flaky: nothing is lost, and the same mount recovers by itself."""

import os
import signal
import time
from contextlib import contextmanager

import pytest

import linux
import trees
from harness import Hang, LoseReply, Status, Truncate, wait_until
from linux import KIB, MIB, opened, outcome
from test_saving import assert_store_has, worked_on
from test_workloads import write_package


def stats(mount):
    return mount.host.json("stats", mount.path)


def read_from_daemon(path):
    """Not from the kernel's cache."""
    with opened(path, os.O_RDONLY) as fd:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    return path.read_bytes()


def fsync(path):
    with opened(path, os.O_RDONLY) as fd:
        os.fsync(fd)


def await_blocked(mount, process):
    """Until the daemon has put a request aside, and gets no more of them."""
    seen = [None]

    def is_blocked():
        assert process.poll() is None
        now = stats(mount)
        seen.append(now["fuse_requests"])
        return now["fuse_requests_waited"] and seen[-1] == seen[-2]

    wait_until(is_blocked, f"{process.args} to wait", 60, every_s=0.2)


def await_drained(mount):
    wait_until(lambda: stats(mount)["unsaved_bytes"] == 0, "the backlog to be saved unasked", every_s=0.1)


@contextmanager
def outage(proxy, kind):
    faults = {"silent": Hang(), "503": Status(), "403": Status(403, "AccessDenied")}
    with proxy.refusing() if kind == "down" else proxy.inject(faults[kind]):
        yield


@pytest.mark.parametrize(
    "seconds", [2, pytest.param(300, marks=[pytest.mark.soak, pytest.mark.timeout(900)])]
)
def test_an_outage_during_npm_ci(proxied_host, proxy, rng, seconds):
    home = proxied_host.home
    sums = {f"package-{n}": write_package(home, f"package-{n}", rng) for n in range(8)}
    (home / ".npmrc").write_text("offline=true\naudit=false\nfund=false\nupdate-notifier=false\n")
    # Too little staging for npm to finish before the store is back.
    mount = proxied_host.mount("work", "staging_size=64Ki", *(["deadline=1s"] if seconds < 60 else []))
    mount.sh("echo {} >package.json && npm install --package-lock-only ~/*.tgz")
    lock = (mount.path / "package-lock.json").read_bytes()
    mount.sync()
    with proxy.refusing():
        npm = proxied_host.start("npm", "ci", cwd=mount.path)
        wait_until(lambda: stats(mount)["unsaved_bytes"] >= 64 * KIB, "staging to fill", 60, every_s=0.2)
        for _ in range(seconds):
            time.sleep(1)
            assert read_from_daemon(mount.path / "package-lock.json") == lock
        assert npm.poll() is None
        assert stats(mount)["last_error"]
    assert npm.wait() == 0
    await_drained(mount)
    assert stats(mount)["last_error"] is None
    assert_store_has(mount, trees.snapshot(mount.path))
    everything = " + ".join(f"require('{name}')" for name in sums)
    assert mount.sh(f'node -p "{everything}"') == f"{sum(sums.values())}\n"


def warm_and_cold(host, rng, *options):
    """A mount with one file in its cache and one not, and their contents."""
    mount = host.mount("work", *options)
    contents = {name: rng.randbytes(MIB) for name in ("warm", "cold")}
    for name, content in contents.items():
        (mount.path / name).mkdir()
        (mount.path / name / "file").write_bytes(content)
        mount.remount_cold()
    (mount.path / "cold/file").stat()
    assert (mount.path / "warm/file").read_bytes() == contents["warm"]
    return mount, contents


@pytest.mark.parametrize("kind", ["down", "silent", "503", "403"])
def test_calls_that_need_the_store_fail_at_the_deadline_and_the_rest_go_on(proxied_host, proxy, rng, kind):
    mount, contents = warm_and_cold(proxied_host, rng, "deadline=500ms")
    with outage(proxy, kind):
        (mount.path / "new").write_bytes(b"kept")
        assert outcome(fsync, mount.path / "new") == "EIO"
        assert "NOT everything" in proxied_host.run("agentfs", "sync", mount.path, status=1).stderr
        assert outcome((mount.path / "cold/file").read_bytes) == "EIO"
        assert read_from_daemon(mount.path / "warm/file") == contents["warm"]
        assert read_from_daemon(mount.path / "new") == b"kept"
    await_drained(mount)
    assert (mount.path / "cold/file").read_bytes() == contents["cold"]
    assert_store_has(mount, trees.snapshot(mount.path))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda n: n.name)
def test_blocked_callers_can_be_killed_and_hold_up_nobody(proxied_host, proxy, rng, number):
    mount, contents = warm_and_cold(proxied_host, rng)
    with outage(proxy, "silent"):
        (mount.path / "new").write_bytes(b"kept")
        for command in ("cat cold/file", "dd if=cold/file iflag=direct bs=4k", "sync new"):
            process = proxied_host.start(*command.split(), cwd=mount.path)
            await_blocked(mount, process)
            assert read_from_daemon(mount.path / "warm/file") == contents["warm"]
            process.send_signal(number)
            assert process.wait(timeout=10) == -number  # the deadline is a minute
    assert (mount.path / "cold/file").read_bytes() == contents["cold"]
    mount.assert_survives_remount()


@pytest.mark.parametrize("fault", [Status(), LoseReply(), Truncate()], ids=["503", "lost", "truncated"])
def test_nobody_notices_30_percent_of_requests_failing(proxied_host, proxy, rng, fault):
    large = rng.randbytes(12 * MIB)
    with proxy.inject(fault, percent=30) as rule:
        mount = proxied_host.mount()
        (mount.path / "large").write_bytes(large)
        mount.sh("for n in $(seq 20); do seq $n 5000 >file-$n && sync file-$n; done")
        mount.assert_survives_remount()
        is_same = (mount.path / "large").read_bytes() == large
        assert is_same
        assert rule.hits >= 10


@pytest.mark.parametrize("unanswered_read_backs", [0, 8])
def test_a_commit_whose_reply_is_lost_is_made_once(proxied_host, proxy, unanswered_read_backs):
    mount = proxied_host.mount("work", "deadline=2s")
    before = stats(mount)["commit"]
    lost = proxy.inject(LoseReply(), method="PUT", key="/log/", count=1)
    proxy.inject(Status(), method="GET", key="/log/", count=unanswered_read_backs)
    (mount.path / "file").touch()
    assert outcome(fsync, mount.path / "file") in ((None, "EIO") if unanswered_read_backs else (None,))
    await_drained(mount)
    after = stats(mount)
    assert (lost.hits, after["commit"], after["displaced"]) == (1, before + 1, False)
    assert_store_has(mount, trees.snapshot(mount.path))


def test_a_daemon_killed_before_it_hears_of_its_commit_does_not_repeat_it(proxied_host, proxy):
    mount = proxied_host.mount()
    with proxy.inject(LoseReply(), method="PUT", key="/log/") as lost:
        tree = worked_on(mount)
        proxied_host.start("sync", mount.path)
        wait_until(lambda: lost.hits >= 2, "the commit to be sent again")
        mount.daemon.kill()
    mount.start()
    assert "not saved" not in mount.message
    assert_store_has(mount, tree)


def test_a_mount_that_fails_in_an_outage_does_not_lock_its_own_host_out(proxied_host, proxy):
    mount = proxied_host.mount()
    tree = worked_on(mount)
    mount.daemon.kill()
    with proxy.inject(Status(403, "AccessDenied"), method="PUT"):
        proxied_host.run("mount.agentfs", "work", mount.path, status=32)
    mount.start()
    assert_store_has(mount, tree)


def test_fsync_local_needs_no_store(proxied_host, proxy):
    mount = proxied_host.mount("work", "fsync=local,deadline=500ms")
    with proxy.refusing():
        tree = worked_on(mount)
        fsync(mount.path / "link")
        assert "NOT everything" in proxied_host.run("agentfs", "sync", mount.path, status=1).stderr
        mount.daemon.kill()
    mount.start()
    assert_store_has(mount, tree)


def test_sigterm_in_an_outage_saves_once_it_is_over(proxied_host, proxy):
    mount = proxied_host.mount("work", "deadline=500ms")
    (log,) = proxied_host.state.rglob("work.log")
    with proxy.refusing():
        tree = worked_on(mount)
        os.kill(mount.daemon.pid, signal.SIGTERM)
        wait_until(lambda: "the daemon keeps trying" in log.read_text(), "the daemon to report the outage")
        assert mount.path not in linux.mounts()
    assert mount.daemon.wait() == 0
    assert_store_has(mount, tree)


def test_two_signals_in_an_outage_leave_the_work_for_the_next_mount(proxied_host, proxy):
    mount = proxied_host.mount("work", "deadline=500ms")
    with proxy.refusing():
        tree = worked_on(mount)
        for number in (signal.SIGTERM, signal.SIGINT):
            os.kill(mount.daemon.pid, number)
        assert mount.daemon.wait() == 32
    mount.start()
    assert_store_has(mount, tree)


def test_an_operation_is_on_its_way_within_five_seconds_though_writes_never_pause(proxied_host, proxy):
    mount = proxied_host.mount()
    (mount.path / "first").write_bytes(b"unasked")
    proxy.take_traffic()
    promised = time.monotonic() + 5
    while not proxy.traffic().where("PUT", "/log/"):
        assert time.monotonic() < promised
        (mount.path / "busy").write_bytes(b"again")
        time.sleep(0.02)
    wait_until(lambda: proxy.traffic().where("PUT", "/log/")[0].status == 200, "the commit to arrive")
    mount.daemon.kill()
    assert (mount.from_another_host().path / "first").read_bytes() == b"unasked"
