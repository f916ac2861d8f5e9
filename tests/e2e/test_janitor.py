"""The Helm chart's janitor, on real mounts."""

from pathlib import Path

import linux
from rig import make_directory

JANITOR = Path(__file__).parents[2] / "packaging/helm/agentfs/files/janitor.sh"


def test_it_detaches_only_dead_mounts_of_pods(rig, host):
    pods = make_directory(rig.directory, "pods")
    elsewhere = host.mount("elsewhere")
    live, dead = (host.mount_with(pods / name, "mount.agentfs", name, pods / name) for name in ("a", "b"))
    elsewhere.daemon.kill()
    dead.daemon.kill()

    janitor = host.start("sh", JANITOR, pods, "0.05")
    assert janitor.stdout.readline() == f"detached {dead.path}\n"
    janitor.terminate()
    assert janitor.wait() == 0
    assert dead.path not in linux.mounts()
    assert live.path in linux.mounts()
    assert elsewhere.path in linux.mounts()
