"""The stored result: the last run's placements and joins, under the amendment that verdicts have made since."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import JOIN, PLACEMENT
from archive_restore.results.join_store import StoredJoins
from archive_restore.results.joins import among, touching

LAYOUT = "result/layout"
JOINS = "result/joins"
AMENDMENT = "result/amendment"


class ResultKeys(NamedTuple):
    """Where one result lies. `earlier_results.py` knows of others than the last."""

    layout: str
    joins: str
    amendment: str

    def share_keys(self, count: int) -> list[str]:
        """Of the table of joins."""
        return [self.joins, *(f"{self.joins}/{number}" for number in range(1, count))]

    def unamended(self) -> ResultKeys:
        """As its run left it."""
        return self._replace(amendment="")


LAST = ResultKeys(LAYOUT, JOINS, AMENDMENT)


class Excerpt(NamedTuple):
    """Some fragments of a result, in order of id, and joins of theirs."""

    placed: np.ndarray
    joins: np.ndarray

    def joins_touching(self, ids: np.ndarray) -> np.ndarray:
        return self.joins[touching(self.joins, ids)]

    def without(self, ids: np.ndarray) -> Excerpt:
        """The other fragments, with only the joins among themselves."""
        placed = self.placed[~np.isin(self.placed["id"], ids)]
        return Excerpt(placed, among(self.joins if len(placed) else self.joins[:0], placed["id"]).rows)


def last_metadata(archive: Archive, keys: ResultKeys = LAST) -> dict[str, Any]:
    """What the last finished run recorded, if there was one. `verdicts` counts the batches that it reflects."""
    if keys.layout not in archive.entries:
        return {}
    metadata = archive.entries[keys.layout].metadata | {"used": archive.entries[keys.joins].metadata["used"]}
    if keys.amendment in archive.entries:
        metadata |= archive.entries[keys.amendment].metadata
    return metadata


def batches_folded(archive: Archive, keys: ResultKeys = LAST) -> int:
    """So many batches of verdicts were in force for the run. Before format 3 it may be any that the result reflects."""
    metadata = last_metadata(archive, keys)
    return metadata.get("folded", metadata["verdicts"])


def _amendment(archive: Archive, keys: ResultKeys) -> Segment | None:
    return archive.entries[keys.amendment].segment if keys.amendment in archive.entries else None


def amended_placements(archive: Archive, keys: ResultKeys = LAST) -> np.ndarray:
    """Of the fragments that verdicts have had solved again since the last run."""
    segment = _amendment(archive, keys)
    return archive.segments.read([segment], "placements")[0] if segment else np.empty(0, PLACEMENT)


def read_amendment(archive: Archive, keys: ResultKeys) -> Excerpt:
    segment = _amendment(archive, keys)
    joins = archive.segments.read([segment], "joins")[0] if segment else np.empty(0, JOIN)
    return Excerpt(amended_placements(archive, keys), joins)


def last_placements(archive: Archive, keys: ResultKeys = LAST) -> np.ndarray:
    """In order of id."""
    if keys.layout not in archive.entries:
        return np.empty(0, PLACEMENT)
    (stored,) = archive.segments.read([archive.segment(keys.layout)], "placements")
    placed = stored.view(np.uint8).copy().view(PLACEMENT)  # far quicker than a copy field by field
    amended = amended_placements(archive, keys)
    placed[np.searchsorted(placed["id"], amended["id"])] = amended
    return placed


def stored_share_keys(archive: Archive, keys: ResultKeys) -> list[str]:
    first = archive.entries.get(keys.joins, Entry())
    return keys.share_keys(first.metadata.get("shares", 1))


def last_joins(archive: Archive, keys: ResultKeys = LAST) -> StoredJoins:
    shares = [Entry(archive.segment(key), archive.entries[key].metadata) for key in stored_share_keys(archive, keys)]
    return StoredJoins(archive.segments, shares, _amendment(archive, keys))


class ResultVersion(NamedTuple):
    """It differs once anyone has finished a run or amended the result."""

    layout: Entry | None
    amendment: Entry | None


def result_version(archive: Archive) -> ResultVersion:
    return ResultVersion(archive.entries.get(LAYOUT), archive.entries.get(AMENDMENT))
