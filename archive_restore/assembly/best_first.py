"""Best-first assembly of one cluster: weigh every seam, make the surest joins, refine, and weigh again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from archive_restore.assembly.refinement import close_seams, refine_poses
from archive_restore.geometry.poses import compose
from archive_restore.matching.evidence import COLUMN
from archive_restore.matching.fitting import SEED, match_pairs
from archive_restore.matching.groups import Seams, assembly_pose, fit_groups, keep_seams, rivalry, weigh_seams
from archive_restore.matching.outlines import Layout, Outlines
from archive_restore.settings import AssemblySettings

Judge = Callable[[Outlines, Seams, np.ndarray], np.ndarray]
JOIN = np.dtype([("a", "i8"), ("b", "i8"), ("probability", "f4"), ("used", "?")])
SHORTEST_JOIN_NODES = 3
LEAST_REPORTED = 0.01
_RIVALRY = [COLUMN["rival_share"], COLUMN["best_rival_share"], COLUMN["lead"]]


class Assembler:
    """Changes `layout` in place, and keeps the joins that it makes and the seams that are still open."""

    def __init__(self, outlines: Outlines, layout: Layout, judge: Judge, settings: AssemblySettings) -> None:
        self.outlines, self.layout, self.judge, self.settings = outlines, layout, judge, settings
        self.made: list[tuple[int, int, float, bool]] = []
        self.seams, self.probabilities = self._weigh(np.empty(0, SEED)), np.empty(0)
        close_seams(outlines, layout, np.flatnonzero(np.bincount(layout.owners)[layout.owners] > 1))

    def consider(self, candidates: np.ndarray) -> None:
        """Poses these pairs of fragments, (pairs, 2), and adds their seams to the open ones."""
        owners = self.layout.owners
        apart = np.ascontiguousarray(candidates[owners[candidates[:, 0]] != owners[candidates[:, 1]]], np.int64)
        seeds = match_pairs(self.outlines, self.layout, apart, self.settings.hypotheses)
        rivals = np.isin(self._assembly_pairs(self.seams.seeds), self._assembly_pairs(seeds))
        self._update(rivals, seeds)

    def join(self, thresholds: Sequence[float]) -> None:
        """Joins until no seam reaches the last threshold, going down to the next only when none reaches the one before."""
        while len(self.probabilities) and (reached := [t for t in thresholds if self.probabilities.max() >= t]):
            changed = self._merge_all(reached[0])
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
            rivals = rivalry(self.seams, len(self.layout.free))
            rows = np.flatnonzero(~(np.abs(rivals[:, 0] - self.seams.features[:, _RIVALRY[0]]) < 0.1))
            self.seams.features[rows[:, None], _RIVALRY] = rivals[rows]
            if len(rows):
                self.probabilities[rows] = self.judge(self.outlines, self.seams, rows)

    def _merge_all(self, threshold: float) -> np.ndarray:
        """Makes the joins that reach `threshold`, best first, and returns the fragments of the assemblies that grew."""
        layout, seeds = self.layout, self.seams.seeds
        before, grown = layout.owners.copy(), set()
        order = np.lexsort((-seeds["score"], -self.probabilities))
        for row in order[self.probabilities[order] >= threshold]:
            seed = seeds[row]
            a, b = layout.owners[seed["a"]], layout.owners[seed["b"]]
            if a == b:
                continue
            fixed, moving = np.flatnonzero(layout.owners == a), np.flatnonzero(layout.owners == b)
            if self._merge(seed, fixed, moving, self.probabilities[row]):
                grown.add(a)
            elif (before[np.r_[fixed, moving]] == before[np.repeat([a, b], [len(fixed), len(moving)])]).all():
                self.probabilities[row] = 0  # nothing else will make it fit, so it must not come up again
        return np.flatnonzero(np.isin(layout.owners, list(grown)))

    def _merge(self, seed: np.void, fixed: np.ndarray, moving: np.ndarray, probability: float) -> bool:
        """Joins two assemblies, unless what either has gained since the seam was weighed now stands in the way."""
        layout, pose = self.layout, assembly_pose(self.layout, seed)
        refitted, pairs, contacts, _, score = fit_groups(self.outlines, layout, fixed, moving, pose, self.settings.overlap_veto)
        if score < (0.8 * seed["score"] if self.settings.overlap_veto else -np.inf):
            return False
        pose = refitted if self.settings.group_matching else pose
        layout.turns[moving], layout.shifts[moving] = compose(pose, (layout.turns[moving], layout.shifts[moving]))
        layout.owners[moving] = layout.owners[fixed[0]]
        seam = contacts[contacts["seam"]]
        layout.free[seam["node"]] = layout.free[seam["partner"]] = False
        lengths = np.bincount(seam["pair"], minlength=len(pairs))
        touching = {(a, b) for a, b in pairs[lengths >= SHORTEST_JOIN_NODES].tolist()} | {(int(seed["a"]), int(seed["b"]))}
        self.made += [(a, b, probability, True) for a, b in sorted(touching)]
        return True


def assemble(
    outlines: Outlines, layout: Layout, candidates: np.ndarray, ranks: np.ndarray, judge: Judge,
    settings: AssemblySettings, sure_only: bool,
) -> np.ndarray:  # fmt: skip
    """Assembles a cluster in place and returns its joins. `ranks` says where each candidate stood in its Top-K.

    The leading candidates go first: their sure joins settle most of the others before those cost anything.
    """
    assembler = Assembler(outlines, layout, judge, settings)
    assembler.consider(candidates[ranks < settings.leading_candidates])
    assembler.join(settings.thresholds[:1])
    assembler.consider(candidates[ranks >= settings.leading_candidates])
    assembler.join(settings.thresholds[:1] if sure_only else settings.thresholds)
    return assembler.joins()
