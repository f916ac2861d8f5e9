"""Times real work on agentfs, a local disk, the floor and each peer found on PATH."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from . import report
from .agent_suite import AgentSuite
from .command_suite import CommandSuite
from .commands import FailedError
from .fixtures import Fixtures
from .mount_suite import MountSuite
from .results import Results
from .sandbox_suite import SandboxSuite
from .shape_suite import ShapeSuite
from .shared_suite import SharedSuite
from .suite import Bench, Suite, serving
from .sweep_suite import SweepSuite
from .tool_suite import ToolSuite
from .work_suite import WorkSuite

SUITES: list[type[Suite]] = [
    MountSuite,
    WorkSuite,
    CommandSuite,
    SweepSuite,
    SandboxSuite,
    SharedSuite,
    ToolSuite,
    ShapeSuite,
    AgentSuite,
]


def names(text: str) -> list[str]:
    return [name.strip().lower() for name in text.split(",") if name.strip()]


def make_parser() -> argparse.ArgumentParser:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentfs-bench"
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=".", metavar="DIR", help="where make was run (default: here)")
    add("--suites", type=names, metavar="A,B", help=f"of {', '.join(s.name for s in SUITES)} (default: all)")
    add("--systems", type=names, metavar="A,B", help="default: ext4, floor, agentfs and the peers on PATH")
    add("--rows", type=names, metavar="A,B", help="these, and the rows that they need (default: all)")
    add("--delay", type=float, default=20, metavar="MS", help="added to each request (default: 20)")
    add("--repeats", type=int, default=3, metavar="N", help="turns of a short row (default: 3)")
    add("--thorough", action="store_true", help="also the turns and peers that decide no target")
    add("--limit", type=float, metavar="S", help="stop a peer after this long on a row (default: adaptive)")
    add("--small", action="store_true", help="tiny inputs, to try a driver: the figures mean nothing")
    add("--huge-gib", type=int, default=2, metavar="N", help="the huge file, kept in --work (default: 2)")
    add("--json", type=Path, metavar="FILE", help="also write every sample to FILE, after each suite")
    add("--fixtures", type=Path, default=cache, metavar="DIR", help="inputs' cache (default: %(default)s)")
    add("--work", type=Path, default="/var/tmp", metavar="DIR", help="the disk to use (default: %(default)s)")
    # In memory, because a real bucket does not compete for the client's disk.
    add("--server-dir", type=Path, default="/dev/shm", metavar="DIR", help="MinIO's (default: %(default)s)")
    return parser


def require_known(kind: str, given: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        make_parser().error(f"no {kind} is called {unknown[0]!r}; choose from {', '.join(known)}")


def choose_suites(options: argparse.Namespace, fixtures: Fixtures) -> list[Suite]:
    """Refuses now what would otherwise fail minutes into the run."""
    require_known("suite", options.suites or [], [kind.name for kind in SUITES])
    suites = [kind(options, fixtures) for kind in SUITES if kind.name in (options.suites or [kind.name])]
    require_known("row", options.rows or [], [row.name for suite in suites for row in suite.rows])
    known = dict.fromkeys(name for suite in suites for name in (*suite.subjects, *suite.peers))
    require_known("system", options.systems or [], list(known))
    for suite in suites:
        suite.select(options.rows or [row.name for row in suite.rows])
    suites = [suite for suite in suites if suite.rows and suite.systems]
    if not suites:
        make_parser().error("none of those systems has any of those rows")
    for program in ["minio", *(program for suite in suites for program in suite.programs())]:
        if isinstance(program, Path) and not program.exists():
            raise FailedError(f"{program} is missing; run make, and name the directory with --build")
        if isinstance(program, str) and not shutil.which(program):
            raise FailedError(f"{program} is not on PATH; see docs/performance.md")
    return suites


def measure(options: argparse.Namespace, fixtures: Fixtures, suites: list[Suite]) -> Results:
    results = Results()
    settings = {name: getattr(options, name) for name in ("repeats", "small", "thorough", "huge_gib")}
    settings["delay_ms"] = options.delay
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=options.work.resolve()) as directory,
        serving(options.server_dir, options.delay) as (minio, proxy),
    ):
        bench = Bench(Path(directory), options.build.resolve(), fixtures, minio, proxy, results)
        for suite in suites:
            start = time.monotonic()
            with bench.surviving(suite.rows, "agentfs"):
                suite.measure(bench)
            print(f"The {suite.name} suite took {time.monotonic() - start:.0f} s", file=sys.stderr)
            if options.json:
                options.json.write_text(report.as_json(results, settings))
    return results


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.repeats < 1 or options.delay < 0 or (options.limit is not None and options.limit <= 0):
        parser.error("--repeats and --limit must be above 0, and --delay not below it")
    if options.huge_gib < 1:
        parser.error("--huge-gib must be above 0")
    fixtures = Fixtures.load(options.fixtures.resolve(), options.small)
    suites = choose_suites(options, fixtures)

    results = measure(options, fixtures, suites)
    print(report.as_text(results, suites))
    return int(any(results.problem(row.name, name) for s in suites for row in s.rows for name in s.subjects))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that mounts are cleaned up
    try:
        sys.exit(main())
    except (FailedError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
