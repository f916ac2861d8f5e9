"""`agentfs sweep`. test_store_servers.py takes a session through its life on SeaweedFS too."""

import json
import os
import time
from pathlib import Path

import pytest

import sweeping
from harness import Minio, Status
from rig import make_directory
from sweeping import NOW, actions, create, let_a_second_pass, sessions, sweep

DAY_S = 86400
DENIED = Status(403, "AccessDenied")


def store_of(host):
    return Path(host.env["AGENTFS_STORE"])


def bucket_of(host):
    return host.env["AGENTFS_STORE"].split("/")[2]


def age(host, days, pattern="**/*"):
    """Makes objects of a local store older."""
    for path in store_of(host).glob(pattern):
        then = path.stat().st_mtime - days * DAY_S
        os.utime(path, (then, then))


def objects(host, folder=""):
    top = store_of(host)
    return {str(p.relative_to(top)): p.stat().st_mtime_ns for p in (top / folder).rglob("*") if p.is_file()}


@pytest.fixture
def own_minio(scratch):
    """MinIO lists the open uploads of all its buckets together, so other tests' would be counted."""
    with Minio(make_directory(scratch, "minio")) as server:
        yield server


def test_a_whole_life_on_minio(own_minio, rig):
    minio = own_minio
    bucket = minio.new_bucket()
    host = rig.host(minio.environment() | {"AGENTFS_STORE": f"s3://{bucket}"})
    sweeping.check_whole_life(host, minio, bucket, "REDUCED_REDUNDANCY")
    sweeping.check_abandoned_uploads(host, minio, bucket)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--tier-class", "glacier"], "needs a restore"),
        (["--override", "a*:tier_class=DEEP_ARCHIVE"], "needs a restore"),
        (["--tier-class", "A\r\nX-Header: 1"], "not a storage class"),
        (["--expire-after", "7"], "not a duration"),
        (["--override", "a,b:expire_after=never"], "not a pattern"),
        (["--override", "a:region=x"], "for some sessions only"),
        (["--shard", "0/2"], "from 1 to N"),
        (["--jobs", "0"], "from 1 to"),
        ([], "no store is set"),
    ],
)
def test_refusals(rig, options, cause):
    assert cause in rig.host({}).run("agentfs", "sweep", *options, status=2).stderr


def test_the_default_policy_and_a_dry_run(host):
    create(host, "old")
    age(host, 0.2)
    create(host, "idle")
    age(host, 6.9)
    create(host, "new")
    before = objects(host)
    planned = sweep(host, "--dry-run")
    table = host.run("agentfs", "sweep", "--dry-run").stdout
    assert "3 seen, 1 expired, 1 tidied" in table
    assert objects(host) == before

    done = sweep(host)
    assert actions(done) == actions(planned) == {"old": "expired", "idle": "tidied"}
    assert done["deleted"] == planned["deleted"]
    assert sessions(host) == ["idle", "new"]
    assert not actions(sweep(host))


def test_overrides_from_a_file_and_from_options(host):
    create(host, "ci-1", "ci-keep", "ci-spared", "other")
    age(host, 0.5)
    file = host.home / "agentfs.conf"
    file.write_text(
        "\ufeffExpire-After = 1h\r\n\r\n[Sessions  *-keep ]\r\nexpire_after = Never\r\n"
        "[sessions ci-*]\r\nexpire_after = 2h\r\n"
    )
    host.env["AGENTFS_CONFIG"] = file
    report = sweep(host, "--expire-after", "30d", "--override", "ci-sp?red:expire_after=1d")
    assert actions(report) == {"ci-1": "expired"}
    assert actions(sweep(host, "--dry-run")) == {"ci-spared": "expired", "other": "expired"}


def test_shards_and_max_delete(host):
    ids = [f"s{i}" for i in range(6)]
    create(host, *ids)
    age(host, 8)
    parts = [actions(sweep(host, "--dry-run", "--shard", f"{i}/2")) for i in (1, 2)]
    assert all(parts)
    assert sorted([*parts[0], *parts[1]]) == ids
    counts = sweep(host, "--max-delete", "2", status=1)["counts"]
    assert (counts["expired"], counts["deferred"], len(sessions(host))) == (2, 4, 4)
    assert sweep(host, "--max-delete", "4", "--jobs", "1")["counts"]["expired"] == 4


