"""Tool calls, through the Python client and through MCP."""

import argparse
import importlib.util
import json
import sys
from pathlib import Path

from .commands import run
from .fixtures import Fixtures
from .results import Sample
from .sandbox_host import LIMIT_S, SandboxHost, sandbox_host
from .suite import TROUBLE, Bench, Step, Suite, announce

CLIENTS = {"python": "Python", "mcp": "MCP", "sdk": "the MCP SDK"}
SMALL_BYTES = 1024


class ToolSuite(Suite):
    name = "tools"

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        self._turns, self._large_mb = (10, 3) if fixtures.small else (1000, 100)
        works = {"true": "Run `true`", "read": "Read 1 KiB", "pages": f"Read {self._large_mb} MB in pages"}
        self.rows = [
            Step(f"{client}-{work}", f"{title}, through {through}")
            for work, title in works.items()
            for client, through in CLIENTS.items()
            if client != "sdk" or importlib.util.find_spec("mcp")
        ]

    def measure(self, bench: Bench) -> None:
        with sandbox_host(bench) as host:
            host.agentfs("sandbox", "create", "one")
            fill = (
                f"head -c {SMALL_BYTES} /dev/zero | tr '\\0' x >small && "
                f"head -c {self._large_mb}000000 /dev/urandom >large && sha256sum large"
            )
            digest = host.agentfs("sandbox", "exec", "one", "--", "sh", "-c", fill).split()[0]
            answers = {"true": 0, "read": "x" * SMALL_BYTES, "pages": digest}
            for row in self.rows:
                client, work = row.name.split("-")
                try:
                    sample = self._sample(host, client, work, answers[work])
                except TROUBLE as error:
                    sample = Sample(problem=f"failed: {error}")
                announce("agentfs", row.name, sample)
                bench.results.add(row.name, "agentfs", sample)

    def _sample(self, host: SandboxHost, client: str, work: str, answer: object) -> Sample:
        turns = 1 if work == "pages" else self._turns
        figures = json.loads(
            run(
                [sys.executable, "-Bm", "bench.tool_caller", client, work, "one", str(turns), host.program],
                environment={**host.environment, "PYTHONPATH": str(Path(__file__).resolve().parent.parent)},
                limit_s=LIMIT_S,
            )
        )
        if figures["answer"] != answer:
            return Sample(problem=f"wrong: it gave {figures['answer']!r:.80}")
        if work != "pages":
            return Sample.of_times(figures["times_s"])
        return Sample(
            {
                "returned_s": figures["times_s"][0],
                "server_mb": figures["server_bytes"] / 1e6,
                "client_mb": figures["client_bytes"] / 1e6,
            }
        )
