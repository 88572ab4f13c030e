"""From the points of a 3D scan to a slab: its front plane and picture, its contour 4 mm down, and its ribbon.

A point's place is where it lies in the plane of the front, and its depth how far below that. Both are in millimetres.
"""

from __future__ import annotations

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import cKDTree

from archive_restore.errors import ScanError
from archive_restore.geometry.curves import as_xy, inward_normals, resampled, signed_area, smoothed
from archive_restore.geometry.relief import CONTOUR_ROW, PX_PER_MM, ROWS_MM, Relief, Slab
from archive_restore.segmentation.morphology import as_complex, disc
from archive_restore.segmentation.slab_fronts import THINNEST_MM, Face, find_front
from archive_restore.segmentation.slab_pictures import believable_colours, draw_front

STEP_MM = 0.5  # along the contour
CONTOUR_DEPTH_MM = ROWS_MM[CONTOUR_ROW]
THICKNESS_PERCENTILE = 97  # of the depths, which leaves out stray points
PAINT_DEPTH_MM = 2  # points less deep give the picture its colours
SIDE_DEPTH_MM = 0.4  # points deeper may be of the fracture face
RIM_REACH_MM = 3  # above and below the contour: the points that give its first fit
FACE_REACH_MM = 12.0  # how far a fracture face may lean in or out
STEEP = 0.85  # a fracture face's normal is less vertical than this
NORMAL_NEIGHBOURS = 12  # that give a point of a cloud its normal

SILHOUETTE_MARGIN_MM = 8
SILHOUETTE_GAP_MM = 3  # the radius of the gaps between points that are closed
SILHOUETTE_SMOOTHING = 2.5  # in points of the curve, like the next
CONTOUR_SMOOTHING = 3.0
NORMAL_REACH = 3  # points to either side

CELLS_PER_MM = 2  # of the grid in which depths are gathered; along the contour, each point has a cell
FINE_SIGMA = 1.1  # cells
COARSE_SIGMA = 3.2
COARSE_WEIGHT = 0.08  # so it tells only where the points are sparse
SEEN_SHARE = 0.3  # of the density of points at the contour; with less, the slab's back has been passed


def find_slab(points: np.ndarray, colours: np.ndarray, normals: np.ndarray | None) -> tuple[np.ndarray, Slab]:
    """The front's RGBA picture, cut out along the contour, and the rest of what is known of the slab."""
    front = find_front(points)
    places, depths = front.local(points)
    thickness_mm = float(np.percentile(depths, THICKNESS_PERCENTILE))
    if thickness_mm < THINNEST_MM:
        raise ScanError(f"it is {thickness_mm:.1f} mm thick, too thin for a contour 4 mm down: check its units")

    silhouette = _silhouette(places[depths < THINNEST_MM])
    sides = np.flatnonzero(depths > SIDE_DEPTH_MM)
    if normals is None:
        sides = sides[_are_near(places[sides], silhouette)]  # normals are dear to estimate
    side_normals = _estimate_normals(points, sides) if normals is None else normals[sides]
    sides = sides[np.abs(side_normals @ front.inward) < STEEP]
    if len(sides) < len(silhouette) / 2:
        raise ScanError("it shows a front but no broken sides")
    contour, offsets_mm = _trace_fracture(silhouette, places[sides], depths[sides])

    corner = complex(contour.real.min(), contour.imag.min()) - 1 - 1j  # of the picture, with a millimetre to spare
    contour_px = (contour - corner) * PX_PER_MM
    painted = depths < PAINT_DEPTH_MM
    paint = believable_colours(places[painted], colours[painted])
    picture = draw_front((places[painted] - corner) * PX_PER_MM, paint, contour_px)
    return picture, Slab(_frame(front, corner), Relief(contour_px, offsets_mm * PX_PER_MM), thickness_mm)


def _frame(front: Face, corner: complex) -> np.ndarray:
    """(4, 4): from the scan's millimetres to those right of, below and behind the picture's corner."""
    frame = np.eye(4)
    frame[:3, :3] = front.axes
    frame[:3, 3] = -front.axes @ front.origin - [corner.real, corner.imag, 0]
    return frame


