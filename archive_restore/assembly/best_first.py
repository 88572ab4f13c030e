"""Best-first assembly of outlines: score every seam, make the surest joins, refine, and score again."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from archive_restore.assembly.borders import BORDER_PROBABILITY, between_whole_sheets, may_be_borders
from archive_restore.assembly.closed_seams import close_seams
from archive_restore.assembly.drift import DriftedSeam, drifted_seams
from archive_restore.assembly.found_joins import FOUND, LEAST_REPORTED, LOOSE_QUOTA, worth_reporting
from archive_restore.assembly.merging import Merger
from archive_restore.assembly.open_seams import OpenSeams
from archive_restore.assembly.refinement import bend_together, refine_poses
from archive_restore.assembly.wear import WearPrior
from archive_restore.geometry.poses import IDENTITY
from archive_restore.matching.join_scorer import JoinScorer
from archive_restore.matching.outlines import pair_pose
from archive_restore.matching.reverse_sides import gather_backs
from archive_restore.matching.seam_matcher import SeamMatcher
from archive_restore.matching.seams import POSE_HYPOTHESIS, fragment_pairs, is_best_of_its_pair

SMALL_ASSEMBLY = 4  # the fragments of one no larger than this still count as lacking a place
HOPELESS = 0.0005  # between large assemblies, a seam this unlikely is not worth verifying again as they grow
SEED_PROBABILITY = 0.5  # a seam this likely is joined last, on trial. Vetting takes it back unless a loop grows from it
MOST_SEEDING_THRESHOLD = 0.7  # whoever sets the last threshold higher wants no such trials


def with_loop_seeds(thresholds: tuple[float, ...]) -> tuple[float, ...]:
    if SEED_PROBABILITY < thresholds[-1] <= MOST_SEEDING_THRESHOLD:
        return (*thresholds, SEED_PROBABILITY)
    return thresholds


def top_tier(probabilities: np.ndarray, thresholds: Sequence[float], eligible: np.ndarray | bool = True) -> np.ndarray:
    """The eligible rows that reach the highest threshold that any of them does. `thresholds` fall."""
    for threshold in thresholds:
        rows = np.flatnonzero(eligible & (probabilities >= threshold))
        if len(rows):
            return rows
    return np.empty(0, np.int64)


class OutlineAssembler:
    """An `Assembler` that chooses which seams to join, and when. It changes the matcher's layout in place."""

    def __init__(self, matcher: SeamMatcher, wear: WearPrior, scorer: JoinScorer) -> None:
        self.matcher = matcher
        self.wear = wear
        self.outlines = matcher.outlines
        self.layout = matcher.layout
        self.settings = matcher.settings
        bodies = matcher.batch.bodies
        self.bodies = np.arange(len(matcher.batch.nodes)) if bodies is None else bodies
        self.open = OpenSeams(matcher, scorer)
        self.merger = Merger(matcher, wear)
        self.proposed = np.empty(0, POSE_HYPOTHESIS)  # each as its pair alone would have it, vetoed or not
        self.runners_up = np.empty(0, POSE_HYPOTHESIS)  # a pair's other hypotheses, which wait for `_look_further`
        self.made = [np.empty(0, FOUND)]
        gather_backs(self.outlines, self.layout)
        self._close(np.flatnonzero(self.layout.assembly_sizes() > 1))

    def add_candidates(self, candidates: np.ndarray) -> None:
        """Two large assemblies that belong together have many candidates, so they need only the leading ones."""
        is_leading = candidates["rank"] < self.settings.leading_candidates
        hypotheses = self.matcher.propose(candidates[is_leading | self._lack_a_place(candidates)])
        is_best = is_best_of_its_pair(hypotheses)
        self.proposed = np.concatenate([self.proposed, hypotheses[is_best]], dtype=POSE_HYPOTHESIS)
        self.runners_up = np.concatenate([self.runners_up, hypotheses[~is_best]], dtype=POSE_HYPOTHESIS)
        self.open.add(hypotheses[is_best])

    def add_poses(self, pairs: np.ndarray) -> None:
        snapped = [self.snap(*posed) for posed in pairs[["a", "b", "rotation", "translation"]].tolist()]
        if snapped:
            self.open.add(np.concatenate(snapped, dtype=POSE_HYPOTHESIS))

    def join(self, sure_only: bool) -> None:
        while True:
            if not sure_only and not len(self._next_joins(sure_only=True)):
                self._look_further()
            rows = self._next_joins(sure_only)
            if len(rows):
                self._make(rows)
            elif sure_only or not self._join_drifted_parts():
                return

    def snap(self, a: int, b: int, rotation: complex, translation: complex) -> np.ndarray:
        return self.matcher.snap(a, b, (rotation, translation))

    def joins(self, least: float = LEAST_REPORTED) -> np.ndarray:
        quotas = np.where(self.layout.assembly_sizes() <= SMALL_ASSEMBLY, LOOSE_QUOTA, 1)
        rows = worth_reporting(self.open.seams.hypotheses, self.open.probabilities, least, quotas)
        joins = np.concatenate([*self.made, self.open.as_joins(rows)])
        self.matcher.annotate(joins)
        return joins

    def finish(self) -> None:
        """The layout is always up to date."""

    def _lack_a_place(self, pairs: np.ndarray) -> np.ndarray:
        """Whether either fragment of each row is alone, or in a small assembly."""
        return (self.layout.assembly_sizes()[fragment_pairs(pairs)] <= SMALL_ASSEMBLY).any(1)

    def _look_further(self) -> None:
        """Spends more on what the sure joins have left. A worn seam is often outscored, until a loop bears it out."""
        wanted = self.runners_up[self._lack_a_place(self.runners_up)]
        self.runners_up = self.runners_up[:0]
        if len(wanted):
            self.open.add(wanted)
        if self.settings.loops:
            self.open.look_for_loops()

    def _next_joins(self, sure_only: bool) -> np.ndarray:
        """The rows of the open seams to join next. Those that may be borders come after all others."""
        seams = self.open.seams
        probabilities = self.open.probabilities
        thresholds = self.settings.thresholds[:1] if sure_only else with_loop_seeds(self.settings.thresholds)
        waiting = may_be_borders(seams)
        outright = self.open.are_outright()
        rows = top_tier(probabilities, thresholds, eligible=outright & ~waiting)
        if len(rows) or sure_only:
            return rows
        borders = waiting & between_whole_sheets(self.outlines, self.layout, seams)
        self.open.limit(borders, BORDER_PROBABILITY)
        return top_tier(probabilities, thresholds, eligible=outright)

    def _make(self, rows: np.ndarray) -> None:
        """Joins by these open seams, refines what has grown, and verifies its seams again."""
        sizes_before = self.layout.assembly_sizes()
        self._merge_best_first(rows)
        grown = np.flatnonzero(self.layout.assembly_sizes() > sizes_before)
        if self.settings.joint_refinement and len(grown):
            refine_poses(self.outlines, self.layout, grown, self.wear.pull_to_zero, self.bodies)
        self._close(grown)
        self.open.forget((self.open.stated < HOPELESS) & ~self._lack_a_place(self.open.seams.hypotheses))
        self.open.refresh(grown)

    def _join_drifted_parts(self) -> bool:
        """Returns whether it joined two. Bending them to fit is a kind of joint refinement."""
        seams = drifted_seams(self.matcher, self.proposed) if self.settings.joint_refinement else ()
        return any(self._bend_and_join(seam) for seam in seams)

    def _bend_and_join(self, seam: DriftedSeam) -> bool:
        """Once the two are bent to fit, their seam must pass like any other. If it does not, they are put back."""
        layout = self.layout
        a, b = seam.hypotheses[["a", "b"]][0].tolist()
        both = np.union1d(layout.members(a), layout.members(b))
        unbent = deepcopy(layout)
        layout.move(layout.members(b), b, seam.pose)  # into the frame of a, and still an assembly of its own
        bend_together(self.outlines, layout, both, self.wear.pull_to_zero, self.bodies, seam.ties)

        as_bent = seam.hypotheses.copy()
        as_bent["rotation"], as_bent["translation"] = pair_pose(layout, as_bent["a"], as_bent["b"], IDENTITY)
        self.open.add(as_bent)
        between_them = self.open.between_assemblies_of(as_bent)
        self._make(top_tier(self.open.probabilities, self.settings.thresholds, eligible=between_them))
        if layout.assembly_of[a] == layout.assembly_of[b]:
            return True
        for column, before in zip(layout, unbent, strict=True):
            column[:] = before
        self.open.refresh(both)
        return False

    def _merge_best_first(self, rows: np.ndarray) -> None:
        layout = self.layout
        hypotheses = self.open.seams.hypotheses
        sizes_before = layout.assembly_sizes()
        rows = rows[np.lexsort((-hypotheses["score"][rows], -self.open.probabilities[rows]))]
        for row, join in zip(rows, self.open.as_joins(rows, used=True), strict=True):
            a = int(join["a"])
            b = int(join["b"])
            if layout.assembly_of[a] == layout.assembly_of[b] or self._merge(hypotheses[row], join):
                continue
            neither_has_grown = len(layout.members(a)) + len(layout.members(b)) == sizes_before[a] + sizes_before[b]
            if neither_has_grown:  # so it will not be verified again, and would be tried for ever
                self.open.limit(row, 0)

    def _merge(self, hypothesis: np.void, join: np.void) -> bool:
        joins = self.merger.merge(hypothesis, join)
        if joins is None:
            return False
        self.made.append(joins)
        return True

    def _close(self, grown: np.ndarray) -> None:
        """Takes stock after these fragments' assemblies have grown."""
        close_seams(self.outlines, self.layout, grown)
        self.wear.predict_lone_fragments(self.layout)
