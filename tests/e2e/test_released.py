"""What a release stored opens, whole, in this version."""

import ast
from pathlib import Path

import pytest

import trees
from make_released import PLACES, TOP
from rig import make_directory

ARCHIVES = sorted((Path(__file__).parent / "released").glob("*.tar.xz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_released_store_and_journal(rig, archive):
    top = make_directory(rig.directory, "released")
    host = rig.host({"AGENTFS_STORE": str(top / "store")})
    host.run("tar", "-C", top, "-xf", archive)
    drain = f'mount --bind "$0" {TOP} && exec agentfs drain "$@"'
    host.run("unshare", "--mount", "sh", "-c", drain, top, *PLACES)

    host.run("agentfs", "fsck", "--data")
    assert [session["id"] for session in host.json("ls")["sessions"] if session["kept"]] == ["template"]
    for ref, expected in ast.literal_eval((top / "expected").read_text()).items():
        trees.assert_same(trees.snapshot(host.mount(ref).path), expected, f"in {ref}")
