"""Lineage: the members of every assembly that has ceased to be, so that its id still leads to what it became."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.tables import FORMER
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import Inventory

LINEAGE = "lineage"
SMALL_SEGMENT_BYTES = 2**19  # one this small is written again with the new rows, or each verdict would add a key
WITHDRAWN = 0  # in place of an assembly's id


class Descent(NamedTuple):
    """So many fragments of a former assembly now lie in this one."""

    former: int
    assembly: int
    fragments: int


def _read_members(archive: Archive, keys: list[str]) -> np.ndarray:
    tables = archive.segments.read([archive.segment(key) for key in keys], "members")
    return np.concatenate([np.empty(0, FORMER), *tables])


def keep_lineage(archive: Archive, before: np.ndarray, after: np.ndarray) -> None:
    """Call it before the placements `before` give way to those `after`."""
    retired = before[~np.isin(before["assembly"], after["assembly"])][["id", "assembly"]].astype(FORMER)
    small = [key for key in archive.under(LINEAGE) if archive.segment(key).size < SMALL_SEGMENT_BYTES]
    known = _read_members(archive, small)
    retired = retired[~np.isin(retired["assembly"], known["assembly"])]
    if len(retired):
        members = np.concatenate([known, retired])
        label = archive.label(f"{LINEAGE}/{digest(members)}")._replace(replaces=small)
        archive.commit_lasting(archive.segments.write({"members": members}, label), label)


def descents(inventory: Inventory, placed: np.ndarray) -> list[Descent]:
    """For each id that no assembly of `placed` has, in order, with its largest share first."""
    members = _read_members(inventory.archive, list(inventory.archive.under(LINEAGE)))
    members = members[~np.isin(members["assembly"], placed["assembly"])]
    former, ids = np.unique(np.stack([members["assembly"], members["id"]]), axis=1)
    matched_as = np.array([inventory.stand_in(fragment).id for fragment in ids.tolist()], np.uint64)
    places, is_placed = find_ids(np.ascontiguousarray(placed["id"]), matched_as)
    now = np.full(len(ids), WITHDRAWN, np.uint64)
    now[is_placed] = placed["assembly"][places[is_placed]]

    pairs, counts = np.unique(np.stack([former, now]), axis=1, return_counts=True)
    order = np.lexsort((-counts, pairs[0]))
    return [Descent(*row) for row in zip(*pairs[:, order].tolist(), counts[order].tolist(), strict=True)]
