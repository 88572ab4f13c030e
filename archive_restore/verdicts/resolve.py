"""Takes verdicts in, from a table or the review page: which fragments each is about, and in which pose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from archive_restore.archive.verdict_log import Answer, Pair
from archive_restore.errors import CatalogueError, VerdictError
from archive_restore.matching.constraints import has_pose
from archive_restore.readers.verdict_table import VerdictRow
from archive_restore.results.joins import among
from archive_restore.results.pair_poses import PairPoses
from archive_restore.results.stored_result import LAYOUT, last_joins
from archive_restore.verdicts.fragment_names import FragmentNames
from archive_restore.verdicts.scan_poses import ScanPoses

if TYPE_CHECKING:
    from archive_restore.geometry.poses import Pose

PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class GivenVerdict:
    a: int  # the ids of two fragments; of a two-sided piece, either side
    b: int
    verdict: Answer
    who: str = ""
    pose: Pose | None = None  # b's mask -> a's mask
    where: str = ""  # how to name it in a message
    any_pose: bool = False  # it has no pose, and takes none from the result
    pose_from: Literal["reviewer", "join", "candidate"] = "reviewer"


def refuse(problems: Sequence[str]) -> None:
    if not problems:
        return
    lines = list(problems[:PROBLEMS_SHOWN])
    if len(problems) > PROBLEMS_SHOWN:
        lines.append(f"and {len(problems) - PROBLEMS_SHOWN:,} more")
    raise VerdictError("\n".join([*lines, "Nothing was stored."]))


def _wants_a_pose(given: GivenVerdict) -> bool:
    return given.verdict in ("right", "wrong") and not given.pose and not given.any_pose


def with_poses_shown(names: FragmentNames, given: Sequence[GivenVerdict]) -> list[GivenVerdict]:
    """A `right` or `wrong` that names no pose is about the one that the result has for its pair, if it has any."""
    archive = names.inventory.archive
    named = np.array([end for row in given if _wants_a_pose(row) for end in (row.a, row.b)], np.uint64)
    if LAYOUT not in archive.entries or not len(named):
        return list(given)
    both_sides = np.union1d(named, names.placed["reverse_side"][np.isin(names.placed["id"], named)])
    poses = PairPoses(names.inventory, names.placed)
    joins = among(among(last_joins(archive).touching(both_sides), both_sides).rows, poses.ids)
    shown = poses.as_shown(*joins)
    row_of: dict[Pair, int] = {}
    for row in np.flatnonzero(has_pose(shown)).tolist():
        row_of.setdefault(names.pair(*joins.rows[["a", "b"]][row].item()), row)  # the surest comes first

    def with_pose(verdict: GivenVerdict) -> GivenVerdict:
        row = row_of.get(names.pair(verdict.a, verdict.b))
        if row is None or not _wants_a_pose(verdict):
            return verdict
        a, b, used = joins.rows[["a", "b", "used"]][row].item()
        pose = shown[["rotation", "translation"]][row].item()
        return replace(verdict, a=a, b=b, pose=pose, pose_from="join" if used else "candidate")

    return [with_pose(verdict) for verdict in given]


def _resolve_row(names: FragmentNames, scan_poses: ScanPoses, row: VerdictRow) -> GivenVerdict:
    where = f"{row.where} ({row.a}, {row.b})"
    given = GivenVerdict(names.find(row.a), names.find(row.b), row.verdict, row.who, None, where, row.any_pose)
    if not row.pose:
        return given
    face_a, face_b = map(names.find_as_scanned, row.pose.faces or (row.a, row.b))
    posed = scan_poses.between_masks(face_a, face_b, row.pose)
    if names.pair(posed.a, posed.b) != names.pair(given.a, given.b):
        raise VerdictError("its pose is that of another pair")
    return replace(given, a=posed.a, b=posed.b, pose=(posed.rotation, posed.translation))


def resolve_rows(names: FragmentNames, rows: Sequence[VerdictRow]) -> list[GivenVerdict]:
    """Any name that is unknown or ambiguous refuses them all."""
    scan_poses = ScanPoses(names.inventory)
    given = []
    problems = []
    for row in rows:
        try:
            given.append(_resolve_row(names, scan_poses, row))
        except (VerdictError, CatalogueError) as error:
            problems.append(f"{row.where}: {error}")
    refuse(problems)
    return given
