"""Opens an archive's verdicts as they bear on today's fragments: one on a piece holds for every scan of that piece."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.results.inventory import Inventory
from archive_restore.results.stored_result import last_metadata
from archive_restore.verdicts.scan_poses import on_stand_ins, posed_faces
from archive_restore.verdicts.straightened_poses import PosedFaces, as_photographed


def batches_applied(archive: Archive) -> int:
    """So many batches of verdicts were stored, whatever files are left."""
    return last_metadata(archive).get("verdicts", 0)


def _in_pose(verdict: Verdict, posed: PosedFaces) -> Verdict:
    pose = np.array([posed.rotation, posed.translation], complex).view(float).tolist()
    return replace(verdict, faces=(posed.a, posed.b), pose=tuple(pose))


def _on_stand_ins(inventory: Inventory, verdict: Verdict) -> Verdict:
    fragments = (verdict.a, verdict.b, *verdict.faces)
    if not any(fragment in inventory.stand_ins or fragment in inventory.straightenings for fragment in fragments):
        return verdict
    a, b = sorted(inventory.stand_in(end).id for end in (verdict.a, verdict.b))
    if not verdict.pose:
        return replace(verdict, a=a, b=b)
    return _in_pose(replace(verdict, a=a, b=b), on_stand_ins(inventory, posed_faces(verdict)))


def _to_store(inventory: Inventory, verdict: Verdict) -> Verdict:
    return _in_pose(verdict, as_photographed(inventory, posed_faces(verdict))) if verdict.pose else verdict


def open_verdicts(inventory: Inventory) -> VerdictLog:
    archive = inventory.archive
    return VerdictLog(
        archive.folder, batches_applied(archive), partial(_on_stand_ins, inventory), partial(_to_store, inventory)
    )
