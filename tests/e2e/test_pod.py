"""A pod's sidecar and agent, as two containers that share a volume."""

import ctypes
import json
import os
import subprocess
import time

import pytest

import linux
from harness import wait_until
from linux import STRANGER
from pods import Node
from rig import make_directory


@pytest.fixture
def node(host):
    node = Node(host)
    yield node
    node.close()


@pytest.fixture
def proxied_node(proxied_host):
    node = Node(proxied_host)
    yield node
    node.close()


def execute(sidecar, script, *flags, **options):
    __tracebackhide__ = True
    return sidecar.run("agentfs", "sandbox", "exec", "work", *flags, "--", "sh", "-ec", script, **options)


def call(sidecar, tool, **arguments):
    request = sidecar.bundle / "call"
    request.write_text(
        json.dumps({"id": 1, "protocol_version": "1", "tool_name": tool, "tool_args": arguments}) + "\n"
    )
    with request.open() as requests:
        return json.loads(sidecar.run("agentfs", "serve", stdin=requests).stdout)


def start_pod(node, *arguments):
    volume = node.empty_dir()
    sidecar = node.sidecar(volume, "work", *arguments)
    agent = node.agent(volume)
    sidecar.await_success("agentfs", "sandbox", "inspect", "work")
    return volume, sidecar, agent


def stored(node, path):
    return node.host.run("agentfs", "cat", "work", path).stdout


def test_a_pod_runs_tool_calls_and_saves_when_deleted_in_mid_task(node):
    volume, sidecar, agent = start_pod(node, "--task=t1", "--env=GIVEN=1")
    facts = execute(sidecar, "echo $(id -u) $PWD $FROM_IMAGE $GIVEN ${AGENTFS_STORE-none}; ls -A ../.agentfs")
    assert facts.stdout.split() == ["1000", "/workspace/current", "yes", "1", "none", "init", "task"]
    for path in ("/file", "/workspace/file", "/workspace/.agentfs/ended"):
        execute(sidecar, f"touch {path}", status=1)
    execute(sidecar, "sleep 60", "--timeout=200ms", status=124)
    assert len(execute(sidecar, "seq 9999", "--json").stdout) < 9999
    assert "cannot be paused" in sidecar.run("agentfs", "sandbox", "pause", "work", status=1).stderr
    assert json.loads(sidecar.run("agentfs", "sandbox", "stats", "work", "--json").stdout)["commands"]

    written = call(sidecar, "write_file", sandbox_id="work", path="/workspace/work/tool", content="called")
    assert written["result"]["durable"]
    assert "is pinned to" in node.host.run("agentfs", "protocol", "pin", "work").stdout
    assert "or cloned" in call(sidecar, "fork", sandbox_id="work")["error"]["message"]

    execute(sidecar, "trap 'echo last > words; exit' TERM; touch up; sleep 60 & wait", "--detach")
    wait_until((volume / "current/up").exists, "the command to start")
    sidecar.signal("TERM")
    wait_until(lambda: "told to stop" in sidecar.log(), "the sidecar to hear")
    execute(sidecar, "echo still > served")
    agent.signal("TERM")
    assert (agent.wait(), sidecar.wait(), node.mounts()) == (0, 0, [])
    assert [stored(node, name) for name in ("tool", "served", "words")] == ["called", "still\n", "last\n"]

    records = sidecar.audit()
    log = node.host.state / "agentfs/audit/work.jsonl"
    assert records == [json.loads(line) for line in log.read_text().splitlines()]
    assert (records[0]["event"], records[0]["task_id"]) == ("create", "t1")
    assert (records[-1]["event"], records[-1]["durable"]) == ("remove", True)


def test_a_warm_pod_takes_one_session_and_its_deadline_counts_from_then(node):
    volume = node.empty_dir()
    sidecar = node.sidecar(volume, "--max-lifetime=2s")
    agent = node.agent(volume)
    attach = ("agentfs", "pod", "attach")
    sidecar.run(*attach, "../work", status=2)
    assert "missing" in sidecar.run(*attach, "work", "--from=missing", status=1).stderr
    time.sleep(2)
    assert sidecar.run("agentfs", "pod", "ready").stdout == "warm\n"
    assert "created session work" in sidecar.run(*attach, "work", "--env=WHO=me").stdout
    execute(sidecar, "echo $WHO > file")
    assert "only one" in sidecar.run(*attach, "other", status=1).stderr
    assert (agent.wait(), sidecar.wait(), node.mounts()) == (124, 0, [])
    assert stored(node, "file") == "me\n"

    restarted = node.sidecar(volume, probe=False)
    wait_until(lambda: "has ended" in restarted.log(), "the sidecar to start")
    assert "has ended" in restarted.run(*attach, "other", status=1).stderr
    restarted.signal("TERM")
    assert restarted.wait() == 0


