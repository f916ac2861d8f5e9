"""agentfs sandbox exec, ps, cp and logs, through a real runtime."""

import fcntl
import hashlib
import json
import os
import pty
import signal
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from harness import wait_until
from sandboxes import RUNTIMES

FAILURE, USAGE, TIMEOUT, NOT_RUN, SIGNALLED = 1, 2, 124, 125, 128
MIB = 1 << 20
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture(params=RUNTIMES)
def runtime(request):
    return request.param


@pytest.fixture
def any_box(host, runtime):
    return host.sandbox("box", "--runtime", runtime)


@pytest.fixture
def box(host):
    return host.sandbox("box")


def start(box, *arguments, **options):
    return box.host.start("agentfs", "sandbox", "exec", box.id, *arguments, **options)


def commands_in(box):
    return sorted(process["command"] for process in box.json("ps")["processes"])


def test_output_status_and_surroundings(any_box):
    result = any_box.command("exec", "--", "sh", "-c", "printf 'a\\33[1m'; printf b >&2; exit 3", status=3)
    assert (result.stdout, result.stderr) == ("a\33[1m", "b")
    any_box.command("exec", "--", "sh", "-c", "kill -USR1 $$", status=SIGNALLED + signal.SIGUSR1)
    flags = ["-e", "A=1", "-e", "A=x y", "-e", "B", "-w", "/tmp"]
    assert any_box.sh('echo "$A $B ${C-none} $PWD"', *flags, env={"B": "2", "C": "3"}) == "x y 2 none /tmp\n"
    assert any_box.sh("cd /proc/self/fd; echo *") == "0 1 2 3\n"  # the last is the listing's own


def test_what_cannot_be_run_is_named(box):
    assert "nothing: No such file" in box.command("exec", "--", "nothing", status=NOT_RUN).stderr
    assert "sh -c" in box.command("exec", "--", "echo hi", status=NOT_RUN).stderr
    assert "directory /workspace/current/gone" in box.result("true", "-w", "gone")["error"]
    assert "1 MiB" in box.command("exec", "--", "true", *["x" * 100_000] * 11, status=NOT_RUN).stderr
    for flags in (["--timeout", "soon"], ["--traceparent", TRACE + "\n"], ["-e", "=1"], ["-d", "-i"]):
        box.command("exec", *flags, "--", "true", status=USAGE)
    closed = box.host.run("sh", "-c", "agentfs sandbox exec box -i -- cat <&-", status=NOT_RUN)
    assert "closed" in closed.stderr
    missing = box.host.run("agentfs", "sandbox", "exec", "other", "--", "true", status=NOT_RUN)
    assert "agentfs sandbox create other" in missing.stderr


def test_bytes_pass_both_ways_unchanged(any_box, rng, tmp_path):
    data = rng.randbytes(5 * MIB)
    (tmp_path / "in").write_bytes(data)
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as sink:
        any_box.command("exec", "-i", "--", "cat", stdin=source, stdout=sink)
    assert hashlib.sha256((tmp_path / "out").read_bytes()).digest() == hashlib.sha256(data).digest()
    assert any_box.sh("cat; echo end") == "end\n"


def test_a_slow_reader_holds_up_only_its_own_command(box):
    stalled = start(box, "--", "sh", "-c", "echo on; head -c 50M /dev/zero; touch /tmp/done")
    assert stalled.stdout.readline() == "on\n"
    assert box.sh("sleep 0.3; ls /tmp") == ""
    assert box.json("logs", box.json("logs", "--list")["commands"][0]["id"])["stdout"]["total_bytes"] < MIB
    stalled.stdout.close()
    assert stalled.wait() == SIGNALLED + signal.SIGPIPE
    wait_until(lambda: not commands_in(box), "the command to be killed")


