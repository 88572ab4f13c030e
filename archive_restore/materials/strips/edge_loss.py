"""The strip encoder's loss: an edge must pick out its partner from the other edges at the same height of a page."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, smooth_l1_loss

from archive_restore.materials.strips.edge_encoder import StripEncoder, edge_rows
from archive_restore.materials.strips.shredder import draw_shredder
from archive_restore.materials.strips.shredding import Strip, shred
from archive_restore.materials.strips.simulated_pages import draw_page, draw_working_height
from archive_restore.materials.strips.straightening import ROWS_PER_NODE, straighten, trace_edges
from archive_restore.materials.training import recent
from archive_restore.models.descriptors import partner_signs
from archive_restore.models.precision import mixed_precision

PAGES_PER_STEP = 3
STRIPS_PER_PAGE = 13
STEPS_PER_PAGE = 9  # shredding costs more than learning, so recent pages are used again
RECENT_PAGES = 150
CROP_NODES = 72
CROP_ROWS = CROP_NODES * ROWS_PER_NODE
CROP_MARGIN_PX = 30  # from the page's top and bottom
CROP_ATTEMPTS = 2  # the one with the most print is taken
INK_CONTRAST = 50  # levels of green, across the band of an edge
TO_PARTNER_CROP = 3  # crops go right edge, left edge: this far from a right edge is the next strip's left one
# The scores of so many nodes are summed. Longer sums count for less, since neighbours repeat each other.
WEIGHT_BY_WINDOW_NODES = {8: 1.0, 24: 0.8, CROP_NODES: 0.6}
QUERIES_PER_STEP = 768
TEMPERATURE = 0.06
UPRIGHT_WEIGHT = 0.2
WINDOW_WEIGHT = 0.6
ZERO_WEIGHT = 0.15
SEARCH_WEIGHT = 0.4
EXAMPLE_STREAM = 9  # these keep the random draws of one seed apart
STEP_STREAM = 10


class _TracedStrip(NamedTuple):
    rows: np.ndarray  # of its right and its left edge, as the encoder reads them
    heights_px: np.ndarray  # the page's y at each row
    place: int


class ShreddedPage(NamedTuple):
    strips: list[_TracedStrip]
    inked: np.ndarray  # (strips, height): where there is print on each one's right edge
    quarter_turns: int


class _CropStart(NamedTuple):
    strip: np.integer
    top_px: np.integer


@dataclass
class _Batch:
    crops: list[np.ndarray] = field(default_factory=list)
    quarter_turns: list[int] = field(default_factory=list)  # that would stand each crop upright
    right_edges: list[int] = field(default_factory=list)  # the crops whose strip's right neighbour is there too

    def add_crops(self, rng: np.random.Generator, page: ShreddedPage) -> None:
        """Both edges of a few neighbouring strips, at one height."""
        count = min(STRIPS_PER_PAGE, len(page.strips))
        start = _draw_crop_start(rng, page, count)
        strips = page.strips[start.strip : start.strip + count]
        has_neighbour = np.diff([strip.place for strip in strips]) == 1
        self.right_edges += (len(self.crops) + 2 * np.flatnonzero(has_neighbour)).tolist()
        for strip in strips:
            top_px = start.top_px + rng.uniform(-1.5, 1.5)  # nodes never line up exactly
            first = min(int(np.searchsorted(strip.heights_px, top_px)), len(strip.heights_px) - CROP_ROWS)
            rows = slice(first, first + CROP_ROWS)
            down_the_right, up_the_left = strip.rows
            self.crops += [down_the_right[rows], up_the_left[::-1][rows][::-1]]
            self.quarter_turns += [page.quarter_turns, (page.quarter_turns + 2) % 4]


def _draw_crop_start(rng: np.random.Generator, page: ShreddedPage, count: int) -> _CropStart:
    def ink(start: _CropStart) -> float:
        return page.inked[start.strip : start.strip + count, start.top_px : start.top_px + CROP_ROWS].mean()

    lowest_px = page.inked.shape[1] - CROP_ROWS - CROP_MARGIN_PX
    starts = [
        _CropStart(rng.integers(len(page.strips) - count + 1), rng.integers(CROP_MARGIN_PX, lowest_px))
        for _ in range(CROP_ATTEMPTS)
    ]
    return max(starts, key=ink)


def _trace_page(strips: list[Strip], height: int, quarter_turns: int) -> ShreddedPage:
    traced = []
    inked = []
    for strip in strips:
        straight = straighten(strip.rgba, 1)
        if not straight:
            continue
        edges = trace_edges(straight)
        heights_px = np.interp(straight.spine.imag, np.arange(len(strip.rows_px)), strip.rows_px)
        traced.append(
            _TracedStrip(edge_rows(edges.reach_px, edges.colours).astype(np.float16), heights_px, strip.place)
        )
        has_ink = np.ptp(edges.colours[0, :, :, 1], axis=1) > INK_CONTRAST
        inked.append(np.interp(np.arange(height), heights_px, has_ink))
    return ShreddedPage(traced, np.array(inked, np.float16), quarter_turns)


def _as_partner(descriptors: Tensor) -> Tensor:
    """(edges, nodes, width): what the edge across the seam should look like."""
    return descriptors.flip(1) * torch.from_numpy(partner_signs(descriptors.shape[2])).to(descriptors.device)


def _window_sums(products: Tensor, nodes: int) -> Tensor:
    return products.unflatten(2, (-1, nodes)).sum(3)


def _zero_loss(products: Tensor) -> Tensor:
    """Softmax leaves the scores' zero open. This puts it where a pair is as likely as any other."""
    log_mean_odds = _window_sums(products, min(WEIGHT_BY_WINDOW_NODES)).logsumexp(1) - math.log(products.shape[1])
    return smooth_l1_loss(log_mean_odds, torch.zeros_like(log_mean_odds))


