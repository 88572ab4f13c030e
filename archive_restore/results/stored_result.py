"""The stored result: the last run's placements and joins, under the amendment that verdicts have made since."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import JOIN, PLACEMENT, widened

LAYOUT, JOINS, AMENDMENT = "result/layout", "result/joins", "result/amendment"


def last_metadata(archive: Archive) -> dict[str, Any]:
    """What the last finished run recorded, if there was one. `verdicts` counts the batches that it reflects."""
    if LAYOUT not in archive.entries:
        return {}
    metadata = archive.entries[LAYOUT].metadata | {"used": archive.entries[JOINS].metadata["used"]}
    if "materials" not in metadata:  # format 1 knew torn pieces only
        torn = {name: metadata[name] for name in ("recipe", "dpi", "zoom", "weights")}
        metadata |= {"materials": {"torn": torn}, "verdicts": 0, "blank": 0}
    return metadata | (archive.entries[AMENDMENT].metadata if AMENDMENT in archive.entries else {})


def _amendment(archive: Archive) -> Segment | None:
    return archive.entries[AMENDMENT].segment if AMENDMENT in archive.entries else None


def amended_placements(archive: Archive) -> np.ndarray:
    segment = _amendment(archive)
    return archive.segments.read([segment], "placements")[0] if segment else np.empty(0, PLACEMENT)


def last_placements(archive: Archive) -> np.ndarray:
    """In order of id."""
    if LAYOUT not in archive.entries:
        return np.empty(0, PLACEMENT)
    placed = widened(archive.segments.read([archive.segment(LAYOUT)], "placements")[0], PLACEMENT)
    amended = amended_placements(archive)
    placed[np.searchsorted(placed["id"], amended["id"])] = amended
    return placed


def _ranks(joins: np.ndarray) -> np.ndarray:
    return -(2.0 * joins["used"] + joins["probability"])


def surest_first(joins: np.ndarray) -> np.ndarray:
    return joins[np.argsort(_ranks(joins), kind="stable")]


def touching(joins: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return np.isin(joins["a"], ids) | np.isin(joins["b"], ids)


@dataclass(frozen=True)
class JoinTable:
    """Small enough to hand to a task."""

    store: Segments
    segment: Segment
    rows: int
    amendment: Segment | None

    def parts(self) -> Iterator[np.ndarray]:
        """The used joins first, each kind by falling probability."""
        amended, ids = np.empty(0, JOIN), np.empty(0, np.uint64)
        if self.amendment:
            amended, placed = (self.store.read([self.amendment], name)[0] for name in ("joins", "placements"))
            ids = placed["id"]
        for row in range(self.rows):
            joins = widened(self.store.read_rows([(self.segment, row)], "joins")[0], JOIN)
            due = _ranks(amended) <= (_ranks(joins[-1:])[0] if row + 1 < self.rows else 0)
            yield surest_first(np.concatenate([joins[~touching(joins, ids)], amended[due]])) if len(ids) else joins
            amended = amended[~due]

    def whole(self) -> np.ndarray:
        return np.concatenate(list(self.parts()))


def last_joins(archive: Archive) -> JoinTable:
    return JoinTable(
        archive.segments, archive.segment(JOINS), archive.entries[JOINS].metadata["rows"], _amendment(archive)
    )
