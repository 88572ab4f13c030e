"""Puts one cluster's strips in order and cuts them into pages: weigh the seams, make the surest, and weigh again."""

from __future__ import annotations

import numpy as np
from scipy.special import logit

from archive_restore.assembly.found_joins import (
    FOUND,
    LEAST_REPORTED,
    LOOSE_QUOTA,
    FragmentBatch,
    contest,
    found_joins,
    worth_reporting,
)
from archive_restore.geometry.poses import compose, invert
from archive_restore.matching.fitting import SEED
from archive_restore.matching.join_scorer import Evidence, JoinScorer
from archive_restore.matching.outlines import Layout
from archive_restore.materials.strips.edge_matching import StripEdges
from archive_restore.materials.strips.feature_schema import EDGE_FEATURES, PAGE_FEATURES, STRIP_COLUMN
from archive_restore.materials.strips.straightening import ROWS_PER_NODE
from archive_restore.materials.strips.tour import best_paths
from archive_restore.settings import AssemblySettings

SHORTLIST = 4  # seams weighed for each free edge
LEAST_ON_TOUR = 0.2  # a seam less likely than this does not hold back a rival
PAGE_EDGE_SCORE = 0.0  # what an edge gets by staying free
TEMPERATURE = 5.0  # neighbouring nodes repeat each other, so their sum overstates the odds
INKED, ORPHAN_SCORE = 0.015, 25.0
_USUAL = [STRIP_COLUMN["score"], STRIP_COLUMN["shape_agreement"]]


