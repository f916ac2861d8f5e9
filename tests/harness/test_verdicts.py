"""The benchmark must not call a target met on evidence that does not show it."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2]))

from bench.judging import BeatsPeers, NearFloor, judge
from bench.results import Results, Sample
from bench.targets import is_close, is_settled_without


def took(seconds, problem=""):
    return [Sample({"returned_s": seconds}, problem=problem)]


def over(seconds):
    return [Sample({"returned_s": seconds}, lower_bounds=["returned_s"])]


FAILED = [Sample(problem="failed: no")]
SLOW_RIVALS = {"agentfs": took(2), "zerofs": took(20), "geesefs": took(9), "juicefs": over(10)}
FOUR_TIMES = BeatsPeers("row", 4)
NAMED = BeatsPeers("row", peers=["geesefs", "goofys"], may_fail=["goofys"])
NEAR = NearFloor("row", 1.4)

CASES = {
    "all slower": (FOUR_TIMES, SLOW_RIVALS, "met"),
    "a minor peer fails": (FOUR_TIMES, SLOW_RIVALS | {"goofys": FAILED}, "met"),
    "a rival fails": (FOUR_TIMES, SLOW_RIVALS | {"zerofs": FAILED}, "undecided"),
    "no peers": (FOUR_TIMES, {"agentfs": took(2)}, "undecided"),
    "stopped too early": (FOUR_TIMES, SLOW_RIVALS | {"s3fs": over(7)}, "undecided"),
    "one is close": (FOUR_TIMES, SLOW_RIVALS | {"s3fs": over(3), "rclone": took(7)}, "missed"),
    "a named peer fails": (NAMED, SLOW_RIVALS | {"geesefs": FAILED}, "undecided"),
    "one that may fail does": (NAMED, SLOW_RIVALS | {"goofys": FAILED}, "met"),
    "one that may fail wins": (NAMED, SLOW_RIVALS | {"goofys": took(1)}, "missed"),
    "near the floor": (NEAR, {"agentfs": took(2) + took(9) + took(2.7), "floor": took(2)}, "met"),
    "far from the floor": (NEAR, {"agentfs": took(2) + took(3) + took(3), "floor": took(2)}, "missed"),
    "no floor": (NEAR, {"agentfs": took(2)}, "undecided"),
    "wrong once": (NEAR, {"agentfs": took(2) + took(2, "wrong content: x"), "floor": took(2)}, "missed"),
}


@pytest.mark.parametrize(("target", "samples", "outcome"), CASES.values(), ids=CASES)
def test_verdict(target, samples, outcome):
    results = Results()
    results.samples["row"] = samples
    assert judge(target, results).outcome == outcome


@pytest.mark.parametrize(
    ("peer", "row", "ours_s", "settled"),
    [
        ("zerofs", "ripgrep", 1.2, True),
        ("zerofs", "ripgrep", 1.3, False),
        ("zerofs", "untar", 1, False),
        ("zerofs", "sqlite", 1, True),
        ("geesefs", "sqlite", 1, False),
    ],
)
def test_a_peer_is_spared_only_rows_that_it_cannot_decide(peer, row, ours_s, settled):
    results = Results()
    results.samples[row] = {"ext4": took(1), "agentfs": took(ours_s)}
    assert is_settled_without(peer, row, results) == settled


@pytest.mark.parametrize(
    ("theirs", "close"),
    [
        (took(2.9), True),
        (took(1.5), True),
        (took(3.1), False),
        (took(1.3), False),
        (over(2.2), False),
        (FAILED, False),
    ],
)
def test_only_a_peer_near_the_line_takes_more_turns(theirs, close):
    results = Results()
    results.samples["npm"] = {"agentfs": took(1), "zerofs": theirs}
    assert is_close("zerofs", "npm", results) == close
