"""The torn sheets of a practice heap: a mixture of pictures, a few finely scanned papers, or stacks torn together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from archive_restore.materials.torn.examples import Example, draw_original
from archive_restore.materials.torn.practice_heaps import HeapPlan, draw_mixture, tear_as_planned
from archive_restore.simulation.conditions import sometimes
from archive_restore.simulation.varied_sheets import draw_fresh_sheet

MOST_PICTURES = 29
FEW_PICTURES = 3  # in a heap of fresh or finely scanned sheets
FRESH_SHARE = 0.4  # of the heaps are of paper that was torn or cut lately
PAGES_SHARE = 0.6  # of those are of pages, whose blank margins show nothing but their shape
FINE_SHARES = {True: 0.6, False: 0.25}  # of the fresh heaps and of the others are scanned finer than the working scale
SCAN_SCALES = (2, 4.5)
STACK_SHARES = {True: 0.3, False: 0.06}  # of the same two are stacks, so that shape cannot tell their sheets apart
PAGE_BRIGHTNESS = 215  # a picture whose median is brighter is taken for a page
MOST_SHEETS_IN_STACK = 4
MOST_OWN_PX = 0.5  # at the working scale: how far the sheets of a stack differ, if they do


def _pages(pictures: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    return [picture for picture in pictures if np.median(picture[::32, ::32]) > PAGE_BRIGHTNESS] or pictures


def _draw_stack(rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan) -> Iterator[Example]:
    """Sheets of one size with the same tears, or very nearly."""
    condition = plan.condition
    own_px = sometimes(rng, 0.7, 0, MOST_OWN_PX) * condition.scan_scale
    style = replace(condition.style, seed=int(rng.integers(2**32)), own_px=own_px)
    together = replace(plan, condition=replace(condition, style=style))
    count = int(rng.integers(4, 17))
    sheet_count = rng.integers(2, MOST_SHEETS_IN_STACK + 1)
    sheets = [draw_original(rng, pictures, count, condition) for _ in range(sheet_count)]
    height, width = sheets[0].shape[:2]
    for sheet in sheets:
        yield tear_as_planned(rng, pictures, together, cv2.resize(sheet, (width, height)), count)


def draw_torn_examples(rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan) -> Iterator[Example]:
    is_fresh = rng.random() < FRESH_SHARE
    is_fine = rng.random() < FINE_SHARES[is_fresh]
    condition = draw_fresh_sheet(rng) if is_fresh else plan.condition
    if is_fine:
        scan_scale = rng.uniform(*SCAN_SCALES)
        condition = condition.scanned_finely(scan_scale, damage_scale=rng.uniform(1, scan_scale))
    if is_fresh and rng.random() < PAGES_SHARE:
        pictures = _pages(pictures)
    plan = replace(plan, condition=condition)
    if rng.random() < STACK_SHARES[is_fresh]:
        return _draw_stack(rng, pictures, plan)
    return draw_mixture(rng, pictures, plan, FEW_PICTURES if is_fresh or is_fine else MOST_PICTURES)
