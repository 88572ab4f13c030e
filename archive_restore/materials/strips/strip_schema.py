"""All that the join classifier reads of a seam between strips.

The trees take a float32 matrix with a column for each feature, and find their columns by name. Everything else reads
and writes that matrix through `by_name`. A feature that is not known is NaN.
"""

from __future__ import annotations

import numpy as np

# The way that more of a feature must move the probability of a join.
UP = 1
DOWN = -1
EITHER = 0

# Of the two edges alone; `edge_matching.py` measures them. "Lesser" and "greater" choose between the two edges.
EDGE_FEATURES = {
    "score": UP,  # the encoder's log-likelihood ratio, where the slip may drift along the seam
    "rigid_score": UP,  # the same at the best single slip
    "score_for": EITHER,  # the sum over the stretches that speak for the seam
    "score_against": UP,  # and over those that speak against it, so at most 0
    "worst_stretch": UP,
    "against_share": DOWN,  # of the stretches, those that plainly speak against it
    "slip_px": DOWN,  # the mean
    "drift_px": DOWN,  # from the least slip to the greatest
    "wide_similarity": UP,  # of the descriptors that the index holds
    "ink_continuity": UP,  # the correlation across the seam of the ink at the cut,
    "line_agreement": UP,  # of the ink further in,
    "shape_agreement": UP,  # of the cut's long waves,
    "fine_shape_agreement": UP,  # and of its short ones
    "lesser_waves_px": EITHER,  # the root mean square of the long waves,
    "greater_waves_px": EITHER,
    "lesser_edge_ink": EITHER,  # of the ink at the cut,
    "greater_edge_ink": EITHER,
    "lesser_inner_ink": EITHER,  # and of the ink further in
    "greater_inner_ink": EITHER,
    "score_per_ink": UP,
    "paper_colour_step": DOWN,  # in levels, summed over red, green and blue
    "length_step_px": DOWN,
    "width_step": DOWN,  # the log of the ratio of the strips' widths
}

# Of the seam among its rivals, and of the two chains that it would join; `page_features.py` measures them.
PAGE_FEATURES = {
    "lesser_lead": UP,  # the score less that of an edge's best other seam
    "greater_lead": UP,
    "settled_lead": UP,  # the same for both edges at once, allowing for rivals that have better partners
    "lesser_prominence": UP,  # how far the score stands out from an edge's runners-up, by their spread
    "greater_prominence": UP,
    "smaller_size": EITHER,  # the strips in a chain
    "larger_size": EITHER,
    "page_width": EITHER,  # of the two chains together, over their height
    "narrower_width": EITHER,  # of the narrower chain alone
    "page_line_agreement": UP,  # the correlation of the two chains' lines of text
    "same_way_up": UP,
    "score_over_usual": UP,  # against the seams that the chains already have; NaN if they have none
    "shape_over_usual": UP,
    "free_edges": EITHER,  # in the whole batch
    "free_share": DOWN,  # of the inked edges, those that are free
    "orphan_share": DOWN,  # and those that are free with no good partner
}

NETWORK_FEATURES = {"network": UP}  # the pair classifier's logit, which the join scorer adds where it is unsure

FEATURES = EDGE_FEATURES | PAGE_FEATURES | NETWORK_FEATURES
FEATURE_RECORD = np.dtype([(name, np.float32) for name in FEATURES])


def unknown_features(seams: int) -> np.ndarray:
    return np.full((seams, len(FEATURES)), np.nan, np.float32)


def by_name(features: np.ndarray) -> np.ndarray:
    """A matrix of features as records of `FEATURE_RECORD`. They share its memory, so writing to them changes it."""
    return features.view(FEATURE_RECORD)[..., 0]
