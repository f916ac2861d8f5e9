"""A small internet of a test's own: a network namespace with only loopback, a hosts file and servers."""

import contextlib
import http.server
import ssl
import subprocess
import threading

import linux
from harness.process import LOOPBACK

NAMES = ("git.test", "npm.test", "pypi.test", "web.test", "other.test", "upstream.test")


@contextlib.contextmanager
def isolated(directory):
    """This thread, and what it starts, can reach no other machine and no server of this one."""
    files = {
        "hosts": f"{LOOPBACK} localhost {' '.join(NAMES)}\n::1 both.test\n{LOOPBACK} both.test\n",
        "host.conf": "multi on\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        "resolv.conf": f"nameserver {LOOPBACK}\nsearch corp.test\noptions attempts:1\n",
    }
    with linux.own_mounts(), linux.own_network():
        for name, text in files.items():
            (directory / name).write_text(text)
            subprocess.run(["mount", "--bind", directory / name, f"/etc/{name}"], check=True)
        yield


def mirror_rule(name, port):
    return f"{name}:{port}@{LOOPBACK}"


def make_certificate(directory):
    """A server's context for all the names, and the certificate that clients are to trust."""
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    names = ",".join(f"DNS:{name}" for name in NAMES)
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    subprocess.run(
        [*command.split(), f"subjectAltName={names}", "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate


@contextlib.contextmanager
def web_server(handler, port, tls=None):
    with http.server.ThreadingHTTPServer((LOOPBACK, port), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
