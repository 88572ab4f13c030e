"""What a conservator takes home of one assembly: a TIFF, a layered file, IIIF tiles and a PDF record.

They are made in a scratch folder by workers on the driver's machine, since they may be huge, and the output folder may
be on the driver's own disk.
"""

from __future__ import annotations

import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from archive_restore.export.failures import TASK_RETRIES, Failures
from archive_restore.export.master_orders import MasterOrder, master_order
from archive_restore.export.output_folder import OutputFolder
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.result import Result
from archive_restore.runtime.executor import Executor, Future
from archive_restore.runtime.workers import Workers
from archive_restore.settings import Format

ASSEMBLIES_AT_ONCE = 4  # each takes scratch space for all its pixels
TILES_PER_WRITE = 128
SUFFIXES = {"tiff": ".tif", "ora": ".ora", "pdf": ".pdf", "iiif": ""}


class Master(NamedTuple):
    kind: Format
    name: str  # in the output folder; for IIIF, of a folder
    url: str = ""  # at which that will be served


class _Job(NamedTuple):
    """The masters of one assembly."""

    order: MasterOrder
    masters: list[Master]
    scratch: Path


def _master_name(assembly_name: str, kind: Format) -> str:
    return f"{kind}/{assembly_name}{SUFFIXES[kind]}"


def make_masters_task(
    reader: FragmentReader, order: MasterOrder, masters: Sequence[Master], scratch: Path
) -> list[Path]:
    from archive_restore.export.fragment_cache import forget_fragments

    try:
        return _make(reader, order, masters, scratch)
    finally:
        forget_fragments()  # the worker's next assembly has others


def _make(reader: FragmentReader, order: MasterOrder, masters: Sequence[Master], scratch: Path) -> list[Path]:
    from archive_restore.export.master_files import MasterFiles

    folder = Path(tempfile.mkdtemp(dir=scratch))  # an earlier attempt may have left files
    files = MasterFiles(reader, order, folder)
    paths = [folder / Path(master.name).name for master in masters]
    for master, path in zip(masters, paths, strict=True):
        files.write(master.kind, path, master.url)
    return paths


def make_master(result: Result, assembly: Assembly, kind: Format, scratch: Path) -> Path:
    """One master, in this process."""
    master = Master(kind, _master_name(assembly.name, kind))
    return _make(result.inventory.reader(), master_order(result, assembly), [master], scratch)[0]


def write_masters(
    result: Result,
    assemblies: Sequence[Assembly],
    formats: Sequence[Format],
    base_url: str,
    workers: Workers,
    out: OutputFolder,
    failures: Failures,
) -> None:
    if not formats or not assemblies:
        return
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        _on_this_machine(workers) as executor,
        workers.progress.bar("Writing masters", len(assemblies)) as advance,
    ):
        queue = _Queue(executor, result.inventory.reader(), out, failures)
        for assembly in assemblies:
            masters = [_plan_master(assembly, kind, base_url, out) for kind in dict.fromkeys(formats)]
            queue.start(_Job(master_order(result, assembly), masters, Path(tempfile.mkdtemp(dir=scratch))))
            if len(queue) == ASSEMBLIES_AT_ONCE:
                queue.finish_oldest()
                advance()
        while len(queue):
            queue.finish_oldest()
            advance()


@contextmanager
def _on_this_machine(workers: Workers) -> Iterator[Executor]:
    from archive_restore.runtime.local_executor import LocalExecutor

    if isinstance(workers.executor, LocalExecutor):
        yield workers.executor
        return
    with closing(LocalExecutor(ASSEMBLIES_AT_ONCE)) as executor:
        yield executor


def _plan_master(assembly: Assembly, kind: Format, base_url: str, out: OutputFolder) -> Master:
    name = _master_name(assembly.name, kind)
    if kind != "iiif":
        return Master(kind, name)
    folder = out.folder_for(name)  # its files hold their own address, so this must be settled first
    return Master(kind, folder, f"{base_url.rstrip('/')}/{folder}")


class _Queue:
    """The jobs under way."""

    def __init__(self, executor: Executor, reader: FragmentReader, out: OutputFolder, failures: Failures) -> None:
        self._executor = executor
        self._reader = executor.share(reader)
        self._out = out
        self._failures = failures
        self._running: deque[tuple[_Job, Future]] = deque()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, job: _Job) -> None:
        self._running.append((job, self._submit(job, job.masters)))

    def finish_oldest(self) -> None:
        job, future = self._running.popleft()
        wait = partial(self._executor.result, future)
        for master, path in self._failures.outcomes(job.masters, wait, partial(self._redo, job), lambda m: m.name):
            if path.is_dir():
                _copy_folder(path, self._out, master.name)
            else:
                with path.open("rb") as stream:
                    self._out.upload(master.name, stream)
        shutil.rmtree(job.scratch, ignore_errors=True)

    def _submit(self, job: _Job, masters: Sequence[Master]) -> Future:
        arguments = self._reader, job.order, masters, job.scratch
        return self._executor.submit(make_masters_task, *arguments, retries=TASK_RETRIES)

    def _redo(self, job: _Job, masters: Sequence[Master]) -> list[Path]:
        return self._executor.result(self._submit(job, masters))


def _copy_folder(folder: Path, out: OutputFolder, name: str) -> None:
    """The deepest files go first, so that a manifest comes after all that it names. Tiles of a former size go."""
    paths = sorted((path for path in folder.rglob("*") if path.is_file()), key=lambda path: -len(path.parts))
    written: set[str] = set()
    for first in range(0, len(paths), TILES_PER_WRITE):
        part = paths[first : first + TILES_PER_WRITE]
        files = {f"{name}/{path.relative_to(folder).as_posix()}": path.read_bytes() for path in part}
        written.update(out.write(files).values())
    out.clear_folder(name, keep=written)
