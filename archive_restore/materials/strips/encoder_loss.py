"""The strip encoder's loss: an edge must pick out its partner from the other edges at the same height of a page."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, smooth_l1_loss

from archive_restore.geometry.scale import STRIP_PX
from archive_restore.materials.strips.edge_encoder import StripEncoder, edge_rows
from archive_restore.materials.strips.shredder import draw_shredder, shred
from archive_restore.materials.strips.simulated_pages import draw_page
from archive_restore.materials.strips.straightening import ROWS_PER_NODE, straighten, trace_edges
from archive_restore.models.descriptors import partner_signs
from archive_restore.models.precision import mixed_precision

PAGES_PER_STEP, STRIPS_PER_PAGE = 3, 13
STEPS_PER_PAGE, RECENT_PAGES = 9, 150  # shredding costs more than learning, so recent pages are used again
CROP_NODES = 72
WINDOWS = ((8, 1.0), (24, 0.8), (CROP_NODES, 0.6))  # nodes, and the weight of their sum: neighbours repeat each other
QUERIES_PER_STEP, TEMPERATURE = 768, 0.06


@dataclass(frozen=True)
class _Page:
    rows: list[np.ndarray]  # each strip's, as the encoder reads them
    heights_px: list[np.ndarray]  # the page's y at each row
    places: np.ndarray
    inked: np.ndarray  # (strips, height): where a crop would start on print
    turns: int


def working_height(rng: np.random.Generator) -> int:
    """A height that the working scale might give a page."""
    return int(STRIP_PX * np.exp(rng.normal(-0.03, 0.12)))


class StripLoss:
    def __init__(self, encoder: StripEncoder, pictures: Sequence[np.ndarray], seed: int) -> None:
        self.encoder, self.pictures, self.seed = encoder, pictures, seed
        self.page = lru_cache(RECENT_PAGES + 50)(self._page)

    def _page(self, number: int) -> _Page:
        rng = np.random.default_rng([self.seed, 9, number])
        page, turns = draw_page(rng, self.pictures, working_height(rng))
        rows, heights_px, places, inked = [], [], [], []
        for strip in shred(rng, page, draw_shredder(rng, "varied")):
            if straight := straighten(strip.rgba, 1):
                edges = trace_edges(straight)
                rows.append(edge_rows(edges.reach_px, edges.colours).astype(np.float16))
                heights_px.append(np.interp(straight.spine.imag, np.arange(len(strip.rows_px)), strip.rows_px))
                places.append(strip.place)
                ink = np.ptp(edges.colours[0, :, :, 1], axis=1) > 50
                inked.append(np.interp(np.arange(len(page)), heights_px[-1], ink))
        return _Page(rows, heights_px, np.array(places), np.array(inked, np.float16), turns)

    def _crops(self, rng: np.random.Generator, page: _Page) -> tuple[list[np.ndarray], np.ndarray]:
        """Both edges of a few neighbouring strips at one height, and those strips' places."""
        length, count = CROP_NODES * ROWS_PER_NODE, min(STRIPS_PER_PAGE, len(page.rows))
        tries = [(rng.integers(len(page.rows) - count + 1), rng.integers(30, page.inked.shape[1] - length - 30))]
        tries += [(rng.integers(len(page.rows) - count + 1), rng.integers(30, page.inked.shape[1] - length - 30))]
        first, top = max(tries, key=lambda at: page.inked[at[0] : at[0] + count, at[1] : at[1] + length].mean())
        crops = []
        for rows, heights_px in zip(page.rows[first : first + count], page.heights_px[first:], strict=False):
            start = np.searchsorted(heights_px, top + rng.uniform(-1.5, 1.5))  # nodes never line up exactly
            start = min(start, len(heights_px) - length)
            crops += [rows[0, start : start + length], rows[1, ::-1][start : start + length][::-1]]
        return crops, page.places[first : first + count]

    def __call__(self, step: int) -> Tensor:
        rng, newest = np.random.default_rng([self.seed, 10, step]), step // STEPS_PER_PAGE + PAGES_PER_STEP
        crops, rights, turns = list[np.ndarray](), list[int](), list[int]()
        for number in rng.choice(np.arange(max(newest - RECENT_PAGES, 0), newest), PAGES_PER_STEP, replace=False):
            more, places = self._crops(rng, page := self.page(int(number)))
            rights += (len(crops) + 2 * np.flatnonzero(np.diff(places) == 1)).tolist()
            crops, turns = crops + more, turns + [page.turns, (page.turns + 2) % 4] * len(places)
        device = self.encoder.head.weight.device
        with mixed_precision(device):
            local, wide, upright = self.encoder(torch.from_numpy(np.stack(crops)).to(device).float())
        askers = torch.tensor(rights + [right + 3 for right in rights], device=device)
        partners = askers.roll(len(rights))

        def across(codes: Tensor) -> Tensor:
            return codes[askers].flip(1) * torch.from_numpy(partner_signs(codes.shape[2])).to(device)

        loss = 0.2 * cross_entropy(upright.mean(1), torch.tensor(turns, device=device))
        products = torch.einsum("anc,bnc->abn", across(local), local)
        for nodes, weight in WINDOWS:
            scores = weight * products.unflatten(2, (-1, nodes)).sum(3)
            loss = loss + 0.6 * cross_entropy(scores, partners[:, None].expand(-1, scores.shape[2]))
        # Softmax leaves the scores' zero open. This puts it where a pair is as likely as any other.
        shortest = products.unflatten(2, (-1, WINDOWS[0][0])).sum(3).logsumexp(1) - math.log(len(crops))
        loss = loss + 0.15 * smooth_l1_loss(shortest, torch.zeros_like(shortest))
        edges, spots = (torch.from_numpy(rng.integers(n, size=QUERIES_PER_STEP)) for n in (len(askers), CROP_NODES))
        with mixed_precision(device):
            logits = (across(wide)[edges, spots] / TEMPERATURE) @ wide.flatten(0, 1).T
        return loss + 0.4 * cross_entropy(logits.float(), partners[edges] * CROP_NODES + spots.to(device))
