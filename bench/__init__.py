"""Times real work on agentfs, a local disk, the floor and the peers. See docs/performance.md."""

import sys
from pathlib import Path

# The harness and the client have one name each, here as in the tests.
sys.path[1:1] = [str(Path(__file__).resolve().parent.parent / folder) for folder in ("tests", "python/src")]
