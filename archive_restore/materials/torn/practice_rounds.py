"""Restores a practice heap of outlines in memory: the rounds of a run, for one partition and one shard."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from archive_restore.assembly.assembler import assemble
from archive_restore.geometry.poses import compose, invert
from archive_restore.geometry.sectors import free_masks
from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.join_scorer import JoinScorer
from archive_restore.matching.outlines import Layout, loose_layout
from archive_restore.materials.matching import Matcher
from archive_restore.retrieval.inverted_index import nearest_lists, search_shard, train_quantizer
from archive_restore.retrieval.stretches import Stretches, free_stretches, pick_queries, pick_stretches
from archive_restore.retrieval.votes import distinct_pairs, top_candidates
from archive_restore.settings import AssemblySettings, SearchSettings

ROUNDS = 2
RIGHT_WITHIN_RADIANS = np.radians(5)
ALWAYS_SEEN_RANKS = 2
QUANTIZER_SAMPLE_EVERY = 3  # stretches
ENDLESS_SHARD_BYTES = 2**40
SEARCH = SearchSettings()
ASSEMBLY = AssemblySettings()


@dataclass(frozen=True)
class OutlineHeap:
    batch: FragmentBatch
    matcher: Matcher
    sources: np.ndarray
    poses: np.ndarray  # (fragments, 2): each one's true rotation and translation in its source
    right_within_px: float
    unseen_share: float  # of the lesser candidates: in a large archive they fall in other partitions

    def right(self, seeds: np.ndarray) -> np.ndarray:
        a = seeds["a"]
        b = seeds["b"]
        rotation, translation = compose(invert(tuple(self.poses[a].T)), tuple(self.poses[b].T))
        rotation_error = rotation - seeds["rotation"]
        miss_px = np.abs(rotation_error * seeds["place"] + translation - seeds["translation"])
        posed = (miss_px < self.right_within_px) & (np.abs(rotation_error) < RIGHT_WITHIN_RADIANS)
        return posed & (self.sources[a] == self.sources[b])

    def restore(self, scorer: JoinScorer) -> None:
        batch = self.batch
        layout = loose_layout(batch.counts)
        indexed = pick_stretches(batch.nodes, np.arange(len(batch.nodes)), SEARCH.index_every)
        sample = indexed.codes[::QUANTIZER_SAMPLE_EVERY]
        centroids = train_quantizer(sample, len(indexed.codes), ENDLESS_SHARD_BYTES).centroids
        for number in range(ROUNDS):
            candidates = self._seen(self._retrieve(layout, indexed, centroids), number)
            assembler = self.matcher.new_assembler(batch, layout, scorer, ASSEMBLY)
            assemble(assembler, candidates, ASSEMBLY, sure_only=number == 0)

    def _retrieve(self, layout: Layout, indexed: Stretches, centroids: np.ndarray) -> np.ndarray:
        """Candidates for the stretches of outline that are still free."""
        masks = free_masks(layout.free, self.batch.counts)
        stretches = free_stretches(indexed, masks)
        queries = pick_queries(self.batch.nodes, np.arange(len(self.batch.nodes)), masks, SEARCH)
        lists = nearest_lists(centroids, stretches.codes, 1)[:, 0]
        probes = nearest_lists(centroids, queries.codes, SEARCH.probes)
        hits = search_shard(stretches.codes, lists, stretches.fragments, queries.codes, probes, SEARCH.hits)
        return distinct_pairs(top_candidates(queries.fragments, hits, layout.assembly_of, SEARCH))

    def _seen(self, candidates: np.ndarray, round_number: int) -> np.ndarray:
        by_chance = np.random.default_rng(round_number).random(len(candidates)) >= self.unseen_share
        return candidates[(candidates["rank"] < ALWAYS_SEEN_RANKS) | by_chance]
