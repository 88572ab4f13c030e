"""A described outline, for code that has no need of the network that made it.

It is one byte matrix with a row for each node, so that a fragment is a single read from the archive. A row holds the
node's points and their colours, and then its descriptor.
"""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.ribbon import POINTS_PER_NODE, Ribbon

QUANTUM = 1 / 256  # a unit descriptor's entries stay within +-0.5, so they fit a signed byte
_KEPT_DEPTHS = [0, 2]  # of the ribbon's: at the edge, and 3 px in
_COLOURS_PER_POINT = 3 * len(_KEPT_DEPTHS)
_GEOMETRY = np.dtype([("points", "<c8", POINTS_PER_NODE), ("colours", "u1", (POINTS_PER_NODE, _COLOURS_PER_POINT))])


def partner_signs(width: int) -> np.ndarray:
    """A descriptor times these is the descriptor expected across the seam, so one index serves both sides."""
    signs = np.ones(width, np.float32)
    signs[width // 2 :] = -1
    return signs


def quantised(values: np.ndarray, quantum: float) -> np.ndarray:
    """Signed bytes in units of `quantum`. They stop at -127, so that every one can change its sign."""
    return np.clip(np.rint(values / quantum), -127, 127).astype(np.int8)


def pack_nodes(ribbon: Ribbon, descriptors: np.ndarray) -> np.ndarray:
    geometry = np.empty(len(descriptors), _GEOMETRY)
    geometry["points"] = ribbon.points.reshape(geometry["points"].shape)
    geometry["colours"] = ribbon.colours[:, _KEPT_DEPTHS].reshape(geometry["colours"].shape)
    geometry_bytes = geometry.view(np.int8).reshape(len(descriptors), -1)
    return np.hstack([geometry_bytes, quantised(descriptors, QUANTUM)])


def no_nodes(descriptor_width: int) -> np.ndarray:
    """Stands for a fragment that cannot be matched at the working scale."""
    return np.empty((0, _GEOMETRY.itemsize + descriptor_width), np.int8)


def codes_of(nodes: np.ndarray) -> np.ndarray:
    """(nodes, width) int8: the descriptors in units of `QUANTUM`."""
    return nodes[:, _GEOMETRY.itemsize :]


def outline_of(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outline's points, and for each its colour at the edge and 3 px in: (points,), (points, 6)."""
    geometry = np.ascontiguousarray(nodes[:, : _GEOMETRY.itemsize]).view(_GEOMETRY)[:, 0]
    return geometry["points"].ravel(), geometry["colours"].reshape(-1, _COLOURS_PER_POINT)
