"""Everyday work on a mounted filesystem."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from . import workloads
from .fixtures import Fixtures
from .peers import PEERS, Peer
from .results import Results
from .runner import Turn
from .server_rate import measure_server
from .subjects import SUBJECTS, Agentfs, Ext4, Floor
from .suite import Bench, Suite
from .targets import deciding_time_s
from .workloads import Row

SUBJECT_LIMIT_S = 120
PEER_LIMIT_S = 10
LONG_ROW_LIMIT_S = 30
# A peer is stopped only this far past the time that decides its target.
MARGIN = 1.1
BUILT = {"floor": "bench/floor", "agentfs": "mount.agentfs"}


class MountSuite(Suite):
    name = "mounts"
    subjects = tuple(kind.name for kind in SUBJECTS)
    peers = tuple(kind.name for kind in PEERS)
    rows: Sequence[Row]

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        self.rows = workloads.rows(fixtures)

    def select(self, names: Sequence[str]) -> None:
        self.rows = workloads.select(self.rows, names)

    def programs(self) -> list[str | Path]:
        built = [self.options.build / path for name, path in BUILT.items() if name in self.systems]
        redis = ["redis-server"] * ("juicefs" in self.systems)
        return [*super().programs(), "fusermount3", "git", "npm", *redis, *built]

    def measure(self, bench: Bench) -> None:
        # Turn by turn, so that a slow spell of the machine falls on both alike. No target rests on ext4.
        for kind in [*[Floor, Agentfs] * self.options.repeats, Ext4]:
            if kind.name in self.systems:
                Turn(bench, kind, lambda _: SUBJECT_LIMIT_S).take(self.rows)
        if any(row.name == "write-large" for row in self.rows):
            measure_server(bench)
        for peer in PEERS:
            if peer.name in self.systems:
                Turn(bench, peer, partial(self._peer_limit_s, peer, bench.results)).take(self.rows)

    def _peer_limit_s(self, peer: type[Peer], results: Results, row: Row) -> float:
        least_s = LONG_ROW_LIMIT_S if row.name in peer.long_rows else PEER_LIMIT_S
        return self.options.limit or max(least_s, MARGIN * deciding_time_s(row.name, results))
