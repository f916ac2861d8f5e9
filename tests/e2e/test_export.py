"""Export and cat: what survives, what stays behind, and that nothing lands outside the destination."""

import os
import pty
import shutil
import socket
import stat
import tarfile
import zipfile
from contextlib import suppress

import pytest

import trees
from linux import KIB, MIB, USER, opened

FILL = r"""
mkdir -p src/deep empty output/charts locked; echo text > src/deep/file; : > nothing
echo a,b > output/report.csv; echo svg > output/charts/one.svg; echo é > 'src/é ü'
head -c 5000000 /dev/urandom > large; ln large src/alias; ln -s ../large src/link
printf '#!/bin/sh\n' > run; chmod 751 run; echo x > locked/x; chmod 500 locked
truncate -s 64M sparse hole; echo middle | dd of=sparse bs=1 seek=30000001 conv=notrunc status=none
echo later | dd of=sparse bs=1 seek=40000003 conv=notrunc status=none
find . -exec touch -h -d @1500000000.123456789 {} +
"""
NAMES = ["a", "b", "A", "with space", "-dash", "é", "e\u0301", "new\nline", "\x1b[31m", "\udcff", "n" * 200]


def described(top):
    tree = trees.portable(trees.snapshot(top))
    del tree["."]
    return {path: entry | {"uid": 0, "gid": 0} for path, entry in tree.items()}


def names(top):
    return {path.removeprefix("./") for path in trees.snapshot(top)} - {"."}


def reasons(notes):
    return {note["path"]: note["reason"] for note in notes}


def export_and_unpack(host, ref, kind, *options):
    copy = host.home / f"copy-{ref}-{kind}"
    if kind == "directory":
        host.run("agentfs", "export", ref, copy, *options)
        return copy
    copy.mkdir()
    archive = host.home / f"{ref}.{kind}"
    if kind == "-":
        with archive.open("wb") as file:
            host.run("agentfs", "export", ref, "-", *options, stdout=file)
    else:
        host.run("agentfs", "export", ref, archive, *options)
    host.run("tar", "xpf", archive, "-C", copy)
    return copy


