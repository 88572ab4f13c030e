"""The scene for a question: two pieces in a proposed pose, close up, pulled apart, or among their assemblies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.export.canvas import Canvas
from archive_restore.geometry.curves import unit
from archive_restore.geometry.poses import IDENTITY, Pose, compose, invert
from archive_restore.review.seam_lines import as_points, seam_runs, typical_side_px
from archive_restore.review.tiles import Scene, Scenes, canvas_scene
from archive_restore.review.view import GoneError, Json, View

APART = 0.16  # of a piece's side: enough to show both edges

SeamKind = Literal["close", "apart", "context"]


class Proposal(NamedTuple):
    pose: Pose  # from b's mask to a's
    place: complex  # a point of their seam, on b's mask


@dataclass(frozen=True)
class _Arrangement:
    """The members that a scene shows, and their poses on a canvas at the resolution of the finest."""

    members: np.ndarray
    moves_with_b: np.ndarray
    rotations: np.ndarray
    translations: np.ndarray

    def place_of(self, member: int) -> int:
        return self.members.tolist().index(member)


def describe_seam_scene(scenes: Scenes, view: View, a: int, b: int, proposal: Proposal | None, kind: SeamKind) -> Json:
    """Without a proposal, the two are shown as they lie."""
    if not proposal and not view.are_together(a, b):
        raise GoneError("this candidate has no pose: it is from an earlier release, and `run` will find it again")
    shown = _arrange(view, a, b, proposal, kind)
    dpi = view.fragments.dpi(shown.members)
    ids = view.fragments.ids
    key = digest(kind, ids[[a, b]], ids[shown.members], shown.rotations, shown.translations, repr((proposal, dpi)))
    return scenes.describe(key, lambda: _seam_scene(view, shown, a, b, proposal, kind, dpi))


def _arrange(view: View, a: int, b: int, proposal: Proposal | None, kind: SeamKind) -> _Arrangement:
    fixed, moving = _fixed_and_moving(view, a, b, kind)
    members = np.concatenate([fixed, moving])
    moves = np.arange(len(members)) >= len(fixed)
    placed = view.fragments.placed[members]
    rotations, translations = _in_assembly(placed)
    motion = _motion_of_b(view, a, b, proposal.pose) if proposal else IDENTITY
    rotations[moves], translations[moves] = compose(motion, (rotations[moves], translations[moves]))
    finest = placed["scale"].min()
    return _Arrangement(members, moves, rotations / finest, translations / finest)


def _fixed_and_moving(view: View, a: int, b: int, kind: SeamKind) -> tuple[np.ndarray, np.ndarray]:
    """The members that stay with `a`, and those that move with `b`."""
    if kind != "context":
        return np.array([a]), np.array([b])
    with_a = view.members_with(a)
    if view.are_together(a, b):
        return with_a[with_a != b], np.array([b])
    return with_a, view.members_with(b)


def _in_assembly(placed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For one placement or several, the pose from its mask to its assembly's reference pixels."""
    return placed["rotation"] * placed["scale"], placed["translation"]


def _motion_of_b(view: View, a: int, b: int, b_on_a: Pose) -> Pose:
    """From b's assembly to a's."""
    placed = view.fragments.placed
    b_to_its_mask = invert(_in_assembly(placed[b]))
    return compose(_in_assembly(placed[a]), compose(b_on_a, b_to_its_mask))


def _seam_scene(
    view: View, shown: _Arrangement, a: int, b: int, proposal: Proposal | None, kind: SeamKind, dpi: float
) -> Scene:
    drawer = view.result.assemblies.holding(a).drawer
    reader = view.result.inventory.reader()
    numbers = view.fragments.numbers[shown.members]
    canvas = Canvas(reader, numbers, shown.rotations, shown.translations, drawer)
    place_a = shown.place_of(a)
    place_b = shown.place_of(b)
    outline_a = canvas.outlines[place_a]
    outline_b = canvas.outlines[place_b]

    seam = np.concatenate(seam_runs(outline_a, outline_b))
    aim = seam.mean()
    if proposal:
        aim = shown.rotations[place_b] * proposal.place + shown.translations[place_b] + canvas.offset
    focus = seam[np.abs(seam - aim).argmin()]
    side_px = typical_side_px(outline_b)
    span_px = drawer.close_up_px(np.abs(seam - focus).max(), side_px)

    if kind == "apart":
        direction = complex(unit(np.array(outline_b.mean() - outline_a.mean())))
        steps = np.where(shown.moves_with_b, drawer.parting(direction) * APART * side_px, 0)
        parted = Canvas(reader, numbers, shown.rotations, shown.translations, drawer, steps)
        focus += (parted.translations - canvas.translations).mean()
        canvas = parted
    outlines = [as_points(canvas.outlines[place]) for place in (place_a, place_b)]
    return canvas_scene(canvas, dpi, {"focus": focus, "span": span_px, "outlines": outlines})
