"""Any fragment that no other material claims is taken for a torn one. Large and small ones may share a source."""

from __future__ import annotations

import numpy as np

from archive_restore.materials.planning import Claim, KnownZooms, LevelChoice, PartitionBounds, Shapes, Sizes
from archive_restore.materials.torn.pyramid import LEVEL_STEPS, home_levels, taking_part, working_zoom

# However large assemblies grow, a few must fit in one partition, or the parts of a source could never meet.
LARGE_ASSEMBLIES_PER_PARTITION = 4


class TornRules:
    query_stride_factor = 1
    assembles_upright = False
    groups_by_colour = True
    seams_show_perspective = True
    has_blanks = False
    has_fair_decoys = True
    tunes_encoder = True
    most_covered_share = 0.05  # a little more than the overlap veto lets pass, so that any join can be confirmed

    def claim(self, shapes: Shapes) -> np.ndarray:
        return np.full(len(shapes.area_px), Claim.FALLBACK)

    def working_zoom(self, sizes: Sizes, known: KnownZooms) -> float:
        if known.stated:
            return known.stated
        current = None if known.last_was_stated else known.last
        return working_zoom(sizes.side_px[sizes.is_live], current)

    def pyramid(self, sizes: Sizes, zoom: float) -> list[LevelChoice]:
        """Coarsest first. A fragment leads down to its home level; at finer ones it is only a partner."""
        homes = home_levels(sizes.side_px, zoom, finest_scale=sizes.scale[sizes.is_live].min(initial=1))
        return [
            LevelChoice(number, LEVEL_STEPS[number], taking_part(number, homes, sizes.side_px, zoom), homes >= number)
            for number in np.unique(homes[sizes.is_live]).tolist()
        ]

    def partition_bounds(self, cluster_fragments: int) -> PartitionBounds:
        return PartitionBounds(cluster_fragments, cluster_fragments // LARGE_ASSEMBLIES_PER_PARTITION)

    def woken(self, grown: np.ndarray, along_new_seam: np.ndarray) -> np.ndarray:
        """Only at the ends of a new seam can the evidence for other seams have changed."""
        return grown & along_new_seam
