"""Tasks over the table of joins, which the driver never holds whole."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import JOIN
from archive_restore.pipeline.inventory import find_ids
from archive_restore.pipeline.state import linked

JOINS_PER_ROW = 100_000


def _among(joins: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The joins between these fragments, and the places of their two ends."""
    (a, has_a), (b, has_b) = find_ids(ids, joins["a"]), find_ids(ids, joins["b"])
    return joins[has_a & has_b], a[has_a & has_b], b[has_a & has_b]


def pieces_left(store: Segments, joins: Segment, placed_ids: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Labels the placed fragments by what still holds together through the `kept` ones."""
    rows, a, b = _among(store.read([joins], "joins")[0], placed_ids)
    holds = rows["used"] & kept[a] & kept[b]
    return linked(len(kept), a[holds], b[holds])


def merge_joins(
    store: Segments,
    rounds: Sequence[Sequence[Segment]],
    placed: np.ndarray,
    carried: np.ndarray,
    changed_in: np.ndarray,
) -> tuple[Segment, dict[str, int]]:
    """One table, surest first, from the last run's joins among the `carried` ids (round 0) and each round's since.

    A candidate that was weighed before either of its assemblies last changed is out of date, and left out.
    """
    kept, ids, owners = [np.empty(0, JOIN)], placed["id"].copy(), placed["assembly"]
    for number, segments in reversed(list(enumerate(rounds))):
        for table in store.read(segments, "joins"):
            joins, a, b = _among(table if number else _among(table, carried)[0], ids)
            current = (owners[a] != owners[b]) & (np.maximum(changed_in[a], changed_in[b]) <= number)
            kept.append(joins[np.where(joins["used"], owners[a] == owners[b], current)])
    joins = np.concatenate(kept)
    joins = joins[np.lexsort((joins["b"], joins["a"]))]  # stable, so each pair's latest row comes first
    joins = joins[np.r_[True, (joins["a"][1:] != joins["a"][:-1]) | (joins["b"][1:] != joins["b"][:-1])][: len(joins)]]
    joins = joins[np.lexsort((-joins["probability"], ~joins["used"]))]
    rows = np.array_split(joins, len(joins) // JOINS_PER_ROW + 1)
    used = joins[joins["used"]]
    pieces = np.sort([np.minimum(used[end], placed["twin"][np.searchsorted(ids, used[end])]) for end in "ab"], axis=0)
    return store.write({"joins": rows}), {"rows": len(rows), "used": np.unique(pieces, axis=1).shape[1]}
