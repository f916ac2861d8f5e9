"""Makes tool calls and prints their figures. It is a process of its own, so that its memory is a client's.

Usage: python3 -m bench.tool_caller CLIENT WORK SANDBOX TURNS AGENTFS
"""

import asyncio
import base64
import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import agentfs

from .commands import FailedError, family, peak_memory_bytes

Json = dict[str, Any]
Call = Callable[[str, Json], Awaitable[Json]]

MCP_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@asynccontextmanager
async def bare_mcp(program: str) -> AsyncIterator[Call]:
    with subprocess.Popen([program, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        async def call(name: str, arguments: Json) -> Json:
            assert server.stdin and server.stdout
            params = {"name": name, "arguments": arguments, "_meta": MCP_META}
            request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()
            return dict(json.loads(server.stdout.readline())["result"]["structuredContent"])

        yield call


@asynccontextmanager
async def sdk_mcp(program: str) -> AsyncIterator[Call]:
    import mcp  # only these rows need it

    async with mcp.Client(
        mcp.StdioServerParameters(command=program, args=["mcp"], env=dict(os.environ))
    ) as client:

        async def call(name: str, arguments: Json) -> Json:
            return dict((await client.call_tool(name, arguments)).structured_content)

        yield call


class PythonCaller:
    """Uses the blocking flavour."""

    def __init__(self, sandbox: agentfs.Sandbox) -> None:
        self._sandbox = sandbox

    async def true(self) -> object:
        return self._sandbox.commands.run("true").exit_code

    async def read(self) -> object:
        return self._sandbox.files.read("small")

    async def pages(self) -> object:
        digest = hashlib.sha256()
        for page in self._sandbox.files.read("large", format="stream"):
            digest.update(page)
        return digest.hexdigest()


class McpCaller:
    def __init__(self, call: Call, sandbox_id: str) -> None:
        self._send, self._sandbox_id = call, sandbox_id

    def _call(self, name: str, **arguments: object) -> Awaitable[Json]:
        return self._send(name, {"sandbox_id": self._sandbox_id, **arguments})

    async def true(self) -> object:
        return (await self._call("run_command", command="true"))["exit_code"]

    async def read(self) -> object:
        return (await self._call("read_file", path="small"))["content"]

    async def pages(self) -> object:
        digest = hashlib.sha256()
        page: Json = {"eof": False, "next_offset": 0}
        while not page["eof"]:
            offset = page["next_offset"]
            page = await self._call(
                "read_file", path="large", encoding="base64", offset=offset, limit=1 << 20
            )
            digest.update(base64.b64decode(page["content"]))
        return digest.hexdigest()


async def measure(caller: PythonCaller | McpCaller, work: str, turns: int) -> Json:
    await caller.true()  # the server's start is not timed
    times_s, answers = [], set()
    for _ in range(turns):
        start = time.monotonic()
        answers.add(await getattr(caller, work)())
        times_s.append(time.monotonic() - start)
    if len(answers) != 1:
        raise FailedError("the answers differ from one turn to the next")
    client, *server = map(peak_memory_bytes, family(os.getpid()))
    return {"times_s": times_s, "answer": answers.pop(), "client_bytes": client, "server_bytes": sum(server)}


async def main(client: str, work: str, sandbox_id: str, turns: str, program: str) -> Json:
    if client == "python":
        with agentfs.Client([program, "serve"]) as ours:
            return await measure(PythonCaller(agentfs.Sandbox(sandbox_id, ours)), work, int(turns))
    async with {"mcp": bare_mcp, "sdk": sdk_mcp}[client](program) as call:
        return await measure(McpCaller(call, sandbox_id), work, int(turns))


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
