"""Orders strips as a travelling salesman's path, which may break off and start a new page anywhere at no cost."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit

if TYPE_CHECKING:
    from ortools.sat.python import cp_model

LEAST_ON_TOUR = 0.2  # a seam less likely than this does not hold back a rival
SUREST = 1 - 1e-6  # keeps the log-odds finite
GAIN_UNITS = 100  # the solver takes whole numbers
WORK_LIMIT = 20.0  # in the solver's own units, about seconds, so that the result does not depend on the machine's speed
PAGE_BREAK = 0  # the paper's free dummy node, here visited between any two pages


def on_best_tour(pairs: np.ndarray, probabilities: np.ndarray, far_ends: np.ndarray, threshold: float) -> np.ndarray:
    """Which seams the likeliest pages use. Those that fall short of `threshold` take part too, as rivals."""
    least = min(LEAST_ON_TOUR, threshold)
    rows = np.flatnonzero(probabilities >= least)
    gains = logit(np.minimum(probabilities[rows], SUREST)) - logit(least / 2)  # so every one is worth making
    toured = np.zeros(len(pairs), bool)
    toured[rows] = best_paths(pairs[rows], gains, far_ends)
    return toured


def best_paths(pairs: np.ndarray, gains: np.ndarray, far_ends: np.ndarray) -> np.ndarray:
    """Which seams to make, for the greatest gain with each edge used once and no ring closed.

    `pairs`: (seams, 2). `far_ends` gives the edge at the other end of the same chain, which a path must go through:
    that is how a locked pair enters, and a forbidden one is simply no seam.
    """
    from ortools.sat.python import cp_model

    edges = np.union1d(pairs, far_ends[pairs])  # the graph's nodes from 1 on
    far_nodes = np.searchsorted(edges, far_ends[edges]) + 1
    seam_nodes = np.searchsorted(edges, pairs) + 1
    model = cp_model.CpModel()
    arcs: list[tuple[int, int, cp_model.IntVar]] = []

    def connect(a: int, b: int) -> list[cp_model.IntVar]:
        """Adds an arc each way, and returns whether each is travelled."""
        there = model.new_bool_var("")
        back = model.new_bool_var("")
        arcs.extend([(a, b, there), (b, a, back)])
        return [there, back]

    for node, far_node in enumerate(far_nodes.tolist(), start=1):
        connect(PAGE_BREAK, node)
        if node < far_node:
            model.add_exactly_one(connect(node, far_node))
    seams = [connect(a, b) for a, b in seam_nodes.tolist()]
    model.add_multiple_circuit(arcs)
    model.maximize(sum(round(GAIN_UNITS * gain) * sum(seam) for gain, seam in zip(gains.tolist(), seams, strict=True)))

    solver = _repeatable_solver()
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return np.zeros(len(seams), bool)
    return np.array([any(solver.boolean_value(arc) for arc in seam) for seam in seams], bool)


def _repeatable_solver() -> cp_model.CpSolver:
    from ortools.sat.python import cp_model

    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.max_deterministic_time = WORK_LIMIT
    solver.parameters.cp_model_presolve = False
    solver.parameters.linearization_level = 2
    return solver
