"""What every assembler hands back: the joins that it made, and the open seams that a reviewer may want to see."""

from __future__ import annotations

import numpy as np
from scipy.special import entr, softmax

from archive_restore.matching.seams import POSE_HYPOTHESIS, fragment_pairs
from archive_restore.models.trees import REASONS

LEAST_REPORTED = 0.01  # the probability under which an open seam is dropped
LOOSE_QUOTA = 5  # candidates kept for a piece that lacks a place, however unlikely: a reviewer may know better
MOST_MARGIN = 999  # keeps a margin finite in 16 bits

_FROM_HYPOTHESIS = ("a", "b", "rotation", "translation", "place", "votes")
FOUND = np.dtype(
    [
        *((name, POSE_HYPOTHESIS[name]) for name in _FROM_HYPOTHESIS),
        ("probability", "f4"),
        ("used", "?"),  # the join was made
        ("locked", "?"),  # because of a verdict
        ("reasons", "i2", REASONS),  # see `JoinScorer.reasons`
        ("ribbon_error", "f4"),  # NaN unless the material measures it
        ("margins", "f2", 2),  # on a's side and on b's: see `contest`
        ("entropies", "f2", 2),
    ]
)


def found_joins(hypotheses: np.ndarray, probabilities: np.ndarray | float, **fields: np.ndarray | bool) -> np.ndarray:
    """Of `FOUND`, one for each hypothesis. `fields` gives any of its other fields, by name."""
    found = np.zeros(len(hypotheses), FOUND)
    for name in _FROM_HYPOTHESIS:
        found[name] = hypotheses[name]
    found["probability"] = probabilities
    found["ribbon_error"] = np.nan
    for name, values in fields.items():
        found[name] = values
    return found


def contest(scores: np.ndarray, rivals: np.ndarray, temperature: float) -> dict[str, np.ndarray]:
    """How contested each side of each seam is, from its score and its rivals' scores: (seams, 2, rivals).

    `margins` is its lead over the best rival, and `entropies` that of a softmax over it and them.
    """
    margins = np.clip(scores[:, None] - rivals.max(2), -MOST_MARGIN, MOST_MARGIN)
    own = np.broadcast_to(scores[:, None, None], (len(scores), 2, 1))
    shares = softmax(np.concatenate([own, rivals], axis=2) / temperature, axis=2)
    return {"margins": margins, "entropies": entr(shares).sum(2)}


def earlier_appearances(ordered_pairs: np.ndarray) -> np.ndarray:
    """(pairs, 2), as are the pairs: how many times each of their fragments has appeared before."""
    fragments = ordered_pairs.ravel()
    by_fragment = np.argsort(fragments, kind="stable")
    in_runs = fragments[by_fragment]
    appearances = np.empty(len(fragments), np.int64)
    appearances[by_fragment] = np.arange(len(in_runs)) - np.searchsorted(in_runs, in_runs)
    return appearances.reshape(-1, 2)


def worth_reporting(hypotheses: np.ndarray, probabilities: np.ndarray, least: float, quotas: np.ndarray) -> np.ndarray:
    """The rows of the open seams that are likely at all, or among a fragment's best so many; the likeliest first."""
    order = np.argsort(-probabilities, kind="stable")
    pairs = fragment_pairs(hypotheses)[order]
    within_a_quota = (earlier_appearances(pairs) < quotas[pairs]).any(1)
    return order[within_a_quota | (probabilities[order] >= least)]
