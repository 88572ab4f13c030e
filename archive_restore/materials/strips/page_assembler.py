"""Puts a batch of strips in order and cuts them into pages: score the seams, make the surest, and score again."""

from __future__ import annotations

import numpy as np

from archive_restore.assembly.found_joins import (
    FOUND,
    LEAST_REPORTED,
    LOOSE_QUOTA,
    contest,
    found_joins,
    worth_reporting,
)
from archive_restore.matching.banned_poses import BannedPoses
from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.join_scorer import JoinScorer, ScorerInput
from archive_restore.matching.outlines import Layout
from archive_restore.materials.strips.chains import Chains
from archive_restore.materials.strips.cut_edges import gather_edges, strip_of
from archive_restore.materials.strips.edge_matching import SeamCache, StripSeams, cut_samples, score_all_pairs
from archive_restore.materials.strips.page_features import add_page_features
from archive_restore.materials.strips.page_poses import pairs_in_layout, pose_seams, stand_upright
from archive_restore.materials.strips.strip_schema import by_name
from archive_restore.materials.strips.tour import on_best_tour
from archive_restore.models.descriptors import outline_of
from archive_restore.settings import AssemblySettings

SHORTLIST = 4  # seams measured in full for each free edge
OFF_TOUR_SHARE = 0.5  # of the lowest threshold: the most that a seam off the best tour keeps, so that it is not made
TEMPERATURE = 5.0  # neighbouring nodes repeat each other, so their sum overstates the odds


