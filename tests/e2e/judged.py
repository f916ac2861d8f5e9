"""Turns a function that works in the current directory into a test that ext4 judges."""

import contextlib

import trees
from linux import become


def judged(scenario):
    """The scenario runs on ext4, which proves its assertions right, and then on a mount. Both must give the
    same result and leave the same tree, and the mount must keep that tree through a cold remount."""

    def test(twins, actor):
        mount, judge = twins
        results = []
        for directory in (judge, mount.path):
            print(f"running in {directory}")
            with contextlib.chdir(directory), become(actor):
                results.append(scenario())
        assert results[1] == results[0], f"the mount gave {results[1]!r}, and ext4 {results[0]!r}"
        assert_like_judge(mount, judge)
        mount.assert_survives_remount()

    test.__doc__ = scenario.__doc__
    return test


def assert_like_judge(mount, judge):
    __tracebackhide__ = True
    actual, expected = (trees.portable(trees.snapshot(top)) for top in (mount.path, judge))
    trees.assert_same(actual, expected, "from ext4")
