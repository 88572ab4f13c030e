"""The fragments in a scan: where they are, and their pixels."""

from __future__ import annotations

import cv2
import numpy as np
import xxhash

from archive_restore.errors import ScanError
from archive_restore.segmentation.detections import Cover, Cutout, Detections, check_count

LEAST_AREA_PX = 16
CRUMB_SHARE = 0.04  # a part of a mask this much smaller than the largest is a crumb of its nearest neighbour,
PIECE_AREA_PX = 2500  # unless it is this large
PREVIEW_PX = 1400
_GREEN, _ORANGE, _RED = (60, 220, 0), (0, 150, 255), (60, 40, 255)


def _from_alpha(alpha: np.ndarray) -> list[Cutout]:
    """One fragment for each separate part of a user's mask."""
    solid = cv2.compare(alpha, int(alpha.max()) // 2, cv2.CMP_GT)
    if cv2.countNonZero(solid) < LEAST_AREA_PX:
        raise ScanError("it is transparent all over, or nearly")
    if alpha.max() < 255:
        alpha = cv2.convertScaleAbs(alpha, alpha=255 / int(alpha.max()))
    parts = [alpha], [(0, 0)]
    if len(cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]) > 1:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(solid)
        areas = stats[1:, cv2.CC_STAT_AREA]
        pieces = np.flatnonzero(areas >= max(min(CRUMB_SHARE * areas.max(), PIECE_AREA_PX), min(areas.max(), 200))) + 1
        check_count(len(pieces))
        if len(pieces) > 1:
            parts = [], []
            for label in pieces:
                x, y, width, height = stats[label, :4]
                box = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
                near = cv2.dilate((labels[box] == label).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
                parts[0].append(alpha[box] * (near & ((labels[box] == label) | ~np.isin(labels[box], pieces))))
                parts[1].append((max(x - 2, 0), max(y - 2, 0)))
    boxes = [cv2.boundingRect(part) for part in parts[0]]
    return [
        Cutout(np.ascontiguousarray(part[y : y + height, x : x + width]), int(left + x), int(top + y))
        for part, (left, top), (x, y, width, height) in zip(*parts, boxes, strict=True)
    ]


def _mask_alpha(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A mask file's alpha if it has one. Else its brightness, turned round if that makes the border the backing."""
    if mask.shape[:2] != shape[:2]:
        raise ScanError(f"its mask is {mask.shape[1]} x {mask.shape[0]} px, and the scan {shape[1]} x {shape[0]}")
    if mask.shape[2] == 4 and mask[..., 3].min() < 128:
        return cv2.extractChannel(mask, 3)
    alpha = cv2.max(cv2.max(cv2.extractChannel(mask, 0), cv2.extractChannel(mask, 1)), cv2.extractChannel(mask, 2))
    border = np.concatenate([alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1]])
    return ~alpha if (border > 127).mean() > 0.9 and (alpha < 128).mean() > 0.02 else alpha


def _preview(small: np.ndarray, shrink: int, found: Detections) -> bytes:
    fit = min(PREVIEW_PX / max(small.shape[:2]), 1)
    picture = cv2.cvtColor(small[..., :3], cv2.COLOR_RGB2BGR)
    picture = cv2.resize(picture, [max(round(side * fit), 1) for side in picture.shape[1::-1]])
    for cutout in found.cutouts:
        solid = (cutout.alpha[::shrink, ::shrink] > 127).view(np.uint8)
        for contour in cv2.findContours(solid, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            points = (contour + np.array([cutout.left, cutout.top]) / shrink) * fit
            cv2.polylines(picture, [np.rint(points).astype(np.int32)], True, _GREEN, 1 + (max(picture.shape) > 800))
    for note in found.notes:
        cv2.rectangle(picture, [round(n * fit / shrink) for n in note.box], _ORANGE if note.set_aside else _RED, 2)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def find_cutouts(pixels: np.ndarray, mask: np.ndarray | None, cover: Cover) -> Detections:
    """The user's mask file wins, then the scan's own alpha; without either, it is taken for a plate."""
    alpha = (
        _mask_alpha(mask, pixels.shape)
        if mask is not None
        else cv2.extractChannel(pixels, 3)
        if pixels.shape[2] == 4
        else None
    )
    found = Detections(_from_alpha(alpha)) if alpha is not None and (mask is not None or alpha.min() < 128) else None
    if found and len(found.cutouts) == 1 and mask is None:
        return found
    if pixels.shape[0] * pixels.shape[1] < LEAST_AREA_PX:
        raise ScanError("it has too few pixels to show a fragment")
    from archive_restore.segmentation.plates import find_pieces, small_copy  # loading the compiled code takes a while

    colours = pixels if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    small, shrink = small_copy(colours)
    found = found or find_pieces(colours, small, shrink, cover)
    found.preview = _preview(small, shrink, found)
    return found


def _box_of(pixels: np.ndarray, cutout: Cutout) -> np.ndarray:
    return pixels[cutout.top : cutout.top + cutout.alpha.shape[0], cutout.left : cutout.left + cutout.alpha.shape[1]]


def id_of(pixels: np.ndarray, cutout: Cutout) -> int:
    """Made of the fragment's own pixels alone, so it survives renaming, re-tagging and lossless conversion."""
    box = _box_of(pixels, cutout)
    state = xxhash.xxh3_64(repr(box.shape[:2]).encode())
    state.update(cutout.alpha.data)
    state.update(cv2.copyTo(box if box.shape[2] == 3 else cv2.cvtColor(box, cv2.COLOR_RGBA2RGB), cutout.alpha))
    return state.intdigest()


def measure(cutout: Cutout) -> tuple[complex, float, np.ndarray]:
    """Its centroid, area and convex hull, in its own pixels."""
    solid = cv2.compare(cutout.alpha, 127, cv2.CMP_GT)
    columns, rows = (cv2.reduce(solid, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() / 255 for axis in (0, 1))
    corners = np.concatenate(cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    hull = cv2.approxPolyDP(cv2.convexHull(corners), 0.7, True)[:, 0] @ np.array([1, 1j], np.complex64)
    centre = complex(columns @ np.arange(len(columns)), rows @ np.arange(len(rows))) / rows.sum()
    return centre, rows.sum(), hull.astype(np.complex64)


def cut_out(pixels: np.ndarray, cutout: Cutout) -> np.ndarray:
    """RGBA, zero where transparent. In the fringe, colours from just inside replace those mixed with the backing's."""
    box = _box_of(pixels, cutout)
    rgba = cv2.cvtColor(box, cv2.COLOR_RGB2RGBA) if box.shape[2] == 3 else box.copy()
    if cutout.fringe_px:
        reach = round(cutout.fringe_px)
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
        clean = cv2.erode(cv2.compare(cutout.alpha, 200, cv2.CMP_GT), kernel, borderValue=0)
        rgba[..., 3] = 255
        inner = cv2.copyTo(rgba, clean)
        fringe = np.nonzero(cutout.alpha & ~clean)
        sums = cv2.sepFilter2D(inner, cv2.CV_16S, *[np.array([1, 1, 3, 1, 3, 1, 1], np.float32)] * 2)[fringe].astype(
            np.float32
        )
        rgba[fringe] = np.where(sums[:, 3:] > 0, sums * 255 / np.maximum(sums[:, 3:], 1) + 0.5, rgba[fringe])
    rgba[..., 3] = cutout.alpha
    return cv2.copyTo(rgba, cutout.alpha)
