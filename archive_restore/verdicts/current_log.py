"""Opens an archive's verdicts as they bear on today's fragments: one on a piece holds for every scan of that piece."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.results.inventory import Inventory
from archive_restore.results.repeats import Mapped
from archive_restore.results.stored_result import last_metadata


def batches_applied(archive: Archive) -> int:
    """So many batches of verdicts were stored, whatever files are left."""
    return last_metadata(archive).get("verdicts", 0)


def _on_stand_ins(inventory: Inventory, verdict: Verdict) -> Verdict:
    if not any(fragment in inventory.stand_ins for fragment in (verdict.a, verdict.b, *verdict.faces)):
        return verdict
    a, b = sorted(inventory.stand_in(end).id for end in (verdict.a, verdict.b))
    if not verdict.pose:
        return replace(verdict, a=a, b=b)
    fixed, moving = map(inventory.stand_in, verdict.faces)
    between_old = Mapped(verdict.faces[0], *np.array(verdict.pose).view(complex).tolist())
    between_new = fixed.after(between_old).after(moving.reversed_to(verdict.faces[1]))
    pose = np.array([between_new.rotation, between_new.translation], complex).view(float).tolist()
    return replace(verdict, a=a, b=b, faces=(fixed.id, moving.id), pose=pose)


def open_verdicts(inventory: Inventory) -> VerdictLog:
    archive = inventory.archive
    return VerdictLog(archive.folder, batches_applied(archive), partial(_on_stand_ins, inventory))
