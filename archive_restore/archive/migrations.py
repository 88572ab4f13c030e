"""Reads the records that earlier formats wrote as if this one had."""

from __future__ import annotations

import numpy as np

_RENAMED_IN_FORMAT_3 = {"turn": "rotation", "shift": "translation", "twin": "reverse_side"}


def field_name(stored: str) -> str:
    return _RENAMED_IN_FORMAT_3.get(stored, stored)


def widened(table: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A writable copy. The fields that an earlier format lacked are NaN, or zero if they are whole numbers."""
    if table.dtype == dtype:
        return table.view(np.uint8).copy().view(dtype)
    wider = np.zeros(len(table), dtype)
    for name in dtype.names or ():
        if name in (table.dtype.names or ()):
            wider[name] = table[name]
        elif np.issubdtype(dtype[name].base, np.inexact):
            wider[name] = np.nan
    return wider
