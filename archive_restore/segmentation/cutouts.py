"""The fragments in a scan: where they are, and their pixels."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
import xxhash

from archive_restore.errors import ScanError
from archive_restore.segmentation.detections import Cutout, Detections, PlateNetworks
from archive_restore.segmentation.given_masks import LEAST_AREA_PX, pieces_in_alpha
from archive_restore.segmentation.morphology import HALF_COVERED, above, disc
from archive_restore.segmentation.plate_previews import draw_preview

HULL_TOLERANCE_PX = 0.7  # corners that matter less than this are left out
OPAQUE = 200  # an alpha above this lets no backing through
_FRINGE_WEIGHTS = np.array([1, 1, 3, 1, 3, 1, 1], np.float32)  # of the clean pixels along each axis


class Measures(NamedTuple):
    """In the cut-out's own pixels."""

    centroid: complex
    area_px: float
    hull: np.ndarray


def find_cutouts(pixels: np.ndarray, masked: list[Cutout] | None, networks: PlateNetworks) -> Detections:
    """The pieces of the user's mask file win, then the scan's own alpha; without either, it is taken for a plate."""
    given = masked or pieces_in_alpha(pixels)
    if len(given) == 1 and not masked:  # the scan is its own preview
        return Detections(given)
    if pixels.shape[0] * pixels.shape[1] < LEAST_AREA_PX:
        raise ScanError("it has too few pixels to show a fragment")
    from archive_restore.segmentation.plates import find_pieces, small_copy  # loading the compiled code takes a while

    colours = _without_alpha(pixels)
    small, shrink = small_copy(colours)
    found = Detections(given) if given else find_pieces(colours, small, shrink, networks)
    found.preview = draw_preview(small, shrink, found)
    return found


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)


def id_of(pixels: np.ndarray, cutout: Cutout) -> int:
    """Made of the fragment's own pixels alone, so it survives renaming, re-tagging and lossless conversion."""
    colours = _without_alpha(cutout.box.within(pixels))
    state = xxhash.xxh3_64(repr(colours.shape[:2]).encode())
    state.update(cutout.alpha.data)
    state.update(cv2.copyTo(colours, cutout.alpha))
    return state.intdigest()


def measure(cutout: Cutout) -> Measures:
    solid = above(cutout.alpha, HALF_COVERED)
    per_column = cv2.reduce(solid, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() / 255
    per_row = cv2.reduce(solid, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() / 255
    area_px = per_row.sum()
    centroid = complex(per_column @ np.arange(len(per_column)), per_row @ np.arange(len(per_row))) / area_px
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = cv2.approxPolyDP(cv2.convexHull(np.concatenate(outlines)), HULL_TOLERANCE_PX, True)
    hull = corners[:, 0] @ np.array([1, 1j], np.complex64)
    return Measures(centroid, area_px, hull.astype(np.complex64))


def cut_out(pixels: np.ndarray, cutout: Cutout) -> np.ndarray:
    """RGBA, zero where transparent."""
    window = cutout.box.within(pixels)
    rgba = cv2.cvtColor(window, cv2.COLOR_RGB2RGBA) if window.shape[2] == 3 else window.copy()
    if cutout.fringe_px:
        _repaint_fringe(rgba, cutout)
    rgba[..., 3] = cutout.alpha
    return cv2.copyTo(rgba, cutout.alpha)


def _repaint_fringe(rgba: np.ndarray, cutout: Cutout) -> None:
    """Colours from just inside replace those that are mixed with the backing's."""
    clean = cv2.erode(above(cutout.alpha, OPAQUE), disc(round(cutout.fringe_px)), borderValue=0)
    fringe = np.nonzero(cutout.alpha & ~clean)
    rgba[..., 3] = 255  # so that this channel sums the weights
    sums = cv2.sepFilter2D(cv2.copyTo(rgba, clean), cv2.CV_16S, _FRINGE_WEIGHTS, _FRINGE_WEIGHTS)
    fringe_sums = sums[fringe].astype(np.float32)
    weights = fringe_sums[:, 3:]
    means = fringe_sums * 255 / np.maximum(weights, 1) + 0.5
    rgba[fringe] = np.where(weights > 0, means, rgba[fringe])