class PageAssembler:
    """Changes `layout` in place. A chain is a run of joined strips; it has a free edge at each end."""

    def __init__(self, batch: FragmentBatch, layout: Layout, scorer: JoinScorer, settings: AssemblySettings) -> None:
        self.batch, self.layout, self.scorer, self.settings = batch, layout, scorer, settings
        self.edges = edges = StripEdges(batch.nodes, batch.details)
        count = 2 * len(batch.nodes)
        self.made = [np.empty(0, FOUND)]
        self.taken, self.far_ends, self.sizes = np.zeros(count, bool), np.arange(count) ^ 1, np.ones(count)
        # Sums over each chain, as seen from each of its free edges.
        self.widths_px, self.usual = edges.widths_px.repeat(2), np.zeros((count, len(_USUAL)))
        self.upright = edges.upright + np.roll(edges.upright[self.far_ends], 2, axis=1)
        self.lines = edges.signals[:, 1] + edges.signals[self.far_ends, 1, ::-1]
        self.inked = edges.signals[:, 0].mean(1) > INKED
        self.scores = np.full((count, count), -np.inf, np.float32)
        self.known: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
        self.pairs, self.probabilities = np.empty((0, 2), int), np.empty(0)
        self.features, _ = self._measured(self.pairs)
        self._read_layout()

    def consider(self, candidates: np.ndarray) -> None:
        """Inside a cluster every free edge is a candidate for every other, whatever the search has listed."""
        if len(free := np.flatnonzero(~self.taken)) and not np.isfinite(self.scores).any():
            forbidden = self.batch.forbids(free[:, None] // 2, free // 2)
            self.scores[np.ix_(free, free)] = np.where(forbidden, -np.inf, self.edges.all_pairs(free))
            self._weigh()

    def join(self, sure_only: bool) -> None:
        thresholds = self.settings.thresholds[: 1 if sure_only else None]
        while reached := [threshold for threshold in thresholds if (self.probabilities >= threshold).any()]:
            rows = np.flatnonzero(self.probabilities >= min(LEAST_ON_TOUR, reached[0]))
            gains = logit(np.minimum(self.probabilities[rows], 1 - 1e-6)) - logit(min(LEAST_ON_TOUR, reached[0]) / 2)
            toured = np.zeros(len(self.pairs), bool)
            toured[rows] = best_paths(self.pairs[rows], gains, self.far_ends)
            self.probabilities[~toured] = np.minimum(self.probabilities[~toured], 0.5 * thresholds[-1])
            if len(rows := np.flatnonzero(self.probabilities >= reached[0])):
                reasons = self.scorer.reasons(self.features[rows])
                seeds = self._seeds(self.pairs[rows])
                self.made.append(
                    found_joins(seeds, self.probabilities[rows], used=True, reasons=reasons, **self._contest(rows))
                )
                for (a, b), seed in zip(self.pairs[rows].tolist(), seeds, strict=True):
                    self._merge(a, b, seed)
                self._weigh()

    def snap(self, a: int, b: int, rotation: complex, translation: complex) -> np.ndarray:
        """The seed nearest to a pose of strip `b` in `a`'s frame; or their best, if the pose is NaN."""
        pairs = np.array([(2 * a + i, 2 * b + j) for i in range(2) for j in range(2)])
        if not np.isnan(rotation):
            pairs = np.array([self.edges.facing(np.array(a), np.array(b), (rotation, translation))])
        return self._seeds(pairs[[self._measured(pairs)[0][:, STRIP_COLUMN["score"]].argmax()]])

    def lock(self, seeds: np.ndarray) -> None:
        a, b = (
            int(edge[0])
            for edge in self.edges.facing(seeds["a"], seeds["b"], (seeds["rotation"], seeds["translation"]))
        )
        if not self.taken[[a, b]].any() and self.far_ends[a] != b:
            self.made.append(found_joins(seeds, 1, used=True, locked=True))
            self._merge(a, b, seeds[0])

    def joins(self, least: float = LEAST_REPORTED) -> np.ndarray:
        """Of `FOUND`: the joins made, then the open seams."""
        seeds = self._seeds(self.pairs)
        rows = worth_reporting(seeds, self.probabilities, least, np.full(len(self.layout.assembly_of), LOOSE_QUOTA))
        unused = found_joins(seeds[rows], self.probabilities[rows], reasons=self.scorer.reasons(self.features[rows]))
        return np.concatenate([*self.made, unused])

    def finish(self) -> None:
        """Stands each chain upright, and marks the edges that are taken."""
        layout = self.layout
        for end in np.flatnonzero(
            ~self.taken & (self.far_ends > np.arange(len(self.taken))) & (self.sizes > 1)
        ).tolist():
            rotation = 1j ** (1 + self.upright[end].argmax()) / (
                layout.rotations[end // 2] * self.edges.runs(np.array(end))
            )
            members = layout.assembly_of == layout.assembly_of[end // 2]
            layout.rotations[members], layout.translations[members] = (
                rotation * layout.rotations[members],
                rotation * layout.translations[members],
            )
        layout.free[:] = ~self.taken.repeat(self.batch.counts.repeat(2) // 2)

    def _contest(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Against every other edge of the cluster, with the strip on the page's left first."""
        pairs = self.pairs[rows]
        ways = self.upright[pairs, 0] - self.upright[pairs, 2]
        pairs = np.where(ways[:, :1] >= ways[:, 1:], pairs, pairs[:, ::-1])
        rivals = self.scores[pairs]
        np.put_along_axis(rivals, pairs[:, ::-1, None], -np.inf, axis=2)
        return contest(self.features[rows, STRIP_COLUMN["rigid_score"]], rivals, TEMPERATURE)

    def _read_layout(self) -> None:
        """Links the strips that earlier rounds have laid side by side."""
        assembly_of, rotations, translations = self.layout.assembly_of, self.layout.rotations, self.layout.translations
        across = ((rotations * self.edges.centres + translations) / (rotations * self.edges.downs)[assembly_of]).imag
        order = np.lexsort((across, assembly_of))
        a, b = (part[assembly_of[order[1:]] == assembly_of[order[:-1]]] for part in (order[:-1], order[1:]))
        pairs = np.stack(
            self.edges.facing(a, b, compose(invert((rotations[a], translations[a])), (rotations[b], translations[b]))),
            1,
        )
        self._measured(pairs)
        for first, second in pairs.tolist():
            self._link(first, second)

    def _measured(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features and slips of pairs of edges. Each pair is measured once."""
        keys = [(a, b) for a, b in pairs.tolist()]
        new = [key for key in keys if key not in self.known]
        values, slips = self.edges.compare(np.array(new, int).reshape(-1, 2))
        features = np.pad(values, ((0, 0), (0, len(PAGE_FEATURES))), constant_values=np.nan).astype(np.float32)
        self.known |= zip(new, zip(features, slips, strict=True), strict=True)
        if not keys:
            return features, slips
        return np.stack([self.known[key][0] for key in keys]), np.stack([self.known[key][1] for key in keys])

    def _seeds(self, pairs: np.ndarray) -> np.ndarray:
        seeds, slips = np.zeros(len(pairs), SEED), self._measured(pairs)[1]
        (seeds["a"], seeds["b"]), seeds["score"] = pairs.T // 2, 1
        seeds["rotation"], seeds["translation"] = self.edges.pose(pairs[:, 0], pairs[:, 1], slips.mean(1))
        down_px = self.edges.nodes * ROWS_PER_NODE / 2 - self.edges.busiest_rows(pairs, slips)[:, 0]
        beside = down_px - 0.5j * self.edges.widths_px[seeds["b"]]
        seeds["place"] = self.edges.centres[seeds["b"]] + self.edges.runs(pairs[:, 1]) * beside
        return seeds

    def _link(self, a: int, b: int) -> None:
        (features, slips), far_a, far_b = self.known[a, b], self.far_ends[a], self.far_ends[b]
        ends, slip = [far_a, far_b], round(slips.mean())
        self.taken[[a, b]], self.far_ends[ends] = True, ends[::-1]
        self.sizes[ends], self.widths_px[ends] = self.sizes[[a, b]].sum(), self.widths_px[[a, b]].sum()
        self.usual[ends] = self.usual[a] + self.usual[b] + features[_USUAL]
        self.upright[ends] = self.upright[ends] + self.upright[[b, a]]
        self.lines[ends] = self.lines[ends] + np.roll(self.lines[[b, a]], slip, axis=1)

    def _merge(self, a: int, b: int, seed: np.void) -> None:
        self.layout.lay_against(int(seed["a"]), int(seed["b"]), (seed["rotation"], seed["translation"]))
        self._measured(np.array([[a, b]]))
        self._link(a, b)

    def _weigh(self) -> None:
        """Shortlists the free edges afresh, since each join has taken rivals away, and judges those seams."""
        free = np.flatnonzero(~self.taken)
        scores = self.scores[np.ix_(free, free)]
        scores[self.layout.assembly_of[free // 2, None] == self.layout.assembly_of[free // 2]] = -np.inf
        best = np.argsort(-scores, axis=1, kind="stable")[:, :SHORTLIST]
        listed = np.stack([np.arange(len(free)).repeat(best.shape[1]), best.ravel()], axis=1)
        listed = np.unique(np.sort(listed[np.isfinite(scores[tuple(listed.T)])], axis=1), axis=0)
        self.pairs, self.probabilities = free[listed], np.empty(0)
        self.features, slips = self._measured(self.pairs)
        if len(listed):
            self.features[:, len(EDGE_FEATURES) : -1] = self._context(scores, listed, slips)
            evidence = Evidence(
                self._seeds(self.pairs), self.features, lambda rows: self.edges.samples(self.pairs[rows], slips[rows])
            )
            self.probabilities = self.scorer(evidence, np.arange(len(listed)))
            for (a, b), network in zip(self.pairs.tolist(), self.features[:, -1], strict=True):
                self.known[a, b][0][-1] = network

    def _context(self, scores: np.ndarray, listed: np.ndarray, slips: np.ndarray) -> np.ndarray:
        """The values of `PAGE_FEATURES`, less the last."""
        own, pairs, (a, b) = self.features[:, STRIP_COLUMN["score"]], self.pairs, self.pairs.T
        leads = np.sort(own[:, None] - _best_rivals(listed, np.stack([own, own], 1)), axis=1)
        offers = np.stack([own, own], 1)
        for _ in range(4):  # a rival that has a better partner of its own is no rival
            offers = own[:, None] - np.maximum(_best_rivals(listed, offers), PAGE_EDGE_SCORE)[:, ::-1]
        settled = own - np.maximum(_best_rivals(listed, offers), PAGE_EDGE_SCORE).sum(1)
        leading = np.ma.masked_invalid(np.sort(scores, axis=1)[:, -16:-1])
        prominence = np.sort(
            (own[:, None] - leading.mean(1).filled(0)[listed]) / (leading.std(1).filled(0) + 5)[listed]
        )
        lines = self.lines - self.lines.mean(1, keepdims=True)
        lines /= np.linalg.norm(lines, axis=1, keepdims=True) + 1e-3
        rows = np.arange(lines.shape[1])
        across = (rows[-1] - rows - np.rint(slips.mean(1, keepdims=True)).astype(int)) % len(rows)
        ways = self.upright[:, :2] - self.upright[:, 2:]
        seams = self.sizes[pairs].sum(1, keepdims=True) - 2
        usual = np.divide(self.usual[a] + self.usual[b], seams, out=np.full((len(a), 2), np.nan), where=seams > 0)
        # Where many cut letters find no other half, strips are missing, and a fair match may be a neighbour but one.
        orphans = self.inked[~self.taken] & (scores.max(1) < ORPHAN_SCORE)
        shares = len(scores), *np.array([self.inked[~self.taken].sum(), orphans.sum()]) / (self.inked.sum() + 1)
        widths = self.widths_px[pairs] / self.edges.lengths_px[pairs // 2]
        return np.column_stack([
            leads, settled, prominence, np.sort(self.sizes[pairs]), widths.sum(1), widths.min(1),
            (lines[a] * np.take_along_axis(lines[b], across, 1)).sum(1),
            -(np.arcsinh(ways[a]) * np.arcsinh(ways[b])).sum(1),
            own / (np.abs(usual[:, 0]) + 10), self.features[:, _USUAL[1]] - usual[:, 1], np.tile(shares, (len(a), 1)),
        ])  # fmt: skip


def _best_rivals(ends: np.ndarray, offers: np.ndarray) -> np.ndarray:
    """(seams, 2): at each end of each seam, the best that any other seam offers there."""
    flat, values = ends.ravel(), offers.ravel()
    order = np.lexsort((-values, flat))
    first = np.searchsorted(flat[order], flat)
    rival = np.minimum(first + (order[first] == np.arange(len(flat))), len(flat) - 1)
    alone = (flat[order[rival]] != flat) | (order[rival] == np.arange(len(flat)))
    return np.where(alone, PAGE_EDGE_SCORE, values[order[rival]]).reshape(-1, 2)
