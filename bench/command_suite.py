"""Commands that need no mount: import and export against restic, and fork and diff at two sizes."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from . import jobs, million
from .client import Client
from .commands import Command, FailedError, run
from .files import write_files
from .fixtures import Fixtures
from .results import Sample, verify
from .suite import TROUBLE, Bench, Step, Suite, announce

EDITED_FILES = 10
EDIT = "edited by the agent"


def spread(paths: Sequence[str]) -> list[str]:
    """Far apart, so that no two share a page of the tree."""
    return [paths[len(paths) * i // EDITED_FILES] for i in range(EDITED_FILES)]


class CommandSuite(Suite):
    name = "commands"
    peers = ("restic",)

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        self._many = 2_000 if fixtures.small else 1_000_000
        self.rows = [
            Step("import", "Import the tree"),
            Step("export", "Export the tree, cold"),
            Step("fork", "Fork the tree"),
            Step("diff", "Diff ten files of the tree, cold"),
            Step("fork-million", f"Fork {self._many:,} files"),
            Step("diff-million", f"Diff ten of {self._many:,} files, cold"),
        ]

    def measure(self, bench: Bench) -> None:
        source = bench.directory / "source"
        source.mkdir()
        run(["tar", "xf", self.fixtures.tar, "-C", source])
        # Each keeps its files until the end: ext4 is slow to create files just after deleting many.
        for system in self.systems * self.options.repeats:
            self._attempt(bench, system, ["import", "export"], lambda c, s=system: self._copy(c, s, source))
        if "agentfs" in self.systems:
            self._attempt(bench, "agentfs", ["fork", "diff"], lambda c: self._branch_tree(c, source))
            self._attempt(bench, "agentfs", ["fork-million", "diff-million"], self._branch_million)

    def _attempt(self, bench: Bench, system: str, rows: list[str], work: Callable[..., list[Sample]]) -> None:
        """`work` gives a sample for each row in turn, once or many times over."""
        wanted = [row.name for row in self.rows]
        if not any(name in wanted for name in rows):
            return
        client = Client(bench)
        try:
            samples = work(client)
        except TROUBLE as error:
            samples = [Sample(problem=f"failed: {error}") for _ in rows]
        bench.drop_bucket(client.bucket)
        for index, sample in enumerate(samples):
            if (row := rows[index % len(rows)]) in wanted:
                announce(system, row, sample)
                bench.results.add(row, system, sample)

    def _copy(self, client: Client, system: str, source: Path) -> list[Sample]:
        copy = client.directory / "copy"
        if system == "restic":
            client.run(["restic", "init"])
            stored, _ = client.time(["restic", "backup", source.name])
            restored, _ = client.time(["restic", "restore", "latest", "--target", copy])
            copy /= source.name
        else:
            stored, _ = client.time([client.agentfs, "import", "template", source, "--all"])
            restored, _ = client.time([client.agentfs, "export", "template", copy])
        digest = run(jobs.command("digest_tree", copy / "node_modules"))
        return [verify(sample, digest, self.fixtures.digest) for sample in (stored, restored)]

    def _branch_tree(self, client: Client, source: Path) -> list[Sample]:
        client.run([client.agentfs, "import", "template", source, "--all"])
        paths = spread(sorted(str(p.relative_to(source)) for p in source.rglob("package.json")))
        return self._branch(client, {path: (source / path).read_text() for path in paths})

    def _branch_million(self, client: Client) -> list[Sample]:
        script = '"$1" "$2" "$3" | "$4" import template -'
        arguments: Command = [sys.executable, million.__file__, str(self._many), client.agentfs]
        client.run(["bash", "-o", "pipefail", "-c", script, "bash", *arguments])
        (session,) = json.loads(client.run([client.agentfs, "ls", "-l", "--json"]))["sessions"]
        if session["inodes"] < self._many:
            raise FailedError(f"the session has only {session['inodes']} files")
        indices = [self._many * i // EDITED_FILES for i in range(EDITED_FILES)]
        return self._branch(client, {million.path_of(i): million.content_of(i).decode() for i in indices})

    def _branch(self, client: Client, files: dict[str, str]) -> list[Sample]:
        """Forks the template, edits these files in the fork, and checks the patch by applying it."""
        edited = {path: f"{text}{EDIT}\n" for path, text in files.items()}
        samples = []
        for turn in range(self.options.repeats):
            fork, work = f"fork-{turn}", client.directory / f"work-{turn}"
            forked, _ = client.time([client.agentfs, "fork", "template", fork])
            inherited = client.run([client.agentfs, "cat", fork, *files])
            write_files(work, edited)
            client.run([client.agentfs, "import", fork, work, "--all"])
            compared, patch = client.time([client.agentfs, "diff", fork])
            write_files(work, files | {"patch": patch})
            run(["git", "apply", "patch"], cwd=work, environment=self.fixtures.environment)
            applied = {path: (work / path).read_text() for path in files}
            samples += [
                verify(forked, inherited, "".join(files.values())),
                verify(compared, (patch.count("diff --git "), applied), (len(files), edited)),
            ]
        return samples
