"""What agentfs must reach, and whether a run shows that it does."""

from .jobs import COMMITS
from .judging import (
    AtMost,
    BeatsPeers,
    Finishes,
    NearDisk,
    NearDiskOrBeatsPeers,
    NearFloor,
    NearRow,
    Target,
    Verdict,
    judge,
    met_if,
)
from .results import Metric, Results

PLAIN_PEERS = ("geesefs", "rclone", "goofys")
# By where their fsync ends.
DURABLE_PEERS = ("zerofs", "geesefs", "goofys", "s3fs")
LOCAL_PEERS = ("juicefs", "rclone")
MAX_PEAK_MB = 140
CLOSE = 1.5


def grow_with_the_work(time: Metric, memory: Metric, *rows: str) -> list[Target]:
    return [NearRow(row, 10, f"{row}-tenth", metric) for row in rows for metric in (time, memory)]


def saved_promptly(row: str) -> list[Target]:
    return [AtMost(row, "saving_s", 0.5), AtMost(row, "requests", 40)]


TARGETS: list[Target] = [
    NearFloor("untar", 1.4),
    BeatsPeers("untar", 4),
    *saved_promptly("untar"),
    NearFloor("read", 1.3),
    AtMost("read", "requests", 0),
    AtMost("mount", "returned_s", 0.25),
    NearFloor("cold-read", 2, floor_row="read"),
    AtMost("cold-read", "requests", 60),
    NearFloor("clone", 1.3),
    BeatsPeers("clone", 4),
    *saved_promptly("clone"),
    NearFloor("status", 1.3),
    AtMost("status", "requests", 0),
    NearFloor("rm", 2),
    NearFloor("npm", 1.15),
    BeatsPeers("npm", 2),
    *saved_promptly("npm"),
    # One each, one for the sync that ends the row, and one if the lease falls due.
    AtMost("sqlite", "puts", COMMITS + 2, least=COMMITS),
    BeatsPeers("sqlite", peers=["geesefs"]),
    BeatsPeers("write-large", metric="saved_s"),
    BeatsPeers("read-large"),
    BeatsPeers("sqlite-local", 2, peers=["juicefs"]),
    BeatsPeers("import", 2, peers=["restic"]),
    BeatsPeers("export", 2, peers=["restic"]),
    AtMost("fork", "returned_s", 0.3),
    AtMost("fork", "requests", 15),
    AtMost("diff", "returned_s", 0.5),
    AtMost("fork-million", "returned_s", 0.3),
    AtMost("fork-million", "requests", 15),
    AtMost("diff-million", "returned_s", 0.5),
    *(NearDiskOrBeatsPeers(row) for row in ("pip", "uv", "pnpm", "pandas", "cargo", "build", "checkout")),
    NearDiskOrBeatsPeers("tests", peers=DURABLE_PEERS, may_fail=["goofys", "s3fs"]),
    NearDiskOrBeatsPeers("tests-local", peers=LOCAL_PEERS),
    NearDiskOrBeatsPeers("ripgrep", metric="returned_s"),
    *(NearDisk(row, or_floor=True) for row in ("pip", "uv", "pnpm")),
    NearDisk("cargo"),
    NearDisk("build"),
    AtMost("sweep-idle", "requests", 300),
    AtMost("sweep-idle", "peak_mb", 100),
    AtMost("sweep-expire", "returned_s", 30),
    AtMost("million-mount", "returned_s", 0.4),
    AtMost("million-walk", "daemon_mb", 500),
    *grow_with_the_work("returned_s", "daemon_mb", "million-walk", "commits-mount", "commits-read"),
    *grow_with_the_work("saved_s", "peak_mb", "wide", "wide-rm", "append", "random-write"),
    *grow_with_the_work("returned_s", "peak_mb", "wide-list", "append-read"),
    *grow_with_the_work("returned_s", "peak_mb", "random-read", "random-read-cold", "random-scan"),
    *grow_with_the_work("saved_s", "daemon_mb", "huge-write"),
    *grow_with_the_work("returned_s", "daemon_mb", "huge-read"),
    # In a minute, one tick of the clock that top and ps read.
    AtMost("idle-mount", "cpu_ms", 10),
    AtMost("idle-mount", "requests", 2),
    # Two turns of one build differ by this much.
    NearRow("build-polled", 1.03, "build-alone"),
    AtMost("create", "returned_s", 0.1),
    AtMost("create-template", "returned_s", 0.35),
    BeatsPeers("exec", 5, peers=["runc"]),
    AtMost("idle", "each_mb", 15),
    *(Finishes(row) for row in ("busy-replay", "busy-build", "busy-mixed", "burst")),
    BeatsPeers("agent-session", 2, peers=["tar"]),
    BeatsPeers("agent-session", 20, "bytes_up", peers=["tar"]),
    BeatsPeers("agent-resume-new", peers=["tar"]),
    BeatsPeers("agent-resume", peers=["tar"]),
    AtMost("shared-find", "requests", 25),
    BeatsPeers("shared-find", peers=PLAIN_PEERS),
    AtMost("shared-find-again", "requests", 0),
    AtMost("shared-find-remounted", "requests", 0),
    BeatsPeers("shared-read", 2, peers=PLAIN_PEERS),
    BeatsPeers("shared-read-large", peers=PLAIN_PEERS),
    *(
        AtMost(f"{client}-{work}", "returned_s", 0.003)
        for client in ("python", "mcp", "sdk")
        for work in ("true", "read")
    ),
    # Half of the file.
    AtMost("python-pages", "client_mb", 50),
    AtMost("python-pages", "server_mb", 50),
    AtMost("mcp-pages", "server_mb", 50),
    AtMost("sdk-pages", "server_mb", 50),
]


def rests_on_disk(row: str) -> bool:
    return any(
        isinstance(target, NearDisk | NearDiskOrBeatsPeers) and target.row == row for target in TARGETS
    )


def contests(row: str) -> list[BeatsPeers]:
    return [target for target in TARGETS if isinstance(target, BeatsPeers) and target.row == row]


def is_settled_without(peer: str, row: str, results: Results) -> bool:
    """Whether this peer's figure could change none of the row's verdicts."""
    return not any(target.depends_on(peer, results) for target in contests(row))


def is_close(peer: str, row: str, results: Results) -> bool:
    """Whether the peer's first turn finished so near a target's line that another might fall across it."""
    for target in contests(row):
        ours, turns = results.median(row, "agentfs", target.metric), results.of(row, peer)
        if ours and turns and target.depends_on(peer, results) and not results.problem(row, peer):
            ratio = turns[0].figures[target.metric] / (target.factor * ours.value)
            if target.metric not in turns[0].lower_bounds and 1 / CLOSE < ratio < CLOSE:
                return True
    return False


def deciding_time_s(row: str, results: Results) -> float:
    """A peer that is still at work after this long has lost the row."""
    medians = [(target, results.median(row, "agentfs", target.metric)) for target in contests(row)]
    return max((target.factor * ours.value for target, ours in medians if ours), default=0)


def verdicts(results: Results) -> list[Verdict]:
    """On the rows that agentfs was given."""
    found = [judge(target, results) for target in TARGETS if results.of(target.row, "agentfs")]
    if peak_mb := results.peak_mb("agentfs"):
        row = next(row for row in results.samples if results.peak_mb("agentfs", [row]) == peak_mb)
        outcome = met_if(peak_mb < MAX_PEAK_MB)
        found.append(Verdict("memory", f"under {MAX_PEAK_MB} MB", f"{peak_mb:.0f} ({row})", outcome))
    return found
