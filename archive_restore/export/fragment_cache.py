"""Fragments' pixels at any shrink, kept in memory so that the next tile need not decode their scans again."""

from __future__ import annotations

import threading
from collections.abc import Iterator

import cachetools
import cv2
import numpy as np

from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.perspectives import zooms_of

CACHE_BYTES = 2**30  # shared by every canvas of this process

_by_id_and_shrink: cachetools.LRUCache[tuple[int, float, int], np.ndarray] = cachetools.LRUCache(
    CACHE_BYTES, getsizeof=lambda rgba: rgba.nbytes
)
_lock = threading.Lock()


def shrunk(rgba: np.ndarray, shrink: int) -> np.ndarray:
    """Premultiplied, and padded to a whole number of the larger pixels."""
    padded = cv2.copyMakeBorder(rgba, 0, -len(rgba) % shrink, 0, -rgba.shape[1] % shrink, cv2.BORDER_CONSTANT)
    size = padded.shape[1] // shrink, len(padded) // shrink
    return cv2.resize(cv2.cvtColor(padded, cv2.COLOR_RGBA2mRGBA), size, interpolation=cv2.INTER_AREA)


def fragment_pixels(reader: FragmentReader, numbers: np.ndarray, shrink: int = 1) -> Iterator[tuple[int, np.ndarray]]:
    """Each fragment's place in `numbers`, and its premultiplied pixels, in any order."""
    ids = reader.ids[numbers]
    zooms = zooms_of(reader.straightenings, ids)  # which tell one straightening of a fragment from another
    keys = [(fragment, zoom, shrink) for fragment, zoom in zip(ids.tolist(), zooms.tolist(), strict=True)]
    with _lock:
        cached = [_by_id_and_shrink.get(key) for key in keys]
    yield from ((place, rgba) for place, rgba in enumerate(cached) if rgba is not None)
    missing = [place for place, rgba in enumerate(cached) if rgba is None]
    for position, whole in reader.pixels(numbers[missing]):
        place = missing[position]
        rgba = shrunk(whole, shrink)
        if rgba.nbytes <= CACHE_BYTES:
            with _lock:
                _by_id_and_shrink[keys[place]] = rgba
        yield place, rgba


def forget_fragments() -> None:
    with _lock:
        _by_id_and_shrink.clear()
