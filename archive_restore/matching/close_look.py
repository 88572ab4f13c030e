"""Lays the pixels of a seam's two sides next to each other, for the pair network's close look.

The seam is walked along b's nodes. A pose is good to about a working pixel, which is the width of a stroke, so a's
side is first slid to where the fine samples of the two agree best.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archive_restore.geometry.close_up import FINE_PER_POINT, JUT_QUANTUM_PX
from archive_restore.geometry.poses import Pose, compose, invert
from archive_restore.geometry.ribbon import POINT_STEP_PX, POINTS_PER_NODE
from archive_restore.matching.outlines import Layout, Outlines, assembly_pose
from archive_restore.matching.seams import Seams
from archive_restore.models.windows import FINE_PER_NODE, LOOK_NODES, CloseLook

MOST_SLIDE = 6  # fine samples either way: 3 working pixels
SLIDE_COST = 0.002  # in correlation, for the square of each sample, so that a plain seam is not slid
FAINT_GREY = 6.0  # changes well under these count for little in a correlation
FAINT_JUT = 0.05 / JUT_QUANTUM_PX
FINE_STEPS = np.arange(FINE_PER_NODE) - FINE_PER_NODE // 2  # a node's fine samples, counted from it


class _Side(NamedTuple):
    """One side of all the nodes that are looked at. Each array has a row for each node."""

    middles: np.ndarray  # the fine sample at the node, counted from the first of its outline
    firsts: np.ndarray  # that first one, counted through the batch
    counts: np.ndarray  # how many the outline has
    direction: int  # along the outline, as b's nodes follow each other

    def samples(self, steps: np.ndarray) -> np.ndarray:
        """(nodes, steps): the fine samples that lie these steps along the seam."""
        return self.firsts[:, None] + (self.middles[:, None] + self.direction * steps) % self.counts[:, None]


def _side(outlines: Outlines, fragments: np.ndarray, middles: np.ndarray, direction: int) -> _Side:
    firsts = FINE_PER_NODE * outlines.starts[fragments]
    return _Side(middles - firsts, firsts, FINE_PER_NODE * np.diff(outlines.starts)[fragments], direction)


def _middle_parts(seams: Seams, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(rows, LOOK_NODES): which places are filled; and for those, the two nodes that face each other."""
    lengths = np.minimum(seams.lengths[rows], LOOK_NODES)
    firsts = np.cumsum(seams.lengths)[rows] - seams.lengths[rows] + (seams.lengths[rows] - lengths) // 2
    filled = np.arange(LOOK_NODES) < lengths[:, None]
    return filled, seams.nodes[(firsts[:, None] + np.arange(LOOK_NODES))[filled]]


def _poses(layout: Layout, hypotheses: np.ndarray, a: np.ndarray, b: np.ndarray) -> Pose:
    """Each `b` in the frame of its `a`, when their assemblies lie as the hypothesis in that row says."""
    between = assembly_pose(
        layout, hypotheses["a"], hypotheses["b"], (hypotheses["rotation"], hypotheses["translation"])
    )
    pose_a = (layout.rotations[a], layout.translations[a])
    pose_b = (layout.rotations[b], layout.translations[b])
    return compose(invert(pose_a), compose(between, pose_b))


def _agreement(on_a: np.ndarray, on_b: np.ndarray, seam_starts: np.ndarray, faint: float) -> np.ndarray:
    """(seams, slides): the correlation of two sides. `on_a` has `MOST_SLIDE` more samples at each end of a node."""
    slid = np.lib.stride_tricks.sliding_window_view(on_a.astype(np.float32), FINE_PER_NODE, axis=1)
    on_b = on_b.astype(np.float32)
    counts = FINE_PER_NODE * np.diff(seam_starts, append=len(on_b))[:, None]

    def mean(subscripts: str, *values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.einsum(subscripts, *values).reshape(len(on_b), -1), seam_starts) / counts

    mean_a = mean("nsk->ns", slid)
    mean_b = mean("nk->n", on_b)
    covariance = mean("nsk,nk->ns", slid, on_b) - mean_a * mean_b
    variance = (mean("nsk,nsk->ns", slid, slid) - mean_a**2 + mean("nk,nk->n", on_b, on_b) - mean_b**2) / 2
    return covariance / (variance + faint**2)


