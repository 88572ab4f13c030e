"""The names of all that the join classifier reads of a seam between strips."""

EDGE_FEATURES = {
    "score": 1, "rigid_score": 1, "score_for": 0, "score_against": 1, "worst_stretch": 1, "against_share": -1,
    "slip_px": -1, "drift_px": -1, "wide_similarity": 1, "ink_continuity": 1, "line_agreement": 1, "shape_agreement": 1,
    "fine_shape_agreement": 1, "lesser_waves_px": 0, "greater_waves_px": 0, "lesser_edge_ink": 0, "greater_edge_ink": 0,
    "lesser_inner_ink": 0, "greater_inner_ink": 0, "score_per_ink": 1, "paper_colour_step": -1, "length_step_px": -1,
    "width_step": -1,
}  # fmt: skip
PAGE_FEATURES = {
    "lesser_lead": 1, "greater_lead": 1, "settled_lead": 1, "lesser_prominence": 1, "greater_prominence": 1,
    "smaller_size": 0, "larger_size": 0, "page_width": 0, "narrower_width": 0, "page_line_agreement": 1,
    "same_way_up": 1, "score_over_usual": 1, "shape_over_usual": 1, "free_edges": 0, "free_share": -1,
    "orphan_share": -1, "network": 1,
}  # fmt: skip

FEATURES = EDGE_FEATURES | PAGE_FEATURES
STRIP_COLUMN = {name: column for column, name in enumerate(FEATURES)}
