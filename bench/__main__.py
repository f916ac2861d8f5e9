"""Times real work on agentfs, a local disk, the floor and each peer found on PATH."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from harness import Minio, Proxy

from . import report, workloads
from .commands import FailedError
from .fixtures import Fixtures
from .peers import PEERS, Peer
from .results import Results
from .runner import Bench, Turn
from .server_rate import measure_server
from .subjects import SUBJECTS, Agentfs, Ext4, Floor
from .targets import deciding_time_s
from .workloads import Row

SUBJECT_LIMIT_S = 120
PEER_LIMIT_S = 10
LONG_ROW_LIMIT_S = 30
# A peer is stopped only this far past the time that decides its target.
MARGIN = 1.1
BUILT = {"floor": "bench/floor", "agentfs": "mount.agentfs"}


def names(text: str) -> list[str]:
    return [name.strip().lower() for name in text.split(",") if name.strip()]


def make_parser() -> argparse.ArgumentParser:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentfs-bench"
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=".", metavar="DIR", help="where make was run (default: here)")
    add("--systems", type=names, metavar="A,B", help="default: ext4, floor, agentfs and the peers on PATH")
    add("--rows", type=names, metavar="A,B", help="these, and the rows that they need (default: all)")
    add("--delay", type=float, default=20, metavar="MS", help="added to each request (default: 20)")
    add("--repeats", type=int, default=3, metavar="N", help="turns of the floor and agentfs (default: 3)")
    add("--limit", type=float, metavar="S", help="stop a peer after this long on a row (default: adaptive)")
    add("--small", action="store_true", help="tiny inputs, to try a driver: the figures mean nothing")
    add("--json", type=Path, metavar="FILE", help="also write every sample to FILE")
    add("--fixtures", type=Path, default=cache, metavar="DIR", help="inputs' cache (default: %(default)s)")
    add("--work", type=Path, default="/var/tmp", metavar="DIR", help="the disk to use (default: %(default)s)")
    # In memory, because a real bucket does not compete for the client's disk.
    add("--server-dir", default="/dev/shm", metavar="DIR", help="3 GB for MinIO (default: %(default)s)")
    return parser


def require_known(kind: str, given: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        make_parser().error(f"no {kind} is called {unknown[0]!r}; choose from {', '.join(known)}")


def choose_systems(options: argparse.Namespace) -> list[str]:
    """Refuses now what would otherwise fail minutes into the run."""
    subjects, peers = [kind.name for kind in SUBJECTS], [kind.name for kind in PEERS]
    wanted = options.systems or [*subjects, *filter(shutil.which, peers)]
    require_known("system", wanted, subjects + peers)
    programs = ["minio", "fusermount3", "git", "npm", *(name for name in peers if name in wanted)]
    for program in programs + ["redis-server"] * ("juicefs" in wanted):
        if not shutil.which(program):
            raise FailedError(f"{program} is not on PATH; see docs/performance.md")
    for name, program in BUILT.items():
        if name in wanted and not (options.build / program).exists():
            raise FailedError(
                f"{options.build / program} is missing; run make, and name the directory with --build"
            )
    return [name for name in subjects + peers if name in wanted]


def peer_limit_s(options: argparse.Namespace, peer: type[Peer], results: Results, row: Row) -> float:
    least_s = LONG_ROW_LIMIT_S if row.name in peer.long_rows else PEER_LIMIT_S
    return options.limit or max(least_s, MARGIN * deciding_time_s(row.name, results))


def measure(options: argparse.Namespace, fixtures: Fixtures, rows: list[Row], systems: list[str]) -> Results:
    results = Results()
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=options.work.resolve()) as directory,
        tempfile.TemporaryDirectory(prefix="bench-", dir=options.server_dir) as server_directory,
        Minio(Path(server_directory)) as minio,
        Proxy(minio, options.delay / 1000) as proxy,
    ):
        bench = Bench(Path(directory), options.build.resolve(), fixtures, minio, proxy, results)
        # Turn by turn, so that a slow spell of the machine falls on both alike. No target rests on ext4.
        for kind in [*[Floor, Agentfs] * options.repeats, Ext4]:
            if kind.name in systems:
                Turn(bench, kind, lambda _: SUBJECT_LIMIT_S).take(rows)
        if any(row.name == "write-large" for row in rows):
            measure_server(bench)
        for peer in PEERS:
            if peer.name in systems:
                Turn(bench, peer, partial(peer_limit_s, options, peer, results)).take(rows)
    return results


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.repeats < 1 or options.delay < 0 or (options.limit is not None and options.limit <= 0):
        parser.error("--repeats and --limit must be above 0, and --delay not below it")
    systems = choose_systems(options)
    fixtures = Fixtures.load(options.fixtures.resolve(), options.small)
    rows = workloads.rows(fixtures)
    if options.rows:
        require_known("row", options.rows, [row.name for row in rows])
        rows = workloads.select(rows, options.rows)

    results = measure(options, fixtures, rows, systems)
    print(report.as_text(results, rows, systems))
    if options.json:
        settings = {"delay_ms": options.delay, "repeats": options.repeats, "small": options.small}
        options.json.write_text(report.as_json(results, settings))
    return int(any(results.problem(row.name, kind.name) for row in rows for kind in SUBJECTS))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that mounts are cleaned up
    try:
        sys.exit(main())
    except (FailedError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
