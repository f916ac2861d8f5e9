"""What an agent really does, as uid 1000 on MinIO, found unchanged by a host with no cache and no state."""

import os
import subprocess
import tarfile

import pytest

import trees
from linux import USER
from packages import GIT_IDENTITY, write_package, write_wheel
from rig import make_directory

SQLITE_WRITER = """
import sqlite3, sys
db = sqlite3.connect("app.db", timeout=60, isolation_level=None)
db.execute("PRAGMA wal_autocheckpoint = 20")
print("connected", flush=True)
sys.stdin.readline()
for _ in range(100):
    db.execute("BEGIN IMMEDIATE")
    db.execute("INSERT INTO items SELECT count(*), randomblob(2000) FROM items")
    db.execute("COMMIT")
"""


@pytest.fixture
def mount(rig, s3_store):
    return rig.host(s3_store).mount()


@pytest.fixture
def home(rig):
    return make_directory(rig.directory, "agent", USER)


@pytest.fixture
def sh(mount, home):
    """Runs a script in the workspace as the agent, who has no credentials."""
    secrets = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    return lambda script: mount.sh(script, user=USER, env={"HOME": home, **GIT_IDENTITY, **secrets})


@pytest.fixture
def project(home, pytestconfig):
    """This project's files, in the agent's home: the checkout may be out of the agent's reach."""
    top = pytestconfig.rootpath
    names = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=top)
    with tarfile.open(home / "project.tar", "w") as archive:
        for name in map(os.fsdecode, names.split(b"\0")[:-1]):
            if (top / name).exists():
                archive.add(top / name, f"project/{name}")
    return home / "project.tar"


def test_git(mount, sh, project):
    sh(f"""
        cd && tar -xf {project} && cd project && ln -s LICENSE link
        git init -q && git add -A && git commit -qm first""")
    sh("""
        git clone -q --no-local ~/project clone && cd clone
        git switch -qc change && git mv src source && echo more >>LICENSE && git commit -qam second
        git switch -q - && git merge -q --no-ff -m merge change
        git gc -q --prune=now && git fsck --full --strict && git update-index --refresh""")
    mount.assert_survives_remount()
    # Unlike git status, diff-files trusts stat alone, so it reports a changed time or inode number.
    assert sh("cd clone && git diff-files --name-only && git status --porcelain") == ""
    assert (
        sh("cd clone && git fsck --full --strict && git log --topo-order --format=%s")
        == "merge\nsecond\nfirst\n"
    )


def test_npm_ci(mount, sh, home, rng):
    sums = {f"package-{n}": write_package(home, f"package-{n}", rng) for n in range(15)}
    (home / ".npmrc").write_text("offline=true\naudit=false\nfund=false\nupdate-notifier=false\n")
    sh("echo {} >package.json && npm install --package-lock-only ~/*.tgz && npm ci")
    mount.assert_survives_remount()
    assert sh("node_modules/.bin/package-7") == f"{sums['package-7']}\n"
    sh("npm ci")  # which first removes node_modules
    everything = " + ".join(f"require('{name}')" for name in sums)
    assert sh(f'node -p "{everything}"') == f"{sum(sums.values())}\n"
    mount.assert_survives_remount()


def test_virtualenv(mount, sh, home):
    write_wheel(home)
    sh("/usr/bin/python3 -m venv venv && venv/bin/pip install --no-index --disable-pip-version-check ~/*.whl")
    mount.assert_survives_remount()
    assert sh("venv/bin/hello") == "hello from a wheel\n"


@pytest.mark.timeout(600)
def test_building_and_installing_this_project(mount, sh, project):
    sh(f"""
        tar -xf {project} && cd project
        autoreconf -i && ./configure -q CFLAGS=-O0 && make -s -j2
        make -s install DESTDIR="$(realpath ..)"/root""")
    mount.assert_survives_remount()
    built = trees.snapshot(mount.path)
    sh("make -s -C project")
    trees.assert_same(trees.snapshot(mount.path), built, "after a make that had nothing to do")
    assert "umount" in sh("root/usr/local/bin/agentfs --help")
    assert "mount.agentfs" in sh("root/usr/local/sbin/mount.agentfs --help")


def test_sqlite_in_wal_mode_from_two_processes(mount, sh):
    create = "PRAGMA journal_mode = WAL; CREATE TABLE items (number INTEGER PRIMARY KEY, data)"
    assert sh(f"sqlite3 app.db '{create}'") == "wal\n"
    options = {"user": USER, "cwd": mount.path, "stdin": subprocess.PIPE}
    writers = [mount.host.start("python3", "-c", SQLITE_WRITER, **options) for _ in range(2)]
    assert [writer.stdout.readline() for writer in writers] == ["connected\n"] * 2
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    mount.assert_survives_remount()
    assert (
        sh("sqlite3 app.db 'PRAGMA integrity_check; SELECT count(*), max(number) FROM items'")
        == "ok\n200|199\n"
    )
