"""The names of all that the join classifier reads.

Each has the way that more of it must move the probability: up (1), down (-1), or as the data say (0).
"""

from __future__ import annotations

SEAM_FEATURES = {
    "score": 1, "length": 0, "score_per_node": 1, "similarity": 1, "similarity_spread": 0, "strong_nodes": 1,
    "weak_share": -1, "tight_share": 1, "close_share": 1, "misfit_px": -1, "misfit_change_px": -1,
    "gap_share": -1, "gap_nodes": 0, "shallow_overlap": -1, "deep_overlap": -1, "deepest_px": -1,
    "bend": 0, "wiggle": 0, "straight_share": 0, "shape_agreement": 1, "sharpness": 0, "slip_px": -1,
    "slid_similarity": 0, "self_similarity": 0, "edge_colour_step": 0, "inner_colour_step": -1, "colour_bias": -1,
    "colour_agreement": 1, "colour_contrast": 0, "reflection": -1,
    "pairs": 0, "other_pairs_score": 1, "worst_pair_score": 1,
    "similarity_over_usual": 1, "misfit_over_usual": -1, "outline_share": 0,
}  # fmt: skip
CONTEXT_FEATURES = {
    "smaller_size": 0, "larger_size": 0, "rival_share": -1, "best_rival_share": -1, "lead": 1, "network": 1,
    "lone_share": -1, "votes": 1, "votes_per_node": 1,
    "back_score": 1, "back_similarity": 1, "back_colour_agreement": 1,
}  # fmt: skip
GAP_FEATURES = {"gap_px": 0, "painted_lines": 1, "painted_line_strength": 0, "population": -1}


def _each(pattern: str, way: int, *values: object) -> dict[str, int]:
    return {pattern.format(value): way for value in values}


# The 64 of Funkhouser et al., in the order in which `materials/fresco/funkhouser_features.py` measures them.
CONTOUR_PROPERTIES = {
    "contour_contact_length": 1, "contour_contact_density": 1, "contour_contact_rmsd": -1,
    "contour_contact_linearity": 0, **_each("contour_curvature_l2_{}mm", -1, 1, 2, 4, 8),
    **_each("contour_length_over_{}", 1, "longer_perimeter", "shorter_perimeter"),
    **_each("contour_length_over_{}", 1, "larger_root_area", "smaller_root_area"),
    **_each("contour_window_rmsd_{}mm", -1, 4, 8, 16),
    **_each("contour_junction_{}", 0, "min_interior", "max_interior", "min_exterior", "max_exterior"),
    "contour_merge_convexity": 0, **_each("contour_convexity_fraction_{}", 0, "min", "max"),
    "contour_overlap_area": -1, **_each("contour_overlap_depth_{}", -1, "mean", "max"),
}  # fmt: skip
RIBBON_PROPERTIES = {
    "ribbon_contact_area": 1, "ribbon_contact_density": 1, "ribbon_contact_length": 0, "ribbon_contact_rmsd": -1,
    "ribbon_contact_planarity": 0, **_each("ribbon_area_over_{}", 1, "larger_ribbon", "smaller_ribbon"),
    **_each("ribbon_horizontal_curvature_l2_{}mm", -1, 1, 2, 4, 8),
    **_each("ribbon_vertical_curvature_l2_{}mm", -1, 1, 2),
    **_each("ribbon_mean_curvature_l2_{}mm", -1, 1, 2), **_each("ribbon_window_rmsd_{}mm", -1, 4, 8, 16),
    **_each("ribbon_junction_{}", 0, "min_interior", "max_interior", "min_exterior", "max_exterior"),
}  # fmt: skip
RIBBON_MATCHER_PROPERTIES = {"ribbon_matcher_rmsd": -1, "ribbon_matcher_volume": -1, "ribbon_matcher_error": -1}
FRAGMENT_PROPERTIES = {"thickness_l2": -1, "area_fraction": 0} | {
    f"front_{statistic}_{channel}_l2": -1
    for statistic in ("mean", "median", "variance")
    for channel in ("red", "green", "blue", "luminance")
}
PROPERTIES = CONTOUR_PROPERTIES | RIBBON_PROPERTIES | RIBBON_MATCHER_PROPERTIES | FRAGMENT_PROPERTIES

TORN_FEATURES = SEAM_FEATURES | CONTEXT_FEATURES
FRESCO_FEATURES = TORN_FEATURES | GAP_FEATURES | PROPERTIES
COLUMN = {name: column for column, name in enumerate(FRESCO_FEATURES)}  # a torn seam has the first of these
