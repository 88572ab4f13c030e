import numpy as np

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
