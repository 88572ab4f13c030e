"""Which files in a folder are the masks of which scans, by the names and layouts that annotation tools use."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

_SEPARATOR = "[ ._-]"
_MASK_WORDS = rf"(?:(?:cp|binary|instance|seg){_SEPARATOR}?)?masks?"
# These may also name a photograph, of a label for instance, so they count only in a format that keeps exact values.
_WEAK_MASK_WORDS = (
    "labels?|annotations?|segs?|segmentations?(?:class|object)?|instances?|"
    f"mattes?|alphas?|gt|ground{_SEPARATOR}?truths?"
)
_EXACT_SUFFIXES = {".png", ".tif", ".tiff", ".bmp", ".gif", ".pbm", ".pgm"}
_PICTURE_WORDS = "images?|imgs?|jpegimages|scans?|photos?|pictures?|originals?|rgb"


def _at_either_end(words: str) -> re.Pattern[str]:
    return re.compile(rf"^(?:{words})$|{_SEPARATOR}(?:{words})$|^(?:{words}){_SEPARATOR}")


_SURE_WORD = _at_either_end(_MASK_WORDS)
_ANY_WORD = _at_either_end(f"{_MASK_WORDS}|{_WEAK_MASK_WORDS}")
_PICTURE_WORD = _at_either_end(_PICTURE_WORDS)
_ANY_FOLDER = "*"


class _Path(NamedTuple):
    """In lower case."""

    folders: tuple[str, ...]
    stem: str


Keys = Callable[[str], Iterator[_Path]]  # a mask and its scan have one in common


def _path(name: str) -> _Path:
    *folders, stem = posixpath.splitext(name.lower())[0].split("/")
    return _Path(tuple(folders), stem)


def _mask_word(name: str) -> re.Pattern[str]:
    return _ANY_WORD if posixpath.splitext(name.lower())[1] in _EXACT_SUFFIXES else _SURE_WORD


def _is_named_as_mask(name: str) -> bool:
    path = _path(name)
    return any(_mask_word(name).search(part) for part in (*path.folders, path.stem))


def _without(word: re.Pattern[str], path: _Path) -> _Path:
    folders = (word.sub("", folder) for folder in path.folders)
    return _Path(tuple(filter(None, folders)), word.sub("", path.stem))


def _as_it_is(scan: str) -> Iterator[_Path]:
    """A mask's name may keep its scan's suffix."""
    path = _path(scan)
    yield path._replace(stem=posixpath.basename(scan.lower()))
    yield path


def _beside(mask: str) -> Iterator[_Path]:
    """`x_mask.png`, `x.tif.mask.png` or `mask_x.png`."""
    path = _path(mask)
    if _mask_word(mask).search(path.stem):
        yield path._replace(stem=_mask_word(mask).sub("", path.stem))


def _without_mask_words(mask: str) -> Iterator[_Path]:
    """`masks/x.png` for `x.tif`, or `train_masks/x.png` for `train/x.tif`."""
    yield _without(_mask_word(mask), _path(mask))


def _without_picture_words(scan: str) -> Iterator[_Path]:
    """`images/box 1/x.tif` for `masks/box 1/x.png`, or `img_7.tif` for `mask_7.png`."""
    for path in _as_it_is(scan):
        bare = _without(_PICTURE_WORD, path)
        yield bare._replace(stem=path.stem)
        yield bare


def _with_each_folder_left_open(path: _Path, is_open: Callable[[str], object]) -> Iterator[_Path]:
    for place, folder in enumerate(path.folders):
        if is_open(folder):
            yield path._replace(folders=(*path.folders[:place], _ANY_FOLDER, *path.folders[place + 1 :]))


def _in_any_sister_of_masks(mask: str) -> Iterator[_Path]:
    """`masks/x.png` for `plates/x.tif`."""
    word = _mask_word(mask)
    path = _path(mask)
    return _with_each_folder_left_open(path._replace(stem=word.sub("", path.stem)), word.fullmatch)


def _in_any_sister(scan: str) -> Iterator[_Path]:
    for path in _as_it_is(scan):
        yield from _with_each_folder_left_open(path, bool)


_LAYOUTS: list[tuple[Keys, Keys]] = [  # the keys of a mask and those of a scan, from the surest layout down
    (_beside, _as_it_is),
    (_without_mask_words, _as_it_is),
    (_without_mask_words, _without_picture_words),
    (_in_any_sister_of_masks, _in_any_sister),
]


def find_masks(names: Sequence[str]) -> dict[str, str]:
    """The mask file of each scan that has one. A file that is named like a mask, and has no scan, is a scan itself."""
    spare_masks = {name for name in names if _is_named_as_mask(name)}
    masks: dict[str, str] = {}
    for keys_of_mask, keys_of_scan in _LAYOUTS:
        by_key = defaultdict(list)
        for mask in sorted(spare_masks):
            for key in keys_of_mask(mask):
                by_key[key].append(mask)
        if not by_key:
            continue
        not_scans = {*masks, *masks.values(), *(mask for alike in by_key.values() for mask in alike)}
        for name in (name for name in names if name not in not_scans):
            if fitting := next((by_key[key] for key in keys_of_scan(name) if key in by_key), None):
                masks[name] = fitting[-1]
        spare_masks -= {*masks, *masks.values()}
    return masks
