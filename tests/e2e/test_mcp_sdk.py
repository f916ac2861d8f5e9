"""An agent's whole task, through the official MCP SDK's client."""

import asyncio
import json

import pytest

REPOSITORY = r"""
git init -q .
printf 'def mean(values):\n    return sum(values) // len(values)\n' >stats.py
cat >test_stats.py <<END
import unittest
from stats import mean

class Mean(unittest.TestCase):
    def test_fraction(self):
        self.assertEqual(mean([1, 2]), 1.5)
END
echo __pycache__/ >.gitignore
git add . && git -c user.name=Test -c user.email=test@example.com commit -qm 'Add mean'
"""
RUN_TESTS = "python3 -B -m unittest"


async def fix_the_test(client, published):
    listed = (await client.list_tools()).tools
    assert {tool.name: tool.input_schema for tool in listed} == {
        tool["name"]: tool["inputSchema"] for tool in published["tools"]
    }

    async def call(tool, **arguments):
        result = await client.call_tool(tool, {"sandbox_id": "fix", **arguments})
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    await call("sandbox_create", **{"from": "project"})
    failing = await call("run_command", command=RUN_TESTS)
    assert failing["exit_code"] == 1 and "1 != 1.5" in failing["stderr"]
    assert "stats.py" in [entry["path"] for entry in (await call("list_files"))["entries"]]
    assert "//" in (await call("read_file", path="stats.py"))["content"]

    refused = await client.call_tool("edit_file", {"sandbox_id": "fix", "path": "stats.py", "old_text": 7})
    assert refused.is_error and "_text" in refused.content[0].text
    await call("edit_file", path="stats.py", old_text="//", new_text="/")
    assert (await call("run_command", command=RUN_TESTS))["exit_code"] == 0
    patch = (await call("diff"))["patch"]

    mistake = await call("run_command", command="rm -rf .git test_stats.py")
    assert "deleted file" in (await call("diff"))["patch"]
    await call("rollback", to=mistake["undo"])
    assert (await call("diff"))["patch"] == patch
    restored = await call("run_command", command=f"{RUN_TESTS} && git status --short && git log --format=%s")
    assert restored["stdout"] == " M stats.py\nAdd mean\n"
    await call("sandbox_destroy")
    return patch


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_fixes_a_failing_test_and_undoes_a_command(rig, s3_store, pytestconfig, mode):
    import mcp  # takes a second, which the other tests are spared

    host = rig.host(s3_store)
    repository = host.home / "repository"
    repository.mkdir()
    host.run("sh", "-ec", REPOSITORY, cwd=repository)
    host.run("agentfs", "import", "project", repository)
    published = json.loads((pytestconfig.rootpath / "agent-protocol.json").read_text())
    server = mcp.StdioServerParameters(command=str(rig.programs / "agentfs"), args=["mcp"], env=host.env)

    async def work():
        async with mcp.Client(server, mode=mode) as client:
            assert (client.protocol_version >= "2026") == (mode == "auto")
            return await fix_the_test(client, published)

    (host.home / "fix.patch").write_text(asyncio.run(work()))
    host.run("sh", "-c", RUN_TESTS, cwd=repository, status=1)
    host.run("git", "apply", host.home / "fix.patch", cwd=repository)
    host.run("sh", "-c", RUN_TESTS, cwd=repository)
