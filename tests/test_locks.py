"""Locks are made on real archives, in this process, and then left to the assemblers."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from support import PHOTOS, restore

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.matching.constraints import CONSTRAINT
from archive_restore.materials.strips.page_layout import lay_strips
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.results.choices import last_choices
from archive_restore.results.held_locks import are_held
from archive_restore.results.inventory import Inventory
from archive_restore.results.joins import renumbered
from archive_restore.results.run_plan import plan_run
from archive_restore.results.stored_result import last_joins, last_placements
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.settings import SimulationSettings
from archive_restore.stages.loaded_partition import LoadedPartition, TaskContext
from archive_restore.stages.lock_context import LockContext, described_at
from archive_restore.stages.make_locks import make_locks


class Bench:
    """The fragments of a restored archive, all loose again. `result` has them as they were put together."""

    def __init__(self, folder):
        archive = Archive(folder / "archive")
        inventory = Inventory(archive)
        self.loaded = LoadedArchive(inventory, plan_run(inventory, *last_choices(archive)))
        self.result = last_placements(archive)
        joins = renumbered(last_joins(archive).leading(candidates=10**6), inventory.ids)
        self.pairs = joins[joins["used"]][["a", "b"]].tolist()
        on_b = self.result[joins["b"][joins["used"]]]
        middles = on_b["rotation"] * on_b["scale"] * joins["place"][joins["used"]] + on_b["translation"]
        self.middles = dict(zip(self.pairs, middles, strict=True))
        self.everyone = np.arange(len(self.result))
        self.state = self.loaded.loose.part(self.everyone)
        self.constraints = np.empty(0, CONSTRAINT)

    def in_place(self, a, b, shift=0):
        """A lock in the result's pose, with `b` shifted in the assembly's frame."""
        fixed = self.result[a]
        moved = self.result[b]
        translation = (moved["translation"] + shift - fixed["translation"]) / fixed["rotation"]
        return a, b, True, moved["rotation"] / fixed["rotation"], translation

    def rule(self, *rows):
        """The joins, by pair."""
        self.constraints = np.append(self.constraints, np.array(list(rows), CONSTRAINT))
        loaded = self.loaded
        settings = loaded.plan.settings.assembly
        levels = described_at(loaded.levels)
        solved = make_locks(LockContext(loaded.inventory.reader(), levels, self.state, self.constraints, settings))
        return {(int(join["a"]), int(join["b"])): join for join in renumbered(solved.joins, loaded.inventory.ids)}

    def assemble(self):
        candidates = np.array([(a, b, 1000, 0) for a, b in self.pairs], CANDIDATE)
        settings = self.loaded.plan.settings.assembly
        for embedded in self.loaded.levels:
            context = TaskContext(embedded.reader, self.state, embedded.level.scale, self.constraints, settings)
            context = replace(context, scans=self.loaded.inventory.reader())
            self.state.take(self.everyone, LoadedPartition(context, self.everyone).solve(candidates).placed)

    def held(self):
        return are_held(self.constraints, self.state).tolist()

    def triangle(self):
        """Three fragments that all touch, and not merely at a corner: their seams' middles lie far from each other."""

        def spread(three):
            middles = [self.middles[pair] for pair in combinations(three, 2)]
            return min(abs(one - other) for one, other in combinations(middles, 2))

        touching = [
            three for three in combinations(self.everyone, 3) if set(combinations(three, 2)) <= set(self.middles)
        ]
        return max(touching, key=spread)

    def page(self):
        """The strips of one page, from left to right."""
        sizes = (self.result["assembly"][:, None] == self.result["assembly"]).sum(1)
        members = np.flatnonzero(self.result["assembly"] == self.result["assembly"][sizes.argmax()])
        return members[np.argsort([self.centre(self.result, member).real for member in members])]

    def centre(self, placed, number):
        (hull,) = self.loaded.inventory.reader().read("hulls", np.array([number]))
        middle = complex(hull.real.min() + hull.real.max(), hull.imag.min() + hull.imag.max()) / 2
        return placed["rotation"][number] * middle + placed["translation"][number]


@pytest.fixture
def torn(restored):
    return Bench(restored)


@pytest.fixture
def strips(shredded):
    return Bench(shredded)


def test_a_lock_keeps_its_pose_while_the_sheet_is_assembled_and_refined_around_it(torn):
    a, b = torn.pairs[0]
    joins = torn.rule(torn.in_place(a, b, shift=1 + 1j))
    assert [(join["locked"], join["probability"]) for join in joins.values()] == [(True, 1)]
    torn.assemble()
    assert torn.held() == [True]
    assert torn.state.sizes[a] == 12


