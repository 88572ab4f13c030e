"""Measures `PAGE_FEATURES`: how a seam stands among its rivals, and how well its two chains would make one page."""

from __future__ import annotations

import numpy as np

from archive_restore.materials.strips.chains import Chains
from archive_restore.materials.strips.cut_edges import CutEdges, strip_of
from archive_restore.materials.strips.edge_matching import StripSeams
from archive_restore.materials.strips.strip_schema import by_name

PAGE_EDGE_SCORE = 0.0  # what an edge gets by staying free
SETTLING_ROUNDS = 4
RUNNERS_UP = 15  # an edge's next best partners, against which a score's prominence is judged
INKED = 0.015  # the mean ink at the cut, above which an edge has letters that need their other halves
ORPHAN_SCORE = 25.0  # an inked edge whose best score is lower has found no partner

# Added to divisors that can be zero.
LEAST_SPREAD = 5
LEAST_USUAL_SCORE = 10
LEAST_LINES_NORM = 1e-3


def add_page_features(seams: StripSeams, edges: CutEdges, chains: Chains, free_scores: np.ndarray) -> None:
    """Fills in `seams.features`. `free_scores`: of each free edge with each, or -inf if they cannot join."""
    features = by_name(seams.features)
    _add_leads(features, seams.pairs)
    _add_prominence(features, np.searchsorted(chains.free_edges(), seams.pairs), free_scores)
    _add_page_size(features, seams.pairs, edges, chains)
    features["page_line_agreement"] = _line_agreement(seams, chains)
    features["same_way_up"] = _same_way_up(seams.pairs, chains)
    _add_over_usual(features, seams.pairs, chains)
    _add_free_shares(features, edges, chains, free_scores)


def best_rivals(pairs: np.ndarray, offers: np.ndarray) -> np.ndarray:
    """(seams, 2): at each edge of each seam, the best that any other seam offers that edge. `offers`: (seams, 2)."""
    edges = pairs.ravel()
    order = np.lexsort((-offers.ravel(), edges))  # by edge, and each edge's best offer first
    sorted_edges = np.append(edges[order], -1)  # with an entry past the end, which is nobody's
    sorted_offers = np.append(offers.ravel()[order], offers.dtype.type(0))
    best = np.searchsorted(edges[order], edges)
    is_own = order[best] == np.arange(len(edges))
    rival = np.where(is_own, best + 1, best)
    has_rival = sorted_edges[rival] == edges
    return np.where(has_rival, sorted_offers[rival], PAGE_EDGE_SCORE).reshape(-1, 2)


def _add_leads(features: np.ndarray, pairs: np.ndarray) -> None:
    scores = features["score"][:, None]
    offers = scores.repeat(2, axis=1)
    leads = scores - best_rivals(pairs, offers)
    features["lesser_lead"] = leads.min(axis=1)
    features["greater_lead"] = leads.max(axis=1)
    # A rival that has a better partner of its own is no rival: a seam offers one edge its score, less what the
    # other edge would give up for it.
    for _ in range(SETTLING_ROUNDS):
        offers = scores - _best_alternatives(pairs, offers)[:, ::-1]
    features["settled_lead"] = features["score"] - _best_alternatives(pairs, offers).sum(axis=1)


def _best_alternatives(pairs: np.ndarray, offers: np.ndarray) -> np.ndarray:
    """(seams, 2): what each edge would get without this seam, from a rival or by staying free."""
    return np.maximum(best_rivals(pairs, offers), PAGE_EDGE_SCORE)


def _add_prominence(features: np.ndarray, free_pairs: np.ndarray, free_scores: np.ndarray) -> None:
    """`free_pairs` numbers the edges as `free_scores` does."""
    runners_up = np.ma.masked_invalid(np.sort(free_scores, axis=1)[:, -RUNNERS_UP - 1 : -1])
    mean = runners_up.mean(axis=1).filled(0)
    spread = runners_up.std(axis=1).filled(0) + LEAST_SPREAD
    prominence = (features["score"][:, None] - mean[free_pairs]) / spread[free_pairs]
    features["lesser_prominence"] = prominence.min(axis=1)
    features["greater_prominence"] = prominence.max(axis=1)


def _add_page_size(features: np.ndarray, pairs: np.ndarray, edges: CutEdges, chains: Chains) -> None:
    sizes = chains.sizes[pairs]
    features["smaller_size"] = sizes.min(axis=1)
    features["larger_size"] = sizes.max(axis=1)
    widths = chains.widths_px[pairs] / edges.lengths_px[strip_of(pairs)]
    features["page_width"] = widths.sum(axis=1)
    features["narrower_width"] = widths.min(axis=1)


def _line_agreement(seams: StripSeams, chains: Chains) -> np.ndarray:
    a, b = seams.pairs.T
    lines = chains.lines_of_text - chains.lines_of_text.mean(axis=1, keepdims=True)
    lines /= np.linalg.norm(lines, axis=1, keepdims=True) + LEAST_LINES_NORM
    rows = np.arange(lines.shape[1])
    slips = np.rint(seams.slips.mean(axis=1, keepdims=True)).astype(int)
    facing_rows = (rows[-1] - rows - slips) % len(rows)
    return (lines[a] * np.take_along_axis(lines[b], facing_rows, axis=1)).sum(axis=1)


def _same_way_up(pairs: np.ndarray, chains: Chains) -> np.ndarray:
    """Facing edges run opposite ways, so the chains agree if one edge sees the page upside down from the other."""
    a, b = pairs.T
    ways_up = np.arcsinh(chains.ways_up())
    return -(ways_up[a] * ways_up[b]).sum(axis=1)


def _add_over_usual(features: np.ndarray, pairs: np.ndarray, chains: Chains) -> None:
    seams_in_chains = (chains.sizes[pairs] - 1).sum(axis=1)
    divisor = np.where(seams_in_chains > 0, seams_in_chains, np.nan)
    usual_score = chains.total_score[pairs].sum(axis=1) / divisor
    usual_shape_agreement = chains.total_shape_agreement[pairs].sum(axis=1) / divisor
    features["score_over_usual"] = features["score"] / (np.abs(usual_score) + LEAST_USUAL_SCORE)
    features["shape_over_usual"] = features["shape_agreement"] - usual_shape_agreement


def _add_free_shares(features: np.ndarray, edges: CutEdges, chains: Chains, free_scores: np.ndarray) -> None:
    """Where many cut letters find no other half, strips are missing, and a fair match may be a neighbour but one."""
    inked = edges.signals.edge_ink.mean(axis=1) > INKED
    free_and_inked = inked[chains.free_edges()]
    orphans = free_and_inked & (free_scores.max(axis=1) < ORPHAN_SCORE)
    features["free_edges"] = len(free_scores)
    features["free_share"] = free_and_inked.sum() / (inked.sum() + 1)
    features["orphan_share"] = orphans.sum() / (inked.sum() + 1)
