"""The records that segments hold. They are the archive's format: a change here needs a new format version."""

from __future__ import annotations

import json
import struct
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from archive_restore.geometry.relief import Slab

FORMAT = 3


class Standing(IntEnum):
    """How a fragment came to be cut."""

    GIVEN = 0  # by a mask, an alpha or the whole scan; or before format 3
    FOUND = 1  # on a plate
    DOUBTFUL = 2  # on a plate, and it may be equipment
    ADDED = 3  # by a correction; it is in use only while one keeps it


CONTENT = np.dtype(
    [
        ("content", "<u8"),
        ("dpi", "<f8"),  # as tagged
        ("has_preview", "?"),
        ("ruler_start", "<c8"),  # two ticks of a ruler in an untagged scan; NaN if none was read
        ("ruler_end", "<c8"),
        ("ruler_mm", "<f4"),  # between them
    ]
)
FRAGMENT = np.dtype(
    [
        ("id", "<u8"),
        ("content", "<u8"),
        ("origin", "<c16"),  # where the first pixel of its mask lies in the scan
        ("centre", "<c16"),
        ("area_px", "<f8"),
        ("fringe_px", "<f8"),
        ("standing", "u1"),  # a `Standing`
        ("length_px", "<f8"),  # the diameter of its hull
        ("slab", "?"),  # it comes from a 3D scan
        ("page", "<u2"),  # of its file, from 1. Before format 3 it reads 0: the largest, with its pixels as they are
        ("dpi", "<f8"),  # that page's tag, or 0; NaN before format 3. Its content has the tag if all pages agree
        ("stretch", "<c8"),  # its pixels to each of the file's, across and down; NaN before format 3
    ]
)
PERSPECTIVE = np.dtype(  # of a photograph: see `geometry/perspective.py`
    [
        ("content", "<u8"),
        ("centre", "<c16"),
        ("reach_px", "<f8"),
        ("zoom", "<f8"),
        ("stretch", "<c16"),
        ("lean", "<c16"),
    ]
)
SIDE_PAIR = np.dtype([("recto", "<u8"), ("verso", "<u8"), ("rotation", "<c16"), ("translation", "<c16")])
PLACEMENT = np.dtype(
    [
        ("id", "<u8"),
        ("assembly", "<u8"),
        ("cluster", "<u8"),
        ("reverse_side", "<u8"),  # the id of its other side, or its own
        ("scale", "<f8"),  # reference pixels to each of its own
        (
            "rotation",
            "<c16",
        ),  # with the translation: its mask's pixels times its scale -> its assembly's reference pixels
        ("translation", "<c16"),
        ("wear_px", "<f8"),
        ("room_px", "<f8"),  # the area that its assembly lacks, if that has all four sides of a sheet; else infinite
        ("free", "<u8", 5),  # at each working scale, one bit for each sector of the outline
        ("run", "<u4"),  # the run in which its assembly last gained or lost a fragment
        ("material", "u1"),  # its material's `code`
        ("blank", "?"),  # nothing on it to match by, as its material judges
    ]
)
FORMER = np.dtype([("id", "<u8"), ("assembly", "<u8")])
JOIN = np.dtype(
    [
        ("a", "<u8"),
        ("b", "<u8"),
        ("probability", "<f4"),
        ("used", "?"),
        ("locked", "?"),  # made on a verdict
        ("rotation", "<c8"),  # with the translation: b's mask -> a's mask
        ("translation", "<c8"),
        ("place", "<c8"),  # a point of the seam, on b's mask
        ("votes", "<f4"),
        ("reasons", "<i2", 3),  # see `reason_code`
        ("ribbon_error", "<f4"),
        ("margins", "<f2", 2),  # of its score over the best rival's, at each of its two edges
        ("entropies", "<f2", 2),  # of the softmax over the scores at each edge
    ]
)


SIGNATURE_WIDTH = 17  # see `matching/same_piece.py`
SAME_PIECE = np.dtype(
    [
        ("a", "<u8"),  # the ids of two fragments that show the same side of one piece
        ("b", "<u8"),
        ("rotation", "<c16"),  # with the translation: b's mask -> a's mask. Its length is the ratio of their scales
        ("translation", "<c16"),
    ]
)


def stretch_dtype(width: int) -> np.dtype:
    return np.dtype([("code", "i1", width), ("list", "<i4"), ("fragment", "<u8"), ("sector", "u1")])


def pack_json(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack_json(column: np.ndarray) -> Any:
    return json.loads(column.tobytes())


def pack_mask(alpha: np.ndarray) -> np.ndarray:
    """Height and width, then the bytes under Zstandard."""
    from numcodecs import zstd

    return np.frombuffer(struct.pack("<II", *alpha.shape) + zstd.compress(alpha, 1), np.uint8)


def unpack_mask(row: np.ndarray) -> np.ndarray:
    from numcodecs import zstd

    return np.frombuffer(zstd.decompress(row[8:]), np.uint8).reshape(struct.unpack("<II", row[:8].tobytes()))


_SLAB_HEAD = np.dtype([("frame", "<f8", (4, 4)), ("thickness_mm", "<f8")])
_SLAB_POINT = np.dtype([("contour", "<c8"), ("offsets_px", "<f2", 24)])


def pack_slab(slab: Slab, origin: complex) -> np.ndarray:
    """Frame and thickness, then the relief with its contour on the fragment's mask, which begins at `origin`."""
    points = np.empty(len(slab.relief.contour), _SLAB_POINT)
    points["contour"] = slab.relief.contour - origin
    points["offsets_px"] = slab.relief.offsets_px
    head = np.array([(slab.frame, slab.thickness_mm)], _SLAB_HEAD)
    return np.concatenate([head.view(np.uint8), points.view(np.uint8)])


def unpack_slab(row: np.ndarray) -> Slab:
    from archive_restore.geometry.relief import Relief, Slab

    head = row[: _SLAB_HEAD.itemsize].view(_SLAB_HEAD)[0]
    points = row[_SLAB_HEAD.itemsize :].view(_SLAB_POINT)
    relief = Relief(points["contour"], points["offsets_px"].astype(np.float32))
    return Slab(head["frame"], relief, head["thickness_mm"])
