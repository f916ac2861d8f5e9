"""The Python client: from the checkout, and as a wheel in a clean virtualenv."""

import asyncio
import io
import multiprocessing
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentfs
import linux
from agentfs import AsyncSandbox, Client, Sandbox
from rig import make_directory

CROWD = """
import asyncio
from agentfs import AsyncSandbox

async def work(sandbox):
    await sandbox.files.write("name", sandbox.sandbox_id)
    await sandbox.commands.run("tr a-z A-Z <name >shout")
    return await sandbox.files.read("shout")

async def main():
    names = [f"crowd-{n}" for n in range(50)]
    crowd = await asyncio.gather(*(AsyncSandbox.create(sandbox_id=name) for name in names))
    assert sorted(each.sandbox_id for each in await AsyncSandbox.list()) == sorted(names)
    assert await asyncio.gather(*map(work, crowd)) == [name.upper() for name in names]
    assert all(await asyncio.gather(*(sandbox.kill() for sandbox in crowd)))
    print(len(crowd), await AsyncSandbox.list())

asyncio.run(main())
"""


@pytest.fixture
def client(host):
    with Client(env=host.env) as client:
        yield client


@pytest.fixture
def sandbox(client):
    return Sandbox.create(sandbox_id="box", envs={"EVERYWHERE": "1"}, client=client)


@pytest.fixture(scope="module")
def installed(scratch, pytestconfig):
    """The Python of a virtualenv that has the wheel and nothing else."""
    directory = make_directory(scratch, "wheel")
    python = directory / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--isolated", "--quiet", "--no-cache-dir"]
    source = pytestconfig.rootpath / "python"
    with linux.own_network():
        subprocess.run(
            [*pip, "wheel", "--no-index", "--no-build-isolation", "-w", directory, source], check=True
        )
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory / "venv"], check=True)
        (wheel,) = directory.glob("*.whl")
        subprocess.run([*pip, "--python", python, "install", "--no-index", wheel], check=True)
    assert list(directory.glob("venv/lib/*/site-packages/agentfs/py.typed"))
    return python


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_wheel_runs_the_examples_and_fifty_sandboxes(host, installed, pytestconfig):
    (example,) = examples(pytestconfig.rootpath / "README.md")
    (forks,) = examples(pytestconfig.rootpath / "docs/python.md")
    with linux.own_network():
        printed = host.run(installed, "-IW", "error", "-c", example)
        assert printed.stdout.startswith("42\n") and "+print(6 * 7)\n" in printed.stdout
        assert printed.stderr == ""
        assert host.run(installed, "-IW", "error", "-c", forks).stdout == "[False, True]\n"
        assert host.run(installed, "-IW", "error", "-c", CROWD).stdout == "50 []\n"


def test_commands(sandbox):
    sandbox.files.write("sub/file", "")
    result = sandbox.commands.run(
        'echo "$EVERYWHERE$HERE" *; cat >&2', envs={"HERE": "2"}, cwd="sub", stdin="é"
    )
    assert (result.exit_code, result.stdout, result.stderr) == (0, "12 file\n", "é")

    with pytest.raises(agentfs.CommandExitException, match="status 3: why") as failed:
        sandbox.commands.run("echo why >&2; exit 3")
    assert (failed.value.exit_code, failed.value.stderr) == (3, "why\n")
    assert sandbox.commands.run("exit 4", check=False).exit_code == 4
    with pytest.raises(agentfs.TimeoutException) as late:
        sandbox.commands.run("echo begun; sleep 60", timeout=1)
    assert late.value.result.stdout == "begun\n"

    long = sandbox.commands.run("seq 200000")
    assert long.truncated
    assert sandbox.commands.output(long.command_id).content.split() == [str(n + 1) for n in range(200000)]
    server = sandbox.commands.run("sleep 60", background=True)
    assert server.exit_code is None and sandbox.commands.output(server.command_id).running


def test_files_of_several_pages(sandbox, rng):
    data = rng.randbytes(5 << 20)
    sandbox.files.write("data", b"before")
    written = sandbox.files.write("data", io.BytesIO(data))
    assert (written.size, written.durable) == (len(data), True)
    assert sandbox.files.read("data", format="bytes") == data
    pages = list(sandbox.files.read("data", format="stream"))
    assert len(pages) == 5 and b"".join(pages) == data
    with pytest.raises(agentfs.SandboxException, match="UTF-8"):
        sandbox.files.read("data")
    sandbox.rollback(written.undo)
    assert sandbox.files.read("data") == "before"

    text = "\ufeff\0\r\n" + "€" * 400000
    sandbox.files.write("a/text", io.StringIO(text, newline=""))
    assert sandbox.files.read("a/text") == text
    assert [(entry.name, entry.type) for entry in sandbox.files.list(depth=2)] == [
        ("a", "directory"),
        ("text", "file"),
        ("data", "file"),
    ]


