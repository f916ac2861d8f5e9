"""Records what the agentfs on PATH stores, for test_released.py to open with every later version.

Usage, as root: unshare --mount python3 tests/e2e/make_released.py tests/e2e/released/NAME.tar.xz
"""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import trees

# A journal belongs to a store's path, so the archive is made and drained at a path that every machine has.
TOP = Path("/mnt")
PLACES = ["--store", f"{TOP}/store", "--state-dir", f"{TOP}/state", "--cache-dir", f"{TOP}/cache"]

EVERY_KIND = r"""
    mkdir -p deep/er output; seq 300000 >large; echo linked >a; ln a deep/b; ln -s ../a deep/link
    mkfifo fifo; printf 'odd' >$'new\nline\xff'; truncate -s 5G sparse; echo end >>sparse
    chmod 4750 a; touch -d @1234567890.123456789 a; echo result >output/result.txt
    for n in $(seq 1500); do echo $n >deep/er/a-name-that-helps-to-fill-several-pages-$n; done"""


def agentfs(*arguments):
    return json.loads(subprocess.check_output(["agentfs", *arguments, *PLACES, "--json"]))


def change(point, script):
    subprocess.run(["bash", "-ec", script], cwd=point, check=True)
    return trees.snapshot(point)


def make_sessions(point):
    expected = {}
    agentfs("mount", "template", point)
    (point / "noise").write_bytes(random.Random(0).randbytes(20_000))
    os.setxattr(point / "noise", "user.origin", b"\0seeded")
    expected["template@first"] = change(point, EVERY_KIND)
    agentfs("snapshot", "template", "first")
    expected["template"] = change(
        point, "rm fifo; echo X | dd of=large bs=1 seek=70000 conv=notrunc status=none"
    )
    subprocess.run(["agentfs", "umount", point], check=True)
    agentfs("keep", "template")

    agentfs("fork", "template@first", "fork")
    daemon = agentfs("mount", "fork", point)["pid"]
    expected["fork"] = change(point, "mv deep shallow; seq 1000 >only-in-the-journal; truncate -s 9 large")
    os.kill(daemon, signal.SIGKILL)
    subprocess.run(["umount", "--lazy", point], check=True)
    return expected


def main(archive):
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", TOP], check=True)
    (TOP / "point").mkdir()
    (TOP / "expected").write_text(ascii(make_sessions(TOP / "point")))
    subprocess.run(["tar", "-C", TOP, "-cSaf", archive, "expected", "store", "state/journals"], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
