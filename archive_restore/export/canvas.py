"""Any part of an assembly at any zoom, straight from its scans. Nothing is filled in, and its size is no limit."""

from __future__ import annotations

import io
import math
import threading
from collections.abc import Iterator
from functools import cached_property

import cachetools
import cv2
import numpy as np
from PIL import Image

from archive_restore.archive.tables import unpack_mask
from archive_restore.geometry.poses import Pose, compose, to_matrix
from archive_restore.materials.strips.page_layout import lay_strips
from archive_restore.results.inventory import FragmentReader
from archive_restore.stages.read_scans import cut_fragments

CACHE_BYTES = 2**30  # of fragments' pixels, shared by every canvas of this process
MARGIN_PX = 3

_cache: cachetools.LRUCache[tuple[int, int], np.ndarray] = cachetools.LRUCache(CACHE_BYTES, lambda rgba: rgba.nbytes)
_cache_lock = threading.Lock()


def _shrunk(rgba: np.ndarray, shrink: int) -> np.ndarray:
    """Premultiplied, and padded to a whole number of the larger pixels."""
    padded = cv2.copyMakeBorder(rgba, 0, -len(rgba) % shrink, 0, -rgba.shape[1] % shrink, cv2.BORDER_CONSTANT)
    size = padded.shape[1] // shrink, len(padded) // shrink
    return cv2.resize(cv2.cvtColor(padded, cv2.COLOR_RGBA2mRGBA), size, interpolation=cv2.INTER_AREA)


def fragment_pixels(reader: FragmentReader, numbers: np.ndarray, shrink: int = 1) -> Iterator[tuple[int, np.ndarray]]:
    """Each fragment's place in `numbers`, and its premultiplied pixels, in any order."""
    keys = [(fragment, shrink) for fragment in reader.ids[numbers].tolist()]
    with _cache_lock:
        found = [_cache.get(key) for key in keys]
    yield from ((place, rgba) for place, rgba in enumerate(found) if rgba is not None)
    missing = [place for place, rgba in enumerate(found) if rgba is None]
    for k, rgba in cut_fragments(reader.store, reader.locate(numbers[missing])):
        if (rgba := _shrunk(rgba, shrink)).nbytes <= CACHE_BYTES:
            with _cache_lock:
                _cache[keys[missing[k]]] = rgba
        yield missing[k], rgba


