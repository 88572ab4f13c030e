"""The fragments in a mask that the user gave, as a file of its own or as the scan's alpha channel."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.errors import ScanError
from archive_restore.segmentation.detections import Box, Cutout, check_count
from archive_restore.segmentation.morphology import HALF_COVERED, above, square

LEAST_AREA_PX = 16  # of a mask, or of a whole scan
CRUMB_SHARE = 0.04  # a part of a mask this much smaller than the largest is a crumb, and no fragment of its own,
PIECE_AREA_PX = 2500  # unless it is this large
CRUMB_AREA_PX = 200  # a part smaller than this is a crumb, unless it is the largest
SOFT_EDGE_PX = 2  # how far past its solid part a fragment's alpha is kept
INVERTED_BORDER_SHARE = 0.9  # a mask file with this much of its border white shows black pieces,
INVERTED_DARK_SHARE = 0.02  # if this much of it is black


def given_alpha(pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray | None:
    """The mask file wins, then the scan's own alpha channel, if any of that is transparent."""
    if mask is None:
        return _alpha_channel(pixels)
    if mask.shape[:2] != pixels.shape[:2]:
        raise ScanError(
            f"its mask is {mask.shape[1]} x {mask.shape[0]} px, and the scan {pixels.shape[1]} x {pixels.shape[0]}"
        )
    alpha = _alpha_channel(mask)
    return _alpha_from_brightness(mask) if alpha is None else alpha


def _alpha_channel(picture: np.ndarray) -> np.ndarray | None:
    if picture.shape[2] != 4:
        return None
    alpha = cv2.extractChannel(picture, 3)
    return alpha if alpha.min() <= HALF_COVERED else None


def _alpha_from_brightness(mask: np.ndarray) -> np.ndarray:
    """Inverted, if that makes the border the backing."""
    red, green, blue = (cv2.extractChannel(mask, channel) for channel in range(3))
    alpha = cv2.max(cv2.max(red, green), blue)
    border = np.concatenate([alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1]])
    has_white_border = (border > HALF_COVERED).mean() > INVERTED_BORDER_SHARE
    if has_white_border and (alpha <= HALF_COVERED).mean() > INVERTED_DARK_SHARE:
        return ~alpha
    return alpha


def split_alpha(alpha: np.ndarray) -> list[Cutout]:
    """One fragment for each separate part of a user's mask."""
    most_opaque = int(alpha.max())
    solid = above(alpha, most_opaque // 2)
    if cv2.countNonZero(solid) < LEAST_AREA_PX:
        raise ScanError("it is transparent all over, or nearly")
    if most_opaque < 255:
        alpha = cv2.convertScaleAbs(alpha, alpha=255 / most_opaque)
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if len(outlines) == 1:
        return [_trimmed(alpha, 0, 0)]
    _, labels, stats, _ = cv2.connectedComponentsWithStats(solid)
    piece_labels = np.flatnonzero(_are_pieces(stats[1:, cv2.CC_STAT_AREA])) + 1
    check_count(len(piece_labels))
    if len(piece_labels) == 1:
        return [_trimmed(alpha, 0, 0)]
    return [_isolate(alpha, labels, label, Box(*stats[label, :4]), piece_labels) for label in piece_labels.tolist()]


def _are_pieces(areas_px: np.ndarray) -> np.ndarray:
    largest_px = areas_px.max()
    large_beside_the_largest = areas_px >= min(CRUMB_SHARE * largest_px, PIECE_AREA_PX)
    return large_beside_the_largest & (areas_px >= min(largest_px, CRUMB_AREA_PX))


def _isolate(alpha: np.ndarray, labels: np.ndarray, label: int, box: Box, piece_labels: np.ndarray) -> Cutout:
    """One labelled part with its soft edge, and nothing of any other piece."""
    left = max(box.left - SOFT_EDGE_PX, 0)
    top = max(box.top - SOFT_EDGE_PX, 0)
    window = np.s_[top : box.top + box.height + SOFT_EDGE_PX, left : box.left + box.width + SOFT_EDGE_PX]
    own = labels[window] == label
    near = cv2.dilate(own.view(np.uint8), square(2 * SOFT_EDGE_PX + 1)) > 0
    of_no_piece = ~np.isin(labels[window], piece_labels)
    return _trimmed(np.where(near & (own | of_no_piece), alpha[window], 0), left, top)


def _trimmed(alpha: np.ndarray, left: int, top: int) -> Cutout:
    box = Box(*cv2.boundingRect(alpha))
    return Cutout(np.ascontiguousarray(box.within(alpha)), int(left + box.left), int(top + box.top))
