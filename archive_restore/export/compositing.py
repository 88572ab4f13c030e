"""Composes an assembly from its scans' own pixels, each resampled once, with no hairline along the seams."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np

from archive_restore.geometry.poses import Pose, compose, to_matrix

HAIRLINE = 0.016  # of a typical fragment's side; gaps up to twice this are closed, and wider ones are real losses
HAIRLINE_PX = (1, 6)
MAX_CANVAS_PIXELS = 400_000_000  # a larger assembly is drawn smaller
MAX_CANVAS_SIDE = 32_000
_EDGE_LEVEL = 64  # depth is kept in a byte: this at the edge, more inside


def _with_rim(rgba: np.ndarray, rim: int) -> np.ndarray:
    """Carries the edge's colours outward, and puts each pixel's depth inside the fragment in place of alpha."""
    padded = cv2.copyMakeBorder(rgba, rim, rim, rim, rim, cv2.BORDER_CONSTANT)
    solid = cv2.compare(cv2.extractChannel(padded, 3), 127, cv2.CMP_GT)
    outside, nearest = cv2.distanceTransformWithLabels(~solid, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    pixels = padded.view(np.uint32)[..., 0]
    padded = pixels[solid > 0][nearest - 1][..., None].view(np.uint8)
    depth = cv2.distanceTransform(solid, cv2.DIST_L2, 3) - outside
    padded[..., 3] = np.clip(_EDGE_LEVEL + 0.5 + depth * min(_EDGE_LEVEL / rim, 16), 0, 255)
    return padded


def _box(shape: Sequence[int], pose: Pose) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of a posed picture on its canvas."""
    corners = pose[0] * np.array([0, shape[1], 1j * shape[0], shape[1] + 1j * shape[0]]) + pose[1]
    left, top = (max(math.floor(axis.min()), 0) for axis in (corners.real, corners.imag))
    return left, top, max(math.ceil(corners.real.max()) + 1, left + 1), max(math.ceil(corners.imag.max()) + 1, top + 1)


def compose_assembly(fragments: Sequence[np.ndarray], poses: Sequence[Pose]) -> np.ndarray:
    """RGBA. Where fragments overlap, as at a bevel, the one whose edge is further away shows."""
    *_, width, height = np.max(
        [_box(rgba.shape, pose) for rgba, pose in zip(fragments, poses, strict=True)], axis=0
    ).tolist()
    shrink = min(1, math.sqrt(MAX_CANVAS_PIXELS / (width * height)), MAX_CANVAS_SIDE / max(width, height))
    reach = round(np.clip(HAIRLINE * shrink * math.sqrt(width * height / len(fragments)), *HAIRLINE_PX))
    rim = 2 * reach + 2
    canvas = np.zeros((int(height * shrink) + 1, int(width * shrink) + 1, 4), np.uint8)
    for rgba, pose in zip(fragments, poses, strict=True):
        rimmed, pose = _with_rim(rgba, rim), compose((shrink, 0j), compose(pose, (1, -rim * (1 + 1j))))
        left, top, right, bottom = _box(rimmed.shape, pose)
        patch = canvas[top:bottom, left:right]
        matrix = to_matrix((pose[0], pose[1] - complex(left, top)))
        on_pixels = (matrix == matrix.round()).all()  # as a page's strips are, once they have been laid
        warped = cv2.warpAffine(
            rimmed, matrix, patch.shape[1::-1], flags=cv2.INTER_LINEAR if on_pixels else cv2.INTER_CUBIC
        )
        np.copyto(patch.view(np.uint32), warped.view(np.uint32), where=warped[..., 3:] > patch[..., 3:])
    covered = cv2.compare(cv2.extractChannel(canvas, 3), _EDGE_LEVEL, cv2.CMP_GE)
    covered = cv2.copyMakeBorder(covered, *[2 * reach] * 4, cv2.BORDER_CONSTANT)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    covered = cv2.morphologyEx(covered, cv2.MORPH_CLOSE, disc)[2 * reach : -2 * reach, 2 * reach : -2 * reach]
    canvas[..., 3] = 255
    left, top, width, height = cv2.boundingRect(covered)
    return cv2.copyTo(canvas, covered)[: top + height + min(top, rim), : left + width + min(left, rim)]
