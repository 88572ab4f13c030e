"""Poses as tables give them, between the pixels of two scans, and as the archive keeps them, between two masks."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from archive_restore.archive.verdict_log import Verdict
from archive_restore.errors import VerdictError
from archive_restore.readers.verdict_table import ScanPose
from archive_restore.results.inventory import Inventory
from archive_restore.results.output_ids import fragment_name
from archive_restore.results.repeats import Mapped
from archive_restore.verdicts.straightened_poses import PosedFaces, as_photographed, as_straightened


def posed_faces(verdict: Verdict) -> PosedFaces:
    """Of one that has a pose."""
    a, b = verdict.faces
    rotation, translation = np.array(verdict.pose).view(complex).tolist()
    return PosedFaces(a, b, rotation, translation)


def on_stand_ins(inventory: Inventory, posed: PosedFaces) -> PosedFaces:
    """The same pose, between the masks that stand for those two pieces today, straightened if they are."""
    fixed = inventory.stand_in(posed.a)
    moving = inventory.stand_in(posed.b)
    between_old = Mapped(posed.a, posed.rotation, posed.translation)
    between_new = fixed.after(between_old).after(moving.reversed_to(posed.b))
    return as_straightened(inventory, PosedFaces(fixed.id, moving.id, between_new.rotation, between_new.translation))


class ScanPoses:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def cell(self, posed: PosedFaces, names: tuple[str, str]) -> str:
        """For a row that gives the pair these `names`. Empty if there is no pose, or one of the scans was erased."""
        origin_a = self._origins.get(posed.a)
        origin_b = self._origins.get(posed.b)
        if origin_a is None or origin_b is None or np.isnan(posed.rotation):
            return ""
        posed = as_photographed(self._inventory, posed)
        faces = (fragment_name(posed.a), fragment_name(posed.b))
        translation = posed.translation + origin_a - posed.rotation * origin_b
        return ScanPose(posed.rotation, translation, faces if faces != names else None).as_cell()

    def between_masks(self, a: int, b: int, pose: ScanPose) -> PosedFaces:
        """`a` and `b` are the fragments on whose scans the pose was given, which may have been superseded since."""
        origin_a = self._origins.get(a)
        origin_b = self._origins.get(b)
        if origin_a is None or origin_b is None:
            raise VerdictError("its pose is on a scan that has been erased")
        translation = pose.translation - origin_a + pose.rotation * origin_b
        return on_stand_ins(self._inventory, PosedFaces(a, b, pose.rotation, translation))

    @cached_property
    def _origins(self) -> dict[int, complex]:
        """Where each stored fragment's mask begins in its scan."""
        fragments = self._inventory.batches.fragments[::-1]  # so that the first of several copies counts
        return dict(zip(fragments["id"].tolist(), fragments["origin"].tolist(), strict=True))
