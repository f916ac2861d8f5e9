"""agentfs diff, judged by git."""

import base64
import os
import pty
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from rig import make_directory

NAMES = ["a", "b", "c.txt", "two words", " edge ", "-dash", 'q"uo\\te', "new\nline", "cr\r", "tab\t"]
NAMES += ["\x1b[31m", "é", "\u202eevil", os.fsdecode(b"\xff"), "x b", "dev", "null", "*"]
LINES = [b"one\n", b"two\n", b"\n", b"crlf\r\n", b"-- a/x\n", b"++ b/x\n", b"\\ No\n", b"\xff\x1b[2J \n"]


def diff(host, *arguments, **options):
    return host.run("agentfs", "diff", *arguments, **options)


def set_base(host):
    host.run("agentfs", "snapshot", "--force", "work", "base")


def changed(host, *arguments):
    return diff(host, "--name-status", *(arguments or ["work"])).stdout.splitlines()


def everything(top):
    return sorted(Path(at, name) for at, dirs, files in os.walk(top) for name in dirs + files)


def is_directory(path):
    return stat.S_ISDIR(path.lstat().st_mode)


def as_git_sees(top):
    return {
        path.relative_to(top): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & stat.S_IXUSR)
        for path in everything(top)
        if not is_directory(path)
    }


def apply(host, directory, *refs):
    patch = host.home / "patch"
    with patch.open("wb") as file:
        process = host.start("agentfs", "diff", *refs, stdout=file)
    assert process.wait() == 0
    host.run("git", "apply", "--allow-empty", "--whitespace=nowarn", patch, cwd=directory)


def content(rng):
    text = b"".join(rng.choices(LINES, k=rng.randrange(30)))
    return rng.choice([b"", text, text, text + b"no newline", b"\0" + rng.randbytes(rng.randrange(3000))])


def remove(path):
    shutil.rmtree(path) if is_directory(path) else path.unlink()


def change_something(top, rng):
    paths = everything(top)
    files = [path for path in paths if stat.S_ISREG(path.lstat().st_mode)]
    target = rng.choice([top, *filter(is_directory, paths)]) / rng.choice(NAMES)
    action = rng.choice(["file"] * 4 + ["dir", "edit"] * 3 + ["move"] * 2 + ["link", "hard", "mode", "rm"])
    if not files or action in ("file", "dir", "link"):
        if paths and rng.random() < 0.1:
            target = rng.choice(paths)
        if os.path.lexists(target):
            remove(target)
        if action == "dir":
            target.mkdir()
        elif action == "link":
            target.symlink_to(rng.choice([*NAMES, "../up", "/absolute"]))
        else:
            target.write_bytes(content(rng))
    elif action == "edit":
        file = rng.choice(files)
        old = file.read_bytes()
        cut = rng.randrange(len(old) + 1)
        file.write_bytes(rng.choice([old, old[::-1], old[:cut], old[:cut] + content(rng) + old[cut:]]))
    elif action == "mode":
        rng.choice(files).chmod(rng.choice([0o755, 0o644, 0o600]))
    elif action == "rm":
        remove(rng.choice(paths))
    elif not os.path.lexists(target):
        source = rng.choice(files if action == "hard" else paths)
        if action == "hard":
            os.link(source, target)
        elif not target.is_relative_to(source):
            source.rename(target)


def test_base_plus_patch_is_the_workspace(rig, host, mount, rng):
    copy = make_directory(rig.directory, "copy")
    for steps in [150, 1, 3, 10, 10, 30, 30, 30, 60, 60]:
        set_base(host)
        for _ in range(steps):
            change_something(mount.path, rng)
        apply(host, copy, "work")
        assert as_git_sees(copy) == as_git_sees(mount.path)

    unrelated = host.mount("other")
    for _ in range(150):
        change_something(unrelated.path, rng)
    apply(host, copy, "work", "other")
    assert as_git_sees(copy) == as_git_sees(unrelated.path)


def test_forms_and_path_filters(host, mount):
    mount.sh(
        "mkdir d; seq 5 > d/edit.c; ln d/edit.c alias; for f in gone old same type; do echo $f > $f; done"
    )
    set_base(host)
    mount.sh(r"echo 6 >> alias; rm gone; mv old d/new; echo same > same; ln -sf same type; printf '\0' > bin")

    assert changed(host) == ["M\talias", "A\tbin", "M\td/edit.c", "R\told\td/new", "D\tgone", "T\ttype"]
    assert changed(host, "work", "--", "./d/") == ["M\td/edit.c", "A\td/new"]
    assert changed(host, "work", "work@base", "--", "*.c", "gone") == ["M\td/edit.c", "A\tgone"]
    assert changed(host, "work", "-z", "--", "old", "d/new") == ["R\0old\0d/new\0"]
    assert diff(host, "work", "--stat", "--", "alias", "bin", "gone").stdout.splitlines() == [
        " alias | 1 +",
        " bin   | Bin 0 -> 1 bytes",
        " gone  | 1 -",
        " 3 files changed, 1 insertion(+), 1 deletion(-)",
    ]
    first = host.json("diff", "work", "--stat")["changes"][0]
    assert (first["kind"], first["lines_added"]) == ("modified", 1)
    assert first["new"] == {"path": "alias", "mode": "100644", "size": 12}
    assert diff(host, "work", "work").stdout == ""
    for wrong in (["work", "--", "../x"], ["--", "work"], ["a", "b", "c"], ["work", "-z"]):
        diff(host, *wrong, status=2)
    assert "has no base" in diff(host, host.mount("bare").session, status=1).stderr


