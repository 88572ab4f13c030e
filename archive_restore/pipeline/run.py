"""A run: bring the archive's result up to date with its fragments and verdicts.

Each task's result is keyed by what it was made from, so resuming is simply running again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import FORMER
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.apply_verdicts import apply_verdicts
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.pipeline.rounds import Rounds
from archive_restore.results.carry_over import (
    Breakage,
    broken_further,
    carry_over,
    final_placements,
    no_breakage,
    still_hold,
)
from archive_restore.results.earlier_results import results_to_keep
from archive_restore.results.inventory import Inventory
from archive_restore.results.join_store import CarriedJoins, StoredJoins
from archive_restore.results.lineage import keep_lineage
from archive_restore.results.open_joins import reopen_stored
from archive_restore.results.run_plan import RunPlan
from archive_restore.results.run_state import State, loose_state
from archive_restore.results.same_shapes import keep_same_shapes
from archive_restore.results.stored_result import (
    AMENDMENT,
    LAST,
    LAYOUT,
    amended_placements,
    last_joins,
    last_metadata,
    last_placements,
)
from archive_restore.results.verdicts_in_force import verdicts_on
from archive_restore.runtime.workers import Workers
from archive_restore.stages.embed import EmbeddedLevel, embed, embedded_levels
from archive_restore.stages.frame_assemblies import frame_assemblies
from archive_restore.stages.group_sources import name_sources
from archive_restore.stages.index import QUANTIZERS, IndexedLevel, update_index
from archive_restore.stages.merge_joins import merge_joins
from archive_restore.stages.pair_sides import ReverseSides, find_reverse_sides
from archive_restore.stages.reopen import choose_reopening
from archive_restore.verdicts.overturning import overturn_stored, rulings_on_joins

DERIVED = ("sides", "nodes", QUANTIZERS, "index", "candidates", "work", "result")  # the kinds of key that runs make


class _LastResult(NamedTuple):
    """As it was when this run began. It is empty before the first run."""

    layout: Entry | None
    metadata: dict[str, Any]
    placed: np.ndarray
    carried: np.ndarray  # those of `placed` that this run would have treated alike
    joins: StoredJoins | None  # None if nothing is carried
    amended_ids: np.ndarray  # of the fragments that verdicts had solved again, with no search

    @property
    def next_run(self) -> int:
        return self.metadata.get("run", 0) + 1


class _Carried(NamedTuple):
    """What a run starts from. The masks are by fragment."""

    state: State
    joins: CarriedJoins | None
    unsettled: np.ndarray  # to be worked on
    reopened: np.ndarray  # those of them whose assembly was sound, and is solved again for the sake of new evidence


def inputs_name(inventory: Inventory, plan: RunPlan) -> str:
    """A result with this name is up to date, apart from verdicts."""
    treatments = [(material["recipe"], material["dpi"]) for material in plan.materials.values()]
    codes = inventory.materials[inventory.live]
    return digest(treatments, inventory.ids, codes, plan.scales, inventory.side_pairs)


def update_result(inventory: Inventory, workers: Workers, plan: RunPlan, log: VerdictLog, repair: bool = False) -> bool:
    """Returns whether the result had to change. With `repair`, what it was made from is made good either way."""
    loaded = LoadedArchive(inventory, plan)
    changed = apply_verdicts(loaded, log)
    inputs = inputs_name(inventory, plan)
    is_up_to_date = last_metadata(inventory.archive).get("inputs") == inputs and loaded.is_embedded
    if is_up_to_date and not repair:
        return changed
    changed |= _solve(loaded, workers, log, inputs)
    log.refresh()  # reviewers may have been at work meanwhile
    changed |= apply_verdicts(loaded, log)
    return changed


def _solve(loaded: LoadedArchive, workers: Workers, log: VerdictLog, inputs: str) -> bool:
    """Every stage in turn. Returns False if the result was up to date, and only what it was made from was missing."""
    inventory = loaded.inventory
    archive = loaded.archive
    plan = loaded.plan

    sides = find_reverse_sides(inventory, workers)
    last = _read_last_result(archive, plan)
    log.refresh()  # after the result, so that it holds every verdict which that reflects
    embed(inventory, workers, plan)
    levels = embedded_levels(inventory, plan)
    indexed = _update_indexes(loaded, workers, levels)
    if last.metadata.get("inputs") == inputs:
        return False

    carried = _carry_last_result(loaded, workers, _starting_state(loaded, sides, levels), indexed, last, log)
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

    frame_assemblies(workers, inventory.reader(), state, rounds.changed, loaded.areas_px)
    sources = name_sources(workers, levels, state, loaded.areas_px)
    placed = final_placements(state, sources, last.placed, last.next_run)
    keep_same_shapes(placed, last.placed, carried.reopened, loaded.areas_px)
    joins = merge_joins(archive.segments, workers.executor, carried.joins, rounds.solved, placed, rounds.changed_in)

    metadata = plan.metadata() | _run_metadata(inputs, last, placed, levels, rounds)
    metadata["folded"] = len(log.batches)
    layout = _write_layout(archive, placed, last, metadata)
    needed = _needed_keys(plan, sides, indexed) | set(metadata["first_candidates"])
    keep_lineage(archive, last.placed, placed)
    _commit_result(archive, layout, joins, needed, last)
    return True


def _read_last_result(archive: Archive, plan: RunPlan) -> _LastResult:
    metadata = last_metadata(archive)
    placed = last_placements(archive)
    carried = placed[plan.continues(metadata, placed["material"])]
    joins = last_joins(archive) if len(carried) else None
    amended_ids = amended_placements(archive)["id"]
    return _LastResult(archive.entries.get(LAYOUT), metadata, placed, carried, joins, amended_ids)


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


def _carry(loose: State, last: _LastResult, breakage: Breakage) -> tuple[State, np.ndarray]:
    """The state with what is left of the last result put in, and the fragments to work on."""
    state = loose.part(np.arange(len(loose.placed)))
    unsettled = carry_over(state, last.carried, breakage) | np.isin(state.placed["id"], last.amended_ids)
    return state, unsettled


def _carry_last_result(
    loaded: LoadedArchive,
    workers: Workers,
    loose: State,
    levels: Sequence[IndexedLevel],
    last: _LastResult,
    log: VerdictLog,
) -> _Carried:
    """Withdrawals and verdicts break the last result's assemblies first. Then new evidence reopens some."""
    count = len(loose.placed)
    if not last.joins:
        return _Carried(loose, None, unsettled=np.ones(count, bool), reopened=np.zeros(count, bool))

    kept = still_hold(loose, last.carried)
    breakage = no_breakage(len(last.carried))
    if log.batches or not kept.all():
        in_force = verdicts_on(loaded.inventory, last.carried, log)
        rulings = rulings_on_joins(in_force.binding, in_force.poses)
        breakage = workers.call(overturn_stored, last.joins, last.carried, kept, rulings)
    state, broken = _carry(loose, last, breakage)

    new = ~np.isin(loose.placed["id"], last.carried["id"][kept])
    changed_materials = np.union1d(loose.placed["material"][new], last.carried["material"][~kept])
    reopening = choose_reopening(loaded.archive, workers, levels, state, new, changed_materials, loaded.plan.settings)
    reopening = reopening[~new]  # by the placements that are kept
    if reopening.any():
        places = np.flatnonzero(kept)[reopening > 0]
        arguments = last.joins, last.carried[places], breakage.parts[places], reopening[reopening > 0]
        breakage = broken_further(breakage, places, workers.call(reopen_stored, *arguments))

    state, unsettled = _carry(loose, last, breakage)
    joins = CarriedJoins(last.joins, last.carried["id"][kept], breakage.parts[kept])
    return _Carried(state, joins, unsettled, reopened=unsettled & ~broken)