class PageAssembler:
    """The `Assembler` of strips. It changes `layout` in place."""

    def __init__(self, batch: FragmentBatch, layout: Layout, scorer: JoinScorer, settings: AssemblySettings) -> None:
        self.batch = batch
        self.layout = layout
        self.scorer = scorer
        self.settings = settings
        self.edges = gather_edges(batch.nodes, batch.details)
        self.banned_poses = BannedPoses(batch.constraints, self._outline_of)
        self.cache = SeamCache(self.edges)
        self.chains = Chains(self.edges)
        self.chains.link(self.cache.measure(pairs_in_layout(self.edges, layout)))
        self.scores = np.full((len(self.edges), len(self.edges)), -np.inf, np.float32)  # of each edge with each
        self.open_seams = self.cache.measure(np.empty((0, 2), int))
        self.probabilities = np.empty(0)  # of the open seams
        self.made = [np.empty(0, FOUND)]

    def add_candidates(self, candidates: np.ndarray) -> None:
        """Inside a batch every free edge is a candidate for every other, whatever the search has listed."""
        free = self.chains.free_edges()
        already_scored = np.isfinite(self.scores).any()
        if already_scored or not len(free):
            return
        forbidden = self.batch.forbids(strip_of(free)[:, None], strip_of(free))
        self.scores[np.ix_(free, free)] = np.where(forbidden, -np.inf, score_all_pairs(self.edges, free))
        self._score_open_seams()

    def add_poses(self, pairs: np.ndarray) -> None:
        """Two edges have one seam, and `add_candidates` has it."""

    def join(self, sure_only: bool) -> None:
        """Makes the seams of the best tour that reach the highest threshold that any seam does, until none does."""
        thresholds = self.settings.thresholds[:1] if sure_only else self.settings.thresholds
        while (threshold := highest_reached(thresholds, self.probabilities)) is not None:
            off_tour = ~on_best_tour(self.open_seams.pairs, self.probabilities, self.chains.far_ends, threshold)
            self.probabilities[off_tour] = np.minimum(self.probabilities[off_tour], OFF_TOUR_SHARE * thresholds[-1])
            rows = np.flatnonzero(self.probabilities >= threshold)
            if len(rows):
                self._make(self.open_seams.take(rows), self.probabilities[rows])
                self._score_open_seams()

    def snap(self, a: int, b: int, rotation: complex, translation: complex) -> np.ndarray:
        """The posed seam nearest to a pose of strip `b` in `a`'s frame."""
        facing = self.edges.facing(a, b, (rotation, translation))
        return pose_seams(self.edges, self.cache.measure(np.array([facing])))

    def joins(self, least: float = LEAST_REPORTED) -> np.ndarray:
        """Of `FOUND`: the joins made, then the open seams."""
        posed = pose_seams(self.edges, self.open_seams)
        quotas = np.full(len(self.batch.nodes), LOOSE_QUOTA)
        rows = worth_reporting(posed, self.probabilities, least, quotas)
        reasons = self.scorer.reasons(self.open_seams.features[rows])
        return np.concatenate([*self.made, found_joins(posed[rows], self.probabilities[rows], reasons=reasons)])

    def finish(self) -> None:
        """Stands each page upright, and marks the nodes of the edges that are taken."""
        stand_upright(self.edges, self.chains, self.layout)
        nodes_per_edge = self.batch.counts.repeat(2) // 2
        self.layout.free[:] = ~self.chains.taken.repeat(nodes_per_edge)

    def _outline_of(self, strip: int) -> np.ndarray:
        points, _ = outline_of(self.batch.nodes[strip])
        return points.astype(complex)

    def _go_against_verdicts(self, seams: StripSeams) -> np.ndarray:
        """Whether each would bring about a banned pose, or lay a strip on a blank one that is locked there."""
        obstacles = self.batch.obstacles
        if not len(self.banned_poses.bans) and obstacles is None:
            return np.zeros(len(seams.pairs), bool)
        posed = pose_seams(self.edges, seams)
        is_banned = self.banned_poses.rule_out(self.layout, posed)
        return is_banned if obstacles is None else is_banned | obstacles(self.layout, posed)

    def _shortlisted(self) -> tuple[StripSeams, np.ndarray]:
        """The best seams of the free edges, and the scores of all their pairs. A banned seam makes way for the next."""
        free = self.chains.free_edges()
        chain_of = self.layout.assembly_of[strip_of(free)]
        while True:
            free_scores = self.scores[np.ix_(free, free)]
            free_scores[chain_of[:, None] == chain_of] = -np.inf
            seams = self.cache.measure(free[shortlist(free_scores)])
            a, b = seams.pairs[self._go_against_verdicts(seams)].T
            if not len(a):
                return seams, free_scores
            self.scores[a, b] = self.scores[b, a] = -np.inf

    def _score_open_seams(self) -> None:
        """Shortlists the free edges afresh, since each join has taken rivals away, and scores those seams."""
        seams, free_scores = self._shortlisted()
        self.open_seams = seams
        if not len(seams.pairs):
            self.probabilities = np.empty(0)
            return
        add_page_features(seams, self.edges, self.chains, free_scores)
        posed = pose_seams(self.edges, seams)
        scored = ScorerInput(posed, seams.features, lambda rows: cut_samples(self.edges, seams.take(rows)))
        self.probabilities = self.scorer(scored, np.arange(len(posed)))
        self.cache.keep_network_logits(seams)

    def _make(self, seams: StripSeams, probabilities: np.ndarray) -> None:
        posed = pose_seams(self.edges, seams)
        reasons = self.scorer.reasons(seams.features)
        self.made.append(found_joins(posed, probabilities, used=True, reasons=reasons, **self._contest(seams)))
        self._merge(seams, posed)

    def _merge(self, seams: StripSeams, posed: np.ndarray) -> None:
        for seam in posed:
            self.layout.lay_against(int(seam["a"]), int(seam["b"]), (seam["rotation"], seam["translation"]))
        self.chains.link(seams)

    def _contest(self, seams: StripSeams) -> dict[str, np.ndarray]:
        """Each seam against every other partner of its two edges, with the strip on the page's left first."""
        upright_odds = self.chains.ways_up()[seams.pairs, 0]
        left_is_first = upright_odds[:, :1] >= upright_odds[:, 1:]
        pairs = np.where(left_is_first, seams.pairs, seams.pairs[:, ::-1])
        rivals = self.scores[pairs]  # (seams, 2, edges)
        partners = pairs[:, ::-1, None]
        np.put_along_axis(rivals, partners, -np.inf, axis=2)
        return contest(by_name(seams.features)["rigid_score"], rivals, TEMPERATURE)


def highest_reached(thresholds: tuple[float, ...], probabilities: np.ndarray) -> float | None:
    """The first of the falling `thresholds` that any of the probabilities reaches."""
    return next((threshold for threshold in thresholds if (probabilities >= threshold).any()), None)


def shortlist(scores: np.ndarray) -> np.ndarray:
    """(seams, 2): each edge with its best few partners, every pair once and in order. -inf rules a pair out."""
    partners = np.argsort(-scores, axis=1, kind="stable")[:, :SHORTLIST]
    edges = np.arange(len(scores)).repeat(partners.shape[1])
    allowed = np.isfinite(scores[edges, partners.ravel()])
    pairs = np.stack([edges, partners.ravel()], axis=1)[allowed]
    return np.unique(np.sort(pairs, axis=1), axis=0)
