"""Two hosts want one session. One wins, and the other's unsaved work is kept where it says."""

import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest

import linux
import trees
from harness import Hang, wait_until
from linux import MIB, outcome
from test_outages import fsync, stats
from test_saving import assert_store_has, worked_on


@pytest.fixture
def other(rig, s3_store):
    """A second host, which reaches the bucket without the proxy."""
    return rig.host(s3_store)


def tree_of(host, session):
    reader = host.mount(session, "ro")
    tree = trees.snapshot(reader.path)
    reader.umount()
    return tree


def fork_named_in(message):
    return re.search(r"what was not saved is in session ([\w.-]*\w)", message)[1]


def with_unsaved_work(host, proxy, rng, *options):
    """A mount that has not been able to save its last changes, its tree, and the fault that stops it."""
    mount = host.mount("work", *options)
    (mount.path / "saved").write_bytes(b"both have this")
    mount.sync()
    fault = proxy.inject(Hang(), method="PUT", key="/log/")
    (mount.path / "large").write_bytes(rng.randbytes(5 * MIB))
    return mount, worked_on(mount), fault


@pytest.mark.parametrize("moment", ["idle", "committing"])
def test_a_stopped_writer_that_is_taken_over_and_resumed(proxied_host, proxy, other, rng, moment):
    loser, tree, fault = with_unsaved_work(proxied_host, proxy, rng)
    if moment == "committing":
        proxied_host.start("agentfs", "sync", loser.path)
        wait_until(lambda: fault.hits, "a commit to leave")
        (loser.path / "behind the commit").write_bytes(b"too")
        tree = trees.snapshot(loser.path)
    os.kill(loser.daemon.pid, signal.SIGSTOP)
    try:
        fault.lift()
        winner = other.mount("work", "takeover")
        assert os.listdir(winner.path) == ["saved"]
        (winner.path / "saved").write_bytes(b"the winner's")
        winner.sync()
        won, commit = trees.snapshot(winner.path), stats(winner)["commit"]
    finally:
        os.kill(loser.daemon.pid, signal.SIGCONT)

    assert outcome(fsync, loser.path / "large") == "EIO"
    assert outcome((loser.path / "later").write_bytes, b"refused") == "EROFS"
    fork = fork_named_in(proxied_host.run("agentfs", "sync", loser.path, status=1).stderr)
    trees.assert_same(tree_of(other, fork), tree, "in the fork")
    trees.assert_same(trees.snapshot(loser.path), tree, "in the displaced mount")
    assert fork_named_in(proxied_host.run("agentfs", "umount", loser.path, status=1).stderr) == fork
    assert loser.daemon.wait() == 32

    reader = winner.from_another_host()
    assert stats(reader)["commit"] == commit
    trees.assert_same(trees.snapshot(reader.path), won, "in the session")
    # The loser has neither freed the winner's lease nor kept a journal.
    assert f"process {winner.daemon.pid} " in refusal(proxied_host)
    assert not list(proxied_host.state.rglob("*.journal"))
    worked_on(winner)
    winner.assert_survives_remount()
    other.mount(fork).sh("echo the fork is a session like any other >>saved")


def test_a_journal_left_behind_while_another_host_changed_the_session(proxied_host, proxy, other, rng):
    mount, tree, fault = with_unsaved_work(proxied_host, proxy, rng)
    mount.daemon.kill()
    fault.lift()
    winner = other.mount("work", "takeover")
    winner.sh("for n in $(seq 30); do echo $n >saved && sync saved; done")
    won = trees.snapshot(winner.path)
    winner.umount()
    mount.start()
    trees.assert_same(trees.snapshot(mount.path), won, "in the session")
    trees.assert_same(tree_of(other, fork_named_in(mount.message)), tree, "in the fork")
    mount.umount()
    mount.start()
    assert "not saved" not in mount.message


def test_a_journal_is_replayed_if_the_other_host_changed_nothing(proxied_host, proxy, other, rng):
    mount, tree, fault = with_unsaved_work(proxied_host, proxy, rng)
    mount.daemon.kill()
    fault.lift()
    other.mount("work", "takeover").umount()
    mount.start()
    assert "not saved" not in mount.message
    assert_store_has(mount, tree)


def test_a_journal_whose_base_is_gone_becomes_a_local_directory(host, local_store, mount):
    mount.sh("mkdir new && seq 50000 >new/numbers && ln -s numbers new/link")
    numbers = (mount.path / "new/numbers").read_bytes()
    mount.daemon.kill()
    assert list(host.state.rglob("*.journal"))
    shutil.rmtree(Path(local_store["AGENTFS_STORE"]) / "_agentfs")
    mount.start()
    assert os.listdir(mount.path) == []
    rescued = Path(re.search(r"is in the directory (\S+)", mount.message)[1])
    assert (rescued / "files/new/link").read_bytes() == numbers


def refusal(host, *options):
    return host.run("mount.agentfs", "work", host.home / "second", *options, status=32).stderr


def test_a_second_mount_retries_three_times_then_names_the_holder(proxied_host, proxy, other):
    holder = other.mount()
    found = re.search(r"process (\d+) on (\S+), whose lease has (\d+) s left", refusal(proxied_host))
    assert (int(found[1]), found[2]) == (holder.daemon.pid, socket.gethostname())
    assert 60 <= int(found[3]) <= 90
    assert len(proxy.traffic().where("GET", "/live/")) == 1 + 3
    assert not proxy.traffic().where("PUT")


def test_takeover_does_not_displace_a_live_mount_on_the_same_host(host, mount):
    assert "already in use on this host" in refusal(host, "-o", "takeover")
    worked_on(mount)
    mount.assert_survives_remount()


def test_wait_outlasts_the_holder(rig, proxied_host, proxy, other):
    holder = other.mount()
    tree = worked_on(holder)
    path = proxied_host.home / "second"
    waiter = proxied_host.start("mount.agentfs", "work", path, "-o", "wait=1m,foreground")
    wait_until(lambda: len(proxy.traffic().where("GET", "/live/")) > 1 + 3, "more than the usual retries")
    holder.umount()
    wait_until(lambda: path in linux.mounts(), "the second mount")
    trees.assert_same(trees.snapshot(path), tree, "on the host that waited")
    waiter.terminate()
    assert waiter.wait() == 0


def test_a_failed_mount_does_not_take_the_next_writer_for_its_own_dead_one(proxied_host, proxy, other):
    other.mount().umount()
    with proxy.inject(Hang(), method="PUT", key="/log/") as fault:
        first = proxied_host.start("mount.agentfs", "work", proxied_host.home / "first", "-o", "foreground")
        wait_until(lambda: fault.hits, "the opening to leave")
        first.kill()
        first.wait()
    holder = other.mount()
    assert f"process {holder.daemon.pid} " in refusal(proxied_host)


@pytest.mark.soak
@pytest.mark.timeout(300)
def test_a_lease_holds_while_its_writer_lives_and_lapses_after(rig, s3_store, other):
    holder, second = other.mount(), rig.host(s3_store)
    tree = worked_on(holder)
    assert f"process {holder.daemon.pid} " in refusal(second, "-o", "wait=100s")
    holder.daemon.kill()
    trees.assert_same(trees.snapshot(second.mount("work", "wait=95s").path), tree, "after the lease lapsed")
