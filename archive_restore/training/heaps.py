"""Small mixed heaps restored in memory, so that the join classifier learns from the very seams it will meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from archive_restore.assembly.best_first import Judge, assemble
from archive_restore.geometry.poses import compose, invert
from archive_restore.geometry.ribbon import Ribbon
from archive_restore.geometry.sectors import free_masks
from archive_restore.matching.outlines import Layout, gather_outlines, loose_layout
from archive_restore.models.descriptors import pack_nodes
from archive_restore.models.encoder import Encoder
from archive_restore.search.index import nearest_lists, search_shard, train_router
from archive_restore.search.stretches import free_stretches, pick_queries, pick_stretches
from archive_restore.search.votes import distinct_pairs, top_candidates
from archive_restore.settings import AssemblySettings, SearchSettings
from archive_restore.training.examples import Example, draw_source, tear_example
from archive_restore.training.simulation.conditions import Condition, draw_condition
from archive_restore.training.simulation.pictures import draw_back

ROUNDS = 3
MOST_PICTURES = 29
RIGHT_WITHIN_PX = 6.0
RIGHT_WITHIN_TURN = np.radians(5)


@dataclass(frozen=True)
class Heap:
    described: list[np.ndarray]
    sources: np.ndarray
    poses: np.ndarray  # (fragments, 2)
    twins: np.ndarray
    mirrors: np.ndarray
    unseen_share: float = 0  # of the lesser candidates: in a large archive they fall in other clusters

    def right(self, seeds: np.ndarray) -> np.ndarray:
        """Which seeds are true joins in the true pose."""
        a, b = seeds["a"], seeds["b"]
        turn, shift = compose(invert(tuple(self.poses[a].T)), tuple(self.poses[b].T))
        miss = np.abs((turn - seeds["turn"]) * seeds["place"] + shift - seeds["shift"])
        posed = (miss < RIGHT_WITHIN_PX) & (np.abs(turn - seeds["turn"]) < RIGHT_WITHIN_TURN)
        return posed & (self.sources[a] == self.sources[b])


def _rescanned(rng: np.random.Generator, example: Example) -> Example:
    """Drive dumps hold copies of their scans in other formats."""
    noisy = (np.clip(r.colours + rng.normal(0, 1.5, r.colours.shape), 0, 255).astype(np.uint8) for r in example.ribbons)
    return replace(
        example,
        ribbons=[Ribbon(np.roll(r.points, 1), np.roll(c, 1, 0)) for r, c in zip(example.ribbons, noisy, strict=True)],
    )


def _draw_sources(rng: np.random.Generator, pictures: Sequence[np.ndarray], two_sided: bool) -> Iterator[Example]:
    """Pictures in one state of repair. Some heaps come from a few look-alikes, which breed the hardest rivals; some
    hold mirror images; and some hold strangers, a few pieces of each picture, which must be left alone."""
    condition, strangers, mirrored = draw_condition(rng, "varied"), rng.random() < 0.3, rng.random() < 0.2
    if rng.random() < 0.4:
        pictures = [pictures[i] for i in rng.integers(len(pictures), size=rng.integers(1, 5))]

    def torn(picture: np.ndarray, count: int, condition: Condition) -> Example:
        return tear_example(rng, picture, count, condition, draw_back(rng, pictures, picture) if two_sided else None)

    most = MOST_PICTURES // (1 + two_sided)
    for _ in range(rng.integers(2, most + 1) if not strangers or rng.random() < 0.5 else 0):
        picture = draw_source(rng, pictures, count := int(rng.integers(4, 41)))
        yield torn(picture, count, condition)
        if mirrored and rng.random() < 0.25:
            yield torn(np.ascontiguousarray(picture[::-1]), count, condition)
    sparse = replace(condition, damage=replace(condition.damage, lost_share=rng.uniform(0.6, 0.9)))
    for _ in range(int(np.exp(rng.uniform(1, np.log(12 * most)))) if strangers else 0):
        yield torn(draw_source(rng, pictures, count := int(rng.integers(8, 20))), count, sparse)


def draw_heap(rng: np.random.Generator, pictures: Sequence[np.ndarray], encoder: Encoder) -> Heap:
    two_sided, copies, unseen_share = rng.random() < 0.2, rng.random() < 0.08, max(rng.uniform(-1, 0.9), 0)
    ribbons, sources, poses, twins, mirrors = (list[Any]() for _ in range(5))
    for number, recto in enumerate(_draw_sources(rng, pictures, two_sided)):
        count, paired = len(recto.ribbons), rng.random(len(recto.ribbons)) < 0.9
        sides = [recto, recto.versos] if recto.versos else [recto]
        for side, example in enumerate(
            [*sides, _rescanned(rng, recto)] if copies and not two_sided and number % 2 else sides
        ):
            other = sides[-1 - side % len(sides)]
            reflection = compose((-1, example.width_px - 1), tuple(example.poses.conj().T))
            mirrors += np.stack(compose(invert(tuple(other.poses.T)), reflection), axis=1).tolist()
            twins += np.where(
                paired & two_sided, len(ribbons) + np.arange(count) + (-count if side else count), -1
            ).tolist()
            ribbons, sources, poses = (
                ribbons + example.ribbons,
                sources + [2 * number + side * two_sided] * count,
                [*poses, *example.poses],
            )
    described = [pack_nodes(*pair) for pair in zip(ribbons, encoder.describe(ribbons), strict=True)]
    return Heap(described, np.array(sources), np.array(poses), np.array(twins), np.array(mirrors), unseen_share)


def restore_heap(heap: Heap, judge: Judge) -> Layout:
    """The product's rounds, for a heap that is a single cluster and a single shard."""
    described, search, fragments = heap.described, SearchSettings(), np.arange(len(heap.described))
    outlines = gather_outlines(described, heap.twins, heap.mirrors)
    layout, indexed = loose_layout(outlines), pick_stretches(described, fragments, search.index_every)
    centroids = train_router(indexed.codes[::3], len(indexed.codes), 2**40).centroids
    for number in range(ROUNDS):
        masks = free_masks(layout.free, np.diff(outlines.starts))
        stretches, queries = free_stretches(indexed, masks), pick_queries(described, fragments, masks, search)
        lists, probes = (
            nearest_lists(centroids, stretches.codes, 1),
            nearest_lists(centroids, queries.codes, search.probes),
        )
        hits = search_shard(stretches.codes, lists[:, 0], stretches.fragments, queries.codes, probes, search.hits)
        found = distinct_pairs(top_candidates(queries.fragments, hits, layout.owners, search))
        found = found[(found["rank"] < 2) | (np.random.default_rng(number).random(len(found)) >= heap.unseen_share)]
        joins = assemble(outlines, layout, found, judge, AssemblySettings(), sure_only=number == 0)
        if number and not joins["used"].any():
            break
    return layout
