"""--image, in each of its forms."""

import gzip
import subprocess
import tarfile

import pytest

from images import docker_save, link, oci_archive, save, shell, tar
from rig import make_directory

LIST = (
    'for name in /app/* /app/*/*; do [ -f "$name" ] && read -r text <"$name" && echo "$name=$text"; done; :'
)


def run(host, image, script, *options, status=0):
    command = ["agentfs", "run", "--image", image, *options, "--", "/bin/sh", "-c", script]
    return host.run(*command, status=status)


@pytest.mark.parametrize(("pack", "runtime"), [(docker_save, "runc"), (oci_archive, "runsc")])
def test_layers_apply_in_order(host, pack, runtime):
    first = shell() | {
        f"app/{name}": b"old\n" for name in ("kept", "gone", "changed", "dir/old", "now-file/x")
    }
    second = {
        "app/.wh.gone": b"",
        "app/changed": b"new\n",
        "app/dir/new": b"new\n",
        "app/dir/.wh..wh..opq": b"",
        "app/now-file": b"new\n",
        "app/same": (tarfile.LNKTYPE, "app/kept"),
        "etc/hosts": link("/nowhere"),
    }
    config = {"config": {"Env": ["MODE=a=b", "HOME=/root"]}}
    image = save(host, pack([tar(first), tar(second)], config))
    script = f"{LIST}; echo $MODE $HOME; read -r a b c </etc/hosts; echo $b; true >/app/x || echo refused"
    assert run(host, image, script, "--runtime", runtime).stdout.split() == [
        *("/app/changed=new", "/app/kept=old", "/app/now-file=new", "/app/same=old", "/app/dir/new=new"),
        *("a=b", "/cache", "localhost", "refused"),
    ]


def test_a_tarball_is_unpacked_once_for_each_version(host):
    images = host.state / "agentfs/images"
    for version in (1, 2):
        image = save(host, gzip.compress(tar(shell() | {"./app/v": b"%d\n" % version}), 1))
        for _ in range(2):
            assert run(host, image, LIST).stdout == f"/app/v={version}\n"
        assert [path.stat().st_mode & 0o7777 for path in images.glob("*/bin/sh")] == [0o755] * version


def change_times(root):
    return {path: path.stat().st_ctime_ns for path in (root, *root.rglob("*"))}


def test_a_directory_is_left_as_it_is(host, rig):
    root = make_directory(rig.directory, "image")
    subprocess.run(["tar", "-xC", root], input=tar(shell()), check=True)
    before = change_times(root)
    assert run(host, root, "test ! -e /usr/bin && echo $USER >file && echo ran").stdout == "ran\n"
    assert change_times(root) == before


def test_an_archive_reaches_nothing_outside(host, rig):
    outside = make_directory(rig.directory, "outside")
    (outside / "file").write_text("mine")
    climb = "../" * 20 + str(outside)[1:]
    entries = {
        f"{climb}/climbed": b"x",
        f"{outside}/absolute": b"x",
        "out": link(outside),
        "up": link(climb),
        "out/planted": b"x",
        "up/.wh.file": b"",
        "out/.wh..wh..opq": b"",
        ".image-env.json": link(outside / "file"),
    }
    run(host, save(host, docker_save([tar(shell()), tar(entries)], {})), "true")
    hard_link = tar({"stolen": (tarfile.LNKTYPE, f"{climb}/file")})
    assert "/stolen" in run(host, save(host, hard_link), "true", status=125).stderr
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"file": "mine"}


def test_bad_images_are_refused(host):
    for content, complaint in (
        (b"FROM debian\n", "not a whole tar archive"),
        (tar(shell())[:100_000], "not a whole tar archive"),
        (docker_save([], {}, copies=2), "several images"),
        (docker_save([], {"architecture": "mips"}), "built for mips"),
        (docker_save([tar({"a/.wh...": b""})], {}), "deletes no file"),
    ):
        assert complaint in run(host, save(host, content), "true", status=2).stderr
    assert not list((host.state / "agentfs/images").iterdir())
    assert "docker save" in run(host, "node:22", "true", status=125).stderr
    assert "would see the state directory" in run(host, host.home, "true", status=2).stderr


@pytest.mark.parametrize("option", ["--store", "--cache-dir"])
def test_an_image_that_holds_sessions_is_refused(rig, host, option):
    image = make_directory(rig.directory, "image")
    (host.home / "link").symlink_to(image)
    assert "would see" in run(host, image, "true", option, host.home / "link/new/data", status=2).stderr


@pytest.mark.parametrize("variable", ["AGENTFS_CONFIG", "AWS_SHARED_CREDENTIALS_FILE"])
def test_an_image_that_holds_settings_is_refused(rig, host, variable):
    settings = make_directory(rig.directory, "image") / "settings"
    settings.touch()
    command = ["env", f"{variable}={settings}", "agentfs", "run", "--image", settings.parent, "--", "true"]
    assert f"would see {settings}" in host.run(*command, status=2).stderr
