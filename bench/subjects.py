"""agentfs, and the two systems that say how fast it could be."""

from collections.abc import Sequence

from .commands import Command
from .system import System


class Ext4(System):
    """A plain directory on the disk that holds the work directory."""

    name = "ext4"
    has_bucket = False

    def mount(self) -> None:
        pass


class Floor(System):
    name = "floor"
    has_bucket = False

    def mount_command(self) -> Command:
        return [self.site.build / "bench/floor", self.root]


class Agentfs(System):
    """With its default settings, unless the row asks for fsync=local."""

    name = "agentfs"
    options: Sequence[str] = ()

    def mount_command(self) -> Command:
        options = [
            f"store=s3://{self.site.bucket}/bench",
            f"endpoint={self.site.endpoint}",
            f"state_dir={self.local}/state",
            f"cache_dir={self.local}/cache",
            "foreground",
            *self.options,
            *["fsync=local"] * self.site.fsync_local,
        ]
        return [self.site.build / "mount.agentfs", "bench", self.root, "-o", ",".join(options)]

    def save(self, limit_s: float) -> None:
        self.run([self.site.build / "agentfs", "sync", self.root], limit_s)

    def detach(self) -> None:
        self.run([self.site.build / "agentfs", "umount", self.root])


SUBJECTS: list[type[System]] = [Ext4, Floor, Agentfs]
