"""Every stage in turn, under one plan. What they come to is not yet the archive's result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.manifests import Entry
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.pipeline.false_joins import Vetted, vet_joins
from archive_restore.pipeline.last_result import LastResult, carry_last_result
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.pipeline.rounds import Rounds
from archive_restore.results.carry_over import final_placements
from archive_restore.results.run_state import State, loose_state
from archive_restore.results.same_shapes import keep_same_shapes
from archive_restore.results.verdicts_in_force import verdicts_on
from archive_restore.results.vetting import stored_corrections
from archive_restore.runtime.workers import Workers
from archive_restore.stages.embed import EmbeddedLevel, embed
from archive_restore.stages.frame_assemblies import frame_assemblies
from archive_restore.stages.group_sources import name_sources
from archive_restore.stages.index import IndexedLevel, update_index
from archive_restore.stages.merge_joins import merge_joins
from archive_restore.stages.pair_sides import ReverseSides


class Solution(NamedTuple):
    loaded: LoadedArchive  # with the plan that it was solved under
    placed: np.ndarray
    joins: list[Entry]  # the shares of their table
    changed: np.ndarray  # by fragment: whether it was worked on
    vetted: Vetted
    constraints: np.ndarray  # the verdicts in force
    metadata: dict[str, Any]
    needed: set[str]  # the keys of what the next run can use again


def describe_and_index(loaded: LoadedArchive, workers: Workers) -> list[IndexedLevel]:
    """A level that describes nothing has no index, and no rounds."""
    embed(loaded.inventory, workers, loaded.plan)
    return [
        IndexedLevel(level, update_index(loaded.inventory, workers, level, loaded.plan.settings.search))
        for level in loaded.levels
        if level.described.any()
    ]


def solve(loaded: LoadedArchive, workers: Workers, log: VerdictLog, sides: ReverseSides, last: LastResult) -> Solution:
    inventory = loaded.inventory
    archive = loaded.archive
    plan = loaded.plan
    indexed = describe_and_index(loaded, workers)
    levels = loaded.levels

    carried = carry_last_result(loaded, workers, _starting_state(loaded, sides, levels), indexed, last, log)
    state = carried.state
    constraints = verdicts_on(inventory, state.placed, log).constraints
    rounds = Rounds(
        archive,
        workers,
        inventory.reader(),
        plan.settings,
        constraints,
        state,
        changed_in=carried.unsettled.astype(int),
    )
    rounds.make_locks(levels)
    for level in indexed:
        rounds.play(level.embedded, level.search_index)
    vetted = vet_joins(rounds, indexed, carried.joins, stored_corrections(last.metadata))

    frame_assemblies(workers, inventory.reader(), state, rounds.changed, loaded.areas_px)
    sources = name_sources(workers, levels, state, loaded.areas_px)
    placed = final_placements(state, sources, last.placed, last.next_run)
    may_be_as_it_was = carried.reopened | (vetted.taken_apart & ~carried.unsettled)
    keep_same_shapes(placed, last.placed, may_be_as_it_was, loaded.areas_px)
    joins = merge_joins(
        archive.segments, workers.executor, carried.joins, rounds.solved, placed, rounds.changed_in, vetted.revision
    )

    metadata = plan.metadata() | _run_metadata(last, placed, levels, rounds) | vetted.metadata
    metadata["folded"] = len(log.batches)
    needed = _needed_keys(loaded, sides, indexed) | set(metadata["first_candidates"])
    return Solution(loaded, placed, joins, rounds.changed, vetted, constraints, metadata, needed)


def _starting_state(loaded: LoadedArchive, sides: ReverseSides, levels: Sequence[EmbeddedLevel]) -> State:
    """Every fragment on its own, with the blank ones marked."""
    state = loose_state(loaded.inventory, loaded.plan.scales, sides.others, sides.mirrors)
    for embedded in levels:
        if embedded.level.scale.material.rules.has_blanks:
            state.placed["blank"] |= embedded.reader.column("blank")
    return state


def _run_metadata(
    last: LastResult, placed: np.ndarray, levels: Sequence[EmbeddedLevel], rounds: Rounds
) -> dict[str, Any]:
    from_scratch = not len(last.carried)
    all_carried = not from_scratch and len(last.carried) == len(last.placed)
    matchable = np.logical_or.reduce([placed["blank"], *(level.described for level in levels)])
    return {
        "run": last.next_run,
        "verdicts": last.metadata["verdicts"] if all_carried else 0,  # `apply_verdicts` checks the later batches
        "unmatchable": int((~matchable).sum()),
        "blank": int(placed["blank"].sum()),
        "first_candidates": rounds.first_candidates if from_scratch else [],  # `evaluate` scores the search by these
    }


def _needed_keys(loaded: LoadedArchive, sides: ReverseSides, indexed: Sequence[IndexedLevel]) -> set[str]:
    nodes = {key for level in loaded.plan.levels for key in level.keys}
    indexes = {key for level in indexed for key in level.search_index.keys}
    return {*sides.keys, *nodes, *indexes}
