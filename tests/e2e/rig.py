"""Drives the built programs as a user would, and answers for every daemon and mount that this makes."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import linux
import trees
from harness import wait_until
from linux import ROOT
from sandboxes import Sandbox

PROGRAMS = ("agentfs", "agentfs-main", "agentfs-init", "agentfs-supervisor", "mount.agentfs")
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SANITIZER_STATUS = 86
EXIT_WAIT_S = 30


def make_directory(parent, name, user=ROOT):
    path = Path(tempfile.mkdtemp(prefix=name + "-", dir=parent))
    path.chmod(0o755)
    os.chown(path, user, user)
    return path


class Daemon:
    """A child process that serves a mount."""

    def __init__(self, pid, lifetime_s):
        self.pid = pid
        self.status = None
        # A call that a stuck daemon has taken cannot be interrupted, not even by the test's timeout.
        # So another process kills the daemon when time is up, or when this one dies.
        self._watchdog = subprocess.Popen(
            ["bash", "-c", 'read -r -t "$1" || kill -KILL "$2"', "watchdog", str(lifetime_s), str(pid)],
            stdin=subprocess.PIPE,
            cwd="/",
            start_new_session=True,
        )

    def _exited(self):
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def wait(self):
        if self.status is None:
            wait_until(self._exited, f"daemon {self.pid} to exit", EXIT_WAIT_S, every_s=0.002)
            self._watchdog.communicate(b"\n")
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.status

    def kill(self):
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
        return self.wait()

    def peak_memory(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * linux.KIB


class Host:
    """One user of one machine, with a home, cache and state of their own, and nothing of ours in their
    environment. `store` is the environment that names a store."""

    def __init__(self, rig, store, user):
        self.rig = rig
        self.user = user
        self.home = make_directory(rig.directory, "home", user)
        self.cache = self.home / ".cache"
        self.state = self.home / ".local/state"
        sanitizer = f"exitcode={SANITIZER_STATUS}:log_path={rig.reports}/sanitizer"
        self.env = {
            "PATH": f"{rig.programs}:{SYSTEM_PATH}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "AWS_EC2_METADATA_DISABLED": "true",
            # The default quarantine is larger than the daemon's whole memory budget.
            "ASAN_OPTIONS": f"{sanitizer}:quarantine_size_mb=16",
            "UBSAN_OPTIONS": f"{sanitizer}:print_stacktrace=1",
            "G_DEBUG": "fatal-criticals",
            "G_SLICE": "always-malloc",
            **store,
        }

    def start(self, *command, user=None, env=None, cwd="/", **options):
        user = self.user if user is None else user
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
        environment = {**self.env, **(env or {})}
        process = subprocess.Popen(
            [str(word) for word in command],
            env={name: str(value) for name, value in environment.items() if value is not None},
            cwd=cwd,
            user=user,
            group=user,
            extra_groups=[],
            errors="backslashreplace",
            **options,
        )
        self.rig.processes.append(process)
        return process

    def run(self, *command, status=0, **options):
        """Runs a command to its end and checks its exit status, unless that is None."""
        __tracebackhide__ = True
        process = self.start(*command, stderr=subprocess.PIPE, **options)
        result = subprocess.CompletedProcess(process.args, None, *process.communicate())
        result.returncode = process.returncode
        if result.returncode == SANITIZER_STATUS or status not in (None, result.returncode):
            raise AssertionError(
                f"{process.args} exited with {result.returncode}, expected {status}:\n"
                f"{result.stdout[-4000:]}{result.stderr[-4000:]}"
            )
        return result

    def json(self, *arguments):
        return json.loads(self.run("agentfs", *arguments, "--json").stdout)

    def mount(self, session="work", *options):
        mount = Mount(self, make_directory(self.rig.directory, "mnt", self.user), session, options)
        mount.start()
        return mount

    def sandbox(self, name="box", *options):
        """With a name of None, it gets a new one."""
        return Sandbox(self, self.json("sandbox", "create", *([name] if name else []), *options))

    def remove_sandboxes(self):
        names = [path.name for path in self.state.glob("agentfs/sandboxes/*")]
        if names:
            self.run("agentfs", "sandbox", "rm", "--force", *names)

    def mount_with(self, path, *command):
        """Mounts by a command line of the test's own, which is to put the mount at `path`."""
        mount = Mount(self, path, None, ())
        mount.start(*command)
        return mount


