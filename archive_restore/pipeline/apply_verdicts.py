"""Brings the result into line with the verdicts, and stores its difference from the last run's as an amendment.

Each neighbourhood is solved from the origin, under all the verdicts in force in it. One in which no verdict has
changed would come out the same again, so it is kept from the last amendment.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import FORMER, JOIN
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.clustering.labelling import first_members
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.pipeline.solve_again import solve_neighbourhood
from archive_restore.results.confirmation import FalseJoins, confirm, count_false
from archive_restore.results.earlier_results import stored_results
from archive_restore.results.join_store import write_solved
from archive_restore.results.joins import among, count_used, renumbered, surest_first
from archive_restore.results.lineage import keep_lineage
from archive_restore.results.pair_poses import unposed_pairs
from archive_restore.results.stored_result import (
    AMENDMENT,
    LAST,
    Excerpt,
    ResultKeys,
    ResultVersion,
    batches_folded,
    last_metadata,
    last_placements,
    read_amendment,
    result_version,
)
from archive_restore.results.verdicts_in_force import constraints_not_in, distinct_constraints
from archive_restore.verdicts.neighbourhoods import Neighbourhoods
from archive_restore.verdicts.origin import Origin


class _Ruled(NamedTuple):
    """The constraints in force at one time."""

    binding: np.ndarray
    due: np.ndarray  # those, and lifted ones, whose neighbourhoods must be solved again


class _Amended(NamedTuple):
    ruled: _Ruled
    difference: Excerpt  # what that has made of the origin


def _ruled_after(origin: Origin, batches: int) -> _Ruled:
    binding = origin.binding_after(batches)
    return _Ruled(binding, origin.due_under(binding))


def verdicts_are_due(loaded: LoadedArchive, log: VerdictLog) -> bool:
    """Whether there is a result, it lags behind the log, and the fragments are described so that it can catch up."""
    metadata = last_metadata(loaded.archive)
    return bool(metadata) and metadata["verdicts"] < len(log.batches) and loaded.is_embedded


def _is_amended_from(archive: Archive, keys: ResultKeys, origin: Origin) -> bool:
    metadata = last_metadata(archive, keys)
    return keys.amendment in archive.entries and metadata.get("origin", metadata["run"]) == origin.metadata["run"]


def _last_amended(archive: Archive, origin: Origin) -> _Amended:
    """The latest amendment that was worked out from this origin, or else an empty one."""
    for keys in reversed(stored_results(archive)):
        if _is_amended_from(archive, keys, origin):
            ruled = _ruled_after(origin, last_metadata(archive, keys)["verdicts"])
            return _Amended(ruled, read_amendment(archive, keys))
    nothing = origin.binding_after(0)
    return _Amended(_Ruled(nothing, nothing), Excerpt(origin.placed[:0], np.empty(0, JOIN)))


def _in_only_one(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.concatenate([constraints_not_in(some, others), constraints_not_in(others, some)])


def _to_put_back(origin: Origin, neighbourhoods: Neighbourhoods, last: _Amended, now: _Ruled) -> np.ndarray:
    """Whether each fragment is in a neighbourhood, old or new, that holds both pieces of a changed constraint."""
    amended = np.searchsorted(origin.poses.ids, last.difference.placed["id"])
    assembled = unposed_pairs(amended, amended[first_members(last.difference.placed["assembly"])])
    labels = neighbourhoods.labels(distinct_constraints(last.ruled.due, now.due), also_linked=assembled)
    changed = np.concatenate([_in_only_one(last.ruled.binding, now.binding), _in_only_one(last.ruled.due, now.due)])
    within_one = changed[labels[changed["a"]] == labels[changed["b"]]]
    return np.isin(labels, labels[within_one["a"]])


def _solve(loaded: LoadedArchive, origin: Origin, members: np.ndarray, now: _Ruled, near: np.ndarray) -> Excerpt:
    """`near` has at least the origin's joins among the `members`."""
    as_run = Excerpt(origin.placed[members], among(near, origin.poses.ids[members]).rows)
    binding = renumbered(now.binding, members)
    return solve_neighbourhood(loaded, as_run, binding, renumbered(now.due, members), origin.metadata)


