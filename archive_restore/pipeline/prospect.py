"""Looks at fragments as if none were joined, in this process: for a reviewer's questions, and for refitting."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from importlib import import_module

import numpy as np

from archive_restore.archive.tables import JOIN
from archive_restore.geometry.poses import Pose, flipped
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.matching.rulings import RULING
from archive_restore.pipeline.amend import Amender
from archive_restore.pipeline.assemble import Brief, Unit
from archive_restore.pipeline.index import update_index
from archive_restore.pipeline.search import search_here
from archive_restore.pipeline.state import Front
from archive_restore.runtime.workers import Workers


def loose_unit(amender: Amender, numbers: np.ndarray, askers: np.ndarray) -> tuple[Unit, np.ndarray] | None:
    """These fragments and the candidates that the search finds for `askers`, at the scale that describes most."""
    from archive_restore.search.votes import CANDIDATE, distinct_pairs

    level, shelf, described = max(
        amender.levels, key=lambda part: (part[2][numbers].sum(), part[0].leads[numbers].sum())
    )
    settings, state, found = amender.recipe.settings, amender.loose, np.empty(0, CANDIDATE)
    if not described[numbers].any():
        return None
    if len(askers := askers[described[askers]]):
        with Workers() as workers:
            index = update_index(amender.inventory, workers, level, shelf, shelf.column("lengths"), settings.search)
        front = Front(state.owners, ALL_FREE * described, described, described)
        found = search_here(shelf, front, index, askers, level.search(settings))
    brief = Brief(
        shelf, state, level.scale, np.empty(0, RULING), replace(settings.assembly, ribbon_matcher=False), False
    )
    unit = Unit(brief, np.union1d(numbers, found["b"]))
    return unit, unit.inward(distinct_pairs(found))


def _seen_from(joins: np.ndarray, fragment: int) -> np.ndarray:
    joins = joins[(joins["a"] == fragment) | (joins["b"] == fragment)]
    return np.where(joins["a"] == fragment, joins, flipped(joins))


def partners_of(amender: Amender, number: int) -> np.ndarray:
    """Of `JOIN`, with this fragment as `a`: every partner that fits it anywhere, the likeliest first."""
    from archive_restore.assembly.solving import new_assembler

    if not (loaded := loose_unit(amender, np.array([number]), np.array([number]))):
        return np.empty(0, JOIN)
    unit, candidates = loaded
    assembler = new_assembler(unit.pile, unit.layout, unit.judge, unit.brief.settings)
    assembler.consider(candidates)
    return _seen_from(unit.outward(assembler.joins(least=0)), amender.inventory.ids[number])


@lru_cache(maxsize=1)
def warm_up(amender: Amender) -> None:
    """Loads the code and the models that a verdict will need, by solving a few fragments to no purpose."""
    from archive_restore.matching.cascade import load_pair_network
    from archive_restore.search.votes import CANDIDATE

    for *_, described in amender.levels if amender.ready else ():
        if len(few := np.flatnonzero(described)[:2]) == 2 and (loaded := loose_unit(amender, few, few[:0])):
            loaded[0].solve(np.array([(*few, 0, 0)], CANDIDATE))
            weights = loaded[0].brief.scale.weights
            load_pair_network(weights)
            import_module("ortools.sat.python.cp_model" if weights.material == "strips" else "scipy.sparse.linalg")


def snapped(amender: Amender, a: int, b: int, pose: Pose) -> Pose | None:
    """The fit nearest to a pose of `b`'s mask on `a`'s, if there is one."""
    from archive_restore.assembly.joins import found_joins
    from archive_restore.assembly.solving import new_assembler

    loaded = loose_unit(amender, np.array([a, b]), np.empty(0, int))
    if not loaded or len((unit := loaded[0]).members) < 2:
        return None
    ((a_here, b_here, _, turn, shift),) = unit.inward(np.array([(a, b, True, *pose)], RULING)).tolist()
    seeds = new_assembler(unit.pile, unit.layout, unit.judge, unit.brief.settings).snap(a_here, b_here, turn, shift)
    fits = _seen_from(unit.outward(found_joins(seeds[seeds["score"] > 0], 1)), amender.inventory.ids[a])
    return (complex(fits["turn"][0]), complex(fits["shift"][0])) if len(fits) else None
