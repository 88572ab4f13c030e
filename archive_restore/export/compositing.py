"""Composes an assembly from its scans' own pixels, each resampled once, with no hairline along the seams."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.export.warping import corners_of, warped
from archive_restore.geometry.poses import IDENTITY, Pose, compose, to_matrix
from archive_restore.materials.drawing import Drawer

HAIRLINE = 0.016  # of a typical fragment's side; gaps up to twice this are closed, and wider ones are real losses
HAIRLINE_PX = (1, 6)  # its least and its most
MAX_CANVAS_PIXELS = 400_000_000  # a larger assembly is drawn smaller
MAX_CANVAS_SIDE_PX = 999_000  # libpng stores no more than a million
HALF_OPAQUE = 127
EDGE_LEVEL = 64  # depth is kept in a byte: this at the edge, more inside
MOST_LEVELS_PER_PX = 16


class Composed(NamedTuple):
    rgba: np.ndarray
    zoom: float  # under 1 if the assembly is too large to draw in full


class _Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


def picture_of(fragments: Sequence[np.ndarray], poses: Sequence[Pose], drawer: Drawer) -> Composed:
    """An assembly as the gallery shows it. A lone fragment is never reshaped."""
    reshaped = drawer.reshape(lambda: fragments, poses) if len(fragments) > 1 else None
    if reshaped:
        return compose_assembly(reshaped.pixels, reshaped.poses)
    if list(poses) == [IDENTITY]:
        return Composed(fragments[0], 1)
    return compose_assembly(fragments, poses)


def compose_assembly(fragments: Sequence[np.ndarray], poses: Sequence[Pose]) -> Composed:
    """Where fragments overlap, as at a bevel, the one whose edge is further away shows."""
    boxes = [_posed_box(rgba, pose) for rgba, pose in zip(fragments, poses, strict=True)]
    width = max(box.right for box in boxes)
    height = max(box.bottom for box in boxes)
    zoom = min(1, math.sqrt(MAX_CANVAS_PIXELS / (width * height)), MAX_CANVAS_SIDE_PX / max(width, height))
    hairline_px = round(np.clip(HAIRLINE * zoom * math.sqrt(width * height / len(fragments)), *HAIRLINE_PX))
    rim_px = 2 * hairline_px + 2
    canvas = np.zeros((int(height * zoom) + 1, int(width * zoom) + 1, 4), np.uint8)
    for rgba, pose in zip(fragments, poses, strict=True):
        rimmed_pose = compose(pose, (1, -rim_px * (1 + 1j)))
        _paint_where_deeper(canvas, _with_rim(rgba, rim_px), compose((zoom, 0j), rimmed_pose))
    covered = _closed(cv2.compare(cv2.extractChannel(canvas, 3), EDGE_LEVEL, cv2.CMP_GE), hairline_px)
    canvas[..., 3] = 255
    return Composed(_trimmed(cv2.copyTo(canvas, covered), covered, rim_px), zoom)


def _posed_box(rgba: np.ndarray, pose: Pose) -> _Box:
    """On the canvas, and never empty."""
    rotation, translation = pose
    corners = rotation * corners_of(rgba.shape[1], len(rgba)) + translation
    left = max(math.floor(corners.real.min()), 0)
    top = max(math.floor(corners.imag.min()), 0)
    right = max(math.ceil(corners.real.max()), left) + 1
    bottom = max(math.ceil(corners.imag.max()), top) + 1
    return _Box(left, top, right, bottom)


def _with_rim(rgba: np.ndarray, rim_px: int) -> np.ndarray:
    """Carries the edge's colours outward, and puts each pixel's depth inside the fragment in place of alpha."""
    padded = cv2.copyMakeBorder(rgba, rim_px, rim_px, rim_px, rim_px, cv2.BORDER_CONSTANT)
    solid = cv2.compare(cv2.extractChannel(padded, 3), HALF_OPAQUE, cv2.CMP_GT)
    outside_px, nearest = cv2.distanceTransformWithLabels(~solid, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    solid_pixels = padded.view(np.uint32)[..., 0][solid > 0]
    rimmed = solid_pixels[nearest - 1][..., None].view(np.uint8)
    depth_px = cv2.distanceTransform(solid, cv2.DIST_L2, 3) - outside_px
    levels_per_px = min(EDGE_LEVEL / rim_px, MOST_LEVELS_PER_PX)
    rimmed[..., 3] = np.clip(EDGE_LEVEL + 0.5 + depth_px * levels_per_px, 0, 255)
    return rimmed


def _paint_where_deeper(canvas: np.ndarray, rimmed: np.ndarray, pose: Pose) -> None:
    box = _posed_box(rimmed, pose)
    patch = canvas[box.top : box.bottom, box.left : box.right]
    rotation, translation = pose
    in_patch = rotation, translation - complex(box.left, box.top)
    painted = warped(rimmed, in_patch, patch.shape[1], len(patch), _interpolation(in_patch))
    np.copyto(patch.view(np.uint32), painted.view(np.uint32), where=painted[..., 3:] > patch[..., 3:])


def _interpolation(pose: Pose) -> int:
    """The quicker kind will do for a pose that takes pixels to pixels, as those of reshaped fragments do."""
    matrix = to_matrix(pose)
    return cv2.INTER_LINEAR if (matrix == matrix.round()).all() else cv2.INTER_CUBIC


def _closed(covered: np.ndarray, radius_px: int) -> np.ndarray:
    """The mask with its hairlines filled. The margin keeps it from growing out to the canvas's edge."""
    margin_px = 2 * radius_px
    padded = cv2.copyMakeBorder(covered, margin_px, margin_px, margin_px, margin_px, cv2.BORDER_CONSTANT)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1, 2 * radius_px + 1))
    return cv2.morphologyEx(padded, cv2.MORPH_CLOSE, disc)[margin_px:-margin_px, margin_px:-margin_px]


def _trimmed(rgba: np.ndarray, covered: np.ndarray, most_margin_px: int) -> np.ndarray:
    """Right and below, to the margins that it has on the left and above. Those stay, since the poses count on them."""
    left, top, width, height = cv2.boundingRect(covered)
    return rgba[: top + height + min(top, most_margin_px), : left + width + min(left, most_margin_px)]
