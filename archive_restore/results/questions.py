"""Which joins to ask a person about: DeepRec's four recommenders, and one that uses the probabilities."""

from __future__ import annotations

import numpy as np
import scipy  # it loads a subpackage when that is first used

from archive_restore.clustering.labelling import component_labels, group_sizes
from archive_restore.matching.constraints import pair_keys
from archive_restore.results.joins import LocatedPairs
from archive_restore.settings import Recommender

SURE = 0.98  # joins at least this likely hold their fragments together as one part
REPEATED = 0.01  # what is left of a question's worth if another asks about the same decision
STAKE_WEIGHT = 0.15  # for each doubling of the fragments that hang on an answer
LEAST_EDGE_WEIGHT = 1e-9  # SciPy takes an edge of weight 0 for none


def _leads_its_decision(joins: LocatedPairs, doubts: np.ndarray, assembly_of: np.ndarray) -> np.ndarray:
    """Of the joins made, only those of the surest spanning forest hold anything together. Of the others, the
    likeliest between two assemblies stands for the rest."""
    used = joins.rows["used"]
    count = len(assembly_of)
    ends = (joins.a[used].astype(np.int32), joins.b[used].astype(np.int32))  # older SciPy takes no wider ones
    forest = scipy.sparse.csgraph.minimum_spanning_tree(
        scipy.sparse.coo_array((doubts[used] + LEAST_EDGE_WEIGHT, ends), (count, count))
    ).tocoo()
    leads = np.isin(pair_keys(joins.a, joins.b), pair_keys(forest.row, forest.col))

    unused = np.flatnonzero(~used)  # they come likeliest first
    assembly_pairs = pair_keys(assembly_of[joins.a[unused]], assembly_of[joins.b[unused]])
    _, likeliest = np.unique(assembly_pairs, return_index=True)
    leads[unused[likeliest]] = True
    return leads


def _stakes(joins: LocatedPairs, sure: np.ndarray, assembly_of: np.ndarray) -> np.ndarray:
    """How many fragments hang on each answer: the smaller of the two groups that the join holds, or would hold."""
    part_sizes = group_sizes(component_labels(len(assembly_of), joins.a[sure], joins.b[sure]))
    assembly_sizes = group_sizes(assembly_of)
    smaller_part = np.minimum(part_sizes[joins.a], part_sizes[joins.b])
    smaller_assembly = np.minimum(assembly_sizes[joins.a], assembly_sizes[joins.b])
    stakes = np.where(joins.rows["used"], smaller_part, smaller_assembly)
    stakes[sure] = 1
    return stakes


def _expected_gains(joins: LocatedPairs, ruled_right: np.ndarray, assembly_of: np.ndarray) -> np.ndarray:
    """The chance that the result has a row wrong, used or not, times how much hangs on it."""
    used = joins.rows["used"]
    probabilities = np.where(ruled_right, 1, joins.rows["probability"]).astype(float)
    doubts = np.where(used, 1 - probabilities, probabilities)
    stakes = _stakes(joins, used & (probabilities >= SURE), assembly_of)
    novelty = np.where(_leads_its_decision(joins, doubts, assembly_of), 1, REPEATED)
    return doubts * (1 + STAKE_WEIGHT * np.log2(stakes)) * novelty


def _deeprec_worth(recommender: Recommender, joins: np.ndarray) -> np.ndarray:
    """`opt` asks about the narrowest win over a rival, and `unc` about the highest entropy among the rivals.

    With `-r` they look at the first of a seam's two edges, and with `-rl` at both.
    """
    measure, sides = recommender.split("-")
    edges = 2 if sides == "rl" else 1
    if measure == "opt":
        return -joins["margins"][:, :edges].astype(float).min(1)
    return joins["entropies"][:, :edges].astype(float).sum(1)


def rank_questions(
    recommender: Recommender,
    joins: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    assembly_of: np.ndarray,
    answers: np.ndarray,
) -> np.ndarray:
    """The rows to ask about, best first. `answers` is 1 for a row ruled right, 0 if unchecked, or else less."""
    if recommender == "default":
        rows = np.flatnonzero(answers >= 0)
        worth = _expected_gains(LocatedPairs(joins, a, b).where(rows), answers[rows] > 0, assembly_of)
    else:
        rows = np.flatnonzero(joins["used"])  # the paper's recommenders know only the joins made
        worth = _deeprec_worth(recommender, joins[rows])
    rows = rows[np.argsort(-worth, kind="stable")]
    return rows[answers[rows] == 0]
