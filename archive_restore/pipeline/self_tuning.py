"""Where much stays loose, a run tunes the encoder on the archive's own joins and solves again, while that helps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.manifests import Entry
from archive_restore.assembly.correction import Correction
from archive_restore.materials.protocol import Material
from archive_restore.materials.registry import material_named
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.pipeline.solution import Solution
from archive_restore.results.confirmation import count_false
from archive_restore.results.join_store import StoredJoins
from archive_restore.results.run_plan import plan_run
from archive_restore.results.tunings import base_name, learnt_from, tuning_key
from archive_restore.runtime.workers import Workers
from archive_restore.stages.tune import LEAST_LEARNT_JOINS, tune

LEAST_FRAGMENTS = 100  # fewer cannot both teach the encoder and test it
MUCH_LOOSE = 0.1  # the share of the fragments that no loop holds
MOST_TUNINGS = 3  # in one run
MOST_SOLVED_AGAIN = 30_000  # fragments, over a run's tunings; but there is always room for one
WORTH_REPEATING = 1.03  # a tuning that multiplies the joins by less is the run's last
# A later run tunes again only with this much more to learn from, so that a growing archive is seldom described again.
LEAST_GROWTH = 1.25
LEAST_NEW_VERDICTS = 30
CHANCE_DEVIATIONS = 2  # a count of decoys' seams may rise by so many standard deviations, and mean nothing

Solver = Callable[[LoadedArchive], Solution]


class Standing(NamedTuple):
    """How far a solution has got with one material."""

    fragments: int
    loose_share: float
    true_joins: float  # expected, among those that hold its assemblies together
    ruled_right: int
    correction: Correction


def _standing(solution: Solution, material: Material) -> Standing:
    own = solution.placed["material"] == material.code
    confirmation = solution.vetted.confirmation
    false_joins = count_false(confirmation._replace(holds=confirmation.holds[own]), solution.placed[own])
    right = solution.constraints[solution.constraints["right"]]
    return Standing(
        fragments=int(own.sum()),
        loose_share=float(np.mean(~confirmation.holds["on_loop"][own])),
        true_joins=false_joins.among - false_joins.expected,
        ruled_right=int(own[right["a"]].sum()),
        correction=solution.vetted.revision.corrections.get(material.code, Correction()),
    )


def may_gain(standing: Standing) -> bool:
    """Whether much is loose, and there are both joins to learn from and decoys to judge the outcome by."""
    has_enough = standing.fragments >= LEAST_FRAGMENTS and standing.true_joins >= LEAST_LEARNT_JOINS
    return has_enough and standing.loose_share >= MUCH_LOOSE and standing.correction.decoys > 0


def has_more_to_learn(standing: Standing, attempts: Sequence[dict[str, Any]], only_verdicts_are_new: bool) -> bool:
    """Than at the last attempt. A few verdicts never call for one, so that their undo is exact."""
    last_attempt = attempts[-1] if attempts else {"fragments": 0, "ruled_right": 0}
    has_grown = not only_verdicts_are_new and standing.fragments >= LEAST_GROWTH * last_attempt["fragments"]
    return has_grown or standing.ruled_right >= last_attempt["ruled_right"] + LEAST_NEW_VERDICTS


def has_helped(before: Standing, after: Standing) -> bool:
    """More joins are expected to be true, and a decoy is no likelier to find a partner."""
    usual = before.correction.likely_seams * after.correction.decoys / before.correction.decoys
    decoys_gained = after.correction.likely_seams > usual + CHANCE_DEVIATIONS * math.sqrt(2 * usual + 1)
    return after.true_joins > before.true_joins and not decoys_gained


def _trial(solution: Solution, workers: Workers, material: Material) -> Entry:
    """Tunes at the level that describes the most fragments."""
    loaded = solution.loaded
    store = loaded.archive.segments
    levels = [embedded for embedded in loaded.levels if embedded.level.scale.material is material]
    embedded = max(levels, key=lambda embedded: embedded.described.sum())
    seen = learnt_from(store, loaded.plan.tunings.get(tuning_key(material.name)))
    joins = StoredJoins(store, solution.joins)
    return tune(loaded.inventory, workers, embedded, solution.placed, joins, seen)


def _with_tuning(loaded: LoadedArchive, material: Material, tuning: Entry) -> LoadedArchive:
    plan = loaded.plan
    tunings = plan.tunings | {tuning_key(material.name): tuning}
    return LoadedArchive(loaded.inventory, plan_run(loaded.inventory, plan.settings, plan.models, tunings))


def _tune_material(
    solution: Solution, workers: Workers, material: Material, solve: Solver, only_verdicts_are_new: bool
) -> Solution:
    plan = solution.loaded.plan
    base = base_name(plan.models[material.name], plan.materials[material.name]["zoom"])
    tuning = plan.tunings.get(tuning_key(material.name), Entry())
    attempts = list(tuning.metadata.get("attempts", ()))
    standing = _standing(solution, material)
    if not may_gain(standing) or not has_more_to_learn(standing, attempts, only_verdicts_are_new):
        return solution

    segment = tuning.segment
    for _ in range(min(max(MOST_SOLVED_AGAIN // standing.fragments, 1), MOST_TUNINGS)):
        trial = _trial(solution, workers, material)
        attempt = trial.metadata | {
            "run": solution.metadata["run"],
            "fragments": standing.fragments,
            "ruled_right": standing.ruled_right,
            "adopted": False,
        }
        attempts.append(attempt)
        if not trial.segment:
            break
        tuned = solve(_with_tuning(solution.loaded, material, Entry(trial.segment, {"base": base})))
        after = _standing(tuned, material)
        attempt |= {"before": _figures(standing), "after": _figures(after), "adopted": has_helped(standing, after)}
        if not attempt["adopted"]:
            break
        solution = tuned
        segment = trial.segment
        if after.true_joins < WORTH_REPEATING * standing.true_joins or not may_gain(after):
            break
        standing = after
    recorded = Entry(segment, {"base": base, "attempts": attempts})
    return solution._replace(loaded=_with_tuning(solution.loaded, material, recorded))


def _figures(standing: Standing) -> dict[str, float]:
    correction = standing.correction
    return {"true_joins": standing.true_joins, "decoys": correction.decoys, "likely_seams": correction.likely_seams}


def tune_while_it_helps(solution: Solution, workers: Workers, solve: Solver, only_verdicts_are_new: bool) -> Solution:
    """The best solution. Its plan has the tunings to store with it."""
    plan = solution.loaded.plan
    for material in map(material_named, plan.materials):
        if plan.settings.tune_encoder and material.rules.tunes_encoder:
            solution = _tune_material(solution, workers, material, solve, only_verdicts_are_new)
    return solution
