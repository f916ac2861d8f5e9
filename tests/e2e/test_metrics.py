"""agentfs metrics and the example alerts, as Prometheus's own checker sees them."""

import http.client
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Status, free_port
from rig import make_directory

FAILURE, USAGE = 1, 2
TOP = Path(__file__).parents[2]
RULES = TOP / "packaging/prometheus"


def promtool(*arguments, text=""):
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


class Metrics:
    def __init__(self, text):
        promtool("check", "metrics", text=text)
        samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
        assert len(dict(samples)) == len(samples), "a series is repeated"
        self.samples = [
            (series.split("{")[0], dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', series)), float(value))
            for series, value in samples
        ]
        manual = (TOP / "docs/monitoring.md").read_text()
        for name in re.findall(r"^# TYPE (\w+)", text, re.MULTILINE):
            assert f"`{name}`" in manual

    def all(self, name, **wanted):
        wanted = {label: str(value) for label, value in wanted.items()}
        return [
            value
            for found, labels, value in self.samples
            if found == f"agentfs_{name}" and wanted.items() <= labels.items()
        ]

    def one(self, name, **wanted):
        (value,) = self.all(name, **wanted)
        return value


def scrape(host):
    return Metrics(host.run("agentfs", "metrics").stdout)


def scrape_mount(mount):
    metrics = scrape(mount.host)
    return lambda name, **labels: metrics.one(f"mount_{name}", mount_point=mount.path, **labels)


def test_requests_are_those_that_the_store_saw(proxied_host, proxy):
    mount = proxied_host.mount()
    mount.sh("head -c 300000 /dev/urandom > file")
    mount.umount()
    proxy.take_traffic()
    mount.start()
    mount.sh("cat file > /dev/null; echo more > other")
    with proxy.inject(Status(503), count=1):
        mount.sync()
    value = scrape_mount(mount)
    stats = proxied_host.json("stats", mount.path)
    for verb, count in stats["requests"].items():
        assert value("requests_total", verb=verb) == count
        assert value("request_duration_seconds_count", verb=verb) == count
        assert value("request_duration_seconds_bucket", verb=verb, le="+Inf") == count
    assert sum(stats["requests"].values()) == len(proxy.traffic())
    assert value("request_duration_seconds_sum", verb="put") > 0
    assert value("retries_total") == 1
    assert value("cache_hits_total") == stats["cache_hits"] > 0
    assert value("unsaved_bytes") == value("unsaved_age_seconds") == value("failing") == 0


def test_unsaved_work_is_followed_through_a_kill_with_no_request(proxied_host, proxy):
    mount = proxied_host.mount()
    with proxy.refusing():
        mount.sh("head -c 50000 /dev/urandom > file")
        value = scrape_mount(mount)
        assert value("unsaved_bytes") >= 50000
        assert value("unsaved_age_seconds") > 0
        assert scrape(proxied_host).one("abandoned_items", kind="journal") == 0
        mount.daemon.kill()
    proxy.take_traffic()
    metrics = scrape(proxied_host)
    assert not proxy.traffic()
    assert metrics.one("mount_state", mount_point=mount.path, state="dead") == 1
    assert metrics.one("abandoned_bytes", kind="journal") >= 50000
    assert metrics.one("abandoned_age_seconds", kind="journal") > 0
    proxied_host.run("agentfs", "drain")
    assert scrape(proxied_host).one("abandoned_items", kind="journal") == 0


def test_a_shared_mount(rig, s3_store, minio):
    bucket = s3_store["AGENTFS_STORE"].split("/")[2]
    minio.client.put(bucket, "data/input", b"text")
    mount = rig.host(s3_store).mount(f"s3://{bucket}/data")
    mount.sh("cat input > output")
    value = scrape_mount(mount)
    assert value("cache_misses_total") == 1
    assert value("uploads_total") == mount.host.json("stats", mount.path)["uploads"] > 0
    assert value("requests_total", verb="put") > value("uploads_total"), "the lock's requests count too"
    writer = mount.host.start(
        "python3",
        "-c",
        f"f = open('{mount.path}/held', 'wb', 0); f.write(b'abc'); print(flush=True); input()",
        stdin=subprocess.PIPE,
    )
    writer.stdout.readline()
    value = scrape_mount(mount)
    assert value("unsaved_bytes") == 3
    assert value("unsaved_age_seconds") > 0
    writer.communicate("\n")
    assert scrape_mount(mount)("unsaved_age_seconds") == 0


def test_a_sandbox(host):
    box = host.sandbox("box", "--memory", "256Mi")
    box.sh("true")
    metrics = scrape(host)
    assert metrics.one("sandboxes") == metrics.one("sandbox_state", sandbox="box", state="running") == 1
    assert metrics.one("sandbox_commands_total", sandbox="box") == 1
    assert 0 < metrics.one("sandbox_memory_bytes") < metrics.one("sandbox_memory_limit_bytes") == 256 << 20
    assert metrics.one("sandbox_pids") >= 1
    assert metrics.one("mount_state", session="box", store=box.description["store"], state="mounted") == 1


def test_a_failed_sweep_keeps_the_time_of_the_last_success(proxied_host, proxy):
    host = proxied_host
    host.mount().umount()
    host.run("agentfs", "sweep", "--dry-run")
    assert scrape(host).all("sweep_ok") == []
    host.run("agentfs", "sweep")
    good = scrape(host)
    assert good.one("sweep_ok", shard="1/1") == good.one("sweep_sessions", result="seen") == 1
    with proxy.inject(Status(403, "AccessDenied")):
        host.run("agentfs", "sweep", status=FAILURE)
    bad = scrape(host)
    assert bad.one("sweep_ok") == 0
    succeeded = bad.one("sweep_last_success_timestamp_seconds")
    assert good.one("sweep_last_run_timestamp_seconds") == succeeded
    assert bad.one("sweep_last_run_timestamp_seconds") > succeeded
    (record,) = host.state.glob("agentfs/sweeps/*")
    record.write_text("{")
    assert scrape(host).all("sweep_ok") == []


def test_another_state_directory_is_left_out(rig, local_store, mount):
    assert scrape(mount.host).one("mounts") == 1
    assert scrape(rig.host(local_store)).one("mounts") == 0


def test_label_values_stay_text(rig, host):
    path = make_directory(rig.directory, os.fsdecode(b'a"} 1\nup{x="\\\x1b\xff'))
    mount = host.mount_with(path, "mount.agentfs", "odd", path)
    metrics = scrape(host)
    (label,) = {labels["mount_point"] for _, labels, _ in metrics.samples if labels.get("session") == "odd"}
    assert r"a\"} 1\\x0aup{x=\"\\\\x1b" in label
    assert all(name.startswith("agentfs_") for name, _, _ in metrics.samples)
    mount.umount()


def test_the_textfile_is_replaced_whole_and_readable(host):
    path = host.home / "agentfs.prom"
    path.write_text("old")
    with path.open() as reader:
        host.run("agentfs", "metrics", "--output", path, umask=0o077)
        assert reader.read() == "old"
    assert Metrics(path.read_text()).one("sandboxes") == 0
    assert path.stat().st_mode & 0o777 == 0o644
    assert list(host.home.glob("agentfs.prom*")) == [path]
    missing = host.home / "no/such.prom"
    assert str(missing) in host.run("agentfs", "metrics", "--output", missing, status=FAILURE).stderr
    link = host.home / "link"
    link.symlink_to(path)
    assert "not a regular file" in host.run("agentfs", "metrics", "--output", link, status=USAGE).stderr


def test_serving(mount):
    port = free_port()
    server = mount.host.start("agentfs", "metrics", "--listen", f"127.0.0.1:{port}", stderr=subprocess.PIPE)
    assert "listening on" in server.stderr.readline()
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    client.request("GET", "/metrics")
    reply = client.getresponse()
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert Metrics(reply.read().decode()).one("mount_state", mount_point=mount.path, state="mounted") == 1
    client.request("GET", "/other")
    assert client.getresponse().status == 404
    client.close()
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0


@pytest.mark.parametrize("options", [["--listen", "9477"], ["--listen", "127.0.0.1:9477", "--output", "x"]])
def test_bad_options(host, options):
    assert "--listen" in host.run("agentfs", "metrics", *options, status=USAGE).stderr


def test_the_example_alerts():
    promtool("check", "rules", RULES / "alerts.yml")
    promtool("test", "rules", RULES / "alerts_test.yml")
    manual = (TOP / "docs/monitoring.md").read_text()
    for name in re.findall(r"\bagentfs_\w+", (RULES / "alerts.yml").read_text()):
        assert f"`{name.removesuffix('_bucket')}`" in manual
