"""Snapshots, the log, forks and rollback, with and without a mount."""

import errno
import mmap
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import trees
from linux import MIB, opened

FILL = """
mkdir -p src/deep empty
for i in $(seq 600); do echo "file $i" > src/deep/file-$i; done
echo same > same; echo old > edited; echo gone > deleted; echo moved > before
ln edited alias; ln -s same link
"""
CHANGE = """
echo a longer text > edited; rm deleted; mv before after; echo new > added
rm -r src/deep; rmdir empty; mkdir fresh; echo x > fresh/x; chmod 600 same; ln -sfn added link
"""


def commits(host, session="work"):
    return host.json("log", session)["commits"]


@pytest.mark.parametrize("mounted", [True, False], ids=["mounted", "unmounted"])
def test_rollback_restores_a_snapshot_and_can_be_undone(host, mount, mounted):
    def roll_back(ref):
        if not mounted:
            mount.umount()
        result = host.json("rollback", ref)
        if not mounted:
            mount.start()
        return result

    mount.sh(FILL)
    host.run("agentfs", "snapshot", "work", "good")
    good = trees.snapshot(mount.path)
    mount.sh(CHANGE)
    changed = trees.snapshot(mount.path)
    assert not (mount.path / "deleted").exists()  # the kernel now remembers that

    previous = roll_back("work@good")["previous_commit"]
    trees.assert_same(trees.snapshot(mount.path), good, "after the rollback")
    assert not (mount.path / "added").exists()

    mount.sh("echo later > later")
    assert (mount.path / "later").stat().st_ino > max(entry["ino"] for entry in changed.values())
    roll_back(f"work@{previous}")
    trees.assert_same(trees.snapshot(mount.path), changed, "after undoing it")
    mount.assert_survives_remount()


def test_rollback_cuts_off_handles_of_changed_files_only(host, mount):
    mount.sh(FILL)
    host.run("agentfs", "snapshot", "work", "good")
    mount.sh(CHANGE)
    with (
        opened(mount.path / "edited", os.O_RDWR) as edited,
        opened(mount.path / "same", os.O_RDWR) as same,
        mmap.mmap(edited, 0) as mapping,
    ):
        number = os.fstat(edited).st_ino
        mapping[:1] = b"M"
        previous = host.json("rollback", "work@good")["previous_commit"]
        for call in (lambda: os.pwrite(edited, b"late", 0), lambda: os.pread(edited, 4, 0)):
            with pytest.raises(OSError, match="Stale") as raised:
                call()
            assert raised.value.errno == errno.ESTALE
        assert os.pread(same, 5, 0) == b"same\n"
    assert (mount.path / "alias").read_text() == (mount.path / "edited").read_text() == "old\n"
    assert (mount.path / "edited").stat().st_ino == number
    assert (host.mount(f"work@{previous}").path / "edited").read_text() == "M longer text\n"


def test_rollbacks_race_with_a_writer(host, mount):
    mount.sh(FILL)
    host.run("agentfs", "snapshot", "work", "good")
    stop = host.home / "stop"
    loop = f"until [ -e {stop} ]; do mkdir -p d/$RANDOM || :; echo $RANDOM >> edited || :; done 2>&1"
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(mount.sh, loop)
        for _ in range(10):
            host.run("agentfs", "rollback", "work@good")
        stop.touch()
        writer.result()
    mount.assert_survives_remount()


def test_work_after_a_rollback_survives_a_crash(host, mount):
    mount.sh(FILL)
    host.run("agentfs", "snapshot", "work", "good")
    mount.sh(CHANGE)
    host.run("agentfs", "rollback", "work@good")
    mount.sh("echo more >> edited")
    before = trees.snapshot(mount.path)
    mount.daemon.kill()
    mount.start()
    trees.assert_same(trees.snapshot(mount.path), before, "after the crash")


