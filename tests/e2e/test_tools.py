"""The tools of agent-protocol.json, through agentfs serve and real sandboxes."""

import base64
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from sandboxes import RUNTIMES

MIB = 1 << 20


class Tools:
    def __init__(self, host, *options):
        self.process = host.start("agentfs", "serve", *options, stdin=subprocess.PIPE)

    def answer(self, tool, arguments):
        arguments = {name.rstrip("_"): value for name, value in arguments.items()}
        if tool != "sandbox_list":
            arguments.setdefault("sandbox_id", "box")
        request = {"id": 1, "protocol_version": "1", "tool_name": tool, "tool_args": arguments}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def __call__(self, tool, **arguments):
        answer = self.answer(tool, arguments)
        assert answer["ok"], answer
        return answer["result"]

    def refusal(self, tool, **arguments):
        answer = self.answer(tool, arguments)
        assert not answer["ok"], answer
        return "{code}: {message}".format(**answer["error"])

    def sh(self, command, **arguments):
        result = self("run_command", command=command, **arguments)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def pages(self, tool, **arguments):
        page = {"next_offset": 0, "eof": False}
        while not page["eof"]:
            page = self(tool, offset=page["next_offset"], **arguments)
            yield page

    def put(self, path, data):
        return self("write_file", path=path, content=base64.b64encode(data).decode(), encoding="base64")

    def get(self, path):
        return base64.b64decode(self("read_file", path=path, encoding="base64")["content"])


@pytest.fixture
def serve(host):
    started = []

    def start(*options):
        started.append(Tools(host, *options))
        return started[-1]

    yield start
    for tools in started:
        tools.process.stdin.close()
        assert tools.process.wait() == 0


@pytest.fixture
def tools(serve):
    tools = serve()
    tools("sandbox_create")
    return tools


def test_life_cycle(serve, host):
    tools = serve()
    created = tools("sandbox_create", memory_mb=256, cpus=0.5, env_vars={"WHO": "me"}, allow=[])
    assert created["limits"]["memory_bytes"] == 256 * MIB
    assert str(host.home) not in json.dumps(created)
    tools.sh("echo $WHO > who")
    assert tools("sandbox_pause")["state"] == tools("sandbox_inspect")["state"] == "paused"
    assert "sandbox_resume" in tools.refusal("read_file", path="who")
    tools("sandbox_resume")
    forked = tools("fork", new_ids=["twin", "box"])
    assert [[box["sandbox_id"] for box in forked[kind]] for kind in ("sandboxes", "failed")] == [
        ["twin"],
        ["box"],
    ]
    assert tools.sh("cat who; echo $WHO", sandbox_id="twin") == "me\nme\n"
    assert {box["sandbox_id"] for box in tools("sandbox_list")["sandboxes"]} == {"box", "twin"}
    assert tools("sandbox_destroy")["durable"]
    assert tools.refusal("run_command", command="true").startswith("no_sandbox")
    assert not tools("sandbox_create")["created"]
    assert tools("read_file", path="who")["content"] == "me\n"
    tools("sandbox_create", sandbox_id="copy", from_="box")
    assert tools.sh("cat who", sandbox_id="copy") == "me\n"


def test_no_argument_widens_the_policy_or_names_a_host_path(serve, host):
    (host.home / "project").mkdir()
    (host.home / "project/file").write_text("the host's")
    tools = serve("--memory", "256Mi")
    for wider in ({"memory_mb": 257}, {"cpus": 3}, {"idle_ttl_seconds": 99999}, {"allow": ["a.test"]}):
        assert tools.refusal("sandbox_create", **wider).startswith("denied")
    assert "never a path" in tools.refusal("sandbox_create", from_=str(host.home / "project"))
    # The server's working directory has one of this name.
    assert tools.refusal("sandbox_create", from_="mnt").startswith("not_found")
    assert tools("sandbox_list")["sandboxes"] == []


