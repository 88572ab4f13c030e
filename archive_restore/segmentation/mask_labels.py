"""What the values of a mask file mean: which is the backing, and whether the others are labels, one for each piece.

A label is a value that fills some area evenly. So the greys along a smooth edge and the ripples of a JPEG are none.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
import scipy

from archive_restore.segmentation.morphology import square

EVEN_SIDE_PX = 7  # an even area holds a square of this side, which a line drawn round a piece does not
LEAST_EVEN_PX = 64  # of a label, counted at the centres of such squares
SAMPLING_STEP_PX = 2
MOST_STRAY_VALUES = 8  # an inexact mask has more values than this that are no label,
MOST_STRAY_SHARE = 0.05  # on more than this share of its uneven pixels
INEXACT_SHARE = 1 / 12  # of an inexact mask's range: values that are nearer than this are one label
MOST_INEXACT_LABELS = 255
LABELLED_SHARE = 0.75  # of what is not backing has a label's value, or the file is a matte or a picture
BACKING_BORDER_SHARE = 0.9  # a value with this much of the border is the backing,
LEAST_PIECES_SHARE = 0.02  # if this much of the mask has other values; else it is a piece that fills the scan
_TRANSPARENT = -1  # as a key


class MaskValues(NamedTuple):
    """A key is a pixel's value as one number."""

    keys: np.ndarray  # (height, width)
    labels: np.ndarray  # the key of each, the commonest first. The backing is among them
    is_coloured: bool
    tolerance: float  # within which a pixel has a label's value; 0 if the mask is exact

    def colours(self, keys: np.ndarray) -> np.ndarray:
        """(..., channels)"""
        if not self.is_coloured:
            return keys[..., None]
        return (keys.astype(np.int32)[..., None] >> np.array([16, 8, 0]) & 255).astype(np.float32)

    def distances(self, keys: np.ndarray, key: float) -> np.ndarray:
        return np.abs(self.colours(keys) - self.colours(np.array(key, np.float32))).max(-1)


def read_values(channels: np.ndarray, is_transparent: np.ndarray | None) -> MaskValues:
    """`channels` are (height, width, 1 or 3), of any type."""
    is_coloured = channels.shape[2] == 3 and any((channels[..., 0] != channels[..., other]).any() for other in (1, 2))
    keys = _colour_keys(channels) if is_coloured else channels[..., 0].astype(np.float32)
    if is_transparent is not None:
        keys[is_transparent] = _TRANSPARENT
    sampled = np.s_[::SAMPLING_STEP_PX, ::SAMPLING_STEP_PX]
    is_even = _is_even(keys, EVEN_SIDE_PX)[sampled]
    even_keys, counts = np.unique(keys[sampled][is_even], return_counts=True)
    commonest_first = np.argsort(-counts, kind="stable")
    labels = even_keys[commonest_first][counts[commonest_first] * SAMPLING_STEP_PX**2 >= LEAST_EVEN_PX]
    values = MaskValues(keys, labels, is_coloured, tolerance=0)
    if not _is_inexact(keys[sampled][~is_even], labels):
        return values
    value_range = np.ptp(values.colours(np.unique(keys[sampled])), axis=0).max()
    return _with_near_labels_merged(values._replace(tolerance=INEXACT_SHARE * value_range))


def _colour_keys(rgb: np.ndarray) -> np.ndarray:
    """24 bits, which a float32 holds exactly."""
    if rgb.dtype != np.uint8:
        brightest = float(rgb.max())
        is_numbered = rgb.dtype.kind != "f" and brightest <= 255
        rgb = np.rint(rgb.clip(0) * (1 if is_numbered else 255 / max(brightest, 1)))
    return rgb[..., 0] * np.float32(2**16) + rgb[..., 1] * np.float32(2**8) + rgb[..., 2].astype(np.float32)


def _is_even(keys: np.ndarray, side_px: int) -> np.ndarray:
    return cv2.morphologyEx(keys.astype(np.float32, copy=False), cv2.MORPH_GRADIENT, square(side_px)) == 0


def _is_inexact(uneven_keys: np.ndarray, labels: np.ndarray) -> bool:
    strays = uneven_keys[~np.isin(uneven_keys, labels)]
    return len(strays) > MOST_STRAY_SHARE * len(uneven_keys) and len(np.unique(strays)) > MOST_STRAY_VALUES