def on_terminal(host, *arguments, status=0):
    ours, theirs = pty.openpty()
    process = host.start("agentfs", *arguments, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(MIB):
            shown += chunk
    assert process.wait() == status
    return shown.replace(b"\r\n", b"\n")


@pytest.mark.parametrize("kind", ["directory", "tar", "TAR.GZ", "-"])
def test_a_live_mount_is_copied_faithfully(host, mount, kind):
    mount.sh(FILL)
    copy = export_and_unpack(host, "work", kind)
    trees.assert_same(described(copy), described(mount.path), "in the export")
    assert (copy / "sparse").stat().st_blocks + (copy / "hole").stat().st_blocks < 100


def test_zip(host, mount):
    mount.sh(FILL + r"echo x > '..\escape'")
    report = host.json("export", "work", host.home / "all.zip")
    assert reasons(report["left_out"]) == {"..\\escape": "name"}
    with zipfile.ZipFile(host.home / "all.zip") as archive:
        assert {name.rstrip("/") for name in archive.namelist()} == names(mount.path) - {"..\\escape"}
        for name in ("large", "src/alias", "sparse", "src/é ü"):
            assert archive.read(name) == (mount.path / name).read_bytes()
        assert archive.read("src/link") == b"../large"
        assert archive.getinfo("run").external_attr >> 16 == stat.S_IFREG | 0o751


def test_an_ordinary_user_exports_directories_that_shut_them_out(user_host):
    host = user_host(USER)
    host.mount().sh("mkdir -p a/b; echo x > a/b/x; ln a/b/x z; chmod 0 a/b/x a/b a")
    copy = export_and_unpack(host, "work", "directory")
    assert (copy / "a/b/x").samefile(copy / "z")
    assert (copy / "a").stat().st_mode == (copy / "a/b").stat().st_mode == stat.S_IFDIR


def test_paths_output_and_snapshots(host, mount):
    def exported(ref, *arguments):
        shutil.rmtree(host.home / "copy", ignore_errors=True)
        host.run("agentfs", "export", ref, host.home / "copy", *arguments)
        return names(host.home / "copy")

    mount.sh(FILL + "ln -s ../large output/up; ln -s src via")
    host.run("agentfs", "snapshot", "work", "full")
    assert exported("work", "./via/deep/", "src/deep/file", "run") == {
        "src",
        "src/deep",
        "src/deep/file",
        "run",
    }
    assert exported("work", "--output") == {"report.csv", "charts", "charts/one.svg"}
    assert exported("work", "--output", "report.csv") == {"report.csv"}
    mount.sh("rm -r output; ln -s src output")
    assert exported("work@full", "output/charts") == {"output", "output/charts", "output/charts/one.svg"}
    for arguments, cause in [
        (["work", "missing"], "missing: No such file"),
        (["work", "../x"], "outside the workspace"),
        (["work@full", "--output", "../run"], "outside output/"),
        (["work", "--output"], "output is not a directory"),
    ]:
        result = host.run("agentfs", "export", arguments[0], host.home / "no", *arguments[1:], status=1)
        assert cause in result.stderr
    assert not (host.home / "no").exists()


def test_nothing_is_replaced(host, mount):
    mount.sh("echo new > file")
    (host.home / "used").mkdir()
    (host.home / "used/file").symlink_to(host.home / "elsewhere")
    (host.home / "link.tar").symlink_to(host.home / "elsewhere")
    assert "not empty" in host.run("agentfs", "export", "work", host.home / "used", status=1).stderr
    assert "exists" in host.run("agentfs", "export", "work", host.home / "link.tar", status=1).stderr
    assert not (host.home / "elsewhere").exists()
    for arguments in (["-", "--json"], ["x", "--format=rar"], ["gs://bucket"]):
        host.run("agentfs", "export", "work", *arguments, status=2, cwd=host.home)


def test_what_is_unsafe_stays_behind_and_is_reported(host, mount):
    gits = [".git", "d/.GIT", "d/.g\u200cit", "d/.git. ", "d/GIT~1", "d/.git::$INDEX_ALLOCATION", "d/x\\.git"]
    outside = {"absolute": host.home, "d/up": "../..", "d/twice": "top/..", "hooks": ".git/hooks"}
    inside = {"d/top": "..", "d/round": "../bare/refs/../HEAD", "dangling": "nowhere"}
    mount.sh("mkdir -p d bare/{objects,refs}; touch bare/HEAD .gitignore same SAME suid; chmod 6755 suid")
    for name in gits:
        (mount.path / name).mkdir()
        (mount.path / name / "config").touch()
    for name, target in (outside | inside).items():
        (mount.path / name).symlink_to(target)
    os.mkfifo(mount.path / "fifo")
    os.setxattr(mount.path / "suid", "user.note", b"x")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(mount.path / "socket"))
    special = {"fifo": "special", "socket": "special"}
    left_out = dict.fromkeys(gits, "git") | dict.fromkeys(outside, "outside_link") | special
    kept = names(mount.path) - set(left_out) - {f"{name}/config" for name in gits}

    report = host.json("export", "work", host.home / "safe")
    assert reasons(report["left_out"]) == left_out
    assert reasons(report["warnings"]) == {"bare/HEAD": "bare_repository", "same": "case_clash"}
    for copy in (host.home / "safe", export_and_unpack(host, "work", "tar")):
        assert names(copy) == kept
        assert (copy / "suid").stat().st_mode == stat.S_IFREG | 0o755
        assert "user.note" not in os.listxattr(copy / "suid")
    assert names(export_and_unpack(host, "work", "directory", "--all")) == names(mount.path) - set(special)


