"""Lays the strips of a page edge to edge, each straightened, so that its lines of text run on."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from archive_restore.geometry.curves import unit
from archive_restore.geometry.poses import Pose
from archive_restore.materials.strips.straightening import straighten

SMOOTHING = 1 / 100  # of a strip's length: a gap shorter than this is a loss, and is not closed by bending the strip


def lay_strips(fragments: Sequence[np.ndarray], poses: Sequence[Pose]) -> tuple[list[np.ndarray], list[Pose]]:
    """New pixels and poses for the same strips. The poses give their order, their way up and their slip."""
    straights = [straighten(rgba, abs(rotation)) for rgba, (rotation, _) in zip(fragments, poses, strict=True)]
    strips = [strip for strip in straights if strip]
    if len(strips) < len(straights):
        return list(fragments), list(poses)
    spines = [
        unit(np.array(rotation)) * strip.spine + translation
        for strip, (rotation, translation) in zip(strips, poses, strict=True)
    ]
    run = spines[0][-1] - spines[0][0]
    way = 1 + 0j if abs(run.imag) >= abs(run.real) else -1j  # takes the frame in which strips run down to the canvas
    strips = [s if ((p[-1] - p[0]) / way).imag > 0 else s.turned() for s, p in zip(strips, spines, strict=True)]
    middles = np.array([spine.mean() for spine in spines]) / way
    tops, order = np.rint(middles.imag - [len(s.spine) / 2 for s in strips]).astype(int), np.argsort(middles.real)
    rows = np.arange(tops.min(), (tops + [len(s.spine) for s in strips]).max())
    lefts, rights = (
        np.array([np.interp(rows - top, np.arange(len(reach)), reach) for reach, top in zip(side, tops, strict=True)])
        for side in ([s.turned().reach_px()[::-1] for s in strips], [s.reach_px() for s in strips])
    )
    steps = gaussian_filter1d(rights[order[:-1]] + lefts[order[1:]], SMOOTHING * len(rows), mode="nearest")
    columns = np.empty(lefts.shape)
    columns[order] = np.cumsum(np.r_[np.zeros((1, len(rows))), steps], axis=0)
    columns -= columns.mean(0)  # the blades run straight, on average
    laid, corners = [], np.empty(len(strips), complex)
    for k, (strip, top) in enumerate(zip(strips, tops, strict=True)):
        own = slice(top - rows[0], top - rows[0] + len(strip.spine))
        left, right = int((columns[k] - lefts[k])[own].min()) - 2, int((columns[k] + rights[k])[own].max()) + 2
        x = (np.arange(left, right + 1) - columns[k, own, None] + strip.middle).astype(np.float32)
        y = np.repeat(np.arange(len(x), dtype=np.float32)[:, None], x.shape[1], 1)
        laid.append(cv2.cvtColor(cv2.remap(strip.image, x, y, cv2.INTER_LINEAR), cv2.COLOR_mRGBA2RGBA))
        corners[k] = complex(left, top)
    reached = way * np.r_[corners, corners + [complex(rgba.shape[1], len(rgba)) for rgba in laid]]
    origin = complex(reached.real.min(), reached.imag.min())
    return laid, [(way, way * corner - origin) for corner in corners.tolist()]