def test_a_timeout_kills_the_whole_tree_and_nothing_else(any_box):
    assert any_box.sh("sleep 1000 & echo started") == "started\n"
    script = """
        trap '' TERM
        (setsid sleep 1001 &)
        (ulimit -H -m 1; setsid env -i sleep 1002 >/dev/null 2>&1 &)
        perl -MPOSIX -e 'while (1) { exit if fork; setsid; select undef, undef, undef, 0.001 }' &
        echo ready; sleep 1003"""
    result = any_box.result(script, "--timeout", "1s")
    assert (result["exit_code"], result["timed_out"], result["stdout"]) == (TIMEOUT, True, "ready\n")
    assert commands_in(any_box) == ["sleep 1000"]
    first, second = (int(any_box.sh("echo $$")) for _ in range(2))
    assert second == first + 1, "something still forks"


def test_a_command_cannot_disturb_init(any_box):
    attempts = [
        "kill -STOP 1",
        "kill -KILL 1",
        "prlimit --pid 1 --nofile=0",
        "renice -n 19 -p 1",
        "taskset -p 1 1",
        "echo x > /proc/1/fd/0",
        "exec 3< /proc/1/mem",
    ]
    assert (
        any_box.sh("".join(f"! ({attempt}) >/dev/null || echo '{attempt}'\n" for attempt in attempts)) == ""
    )
    assert any_box.sh("kill -KILL -1 || true; echo alive") == "alive\n"
    assert any_box.sh("echo again") == "again\n"


def test_signals_reach_the_command_and_a_dead_caller_takes_it_along(box):
    caller = start(box, "--", "sh", "-c", "trap 'exit 7' TERM; echo on; while :; do sleep 0.1; done")
    caller.stdout.readline()
    caller.terminate()
    assert caller.wait() == 7
    caller = start(box, "--", "sh", "-c", "setsid sleep 1000 & echo on; wait")
    caller.stdout.readline()
    caller.kill()
    wait_until(lambda: not commands_in(box), "the tree to be killed")


def test_a_terminal_has_the_callers_size_and_keys(any_box, runtime):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 31, 99, 0, 0))
    cooked = termios.tcgetattr(theirs)
    script = 'stty size; read word; stty size; echo "got $word"; read word'
    caller = start(any_box, "-it", "--", "sh", "-c", script, stdin=theirs, stdout=theirs)
    seen = bytearray()

    def expect(text):
        while text not in seen:
            seen.extend(os.read(ours, 1024))

    expect(b"31 99\r\n")
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    caller.send_signal(signal.SIGWINCH)
    os.write(ours, b"hello\r")
    expect(b"40 120\r\ngot hello\r\n")
    # gVisor's terminal has no interrupt key.
    key, status = (b"\x03", SIGNALLED + signal.SIGINT) if runtime == "runc" else (b"\r", 0)
    os.write(ours, key)
    assert caller.wait() == status
    assert termios.tcgetattr(theirs) == cooked
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("text", ["", "a line\n", "no line end"])
def test_piped_input_ends_on_a_terminal_too(box, text):
    caller = start(box, "-it", "--", "sh", "-c", "cat > /tmp/typed", stdin=subprocess.PIPE)
    caller.communicate(text)
    assert (caller.returncode, box.sh("cat /tmp/typed")) == (0, text)


def test_logs_keep_what_the_result_leaves_out(box):
    whole = "".join(f"{n}\n" for n in range(1, 5001))
    result = box.result("seq 5000; echo warning >&2", "--traceparent", TRACE)
    assert (result["truncated"], result["stdout_lines"], result["traceparent"]) == (True, 5000, TRACE)
    late = box.result("(until [ -e /tmp/go ]; do sleep 0.02; done; echo late) & echo early")
    assert late["stdout"] == "early\n"
    detached = box.sh("touch /tmp/go; echo one; sleep 0.3; echo two; exit 4", "-d").strip()
    assert box.command("logs", "--follow").stdout == "one\ntwo\n"
    assert box.json("logs", detached)["exit_code"] == 4
    wait_until(lambda: box.command("logs", late["id"]).stdout == "early\nlate\n", "the background's output")
    box.remove()
    logs = box.command("logs", result["id"])
    assert (logs.stdout, logs.stderr) == (whole, "warning\n")
    page = box.json("logs", result["id"], "--offset", "100", "--limit", "20")["stdout"]
    assert page == {"text": whole[100:120], "offset": 100, "next_offset": 120, "total_bytes": len(whole)}
    assert "--list" in box.command("logs", "../x", status=FAILURE).stderr


