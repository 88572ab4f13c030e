"""Merge joins: make a run's table from the last result's and from what each partition of each round found.

Some tasks sift those and deal out the rows that are still true. Then one task for each share of the table writes it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import repack_fields

from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import JOIN
from archive_restore.results.join_store import CarriedJoins, write_share
from archive_restore.results.joins import among, count_used, first_sides, latest_of_each_pair, still_true
from archive_restore.runtime.executor import Executor, scatter

FRAGMENTS_PER_SHARE = 250_000  # they have about a million rows
PARTITIONS_PER_TASK = 256
CARRIED_ROUND = 0


class _Outcome(NamedTuple):
    """All that the tasks need to know of the run, by fragment."""

    placed: np.ndarray  # only the id, assembly and reverse side
    changed_in: np.ndarray  # the last round in which its assembly changed
    shares: int


class _Found(NamedTuple):
    round_number: int
    segment: Segment


def _deal(outcome: _Outcome, tables: Iterable[tuple[int, np.ndarray]]) -> list[np.ndarray]:
    """By share, in the order given. All the rows between two pieces fall in one share, whichever sides they join."""
    placed = outcome.placed
    rows = [still_true(table, round_number, placed, outcome.changed_in) for round_number, table in tables]
    joins = among(np.concatenate([np.empty(0, JOIN), *rows]), placed["id"])
    first_piece = np.minimum(first_sides(placed, joins.a), first_sides(placed, joins.b))
    return [joins.rows[first_piece % outcome.shares == share] for share in range(outcome.shares)]


def _sift_found(store: Segments, outcome: _Outcome, found: Sequence[_Found]) -> list[np.ndarray]:
    """A task with a result for each share."""
    tables = store.read([one.segment for one in found], "joins")
    return _deal(outcome, zip((one.round_number for one in found), tables, strict=True))


def _sift_carried(outcome: _Outcome, carried: CarriedJoins, share: int) -> list[np.ndarray]:
    """A task with a result for each share. It reads one share of the last result's."""
    own = carried._replace(stored=carried.stored.by_share()[share])
    return _deal(outcome, ((CARRIED_ROUND, table) for table in own.tables()))


def _write(store: Segments, outcome: _Outcome, *latest_first: np.ndarray) -> Entry:
    """A task."""
    joins = latest_of_each_pair(latest_first)
    return write_share(store, joins, count_used(joins, outcome.placed))


def merge_joins(
    store: Segments,
    executor: Executor,
    carried: CarriedJoins | None,
    rounds: Sequence[Sequence[Segment]],
    placed: np.ndarray,
    changed_in: np.ndarray,
) -> list[Entry]:
    """The shares of the table. The first has their number, and the count of all their joins."""
    shares = max(math.ceil(len(placed) / FRAGMENTS_PER_SHARE), 1)
    outcome = executor.share(_Outcome(repack_fields(placed[["id", "assembly", "reverse_side"]]), changed_in, shares))

    found = [_Found(number, segment) for number, segments in enumerate(rounds, 1) for segment in segments]
    found.sort(key=lambda one: -one.round_number)
    dealt = [
        scatter(executor, shares, _sift_found, store, outcome, found[first : first + PARTITIONS_PER_TASK])
        for first in range(0, len(found), PARTITIONS_PER_TASK)
    ]
    if carried:
        shared = executor.share(carried)
        for share in range(len(carried.stored.shares)):
            dealt.append(scatter(executor, shares, _sift_carried, outcome, shared, share))

    writing = [executor.submit(_write, store, outcome, *(rows[share] for rows in dealt)) for share in range(shares)]
    first, *others = map(executor.result, writing)
    used = sum(entry.metadata["used"] for entry in (first, *others))
    return [replace(first, metadata=first.metadata | {"used": used, "shares": shares}), *others]
