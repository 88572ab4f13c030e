"""What an archive holds, and what is pending."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import FORMAT
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import rejection_cause
from archive_restore.materials.registry import ALL_MATERIALS
from archive_restore.models.weights import ENCODER, PAIR_NETWORK, TREES
from archive_restore.pipeline.run import inputs_name
from archive_restore.results.choices import last_choices
from archive_restore.results.confirmation import stated_false_share
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import LOST, Inventory
from archive_restore.results.run_plan import RunPlan, plan_run
from archive_restore.results.stored_result import LAYOUT, last_metadata, last_placements
from archive_restore.results.tunings import TUNINGS, joins_tuned_on
from archive_restore.verdicts.current_log import batches_applied, open_verdicts


@dataclass(frozen=True)
class Status:
    format: int
    scans: int
    rejected: int
    rejected_by_cause: dict[str, int]
    withdrawn: int
    fragments: int
    materials: dict[str, int]  # sides of fragments, for each material
    blank: int  # fragments with nothing on them to match
    assemblies: int  # of two fragments or more
    lone: int
    joins: int
    expected_false_share: float | None  # of the joins that hold the assemblies together; None until a run estimates it
    tuned_on: dict[str, int]  # for each material whose encoder has been tuned, the joins that it last learnt from
    verdicts: dict[str, int]  # in force; a `never` counts as `wrong`
    runs: int
    zoom: float | None
    pending: dict[str, int]  # fragments still to describe, to place, and to take out of assemblies
    up_to_date: bool
    jobs: int  # running, or killed and not yet cleared by `gc`
    last_commit: float  # in seconds since 1970; 0 if it is not recorded
    last_ingest: float
    bytes: int


def _census_key(archive: Archive) -> str:
    settings, models = last_choices(archive)
    kinds = ("scans/", "repeats/", f"{LOST}/", "nodes/", TUNINGS, LAYOUT)
    segments = {key: entry.segment for key, entry in archive.entries.items() if key.startswith(kinds)}
    materials = last_metadata(archive).get("materials", {})
    weights = [models[material].digest(ENCODER, PAIR_NETWORK, TREES) for material in materials]
    return f"census/{digest(FORMAT, segments, asdict(settings), weights)}"


def _pending(inventory: Inventory, plan: RunPlan, placed: np.ndarray) -> dict[str, int]:
    archive = inventory.archive
    keys_by_batch = zip(*(level.keys for level in plan.levels), strict=True)
    is_described = np.array([all(key in archive.entries for key in keys) for keys in keys_by_batch], bool)
    carried = placed["id"][plan.continues(last_metadata(archive), placed["material"])]
    return {
        "describe": int((~is_described[inventory.batches.fragment_batches[inventory.live]]).sum()),
        "place": int((~find_ids(carried, inventory.ids)[1]).sum()),
        "take_out": int((~find_ids(inventory.ids, placed["id"])[1]).sum()),
    }


def _two_sided_pieces(inventory: Inventory, placed: np.ndarray) -> int:
    both_live = find_ids(inventory.ids, placed["id"])[1] & find_ids(inventory.ids, placed["reverse_side"])[1]
    return int((both_live & (placed["reverse_side"] > placed["id"])).sum())


def _census(inventory: Inventory) -> dict[str, Any]:
    """The part of the status that takes a look at every scan."""
    placed = last_placements(inventory.archive)
    plan = plan_run(inventory, *last_choices(inventory.archive))
    rejected = Counter(rejection_cause(scan.reason) for scan in inventory.register.set_aside)
    codes = inventory.materials[inventory.live]
    return {
        "scans": len(inventory.usable),
        "rejected": rejected.total(),
        "rejected_by_cause": dict(rejected),
        "withdrawn": sum(scan.withdrawn and not scan.superseded for scan in inventory.register.present),
        "fragments": len(inventory.ids) - _two_sided_pieces(inventory, placed),
        "materials": {material.name: int((codes == material.code).sum()) for material in ALL_MATERIALS},
        "pending": _pending(inventory, plan, placed),
        "inputs": inputs_name(inventory, plan),
    }


def keep_census(inventory: Inventory) -> None:
    """After a run, so that the status of an archive at rest is quick whatever its size."""
    archive = inventory.archive
    key = _census_key(archive)
    if key not in archive.entries:
        archive.commit({key: Entry(metadata=_census(inventory.current()))}, archive.under("census"))


def _verdict_log(archive: Archive) -> VerdictLog:
    """The scans are read only if verdicts may have been carried from one to another."""
    log = VerdictLog(archive.folder, batches_applied(archive))
    return open_verdicts(Inventory(archive)) if log.batches and archive.under("repeats") else log


def status_of(archive: Archive) -> Status:
    kept = archive.entries.get(_census_key(archive))
    census = dict(kept.metadata) if kept else _census(Inventory(archive))
    result = last_metadata(archive)
    log = _verdict_log(archive)
    verdicts = Counter("right" if verdict.verdict == "right" else "wrong" for verdict in log.standing())
    placed = last_placements(archive)
    _, firsts, sizes = np.unique(placed["assembly"], return_index=True, return_counts=True)
    blank = int((placed["blank"][firsts] & (sizes == 1)).sum())
    return Status(
        format=FORMAT,
        blank=blank,
        assemblies=int((sizes > 1).sum()),
        lone=int((sizes == 1).sum()) - blank,
        joins=result.get("used", 0),
        expected_false_share=stated_false_share(result),
        tuned_on=joins_tuned_on(archive),
        verdicts={answer: verdicts[answer] for answer in ("right", "wrong")},
        runs=result.get("run", 0),
        zoom=next((material["zoom"] for material in result.get("materials", {}).values()), None),
        up_to_date=result.get("inputs") == census.pop("inputs") and result["verdicts"] == len(log.batches),
        jobs=len(archive.under("jobs")),
        last_commit=archive.committed,
        last_ingest=max((entry.metadata.get("time", 0) for entry in archive.under("scans").values()), default=0),
        bytes=sum(file.size for file in archive.folder.list()),
        **census,
    )
