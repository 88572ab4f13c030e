"""Rivals: the other seams that claim the same stretch of edge."""

from __future__ import annotations

import numpy as np
from numba import njit
from scipy.sparse import csr_array
from scipy.special import logit

from archive_restore.matching.seams import Seams

LEAST_CONTENDER = 0.3  # the probability of a seam that may take anything from its rivals
LEAST_RIVAL_SHARE = 0.4  # a seam whose rivals score less than this share of it contends with none
EXCLUSIVE_SHARE = 0.5  # of a seam's nodes: a rival that claims more cannot be true as well
OPINIONS = 2  # the trees' and the pair network's are averaged, since the trees have heard the network
SUREST = 1 - 1e-6


@njit(cache=True)
def _mean_rival_scores(scores: np.ndarray, lengths: np.ndarray, nodes: np.ndarray, node_count: int) -> np.ndarray:
    seam_of = np.repeat(np.arange(len(scores)), lengths)
    best = np.zeros(node_count)
    second = np.zeros(node_count)
    for k, side in np.ndindex(nodes.shape):
        node = nodes[k, side]
        score = scores[seam_of[k]]
        if score != best[node]:  # a seam that touches a node twice is not its own rival
            second[node] = max(second[node], min(best[node], score))
            best[node] = max(best[node], score)

    rivals = np.zeros((len(scores), 2))
    for k, side in np.ndindex(nodes.shape):
        node = nodes[k, side]
        seam = seam_of[k]
        rival = second[node] if scores[seam] == best[node] else best[node]
        rivals[seam, side] += rival / lengths[seam]
    return rivals


def rival_scores(seams: Seams, scores: np.ndarray, node_count: int) -> np.ndarray:
    """(seams, 2): along each side of a seam, the mean of the best other seam's score at each node, or 0."""
    return _mean_rival_scores(scores.astype(float), seams.lengths, seams.nodes, node_count)


def _claims(nodes: np.ndarray, lengths: np.ndarray, node_count: int) -> csr_array:
    """(seams, nodes): whether each seam claims each node."""
    seam_of = np.repeat(np.arange(len(lengths)), lengths)
    return csr_array((np.ones(len(nodes), bool), (seam_of, nodes)), (len(lengths), node_count)).astype(np.int32)


def _mostly(common_nodes: csr_array, lengths: np.ndarray) -> csr_array:
    """(seams, seams): whether the second claims most of the first's side."""
    return csr_array(common_nodes.multiply(1 / lengths[:, None])) > EXCLUSIVE_SHARE


def contested_shares(seams: Seams, probabilities: np.ndarray, node_count: int) -> np.ndarray:
    """How much of its probability each seam keeps beside its rivals.

    Two seams on one edge cannot both be true, yet sheets that were torn together make each look sure by itself. As far
    as their probabilities add up to more than 1, they share the edge by their odds and the pair network's.
    """
    shares = np.ones(len(probabilities))
    contends = (probabilities >= LEAST_CONTENDER) & (seams.features["best_rival_share"] >= LEAST_RIVAL_SHARE)
    if contends.sum() < 2:
        return shares
    contenders = seams.select(contends)
    likely = np.minimum(probabilities[contends], SUREST)
    logits = contenders.features["network"]
    sides = [_claims(nodes, contenders.lengths, node_count) for nodes in contenders.nodes.T]
    claims = (sides[0] + sides[1]).T
    on_a, on_b = (_mostly(side @ claims, contenders.lengths) for side in sides)
    against = np.zeros(len(likely))
    for rivals in (on_a > on_b, on_b > on_a):  # one that claims both sides is this very join, in much the same pose
        own, rival = rivals.nonzero()
        behind = logit(likely[rival]) - logit(likely[own]) + np.nan_to_num(logits[rival] - logits[own])
        odds_ratios = np.exp(behind / OPINIONS)
        excess = np.maximum(likely[own] + likely[rival] - 1, 0)
        against = np.maximum(against, np.bincount(own, excess * odds_ratios, len(likely)))
    shares[contends] = 1 / (1 + against)
    return shares
