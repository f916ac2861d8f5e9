"""Reading plain objects that another S3 client wrote, and writing some."""

import argparse
import tarfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from harness import wait_until

from . import jobs
from .commands import Command, run
from .fixtures import Fixtures
from .mount_suite import MARGIN, PEER_LIMIT_S, SUBJECT_LIMIT_S
from .peers import GeeseFS, Goofys, Rclone
from .results import Sample
from .subjects import Agentfs
from .suite import TROUBLE, Bench, Suite, announce
from .system import Site, System
from .targets import PLAIN_PEERS, deciding_time_s

UPLOAD_THREADS = 8
WRITTEN_FILES = 20
WRITTEN_MIB = 128
SAVE_LIMIT_S = 5  # GeeseFS's sync sometimes never returns


class SharedAgentfs(Agentfs):
    def mount_command(self) -> Command:
        options = f"endpoint={self.site.endpoint},state_dir={self.local}/state,cache_dir={self.local}/cache"
        source = f"s3://{self.site.bucket}"
        return [self.site.build / "mount.agentfs", source, self.root, "-o", f"{options},foreground"]


class PlainRclone(Rclone):
    """Without these it asks for each object's time with a HEAD, and reads one range at a time."""

    def mount_command(self) -> Command:
        ranges = ["--vfs-read-chunk-streams=8", "--vfs-read-chunk-size=8M"]
        return [*super().mount_command(), "--use-server-modtime", "--vfs-fast-fingerprint", *ranges]


@dataclass(frozen=True)
class SharedRow:
    name: str
    title: str
    work: Command
    is_right: Callable[[Path, str], bool]  # given the mount and what the work printed
    before: Literal["", "once", "once and remount"] = ""  # on a new mount with empty caches
    writes: bool = False  # into a bucket of its own, a copy of which is checked


