"""Evens out the light between photographed pieces, so that the two sides of each seam have one colour.

The log of each channel's gain is a quadratic over each photograph, and each piece may depart from that by a plane.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, hstack
from scipy.sparse.linalg import spsolve
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.poses import Pose

NO_PHOTOGRAPH = 0
SMALL_SIDE_PX = 100  # of a typical piece, in the small copies that are measured. The next three are in their pixels
DEPTH_PX = 3  # where a colour is taken: past the torn rim and its shadow
BLUR_PX = 1.0
ACROSS_PX = 10  # two colours that lie nearer than this are on the two sides of a seam
NEIGHBOURS = 32  # among which a colour's partner is sought; most are of its own piece
OPAQUE = 250
DARK_LEVELS = 3  # added before the log, which would make much of the noise in the dark

UNKNOWNS = 3  # of a piece, for each channel: the log of its gain, and its slopes in x and y over a side
# How hard each unknown is pulled to zero, where one pair of colours pulls with 1.
PHOTOGRAPH_PULLS = np.array([0.01, 0.02, 0.02, 0.05, 0.05, 0.05])  # on 1, x, y, xx, xy and yy
PIECE_PULLS = np.array([2, 4, 4])
FIXED_PULL = 1e9
# Pairs that differ by much more have ink or paint on one side only. There is one step of reweighting at each.
MISMATCH_SCALES = (0.5, 0.2, 0.1, 0.05, 0.03, 0.03)
MOST_MISMATCH_LEFT = 0.75  # of the typical mismatch: a gain that does no better is fitting the picture, not the light


class _Rim(NamedTuple):
    """Colours round a piece, just inside its edge."""

    pixels: np.ndarray  # where they lie in the piece
    log_colours: np.ndarray  # (n, 3)


def _rim(rgba: np.ndarray, zoom: float) -> _Rim:
    height, width = rgba.shape[:2]
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    small = cv2.resize(rgba, size, interpolation=cv2.INTER_AREA)
    solid = (small[..., 3] >= OPAQUE).view(np.uint8)
    ground = cv2.dilate(small, np.ones((3, 3), np.uint8))  # without the ink, which differs from side to side
    sums = cv2.GaussianBlur(cv2.copyTo(ground, solid).astype(np.float32), (0, 0), BLUR_PX)
    inner = cv2.erode(solid, np.ones((3, 3), np.uint8), iterations=DEPTH_PX, borderValue=0)
    rows, columns = np.nonzero(inner - cv2.erode(inner, np.ones((3, 3), np.uint8)))
    colours = 255 * sums[rows, columns, :3] / sums[rows, columns, 3:]
    return _Rim((columns + 0.5) * width / size[0] + 1j * (rows + 0.5) * height / size[1], np.log(colours + DARK_LEVELS))


def _pairs_across_seams(places: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each place that has one of another piece near it, and the nearest such."""
    points = as_xy(places)
    _, near = cKDTree(points).query(points, NEIGHBOURS, distance_upper_bound=ACROSS_PX)
    is_across = (near < len(places)) & (np.r_[owners, -1][near] != owners[:, None])
    firsts = np.flatnonzero(is_across.any(1))
    return firsts, near[firsts, is_across[firsts].argmax(1)]


