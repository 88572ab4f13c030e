"""Whether one fragment lies on top of another.

Contacts do not show it: two pieces that were torn in one stack have outlines that coincide and never cross, and a
closed outline has no contacts at all.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, invert
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.contacts import count_inside
from archive_restore.matching.group_fitting import BEVEL_PX
from archive_restore.matching.outlines import Layout, Outlines, pair_pose

MOST_COVERED_SHARE = 0.15  # of a fragment's rim. A spike or a flap that reaches over a true neighbour is less


@njit(cache=True)
def _covered_share(outlines: Outlines, under: int, over: int, pose: Pose) -> float:
    """Of the line a bevel inside the outline of `over`, the share that `pose` lays inside `under`."""
    rotation, translation = pose
    nodes = slice(POINTS_PER_NODE * outlines.starts[over], POINTS_PER_NODE * outlines.starts[over + 1], POINTS_PER_NODE)
    rim = outlines.points[nodes] + BEVEL_PX * outlines.normals[nodes]
    return count_inside(outlines, under, rotation * rim + translation) / len(rim)


@njit(cache=True)
def any_covered(outlines: Outlines, layout: Layout, pairs: np.ndarray, pose: Pose) -> bool:
    """Whether either of any pair (a, b) lies on the other, when `pose` takes the assembly of b into that of a."""
    for pair in range(len(pairs)):
        a = pairs[pair, 0]
        b = pairs[pair, 1]
        b_on_a = pair_pose(layout, a, b, pose)
        if _covered_share(outlines, a, b, b_on_a) > MOST_COVERED_SHARE:
            return True
        if _covered_share(outlines, b, a, invert(b_on_a)) > MOST_COVERED_SHARE:
            return True
    return False
