"""A fenced pod, in a network namespace of the test's own, whose cable leads to another."""

import os
import socket
import threading

import pytest

import linux
from pods import Node
from test_pod import start_pod

PEERS = {socket.AF_INET: "192.0.2.1", socket.AF_INET6: "2001:db8::1"}
TRY_ALL = """
import socket
for address in "192.0.2.1", "2001:db8::1":
    for kind, port in (socket.SOCK_STREAM, 3128), (socket.SOCK_DGRAM, 53):
        for device in b"", b"pod":
            s = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
            s.settimeout(10)
            s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
            try:
                s.connect((address, port))
                s.send(b"hello")
                print(s.recv(5).decode())
            except (ConnectionRefusedError, PermissionError):
                print("refused")
"""
THROUGH_PROXY = """
import os, socket, threading
data = os.urandom(2 << 20)
s = socket.create_connection(("127.0.0.1", 3128), 30)
threading.Thread(target=lambda: (s.sendall(data), s.shutdown(socket.SHUT_WR))).start()
print(s.makefile("rb").read() == data)
"""


def echo(server):
    with server:
        while server.type == socket.SOCK_DGRAM:
            server.sendto(*server.recvfrom(99))
        while True:
            with server.accept()[0] as client:
                while data := client.recv(65536):
                    client.sendall(data)


@pytest.fixture
def cabled_node(host):
    def configure(device, number):
        host.run("ip", "address", "add", f"192.0.2.{number}/24", "dev", device)
        host.run("ip", "address", "add", f"2001:db8::{number}/64", "dev", device, "nodad")
        host.run("ip", "link", "set", device, "up")

    with linux.own_network(), linux.opened("/proc/thread-self/ns/net", os.O_RDONLY) as inside:
        node = Node(host)
        node.network = f"/proc/{os.getpid()}/fd/{inside}"
        with linux.own_network():
            host.run("ip", "link", "add", "far", "type", "veth", "peer", "name", "pod", "netns", node.network)
            configure("far", 1)
            for family, address in PEERS.items():
                datagrams = socket.socket(family, socket.SOCK_DGRAM)
                datagrams.bind((address, 53))
                for server in datagrams, socket.create_server((address, 3128), family=family):
                    threading.Thread(target=echo, args=[server], daemon=True).start()
        configure("pod", 2)
        yield node
        node.close()


def python(sidecar, program):
    return sidecar.run("agentfs", "sandbox", "exec", "work", "--", "python3", "-c", program).stdout.split()


def test_without_the_option_nothing_is_fenced(cabled_node):
    _, sidecar, _ = start_pod(cabled_node)
    assert python(sidecar, TRY_ALL) == ["hello"] * 8


def test_a_fenced_agent_reaches_only_the_proxy_also_across_a_restart(cabled_node):
    volume, sidecar, agent = start_pod(cabled_node, "--fence", "--proxy=192.0.2.1")
    assert python(sidecar, TRY_ALL) == ["refused"] * 8
    assert python(sidecar, THROUGH_PROXY) == ["True"]
    assert sidecar.run("python3", "-c", TRY_ALL).stdout.split() == ["hello"] * 8

    lingering = "import socket, time; s = socket.create_connection(('127.0.0.1', 3128)); time.sleep(99)"
    sidecar.run("agentfs", "sandbox", "exec", "work", "--detach", "--", "python3", "-c", lingering)
    agent.await_success("grep", "-q", "0100007F:0C38 0100007F:.... 01", "/proc/net/tcp")
    sidecar.signal("HUP")
    sidecar.wait()
    assert agent.run("python3", "-c", TRY_ALL).stdout.split() == ["refused"] * 8

    sidecar = cabled_node.sidecar(volume, "work", "--fence", "--proxy=2001:db8::1")
    sidecar.await_success("agentfs", "sandbox", "inspect", "work")
    assert python(sidecar, TRY_ALL) == ["refused"] * 8
    assert python(sidecar, THROUGH_PROXY) == ["True"]


def test_a_connection_ends_if_the_proxy_is_down(cabled_node):
    _, sidecar, _ = start_pod(cabled_node, "--fence", "--proxy=192.0.2.2")
    program = "import socket; s = socket.create_connection(('127.0.0.1', 3128), 30); print(s.recv(1))"
    assert python(sidecar, program) == ["b''"]
    assert "proxy" in sidecar.log()


def test_a_sidecar_that_cannot_fence_lets_no_agent_start(cabled_node):
    cabled_node.network = None  # The sidecar inherits the test's namespace, without CAP_NET_ADMIN.
    volume = cabled_node.empty_dir()
    sidecar = cabled_node.sidecar(volume, "work", "--fence", probe=False)
    assert sidecar.wait() == 1
    assert "cannot fence" in sidecar.log()
    assert not [path for path in volume.rglob("*") if path.is_socket()]
