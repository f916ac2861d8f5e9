"""What agentfs must reach, and whether a run shows that it does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .jobs import COMMITS
from .peers import PEERS
from .results import Metric, Results

Outcome = Literal["met", "missed", "undecided"]

EVERY_PEER = tuple(peer.name for peer in PEERS)
# No target against peers is met in the absence of these.
RIVALS = ("zerofs", "geesefs", "juicefs")
PLAIN_PEERS = ("geesefs", "rclone", "goofys")
MAX_PEAK_MB = 140
UNITS: dict[Metric, str] = {
    "returned_s": "s",
    "saving_s": "s more until in the bucket",
    "requests": "requests",
    "puts": "PUTs",
    "peak_mb": "MB",
    "each_mb": "MB for each",
    "daemon_mb": "MB in the daemon",
    "cpu_ms": "ms of CPU",
    "server_mb": "MB in the server",
    "client_mb": "MB in the client",
}


@dataclass(frozen=True)
class Verdict:
    row: str
    target: str
    measured: str
    outcome: Outcome


def met_if(condition: bool) -> Outcome:
    return "met" if condition else "missed"


@dataclass(frozen=True)
class AtMost:
    row: str
    metric: Metric
    most: float
    least: float = 0

    def __str__(self) -> str:
        return f"{f'{self.least:g} to' if self.least else 'at most'} {self.most:g} {UNITS[self.metric]}"

    def judge(self, ours: float, _: Results) -> tuple[str, Outcome]:
        return f"{round(ours, 4 if ours < 1 else 3):g}", met_if(self.least <= ours <= self.most)


@dataclass(frozen=True)
class NearFloor:
    row: str
    factor: float
    floor_row: str = ""
    metric: Metric = "returned_s"

    def __str__(self) -> str:
        return f"at most {self.factor:g} times the floor{self.floor_row and f' of {self.floor_row}'}"

    def judge(self, ours: float, results: Results) -> tuple[str, Outcome]:
        row = self.floor_row or self.row
        floor = results.median(row, "floor", self.metric)
        if floor is None or floor.is_lower_bound or results.problem(row, "floor"):
            return "no figure for the floor", "undecided"
        return f"{ours / floor.value:.2f}", met_if(ours <= self.factor * floor.value)


@dataclass(frozen=True)
class NearDisk:
    row: str
    or_floor: bool = False
    factor: float = 1.25
    metric: Metric = "returned_s"

    def __str__(self) -> str:
        return f"at most {self.factor:g} times ext4{' or the floor' * self.or_floor}"

    def judge(self, ours: float, results: Results) -> tuple[str, Outcome]:
        systems = ["ext4", *["floor"] * self.or_floor]
        theirs = {name: f.value for name in systems if (f := results.median(self.row, name, "returned_s"))}
        if not theirs:
            return "no figure for ext4", "undecided"
        name = max(theirs, key=theirs.__getitem__)
        return f"{ours / theirs[name]:.2f} ({name})", met_if(ours <= self.factor * theirs[name])


@dataclass(frozen=True)
class BeatsPeers:
    row: str
    factor: float = 1
    metric: Metric = "returned_s"
    peers: Sequence[str] = EVERY_PEER

    def __str__(self) -> str:
        whom = "any peer" if self.peers == EVERY_PEER else ", ".join(self.peers)
        if self.metric == "bytes_up":
            return f"1/{self.factor:g} of the bytes sent by {whom}"
        return f"faster than {whom}" if self.factor == 1 else f"{self.factor:g} times as fast as {whom}"

    def judge(self, ours: float, results: Results) -> tuple[str, Outcome]:
        theirs = {peer: f for peer in self.peers if (f := results.median(self.row, peer, self.metric))}
        # One that was stopped early may yet be slower than one that finished and beat us.
        ahead = {p: f for p, f in theirs.items() if f.value <= self.factor * ours and not f.is_lower_bound}
        if not theirs:
            return "no figure for a peer", "undecided"
        peer, best = min((ahead or theirs).items(), key=lambda item: item[1].value)
        measured = f"{'over ' if best.is_lower_bound else ''}{best.value / ours:.2f} ({peer})"
        if ahead:
            return measured, "missed"
        needed = RIVALS if self.peers == EVERY_PEER else self.peers
        if absent := [name for name in needed if name not in theirs]:
            return f"{measured}, without {', '.join(absent)}", "undecided"
        return measured, "met" if best.value > self.factor * ours else "undecided"


@dataclass(frozen=True)
class NearDiskOrBeatsPeers(BeatsPeers):
    factor: float = 2
    metric: Metric = "saved_s"

    def __str__(self) -> str:
        return f"{super().__str__()}, or {NearDisk(self.row)}"

    def judge(self, ours: float, results: Results) -> tuple[str, Outcome]:
        near = NearDisk(self.row).judge(ours, results)
        return near if near[1] == "met" else super().judge(ours, results)


@dataclass(frozen=True)
class NearRow:
    row: str
    factor: float
    other_row: str
    metric: Metric = "returned_s"

    def __str__(self) -> str:
        what = "memory" if self.metric.endswith("_mb") else "time"
        return f"at most {self.factor:g} times the {what} of {self.other_row}"

    def judge(self, ours: float, results: Results) -> tuple[str, Outcome]:
        other = results.median(self.other_row, "agentfs", self.metric)
        if other is None or other.is_lower_bound or results.problem(self.other_row, "agentfs"):
            return f"no figure for {self.other_row}", "undecided"
        return f"{ours / other.value:.2f}", met_if(ours <= self.factor * other.value)


Target = AtMost | NearFloor | NearDisk | BeatsPeers | NearRow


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
    *(NearDiskOrBeatsPeers(row) for row in ("pip", "uv", "pandas", "build", "checkout")),
    NearDiskOrBeatsPeers("ripgrep", metric="returned_s"),
    NearDisk("pip", or_floor=True),
    NearDisk("uv", or_floor=True),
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
    # In a minute, one tick of the clock that top and ps read.
    AtMost("idle-mount", "cpu_ms", 10),
    AtMost("idle-mount", "requests", 2),
    # Two turns of one build differ by this much.
    NearRow("build-polled", 1.03, "build-alone"),
    AtMost("create", "returned_s", 0.1),
    AtMost("create-template", "returned_s", 0.35),
    BeatsPeers("exec", 5, peers=["runc"]),
    AtMost("idle", "each_mb", 15),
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
]


def deciding_time_s(row: str, results: Results) -> float:
    """A peer that is still at work after this long has lost the row."""
    return max(
        (
            target.factor * ours.value
            for target in TARGETS
            if isinstance(target, BeatsPeers) and target.row == row
            if (ours := results.median(row, "agentfs", target.metric))
        ),
        default=0,
    )


def judge(target: Target, results: Results) -> Verdict:
    ours = results.median(target.row, "agentfs", target.metric)
    problem = results.problem(target.row, "agentfs")
    if problem or ours is None or ours.is_lower_bound:
        return Verdict(target.row, str(target), problem.partition(":")[0] or "stopped", "missed")
    return Verdict(target.row, str(target), *target.judge(ours.value, results))


def verdicts(results: Results) -> list[Verdict]:
    """On the rows that agentfs was given."""
    found = [judge(target, results) for target in TARGETS if results.of(target.row, "agentfs")]
    if peak_mb := results.peak_mb("agentfs"):
        outcome = met_if(peak_mb < MAX_PEAK_MB)
        found.append(Verdict("memory", f"under {MAX_PEAK_MB} MB", f"{peak_mb:.0f}", outcome))
    return found
