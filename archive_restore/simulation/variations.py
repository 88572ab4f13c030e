"""Turns a few hundred pictures into an endless supply: crops, other colours, collages and page layouts."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

RECOLOURED_SHARE = 0.5
COLLAGE_SHARE = 0.3
BOXED_SHARE = 0.4  # of the collages
MOUNTED_SHARE = 0.2
PICTURED_BACK_SHARE = 0.5
BLOB_CORNERS = 12


def shrunk(picture: np.ndarray, longest_side_px: int) -> np.ndarray:
    zoom = longest_side_px / max(picture.shape[:2])
    return cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA) if zoom < 1 else picture


def one_of(rng: np.random.Generator, pictures: Sequence[np.ndarray]) -> np.ndarray:
    return pictures[int(rng.integers(len(pictures)))]


def _draw_crop(rng: np.random.Generator, pictures: Sequence[np.ndarray], height: int, width: int) -> np.ndarray:
    """A part of one of the pictures, perhaps mirrored and rotated, brought to this size."""
    picture = one_of(rng, pictures)
    picture = picture[:, :: rng.choice([1, -1])]
    picture = np.rot90(picture, int(rng.integers(4)))
    widest_span = min(picture.shape[0] / height, picture.shape[1] / width)
    span = widest_span * min(rng.uniform(0.5, 1.4), 1)  # the picture's pixels to one of the crop's
    rows = max(int(height * span), 1)
    columns = max(int(width * span), 1)
    top = rng.integers(picture.shape[0] - rows + 1)
    left = rng.integers(picture.shape[1] - columns + 1)
    crop = np.ascontiguousarray(picture[top : top + rows, left : left + columns])
    return cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA if span > 1 else cv2.INTER_CUBIC)


def _recoloured(rng: np.random.Generator, picture: np.ndarray, strength: float) -> np.ndarray:
    """With its channels mixed, and its mean colour moved. A `strength` of 0 changes nothing."""
    mean = np.array(cv2.mean(picture)[:3])
    mix = np.eye(3) * np.exp(rng.normal(0, 0.5 * strength)) + rng.normal(0, 0.25 * strength, (3, 3))
    new_mean = mean + strength * (rng.uniform(20, 235) + rng.normal(0, 45, 3) - mean)
    return cv2.transform(picture, np.c_[mix, new_mean - mix @ mean])


def _blob(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    radii = np.outer(rng.uniform(0.2, 0.5, BLOB_CORNERS), [columns, rows])
    angles = np.sort(rng.uniform(0, 2 * np.pi, BLOB_CORNERS))
    corners = np.c_[np.cos(angles), np.sin(angles)] * radii + [columns / 2, rows / 2]
    mask = np.zeros((rows, columns), np.uint8)
    cv2.fillPoly(mask, [corners.astype(int)], 1)
    return mask > 0


def _patch_side_px(rng: np.random.Generator, whole_px: int, boxes: bool) -> int:
    size = rng.random() if boxes else rng.random() ** 2
    return max(int(whole_px * (0.06 + 0.55 * size)), 2)


def _collage(rng: np.random.Generator, pictures: Sequence[np.ndarray], base: np.ndarray, boxes: bool) -> np.ndarray:
    """Coloured patches of other pictures on `base`: boxes, as on a printed page, or blobs, as in a photograph."""
    height, width = base.shape[:2]
    patches = rng.integers(2, 7) if boxes else rng.integers(8, 40)
    for _ in range(patches):
        rows = _patch_side_px(rng, height, boxes)
        columns = _patch_side_px(rng, width, boxes)
        top = rng.integers(height - rows + 1)
        left = rng.integers(width - columns + 1)
        patch = _recoloured(rng, _draw_crop(rng, pictures, rows, columns), strength=1)
        mask = np.ones((rows, columns), bool) if boxes else _blob(rng, rows, columns)
        np.copyto(base[top : top + rows, left : left + columns], patch, where=mask[..., None])
    return cv2.GaussianBlur(base, (3, 3), 0.6)


def _mounted(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """With a plain margin, whose straight edges all look alike."""
    margin = int(rng.uniform(0.01, 0.08) * len(picture)) + 1
    colour = rng.choice([10, 235, 250]) + rng.uniform(-5, 5, 3)
    inner = picture[margin:-margin, margin:-margin]
    return cv2.copyMakeBorder(inner, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=colour.tolist())


def draw_picture(rng: np.random.Generator, pictures: Sequence[np.ndarray], area_px: float) -> np.ndarray:
    """A new, roughly square picture of about this area."""
    aspect = np.exp(rng.uniform(-0.2, 0.2))
    picture = _draw_crop(rng, pictures, height=int(area_px**0.5 * aspect), width=int(area_px**0.5 / aspect))
    if rng.random() < RECOLOURED_SHARE:
        picture = _recoloured(rng, picture, strength=rng.random())
    if rng.random() < COLLAGE_SHARE:
        picture = _collage(rng, pictures, picture, boxes=rng.random() < BOXED_SHARE)
    if rng.random() < MOUNTED_SHARE:
        picture = _mounted(rng, picture)
    return picture


def draw_back(rng: np.random.Generator, pictures: Sequence[np.ndarray], front: np.ndarray) -> np.ndarray:
    """The other side of a sheet: another picture, or blank paper."""
    height, width = front.shape[:2]
    if rng.random() < PICTURED_BACK_SHARE:
        return _recoloured(rng, _draw_crop(rng, pictures, height, width), strength=0.5)
    grain = cv2.GaussianBlur(rng.standard_normal((height, width), np.float32), (0, 0), 1.0)
    grain = grain[..., None] * rng.uniform(1, 8)
    paper = rng.uniform(170, 235) - rng.random() * np.array([0, 12, 40])
    return np.clip(paper + grain, 0, 255).astype(np.uint8)
