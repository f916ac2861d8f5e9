"""The benchmark must not call a target met on evidence that does not show it."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2]))

from bench.results import Results, Sample
from bench.targets import BeatsPeers, NearFloor, judge


def took(seconds, problem=""):
    return [Sample({"returned_s": seconds}, problem=problem)]


def over(seconds):
    return [Sample({"returned_s": seconds}, lower_bounds=["returned_s"])]


FAILED = [Sample(problem="failed: no")]
SLOW_RIVALS = {"agentfs": took(2), "zerofs": took(20), "geesefs": took(9), "juicefs": over(10)}
FOUR_TIMES = BeatsPeers("row", 4)
NEAR = NearFloor("row", 1.4)

CASES = {
    "all slower": (FOUR_TIMES, SLOW_RIVALS, "met"),
    "a minor peer fails": (FOUR_TIMES, SLOW_RIVALS | {"goofys": FAILED}, "met"),
    "a rival fails": (FOUR_TIMES, SLOW_RIVALS | {"zerofs": FAILED}, "undecided"),
    "no peers": (FOUR_TIMES, {"agentfs": took(2)}, "undecided"),
    "stopped too early": (FOUR_TIMES, SLOW_RIVALS | {"s3fs": over(7)}, "undecided"),
    "one is close": (FOUR_TIMES, SLOW_RIVALS | {"s3fs": over(3), "rclone": took(7)}, "missed"),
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
