"""Scores what a reviewer is offered where no join was made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from archive_restore.evaluation.exported_tables import JoinRow
from archive_restore.evaluation.scoring import Placed, right_pairs, share
from archive_restore.evaluation.truth import Truth
from archive_restore.geometry.poses import IDENTITY, Pose

FIRST_SUGGESTIONS = 3  # of each piece: as many as a reviewer looks at before moving on


def _would_be_right(truth: Truth, placed: Placed, row: JoinRow, pose: Pose) -> bool:
    a, b = row.pair
    as_suggested = {
        a: replace(placed[a], pose=IDENTITY),
        b: replace(placed[b], pose=pose, assembly=placed[a].assembly),
    }
    return bool(right_pairs(truth, as_suggested, [row.pair]))


def suggested_recall(truth: Truth, placed: Placed, rows: Sequence[JoinRow]) -> float:
    """The share of true pairs that are rightly joined, or whose true pose is among either piece's first suggestions."""
    found = {frozenset(pair) for pair in right_pairs(truth, placed, truth.pairs)}
    offered: Counter[str] = Counter()
    for row in sorted(rows, key=lambda row: -row.probability):
        if row.pose is None:
            continue
        offered.update(row.pair)
        is_among_first = min(offered[name] for name in row.pair) <= FIRST_SUGGESTIONS
        if is_among_first and truth.are_neighbours(row.pair) and _would_be_right(truth, placed, row, row.pose):
            found.add(frozenset(row.pair))
    return share(len(found), len(truth.pairs))
