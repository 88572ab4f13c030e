"""The maps in `placements.csv`, from the pixels of a scan to those of an assembly's picture."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from archive_restore.geometry.perspective import Straightening, homography_of
from archive_restore.results.repeats import Mapped

HOMOGRAPHY_COLUMNS = ("h00", "h01", "h02", "h10", "h11", "h12", "h20", "h21")  # h22 is 1
_NO_PERSPECTIVE = dict.fromkeys(HOMOGRAPHY_COLUMNS, math.nan)


class ScanOnCanvas(NamedTuple):
    rotation: complex  # with the translation: the pose, or the nearest to the homography round this fragment
    translation: complex
    homography: dict[str, Any]  # by column; missing where the pose is exact


def scan_on_canvas(
    origin: complex, stand_in: Mapped, straightening: Straightening | None, pose: Mapped
) -> ScanOnCanvas:
    """For a fragment whose mask begins at `origin`. The `straightening` and the `pose` are those of its stand-in."""
    shifted = stand_in._replace(translation=stand_in.translation + straightening.shift) if straightening else stand_in
    _, rotation, translation = pose.after(shifted)
    nearest = ScanOnCanvas(rotation, translation - rotation * origin, _NO_PERSPECTIVE)
    if not straightening:
        return nearest
    onto_stand_in = homography_of(stand_in.rotation, stand_in.translation - stand_in.rotation * origin)
    matrix = homography_of(pose.rotation, pose.translation) @ straightening.matrix @ onto_stand_in
    entries = (matrix / matrix[2, 2]).ravel().tolist()
    return nearest._replace(homography=dict(zip(HOMOGRAPHY_COLUMNS, entries[:-1], strict=True)))
