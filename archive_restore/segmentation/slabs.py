"""From the points of a 3D scan to a slab: its front plane and picture, its contour 4 mm down, and its ribbon."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import cKDTree

from archive_restore.errors import ScanError
from archive_restore.geometry.curves import as_xy, inward_normals, resampled, signed_area, smoothed
from archive_restore.geometry.raster import cover_polygon
from archive_restore.geometry.relief import CONTOUR_ROW, ROWS_MM, Relief, Slab
from archive_restore.readers.meshes import PLASTER

PX_PER_MM = 3
STEP_MM = 0.5  # along the contour
FLAT_MM = 1.0  # points this near a plane lie on it
LEAST_FRONT_SHARE = 0.08  # of the whole surface
THINNEST_MM = 4.5
FACE_REACH_MM = 12.0  # how far a fracture face may lean in or out
NOISE_LEVELS = 25
STEEP = 0.85  # a fracture face's normal is less vertical than this


@dataclass(frozen=True)
class _Face:
    axes: np.ndarray  # (3, 3): right, down, and into the slab
    origin: np.ndarray
    bow: np.ndarray  # the quadric that the face follows, since no wall is quite flat
    roughness_mm: float

    def local(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's place in the plane, and its depth below the face."""
        x, y, z = ((points - self.origin) @ self.axes.T).T
        return x + 1j * y, z - _quadric(x, y) @ self.bow


def _quadric(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], 1)


def _fit_face(points: np.ndarray, inward: np.ndarray) -> _Face:
    """The face that looks away from `inward`. Its roughness is judged on the flatter half of that side of the slab."""
    heights = points @ inward
    low, high = np.percentile(heights, [2, 98])
    side = points[heights < low + 0.35 * (high - low)]
    on, bow, misses = np.ones(len(side), bool), np.zeros(6), np.zeros(len(side))
    for tolerance in (3, 2, 1.2, 0.8, 0.5, 0.5):
        origin = side[on].mean(0)
        axes = np.linalg.svd(side[on] - origin, full_matrices=False)[2]
        axes[2] *= np.sign(axes[2] @ inward) or 1
        axes[1] = np.cross(axes[2], axes[0])
        x, y, z = ((side - origin) @ axes.T).T
        stiffness = np.diag([0, 0, 0, 1, 1, 1]) * on.sum() * (1e7 if tolerance > 1.5 else 1e3)
        terms = _quadric(x, y)
        bow = np.linalg.solve(terms[on].T @ terms[on] + stiffness + 1e-9 * np.eye(6), terms[on].T @ z[on])
        misses = np.abs(z - terms @ bow)
        on = misses <= max(tolerance, np.percentile(misses, 25))
    return _Face(axes, origin, bow, float(np.percentile(misses, 45)))


def _front(points: np.ndarray) -> _Face:
    """The plane with the most points gives the slab's lie. Of its two faces, the painted one is the smoother."""
    rng = np.random.default_rng(0)
    sample = points[rng.permutation(len(points))[:6000]]
    corners = sample[rng.integers(len(sample), size=(400, 3))]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    near = np.abs(sample[:1500] @ normals.T - (corners[:, 0] * normals).sum(1)) < FLAT_MM
    shares = near.mean(0) * np.linalg.norm(normals, axis=1).round()
    if len(sample) < 500 or shares.max() < LEAST_FRONT_SHARE:
        raise ScanError("it has no flat face, or too few points to show one")
    on = sample[:1500][near[:, shares.argmax()]]
    normal = np.linalg.svd(on - on.mean(0), full_matrices=False)[2][2]
    return min((_fit_face(sample, way * normal) for way in (1, -1)), key=lambda face: face.roughness_mm)


def _silhouette(places: np.ndarray) -> np.ndarray:
    """A smooth curve round points in a plane, in millimetres."""
    corner = complex(places.real.min(), places.imag.min()) - 8 - 8j
    x, y = np.rint(as_xy(places - corner)).astype(int).T
    mask = np.zeros((y.max() + 9, x.max() + 9), np.uint8)
    mask[y, x] = 255
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    pixels = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)
    curve = pixels[:, 0] @ np.array([1, 1j]) + corner
    return resampled(smoothed(curve if signed_area(curve) > 0 else curve[::-1], 2.5), STEP_MM)


def _steep(points: np.ndarray, chosen: np.ndarray, down: np.ndarray) -> np.ndarray:
    """For a point cloud: whether the surface at the chosen points stands across the front."""
    around = points[cKDTree(points).query(points[chosen], 12)[1]]
    around -= around.mean(1, keepdims=True)
    return np.abs(np.linalg.eigh(np.einsum("pki,pkj->pij", around, around))[1][..., 0] @ down) < STEEP


