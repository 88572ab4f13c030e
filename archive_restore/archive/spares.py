"""A lasting segment's spare: a second copy of all its files but the scans' own bytes, kept apart from it as a zip."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping

# These hold the user's own files, which are too large to keep twice. Each of their rows has its own checksum.
ORIGINAL_COLUMNS = ("files", "mask_files", "solids", "textures")


def is_spared(path: str) -> bool:
    return not path.startswith(tuple(f"{column}/c/" for column in ORIGINAL_COLUMNS))


def pack_spare(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as spare:
        for path in filter(is_spared, files):
            spare.writestr(zipfile.ZipInfo(path), files[path])
    return packed.getvalue()


def unpack_spare(data: bytes | None) -> dict[str, bytes]:
    """Nothing if it is missing or damaged."""
    try:
        with zipfile.ZipFile(io.BytesIO(data or b"")) as spare:
            return {path: spare.read(path) for path in spare.namelist()}
    except Exception:  # what zipfile raises depends on which byte is wrong
        return {}