def test_a_restarted_sidecar_clears_its_dead_mount_and_resumes(node):
    volume, sidecar, agent = start_pod(node)
    execute(sidecar, "echo kept > file; sleep 600 >/dev/null 2>&1 & echo $! > /tmp/pid")
    inspect = ("agentfs", "sandbox", "inspect", "work", "--json")
    before = json.loads(sidecar.run(*inspect).stdout)
    # Otherwise the daemon may have time to unmount.
    sidecar.run("sh", "-c", f"kill -STOP {before['pids']['mount']}")
    sidecar.signal("KILL")
    sidecar.wait()
    assert linux.outcome(os.statvfs, volume / "current") == "ENOTCONN"

    sidecar = node.sidecar(volume, "work")
    sidecar.await_success(*inspect)
    assert execute(sidecar, "cat file; test ! -e /proc/$(cat /tmp/pid)").stdout == "kept\n"
    assert json.loads(sidecar.run(*inspect).stdout)["started"] == before["started"]
    sidecar.run("agentfs", "sandbox", "rm", "work")
    assert (agent.wait(), sidecar.wait(), node.mounts()) == (0, 0, [])


def test_a_sidecar_that_cannot_save_fails_and_leaves_the_rest_to_drain(proxy, proxied_node):
    node = proxied_node
    volume, sidecar, agent = start_pod(node, "--drain-timeout=1s")
    with proxy.refusing():
        (volume / "current/file").write_text("late")
        agent.signal("TERM")
        assert (sidecar.wait(), node.mounts()) == (1, [])
    assert "agentfs drain" in sidecar.log()
    assert sidecar.audit()[-1]["durable"] is False
    node.host.run("agentfs", "drain")
    assert stored(node, "file") == "late"


@pytest.mark.parametrize(("runtime", "warm"), [("runc", False), ("runsc", True)])
def test_a_nodes_daemon_serves_a_pod_that_has_no_sidecar(node, runtime, warm):
    daemon = node.daemon()
    volume = make_directory(node.volumes, "pod")
    request = ("agentfs", "pod", "request", "--workspace", volume)
    node.host.run(*request, *([] if warm else ["work"]))
    agent = node.agent(volume, runtime)
    if warm:
        wait_until(lambda: not (volume / ".agentfs/control").exists(), "init to connect", 30)
        daemon.run("agentfs", "pod", "attach", "--workspace", f"/pods/{volume.name}", "work")
    daemon.await_success("agentfs", "sandbox", "inspect", "work")
    execute(daemon, "echo one > file")

    daemon.signal("TERM")
    assert (daemon.wait(), node.mounts()) == (0, [])
    daemon = node.daemon()
    daemon.await_success("agentfs", "sandbox", "inspect", "work")
    execute(daemon, "echo two >> file")

    agent.signal("TERM")
    assert agent.wait() == 0
    wait_until(lambda: any(record["event"] == "remove" for record in daemon.audit()), "the session to close")
    assert (stored(node, "file"), node.mounts()) == ("one\ntwo\n", [])
    assert "of its own" in node.host.run(*request, "work", status=1).stderr
    daemon.signal("TERM")
    assert daemon.wait() == 0


def test_a_user_without_privileges_serves_a_descriptor_that_root_mounted(rig):
    host = rig.host({"AGENTFS_STORE": str(make_directory(rig.directory, "store", STRANGER))}, STRANGER)
    point = make_directory(rig.directory, "mnt")
    with linux.opened("/dev/fuse", os.O_RDWR) as fd:
        command = ("mount.agentfs", "work", f"/dev/fd/{fd}")
        assert "open /dev/fuse" in host.run(*command, status=1).stderr
        assert "not mounted" in host.run(*command, status=1, pass_fds=[fd]).stderr
        options = f"fd={fd},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions"
        assert ctypes.CDLL(None).mount(b"passed", bytes(point), b"fuse", 0, options.encode()) == 0
        before = linux.children()
        host.run(*command, pass_fds=[fd])
        (daemon,) = rig.adopt(linux.children() - before)
    (point / "file").write_text("passed")
    host.run("agentfs", "snapshot", "work", "first")
    subprocess.run(["umount", point], check=True)
    assert daemon.wait() == 0
    assert host.run("agentfs", "cat", "work@first", "file").stdout == "passed"


def test_tool_calls_stay_in_their_own_pod(node):
    _, own, _ = start_pod(node)
    volume = node.empty_dir()
    neighbour = node.sidecar(volume, "other")
    node.agent(volume)
    neighbour.await_success("agentfs", "sandbox", "exec", "other", "--", "true")

    assert call(neighbour, "run_command", sandbox_id="other", command="true")["ok"]
    assert (
        "not this pod's" in call(own, "run_command", sandbox_id="other", command="true")["error"]["message"]
    )
    assert "not this pod's" in call(own, "history", sandbox_id="other")["error"]["message"]
    assert "one sandbox" in call(own, "sandbox_create")["error"]["message"]
    assert "other" not in json.dumps(call(own, "sandbox_list")["result"])