def _ribbon(curve: np.ndarray, places: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """(points, rows): how far the fracture face stands out from a curve; NaN where no point is near."""
    nearest = cKDTree(as_xy(curve)).query(as_xy(places))[1]
    out = -((places - curve[nearest]) * inward_normals(curve, 3)[nearest].conj()).real
    rows, shape = np.rint(2 * depths).astype(int), (len(curve), 2 * len(ROWS_MM) + 4)  # in half millimetres
    cells = (nearest * shape[1] + rows)[kept := (rows >= 0) & (rows < shape[1]) & (np.abs(out) < FACE_REACH_MM)]
    grids = np.stack([np.bincount(cells, w, shape[0] * shape[1]).reshape(shape) for w in (out[kept] ** 0, out[kept])])
    fine, coarse = (
        gaussian_filter(grids, (0, sigma, sigma), mode=("wrap", "wrap", "constant")) for sigma in (1.1, 3.2)
    )
    counts, sums = (fine + 0.08 * coarse)[:, :, 2 : 2 * len(ROWS_MM) + 1 : 2]
    seen = coarse[0, :, 2 : 2 * len(ROWS_MM) + 1 : 2]
    enough = seen > 0.3 * np.median(seen[:, CONTOUR_ROW])
    return np.where(enough | (ROWS_MM[CONTOUR_ROW] >= ROWS_MM), sums / (counts + 1e-9), np.nan)


def _paint(places: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Some programs write black, or whatever was in memory, where a scan has no colour: then it is bare plaster."""
    some = slice(None, None, len(places) // 500 + 1)
    near = cKDTree(as_xy(places)).query(as_xy(places[some]), 2)[1][:, 1]
    beside, anywhere = (
        np.abs(colours[some].astype(float) - colours[other]).mean() for other in (near, np.roll(near, len(near) // 2))
    )
    unknown = np.percentile(colours.max(1), 90) == 0 or beside > max(0.8 * anywhere, NOISE_LEVELS)
    return np.tile(PLASTER, (len(colours), 1)) if unknown else colours


def _picture(places_px: np.ndarray, colours: np.ndarray, contour_px: np.ndarray) -> np.ndarray:
    height, width = (int(side.max()) + 3 for side in (contour_px.imag, contour_px.real))
    x, y = np.clip(np.rint(as_xy(places_px)).astype(int), 0, (width - 1, height - 1)).T
    weights = [*colours.T.astype(float), None]
    sums = np.dstack([np.bincount(y * width + x, w, height * width).reshape(height, width) for w in weights])
    sums = sums.astype(np.float32)
    blurred = sum(cv2.GaussianBlur(sums, (0, 0), sigma) * share for sigma, share in ((0.8, 1), (2, 0.02), (6, 1e-4)))
    blurred += 1e-12 * sums.sum((0, 1))
    rgba = np.clip(blurred / blurred[..., 3:] + 0.5, 0, 255).astype(np.uint8)
    rgba[..., 3] = cover_polygon(np.stack([np.roll(contour_px, 1), contour_px], 1), height, width)
    return cv2.copyTo(rgba, rgba[..., 3].copy())


def find_slab(points: np.ndarray, colours: np.ndarray, normals: np.ndarray | None) -> tuple[np.ndarray, Slab]:
    """The front's RGBA picture, cut out along the contour, and the rest of what is known of the slab."""
    face = _front(points)
    places, depths = face.local(points)
    if (thickness_mm := float(np.percentile(depths, 97))) < THINNEST_MM:
        raise ScanError(f"it is {thickness_mm:.1f} mm thick, too thin for a contour 4 mm down: check its units")
    curve = _silhouette(places[depths < ROWS_MM[CONTOUR_ROW] + 0.5])
    sides = np.flatnonzero(depths > 0.4)
    if normals is None:
        sides = sides[cKDTree(as_xy(curve[::4])).query(as_xy(places[sides]))[0] < FACE_REACH_MM]
    sides = sides[
        _steep(points, sides, face.axes[2]) if normals is None else np.abs(normals[sides] @ face.axes[2]) < STEEP
    ]
    if len(sides) < len(curve) / 2:
        raise ScanError("it shows a front but no broken sides")
    rim = sides[np.abs(depths[sides] - ROWS_MM[CONTOUR_ROW]) < 3]
    curve = curve - inward_normals(curve, 3) * _ribbon(curve, places[rim], depths[rim])[:, CONTOUR_ROW]
    curve = resampled(smoothed(curve, 3.0), STEP_MM)
    offsets = _ribbon(curve, places[sides], depths[sides])
    contour = curve - inward_normals(curve, 3) * offsets[:, CONTOUR_ROW]
    corner, shown = complex(contour.real.min(), contour.imag.min()) - 1 - 1j, depths < 2
    contour_px = (contour - corner) * PX_PER_MM
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = face.axes, -face.axes @ face.origin - [corner.real, corner.imag, 0]
    relief = Relief(contour_px, (offsets - offsets[:, CONTOUR_ROW, None]) * PX_PER_MM)
    return _picture((places[shown] - corner) * PX_PER_MM, _paint(places[shown], colours[shown]), contour_px), Slab(
        frame, relief, thickness_mm
    )
