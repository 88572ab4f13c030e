"""Solves again, in this process, the assemblies that some verdicts concern.

It needs no search, since the result lists each assembly's candidates; the next run searches further.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.results.carry_over import carry_over, final_placements, still_hold
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.joins import (
    LocatedPairs,
    among,
    carried_joins,
    current_joins,
    renumbered,
    surest_first,
    touching,
)
from archive_restore.results.run_state import State
from archive_restore.results.stored_result import Draft
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.stages.embed import EmbeddedLevel
from archive_restore.stages.frame_assemblies import frame_here
from archive_restore.stages.loaded_partition import LoadedPartition, TaskContext
from archive_restore.stages.lock_context import LockContext, described_at
from archive_restore.stages.make_locks import make_locks
from archive_restore.stages.partition import partition_pairs
from archive_restore.verdicts.overturning import NOBODY, overturn

LEAST_CANDIDATE = 0.01  # a neighbour this likely is solved along with an assembly


class _Neighbourhood(NamedTuple):
    members: np.ndarray  # places in the result's placements
    joins: np.ndarray  # all that touch the assemblies concerned, used or not


def _ends(pairs: np.ndarray) -> np.ndarray:
    return np.concatenate([pairs["a"], pairs["b"]])


def _whole_sheets(placed: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The members of these fragments' assemblies, and of those on their other side."""
    assembly_of = placed["assembly"]
    members = np.flatnonzero(np.isin(assembly_of, assembly_of[places]))
    reverse_sides, _ = find_ids(placed["id"], placed["reverse_side"][members])
    return np.flatnonzero(np.isin(assembly_of, assembly_of[np.concatenate([members, reverse_sides])]))


def _neighbourhood(loose: State, draft: Draft, concerned: np.ndarray) -> _Neighbourhood:
    """The assemblies of the `concerned` pairs, and their likely neighbours."""
    placed = draft.placed
    core = _whole_sheets(placed, _ends(concerned))
    near = among(draft.joins[touching(draft.joins, placed["id"][core])], placed["id"])
    likely = near.where(near.rows["probability"] >= LEAST_CANDIDATE)
    members = _whole_sheets(placed, np.concatenate([_ends(concerned), likely.a, likely.b]))
    # An assembly that has lost a scan since is left to the next run.
    assembly_of = placed["assembly"][members]
    outdated = np.isin(assembly_of, assembly_of[~still_hold(loose, placed[members])])
    return _Neighbourhood(members[~outdated], near.rows)


def _candidate_table(a: np.ndarray, b: np.ndarray, votes: np.ndarray | int = 0) -> np.ndarray:
    candidates = np.zeros(len(a), CANDIDATE)
    candidates["a"] = a
    candidates["b"] = b
    candidates["votes"] = votes
    return candidates


def _across(concerned: np.ndarray, used: LocatedPairs, count: int) -> np.ndarray:
    """A pair may touch by a mere corner, so each of the two is a candidate for the other's neighbours too."""
    both_ways = (np.concatenate([used.a, used.b]), np.concatenate([used.b, used.a]))
    adjacency = coo_array((np.ones(2 * len(used.a)), both_ways), (count, count)).tocsr()
    other_ends = np.concatenate([concerned["b"], concerned["a"]])
    rows, neighbours = adjacency[_ends(concerned)].nonzero()
    return _candidate_table(other_ends[rows], neighbours)


def _candidates(listed: LocatedPairs, concerned: np.ndarray, used: LocatedPairs, count: int) -> np.ndarray:
    return np.concatenate(
        [
            _candidate_table(listed.a, listed.b, listed.rows["votes"]),
            _candidate_table(concerned["a"], concerned["b"]),
            _across(concerned, used, count),
        ]
    )


def _assemble_level(
    loaded: LoadedArchive,
    embedded: EmbeddedLevel,
    numbers: np.ndarray,
    state: State,
    candidates: np.ndarray,
    constraints: np.ndarray,
) -> list[np.ndarray]:
    """One round at one level, on the `state` of the live fragments `numbers`. Returns each partition's joins."""
    described = embedded.described[numbers]
    candidates = candidates[described[candidates["a"]] & described[candidates["b"]]]
    reader = embedded.reader.part(numbers)
    scans = loaded.inventory.reader().part(numbers)
    context = TaskContext(reader, state, embedded.level.scale, constraints, loaded.plan.settings.assembly, scans=scans)
    found = []
    for members in partition_pairs(state.sheets, candidates["a"], candidates["b"], bound=1).members:
        solved = LoadedPartition(context, members).solve(candidates)
        state.take(members, solved.placed)
        found.append(solved.joins)
    return found


def _make_locks(loaded: LoadedArchive, numbers: np.ndarray, state: State, constraints: np.ndarray) -> np.ndarray:
    """On the `state` of the live fragments `numbers`. Returns the joins."""
    scans = loaded.inventory.reader().part(numbers)
    levels = [level.part(numbers) for level in described_at(loaded.levels)]
    return make_locks(LockContext(scans, levels, state, constraints, loaded.plan.settings.assembly)).joins


def _new_placements(state: State, before: np.ndarray, run: int) -> np.ndarray:
    """An assembly that changed is a cluster of its own until the next run."""
    placed = final_placements(state, state.assembly_of, before, run)
    unchanged = placed["assembly"] == before["assembly"]
    placed["cluster"][unchanged] = before["cluster"][unchanged]
    return placed


def _put_back(draft: Draft, members: np.ndarray, placed: np.ndarray, joins: np.ndarray) -> None:
    draft.placed[members] = placed
    draft.solved_again[members] = True
    replaced = np.isin(draft.joins["a"], placed["id"]) & np.isin(draft.joins["b"], placed["id"])
    draft.joins = surest_first(np.concatenate([draft.joins[~replaced], joins]))


def solve_again(
    loaded: LoadedArchive, draft: Draft, constraints: np.ndarray, concerned: np.ndarray, pull_loose: bool = False
) -> None:
    """Changes `draft` around the `concerned` pairs, under all the standing `constraints`.

    With `pull_loose`, the fragments of those pairs first lose every join that is not ruled right.
    """
    if not len(concerned):
        return
    members, near_joins = _neighbourhood(loaded.loose, draft, concerned)
    if not len(members):
        return

    # From here on, fragments go by their place among the members.
    before = draft.placed[members]
    ids = np.ascontiguousarray(before["id"])
    numbers = np.searchsorted(loaded.inventory.ids, ids)
    constraints = renumbered(constraints, members)
    concerned = renumbered(concerned, members)
    own_joins = draft.joins[touching(draft.joins, ids)]
    used = among(own_joins[own_joins["used"]], ids)

    breakage = overturn(used, before, constraints, freed=_ends(concerned) if pull_loose else NOBODY)
    state = loaded.loose.part(numbers)
    changed = carry_over(state, before, breakage)
    candidates = _candidates(among(near_joins, ids), concerned, used, len(members))

    rounds = [[carried_joins(own_joins, ids, breakage.parts)]]
    sizes_before = state.sizes
    rounds.append([_make_locks(loaded, numbers, state, constraints)])
    changed |= state.sizes != sizes_before
    for embedded in loaded.levels:
        sizes_before = state.sizes
        rounds.append(_assemble_level(loaded, embedded, numbers, state, candidates, constraints))
        changed |= state.sizes != sizes_before

    frame_here(loaded.inventory.reader().part(numbers), state, changed, loaded.areas_px[numbers])
    placed = _new_placements(state, before, draft.metadata["run"])
    _put_back(draft, members, placed, current_joins(rounds, placed, changed_in=changed.astype(int)))