ROOT_RULES = "# note\n*.log\n!keep.log\n/top\nbuild/\nb\n/sub/*.tmp\n!y.tmp\n**/deep/*.o\nspace  \n\\#hash\n"
CANDIDATES = "x.log keep.log top sub/top build/x sub/build b/x sub/b/x sub/x.log sub/z.log sub/x.tmp"
CANDIDATES += " sub/y.tmp sub/deep/x.o x.o space #hash build/keep.log sub/mine mine X.LOG"


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
def test_ignores_what_git_would_by_the_rules_of_the_base(host, start, newline):
    mount = host.mount("work", "idmap=none")
    mount.sh("git init -q; mkdir sub")
    (mount.path / ".gitignore").write_text(start + ROOT_RULES, newline=newline)
    (mount.path / "sub/.gitignore").write_text(start + "!x.log\n!b\nmine", newline=newline)
    mount.sh("echo 1 | tee tracked.log untracked.log; git add . ; git add -f tracked.log")
    set_base(host)
    for name in [*CANDIDATES.split(), "tracked.log", "untracked.log"]:
        (mount.path / name).parent.mkdir(parents=True, exist_ok=True)
        (mount.path / name).write_text("2\n")
    expected = mount.sh("git ls-files --others --modified --exclude-standard").split()
    mount.sh("echo '*' > .gitignore; git rm -q -f --cached tracked.log")
    (host.home / ".config/git").mkdir(parents=True)
    (host.home / ".config/git/ignore").write_text("*\n")

    assert [line[2:] for line in changed(host)] == sorted([".gitignore", *expected])
    assert "ignored by the base's .gitignore (--all includes them): #hash, b/," in diff(host, "work").stderr
    assert len(changed(host, "work", "--all")) == len(CANDIDATES.split()) + 3


def test_without_an_index_every_file_of_the_base_is_tracked(host, mount):
    mount.sh("echo out > .gitignore; mkdir out; echo 1 > out/old")
    set_base(host)
    mount.sh("echo 2 | tee out/old out/new")
    assert changed(host) == ["M\tout/old"]


def test_hostile_workspace(rig, host, mount):
    mount.sh("touch readme")
    set_base(host)
    mount.sh(
        r"""mkdir -p .GIT/hooks sub/git~1 .vscode bare/objects hollow; mkfifo pipe
        touch .GIT/hooks/x sub/git~1/config sub/.git .vscode/tasks.json bare/HEAD README run $'\xff'
        chmod +x run; ln -s /etc out; ln -s ../.. sub/up; ln -s ../run sub/fine
        printf '\e]0;title\a\ttab\n' > $'\e[2J'"""
    )
    report = host.json("diff", "work")
    assert {item["path"]: item["reason"] for item in report["left_out"]} == {
        **dict.fromkeys([".GIT/", "sub/.git", "sub/git~1/"], "git"),
        **dict.fromkeys(["bare/objects/", "hollow/"], "empty_directory"),
        "pipe": "special",
    }
    assert {change["path"]: change["flags"] for change in report["changes"] if change["flags"]} == {
        ".vscode/tasks.json": ["run_by_tool"],
        "README": ["case_collision"],
        "bare/HEAD": ["repository"],
        "run": ["executable"],
        "out": ["link_outside"],
        "sub/up": ["link_outside"],
    }
    assert base64.b64decode(report["changes"][-1]["path_base64"]) == b"\xff"
    assert "review 1 path, newly executable: run" in diff(host, "work").stderr

    copy = make_directory(rig.directory, "copy")
    apply(host, copy, "work", "--all")
    assert (copy / "\x1b[2J").read_bytes() == b"\x1b]0;title\a\ttab\n"
    assert not (copy / ".GIT").exists()

    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        command = ["agentfs", "diff", "work", "--", "\x1b*"]
        assert host.start(*command, stdout=terminal, stderr=subprocess.STDOUT).wait() == 0
        shown = b""
        while b"tab\x1b[m" not in shown:
            shown += screen.read(4096)
    assert b"\x1b[32m+\\x1b]0;title\\x07\ttab" in shown
    assert b'"b/\\033[2J"' in shown


def test_limits_refuse_at_once_and_print_nothing(host, mount):
    mount.sh("truncate -s 1T rewritten")
    set_base(host)
    mount.sh("rm rewritten; truncate -s 1T rewritten huge; echo a > a")
    result = diff(host, "work", status=1)
    assert (result.stdout, result.stderr.split()[-1]) == ("", "huge")
    assert changed(host) == ["A\ta", "A\thuge"]
    assert "Bin 0 -> 1099511627776 bytes" in diff(host, "work", "--stat").stdout

    mount.sh(f"rm huge; for i in $(seq 17); do mkdir {'d' * 250}; cd -P {'d' * 250}; done; touch x")
    assert "longer than 4095" in diff(host, "work", status=1).stderr


def test_a_small_diff_reads_little_of_a_large_tree(proxied_host, proxy, rng):
    host, mount = proxied_host, proxied_host.mount()
    paths = [mount.path / f"package-{n // 200}/lib-{n // 20}/file-{n}" for n in range(3000)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(rng.randbytes(4000).hex() + "\n")
    mount.sh("echo node_modules > .gitignore")
    set_base(host)
    for path in paths[::300]:
        path.write_text("changed\n")
    mount.sh("mkdir node_modules; touch node_modules/{1..50}")
    mount.umount()
    shutil.rmtree(host.cache)
    proxy.take_traffic()

    assert diff(host, "work").stdout.count("+changed") == 10
    traffic = proxy.take_traffic()
    assert len(traffic) <= 32
    assert traffic.bytes_down < 4_000_000
