"""The containers of docs/pods.md, run by an OCI runtime as a kubelet would have them run."""

import json
import subprocess
from pathlib import Path

import linux
from harness import wait_until
from linux import ROOT, USER
from rig import EXIT_WAIT_S, SYSTEM_PATH, make_directory

PRIVILEGES = ["CAP_" + name for name in ("SYS_ADMIN", "DAC_OVERRIDE", "CHOWN", "FOWNER", "KILL")]
GVISOR = ["--network=none", "--ignore-cgroups", "--overlay2=none", "--host-uds=open"]


def bind(source, destination, *options):
    return {
        "source": str(source),
        "destination": str(destination),
        "type": "bind",
        "options": ["rbind", *options],
    }


def cgroup_beneath_ours(name):
    if not Path("/sys/fs/cgroup/cgroup.controllers").exists():
        return name
    return str(Path(Path("/proc/self/cgroup").read_text().split("::")[1].strip()) / name)


class Container:
    def __init__(self, host, command, env, mounts, user, runtime="runc", network=None):
        self.host = host
        self.bundle = make_directory(host.rig.directory, "container")
        self.name = self.bundle.name
        self.runtime = [runtime, "--root", self.bundle / "state", *(GVISOR if runtime == "runsc" else [])]
        root = make_directory(self.bundle, "root")
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        privileged = user == ROOT
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": str(root), "readonly": True},
            "process": {
                "args": [str(word) for word in command],
                "env": [f"{name}={value}" for name, value in env.items()],
                "cwd": "/",
                "user": {"uid": user, "gid": user},
                "capabilities": dict.fromkeys(
                    ("bounding", "effective", "permitted"), PRIVILEGES * privileged
                ),
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
                {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
                bind("/usr", "/usr", "ro", "rprivate"),
                bind("/etc", "/etc", "ro", "rprivate"),
                *mounts,
            ],
            "linux": {
                "namespaces": [
                    {"type": kind} for kind in ("pid", "mount", *([] if privileged else ["network"]))
                ],
                "rootfsPropagation": "rshared" if privileged else "rslave",
                "cgroupsPath": cgroup_beneath_ours(self.name),
            },
        }
        if network:
            config["linux"]["namespaces"][2:] = [{"type": "network", "path": network}]
            for held in config["process"]["capabilities"]:
                config["process"]["capabilities"][held] = [*PRIVILEGES, "CAP_NET_ADMIN"] * privileged
        if privileged:
            fuse = {"type": "c", "major": 10, "minor": 229}
            config["linux"]["devices"] = [{"path": "/dev/fuse", **fuse}]
            config["linux"]["resources"] = {"devices": [{"allow": True, "access": "rwm", **fuse}]}
        (self.bundle / "config.json").write_text(json.dumps(config))
        with (self.bundle / "out").open("w") as out, (self.bundle / "log").open("w") as log:
            self.process = host.start(
                *self.runtime, "run", "--bundle", self.bundle, self.name, stdout=out, stderr=log
            )

    def run(self, *command, **options):
        """As kubectl exec."""
        __tracebackhide__ = True
        return self.host.run(*self.runtime, "exec", self.name, *command, **options)

    def await_success(self, *command):
        def succeeds():
            assert self.process.poll() is None, self.log()
            return self.run(*command, status=None).returncode == 0

        wait_until(succeeds, f"{command} to succeed", EXIT_WAIT_S, every_s=0.05)

    def signal(self, name):
        self.host.run(*self.runtime, "kill", self.name, name)

    def wait(self):
        return self.process.wait(EXIT_WAIT_S)

    def log(self):
        return (self.bundle / "log").read_text()

    def audit(self):
        return [json.loads(line) for line in (self.bundle / "out").read_text().splitlines()]

    def remove(self):
        self.host.run(*self.runtime, "delete", "--force", self.name, status=None)
        self.wait()
        print(f"--- {self.name}\n{self.log()}")


class Node:
    def __init__(self, host):
        self.host = host
        self.containers = []
        self.network = None  # the path of a namespace, for all containers to share
        self.volumes = make_directory(host.rig.directory, "volumes")
        subprocess.run(["mount", "--bind", "--make-private", self.volumes, self.volumes], check=True)
        subprocess.run(["mount", "--make-shared", self.volumes], check=True)

    def empty_dir(self):
        volume = make_directory(self.volumes, "pod")
        volume.chmod(0o777)
        return volume

    def _privileged(self, volume, path, *arguments):
        host = self.host
        paths = [host.rig.programs, host.rig.reports, host.home]
        if not host.env["AGENTFS_STORE"].startswith("s3:"):
            paths.append(host.env["AGENTFS_STORE"])
        mounts = [*(bind(same, same, "rprivate") for same in paths), bind(volume, path, "rshared")]
        command = ["agentfs", "pod", *arguments]
        self.containers.append(Container(host, command, host.env, mounts, ROOT, network=self.network))
        return self.containers[-1]

    def sidecar(self, volume, *arguments, probe=True):
        container = self._privileged(volume, "/workspace", "sidecar", *arguments)
        if probe:
            container.await_success("agentfs", "pod", "ready")
        return container

    def daemon(self):
        return self._privileged(self.volumes, "/pods", "node", "/pods")

    def agent(self, volume, runtime="runc"):
        command = ["/workspace/.agentfs/init", "/workspace/.agentfs"]
        env = {"PATH": SYSTEM_PATH, "FROM_IMAGE": "yes"}
        mounts = [bind(volume, "/workspace", "rslave")]
        self.containers.append(Container(self.host, command, env, mounts, USER, runtime, self.network))
        return self.containers[-1]

    def mounts(self):
        """Any of them would keep a pod in Terminating."""
        return [point for point in linux.mounts() if self.volumes in point.parents]

    def close(self):
        for container in reversed(self.containers):
            container.remove()
        linux.detach(self.volumes)
