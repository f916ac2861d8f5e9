"""Times real work on agentfs, a local disk, the floor and the peers. See docs/performance.md."""

import sys
from pathlib import Path

# The harness has one name, here as in the tests.
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