def test_a_pair_that_is_joined_already_is_brought_into_the_pose_and_no_other_piece_moves(torn):
    torn.assemble()
    before = torn.state.placed["translation"].copy()
    a, b = torn.pairs[0]
    torn.rule(torn.in_place(a, b, shift=1.5))
    assert torn.held() == [True]
    assert np.flatnonzero(np.abs(torn.state.placed["translation"] - before) > 1e-6).tolist() == [b]


def test_pieces_that_do_not_touch_are_locked_but_not_pieces_that_lie_on_each_other(torn):
    a, b, c = torn.triangle()
    on_top = torn.centre(torn.result, a) - torn.centre(torn.result, c)
    torn.rule(torn.in_place(a, b, shift=1000), torn.in_place(a, c, shift=on_top))
    assert torn.held() == [True, False]
    assert torn.state.sizes[[a, b, c]].tolist() == [2, 2, 1]


def test_a_seam_that_locks_bring_together_has_its_own_probability(torn):
    a, b, c = torn.triangle()
    joins = torn.rule(torn.in_place(a, b), torn.in_place(a, c))
    assert joins[b, c]["used"] and not joins[b, c]["locked"]
    assert 0 < joins[b, c]["probability"] < 1


@pytest.mark.parametrize("posed", [False, True])
def test_a_lock_does_not_bring_about_what_is_ruled_wrong(torn, posed):
    a, b, c = torn.triangle()
    pose = torn.in_place(c, b)[3:] if posed else (np.nan, np.nan)
    torn.rule((c, b, False, *pose), torn.in_place(a, b), torn.in_place(a, c))
    assert torn.held() == [False, True, False]


def test_neighbours_with_no_pose_are_joined_only_by_a_likely_seam_and_at_its_probability(torn):
    a, b = torn.pairs[0]
    stranger = np.flatnonzero(torn.result["assembly"] != torn.result["assembly"][a])[0]
    joins = torn.rule((a, stranger, True, np.nan, np.nan), (b, a, True, np.nan, np.nan))
    assert list(joins) == [(a, b)]
    assert 0.5 < joins[a, b]["probability"] < 1
    assert torn.state.sizes[stranger] == 1


def test_strips_locked_across_a_gap_keep_it_as_their_page_grows(strips):
    page = strips.page()
    strips.rule(strips.in_place(page[4], page[6]))
    strips.assemble()
    assert strips.held() == [True]
    assert strips.state.sizes[page[4:7]].tolist() == [len(page) - 1, 1, len(page) - 1]


def test_a_blank_strip_is_locked_moves_with_its_page_and_is_not_covered(strips):
    page = strips.page()
    blank = np.flatnonzero(strips.result["blank"])[0]
    in_place_of_sixth = strips.centre(strips.result, page[5]) - strips.centre(strips.result, blank)
    strips.rule(strips.in_place(page[4], blank, shift=in_place_of_sixth))
    strips.assemble()
    assert strips.held() == [True]
    assert strips.state.sizes[[blank, page[5]]].tolist() == [6, len(page) - 5]


@pytest.mark.parametrize(("gap_px", "drawn_px"), [(1, 0), (8, 8), (50, 50)])
def test_a_gap_between_strips_is_drawn_unless_it_is_a_mere_rounding(gap_px, drawn_px):
    strip = np.pad(np.full((800, 50, 4), 255, np.uint8), ((4, 4), (4, 4), (0, 0)))
    drawn = lay_strips([strip, strip], [(1, 0), (1, 50 + gap_px)])
    (_, left), (_, right) = drawn.poses
    assert (right - left).real == pytest.approx(50 + drawn_px, abs=1)


def test_the_backs_of_a_locked_pair_follow_it_and_stay_as_they_were_laid(tmp_path):
    api.simulate(PHOTOS[:1], tmp_path, SimulationSettings(pieces=(6, 6), longest_side_px=260, two_sided=True))
    restore(tmp_path)
    sheet = Bench(tmp_path)
    a, b = sheet.pairs[0]
    backs = sorted(sheet.state.reverse_sides[[a, b]].tolist())
    joins = sheet.rule(sheet.in_place(a, b, shift=1))
    assert [(pair, join["locked"]) for pair, join in joins.items()] == [((a, b), True), (tuple(backs), False)]
    of_backs = joins[tuple(backs)]
    assert of_backs["translation"] == pytest.approx(sheet.in_place(*backs)[-1], abs=4)
    as_laid = np.array([(*backs, True, of_backs["rotation"], of_backs["translation"])], CONSTRAINT)
    sheet.assemble()
    assert sheet.held() == [True] and are_held(as_laid, sheet.state).all()
    assert (sheet.state.sizes == 6).all()
