"""Looking after an archive: its status, its checksums, and the space that it no longer needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.folders import Listed, open_folder
from archive_restore.archive.garbage import sweep
from archive_restore.archive.manifests import FORMAT
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import unpack_scans
from archive_restore.errors import DamageError
from archive_restore.pipeline.embed import nodes_keys
from archive_restore.pipeline.ingest import ingest, list_scans
from archive_restore.pipeline.inventory import Inventory
from archive_restore.pipeline.recipe import JOINS, LAYOUT, choose_recipe, last_choices, last_facts
from archive_restore.pipeline.run import last_placements, run
from archive_restore.runtime.workers import Workers

SEGMENTS_PER_CHECK = 16


@dataclass(frozen=True)
class Status:
    format: int
    scans: int
    rejected: int
    withdrawn: int
    fragments: int
    assemblies: int  # of two fragments or more
    lone: int
    joins: int
    runs: int
    zoom: float | None
    pending: dict[str, int]  # fragments still to describe, to place, and to take out of assemblies
    up_to_date: bool
    jobs: int  # running, or killed and not yet cleared by `gc`
    bytes: int


@dataclass(frozen=True)
class Verified:
    segments: int
    repaired: list[str]  # what was damaged, and has been made good
    lost: list[str]  # what was damaged, and cannot be


def status_of(archive: Archive) -> Status:
    inventory, placed, facts = Inventory(archive), last_placements(archive), last_facts(archive)
    recipe, ids = choose_recipe(inventory, *last_choices(archive)), inventory.ids
    described = np.array([key in archive.entries for key in nodes_keys(inventory, recipe.description)], bool)
    sizes = np.unique(placed["assembly"], return_counts=True)[1]
    return Status(
        format=FORMAT,
        scans=len(inventory.usable),
        rejected=sum(bool(scan.reason) and not scan.withdrawn for scan in inventory.scans.values()),
        withdrawn=sum(scan.withdrawn and not scan.reason for scan in inventory.scans.values()),
        fragments=len(ids),
        assemblies=int((sizes > 1).sum()),
        lone=int((sizes == 1).sum()),
        joins=archive.entries[JOINS].facts["used"] if facts else 0,
        runs=facts.get("run", 0),
        zoom=facts.get("zoom"),
        pending={
            "describe": int((~described[inventory.stored_batches[inventory.live]]).sum()),
            "place": len(np.setdiff1d(ids, placed["id"])) if facts.get("recipe") == recipe.name else len(ids),
            "take_out": len(np.setdiff1d(placed["id"], ids)),
        },
        up_to_date=(facts.get("recipe"), facts.get("fragments")) == (recipe.name, digest(ids)),
        jobs=len(archive.under("jobs")),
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


def _originals(archive: Archive, key: str) -> tuple[str, list[Listed]] | None:
    """The folder and files that a damaged segment of scans can be read from again, if they are all still there."""
    folder = archive.entries[key].facts["folder"]
    present = {file.name: file for file in list_scans(open_folder(folder))} if folder else {}
    try:
        scans = unpack_scans(archive.segments.read([archive.segment(key)], "scans")[0])
    except DamageError:  # which files it held is lost too, so the whole folder is gone through
        return (folder, list(present.values())) if present else None
    names = [scan.file for scan in scans if not scan.reason]
    return (folder, [present[name] for name in names]) if folder and present.keys() >= set(names) else None


def verify(archive: Archive, workers: Workers, repaired: list[str]) -> Verified:
    """`repaired` lists the damaged manifests that opening the archive left out."""
    listed = [(key, entry.segment) for key, entry in archive.entries.items() if entry.segment]
    parts = [listed[first : first + SEGMENTS_PER_CHECK] for first in range(0, len(listed), SEGMENTS_PER_CHECK)]
    damaged: dict[str, str] = {}
    for _, found in workers.results("Checking", parts, lambda part: workers.ray.submit(_check, archive.segments, part)):
        damaged |= found
    choices, drop, lost, again = last_choices(archive), set(), [], defaultdict(list)
    for key, message in sorted(damaged.items()):
        if key.startswith("scans/"):
            if not (originals := _originals(archive, key)):
                folder = archive.entries[key].facts["folder"]
                lost.append(f"{message}; put its scans back in {folder or 'their folder'} and verify again")
                continue
            again[originals[0]] += originals[1]
            drop |= {*archive.under("router"), *archive.under("index")}
        drop |= {LAYOUT, JOINS} if key in (LAYOUT, JOINS) else {key}
        repaired.append(message)
    archive.commit({}, drop)
    for folder, files in again.items():
        ingest(archive, workers, open_folder(folder), sorted(set(files)), whole_folder=False)
    if repaired and not lost:
        inventory = Inventory(archive)
        run(inventory, workers, choose_recipe(inventory, *choices))
    return Verified(len(listed), repaired, lost)


def collect_garbage(archive: Archive, idle_seconds: float) -> tuple[int, int]:
    """Also drops each batch of scans that has been replaced whole. Returns the segments and bytes freed."""
    inventory = Inventory(archive)
    contents = np.array([scan.content for scan in inventory.scans.values()], np.uint64)
    wanted = inventory.stored["id"][np.isin(inventory.stored["content"], contents)]
    used = {*inventory.batch_of.values(), *inventory.stored_batches[np.isin(inventory.stored["id"], wanted)].tolist()}
    if not archive.under("jobs") and (spent := [key for batch, key in enumerate(inventory.keys) if batch not in used]):
        number = archive.number
        archive.commit({}, spent, lambda: archive.number == number)
    return sweep(archive, idle_seconds)
