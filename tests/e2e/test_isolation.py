"""What a sandbox cannot see, and what it cannot do to its host or its neighbour."""

import contextlib
import json
import os
import shlex
import socket
import threading
from pathlib import Path

import pytest

from linux import KIB, MIB
from sandboxes import RUNTIMES

PIDS = 48
MEMORY = 96 * MIB
SPACE = 8 * MIB
SMALL = ["--cpus", "0.5", "--pids-limit", PIDS, "--memory", MEMORY]
SMALL += [f"--{size}={SPACE}" for size in ("quota", "tmp-size", "shm-size", "local-cache-size")]
OWN_FILESYSTEMS = ("proc", "tmpfs", "devtmpfs", "devpts", "fuse.agentfs")

on_each_runtime = pytest.mark.parametrize("box", RUNTIMES, indirect=True)


def python(box, program, *flags):
    return box.result(f"exec python3 -Sc {shlex.quote(program)}", *flags)


def is_gvisor(box):
    return box.description["runtime"].endswith("runsc")


def read_mounts(text):
    """Each mount point's type, and whether it is writable."""
    return {fields[1]: (fields[2], fields[3][:2] == "rw") for fields in map(str.split, text.splitlines())}


def read_limit(box, *names):
    (limit,) = (int(path.read_text()) for top in box.cgroups() for name in names for path in top.glob(name))
    return limit


def confirm_confined(box):
    """Nothing destructive runs until the limits and the read-only root have been seen."""
    assert box.sh("id -u; cat /proc/1/comm").split() == ["1000", ".agentfs-init"]
    assert read_limit(box, "memory.max", "memory.limit_in_bytes") == MEMORY
    staged = read_mounts(Path(f"/proc/{box.description['pids']['supervisor']}/mounts").read_text())
    assert {writable for point, (_, writable) in staged.items() if "/rootfs" in point} == {False}
    if is_gvisor(box):
        assert int(box.sh("ulimit -p")) == PIDS
        return
    assert read_limit(box, "pids.max") == PIDS
    inside = read_mounts(box.sh("cat /proc/mounts"))
    assert not inside["/"][1]
    for point, (kind, writable) in inside.items():
        assert not writable or kind in OWN_FILESYSTEMS or point == "/cache", point


@pytest.fixture
def box(host, request):
    """A small sandbox, beside a neighbour that must answer throughout and keep its files."""
    neighbour = host.sandbox("neighbour")
    neighbour.sh("echo a >file; echo b >/tmp/file; echo c >/cache/file")
    small = host.sandbox("small", "--runtime", getattr(request, "param", "runc"), *SMALL)
    confirm_confined(small)
    answers = []
    done = threading.Event()

    def ask():
        try:
            answers.append(neighbour.sh("cat file /tmp/file /cache/file; echo d >other"))
        except AssertionError as error:
            answers.append(error)

    def keep_asking():
        ask()
        while not done.wait(0.1):
            ask()

    asker = threading.Thread(target=keep_asking)
    asker.start()
    yield small
    done.set()
    asker.join()
    ask()
    assert set(answers) == {"a\nb\nc\n"}


@on_each_runtime
def test_a_fork_bomb(box):
    # It would end by itself after 2,000 processes.
    bomb = """if True:
        import os, time
        for _ in range(11):
            try: os.fork()
            except OSError: os.write(1, b"refused")
        time.sleep(60)"""
    result = python(box, bomb, "--timeout", "1s")
    if is_gvisor(box) and result["out_of_memory"]:
        return  # Its processes are costly, and the memory limit ends the whole sandbox.
    assert result["timed_out"]
    assert "refused" in result["stdout"]
    assert "python3" not in box.sh("cat /proc/[0-9]*/comm")


@on_each_runtime
def test_a_memory_hog(box):
    result = python(box, f"b'x' * {4 * MEMORY}")
    assert (result["exit_code"], result["out_of_memory"]) == (137, True)
    if not is_gvisor(box):
        box.sh("true")


@on_each_runtime
def test_removing_everything(box):
    box.sh("touch mine /tmp/mine /cache/mine")
    # Being refused each file of the toolchain takes long, so what it had no time for is named afterwards.
    box.result("timeout 1 rm -rf --no-preserve-root / 2>/dev/null")
    result = box.result("rm -rf /etc /usr/bin/env /tmp /cache /workspace")
    assert "cannot remove '/usr/bin/env'" in result["stderr"]
    assert box.sh("find /tmp /cache . -mindepth 1; env true; test -s /etc/passwd") == ""


@pytest.mark.parametrize("place", ["/tmp", "/dev/shm", "/cache", "."])
@on_each_runtime
def test_filling_up(box, place):
    result = box.result(f"head -c {4 * SPACE} /dev/urandom >{place}/big")
    assert "No space left" in result["stderr"] or "quota exceeded" in result["stderr"]
    assert SPACE * 0.8 <= int(box.sh(f"wc -c <{place}/big")) <= SPACE
    box.sh(f"rm {place}/big; head -c 1M /dev/zero >{place}/small")