def _log_gains(design: csr_array, mismatches: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """(unknowns, 3), which make `mismatches + design @ gains` small for most pairs."""
    log_gains = np.zeros((len(pulls), 3))
    for scale in MISMATCH_SCALES:
        weights = 1 / (1 + ((mismatches + design @ log_gains) ** 2).mean(1) / scale**2)
        weighted = design.T @ diags_array(weights)
        log_gains = spsolve((weighted @ design + diags_array(pulls)).tocsc(), -(weighted @ mismatches))
    return log_gains


def _middle(rgba: np.ndarray) -> complex:
    return complex(rgba.shape[1], len(rgba)) / 2


def _relit(rgba: np.ndarray, log_gains: np.ndarray, side_px: float) -> np.ndarray:
    """`log_gains` are (UNKNOWNS, 3)."""
    at_middle, by_x, by_y = np.c_[log_gains, np.zeros(UNKNOWNS)]  # the alpha stays
    x = (np.arange(rgba.shape[1]) - _middle(rgba).real) / side_px
    y = (np.arange(len(rgba)) - _middle(rgba).imag) / side_px
    of_columns = np.exp(at_middle + np.outer(x, by_x)).astype(np.float32)
    of_rows = np.exp(np.outer(y, by_y)).astype(np.float32)
    return cv2.multiply(rgba, of_rows[:, None] * of_columns, dtype=cv2.CV_8U)


def _by_photograph(photographs: np.ndarray, middles: np.ndarray, sides_px: np.ndarray) -> csr_array:
    """(the pieces' unknowns, the photographs' unknowns): what a photograph's light does to each piece."""
    _, numbers = np.unique(photographs, return_inverse=True)
    counts = np.bincount(numbers)
    centres = (np.bincount(numbers, middles.real) + 1j * np.bincount(numbers, middles.imag)) / counts
    reaches_px = np.sqrt(counts)[numbers] * sides_px  # about half the width that its pieces take up
    offsets = (middles - centres[numbers]) / reaches_px
    x = offsets.real
    y = offsets.imag
    terms = np.stack(np.broadcast_arrays(1, x, y, x * x, x * y, y * y), axis=1)
    by_x = np.stack(np.broadcast_arrays(0, 1, 0, 2 * x, y, 0), axis=1) * (sides_px / reaches_px)[:, None]
    by_y = np.stack(np.broadcast_arrays(0, 0, 1, 0, x, 2 * y), axis=1) * (sides_px / reaches_px)[:, None]
    rows = np.stack([terms, by_x, by_y], axis=1) * (photographs != NO_PHOTOGRAPH)[:, None, None]
    return _in_blocks(rows.reshape(-1, len(PHOTOGRAPH_PULLS)), np.repeat(numbers, UNKNOWNS), len(counts))


def _in_blocks(rows: np.ndarray, blocks: np.ndarray, block_count: int) -> csr_array:
    """A sparse matrix with each of these rows in its own block of columns."""
    width = rows.shape[1]
    columns = width * blocks[:, None] + np.arange(width)
    return csr_array(
        (rows.ravel(), columns.ravel(), width * np.arange(len(rows) + 1)), (len(rows), width * block_count)
    )


def in_even_light(
    fragments: Sequence[np.ndarray], poses: Sequence[Pose], photographs: np.ndarray, origins: np.ndarray
) -> list[np.ndarray]:
    """RGBA. Each piece lies at its origin in its photograph, which any number may name.

    Those in `NO_PHOTOGRAPH` keep their colours, and so do all if the light is even already.
    """
    pixel_sizes = np.array([abs(rotation) for rotation, _ in poses])  # on the canvas
    side_px = np.median(np.sqrt([np.count_nonzero(rgba[..., 3]) for rgba in fragments]) * pixel_sizes)
    zoom = min(SMALL_SIDE_PX / side_px, 1)
    rims = [_rim(rgba, zoom * size) for rgba, size in zip(fragments, pixel_sizes, strict=True)]
    owners = np.repeat(np.arange(len(rims)), [len(rim.pixels) for rim in rims])
    pixels = np.concatenate([rim.pixels for rim in rims])
    rotations, translations = np.array(poses)[owners].T
    firsts, seconds = _pairs_across_seams(zoom * (rotations * pixels + translations), owners)
    if not len(firsts):
        return list(fragments)

    sides_px = side_px / pixel_sizes
    middles = np.array([_middle(rgba) for rgba in fragments])
    arms = (pixels - middles[owners]) / sides_px[owners]
    by_piece = _in_blocks(np.stack(np.broadcast_arrays(1, arms.real, arms.imag), axis=1), owners, len(rims))
    by_photograph = _by_photograph(photographs, origins + middles, sides_px)
    to_pieces = hstack([eye_array(UNKNOWNS * len(rims)), by_photograph], format="csr")
    own_pulls = np.where(photographs[:, None] == NO_PHOTOGRAPH, FIXED_PULL, PIECE_PULLS).ravel()
    pulls = np.r_[own_pulls, np.resize(PHOTOGRAPH_PULLS, by_photograph.shape[1])]

    design = (by_piece[firsts] - by_piece[seconds]) @ to_pieces
    log_colours = np.concatenate([rim.log_colours for rim in rims])
    mismatches = log_colours[firsts] - log_colours[seconds]
    log_gains = _log_gains(design, mismatches, pulls)
    if np.median(np.abs(mismatches + design @ log_gains)) >= MOST_MISMATCH_LEFT * np.median(np.abs(mismatches)):
        return list(fragments)
    return list(map(_relit, fragments, (to_pieces @ log_gains).reshape(len(rims), UNKNOWNS, 3), sides_px))
