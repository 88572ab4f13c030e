"""The part of a material that the driver consults. It needs nothing heavier than NumPy."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np


class Shapes(NamedTuple):
    """What ingest has measured of each fragment, in its scan's pixels."""

    length_px: np.ndarray
    area_px: np.ndarray
    is_slab: np.ndarray


class Claim(IntEnum):
    """A fragment is of the material with the strongest claim on it."""

    NONE = 0
    FALLBACK = 1
    BY_SHAPE = 2
    STATED = 3  # by the user
    CERTAIN = 4  # no other material could match it


class Sizes(NamedTuple):
    """Of each stored fragment of one material, in reference pixels."""

    length_px: np.ndarray
    side_px: np.ndarray  # the root of its area
    scale: np.ndarray  # reference pixels to each of its scan's
    is_live: np.ndarray  # replaced and withdrawn fragments are stored too, but have no say in the scales
    is_slab: np.ndarray
    dpi: float  # of the reference pixels; 0 if no scan states its resolution


class KnownZooms(NamedTuple):
    stated: float | None = None  # in this run's settings
    last: float | None = None  # of the last run. A change of zoom has every fragment described again
    last_was_stated: bool = False


class LevelChoice(NamedTuple):
    """A level of a material's pyramid. The masks are over the fragments of its `Sizes`."""

    number: int  # from 0 to 4: a placement has room for the free outline of five levels
    step: float  # its zoom over the working zoom
    takes_part: np.ndarray
    leads: np.ndarray  # a pair is matched at this level only if one of the two leads


class PartitionBounds(NamedTuple):
    """An assembly weighs as many as its fragments."""

    partition_weight: int  # the most that a partition may weigh
    assembly_weight: int  # the most that one assembly counts for


class Rules(Protocol):
    query_stride_factor: int  # multiplies the setting `search.query_every`
    assembles_upright: bool  # its assembler leaves each assembly square to the canvas
    groups_by_colour: bool  # assemblies that do not touch may be put in one cluster by their colours
    seams_show_perspective: bool  # its outlines fit so closely that photographs can be put straight by them
    has_blanks: bool  # its describer marks the fragments that have nothing on them
    has_fair_decoys: bool  # a fragment's mirror image is as good a stranger as any, so false joins can be measured
    tunes_encoder: bool  # it has fair decoys, and an `Encoder` of ribbons that the archive's own joins can teach
    most_covered_share: float  # of a fragment's area, beyond a bevel, that a lock may lay on another fragment

    def claim(self, shapes: Shapes) -> np.ndarray:
        """A `Claim` on each fragment."""

    def working_zoom(self, sizes: Sizes, known: KnownZooms) -> float:
        """Working pixels to each reference pixel."""

    def pyramid(self, sizes: Sizes, zoom: float) -> list[LevelChoice]:
        """The levels that the live fragments call for, in the order in which they are assembled."""

    def partition_bounds(self, cluster_fragments: int) -> PartitionBounds:
        """From the setting of that name."""

    def woken(self, grown: np.ndarray, along_new_seam: np.ndarray) -> np.ndarray:
        """Which fragments search again after a round, of those whose assembly has `grown`."""
