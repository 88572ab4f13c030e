"""Scenes, which the page fetches by the tile, and the caches that hold them and the thumbnails."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

import cachetools
import cv2
import numpy as np

from archive_restore.export.canvas import Canvas, canvas_of
from archive_restore.export.fragment_cache import fragment_pixels
from archive_restore.export.image_files import fitted, png, webp
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.result import Result
from archive_restore.review.view import GoneError, Json

TILE_PX = 512
THUMBNAIL_PX = 360
PIECE_PX = 4096  # the longer side, at most, of a piece that is dragged about
SCENES_KEPT = 48
THUMBNAILS_KEPT_BYTES = 2**27

DrawTile = Callable[[int, int, int], np.ndarray]  # shrink, column and row -> RGBA
_Value = TypeVar("_Value")


class Scene(NamedTuple):
    draw_tile: DrawTile
    width: int
    height: int
    dpi: float  # 0 unless it is known; the scale bar then counts pixels
    overlay: Json  # what the page draws over the tiles


def canvas_scene(canvas: Canvas, dpi: float, overlay: Json) -> Scene:
    def draw_tile(shrink: int, column: int, row: int) -> np.ndarray:
        return canvas.render(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX, shrink)

    return Scene(draw_tile, canvas.width, canvas.height, dpi, overlay)


def picture_scene(pixels: np.ndarray, dpi: float, overlay: Json) -> Scene:
    """`pixels` are RGB or RGBA."""

    def draw_tile(shrink: int, column: int, row: int) -> np.ndarray:
        span_px = TILE_PX * shrink
        part = pixels[row * span_px : (row + 1) * span_px, column * span_px : (column + 1) * span_px]
        rgba = np.zeros((TILE_PX, TILE_PX, 4), np.uint8)
        if part.size:
            height, width = (math.ceil(side / shrink) for side in part.shape[:2])
            rgba[:height, :width, 3] = 255
            rgba[:height, :width, : part.shape[2]] = cv2.resize(part, (width, height), interpolation=cv2.INTER_AREA)
        return rgba

    return Scene(draw_tile, pixels.shape[1], len(pixels), dpi, overlay)


class _SharedCache(Generic[_Value]):
    """For the server's threads. A value is made outside the lock, so a slow one holds up no other."""

    def __init__(self, values: cachetools.LRUCache[Hashable, _Value]) -> None:
        self._values = values
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> _Value | None:
        with self._lock:
            return self._values.get(key)

    def get_or_make(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        value = self.get(key)
        if value is None:
            value = make()
            with self._lock:
                self._values[key] = value
        return value


class Scenes:
    """A scene's key names all that it shows, so a browser may keep its tiles for good."""

    def __init__(self) -> None:
        self._scenes = _SharedCache[Scene](cachetools.LRUCache(SCENES_KEPT))
        self._thumbnails = _SharedCache[bytes](cachetools.LRUCache(THUMBNAILS_KEPT_BYTES, len))

    def describe(self, key: str, build: Callable[[], Scene]) -> Json:
        scene = self._scenes.get_or_make(key, build)
        return scene.overlay | {
            "key": key,
            "tile": TILE_PX,
            "width": scene.width,
            "height": scene.height,
            "dpi": scene.dpi,
        }

    def tile_png(self, key: str, level: int, column: int, row: int) -> bytes:
        scene = self._scenes.get(key)
        if not scene:
            raise GoneError("this view is out of date")
        return png(scene.draw_tile(2**level, column, row))

    def thumbnail_webp(self, result: Result, assembly: Assembly) -> bytes:
        key = assembly.name, result.fragments.version(assembly.members)
        return self._thumbnails.get_or_make(key, lambda: webp(canvas_of(result, assembly).overview(THUMBNAIL_PX)))


def piece_pixels(result: Result, member: int) -> np.ndarray:
    """Premultiplied, as they lie on its scan."""
    ((_, rgba),) = fragment_pixels(result.inventory.reader(), result.fragments.numbers[[member]])
    return rgba


def piece_png(result: Result, member: int) -> bytes:
    rgba = cv2.cvtColor(piece_pixels(result, member), cv2.COLOR_mRGBA2RGBA)
    return png(fitted(rgba, PIECE_PX))
