"""Tasks over the table of joins, which the driver of a run never holds whole."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import JOIN
from archive_restore.results.inventory import find_ids
from archive_restore.results.stored_result import JoinTable, surest_first
from archive_restore.verdicts.overturning import pieces_after

JOINS_PER_ROW = 100_000


def among(joins: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The joins between these fragments, and the places of their two ends."""
    (a, has_a), (b, has_b) = find_ids(ids, joins["a"]), find_ids(ids, joins["b"])
    return joins[has_a & has_b], a[has_a & has_b], b[has_a & has_b]


def pieces_left(
    table: JoinTable, placed: np.ndarray, kept: np.ndarray, constraints: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`pieces_after` for a whole result, of which only the `kept` fragments remain."""
    rows, a, b = among(table.whole(), placed["id"].copy())
    holds = rows["used"] & kept[a] & kept[b]
    return pieces_after(rows[holds], a[holds], b[holds], placed, constraints, np.empty(0, int))


def carried_joins(joins: np.ndarray, ids: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """The joins among `ids`, less the used ones that were undone."""
    rows, a, b = among(joins, ids)
    return rows[~rows["used"] | (pieces[a] == pieces[b])]


def current_joins(rounds: Sequence[Iterable[np.ndarray]], placed: np.ndarray, changed_in: np.ndarray) -> np.ndarray:
    """One table, surest first, from the carried joins (round 0) and each round's since.

    A candidate that was weighed before either of its assemblies last changed is out of date, and left out.
    """
    kept, ids, assembly_of = [np.empty(0, JOIN)], placed["id"].copy(), placed["assembly"]
    for number, tables in reversed(list(enumerate(rounds))):
        for joins, a, b in (among(table, ids) for table in tables):
            current = (assembly_of[a] != assembly_of[b]) & (np.maximum(changed_in[a], changed_in[b]) <= number)
            kept.append(joins[np.where(joins["used"], assembly_of[a] == assembly_of[b], current)])
    joins = np.concatenate(kept)
    joins = joins[np.lexsort((joins["b"], joins["a"]))]  # stable, so each pair's latest row comes first
    first = np.r_[True, (joins["a"][1:] != joins["a"][:-1]) | (joins["b"][1:] != joins["b"][:-1])]
    return surest_first(joins[first[: len(joins)]])


def count_used(joins: np.ndarray, placed: np.ndarray) -> int:
    """A join between two-sided pieces has a row for each side, and counts once."""
    _, *ends = among(joins[joins["used"]], placed["id"].copy())
    a, b = np.sort(
        [np.minimum(end, find_ids(placed["id"].copy(), placed["reverse_side"][end])[0]) for end in ends], axis=0
    )
    return len(np.unique(a << 32 | b))


def merge_joins(
    store: Segments,
    earlier: tuple[JoinTable, np.ndarray, np.ndarray] | None,
    rounds: Sequence[Sequence[Segment]],
    placed: np.ndarray,
    changed_in: np.ndarray,
) -> tuple[Segment, dict[str, int]]:
    """Stores a run's joins. `earlier` is the last run's table, the ids that carry over from it, and their pieces."""
    carried = (carried_joins(part, *earlier[1:]) for part in earlier[0].parts()) if earlier else ()
    joins = current_joins([carried, *(store.read(found, "joins") for found in rounds)], placed, changed_in)
    rows = np.array_split(joins, len(joins) // JOINS_PER_ROW + 1)
    return store.write({"joins": rows}), {"rows": len(rows), "used": count_used(joins, placed)}
