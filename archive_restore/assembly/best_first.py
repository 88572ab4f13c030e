"""Best-first assembly of one cluster: weigh every seam, make the surest joins, refine, and weigh again."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from archive_restore.assembly.borders import BORDER_PROBABILITY, between_whole_sheets, may_be_borders
from archive_restore.assembly.refinement import close_seams, refine_poses
from archive_restore.geometry.poses import IDENTITY, Pose, compose
from archive_restore.matching.evidence import COLUMN
from archive_restore.matching.fitting import SEED, match_pairs
from archive_restore.matching.groups import Seams, assembly_pose, fit_groups, keep_seams, rivalry, weigh_seams
from archive_restore.matching.outlines import Layout, Outlines
from archive_restore.matching.sides import anchors, mirrored_pose
from archive_restore.settings import AssemblySettings

Judge = Callable[[Outlines, Seams, np.ndarray], np.ndarray]
JOIN = np.dtype([("a", "i8"), ("b", "i8"), ("probability", "f4"), ("used", "?")])
SHORTEST_JOIN_NODES = 3
LEAST_REPORTED = 0.01
_CONTEXT = [COLUMN["rival_share"], COLUMN["best_rival_share"], COLUMN["lead"], COLUMN["lone_share"]]


class _Fit(NamedTuple):
    onto: int
    moving: np.ndarray
    pose: Pose
    pairs: np.ndarray
    seam: np.ndarray
    score: float


class Assembler:
    """Changes `layout` in place, and keeps the joins that it makes and the seams that are still open."""

    def __init__(self, outlines: Outlines, layout: Layout, judge: Judge, settings: AssemblySettings) -> None:
        self.outlines, self.layout, self.judge, self.settings = outlines, layout, judge, settings
        self.made: list[tuple[int, int, float, bool]] = []
        self.seams, self.probabilities = self._weigh(np.empty(0, SEED)), np.empty(0)
        self.two_sided = bool((outlines.twins >= 0).any())
        self._gather_backs()
        close_seams(outlines, layout, np.flatnonzero(self._sizes() > 1))

    def consider(self, candidates: np.ndarray) -> None:
        """Poses these candidates, and adds their seams to the open ones."""
        owners = self.layout.owners
        apart = candidates[owners[candidates["a"]] != owners[candidates["b"]]]
        pairs = np.stack([apart["a"], apart["b"]], axis=1).astype(np.int64)
        seeds = match_pairs(self.outlines, self.layout, pairs, apart["votes"].astype(float), self.settings.hypotheses)
        rivals = np.isin(self._assembly_pairs(self.seams.seeds), self._assembly_pairs(seeds))
        self._update(rivals, seeds)

    def join(self, sure_only: bool) -> None:
        """Joins until no seam is likely enough."""
        while len(rows := self._next_joins(sure_only)):
            sizes = self._sizes()
            self._merge_all(rows)
            changed = np.flatnonzero(self._sizes() > sizes)
            if self.settings.joint_refinement and len(changed):
                refine_poses(self.outlines, self.layout, changed)
            close_seams(self.outlines, self.layout, changed)
            self._update(np.isin(self.seams.seeds["a"], changed) | np.isin(self.seams.seeds["b"], changed))

    def joins(self) -> np.ndarray:
        """Of `JOIN`: the joins made, then the open seams that are likely at all, or their fragment's best."""
        order = np.argsort(-self.probabilities, kind="stable")
        seeds, probabilities = self.seams.seeds[order], self.probabilities[order]
        reported = probabilities >= LEAST_REPORTED
        reported[np.unique(np.stack([seeds["a"], seeds["b"]], axis=1), return_index=True)[1] // 2] = True
        open_seams = zip(seeds["a"][reported], seeds["b"][reported], probabilities[reported], strict=True)
        return np.array(self.made + [(a, b, probability, False) for a, b, probability in open_seams], JOIN)

    def _assembly_pairs(self, seeds: np.ndarray) -> np.ndarray:
        a, b = self.layout.owners[seeds["a"]], self.layout.owners[seeds["b"]]
        return np.minimum(a, b) * len(self.layout.owners) + np.maximum(a, b)

    def _weigh(self, seeds: np.ndarray) -> Seams:
        seeds = seeds[self.layout.owners[seeds["a"]] != self.layout.owners[seeds["b"]]]
        return weigh_seams(self.outlines, self.layout, seeds, self.settings.group_matching, self.settings.overlap_veto)

    def _update(self, stale: np.ndarray, *more_seeds: np.ndarray) -> None:
        """Weighs the stale seams again, with any new seeds, and judges whatever that has changed."""
        fresh = self._weigh(np.concatenate([self.seams.seeds[stale], *more_seeds], dtype=SEED))
        parts = zip(keep_seams(self.seams, ~stale), fresh, strict=True)
        self.seams = Seams(*(np.concatenate([old, new], dtype=old.dtype) for old, new in parts))
        self.probabilities = np.r_[self.probabilities[~stale], np.zeros(len(fresh.seeds))]
        if len(self.probabilities):
            # Where most fragments have found no partner, a fair match is more likely to be a stranger.
            context = np.insert(rivalry(self.seams, len(self.layout.free)), 3, np.mean(self._sizes() == 1), axis=1)
            drift = np.abs(context - self.seams.features[:, _CONTEXT])[:, [0, 3]].max(1)
            rows = np.flatnonzero(~(drift < 0.1))
            self.seams.features[rows[:, None], _CONTEXT] = context[rows]
            if len(rows):
                self.probabilities[rows] = self.judge(self.outlines, self.seams, rows)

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
        owners, seeds, sizes = self.layout.owners, self.seams.seeds, self._sizes()
        for row in rows[np.lexsort((-seeds["score"][rows], -self.probabilities[rows]))]:
            a, b = int(seeds["a"][row]), int(seeds["b"][row])
            if owners[a] == owners[b] or self._merge(seeds[row], float(self.probabilities[row])):
                continue
            if len(self._members(a)) + len(self._members(b)) == sizes[a] + sizes[b]:
                self.probabilities[row] = 0  # nothing has changed that weighing again would see

    def _sizes(self) -> np.ndarray:
        return np.bincount(self.layout.owners)[self.layout.owners]

    def _members(self, fragment: int) -> np.ndarray:
        return np.flatnonzero(self.layout.owners == self.layout.owners[fragment])

    def _fit(self, a: int, b: int, pose: Pose, refit: bool) -> _Fit:
        fixed, moving = self._members(a), self._members(b)
        refitted, pairs, contacts, _, score = fit_groups(
            self.outlines, self.layout, fixed, moving, pose, self.settings.overlap_veto
        )
        return _Fit(a, moving, refitted if refit else pose, pairs, contacts[contacts["seam"]], score)

    def _merge(self, seed: np.void, probability: float) -> bool:
        """Joins two assemblies and their other sides, unless what they have gained since the weighing is in the way."""
        outlines, layout, ends = self.outlines, self.layout, [int(seed["a"]), int(seed["b"])]
        fits = [self._fit(ends[0], ends[1], assembly_pose(layout, seed), self.settings.group_matching)]
        if self.settings.overlap_veto and fits[0].score < 0.8 * seed["score"]:
            return False
        a, b = anchors(outlines, layout)[ends] if self.two_sided else (-1, -1)
        if min(a, b) >= 0:
            if layout.owners[outlines.twins[a]] == layout.owners[b]:
                return False
            # The backs follow the fronts exactly: where a side is missing, they may touch too little to be fitted.
            pose = mirrored_pose(outlines, layout, a, b, fits[0].pose)
            fits.append(self._fit(outlines.twins[a], outlines.twins[b], pose, refit=False))
            if fits[1].score == -np.inf:
                return False
        touching = {(ends[0], ends[1])}
        for fit in fits:
            self._move(fit.moving, fit.onto, fit.pose)
            layout.free[fit.seam["node"]] = layout.free[fit.seam["partner"]] = False
            touching.update(
                map(
                    tuple,
                    fit.pairs[np.bincount(fit.seam["pair"], minlength=len(fit.pairs)) >= SHORTEST_JOIN_NODES].tolist(),
                )
            )
        self.made += [(a, b, probability, True) for a, b in sorted(touching)]
        return True

    def _move(self, moving: np.ndarray, onto: int, pose: Pose) -> None:
        layout = self.layout
        layout.turns[moving], layout.shifts[moving] = compose(pose, (layout.turns[moving], layout.shifts[moving]))
        layout.owners[moving] = layout.owners[onto]

    def _gather_backs(self) -> None:
        """Brings together the other sides of each assembly, which can be apart after an ingest or a removal."""
        owners, twins = self.layout.owners, self.outlines.twins
        first: dict[int, int] = {}
        for f in np.flatnonzero(twins >= 0).tolist():
            anchor = first.setdefault(owners[f], f)
            if len({owners[f], owners[twins[f]], owners[twins[anchor]]}) == 3:
                self._move(
                    self._members(twins[f]),
                    twins[anchor],
                    mirrored_pose(self.outlines, self.layout, anchor, f, IDENTITY),
                )


def assemble(
    outlines: Outlines, layout: Layout, candidates: np.ndarray, judge: Judge,
    settings: AssemblySettings, sure_only: bool,
) -> np.ndarray:  # fmt: skip
    """Assembles a cluster in place and returns its joins.

    The leading candidates go first: their sure joins settle most of the others before those cost anything.
    """
    assembler = Assembler(outlines, layout, judge, settings)
    assembler.consider(candidates[candidates["rank"] < settings.leading_candidates])
    assembler.join(sure_only=True)
    assembler.consider(candidates[candidates["rank"] >= settings.leading_candidates])
    assembler.join(sure_only)
    return assembler.joins()
