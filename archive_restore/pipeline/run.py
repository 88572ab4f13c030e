"""Run: bring the archive's result up to date with its fragments, in rounds, until none joins.

Each task's result is keyed by what it was made from, so resuming is simply running again.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import FORMER, PLACEMENT
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.assemble import assemble_round
from archive_restore.pipeline.cluster import plan_round
from archive_restore.pipeline.embed import embed
from archive_restore.pipeline.index import Index, update_index
from archive_restore.pipeline.inventory import Inventory, Shelf, find_ids
from archive_restore.pipeline.joins import merge_joins, pieces_left
from archive_restore.pipeline.recipe import JOINS, LAYOUT, Recipe, last_facts
from archive_restore.pipeline.search import search
from archive_restore.pipeline.sources import name_sources
from archive_restore.pipeline.state import State, placements_of, starting_state
from archive_restore.runtime.workers import Workers

MAX_ROUNDS = 40
PATIENCE = 2  # rounds that an unchanged assembly keeps asking for a strong candidate that fell in another cluster


@dataclass
class _Rounds:
    changed_in: np.ndarray  # for each fragment, the last round in which its assembly changed; 0 if before this run
    joins: list[list[Segment]]  # what each round found
    candidates: list[list[str]] = field(default_factory=list)


def _play(archive: Archive, workers: Workers, shelf: Shelf, index: Index, state: State, recipe: Recipe, rounds: _Rounds) -> None:
    """The first round accepts only sure joins, since a task sees only some of the rivals."""
    settings = recipe.settings
    for number in range(1, MAX_ROUNDS + 1):
        found = search(archive, workers, shelf, index, state, settings.search, f"Round {number}: searching")
        if not found:
            return
        plan = plan_round(shelf.store, workers, [archive.segment(key) for key in found], state, settings.cluster_fragments)
        basis = digest(found, recipe.name, number == 1, state.placed)
        sizes = np.bincount(state.owners)[state.owners]
        label = f"Round {number}: assembling"
        keys = assemble_round(archive, workers, shelf, state, plan, basis, recipe.weights, settings.assembly, number == 1, label)
        rounds.candidates.append(found)
        rounds.joins.append([archive.segment(key) for key in keys])
        changed = (np.bincount(state.owners)[state.owners] != sizes) | (state.active & (number == 1))
        rounds.changed_in[changed] = number
        waiting = np.isin(state.owners, state.owners[plan.unmet]) & (number - rounds.changed_in <= PATIENCE)
        state.active = changed | waiting


def last_placements(archive: Archive) -> np.ndarray:
    if LAYOUT not in archive.entries:
        return np.empty(0, PLACEMENT)
    return archive.segments.read([archive.segment(LAYOUT)], "placements")[0]


def run(inventory: Inventory, workers: Workers, recipe: Recipe) -> bool:
    """Returns whether there was anything to do."""
    archive, ids = inventory.archive, inventory.ids
    last, facts = archive.entries.get(LAYOUT), last_facts(archive)
    before = last_placements(archive)
    continues = facts.get("recipe") == recipe.name
    rounds = _Rounds(np.zeros(len(ids), int), [[archive.segment(JOINS)] if continues else []])

    needed = embed(inventory, workers, recipe)
    shelf = inventory.shelf(needed)
    lengths = shelf.column("lengths")
    index = update_index(inventory, workers, shelf, lengths, recipe.description, recipe.settings.search) if lengths.any() else None
    if continues and facts["fragments"] == digest(ids):
        return False

    carried = before if continues else before[:0]
    kept = find_ids(ids, carried["id"])[1]
    pieces = np.zeros(len(kept), int)
    if not kept.all():
        pieces = workers.call(pieces_left, shelf.store, rounds.joins[0][0], carried["id"], kept)
    state = starting_state(ids, lengths > 0, carried, pieces)
    if index:
        _play(archive, workers, shelf, index, state, recipe, rounds)

    joins, counts = workers.call(merge_joins, shelf.store, rounds.joins, ids, state.owners, rounds.changed_in)
    areas_px = inventory.stored["area_px"][inventory.live] * recipe.zoom**2
    number = facts.get("run", 0) + 1
    placed = placements_of(state, name_sources(workers, shelf, state, areas_px), before, number)
    result = recipe.facts() | {"fragments": digest(ids), "run": number, "unmatchable": int((lengths == 0).sum())}
    result["first_candidates"] = [] if len(carried) or not rounds.candidates else rounds.candidates[0]
    layout = shelf.store.write({"placements": placed, "before": before[["id", "assembly"]].astype(FORMER)})
    needed += [*(index.keys if index else []), *result["first_candidates"]]
    derived = {key for kind in ("nodes", "router", "index", "candidates", "work", "result") for key in archive.under(kind)}
    entries = {LAYOUT: Entry(layout, result), JOINS: Entry(joins, counts)}
    first = archive.commit(entries, derived - set(needed), lambda: archive.entries.get(LAYOUT) == last)
    if not first and digest(last_facts(archive)) != digest(result):
        raise ArchiveError(f"{archive.folder.url}: another job finished a run meanwhile; run the command again")
    return True
