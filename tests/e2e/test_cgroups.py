"""A sandbox's limits hold, on whichever version of cgroups this host has. tests/vm runs them on version 2."""

import time

import pytest

from harness import wait_until
from linux import MIB

SPIN = "timeout {seconds} sh -c 'while :; do :; done' || :"
FORK = """
import os, signal
children = []
try:
    while len(children) < 100:
        children.append(os.fork() or signal.pause())
except BlockingIOError:
    pass
for child in children:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
print(len(children))
"""


def hold(mib):
    return f"dd if=/dev/zero of=/dev/null bs={mib}M count=1 iflag=fullblock"


def count_forks(box):
    return int(box.command("exec", "--", "/usr/bin/python3", "-Sc", FORK).stdout)


def test_memory(host):
    box = host.sandbox("box", "--memory", "64M")
    assert not box.result(hold(32))["out_of_memory"]
    killed = box.result(hold(128))
    assert (killed["exit_code"], killed["out_of_memory"]) == (137, True)
    stats = box.json("stats")
    assert stats["oom_kills"] >= 1
    assert 32 * MIB < stats["memory_peak_bytes"] < 66 * MIB
    box.command("update", "--memory", "256M")
    box.sh(hold(128))


def test_processes(host):
    box = host.sandbox("box", "--pids-limit", "20")
    assert 10 < count_forks(box) < 20
    assert box.json("stats")["pids_refused"] >= 1
    box.command("update", "--pids-limit", "40")
    assert 30 < count_forks(box) < 40


def test_processor_time(host):
    box = host.sandbox()
    box.command("update", "--cpus", "0.1")
    started, before = time.monotonic(), box.json("stats")
    box.sh(SPIN.format(seconds=1.5))
    after, elapsed_ms = box.json("stats"), (time.monotonic() - started) * 1000
    assert 0 < after["cpu_ms"] - before["cpu_ms"] < 0.1 * elapsed_ms + 50
    assert after["cpu_throttled_ms"] > before["cpu_throttled_ms"]


@pytest.mark.parametrize("ending", ["resume", "rm"])
def test_pause(host, ending):
    box = host.sandbox()
    box.sh(SPIN.format(seconds=100), "--detach")
    box.command("pause")
    used_ms = box.json("stats")["cpu_ms"]
    time.sleep(0.2)
    assert box.json("stats")["cpu_ms"] <= used_ms + 1
    if ending == "resume":
        box.command("resume")
        wait_until(lambda: box.json("stats")["cpu_ms"] > used_ms + 50, "the loop to run again")
    assert box.cgroups()
    box.remove()
    assert not box.cgroups()
