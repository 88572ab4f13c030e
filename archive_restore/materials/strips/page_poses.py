"""Between seams and poses: where a seam lays a strip, which seams a layout holds, and how a page stands upright."""

from __future__ import annotations

import numpy as np

from archive_restore.matching.outlines import Layout
from archive_restore.matching.seams import POSE_HYPOTHESIS
from archive_restore.materials.strips.chains import Chains
from archive_restore.materials.strips.cut_edges import CutEdges, strip_of
from archive_restore.materials.strips.edge_matching import StripSeams, busiest_rows


def pose_seams(edges: CutEdges, seams: StripSeams) -> np.ndarray:
    """Each seam as a `POSE_HYPOTHESIS`: posed at its mean slip, and placed where it has the most ink."""
    a, b = seams.pairs.T
    posed = np.zeros(len(seams.pairs), POSE_HYPOTHESIS)
    posed["a"] = strip_of(a)
    posed["b"] = strip_of(b)
    posed["score"] = 1
    posed["rotation"], posed["translation"] = edges.pose(a, b, seams.slips.mean(axis=1))
    posed["place"] = edges.place(b, edges.rows / 2 - busiest_rows(edges, seams)[:, 0])
    return posed


def pairs_in_layout(edges: CutEdges, layout: Layout) -> np.ndarray:
    """(seams, 2): the facing edges of the strips that already lie side by side, or that a lock holds apart."""
    centres = layout.rotations * edges.centres + layout.translations
    page_downs = (layout.rotations * edges.downs)[layout.assembly_of]
    across_px = (centres / page_downs).imag
    order = np.lexsort((across_px, layout.assembly_of))
    on_one_page = layout.assembly_of[order[:-1]] == layout.assembly_of[order[1:]]
    a = order[:-1][on_one_page]
    b = order[1:][on_one_page]
    is_upside_down = (layout.rotations * edges.downs / page_downs).real < 0
    return np.stack([2 * a + ~is_upside_down[a], 2 * b + is_upside_down[b]], axis=1)


def stand_upright(edges: CutEdges, chains: Chains, layout: Layout) -> None:
    """Rotates each chain so that its strips run straight down or across, with its writing the right way up."""
    for end in chains.one_end_of_each():
        direction = layout.rotations[strip_of(end)] * edges.directions(end)
        quarter_turns = chains.upright[end].argmax()
        rotation = 1j ** (1 + quarter_turns) / direction  # with no turn, the edge runs down: along 1j
        members = layout.members(strip_of(end))
        layout.rotations[members] = rotation * layout.rotations[members]
        layout.translations[members] = rotation * layout.translations[members]
