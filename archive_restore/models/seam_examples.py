"""Seams that an archive has made, as examples for its encoder. It needs no torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archive_restore.geometry.facing import facing_nodes
from archive_restore.models.descriptors import codes_of, outline_of, partner_signs

GAP_PX = 3.0  # the edges of an archive that needs tuning have mostly retreated
NODES_PER_BATCH = 7000  # about seventy pieces of the usual size
QUERIES_PER_BATCH = 2048
FOUND_WITHIN_NODES = 2

FACING = np.dtype([("a", "i8"), ("node_a", "i8"), ("b", "i8"), ("node_b", "i8")])  # nodes count along each outline


class SeamBatch(NamedTuple):
    """Nodes are numbered through its fragments."""

    fragments: np.ndarray
    queries: np.ndarray
    partners: np.ndarray  # the node that faces each query


class SeamExamples(NamedTuple):
    node_counts: np.ndarray  # by fragment
    facing: np.ndarray  # of `FACING`, both ways round

    def where(self, mask: np.ndarray) -> SeamExamples:
        return self._replace(facing=self.facing[mask])

    def draw_batch(self, rng: np.random.Generator) -> SeamBatch:
        """The fragments of some random seams, and the nodes of every seam among them."""
        pairs = rng.permutation(np.unique(np.sort(np.stack([self.facing["a"], self.facing["b"]], axis=1)), axis=0))
        _, firsts = np.unique(pairs, return_index=True)
        fragments = pairs.ravel()[np.sort(firsts)]
        fitting = np.searchsorted(np.cumsum(self.node_counts[fragments]), NODES_PER_BATCH)
        fragments = fragments[: max(fitting, 2)]

        starts = np.full(len(self.node_counts), -1)
        starts[fragments] = np.cumsum(self.node_counts[fragments]) - self.node_counts[fragments]
        inside = self.facing[(starts[self.facing["a"]] >= 0) & (starts[self.facing["b"]] >= 0)]
        asked = rng.permutation(inside)[:QUERIES_PER_BATCH]
        return SeamBatch(fragments, starts[asked["a"]] + asked["node_a"], starts[asked["b"]] + asked["node_b"])


def seam_examples(nodes: Sequence[np.ndarray], joins: np.ndarray) -> SeamExamples:
    """`joins` has each pair `a` and `b` of the described outlines, with the pose of `b` in `a`'s frame."""
    node_counts = np.array([len(outline) for outline in nodes])
    points = [outline_of(outline)[0].astype(complex) for outline in nodes]
    seams = [np.empty(0, FACING)]
    for a, b, rotation, translation in joins[["a", "b", "rotation", "translation"]].tolist():
        partners = facing_nodes([points[a], rotation * points[b] + translation], GAP_PX)
        queries = np.flatnonzero(partners >= 0)
        on_a = queries < node_counts[a]
        seam = np.empty(len(queries), FACING)
        seam["a"] = np.where(on_a, a, b)
        seam["b"] = np.where(on_a, b, a)
        seam["node_a"] = np.where(on_a, queries, queries - node_counts[a])
        seam["node_b"] = np.where(on_a, partners[queries] - node_counts[a], partners[queries])
        seams.append(seam)
    return SeamExamples(node_counts, np.concatenate(seams))


def found_share(nodes: Sequence[np.ndarray], batch: SeamBatch) -> float:
    """The share of a batch's queries whose stored descriptors pick out their partners, or nearly."""
    codes = np.concatenate([codes_of(nodes[fragment]) for fragment in batch.fragments]).astype(np.float32)
    likeliest = ((codes[batch.queries] * partner_signs(codes.shape[1])) @ codes.T).argmax(1)
    return float(np.mean(np.abs(likeliest - batch.partners) <= FOUND_WITHIN_NODES))