class Mount:
    def __init__(self, host, path, session, options):
        self.host = host
        self.path = path
        self.session = session
        self.options = options
        self.daemon = None
        self.message = None
        host.rig.mounts.append(self)

    def start(self, *command):
        options = ["-o", ",".join(self.options)] if self.options else []
        before = linux.children()
        result = self.host.run(*(command or ["mount.agentfs", self.session, self.path, *options]))
        self.message = result.stdout + result.stderr
        (self.daemon,) = self.host.rig.adopt(linux.children() - before)
        assert self.path in linux.mounts()

    def sh(self, script, **options):
        """Runs a shell script in the mount and gives its output."""
        __tracebackhide__ = True
        # Not cwd=, which changes directory while still root, and a user's mount keeps root out.
        return self.host.run(
            "env", "-C", self.path, "bash", "-euo", "pipefail", "-c", script, **options
        ).stdout

    def sync(self):
        self.host.run("agentfs", "sync", self.path)

    def umount(self):
        self.host.run("agentfs", "umount", self.path)
        assert self.path not in linux.mounts()
        assert self.daemon.wait() == 0

    def remount_cold(self):
        """Mounts again with empty cache and state directories, so that everything comes from the store."""
        self.umount()
        for directory in (self.host.cache, self.host.state):
            if directory.exists():
                shutil.rmtree(directory)
        self.start()

    def assert_survives_remount(self):
        __tracebackhide__ = True
        before = trees.snapshot(self.path)
        self.remount_cold()
        trees.assert_same(trees.snapshot(self.path), before, "after a cold remount")

    def from_another_host(self):
        """A read-only mount of what the store has now."""
        store = {name: value for name, value in self.host.env.items() if name.startswith(("AWS", "AGENTFS"))}
        return self.host.rig.host(store).mount(self.session, "ro")


class Rig:
    """Everything that one test makes."""

    def __init__(self, programs, directory, timeout_s):
        self.programs = programs
        self.directory = directory
        self.reports = make_directory(directory, "reports")
        self.reports.chmod(0o1777)
        self.mounts = []
        self.processes = []
        self._hosts = []
        self._daemons = []
        self._lifetime_s = int(timeout_s) + EXIT_WAIT_S

    def host(self, store, user=ROOT):
        self._hosts.append(Host(self, store, user))
        return self._hosts[-1]

    def adopt(self, pids):
        """Takes charge of those of our children that run one of the programs."""
        programs = [str(self.programs / name) for name in PROGRAMS]
        ours = [pid for pid in pids if linux.outcome(os.readlink, f"/proc/{pid}/exe") in programs]
        daemons = [Daemon(pid, self._lifetime_s) for pid in ours]
        self._daemons += daemons
        return daemons

    def mount_points(self):
        return [point for point in linux.mounts() if point.is_relative_to(self.directory)]

    def unmount_all(self):
        """In the ordinary way, because only then does a daemon check itself for leaks."""
        for process in self.processes:
            process.kill()
        for process in self.processes:
            with process:
                process.wait()
        for host in self._hosts:
            host.remove_sandboxes()
        for mount in reversed(self.mounts):
            if mount.daemon and mount.daemon.status is None:
                mount.umount()

    def close(self):
        try:
            self.unmount_all()
        finally:
            self._end_the_rest()
            self._print_logs()
            reports = "".join(path.read_text() for path in self.reports.iterdir())
            shutil.rmtree(self.directory)
            assert not reports, reports

    def _end_the_rest(self):
        self.adopt(linux.children() - {daemon.pid for daemon in self._daemons})
        for daemon in self._daemons:
            daemon.kill()
        for point in reversed(self.mount_points()):
            linux.detach(point)

    def _print_logs(self):
        for host in self._hosts:
            for log in host.state.rglob("*.log"):
                print(f"--- {log}\n{log.read_text(errors='backslashreplace')[-8000:]}")
