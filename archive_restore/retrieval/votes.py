"""From hits on stretches of edge to each fragment's Top-K."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archive_restore.settings import SearchSettings

CANDIDATE = np.dtype([("a", "i4"), ("b", "i4"), ("votes", "i4"), ("rank", "i4")])
LEAST_SIMILARITY = 0.25
VOTES_PER_UNIT = 1000  # votes are whole numbers, so that sums do not depend on their order
STRONG_VOTES = 500
SLEEPERS_PER_ASSEMBLY = 4


class Hits(NamedTuple):
    """(queries, hits) each. A missing hit has the fragment -1."""

    similarities: np.ndarray
    fragments: np.ndarray


def merge_hits(queries: int, count: int, found: Sequence[tuple[np.ndarray, Hits]]) -> Hits:
    """The best `count` hits of each query, from what each shard found for the queries that visited it."""
    best = Hits(np.full((queries, count), -1, np.float32), np.full((queries, count), -1, np.int32))
    for rows, hits in found:
        both = Hits(*(np.hstack([old[rows], new]) for old, new in zip(best, hits, strict=True)))
        order = np.argsort(-both.similarities, axis=1, kind="stable")[:, :count]
        best.similarities[rows], best.fragments[rows] = (np.take_along_axis(part, order, 1) for part in both)
    return best


def places_in_runs(keys: np.ndarray) -> np.ndarray:
    """Each item's place within its run of equal, sorted keys."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def top_candidates(askers: np.ndarray, hits: Hits, assembly_of: np.ndarray, settings: SearchSettings) -> np.ndarray:
    """Of `CANDIDATE`. Each hit outside the asker's own assembly votes by its margin over the last hit."""
    floor = np.maximum(hits.similarities[:, -1:], LEAST_SIMILARITY)
    margins = np.rint((np.maximum(hits.similarities, floor) - floor) * VOTES_PER_UNIT)
    counted = (margins > 0) & (assembly_of[hits.fragments] != assembly_of[askers, None])
    pairs, which = np.unique((askers[:, None].astype(np.int64) << 32 | hits.fragments)[counted], return_inverse=True)
    votes = np.bincount(which, margins[counted], len(pairs)).astype(np.int64)
    order = np.argsort(pairs >> 32 << 32 | (2**31 - votes), kind="stable")
    candidates = np.empty(len(pairs), CANDIDATE)
    candidates["a"], candidates["b"], candidates["votes"] = pairs[order] >> 32, pairs[order] & 0xFFFFFFFF, votes[order]
    candidates["rank"] = places_in_runs(candidates["a"])
    return candidates[
        (candidates["rank"] < settings.top_k) & (candidates["votes"] >= settings.least_votes * VOTES_PER_UNIT)
    ]


def few_sleepers(candidates: np.ndarray, assembly_of: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Lets an assembly wake only its few likeliest partners among those at rest, so that a round costs in
    proportion to what is new and not to the whole archive."""
    sleeping = np.flatnonzero(np.bincount(assembly_of, active)[assembly_of[candidates["b"]]] == 0)
    asked = candidates[sleeping]
    pairs, which = np.unique(assembly_of[asked["a"]] << 32 | assembly_of[asked["b"]], return_inverse=True)
    votes = np.bincount(which, asked["votes"], len(pairs))
    order = np.lexsort((-votes, pairs >> 32))
    woken = np.empty(len(pairs), bool)
    woken[order] = places_in_runs(pairs[order] >> 32) < SLEEPERS_PER_ASSEMBLY
    return np.delete(candidates, sleeping[~(woken & (votes >= STRONG_VOTES / 4) | (votes >= 4 * STRONG_VOTES))[which]])


def distinct_pairs(candidates: np.ndarray) -> np.ndarray:
    """Each pair once, with the better of its two ranks and votes."""
    a, b = np.sort([candidates["a"], candidates["b"]], axis=0).astype(np.int64)
    _, first, which = np.unique(a << 32 | b, return_index=True, return_inverse=True)
    distinct = candidates[first]
    distinct["a"], distinct["b"] = a[first], b[first]
    np.minimum.at(distinct["rank"], which, candidates["rank"])
    np.maximum.at(distinct["votes"], which, candidates["votes"])
    return distinct
