"""Reads what formats 1 and 2 wrote as if this one had. Nothing stored is changed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from archive_restore.archive.scan_records import Scan
from archive_restore.archive.tables import CONTENT, FRAGMENT, JOIN, PLACEMENT

_RENAMED_FIELDS = {"turn": "rotation", "shift": "translation", "twin": "reverse_side"}
# By column: these have gained fields.
_GROWN_TABLES = {"contents": CONTENT, "fragments": FRAGMENT, "placements": PLACEMENT, "joins": JOIN}


def field_name(stored: str) -> str:
    return _RENAMED_FIELDS.get(stored, stored)


def present_type(column: str, stored: np.dtype) -> np.dtype:
    """The type that a column of an earlier format is read as."""
    return _GROWN_TABLES.get(column, stored)


def widened(table: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The fields that an earlier format lacked are NaN, or zero if they are whole numbers."""
    if table.dtype == dtype:
        return table
    wider = np.zeros(len(table), dtype)
    for name in dtype.names or ():
        if name in (table.dtype.names or ()):
            wider[name] = table[name]
        elif np.issubdtype(dtype[name].base, np.inexact):
            wider[name] = np.nan
    return wider


def with_lengths(fragments: np.ndarray, read_hulls: Callable[[], Sequence[np.ndarray]]) -> np.ndarray:
    """Format 1 stored no lengths, so they are measured from its hulls."""
    if not np.isnan(fragments["length_px"][:1]).any():
        return fragments
    from archive_restore.geometry.curves import diameter

    measured = fragments.copy()
    measured["length_px"] = [diameter(hull) for hull in read_hulls()]
    return measured


def entry_metadata(key: str, stored: dict[str, Any]) -> dict[str, Any]:
    """A run of format 1 knew one material, and no verdicts."""
    if key != "result/layout" or "materials" in stored:
        return stored
    from archive_restore.materials.registry import DEFAULT_MATERIAL

    only_material = {name: stored[name] for name in ("recipe", "dpi", "zoom", "weights")}
    return stored | {"materials": {DEFAULT_MATERIAL.name: only_material}, "verdicts": 0, "blank": 0}


def verdict_fields(stored: dict[str, Any]) -> dict[str, Any]:
    """In format 2 a pair had one verdict at a time, and anyone's `undo` lifted it."""
    return {"lifts_all": stored["verdict"] == "undo"} | stored


def weights_folders(run_metadata: dict[str, Any]) -> list[Path]:
    """Formats 1 and 2 kept no weights: a finished run recorded only where they lay."""
    return [Path(part["weights"]) for part in run_metadata.get("materials", {}).values() if part["weights"]]


def displaced_record(earlier: Scan | None, later: Scan) -> Scan | None:
    """In formats 1 and 2, whatever came to lie at a path took the place of the scan that had been there.

    Returns that scan's record as it then stood. `later` is of those formats: it states no `change`.
    """
    if earlier and (later.reason or later.content != earlier.content):
        return replace(earlier, superseded=True, stamp="")
    return None


def is_same_file(earlier: Scan, later: Scan) -> bool:
    """Formats 1 and 2 recorded no checksum of the file alone, so there its size and stamp decide."""
    if earlier.sha256:
        return earlier.sha256 == later.sha256
    return earlier.own_stamp == later.own_stamp
