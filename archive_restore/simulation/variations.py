"""Turns a few hundred pictures into an endless supply: crops, other colours, collages and page layouts."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

LONGEST_SIDE_PX = 1400  # larger pictures are shrunk to this for training, which tears crops of about 500 px


def shrunk(picture: np.ndarray, longest_side: int) -> np.ndarray:
    zoom = longest_side / max(picture.shape[:2])
    return cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA) if zoom < 1 else picture


def _one_of(rng: np.random.Generator, pictures: Sequence[np.ndarray]) -> np.ndarray:
    return pictures[int(rng.integers(len(pictures)))]


def _crop(rng: np.random.Generator, picture: np.ndarray, height: int, width: int) -> np.ndarray:
    picture = np.rot90(picture[:, :: rng.choice([1, -1])], int(rng.integers(4)))
    span = min(picture.shape[0] / height, picture.shape[1] / width) * min(rng.uniform(0.5, 1.4), 1)
    rows, columns = max(int(height * span), 1), max(int(width * span), 1)
    top, left = rng.integers(picture.shape[0] - rows + 1), rng.integers(picture.shape[1] - columns + 1)
    crop = np.ascontiguousarray(picture[top : top + rows, left : left + columns])
    return cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA if span > 1 else cv2.INTER_CUBIC)


def _recoloured(rng: np.random.Generator, picture: np.ndarray, strength: float) -> np.ndarray:
    mean = np.array(cv2.mean(picture)[:3])
    mix = np.eye(3) * np.exp(rng.normal(0, 0.5 * strength)) + rng.normal(0, 0.25 * strength, (3, 3))
    target = mean + strength * (rng.uniform(20, 235) + rng.normal(0, 45, 3) - mean)
    return cv2.transform(picture, np.c_[mix, target - mix @ mean])


def _collage(rng: np.random.Generator, pictures: Sequence[np.ndarray], base: np.ndarray, boxes: bool) -> np.ndarray:
    """Coloured patches of other pictures on `base`: boxes, as on a printed page, or blobs, as in a photograph."""
    height, width = base.shape[:2]
    for _ in range(rng.integers(2, 7) if boxes else rng.integers(8, 40)):
        rows, columns = (
            max(int(side * (0.06 + 0.55 * rng.random() ** (1 if boxes else 2))), 2) for side in (height, width)
        )
        top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
        patch = _recoloured(rng, _crop(rng, _one_of(rng, pictures), rows, columns), 1)
        shape = np.full((rows, columns), boxes, np.uint8)
        if not boxes:
            radii = np.outer(rng.uniform(0.2, 0.5, 12), [columns, rows])
            angles = np.sort(rng.uniform(0, 2 * np.pi, 12))
            cv2.fillPoly(
                shape, [(np.c_[np.cos(angles), np.sin(angles)] * radii + [columns / 2, rows / 2]).astype(int)], 1
            )
        np.copyto(base[top : top + rows, left : left + columns], patch, where=shape[..., None] > 0)
    return cv2.GaussianBlur(base, (3, 3), 0.6)


def draw_picture(rng: np.random.Generator, pictures: Sequence[np.ndarray], area_px: float) -> np.ndarray:
    aspect = np.exp(rng.uniform(-0.2, 0.2))
    height, width = int(area_px**0.5 * aspect), int(area_px**0.5 / aspect)
    picture = _crop(rng, _one_of(rng, pictures), height, width)
    if rng.random() < 0.5:
        picture = _recoloured(rng, picture, rng.random())
    if rng.random() < 0.3:
        picture = _collage(rng, pictures, picture, boxes=rng.random() < 0.4)
    if rng.random() < 0.2:  # a plain margin or mount, whose straight edges all look alike
        margin = int(rng.uniform(0.01, 0.08) * height) + 1
        colour = (rng.choice([10, 235, 250]) + rng.uniform(-5, 5, 3)).tolist()
        picture = cv2.copyMakeBorder(
            picture[margin:-margin, margin:-margin], *[margin] * 4, cv2.BORDER_CONSTANT, value=colour
        )
    return picture


def draw_back(rng: np.random.Generator, pictures: Sequence[np.ndarray], front: np.ndarray) -> np.ndarray:
    """The other side of a sheet: blank paper, or another picture."""
    if rng.random() < 0.5:
        return _recoloured(rng, _crop(rng, _one_of(rng, pictures), *front.shape[:2]), 0.5)
    grain = cv2.GaussianBlur(rng.standard_normal(front.shape[:2], np.float32), (0, 0), 1.0)[..., None] * rng.uniform(
        1, 8
    )
    return np.clip(rng.uniform(170, 235) - rng.random() * np.array([0, 12, 40]) + grain, 0, 255).astype(np.uint8)
