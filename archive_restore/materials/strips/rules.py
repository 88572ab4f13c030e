"""A strip is known by its shape. It is as long as its page is high, so its length gives the scale whatever the tags
say."""

from __future__ import annotations

import math

import numpy as np

from archive_restore.geometry.elongation import are_long_and_narrow
from archive_restore.materials.planning import Claim, KnownZooms, LevelChoice, PartitionBounds, Shapes, Sizes

WORKING_LENGTH_PX = 1750  # a page at about 150 dpi
ZOOMS_PER_OCTAVE = 4
TOLERATED_OCTAVES = 0.3  # how far a growing archive may drift before everything is described again
LEVEL_STEPS = 2.0 ** np.arange(-2, 3)  # each level's zoom over the working one
PARTITION_DIVISOR = 2  # strips are compared all with all, so fewer fit in a partition
ASSEMBLY_DIVISOR = 128  # however long a run of strips is, it has only two free edges


class StripsRules:
    query_stride_factor = 3  # a strip's edges are ten times as long as a torn piece's, and one stretch says more
    assembles_upright = True
    groups_by_colour = False  # pages all look alike
    seams_show_perspective = False  # a straight cut fits at any scale
    has_blanks = True
    has_fair_decoys = False  # every edge has one shape, and mirrored letters are told from true ones at a glance
    tunes_encoder = False
    most_covered_share = 0.5  # strips curl, so true neighbours cross each other until they are straightened

    def claim(self, shapes: Shapes) -> np.ndarray:
        return np.where(are_long_and_narrow(shapes.length_px, shapes.area_px), Claim.BY_SHAPE, Claim.NONE)

    def working_zoom(self, sizes: Sizes, known: KnownZooms) -> float:
        """The setting `zoom` does not apply."""
        wanted = WORKING_LENGTH_PX / float(np.median(sizes.length_px[sizes.is_live]))
        if known.last and abs(math.log2(wanted / known.last)) < TOLERATED_OCTAVES:
            return known.last
        return 2 ** (round(ZOOMS_PER_OCTAVE * math.log2(wanted)) / ZOOMS_PER_OCTAVE)

    def pyramid(self, sizes: Sizes, zoom: float) -> list[LevelChoice]:
        """Strips far from the usual length were scanned at another resolution, and are ordered among themselves."""
        lengths_by_level = np.maximum(sizes.length_px, 1)[:, None] * zoom * LEVEL_STEPS
        homes = np.abs(np.log(lengths_by_level / WORKING_LENGTH_PX)).argmin(1)
        return [
            LevelChoice(number, LEVEL_STEPS[number], takes_part=homes == number, leads=homes == number)
            for number in np.unique(homes[sizes.is_live]).tolist()
        ]

    def partition_bounds(self, cluster_fragments: int) -> PartitionBounds:
        return PartitionBounds(cluster_fragments // PARTITION_DIVISOR, cluster_fragments // ASSEMBLY_DIVISOR)

    def woken(self, grown: np.ndarray, along_new_seam: np.ndarray) -> np.ndarray:
        """The whole run: its free edges lie at its two ends, away from the new seam."""
        return grown
