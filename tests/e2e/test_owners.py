"""Who owns the files, and who may reach them."""

import os

import pytest

import linux
from linux import ROOT, STRANGER, USER, become, outcome


def owners(top):
    return {(path.lstat().st_uid, path.lstat().st_gid) for path in [top, *top.rglob("*")]}


def make_files(mount, user):
    mount.sh(f"mkdir {user} && cd {user} && echo text >file && ln -s file link && mkfifo fifo", user=user)


def test_mounted_by_root_everything_is_1000s_whoever_wrote_it(mount):
    make_files(mount, ROOT)
    make_files(mount, USER)
    mount.sh("echo more >>0/file && chmod 600 0/file && rm 0/link", user=USER)
    assert owners(mount.path) == {(USER, USER)}
    mount.assert_survives_remount()


def test_chown_by_root_succeeds_without_effect(mount):
    make_files(mount, ROOT)
    mount.sh("chown -hR 12:34 . && tar -c --owner=56 --group=78 0 | tar -x --same-owner")
    assert owners(mount.path) == {(USER, USER)}
    mount.assert_survives_remount()


def test_a_user_cannot_give_files_away(mount):
    make_files(mount, USER)
    with become(USER):
        assert outcome(os.chown, mount.path / f"{USER}/file", STRANGER, -1) == "EPERM"
        os.chown(mount.path / f"{USER}/file", USER, USER)


def test_uid_and_gid_override_and_apply_to_existing_files(host, mount):
    make_files(mount, USER)
    mount.umount()
    other = host.mount("work", f"uid={STRANGER}", "gid=77")
    make_files(other, STRANGER)
    assert owners(other.path) == {(STRANGER, 77)}
    with become(USER):
        assert outcome(os.listdir, other.path) == "EACCES"


def test_idmap_none_keeps_real_owners(host):
    mount = host.mount("work", "idmap=none")
    mount.path.chmod(0o1777)
    for user in (ROOT, USER, STRANGER):
        make_files(mount, user)
        assert owners(mount.path / str(user)) == {(user, user)}
    mount.sh("chown -hR 12:34 0")
    assert owners(mount.path / "0") == {(12, 34)}
    with become(USER):
        assert outcome((mount.path / f"{STRANGER}/file").write_text, "mine") == "EACCES"
        assert outcome(os.rename, mount.path / str(STRANGER), mount.path / "taken") == "EPERM"
    mount.assert_survives_remount()


def test_other_users_cannot_read_the_workspace(mount):
    make_files(mount, USER)
    file = mount.path / f"{USER}/file"
    assert file.read_text() == "text\n"  # now the kernel has it cached
    with become(STRANGER):
        assert outcome(os.listdir, mount.path) == "EACCES"
        assert outcome(file.read_text) == "EACCES"
        assert outcome(os.mkdir, mount.path / "dir") == "EACCES"


def test_other_users_cannot_unmount_it(host, mount):
    host.run("agentfs", "umount", mount.path, user=STRANGER, status=1)
    assert mount.path in linux.mounts()


def test_cache_state_and_store_are_private(rig):
    host = rig.host({})
    directories = [host.home / name for name in ("store", "state", "cache")]
    options = [
        f"{option}={path}"
        for option, path in zip(("store", "state_dir", "cache_dir"), directories, strict=True)
    ]
    host.mount("work", *options)
    assert [path.stat().st_mode & 0o777 for path in directories] == [0o700] * 3


@pytest.mark.parametrize("options", [(), ("idmap=none",)], ids=["mapped", "idmap=none"])
def test_mounts_are_nosuid_and_nodev(host, options):
    mount = host.mount("work", *options)
    assert linux.mounts()[mount.path][1] >= {"nosuid", "nodev"}
    mount.sh("mknod null c 1 3")
    assert outcome(os.open, mount.path / "null", os.O_RDONLY) == "EACCES"


@pytest.mark.parametrize("user", [USER, STRANGER])
def test_mounted_by_a_user_everything_is_theirs(user_host, user):
    mount = user_host(user).mount()
    assert linux.mounts()[mount.path][1] >= {"nosuid", "nodev"}
    make_files(mount, user)
    listing = "find . -printf '%p %U:%G %m %i %s %T@ %C@\\n' | sort"
    before = mount.sh(listing)
    assert {line.split()[1] for line in before.splitlines()} == {f"{user}:{user}"}

    mount.sh("chmod 755 .")
    assert "Permission denied" in mount.host.run("ls", mount.path, user=user + 1, status=2).stderr
    before = mount.sh(listing)
    mount.sync()
    mount.remount_cold()
    assert mount.sh(listing) == before
    assert mount.sh(f"cat {user}/link") == "text\n"


def test_a_user_mounts_under_their_home_by_default(user_host):
    host = user_host(STRANGER)
    mount = host.mount_with(host.home / "workspace/work", "agentfs", "mount", "work")
    assert str(mount.path) in mount.message
