"""The egress proxy alone. The test plays both the client and the server, in a network of its own."""

import contextlib
import json
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import internet
from harness.process import LOOPBACK
from internet import mirror_rule
from linux import MIB
from rig import make_directory

PORT = 3128
WAIT_S = 10
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


@pytest.fixture(autouse=True)
def network(scratch):
    with internet.isolated(make_directory(scratch, "etc")):
        yield


class Egress:
    def __init__(self, host):
        self.host = host
        self.config = host.home / "agentfs.conf"
        self.config.write_text("")
        self.sockets = contextlib.ExitStack()
        self.process = None

    def start(self, *options):
        command = ("agentfs", "proxy", "--listen", f"{LOOPBACK}:{PORT}", *options)
        self.process = self.host.start(*command, env={"AGENTFS_CONFIG": self.config}, stderr=subprocess.PIPE)
        assert "listening" in self.process.stderr.readline()

    def reload(self, text):
        self.config.write_text(text)
        self.process.send_signal(signal.SIGHUP)
        return self.process.stderr.readline()

    def record(self):
        return json.loads(self.process.stdout.readline())

    def keep(self, sock):
        sock.settimeout(WAIT_S)
        return self.sockets.enter_context(sock)

    def listen(self, port):
        return self.keep(socket.create_server((LOOPBACK, port)))

    def accept(self, listener):
        return self.keep(listener.accept()[0])

    def send(self, request):
        client = self.keep(socket.create_connection((LOOPBACK, PORT)))
        client.sendall(request)
        return client

    def tunnel(self, target, listener):
        client = self.send(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
        expect(client, ESTABLISHED)
        return client, self.accept(listener)

    def refusal(self, request):
        head, body = read_all(self.send(request)).split(b"\r\n\r\n")
        return int(head.split()[1]), json.loads(body)["reason"]


@pytest.fixture
def egress(host):
    egress = Egress(host)
    with egress.sockets:
        yield egress
        egress.process.terminate()  # with connections still open
        egress.process.communicate()
    assert egress.process.returncode == 0


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(MIB), b""))


def expect(sock, expected):
    received = b""
    while len(received) < len(expected) and (more := sock.recv(len(expected) - len(received))):
        received += more
    assert received == expected


def assert_quiet(listener):
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


def client_hello(name):
    sent = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


def test_plain_http_passes_one_rebuilt_request(egress):
    listener = egress.listen(80)
    egress.start("--allow", mirror_rule("web.test", 80))
    body = b"2\r\nhi\r\n0\r\n\r\n"
    client = egress.send(
        b"POST http://WEB.test.?q HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\nX-Hop: 1\r\n"
        b"Connection: x-hop, transfer-encoding\r\nTransfer-Encoding: chunked\r\n\r\n"
        + body
        + b"GET http://other.test/ HTTP/1.1\r\n\r\n"
    )
    client.shutdown(socket.SHUT_WR)
    server = egress.accept(listener)
    head = b"POST /?q HTTP/1.1\r\nHost: web.test\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
    assert read_all(server) == head + body
    answer = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 302 Found\r\nLocation: http://other.test/\r\n"
    server.sendall(answer + b"Connection: keep-alive\r\n\r\nmoved")
    server.close()
    assert read_all(client) == answer + b"Connection: close\r\n\r\nmoved"
    opened, closed = egress.record(), egress.record()
    assert (opened["event"], opened["host"], opened["address"]) == ("connect", "web.test", LOOPBACK)
    assert (closed["event"], closed["sent_bytes"]) == ("disconnect", len(head + body))


def test_tunnel_carries_much_both_ways_and_half_closes(egress, rng):
    listener = egress.listen(22)
    egress.start("--allow", mirror_rule("web.test", 22))
    client, server = egress.tunnel("web.test:22", listener)
    server.sendall(b"the server speaks first")
    expect(client, b"the server speaks first")
    for source, sink in ((client, server), (server, client)):
        data = b"x" + rng.randbytes(16 * MIB)
        with ThreadPoolExecutor() as pool:
            received = pool.submit(read_all, sink)
            source.sendall(data)
            source.shutdown(socket.SHUT_WR)
            assert received.result() == data
    assert [egress.record()["event"] for _ in range(2)] == ["connect", "disconnect"]


