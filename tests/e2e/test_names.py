"""Directories, links, renames and special files."""

import os
import socket
import stat
import threading
from pathlib import Path

from judged import judged
from linux import RENAME_EXCHANGE, RENAME_NOREPLACE, opened, outcome, read_entries, rename


def write_files(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


def read_all_entries(fd):
    return [entry for batch in iter(lambda: read_entries(fd), []) for entry in batch]


@judged
def test_rename_replaces_a_file_that_is_still_open():
    write_files("old", "dir/new")
    inode = os.stat("old").st_ino
    with opened("dir/new") as replaced:
        os.rename("old", "dir/new")
        assert os.pread(replaced, 99, 0) == b"dir/new"
        assert os.fstat(replaced).st_nlink == 0
    assert Path("dir/new").read_text() == "old"
    assert os.stat("dir/new").st_ino == inode


@judged
def test_rename_never_leaves_the_name_missing_or_partial():
    versions = {bytes([n]) * 5000 for n in range(100)}
    Path("config").write_bytes(min(versions))

    def replace():
        for version in sorted(versions):
            Path("draft").write_bytes(version)
            os.rename("draft", "config")

    writer = threading.Thread(target=replace)
    writer.start()
    seen = {Path("config").read_bytes()}
    while writer.is_alive():
        seen.add(outcome(Path("config").read_bytes))
    assert seen <= versions


@judged
def test_rename_moves_a_directory_with_its_open_files():
    write_files("a/sub/deep/file")
    os.makedirs("b/empty")
    with opened("a/sub/deep/file") as file, opened("a/sub", os.O_RDONLY) as directory:
        os.rename("a/sub", "b/empty")
        os.pwrite(file, b"after", 0)
        os.mkdir("made", dir_fd=directory)
        parent = {name: inode for name, inode, *_ in read_all_entries(directory)}[".."]
    assert parent == os.stat("b").st_ino
    assert sorted(os.listdir("b/empty")) == ["deep", "made"]
    assert (os.stat("a").st_nlink, os.stat("b").st_nlink) == (2, 3)


@judged
def test_rename_noreplace():
    write_files("a", "b")
    assert outcome(rename, "a", "b", RENAME_NOREPLACE) == "EEXIST"
    rename("a", "c", RENAME_NOREPLACE)
    assert sorted(os.listdir()) == ["b", "c"]


@judged
def test_rename_exchange():
    write_files("a", "b", "left/file", "right/dir/inner")
    assert outcome(rename, "a", "missing", RENAME_EXCHANGE) == "ENOENT"
    rename("a", "b", RENAME_EXCHANGE)
    assert (Path("a").read_text(), Path("b").read_text()) == ("b", "a")
    rename("left/file", "right/dir", RENAME_EXCHANGE)
    assert os.listdir("left/file") == ["inner"]
    assert (os.stat("left").st_nlink, os.stat("right").st_nlink) == (3, 2)


@judged
def test_rename_between_links_of_one_file_does_nothing():
    write_files("a")
    os.link("a", "b")
    os.rename("a", "b")
    assert sorted(os.listdir()) == ["a", "b"]


@judged
def test_errors_of_name_operations():
    write_files("file", "full/file")
    os.mkdir("empty")
    os.symlink("loop", "loop")
    for expected, call, *arguments in [
        ("ENOTEMPTY", os.rename, "empty", "full"),
        ("EISDIR", os.rename, "file", "empty"),
        ("ENOTDIR", os.rename, "empty", "file"),
        ("EINVAL", os.rename, "full", "full/inside"),
        ("ENOENT", os.rename, "missing", "file"),
        ("ENOTEMPTY", os.rmdir, "full"),
        ("ENOTDIR", os.rmdir, "file"),
        ("EISDIR", os.unlink, "empty"),
        ("EEXIST", os.mkdir, "file"),
        ("EEXIST", os.open, "file", os.O_CREAT | os.O_EXCL),
        ("EPERM", os.link, "empty", "other"),
        ("ELOOP", os.stat, "loop"),
        ("EINVAL", os.readlink, "file"),
        ("ENAMETOOLONG", os.mkdir, "n" * 256),
        ("ENAMETOOLONG", os.stat, "n" * 256),
        ("ENAMETOOLONG", os.rename, "file", "n" * 256),
    ]:
        assert outcome(call, *arguments) == expected, (call, arguments)


@judged
def test_hard_links_are_one_file():
    write_files("a", "dir/other")
    os.link("a", "dir/b")
    os.link("dir/b", "c")
    Path("c").write_text("through c")
    os.chmod("dir/b", 0o600)
    assert os.stat("a") == os.stat("dir/b") == os.stat("c")
    assert os.stat("a").st_nlink == 3
    os.unlink("a")
    assert (Path("dir/b").read_text(), os.stat("c").st_nlink) == ("through c", 2)


@judged
def test_symbolic_links_keep_their_target_as_written():
    write_files("dir/file")
    for number, target in enumerate([b"dir/file", b"./dir//../dir/", b"/nowhere", b"\xff\n", b"t" * 4095]):
        os.symlink(target, b"%d" % number)
        assert os.readlink(b"%d" % number) == target
        assert os.lstat(b"%d" % number).st_size == len(target)
    os.link("0", "hard", follow_symlinks=False)
    assert Path("hard").read_text() == Path("1/file").read_text() == "dir/file"


@judged
def test_names_are_bytes():
    names = [b"a" + bytes([byte]) for byte in range(1, 256) if byte != ord("/")]
    names += [b"n" * 255, b"\xff" * 255, b"...", b" ", b"-", b"%2F", b"_agentfs", b"a", b"A"]
    names += ["\u00e9".encode(), "e\u0301".encode()]
    for name in names:
        with opened(name) as fd:
            os.write(fd, name)
    assert sorted(os.listdir(b".")) == sorted(names)


@judged
def test_deep_directories():
    write_files("/".join(["d"] * 200) + "/file")
    os.rename("d", "e")
    assert os.path.isfile("e/" + "d/" * 199 + "file")


@judged
def test_an_unlinked_file_works_until_closed_and_has_no_hidden_name():
    os.mkdir("dir")
    with opened("dir/file") as fd:
        os.write(fd, b"before")
        os.unlink("dir/file")
        assert os.listdir("dir") == []
        os.rmdir("dir")
        os.fsync(fd)
        os.write(fd, b" and after")
        os.ftruncate(fd, 10)
        os.fchmod(fd, 0o600)
        os.fsync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(fd, 99, 0) == b"before and"
        assert (os.fstat(fd).st_nlink, os.fstat(fd).st_mode) == (0, stat.S_IFREG | 0o600)
        assert os.listdir() == []


@judged
def test_a_removed_directory_takes_no_new_names():
    os.mkdir("dir")
    with opened("dir", os.O_RDONLY) as fd:
        os.rmdir("dir")
        assert os.fstat(fd).st_nlink == 0
        assert outcome(os.mkdir, "child", dir_fd=fd) == "ENOENT"


def test_o_tmpfile_works_or_is_cleanly_unsupported(mount):
    fd = outcome(os.open, mount.path, os.O_TMPFILE | os.O_RDWR, 0o600)
    assert os.listdir(mount.path) == []
    if fd not in ("EOPNOTSUPP", "ENOTSUP"):
        with open(fd, "wb", buffering=0) as file, opened(mount.path, os.O_RDONLY) as top:
            file.write(b"anonymous")
            os.link(f"/proc/self/fd/{fd}", "named", dst_dir_fd=top)
        assert (mount.path / "named").read_bytes() == b"anonymous"
    mount.assert_survives_remount()


@judged
def test_listings_give_inode_numbers_and_types():
    write_files("file", "dir/file")
    os.symlink("file", "link")
    os.mkfifo("fifo")
    with opened(".", os.O_RDONLY) as fd:
        listed = {name: (inode, kind) for name, inode, kind, _ in read_all_entries(fd)}
    assert listed.keys() == {".", "..", "file", "dir", "link", "fifo"}
    for name in listed.keys() - {".."}:
        status = os.lstat(name)
        assert listed[name] == (status.st_ino, stat.S_IFMT(status.st_mode) >> 12)


@judged
def test_directory_offsets_outlive_changes():
    write_files(*(f"file-{n}" for n in range(600)))
    with opened(".", os.O_RDONLY) as fd:
        entries = [entry for entry in read_all_entries(fd) if entry[0].startswith("file")]
        for name, *_ in entries[:200]:
            os.unlink(name)
        write_files(*(f"new-{n}" for n in range(100)))
        os.lseek(fd, entries[299][3], os.SEEK_SET)
        rest = [name for name, *_ in read_all_entries(fd) if name.startswith("file")]
    assert rest == [name for name, *_ in entries[300:]]
    for name, *_ in entries[200:]:
        os.unlink(name)


@judged
def test_deleting_while_listing_misses_nothing():
    write_files(*(f"dir/{n}" for n in range(1000)))
    with opened("dir", os.O_RDONLY) as fd:
        for batch in iter(lambda: read_entries(fd), []):
            for name in {name for name, *_ in batch} - {".", ".."}:
                os.unlink(name, dir_fd=fd)
    os.rmdir("dir")


@judged
def test_a_missing_name_appears_once_made():
    write_files("source")
    for name, make in [("link", os.link), ("symlink", os.symlink), ("renamed", os.rename)]:
        assert not os.path.lexists(name)
        assert name not in os.listdir()
        make("source", name)
        assert os.path.lexists(name)
        assert name in os.listdir()


@judged
def test_fifos_carry_data():
    os.mkfifo("fifo", 0o640)
    with opened("fifo", os.O_RDONLY | os.O_NONBLOCK) as reader, opened("fifo", os.O_WRONLY) as writer:
        os.write(writer, b"hello")
        assert os.read(reader, 99) == b"hello"


@judged
def test_sockets_accept_connections():
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind("socket")
        server.listen()
        client.connect("socket")
        with server.accept()[0] as peer:
            client.send(b"hello")
            assert peer.recv(99) == b"hello"


@judged
def test_only_root_makes_device_nodes():
    result = outcome(os.mknod, "null", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    assert result == (None if os.getuid() == 0 else "EPERM")
