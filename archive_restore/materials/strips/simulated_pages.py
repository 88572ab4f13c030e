"""An endless supply of distinct pages: set in type, or cropped from pictures; then printed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.materials.strips.rules import WORKING_LENGTH_PX
from archive_restore.materials.strips.typesetting import typeset
from archive_restore.simulation.scanner import smooth_field
from archive_restore.simulation.variations import one_of

TYPESET_SHARE = 0.55
FAXED_SHARE = 0.4
TINTED_PAPER_SHARE = 0.2
COLOURED_INK_SHARE = 0.15


class Page(NamedTuple):
    pixels: np.ndarray  # as it goes into the shredder
    quarter_turns: int  # clockwise, that would stand it upright


def draw_working_height(rng: np.random.Generator) -> int:
    """A height that the working scale might give a page."""
    return int(WORKING_LENGTH_PX * np.exp(rng.normal(-0.03, 0.12)))


def _enlarged(rng: np.random.Generator, picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """A picture about as large as the page, somewhere on it."""
    zoom = height / len(picture) * np.exp(rng.normal(-0.03, 0.15))
    picture = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    spare_px = np.array([width - picture.shape[1], height - picture.shape[0]])
    translation = (spare_px * rng.random(2)).round()
    paper = np.percentile(picture[::16, ::16], 80, axis=(0, 1)).tolist()
    return cv2.warpAffine(picture, np.c_[np.eye(2), translation], (width, height), borderValue=paper)


def _faxed(rng: np.random.Generator, page: np.ndarray) -> np.ndarray:
    """Blurred, nearly black and white at an uneven threshold, and speckled."""
    height, width = page.shape[:2]
    blur_px = height / WORKING_LENGTH_PX * rng.uniform(0.4, 0.9)
    grey = cv2.GaussianBlur(cv2.cvtColor(page, cv2.COLOR_RGB2GRAY), (0, 0), blur_px)
    threshold = rng.uniform(110, 205) + rng.uniform(5, 18) * smooth_field(rng, (height // 3, width // 3), height, width)
    grey = np.clip(128 + 4 * (grey - threshold[..., 0]), 0, 255).astype(np.uint8)
    specks = int(np.exp(rng.uniform(0, 8.7)))
    for _ in range(specks):
        centre = rng.integers((width, height)).tolist()
        radius_px = int(rng.exponential(height / 1700))
        cv2.circle(grey, centre, radius_px, 0, cv2.FILLED)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def _printed(rng: np.random.Generator, page: np.ndarray) -> np.ndarray:
    """In some ink on some paper."""
    paper = rng.uniform(238, 262) + rng.normal(0, 1.5, 3)
    ink = rng.uniform(-10, 115) + rng.normal(0, 4, 3)
    if rng.random() < TINTED_PAPER_SHARE:
        paper -= rng.uniform(0, 50, 3)
    if rng.random() < COLOURED_INK_SHARE:
        ink += rng.uniform(-40, 90, 3)
    return cv2.transform(page, np.c_[np.diag((paper - ink) / 255), ink])


def draw_page(
    rng: np.random.Generator,
    pictures: Sequence[np.ndarray],
    height: int,
    stationery_seed: int | None = None,
    typeset_share: float = TYPESET_SHARE,
) -> Page:
    """Pages with the same `stationery_seed` have the same ink and paper."""
    width = int(height * rng.uniform(0.69, 0.78))
    quarter_turns = int(rng.choice([0, 1, 3], p=[0.94, 0.03, 0.03]))
    upright_size = (width, height) if quarter_turns else (height, width)
    if rng.random() < typeset_share:
        page = typeset(rng, pictures, *upright_size)
    else:
        page = _enlarged(rng, one_of(rng, pictures), *upright_size)
    if rng.random() < FAXED_SHARE:
        page = _faxed(rng, page)
    page = _printed(rng if stationery_seed is None else np.random.default_rng(stationery_seed), page)
    return Page(np.ascontiguousarray(np.rot90(page, quarter_turns)), quarter_turns)