def test_other_plain_objects_go_only_on_request(host):
    def put(*keys):
        for key in keys:
            (store_of(host) / key).parent.mkdir(parents=True, exist_ok=True)
            (store_of(host) / key).write_text("text")
        return set(keys)

    create(host, "session")
    doomed = put("session/late", "stranger/file")
    spared = put(
        "session/output/a", "stranger/output/a", "busy/old", "nested/_agentfs/x", "nested/a/output/b"
    )
    age(host, 8)
    spared |= put("busy/new")
    assert actions(sweep(host)) == {"session": "expired"}
    assert doomed <= objects(host).keys()
    assert sweep(host, "--include-plain", "--max-delete", "0", status=1)["counts"]["deferred"] == 2
    assert sweep(host, "--include-plain")["plain_deleted"]["objects"] == 2
    assert {key for key in objects(host) if not key.startswith("_agentfs/")} == spared


@pytest.mark.parametrize("options", [[], ["--include-plain"]])
def test_a_store_inside_a_session_keeps_its_objects(host, options):
    inner = {"team/a/1/output/result", "team/a/_agentfs/live/1", "team/a/z/input"}
    for key in (*inner, "team/a-input"):
        (store_of(host) / key).parent.mkdir(parents=True, exist_ok=True)
        (store_of(host) / key).write_text("text")
    host.mount("team").umount()
    assert actions(sweep(host, *NOW, *options)) == {"team": "expired"}
    assert objects(host, "team").keys() == inner


def test_output_that_cannot_be_published_does_not_hold_up_later_sweeps(host):
    mount = host.mount("a-stuck")
    mount.sh(r"mkdir output; echo result > output/$'odd\tname'")
    host.run("agentfs", "umount", mount.path, status=1)
    mount.daemon.wait()
    create(host, "b")
    age(host, 8)
    assert "stays packed" in sweep(host, "--max-delete", "1", status=1)["warnings"][0]
    before = objects(host, "_agentfs/sessions/a-stuck")
    assert actions(sweep(host, "--max-delete", "1")) == {"b": "expired"}
    assert objects(host, "_agentfs/sessions/a-stuck") == before

    age(host, 8)
    assert "stays packed" in sweep(host)["warnings"][0]
    assert host.mount("a-stuck", "ro").sh("cat output/*") == "result\n"


def test_a_chain_of_forks_is_freed_by_the_sweep_that_expires_the_last(host):
    create(host, "a", size=300_000)
    host.run("agentfs", "fork", "a", "b")
    host.run("agentfs", "fork", "b", "c")
    age(host, 8)
    assert sweep(host, "--override", "c:expire_after=never")["counts"]["pinned"] == 2
    host.run("agentfs", "fsck", "--data", "c")
    assert not actions(sweep(host, "--expire-after", "never"))
    assert sweep(host)["counts"]["pinned"] == 0
    assert all("/log/" in key for key in objects(host))
    assert sum((store_of(host) / key).stat().st_size for key in objects(host)) < 5000


def test_a_thorough_sweep_frees_a_late_upload_and_spares_what_is_reachable(host):
    create(host, "gone", "parent", "unlisted", size=300_000)
    late = {key: (store_of(host) / key).read_bytes() for key in objects(host, "_agentfs/sessions/gone")}
    host.run("agentfs", "fork", "parent", "child")
    for session in ("gone", "parent"):
        host.run("agentfs", "rm", session)
    for key in objects(host, "_agentfs/sessions/gone"):
        late.pop(key, None)
    assert late
    for key, body in late.items():
        (store_of(host) / key).parent.mkdir(exist_ok=True)
        (store_of(host) / key).write_bytes(body)
    age(host, 8)
    for key in [*objects(host, "_agentfs/live"), *objects(host, "_agentfs/marks")]:
        (store_of(host) / key).unlink()

    before = objects(host)
    assert not actions(sweep(host))
    planned = sweep(host, "--thorough", "--dry-run")
    assert objects(host) == before
    done = sweep(host, "--thorough")
    assert actions(done) == {
        "gone": "cleared",
        "parent": "cleared",
        "child": "skipped",
        "unlisted": "skipped",
    }
    assert done["deleted"] == planned["deleted"]
    assert before.keys() - objects(host).keys() == late.keys()
    assert sessions(host) == ["child", "unlisted"]
    for session in sessions(host):
        host.run("agentfs", "fsck", "--data", session)
    assert "gone" not in actions(sweep(host, "--thorough"))


def test_a_damaged_session_does_not_stop_the_others(host):
    create(host, "a", "damaged", "z")
    for key in objects(host, "_agentfs/sessions/damaged/log"):
        (store_of(host) / key).write_text("rubbish")
    age(host, 8)
    before = objects(host, "_agentfs/sessions/damaged")
    result = host.run("agentfs", "sweep", "--jobs", "1", status=1)
    assert "agentfs: damaged: " in result.stderr
    assert sessions(host) == ["damaged"]
    assert objects(host, "_agentfs/sessions/damaged") == before


