"""Run: bring the archive's result up to date with its fragments.

Each task's result is keyed by what it was made from, so resuming is simply running again.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import FORMER
from archive_restore.archive.verdicts import VerdictLog
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.amend import Amender
from archive_restore.pipeline.embed import embed
from archive_restore.pipeline.finish import frame_assemblies, name_sources
from archive_restore.pipeline.index import update_index
from archive_restore.pipeline.inventory import Inventory
from archive_restore.pipeline.joins import merge_joins, pieces_left
from archive_restore.pipeline.outcome import (
    AMENDMENT,
    JOINS,
    LAYOUT,
    amended_placements,
    last_facts,
    last_joins,
    last_placements,
)
from archive_restore.pipeline.recipe import Recipe
from archive_restore.pipeline.rounds import Rounds
from archive_restore.pipeline.rulings import rulings_of
from archive_restore.pipeline.sides import find_twins, scan_pairs
from archive_restore.pipeline.state import carry_over, loose_state, placements_of, still_hold
from archive_restore.runtime.workers import Workers
from archive_restore.settings import MATERIALS

DERIVED = ("sides", "nodes", "router", "index", "candidates", "work", "result")


def inputs_name(inventory: Inventory, recipe: Recipe) -> str:
    """A result with this name is up to date, apart from verdicts."""
    recipes, materials = (
        [(part["recipe"], part["dpi"]) for part in recipe.materials.values()],
        inventory.materials[inventory.live],
    )
    return digest(recipes, inventory.ids, materials, recipe.scales, scan_pairs(inventory.usable))


def run(inventory: Inventory, workers: Workers, recipe: Recipe, repair: bool = False) -> bool:
    """Returns whether the result had to change. With `repair`, what it was made from is made good either way."""
    archive, log, amender = inventory.archive, VerdictLog(inventory.archive.folder), Amender(inventory, recipe)
    changed, inputs = amender.amend(log), inputs_name(inventory, recipe)
    if last_facts(archive).get("inputs") == inputs and amender.ready and not repair:
        return changed
    changed |= _solve(inventory, workers, recipe, log, inputs)
    log.refresh()  # reviewers may have been at work meanwhile
    return amender.amend(log) or changed


def _solve(inventory: Inventory, workers: Workers, recipe: Recipe, log: VerdictLog, inputs: str) -> bool:
    archive, twins = inventory.archive, find_twins(inventory, workers)
    last, facts, before = archive.entries.get(LAYOUT), last_facts(archive), last_placements(archive)
    log.refresh()  # after the result, so that it holds every verdict which that reflects
    carried, woken = before[recipe.continues(facts, before["material"])], amended_placements(archive)["id"]
    table = last_joins(archive) if len(carried) else None
    embed(inventory, workers, recipe)
    state, prepared, by_material = loose_state(inventory, recipe.scales, *twins[1:]), [], defaultdict(list)
    for level in recipe.levels:
        shelf, material = inventory.shelf(level.keys), level.scale.weights.material
        by_material[MATERIALS.index(material)].append(shelf)
        state.placed["blank"] |= material == "strips" and shelf.column("blank")
        if (nodes := shelf.column("lengths")).any():
            index = update_index(inventory, workers, level, shelf, nodes, recipe.settings.search)
            prepared.append((level, shelf, index, nodes > 0))
    if facts.get("inputs") == inputs:
        return False

    standing, kept = log.standing().values(), still_hold(state, carried)
    pieces, overturned = np.zeros(len(carried), int), np.zeros(len(carried), bool)
    if table and (log.batches or not kept.all()):
        pieces, overturned = workers.call(pieces_left, table, carried, kept, rulings_of(standing, carried))
    unsettled = carry_over(state, carried, pieces, overturned) | np.isin(inventory.ids, woken)
    rounds = Rounds(archive, workers, recipe.settings, rulings_of(standing, state.placed), state, unsettled.astype(int))
    for parts in prepared:
        rounds.play(*parts)

    areas_px, number = inventory.stored["area_px"][inventory.live] * recipe.scales**2, facts.get("run", 0) + 1
    frame_assemblies(workers, inventory.shelf(), state, rounds.changed_in > 0, areas_px)
    placed = placements_of(state, name_sources(workers, by_material, state, areas_px), before, number)
    earlier = (table, carried["id"][kept], pieces[kept]) if table else None
    joins = workers.call(merge_joins, archive.segments, earlier, rounds.joins, placed, rounds.changed_in)
    layout = archive.segments.write({"placements": placed, "before": before[["id", "assembly"]].astype(FORMER)})
    matchable = np.logical_or.reduce([placed["blank"], *(described for *_, described in prepared)])
    first_candidates = [] if len(carried) else rounds.first_candidates  # `evaluate` scores the search by these
    result = recipe.facts() | {
        "inputs": inputs,
        "run": number,
        "verdicts": facts["verdicts"] if len(carried) == len(before) > 0 else 0,  # `amend` checks those after
        "unmatchable": int((~matchable).sum()),
        "blank": int(placed["blank"].sum()),
        "first_candidates": first_candidates,
    }
    needed = {*twins.keys, *first_candidates, *(key for level in recipe.levels for key in level.keys)}
    needed |= {key for _, _, index, _ in prepared for key in index.keys}
    entries = {LAYOUT: Entry(layout, result), JOINS: Entry(*joins)}
    spent = ({key for kind in DERIVED for key in archive.under(kind)} | {AMENDMENT}) - needed
    first = archive.commit(entries, spent, lambda: archive.entries.get(LAYOUT) == last)
    if not first and archive.entries[LAYOUT].facts["inputs"] != inputs:
        raise ArchiveError(f"{archive.folder.url}: another job finished a run meanwhile; run the command again")
    return True
