"""Tells rulers, colour charts and labels from pieces. They are made things: all straight lines and right angles."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

LEAST_SQUARENESS = 0.8
LABEL_SHARE = 0.1  # of the plate, at most
STRIP_ELONGATION = 22


@dataclass(frozen=True)
class Look:
    kind: str  # "ruler", "colour chart", "label", or "" for a piece
    sides_px: tuple[float, float]  # short, long
    area_px: float
    colour: np.ndarray


def _squareness(contour: np.ndarray, degrees: float, short_px: float) -> float:
    """The share of an outline that runs in long, dead straight lines along the sides of its bounding box."""
    corners = cv2.approxPolyDP(contour, 1.5 + 0.004 * short_px, True)[:, 0] @ np.array([1, 1j])
    sides = (np.roll(corners, -1) - corners) * np.exp(-1j * np.radians(degrees))
    askew = np.minimum(np.abs(sides.real), np.abs(sides.imag))
    straight = (askew < 2.2 + 0.012 * np.abs(sides)) & (np.abs(sides) > min(0.25 * short_px, 30))
    return np.abs(sides[straight]).sum() / max(np.abs(sides).sum(), 1)


def look_at(picture: np.ndarray, mask: np.ndarray, contour: np.ndarray, plate_px: int) -> Look:
    """`picture` and `mask` are the object's bounding box; `contour` is its outline in them."""
    _, sides, degrees = cv2.minAreaRect(contour)
    short, long = sorted(side + 1 for side in sides)
    area, kind = cv2.countNonZero(mask), ""
    inner = cv2.erode(mask, np.ones((5, 5), np.uint8), borderValue=0) > 0
    colours = picture[inner if inner.any() else mask > 0][:: area // 4000 + 1].astype(np.float32)
    usual = np.median(colours, axis=0)
    boxed = cv2.contourArea(contour) / (short * long)
    if boxed > 0.7 and (squareness := _squareness(contour, degrees, short)) > 0.55:
        swing = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(2)[mask > 0]
        away = np.abs(colours - usual).max(1)
        vivid = np.ptp(colours, axis=1) > 70
        hues = np.bincount(
            cv2.cvtColor(colours[None].astype(np.uint8), cv2.COLOR_RGB2HSV)[0, vivid, 0] // 23, minlength=8
        )
        patches = (swing < 12).mean() > 0.25 and (hues > 0.012 * len(colours)).sum() >= 5 and boxed > 0.75
        if patches or (squareness > LEAST_SQUARENESS and (swing < 8).mean() > 0.55 and (away > 30).mean() > 0.45):
            kind = "colour chart"
        elif squareness > (0.55 if boxed > 0.85 and long > 6 * short else LEAST_SQUARENESS) and 4 * short < long:
            kind = "ruler" if long < STRIP_ELONGATION * short or long < 0.9 * plate_px**0.5 else ""
        elif squareness > LEAST_SQUARENESS and area < LABEL_SHARE * plate_px and (away < 14).mean() > 0.45:
            kind = "label"
    return Look(kind, (short, long), area, usual)


def name_equipment(looks: list[Look]) -> list[str]:
    """Like objects that make up most of the plate are pieces, however square: strips, or cards cut with scissors."""
    sides, colours = np.log([look.sides_px for look in looks]), np.array([look.colour for look in looks])
    areas, kinds = np.array([look.area_px for look in looks]), []
    for i, look in enumerate(looks):
        alike = (
            (np.abs(sides - sides[i]).max(1) < 0.45) & (np.abs(colours - look.colour).max(1) < 40) if look.kind else []
        )
        kinds.append("" if sum(alike) >= 3 and areas[alike].sum() > 0.5 * areas.sum() else look.kind)
    return kinds