def _silhouette(places: np.ndarray) -> np.ndarray:
    """A smooth curve round the places, traced on a mask of one pixel to the millimetre."""
    corner = complex(places.real.min() - SILHOUETTE_MARGIN_MM, places.imag.min() - SILHOUETTE_MARGIN_MM)
    x, y = np.rint(as_xy(places - corner)).astype(int).T
    mask = np.zeros((y.max() + SILHOUETTE_MARGIN_MM + 1, x.max() + SILHOUETTE_MARGIN_MM + 1), np.uint8)
    mask[y, x] = 255
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, disc(SILHOUETTE_GAP_MM))
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    curve = as_complex(max(outlines, key=cv2.contourArea)) + corner
    if signed_area(curve) <= 0:
        curve = curve[::-1]
    return resampled(smoothed(curve, SILHOUETTE_SMOOTHING), STEP_MM)


def _are_near(places: np.ndarray, curve: np.ndarray) -> np.ndarray:
    distances_mm, _ = cKDTree(as_xy(curve[::4])).query(as_xy(places))
    return distances_mm < FACE_REACH_MM


def _estimate_normals(points: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """At the chosen points of a cloud: the direction in which their neighbours spread least."""
    _, neighbours = cKDTree(points).query(points[chosen], NORMAL_NEIGHBOURS)
    around = points[neighbours]
    around -= around.mean(1, keepdims=True)
    scatter = np.einsum("pki,pkj->pij", around, around)
    return np.linalg.eigh(scatter).eigenvectors[..., 0]


def _trace_fracture(silhouette: np.ndarray, places: np.ndarray, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the points of the fracture face: the contour, and (points, rows) how far the face stands out from it."""
    rim = np.abs(depths - CONTOUR_DEPTH_MM) < RIM_REACH_MM
    rough = _onto_face(silhouette, _face_offsets(silhouette, places[rim], depths[rim]))
    smooth = resampled(smoothed(rough, CONTOUR_SMOOTHING), STEP_MM)
    offsets_mm = _face_offsets(smooth, places, depths)
    return _onto_face(smooth, offsets_mm), offsets_mm - offsets_mm[:, CONTOUR_ROW, None]


def _onto_face(curve: np.ndarray, offsets_mm: np.ndarray) -> np.ndarray:
    return curve - inward_normals(curve, NORMAL_REACH) * offsets_mm[:, CONTOUR_ROW]


def _face_offsets(curve: np.ndarray, places: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """(points, rows): how far the fracture face stands out from a curve; NaN where no point is near."""
    counts, sums = _gather_offsets(curve, places, depths)
    coarse_counts = _blur_to_rows(counts, COARSE_SIGMA)
    blended_counts = _blur_to_rows(counts, FINE_SIGMA) + COARSE_WEIGHT * coarse_counts
    blended_sums = _blur_to_rows(sums, FINE_SIGMA) + COARSE_WEIGHT * _blur_to_rows(sums, COARSE_SIGMA)
    is_seen = coarse_counts > SEEN_SHARE * np.median(coarse_counts[:, CONTOUR_ROW])
    is_seen[:, : CONTOUR_ROW + 1] = True  # every slab reaches its contour
    return np.where(is_seen, blended_sums / (blended_counts + 1e-9), np.nan)


def _gather_offsets(curve: np.ndarray, places: np.ndarray, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point of the curve and each cell of depth: how many places are nearest, and their summed offsets."""
    _, nearest = cKDTree(as_xy(curve)).query(as_xy(places))
    inward = inward_normals(curve, NORMAL_REACH)[nearest]
    offsets_mm = -((places - curve[nearest]) * inward.conj()).real
    depth_cells = np.rint(CELLS_PER_MM * depths).astype(int)
    cell_count = CELLS_PER_MM * (len(ROWS_MM) + 2)  # a little past the last row, for the blur
    kept = (depth_cells >= 0) & (depth_cells < cell_count) & (np.abs(offsets_mm) < FACE_REACH_MM)
    cells = (nearest * cell_count + depth_cells)[kept]
    counts = np.bincount(cells, minlength=len(curve) * cell_count).astype(float)
    sums = np.bincount(cells, offsets_mm[kept], len(curve) * cell_count).astype(float)
    return counts.reshape(len(curve), cell_count), sums.reshape(len(curve), cell_count)


def _blur_to_rows(grid: np.ndarray, sigma: float) -> np.ndarray:
    """Blurs round the curve and down the face, and keeps the cells at the depths of the ribbon's rows."""
    blurred = gaussian_filter(grid, sigma, mode=("wrap", "constant"))
    return blurred[:, CELLS_PER_MM : CELLS_PER_MM * len(ROWS_MM) + 1 : CELLS_PER_MM]
