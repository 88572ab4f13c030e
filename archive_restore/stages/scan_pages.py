"""Finds the fragments on each page of a scan's file, with its mask file where that fits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from archive_restore.errors import ScanError
from archive_restore.readers.decode import Decoded, PictureFile, Stretch, turned
from archive_restore.readers.page_copies import find_copies
from archive_restore.readers.rasters import NoPicture
from archive_restore.segmentation.cutouts import find_cutouts
from archive_restore.segmentation.detections import Box, Cutout, Detections, Note, PlateNetworks
from archive_restore.segmentation.given_masks import pieces_in_mask
from archive_restore.segmentation.mask_fit import judge_fit

CLEARLY_BETTER = 1.3  # times the contrast, for a mask to be turned with its scan although it could lie as it is


class FoundPage(NamedTuple):
    number: int
    decoded: Decoded | None  # None if it was passed over, as its note says
    found: Detections


class _Masked(NamedTuple):
    cutouts: list[Cutout] | None = None
    misfit: str = ""  # why the mask was not used


def find_on_pages(data: bytes, mask_data: bytes | None, networks: PlateNetworks) -> Iterator[FoundPage]:
    """One at a time, so that only one page's pixels are held. A mask file's pages go with the scan's, in order."""
    file = PictureFile(data)
    copies = find_copies(data, file.pictures)
    masks = _mask_pages(mask_data)
    for number, page in file.pages.items():
        if isinstance(page, NoPicture):
            yield _passed_over(number, page.why, Box(0, 0, 0, 0))
        elif number in copies:
            yield _passed_over(number, f"smaller copy of page {copies[number]}", Box(0, 0, page.width, page.height))
        else:
            mask = next(masks, None)
            with _blamed_on(f"page {number}: " if len(file.pages) > 1 else ""):
                decoded = file.decode(number)
                is_clear = len(file.pictures) > 1 and _is_transparent(decoded)
                found = Detections() if is_clear else _find(decoded, mask, networks)
            if is_clear:
                found.note_whole("empty plate", decoded.pixels)
            yield FoundPage(number, decoded, found)


def _is_transparent(decoded: Decoded) -> bool:
    return decoded.pixels.shape[2] == 4 and not decoded.pixels[..., 3].any()


def _passed_over(number: int, why: str, box: Box) -> FoundPage:
    return FoundPage(number, None, Detections(notes=[Note(why, box, set_aside=True)]))


@contextmanager
def _blamed_on(part: str) -> Iterator[None]:
    try:
        yield
    except ScanError as error:
        raise ScanError(f"{part}{error}") from error


def _mask_pages(data: bytes | None) -> Iterator[np.ndarray]:
    if data is None:
        return
    with _blamed_on("its mask file: "):
        file = PictureFile(data)
        copies = find_copies(data, file.pictures)
        yield from (file.samples(number) for number in file.pictures if number not in copies)


def _find(decoded: Decoded, mask: np.ndarray | None, networks: PlateNetworks) -> Detections:
    masked = _Masked() if mask is None else _cut_by_mask(decoded, mask)
    found = find_cutouts(decoded.pixels, masked.cutouts, networks)
    if masked.misfit:
        height, width = decoded.pixels.shape[:2]
        what = f"mask that does not fit its scan, and was not used: {masked.misfit}"
        found.notes.append(Note(what, Box(0, 0, width, height), set_aside=False))
    return found


def _cut_by_mask(decoded: Decoded, mask: np.ndarray) -> _Masked:
    """Many tools ignore a photograph's EXIF turn, so its mask may have been drawn on it before or after that."""
    ways = [mask] if decoded.orientation == 1 else [mask, turned(mask, decoded.orientation)]
    stretched = (_stretched(way, decoded.stretch) for way in ways)
    of_its_size = [way for way in stretched if way.shape[:2] == decoded.pixels.shape[:2]]
    if not of_its_size:
        return _Masked(misfit=f"it is {mask.shape[1]} x {mask.shape[0]} px")
    best = _Masked(misfit="its outlines are not those of the pieces")
    contrast_to_beat = 0.0
    for way in of_its_size:
        with _blamed_on("its mask file: "):
            cutouts = pieces_in_mask(way)
        fit = judge_fit(decoded.pixels, cutouts)
        if fit.is_plausible and fit.contrast > contrast_to_beat:
            best = _Masked(cutouts)
            contrast_to_beat = CLEARLY_BETTER * fit.contrast
    return best


def _stretched(mask: np.ndarray, stretch: Stretch) -> np.ndarray:
    """As its scan was, without mixing its values."""
    if stretch == Stretch():
        return mask
    rows = (np.arange(round(mask.shape[0] * stretch.down)) + 0.5) / stretch.down
    columns = (np.arange(round(mask.shape[1] * stretch.across)) + 0.5) / stretch.across
    return mask[np.ix_(rows.astype(int), columns.astype(int))]
