"""Looks at fragments as if none were joined, in this process: for a reviewer's questions, and for refitting."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from importlib import import_module

import numpy as np

from archive_restore.archive.tables import JOIN
from archive_restore.geometry.poses import Pose, flipped
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.matching.constraints import CONSTRAINT
from archive_restore.pipeline.apply_verdicts import Amender
from archive_restore.results.run_state import ActiveSet
from archive_restore.runtime.workers import Workers
from archive_restore.stages.assemble import TaskContext, Unit
from archive_restore.stages.index import update_index
from archive_restore.stages.retrieve import search_here


def loose_unit(amender: Amender, numbers: np.ndarray, askers: np.ndarray) -> tuple[Unit, np.ndarray] | None:
    """These fragments and the candidates that the search finds for `askers`, at the scale that describes most."""
    from archive_restore.retrieval.votes import CANDIDATE, distinct_pairs

    level, reader, described = max(
        amender.levels, key=lambda part: (part[2][numbers].sum(), part[0].leads[numbers].sum())
    )
    settings, state, found = amender.recipe.settings, amender.loose, np.empty(0, CANDIDATE)
    if not described[numbers].any():
        return None
    if len(askers := askers[described[askers]]):
        with Workers() as workers:
            index = update_index(amender.inventory, workers, level, reader, reader.column("lengths"), settings.search)
        front = ActiveSet(state.assembly_of, ALL_FREE * described, described, described)
        found = search_here(reader, front, index, askers, level.search(settings))
    context = TaskContext(
        reader, state, level.scale, np.empty(0, CONSTRAINT), replace(settings.assembly, ribbon_matcher=False), False
    )
    unit = Unit(context, np.union1d(numbers, found["b"]))
    return unit, unit.inward(distinct_pairs(found))


def _seen_from(joins: np.ndarray, fragment: int) -> np.ndarray:
    joins = joins[(joins["a"] == fragment) | (joins["b"] == fragment)]
    return np.where(joins["a"] == fragment, joins, flipped(joins))


def partners_of(amender: Amender, number: int) -> np.ndarray:
    """Of `JOIN`, with this fragment as `a`: every partner that fits it anywhere, the likeliest first."""
    from archive_restore.materials.registry import material_named

    if not (loaded := loose_unit(amender, np.array([number]), np.array([number]))):
        return np.empty(0, JOIN)
    unit, candidates = loaded
    assembler = material_named(unit.batch.material).matcher.new_assembler(
        unit.batch, unit.layout, unit.scorer, unit.context.settings
    )
    assembler.consider(candidates)
    return _seen_from(unit.outward(assembler.joins(least=0)), amender.inventory.ids[number])


@lru_cache(maxsize=1)
def warm_up(amender: Amender) -> None:
    """Loads the code and the models that a verdict will need, by solving a few fragments to no purpose."""
    from archive_restore.materials.scorers import load_pair_network
    from archive_restore.retrieval.votes import CANDIDATE

    for *_, described in amender.levels if amender.ready else ():
        if len(few := np.flatnonzero(described)[:2]) == 2 and (loaded := loose_unit(amender, few, few[:0])):
            loaded[0].solve(np.array([(*few, 0, 0)], CANDIDATE))
            weights = loaded[0].context.scale.weights
            load_pair_network(weights)
            import_module("ortools.sat.python.cp_model" if weights.material == "strips" else "scipy.sparse.linalg")


def snapped(amender: Amender, a: int, b: int, pose: Pose) -> Pose | None:
    """The fit nearest to a pose of `b`'s mask on `a`'s, if there is one."""
    from archive_restore.assembly.found_joins import found_joins
    from archive_restore.materials.registry import material_named

    loaded = loose_unit(amender, np.array([a, b]), np.empty(0, int))
    if not loaded or len((unit := loaded[0]).members) < 2:
        return None
    ((a_here, b_here, _, rotation, translation),) = unit.inward(np.array([(a, b, True, *pose)], CONSTRAINT)).tolist()
    seeds = (
        material_named(unit.batch.material)
        .matcher.new_assembler(unit.batch, unit.layout, unit.scorer, unit.context.settings)
        .snap(a_here, b_here, rotation, translation)
    )
    fits = _seen_from(unit.outward(found_joins(seeds[seeds["score"] > 0], 1)), amender.inventory.ids[a])
    return (complex(fits["rotation"][0]), complex(fits["translation"][0])) if len(fits) else None
