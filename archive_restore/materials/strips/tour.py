"""Orders strips as a travelling salesman's path, which may break off and start a new page anywhere at no cost."""

from __future__ import annotations

import numpy as np

WORK_LIMIT = 20.0  # in the solver's own units, about seconds, so that the result does not depend on the machine's speed


def best_paths(ends: np.ndarray, gains: np.ndarray, far_ends: np.ndarray) -> np.ndarray:
    """Which seams to make, for the greatest gain with each end used once and no ring closed.

    `ends`: (seams, 2). `far_ends` gives the other end of the same run of strips, which a path must go through:
    that is how a locked pair enters, and a forbidden one is simply no seam.
    """
    from ortools.sat.python import cp_model

    used = np.union1d(ends, far_ends[ends])
    nodes, far = np.searchsorted(used, ends) + 1, np.searchsorted(used, far_ends[used]) + 1
    model, arcs = cp_model.CpModel(), list[tuple[int, int, cp_model.IntVar]]()

    def either_way(a: int, b: int) -> list[cp_model.IntVar]:
        arcs.extend([(a, b, model.new_bool_var("")), (b, a, model.new_bool_var(""))])
        return [arc[2] for arc in arcs[-2:]]

    for node, other in enumerate(far.tolist(), 1):
        either_way(0, node)  # node 0 is the paper's free dummy, here visited between any two pages
        if node < other:
            model.add_exactly_one(either_way(node, other))
    seams = [either_way(a, b) for a, b in nodes.tolist()]
    model.add_multiple_circuit(arcs)
    model.maximize(sum(round(100 * gain) * sum(seam) for gain, seam in zip(gains.tolist(), seams, strict=True)))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_deterministic_time = 1, WORK_LIMIT
    solver.parameters.cp_model_presolve, solver.parameters.linearization_level = False, 2
    solved = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return np.array([solved and any(map(solver.boolean_value, seam)) for seam in seams], bool)
