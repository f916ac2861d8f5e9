"""Everyday work on a mounted filesystem."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from . import mount_rows
from .fixtures import Fixtures
from .peers import PEERS, Peer
from .results import Results
from .rows import Row, with_needs
from .runner import Turn
from .server_rate import measure_server
from .subjects import SUBJECTS, Agentfs, Ext4, Floor
from .suite import Bench, Suite
from .system import System
from .targets import CLOSE, deciding_time_s, is_close, is_settled_without, rests_on_disk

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
        self.rows = mount_rows.rows(fixtures)

    def select(self, names: Sequence[str]) -> None:
        self.rows = with_needs(self.rows, names)

    def programs(self) -> list[str | Path]:
        built = [self.options.build / path for name, path in BUILT.items() if name in self.systems]
        redis = ["redis-server"] * ("juicefs" in self.systems)
        return [*super().programs(), "fusermount3", "git", "npm", *redis, *built]

    def measure(self, bench: Bench) -> None:
        # Turn by turn, so that a slow spell of the machine falls on all alike.
        for turn in range(self.options.repeats):
            for kind in SUBJECTS:
                self._take(bench, kind, lambda _: SUBJECT_LIMIT_S, partial(self._spares_subject, kind, turn))
        if any(row.name == "write-large" for row in self.rows):
            measure_server(bench)
        for turn in range(self.options.repeats):
            for peer in PEERS:
                limit_s = partial(self._peer_limit_s, peer, bench.results)
                self._take(bench, peer, limit_s, partial(self._spares_peer, peer, turn, bench.results))

    def _take(
        self, bench: Bench, kind: type[System], limit_s: Callable[[Row], float], spared: Callable[[Row], bool]
    ) -> None:
        if kind.name in self.systems:
            names = [row.name for row in self.rows if not spared(row)]
            Turn(bench, kind, limit_s).take(with_needs(self.rows, names))

    def _spares_subject(self, kind: type[System], turn: int, row: Row) -> bool:
        if self.options.thorough:
            return False
        if row.steady:
            return turn > 0 or kind is Floor
        return turn > 0 and kind is Ext4 and not rests_on_disk(row.name)

    def _spares_peer(self, peer: type[Peer], turn: int, results: Results, row: Row) -> bool:
        if turn > 0:
            has_enough = len(results.of(row.name, peer.name)) >= len(results.of(row.name, Agentfs.name))
            return has_enough or not is_close(peer.name, row.name, results)
        if self.options.thorough or row.charted:
            return False
        return row.name in peer.hopeless_rows or is_settled_without(peer.name, row.name, results)

    def _peer_limit_s(self, peer: type[Peer], results: Results, row: Row) -> float:
        least_s = LONG_ROW_LIMIT_S if row.name in peer.long_rows else PEER_LIMIT_S
        margin = CLOSE if results.of(row.name, peer.name) else MARGIN
        return self.options.limit or max(least_s, margin * deciding_time_s(row.name, results))