def test_history_and_forks(sandbox, client):
    sandbox.files.write("note", "one\n")
    snapshot = sandbox.create_snapshot()
    sandbox.files.edit("note", "one", "two")
    sandbox.commands.run(r"printf 'caf\351\n' >latin; seq 200000 >long")
    patch = sandbox.diff(snapshot.snapshot).encode(errors="surrogateescape")
    assert b"-one\n+two\n" in patch and b"+caf\xe9\n" in patch and patch.count(b"\n+199999\n") == 1
    assert [snapshot.snapshot] in [commit.snapshots for commit in sandbox.history()]

    first, second = sandbox.fork(count=2)
    first.files.write("note", "three\n")
    with Sandbox.create(snapshot.snapshot_id, client=client) as earlier:
        assert [each.files.read("note") for each in (earlier, second, first)] == ["one\n", "two\n", "three\n"]
    assert not earlier.is_running() and not earlier.kill()
    with pytest.raises(agentfs.SandboxException, match=first.sandbox_id):
        sandbox.fork("spare", first.sandbox_id)
    assert len(Sandbox.list(client=client)) == 3


def test_a_sandbox_outlives_its_client(sandbox, client):
    sandbox.pause()
    assert not sandbox.is_running()
    client.close()
    assert Sandbox.connect("box", client=client).run_code("print(6 * 7)").stdout == "42\n"


def test_refusals_leave_the_client_usable(sandbox, client):
    for exception, words, attempt in [
        (agentfs.NotFoundException, "absent", lambda: sandbox.files.read("absent")),
        (agentfs.NotFoundException, "nobody", lambda: Sandbox.connect("nobody", client=client)),
        (
            agentfs.InvalidArgumentException,
            "timeout_seconds",
            lambda: sandbox.commands.run("true", timeout=-1),
        ),
        (agentfs.InvalidArgumentException, "colour", lambda: Sandbox.create(colour="red", client=client)),
        (agentfs.InvalidArgumentException, "bytes", lambda: sandbox.commands.run("cat", stdin=b"x")),
        (agentfs.InvalidArgumentException, "surrogate", lambda: sandbox.commands.run("\udc80")),
        (agentfs.InvalidArgumentException, "the most", lambda: sandbox.commands.run("x" * (17 << 20))),
        (agentfs.SandboxException, "300", lambda: sandbox.commands.run("true", timeout=301)),
        (agentfs.SandboxException, "launch", lambda: client.call("launch")),
    ]:
        with pytest.raises(exception, match=words):
            attempt()
        assert sandbox.is_running()


def test_threads_and_forked_processes_share_a_client(sandbox):
    def echo(n):
        assert sandbox.commands.run(f"echo {n}").stdout == f"{n}\n"

    child = multiprocessing.get_context("fork").Process(target=echo, args=[-1])
    child.start()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(echo, range(64)))
    child.join()
    assert child.exitcode == 0


def test_cancelling_a_task_kills_its_command(client):
    async def work():
        async with await AsyncSandbox.create(client=client) as sandbox:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(sandbox.commands.run("sleep 250", timeout=300), 0.3)
            # Calls run in order, so this would wait for a command that had survived.
            await sandbox.files.write("file", b"\xff")
            assert [page async for page in await sandbox.files.read("file", format="stream")] == [b"\xff"]
        assert not await sandbox.is_running()

    asyncio.run(work())


def test_ctrl_c_kills_the_command_and_the_sandbox(host, pytestconfig):
    script = """
import os, signal, threading
from agentfs import Sandbox
with Sandbox.create() as sandbox:
    threading.Timer(0.3, os.killpg, [os.getpid(), signal.SIGINT]).start()
    sandbox.commands.run("sleep 250", timeout=300)
"""
    source = {"PYTHONPATH": pytestconfig.rootpath / "python/src"}
    host.run(sys.executable, "-Bc", script, env=source, start_new_session=True, status=-signal.SIGINT)
    assert host.json("sandbox", "ls")["sandboxes"] == []


def test_a_lost_server_fails_its_calls_and_is_started_again(host):
    pid_file = host.home / "pid"
    relay = ["sh", "-c", 'echo $$ >"$0"; exec agentfs serve', pid_file]

    async def work(client):
        sandbox = await AsyncSandbox.create(client=client)
        command = asyncio.create_task(sandbox.commands.run("sleep 250"))
        await asyncio.sleep(0)
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        with pytest.raises(agentfs.ConnectionException, match="status -9"):
            await command
        assert (await sandbox.commands.run("echo back")).stdout == "back\n"

    with Client(relay, env=host.env) as client:
        asyncio.run(work(client))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("/absent/agentfs serve", "Install agentfs"),
        ("sh -c 'echo no route >&2; exit 255'", "status 255: no route"),
        ("sh -c 'echo Welcome; read -r line'", "Welcome.*answers no call"),
        ("sh -c 'open", "closing quotation"),
    ],
)
def test_a_command_that_leads_to_no_server(monkeypatch, command, words):
    monkeypatch.setenv("AGENTFS_SERVE_COMMAND", command)
    with Client() as client, pytest.raises(agentfs.ConnectionException, match=words):
        Sandbox.list(client=client)