def _put_together(origin: Origin, parts: Sequence[Excerpt]) -> Excerpt:
    """Each part has the joins among its own fragments. Those that lead out of it are the origin's."""
    placed = np.concatenate([part.placed for part in parts])
    part_of = np.full(len(origin.placed), -1)
    sizes = [len(part.placed) for part in parts]
    part_of[np.searchsorted(origin.poses.ids, placed["id"])] = np.repeat(np.arange(len(parts)), sizes)
    near = among(origin.joins.touching(placed["id"]), origin.poses.ids)
    leading_out = near.rows[part_of[near.a] != part_of[near.b]]
    joins = np.concatenate([np.empty(0, JOIN), leading_out, *(part.joins for part in parts)])
    return Excerpt(placed[np.argsort(placed["id"])], surest_first(joins[np.lexsort((joins["b"], joins["a"]))]))


def _changed_by_later_runs(archive: Archive, origin: Origin) -> np.ndarray:
    """Whether each fragment lies otherwise in the last run's result, which is what an amendment is laid over."""
    if origin.keys == LAST:
        return np.zeros(len(origin.placed), bool)
    return last_placements(archive, LAST.unamended()) != origin.placed


def _amend(loaded: LoadedArchive, origin: Origin, batches: int) -> _Amended:
    last = _last_amended(loaded.archive, origin)
    now = _ruled_after(origin, batches)
    neighbourhoods = Neighbourhoods(origin.placed, origin.joins.touching)
    put_back = _to_put_back(origin, neighbourhoods, last, now)

    near = origin.joins.touching(origin.poses.ids[put_back])
    to_solve = neighbourhoods.around(now.due[put_back[now.due["a"]]])
    parts = [_solve(loaded, origin, members, now, near) for members in to_solve]
    parts.append(last.difference.without(origin.poses.ids[put_back]))

    covered = np.concatenate([part.placed["id"] for part in parts])
    restored = origin.placed[_changed_by_later_runs(loaded.archive, origin)]
    parts.append(Excerpt(restored, origin.joins.touching(restored["id"])).without(covered))
    return _Amended(now, _put_together(origin, parts))


def _false_joins(origin: Origin, difference: Excerpt, replaced: np.ndarray) -> dict[str, Any] | None:
    """The origin's estimate, if it has one, with the `difference` in place of the joins that it has `replaced`."""
    if "false_joins" not in origin.metadata:
        return None
    placed, joins = difference
    whole = FalseJoins(**origin.metadata["false_joins"])
    before = count_false(confirm(replaced, placed), placed)
    after = count_false(confirm(joins, placed), placed)
    expected = whole.expected + (after.expected - before.expected)
    return FalseJoins(expected, whole.among + after.among - before.among)._asdict()


def _amendment_entry(archive: Archive, origin: Origin, amended: _Amended, batches: int) -> Entry:
    placed, joins = amended.difference
    replaced = origin.joins.touching(placed["id"])
    metadata = {
        # With no inputs named, the result is out of date: the next run searches further for what was solved here.
        "inputs": "" if len(amended.ruled.due) else origin.metadata["inputs"],
        "used": origin.metadata["used"] - count_used(replaced, origin.placed) + count_used(joins, origin.placed),
        "false_joins": _false_joins(origin, amended.difference, replaced),
        "corrections": origin.metadata.get("corrections", {}),
        "verdicts": batches,
        "origin": origin.metadata["run"],
        "folded": batches_folded(archive),
    }
    return Entry(write_solved(archive.segments, placed, joins) if len(placed) else None, metadata)


def _keep_former_ids(archive: Archive, origin: Origin, difference: Excerpt) -> None:
    after = origin.placed[["id", "assembly"]].astype(FORMER)
    after["assembly"][np.searchsorted(origin.poses.ids, difference.placed["id"])] = difference.placed["assembly"]
    keep_lineage(archive, last_placements(archive), after)


def apply_verdicts(loaded: LoadedArchive, log: VerdictLog) -> bool:
    """Returns whether it stored an amendment. If another writer comes first, it starts again from their result."""
    archive = loaded.archive
    stored = False
    while verdicts_are_due(loaded, log):
        version = result_version(archive)
        origin = Origin(loaded.inventory, log)
        if not loaded.plan.continues(origin.metadata, origin.placed["material"]).all():
            break  # other settings or weights: the next run solves everything again, under the verdicts
        batches = len(log.batches)
        amended = _amend(loaded, origin, batches)
        _keep_former_ids(archive, origin, amended.difference)
        entry = _amendment_entry(archive, origin, amended, batches)
        stored |= archive.commit({AMENDMENT: entry}, [AMENDMENT], partial(_is_at, archive, version))
    return stored


def _is_at(archive: Archive, version: ResultVersion) -> bool:
    return result_version(archive) == version
