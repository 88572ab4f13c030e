"""All that a 3D scan shows: the fronts of its pieces side by side in one picture, and what was left out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.errors import ScanError
from archive_restore.geometry.relief import PX_PER_MM, Slab
from archive_restore.readers.meshes import Solid, surface_points
from archive_restore.segmentation.detections import Box, Cutout, Detections, Note, check_count
from archive_restore.segmentation.plate_previews import draw_preview
from archive_restore.segmentation.slab_pieces import find_pieces_in
from archive_restore.segmentation.slabs import find_slab

CRUMB_SHARE = 0.04  # a piece whose front is this much smaller than the largest is a crumb,
PIECE_MM2 = 200  # unless it is this large
MOST_THICKNESS_PER_WIDTH = 3  # a thing that is deeper is a stand, or a tray's rim seen from the side
LEAST_COVERED_SHARE = 0.5  # of its outline; a thing that covers less is a rim seen from above
COVER_CELL_MM = 3
GAP_PX = 12  # between the fronts


class Sheet(NamedTuple):
    picture: np.ndarray  # RGBA
    found: Detections
    slabs: list[Slab]  # one for each cutout; their frames start from the file's own units


class _Front(NamedTuple):
    picture: np.ndarray
    slab: Slab
    covered_mm2: float  # by any of its surface, as seen from the front

    @property
    def area_mm2(self) -> float:
        return cv2.countNonZero(self.picture[..., 3]) / PX_PER_MM**2


def find_sheet(solid: Solid, mm: float) -> Sheet:
    """`mm` is the length of the file's unit."""
    pieces = find_pieces_in(solid, mm)
    check_count(len(pieces.solids))
    fronts, left_out = _find_fronts(pieces.solids, mm)
    sheet = _lay_out(fronts, mm)
    if pieces.had_table:
        left_out.append("a table or other support")
    if pieces.had_specks:
        left_out.append("loose specks")
    for what, count in Counter(left_out).items():
        sheet.found.note_whole(what if count == 1 else f"{what} ({count} times)", sheet.picture)
    height, width = sheet.picture.shape[:2]
    sheet.found.notes += [Note(doubt, Box(0, 0, width, height), set_aside=False) for doubt in solid.doubts]
    if len(fronts) > 1:
        sheet.found.preview = draw_preview(sheet.picture, 1, sheet.found)
    return sheet


def _find_fronts(solids: Sequence[Solid], mm: float) -> tuple[list[_Front], list[str]]:
    """Those of the slabs, and what each of the other things is. If none is a slab, the largest gives the cause."""
    fronts = []
    refusals = []
    for solid in solids:
        try:
            fronts.append(_front_of(solid, mm))
        except ScanError as refusal:
            refusals.append(refusal)
    if not fronts:
        raise refusals[0]
    left_out = [f"a separate part that is no slab: {refusal}" for refusal in refusals]
    slabs = [front for front in fronts if not _is_stand_or_rim(front)] or fronts
    left_out += ["a stand, or the rim of a tray"] * (len(fronts) - len(slabs))
    least_mm2 = min(CRUMB_SHARE * max(front.area_mm2 for front in slabs), PIECE_MM2)
    kept = [front for front in slabs if front.area_mm2 >= least_mm2]
    return kept, left_out + ["a crumb"] * (len(slabs) - len(kept))


def _front_of(solid: Solid, mm: float) -> _Front:
    surface = surface_points(solid, mm)
    picture, slab = find_slab(*surface)
    cells = np.floor(surface.points_mm @ slab.frame[:2, :3].T / COVER_CELL_MM) @ np.array([1, 1j])
    return _Front(picture, slab, len(np.unique(cells)) * COVER_CELL_MM**2)


def _is_stand_or_rim(front: _Front) -> bool:
    width_mm = min(front.picture.shape[:2]) / PX_PER_MM
    is_hollow = front.covered_mm2 < LEAST_COVERED_SHARE * front.area_mm2
    return is_hollow or front.slab.thickness_mm > MOST_THICKNESS_PER_WIDTH * width_mm


def _lay_out(fronts: Sequence[_Front], mm: float) -> Sheet:
    boxes = _in_rows([front.picture for front in fronts])
    height = max(box.top + box.height for box in boxes)
    width = max(box.left + box.width for box in boxes)
    sheet = Sheet(np.zeros((height, width, 4), np.uint8), Detections(), [])
    for front, box in zip(fronts, boxes, strict=True):
        box.within(sheet.picture)[:] = front.picture
        alpha = cv2.extractChannel(front.picture, 3)
        filled = Box(*cv2.boundingRect(alpha))
        sheet.found.cutouts.append(Cutout(filled.within(alpha).copy(), box.left + filled.left, box.top + filled.top))
        sheet.slabs.append(_moved(front.slab, box, mm))
    return sheet


def _in_rows(pictures: Sequence[np.ndarray]) -> list[Box]:
    """As many to a row as there are rows."""
    per_row = math.ceil(math.sqrt(len(pictures)))
    boxes: list[Box] = []
    for first in range(0, len(pictures), per_row):
        top = max((box.top + box.height + GAP_PX for box in boxes), default=0)
        left = 0
        for picture in pictures[first : first + per_row]:
            height, width = picture.shape[:2]
            boxes.append(Box(left, top, width, height))
            left += width + GAP_PX
    return boxes


def _moved(slab: Slab, box: Box, mm: float) -> Slab:
    frame = slab.frame @ np.diag([mm, mm, mm, 1])
    frame[:2, 3] += np.array([box.left, box.top]) / PX_PER_MM
    relief = replace(slab.relief, contour=slab.relief.contour + complex(box.left, box.top))
    return replace(slab, frame=frame, relief=relief)
