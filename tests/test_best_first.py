"""Refinement, merging and the best-first policy, with a stand-in for the trees."""

from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest
from puzzles import (
    Piece,
    candidates,
    grey,
    loose,
    matcher_of,
    miss_px,
    plug_and_hole,
    quarters,
    rectangle,
    scattered,
    sheet_in_pieces,
    true_pose,
    with_backs,
)

from archive_restore.assembly.assembler import assemble
from archive_restore.assembly.best_first import OutlineAssembler, top_tier
from archive_restore.assembly.borders import BORDER_PROBABILITY
from archive_restore.assembly.closed_seams import close_seams, close_short_runs
from archive_restore.assembly.found_joins import contest, worth_reporting
from archive_restore.assembly.refinement import refine_poses
from archive_restore.assembly.upright import MARGIN_PX, upright
from archive_restore.assembly.wear import WearPrior
from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.poses import IDENTITY, compose
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.covering import any_covered
from archive_restore.matching.feature_schema import OUTLINE_FEATURES
from archive_restore.matching.join_scorer import CascadeScorer
from archive_restore.matching.outlines import pair_pose

EVERYONE = np.arange(4)


def by_similarity(features):
    """Sure of a seam between pieces of full strength. A weaker piece's probability is a tenth above its strength."""
    return np.minimum(features[:, list(OUTLINE_FEATURES).index("similarity")].astype(float) + 0.1, 1)


def new_assembler(pieces, **more):
    return OutlineAssembler(matcher_of(pieces, **more), WearPrior(), CascadeScorer(OUTLINE_FEATURES, by_similarity))


def assembled(pieces, *pairs, sure_only=False, **more):
    """The layout and the joins."""
    assembler = new_assembler(pieces, **more)
    joins = assemble(assembler, candidates(*pairs), assembler.settings, sure_only)
    return assembler.layout, joins


def pairs_of(joins):
    return {tuple(sorted(pair)) for pair in joins[["a", "b"]].tolist()}


def groups(layout):
    return sorted({tuple(layout.members(fragment).tolist()) for fragment in range(len(layout.assembly_of))})


def worst_miss_px(pieces, layout, a=0):
    return max(miss_px(pieces, a, b, pair_pose(layout, a, b, IDENTITY)) for b in layout.members(a))


def laid_out(pieces, error=IDENTITY):
    """Each piece where it belongs, but for an error in the pose of the last."""
    outlines, layout = loose(pieces)
    for b in range(1, len(pieces)):
        pose = true_pose(pieces, 0, b)
        layout.lay_against(0, b, compose(pose, error) if b == len(pieces) - 1 else pose)
    return outlines, layout


def test_refinement_closes_every_seam_of_a_loop():
    pieces = quarters()
    outlines, layout = laid_out(pieces, error=(np.exp(0.015j), 1 - 1j))
    assert worst_miss_px(pieces, layout) > 2
    refine_poses(outlines, layout, EVERYONE, WearPrior.pull_to_zero, bodies=EVERYONE)
    assert worst_miss_px(pieces, layout) < 0.5


def test_refinement_puts_a_gap_that_no_move_can_close_down_to_wear():
    pieces = plug_and_hole(wear_px=1)
    outlines, layout = laid_out(pieces, error=(1 + 0j, 1 + 0j))
    refine_poses(outlines, layout, np.array([0, 1]), WearPrior.pull_to_zero, bodies=np.arange(len(pieces)))
    assert layout.wear_px == pytest.approx([1, 1], abs=0.05)
    assert worst_miss_px(pieces, layout) < 0.1


def test_refinement_leaves_other_assemblies_alone():
    pieces = quarters()
    outlines, layout = loose(pieces)
    for a, b in ((0, 1), (2, 3)):
        layout.lay_against(a, b, compose(true_pose(pieces, a, b), (1 + 0j, 1 + 0j)))
    before = layout.translations.copy()
    refine_poses(outlines, layout, np.array([0, 1]), WearPrior.pull_to_zero, bodies=np.arange(len(pieces)))
    assert (layout.translations != before).tolist() == [True, True, False, False]


def test_only_the_outside_of_an_assembly_stays_free():
    outlines, layout = laid_out([Piece(rectangle(-40, 0)), Piece(rectangle(0, 40))])
    close_seams(outlines, layout, np.array([0, 1]))
    assert (layout.free == (np.abs(outlines.points[::POINTS_PER_NODE].real) > 1)).all()
    assert layout.seam_quality["nodes"].tolist() == [19, 19]  # the corners do not face each other
    assert layout.seam_quality["similarity"] == pytest.approx([19, 19], rel=0.01)
    assert layout.seam_quality["misfit_px"] == pytest.approx([0, 0])


@pytest.mark.parametrize(
    ("before", "after"),
    [("0110011100", "0000011100"), ("1000000001", "0000000000"), ("1100000001", "1100000001"), ("1111", "1111")],
)
def test_short_free_runs_are_closed_even_round_the_end(before, after):
    free = np.array([digit == "1" for digit in before])
    close_short_runs(free)
    assert free.tolist() == [digit == "1" for digit in after]