class Canvas:
    """Fragments in given poses, all moved together if that is needed to bring them onto the canvas."""

    def __init__(
        self, reader: FragmentReader, numbers: np.ndarray, rotations: np.ndarray, translations: np.ndarray, strips: bool,
        apart: np.ndarray | complex = 0,
    ) -> None:  # fmt: skip
        """`apart` moves each fragment further, after strips have been laid edge to edge."""
        self.reader, self.numbers, self.laid = reader, numbers, list[np.ndarray]()
        hulls = reader.read("hulls", numbers)
        given = np.array(
            [
                rotation * hull.mean() + translation
                for hull, rotation, translation in zip(hulls, rotations, translations, strict=True)
            ]
        )
        if strips:
            pixels = dict(fragment_pixels(reader, numbers))
            plain = [cv2.cvtColor(pixels[place], cv2.COLOR_mRGBA2RGBA) for place in range(len(numbers))]
            self.laid, poses = lay_strips(plain, list(zip(rotations, translations, strict=True)))
            hulls = [np.array([0, rgba.shape[1], 1j * len(rgba), complex(*rgba.shape[1::-1])]) for rgba in self.laid]
            rotations, translations = np.array(poses).T
        posed = [
            rotation * hull + translation
            for hull, rotation, translation in zip(hulls, rotations, translations + apart, strict=True)
        ]
        boxes = np.array([(z.real.min(), z.imag.min(), z.real.max(), z.imag.max()) for z in posed])
        corner = (
            np.minimum(boxes[:, :2].min(0), 0) if boxes[:, :2].min(0).max() < 4 * MARGIN_PX else boxes[:, :2].min(0)
        )
        corner = np.floor(corner)
        self.boxes = np.maximum(boxes - np.tile(corner, 2) + MARGIN_PX * np.array([-1, -1, 1, 1]), 0)
        self.rotations, self.translations = rotations, translations + apart - complex(*corner)
        self.offset = np.mean([z.mean() for z in posed]) - complex(*corner) - given.mean()  # from the poses as given
        self.width, self.height = (math.ceil(side) for side in self.boxes[:, 2:].max(0))

    def _pixels(self, places: np.ndarray, shrink: int) -> Iterator[tuple[int, np.ndarray]]:
        if self.laid:
            return ((place, _shrunk(self.laid[place], shrink)) for place in places.tolist())
        return ((places[k], rgba) for k, rgba in fragment_pixels(self.reader, self.numbers[places], shrink))

    def render(
        self, left: int, top: int, width: int, height: int, shrink: int = 1, only: int | None = None
    ) -> np.ndarray:
        """RGBA. The box is in pixels that are each `shrink` of the canvas's across. `only` picks one fragment."""
        boxes, sums = self.boxes / shrink - [left, top, left, top], np.zeros((height, width, 4), np.uint8)
        seen = (boxes[:, :2] < (width, height)).all(1) & (boxes[:, 2:] > 0).all(1)
        owner = np.zeros((height, width), np.int64)
        for place, rgba in self._pixels(np.flatnonzero(seen) if only is None else np.array([only]), shrink):
            x0, y0 = np.maximum(np.floor(boxes[place, :2]) - 1, 0).astype(int)
            x1, y1 = np.minimum(np.ceil(boxes[place, 2:]) + 1, (width, height)).astype(int)
            half = (shrink - 1) / 2 * (1 + 1j)
            pose: Pose = compose((self.rotations[place], self.translations[place] - half), (shrink, half))
            matrix = to_matrix((pose[0] / shrink, pose[1] / shrink - complex(left + x0, top + y0)))
            warped, box = cv2.warpAffine(rgba, matrix, (x1 - x0, y1 - y0)), np.s_[y0:y1, x0:x1]
            # Along a seam each side covers its share of a pixel. Where they overlap, the later fragment shows.
            fits = sums[box][..., 3] <= 255 - warped[..., 3]
            rank = warped[..., 3].astype(np.int64) * len(self.numbers) + place
            np.copyto(sums[box], cv2.add(sums[box], warped), where=fits[..., None])
            np.copyto(sums[box], warped, where=(~fits & (rank > owner[box]))[..., None])
            np.maximum(owner[box], rank, out=owner[box])
        return cv2.cvtColor(sums, cv2.COLOR_mRGBA2RGBA)

    def overview(self, side_px: int) -> np.ndarray:
        """The whole, at most this large."""
        shrink = 2 ** max(math.floor(math.log2(max(self.width, self.height) / side_px)), 0)
        whole = self.render(0, 0, -(-self.width // shrink), -(-self.height // shrink), shrink)
        return fitted(whole, side_px)

    @cached_property
    def outlines(self) -> list[np.ndarray]:
        """Each fragment's, on the canvas, in some hundred points."""
        masks = (
            (rgba[..., 3] for rgba in self.laid)
            if self.laid
            else map(unpack_mask, self.reader.read("masks", self.numbers))
        )
        found = []
        for mask, rotation, translation in zip(masks, self.rotations, self.translations, strict=True):
            contour = max(
                cv2.findContours((mask > 127).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len
            )
            found.append(
                rotation * (contour[:: len(contour) // (600 if self.laid else 160) + 1, 0] @ np.array([1, 1j]))
                + translation
            )
        return found


def fitted(rgba: np.ndarray, side_px: int) -> np.ndarray:
    shrink = min(side_px / max(rgba.shape[:2]), 1)
    size = [max(round(side * shrink), 1) for side in rgba.shape[1::-1]]
    small = cv2.resize(cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA), size, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_mRGBA2RGBA)


def encoded(rgba: np.ndarray, suffix: str) -> bytes:
    """A JPEG is laid on white."""
    if suffix == ".webp":  # OpenCV cannot be told to hurry, and takes three times as long
        Image.fromarray(rgba).save(stream := io.BytesIO(), "WEBP", quality=80, method=0)
        return stream.getvalue()
    if suffix == ".jpg":
        rgba = cv2.add(cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA), cv2.cvtColor(~rgba[..., 3], cv2.COLOR_GRAY2RGBA))
        return cv2.imencode(suffix, cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGR), [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
    return cv2.imencode(suffix, cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))[1].tobytes()
