"""A control plane with no nodes: etcd and kube-apiserver, on loopback."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from harness.process import LOOPBACK, free_port, stop, wait_until
from harness.server import make_certificate


class Cluster:
    def __init__(self, directory):
        self.env = {"PATH": os.environ["PATH"], "HOME": str(directory), "KUBECONFIG": f"{directory}/config"}

    def run(self, *command, stdin=None, check=True):
        __tracebackhide__ = True
        words = [str(word) for word in command]
        result = subprocess.run(words, input=stdin, env=self.env, capture_output=True, text=True, timeout=60)
        assert not check or result.returncode == 0, result.stderr
        return result

    def create(self, manifests, *options):
        """Gives the objects as the server has them. An unknown field is an error, and so is a warning."""
        strict = ["--validate=strict", "--warnings-as-errors", "--output=json", "--filename=-"]
        text = self.run("kubectl", "create", *strict, *options, stdin=manifests).stdout
        return json.loads("[" + text.replace("}\n{", "},{") + "]")


@contextmanager
def running_cluster(directory):
    cluster, token, port = Cluster(directory), secrets.token_hex(16), free_port()
    clients, peers = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
    certificate, key = directory / "certificate", directory / "key"
    make_certificate(certificate, key)
    (directory / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    server = {"server": f"https://{LOOPBACK}:{port}", "certificate-authority": str(certificate)}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (directory / "config").touch(0o600)
    (directory / "config").write_text(json.dumps(config))
    programs = {
        "etcd": {
            "data-dir": directory / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
        },
        "kube-apiserver": {
            "etcd-servers": clients,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "token-auth-file": directory / "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": "test",
            "service-account-key-file": certificate,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/24",
            "allow-privileged": "true",
            "disable-admission-plugins": "ServiceAccount",  # no controller runs to make the default one
        },
    }
    with ExitStack() as stack:
        for program, options in programs.items():
            log = stack.enter_context((directory / f"{program}.log").open("wb"))
            command = [program, *(f"--{name}={value}" for name, value in options.items())]
            stack.callback(stop, subprocess.Popen(command, env=cluster.env, stdout=log, stderr=log))
        wait_until(
            lambda: cluster.run("kubectl", "get", "namespace/default", check=False).returncode == 0,
            f"kube-apiserver, whose log is in {directory}",
            timeout_s=90,
            every_s=1,
        )
        yield cluster
