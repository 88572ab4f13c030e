"""Run: bring the archive's result up to date with its fragments.

Each task's result is keyed by what it was made from, so resuming is simply running again.
"""

from __future__ import annotations

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import FORMER, PLACEMENT
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.embed import embed
from archive_restore.pipeline.finish import frame_assemblies, name_sources
from archive_restore.pipeline.index import update_index
from archive_restore.pipeline.inventory import Inventory
from archive_restore.pipeline.joins import merge_joins, pieces_left
from archive_restore.pipeline.recipe import JOINS, LAYOUT, Recipe, last_facts
from archive_restore.pipeline.rounds import Rounds
from archive_restore.pipeline.sides import find_twins, scan_pairs
from archive_restore.pipeline.state import carry_over, loose_state, placements_of, still_hold
from archive_restore.runtime.workers import Workers

DERIVED = ("sides", "nodes", "router", "index", "candidates", "work", "result")


def last_placements(archive: Archive) -> np.ndarray:
    if LAYOUT not in archive.entries:
        return np.empty(0, PLACEMENT)
    return archive.segments.read([archive.segment(LAYOUT)], "placements")[0]


def inputs_name(inventory: Inventory, recipe: Recipe) -> str:
    """A result with this name is up to date."""
    return digest(recipe.name, inventory.ids, recipe.scales, scan_pairs(inventory.usable))


def run(inventory: Inventory, workers: Workers, recipe: Recipe, repair: bool = False) -> bool:
    """Returns whether the result had to change. With `repair`, what it was made from is made good either way."""
    archive, ids = inventory.archive, inventory.ids
    last, facts, before = archive.entries.get(LAYOUT), last_facts(archive), last_placements(archive)
    inputs = inputs_name(inventory, recipe)
    if facts.get("inputs") == inputs and not repair:
        return False
    continues = facts.get("recipe") == recipe.name
    earlier_joins = [archive.segment(JOINS)] if continues else []

    twins = find_twins(inventory, workers)
    embed(inventory, workers, recipe)
    shelves = [inventory.shelf(level.keys) for level in recipe.levels]
    lengths = [shelf.column("lengths") for shelf in shelves]
    prepared = [
        (level, shelf, update_index(inventory, workers, level, shelf, nodes, recipe.settings.search), nodes > 0)
        for level, shelf, nodes in zip(recipe.levels, shelves, lengths, strict=True)
        if nodes.any()
    ]
    if facts.get("inputs") == inputs:
        return False

    state, carried = loose_state(ids, recipe.scales, twins.others, twins.mirrors), before if continues else before[:0]
    kept, pieces = still_hold(state, carried), np.zeros(len(carried), int)
    if not kept.all():
        pieces = workers.call(pieces_left, archive.segments, earlier_joins[0], carried["id"], kept)
    unsettled = carry_over(state, carried, pieces)
    rounds = Rounds(archive, workers, recipe, state, unsettled.astype(int), [earlier_joins])
    for level in prepared:
        rounds.play(*level)

    areas_px, number = inventory.stored["area_px"][inventory.live] * recipe.scales**2, facts.get("run", 0) + 1
    frame_assemblies(workers, inventory.shelf(), state, rounds.changed_in > 0, areas_px)
    placed = placements_of(state, name_sources(workers, shelves, state, areas_px), before, number)
    joins = workers.call(merge_joins, archive.segments, rounds.joins, placed, carried["id"][kept], rounds.changed_in)
    layout = archive.segments.write({"placements": placed, "before": before[["id", "assembly"]].astype(FORMER)})
    first_candidates = [] if len(carried) else rounds.first_candidates  # `evaluate` scores the search by these
    unmatchable = int((np.sum(lengths, axis=0) == 0).sum()) if len(ids) else 0
    result = recipe.facts() | {"inputs": inputs, "run": number, "unmatchable": unmatchable}
    needed = {*twins.keys, *first_candidates, *(key for level in recipe.levels for key in level.keys)}
    needed |= {key for _, _, index, _ in prepared for key in index.keys}
    entries = {LAYOUT: Entry(layout, result | {"first_candidates": first_candidates}), JOINS: Entry(*joins)}
    spent = {key for kind in DERIVED for key in archive.under(kind)} - needed
    first = archive.commit(entries, spent, lambda: archive.entries.get(LAYOUT) == last)
    if not first and last_facts(archive).get("inputs") != inputs:
        raise ArchiveError(f"{archive.folder.url}: another job finished a run meanwhile; run the command again")
    return True
