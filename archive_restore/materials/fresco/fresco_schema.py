"""The features that the join classifier reads of a seam between fresco pieces, beyond those of any two outlines."""

from __future__ import annotations

from archive_restore.matching.feature_schema import EITHER, LOWERS, OUTLINE_FEATURES, RAISES

# Measured in `face_slopes.py`, between slabs only.
FACE_FEATURES = {
    "face_evidence": RAISES,  # the log-odds that the slopes of the two fracture faces give
    "face_fine_agreement": RAISES,  # 1 where one face leans out just as the other leans in
    "face_coarse_agreement": RAISES,
    "thickness_step_mm": LOWERS,  # along the seam itself
}

# The 64 match properties of Funkhouser et al., measured in `funkhouser_features.py`. Lengths are in millimetres.
CONTOUR_PROPERTIES = {
    "contour_contact_length": RAISES,
    "contour_contact_density": RAISES,
    "contour_contact_rmsd": LOWERS,
    "contour_contact_linearity": EITHER,
    "contour_curvature_l2_1mm": LOWERS,
    "contour_curvature_l2_2mm": LOWERS,
    "contour_curvature_l2_4mm": LOWERS,
    "contour_curvature_l2_8mm": LOWERS,
    "contour_length_over_longer_perimeter": RAISES,
    "contour_length_over_shorter_perimeter": RAISES,
    "contour_length_over_larger_root_area": RAISES,
    "contour_length_over_smaller_root_area": RAISES,
    "contour_window_rmsd_4mm": LOWERS,
    "contour_window_rmsd_8mm": LOWERS,
    "contour_window_rmsd_16mm": LOWERS,
    "contour_junction_min_interior": EITHER,
    "contour_junction_max_interior": EITHER,
    "contour_junction_min_exterior": EITHER,
    "contour_junction_max_exterior": EITHER,
    "contour_merge_convexity": EITHER,
    "contour_convexity_fraction_min": EITHER,
    "contour_convexity_fraction_max": EITHER,
    "contour_overlap_area": LOWERS,
    "contour_overlap_depth_mean": LOWERS,
    "contour_overlap_depth_max": LOWERS,
}
RIBBON_PROPERTIES = {
    "ribbon_contact_area": RAISES,
    "ribbon_contact_density": RAISES,
    "ribbon_contact_length": EITHER,
    "ribbon_contact_rmsd": LOWERS,
    "ribbon_contact_planarity": EITHER,
    "ribbon_area_over_larger_ribbon": RAISES,
    "ribbon_area_over_smaller_ribbon": RAISES,
    "ribbon_horizontal_curvature_l2_1mm": LOWERS,
    "ribbon_horizontal_curvature_l2_2mm": LOWERS,
    "ribbon_horizontal_curvature_l2_4mm": LOWERS,
    "ribbon_horizontal_curvature_l2_8mm": LOWERS,
    "ribbon_vertical_curvature_l2_1mm": LOWERS,
    "ribbon_vertical_curvature_l2_2mm": LOWERS,
    "ribbon_mean_curvature_l2_1mm": LOWERS,
    "ribbon_mean_curvature_l2_2mm": LOWERS,
    "ribbon_window_rmsd_4mm": LOWERS,
    "ribbon_window_rmsd_8mm": LOWERS,
    "ribbon_window_rmsd_16mm": LOWERS,
    "ribbon_junction_min_interior": EITHER,
    "ribbon_junction_max_interior": EITHER,
    "ribbon_junction_min_exterior": EITHER,
    "ribbon_junction_max_exterior": EITHER,
}
RIBBON_MATCHER_PROPERTIES = {
    "ribbon_matcher_rmsd": LOWERS,
    "ribbon_matcher_volume": LOWERS,
    "ribbon_matcher_error": LOWERS,
}
# In the order that `front_colours` gives them.
FRONT_STATISTICS = [
    f"{statistic}_{channel}"
    for statistic in ("mean", "median", "variance")
    for channel in ("red", "green", "blue", "luminance")
]
FRAGMENT_PROPERTIES = {
    "thickness_l2": LOWERS,
    "area_fraction": EITHER,
    **{f"front_{statistic}_l2": LOWERS for statistic in FRONT_STATISTICS},
}
PROPERTIES = CONTOUR_PROPERTIES | RIBBON_PROPERTIES | RIBBON_MATCHER_PROPERTIES | FRAGMENT_PROPERTIES

FRESCO_FEATURES = OUTLINE_FEATURES | FACE_FEATURES | PROPERTIES
