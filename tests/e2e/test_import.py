"""agentfs import, from each kind of source, with and without a mount."""

import gzip
import io
import os
import signal
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

import trees
from harness import Hang, wait_until
from linux import GIB, MIB
from rig import make_directory

TREE = r"""
mkdir -p src/deep empty
echo text > src/deep/file; : > nothing; printf '#!/bin/sh\n' > run; chmod 750 run src
head -c 3000000 /dev/urandom > large; echo long > "src/$(printf 'n%.0s' {1..200})"
echo accent > é; ln -s src/deep/file link; ln -s /usr/bin/env outside
"""
BEYOND_ZIP = r"""
ln large src/alias; echo raw > $'\xff\e[2J\nname'; echo decomposed > $'e\xcc\x81'
echo start > sparse; echo middle | dd of=sparse bs=1M seek=3000 status=none; truncate -s 5G sparse
"""
SET_TIMES = "find . -exec touch -h -d @1500000000.123456789 {} +"
GIT = "git -c user.name=n -c user.email=n@example.com -c protocol.file.allow=always"


def sh(host, directory, script):
    return host.run("bash", "-euo", "pipefail", "-c", script, cwd=directory).stdout


@pytest.fixture
def source(rig):
    return make_directory(rig.directory, "source")


def described(top, without=()):
    tree = trees.portable(trees.snapshot(top))
    assert len({(entry.pop("uid"), entry.pop("gid")) for entry in tree.values()}) == 1
    del tree["."]
    return {path: {key: entry[key] for key in entry.keys() - without} for path, entry in tree.items()}


def names(top):
    found = (str(path.relative_to(top)) for path in top.rglob("*") if not path.is_dir())
    return {name for name in found if ".git" not in name.split("/")}


def write_tar(path, *members):
    """A member is (name, content) or (name, type, target)."""
    with tarfile.open(path, "w") as archive:
        for name, *rest in members:
            info, content = tarfile.TarInfo(name), rest[0] if len(rest) == 1 else b""
            info.size = len(content)
            if len(rest) == 2:
                info.type, info.linkname = rest
            archive.addfile(info, io.BytesIO(content))
    return path


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("agentfs import work .", ()),
        ("tar -cS --format=posix . | agentfs import work -", ()),
        ("tar -cSzf ../a . && agentfs import work ../a", ("mtime_ns",)),
        ("agentfs import work <(tar -cSJ --format=posix .)", ()),
        ("LC_ALL=C bsdtar -c --zstd --format=pax -f ../a . && agentfs import work - < ../a", ()),
    ],
    ids=["directory", "pax-pipe", "gnu-gzip", "xz-fifo", "bsdtar-zstd"],
)
def test_a_tree_arrives_as_it_was(host, source, command, lost):
    sh(host, source, TREE + BEYOND_ZIP + SET_TIMES)
    sh(host, source, command)
    mount = host.mount()
    trees.assert_same(described(mount.path, lost), described(source, lost), "after the import")
    assert (mount.path / "sparse").stat().st_blocks * 512 < MIB
    newest = host.json("log", "work")["commits"][0]
    assert (newest["label"], newest["snapshots"]) == ("import", ["base"])
    host.run("agentfs", "fsck", "--data")


@pytest.mark.parametrize(
    "command",
    [
        "zip -qry ../a.zip . && agentfs import work ../a.zip",
        "bsdtar -c --format=zip -f - . | agentfs import work -",
        "git archive HEAD | agentfs import work -",
        "git archive --format=zip HEAD | agentfs import work -",
    ],
)
def test_zip_and_git_archives(host, source, command):
    sh(host, source, TREE + "rmdir empty; export GIT_DIR=../git; git init -q; git --work-tree=. add .")
    sh(host, source, f"export GIT_DIR=../git; {GIT} --work-tree=. commit -qm one; {command}")
    mount, lost = host.mount(), ("mtime_ns", "mode") if "git" in command else ("mtime_ns",)
    trees.assert_same(described(mount.path, lost), described(source, lost), "after the import")
    assert os.access(mount.path / "run", os.X_OK)
    assert not os.access(mount.path / "large", os.X_OK)


