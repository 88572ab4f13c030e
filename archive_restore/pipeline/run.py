"""A run: bring the archive's result up to date with its fragments and verdicts.

Each task's result is keyed by what it was made from, so resuming is simply running again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import FORMER
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.apply_verdicts import apply_verdicts
from archive_restore.pipeline.false_joins import vet_joins
from archive_restore.pipeline.last_result import LastResult, carry_last_result, read_last_result
from archive_restore.pipeline.loaded_archive import LoadedArchive, load_as_last_run
from archive_restore.pipeline.rounds import Rounds
from archive_restore.results.carry_over import (
    final_placements,
)
from archive_restore.results.earlier_results import results_to_keep
from archive_restore.results.inventory import Inventory
from archive_restore.results.join_store import StoredJoins
from archive_restore.results.lineage import keep_lineage
from archive_restore.results.perspectives import PERSPECTIVES
from archive_restore.results.run_plan import RunPlan
from archive_restore.results.run_state import State, loose_state
from archive_restore.results.same_shapes import keep_same_shapes
from archive_restore.results.stored_result import (
    AMENDMENT,
    LAST,
    LAYOUT,
    last_metadata,
)
from archive_restore.results.verdicts_in_force import verdicts_on
from archive_restore.results.vetting import stored_corrections
from archive_restore.runtime.workers import Workers
from archive_restore.stages.embed import EmbeddedLevel, embed, embedded_levels
from archive_restore.stages.frame_assemblies import frame_assemblies
from archive_restore.stages.group_sources import name_sources
from archive_restore.stages.index import QUANTIZERS, IndexedLevel, update_index
from archive_restore.stages.merge_joins import merge_joins
from archive_restore.stages.pair_sides import ReverseSides, find_reverse_sides
from archive_restore.stages.straighten import straighten
from archive_restore.verdicts.current_log import open_verdicts

DERIVED = ("sides", "nodes", QUANTIZERS, "index", "candidates", "work", "result")  # the kinds of key that runs make
MOST_STRAIGHTENINGS = 4  # in one run. Each shows more seams, which may call for the next


def inputs_name(inventory: Inventory, plan: RunPlan) -> str:
    """A result with this name is up to date, apart from verdicts."""
    treatments = [(material["recipe"], material["dpi"]) for material in plan.materials.values()]
    codes = inventory.materials[inventory.live].astype(int)
    return digest(treatments, inventory.ids, codes, plan.scales, inventory.side_pairs.tolist())


def update_result(inventory: Inventory, workers: Workers, plan: RunPlan, log: VerdictLog, repair: bool = False) -> bool:
    """Returns whether the result had to change. With `repair`, what it was made from is made good either way."""
    loaded = LoadedArchive(inventory, plan)
    changed = apply_verdicts(loaded, log)
    inputs = inputs_name(inventory, plan)
    is_up_to_date = last_metadata(inventory.archive).get("inputs") == inputs and loaded.is_embedded
    if is_up_to_date and not repair:
        return changed
    solved = _solve(loaded, workers, log, inputs)
    if solved and solved is not loaded:
        log = open_verdicts(solved.inventory)
    log.refresh()  # reviewers may have been at work meanwhile
    changed |= apply_verdicts(solved or loaded, log)
    if not solved and last_metadata(inventory.archive)["inputs"] != inputs:
        # Those verdicts had waited for the descriptors, and what they set loose has yet to be searched for.
        update_result(inventory, workers, plan, log)
    return changed or bool(solved)


def _solve(
    loaded: LoadedArchive,
    workers: Workers,
    log: VerdictLog,
    inputs: str,
    straightenings_left: int = MOST_STRAIGHTENINGS,
) -> LoadedArchive | None:
    """Every stage in turn. Returns what the result was made from, whose photographs may have been put straight.

    Returns None if the result was up to date, and only what it was made from was missing.
    """
    inventory = loaded.inventory
    archive = loaded.archive
    plan = loaded.plan

    sides = find_reverse_sides(inventory, workers)
    last = read_last_result(archive, plan)
    log.refresh()  # after the result, so that it holds every verdict which that reflects
    embed(inventory, workers, plan)
    levels = embedded_levels(inventory, plan)
    indexed = _update_indexes(loaded, workers, levels)
    if last.metadata.get("inputs") == inputs:
        return None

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

    # Verdicts alone never change a perspective, so that their undo is exact.
    if straightenings_left and not last.was_run_on(inputs):
        straighter = straighten(inventory, workers, plan, StoredJoins(archive.segments, joins), rounds.changed)
        if straighter:
            again = load_as_last_run(straighter)
            inputs = inputs_name(straighter, again.plan)
            return _solve(again, workers, open_verdicts(straighter), inputs, straightenings_left - 1)

    metadata = plan.metadata() | _run_metadata(inputs, last, placed, levels, rounds) | vetted.metadata
    metadata["folded"] = len(log.batches)
    layout = _write_layout(archive, placed, last, metadata)
    needed = _needed_keys(plan, sides, indexed) | set(metadata["first_candidates"])
    keep_lineage(archive, last.placed, placed)
    _commit_result(inventory, layout, joins, needed, last)
    return loaded


def _update_indexes(loaded: LoadedArchive, workers: Workers, levels: Sequence[EmbeddedLevel]) -> list[IndexedLevel]:
    """A level that describes nothing has no index, and no rounds."""
    return [
        IndexedLevel(level, update_index(loaded.inventory, workers, level, loaded.plan.settings.search))
        for level in levels
        if level.described.any()
    ]


def _starting_state(loaded: LoadedArchive, sides: ReverseSides, levels: Sequence[EmbeddedLevel]) -> State:
    """Every fragment on its own, with the blank ones marked."""
    state = loose_state(loaded.inventory, loaded.plan.scales, sides.others, sides.mirrors)
    for embedded in levels:
        if embedded.level.scale.material.rules.has_blanks:
            state.placed["blank"] |= embedded.reader.column("blank")
    return state


def _run_metadata(
    inputs: str, last: LastResult, placed: np.ndarray, levels: Sequence[EmbeddedLevel], rounds: Rounds
) -> dict[str, Any]:
    from_scratch = not len(last.carried)
    all_carried = not from_scratch and len(last.carried) == len(last.placed)
    matchable = np.logical_or.reduce([placed["blank"], *(level.described for level in levels)])
    return {
        "inputs": inputs,
        "run": last.next_run,
        "verdicts": last.metadata["verdicts"] if all_carried else 0,  # `apply_verdicts` checks the later batches
        "unmatchable": int((~matchable).sum()),
        "blank": int(placed["blank"].sum()),
        "first_candidates": rounds.first_candidates if from_scratch else [],  # `evaluate` scores the search by these
    }


def _write_layout(archive: Archive, placed: np.ndarray, last: LastResult, metadata: dict[str, Any]) -> Entry:
    former_assemblies = last.placed[["id", "assembly"]].astype(FORMER)
    return Entry(archive.segments.write({"placements": placed, "before": former_assemblies}), metadata)


def _needed_keys(plan: RunPlan, sides: ReverseSides, indexed: Sequence[IndexedLevel]) -> set[str]:
    """Of what the next run can use again."""
    nodes = {key for level in plan.levels for key in level.keys}
    indexes = {key for level in indexed for key in level.search_index.keys}
    return {*sides.keys, *nodes, *indexes}


def _commit_result(
    inventory: Inventory, layout: Entry, joins: Sequence[Entry], needed: set[str], last: LastResult
) -> None:
    """Replaces the result and drops all that is spent, at once. Another job may have come first with the same."""
    archive = inventory.archive
    derived = {key for kind in DERIVED for key in archive.under(kind)}
    spent = (derived | {AMENDMENT}) - needed
    results = results_to_keep(archive, layout.metadata["inputs"]) | {LAYOUT: layout}
    results |= zip(LAST.share_keys(len(joins)), joins, strict=True)
    if len(inventory.perspectives):
        results[PERSPECTIVES] = Entry(archive.segments.write({"perspectives": inventory.perspectives}))
    came_first = archive.commit(results, spent, lambda: archive.entries.get(LAYOUT) == last.layout)
    if not came_first and archive.entries[LAYOUT].metadata["inputs"] != layout.metadata["inputs"]:
        raise ArchiveError(f"{archive.folder.url}: another job finished a run meanwhile; run the command again")
