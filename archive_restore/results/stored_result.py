"""The stored result: the last run's placements and joins, under the amendment that verdicts have made since."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import PLACEMENT
from archive_restore.results.join_store import StoredJoins, write_solved
from archive_restore.results.joins import count_used, touching

LAYOUT = "result/layout"
JOINS = "result/joins"
AMENDMENT = "result/amendment"


def last_metadata(archive: Archive) -> dict[str, Any]:
    """What the last finished run recorded, if there was one. `verdicts` counts the batches that it reflects."""
    if LAYOUT not in archive.entries:
        return {}
    metadata = archive.entries[LAYOUT].metadata | {"used": archive.entries[JOINS].metadata["used"]}
    if AMENDMENT in archive.entries:
        metadata |= archive.entries[AMENDMENT].metadata
    return metadata


def _amendment(archive: Archive) -> Segment | None:
    return archive.entries[AMENDMENT].segment if AMENDMENT in archive.entries else None


def amended_placements(archive: Archive) -> np.ndarray:
    """Of the fragments that verdicts have had solved again since the last run."""
    segment = _amendment(archive)
    return archive.segments.read([segment], "placements")[0] if segment else np.empty(0, PLACEMENT)


def last_placements(archive: Archive) -> np.ndarray:
    """In order of id."""
    if LAYOUT not in archive.entries:
        return np.empty(0, PLACEMENT)
    (stored,) = archive.segments.read([archive.segment(LAYOUT)], "placements")
    placed = stored.view(np.uint8).copy().view(PLACEMENT)  # far quicker than a copy field by field
    amended = amended_placements(archive)
    placed[np.searchsorted(placed["id"], amended["id"])] = amended
    return placed


def last_joins(archive: Archive) -> StoredJoins:
    entry = Entry(archive.segment(JOINS), archive.entries[JOINS].metadata)
    return StoredJoins(archive.segments, entry, _amendment(archive))


class ResultVersion(NamedTuple):
    """It differs once anyone has finished a run or amended the result."""

    layout: Entry | None
    amendment: Entry | None


def result_version(archive: Archive) -> ResultVersion:
    return ResultVersion(archive.entries.get(LAYOUT), archive.entries.get(AMENDMENT))


class Draft:
    """The whole result in memory, while verdicts are applied to it."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._version = result_version(archive)
        self.metadata = last_metadata(archive)
        self.placed = last_placements(archive)
        self.joins = last_joins(archive).whole()
        self.solved_again = np.zeros(len(self.placed), bool)

    def commit(self, batches: int) -> bool:
        """Stores the difference as the amendment, which reflects so many `batches` of verdicts.

        Returns False, and changes nothing, if another writer has changed the result since it was read.
        """
        if self.solved_again.any():
            # With no inputs named, the result is out of date: the next run searches further for these fragments.
            metadata = {"inputs": "", "used": count_used(self.joins, self.placed)}
            segment: Segment | None = self._write_difference()
        else:
            metadata = {"inputs": self.metadata["inputs"], "used": self.metadata["used"]}
            segment = _amendment(self._archive)
        entry = Entry(segment, metadata | {"verdicts": batches})
        return self._archive.commit(
            {AMENDMENT: entry}, [AMENDMENT], lambda: result_version(self._archive) == self._version
        )

    def _write_difference(self) -> Segment:
        """From the last run's result, so it takes in the last amendment."""
        differs = self.solved_again.copy()
        differs[np.searchsorted(self.placed["id"], amended_placements(self._archive)["id"])] = True
        placed = self.placed[differs]
        return write_solved(self._archive.segments, placed, self.joins[touching(self.joins, placed["id"])])