def _search_loss(rng: np.random.Generator, wide: Tensor, queries: Tensor, partners: Tensor) -> Tensor:
    """A single node's wide descriptor must find its partner among all the nodes of the batch."""
    edges = torch.from_numpy(rng.integers(len(queries), size=QUERIES_PER_STEP))
    nodes = torch.from_numpy(rng.integers(CROP_NODES, size=QUERIES_PER_STEP))
    with mixed_precision(wide.device):
        logits = (_as_partner(wide[queries])[edges, nodes] / TEMPERATURE) @ wide.flatten(0, 1).T
    return cross_entropy(logits.float(), partners[edges] * CROP_NODES + nodes.to(wide.device))


@dataclass(frozen=True)
class StripLoss:
    pictures: Sequence[np.ndarray]
    seed: int
    batch_scale: int

    def examples_for(self, step: int) -> range:
        return recent((step // STEPS_PER_PAGE + PAGES_PER_STEP) * self.batch_scale, RECENT_PAGES * self.batch_scale)

    def draw_example(self, number: int) -> ShreddedPage:
        rng = np.random.default_rng([self.seed, EXAMPLE_STREAM, number])
        page = draw_page(rng, self.pictures, draw_working_height(rng))
        strips = shred(rng, page.pixels, draw_shredder(rng, "varied"))
        return _trace_page(strips, len(page.pixels), page.quarter_turns)

    def __call__(self, network: StripEncoder, step: int, examples: Mapping[int, ShreddedPage]) -> Tensor:
        rng = np.random.default_rng([self.seed, STEP_STREAM, step])
        batch = _Batch()
        for number in rng.choice(np.array(self.examples_for(step)), PAGES_PER_STEP * self.batch_scale, replace=False):
            batch.add_crops(rng, examples[int(number)])
        device = next(network.parameters()).device
        with mixed_precision(device):
            local, wide, upright = network(torch.from_numpy(np.stack(batch.crops)).to(device).float())
        left_edges = [edge + TO_PARTNER_CROP for edge in batch.right_edges]
        queries = torch.tensor(batch.right_edges + left_edges, device=device)
        partners = torch.tensor(left_edges + batch.right_edges, device=device)

        loss = UPRIGHT_WEIGHT * cross_entropy(upright.mean(1), torch.tensor(batch.quarter_turns, device=device))
        products = torch.einsum("anc,bnc->abn", _as_partner(local[queries]), local)  # (queries, crops, nodes)
        for nodes, weight in WEIGHT_BY_WINDOW_NODES.items():
            scores = weight * _window_sums(products, nodes)
            loss = loss + WINDOW_WEIGHT * cross_entropy(scores, partners[:, None].expand(-1, scores.shape[2]))
        loss = loss + ZERO_WEIGHT * _zero_loss(products)
        return loss + SEARCH_WEIGHT * _search_loss(rng, wide, queries, partners)
