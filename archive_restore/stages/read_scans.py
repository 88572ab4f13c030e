"""The task that reads a batch of files, knows each by its content, and finds the fragments of the new ones."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from archive_restore.archive.folders import Folder, Span, read_if_present
from archive_restore.archive.scan_records import Scan
from archive_restore.archive.segment_files import Label
from archive_restore.archive.segments import Segment, Segments
from archive_restore.errors import ScanError, WeightsError, rejection_cause
from archive_restore.meters import observe
from archive_restore.models.weights import Weights
from archive_restore.readers.file_names import is_camera_raw, solid_kind
from archive_restore.readers.mesh_references import pack_attachments
from archive_restore.readers.meshes import MM_PER_UNIT
from archive_restore.results.fragment_reader import find_ids
from archive_restore.runtime.preflight import unseen
from archive_restore.stages.batch_writer import BatchWriter, ScanFiles

MAX_FILE_BYTES = 4 * 2**30


@dataclass(frozen=True)
class ReadContext:
    """What every task of one ingest is told."""

    store: Segments
    manifest: str  # one that the archive is known to hold
    source: Folder
    weights: Weights
    erased_files: frozenset[str]  # by SHA-256: they stay out under any mask


class ReadBatch(NamedTuple):
    segment: Segment
    contents: set[int]  # those that it stored


def identified(scan: Scan, files: ScanFiles, is_known: Callable[[int], bool]) -> Scan:
    """The record with its content. A known 3D scan keeps its units, wherever it turns up."""
    state = hashlib.sha256(files.data)
    sha256 = state.hexdigest()
    state.update(files.companion or b"")

    def in_units(units: str) -> Scan:
        with_units = state.copy()
        with_units.update(units.encode())
        return replace(scan, sha256=sha256, units=units, content=int.from_bytes(with_units.digest()[:8]))

    stated = in_units(scan.units)
    if scan.units or not solid_kind(scan.file) or is_known(stated.content):
        return stated
    return next((other for other in map(in_units, MM_PER_UNIT) if is_known(other.content)), stated)


def _refusal(scan: Scan) -> str:
    """Why a file is not even read, if it is not."""
    if is_camera_raw(scan.file):
        return "camera raw files are not supported: convert it to TIFF"
    return f"the file is over the limit of {MAX_FILE_BYTES // 2**30} GB" if scan.size > MAX_FILE_BYTES else ""


def fetch_files(source: Folder, scans: Sequence[Scan]) -> dict[str, bytes | OSError]:
    """The scans' files and their companions, by name."""
    names = sorted({name for scan in scans if not _refusal(scan) for name in (scan.file, *scan.companions)})
    return dict(zip(names, source.read([Span(name) for name in names]), strict=True))


def files_of(scan: Scan, fetched: Mapping[str, bytes | OSError]) -> ScanFiles:
    """Raises the `OSError` of one that could not be read."""
    if reason := _refusal(scan):
        raise ScanError(reason)

    def bytes_of(name: str) -> bytes:
        data = fetched[name]
        if isinstance(data, OSError):
            raise data
        return data

    data = bytes_of(scan.file)
    if scan.attached:
        return ScanFiles(data, pack_attachments({key: bytes_of(name) for key, name in scan.attached.items()}))
    return ScanFiles(data, bytes_of(scan.mask) if scan.mask else None)


def read_batch(context: ReadContext, known: np.ndarray, label: Label, scans: Sequence[Scan]) -> ReadBatch:
    """The `known` contents, which are sorted, are recorded and not stored again."""
    store = context.store
    if read_if_present(store.folder, [Span(context.manifest, 0, 1)]) == [None]:
        raise unseen(store.folder.url, "one that joined later")
    fetched = fetch_files(context.source, scans)
    writer = BatchWriter()
    stored: set[int] = set()

    def is_known(content: int) -> bool:
        return content in stored or bool(find_ids(known, np.array([content], np.uint64))[1][0])

    def record_of(scan: Scan) -> Scan:
        """An empty stamp has the file tried again, since the cause may pass."""
        try:
            files = files_of(scan, fetched)
            found = identified(scan, files, is_known)
            if found.sha256 in context.erased_files:
                return replace(found, withdrawn=True, erased=True)
            if not is_known(found.content):
                writer.add(found, files, context.weights)
                stored.add(found.content)
            return found
        except ScanError as refusal:
            return replace(scan, reason=str(refusal))
        except OSError as error:
            return replace(scan, stamp="", reason=f"it cannot be read: {error.strerror or error}")
        except (WeightsError, ImportError):
            raise
        except Exception as failure:  # whatever one odd file does to a library, the rest go on
            return replace(scan, stamp="", reason=f"it could not be processed ({type(failure).__name__}: {failure})")

    records = [record_of(scan) for scan in scans]
    for record in records:
        if record.reason:
            observe("rejections", 1, label=rejection_cause(record.reason))
    return ReadBatch(store.write(writer.columns(records), label), stored)