def test_a_live_mount_sees_the_merge_at_once(host, mount, source):
    mount.sh("mkdir d; echo old > d/file; ln d/file alias; echo mine > d/mine; ln -s /tmp was-link")
    mount.sh("cat d/file alias; ls -lR; test ! -e d/new")  # the kernel now remembers all that
    sh(host, source, "mkdir d was-link; echo longer text > d/file; echo new > d/new; : > was-link/f")
    with (mount.path / "d/file").open() as held:
        first = host.json("import", "work", source)
        assert held.read() == "old\n"
    assert (first["created"], first["made_base"], first["files"]) == (False, True, 3)
    assert mount.sh("cat d/* alias; stat -c %h alias; ls was-link") == "longer text\nmine\nnew\nold\n1\nf\n"
    assert not host.json("import", "work", source / "d", "--into", "a/b")["made_base"]
    assert names(mount.path / "a") == {"b/file", "b/new"}
    mount.assert_survives_remount()


REFUSED = {
    "dots": ([("a/../../escape", b"x")], "'..'"),
    "absolute": ([("/escape", b"x")], "absolute"),
    "through-link": ([("l", tarfile.SYMTYPE, ".."), ("l/escape", b"x")], "symbolic link"),
    "hard-link-out": ([("h", tarfile.LNKTYPE, "../escape")], "'..'"),
    "hard-link-to-old": ([("h", tarfile.LNKTYPE, "kept")], "not a file that came before"),
    "twice": ([("l", tarfile.SYMTYPE, "../escape"), ("l", b"x")], "twice"),
    "over-directory": ([("d/f", b"x"), ("d", b"x")], "a directory has that name"),
    "deep": ([("d/" * 300 + "f", b"x")], "256 names"),
    "escapes": ([("\x1b]0;title\x07/../x", b"x")], r"\x1b]0"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refused_archive_changes_nothing(host, source, case):
    members, message = REFUSED[case]
    bad = write_tar(source / "bad.tar", ("early", os.urandom(2 * MIB)), *members)
    host.run("agentfs", "import", "work", write_tar(source / "good.tar", ("kept", b"kept")))
    for session in ("work", "new"):
        error = host.run("agentfs", "import", session, bad, status=1, cwd=source).stderr
        assert message in error
        assert "\x1b" not in error
    assert not list(host.rig.directory.rglob("escape"))
    assert os.listdir(host.mount().path) == ["kept"]
    host.run("agentfs", "log", "new", status=1)
    left = Path(host.env["AGENTFS_STORE"], "_agentfs/sessions/new").rglob("*")
    assert sum(path.stat().st_size for path in left if path.is_file()) < 1000
    assert host.json("import", "new", source / "good.tar")["created"]


def test_a_failure_under_a_mount_names_the_way_back(host, mount, source):
    mount.sh("echo mine > mine")
    bad = write_tar(source / "bad.tar", ("early", bytes(2 * MIB)), ("../x", b""))
    error = host.run("agentfs", "import", "work", bad, status=1).stderr
    assert names(mount.path) == {"mine", "early"}
    host.run(*error.split("'")[-2].split())
    assert names(mount.path) == {"mine"}


def test_odd_entries_are_data_or_left_out(host, source):
    odd = write_tar(
        source / "odd.tar",
        ("\x1b[2Jfifo", tarfile.FIFOTYPE, ""),
        ("device", tarfile.CHRTYPE, ""),
        ("out", tarfile.SYMTYPE, "../../etc"),
        (".GIT/config", b"url = https://secret@example.com/\n"),
        ("x/logs/a", b""),
        ("x/b.o", b""),
    )
    said = host.run("agentfs", "import", "work", odd, "--exclude", "logs/", "--exclude", "*.o").stderr
    assert r"devices: 2 (\x1b[2Jfifo" in said
    assert "outside the tree: 1 (out)" in said
    top = host.mount().path
    assert sorted(os.listdir(top)) == [".GIT", "out"]
    assert (top / ".GIT/config").read_text() == "url = https://example.com/\n"


def test_limits_and_damage(host, source):
    def refusal(*arguments):
        return host.run("agentfs", "import", "work", *arguments, status=1, cwd=source).stderr

    header = tarfile.TarInfo("zeros")
    header.size = 4 * GIB
    (source / "bomb").write_bytes(gzip.compress(header.tobuf()) + gzip.compress(bytes(MIB)) * 4096)
    assert "--max-size" in refusal("bomb")
    assert "--max-size" in refusal("bomb", "--exclude", "zeros")
    whole = write_tar(source / "two", ("a", bytes(MIB)), ("b/c/d", b"")).read_bytes()
    assert "--max-size" in refusal("two", "--max-size", "1K")
    assert "--max-entries" in refusal("two", "--max-entries", "3")
    (source / "cut").write_bytes(whole[: MIB // 2])
    assert "damaged" in refusal("cut")
    with zipfile.ZipFile(source / "zip", "w") as archive:
        archive.writestr("f", "content")
    (source / "zip").write_bytes((source / "zip").read_bytes().replace(b"content", b"CONTENT"))
    assert "CRC" in refusal("zip")
    (source / "text").write_text("hello\n" * 200)
    assert "not a tar or zip" in refusal("text")
    assert "standard input is empty" in refusal("-")
    assert "No such file" in refusal("missing")
    host.run("agentfs", "log", "work", status=1)


def test_an_interrupted_import_leaves_no_session(host, source):
    start = write_tar(source / "a", ("a", b"a"), ("b", bytes(MIB))).read_bytes()[:20000]
    process = host.start("agentfs", "import", "work", "-", stdin=subprocess.PIPE)
    os.write(process.stdin.fileno(), start)
    wait_until(lambda: host.run("agentfs", "log", "work", status=None).returncode == 0, "the session", 20)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1
    host.run("agentfs", "log", "work", status=1)


def test_what_git_ignores_stays_out(host, source):
    sh(
        host,
        source,
        rf"""
        git init -q ../lib; echo '*.tmp' > ../lib/.gitignore; : > ../lib/tracked.tmp
        git -C ../lib add -f .; {GIT} -C ../lib commit -qm one
        git init -q; {GIT} submodule -q add "$PWD/../lib" lib
        printf '\xef\xbb\xbf.env\r\nbuild/\r\n*.log\r\nconfig\r\n' > .gitignore
        echo private > .git/info/exclude; echo global > ~/ignores
        git config --global core.excludesFile '~/ignores'
        mkdir -p build/sub web/build; echo '!keep.log' > web/.gitignore
        touch .env private global a.log build/{{out,sub/tracked}}
        touch web/{{.env,keep.log,b.log,build/x}} lib/{{x.tmp,c.log}}
        git add -f build/sub/tracked
        """,
    )
    listed = "git ls-files -co --exclude-standard"
    expected = set(
        sh(
            host, source, f"{listed} | grep -vx lib; {listed.replace('git', 'git -C lib')} | sed s,^,lib/,"
        ).split()
    )
    assert host.json("import", "work", source)["ignored"] == 9
    mount = host.mount()
    assert names(mount.path) == expected
    host.run("git", "config", "--global", "safe.directory", "*")
    assert mount.sh("git status --short") == sh(host, source, "git status --short")
    host.run("agentfs", "import", "work", source / "web", "--into", "part")
    assert names(mount.path / "part") == {".gitignore", "keep.log"}
    host.run("agentfs", "import", "work", source / "build", "--into", "built")
    assert "sub/tracked" in names(mount.path / "built")
    host.run("agentfs", "import", "work", source, "--all", "--into", "all")
    assert names(mount.path / "all") == names(source)


CONFIG = """[remote "origin"]
\turl = https://me:SECRET@example.com/r.git
\tpushurl = ssh://git:SECRET@example.com/r.git
[url "https://SECRET@example.com/"]
\tinsteadOf = git@example.com:
[http "https://example.com/"] ExtraHeader = "Authorization: \\
 SECRET"
[http]
\tproxy = me:SECRET@proxy.example.com
# ends with a backslash \\
\textraheader=SECRET
[credential]
\thelper = "!f() { echo password=SECRET; }; f"
\thelper = cache
[github]
\t; oauth-token = SECRET
[user]
\temail = me@example.com
"""
CLEAN = """remote.origin.url=https://example.com/r.git
remote.origin.pushurl=ssh://git@example.com/r.git
url.https://example.com/.insteadof=git@example.com:
http.proxy=proxy.example.com
credential.helper=cache
user.email=me@example.com
"""


def test_credentials_stay_out(host, source):
    texts = {
        ".git/config": CONFIG,
        ".git/modules/a/b/config": "\ufeff" + CONFIG.replace("\n", "\r\n"),
        "bare.git/config": CONFIG.rstrip(),
    }
    for name, text in texts.items():
        (source / name).parent.mkdir(parents=True)
        (source / name).write_bytes(text.encode())
    assert host.json("import", "work", source)["credentials_removed"] == len(texts)
    top = host.mount().path
    for name in texts:
        assert "SECRET" not in (top / name).read_text()
        assert host.run("git", "config", "-l", "-f", top / name).stdout == CLEAN


def test_credentials_stay_out_of_a_config_that_git_cannot_read(host, source):
    (source / ".git").mkdir()
    (source / ".git/config").write_bytes(b"[http]\r\textraheader = SECRET\r")
    host.run("agentfs", "import", "work", source)
    assert "SECRET" not in host.run("agentfs", "cat", "work", ".git/config").stdout


def test_from_a_prefix(rig, s3_store, minio, source):
    host, bucket = rig.host(s3_store), minio.new_bucket()
    files = {f"d/{n} é+": b"%d" % n for n in range(50)} | {"large": os.urandom(9 * MIB), "empty": b""}
    for name, content in {**files, "skip.o": b"x", "_agentfs/live/x": b"x"}.items():
        minio.client.put(bucket, f"in/{name}", content)
    minio.client.put(bucket, "input", b"beside the prefix")
    host.run("agentfs", "import", "work", f"s3://{bucket}/in", "--exclude", "*.o")
    top = host.mount().path
    assert {name: (top / name).read_bytes() for name in names(top)} == files
    assert "no object" in host.run("agentfs", "import", "work", f"s3://{bucket}/none", status=1).stderr


def test_a_repositorys_own_ignore_file_replaces_the_users(host, source):
    sh(
        host,
        source,
        """
        git init -q; echo secret > .git/mine; echo wanted > ~/ignores; touch secret wanted
        git config core.excludesFile .git/mine; git config --global core.excludesFile '~/ignores'
        """,
    )
    assert sh(host, source, "git ls-files -o --exclude-standard") == "wanted\n"
    host.run("agentfs", "import", "work", source)
    assert sorted(os.listdir(host.mount().path)) == [".git", "wanted"]


def test_a_file_that_shrinks_while_it_is_read_fails_the_import(proxied_host, proxy, source):
    """The import reads no more than its socket holds until the session is open."""
    with open(source / "sparse", "wb") as file:
        file.write(os.urandom(4 << 20))
        file.truncate(64 << 20)
    with proxy.inject(Hang(), key="/log/") as hung:
        process = proxied_host.start("agentfs", "import", "work", source)
        wait_until(lambda: hung.hits, "the session to be opened")
        os.truncate(source / "sparse", 4 << 20)
    assert process.wait() == 1
