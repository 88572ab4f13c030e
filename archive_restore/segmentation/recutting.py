"""Cuts one piece of a scan again, as its user says. Points are x + iy, in the scan's pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.errors import ScanError
from archive_restore.segmentation.detections import Box, Cutout, PlateNetworks, whole_scan
from archive_restore.segmentation.morphology import HALF_COVERED, above, depth_px
from archive_restore.settings import CutAction

LEAST_PART_PX = 100  # what a line cuts off is a crumb if it is smaller
BRIDGE_PER_GAP = 1.5  # the radius of the disc that closes a gap between two parts, for each pixel of the gap,
LEAST_BRIDGE_PX = 4  # and at least


class Recut(NamedTuple):
    replaced: list[int]  # places among the present pieces
    cutouts: list[Cutout]


def lies_on(cutout: Cutout, point: complex) -> bool:
    """A point in one of its holes counts too."""
    outlines, _ = cv2.findContours(above(cutout.alpha, HALF_COVERED), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    own = (point.real - cutout.left, point.imag - cutout.top)
    return any(cv2.pointPolygonTest(outline, own, False) >= 0 for outline in outlines)


def _in_words(point: complex) -> str:
    return f"{point.real:.0f},{point.imag:.0f}"


def _piece_at(present: Sequence[Cutout], point: complex) -> int | None:
    """The smallest, where one lies within another."""
    places = [place for place, cutout in enumerate(present) if lies_on(cutout, point)]
    return min(places, key=lambda place: present[place].alpha.size, default=None)


def _needed_piece_at(present: Sequence[Cutout], point: complex) -> int:
    place = _piece_at(present, point)
    if place is None:
        raise ScanError(f"no piece lies at {_in_words(point)}")
    return place


def _trimmed(alpha: np.ndarray, left: int, top: int, fringe_px: float) -> Cutout:
    box = Box(*cv2.boundingRect(alpha))
    return Cutout(np.ascontiguousarray(box.within(alpha)), left + box.left, top + box.top, fringe_px)


def _spread(cutout: Cutout, box: Box) -> np.ndarray:
    """Its alpha over a box of the scan that holds it."""
    alpha = np.zeros((box.height, box.width), np.uint8)
    cutout.box._replace(left=cutout.left - box.left, top=cutout.top - box.top).within(alpha)[:] = cutout.alpha
    return alpha


def _box_round(cutouts: Sequence[Cutout]) -> Box:
    left = min(cutout.left for cutout in cutouts)
    top = min(cutout.top for cutout in cutouts)
    right = max(cutout.left + cutout.box.width for cutout in cutouts)
    bottom = max(cutout.top + cutout.box.height for cutout in cutouts)
    return Box(left, top, right - left, bottom - top)


def _closed(solid: np.ndarray, radius_px: int) -> np.ndarray:
    """By distances, since a disc of any size costs the same that way."""
    margin = radius_px + 2
    grown = ~above(depth_px(~np.pad(solid, margin)), radius_px)
    return above(depth_px(grown), radius_px)[margin:-margin, margin:-margin]


def _joined(one: Cutout, other: Cutout) -> Cutout:
    """With the gap between them filled, and their other bays and holes left as they are."""
    box = _box_round([one, other])
    alphas = [_spread(cutout, box) for cutout in (one, other)]
    first, second = (above(alpha, HALF_COVERED) for alpha in alphas)
    from_first_px = depth_px(~first)
    gap_px = float(from_first_px[second > 0].min())
    radius_px = max(round(BRIDGE_PER_GAP * gap_px), LEAST_BRIDGE_PX)
    between = ~above(from_first_px + depth_px(~second), gap_px + radius_px)
    alpha = np.maximum(*alphas) | (_closed(first | second, radius_px) & between)
    if cv2.connectedComponents(above(alpha, HALF_COVERED))[0] > 2:
        raise ScanError("those two pieces lie too far apart to be one")
    return _trimmed(alpha, box.left, box.top, max(one.fringe_px, other.fringe_px))


def _parts(cutout: Cutout, points: Sequence[complex]) -> list[Cutout]:
    """What a line through these points leaves of it."""
    corners = np.array([(point.real - cutout.left, point.imag - cutout.top) for point in points])
    alpha = cv2.polylines(cutout.alpha.copy(), [np.rint(corners).astype(np.int32)], False, 0, lineType=cv2.LINE_4)
    solid = above(alpha, HALF_COVERED)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(solid)
    large = np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= LEAST_PART_PX) + 1
    alphas = [np.where(labels == label, alpha, 0) for label in large]
    return [_trimmed(part, cutout.left, cutout.top, cutout.fringe_px) for part in alphas]


def _split(present: Sequence[Cutout], points: Sequence[complex]) -> Recut:
    for place, cutout in enumerate(present):
        parts = _parts(cutout, points)
        if len(parts) > len(_parts(cutout, [])):
            return Recut([place], parts)
    raise ScanError("that line cuts no piece in two: begin and end it on the backing")


def _join(present: Sequence[Cutout], points: Sequence[complex]) -> Recut:
    places = list(dict.fromkeys(_needed_piece_at(present, point) for point in points))
    if len(places) < 2:
        raise ScanError("those points lie on one piece already")
    whole = present[places[0]]
    for place in places[1:]:
        whole = _joined(whole, present[place])
    return Recut(places, [whole])


def _without(cutout: Cutout, others: Sequence[Cutout]) -> Cutout:
    """So that no pixel belongs to two pieces."""
    alpha = cutout.alpha
    for other in others:
        box = _box_round([cutout, other])
        own = cutout.box._replace(left=cutout.left - box.left, top=cutout.top - box.top)
        alpha = alpha & ~own.within(above(_spread(other, box), HALF_COVERED))
    return _trimmed(alpha, cutout.left, cutout.top, cutout.fringe_px)


def _keep(
    pixels: np.ndarray, present: Sequence[Cutout], dropped: Sequence[Cutout], point: complex, networks: PlateNetworks
) -> Recut:
    """A piece that is there already is kept as it is, and then nothing can set it aside."""
    from archive_restore.segmentation.plates import cut_at

    for known in (present, dropped):
        place = _piece_at(known, point)
        if place is not None:
            return Recut([], [_without(known[place], present) if known is dropped else known[place]])
    cutout = cut_at(pixels, point, networks)
    if not cutout:
        raise ScanError(f"nothing stands out from the backing at {_in_words(point)}: give the scan a mask file")
    return Recut([], [_without(cutout, present)])


def recut(
    pixels: np.ndarray,
    present: Sequence[Cutout],
    dropped: Sequence[Cutout],
    action: CutAction,
    points: Sequence[complex],
    networks: PlateNetworks,
) -> Recut:
    """`present` are the scan's pieces now, and `dropped` those that were cut from it and are not in use."""
    from archive_restore.segmentation.plates import cut_as_a_plate

    height, width = pixels.shape[:2]
    everything = list(range(len(present)))
    match action:
        case "whole":
            return Recut(everything, [whole_scan(pixels)])
        case "plate":
            return Recut(everything, cut_as_a_plate(pixels, networks))
        case "split":
            return _split(present, points)
    if outside := [point for point in points if not (0 <= point.real < width and 0 <= point.imag < height)]:
        raise ScanError(f"{_in_words(outside[0])} lies outside its {width} x {height} px")
    match action:
        case "join":
            return _join(present, points)
        case "drop":
            return Recut([_needed_piece_at(present, points[0])], [])
    return _keep(pixels, present, dropped, points[0], networks)
