"""Real tools in a sandbox, through the proxy, to servers that the test runs in a network of its own."""

import functools
import http.server
import json
import os
import shlex
import socket
import subprocess

import pytest

import internet
from harness.process import LOOPBACK
from internet import mirror_rule
from packages import GIT_IDENTITY, write_package, write_wheel
from rig import make_directory
from sandboxes import RUNTIMES

SSH_KEY_EXCHANGE = 20
MAKEFILE = """
total: total.c
\tcc -DTOTAL=$$(node_modules/.bin/adder) -o $@ $<
check: total
\t./total
\tvenv/bin/hello
"""


@pytest.fixture(autouse=True)
def network(scratch):
    with internet.isolated(make_directory(scratch, "etc")):
        yield


class Registry(http.server.SimpleHTTPRequestHandler):
    """Serves a directory, and the repositories in it by git's own protocol."""

    def do_GET(self):
        if ".git/" in self.path:
            self.do_POST()
        else:
            super().do_GET()

    def do_POST(self):
        path, _, query = self.path.partition("?")
        request = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.check_output(["git", "http-backend"], env=request, input=body)
        head, _, content = answer.partition(b"\r\n\r\n")
        self.wfile.write(b"HTTP/1.0 200 OK\r\n%b\r\nContent-Length: %d\r\n\r\n" % (head, len(content)))
        self.wfile.write(content)


@pytest.fixture
def site(rig):
    """The directory that every name serves, over HTTP and HTTPS."""
    directory = make_directory(rig.directory, "site")
    tls, _ = internet.make_certificate(directory)
    handler = functools.partial(Registry, directory=str(directory))
    with internet.web_server(handler, 80), internet.web_server(handler, 443, tls):
        yield directory


def publish_project(host, site, rng):
    """Returns the number that the project prints once it is built."""
    total = write_package(site, "adder", rng)
    release = {"name": "adder", "version": "1.0.0", "bin": {"adder": "cli.js"}}
    release["dist"] = {"tarball": "https://npm.test/adder.tgz"}
    listing = {"name": "adder", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    (site / "adder").write_text(json.dumps(listing))
    (site / "simple/hello").mkdir(parents=True)
    write_wheel(site / "simple/hello")

    project = site / "project.git"
    project.mkdir()
    (project / "package.json").write_text(json.dumps({"dependencies": {"adder": "^1"}}))
    (project / "requirements.txt").write_text("hello\n")
    (project / "total.c").write_text('#include <stdio.h>\nint main(void) { printf("%d\\n", TOTAL); }\n')
    (project / "Makefile").write_text(MAKEFILE)
    host.run("sh", "-c", "git init -q && git add -A && git commit -qm first", cwd=project, env=GIT_IDENTITY)
    return total


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_clone_install_build_and_test(host, site, rng, runtime):
    total = publish_project(host, site, rng)
    config = host.home / "agentfs.conf"
    config.write_text(f"""
        [preset npm]
        allow = {mirror_rule("npm.test", 443)}
        env.npm_config_registry = https://npm.test/
        env.NODE_EXTRA_CA_CERTS = /tmp/ca.pem
        [preset pypi]
        allow = {mirror_rule("pypi.test", 80)}
        env.PIP_INDEX_URL = http://pypi.test/simple
        env.PIP_TRUSTED_HOST = pypi.test
    """)
    host.env["AGENTFS_CONFIG"] = config
    box = host.sandbox(
        "box", "--runtime", runtime, "--allow", "npm,pypi", "--allow", mirror_rule("git.test", 443)
    )
    box.sh(f"echo {shlex.quote((site / 'certificate.pem').read_text())} >/tmp/ca.pem")

    box.sh("git -c http.sslCAInfo=/tmp/ca.pem clone -q https://git.test/project.git .")
    box.sh("npm install --no-audit --no-update-notifier")
    box.sh("/usr/bin/python3 -m venv --without-pip --system-site-packages venv")  # a copy of pip is slow
    box.sh("venv/bin/python -m pip install --disable-pip-version-check -r requirements.txt")
    assert box.sh("make -s check") == f"{total}\nhello from a wheel\n"

    records = box.audit()
    reached = {(record["host"], record["port"]) for record in records if record["event"] == "connect"}
    assert reached == {("git.test", 443), ("npm.test", 443), ("pypi.test", 80)}
    assert not [record for record in records if record["event"] in ("deny", "fail")]
    box.remove()
    assert "adder" in host.run("agentfs", "cat", "box", "package-lock.json").stdout


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_result_names_its_own_denials(host, site, runtime):
    box = host.sandbox("box", "--runtime", runtime, "--allow", "other.test")
    result = box.result("for host in git git other; do git ls-remote https://$host.test/x.git || :; done")
    unlisted, private = result["denials"]
    assert (unlisted["host"], unlisted["port"], unlisted["reason"]) == ("git.test", 443, "not_allowed")
    assert "--allow git.test:443" in unlisted["message"]
    assert (private["host"], private["reason"]) == ("other.test", "private_address")
    assert box.result("true")["denials"] == []
    assert [record["host"] for record in box.audit() if record["event"] == "deny"] == [
        "git.test",
        "git.test",
        "other.test",
    ]


def test_git_reaches_an_ssh_server(host):
    box = host.sandbox("box", "--allow", mirror_rule("git.test", 22))
    with socket.create_server((LOOPBACK, 22)) as listener:
        listener.settimeout(30)
        host.start("agentfs", "sandbox", "exec", "box", "--", "git", "ls-remote", "git@git.test:x.git")
        with listener.accept()[0] as server, server.makefile("rb") as received:
            assert received.readline().startswith(b"SSH-2.0-")
            server.sendall(b"SSH-2.0-test\r\n")
            assert received.read(6)[5] == SSH_KEY_EXCHANGE  # which it sends only after reading our line
    box.remove()
