"""Which joins to ask a person about: DeepRec's four recommenders, and one that uses the probabilities."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from archive_restore.matching.constraints import pair_keys
from archive_restore.settings import Recommender

SURE = 0.98
REPEATED = 0.01  # what is left of a question's worth if another asks about the same decision
STAKE_WEIGHT = 0.15  # for each doubling of the fragments that hang on an answer


def _expected_gains(
    joins: np.ndarray, a: np.ndarray, b: np.ndarray, assembly_of: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """The chance that the result has a row wrong, used or not, times how much hangs on it."""
    count, used, probabilities = len(assembly_of), joins["used"], np.where(right, 1, joins["probability"]).astype(float)
    doubts, sure = np.where(used, 1 - probabilities, probabilities), used & (probabilities >= SURE)
    parts = connected_components(coo_array((np.ones(sure.sum()), (a[sure], b[sure])), (count, count)), directed=False)[
        1
    ]
    # Of the joins made, only those of the surest spanning forest hold anything together.
    forest = minimum_spanning_tree(coo_array((doubts[used] + 1e-9, (a[used], b[used])), (count, count))).tocoo()
    leading = np.isin(pair_keys(a, b), pair_keys(forest.row, forest.col))
    unused = np.flatnonzero(~used)  # they come likeliest first
    leading[unused[np.unique(pair_keys(assembly_of[a[unused]], assembly_of[b[unused]]), return_index=True)[1]]] = True
    in_part, in_assembly = np.bincount(parts)[parts], np.bincount(assembly_of)[assembly_of]
    stakes = np.where(used, np.minimum(in_part[a], in_part[b]), np.minimum(in_assembly[a], in_assembly[b]))
    return doubts * (1 + STAKE_WEIGHT * np.log2(np.where(sure, 1, stakes))) * np.where(leading, 1, REPEATED)


def rank_questions(
    recommender: Recommender,
    joins: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    assembly_of: np.ndarray,
    answers: np.ndarray,
) -> np.ndarray:
    """The rows to ask about, best first. `answers` is 1 for a row ruled right, -1 for wrong, and otherwise 0.

    The paper's recommenders know only the joins made. Their first column is the left strip's, the second the right's.
    """
    rows = np.flatnonzero(answers >= 0 if recommender == "default" else joins["used"])
    if recommender == "default":
        worth = _expected_gains(joins[rows], a[rows], b[rows], assembly_of, answers[rows] > 0)
    else:
        columns = slice(2 if recommender.endswith("rl") else 1)
        margins, entropies = (joins[name][rows, columns].astype(float) for name in ("margins", "entropies"))
        worth = -margins.min(1) if recommender.startswith("opt") else entropies.sum(1)
    rows = rows[np.argsort(-worth, kind="stable")]
    return rows[answers[rows] == 0]
