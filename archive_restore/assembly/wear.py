"""What is believed of wear, the margin that a fragment has lost all round."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from archive_restore.matching.outlines import Layout

TYPICAL_WEAR_WEIGHT = 5  # `typical_px` counts as this many pieces
LEAST_TELLING_ASSEMBLY = 3  # the pieces of an assembly this large count too


@dataclass(frozen=True)
class WearPrior:
    """The pieces of one heap have lost about as much as each other."""

    typical_px: float = 0.0  # what a piece is taken to have lost, until seams tell
    pull_to_zero: float = 0.2  # in refinement, beside a pull of 1 towards each neighbour's wear

    def absorb_gap(self, layout: Layout, a: int, b: int, gap_px: float) -> None:
        """Before two assemblies are merged, a lone piece, whose wear was only predicted, takes its half of the gap."""
        for fragment in (a, b):
            if len(layout.members(fragment)) == 1:
                layout.wear_px[fragment] += gap_px / 2

    def predict_lone_fragments(self, layout: Layout) -> None:
        """After assemblies have grown, sets the wear of the fragments that no seam tells of."""
        sizes = layout.assembly_sizes()
        measured_px = layout.wear_px[sizes >= LEAST_TELLING_ASSEMBLY]
        assumed_px = np.full(TYPICAL_WEAR_WEIGHT, self.typical_px)
        layout.wear_px[sizes == 1] = np.median(np.concatenate([measured_px, assumed_px]))