def test_a_pause_stops_the_clock(box):
    caller = start(box, "-i", "--timeout", "1s", "--", "sh", "-c", "echo on; read x", stdin=subprocess.PIPE)
    caller.stdout.readline()
    box.command("pause")
    assert "resume" in box.command("exec", "--", "true", status=NOT_RUN).stderr
    with pytest.raises(subprocess.TimeoutExpired):
        caller.wait(1.2)
    box.command("resume")
    caller.communicate("x\n")
    assert caller.returncode == 0


def test_each_change_is_a_labelled_commit_with_mapped_pages(any_box):
    first = any_box.result("mkdir d; echo 1 > d/a; echo 0000 > b")
    assert (first["durable"], first["files_changed"], first["files"]) == (True, 2, ["b", "d/a"])
    holder = (
        "import mmap, time; f = open('b', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:4] = b'7777';"
        "open('/tmp/dirty', 'w'); time.sleep(1000)"
    )
    second = any_box.result(f'python3 -c "{holder}" & until [ -e /tmp/dirty ]; do sleep 0.05; done')
    assert (second["durable"], second["files"]) == (True, ["b"])
    for result, content in ((first, "0000\n"), (second, "7777\n")):
        assert any_box.host.run("agentfs", "cat", f"box@{result['commit']}", "b").stdout == content
    labels = {commit["commit"]: commit["label"] for commit in any_box.host.json("log", "box")["commits"]}
    assert [labels[result["commit"]] for result in (first, second)] == [first["id"], second["id"]]


def test_only_a_change_costs_a_request_and_an_outage_is_no_failure(proxied_host, proxy):
    box = proxied_host.sandbox("box")

    def writes(script):
        proxy.take_traffic()
        assert box.result(script)["durable"]
        return [request.key for request in proxy.take_traffic() if "/live/" not in request.key]

    assert writes("ls") == []
    assert len(writes("echo 1 > a")) == 1
    assert writes("cat a; echo 2 > /tmp/b") == []
    assert any(key.endswith("box/output/r") for key in writes("mkdir output; echo 3 > output/r"))
    assert writes("true") == []
    with proxy.refusing():
        result = box.result("echo 4 > a; echo done", "--commit-wait", "300ms")
        assert (result["exit_code"], result["stdout"], result["durable"]) == (0, "done\n", False)
        assert "NOT yet saved" in box.command("exec", "--", "true").stderr
    assert box.result("true", "--commit-wait", "1m")["durable"]
    box.remove()


def test_cp_copies_trees_both_ways(any_box, rng, tmp_path):
    source = tmp_path / "tree"
    (source / "sub/empty").mkdir(parents=True)
    (source / "sub/big").write_bytes(rng.randbytes(MIB))
    (source / "a\nb").write_text("#!/bin/sh\n")
    (source / "a\nb").chmod(0o755)
    (source / "sub/link").symlink_to("../a\nb")
    copied = any_box.host.json("sandbox", "cp", source, "box:")
    assert (copied["durable"], copied["files_copied"], copied["files_changed"]) == (True, 3, 3)
    any_box.host.run("agentfs", "sandbox", "cp", "box:tree", tmp_path / "back")
    subprocess.run(["diff", "-r", "--no-dereference", source, tmp_path / "back"], check=True)
    assert (tmp_path / "back/a\nb").stat().st_mode & 0o777 == 0o755
    assert (tmp_path / "back/sub/big").stat().st_mtime_ns == (source / "sub/big").stat().st_mtime_ns
    any_box.host.run("agentfs", "sandbox", "cp", source / "a\nb", "box:/tmp/renamed")
    assert any_box.sh("cat /tmp/renamed") == "#!/bin/sh\n"


