"""The fragments in a mask that the user gave, as a file of its own or as the scan's alpha channel."""

from __future__ import annotations

import cv2
import numpy as np
import scipy

from archive_restore.errors import ScanError
from archive_restore.segmentation.detections import Box, Cutout, check_count
from archive_restore.segmentation.mask_labels import backing_key, cover_beside, label_map, read_values
from archive_restore.segmentation.morphology import HALF_COVERED, above, square

LEAST_AREA_PX = 16  # of a mask, or of a whole scan
CRUMB_SHARE = 0.04  # a part of a mask this much smaller than the largest is a crumb, and no fragment of its own,
PIECE_AREA_PX = 2500  # unless it is this large
CRUMB_AREA_PX = 200  # a part smaller than this is a crumb, unless it is the largest
SOFT_EDGE_PX = 2  # how far past its solid part a fragment's alpha is kept


def pieces_in_alpha(pixels: np.ndarray) -> list[Cutout]:
    """Those of a scan's own alpha channel; none, unless some of that is transparent."""
    if pixels.shape[2] != 4:
        return []
    alpha = cv2.extractChannel(pixels, 3)
    return split_alpha(alpha) if alpha.min() <= HALF_COVERED else []


def pieces_in_mask(samples: np.ndarray) -> list[Cutout]:
    """`samples` are a mask file's own: grey or RGB of any type, and then any alpha."""
    has_alpha = samples.shape[2] in (2, 4)
    channels = samples[..., :-1] if has_alpha else samples
    alpha = _stretched_alpha(samples[..., -1]) if has_alpha else None
    values = read_values(channels, None if alpha is None else alpha <= HALF_COVERED)
    backing = backing_key(values)
    labels = label_map(values, backing)
    if labels is not None:
        return _split_labels(labels)
    return split_alpha(cover_beside(values, channels, backing) if alpha is None else alpha)


def _stretched_alpha(alpha: np.ndarray) -> np.ndarray | None:
    """To 255 where it is most opaque. None if nothing is transparent beside that."""
    stretched = cv2.convertScaleAbs(alpha.astype(np.float32), alpha=255 / (float(alpha.max()) or 1))
    return stretched if stretched.min() <= HALF_COVERED else None


def _split_labels(labels: np.ndarray) -> list[Cutout]:
    """Each label is a piece, however small and whatever it touches. So is any other part of it that is no crumb."""
    cutouts = []
    for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(labels), 1):
        for part in split_alpha((labels[rows, columns] == label).astype(np.uint8) * 255):
            cutouts.append(Cutout(part.alpha, columns.start + part.left, rows.start + part.top))
        check_count(len(cutouts))
    return sorted(cutouts, key=lambda cutout: (cutout.top, cutout.left))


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
