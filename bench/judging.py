"""The kinds of target, and whether a run's figures meet one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .peers import PEERS
from .results import Metric, Results

Outcome = Literal["met", "missed", "undecided"]

EVERY_PEER = tuple(peer.name for peer in PEERS)
# No target against peers is met in the absence of these.
RIVALS = ("zerofs", "geesefs", "juicefs")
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
class Finishes:
    row: str
    metric: Metric = "returned_s"

    def __str__(self) -> str:
        return "no failure"

    def judge(self, ours: float, _: Results) -> tuple[str, Outcome]:
        return f"{ours:.3g} s", "met"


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
    may_fail: Sequence[str] = ()  # any other that is named must have a figure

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
        if absent := [name for name in needed if name not in (*theirs, *self.may_fail)]:
            return f"{measured}, without {', '.join(absent)}", "undecided"
        return measured, "met" if best.value > self.factor * ours else "undecided"

    def depends_on(self, peer: str, results: Results) -> bool:
        return peer in self.peers


@dataclass(frozen=True)
class NearDiskOrBeatsPeers(BeatsPeers):
    factor: float = 2
    metric: Metric = "saved_s"

    def __str__(self) -> str:
        return f"{super().__str__()}, or {NearDisk(self.row)}"

    def judge(self, ours: float, results: Results) -> tuple[str, Outcome]:
        near = NearDisk(self.row).judge(ours, results)
        return near if near[1] == "met" else super().judge(ours, results)

    def depends_on(self, peer: str, results: Results) -> bool:
        near = judge(NearDisk(self.row, metric=self.metric), results)
        return super().depends_on(peer, results) and near.outcome != "met"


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


Target = Finishes | AtMost | NearFloor | NearDisk | BeatsPeers | NearRow


def judge(target: Target, results: Results) -> Verdict:
    ours = results.median(target.row, "agentfs", target.metric)
    problem = results.problem(target.row, "agentfs")
    if problem or ours is None or ours.is_lower_bound:
        return Verdict(target.row, str(target), problem.partition(":")[0] or "stopped", "missed")
    return Verdict(target.row, str(target), *target.judge(ours.value, results))
