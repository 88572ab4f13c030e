"""A run: bring the archive's result up to date with its fragments and verdicts.

Each task's result is keyed by what it was made from, so resuming is simply running again.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import FORMER
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.apply_verdicts import apply_verdicts
from archive_restore.pipeline.last_result import LastResult, read_last_result
from archive_restore.pipeline.loaded_archive import LoadedArchive, load_as_last_run
from archive_restore.pipeline.self_tuning import tune_while_it_helps
from archive_restore.pipeline.solution import Solution, describe_and_index, solve
from archive_restore.results.earlier_results import results_to_keep
from archive_restore.results.inventory import Inventory
from archive_restore.results.join_store import StoredJoins
from archive_restore.results.lineage import keep_lineage
from archive_restore.results.perspectives import PERSPECTIVES
from archive_restore.results.run_plan import RunPlan
from archive_restore.results.stored_result import (
    AMENDMENT,
    LAST,
    LAYOUT,
    last_metadata,
)
from archive_restore.results.tunings import TUNINGS
from archive_restore.runtime.workers import Workers
from archive_restore.stages.index import QUANTIZERS
from archive_restore.stages.pair_sides import find_reverse_sides
from archive_restore.stages.straighten import straighten
from archive_restore.verdicts.current_log import open_verdicts

DERIVED = ("sides", "nodes", QUANTIZERS, "index", "candidates", "work", TUNINGS, "result")  # the keys that runs make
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
    if solved and solved.inventory is not inventory:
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
    """Returns what the result was made from, whose photographs may have been put straight, or its encoders tuned.

    Returns None if the result was up to date, and only what it was made from was missing.
    """
    inventory = loaded.inventory
    archive = loaded.archive
    sides = find_reverse_sides(inventory, workers)
    last = read_last_result(archive, loaded.plan)
    log.refresh()  # after the result, so that it holds every verdict which that reflects
    if last.metadata.get("inputs") == inputs:
        describe_and_index(loaded, workers)
        return None

    def solve_under(planned: LoadedArchive) -> Solution:
        return solve(planned, workers, log, sides, last.under(planned.plan))

    solution = solve_under(loaded)
    only_verdicts_are_new = last.was_run_on(inputs)
    if straightenings_left and not only_verdicts_are_new:  # they never change a perspective, so their undo is exact
        joins = StoredJoins(archive.segments, solution.joins)
        if straighter := straighten(inventory, workers, loaded.plan, joins, solution.changed):
            again = load_as_last_run(straighter)
            inputs = inputs_name(straighter, again.plan)
            return _solve(again, workers, open_verdicts(straighter), inputs, straightenings_left - 1)
    solution = tune_while_it_helps(solution, workers, solve_under, only_verdicts_are_new)

    metadata = solution.metadata | {"inputs": inputs_name(inventory, solution.loaded.plan)}
    layout = _write_layout(archive, solution.placed, last, metadata)
    keep_lineage(archive, last.placed, solution.placed)
    _commit_result(inventory, layout, solution, last)
    return solution.loaded


def _write_layout(archive: Archive, placed: np.ndarray, last: LastResult, metadata: dict[str, Any]) -> Entry:
    former_assemblies = last.placed[["id", "assembly"]].astype(FORMER)
    return Entry(archive.segments.write({"placements": placed, "before": former_assemblies}), metadata)


def _commit_result(inventory: Inventory, layout: Entry, solution: Solution, last: LastResult) -> None:
    """Replaces the result and drops all that is spent, at once. Another job may have come first with the same."""
    archive = inventory.archive
    derived = {key for kind in DERIVED for key in archive.under(kind)}
    spent = (derived | {AMENDMENT}) - solution.needed
    results = results_to_keep(archive, layout.metadata["inputs"]) | {LAYOUT: layout} | solution.loaded.plan.tunings
    results |= zip(LAST.share_keys(len(solution.joins)), solution.joins, strict=True)
    if len(inventory.perspectives):
        results[PERSPECTIVES] = Entry(archive.segments.write({"perspectives": inventory.perspectives}))
    came_first = archive.commit(results, spent, lambda: archive.entries.get(LAYOUT) == last.layout)
    if not came_first and archive.entries[LAYOUT].metadata["inputs"] != layout.metadata["inputs"]:
        raise ArchiveError(f"{archive.folder.url}: another job finished a run meanwhile; run the command again")
