"""The third-party packages and projects that the work suite uses, pinned and fetched once."""

import hashlib
import os
import random
import shutil
import sys
from pathlib import Path

from .commands import Command, run
from .fixtures import PROJECT, Fixtures

PACKAGES = ["pandas==2.2.3", "numpy==2.1.3", "sympy==1.13.3"]
TOOLS = ["uv==0.5.11", "asgiref==3.8.1", "sqlparse==0.5.3"]
PNPM = "pnpm@9.15.9"
DJANGO = "4.2.16"
RIPGREP = "14.1.1"
OPENSSL_BUILT = "111.28.2+1.1.1w"
OPENSSL_TAGS = {"old": "111.0.1+1.1.1", "new": "300.5.0+3.5.0"}
CSV_ROWS = 3_000_000
SUM_CSV = "import pandas; pandas.read_csv('in.csv').groupby('key').sum().to_csv('sums.csv')"
DJANGO_SETTINGS = """\
from test_sqlite import *

for alias, database in DATABASES.items():
    database["TEST"] = {"NAME": f"{alias}.db"}
"""


def without_ccache(*command: str | Path) -> Command:
    path = os.pathsep.join(entry for entry in os.get_exec_path() if "ccache" not in entry)
    return ["env", f"PATH={path}", *command]


def write_csv(path: Path, rows: int) -> None:
    numbers = random.Random(0)
    with path.open("w") as file:
        file.write("key,count,price\n")
        file.writelines(f"k{n % 1000},{numbers.randrange(10**6)},{numbers.random()}\n" for n in range(rows))


class WorkInputs:
    """Where each input is, and the commands that both the rows and the making of the inputs use."""

    def __init__(self, fixtures: Fixtures) -> None:
        self._fixtures = fixtures
        recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
        self._directory = top = fixtures.directory / f"work-{recipe}"
        self.tools = top / "tools/bin"
        self.csv = top / "in.csv"
        self.sums = top / "sums.csv"
        self.by_uv = top / "by-uv"
        self.by_pnpm = top / "by-pnpm"
        self.ripgrep = self._crate("ripgrep", RIPGREP)
        self.configured_openssl = top / "openssl"
        self.releases = top / "releases.git"
        self.django = top / f"Django-{DJANGO}"

    def release(self, tag: str) -> Path:
        return self._openssl(OPENSSL_TAGS[tag])

    def wheels(self) -> Command:
        return ["--no-index", "--find-links", self._directory / "wheels", *PACKAGES]

    def uv_install(self, target: str | Path) -> Command:
        """It copies, as it must from a cache on another filesystem."""
        return [
            *(self.tools / "uv", "pip", "install", "--link-mode=copy", "--target", target),
            *("--cache-dir", self._directory / "uv-cache", "--python", sys.executable, *self.wheels()),
        ]

    def pnpm_install(self, project: str | Path) -> Command:
        """It copies, for the same reason."""
        return [
            *self._pnpm(project),
            *("install", "--frozen-lockfile", "--ignore-scripts", "--package-import-method=copy"),
            *["--prod"] * self._fixtures.small,
        ]

    def cargo(self, *arguments: str | Path) -> Command:
        return without_ccache(f"CARGO_HOME={self._directory}/cargo", "cargo", *arguments)

    def make(self) -> None:
        """Needs PyPI, npm and crates.io, the first time only."""
        if (self._directory / "complete").exists():
            return
        print(f"Building inputs in {self._directory}", file=sys.stderr)
        shutil.rmtree(self._directory, ignore_errors=True)
        self._directory.mkdir()
        self._make_python()
        self._make_django()
        self._make_pnpm()
        self._make_crates()
        self._make_releases()
        os.sync()  # or the disk would write all this out during the first rows
        (self._directory / "complete").touch()

    def _run(self, *commands: Command, cwd: Path | None = None) -> None:
        for command in commands:
            run(command, cwd=cwd or self._directory, environment=self._fixtures.environment)

    def _pnpm(self, project: str | Path) -> Command:
        return [
            *(self._directory / "pnpm/node_modules/.bin/pnpm", "--dir", project),
            *(f"--config.{kind}-dir={self._directory}/pnpm/{kind}" for kind in ("store", "cache", "state")),
            "--config.update-notifier=false",
        ]

    def _crate(self, name: str, version: str) -> Path:
        return self._directory / "crates" / f"{name}-{version}"

    def _openssl(self, version: str) -> Path:
        return self._crate("openssl-src", version) / "openssl"

    def _make_python(self) -> None:
        write_csv(self.csv, CSV_ROWS // 100 if self._fixtures.small else CSV_ROWS)
        self._run(
            [sys.executable, "-m", "venv", self.tools.parent],
            [self.tools / "pip", "install", *TOOLS],
            [self.tools / "pip", "download", "--dest", "wheels", *PACKAGES],
            self.uv_install(self.by_uv),
            ["env", f"PYTHONPATH={self.by_uv}", sys.executable, "-SBc", SUM_CSV],
        )

    def _make_django(self) -> None:
        """Only the source release has the tests."""
        self._run(
            [self.tools / "pip", "download", "--no-deps", "--no-binary=django", f"django=={DJANGO}"],
            ["tar", "xf", f"{self.django}.tar.gz", "--no-same-owner"],
            [self.tools / "python", "-m", "compileall", "-q", self.django / "django"],
        )
        (self.django / "tests/on_files.py").write_text(DJANGO_SETTINGS)

    def _make_pnpm(self) -> None:
        """The versions are those of npm's lock file."""
        shutil.copytree(PROJECT, self.by_pnpm, copy_function=shutil.copyfile)
        self._run(
            ["npm", "install", "--prefix", "pnpm", "--ignore-scripts", "--no-audit", "--no-fund", PNPM],
            [*self._pnpm(self.by_pnpm), "import"],
            self.pnpm_install(self.by_pnpm),
        )

    def _make_crates(self) -> None:
        crates = [f"openssl-src@{version}" for version in (OPENSSL_BUILT, *OPENSSL_TAGS.values())]
        # `cargo info` unpacks a crate as it was published, with its lock file.
        self._run(*(self.cargo("info", crate) for crate in (f"ripgrep@{RIPGREP}", *crates)))
        (unpacked,) = (self._directory / "cargo/registry/src").iterdir()
        unpacked.rename(self.ripgrep.parent)
        self._run(self.cargo("fetch", "--locked"), cwd=self.ripgrep)
        self._openssl(OPENSSL_BUILT).rename(self.configured_openssl)
        configure = without_ccache("sh", "config", "no-shared", "no-asm", "no-tests", "-O0")
        self._run(configure, cwd=self.configured_openssl)

    def _make_releases(self) -> None:
        git: Command = ["git", "--git-dir", self.releases, "-c", "gc.auto=0"]
        self._run(["git", "init", "--bare", self.releases])
        for tag in OPENSSL_TAGS:
            self._run(
                [*git, "--work-tree=.", "add", "--all", "--force"],
                [*git, "--work-tree=.", "commit", f"--message={tag}"],
                [*git, "tag", tag],
                cwd=self.release(tag),
            )
        self._run([*git, "gc"])
