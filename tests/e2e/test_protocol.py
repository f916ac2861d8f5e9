"""The dispatcher, on the wire of agentfs serve and agentfs mcp: checks, order, versions and the ceiling."""

import itertools
import json
import re
import subprocess
import threading
from pathlib import Path

import pytest

from harness import wait_until

MIB = 1 << 20
META = "io.modelcontextprotocol/"
CURRENT = {META + "protocolVersion": "2026-07-28", META + "clientCapabilities": {}}
PROTOCOL = Path(__file__).parents[2] / "agent-protocol.json"


class Server:
    def __init__(self, host, command, *options, **settings):
        self.process = host.start("agentfs", command, *options, stdin=subprocess.PIPE, **settings)
        self.ids = itertools.count(1)

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.buffer.write(line + b"\n")
        self.process.stdin.buffer.flush()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def send(self, tool, version=None, **arguments):
        call = {"id": next(self.ids), "tool_name": tool, "tool_args": arguments}
        self.write(call | ({"protocol_version": version} if version else {}))
        return call["id"]

    def call(self, tool, **arguments):
        self.send(tool, **arguments)
        answer = self.read()
        assert answer["ok"], answer
        return answer["result"]

    def refusal(self, tool, **arguments):
        self.send(tool, **arguments)
        return "{code}: {message}".format(**self.read()["error"])

    def ask(self, method, **params):
        self.write({"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params})
        return self.read()

    def finish(self):
        """Ends the input, and gives the answers that were still to come."""
        self.process.stdin.close()
        rest = [json.loads(line) for line in self.process.stdout]
        assert self.process.wait() == 0
        return rest


@pytest.fixture
def server(host):
    running = Server(host, "serve")
    yield running
    assert running.finish() == []


@pytest.fixture
def second_version(rig):
    """Options that add version 2, which has short commands, small requests and no read_file."""
    document = json.loads(PROTOCOL.read_text()) | {"version": "2", "limits": {"request_bytes": 1000}}
    tools = {tool["name"]: tool for tool in document["tools"]}
    tools["run_command"]["inputSchema"]["properties"]["command"]["maxLength"] = 4
    del tools["write_file"]["inputSchema"]["required"]
    document["tools"].remove(tools["read_file"])
    directory = rig.directory / "versions"
    directory.mkdir()
    (directory / "2.json").write_text(json.dumps(document))
    return "--protocol-dir", directory


def sleepers(box):
    return [process for process in box.json("ps")["processes"] if process["command"].startswith("sleep")]


def test_bad_lines_are_answered_and_the_server_lives_on(server):
    for line, expected_id, code, words in [
        (b"hello", None, "invalid_json", "at byte"),
        (b'{"id": 1, "tool_name": ', 1, "invalid_json", "not valid JSON"),
        (b'{"tool_name": "\xff", "id": "x"}', "x", "invalid_json", "UTF-8"),
        (b'{"id": 2, "tool_name": "a", "tool_name": "b"}', 2, "invalid_json", "duplicate"),
        (b'{"id": 3, "tool_args": ' + b"[" * 100_000, 3, "invalid_json", "nested more than 32"),
        (b'{"id": 4, "tool_args": [' + b"{}," * MIB + b"1]}", 4, "too_large", "values"),
        (b'{"id": 5, "tool_name": "' + b"x" * 17 * MIB + b'"}', 5, "too_large", "over 16777216 bytes"),
        (b"[]", None, "invalid_request", "one JSON object"),
        ({"id": 6, "tool": "x"}, 6, "invalid_request", 'no member "tool"'),
        ({"id": 7, "tool_name": "sandbox_list\0"}, 7, "invalid_request", "must be a string"),
        ({"id": 8, "tool_name": "diff", "tool_args": "{}"}, 8, "invalid_request", "must be an object"),
        ({"id": 9, "tool_name": "diff", "protocol_version": "7"}, 9, "wrong_version", 'only "1"'),
    ]:
        server.write(line)
        answer = server.read()
        assert (answer["id"], answer["error"]["code"]) == (expected_id, code)
        assert words in answer["error"]["message"]
    assert server.call("sandbox_list")["sandboxes"] == []


def test_arguments_are_checked_before_anything_runs(host, server):
    box = host.sandbox()
    for change, words in [
        ({"command": 7}, "command must be a string, not a number"),
        ({"command": ""}, "command must have at least 1 char"),
        ({"command": "touch ran\0"}, "must not hold a NUL"),
        ({"cwd": "/"}, "no argument cwd; it takes sandbox_id, command"),
        ({"timeout_seconds": 0}, "timeout_seconds must be at least 1, not 0"),
        ({"timeout_seconds": 1.5}, "must be a whole number"),
        ({"timeout_seconds": 301}, "denied: the operator limits timeout_seconds to 300"),
        ({"env_vars": {"A": 1}}, "env_vars.A must be a string"),
        ({"workdir": None}, "leave out"),
        ({"sandbox_id": "../box"}, "invalid_argument: run_command: sandbox_id"),
    ]:
        assert words in server.refusal(
            "run_command", **{"sandbox_id": "box", "command": "touch ran"} | change
        )
    assert "path is required" in server.refusal("read_file", sandbox_id="box")
    assert '"utf-8", "base64"' in server.refusal("read_file", sandbox_id="box", path="a", encoding="hex")
    assert re.match("unknown_tool: .*run_command", server.refusal("bash", sandbox_id="box"))
    assert "exec_start" not in {record["event"] for record in box.audit()}
    assert host.json("protocol", "pin", "box")["protocol_version"] is None
    assert server.call("run_command", sandbox_id="box", command="ls", timeout_seconds=300.0)["stdout"] == ""


def test_the_operators_options_are_the_ceiling(host):
    server = Server(host, "serve", "--memory", "256Mi", "--allow", "a.test,b.test", "--max-timeout", "1s")
    assert "the operator limits memory to 256 MiB" in server.refusal("sandbox_create", memory_mb=300)
    assert "choose from a.test,b.test" in server.refusal("sandbox_create", allow=["*"])
    created = server.call("sandbox_create", sandbox_id="box", memory_mb=128, allow=["b.test"])
    assert created["limits"]["memory_bytes"] == 128 * MIB
    assert "a.test" not in json.dumps(created["network"]["allow"])
    assert server.call("run_command", sandbox_id="box", command="sleep 20")["timed_out"]
    server.finish()


def test_one_sandbox_is_in_order_others_overlap_and_calls_can_be_cancelled(host, server):
    box = host.sandbox()
    host.sandbox("other")
    slow = server.send("run_command", sandbox_id="box", command="sleep 20")
    dropped = server.send("run_command", sandbox_id="box", command="echo dropped >>log")
    queued = [server.send("run_command", sandbox_id="box", command=f"echo {n} >>log") for n in range(10)]
    assert server.call("run_command", sandbox_id="other", command="echo hi")["stdout"] == "hi\n"
    wait_until(lambda: sleepers(box), "the command to start")
    server.write({"cancel": dropped})
    server.write({"cancel": slow})
    answers = [server.read() for _ in range(12)]
    assert [answer["id"] for answer in answers] == [slow, dropped, *queued]
    assert answers[0]["result"]["signal"]
    assert answers[1]["error"]["code"] == "cancelled"
    assert box.sh("cat log").split() == [str(n) for n in range(10)]
    wait_until(lambda: not sleepers(box), "the command to be killed")


def test_a_flood_is_not_read_faster_than_it_is_run(host):
    box = host.sandbox()
    server = Server(host, "serve")
    sent = []

    def flood():
        for _ in range(40):
            sent.append(server.send("run_command", sandbox_id="box", command="x" * 4 * MIB))

    server.send("run_command", sandbox_id="box", command="until test -e go; do sleep 0.05; done")
    sender = threading.Thread(target=flood)
    sender.start()
    wait_until(lambda: len(sent) >= 16, "the queue to fill")
    sender.join(1)
    assert len(sent) <= 18
    box.sh("touch go")
    assert [server.read()["id"] for _ in range(41)] == list(range(1, 42))
    sender.join()
    server.finish()


def test_a_dead_client_leaves_no_command_running(host):
    box = host.sandbox()
    server = Server(host, "serve")
    server.send("run_command", sandbox_id="box", command="sleep 20")
    wait_until(lambda: sleepers(box), "the command to start")
    server.process.stdin.close()
    server.process.stdout.close()
    assert server.process.wait(10) == 0
    wait_until(lambda: not sleepers(box), "the command to be killed")


def test_sessions_keep_their_version_until_the_operator_moves_them(host, second_version):
    server = Server(host, "serve", *second_version)
    assert server.call("sandbox_create", sandbox_id="old")["protocol_version"] == "1"
    assert server.call("sandbox_create", sandbox_id="new", version="2")["protocol_version"] == "2"
    written = server.call("run_command", sandbox_id="old", command="echo a >a")
    assert "at most 4 characters" in server.refusal("run_command", sandbox_id="new", command="echo a >a")
    assert "unknown_tool" in server.refusal("read_file", sandbox_id="new", path="a")
    assert "path is required" in server.refusal("write_file", sandbox_id="new")
    assert "to 1000 bytes" in server.refusal("write_file", sandbox_id="new", path="a", content="x" * 1000)
    assert 'pinned to protocol version "1"' in server.refusal("history", sandbox_id="old", version="2")

    host.run("agentfs", "protocol", "pin", "old", "3", *second_version, status=1)
    host.run("agentfs", "protocol", "pin", "old", "2", *second_version)
    server.call("rollback", sandbox_id="old", to=written["undo"], version="2")
    assert "wrong_version" in server.refusal("history", sandbox_id="old", version="1")

    server.call("sandbox_destroy", sandbox_id="old")
    server.call("sandbox_destroy", sandbox_id="new")
    host.run("agentfs", "fork", "new", "child")
    for session in ("old", "new", "child"):
        assert "wrong_version" in server.refusal("sandbox_create", sandbox_id=session, version="1")
    server.finish()

    without = Server(host, "serve")
    assert "the operator must add" in without.refusal("sandbox_create", sandbox_id="child")
    without.finish()


def test_a_version_that_cannot_be_enforced_is_refused(host, second_version):
    path = second_version[1] / "2.json"
    path.write_text(
        path.read_text().replace('"maxLength": 4,', '"not": {},').replace('"maxLength": 4}', '"not": {}}')
    )
    result = host.run("agentfs", "serve", *second_version, status=2)
    assert "2.json: run_command: command: the keyword not is not supported" in result.stderr


def test_protocol_check_names_the_calls_that_a_version_refuses(host, rig, second_version):
    assert json.loads(host.run("agentfs", "protocol", "show").stdout) == json.loads(PROTOCOL.read_text())
    calls = [
        {"tool_name": "run_command", "tool_args": {"sandbox_id": "a", "command": c}} for c in ("ls", "ls -l")
    ]
    path = rig.directory / "calls.jsonl"
    path.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, calls)))
    assert host.json("protocol", "check", path) == {"protocol_version": "1", "calls": 2, "refused": []}
    result = host.run(
        "agentfs", "protocol", "check", path, "--protocol-version", "2", *second_version, status=1
    )
    assert result.stdout.splitlines() == [
        "line 3: run_command: command must have at most 4 characters, not 5",
        "protocol version 2 refuses 1 of 2 calls",
    ]


