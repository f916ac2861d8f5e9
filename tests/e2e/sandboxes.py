"""Sandboxes for tests. Host.sandbox() makes one, and the rig removes whatever a test leaves running."""

import json
import os
from pathlib import Path

RUNTIMES = ("runc", "runsc")


class Sandbox:
    def __init__(self, host, description):
        self.host = host
        self.description = description
        self.id = self.description["id"]

    def command(self, verb, *arguments, **options):
        """agentfs sandbox VERB ID ARGUMENTS..., with the options of Host.run()."""
        __tracebackhide__ = True
        return self.host.run("agentfs", "sandbox", verb, self.id, *arguments, **options)

    def json(self, verb, *arguments, **options):
        __tracebackhide__ = True
        return json.loads(self.command(verb, "--json", *arguments, **options).stdout)

    def sh(self, script, *flags, **options):
        """Runs a shell script inside and gives its output."""
        __tracebackhide__ = True
        return self.command("exec", *flags, "--", "sh", "-ec", script, **options).stdout

    def result(self, script, *flags):
        """The same, but gives the JSON result, however the script ends."""
        __tracebackhide__ = True
        return self.json("exec", *flags, "--", "sh", "-ec", script, status=None)

    def audit(self):
        return [json.loads(line) for line in Path(self.description["audit_log"]).read_text().splitlines()]

    def remove(self):
        self.command("rm")

    def cgroups(self):
        """Its directories that exist, in any hierarchy."""
        return {
            Path(path) for path in self.description["cgroup"]["directories"].values() if os.path.exists(path)
        }

    def processes(self):
        """The host's ids of its processes, inside and outside."""
        inside = {int(pid) for path in self.cgroups() for pid in (path / "cgroup.procs").read_text().split()}
        return inside | set(self.description["pids"].values())
