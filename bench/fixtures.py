"""The inputs: a real node_modules as a tar, a git repository and an npm cache; and random bytes."""

import hashlib
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from . import jobs
from .commands import Command, run

PROJECT = Path(__file__).parent / "project"
MIB = 1 << 20

# Mounted by root, agentfs shows another owner, which git would otherwise refuse.
GIT_CONFIG = """\
[safe]
directory = *
[user]
name = bench
email = bench@example.invalid
"""


@dataclass(frozen=True)
class Fixtures:
    directory: Path
    small: bool

    @staticmethod
    def load(cache: Path, small: bool) -> "Fixtures":
        """Builds them on first use, which needs the npm registry."""
        recipe = (PROJECT / "package-lock.json").read_bytes() + Path(__file__).read_bytes()
        name = f"{'small' if small else 'full'}-{hashlib.sha256(recipe).hexdigest()[:12]}"
        fixtures = Fixtures(cache / name, small)
        if not (fixtures.directory / "digest").exists():
            print(f"Building fixtures in {fixtures.directory}", file=sys.stderr)
            fixtures._build()
        return fixtures

    @property
    def tar(self) -> Path:
        return self.directory / "tree.tar"

    @property
    def repository(self) -> Path:
        return self.directory / "repository.git"

    @property
    def large_file(self) -> Path:
        return self.directory / "random"

    @property
    def large_file_bytes(self) -> int:
        return (32 if self.small else 1024) * MIB

    @property
    def digest(self) -> str:
        """Of node_modules, however it was made."""
        return (self.directory / "digest").read_text()

    @property
    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        return inherited | {"GIT_CONFIG_GLOBAL": f"{self.directory}/gitconfig", "GIT_CONFIG_NOSYSTEM": "1"}

    def npm_ci(self, project: Path) -> Command:
        return [
            *("npm", "ci", "--prefix", project, "--cache", self.directory / "npm-cache"),
            *("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--logs-max=0"),
            "--omit=dev" if self.small else "--include=dev",
        ]

    def _build(self) -> None:
        if self.directory.exists():
            shutil.rmtree(self.directory)
        project = self.directory / "project"
        shutil.copytree(PROJECT, project, copy_function=shutil.copyfile)
        (self.directory / "gitconfig").write_text(GIT_CONFIG)
        git: Command = ["git", "--git-dir", self.repository]
        steps: list[Command] = [
            self.npm_ci(project),
            ["tar", "cf", self.tar, "--sort=name", "node_modules"],
            ["git", "init", "--bare", self.repository],
            [*git, "--work-tree=.", "add", "--force", "node_modules"],
            [*git, "--work-tree=.", "-c", "gc.auto=0", "commit", "--message=Add dependencies"],
            [*git, "gc"],
        ]
        for step in steps:
            run(step, cwd=project, environment=self.environment)
        with self.large_file.open("wb") as file:
            file.writelines(os.urandom(MIB) for _ in range(self.large_file_bytes // MIB))
        digest = run(jobs.command("digest_tree", project / "node_modules"))
        shutil.rmtree(project)
        os.sync()  # or the disk would write all this out during the first rows
        (self.directory / "digest").write_text(digest)  # last: it marks the set as complete
