"""Solves again, in this process, the assemblies that some verdicts concern.

It needs no search, since the result lists each assembly's candidates; the next run searches further.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy  # it loads a subpackage when that is first used

from archive_restore.archive.tables import JOIN
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.results.carry_over import Breakage, carry_over, final_placements, still_hold
from archive_restore.results.confirmation import confirm
from archive_restore.results.joins import (
    LocatedPairs,
    among,
    among_pairs,
    carried_joins,
    current_joins,
    renumbered,
    surest_first,
)
from archive_restore.results.pair_poses import PairPoses, without_poses
from archive_restore.results.run_state import State
from archive_restore.results.stored_result import Excerpt
from archive_restore.results.verdicts_in_force import constraints_not_in, with_other_sides
from archive_restore.results.vetting import Corrections, parts_left, stored_corrections, vet, with_lowered_candidates
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.settings import AssemblySettings
from archive_restore.stages.embed import EmbeddedLevel
from archive_restore.stages.frame_assemblies import frame_here
from archive_restore.stages.loaded_partition import LoadedPartition, TaskContext
from archive_restore.stages.lock_context import LockContext, described_at
from archive_restore.stages.make_locks import make_locks
from archive_restore.stages.partition import partition_pairs
from archive_restore.verdicts.neighbourhoods import Neighbourhoods, ends_of
from archive_restore.verdicts.origin import joined_pairs
from archive_restore.verdicts.overturning import NOBODY, overturn, rulings_on_joins


def _up_to_date(loose: State, placed: np.ndarray, members: np.ndarray) -> np.ndarray:
    """An assembly that has lost a scan since is left to the next run."""
    assembly_of = placed["assembly"][members]
    return members[~np.isin(assembly_of, assembly_of[~still_hold(loose, placed[members])])]


def _candidate_table(a: np.ndarray, b: np.ndarray, votes: np.ndarray | int = 0) -> np.ndarray:
    candidates = np.zeros(len(a), CANDIDATE)
    candidates["a"] = a
    candidates["b"] = b
    candidates["votes"] = votes
    return candidates


def _across(concerned: np.ndarray, used: LocatedPairs, count: int) -> np.ndarray:
    """A pair may touch by a mere corner, so each of the two is a candidate for the other's neighbours too."""
    both_ways = (np.concatenate([used.a, used.b]), np.concatenate([used.b, used.a]))
    adjacency = scipy.sparse.coo_array((np.ones(2 * len(used.a)), both_ways), (count, count)).tocsr()
    other_ends = np.concatenate([concerned["b"], concerned["a"]])
    rows, neighbours = adjacency[ends_of(concerned)].nonzero()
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
    settings: AssemblySettings,
) -> list[np.ndarray]:
    """One round at one level, on the `state` of the live fragments `numbers`. Returns each partition's joins."""
    described = embedded.described[numbers]
    candidates = candidates[described[candidates["a"]] & described[candidates["b"]]]
    reader = embedded.reader.part(numbers)
    scans = loaded.inventory.reader().part(numbers)
    context = TaskContext(reader, state, embedded.level.scale, constraints, settings, scans=scans)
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


def _vetted(
    rounds: list[list[np.ndarray]], state: State, corrections: Corrections, settings: AssemblySettings
) -> list[list[np.ndarray]]:
    """The tables of the `rounds` as a run would leave them, by its `corrections`. Doubtful joins leave the `state`."""
    carried, *found = rounds
    placed = state.placed.copy()
    placed["assembly"] = state.assembly_of
    as_made = confirm(current_joins(rounds, placed, changed_in=np.zeros(len(placed), int)), placed)
    new_rows = np.concatenate([np.empty(0, JOIN), *(table for tables in found for table in tables)])
    is_new = among_pairs(as_made.bridges, new_rows[new_rows["used"]])
    vetted = vet(as_made, is_new, placed, corrections, settings)
    if not vetted.bridges["used"].all():
        state.split(parts_left(vetted, placed))
    corrected = [[with_lowered_candidates(table, placed, corrections) for table in tables] for tables in found]
    return [carried, *corrected, [vetted.bridges[is_new]]]


def _new_placements(state: State, before: np.ndarray, run: int) -> np.ndarray:
    """An assembly that changed is a cluster of its own until the next run."""
    placed = final_placements(state, state.assembly_of, before, run)
    unchanged = placed["assembly"] == before["assembly"]
    placed["cluster"][unchanged] = before["cluster"][unchanged]
    return placed


