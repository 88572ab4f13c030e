"""Small mixed heaps restored in memory, so that the join classifier learns from the very seams it will meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from archive_restore.assembly.assembler import assemble
from archive_restore.assembly.found_joins import UNKNOWN_MM_PER_PX, FragmentBatch
from archive_restore.geometry.poses import compose, invert
from archive_restore.geometry.ribbon import Ribbon
from archive_restore.geometry.sectors import free_masks
from archive_restore.matching.join_scorer import JoinScorer
from archive_restore.matching.outlines import Layout, loose_layout
from archive_restore.materials.describing import Traced, describe
from archive_restore.materials.registry import material_named
from archive_restore.materials.torn.examples import Example, draw_source, tear_example, varied_condition
from archive_restore.retrieval.inverted_index import nearest_lists, search_shard, train_router
from archive_restore.retrieval.stretches import free_stretches, pick_queries, pick_stretches
from archive_restore.retrieval.votes import CANDIDATE, distinct_pairs, top_candidates
from archive_restore.settings import AssemblySettings, MaterialName, SearchSettings
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.variations import draw_back

ROUNDS = 3
FIND_SHARE, FIND_PIECES = 0.14, (200, 1500)  # of the fresco heaps
SPARSE_SHARE = 0.6  # of those; if it were all, the trees would take any large find for a sparse one
MOST_PICTURES = {"torn": 29, "fresco": 12}
RIGHT_WITHIN_PX = {"torn": 6.0, "fresco": 10.0}
RIGHT_WITHIN_ROTATION = np.radians(5)


@dataclass(frozen=True)
class Heap:
    batch: FragmentBatch
    sources: np.ndarray
    poses: np.ndarray  # (fragments, 2): turn and shift; for a strip, its turn and its own middle
    unseen_share: float = 0  # of the lesser candidates: in a large archive they fall in other clusters
    places: np.ndarray | None = None  # of strips, across their pages

    def right(self, seeds: np.ndarray) -> np.ndarray:
        """Which seeds are true joins in the true pose."""
        a, b = seeds["a"], seeds["b"]
        rotation, translation = compose(invert(tuple(self.poses[a].T)), tuple(self.poses[b].T))
        miss = np.abs((rotation - seeds["rotation"]) * seeds["place"] + translation - seeds["translation"])
        posed = (miss < RIGHT_WITHIN_PX.get(self.batch.material, 0)) & (
            np.abs(rotation - seeds["rotation"]) < RIGHT_WITHIN_ROTATION
        )
        if self.places is not None:  # strips bend, so it is their order that counts
            apart = (seeds["rotation"] * self.poses[b, 1] + seeds["translation"] - self.poses[a, 1]) * self.poses[a, 0]
            posed = (self.places[b] - self.places[a] == np.sign(apart.real)) & ((seeds["rotation"] / rotation).real > 0)
        return posed & (self.sources[a] == self.sources[b])


def _rescanned(rng: np.random.Generator, example: Example) -> Example:
    """Drive dumps hold copies of their scans in other formats."""
    noisy = (np.clip(r.colours + rng.normal(0, 1.5, r.colours.shape), 0, 255).astype(np.uint8) for r in example.ribbons)
    return replace(
        example,
        ribbons=[Ribbon(np.roll(r.points, 1), np.roll(c, 1, 0)) for r, c in zip(example.ribbons, noisy, strict=True)],
    )


def _draw_find(rng: np.random.Generator, pictures: Sequence[np.ndarray], condition: Condition) -> Iterator[Example]:
    """As an excavation yields it: many pieces of a few walls, often with few of them neighbours."""
    kept = np.exp(rng.uniform(*np.log(FIND_PIECES)))
    lost_share = rng.uniform(0.75, 0.93) if rng.random() < SPARSE_SHARE else rng.uniform(0, 0.4)
    sparse = replace(condition, damage=replace(condition.damage, lost_share=lost_share))
    count = int(rng.integers(150, 600))
    for _ in range(int(kept / (1 - lost_share) / count) + 1):
        yield tear_example(rng, draw_source(rng, pictures, count, condition), count, sparse)


def _draw_sources(
    rng: np.random.Generator, pictures: Sequence[np.ndarray], condition: Condition, two_sided: bool, most: int
) -> Iterator[Example]:
    """Pictures in one state of repair. Some heaps come from a few look-alikes, which breed the hardest rivals; some
    hold mirror images; and some hold strangers, a few pieces of each picture, which must be left alone."""
    if condition.damage.chip_px and rng.random() < FIND_SHARE:
        yield from _draw_find(rng, pictures, condition)
        return
    if condition.damage.chip_px and rng.random() < 0.45:  # one wall, whose pieces all look alike: a handful, or many
        count = int(rng.integers(5, 25) if rng.random() < 0.5 else rng.integers(60, 260))
        yield tear_example(rng, draw_source(rng, pictures, count, condition), count, condition)
        return
    strangers, mirrored = rng.random() < 0.3, rng.random() < 0.2
    if rng.random() < 0.4:
        pictures = [pictures[i] for i in rng.integers(len(pictures), size=rng.integers(1, 5))]

    def torn(picture: np.ndarray, count: int, condition: Condition) -> Example:
        return tear_example(rng, picture, count, condition, draw_back(rng, pictures, picture) if two_sided else None)

    for _ in range(rng.integers(1, most + 1) if not strangers or rng.random() < 0.5 else 0):
        picture = draw_source(rng, pictures, count := int(rng.integers(4, 41)), condition)
        yield torn(picture, count, condition)
        if mirrored and rng.random() < 0.25:
            yield torn(np.ascontiguousarray(picture[::-1]), count, condition)
    sparse = replace(condition, damage=replace(condition.damage, lost_share=rng.uniform(0.6, 0.9)))
    for _ in range(int(np.exp(rng.uniform(1, np.log(12 * most)))) if strangers else 0):
        yield torn(draw_source(rng, pictures, count := int(rng.integers(8, 20)), condition), count, sparse)


def draw_heap(rng: np.random.Generator, pictures: Sequence[np.ndarray], material: MaterialName, encoder: Any) -> Heap:
    two_sided, copies = rng.random(2) < ((0.2, 0.08) if material == "torn" else 0)
    condition, unseen_share = varied_condition(rng, material), max(rng.uniform(-1, 0.9), 0)
    ribbons, fronts, sources, poses, reverse_sides, mirrors = (list[Any]() for _ in range(6))
    most = MOST_PICTURES[material] // (1 + two_sided)
    for number, recto in enumerate(_draw_sources(rng, pictures, condition, two_sided, most)):
        count, paired = len(recto.ribbons), rng.random(len(recto.ribbons)) < 0.9
        sides = [recto, recto.versos] if recto.versos else [recto]
        for side, example in enumerate(
            [*sides, _rescanned(rng, recto)] if copies and not two_sided and number % 2 else sides
        ):
            other = sides[-1 - side % len(sides)]
            reflection = compose((-1, example.width_px - 1), tuple(example.poses.conj().T))
            mirrors += np.stack(compose(invert(tuple(other.poses.T)), reflection), axis=1).tolist()
            reverse_sides += np.where(
                paired & two_sided, len(ribbons) + np.arange(count) + (-count if side else count), -1
            ).tolist()
            fronts += example.fronts
            ribbons, sources, poses = (
                ribbons + example.ribbons,
                sources + [2 * number + side * two_sided] * count,
                [*poses, *example.poses],
            )
    traced = [Traced(r, front if material == "fresco" else None) for r, front in zip(ribbons, fronts, strict=True)]
    mm_per_px = 1 / condition.plaster.px_per_mm if condition.plaster else UNKNOWN_MM_PER_PX * np.exp(rng.normal(0, 0.3))
    batch = FragmentBatch(
        material,
        *describe(material_named(material).describer, encoder, traced),
        np.array(reverse_sides),
        np.array(mirrors),
        len(traced),
        mm_per_px,
    )
    return Heap(batch, np.array(sources), np.array(poses), unseen_share)


def restore_heap(heap: Heap, scorer: JoinScorer) -> Layout:
    """The product's rounds, for a heap that is a single cluster and a single shard."""
    batch, described, search, fragments = heap.batch, heap.batch.nodes, SearchSettings(), np.arange(len(heap.sources))
    layout = loose_layout(batch.counts)
    if batch.material == "strips":  # a cluster of strips needs no search
        assemble(
            material_named(batch.material).matcher.new_assembler(batch, layout, scorer, AssemblySettings()),
            batch,
            layout,
            np.zeros(1, CANDIDATE),
            AssemblySettings(),
            sure_only=False,
        )
        return layout
    indexed = pick_stretches(described, fragments, search.index_every)
    centroids = train_router(indexed.codes[::3], len(indexed.codes), 2**40).centroids
    for number in range(ROUNDS):
        masks = free_masks(layout.free, batch.counts)
        stretches, queries = free_stretches(indexed, masks), pick_queries(described, fragments, masks, search)
        lists, probes = (
            nearest_lists(centroids, stretches.codes, 1),
            nearest_lists(centroids, queries.codes, search.probes),
        )
        hits = search_shard(stretches.codes, lists[:, 0], stretches.fragments, queries.codes, probes, search.hits)
        found = distinct_pairs(top_candidates(queries.fragments, hits, layout.assembly_of, search))
        found = found[(found["rank"] < 2) | (np.random.default_rng(number).random(len(found)) >= heap.unseen_share)]
        joins = assemble(
            material_named(batch.material).matcher.new_assembler(batch, layout, scorer, AssemblySettings()),
            batch,
            layout,
            found,
            AssemblySettings(),
            sure_only=number == 0,
        )
        if number and not joins["used"].any():
            break
    return layout
