"""Finds fragments by the names that people know them by."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from archive_restore.archive.verdict_log import Pair
from archive_restore.errors import VerdictError
from archive_restore.readers.typed_names import FileNames, plain
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import Inventory
from archive_restore.results.stored_result import last_placements

_ID = re.compile(r"[fF][0-9a-fA-F]{16}")


class _Index(NamedTuple):
    by_number: dict[str, set[int]]
    by_file: dict[str, set[int]]
    files: FileNames


class FragmentNames:
    """A name is a fragment's id, its inventory number, or the name of a scan that shows it alone."""

    def __init__(self, inventory: Inventory, placed: np.ndarray, erased: Collection[int] = ()) -> None:
        """The ids in `erased` are accepted although the archive holds their fragments no more."""
        self.inventory = inventory
        self.placed = placed
        self._placed_ids = np.ascontiguousarray(placed["id"])
        self._erased = erased

    def reverse_sides(self, fragments: np.ndarray) -> np.ndarray:
        """By id. A fragment with no other side is its own."""
        places, is_placed = find_ids(self._placed_ids, fragments)
        reverse_sides = fragments.copy()
        reverse_sides[is_placed] = self.placed["reverse_side"][places[is_placed]]
        return reverse_sides

    def piece(self, fragment: int) -> int:
        """The lower id of its two sides."""
        return min(fragment, int(self.reverse_sides(np.array([fragment], np.uint64))[0]))

    def pairs(self, faces: Sequence[Pair]) -> list[Pair]:
        """Each as its two pieces, the lower first."""
        ends = np.array(faces, np.uint64).ravel()
        pieces = np.minimum(ends, self.reverse_sides(ends)).reshape(-1, 2)
        return [(first, second) for first, second in np.sort(pieces, axis=1).tolist()]

    def pair(self, a: int, b: int) -> Pair:
        return self.pairs([(a, b)])[0]

    @cached_property
    def _index(self) -> _Index:
        by_number = defaultdict(set)
        by_file = defaultdict(set)
        for place, fragment in enumerate(self.inventory.ids.tolist()):
            for scan, _ in self.inventory.sightings(place):
                by_file[scan.file].add(fragment)
                for number in {scan.inventory, *scan.inventory.split("; ")} - {""}:
                    by_number[plain(number)].add(fragment)
        return _Index(by_number, by_file, FileNames(list(by_file)))

    @cached_property
    def _stored_ids(self) -> np.ndarray:
        return np.unique(self.inventory.batches.fragments["id"])

    def _by_id(self, text: str) -> int | None:
        """Any id that was ever exported: that of a piece's earlier scan leads to its present one."""
        if not _ID.fullmatch(text):
            return None
        fragment = self.inventory.stand_in(int(text[1:], 16)).id
        stored = find_ids(self._stored_ids, np.array([fragment], np.uint64))[1][0]
        return fragment if stored or fragment in self._erased else None

    def find(self, typed: str) -> int:
        text = typed.removeprefix("'").removeprefix("./")  # as our own tables guard text against spreadsheets
        fragment = self._by_id(text)
        if fragment is not None:
            return fragment
        index = self._index
        found = index.by_number.get(plain(text))
        found = found or {fragment for file in index.files.find(text) for fragment in index.by_file[file]}
        pieces = {self.piece(fragment) for fragment in found}
        if not pieces:
            raise VerdictError(f"{typed!r} is no fragment of this archive")
        if len(pieces) > 1:
            raise VerdictError(f"{typed!r} names {len(pieces)} fragments: give the id from placements.csv")
        return min(found)

    def find_as_scanned(self, typed: str) -> int:
        """Like `find`, but the id of a piece's earlier scan stays what it is."""
        found = self.find(typed)
        return int(typed[1:], 16) if _ID.fullmatch(typed) else found


def names_in(inventory: Inventory, erased: Collection[int] = ()) -> FragmentNames:
    return FragmentNames(inventory, last_placements(inventory.archive), erased)
