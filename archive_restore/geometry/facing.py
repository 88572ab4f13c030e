"""Which nodes of some posed outlines face each other across a seam."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy, inward_normals
from archive_restore.geometry.ribbon import POINTS_PER_NODE

PARTNER_REACH_PX = 6.5
NEAREST_NODES = 6  # are looked through for a partner; one more for each pixel of gap
FACING_COSINE = -0.4  # the normals of two partners are at least this opposed


def facing_nodes(outlines: Sequence[np.ndarray], gap_px: float) -> np.ndarray:
    """For each node of these outlines, which share a frame, the nearest node that faces it across a seam, or -1."""
    places = as_xy(np.concatenate([outline[::POINTS_PER_NODE] for outline in outlines]))
    normals = np.concatenate([inward_normals(outline, 3)[::POINTS_PER_NODE] for outline in outlines])
    fragment_of = np.repeat(np.arange(len(outlines)), [len(outline) // POINTS_PER_NODE for outline in outlines])
    reach_px = PARTNER_REACH_PX + gap_px
    distances, near = cKDTree(places).query(places, NEAREST_NODES + int(gap_px), distance_upper_bound=reach_px)
    near = np.minimum(near, len(places) - 1)  # a missing neighbour is given as one past the end
    in_reach = np.isfinite(distances)
    on_another = fragment_of[near] != fragment_of[:, None]
    opposed = (normals[near] * normals[:, None].conj()).real < FACING_COSINE
    facing = in_reach & on_another & opposed
    nearest_facing = near[np.arange(len(near)), facing.argmax(1)]
    return np.where(facing.any(1), nearest_facing, -1)
