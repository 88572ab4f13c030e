"""`verify`: checks every file of an archive, makes good what it can, and names the rest."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import Folder
from archive_restore.archive.history import list_history, mark_first_kept
from archive_restore.archive.inspection import Inspection
from archive_restore.archive.losses import record_loss, recorded_losses
from archive_restore.archive.segments import Segment
from archive_restore.archive.spares import is_spared
from archive_restore.archive.strays import (
    LASTING_KINDS,
    Stray,
    abandoned,
    adopt,
    list_segments,
    open_strays,
    past_the_last_manifest,
    table_with,
    unlisted,
)
from archive_restore.archive.verdict_log import find_verdict_faults, mend_verdicts
from archive_restore.errors import DamageError, StorageError
from archive_restore.materials.registry import DEFAULT_MATERIAL
from archive_restore.pipeline.pending import run_pending
from archive_restore.pipeline.rebuild_scans import rebuild
from archive_restore.pipeline.repair_scans import mend_from_originals
from archive_restore.pipeline.rescue_scans import rescue, with_last_copies
from archive_restore.results.choices import last_choices, remember
from archive_restore.results.inventory import Inventory
from archive_restore.results.perspectives import PERSPECTIVES
from archive_restore.results.scan_batches import read_register
from archive_restore.results.stored_result import AMENDMENT, LAST, LAYOUT, stored_share_keys
from archive_restore.runtime.workers import Workers
from archive_restore.verdicts.current_log import batches_applied

SEGMENTS_PER_CHECK = 16


@dataclass
class Verified:
    segments: int = 0
    repaired: list[str] = field(default_factory=list)  # what was damaged, and has been made good
    lost: list[str] = field(default_factory=list)  # what was damaged, and still is
    unchecked: list[str] = field(default_factory=list)  # what cannot be read now. It has been left as it is


class _Finding(NamedTuple):
    key: str
    faults: list[str]
    mended: bool = False
    unreadable: str = ""


def _check(folder: Folder, segments: Sequence[tuple[str, Segment]], writable: bool) -> list[_Finding]:
    """It also mends whatever a spare can, and makes the spares that are missing."""
    findings = []
    for key, segment in segments:
        try:
            inspection = Inspection(folder, segment, key.startswith(LASTING_KINDS))
        except StorageError as error:
            findings.append(_Finding(key, [], unreadable=str(error)))
            continue
        faults = inspection.faults
        if writable:
            inspection.mend_from_spare()
            inspection.renew_spare()
        if faults:
            findings.append(_Finding(key, faults, mended=not inspection.faults))
    return findings


class _Verification:
    def __init__(self, archive: Archive, workers: Workers) -> None:
        self.archive = archive
        self.workers = workers
        self.report = Verified()
        self.writable = True
        self.given_up: list[Stray] = []  # by the jobs that wrote them
        self.to_recompute: dict[str, list[str]] = {}  # the faults of derived keys; of lost manifests, under ""

    def _note(self, faults: Sequence[str]) -> None:
        """Of faults that have been mended if that was allowed."""
        if self.writable:
            self.report.repaired += faults
        else:
            self.report.lost += [f"{fault}, and the archive cannot be written" for fault in faults]

    def begin(self, stack: ExitStack) -> None:
        """The first commit lists the strays, so that no other command sees a table that lacks them."""
        archive = self.archive
        files = list_segments(archive.folder)
        archive.refresh()
        manifests = [manifest.message for manifest in archive.damage]
        strays, unvouched = open_strays(archive, unlisted(archive, files), files)
        if not manifests:
            lately = past_the_last_manifest(strays, archive.number)
            given_up = set(abandoned(archive, files))
            self.given_up = [stray for stray in strays if stray not in lately and stray.segment.name in given_up]
            strays = lately
        would_be = {entry.segment for entry in table_with(archive.entries, strays).values()}
        wanted = [stray for stray in strays if stray.segment in would_be]
        try:
            adopt(archive, strays)
            stack.enter_context(archive.job())
            mark_first_kept(archive.folder, list_history(archive.folder).first)  # in case a copy is lost
        except StorageError:
            self.writable = False
        segments = f"{archive.folder.url}/segments"
        if manifests:
            self.to_recompute[""] = manifests
        else:
            self._note([f"{segments}/{stray.segment.name} was in no manifest" for stray in wanted])
        self.report.lost += [f"{segments}/{name} is in no manifest and is damaged; it is kept" for name in unvouched]

    def check_segments(self) -> None:
        archive = self.archive
        listed = [(key, entry.segment) for key, entry in archive.entries.items() if entry.segment]
        self.report.segments = len(listed)
        parts = [listed[first : first + SEGMENTS_PER_CHECK] for first in range(0, len(listed), SEGMENTS_PER_CHECK)]
        results = self.workers.results(
            "verify", parts, lambda part: self.workers.executor.submit(_check, archive.folder, part, self.writable)
        )
        beyond_spares = []
        for finding in sorted(finding for _, findings in results for finding in findings):
            if finding.unreadable:
                self.report.unchecked.append(finding.unreadable)
            elif finding.mended or not self.writable:
                self._note(finding.faults)
            elif finding.key.startswith(LASTING_KINDS):
                beyond_spares.append(finding)
            else:
                self.to_recompute[finding.key] = finding.faults
        self._mend_lasting(beyond_spares)

    def _inspect(self, key: str) -> Inspection:
        return Inspection(self.archive.folder, self.archive.segment(key), lasting=True)

    def _mend_lasting(self, findings: Sequence[_Finding]) -> None:
        """Rows of scans come last: finding their files takes the register, which takes every list of scans."""
        with_damaged_rows = []
        for finding in findings:
            inspection = self._inspect(finding.key)
            if not finding.key.startswith("scans/"):
                self._give_up(finding, inspection)
            elif not any(map(is_spared, inspection.damaged)):
                with_damaged_rows.append(finding)
            else:
                weights = last_choices(self.archive).models[DEFAULT_MATERIAL.name]
                whole = rebuild(self.archive, finding.key, inspection, weights)
                self.to_recompute.setdefault("", []).extend(finding.faults if whole else [])
        if with_damaged_rows and self.report.unchecked:
            self.report.lost += [fault for finding in with_damaged_rows for fault in finding.faults]
        elif with_damaged_rows:
            register = read_register(self.archive)
            for finding in with_damaged_rows:
                inspection = self._inspect(finding.key)
                self.report.lost += mend_from_originals(inspection, register) or inspection.faults
                self._note([] if inspection.faults else finding.faults)

    def _give_up(self, finding: _Finding, inspection: Inspection) -> None:
        what = {
            "choices": "the remembered settings and weights are lost: give them again",
            "catalogue": "the catalogue's rows that waited for their files are lost: give it again",
            "repeats": "which scans show the same pieces is found again, except for scans that were erased",
            "lineage": "what became of some earlier assemblies is lost",
        }[finding.key.partition("/")[0]]
        remains = {path: data for path, data in inspection.files.items() if data}
        record_loss(self.archive.folder, inspection.segment.name, f"{finding.faults[0]}: {what}", remains)
        self.archive.commit({}, [finding.key, *self.archive.under("recognised")])
        self.archive.segments.discard(inspection.segment)

    def rescue_last_copies(self) -> None:
        if self.report.lost or self.report.unchecked:  # there is no telling yet what the archive lacks
            return
        needed = with_last_copies(self.archive, self.given_up)
        if self.writable:
            rescue(self.archive, needed)
        too_damaged = with_last_copies(self.archive, needed) if self.writable else []
        for stray in needed:
            fault = f"{self.archive.folder.url}/segments/{stray.segment.name} holds scans that were in no manifest"
            if stray in too_damaged:
                self.report.lost.append(f"{fault}, and is damaged; it is kept")
            else:
                self._note([fault])

    def check_verdicts(self) -> None:
        try:
            faults = find_verdict_faults(self.archive.folder, batches_applied(self.archive))
        except StorageError as error:
            self.report.unchecked.append(str(error))
            return
        for fault in faults:
            if self.writable:
                mend_verdicts(self.archive.folder, fault)
            if fault.message and (fault.intact or not self.writable):
                self._note([fault.message])

    def recompute(self) -> None:
        """Only a damaged result is dropped, and only when all that it is made from can be read."""
        archive = self.archive
        faults = [fault for faults in self.to_recompute.values() for fault in faults]
        if not self.to_recompute or not self.writable:
            self._note(faults)
            return
        if self.report.unchecked:
            self.report.lost += [f"{fault}; it is recomputed once all else can be read" for fault in faults]
            return
        choices = last_choices(archive)
        remember(archive, choices)
        damaged = set(self.to_recompute)
        result = {LAYOUT, PERSPECTIVES, *stored_share_keys(archive, LAST)}
        archive.commit({}, damaged | result | {AMENDMENT} if damaged & result else damaged)
        try:
            run_pending(Inventory(archive), self.workers, choices, repair=True)
            self._note(faults)
        except DamageError as error:
            self.report.lost += [f"{fault}, and cannot be recomputed while {error}" for fault in faults]


def verify_archive(archive: Archive, workers: Workers) -> Verified:
    """`archive` must have been opened to `salvage`."""
    verification = _Verification(archive, workers)
    with ExitStack() as stack:
        verification.begin(stack)
        verification.check_segments()
        verification.rescue_last_copies()
        verification.check_verdicts()
        verification.recompute()
    verification.report.lost += recorded_losses(archive.folder)
    return verification.report
