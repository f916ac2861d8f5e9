"""agentfs status, drain and fsck."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

import linux
from harness import Status

NO_STORE = {"AGENTFS_STORE": None, "AWS_ENDPOINT_URL": None}


def crash(mount, **files):
    """Kills the daemon while the files are only in its journal."""
    for name, text in files.items():
        (mount.path / name).write_text(text)
    mount.daemon.kill()
    linux.detach(mount.path)


def own_mounts(host):
    mounts = host.json("status")["mounts"]
    return {m["session"]: m for m in mounts if (m["mount_point"] or "").startswith(str(host.rig.directory))}


def report(host, *arguments, **options):
    return json.loads(host.run("agentfs", *arguments, "--json", **options).stdout)


def folder(host, session):
    return Path(host.env["AGENTFS_STORE"], "_agentfs/sessions", session)


def objects(host):
    paths = Path(host.env["AGENTFS_STORE"]).rglob("*")
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}


def damaged_paths(host, *arguments):
    (session,) = report(host, "fsck", *arguments, status=1)["sessions"]
    return {problem["path"] for problem in session["problems"]} - {None}


def test_status_shows_unsaved_data_with_no_request(proxied_host):
    mount = proxied_host.mount()
    requests = proxied_host.json("stats", mount.path)["requests"]
    (mount.path / "file").write_text("x" * 5000)
    seen = own_mounts(proxied_host)["work"]
    assert proxied_host.json("stats", mount.path)["requests"] == requests
    assert (seen["state"], seen["displaced"], seen["last_error"]) == ("mounted", False, None)
    assert seen["unsaved_bytes"] > 5000 and seen["unsaved_age_ms"] >= 0
    assert seen["staging_limit_bytes"] > 0 and seen["staging_disk_free_bytes"] > 0
    assert seen["log"] in proxied_host.run("agentfs", "status").stdout


def test_status_outlasts_stopped_and_dead_daemons(host):
    stopped, dead, _ = (host.mount(name) for name in ("stopped", "dead", "well"))
    (dead.path / "file").write_text("text")
    dead.daemon.kill()
    os.kill(stopped.daemon.pid, signal.SIGSTOP)
    try:
        mounts = own_mounts(host)
    finally:
        os.kill(stopped.daemon.pid, signal.SIGCONT)
    states = {name: mount["state"] for name, mount in mounts.items()}
    assert states == {"stopped": "unresponsive", "dead": "dead", "well": "mounted"}
    assert mounts["stopped"]["pid"] == stopped.daemon.pid
    (journal,) = host.json("status")["journals"]
    assert (journal["session"], journal["store"]) == ("dead", host.env["AGENTFS_STORE"])
    assert journal["unsaved_bytes"] > 0


def test_drain_finds_each_store_and_frees_the_leases(rig, s3_store, local_store):
    host = rig.host(s3_store)
    crash(host.mount("remote"), file="remote")
    crash(host.mount("local", f"store={local_store['AGENTFS_STORE']}"), file="local")
    crash(host.mount("idle"))
    live = host.mount("live")
    secret = s3_store["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in path.read_bytes() for path in host.state.rglob("store"))

    sessions = {s["session"]: s for s in report(host, "drain", env=NO_STORE)["sessions"]}
    assert {name for name, s in sessions.items() if s["commit"]} == {"remote", "local"}
    assert {name for name, s in sessions.items() if s["closed"]} == {"remote", "local", "idle"}
    assert sessions["live"]["mounted"]
    assert host.json("status")["journals"] == []
    assert (rig.host(s3_store).mount("remote").path / "file").read_text() == "remote"
    assert (rig.host(local_store).mount("local").path / "file").read_text() == "local"
    live.sh("echo still mine > file; sync file")
    assert report(host, "fsck", "--data")["ok"]


@pytest.mark.parametrize("other_writer", ["mounted", "changed it"])
def test_drain_leaves_another_writer_alone(rig, host, local_store, other_writer):
    crash(host.mount(), mine="unsaved")
    other = rig.host(local_store).mount("work", "takeover")
    if other_writer == "changed it":
        other.sh("echo theirs > theirs")
        other.umount()
    log = sorted(folder(host, "work").glob("log/*"))
    assert "session work.rescue-1" in host.run("agentfs", "drain").stdout
    assert sorted(folder(host, "work").glob("log/*")) == log
    assert (host.mount("work.rescue-1", "ro").path / "mine").read_text() == "unsaved"
    assert report(host, "fsck")["ok"]

    (pin,) = folder(host, "work").glob("pins/*")
    pin.unlink()
    assert "is missing, so nothing protects" in host.run("agentfs", "fsck", "work.rescue-1", status=1).stdout


def test_drain_fails_while_anything_is_left(host):
    crash(host.mount(), file="text")
    log = folder(host, "work") / "log"
    newest = min(log.iterdir())
    whole = newest.read_bytes()
    newest.write_bytes(b"damaged")
    assert "NOT saved" in host.run("agentfs", "drain", status=1).stdout
    newest.write_bytes(whole)
    assert "saved as commit" in host.run("agentfs", "drain").stdout
    assert "nothing to drain" in host.run("agentfs", "drain").stdout


def test_drain_salvages_work_whose_session_is_gone(host):
    crash(host.mount(), file="text")
    shutil.rmtree(folder(host, "work"))
    (directory,) = report(host, "drain", status=1)["salvaged"]
    assert [path.read_text() for path in Path(directory).rglob("file")] == ["text"]
    assert host.json("status")["salvaged"] == [directory]


def test_fsck_names_the_damaged_files(host, mount, rng):
    (mount.path / "dir").mkdir()
    for name in ("first", "dir/second"):
        earlier = set(folder(host, "work").glob("packs/*"))
        (mount.path / name).write_bytes(rng.randbytes(6 << 20))
        mount.sync()
    mount.umount()
    before = objects(host)
    assert "work: ok" in host.run("agentfs", "fsck", "--data").stdout
    assert objects(host) == before

    pack = max(set(folder(host, "work").glob("packs/*")) - earlier, key=lambda path: path.stat().st_size)
    content = bytearray(pack.read_bytes())
    content[len(content) // 2] ^= 1
    pack.write_bytes(content)
    assert report(host, "fsck")["ok"]
    assert damaged_paths(host, "--data") == {"/dir/second"}
    pack.write_bytes(content[: len(content) // 2])
    assert damaged_paths(host) == {"/dir/second"}
    pack.unlink()
    assert damaged_paths(host, "work") == {"/dir/second"}


def test_fsck_goes_on_past_a_damaged_page(host, mount):
    mount.sh("mkdir dir; cd dir; seq 4000 | xargs touch")
    mount.umount()
    assert report(host, "fsck")["ok"]
    pack = max(folder(host, "work").glob("packs/*"), key=lambda path: path.stat().st_mtime_ns)
    content = bytearray(pack.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    pack.write_bytes(content)
    paths = damaged_paths(host, "--data")
    assert 0 < len(paths) < 4000 and all(path.startswith("/dir/") for path in paths)


def test_fsck_gives_no_verdict_on_pages_that_the_store_refuses(proxied_host, proxy):
    mount = proxied_host.mount()
    mount.sh("seq 1000 | xargs touch")
    mount.umount()
    with proxy.inject(Status(403), method="GET", key="/packs/"):
        done = proxied_host.run("agentfs", "fsck", "--data", status=1)
    assert "/packs/" in done.stderr
    assert not done.stdout


def test_fsck_checks_the_log(host, mount):
    mount.sh("for i in 1 2; do echo $i > file; sync file; done")
    mount.umount()
    *_, commit, opening = sorted(folder(host, "work").glob("log/*"))
    commit.unlink()
    opening.unlink()
    text = host.run("agentfs", "fsck", status=1).stdout
    assert "commit 2 of session work is not in" in text and "lost opening 1" in text
    assert "no session absent" in host.run("agentfs", "fsck", "absent", status=1).stderr
