"""Pieces as a glance at a whole plate sees them: torn, cut, crumbled or shredded. Each is float32 RGBA."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.simulation.plate_surfaces import grain, log_uniform

SUBPIXEL_BITS = 3
POINTS_PER_SIDE = 24


def _corners(rng: np.random.Generator, is_rectangle: bool, skew: float) -> np.ndarray:
    """Within about the unit square round the origin."""
    if is_rectangle:
        return np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2 + skew * rng.normal(size=(4, 2)) @ [1, 1j]
    count = int(rng.integers(3, 8))
    angles = (np.arange(count) + rng.uniform(-0.35, 0.35, count)) / count + rng.random()
    return rng.uniform(0.45, 0.7, count) * np.exp(2j * np.pi * angles)


def _roughened(rng: np.random.Generator, corners: np.ndarray, ripped_share: float) -> np.ndarray:
    """Each side wanders like a tear, or stays straight."""
    sides = np.roll(corners, -1) - corners
    along = np.linspace(0, 1, POINTS_PER_SIDE)
    walks = rng.normal(size=(len(corners), POINTS_PER_SIDE)).cumsum(1)
    walks -= walks[:, :1] + along * (walks[:, -1:] - walks[:, :1])
    waviness = log_uniform(rng, 0.004, 0.03) * (rng.random((len(corners), 1)) < ripped_share)
    return (corners[:, None] + sides[:, None] * (along + 1j * waviness * walks)).ravel()


def _filled(outline: np.ndarray) -> np.ndarray:
    outline = outline - complex(outline.real.min() - 1, outline.imag.min() - 1)
    alpha = np.zeros((int(outline.imag.max()) + 3, int(outline.real.max()) + 3), np.uint8)
    points = (np.c_[outline.real, outline.imag] * 2**SUBPIXEL_BITS).astype(np.int32)
    return cv2.fillPoly(alpha, [points], 255, cv2.LINE_AA, SUBPIXEL_BITS).astype(np.float32)


def _crumbled(rng: np.random.Generator, alpha: np.ndarray) -> np.ndarray:
    """Eaten into from its edge, along its fibres or anyhow, and perhaps holed."""
    depth_px = cv2.distanceTransform((alpha > 127).view(np.uint8), cv2.DIST_L2, 3)
    reach_px = depth_px.max() * rng.uniform(0.05, 0.25)
    cell_px = max(reach_px * rng.uniform(0.8, 2), 2)
    height, width = alpha.shape
    bites = grain(rng, height, width, cell_px * rng.choice([1, 3]), cell_px)[..., 0]
    bites += rng.uniform(0, 0.4) * grain(rng, height, width, 2.5, 2)[..., 0]
    deepest_bite_px = reach_px * rng.choice([3, 9], p=[0.45, 0.55])
    left_px = np.minimum(depth_px, deepest_bite_px) - reach_px * (0.8 + bites)
    return alpha * np.clip(left_px, 0, 1)


def draw_shape(rng: np.random.Generator, style: str, length_px: float, width_px: float) -> np.ndarray:
    """An alpha from 0 to 255. `style` is ripped, quartered, cut, trimmed or crumbled."""
    is_rectangle = style in ("quartered", "trimmed") or rng.random() < 0.5
    corners = _corners(rng, is_rectangle, skew=0.004 if style == "trimmed" else 0.05)
    corners = corners.real * length_px + 1j * corners.imag * width_px
    ripped_share = {"cut": 0, "trimmed": 0, "quartered": 0.65}.get(style, 0.9)
    alpha = _filled(_roughened(rng, corners, ripped_share))
    return _crumbled(rng, alpha) if style == "crumbled" else alpha


def draw_shred_shape(rng: np.random.Generator, length_px: float, width_px: float, curl_px: float) -> np.ndarray:
    """Standing upright."""
    along = np.linspace(0, 1, POINTS_PER_SIDE)
    bend = curl_px * rng.normal() * np.sin(np.pi * (along * rng.uniform(0.7, 2) + rng.random()))
    spine = bend + 1j * along * length_px
    ripples = rng.normal(0, rng.uniform(0, 0.25), (2, POINTS_PER_SIDE))
    return _filled(np.r_[spine + ripples[0], (spine + width_px - 1 + ripples[1])[::-1]])


def cut_from(rng: np.random.Generator, sheet: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    height, width = alpha.shape
    left = rng.integers(max(sheet.shape[1] - width, 0) + 1)
    top = rng.integers(max(sheet.shape[0] - height, 0) + 1)
    face = sheet[top : top + height, left : left + width]
    face = cv2.copyMakeBorder(face, 0, height - face.shape[0], 0, width - face.shape[1], cv2.BORDER_REFLECT)
    return cv2.merge([face.astype(np.float32), alpha.astype(np.float32)])
