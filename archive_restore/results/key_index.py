"""Finds the rows that have a key, at 12 bytes a row where a dictionary takes over 100."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np


def key_number(key: int | str) -> int:
    """A text is known by a 64-bit hash, as a scan is. It differs between processes, so no order may depend on it."""
    return hash(key) % 2**64 if isinstance(key, str) else key


def last_of_each(chosen: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """Marks the last of the `chosen` rows that agree in all the `keys`."""
    rows = np.flatnonzero(chosen)
    rows = rows[np.lexsort([key[rows] for key in keys])]
    ends_group = np.ones(len(rows), bool)
    ends_group[:-1] = np.logical_or.reduce([np.diff(key[rows]) != 0 for key in keys])
    is_last = np.zeros(len(chosen), bool)
    is_last[rows[ends_group]] = True
    return is_last


class KeyIndex:
    def __init__(self, numbers: np.ndarray) -> None:
        """`numbers` has each row's `key_number`."""
        self._order = np.argsort(numbers, kind="stable").astype(np.int32)
        self._sorted = numbers[self._order].data  # one key is found faster by `bisect` than by NumPy

    def rows_of(self, key: int | str) -> np.ndarray:
        """In ascending order."""
        number = key_number(key)
        return self._order[bisect_left(self._sorted, number) : bisect_right(self._sorted, number)]

    def __contains__(self, key: int | str) -> bool:
        return len(self.rows_of(key)) > 0

    def __iter__(self) -> Iterator[int]:
        """Each row's `key_number`, in ascending order."""
        return iter(self._sorted)

    def shared_rows(self) -> Iterator[np.ndarray]:
        """The rows of each key that has several."""
        _, firsts, counts = np.unique(self._sorted, return_index=True, return_counts=True)
        for group in np.flatnonzero(counts > 1):
            yield self._order[firsts[group] : firsts[group] + counts[group]]