def test_the_top_tier_is_all_that_reach_the_highest_threshold_reached():
    probabilities = np.array([0.75, 0.95, 0.5, 0.9])
    assert top_tier(probabilities, (0.98, 0.9, 0.7)).tolist() == [1, 3]
    assert top_tier(probabilities, (0.98, 0.9, 0.7), eligible=probabilities < 0.9).tolist() == [0]
    assert top_tier(probabilities, (0.98,)).tolist() == []


def test_a_sheet_is_assembled_and_the_seam_that_closes_its_loop_is_a_join_too():
    pieces = quarters()
    layout, joins = assembled(pieces, (0, 1), (0, 2), (1, 3))
    assert groups(layout) == [(0, 1, 2, 3)]
    assert worst_miss_px(pieces, layout) < 0.5
    assert pairs_of(joins) == {(0, 1), (0, 2), (1, 3), (2, 3)}
    assert joins["used"].all()


@pytest.mark.parametrize(("strengths", "winner"), [((1, 0.7), 1), ((0.7, 1), 2), ((0.3, 0.75), 2)])
def test_the_clearly_likelier_of_two_rivals_takes_the_place(strengths, winner):
    host, guest = quarters()[:2]
    layout, joins = assembled([host, *(replace(guest, strength=s) for s in strengths)], (0, 1), (0, 2))
    assert layout.members(0).tolist() == [0, winner]
    assert pairs_of(joins) == {(0, winner)}


@pytest.mark.parametrize(
    ("strength", "sure_only", "used"), [(0.75, True, False), (0.75, False, True), (0.35, False, False)]
)
def test_a_doubtful_seam_is_reported_and_joined_only_over_a_threshold(strength, sure_only, used):
    host, guest = quarters()[:2]
    layout, (join,) = assembled([host, replace(guest, strength=strength)], (0, 1), sure_only=sure_only)
    assert join["probability"] == pytest.approx(strength + 0.1, abs=0.05)
    assert join["used"] == used
    assert len(groups(layout)) == (1 if used else 2)


def test_a_verdict_keeps_two_pieces_apart_even_by_way_of_others():
    layout, _ = assembled(quarters(), (0, 1), (0, 2), (1, 3), (2, 3), constraints=[(2, 3, False, np.nan, np.nan)])
    assert layout.assembly_of[2] != layout.assembly_of[3]
    assert len(groups(layout)) == 2


@pytest.mark.parametrize(("shift", "joined"), [(3, False), (40, True)])
@pytest.mark.parametrize("pair", [(0, 1), (1, 0)])
def test_a_banned_pose_leaves_the_other_poses_of_its_pair(pair, shift, joined):
    pieces = quarters()[:2]
    rotation, translation = true_pose(pieces, *pair)
    layout, _ = assembled(pieces, (0, 1), constraints=[(*pair, False, rotation, translation + shift)])
    assert (len(groups(layout)) == 1) == joined


def test_a_banned_pose_is_not_reached_by_way_of_others():
    pieces = quarters()
    layout, _ = assembled(pieces, (0, 1), (0, 2), (1, 3), constraints=[(3, 2, False, *true_pose(pieces, 3, 2))])
    assert len(groups(layout)) == 2
    assert layout.assembly_of[2] != layout.assembly_of[3]


def test_refinement_moves_a_rigid_body_as_one():
    pieces = quarters()
    outlines, layout = laid_out(pieces, error=(np.exp(0.015j), 1 - 1j))
    locked = pair_pose(layout, 1, 3, IDENTITY)
    free = pair_pose(layout, 2, 3, IDENTITY)
    refine_poses(outlines, layout, EVERYONE, WearPrior.pull_to_zero, bodies=np.array([0, 1, 2, 1]))
    assert pair_pose(layout, 1, 3, IDENTITY) == pytest.approx(locked, abs=1e-9)
    assert pair_pose(layout, 2, 3, IDENTITY) != pytest.approx(free, abs=0.1)


def shared_area_px(layout, outlines, a, b):
    """Of two placed pieces, each less half a bevel all round."""
    shapes = []
    for fragment in (a, b):
        points = layout.rotations[fragment] * outlines.points_of(fragment) + layout.translations[fragment]
        corners = np.rint(as_xy(points - layout.translations[a]) + 700).astype(np.int32)
        shapes.append(cv2.erode(cv2.fillPoly(np.zeros((1400, 1400), np.uint8), [corners], 1), np.ones((5, 5))))
    return np.count_nonzero(shapes[0] & shapes[1])


