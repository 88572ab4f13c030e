"""The features that the join classifier reads of a seam between two outlines.

A schema gives each feature's name, and the way that more of it must move the probability. Trees find their features by
name, so a new one may go anywhere, and weights that were trained without it go on working.
"""

from __future__ import annotations

from collections.abc import Mapping

Schema = Mapping[str, int]

# These are LightGBM's monotone constraints.
RAISES = 1
LOWERS = -1
EITHER = 0  # as the data say

# Measured on the seam itself, in `seam_features.py`, `end_features.py` and `colour_features.py`.
SEAM_FEATURES = {
    # How well the descriptors agree.
    "score": RAISES,  # the sum of `contact_score`
    "length": EITHER,  # in nodes
    "score_per_node": RAISES,
    "similarity": RAISES,  # the mean, between facing descriptors
    "similarity_spread": EITHER,  # its variance
    "strong_nodes": RAISES,
    "weak_share": LOWERS,
    # How well the edges meet.
    "tight_share": RAISES,
    "close_share": RAISES,
    "misfit_px": LOWERS,  # the mean gap or overlap
    "misfit_change_px": LOWERS,  # from one node to the next
    "gap_share": LOWERS,  # nodes that face the other side across a gap
    "gap_nodes": EITHER,
    "shallow_overlap": LOWERS,  # for each node of the seam
    "deep_overlap": LOWERS,  # in all
    "deepest_px": LOWERS,
    # The seam's shape.
    "bend": EITHER,  # 0 for a straight seam, 1 for a full circle
    "wiggle": EITHER,  # the mean square of the edges' bulge
    "straight_share": EITHER,
    "shape_agreement": RAISES,  # 1 where one side bulges just as the other recedes
    # How the outlines leave the longest part of the seam: first at the end where they make the straighter line.
    "straighter_end_kink": LOWERS,  # in radians
    "straighter_end_step_px": LOWERS,
    "other_end_kink": EITHER,
    "other_end_step_px": EITHER,
    "ends_misfit_px": LOWERS,  # by how much one side is longer than the other, if both end together
    # How firmly the descriptors fix the pose along the seam.
    "sharpness": EITHER,
    "slip_px": LOWERS,  # how far along it they would still move it
    "slid_similarity": EITHER,  # the similarity if one side were slid along
    "self_similarity": EITHER,  # the similarity of one side to a copy of itself
    # The picture on the two sides.
    "edge_colour_step": EITHER,
    "inner_colour_step": LOWERS,
    "colour_bias": LOWERS,  # the part of that step which is the same all along
    "colour_agreement": RAISES,  # 1 where both sides change alike along the seam
    "colour_contrast": EITHER,  # how much they change
    "reflection": LOWERS,  # 1 for mirror images, -1 for a picture that goes on across the seam
    # The pairs of fragments that touch along a seam between assemblies.
    "pairs": EITHER,
    "other_pairs_score": RAISES,  # without the best pair
    "worst_pair_score": RAISES,  # for each node
    "similarity_over_usual": RAISES,  # against those fragments' closed seams; NaN if they have none
    "misfit_over_usual": LOWERS,
    "outline_share": EITHER,  # the most of any one outline that the seam takes up
}

# Measured in `gap_features.py`.
GAP_FEATURES = {
    "gap_px": EITHER,  # the mean distance between the two edges
    "unexplained_gap_px": EITHER,  # the part of it that their wear does not account for
    "painted_lines": RAISES,  # 1 where each line that runs into the gap comes out on the other side
    "painted_line_strength": EITHER,
}

# Measured in `loop_features.py`, of the best loop through a third piece. NaN while there are sure joins to make.
LOOP_FEATURES = {
    "loop_gain": RAISES,  # what the seam that closes the loop adds to the score
    "loop_support": RAISES,  # that, and the log-odds of the other open seam on the loop
    "loop_similarity": RAISES,  # along the closing seam
    "loop_count": RAISES,
}

# Set from what lies around the seam, in `verification.py` and `assembly/open_seams.py`.
CONTEXT_FEATURES = {
    "smaller_size": EITHER,  # of the two assemblies, in fragments
    "larger_size": EITHER,
    "rival_share": LOWERS,  # the score of other seams on the same edges, over this one's: the mean of both sides
    "best_rival_share": LOWERS,  # the greater of the two
    "lead": RAISES,  # this score less that rival's
    "network": RAISES,  # the pair network's logit; NaN unless the trees were unsure, or it has a close rival
    "network_lead": RAISES,  # over the logits of its rivals, which tells apart sheets that were torn together
    "population": LOWERS,  # see `FragmentBatch`
    "lone_share": LOWERS,  # where most fragments have found no partner, a fair match is more likely a stranger
    "votes": RAISES,  # margins over the whole archive's runners-up, which speak for rivals outside this partition
    "votes_per_node": RAISES,
    "back_score": RAISES,  # the same seam between the reverse sides; NaN if there are none
    "back_similarity": RAISES,
    "back_colour_agreement": RAISES,
}

OUTLINE_FEATURES = SEAM_FEATURES | GAP_FEATURES | LOOP_FEATURES | CONTEXT_FEATURES