def test_calls_are_audited_without_their_content(host, server):
    box = host.sandbox("box", "--task", "t1")
    written = server.call("write_file", sandbox_id="box", path="a.txt", content="confidential")
    server.refusal("read_file", sandbox_id="box", path="a.txt", limit=-1)
    server.refusal("history", sandbox_id="nobody")
    done, refused = [record for record in box.audit() if record["event"] == "tool_call"]
    assert (done["tool"], done["task_id"], done["commit"]) == ("write_file", "t1", written["commit"])
    assert done["arguments"] == {"sandbox_id": "box", "path": "a.txt"}
    assert (refused["ok"], refused["error"]) == (False, "invalid_argument")
    logs = Path(box.description["audit_log"]).parent
    assert sorted(path.name for path in logs.iterdir()) == ["+calls.jsonl", "box.jsonl"]


def test_mcp_current_revision(host):
    server = Server(host, "mcp")
    assert server.ask("tools/list")["error"]["code"] == -32602
    assert server.ask("tools/list", _meta={META + "protocolVersion": "2026-07-28"})["error"]["code"] == -32602
    error = server.ask("tools/list", _meta=CURRENT | {META + "protocolVersion": "2099-01-01"})["error"]
    assert (error["code"], error["data"]) == (
        -32022,
        {"supported": ["2026-07-28"], "requested": "2099-01-01"},
    )
    assert server.ask("server/discover", _meta=CURRENT)["result"]["supportedVersions"] == ["2026-07-28"]
    listed = server.ask("tools/list", _meta=CURRENT)["result"]
    assert listed["tools"] == json.loads(PROTOCOL.read_text())["tools"]
    assert (listed["resultType"], listed["cacheScope"]) == ("complete", "private")
    assert server.ask("prompts/list", _meta=CURRENT)["error"]["code"] == -32601
    assert server.ask("tools/call", name="bash", _meta=CURRENT)["error"]["code"] == -32602
    refused = server.ask("tools/call", name="read_file", _meta=CURRENT)["result"]
    assert refused["isError"] and "is required" in refused["content"][0]["text"]
    for line, code in [
        (b"{", -32700),
        (b"[]", -32600),
        ({"jsonrpc": "2.0", "id": None, "method": "ping"}, -32600),
    ]:
        server.write(line)
        assert server.read()["error"]["code"] == code
    assert server.finish() == []


