"""How many task results the driver commits in a second, when the archive's table of keys is large."""

from __future__ import annotations

import time
from collections.abc import Iterable

from common import Bench, main
from timing import report

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.locations import Location
from archive_restore.archive.manifests import Entry, whole_every
from archive_restore.archive.segments import Segment
from archive_restore.runtime.workers import TASKS_PER_CORE

KEYS = 100_000
CORES = 16


def _results(numbers: Iterable[int]) -> dict[str, Entry]:
    """As a stage commits them. Their segments need not exist."""
    names = [digest(number) for number in numbers]
    return {f"work/{name}": Entry(Segment(f"{name[:12]}-{name[8:]}", name.ljust(32, "0"), 50_000)) for name in names}


def _measure(case: str, location: Location, together: int) -> None:
    """Over one interval between whole manifests, so that writing one is counted."""
    archive = Archive(location, create=True)
    archive.commit(_results(range(KEYS)))
    commits = whole_every(KEYS)
    batches = [_results(range(KEYS + n * together, KEYS + (n + 1) * together)) for n in range(commits)]
    with archive.job():
        began = time.monotonic()
        cpu_began = time.process_time()
        for batch in batches:
            archive.commit(batch)
        seconds = time.monotonic() - began
        cpu_seconds = time.process_time() - cpu_began
    began = time.monotonic()
    Archive(location)
    report(
        f"{case}, {together} to a commit",
        results_per_second=commits * together / seconds,
        cpu_ms_per_commit=1000 * cpu_seconds / commits,
        seconds_to_open=time.monotonic() - began,
    )


def disk(bench: Bench) -> None:
    """One at a time; and as many as are under way on one node, which is what a driver that falls behind finds ready."""
    for together in (1, TASKS_PER_CORE * CORES):
        _measure("disk", bench.fresh("archive"), together)


def minio(bench: Bench) -> None:
    """Needs `minio` on the PATH. The server shares the machine's cores."""
    with bench.bucket() as bucket:
        for together in (1, TASKS_PER_CORE * CORES):
            _measure("MinIO", f"{bucket}/{together}", together)


if __name__ == "__main__":
    main(__doc__, disk, minio)
