"""A sandbox's life: creating, changing and ending it."""

import json
import os
import pwd
import re
import signal
from pathlib import Path

import pytest

import linux
from harness import wait_until
from rig import make_directory
from sandboxes import RUNTIMES, Sandbox

MIB = 1 << 20
TICKER = "while :; do echo >> /tmp/ticks; sleep 0.02; done"


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def mounts_anywhere(host):
    """Lines about this host's state directory, in any process's mount table."""
    tables = {linux.outcome(os.readlink, path / "ns/mnt"): path for path in Path("/proc").glob("[0-9]*")}
    texts = [str(linux.outcome((path / "mounts").read_text)) for path in tables.values()]
    return [line for text in texts for line in text.splitlines() if str(host.state) in line]


def assert_nothing_left(host, processes, cgroups):
    wait_until(lambda: not any(map(is_alive, processes)), "the sandbox's processes to end", 30)
    assert not [path for path in cgroups if path.exists()]
    assert not mounts_anywhere(host)
    assert not list(host.state.glob("agentfs/sandboxes/*"))


def listed(host):
    return {one["id"]: one for one in host.json("sandbox", "ls")["sandboxes"]}


def configure(host, text):
    path = host.home / ".config/agentfs/agentfs.conf"
    path.parent.mkdir(parents=True)
    path.write_text(text)


@pytest.fixture
def project(rig):
    directory = make_directory(rig.directory, "project")
    (directory / "note").write_text("before\n")
    return directory


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_run_works_on_a_copy_and_the_session_stays(host, project, runtime):
    script = "id -u; pwd; cat /workspace/fix/note; echo after > note; exit 3"
    options = ["--session", "fix", "--runtime", runtime, "--from", project]
    result = host.run("agentfs", "run", *options, "--", "sh", "-c", script, status=3)
    assert result.stdout == "1000\n/workspace/current\nbefore\n"
    assert result.stderr == f"created session fix in {host.env['AGENTFS_STORE']}\n"
    assert (project / "note").read_text() == "before\n"
    assert "-before\n+after\n" in host.run("agentfs", "diff", "fix").stdout
    assert not listed(host)


def test_a_session_is_resumed_and_never_overwritten(host, project):
    host.run("agentfs", "run", "--session", "fix", "--", "sh", "-c", "echo work > note")
    host.run("agentfs", "import", "template", project)
    for source in (project, "template"):
        refusal = host.run("agentfs", "run", "--session", "fix", "--from", source, "--", "true", status=125)
        assert "session fix exists: leave out --from" in refusal.stderr
    result = json.loads(host.run("agentfs", "run", "--json", "--session", "fix", "--", "cat", "note").stdout)
    assert (result["stdout"], result["created"], result["durable"]) == ("work\n", False, True)


def test_a_fork_of_a_template_has_a_base_and_a_made_up_name(host, project):
    host.run("agentfs", "import", "template", project)
    box = host.sandbox(None, "--from", "template", "--task", "bug #7/x")
    assert re.fullmatch(r"root-bug--7-x-\d{8}-\d{6}-[0-9a-f]{8}", box.id)
    assert box.description["created"]
    box.sh("echo after > note")
    assert host.run("agentfs", "diff", "--name-status", box.id).stdout == "M\tnote\n"
    assert host.json("log", box.id)["forked_from"].startswith("template@")
    box.remove()
    host.run("agentfs", "fsck")
    assert host.run("agentfs", "cat", "template", "note").stdout == "before\n"


def test_each_sandbox_runs_as_a_user_of_its_own_beneath_our_cgroup(host):
    boxes = [host.sandbox(name) for name in ("one", "two")]
    assert len({box.description["host_uid"] for box in boxes}) == 2
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    for box in boxes:
        uid, cgroup = box.description["host_uid"], box.description["cgroup"]
        (init,) = box.processes() - set(box.description["pids"].values())
        assert f"Uid:\t{uid}\t" in Path(f"/proc/{init}/status").read_text()
        assert uid not in {user.pw_uid for user in pwd.getpwall()}
        expected = own.get("memory", own.get("")).rstrip("/") + "/" + cgroup["name"]
        assert f":{expected}\n" in Path(f"/proc/{init}/cgroup").read_text()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_pause_stops_processes_and_rm_still_works(host, runtime):
    box = host.sandbox("box", "--runtime", runtime)
    box.sh(TICKER, "-d")
    box.command("pause")
    assert listed(host)["box"]["state"] == "paused"
    used = box.json("stats")["cpu_ms"]
    assert "paused" in box.command("exec", "--", "true", status=125).stderr
    assert box.json("stats")["cpu_ms"] == used
    box.command("resume")
    box.sh("rm -f /tmp/ticks; until [ -e /tmp/ticks ]; do sleep 0.02; done")
    box.command("pause")
    left = box.processes(), box.cgroups()
    assert box.json("rm")["removed"][0]["durable"]
    assert_nothing_left(host, *left)
    assert [record["event"] for record in box.audit() if "exec" not in record["event"]] == [
        "create", "pause", "resume", "pause", "remove"
    ]  # fmt: skip


