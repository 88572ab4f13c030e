import numpy as np
from random_outlines import RandomOutlines

from archive_restore.archive.tables import stretch_dtype
from archive_restore.models.descriptors import QUANTUM
from archive_restore.retrieval.inverted_index import nearest_lists, search_shard, train_quantizer
from archive_restore.retrieval.votes import (
    CANDIDATE,
    Hits,
    distinct_pairs,
    limit_inactive_partners,
    merge_hits,
    top_candidates,
)
from archive_restore.settings import SearchSettings
from archive_restore.stages import index, retrieve


def codes_near(rng, centres, spread):
    vectors = centres + spread * rng.standard_normal(centres.shape)
    return np.rint(vectors / np.linalg.norm(vectors, axis=1, keepdims=True) / QUANTUM).clip(-127, 127).astype(np.int8)


def test_shards_stay_within_budget_and_together_find_what_exact_search_finds():
    rng = np.random.default_rng(0)
    codes = codes_near(rng, rng.standard_normal((200, 64))[rng.integers(200, size=30_000)], 0.6)
    queries = codes_near(rng, codes[:500] * QUANTUM, 0.03)
    quantizer = train_quantizer(codes[::3], len(codes), shard_bytes=2**20)
    lists = nearest_lists(quantizer.centroids, codes, 1)[:, 0]
    probes = nearest_lists(quantizer.centroids, queries, 4)
    found = []
    visits = 0
    for shard in range(quantizer.shards.max() + 1):
        held = np.flatnonzero(quantizer.shards[lists] == shard)
        inside = quantizer.shards[probes] == shard
        rows = np.flatnonzero(inside.any(1))
        assert len(held) * (2 * 64 + 40) < 1.2 * 2**20
        found.append(
            (rows, search_shard(codes[held], lists[held], held, queries[rows], np.where(inside, probes, -1)[rows], 5))
        )
        visits += len(rows)
    hits = merge_hits(500, 5, found)
    exact = queries.astype(float) @ codes.T * QUANTUM**2
    assert len(found) == 5
    assert visits < 4 * 500
    assert (hits.fragments[:, 0] == exact.argmax(1)).mean() > 0.98
    assert np.allclose(hits.similarities, np.take_along_axis(exact, hits.fragments, 1), atol=1e-4)


def test_batches_that_share_a_pass_find_the_same_and_read_the_index_once(workers, tmp_path, monkeypatch):
    monkeypatch.setattr(retrieve, "MAX_OUTLINES_PER_BATCH", 400)
    monkeypatch.setattr(index, "MOST_BATCHES_PER_PART", 2)
    outlines = RandomOutlines(tmp_path, workers, 1500, SearchSettings(shard_megabytes=0.2), fragments_per_batch=300)
    assert (outlines.index.shards, len(outlines.index.parts)) == (3, 3)
    in_four_passes = outlines.search()
    monkeypatch.setattr(retrieve, "MAX_PASSES", 1)
    in_one_pass = outlines.search()
    assert len(in_one_pass.candidates) > 1500
    assert np.array_equal(in_one_pass.candidates, in_four_passes.candidates)
    assert in_four_passes.bytes_read - in_one_pass.bytes_read >= 3 * 1500 * stretch_dtype(64).itemsize


def test_hits_vote_by_their_margin_and_never_for_their_own_assembly():
    hits = Hits(np.array([[0.9, 0.8, 0.6, 0.5], [0.7, 0.6, 0.5, -1]]), np.array([[1, 2, 3, 4], [3, 4, 2, -1]]))
    found = top_candidates(np.array([0, 0]), hits, np.array([0, 0, 2, 3, 4]), SearchSettings(top_k=2))
    assert found.tolist() == [(0, 2, 550, 0), (0, 3, 550, 1)]


def test_an_assembly_wakes_only_its_likeliest_inactive_partners():
    votes = {1: 10, 2: 900, 3: 800, 4: 700, 5: 600, 6: 500}
    candidates = np.array([(0, b, count, 0) for b, count in votes.items()], CANDIDATE)
    active = np.arange(7) < 2

    def partners(rows):
        return limit_inactive_partners(rows, np.arange(7), active)["b"].tolist()

    assert partners(candidates) == [1, 2, 3, 4, 5]
    candidates["votes"] *= 4
    assert partners(candidates) == [1, 2, 3, 4, 5, 6]
    candidates["votes"] //= 24
    assert partners(candidates) == [1, 2, 3]


def test_a_pair_found_both_ways_keeps_its_better_votes_and_rank():
    candidates = np.array([(5, 2, 100, 0), (2, 5, 300, 3), (1, 2, 50, 1)], CANDIDATE)
    assert distinct_pairs(candidates).tolist() == [(1, 2, 50, 1), (2, 5, 300, 0)]
