"""Best-first assembly of one cluster: weigh every seam, make the surest joins, refine, and weigh again."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from archive_restore.assembly.borders import BORDER_PROBABILITY, between_whole_sheets, may_be_borders
from archive_restore.assembly.found_joins import (
    FOUND,
    LEAST_REPORTED,
    LOOSE_QUOTA,
    FragmentBatch,
    contest,
    found_joins,
    worth_reporting,
)
from archive_restore.assembly.refinement import close_seams, refine_poses
from archive_restore.geometry.poses import IDENTITY, Pose
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.constraints import pair_keys
from archive_restore.matching.feature_schema import COLUMN, PROPERTIES
from archive_restore.matching.fitting import SEED, match_pairs
from archive_restore.matching.groups import Seams, fit_groups, keep_seams, rival_scores, rivalry, seed_pose, weigh_seams
from archive_restore.matching.join_scorer import Evidence, JoinScorer
from archive_restore.matching.outlines import Layout, assembly_pose, gather_outlines, pair_pose
from archive_restore.matching.reverse_sides import anchors, mirrored_pose
from archive_restore.matching.seam_windows import cut_windows
from archive_restore.materials.fresco.funkhouser_features import match_properties
from archive_restore.materials.fresco.profiles import gather_profiles
from archive_restore.materials.fresco.ribbon_matcher import propose_by_shape
from archive_restore.settings import AssemblySettings

SHORTEST_JOIN_NODES = 3
ERODED_WEAR_PX, ERODED_GAP_SPREAD_PX = 1.5, 1.5  # what a fresco piece is taken to have lost, until seams tell
FEW_PIECES, SMALL_ASSEMBLY = 60, 4
HOPELESS_SHARE = 1.4
SNAP_PX = 12.0  # a reviewer's pose is refitted only if that moves the seam less than this
_RIBBON_ERROR = list(PROPERTIES).index("ribbon_matcher_error")
_CONTEXT = [COLUMN["rival_share"], COLUMN["best_rival_share"], COLUMN["lead"], COLUMN["lone_share"]]


class _Fit(NamedTuple):
    onto: int
    moving: np.ndarray
    pose: Pose
    gap_px: float
    pairs: np.ndarray
    seam: np.ndarray
    score: float


class OutlineAssembler:
    """Changes `layout` in place, and keeps the joins that it makes and the seams that are still open."""

    def __init__(self, batch: FragmentBatch, layout: Layout, scorer: JoinScorer, settings: AssemblySettings) -> None:
        self.batch, self.layout, self.scorer, self.settings = batch, layout, scorer, settings
        eroded, self.profiles = batch.material == "fresco", None
        self.outlines = outlines = gather_outlines(
            batch.nodes, batch.reverse_sides, batch.mirrors, eroded * ERODED_GAP_SPREAD_PX
        )
        if eroded:
            contours = np.split(outlines.points, POINTS_PER_NODE * outlines.starts[1:-1])
            self.profiles = gather_profiles(contours, batch.details, batch.mm_per_px)
        self.made, self.searched_by_shape = [np.empty(0, FOUND)], False
        self.seams, self.probabilities = self._weigh(np.empty(0, SEED)), np.empty(0)
        self.rivals = np.empty((0, 2))
        self.two_sided = bool((outlines.reverse_sides >= 0).any())
        self._gather_backs()
        self._settle(np.flatnonzero(self._sizes() > 1), refine=False)

    def consider(self, candidates: np.ndarray) -> None:
        """A second time, plain fresco pieces that are still alone are also tried by shape."""
        assembly_of = self.layout.assembly_of
        apart = candidates[assembly_of[candidates["a"]] != assembly_of[candidates["b"]]]
        seeds = self._match(np.stack([apart["a"], apart["b"]], axis=1), votes=apart["votes"])
        if self.profiles and self.settings.ribbon_matcher and self.searched_by_shape:
            by_shape = self._match(*propose_by_shape(self.profiles, np.flatnonzero(self._sizes() == 1)))
            seeds = np.concatenate([seeds, by_shape], dtype=SEED)
        self.searched_by_shape = True
        rivals = np.isin(self._assembly_pairs(self.seams.seeds), self._assembly_pairs(seeds))
        self._update(rivals, seeds)

    def join(self, sure_only: bool) -> None:
        while len(rows := self._next_joins(sure_only)):
            sizes = self._sizes()
            self._merge_all(rows)
            self._settle(changed := np.flatnonzero(self._sizes() > sizes), self.settings.joint_refinement)
            self._update(np.isin(self.seams.seeds["a"], changed) | np.isin(self.seams.seeds["b"], changed))

    def snap(self, a: int, b: int, rotation: complex, translation: complex) -> np.ndarray:
        if np.isnan(rotation):
            return np.sort(self._match(np.array([[a, b]])), order="score")[-1:]
        outlines, layout, seeds = self.outlines, self.layout, np.zeros(1, SEED)
        own, other = (outlines.points[slice(*POINTS_PER_NODE * outlines.starts[f : f + 2])] for f in (b, a))
        place = own[np.abs(rotation * own[:, None] + translation - other[::4]).min(1).argmin()]
        start = assembly_pose(layout, a, b, (rotation, translation))
        fitted, *_, score = fit_groups(outlines, layout, np.array([a]), np.array([b]), start, False)
        pose = pair_pose(layout, a, b, fitted)
        close = score > 0 and abs((pose[0] - rotation) * place + pose[1] - translation) < SNAP_PX
        seeds[0] = a, b, *(pose if close else (rotation, translation)), place, score * close, 0
        return seeds

    def lock(self, seeds: np.ndarray) -> None:
        if self._merge(seeds[0], found_joins(seeds, 1, used=True, locked=True)):
            self._settle(self.layout.members(seeds["a"][0]), refine=False)

    def joins(self, least: float = LEAST_REPORTED) -> np.ndarray:
        """Of `FOUND`: the joins made, then the open seams."""
        quotas = np.where(self._sizes() <= SMALL_ASSEMBLY, LOOSE_QUOTA, 1)
        rows = worth_reporting(self.seams.seeds, self.probabilities, least, quotas)
        found = np.concatenate([*self.made, self._found(rows)])
        if self.profiles:
            found["ribbon_error"] = match_properties(self.profiles, found)[:, _RIBBON_ERROR]
        return found

    def finish(self) -> None:
        """The layout is always up to date."""

    def _found(self, rows: np.ndarray, used: bool = False) -> np.ndarray:
        features = self.seams.features[rows]
        seeds = self.seams.seeds[rows]
        found = found_joins(
            seeds, self.probabilities[rows], used=used, **contest(seeds["score"], self.rivals[rows, :, None], 2)
        )
        found["reasons"] = self.scorer.reasons(features)
        return found

    def _match(self, pairs: np.ndarray, nodes: np.ndarray | None = None, votes: np.ndarray | int = 0) -> np.ndarray:
        """The best way for each pair. An eroded seam is often outscored by a false one until a second seam bears it
        out, so those keep every way, once there is an assembly to try them against or the pieces are few."""
        nodes, eroded = np.full(pairs.shape, -1) if nodes is None else nodes, self.profiles is not None
        hypotheses = self.settings.hypotheses * (1 + eroded)
        seeds = match_pairs(self.outlines, self.layout, pairs.astype(np.int64), nodes, hypotheses)
        seeds["votes"] = np.reshape(votes, (-1, 1))
        every_way = eroded & ((self._sizes()[pairs].max(1, initial=0) > 1) | (self.batch.population < FEW_PIECES))
        kept = every_way[:, None] | (np.arange(hypotheses) == seeds["score"].argmax(1)[:, None])
        return seeds[kept & (seeds["score"] > 0)]

    def _settle(self, changed: np.ndarray, refine: bool) -> None:
        """After `changed`, which are whole assemblies, have grown."""
        if refine and len(changed):
            refine_poses(self.outlines, self.layout, changed)
        close_seams(self.outlines, self.layout, changed)
        if self.profiles:  # the pieces of one find have lost about as much as each other
            sizes, wear_px = self._sizes(), self.layout.wear_px
            wear_px[sizes == 1] = np.median(np.r_[wear_px[sizes > 2], [ERODED_WEAR_PX] * 5])

    def _assembly_pairs(self, seeds: np.ndarray) -> np.ndarray:
        return pair_keys(self.layout.assembly_of[seeds["a"]], self.layout.assembly_of[seeds["b"]])

    def _weigh(self, seeds: np.ndarray) -> Seams:
        seeds = seeds[self.layout.assembly_of[seeds["a"]] != self.layout.assembly_of[seeds["b"]]]
        seams = weigh_seams(self.outlines, self.layout, seeds, self.settings.group_matching, self.settings.overlap_veto)
        if len(self.batch.constraints):
            ruled_out = self.batch.forbids(*(np.searchsorted(self.outlines.starts, seams.nodes.T, "right") - 1))
            nodes = np.bincount(np.arange(len(seams.seeds)).repeat(seams.lengths), ruled_out, len(seams.seeds))
            seams = keep_seams(
                seams, (nodes < SHORTEST_JOIN_NODES) & ~self.batch.forbids(seams.seeds["a"], seams.seeds["b"])
            )
        if self.profiles:
            seams.features[:, COLUMN["population"]] = self.batch.population
        return seams

    def _update(self, stale: np.ndarray, *more_seeds: np.ndarray) -> None:
        """Weighs the stale seams again, with any new seeds, and judges whatever that has changed."""
        fresh = self._weigh(np.concatenate([self.seams.seeds[stale], *more_seeds], dtype=SEED))
        parts = zip(keep_seams(self.seams, ~stale), fresh, strict=True)
        self.seams = Seams(*(np.concatenate([old, new], dtype=old.dtype) for old, new in parts))
        self.probabilities = np.r_[self.probabilities[~stale], np.zeros(len(fresh.seeds))]
        if len(self.probabilities):
            # Where most fragments have found no partner, a fair match is more likely to be a stranger.
            self.rivals = rival_scores(self.seams, len(self.layout.free))
            context = np.insert(rivalry(self.seams.seeds["score"], self.rivals), 3, np.mean(self._sizes() == 1), axis=1)
            drift = np.abs(context - self.seams.features[:, _CONTEXT])[:, [0, 3]].max(1)
            rows = np.flatnonzero(~(drift < 0.1))
            self.seams.features[rows[:, None], _CONTEXT] = context[rows]
            if self.profiles:  # the properties cost more than all the rest, so a seam far behind its rivals waits
                due = rows[(context[rows, 1] < HOPELESS_SHARE) & np.isnan(self.seams.features[rows, -1])]
                self.seams.features[due, -len(PROPERTIES) :] = match_properties(self.profiles, self.seams.seeds[due])
            if len(rows):
                look = partial(cut_windows, self.outlines, self.seams)
                self.probabilities[rows] = self.scorer(Evidence(self.seams.seeds, self.seams.features, look), rows)

    def _next_joins(self, sure_only: bool) -> np.ndarray:
        """The seams that reach the highest threshold that any does. Those that may be borders come after all others."""
        straight, thresholds = may_be_borders(self.seams), self.settings.thresholds
        for threshold in thresholds[: 1 if sure_only else None]:
            if len(rows := np.flatnonzero(~straight & (self.probabilities >= threshold))):
                return rows
        if sure_only:
            return rows
        borders = straight & between_whole_sheets(self.outlines, self.layout, self.seams)
        self.probabilities[borders] = np.minimum(self.probabilities[borders], BORDER_PROBABILITY)
        reached = [threshold for threshold in thresholds if (self.probabilities >= threshold).any()]
        return np.flatnonzero(self.probabilities >= reached[0]) if reached else rows

    def _merge_all(self, rows: np.ndarray) -> None:
        """Makes these joins, best first."""
        assembly_of, seeds, sizes = self.layout.assembly_of, self.seams.seeds, self._sizes()
        rows = rows[np.lexsort((-seeds["score"][rows], -self.probabilities[rows]))]
        for row, found in zip(rows, self._found(rows, used=True)[:, None], strict=True):
            a, b = int(seeds["a"][row]), int(seeds["b"][row])
            if assembly_of[a] == assembly_of[b] or self._merge(seeds[row], found):
                continue
            if len(self.layout.members(a)) + len(self.layout.members(b)) == sizes[a] + sizes[b]:
                self.probabilities[row] = 0  # nothing has changed that weighing again would see

    def _sizes(self) -> np.ndarray:
        return np.bincount(self.layout.assembly_of)[self.layout.assembly_of]

    def _fit(self, a: int, b: int, pose: Pose, refit: bool) -> _Fit:
        fixed, moving = self.layout.members(a), self.layout.members(b)
        refitted, gap_px, pairs, contacts, _, score = fit_groups(
            self.outlines, self.layout, fixed, moving, pose, self.settings.overlap_veto
        )
        return _Fit(a, moving, refitted if refit else pose, gap_px, pairs, contacts[contacts["seam"]], score)

    def _merge(self, seed: np.void, found: np.ndarray) -> bool:
        """Joins two assemblies and their other sides, unless what they have gained since the weighing is in the way."""
        outlines, layout, ends = self.outlines, self.layout, [int(seed["a"]), int(seed["b"])]
        locked = bool(found["locked"][0])
        fits = [self._fit(ends[0], ends[1], seed_pose(layout, seed), self.settings.group_matching and not locked)]
        if self.settings.overlap_veto and not fits[0].score > (-np.inf if locked else 0.8 * seed["score"]):
            return False
        a, b = anchors(outlines, layout)[ends] if self.two_sided else (-1, -1)
        if min(a, b) >= 0:
            if layout.assembly_of[outlines.reverse_sides[a]] == layout.assembly_of[b]:
                return False
            # The backs follow the fronts exactly: where a side is missing, they may touch too little to be fitted.
            pose = mirrored_pose(outlines, layout, a, b, fits[0].pose)
            fits.append(self._fit(outlines.reverse_sides[a], outlines.reverse_sides[b], pose, refit=False))
            if fits[1].score == -np.inf:
                return False
        touching = {(ends[0], ends[1]): seed["place"]}
        for fit in fits:
            for pair in np.flatnonzero(np.bincount(fit.seam["pair"]) >= SHORTEST_JOIN_NODES):
                nodes = fit.seam["node"][fit.seam["pair"] == pair]
                touching[tuple(fit.pairs[pair].tolist())] = outlines.points[POINTS_PER_NODE * nodes[len(nodes) // 2]]
        a, b = np.array(list(touching)).T
        if len(self.batch.constraints) and self.batch.forbids(a, b).any():
            return False
        for fit in fits:
            lone = [f for f in (fit.onto, fit.moving[0]) if self.profiles and len(layout.members(f)) == 1]
            layout.wear_px[lone] += fit.gap_px / 2
            layout.move(fit.moving, fit.onto, fit.pose)
            layout.free[fit.seam["node"]] = layout.free[fit.seam["partner"]] = False
        found = found.repeat(len(a))
        found["a"], found["b"], found["place"], found["votes"] = a, b, list(touching.values()), found["votes"] / len(a)
        found["locked"][1:] = False
        found["rotation"], found["translation"] = pair_pose(layout, a, b, IDENTITY)
        self.made.append(found)
        return True

    def _gather_backs(self) -> None:
        """Brings together the other sides of each assembly, which can be apart after an ingest or a removal."""
        assembly_of, reverse_sides = self.layout.assembly_of, self.outlines.reverse_sides
        first: dict[int, int] = {}
        for f in np.flatnonzero(reverse_sides >= 0).tolist():
            anchor = first.setdefault(assembly_of[f], f)
            if len({assembly_of[f], assembly_of[reverse_sides[f]], assembly_of[reverse_sides[anchor]]}) == 3:
                self.layout.move(
                    self.layout.members(reverse_sides[f]),
                    reverse_sides[anchor],
                    mirrored_pose(self.outlines, self.layout, anchor, f, IDENTITY),
                )