def test_cp_follows_no_link_to_the_host(box, tmp_path):
    def cp(*arguments, status=0):
        return box.host.run("agentfs", "sandbox", "cp", *arguments, status=status).stderr

    private, out = tmp_path / "private", tmp_path / "out"
    private.mkdir()
    (private / "key").write_text("mine")
    box.sh(f"""
        ln -s {private} door; mkdir -p t/d; echo new > t/file; chmod 4777 t/file; mkfifo t/fifo
        ln -s {private}/key t/absolute; ln -s ../../private t/d/up; ln -s .. t/d/top; ln -s d/top/.. t/chain
        truncate -s 2G huge""")
    assert "No such file" in cp("box:door/key", out, status=FAILURE)
    assert "is a link" in cp("box:door", out, status=FAILURE)
    cp(private / "key", "box:door/planted", status=FAILURE)
    out.mkdir()
    (out / "file").symlink_to(private / "key")
    assert "left out 4" in cp("box:t/.", out)
    assert sorted(str(path.relative_to(out)) for path in out.rglob("*")) == ["d", "d/top", "file"]
    assert (out / "file").lstat().st_mode == 0o100755
    assert {path.name: path.read_text() for path in private.iterdir()} == {"key": "mine"}
    assert "--max-size" in cp("box:huge", out, "--max-size", "1G", status=FAILURE)
    assert "No such file" in cp(tmp_path / "missing", "box:", status=FAILURE)
    cp(out, tmp_path, status=USAGE)


def test_a_child_of_init_keeps_its_memory_private_until_it_runs_a_program(box, tmp_path):
    """A builtin never runs one, and a copy that nobody reads holds it still."""
    box.sh("truncate -s 8G /cache/big", "-e", "EARLIER=value")
    copy = box.host.start("agentfs", "sandbox", "cp", "box:/cache/big", tmp_path / "big")
    wait_until(lambda: any(tmp_path.iterdir()), "the copy to begin", every_s=0.002)
    copy.send_signal(signal.SIGSTOP)
    listing = box.sh("""
        for p in /proc/[0-9]*; do
            [ "$(cat $p/comm)" = "$(cat /proc/1/comm)" ] || continue
            echo $(cat $p/oom_score_adj) $([ -r $p/mem ] && echo open || echo private)
        done""")
    copy.kill()
    assert listing.splitlines() == ["900 private", "1000 private"]
    assert box.sh("cat /proc/self/oom_score_adj") == "1000\n"


def test_cp_leaves_out_git_unless_asked(box, tmp_path):
    def cp(source, name, *flags, status=0):
        return box.host.run("agentfs", "sandbox", "cp", source, tmp_path / name, *flags, status=status).stderr

    def names(name):
        return sorted(str(path.relative_to(tmp_path / name)) for path in (tmp_path / name).rglob("*"))

    box.sh("""
        mkdir -p t/.git/hooks t/sub; echo hook > t/.git/hooks/pre-commit; ln -s hooks t/.git/link
        echo gitdir > t/sub/.GIT; ln -s .git/hooks t/door; echo 1 > t/.gitignore; echo 2 > t/sub/file""")
    assert "--keep-git" in cp("box:t", "plain")
    assert names("plain") == [".gitignore", "sub", "sub/file"]
    assert (tmp_path / "plain/sub/file").read_text() == "2\n"
    assert "--keep-git" in cp("box:t/.git", "plain", status=FAILURE)
    assert not (tmp_path / "plain/.git").exists()
    assert cp("box:t", "whole", "--keep-git") == ""
    assert {".git/hooks/pre-commit", "sub/.GIT", "door"} < set(names("whole"))
    box.host.run("agentfs", "sandbox", "cp", tmp_path / "whole", "box:back")
    assert box.sh("cat back/.git/hooks/pre-commit") == "hook\n"


def test_the_audit_log_is_rotated_by_renaming(box):
    def commands(path):
        records = map(json.loads, path.read_text().splitlines())
        return [record["stdout"] for record in records if record["event"] == "exec"]

    log = Path(box.description["audit_log"])
    box.sh("echo one")
    first = log.rename(f"{log}.2")
    box.sh("echo two")
    assert log.stat().st_mode & 0o777 == 0o600
    second = log.rename(f"{log}.1")
    assert "two" in box.command("logs").stdout
    log.touch(0o600)  # as logrotate's "create" does
    box.sh("echo three")
    assert [commands(path) for path in (first, second, log)] == [["one\n"], ["two\n"], ["three\n"]]
    assert all(word in box.command("logs", "--list").stdout for word in ("two", "three"))
