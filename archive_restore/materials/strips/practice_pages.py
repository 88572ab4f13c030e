"""Practice heaps of strips: whole pages and parts of pages, as a partition of a large archive would hold them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from archive_restore.assembly.assembler import assemble
from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.join_scorer import JoinScorer
from archive_restore.matching.outlines import loose_layout
from archive_restore.materials.describing import Traced, describe
from archive_restore.materials.strips.describer import StripsDescriber
from archive_restore.materials.strips.matcher import StripsMatcher
from archive_restore.materials.strips.shredder import draw_shredder
from archive_restore.materials.strips.shredding import shred
from archive_restore.materials.strips.simulated_pages import draw_page, draw_working_height
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.settings import AssemblySettings

MOST_PAGES = 8
LEAST_STRIPS = 3
ALIKE_SHARE = 0.75  # of the heaps are on one kind of paper, whose colour then says nothing
UPSIDE_DOWN_SHARE = 0.3


@dataclass(frozen=True)
class StripHeap:
    batch: FragmentBatch
    sources: np.ndarray
    places: np.ndarray  # from the left of each strip's page
    rotations: np.ndarray  # 1, or -1 if it lies upside down
    middles: np.ndarray  # in each strip's own pixels

    def right(self, seeds: np.ndarray) -> np.ndarray:
        """Strips bend, so it is their order that counts, and which way up they are."""
        a = seeds["a"]
        b = seeds["b"]
        b_from_a = seeds["rotation"] * self.middles[b] + seeds["translation"] - self.middles[a]
        side = np.sign((b_from_a * self.rotations[a]).real)  # 1 if it puts `b` on the right of an upright `a`
        in_order = self.places[b] - self.places[a] == side
        right_way_up = (seeds["rotation"] * self.rotations[a] * self.rotations[b]).real > 0
        return in_order & right_way_up & (self.sources[a] == self.sources[b])

    def restore(self, scorer: JoinScorer) -> None:
        layout = loose_layout(self.batch.counts)
        settings = AssemblySettings()
        assembler = StripsMatcher().new_assembler(self.batch, layout, scorer, settings)
        any_candidate = np.zeros(1, CANDIDATE)  # a partition of strips needs no search: one candidate starts it
        assemble(assembler, any_candidate, settings, sure_only=False)


class _TracedStrip(NamedTuple):
    traced: Traced
    source: int
    place: int
    upside_down: bool


def _draw_strips(rng: np.random.Generator, pictures: Sequence[np.ndarray]) -> Iterator[_TracedStrip]:
    """The inked strips of a few pages that went through one shredder."""
    shredder = draw_shredder(rng, "varied")
    height = draw_working_height(rng)
    partial_share = rng.choice([0, 0, 0.4])  # of the pages, of which much is lost
    stationery_seed = int(rng.integers(2**32)) if rng.random() < ALIKE_SHARE else None
    for source in range(rng.integers(1, MOST_PAGES + 1)):
        lost_share = rng.uniform(0.2, 0.8) if rng.random() < partial_share else shredder.lost_share
        page = draw_page(rng, pictures, height, stationery_seed)
        for strip in shred(rng, page.pixels, replace(shredder, lost_share=lost_share)):
            upside_down = rng.random() < UPSIDE_DOWN_SHARE
            rgba = strip.rgba[::-1, ::-1] if upside_down else strip.rgba
            traced = StripsDescriber().trace(np.ascontiguousarray(rgba), 1)
            if traced.outline:
                yield _TracedStrip(traced, source, strip.place, upside_down)


def draw_strip_heap(rng: np.random.Generator, pictures: Sequence[np.ndarray], encoder: Any) -> StripHeap:
    strips: list[_TracedStrip] = []
    while len(strips) < LEAST_STRIPS:
        strips = list(_draw_strips(rng, pictures))
    nodes, details = describe(StripsDescriber(), encoder, [strip.traced for strip in strips])
    batch = FragmentBatch(
        nodes=nodes,
        details=details,
        reverse_sides=np.full(len(strips), -1),
        mirrors=np.zeros((len(strips), 2)),
        population=len(strips),
    )
    return StripHeap(
        batch=batch,
        sources=np.array([strip.source for strip in strips]),
        places=np.array([strip.place for strip in strips]),
        rotations=np.array([-1 if strip.upside_down else 1 for strip in strips]),
        middles=np.array([strip.traced.outline.points.mean() for strip in strips], complex),
    )
