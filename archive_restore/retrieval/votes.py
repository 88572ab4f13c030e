"""From hits on stretches of outline to each fragment's Top-K candidates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archive_restore.settings import SearchSettings

# `b` is the `rank`-th best partner that the queries of `a` found, counting from 0.
CANDIDATE = np.dtype([("a", "i4"), ("b", "i4"), ("votes", "i4"), ("rank", "i4")])

LEAST_SIMILARITY = 0.25  # a hit no better than this never votes
VOTES_PER_UNIT = 1000  # of similarity. Votes are whole numbers, so that sums do not depend on their order
STRONG_VOTES = 500  # a candidate with these is worth asking for again, if it fell in another partition
INACTIVE_PARTNERS = 4  # how many inactive assemblies an active one may wake
LEAST_WAKING_VOTES = STRONG_VOTES / 4  # for those few
ALWAYS_WAKING_VOTES = 4 * STRONG_VOTES  # for any more


class Hits(NamedTuple):
    """(queries, hits) each, the best first. A missing hit has the fragment -1."""

    similarities: np.ndarray
    fragments: np.ndarray


class ShardHits(NamedTuple):
    queries: np.ndarray  # the numbers of those that visited the shard
    hits: Hits


NO_VISITS = ShardHits(np.empty(0, int), Hits(np.empty((0, 0), np.float32), np.empty((0, 0), np.int32)))


class _Tally(NamedTuple):
    """The distinct pairs among some ballots, in order of `a` and then of `b`."""

    a: np.ndarray
    b: np.ndarray
    votes: np.ndarray
    pair_of_ballot: np.ndarray


def _sort_keys(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """Two numbers of 32 bits as one, which sorts faster."""
    return major.astype(np.int64) << 32 | minor


def _tally(pair_keys: np.ndarray, votes: np.ndarray) -> _Tally:
    keys, pair_of_ballot = np.unique(pair_keys, return_inverse=True)
    totals = np.bincount(pair_of_ballot, votes, len(keys)).astype(np.int64)
    return _Tally(keys >> 32, keys & 0xFFFFFFFF, totals, pair_of_ballot)


def places_in_runs(keys: np.ndarray) -> np.ndarray:
    """Each item's place within its run of equal, sorted keys."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def merge_hits(queries: int, count: int, found: Sequence[ShardHits]) -> Hits:
    """The best `count` hits of each query, over all the shards that it visited."""
    best = Hits(np.full((queries, count), -1, np.float32), np.full((queries, count), -1, np.int32))
    for visitors, hits in found:
        similarities = np.hstack([best.similarities[visitors], hits.similarities])
        fragments = np.hstack([best.fragments[visitors], hits.fragments])
        order = np.argsort(-similarities, axis=1, kind="stable")[:, :count]
        best.similarities[visitors] = np.take_along_axis(similarities, order, 1)
        best.fragments[visitors] = np.take_along_axis(fragments, order, 1)
    return best


def top_candidates(
    query_fragments: np.ndarray, hits: Hits, assembly_of: np.ndarray, settings: SearchSettings
) -> np.ndarray:
    """Of `CANDIDATE`. Each hit outside the query's own assembly votes by its margin over the query's last hit."""
    floor = np.maximum(hits.similarities[:, -1:], LEAST_SIMILARITY)
    margins = np.rint((np.maximum(hits.similarities, floor) - floor) * VOTES_PER_UNIT)
    counted = (margins > 0) & (assembly_of[hits.fragments] != assembly_of[query_fragments, None])
    tally = _tally(_sort_keys(query_fragments[:, None], hits.fragments)[counted], margins[counted])

    order = np.argsort(_sort_keys(tally.a, 2**31 - tally.votes), kind="stable")  # each fragment's best first
    candidates = np.empty(len(order), CANDIDATE)
    candidates["a"] = tally.a[order]
    candidates["b"] = tally.b[order]
    candidates["votes"] = tally.votes[order]
    candidates["rank"] = places_in_runs(candidates["a"])

    in_top_k = candidates["rank"] < settings.top_k
    has_enough_votes = candidates["votes"] >= settings.least_votes * VOTES_PER_UNIT
    return candidates[in_top_k & has_enough_votes]


def limit_inactive_partners(candidates: np.ndarray, assembly_of: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Lets an assembly wake only its few likeliest partners among the inactive ones, so that a round costs in
    proportion to what is new and not to the whole archive."""
    active_members = np.bincount(assembly_of, active)
    rows = np.flatnonzero(active_members[assembly_of[candidates["b"]]] == 0)
    waking = candidates[rows]
    tally = _tally(_sort_keys(assembly_of[waking["a"]], assembly_of[waking["b"]]), waking["votes"])

    order = np.lexsort((-tally.votes, tally.a))
    among_likeliest = np.empty(len(order), bool)
    among_likeliest[order] = places_in_runs(tally.a[order]) < INACTIVE_PARTNERS

    woken = (among_likeliest & (tally.votes >= LEAST_WAKING_VOTES)) | (tally.votes >= ALWAYS_WAKING_VOTES)
    return np.delete(candidates, rows[~woken[tally.pair_of_ballot]])


def distinct_pairs(candidates: np.ndarray) -> np.ndarray:
    """Each pair once, the lower number first, with the better of its two ranks and votes."""
    lower = np.minimum(candidates["a"], candidates["b"])
    higher = np.maximum(candidates["a"], candidates["b"])
    _, first, pair_of_row = np.unique(_sort_keys(lower, higher), return_index=True, return_inverse=True)
    distinct = candidates[first]
    distinct["a"] = lower[first]
    distinct["b"] = higher[first]
    np.minimum.at(distinct["rank"], pair_of_row, candidates["rank"])
    np.maximum.at(distinct["votes"], pair_of_row, candidates["votes"])
    return distinct
