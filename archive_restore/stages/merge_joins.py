"""Merge joins: make a run's table from the last result's and from what each partition of each round found.

Some tasks sift those and deal out the rows that are still true. Then one task for each share of the table writes it.
Before that, the joins in use are dealt out in the same way, to find which of them loops confirm.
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
from archive_restore.results.confirmation import HOLD, Confirmation, confirm
from archive_restore.results.join_store import CarriedJoins, write_share
from archive_restore.results.joins import (
    among,
    among_pairs,
    count_used,
    first_sides,
    latest_of_each_pair,
    still_true,
)
from archive_restore.results.run_state import State
from archive_restore.results.vetting import Corrections, with_lowered_candidates
from archive_restore.runtime.executor import Executor, Future, scatter

FRAGMENTS_PER_SHARE = 250_000  # they have about a million rows
PARTITIONS_PER_TASK = 256
CARRIED_ROUND = 0
_PLACED_FIELDS = ["id", "assembly", "reverse_side", "material"]


class Revision(NamedTuple):
    """What vetting has made of the rows that a run's rounds found."""

    bridges: np.ndarray  # of `JOIN`. They take the place of any other row of their pairs
    corrections: Corrections  # for the candidates


NO_REVISION = Revision(np.empty(0, JOIN), {})


class _Outcome(NamedTuple):
    """All that the tasks need to know of the run. The arrays are by fragment."""

    placed: np.ndarray  # only `_PLACED_FIELDS`
    changed_in: np.ndarray  # the last round in which its assembly changed
    groups: np.ndarray  # a row's share follows from the lower of its two ends' groups
    shares: int
    corrections: Corrections
    used_only: bool = False


class _Found(NamedTuple):
    round_number: int
    segment: Segment


class _Dealt(NamedTuple):
    """For each task that has sifted some rows, the latest first, the future of its rows for each share."""

    found: list[list[Future]]
    carried: list[list[Future]]

    def share(self, number: int) -> list[Future]:
        return [rows[number] for rows in (*self.found, *self.carried)]


def _count_shares(fragments: int) -> int:
    return max(math.ceil(fragments / FRAGMENTS_PER_SHARE), 1)


def _by_share(outcome: _Outcome, rows: np.ndarray) -> list[np.ndarray]:
    """In the order given."""
    joins = among(rows, outcome.placed["id"])
    share_of_row = np.minimum(outcome.groups[joins.a], outcome.groups[joins.b]) % outcome.shares
    return [joins.rows[share_of_row == share] for share in range(outcome.shares)]


def _sift(outcome: _Outcome, tables: Iterable[tuple[int, np.ndarray]]) -> np.ndarray:
    kept = [np.empty(0, JOIN)]
    for round_number, table in tables:
        wanted = table[table["used"]] if outcome.used_only else table
        kept.append(still_true(wanted, round_number, outcome.placed, outcome.changed_in))
    return np.concatenate(kept)


def _sift_found(store: Segments, outcome: _Outcome, found: Sequence[_Found]) -> list[np.ndarray]:
    """A task with a result for each share."""
    tables = store.read([one.segment for one in found], "joins")
    rows = _sift(outcome, zip((one.round_number for one in found), tables, strict=True))
    return _by_share(outcome, with_lowered_candidates(rows, outcome.placed, outcome.corrections))


def _sift_carried(outcome: _Outcome, carried: CarriedJoins, share: int) -> list[np.ndarray]:
    """A task with a result for each share. It reads one share of the last result's."""
    own = carried._replace(stored=carried.stored.by_share()[share])
    return _by_share(outcome, _sift(outcome, ((CARRIED_ROUND, table) for table in own.tables())))


def _deal(
    store: Segments,
    executor: Executor,
    outcome: Future,
    shares: int,
    carried: CarriedJoins | None,
    rounds: Sequence[Sequence[Segment]],
) -> _Dealt:
    found = [_Found(number, segment) for number, segments in enumerate(rounds, 1) for segment in segments]
    found.sort(key=lambda one: -one.round_number)
    dealt = _Dealt([], [])
    for first in range(0, len(found), PARTITIONS_PER_TASK):
        some = found[first : first + PARTITIONS_PER_TASK]
        dealt.found.append(scatter(executor, shares, _sift_found, store, outcome, some))
    if carried:
        shared = executor.share(carried)
        for share in range(len(carried.stored.shares)):
            dealt.carried.append(scatter(executor, shares, _sift_carried, outcome, shared, share))
    return dealt


def _confirm(placed: np.ndarray, found: int, *latest_first: np.ndarray) -> tuple[Confirmation, np.ndarray]:
    """A task. The first so many tables were `found` in this run. Also returns whether each bridge is in those."""
    confirmation = confirm(latest_of_each_pair(latest_first), placed)
    return confirmation, among_pairs(confirmation.bridges, np.concatenate([np.empty(0, JOIN), *latest_first[:found]]))


def confirm_joins(
    store: Segments, executor: Executor, carried: CarriedJoins | None, rounds: Sequence[Sequence[Segment]], state: State
) -> tuple[Confirmation, np.ndarray]:
    """What holds each fragment of a run's `state`; and whether each of the bridges was made in this run."""
    placed = repack_fields(state.placed[_PLACED_FIELDS]).copy()
    placed["assembly"] = state.assembly_of
    shares = _count_shares(len(placed))
    sheets = state.sheets
    outcome = executor.share(_Outcome(placed, np.zeros(len(placed), np.int8), sheets, shares, {}, used_only=True))
    dealt = _deal(store, executor, outcome, shares, carried, rounds)

    members = [np.flatnonzero(sheets % shares == share) for share in range(shares)]
    tasks = [
        executor.submit(_confirm, placed[members[share]], len(dealt.found), *dealt.share(share))
        for share in range(shares)
    ]
    confirmations, are_new = zip(*map(executor.result, tasks), strict=True)
    holds = np.empty(len(placed), HOLD)
    holds[np.concatenate(members)] = np.concatenate([confirmation.holds for confirmation in confirmations])
    bridges = np.concatenate([confirmation.bridges for confirmation in confirmations])
    return Confirmation(holds, bridges), np.concatenate(are_new)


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
    revision: Revision = NO_REVISION,
) -> list[Entry]:
    """The shares of the table. The first has their number, and the count of all their joins."""
    shares = _count_shares(len(placed))
    pieces = first_sides(placed, np.arange(len(placed))).astype(np.int32)  # so a join's two sides fall in one share
    outcome = _Outcome(repack_fields(placed[_PLACED_FIELDS]), changed_in, pieces, shares, revision.corrections)
    shared = executor.share(outcome)
    dealt = _deal(store, executor, shared, shares, carried, rounds)

    revised = _by_share(outcome, revision.bridges)
    writing = [executor.submit(_write, store, shared, revised[share], *dealt.share(share)) for share in range(shares)]
    first, *others = map(executor.result, writing)
    used = sum(entry.metadata["used"] for entry in (first, *others))
    return [replace(first, metadata=first.metadata | {"used": used, "shares": shares}), *others]
