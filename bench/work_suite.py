"""Package installs, a build, git, a search and data analysis, on a mounted filesystem."""

import argparse
import hashlib
import random
import shutil
import sys
from pathlib import Path

from .commands import Command, run
from .fixtures import Fixtures
from .mount_suite import MountSuite
from .suite import Bench
from .workloads import Check, Row

CHECKOUT = Path(__file__).parent.parent
PACKAGES = ["pandas==2.2.3", "numpy==2.1.3", "sympy==1.13.3"]
UV = "uv==0.5.11"
CSV_ROWS = 3_000_000
SUM_CSV = "import pandas; pandas.read_csv('in.csv').groupby('key').sum().to_csv('sums.csv')"


def shell(script: str, *arguments: str | Path) -> Command:
    return ["sh", "-ec", script, "sh", *arguments]


def write_csv(path: Path, rows: int) -> None:
    numbers = random.Random(0)
    with path.open("w") as file:
        file.write("key,count,price\n")
        file.writelines(f"k{n % 1000},{numbers.randrange(10**6)},{numbers.random()}\n" for n in range(rows))


class WorkSuite(MountSuite):
    name = "work"

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
        self._inputs = fixtures.directory / f"work-{recipe}"
        self.rows = [*self._python_rows(), *self._source_rows()]

    def programs(self) -> list[str | Path]:
        return [*super().programs(), "rg", "autoreconf"]

    def measure(self, bench: Bench) -> None:
        if not (self._inputs / "complete").exists():
            self._make_inputs()
        super().measure(bench)

    def _make_inputs(self) -> None:
        """The only step that needs PyPI."""
        inputs = self._inputs
        shutil.rmtree(inputs, ignore_errors=True)
        run([sys.executable, "-m", "venv", inputs / "tools"])
        run([inputs / "tools/bin/pip", "install", UV])
        run([inputs / "tools/bin/pip", "download", "--dest", inputs / "wheels", *PACKAGES])
        run(self._uv_install(inputs / "warm-up"))
        run(["git", "clone", CHECKOUT, inputs / "source"])
        run(["autoreconf", "--install"], cwd=inputs / "source")
        write_csv(inputs / "in.csv", CSV_ROWS // 100 if self.fixtures.small else CSV_ROWS)
        (inputs / "complete").touch()

    def _offline(self) -> Command:
        return ["--no-index", "--find-links", self._inputs / "wheels", *PACKAGES]

    def _uv_install(self, target: str | Path) -> Command:
        """It copies, as it must from a cache on another filesystem."""
        return [
            *(self._inputs / "tools/bin/uv", "pip", "install", "--link-mode=copy", "--target", target),
            *("--cache-dir", self._inputs / "uv-cache", "--python", sys.executable, *self._offline()),
        ]

    def _python_rows(self) -> list[Row]:
        def imports(place: str) -> list[Check]:
            return [Check(["env", f"PYTHONPATH={place}", sys.executable, "-SBc", "import pandas, sympy"])]

        pip: Command = [self._inputs / "tools/bin/pip", "install", "--target=by-pip", *self._offline()]
        return [
            Row("pip", "pip install", pip, imports("by-pip"), writes=True),
            Row("uv", "uv pip install", self._uv_install("by-uv"), imports("by-uv"), writes=True),
            Row(
                "pandas",
                "pandas on a CSV",
                ["env", "PYTHONPATH=by-pip", sys.executable, "-Sc", SUM_CSV],
                [Check(shell("wc -l <sums.csv"), "1001\n")],
                prepare=[["cp", self._inputs / "in.csv", "."]],
                needs=["pip"],
                writes=True,
            ),
            Row(
                "ripgrep",
                "ripgrep of an install",
                ["rg", "--no-ignore", "--count", "^class DataFrame\\(", "by-uv"],
                [
                    Check(
                        ["rg", "--no-ignore", "-c", "^class DataFrame\\(", "by-uv/pandas/core/frame.py"],
                        "1\n",
                    )
                ],
                needs=["uv"],
            ),
        ]

    def _source_rows(self) -> list[Row]:
        unchanged = [Check(["git", "-C", "source", "diff", "--exit-code", "HEAD"])]
        copy = shell('cp -r --preserve=timestamps "$1" .; git -C source status', self._inputs / "source")
        return [
            Row(
                "build",
                "configure and make -j",
                shell("cd source; ./configure CC=/usr/bin/cc CFLAGS=-O1; make -j$(nproc) mount.agentfs"),
                [Check(shell("source/mount.agentfs --version >/dev/null"))],
                prepare=[copy],
                writes=True,
            ),
            Row(
                "checkout",
                "git checkout of the first commit, and back",
                shell("cd source; git checkout $(git rev-list HEAD | tail -n 1); git checkout -"),
                unchanged,
                needs=["build"],
                writes=True,
            ),
        ]
