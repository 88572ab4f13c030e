"""From hits on stretches of edge to each fragment's Top-K."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archive_restore.settings import SearchSettings

CANDIDATE = np.dtype([("a", "i4"), ("b", "i4"), ("votes", "i4"), ("rank", "i4")])
LEAST_SIMILARITY = 0.25
VOTES_PER_UNIT = 1000  # votes are whole numbers, so that sums do not depend on their order


class Hits(NamedTuple):
    """(queries, hits) each. A missing hit has the fragment -1."""

    similarities: np.ndarray
    fragments: np.ndarray


def best_hits(hits: Hits, count: int) -> Hits:
    order = np.argsort(-hits.similarities, axis=1, kind="stable")[:, :count]
    return Hits(*(np.take_along_axis(part, order, 1) for part in hits))


def places_in_runs(keys: np.ndarray) -> np.ndarray:
    """Each item's place within its run of equal, sorted keys."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def top_candidates(askers: np.ndarray, hits: Hits, owners: np.ndarray, settings: SearchSettings) -> np.ndarray:
    """Of `CANDIDATE`. Each hit outside the asker's own assembly votes by its margin over the last hit."""
    floor = np.maximum(hits.similarities[:, -1:], LEAST_SIMILARITY)
    margins = np.rint((np.maximum(hits.similarities, floor) - floor) * VOTES_PER_UNIT)
    counted = (margins > 0) & (owners[hits.fragments] != owners[askers, None])
    pairs, which = np.unique((askers[:, None].astype(np.int64) << 32 | hits.fragments)[counted], return_inverse=True)
    votes = np.bincount(which, margins[counted], len(pairs)).astype(np.int64)
    order = np.argsort(pairs >> 32 << 32 | (2**31 - votes), kind="stable")
    candidates = np.empty(len(pairs), CANDIDATE)
    candidates["a"], candidates["b"], candidates["votes"] = pairs[order] >> 32, pairs[order] & 0xFFFFFFFF, votes[order]
    candidates["rank"] = places_in_runs(candidates["a"])
    return candidates[(candidates["rank"] < settings.top_k) & (candidates["votes"] >= settings.least_votes * VOTES_PER_UNIT)]


def distinct_pairs(candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, (pairs, 2), and the better of its two ranks."""
    candidates = candidates[np.argsort(candidates["rank"], kind="stable")]
    pairs = np.sort(np.stack([candidates["a"], candidates["b"]], axis=1).astype(np.int64), axis=1)
    _, first = np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_index=True)
    return pairs[first], candidates["rank"][first]
