"""How many task results the driver commits in a second, when the archive's table of keys is large."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

from common import Bench, main
from timing import report

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.locations import Location
from archive_restore.archive.manifests import Entry, whole_every
from archive_restore.archive.segments import Segment
from archive_restore.runtime.workers import TASKS_PER_CORE, Workers

KEYS = 100_000
TASKS = 5000
WORKERS = 16  # as on one node of a cluster. More workers have more results ready at once

Results = dict[str, Entry]


def _results(names: Iterable[str]) -> Results:
    """As a stage commits them. Their segments need not exist."""
    return {f"work/{name}": Entry(Segment(f"{name[:12]}-{name[8:]}", name.ljust(32, "0"), 50_000)) for name in names}


def _made_up(together: int) -> Iterator[Results]:
    """As many commits as lie between two whole manifests, so that writing one is counted."""
    for first in range(KEYS, KEYS + together * whole_every(KEYS), together):
        yield _results(map(digest, range(first, first + together)))


def _from_tasks(workers: Workers) -> Iterator[Results]:
    """Through the loop that the stages use, from tasks that take no time."""

    def start(number: int) -> object:
        return workers.executor.submit(digest, KEYS + number)

    for ready in workers.together(workers.results("assemble", range(TASKS), start)):
        yield _results(name for _, name in ready)


def _measure(case: str, location: Location, commits: Iterable[Results]) -> None:
    archive = Archive(location, create=True)
    archive.commit(_results(map(digest, range(KEYS))))
    sizes = []
    with archive.job():
        began = time.monotonic()
        cpu_began = time.process_time()
        for results in commits:
            archive.commit(results)
            sizes.append(len(results))
        seconds = time.monotonic() - began
        cpu_seconds = time.process_time() - cpu_began
    began = time.monotonic()
    Archive(location)
    report(
        case,
        results_per_second=sum(sizes) / seconds,
        results_per_commit=sum(sizes) / len(sizes),
        driver_cpu_ms_per_result=1000 * cpu_seconds / sum(sizes),
        seconds_to_open=time.monotonic() - began,
    )


def _each_way(store: str, root: Location) -> None:
    for together in (1, TASKS_PER_CORE * WORKERS):
        _measure(f"{store}, {together} to a commit", f"{root}/{together}", _made_up(together))
    with Workers(WORKERS) as workers:
        list(workers.results("assemble", range(WORKERS), lambda _: workers.executor.submit(time.sleep, 5)))  # all start
        _measure(f"{store}, from tasks", f"{root}/tasks", _from_tasks(workers))


def disk(bench: Bench) -> None:
    _each_way("disk", bench.fresh("commits"))


def minio(bench: Bench) -> None:
    """Needs `minio` on the PATH. The server shares the machine's cores."""
    with bench.bucket() as bucket:
        _each_way("MinIO", bucket)


if __name__ == "__main__":
    main(__doc__, disk, minio)