def test_a_line_of_ten_megabytes(box):
    result = box.result("head -c 10000000 /dev/zero | tr '\\0' x; echo; echo end")
    assert (result["stdout_bytes"], result["stdout_lines"], result["truncated"]) == (10_000_005, 2, True)
    assert result["stdout"].endswith("x [... cut from 10000000 bytes]\nend\n")
    assert len(json.dumps(result)) < 6 * KIB
    log = box.command("logs", result["id"]).stdout
    assert (len(log), log[-6:]) == (10_000_005, "x\nend\n")


def test_a_command_that_never_exits(box):
    script = "trap '' TERM; setsid sleep 1000 & while :; do :; done"
    result = box.result(script, "--timeout", "300ms")
    assert (result["exit_code"], result["timed_out"]) == (124, True)
    assert "sleep" not in box.sh("cat /proc/[0-9]*/comm")


def test_the_host_is_unseen(host):
    host.env["AWS_SECRET_ACCESS_KEY"] = "canary-key"
    (host.home / "canary").write_text("canary")
    host.sandbox("other").sh("touch canary /tmp/canary /dev/shm/canary /cache/canary")
    box = host.sandbox("box")
    audit = host.state / "agentfs/audit/box.jsonl"
    for path in (host.home, audit, host.env["AGENTFS_STORE"], "/root", "/home", "/etc/shadow", "/run"):
        assert Path(path).exists()
        box.sh(f"test ! -e {path}")
    assert box.sh("ls /workspace").split() == ["box", "current"]
    assert box.sh("find / -path /usr -prune -o -name 'canary*' -print 2>/dev/null || true") == ""
    assert "canary" not in box.sh("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null || true")
    assert box.sh("ls -A /usr/local/etc 2>/dev/null || true") == ""
    assert box.sh("ls /proc/self/fd").split() == ["0", "1", "2", "3"]


def test_the_hosts_listeners_are_out_of_reach(host):
    box = host.sandbox("box")
    with contextlib.ExitStack() as stack:
        for family, address in (("AF_INET", ("127.0.0.1", 0)), ("AF_UNIX", f"\0agentfs-test-{os.getpid()}")):
            listener = stack.enter_context(socket.socket(getattr(socket, family)))
            listener.bind(address)
            listener.listen()
            listener.setblocking(False)
            connect = f"import socket; socket.socket(socket.{family}).connect({listener.getsockname()!r})"
            assert "ConnectionRefusedError" in python(box, connect)["stderr"]
            if family == "AF_INET":
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
                fetch = f"import urllib.request as r; r.urlopen({url!r})"
                result = python(box, fetch, "-e", "no_proxy=", "-e", "NO_PROXY=")
                assert "403" in result["stderr"]
            with pytest.raises(BlockingIOError):
                listener.accept()


def test_commands_have_no_privileges(host):
    box = host.sandbox("box")
    status = dict(line.split(":\t") for line in box.sh("cat /proc/self/status").splitlines())
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    # Without the filter, each of these would succeed or fail in another way.
    calls = """if True:
        import ctypes, errno, socket, termios
        libc = ctypes.CDLL(None, use_errno=True)
        def show(result): print(errno.errorcode[ctypes.get_errno()] if result < 0 else "allowed")
        show(libc.unshare(0x10000000))  # CLONE_NEWUSER
        show(libc.setns(-1, 0))
        show(libc.ioctl(-1, ctypes.c_ulong(termios.TIOCSTI | 1 << 32), None))
        show(libc.syscall(425, 0, None))  # io_uring_setup
        show(libc.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        show(libc.socket(socket.AF_NETLINK, socket.SOCK_RAW, 0))"""
    shown = python(box, calls)["stdout"].split()
    assert shown == ["EPERM", "EPERM", "EPERM", "ENOSYS", "EAFNOSUPPORT", "allowed"]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_filter_lets_threads_start(host, runtime):
    program = "import threading; threading.Thread(target=print, args=['started']).start()"
    assert python(host.sandbox("box", "--runtime", runtime), program)["stdout"] == "started\n"


def test_the_audit_log_outlives_a_purge_and_has_no_secrets(host):
    parent = "00-" + "1" * 32 + "-" + "2" * 16 + "-01"
    box = host.sandbox("box", "--task", "T-1", "-e", "API_TOKEN=first-secret")
    script = "echo $API_TOKEN $DB_PASSWORD >&2; TOKEN=third-secret; echo $TOKEN; seq 1000; touch made; exit 3"
    result = box.result(script, "-e", "DB_PASSWORD=second-secret", "--traceparent", parent)
    assert result["stderr"] == "first-secret second-secret\n"
    box.remove()
    logs = host.state / "agentfs/commands/box"
    assert list(logs.iterdir())
    text = Path(host.json("rm", "--purge", "box")["audit_log"]).read_text()
    assert not logs.exists()
    assert "-secret" not in text
    start, end = (record for record in map(json.loads, text.splitlines()) if record.get("id") == result["id"])
    assert (start["event"], start["command"]) == ("exec_start", end["command"])
    expected = {"session": "box", "task_id": "T-1", "traceparent": parent, "exit_code": 3}
    assert {name: end[name] for name in expected} == expected
    assert end["files_changed"]
    assert end["stderr"] == "[REDACTED] [REDACTED]\n"
    assert end["stdout"].startswith("[REDACTED]\n1\n2\n")
    assert 900 < len(end["stdout"] + end["stderr"]) <= KIB
