"""Corrects a classifier's probabilities by the seams that it found for decoys.

A decoy is a fragment's mirror image: it has the material's own look, and no true partner. So at any probability,
decoys get about as many seams as their originals get false ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

LEAST_TRIED = 0.01  # a trial reports the seams that are at least this likely
LEAST_FITTED = 0.1  # less likely ones are many, and would say more about themselves than about the joins
MOST_LOG_ODDS = 16.0  # about the most that a probability of 32 bits can hold

# Before any decoy is seen, the classifier is taken to be right, give or take these standard deviations.
SHIFT_SPREAD = 1.0
SLOPE_SPREAD = 0.15
SHIFTS = np.linspace(-2, 8, 101)
SLOPES = np.linspace(0.3, 1.3, 21)
SEAMS_PER_PAIR = 2  # a trial meets a pair from either side, which is no second witness

TAIL_LOG_ODDS = 1.5  # false seams get e times rarer with each such step. Between 1.1 and 1.4 was measured
LEAST_CLEAR = 0.9  # a less likely join may be a true pair in a wrong pose, of which decoys say nothing


def log_odds(probabilities: np.ndarray | float) -> np.ndarray:
    probabilities = np.asarray(probabilities, float)
    with np.errstate(divide="ignore"):
        return np.clip(np.log(probabilities) - np.log1p(-probabilities), -MOST_LOG_ODDS, MOST_LOG_ODDS)


class Correction(NamedTuple):
    """By default it changes nothing. A result's metadata hold its fields."""

    slope: float = 1.0  # the corrected log odds are the classifier's times the slope, less the shift
    shift: float = 0.0
    decoys: int = 0
    likeliest_decoy: float = 1.0  # the probability of its seam; 1 unless every fragment in doubt had a decoy
    likely_seams: int = 0  # of the decoys: those that the classifier took for likelier right than wrong

    def lowered(self, probabilities: np.ndarray) -> np.ndarray:
        """None is raised, since decoys show only some of the ways of being wrong."""
        if not self.decoys:
            return probabilities
        corrected = 1 / (1 + np.exp(self.shift - self.slope * log_odds(probabilities)))
        return np.minimum(probabilities, corrected)

    def false_seams_above(self, probabilities: np.ndarray) -> np.ndarray:
        """How many to expect in the archive: one at the likeliest decoy's probability, and ever fewer above."""
        return np.exp((log_odds(self.likeliest_decoy) - log_odds(probabilities)) / TAIL_LOG_ODDS)

    def of_joins(self, probabilities: np.ndarray) -> np.ndarray:
        """Like `lowered`, except for joins that stand far clear of every decoy, as among a very few clean pieces."""
        lowered = self.lowered(probabilities)
        raised = np.maximum(lowered, 1 - self.false_seams_above(probabilities))
        return np.where(lowered >= LEAST_CLEAR, raised, lowered)


def _likeliest_line(seam_log_odds: np.ndarray, is_decoy: np.ndarray) -> tuple[float, float]:
    """The slope and the shift. Where a share f of the originals' seams is false, f / (1 + f) of all are decoys'."""
    log_posterior = -0.5 * (((SLOPES[:, None] - 1) / SLOPE_SPREAD) ** 2 + (SHIFTS / SHIFT_SPREAD) ** 2)
    for row, slope in enumerate(SLOPES):
        false_shares = 1 / (1 + np.exp(slope * seam_log_odds - SHIFTS[:, None]))  # (shifts, seams)
        log_likelihoods = np.log(false_shares[:, is_decoy]).sum(1) - np.log1p(false_shares).sum(1)
        log_posterior[row] += log_likelihoods / SEAMS_PER_PAIR
    best_slope, best_shift = np.unravel_index(log_posterior.argmax(), log_posterior.shape)
    return round(float(SLOPES[best_slope]), 2), round(float(SHIFTS[best_shift]), 2)


def fit_correction(probabilities: np.ndarray, is_decoy: np.ndarray, decoys: int, is_complete: bool) -> Correction:
    """From the seams of so many `decoys`, and those of their originals. `is_complete` is false for a sample."""
    fitted = probabilities >= LEAST_FITTED
    slope, shift = _likeliest_line(log_odds(probabilities[fitted]), is_decoy[fitted])
    likeliest_decoy = float(probabilities[is_decoy].max(initial=LEAST_TRIED)) if is_complete else 1.0
    return Correction(slope, shift, decoys, likeliest_decoy, likely_seams=int((probabilities[is_decoy] > 0.5).sum()))
