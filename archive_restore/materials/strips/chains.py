"""A chain is a run of strips joined side by side: a page, or part of one. It has a free edge at each end."""

from __future__ import annotations

import numpy as np

from archive_restore.materials.strips.cut_edges import CutEdges, opposite
from archive_restore.materials.strips.edge_matching import StripSeams
from archive_restore.materials.strips.strip_schema import by_name

HALF_TURN = 2  # in quarter turns


class Chains:
    """Each array has a row for each edge. The row of a free edge describes its whole chain, as seen from that edge.

    At first every strip is a chain of its own. Once an edge is taken, its row is no longer kept up.
    """

    def __init__(self, edges: CutEdges) -> None:
        self.taken = np.zeros(len(edges), bool)
        self.far_ends = opposite(np.arange(len(edges)))  # the free edge at the chain's other end
        self.sizes = np.ones(len(edges), int)  # in strips
        self.widths_px = edges.widths_px.repeat(2)
        # Sums over the chain's seams.
        self.total_score = np.zeros(len(edges))
        self.total_shape_agreement = np.zeros(len(edges))
        # Sums over the chain's edges. A strip's other edge sees the page upside down.
        self.upright = edges.upright + np.roll(edges.upright[self.far_ends], HALF_TURN, axis=1)
        self.lines_of_text = edges.signals.inner_ink + edges.signals.inner_ink[self.far_ends, ::-1]

    def free_edges(self) -> np.ndarray:
        return np.flatnonzero(~self.taken)

    def one_end_of_each(self) -> np.ndarray:
        """A free edge for each chain of more than one strip."""
        is_lower_end = self.far_ends > np.arange(len(self.far_ends))
        return np.flatnonzero(~self.taken & is_lower_end & (self.sizes > 1))

    def ways_up(self) -> np.ndarray:
        """(edges, 2): the log-odds for no turn against a half turn, and for a quarter turn against three."""
        return self.upright[:, :HALF_TURN] - self.upright[:, HALF_TURN:]

    def link(self, seams: StripSeams) -> None:
        """For each seam in turn, makes one chain of the two that end in its edges."""
        for (a, b), features, slips in zip(seams.pairs.tolist(), by_name(seams.features), seams.slips, strict=True):
            ends = [self.far_ends[a], self.far_ends[b]]
            gained = [b, a]  # what each end's chain gains is the other chain, as seen from the seam
            self.taken[[a, b]] = True
            self.far_ends[ends] = ends[::-1]
            self.sizes[ends] = self.sizes[a] + self.sizes[b]
            self.widths_px[ends] = self.widths_px[a] + self.widths_px[b]
            self.total_score[ends] = self.total_score[a] + self.total_score[b] + features["score"]
            self.total_shape_agreement[ends] = (
                self.total_shape_agreement[a] + self.total_shape_agreement[b] + features["shape_agreement"]
            )
            self.upright[ends] += self.upright[gained]
            self.lines_of_text[ends] += np.roll(self.lines_of_text[gained], round(slips.mean()), axis=1)