def test_huge_expansion_is_kept_sparse_or_refused(host, mount):
    mount.sh("truncate -s 1T huge; echo end >> huge; truncate -s 7E absurd")
    host.run("agentfs", "export", "work", host.home / "copy", "huge")
    assert (host.home / "copy/huge").stat().st_blocks < 100
    host.run("agentfs", "export", "work", host.home / "huge.tar", "huge")
    assert (host.home / "huge.tar").stat().st_size < 64 * KIB
    with tarfile.open(host.home / "huge.tar") as archive:
        assert archive.getmember("huge").size == 2**40 + 4
    assert "max-expansion" in host.run("agentfs", "cat", "work", "huge", status=1).stderr
    for name in ("no.zip", "no.tar"):
        assert "holes" in host.run("agentfs", "export", "work", host.home / name, status=1).stderr
        assert not (host.home / name).exists()

    mount.sh("mkdir many; head -c 1M /dev/zero > many/0; for i in 1 2 3; do ln many/0 many/$i; done")
    host.run("agentfs", "export", "work", host.home / "no.zip", "many", "--max-expansion=2M", status=1)
    host.run("agentfs", "export", "work", host.home / "yes.zip", "many", "--max-expansion=3M")


def test_endless_depth_is_refused(host, mount):
    mount.sh(f"for i in $(seq 17); do mkdir {'d' * 250}; cd {'d' * 250}; done")
    assert "over 4095 bytes" in host.run("agentfs", "export", "work", host.home / "no", status=1).stderr
    assert not (host.home / "no").exists()


def test_damage_leaves_no_file_that_looks_whole(rig, host, mount, local_store):
    mount.sh("head -c 20M /dev/urandom > large")
    mount.umount()
    packs = [os.path.join(d, n) for d, _, files in os.walk(local_store["AGENTFS_STORE"]) for n in files]
    with opened(max(packs, key=os.path.getsize), os.O_WRONLY) as fd:
        os.pwrite(fd, b"damage", 2 * MIB)
    cold = rig.host(local_store)
    for name in ("copy", "copy.tar"):
        assert "damaged" in cold.run("agentfs", "export", "work", cold.home / name, status=1).stderr
    assert not (cold.home / "copy/large").exists()
    assert not (cold.home / "copy.tar").exists()


def test_cat(host, mount):
    mount.sh("mkdir d; echo one > d/one; echo two > two; ln -s ../two d/link; mkfifo fifo; ln -s loop loop")
    (host.home / "private").write_text("private")
    (mount.path / "out").symlink_to(host.home / "private")
    assert host.run("agentfs", "cat", "work", "/d/one", "d/link", "d/../two").stdout == "one\ntwo\ntwo\n"
    causes = {"d": "directory", "fifo": "regular", "loop": "levels", "out": "outside", "../two": "outside"}
    for path, cause in (causes | {"two/x": "Not a directory", "no": "No such file"}).items():
        result = host.run("agentfs", "cat", "work", path, status=1)
        assert (result.stdout, cause in result.stderr) == ("", True)


def test_a_terminal_gets_no_escapes(host, mount):
    filler = "a" * (MIB - 1) + "é"  # across the end of a buffer
    content = f"{filler}\x1b]0;title\x07\u202e\tb\rc\0\n".encode() + b"\xc3"
    (mount.path / "text").write_bytes(content)
    os.mkfifo(mount.path / "\x1b[2J")
    expected = filler + r"\x1b]0;title\x07\xe2\x80\xae" + "\t" + r"b\x0dc\x00" + "\n" + r"\xc3"
    assert on_terminal(host, "cat", "work", "text").decode() == expected
    with (host.home / "exact").open("wb") as file:
        host.run("agentfs", "cat", "work", "text", stdout=file)
    assert (host.home / "exact").read_bytes() == content

    shown = on_terminal(host, "export", "work", host.home / "copy")
    assert b"exporting: " in shown
    assert rb"\x1b[2J" in shown
    assert b"\x1b[2J" not in shown
    assert b"terminal" in on_terminal(host, "export", "work", "-", status=2)