def _with_near_labels_merged(values: MaskValues) -> MaskValues:
    kept: list[float] = []
    rest = values.labels
    while len(rest) and len(kept) < MOST_INEXACT_LABELS:
        kept.append(rest[0])
        rest = rest[values.distances(rest, rest[0]) > values.tolerance]
    return values._replace(labels=np.array(kept, np.float32))


def backing_key(values: MaskValues) -> float:
    """What is transparent; else what lies all round the border; else black; else what has most of the border."""
    keys = values.keys
    if keys.min() == _TRANSPARENT:
        return _TRANSPARENT
    border = np.concatenate([keys[0], keys[-1], keys[:, 0], keys[:, -1]])
    border_keys, counts = np.unique(border, return_counts=True)
    commonest = float(border_keys[counts.argmax()])
    border_share = (values.distances(border, commonest) <= values.tolerance).mean()
    sampled = keys[::SAMPLING_STEP_PX, ::SAMPLING_STEP_PX]
    present, counts = np.unique(sampled, return_counts=True)
    other_share = counts[values.distances(present, commonest) > values.tolerance].sum() / sampled.size
    has_black = (values.distances(present, 0) <= values.tolerance).any()
    if border_share > BACKING_BORDER_SHARE and other_share > LEAST_PIECES_SHARE:
        return 0 if values.distances(np.array(commonest, np.float32), 0) <= values.tolerance else commonest
    return commonest if border_share > 0.5 and other_share > LEAST_PIECES_SHARE and not has_black else 0


def label_map(values: MaskValues, backing: float) -> np.ndarray | None:
    """Each pixel's label from 1 up, and 0 on the backing. None unless there are several labels besides the backing."""
    if backing == _TRANSPARENT and values.tolerance:  # a picture that was cut out, and serves as its own mask
        return None
    is_backing = values.labels == backing
    if values.tolerance:
        is_backing = values.distances(values.labels, backing) <= values.tolerance
    labels = np.array([backing, *values.labels[~is_backing]], np.float32)
    if len(labels) < 3:
        return None
    present = np.unique(values.keys)
    places = np.searchsorted(present, values.keys)
    nearest, is_close = _nearest_labels(values, present, labels)
    numbers = nearest[places]
    is_labelled = is_close[places]
    if not values.tolerance:
        return _filled_from(numbers, is_labelled)
    if is_labelled[numbers > 0].mean() < LABELLED_SHARE:
        return None
    # Along a smooth edge between two labels, the values pass through those of others.
    is_thick = cv2.dilate(_is_even(numbers, 3).view(np.uint8), square(3)) > 0
    return _filled_from(numbers, is_thick)


def _nearest_labels(values: MaskValues, keys: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each key, the place of the nearest label, and whether it is within the tolerance."""
    if not values.tolerance:
        number_of = {label: number for number, label in enumerate(labels.tolist())}
        return np.array([number_of.get(key, 0) for key in keys.tolist()], np.int32), np.isin(keys, labels)
    distances, nearest = scipy.spatial.KDTree(values.colours(labels)).query(values.colours(keys))
    return nearest.astype(np.int32), distances <= 2 * values.tolerance


def _filled_from(numbers: np.ndarray, is_sure: np.ndarray) -> np.ndarray:
    """Every other pixel takes the number of the nearest sure one."""
    if is_sure.all():
        return numbers
    nearest = scipy.ndimage.distance_transform_edt(~is_sure, return_distances=False, return_indices=True)
    return numbers[tuple(nearest)]


def cover_beside(values: MaskValues, channels: np.ndarray, backing: float) -> np.ndarray:
    """For a mask with no labels: how far each pixel is from the backing's value, as an alpha."""
    backing_colour = values.colours(np.array(backing, np.float32))
    colours = channels if channels.dtype == np.uint8 and values.is_coloured else values.colours(values.keys)
    distances = np.zeros(values.keys.shape, np.float32)
    for channel, level in enumerate(backing_colour):
        np.maximum(distances, np.abs(colours[..., channel] - level), out=distances)
    return cv2.convertScaleAbs(distances, alpha=255 / (float(distances.max()) or 1))
