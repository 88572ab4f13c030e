"""The fracture face of a slab: the ribbon of Brown et al., as offsets from the contour 4 mm below the front."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from archive_restore.geometry.curves import as_xy, inward_normals

PX_PER_MM = 3  # of the picture of a slab's front
ROWS_MM = np.arange(1.0, 25)  # the depth of each row below the front
CONTOUR_ROW = 3  # 4 mm down


@dataclass(frozen=True)
class Relief:
    contour: np.ndarray  # (n,), in the pixels of the front's picture
    offsets_px: np.ndarray  # (n, rows): how far out from the contour the face stands; NaN below the slab's back

    def mirrored(self, width_px: int) -> Relief:
        """For the front's picture with left and right swapped."""
        return Relief(width_px - 1 - self.contour[::-1].conj(), self.offsets_px[::-1])

    def along(self, outline: np.ndarray, zoom: float) -> np.ndarray:
        """(points, rows): the offsets from an outline at the working scale, in its pixels."""
        from scipy.spatial import cKDTree  # slow to import, and pictures have no relief

        contour = self.contour * zoom
        _, nearest = cKDTree(as_xy(contour)).query(as_xy(outline))
        inside_contour_px = ((outline - contour[nearest]) * inward_normals(outline, 2).conj()).real
        return (self.offsets_px[nearest] * zoom + inside_contour_px[:, None]).astype(np.float32)


@dataclass(frozen=True)
class Slab:
    frame: np.ndarray  # (4, 4): the file's coordinates -> millimetres right, down and into the front's picture
    relief: Relief
    thickness_mm: float