def test_refusals_reach_no_server(egress):
    listener = egress.listen(80)
    rules = (mirror_rule("web.test", 80), mirror_rule("web.test", 81), "pypi.test:80@127.0.0.2")
    egress.start("--allow", ",".join(rules), "--allow", "other.test,git.test", "--deny", "git.test")
    post = b"POST http://web.test/ HTTP/1.1\r\n"
    for request, status, reason in (
        (b"GET http://npm.test/ HTTP/1.1\r\nHost: web.test\r\n", 403, "not_allowed"),
        (b"CONNECT 127.0.0.1:80 HTTP/1.1\r\n", 403, "not_allowed"),
        (b"CONNECT git.test:80 HTTP/1.1\r\n", 403, "denied"),
        (b"GET http://other.test/ HTTP/1.1\r\n", 403, "private_address"),
        (b"CONNECT pypi.test:80 HTTP/1.1\r\n", 403, "outside_range"),
        (b"CONNECT web.test:81 HTTP/1.1\r\n", 502, "unreachable"),
        (b"GET / HTTP/1.1\r\nHost: web.test\r\n", 400, "bad_request"),
        (b"GET http://web.test@other.test/ HTTP/1.1\r\n", 400, "bad_request"),
        (b"CONNECT web.test\0.other.test:80 HTTP/1.1\r\n", 400, "bad_request"),
        (post + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n", 400, "bad_request"),
        (post + b"Content-Length: +1\r\n", 400, "bad_request"),
        (post + b"Content-Length : 1\r\n", 400, "bad_request"),
        (post + b"A: 1\nHost: other.test\r\n", 400, "bad_request"),
        (post + b"A: " + b"a" * MIB + b"\r\n", 400, "bad_request"),
    ):
        assert egress.refusal(request + b"\r\n") == (status, reason), request[:80]
        record = egress.record()
        assert (record["event"], record["reason"]) == ("fail" if status == 502 else "deny", reason)
    assert_quiet(listener)


def test_only_an_allowed_name_is_looked_up_and_only_as_given(egress):
    resolver = egress.keep(socket.socket(type=socket.SOCK_DGRAM))
    resolver.bind((LOOPBACK, 53))
    egress.start("--allow", "missing.test")
    assert egress.refusal(b"CONNECT secret.test:443 HTTP/1.1\r\n\r\n") == (403, "not_allowed")
    client = egress.send(b"CONNECT missing.test:443 HTTP/1.1\r\n\r\n")
    queries = [resolver.recvfrom(512) for _ in ("A", "AAAA")]
    assert egress.refusal(b"CONNECT meanwhile.test:443 HTTP/1.1\r\n\r\n") == (403, "not_allowed")
    for query, sender in queries:
        assert query[12:].startswith(b"\7missing\4test\0")
        resolver.sendto(query[:2] + b"\x81\x83" + query[4:], sender)  # no such name
    assert b"unresolved" in read_all(client)
    resolver.setblocking(False)
    with pytest.raises(BlockingIOError):
        resolver.recv(512)


def test_falls_back_to_another_address(egress):
    listener = egress.listen(80)
    egress.start("--allow", f"both.test:80@::1,{mirror_rule('both.test', 80)}")
    egress.tunnel("both.test:80", listener)
    assert egress.record()["address"] == LOOPBACK


def test_tls_hello_must_name_the_tunnels_host(egress):
    listeners = {port: egress.listen(port) for port in (443, 8443)}
    egress.start(*(f"--allow={mirror_rule('web.test', port)}" for port in listeners))
    for port, first_bytes, reason in (
        (443, client_hello("other.test"), "tls_name_mismatch"),
        (8443, client_hello("other.test"), "tls_name_mismatch"),
        (443, client_hello(None), "tls_name_mismatch"),
        (443, b"GET / HTTP/1.1\r\n\r\n", "not_tls"),
    ):
        client, server = egress.tunnel(f"web.test:{port}", listeners[port])
        client.sendall(first_bytes)
        assert read_all(server) == read_all(client) == b""
        client.close()
        assert [egress.record().get("reason") for _ in range(3)] == [None, reason, None]

    hello = client_hello("web.test")
    records = [hello[:3] + bytes([0, 1, byte]) for byte in hello[5:]]
    client, server = egress.tunnel("web.test:443", listeners[443])
    for record in records:
        client.sendall(record)
    expect(server, b"".join(records))


def test_tightening_closes_tunnels_and_a_bad_reload_changes_nothing(egress):
    listener = egress.listen(80)
    web, other = mirror_rule("web.test", 80), mirror_rule("other.test", 80)
    egress.config.write_text(f"[preset ours]\nallow = {web}, {other}\n")
    egress.start("--allow", "ours")
    kept, cut = egress.tunnel("web.test:80", listener), egress.tunnel("other.test:80", listener)
    assert "old rules stay" in egress.reload("[preset ours]\nallow = a.test:0\n")
    cut[0].sendall(b"still open")
    expect(cut[1], b"still open")
    assert "reloaded" in egress.reload(f"[preset ours]\nallow = {web}\n")
    assert read_all(cut[0]) == read_all(cut[1]) == b""
    kept[0].sendall(b"still open")
    expect(kept[1], b"still open")


def test_upstream_proxy(egress):
    upstream, mirror = egress.listen(8080), egress.listen(80)
    rules = f"far.test,other.test,{mirror_rule('web.test', 80)}"
    egress.start("--allow", rules, "--upstream-proxy", "http://me:p%40ss@upstream.test:8080")
    password = b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n"
    connect = b"CONNECT far.test:80 HTTP/1.1\r\n"

    client = egress.send(connect + b"\r\nearly")
    server = egress.accept(upstream)
    expect(server, connect + b"Host: far.test:80\r\n" + password + b"\r\n")
    server.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello")
    expect(client, ESTABLISHED + b"hello")
    expect(server, b"early")

    client = egress.send(connect + b"\r\n")
    egress.accept(upstream).sendall(b"HTTP/1.1 407 Who?\r\n\r\n")
    assert b"the upstream proxy answered 407" in read_all(client)

    egress.send(b"GET http://far.test/ HTTP/1.1\r\n\r\n")
    expect(egress.accept(upstream), b"GET http://far.test/ HTTP/1.1\r\nHost: far.test\r\n" + password)

    egress.send(b"GET http://web.test/ HTTP/1.1\r\n\r\n")
    expect(egress.accept(mirror), b"GET / HTTP/1.1\r\nHost: web.test\r\nConnection: close\r\n\r\n")
    assert egress.refusal(b"CONNECT other.test:80 HTTP/1.1\r\n\r\n") == (403, "private_address")
    assert egress.refusal(b"CONNECT npm.test:80 HTTP/1.1\r\n\r\n") == (403, "not_allowed")
    assert_quiet(upstream)


def test_connections_are_limited(egress):
    egress.start()
    held = [egress.send(b"") for _ in range(256)]
    assert egress.refusal(b"CONNECT web.test:80 HTTP/1.1\r\n\r\n") == (503, "too_many_connections")
    held[0].sendall(b"CONNECT web.test:80 HTTP/1.1\r\n\r\n")
    assert b"not_allowed" in read_all(held[0])
