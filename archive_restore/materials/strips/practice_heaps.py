"""Practice heaps of strips: whole pages and parts of pages, as a cluster of a large archive would hold them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from archive_restore.assembly.found_joins import FragmentBatch
from archive_restore.materials.describing import describe
from archive_restore.materials.registry import material_named
from archive_restore.materials.strips.encoder_loss import working_height
from archive_restore.materials.strips.shredder import draw_shredder, shred
from archive_restore.materials.strips.simulated_pages import draw_page
from archive_restore.materials.torn.practice_heaps import Heap
from archive_restore.settings import MaterialName

MOST_PAGES = 8
ALIKE_SHARE = 0.75  # of the heaps are on one kind of paper, whose colour then says nothing


def draw_strip_heap(
    rng: np.random.Generator, pictures: Sequence[np.ndarray], material: MaterialName, encoder: Any
) -> Heap:
    shredder, height, partial_share = draw_shredder(rng, "varied"), working_height(rng), rng.choice([0, 0, 0.4])
    stationery = int(rng.integers(2**32)) if rng.random() < ALIKE_SHARE else None
    traced, sources, places, poses = (list[Any]() for _ in range(4))
    for source in range(rng.integers(1, MOST_PAGES + 1)):
        lost_share = rng.uniform(0.2, 0.8) if rng.random() < partial_share else shredder.lost_share
        page = draw_page(rng, pictures, height, stationery)[0]
        for strip in shred(rng, page, replace(shredder, lost_share=lost_share)):
            turned = rng.random() < 0.3
            if (
                found := material_named(material).describer.trace(
                    np.ascontiguousarray(np.rot90(strip.rgba, 2 * turned)), 1
                )
            ).outline:
                traced, sources, places = [*traced, found], [*sources, source], [*places, strip.place]
                poses.append((-1 if turned else 1, found.outline.points.mean()))
    if len(traced) < 3:
        return draw_strip_heap(rng, pictures, material, encoder)
    batch = FragmentBatch(
        material,
        *describe(material_named(material).describer, encoder, traced),
        np.full(len(traced), -1),
        np.zeros((len(traced), 2)),
        len(traced),
    )
    return Heap(batch, np.array(sources), np.array(poses), places=np.array(places))
