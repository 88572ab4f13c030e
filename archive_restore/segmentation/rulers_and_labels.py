"""Tells rulers, colour charts and labels from pieces. They are made things: four straight sides at right angles."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

LABEL_SHARE = 0.1  # of the plate, at most
LEAST_SIDES_PX = 65  # short plus long; at a smaller size, any piece looks straight
RULER_ELONGATION = (3.5, 22)  # anything longer that spans the plate is a shredder's strip


@dataclass(frozen=True)
class Look:
    kind: str  # "ruler", "colour chart", "label", or "" for a piece
    sides_px: tuple[float, float]  # short, long
    area_px: float
    colour: np.ndarray


def _box(contour: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The short and long sides of the box that an outline follows, and how much of each side it runs along, sorted.

    Ticks and patches of the backing's colour leave notches, so the box lies where most of the outline does.
    """
    points = contour[:, 0] @ np.array([1, 1j])
    points = points * np.exp(-1j * np.radians(cv2.minAreaRect(contour)[2]))
    (left, right), (top, bottom) = np.percentile([points.real, points.imag], [3, 97], axis=1).T
    short, long = sorted((right - left + 1, bottom - top + 1))
    sides = [(points.real - x, points.imag) for x in (left, right)]
    sides += [(points.imag - y, points.real) for y in (top, bottom)]
    lengths = np.repeat([bottom - top + 1, right - left + 1], 2)
    runs = [len(np.unique(run[np.abs(away) < 1.2 + 0.012 * short] // 2)) * 2 for away, run in sides]
    return short, long, np.sort(runs / lengths)


def _hue_count(colours: np.ndarray) -> int:
    hues = cv2.cvtColor(colours[None], cv2.COLOR_RGB2HSV)[0, np.ptp(colours, axis=1) > 60, 0]
    return int((np.bincount(hues // 23) > 0.012 * len(colours)).sum())


def look_at(picture: np.ndarray, mask: np.ndarray, contour: np.ndarray, plate_px: int) -> Look:
    """`picture` and `mask` are the object's bounding box; `contour` is its outline in them."""
    (short, long, straight), area, kind = _box(contour), cv2.countNonZero(mask), ""
    step = int((area / 4000) ** 0.5) + 1
    colours = picture[::step, ::step][mask[::step, ::step] > 0]
    usual = np.median(colours, axis=0)
    if straight[-2] > 0.5 and short + long > LEAST_SIDES_PX and 0.55 * short * long < area < 0.6 * plate_px:
        swing = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        flat = (swing[::step, ::step][mask[::step, ::step] > 0].max(1) < 14).mean()
        plain = (np.abs(colours - usual).max(1) < 20).mean()
        strip = long > max(RULER_ELONGATION[1] * short, 0.9 * plate_px**0.5)
        card = straight[0] > 0.6 and straight.mean() > 0.82 and area < LABEL_SHARE * plate_px and not strip
        if (flat > 0.2 and _hue_count(colours) >= (4 if straight[0] > 0.9 else 5)) or (
            card and flat > 0.7 and plain < 0.45
        ):
            kind = "colour chart"
        elif straight[0] > 0.4 and straight.mean() > 0.72 and long > RULER_ELONGATION[0] * short and not strip:
            kind = "ruler"
        elif card and plain > 0.45:
            kind = "label"
    return Look(kind, (short, long), area, usual)


def name_equipment(looks: list[Look]) -> list[str]:
    """Like objects that make up most of the plate are pieces, however square: strips, or cards cut with scissors."""
    sides, colours = np.log([look.sides_px for look in looks]), np.array([look.colour for look in looks])
    areas, kinds = np.array([look.area_px for look in looks]), []
    for i, look in enumerate(looks):
        alike = (np.abs(sides - sides[i]).max(1) < 0.45) & (np.abs(colours - look.colour).max(1) < 40)
        kinds.append("" if alike.sum() >= 3 and areas[alike].sum() > 0.5 * areas.sum() else look.kind)
    return kinds