def test_marks_are_matched_to_their_sessions_across_windows(host):
    """Only the listings are made up, so any session that the sweep looks at is reported."""
    ids = ["a", *(f"a-{i}" for i in range(10_500)), "a.b", "a.tiered", "b"]
    live, marks = store_of(host) / "_agentfs/live", store_of(host) / "_agentfs/marks"
    then = time.time() - 8 * DAY_S
    for folder, suffixes in ((live, [""]), (marks, [".kept", ".trimmed"])):
        folder.mkdir(parents=True)
        first = folder / "first"
        first.touch()
        os.utime(first, (then, then))
        for name in (session + suffix for session in ids for suffix in suffixes):
            os.link(first, folder / name)
        first.unlink()
        then += DAY_S
    (marks / "a-9999.kept").unlink()
    (marks / "a-gone.tiered").touch()
    report = sweep(host)
    assert (report["counts"]["seen"], list(actions(report))) == (len(ids), ["a-9999"])
    assert not (marks / "a-gone.tiered").exists()


def test_a_refused_class_is_one_warning_and_expiry_goes_on(rig, s3_store):
    host = rig.host(s3_store)
    create(host, "a", "b", "old", size=2 << 20)
    let_a_second_pass()
    options = ("--tier-after", "0", "--override", "old:expire_after=0")
    result = host.run("agentfs", "sweep", *options)
    assert result.stderr.count("refuses the class STANDARD_IA") == len(result.stderr.splitlines()) == 1
    assert sessions(host) == ["a", "b"]
    assert sweep(host, *options, "--tier-class", "reduced_redundancy")["counts"]["tiered"] == 2


def test_both_prices_and_skipping_what_would_not_pay(rig, s3_store):
    host = rig.host(s3_store)
    create(host, "large", size=4 << 20)
    let_a_second_pass()
    options = ("--dry-run", "--tier-after", "0")
    report = sweep(host, *options)
    gib = report["tiered"]["bytes"] / 2**30
    assert report["tiering"]["untiered_usd"] == pytest.approx(gib * 0.023 * 7 / 30)
    moves = report["tiered"]["objects"] * 0.00001
    assert report["tiering"]["tiered_usd"] == pytest.approx(gib * 0.0125 + moves, rel=0.001)

    options += ("--tier-when", "cheaper")
    report = sweep(host, *options)
    assert (report["tiered"]["bytes"], report["counts"]["would_not_pay"]) == (0, 1)
    assert sweep(host, *options, "--expire-after", "17d")["tiered"]["bytes"] == 0  # less than the move's fee
    prices = sweep(host, *options, "--expire-after", "90d")["tiering"]
    assert 0 < prices["tiered_usd"] < prices["untiered_usd"]


def test_failed_listings_and_deletions_that_were_cut_short(proxied_host, proxy, minio):
    host, bucket = proxied_host, bucket_of(proxied_host)
    create(host, "a", "b", size=300_000)
    let_a_second_pass()
    before = minio.client.list(bucket)
    for folder in ("live", "marks"):
        with proxy.inject_if(DENIED, lambda r, f=folder: f in r.query and "max-keys=1000" in r.query):
            assert "stopped early" in sweep(host, *NOW, status=1)["error"]
        assert minio.client.list(bucket) == before

    with proxy.inject_if(DENIED, lambda r: r.method in ("DELETE", "POST")):
        assert actions(sweep(host, *NOW, status=1)) == {"a": "failed", "b": "failed"}
    assert actions(sweep(host)) == {"a": "cleared", "b": "cleared"}
    assert all("/log/" in key for key in minio.client.list(bucket))
    proxy.take_traffic()
    assert sum(sweep(host)["requests"].values()) == len(proxy.take_traffic()) <= 6


def test_two_sweepers_at_once(proxied_host, proxy, minio):
    host = proxied_host
    create(host, "parent", size=300_000)
    host.run("agentfs", "fork", "parent", "survivor", *(f"fork-{i}" for i in range(8)))
    let_a_second_pass()
    proxy.delay_s = 0.01
    options = (*NOW, "--override", "survivor:expire_after=never")
    sweepers = [host.start("agentfs", "sweep", "--json", *options) for _ in range(2)]
    reports = [json.loads(sweeper.communicate()[0]) for sweeper in sweepers]
    assert [report["error"] for report in reports] == [None, None]
    sweep(host, *options)
    assert sessions(host) == ["survivor"]
    host.run("agentfs", "fsck", "--data", "survivor")
    assert len(minio.client.list(bucket_of(host), "prefix/_agentfs/sessions/parent/pins/")) == 1