def test_commands_and_their_output(tools):
    tools.sh("mkdir sub")
    script = "[[ -n $A ]] && pwd; od -An -c"
    assert tools.sh(script, workdir="sub", env_vars={"A": "1"}, stdin="a\0").split() == [
        "/workspace/current/sub",
        "a",
        "\\0",
    ]
    assert "'='" in tools.refusal("run_command", command="true", env_vars={"A=B": "1"})
    cut = tools("run_command", command="seq -f '%g €' 2000; printf '\\377' >&2; exit 3")
    assert cut["truncated"]
    pages = list(tools.pages("read_output", command_id=cut["command_id"], limit=1000))
    assert "".join(page["content"] for page in pages) == "".join(f"{n} €\n" for n in range(1, 2001))
    assert pages[-1]["exit_code"] == 3
    errors = {"command_id": cut["command_id"], "stream": "stderr"}
    assert tools("read_output", **errors)["lossy"]
    assert tools("read_output", **errors, encoding="base64")["content"] == "/w=="
    assert tools.refusal("read_output", command_id="nothing").startswith("not_found")

    server = tools("run_command", command="mkfifo /tmp/go; echo up; cat /tmp/go", background=True)
    wait_until(
        lambda: tools("read_output", command_id=server["command_id"])["content"] == "up\n", "its output"
    )
    assert tools("read_output", command_id=server["command_id"])["running"]
    tools.sh("echo > /tmp/go")
    wait_until(lambda: tools("read_output", command_id=server["command_id"])["eof"], "its end")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_file_tools_stay_in_the_workspace(serve, runtime):
    tools = serve("--runtime", runtime)
    tools("sandbox_create")
    tools("write_file", path="a/b/file", content="in")
    tools.sh(
        "echo out > /tmp/file; ln -s /tmp dir; ln -s /tmp/file link; ln -s /tmp/new dangling; "
        "ln -s ../.. a/up; ln -s loop loop; ln -s $PWD/a absolute; ln -s b/file a/relative"
    )
    calls = {
        "read_file": {},
        "list_files": {},
        "write_file": {"content": "x"},
        "edit_file": {"old_text": "out", "new_text": "x"},
    }
    ways_out = [
        "/tmp/file",
        "..",
        "new/../../x",
        "dir/file",
        "link",
        "dangling",
        "a/up/x",
        "/workspace/currently",
    ]
    for tool, arguments in calls.items():
        for path in ways_out:
            refusal = tools.refusal(tool, path=path, **arguments)
            assert refusal.startswith("not_found" if path.startswith("new") else "denied"), refusal
        assert "loop of links" in tools.refusal(tool, path="loop", **arguments)
    assert tools.sh("cat /tmp/file; echo /tmp/*; test ! -e new") == "out\n/tmp/file\n"
    for path in (
        "/workspace/current/a/b/file",
        "/workspace/box/a//b/./file",
        "absolute/relative",
        "a/../a/b/file",
    ):
        assert tools("read_file", path=path)["content"] == "in"


def test_what_is_no_text_file_gets_a_clear_answer(tools):
    tools.sh("mkfifo fifo; mkdir dir")
    assert "FIFO" in tools.refusal("read_file", path="fifo")
    assert "FIFO" in tools.refusal("write_file", path="fifo", content="x")
    assert "list_files" in tools.refusal("read_file", path="dir")
    assert tools.refusal("read_file", path="missing").startswith("not_found")
    tools.put("bytes", bytes(range(256)))
    assert tools.get("bytes") == bytes(range(256))
    for data in (b"caf\xe9", b"abc\0"):
        tools.put("bytes", data)
        assert "byte 3" in tools.refusal("read_file", path="bytes")
    for content in ("a", "a b!", "YQ==YQ=="):
        assert "not base64" in tools.refusal("write_file", path="bytes", content=content, encoding="base64")
    tools("write_file", path="bytes", content="")
    assert tools("read_file", path="bytes", offset=9)["eof"]


def test_pages_never_split_a_character(tools):
    text = "\ufeffaé€😀\r\n" * 4
    tools("write_file", path="text", content=text[:5])
    assert tools("write_file", path="text", content=text[5:], append=True)["size"] == len(text.encode())
    for limit in range(4, 9):
        assert "".join(page["content"] for page in tools.pages("read_file", path="text", limit=limit)) == text
    assert "inside a character" in tools.refusal("read_file", path="text", offset=1)