def test_snapshots_outlive_the_automatic_history(host, mount):
    mount.sh("echo first > file")
    named = host.json("snapshot", "work", "first")["commit"]
    mount.sh("echo second > file; sync file")
    passing = commits(host)[0]["commit"]
    mount.sh("for i in $(seq 40); do echo $i > file; sync file; done")

    log = commits(host)
    assert [commit["commit"] for commit in log if commit["snapshots"] == ["first"]] == [named]
    assert len(log) <= 20
    assert (host.mount("work@first").path / "file").read_text() == "first\n"
    assert (host.mount(f"work@{log[1]['commit']}").path / "file").read_text() == "39\n"
    assert "retains no commit" in host.run("agentfs", "rollback", f"work@{passing + 1}", status=1).stderr


def test_snapshot_names(host, mount):
    first = host.json("snapshot", "work", "name")["commit"]
    mount.sh("touch file")
    assert "--force" in host.run("agentfs", "snapshot", "work", "name", status=1).stderr
    assert host.json("snapshot", "work", "name", "--force")["commit"] > first
    assert host.json("snapshot", f"work@{first}", "older")["commit"] == first
    host.run("agentfs", "snapshot", "work", "name", "--delete")
    assert [name for commit in commits(host) for name in commit["snapshots"]] == ["older"]
    for bad in ("12", "a/b", "", "x" * 200):
        assert "cannot name a snapshot" in host.run("agentfs", "snapshot", "work", bad, status=2).stderr
    assert "no session" in host.run("agentfs", "snapshot", "other", "name", status=1).stderr
    assert [session["id"] for session in host.json("ls")["sessions"]] == ["work"]


def test_forks_start_with_unsynced_files_and_go_their_own_ways(host, mount):
    mount.sh(FILL)
    template = trees.snapshot(mount.path)
    assert host.json("fork", "work", "a", "b")["forks"] == ["a", "b"]
    a, b = host.mount("a"), host.mount("b")
    a.sh(CHANGE)
    mount.sh("rm -r src")
    trees.assert_same(trees.snapshot(b.path), template, "in the other fork")
    a.sync()
    trees.assert_same(trees.snapshot(a.from_another_host().path), trees.snapshot(a.path), "on another host")
    trees.assert_same(trees.snapshot(host.mount("a@base").path), template, "in the fork's base")
    assert host.json("log", "a")["forked_from"].startswith("work@")


def test_a_fork_has_what_a_dead_mount_had_not_saved(host, mount):
    mount.sh("echo unsaved > file")
    mount.daemon.kill()
    host.run("agentfs", "fork", "work", "copy")
    assert (host.mount("copy").path / "file").read_text() == "unsaved\n"


def test_fork_never_replaces_a_session(host, mount):
    taken = host.mount("taken")
    taken.sh("echo mine > file")
    result = host.run("agentfs", "fork", "work", "taken", "free", status=1)
    assert "taken already exists" in result.stderr
    assert "forked free" in result.stdout
    assert (host.mount("taken", "ro").path / "file").read_text() == "mine\n"
    assert "named twice" in host.run("agentfs", "fork", "work", "x", "x", status=2).stderr


def test_forks_are_cheap_and_share_the_hosts_cache(proxied_host, proxy, rng):
    host, content = proxied_host, rng.randbytes(3 * MIB)
    template = host.mount("template")
    template.sh(FILL)
    (template.path / "large").write_bytes(content)
    template.umount()
    shutil.rmtree(host.cache)

    proxy.take_traffic()
    host.run("agentfs", "fork", "template", "fork-0")
    assert len(proxy.take_traffic()) <= 15

    host.run("agentfs", "fork", "template", "fork-1", "fork-2")
    downloads = []
    for number in range(3):
        fork = host.mount(f"fork-{number}")
        trees.snapshot(fork.path)
        assert (fork.path / "large").read_bytes() == content
        fork.umount()
        downloads.append(sum("/packs/" in request.key for request in proxy.take_traffic()))
    assert downloads[0] > 0
    assert downloads[1:] == [0, 0]
