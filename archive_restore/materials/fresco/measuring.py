"""A simulated fracture face as ingest would measure it from a scan, at a small part of the cost of scanning it.

An exact face holds fine detail that no scan shows. Networks that learn from it rely on that, and then miss real joins.
"""

from __future__ import annotations

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from archive_restore.geometry.curves import inward_normals
from archive_restore.geometry.relief import CONTOUR_ROW, ROWS_MM, Relief

# These were set by comparing exact faces with what `find_slab` makes of their point clouds.
BLUR_MM = 0.7
GRAIN_MM = 2.2  # the width of one bump of noise
NOISE_MM = (0.02, 0.09)  # from a dense scan to a sparse one
NOISE_PER_SLOPE = 2.5  # a steep face is measured worse, since the points do not lie on its rows
BACK_NOISE_MM = 0.4  # in the last rows, which take in some points of the back
BACK_REACH_MM = 1.5
LAST_ROW_SHORT_MM = 0.7  # the deepest points lie this far above the back on average,
SEEN_PAST_BACK_MM = 1.0  # and still fill the rows this far below it
TILT_RADIANS = 0.008  # the spread of the error in the plane of the front


def face_noise(rng: np.random.Generator, points: int, px_per_mm: float, size_mm: float) -> np.ndarray:
    """(points, rows) of about unit spread, in bumps of this size. The points lie a pixel apart."""
    cells = (int(points / px_per_mm / size_mm) + 2, int(len(ROWS_MM) / size_mm) + 2)
    return cv2.resize(rng.standard_normal(cells), (len(ROWS_MM), points), interpolation=cv2.INTER_CUBIC)


def _ending_at_back(offsets_mm: np.ndarray, thickness_mm: np.ndarray) -> np.ndarray:
    """The rows below the back repeat the last one above it."""
    last_rows = np.rint(thickness_mm - LAST_ROW_SHORT_MM - ROWS_MM[0]).astype(int)
    return np.take_along_axis(offsets_mm, np.minimum(np.arange(len(ROWS_MM)), last_rows[:, None]), axis=1)


def _tilt_mm(rng: np.random.Generator, contour: np.ndarray) -> np.ndarray:
    """(points, rows): under a tilted front, the faces on one side seem to lean out and those on the other in."""
    tilt = complex(*rng.normal(0, TILT_RADIANS, 2))
    return np.outer((tilt * inward_normals(contour, 3).conj()).real, ROWS_MM)


def measured(rng: np.random.Generator, exact: Relief, thickness_mm: np.ndarray, px_per_mm: float) -> Relief:
    """`exact` has every row, as if the slab had no back. `thickness_mm` is given at each point of the contour."""
    points = len(exact.contour)
    offsets_mm = _ending_at_back(exact.offsets_px / px_per_mm, thickness_mm)
    offsets_mm = gaussian_filter(offsets_mm, (BLUR_MM * px_per_mm, BLUR_MM), mode=("wrap", "nearest"))

    below_back_mm = ROWS_MM - thickness_mm[:, None]
    slopes = np.abs(np.gradient(offsets_mm, axis=1))
    spread_mm = rng.uniform(*NOISE_MM) * (1 + NOISE_PER_SLOPE * slopes)
    spread_mm += BACK_NOISE_MM * np.exp(np.minimum(below_back_mm, 0) / BACK_REACH_MM)
    offsets_mm += spread_mm * face_noise(rng, points, px_per_mm, GRAIN_MM) + _tilt_mm(rng, exact.contour)

    is_seen = below_back_mm < SEEN_PAST_BACK_MM + BACK_NOISE_MM * face_noise(rng, points, px_per_mm, GRAIN_MM)
    offsets_px = (offsets_mm - offsets_mm[:, CONTOUR_ROW, None]) * px_per_mm
    return Relief(exact.contour, np.where(is_seen, offsets_px, np.nan))
