"""What an archive holds, and what is pending."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import FORMAT, Entry
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import rejection_cause
from archive_restore.models.weights import ENCODER, PAIR_NETWORK, TREES
from archive_restore.pipeline.run import inputs_name
from archive_restore.results.inventory import Inventory, find_ids
from archive_restore.results.run_plan import last_choices, plan_run
from archive_restore.results.stored_result import LAYOUT, last_metadata, last_placements
from archive_restore.settings import MATERIALS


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


def _census_key(archive: Archive) -> str:
    settings, models = last_choices(archive)
    segments = {key: e.segment for key, e in archive.entries.items() if key.startswith(("scans/", "nodes/", LAYOUT))}
    weights = [models[m].digest(ENCODER, PAIR_NETWORK, TREES) for m in last_metadata(archive).get("materials", {})]
    return f"census/{digest(segments, asdict(settings), weights)}"


def _census(inventory: Inventory) -> dict[str, Any]:
    """The part of the status that takes a look at every scan."""
    archive, ids = inventory.archive, inventory.ids
    placed, recipe = last_placements(archive), plan_run(inventory, *last_choices(archive))
    rejected = Counter(rejection_cause(s.reason) for s in inventory.scans.values() if s.reason and not s.withdrawn)
    continued = placed["id"][recipe.continues(last_metadata(archive), placed["material"])]
    batches = zip(*(level.keys for level in recipe.levels), strict=True)
    described = np.array([all(key in archive.entries for key in keys) for keys in batches], bool)
    live = find_ids(ids, placed["id"])[1]
    return {
        "scans": len(inventory.usable),
        "rejected": rejected.total(),
        "rejected_by_cause": dict(rejected),
        "withdrawn": sum(scan.withdrawn and not scan.reason for scan in inventory.scans.values()),
        "fragments": len(ids)
        - int((live & find_ids(ids, placed["reverse_side"])[1] & (placed["reverse_side"] > placed["id"])).sum()),
        "materials": {m: int((inventory.materials[inventory.live] == k).sum()) for k, m in enumerate(MATERIALS)},
        "pending": {
            "describe": int((~described[inventory.stored_batches[inventory.live]]).sum()),
            "place": int((~find_ids(continued, ids)[1]).sum()),
            "take_out": int((~live).sum()),
        },
        "inputs": inputs_name(inventory, recipe),
    }


def keep_census(inventory: Inventory) -> None:
    """After a run, so that the status of an archive at rest is quick whatever its size."""
    if (key := _census_key(archive := inventory.archive)) not in archive.entries:
        archive.commit({key: Entry(metadata=_census(inventory.current()))}, archive.under("census"))


def status_of(archive: Archive) -> Status:
    kept, metadata, log = archive.entries.get(_census_key(archive)), last_metadata(archive), VerdictLog(archive.folder)
    census = dict(kept.metadata) if kept else _census(Inventory(archive))
    verdicts = Counter(verdict.verdict for verdict in log.standing().values())
    sizes = np.unique(last_placements(archive)["assembly"], return_counts=True)[1]
    return Status(
        format=FORMAT,
        blank=metadata.get("blank", 0),
        assemblies=int((sizes > 1).sum()),
        lone=int((sizes == 1).sum()) - metadata.get("blank", 0),
        joins=metadata.get("used", 0),
        verdicts={answer: verdicts[answer] for answer in ("right", "wrong")},
        runs=metadata.get("run", 0),
        zoom=next((part["zoom"] for part in metadata.get("materials", {}).values()), None),
        up_to_date=metadata.get("inputs") == census.pop("inputs") and metadata["verdicts"] == len(log.batches),
        jobs=len(archive.under("jobs")),
        last_commit=archive.committed,
        last_ingest=max((entry.metadata.get("time", 0) for entry in archive.under("scans").values()), default=0),
        bytes=sum(file.size for file in archive.folder.list()),
        **census,
    )
