"""What is believed of wear, the margin that a fragment has lost all round. A material may make a subclass."""

from __future__ import annotations

from archive_restore.matching.outlines import Layout


class WearPrior:
    """Fragments have lost nothing, unless the seams of a whole assembly insist."""

    pull_to_zero = 0.2  # in refinement, beside a pull of 1 towards each neighbour's wear

    def absorb_gap(self, layout: Layout, a: int, b: int, gap_px: float) -> None:
        """Called just before the assemblies of `a` and `b` are merged across a gap that their wear does not explain."""

    def predict_lone_fragments(self, layout: Layout) -> None:
        """Called after assemblies have grown, to set the wear of the fragments that no seam tells of."""