def test_update_changes_limits_while_it_runs(host):
    hog = "python3 -c 'bytearray(b\"x\") * (100 << 20)'"
    box = host.sandbox("box", "--memory", "64M")
    assert box.result(hog)["exit_code"] == 128 + signal.SIGKILL
    limits = box.json("update", "--memory", "512M", "--cpus", "0.5", "--pids-limit", "20")["limits"]
    assert (limits["memory_bytes"], limits["cpus"], limits["pids_limit"]) == (512 * MIB, 0.5, 20)
    box.sh(hog)
    assert "fork" in box.result("for i in $(seq 30); do sleep 1 & done")["stderr"].lower()
    stats = box.json("stats")
    assert stats["oom_kills"] == 1
    assert stats["pids_refused"] > 0
    box.command("update", "--cpus", "1", "--memory", "1", status=2)
    assert box.json("inspect")["limits"] == limits


def test_update_replaces_only_the_rules_that_it_names(host):
    box = host.sandbox("box", "--allow", "*.a.test", "--deny", "x.a.test")
    network = json.dumps(box.json("update", "--allow", "*.b.test")["network"])
    assert ("*.b.test" in network, "*.a.test" in network, "x.a.test" in network) == (True, False, True)
    assert "b.test" not in json.dumps(box.json("update", "--no-network")["network"])


def test_clones_have_the_files_and_options_but_not_the_processes(host):
    box = host.sandbox("box", "--memory", "1G", "-e", "COLOUR=red")
    box.sh("echo shared > note; sleep 600 &")
    names = [f"copy{i}" for i in range(10)]
    report = box.json("clone", *names)
    assert [(one["id"], one["limits"]["memory_bytes"]) for one in report["sandboxes"]] == [
        (name, 1024 * MIB) for name in names
    ]
    script = "echo $COLOUR >> note; cat note; ! grep -qx sleep /proc/*/comm"
    for name in names[:2]:
        assert (
            host.run("agentfs", "sandbox", "exec", name, "--", "sh", "-c", script).stdout == "shared\nred\n"
        )
    assert box.sh("cat note") == "shared\n"
    assert "copy0 exists" in box.command("clone", "copy0", status=1).stderr


def test_the_watchdog_spares_a_busy_sandbox_but_not_an_old_one(host):
    box = host.sandbox("idle")
    command = host.start(
        "agentfs", "sandbox", "exec", "idle", "--", "sh", "-c", "echo; sleep 1; echo kept > note"
    )
    command.stdout.readline()
    box.command("update", "--idle-ttl", "200ms")
    assert command.wait() == 0
    old = host.sandbox("old", "--max-lifetime", "1s")
    assert old.command("exec", "--", "sleep", "600", status=None).returncode != 0
    wait_until(lambda: not listed(host), "both to end", 30)
    assert "--idle-ttl" in box.audit()[-1]["reason"]
    assert "--max-lifetime" in old.audit()[-1]["reason"]
    assert host.run("agentfs", "cat", "idle", "note").stdout == "kept\n"


def test_the_operator_sets_defaults_and_the_cap(host):
    configure(
        host, "\ufeff[Sandbox]\r\nMemory = 1g\r\ncpus=1\r\nmax-sandboxes = 1\r\nenv = 'A=1' 'B=two words'\r\n"
    )
    box = host.sandbox("box", "--cpus", "0.5")
    assert (box.description["limits"]["memory_bytes"], box.description["limits"]["cpus"]) == (1024 * MIB, 0.5)
    assert box.sh("echo $A $B") == "1 two words\n"
    assert "sandbox box exists" in host.run("agentfs", "sandbox", "create", "box", status=1).stderr
    assert "raise max_sandboxes" in host.run("agentfs", "sandbox", "create", "more", status=1).stderr
    assert box.sh("echo unharmed") == "unharmed\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["../up"], 2, "session id"),
        (["--memory", "lots"], 2, "'lots' is not a size"),
        (["--cpus", "0"], 2, "the least is 0.01"),
        (["--traceparent", "x"], 2, "00-TRACE-SPAN-FLAGS"),
        (["--runtime", "missing"], 1, "runtime missing is not installed"),
        (["--from", "missing"], 1, "missing"),
        (["--cgroup-parent", "/agentfs-missing"], 1, "limits cannot be enforced"),
    ],
    ids=lambda value: "".join(value) if isinstance(value, list) else "",
)
def test_a_refusal_names_the_cause_and_leaves_nothing(host, arguments, status, message):
    assert message in host.run("agentfs", "sandbox", "create", *arguments, status=status).stderr
    assert not list(host.state.glob("agentfs/sandboxes/*"))
    assert "root-" not in host.run("agentfs", "ls").stdout