class SharedSuite(Suite):
    name = "shared"
    peers = PLAIN_PEERS
    rows: Sequence[SharedRow]

    def __init__(self, options: argparse.Namespace, fixtures: Fixtures) -> None:
        super().__init__(options, fixtures)
        find = ["find", "node_modules", "-type", "f"]
        self.rows = [
            SharedRow("shared-find", "find, cold", find, self._names_all),
            SharedRow("shared-find-again", "find again", find, self._names_all, "once"),
            SharedRow(
                "shared-find-remounted", "find after a remount", find, self._names_all, "once and remount"
            ),
            SharedRow(
                "shared-read",
                "Read every file, cold",
                jobs.command("read_tree", "node_modules"),
                self._has_tree,
            ),
            SharedRow(
                "shared-read-large",
                f"Read {fixtures.large_file_bytes >> 20} MiB, cold",
                ["dd", "if=large", "of=/dev/null", "bs=1M"],
                self._has_large_file,
            ),
            SharedRow(
                "shared-write",
                f"Create {WRITTEN_FILES} small files",
                ["sh", "-ec", f"for i in $(seq {WRITTEN_FILES}); do echo $i >$i; done"],
                self._has_written_files,
                writes=True,
            ),
            SharedRow(
                "shared-write-large",
                f"Write {WRITTEN_MIB} MiB",
                ["dd", f"if={fixtures.large_file}", "of=large", "bs=1M", f"count={WRITTEN_MIB}"],
                self._has_written_large_file,
                writes=True,
            ),
        ]

    @cached_property
    def _files(self) -> dict[str, bytes]:
        with tarfile.open(self.fixtures.tar) as tar:
            return {m.name: file.read() for m in tar if not m.issym() and (file := tar.extractfile(m))}

    def _names_all(self, _: Path, output: str) -> bool:
        return sorted(output.splitlines()) == sorted(self._files)

    def _miscount(self, output: str) -> str:
        names = output.splitlines()
        missing = len(self._files.keys() - set(names))
        return f": {len(names):,} names for {len(self._files):,} files, {missing:,} missing" if names else ""

    def _has_tree(self, root: Path, _: str) -> bool:
        return all((root / name).read_bytes() == content for name, content in self._files.items())

    def _has_large_file(self, root: Path, _: str) -> bool:
        return run(["cmp", self.fixtures.large_file, root / "large"]) == ""

    def _has_written_files(self, root: Path, _: str) -> bool:
        return all((root / str(i)).read_text() == f"{i}\n" for i in range(1, WRITTEN_FILES + 1))

    def _has_written_large_file(self, root: Path, _: str) -> bool:
        with self.fixtures.large_file.open("rb") as source:
            return (root / "large").read_bytes() == source.read(WRITTEN_MIB << 20)

    def programs(self) -> list[str | Path]:
        return [*super().programs(), "fusermount3"]

    def measure(self, bench: Bench) -> None:
        bucket = bench.minio.new_bucket()
        self._fill(bench, bucket)
        kinds: list[type[System]] = [SharedAgentfs, GeeseFS, PlainRclone, Goofys]
        for row in self.rows:
            for kind in kinds * self.options.repeats:
                if any(turn.lower_bounds for turn in bench.results.of(row.name, kind.name)):
                    continue
                # No target compares the rows that need a first find, which takes some peers minutes.
                if kind.name in self.systems and (kind is SharedAgentfs or not row.before):
                    sample = self._attempt(bench, bucket, kind, row)
                    announce(kind.name, row.name, sample)
                    bench.results.add(row.name, kind.name, sample)
        bench.drop_bucket(bucket)

    def _fill(self, bench: Bench, bucket: str) -> None:
        client = bench.minio.client
        if any(row.name != "shared-read-large" and not row.writes for row in self.rows):
            with ThreadPoolExecutor(UPLOAD_THREADS) as pool:
                list(pool.map(lambda name: client.put(bucket, name, self._files[name]), self._files))
        if any(row.name == "shared-read-large" for row in self.rows):
            client.put(bucket, "large", self.fixtures.large_file.read_bytes())

    def _attempt(self, bench: Bench, bucket: str, kind: type[System], row: SharedRow) -> Sample:
        directory = bench.directory / "shared"
        if row.writes:
            bucket = bench.minio.new_bucket()
        system = kind(
            Site(directory, bench.build, bench.proxy.endpoint, bucket, bench.minio.credentials, False)
        )
        try:
            system.mount()
            if row.before:
                run(row.work, cwd=system.root, limit_s=SUBJECT_LIMIT_S)
            if row.before == "once and remount":
                system.unmount(keep_local=True)
                system.mount()
            return self._time(bench, system, row)
        except TROUBLE as error:
            return Sample(problem=f"failed: {error}")
        finally:
            system.destroy()
            if row.writes:
                bench.drop_bucket(bucket)

    def _download(self, bench: Bench, site: Site) -> Path:
        copy = site.directory / "stored"
        copy.mkdir()
        for key in bench.minio.client.list(site.bucket):
            if "/" not in key:
                (copy / key).write_bytes(bench.minio.client.get(site.bucket, key))
        return copy

    def _time(self, bench: Bench, system: System, row: SharedRow) -> Sample:
        peer_limit_s = self.options.limit or max(
            PEER_LIMIT_S, MARGIN * deciding_time_s(row.name, bench.results)
        )
        limit_s = SUBJECT_LIMIT_S if system.name in self.subjects else peer_limit_s
        sample = Sample()
        output = ""
        bench.proxy.take_traffic()
        start = time.monotonic()
        try:
            output = run(row.work, cwd=system.root, limit_s=limit_s)
        except TimeoutError:
            sample.lower_bounds.append("returned_s")
        sample.figures["returned_s"] = time.monotonic() - start
        if row.writes:
            try:
                system.save(SAVE_LIMIT_S if system.name in self.peers else limit_s)
                # rclone may hear of the last close only after it has said that nothing is queued.
                wait_until(
                    lambda: bool(bench.minio.client.list(system.site.bucket)), "an upload", SAVE_LIMIT_S
                )
            except TimeoutError:
                sample.lower_bounds.append("saved_s")
            sample.figures["saved_s"] = time.monotonic() - start
        bench.count_traffic(sample)
        sample.figures["peak_mb"] = system.peak_memory_bytes() / 1e6
        root = self._download(bench, system.site) if row.writes else system.root
        if not sample.lower_bounds and not row.is_right(root, output):
            sample.problem = f"wrong content{self._miscount(output)}"
        return sample