def _with_solved(excerpt: Excerpt, members: np.ndarray, solved: Excerpt) -> Excerpt:
    placed = excerpt.placed.copy()
    placed[members] = solved.placed
    joins = excerpt.joins
    replaced = np.isin(joins["a"], solved.placed["id"]) & np.isin(joins["b"], solved.placed["id"])
    return Excerpt(placed, surest_first(np.concatenate([joins[~replaced], solved.joins])))


def _breakage(
    used: LocatedPairs, poses: PairPoses, binding: np.ndarray, concerned: np.ndarray, pull_loose: bool
) -> Breakage:
    """The joins of the `concerned` pairs are cut, since each is to be decided afresh."""
    afresh = with_other_sides(without_poses(concerned), poses)
    afresh["right"] = False
    rulings = np.concatenate([rulings_on_joins(binding, poses), afresh])
    return overturn(used, poses.placed, rulings, freed=ends_of(afresh) if pull_loose else NOBODY)


def _solve_around(
    loaded: LoadedArchive,
    excerpt: Excerpt,
    binding: np.ndarray,
    concerned: np.ndarray,
    run: dict[str, Any],
    pull_loose: bool,
) -> Excerpt:
    """With `pull_loose`, the fragments of the `concerned` pairs first lose every join that is not ruled right."""
    neighbourhoods = Neighbourhoods(excerpt.placed, excerpt.joins_touching)
    near_joins = neighbourhoods.joins_near(concerned)
    members = _up_to_date(loaded.loose, excerpt.placed, np.sort(np.concatenate(neighbourhoods.around(concerned))))
    if not len(members):
        return excerpt

    # From here on, fragments go by their place among the members.
    before = excerpt.placed[members]
    poses = PairPoses(loaded.inventory, before)
    ids = poses.ids
    numbers = np.searchsorted(loaded.inventory.ids, ids)
    binding = renumbered(binding, members)
    concerned = renumbered(concerned, members)
    own_joins = excerpt.joins_touching(ids)
    used = among(own_joins[own_joins["used"]], ids)

    breakage = _breakage(used, poses, binding, concerned, pull_loose)
    state = loaded.loose.part(numbers)
    state.placed["blank"] = before["blank"]
    changed = carry_over(state, before, breakage)
    candidates = _candidates(among(near_joins, ids), with_other_sides(concerned, poses), used, len(members))
    constraints = with_other_sides(binding, poses)

    rounds = [[carried_joins(own_joins, ids, breakage.parts)]]
    sizes_before = state.sizes
    rounds.append([_make_locks(loaded, numbers, state, constraints)])
    changed |= state.sizes != sizes_before
    settings = loaded.plan.settings.assembly
    for embedded in loaded.levels:
        sizes_before = state.sizes
        rounds.append(_assemble_level(loaded, embedded, numbers, state, candidates, constraints, settings))
        changed |= state.sizes != sizes_before
    rounds = _vetted(rounds, state, stored_corrections(run), settings)

    frame_here(loaded.inventory.reader().part(numbers), state, changed, loaded.areas_px[numbers])
    placed = _new_placements(state, before, run["run"])
    joins = current_joins(rounds, placed, changed_in=changed.astype(int))
    return _with_solved(excerpt, members, Excerpt(placed, joins))


def _unmet(loaded: LoadedArchive, excerpt: Excerpt, binding: np.ndarray) -> np.ndarray:
    poses = PairPoses(loaded.inventory, excerpt.placed)
    return binding[~poses.are_met(binding, joined_pairs(excerpt.joins, poses))]


def solve_neighbourhood(
    loaded: LoadedArchive, as_run: Excerpt, binding: np.ndarray, due: np.ndarray, run: dict[str, Any]
) -> Excerpt:
    """What the `binding` constraints make of one neighbourhood of a run's result, where those `due` change it.

    `run` is that result's metadata.

    A `right` is first tried with everything else left standing. If that fails, its two fragments are pulled loose,
    and the outcome is kept only if it meets more verdicts.
    """
    solved = _solve_around(loaded, as_run, binding, due, run, pull_loose=False)
    unmet = _unmet(loaded, solved, binding)
    for wanted in due[due["right"]].reshape(-1, 1):
        if len(constraints_not_in(wanted, unmet)):
            continue
        trial = _solve_around(loaded, solved, binding, wanted, run, pull_loose=True)
        still_unmet = _unmet(loaded, trial, binding)
        if len(still_unmet) < len(unmet):
            solved = trial
            unmet = still_unmet
    return solved
