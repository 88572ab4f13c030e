"""Reads the whole pictures that simulation and training tear."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from archive_restore.errors import RestoreError, ScanError
from archive_restore.readers.decode import decode
from archive_restore.readers.file_names import is_clutter
from archive_restore.simulation.variations import shrunk

SMALLEST_SIDE_PX = 64
log = logging.getLogger(__name__)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise RestoreError(f"{path}: no such file or folder")
    if path.is_file():
        return [path]
    return sorted(p for p in path.rglob("*") if p.is_file() and not is_clutter(p.relative_to(path).as_posix()))


def _read_picture(file: Path, longest_side_px: int) -> np.ndarray:
    rgb = np.ascontiguousarray(decode(file.read_bytes()).pixels[..., :3])
    picture = shrunk(rgb, longest_side_px)
    if min(picture.shape[:2]) < SMALLEST_SIDE_PX:
        raise ScanError(f"under {SMALLEST_SIDE_PX} px across, too small to tear")
    return picture


def read_originals(paths: Sequence[Path], longest_side_px: int) -> Iterator[tuple[Path, np.ndarray]]:
    """Each readable picture in these files and folders, as RGB. The others are named in a warning."""
    found = 0
    for file in [file for path in paths for file in _files(path)]:
        try:
            picture = _read_picture(file, longest_side_px)
        except (ScanError, OSError) as error:
            log.warning("%s passed over: %s", file, error)
            continue
        found += 1
        yield file, picture
    if not found:
        raise RestoreError(f"no readable picture in {', '.join(map(str, paths))}")