def test_a_large_file_is_read_in_bounded_memory(tools):
    expected = tools.sh("yes 'some text €' | head -c 98000000 | tee big | sha256sum").split()[0]
    digest = hashlib.sha256()
    for page in tools.pages("read_file", path="big", limit=MIB):
        digest.update(page["content"].encode())
    assert digest.hexdigest() == expected
    status = Path(f"/proc/{tools.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) * 1024 < 98000000
    assert tools.refusal("edit_file", path="big", old_text="a", new_text="b").startswith("too_large")


def test_edit_file(tools):
    for before, old, new, after in [
        (b"a\nb\nc\n", "b\n", "", b"a\nc\n"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "b", "b\nc", b"a\r\nb\r\nc\r\n"),
        (b"a\nb\nc\nd\r\ne\n", "d\ne", "x\ny", b"a\nb\nc\nx\r\ny\n"),
        (b"\xef\xbb\xbfcaf\xe9 = 1", "1", "22", b"\xef\xbb\xbfcaf\xe9 = 22"),
    ]:
        tools.put("file", before)
        assert tools("edit_file", path="file", old_text=old, new_text=new)["replacements"] == 1
        assert tools.get("file") == after
    tools.sh("printf 'aaa b b' > file; chmod 750 file; ln file hard; ln -s file soft")
    assert "not in file" in tools.refusal("edit_file", path="file", old_text="z", new_text="")
    for old in ("b", "aa"):
        assert "2 places" in tools.refusal("edit_file", path="file", old_text=old, new_text="")
    assert tools("edit_file", path="soft", old_text="b", new_text="bb", replace_all=True)["replacements"] == 2
    assert tools.sh("stat -c %a file; readlink soft; cat hard") == "750\nfile\naaa bb bb"


def test_a_full_workspace_leaves_the_file_as_it_was(serve):
    tools = serve("--quota", "1Mi")
    tools("sandbox_create")
    tools("write_file", path="file", content="kept")
    assert "full" in tools.refusal("write_file", path="file", content="x" * 2 * MIB)
    assert tools.get("file") == b"kept"


def test_list_files(tools):
    tools.sh("mkdir -p d/e .git/x; printf abc > d/e/f; ln -s d link; mkfifo pipe")
    entries = [entry for page in tools.pages("list_files", depth=9, limit=2) for entry in page["entries"]]
    assert [(entry["path"], entry["type"]) for entry in entries] == [
        (".git", "directory"),
        ("d", "directory"),
        ("d/e", "directory"),
        ("d/e/f", "file"),
        ("link", "link"),
        ("pipe", "special"),
    ]
    assert (entries[3]["size"], entries[3]["mode"], entries[4]["target"]) == (3, "644", "d")
    assert [entry["path"] for entry in tools("list_files", path="link")["entries"]] == ["link/e"]
    assert "read_file" in tools.refusal("list_files", path="d/e/f")


def test_each_change_is_audited_and_undone_by_one_call(tools, host):
    first = tools("write_file", path="file", content="1")
    # Its fsync makes a commit in mid-command, and output/ a second one at the end.
    second = tools("run_command", command="printf 2 >> file; sync file; mkdir -p output; cp file output/")
    third = tools("edit_file", path="file", old_text="2", new_text="3")
    assert first["durable"] and third["durable"]
    audit = Path(host.json("sandbox", "inspect", "box")["audit_log"]).read_text()
    assert first["command_id"] in audit
    commands = {commit["commit"]: commit.get("command") for commit in tools("history")["commits"]}
    assert commands[third["commit"]].startswith("edit_file file")
    assert "changed no file" in tools.refusal("rollback", to=tools("run_command", command="true")["undo"])

    undone = tools("rollback", to=second["undo"])
    assert tools.sh("cat file; find . -type f") == "1./file\n"
    tools("rollback", to=undone["undo"])
    tools("rollback", to=tools("run_command", command="rm file")["undo"])
    assert tools.get("file") == b"13"
    tools("rollback", to=first["undo"])
    assert tools.sh("find . -type f") == ""


def test_undo_never_goes_further_back_than_asked(tools):
    undos = [tools("write_file", path="file", content=str(n))["undo"] for n in range(105)]
    refused = 0
    for n in range(1, 9):
        answer = tools.answer("diff", {"from": undos[n]})
        refused += not answer["ok"]
        assert not answer["ok"] or f"\n-{n - 1}\n" in answer["result"]["patch"]
    assert 0 < refused < 8


def test_snapshots_and_diffs(tools, host):
    tools.sh("seq -f '%g €' 50 > a; echo 'junk' > .gitignore")
    tools("snapshot", name="ready")
    assert "replace" in tools.refusal("snapshot", name="ready")
    command = tools("run_command", command="echo x >> a; echo y > b; echo z > junk")
    tools.sh("echo later > c")
    whole = "".join(page["patch"] for page in tools.pages("diff", limit=301))
    assert whole == host.run("agentfs", "diff", "box").stdout != ""
    one = tools("diff", from_=command["undo"], to="after:" + command["command_id"], stat=True)
    assert [(change["path"], change["lines_added"]) for change in one["changes"]] == [("a", 1), ("b", 1)]
    assert (
        tools("diff", from_="ready", paths=["/workspace/current/junk"], include_ignored=True)["files_changed"]
        == 1
    )
    assert "history" in tools.refusal("diff", from_="other@base")
    tools("rollback", to="ready")
    assert tools("diff", from_="ready")["patch"] == ""


def test_the_pages_of_different_diffs_do_not_mix(tools, host):
    tools.sh("seq 300 > a; seq 400 > b")
    first = tools("diff", limit=100)
    only_b = tools("diff", limit=100, paths=["b"])
    tools.sh("seq 2 300 > a")
    ends = {"from_": first["from"], "to": first["to"]}
    old = host.run("agentfs", "diff", "box@base", f"box@{first['to']}").stdout
    assert tools("diff", offset=100, limit=100)["patch"] == host.run("agentfs", "diff", "box").stdout[100:200]
    assert (
        tools("diff", offset=100, limit=100, paths=["b"], **ends)["patch"] == old[-only_b["size"] :][100:200]
    )
    for offset in (200, 100, len(old) - 1, len(old) + 1):
        assert tools("diff", offset=offset, limit=100, **ends)["patch"] == old[offset : offset + 100]
    assert "changed no file" in tools.refusal("diff", to="after:0")
    assert "no snapshot or commit" in tools.refusal("rollback", to="missing")


def test_counts_come_in_pages(tools):
    tools.sh("for n in $(seq 501); do echo > $((1000 + n)); done; seq 7 > z")
    first, last = tools.pages("diff", stat=True)
    assert (len(first["changes"]), last["files_changed"]) == (500, 502)
    assert [(change["path"], change["lines_added"]) for change in last["changes"]] == [("1501", 1), ("z", 7)]


def test_calls_do_not_read_what_the_mount_reads(proxied_host, proxy):
    tools = Tools(proxied_host)

    def listings(tool, **arguments):
        proxy.take_traffic()
        tools(tool, **arguments)
        return sum("box%2Flog" in request.query.replace("/", "%2F") for request in proxy.take_traffic())

    # A writer lists its log before and after its opening, and a fork its parent's around its pin.
    assert 0 < listings("sandbox_create") <= 2
    undo = tools("run_command", command="seq 1000 > a")["undo"]
    assert listings("sandbox_create", sandbox_id="fork", from_="box") <= 2
    first = tools("diff", limit=100)
    assert listings("diff", from_=first["from"], to=first["to"], offset=100, limit=100) == 0
    assert listings("diff", from_=undo) <= 2
    assert listings("rollback", to=undo) == 0
    for name in ("fork", "box"):
        tools("sandbox_destroy", sandbox_id=name)
    assert 0 < listings("sandbox_create") <= 2
    tools("sandbox_destroy")
    tools.process.stdin.close()
    assert tools.process.wait() == 0


def test_a_namesake_bucket_on_another_server_is_another_store(proxied_host, minio):
    proxied_host.sandbox("box")
    tools = Tools(proxied_host, "--endpoint", minio.endpoint)
    assert "another store" in tools.refusal("rollback", to="1")
    tools.process.stdin.close()
    assert tools.process.wait() == 0


def test_a_link_that_is_swapped_in_does_not_lead_out(tools):
    tools.sh("mkdir real; printf in > real/file; printf out > /tmp/file; ln -s /tmp link")
    swap = "import ctypes\nwhile True: ctypes.CDLL(None).renameat2(-100, b'real', -100, b'link', 2)"
    tools("run_command", command='python3 -c "$SWAP"', env_vars={"SWAP": swap}, background=True)
    wait_until(lambda: not tools.answer("read_file", {"path": "real/file"})["ok"], "a swap")
    answers = [tools.answer("read_file", {"path": "real/file"}) for _ in range(200)]
    assert {answer["result"]["content"] for answer in answers if answer["ok"]} == {"in"}


def test_an_image_without_bash(serve, host):
    image = host.home / "image"
    libraries = [word for word in host.run("ldd", "/bin/sh").stdout.split() if word.startswith("/")]
    for path in ("/bin/sh", *libraries):
        (image / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, image / path[1:])
    tools = serve("--image", image)
    tools("sandbox_create")
    assert tools.sh("echo $0 | { read shell; echo $shell > file; }") == ""
    assert tools.get("file") == b"/bin/sh\n"
    started = tools("run_command", command="echo up", background=True)
    wait_until(
        lambda: tools("read_output", command_id=started["command_id"])["content"] == "up\n", "its output"
    )