def test_export_to_a_bucket(rig, s3_store, minio):
    host, bucket = rig.host(s3_store), minio.new_bucket()
    client = minio.client
    mount = host.mount()
    mount.sh(r"echo a,b > 'a +%?.CSV'; mkdir d; head -c 9M /dev/urandom > d/large; ln -s d link; touch $'\e'")
    host.run("agentfs", "export", "work", f"s3://{bucket}/a.zip", status=2)
    report = host.json("export", "work", f"s3://{bucket}/results/")
    assert reasons(report["left_out"]) == {"link": "link", "\x1b": "name"}
    assert client.list(bucket) == {"results/a +%?.CSV": 4, "results/d/large": 9 * MIB}
    assert client.get(bucket, "results/d/large") == (mount.path / "d/large").read_bytes()
    assert client.head(bucket, "results/a +%?.CSV")["Content-Type"] == "text/csv"
    assert "not empty" in host.run("agentfs", "export", "work", f"s3://{bucket}/results", status=1).stderr


def test_a_cold_export_makes_few_requests(proxied_host, proxy):
    mount = proxied_host.mount()
    mount.sh("head -c 20M /dev/urandom | split -b 20K")
    mount.umount()
    shutil.rmtree(proxied_host.cache)
    proxy.take_traffic()
    assert proxied_host.json("export", "work", proxied_host.home / "copy")["files"] == 1024
    traffic = proxy.take_traffic()
    assert len(traffic) <= 20
    assert traffic.bytes_down < 25 * MIB


def grow(top, rng):
    """A random tree. Gives its sparse files."""
    directories, files, sparse = [top], [], []
    top.mkdir()
    for _ in range(150):
        path = rng.choice(directories) / rng.choice(NAMES)
        kind = rng.choice(["directory", "file", "file", "sparse", "link", "hard link"])
        if os.path.lexists(path):
            continue
        if kind == "directory":
            path.mkdir()
            path.chmod(rng.choice([0o755, 0o700, 0o555]))
            directories.append(path)
        elif kind == "link":
            path.symlink_to(rng.choice([*NAMES, "..", "../../..", "/nowhere", "a/../b"]))
        elif kind == "hard link" and files:
            path.hardlink_to(rng.choice(files))
        else:
            with path.open("wb") as file:
                file.write(rng.randbytes(rng.choice([0, 1, 511, 4096, 300_000])))
                if kind == "sparse":
                    for _ in range(rng.randrange(3)):
                        file.seek(rng.randrange(MIB), os.SEEK_CUR)
                        file.write(rng.randbytes(rng.randrange(9000)))
                    file.truncate(file.tell() + rng.choice([0, 1, 2 * MIB]))
                    sparse.append(path.relative_to(top))
            path.chmod(rng.choice([0o644, 0o755, 0o600, 0o444]))
            files.append(path)
    for name in sorted(names(top)):
        os.utime(top / name, ns=(0, rng.randrange(trees.RECENT_NS)), follow_symlinks=False)
    return sparse


@pytest.mark.parametrize("turn", range(4))
def test_import_then_export_gives_back_a_random_tree(host, rng, turn):
    source = host.home / f"source-{turn}"
    sparse = grow(source, rng)
    host.run("agentfs", "import", "first", source, "--all")
    copies = [export_and_unpack(host, "first", kind, "--all") for kind in ("directory", "tar")]
    host.run("agentfs", "import", "second", host.home / "first.tar", "--all")
    copies.append(export_and_unpack(host, "second", "directory", "--all"))
    for copy in copies:
        trees.assert_same(described(copy), described(source), f"in {copy.name}")
        for path in sparse:
            assert (copy / path).stat().st_blocks <= (source / path).stat().st_blocks + 16