def _run_metadata(
    inputs: str, last: _LastResult, placed: np.ndarray, levels: Sequence[EmbeddedLevel], rounds: Rounds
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


def _write_layout(archive: Archive, placed: np.ndarray, last: _LastResult, metadata: dict[str, Any]) -> Entry:
    former_assemblies = last.placed[["id", "assembly"]].astype(FORMER)
    return Entry(archive.segments.write({"placements": placed, "before": former_assemblies}), metadata)


def _needed_keys(plan: RunPlan, sides: ReverseSides, indexed: Sequence[IndexedLevel]) -> set[str]:
    """Of what the next run can use again."""
    nodes = {key for level in plan.levels for key in level.keys}
    indexes = {key for level in indexed for key in level.search_index.keys}
    return {*sides.keys, *nodes, *indexes}


def _commit_result(
    archive: Archive, layout: Entry, joins: Sequence[Entry], needed: set[str], last: _LastResult
) -> None:
    """Replaces the result and drops all that is spent, at once. Another job may have come first with the same."""
    derived = {key for kind in DERIVED for key in archive.under(kind)}
    spent = (derived | {AMENDMENT}) - needed
    results = results_to_keep(archive, layout.metadata["inputs"]) | {LAYOUT: layout}
    results |= zip(LAST.share_keys(len(joins)), joins, strict=True)
    came_first = archive.commit(results, spent, lambda: archive.entries.get(LAYOUT) == last.layout)
    if not came_first and archive.entries[LAYOUT].metadata["inputs"] != layout.metadata["inputs"]:
        raise ArchiveError(f"{archive.folder.url}: another job finished a run meanwhile; run the command again")
