"""Run: bring the archive's result up to date with its fragments.

Each task's result is keyed by what it was made from, so resuming is simply running again.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import FORMER
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.apply_verdicts import Amender
from archive_restore.pipeline.rounds import Rounds
from archive_restore.results.inventory import Inventory
from archive_restore.results.joins import merge_joins, pieces_left
from archive_restore.results.run_plan import RunPlan
from archive_restore.results.run_state import carry_over, loose_state, placements_of, still_hold
from archive_restore.results.stored_result import (
    AMENDMENT,
    JOINS,
    LAYOUT,
    amended_placements,
    last_joins,
    last_metadata,
    last_placements,
)
from archive_restore.runtime.workers import Workers
from archive_restore.settings import MATERIALS
from archive_restore.stages.embed import embed
from archive_restore.stages.group_sources import frame_assemblies, name_sources
from archive_restore.stages.index import update_index
from archive_restore.stages.pair_sides import find_reverse_sides, scan_pairs
from archive_restore.verdicts.overturning import constraints_of

DERIVED = ("sides", "nodes", "router", "index", "candidates", "work", "result")


def inputs_name(inventory: Inventory, recipe: RunPlan) -> str:
    """A result with this name is up to date, apart from verdicts."""
    recipes, materials = (
        [(part["recipe"], part["dpi"]) for part in recipe.materials.values()],
        inventory.materials[inventory.live],
    )
    return digest(recipes, inventory.ids, materials, recipe.scales, scan_pairs(inventory.usable))


def run(inventory: Inventory, workers: Workers, recipe: RunPlan, repair: bool = False) -> bool:
    """Returns whether the result had to change. With `repair`, what it was made from is made good either way."""
    archive, log, amender = inventory.archive, VerdictLog(inventory.archive.folder), Amender(inventory, recipe)
    changed, inputs = amender.amend(log), inputs_name(inventory, recipe)
    if last_metadata(archive).get("inputs") == inputs and amender.ready and not repair:
        return changed
    changed |= _solve(inventory, workers, recipe, log, inputs)
    log.refresh()  # reviewers may have been at work meanwhile
    return amender.amend(log) or changed


def _solve(inventory: Inventory, workers: Workers, recipe: RunPlan, log: VerdictLog, inputs: str) -> bool:
    archive, reverse_sides = inventory.archive, find_reverse_sides(inventory, workers)
    last, metadata, before = archive.entries.get(LAYOUT), last_metadata(archive), last_placements(archive)
    log.refresh()  # after the result, so that it holds every verdict which that reflects
    carried, woken = before[recipe.continues(metadata, before["material"])], amended_placements(archive)["id"]
    table = last_joins(archive) if len(carried) else None
    embed(inventory, workers, recipe)
    state, prepared, by_material = loose_state(inventory, recipe.scales, *reverse_sides[1:]), [], defaultdict(list)
    for level in recipe.levels:
        reader, material = inventory.reader(level.keys), level.scale.weights.material
        by_material[MATERIALS.index(material)].append(reader)
        state.placed["blank"] |= material == "strips" and reader.column("blank")
        if (nodes := reader.column("lengths")).any():
            index = update_index(inventory, workers, level, reader, nodes, recipe.settings.search)
            prepared.append((level, reader, index, nodes > 0))
    if metadata.get("inputs") == inputs:
        return False

    standing, kept = log.standing().values(), still_hold(state, carried)
    pieces, overturned = np.zeros(len(carried), int), np.zeros(len(carried), bool)
    if table and (log.batches or not kept.all()):
        pieces, overturned = workers.call(pieces_left, table, carried, kept, constraints_of(standing, carried))
    unsettled = carry_over(state, carried, pieces, overturned) | np.isin(inventory.ids, woken)
    rounds = Rounds(
        archive, workers, recipe.settings, constraints_of(standing, state.placed), state, unsettled.astype(int)
    )
    for parts in prepared:
        rounds.play(*parts)

    areas_px, number = inventory.stored["area_px"][inventory.live] * recipe.scales**2, metadata.get("run", 0) + 1
    frame_assemblies(workers, inventory.reader(), state, rounds.changed_in > 0, areas_px)
    placed = placements_of(state, name_sources(workers, by_material, state, areas_px), before, number)
    earlier = (table, carried["id"][kept], pieces[kept]) if table else None
    joins = workers.call(merge_joins, archive.segments, earlier, rounds.joins, placed, rounds.changed_in)
    layout = archive.segments.write({"placements": placed, "before": before[["id", "assembly"]].astype(FORMER)})
    matchable = np.logical_or.reduce([placed["blank"], *(described for *_, described in prepared)])
    first_candidates = [] if len(carried) else rounds.first_candidates  # `evaluate` scores the search by these
    result = recipe.metadata() | {
        "inputs": inputs,
        "run": number,
        "verdicts": metadata["verdicts"] if len(carried) == len(before) > 0 else 0,  # `amend` checks those after
        "unmatchable": int((~matchable).sum()),
        "blank": int(placed["blank"].sum()),
        "first_candidates": first_candidates,
    }
    needed = {*reverse_sides.keys, *first_candidates, *(key for level in recipe.levels for key in level.keys)}
    needed |= {key for _, _, index, _ in prepared for key in index.keys}
    entries = {LAYOUT: Entry(layout, result), JOINS: Entry(*joins)}
    spent = ({key for kind in DERIVED for key in archive.under(kind)} | {AMENDMENT}) - needed
    first = archive.commit(entries, spent, lambda: archive.entries.get(LAYOUT) == last)
    if not first and archive.entries[LAYOUT].metadata["inputs"] != inputs:
        raise ArchiveError(f"{archive.folder.url}: another job finished a run meanwhile; run the command again")
    return True