def _best_slides(juts: np.ndarray, greys: np.ndarray, a: _Side, b: _Side, seam_starts: np.ndarray) -> np.ndarray:
    """For each seam, by how many fine samples to slide a's side."""
    slides = np.arange(-MOST_SLIDE, MOST_SLIDE + 1)
    on_a = a.samples(np.arange(FINE_STEPS[0] - MOST_SLIDE, FINE_STEPS[-1] + MOST_SLIDE + 1))
    on_b = b.samples(FINE_STEPS)
    ink = _agreement(greys[on_a, 0], greys[on_b, 0], seam_starts, FAINT_GREY)
    teeth = _agreement(juts[on_a], -juts[on_b], seam_starts, FAINT_JUT)
    return slides[np.argmax(ink + teeth - SLIDE_COST * slides**2, axis=1)]


def _edge(outlines: Outlines, juts: np.ndarray, side: _Side) -> tuple[np.ndarray, np.ndarray]:
    """(nodes, FINE_PER_NODE) each: where the true edge lies in its fragment's frame, and its inward normal."""
    samples = side.samples(FINE_STEPS)
    behind = samples // FINE_PER_POINT
    ahead = side.samples(FINE_STEPS + side.direction * FINE_PER_POINT) // FINE_PER_POINT
    share = samples % FINE_PER_POINT / FINE_PER_POINT
    places = outlines.points[behind] + share * (outlines.points[ahead] - outlines.points[behind])
    normals = outlines.normals[behind]
    return places - JUT_QUANTUM_PX * juts[samples] * normals, normals


def _gaps_px(outlines: Outlines, juts: np.ndarray, a: _Side, b: _Side, poses: Pose) -> np.ndarray:
    """(nodes, FINE_PER_NODE): between the two true edges; below zero, an overlap."""
    rotations, translations = poses
    on_a, normals = _edge(outlines, juts, a)
    on_b, _ = _edge(outlines, juts, b)
    posed = np.reshape(rotations, (-1, 1)) * on_b + np.reshape(translations, (-1, 1))
    return ((on_a - posed) * normals.conj()).real


def _colours(outlines: Outlines, close_ups: np.ndarray, side: _Side) -> np.ndarray:
    """(nodes, POINTS_PER_NODE, channels of all depths): at the points that lie nearest to each half of a node."""
    halves = FINE_STEPS[FINE_PER_POINT // 2 :: FINE_PER_POINT]
    points = side.samples(halves + side.direction * (FINE_PER_POINT // 2)) // FINE_PER_POINT
    deep = close_ups["deep_colours"][points].reshape(*points.shape, -1)
    return np.concatenate([outlines.colours[points], deep], axis=2)


def cut_close_look(
    outlines: Outlines, layout: Layout, close_ups: np.ndarray, seams: Seams, rows: np.ndarray
) -> CloseLook:
    """`close_ups` is of `CLOSE_UP`, for each point of the batch."""
    filled, nodes = _middle_parts(seams, rows)
    seam_of_node, _ = np.nonzero(filled)
    nodes_a, nodes_b = nodes.T
    fragments_a, fragments_b = outlines.fragments_of(nodes.T)
    poses = _poses(layout, seams.hypotheses[rows][seam_of_node], fragments_a, fragments_b)

    rotations, translations = poses
    offsets = rotations * outlines.points[POINTS_PER_NODE * nodes_b] + translations
    offsets -= outlines.points[POINTS_PER_NODE * nodes_a]
    backward_px = (offsets * outlines.normals[POINTS_PER_NODE * nodes_a].conj()).imag
    past_partner = np.rint(-backward_px * FINE_PER_POINT / POINT_STEP_PX).astype(int)
    a = _side(outlines, fragments_a, FINE_PER_NODE * nodes_a + past_partner, direction=-1)
    b = _side(outlines, fragments_b, FINE_PER_NODE * nodes_b, direction=1)

    juts = close_ups["fine"]["jut"].reshape(-1)
    greys = close_ups["fine"]["grey"].reshape(len(juts), -1)
    slides = _best_slides(juts, greys, a, b, seam_starts=np.searchsorted(seam_of_node, np.arange(len(rows))))
    a = a._replace(middles=a.middles - slides[seam_of_node])

    def padded(values: np.ndarray) -> np.ndarray:
        by_seam = np.zeros((*filled.shape, *values.shape[1:]), values.dtype)
        by_seam[filled] = values
        return by_seam

    similarities = (outlines.descriptors[nodes_a] * outlines.descriptors[nodes_b]) @ outlines.signs
    return CloseLook(
        filled=filled,
        similarities=padded(similarities.astype(np.float16)),
        gaps_px=padded(_gaps_px(outlines, juts, a, b, poses).astype(np.float16)),
        juts=padded(np.stack([juts[side.samples(FINE_STEPS)] for side in (a, b)], axis=1)),
        greys=padded(np.stack([greys[side.samples(FINE_STEPS)] for side in (a, b)], axis=1)),
        bands=padded(np.stack([_colours(outlines, close_ups, side) for side in (a, b)], axis=1)),
    )