def test_mcp_handshake_and_cancellation(host):
    box = host.sandbox()
    server = Server(host, "mcp")
    assert server.ask("initialize", protocolVersion="2025-03-26")["result"]["protocolVersion"] == "2025-03-26"
    server.write({"jsonrpc": "2.0", "method": "notifications/initialized"})
    sleep = {"name": "run_command", "arguments": {"sandbox_id": "box", "command": "sleep 20"}}
    server.write({"jsonrpc": "2.0", "id": "slow", "method": "tools/call", "params": sleep})
    wait_until(lambda: sleepers(box), "the command to start")
    assert server.ask("ping")["result"] == {}
    server.write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "slow"}})
    result = server.ask("tools/call", name="sandbox_inspect", arguments={"sandbox_id": "box"})["result"]
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
    assert result["structuredContent"]["state"] == "running"
    wait_until(lambda: not sleepers(box), "the command to be killed")

    server.write({"jsonrpc": "2.0", "id": "last", "method": "tools/call", "params": sleep})
    wait_until(lambda: sleepers(box), "the command to start")
    assert server.finish() == []
    wait_until(lambda: not sleepers(box), "the command to be killed")


def test_a_session_prefix_keeps_other_sessions_out_of_reach(host, server):
    server.call("sandbox_create", sandbox_id="theirs")
    confined = Server(host, "serve", "--session-prefix", "a.")
    own = confined.call("sandbox_create")["sandbox_id"]
    fork = confined.call("fork", sandbox_id=own)["sandboxes"][0]["sandbox_id"]
    assert {each["sandbox_id"] for each in confined.call("sandbox_list")["sandboxes"]} == {own, fork}
    for tool, arguments in [
        ("sandbox_destroy", {"sandbox_id": "theirs"}),
        ("history", {"sandbox_id": "theirs"}),
        ("sandbox_create", {"sandbox_id": "a.copy", "from": "theirs@base"}),
        ("fork", {"sandbox_id": own, "new_ids": ["a.fine", "b.planted"]}),
    ]:
        assert confined.refusal(tool, **arguments).startswith("denied: the operator allows only ids")
    assert confined.finish() == []


def test_a_pin_does_not_keep_a_sandbox_from_being_destroyed(host, server, second_version):
    newer = Server(host, "serve", *second_version)
    newer.call("sandbox_create", version="2", sandbox_id="box")
    assert newer.finish() == []
    assert server.refusal("sandbox_inspect", sandbox_id="box").startswith("wrong_version")
    assert server.call("sandbox_destroy", sandbox_id="box")["durable"]
    assert server.refusal("sandbox_create", sandbox_id="box").startswith("wrong_version")
    assert server.call("sandbox_list")["sandboxes"] == []


def test_failures_name_no_host_directory_or_command_line(rig, server):
    server.call("sandbox_create", sandbox_id="box")
    for tool, sandbox_id, advice in [
        ("history", "missing", "in [STORE]: sandbox_create makes one"),
        ("sandbox_create", "box", "end it with sandbox_destroy"),
    ]:
        refusal = server.refusal(tool, sandbox_id=sandbox_id)
        assert advice in refusal and str(rig.directory) not in refusal
