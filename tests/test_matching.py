"""Contacts, overlap, pose fitting and verification, on shapes whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from puzzles import (
    FIRST_PAIR,
    Piece,
    candidates,
    loose,
    matcher_of,
    middle_contacts,
    miss_px,
    quarters,
    rectangle,
    true_hypotheses,
    true_pose,
    wavy,
)

from archive_restore.geometry.poses import IDENTITY, compose
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.contacts import find_contacts, near_pairs
from archive_restore.matching.fitting import grow_seam
from archive_restore.matching.group_fitting import VETOED, fit_groups, measure_overlap
from archive_restore.matching.hypotheses import best_peaks, pose_at
from archive_restore.matching.outlines import CELL_PX
from archive_restore.matching.seam_windows import cut_windows
from archive_restore.matching.seams import is_best_of_its_pair
from archive_restore.settings import AssemblySettings

SIDE_BY_SIDE = [Piece(rectangle(-40, 0)), Piece(rectangle(0, 40))]


def grown(pieces, pose, gap_spread_px=0):
    outlines, layout = loose(pieces, gap_spread_px)
    return grow_seam(outlines, layout, FIRST_PAIR, pose, find_contacts(outlines, layout, FIRST_PAIR, pose, 0.0, True))


def pose_of(row):
    return row["rotation"], row["translation"]


@pytest.mark.parametrize(("shift_px", "is_seam"), [(0, True), (2.5, True), (-3, True), (8, False), (-8, False)])
def test_a_contacts_depth_is_the_overlap_or_minus_the_gap(shift_px, is_seam):
    outlines, layout = loose(SIDE_BY_SIDE)
    contacts = middle_contacts(outlines, layout, shift_px)
    assert contacts["place"] == pytest.approx(shift_px + 1j * np.arange(60, 15, -4))
    assert contacts["depth"] == pytest.approx(-shift_px)
    assert contacts["normal"] == pytest.approx(-1)
    assert outlines.points[POINTS_PER_NODE * contacts["partner"]] == pytest.approx(1j * np.arange(60, 15, -4))
    assert contacts["facing"].all()
    assert (contacts["seam"] == is_seam).all()


def test_far_nodes_are_contacts_only_if_they_lie_inside():
    outlines, layout = loose(SIDE_BY_SIDE)
    assert not len(middle_contacts(outlines, layout, 13))
    inside = middle_contacts(outlines, layout, -15)
    assert len(inside) == 12
    # This far in, depth is measured to the point that the grid names, which may lie a cell or two to one side.
    assert (inside["depth"] >= 15).all()
    assert (inside["depth"] <= np.hypot(15, 2 * CELL_PX)).all()


def test_wear_closes_a_gap():
    outlines, layout = loose(SIDE_BY_SIDE)
    layout.wear_px[:] = 3, 5
    contacts = middle_contacts(outlines, layout, 8)
    assert contacts["depth"] == pytest.approx([0] * 12)
    assert contacts["seam"].all()


def test_closed_nodes_are_left_out_on_one_side_and_face_nothing_on_the_other():
    outlines, layout = loose(SIDE_BY_SIDE)
    before = middle_contacts(outlines, layout)
    layout.free[before["node"][:2]] = False
    layout.free[before["partner"][-3:]] = False
    assert middle_contacts(outlines, layout)["seam"].tolist() == [True] * 7 + [False] * 3


@pytest.mark.parametrize("slid_px", [-1.5, 0, 1, 3])
def test_the_slip_is_how_far_a_side_has_slid_along_the_seam(slid_px):
    contacts = middle_contacts(*loose(SIDE_BY_SIDE), 1j * slid_px)
    slid_back = contacts["slip"] * -1j * contacts["normal"]
    assert slid_back == pytest.approx([-1j * slid_px] * 12, abs=0.2)


def test_only_fragments_whose_circles_meet_are_near():
    outlines, layout = loose([*SIDE_BY_SIDE, Piece(rectangle(200, 240))])
    fixed = np.array([0])
    moving = np.array([1, 2])
    assert near_pairs(outlines, layout, fixed, moving, IDENTITY).tolist() == [[0, 1]]
    assert near_pairs(outlines, layout, fixed, moving, (1 + 0j, -200 + 0j)).tolist() == [[0, 2]]


@pytest.mark.parametrize(("depth_px", "shallow_px", "deep_px"), [(-2, 0, 0), (1, 0, 0), (3, 2, 0), (10, 4, 6)])
def test_overlap_is_shallow_up_to_a_bevel_and_deep_beyond(depth_px, shallow_px, deep_px):
    contacts = middle_contacts(*loose(SIDE_BY_SIDE), -depth_px)
    assert measure_overlap(contacts, contacts[:3]) == pytest.approx((15 * shallow_px, 15 * deep_px, max(depth_px, 0)))


@pytest.mark.parametrize("spike_on", [0, 1])
def test_a_spike_into_either_side_is_vetoed(spike_on):
    pieces = list(SIDE_BY_SIDE)
    outline = pieces[spike_on].outline
    on_seam = np.abs(outline.real) < 1
    spike_px = on_seam * np.maximum(24 - 1.5 * np.abs(outline.imag - 40), 0)
    pieces[spike_on] = Piece(outline + (-spike_px if spike_on else spike_px))
    groups = (*loose(pieces), np.array([0]), np.array([1]), IDENTITY)
    assert fit_groups(*groups, True).score == VETOED
    assert np.isfinite(fit_groups(*groups, False).score)


def test_a_piece_on_top_of_another_is_vetoed_without_refitting():
    pose = (1 + 0j, -70 + 0j)
    fit = fit_groups(
        *loose([Piece(rectangle(-100, 0, -30, 110)), SIDE_BY_SIDE[1]]), np.array([0]), np.array([1]), pose, True
    )
    assert fit.score == VETOED
    assert fit.pose == pose


def test_peaks_are_the_best_stretches_of_anti_diagonal_each_once():
    matrix = np.zeros((60, 50), np.float32)
    steps = np.arange(-8, 9)
    for row, column, height in [(20, 30, 0.8), (58, 2, 1.0), (40, 10, 0.3)]:
        matrix[(row + steps) % 60, (column - steps) % 50] = height - 0.01 * np.abs(steps)
    matrix[35 + steps, 40 + steps] = 1  # runs the same way on both outlines, as no seam does
    assert best_peaks(matrix, 4) == [(58, 2), (20, 30)]
    assert best_peaks(matrix, 1) == [(58, 2)]
    assert best_peaks(matrix / 5, 4) == []


def test_two_facing_nodes_give_the_pose():
    pieces = [SIDE_BY_SIDE[0], replace(SIDE_BY_SIDE[1], pose=(np.exp(2j), 7 - 3j))]
    contact = middle_contacts(*loose(SIDE_BY_SIDE))[6]
    outlines, _ = loose(pieces)
    pose = pose_at(outlines, 0, 1, int(contact["partner"]), int(contact["node"]))
    assert pose == pytest.approx(pieces[1].pose, abs=1e-4)


def test_a_rough_pose_is_grown_into_the_true_one():
    pieces = quarters()[:2]
    rough = compose(true_pose(pieces, 0, 1), (np.exp(0.02j), 1.5 - 1j))
    assert miss_px(pieces, 0, 1, rough) > 3
    seam = grown(pieces, rough)
    assert miss_px(pieces, 0, 1, seam.pose) < 0.5
    assert seam.gap_px == pytest.approx(0, abs=1e-6)


def test_descriptors_fix_the_pose_along_a_straight_seam():
    seam = grown(SIDE_BY_SIDE, (1 + 0j, 1 + 3j))
    assert miss_px(SIDE_BY_SIDE, 0, 1, seam.pose) < 1


def test_a_gap_is_kept_where_the_outlines_may_have_one():
    pieces = quarters(wear_px=1.5)[:2]
    pose = true_pose(pieces, 0, 1)
    closed = grown(pieces, pose)
    kept = grown(pieces, pose, gap_spread_px=10)
    assert miss_px(pieces, 0, 1, closed.pose) > 2.5
    assert miss_px(pieces, 0, 1, kept.pose) < 1
    assert kept.gap_px == pytest.approx(3, abs=1)


def test_neighbours_get_their_true_pose_unless_their_descriptors_disagree():
    pieces = quarters()
    pieces[3] = replace(pieces[3], strength=0.2)
    hypotheses = matcher_of(pieces).propose(candidates((0, 1), (0, 2), (1, 3), votes=[5, 6, 7]))
    hypotheses = hypotheses[is_best_of_its_pair(hypotheses)]
    assert hypotheses[["a", "b", "votes"]].tolist() == [(0, 1, 5), (0, 2, 6)]
    for hypothesis in hypotheses:
        assert miss_px(pieces, 0, hypothesis["b"], pose_of(hypothesis)) < 0.5


@pytest.mark.parametrize(("group_matching", "touching_pairs"), [(True, 2), (False, 1)])
def test_one_seam_reached_from_two_pairs_is_verified_once_with_both_their_votes(group_matching, touching_pairs):
    pieces = [*quarters()[:2], Piece(wavy(rectangle(0, 160, 80, 160)))]
    matcher = matcher_of(pieces, AssemblySettings(group_matching=group_matching))
    matcher.layout.lay_against(0, 1, true_pose(pieces, 0, 1))
    seams = matcher.verify(true_hypotheses(pieces, (2, 0), (1, 2), (0, 1), votes=[10, 20, 40]))
    assert seams.hypotheses[["b", "votes"]].tolist() == [(2, 30)]
    assert seams.features["pairs"] == [touching_pairs]


def test_a_verdict_against_any_pair_along_a_seam_forbids_it():
    pieces = quarters()
    matcher = matcher_of(pieces, constraints=[(3, 2, False, np.nan, np.nan)])
    hypotheses = true_hypotheses(pieces, (1, 3))
    assert len(matcher.verify(hypotheses).hypotheses) == 1
    matcher.layout.lay_against(1, 2, true_pose(pieces, 1, 2))
    assert len(matcher.verify(hypotheses).hypotheses) == 0


def test_a_reviewers_pose_snaps_to_a_near_seam_and_otherwise_stays():
    pieces = quarters()
    matcher = matcher_of(pieces)
    rotation, translation = true_pose(pieces, 0, 1)
    (near,) = matcher.snap(0, 1, (rotation, translation + 2))
    assert near["score"] > 0
    assert miss_px(pieces, 0, 1, pose_of(near)) < 0.5
    (far,) = matcher.snap(0, 1, (rotation, translation + 300))
    assert far["score"] == 0
    assert pose_of(far) == (rotation, translation + 300)


def test_the_pair_networks_windows_lie_side_by_side():
    pieces = [SIDE_BY_SIDE[0], replace(SIDE_BY_SIDE[1], pose=(1j, 9 + 0j))]
    matcher = matcher_of(pieces)
    windows = cut_windows(matcher.outlines, matcher.verify(true_hypotheses(pieces, (1, 0))), np.array([0]))
    on_seam = slice(8, 24)
    places_a, places_b = windows.places[0, :, on_seam]
    normals_a, normals_b = windows.normals[0, :, on_seam]
    assert places_a == pytest.approx(places_b, abs=0.3)
    assert normals_a == pytest.approx(-normals_b, abs=0.01)