@pytest.mark.parametrize("seed", range(8))
def test_no_two_pieces_of_an_assembly_overlap_even_if_sheets_were_torn_in_a_stack(seed, monkeypatch):
    monkeypatch.setattr("archive_restore.matching.rivals.LEAST_CONTENDER", 2)  # so that twins do not wait
    rng = np.random.default_rng(seed)
    stack = sheet_in_pieces(3, 2) * 3
    pieces = scattered(replace(stack[k], strength=rng.uniform(0.7, 1)) for k in rng.permutation(len(stack))[:14])
    pairs = [pair for pair in combinations(range(len(pieces)), 2) if rng.random() < 0.5]
    assembler = new_assembler(pieces)
    assemble(assembler, candidates(*pairs), assembler.settings, sure_only=False)
    together = [pair for group in groups(assembler.layout) for pair in combinations(group, 2)]
    assert len(together) > 5
    assert max(shared_area_px(assembler.layout, assembler.outlines, a, b) for a, b in together) == 0


def test_a_piece_is_found_on_another_whether_it_is_its_twin_or_lies_inside_it():
    large = Piece(rectangle(0, 80))
    outlines, layout = loose([large, large, Piece(rectangle(20, 60, 20, 60)), Piece(rectangle(77, 157))])
    covered = [any_covered(outlines, layout, np.array([pair]), IDENTITY) for pair in ((0, 1), (0, 2), (2, 0), (0, 3))]
    assert covered == [True, True, True, False]


@pytest.mark.parametrize(("large_part", "assemblies"), [(100, 2), (10, 1)])
def test_two_large_parts_that_have_drifted_apart_are_bent_to_fit(large_part, assemblies, monkeypatch):
    monkeypatch.setattr("archive_restore.assembly.drift.LARGE_PART", large_part)
    columns = 24
    pieces = sheet_in_pieces(columns, 2)
    matcher = matcher_of(pieces)
    for b in range(1, columns):  # the upper row curls into an arc, while the lower one is straight
        middle = 80 * b + 40j
        turn = np.exp(0.003j)
        matcher.layout.lay_against(b - 1, b, (turn, middle - turn * middle))
        matcher.layout.lay_against(columns, columns + b, IDENTITY)
    assembler = OutlineAssembler(matcher, WearPrior(), CascadeScorer(OUTLINE_FEATURES, by_similarity))
    facing = candidates(*((b, columns + b) for b in range(columns)))
    assemble(assembler, facing, assembler.settings, sure_only=False)
    assert len(groups(matcher.layout)) == assemblies


def test_the_backs_follow_the_fronts():
    pieces, sides = with_backs(quarters()[:2])
    layout, joins = assembled(pieces, (0, 1), **sides)
    assert groups(layout) == [(0, 1), (2, 3)]
    assert pairs_of(joins) == {(0, 1), (2, 3)}
    assert worst_miss_px(pieces, layout, a=2) < 0.5


@pytest.mark.parametrize(("across", "joined"), [(np.abs, False), (np.positive, True)])
def test_two_whole_sheets_stay_apart_unless_the_picture_goes_on_across_their_border(across, joined):
    def paint(z):
        return grey(128 + 5 * np.sin(z.imag / 6) * across(np.clip(z.real, -9, 9)))

    pieces = [Piece(rectangle(left, left + 200, 0, 400), paint=paint) for left in (-400, -200, 0, 200)]
    layout, joins = assembled(pieces, (0, 1), (1, 2), (2, 3))
    assert groups(layout) == ([(0, 1, 2, 3)] if joined else [(0, 1), (2, 3)])
    assert joins["probability"][~joins["used"]].tolist() == ([] if joined else [np.float32(BORDER_PROBABILITY)])


def test_unlikely_seams_are_reported_within_a_fragments_quota():
    pairs = np.array([(0, 1), (0, 2), (1, 2), (0, 3)], [("a", int), ("b", int)])
    probabilities = np.array([0.002, 0.5, 0.001, 0.003])
    assert worth_reporting(pairs, probabilities, 0.01, np.array([0, 0, 0, 0])).tolist() == [1]
    assert worth_reporting(pairs, probabilities, 0.01, np.array([2, 0, 0, 0])).tolist() == [1, 3]
    assert worth_reporting(pairs, probabilities, 0.01, np.array([0, 1, 1, 0])).tolist() == [1, 0]


def test_a_tie_has_no_margin_and_the_most_entropy():
    contested = contest(np.array([50.0]), np.array([[[50.0], [0.0]]]), temperature=2)
    assert contested["margins"].tolist() == [[0, 50]]
    assert contested["entropies"][0] == pytest.approx([np.log(2), 0], abs=1e-6)


def test_an_assembly_is_squared_the_way_up_that_it_was_scanned():
    tilt = np.exp(2j)
    corners = np.array([0, 200, 200 + 100j, 100j])
    (rotation, translation), room_px = upright([tilt * corners + 50], np.array([tilt * np.exp(0.3j)]), 15000, False)
    assert rotation * (tilt * corners + 50) + translation == pytest.approx(corners + MARGIN_PX * (1 + 1j), abs=0.01)
    assert room_px == pytest.approx(5000, abs=1)
    assert upright([corners[:3]], np.ones(1), 10000, True).room_px == np.inf
