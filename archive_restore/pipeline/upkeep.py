"""Looking after an archive: its status, its checksums, and the space that it no longer needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import open_folder
from archive_restore.archive.garbage import sweep
from archive_restore.archive.manifests import FORMAT
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import unpack_scans
from archive_restore.archive.verdicts import VerdictLog
from archive_restore.errors import DamageError, rejection_cause
from archive_restore.pipeline.delivery import Delivery, list_delivery
from archive_restore.pipeline.ingest import ingest
from archive_restore.pipeline.inventory import Inventory
from archive_restore.pipeline.outcome import AMENDMENT, JOINS, LAYOUT, last_facts, last_placements
from archive_restore.pipeline.recipe import choose_recipe, last_choices
from archive_restore.pipeline.run import inputs_name, run
from archive_restore.runtime.workers import Workers
from archive_restore.scans.catalogue import Details
from archive_restore.scans.listing import SIDE_WORDS
from archive_restore.settings import MATERIALS

SEGMENTS_PER_CHECK = 16


@dataclass(frozen=True)
class Status:
    format: int
    scans: int
    rejected: int
    rejected_by_cause: dict[str, int]
    withdrawn: int
    fragments: int
    materials: dict[str, int]  # sides of fragments, for each material
    blank: int  # strips
    assemblies: int  # of two fragments or more
    lone: int
    joins: int
    verdicts: dict[str, int]  # in force
    runs: int
    zoom: float | None
    pending: dict[str, int]  # fragments still to describe, to place, and to take out of assemblies
    up_to_date: bool
    jobs: int  # running, or killed and not yet cleared by `gc`
    last_commit: float  # in seconds since 1970; 0 if it is not recorded
    last_ingest: float
    bytes: int


@dataclass(frozen=True)
class Verified:
    segments: int
    repaired: list[str]  # what was damaged, and has been made good
    lost: list[str]  # what was damaged, and cannot be


def status_of(inventory: Inventory) -> Status:
    archive = inventory.archive
    placed, facts, log = last_placements(archive), last_facts(archive), VerdictLog(archive.folder)
    rejected = Counter(rejection_cause(s.reason) for s in inventory.scans.values() if s.reason and not s.withdrawn)
    continued = placed["id"][
        (recipe := choose_recipe(inventory, *last_choices(archive))).continues(facts, placed["material"])
    ]
    ids, verdicts = inventory.ids, Counter(verdict.verdict for verdict in log.standing().values())
    described = np.array(
        [
            all(key in archive.entries for key in keys)
            for keys in zip(*(level.keys for level in recipe.levels), strict=True)
        ],
        bool,
    )
    sizes = np.unique(placed["assembly"], return_counts=True)[1]
    return Status(
        format=FORMAT,
        scans=len(inventory.usable),
        rejected=rejected.total(),
        rejected_by_cause=dict(rejected),
        withdrawn=sum(scan.withdrawn and not scan.reason for scan in inventory.scans.values()),
        fragments=len(ids)
        - int((np.isin(placed["id"], ids) & np.isin(placed["twin"], ids) & (placed["twin"] > placed["id"])).sum()),
        materials={m: int((inventory.materials[inventory.live] == k).sum()) for k, m in enumerate(MATERIALS)},
        blank=facts.get("blank", 0),
        assemblies=int((sizes > 1).sum()),
        lone=int((sizes == 1).sum()) - facts.get("blank", 0),
        joins=facts.get("used", 0),
        verdicts={answer: verdicts[answer] for answer in ("right", "wrong")},
        runs=facts.get("run", 0),
        zoom=next((part["zoom"] for part in facts.get("materials", {}).values()), None),
        pending={
            "describe": int((~described[inventory.stored_batches[inventory.live]]).sum()),
            "place": len(np.setdiff1d(ids, continued)),
            "take_out": len(np.setdiff1d(placed["id"], ids)),
        },
        up_to_date=facts.get("inputs") == inputs_name(inventory, recipe) and facts["verdicts"] == len(log.batches),
        jobs=len(archive.under("jobs")),
        last_commit=archive.committed,
        last_ingest=max((entry.facts.get("time", 0) for entry in archive.under("scans").values()), default=0),
        bytes=sum(file.size for file in archive.folder.list()),
    )


def _check(store: Segments, segments: Sequence[tuple[str, Segment]]) -> dict[str, str]:
    damaged = {}
    for key, segment in segments:
        try:
            store.verify(segment)
        except DamageError as error:
            damaged[key] = str(error)
    return damaged


def _originals(archive: Archive, key: str) -> Delivery | None:
    """The files that a damaged segment of scans can be read from again, if they are all still there."""
    folder = archive.entries[key].facts["folder"]
    if not folder or not (delivery := list_delivery(open_folder(folder))).scans:
        return None
    try:
        scans = [
            scan for scan in unpack_scans(archive.segments.read([archive.segment(key)], "scans")[0]) if not scan.reason
        ]
    except DamageError:  # which files it held is lost too, so the whole folder is gone through
        return delivery
    if any(scan.url not in delivery.scans for scan in scans):
        return None
    details = {
        scan.file: Details(scan.inventory, SIDE_WORDS.get(scan.side, ""), scan.dpi, scan.columns) for scan in scans
    }
    stated = {s.url: replace(delivery.scans[s.url], material=s.material, units=s.units) for s in scans}
    return replace(delivery, scans=stated, details=details, whole=False)


def verify(archive: Archive, workers: Workers, repaired: list[str]) -> Verified:
    """`repaired` lists the damaged manifests that opening the archive left out."""
    listed = [(key, entry.segment) for key, entry in archive.entries.items() if entry.segment]
    parts = [listed[first : first + SEGMENTS_PER_CHECK] for first in range(0, len(listed), SEGMENTS_PER_CHECK)]
    damaged: dict[str, str] = {}
    for _, found in workers.results("verify", parts, lambda part: workers.ray.submit(_check, archive.segments, part)):
        damaged |= found
    choices, drop, lost, again = last_choices(archive), set(), [], []
    try:
        VerdictLog(archive.folder)
    except DamageError as error:
        lost.append(str(error))
    for key, message in sorted(damaged.items()):
        if key.startswith("scans/"):
            if not (originals := _originals(archive, key)):
                folder = archive.entries[key].facts["folder"]
                lost.append(f"{message}; put its scans back in {folder or 'their folder'} and verify again")
                continue
            again.append(originals)
        drop |= {LAYOUT, JOINS, AMENDMENT} if key in (LAYOUT, JOINS) else {key}
        repaired.append(message)
    archive.commit({}, drop)
    for delivery in again:
        ingest(Inventory(archive), workers, delivery, choices[1]["torn"])
    if repaired and not lost:
        inventory = Inventory(archive)
        run(inventory, workers, choose_recipe(inventory, *choices), repair=True)
    return Verified(len(listed), repaired, lost)


def collect_garbage(archive: Archive, idle_seconds: float) -> tuple[int, int]:
    """Also drops each batch of scans that has been replaced whole. Returns the segments and bytes freed."""
    inventory = Inventory(archive)
    contents = np.array([scan.content for scan in inventory.scans.values()], np.uint64)
    wanted = inventory.stored["id"][np.isin(inventory.stored["content"], contents)]
    used = {
        *inventory.batch_of.values(),
        *inventory.content_batches[np.isin(inventory.contents["content"], contents)].tolist(),
    }
    used |= {*inventory.stored_batches[np.isin(inventory.stored["id"], wanted)].tolist()}
    if not archive.under("jobs") and (spent := [key for batch, key in enumerate(inventory.keys) if batch not in used]):
        number = archive.number
        archive.commit({}, spent, lambda: archive.number == number)
    return sweep(archive, idle_seconds)