@pytest.mark.parametrize(
    ("victim", "runtime", "paused"),
    [
        ("supervisor", "runc", False),
        ("supervisor", "runc", True),
        ("supervisor", "runsc", False),
        ("warden", "runc", False),
        ("mount", "runc", False),
        ("mount", "runsc", True),
    ],
)
def test_a_kill_leaves_nothing_and_loses_nothing_durable(rig, s3_store, victim, runtime, paused):
    host = rig.host(s3_store)
    box = host.sandbox("box", "--runtime", runtime)
    assert box.result("echo kept > note")["durable"]
    box.sh("while :; do date >> busy; done", "-d")
    if paused:
        box.command("pause")
    left = box.processes(), box.cgroups()
    os.kill(box.description["pids"][victim], signal.SIGKILL)
    assert_nothing_left(host, *left)
    assert rig.host(s3_store).run("agentfs", "cat", "box", "note").stdout == "kept\n"
    assert host.sandbox("box").sh("cat note") == "kept\n"


def test_rm_in_an_outage_says_so_and_the_work_still_arrives(rig, proxied_host, proxy, s3_store):
    box = proxied_host.sandbox("box", "--mount-options", "deadline=500ms")
    left = box.processes(), box.cgroups()
    with proxy.refusing():
        assert not box.result("echo late > note", "--commit-wait", "10ms")["durable"]
        assert "NOT everything is in the store" in box.command("rm", status=1).stderr
        assert not box.cgroups()
    assert_nothing_left(proxied_host, *left)
    assert rig.host(s3_store).run("agentfs", "cat", "box", "note").stdout == "late\n"


def test_the_next_command_clears_up_when_all_were_killed(host):
    box = host.sandbox()
    box.command("pause")
    left = box.processes(), box.cgroups()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in box.description["pids"].values():
            os.kill(pid, number)
    wait_until(lambda: not listed(host), "the sandbox to be swept", 30)
    assert_nothing_left(host, *left)


def test_killing_run_ends_its_sandbox(host):
    script = "echo kept > note; echo; sleep 600"
    run = host.start("agentfs", "run", "-q", "--session", "box", "--", "sh", "-c", script)
    run.stdout.readline()
    box = Sandbox(host, listed(host)["box"])
    left = box.processes(), box.cgroups()
    run.kill()
    assert_nothing_left(host, *left)
    assert host.run("agentfs", "cat", "box", "note").stdout == "kept\n"


def our_processes(rig):
    pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [
        pid
        for pid in pids
        if str(linux.outcome(os.readlink, f"/proc/{pid}/exe")).startswith(str(rig.programs))
    ]


def test_killing_create_before_it_answers_ends_the_sandbox(rig, host):
    runtime = rig.directory / "slow-runc"
    runtime.write_text(f"#!/bin/sh\ntouch {rig.directory}/started\nexec sleep 600\n")
    runtime.chmod(0o755)
    create = host.start("agentfs", "sandbox", "create", "box", "--runtime", runtime)
    wait_until((rig.directory / "started").exists, "the runtime to start", 30)
    record = json.loads((host.state / "agentfs/sandboxes/box/cgroup.json").read_text())
    processes = our_processes(rig)
    create.kill()
    assert_nothing_left(host, processes, map(Path, record["dirs"].values()))


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_a_thousand_cycles_leave_nothing(rig, host):
    cgroups = set()
    for cycle in range(1000):
        box = host.sandbox("box")
        assert box.result(f"echo {cycle} >> cycles")["durable"]
        cgroups |= box.cgroups()
        box.remove()
    assert_nothing_left(host, our_processes(rig), cgroups)
    assert host.run("agentfs", "cat", "box", "cycles").stdout.split() == [str(n) for n in range(1000)]


def test_the_quota_bounds_empty_files_too(host):
    fill = "seq 300 | xargs touch"
    assert "quota exceeded" in host.sandbox("box", "--quota", "1Mi").result(fill)["stderr"]
    host.sandbox("roomy", "--quota", "1Mi", "--mount-options", "quota_inodes=400").sh(fill)


def test_run_gives_a_reason_only_if_it_is_not_durable(rig, s3_store):
    write = "head -c 16M /dev/urandom > big"
    run = rig.host(s3_store).run("agentfs", "run", "--json", "--commit-wait", "1ms", "--", "sh", "-c", write)
    result = json.loads(run.stdout)
    assert (result["durable"], result["why_not_durable"]) == (True, None)
