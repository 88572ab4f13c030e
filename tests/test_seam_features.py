"""Each feature of a seam between two outlines, on seams whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from puzzles import (
    FIRST_PAIR,
    Piece,
    flat,
    grey,
    loose,
    matcher_of,
    middle_contacts,
    quarters,
    rectangle,
    similarity_at,
    true_hypotheses,
    true_pose,
    with_backs,
)

from archive_restore.assembly.open_seams import OpenSeams
from archive_restore.geometry.poses import IDENTITY
from archive_restore.matching.contacts import find_contacts
from archive_restore.matching.feature_schema import OUTLINE_FEATURES, SEAM_FEATURES
from archive_restore.matching.feature_table import blank_records
from archive_restore.matching.group_fitting import GroupFit
from archive_restore.matching.join_scorer import CascadeScorer, ScorerInput
from archive_restore.matching.seam_features import SEAM_RECORD, measure_seam

LEFT = Piece(rectangle(-40, 0))
RIGHT = Piece(rectangle(0, 40))
NODES = 12  # of the seam that `straight_seam` measures
OUTLINE_NODES = 60


def measured(outlines, layout, contacts, pairs=FIRST_PAIR, reverse_contacts=None):
    reverse_contacts = contacts[:0] if reverse_contacts is None else reverse_contacts
    (features,) = blank_records(1, SEAM_RECORD)
    measure_seam(outlines, layout, GroupFit(IDENTITY, 0.0, pairs, contacts, reverse_contacts, 0.0), features)
    return features


def straight_seam(left=LEFT, right=RIGHT, **changed):
    """The features of a perfect seam, but for the `changed` fields of its contacts."""
    outlines, layout = loose([left, right])
    contacts = middle_contacts(outlines, layout)
    for field, values in ({"similarity": 1} | changed).items():
        contacts[field] = values
    return measured(outlines, layout, contacts)


def painted_seam(left_paint, right_paint):
    return straight_seam(replace(LEFT, paint=left_paint), replace(RIGHT, paint=right_paint))


def check(features, tolerance=1e-5, **expected):
    found = {name: float(features[name]) for name in expected}
    assert found == pytest.approx(expected, rel=tolerance, abs=tolerance)


def test_every_feature_in_the_schema_is_measured():
    features = straight_seam()
    unknown = [name for name in SEAM_FEATURES if np.isnan(features[name])]
    assert unknown == ["similarity_over_usual", "misfit_over_usual"]  # neither side has a closed seam


def test_similarity():
    similarities = np.repeat([0.9, 0.5, 0.1], [6, 4, 2])
    features = straight_seam(similarity=similarities)
    check(features, similarity=similarities.mean(), similarity_spread=similarities.var())
    check(features, length=NODES, strong_nodes=6, weak_share=2 / NODES)
    check(features, score=(similarities - 0.2).sum(), score_per_node=similarities.mean() - 0.2)


def test_misfit():
    features = straight_seam(depth=np.repeat([0, -1, 2, 4], 3))
    check(features, tight_share=1 / 4, close_share=2 / 4, misfit_px=(0 + 1 + 2 + 2) / 4)
    check(features, misfit_change_px=(1 + 1.5 + 1.5) / NODES)
    check(features, score=3 * 0.8 * (1 + 4 / 5 + 1 / 2 + 1 / 5))


def test_gaps():
    features = straight_seam(depth=np.repeat([0, -9], [8, 4]), seam=np.repeat([True, False], [8, 4]))
    check(features, length=8, gap_nodes=4, gap_share=4 / NODES, score=8 * 0.8)


def test_overlap():
    features = straight_seam(depth=np.repeat([0, 7], [10, 2]), seam=np.repeat([True, False], [10, 2]))
    check(features, shallow_overlap=2 * 4 / 10, deep_overlap=2 * 3, deepest_px=7, score=10 * 0.8 - 2 * 0.2 * 5)


def test_the_shape_of_a_straight_seam():
    check(straight_seam(), bend=0, wiggle=0, straight_share=1, shape_agreement=0)


def test_the_shape_of_a_disc_in_its_hole():
    points = 96
    disc = points / np.pi * np.exp(2j * np.pi * np.arange(points) / points)  # with a point every 2 px
    outlines, layout = loose([Piece(disc), Piece(disc.conj())])
    features = measured(outlines, layout, find_contacts(outlines, layout, FIRST_PAIR, IDENTITY, 0.0, True))
    bulge = np.sin(2 * np.pi * 3 / points)
    check(features, 0.002, bend=1, wiggle=bulge**2, straight_share=0, shape_agreement=1, outline_share=1)


def test_slip_is_weighted_by_sharpness():
    features = straight_seam(sharpness=np.repeat([0.5, 0], 6), slip=np.repeat([-2, 3], 6))
    check(features, sharpness=0.25, slip_px=6 / 3.1)


def test_how_little_the_descriptors_say():
    features = straight_seam(right=replace(RIGHT, strength=0.5))
    check(features, 0.01, slid_similarity=0.5 * similarity_at(16j), self_similarity=0.25)


def test_a_step_in_colour():
    features = painted_seam(flat(100, 100, 100), flat(90, 100, 150))
    step = (np.log1p(10) + np.log1p(50)) / 3
    check(features, edge_colour_step=step, inner_colour_step=step, colour_bias=10 + 30)
    check(features, colour_agreement=0, colour_contrast=0, reflection=0)


def test_a_pale_rim_is_a_step_at_the_edge_alone():
    features = painted_seam(flat(100, 100, 100), lambda z: grey(np.where(z.real < 1, 200, 100)))
    check(features, edge_colour_step=np.log1p(100), inner_colour_step=0, colour_bias=0)


@pytest.mark.parametrize("sign", [1, -1])
def test_colours_that_change_along_the_seam_alike_or_oppositely(sign):
    features = painted_seam(lambda z: grey(120 + z.imag), lambda z: grey(120 + sign * z.imag))
    contrast = 3 * 12**2 / (12 + 4)  # each channel changes by 12 levels over the chord
    check(features, colour_contrast=contrast, colour_agreement=sign * NODES * contrast / (NODES * contrast + 1))


@pytest.mark.parametrize(("across", "sign"), [(np.abs, 1), (np.positive, -1)])
def test_mirror_images_and_a_picture_that_goes_on(across, sign):
    def paint(z):
        return grey(128 + 5 * np.sign(z.imag - 38) * across(z.real))

    variance = NODES * 12**2 / (12 + 4)  # the edge and the inside differ by 12 levels, one way or the other
    check(painted_seam(paint, paint), reflection=sign * variance / (variance + 0.5))


def test_a_seam_along_several_pairs():
    outlines, layout = loose([LEFT, RIGHT])
    contacts = middle_contacts(outlines, layout)
    contacts["pair"] = np.repeat([0, 1, 2], [6, 4, 2])  # the last is too short to count as touching
    contacts["similarity"] = np.repeat([1, 0.5, 0.3], [6, 4, 2])
    features = measured(outlines, layout, contacts, pairs=FIRST_PAIR.repeat(3, axis=0))
    check(features, pairs=2, other_pairs_score=4 * 0.3 + 2 * 0.1, worst_pair_score=0.3)
    check(features, outline_share=6 / OUTLINE_NODES)


def test_a_seam_beside_its_fragments_closed_ones():
    outlines, layout = loose([LEFT, RIGHT])
    layout.seam_quality["nodes"] = 10, 30
    layout.seam_quality["similarity"] = 9, 15
    layout.seam_quality["misfit_px"] = 2, 8
    contacts = middle_contacts(outlines, layout, 1)
    contacts["similarity"] = 0.5
    check(measured(outlines, layout, contacts), similarity_over_usual=0.5 - 24 / 40, misfit_over_usual=1 - 10 / 40)


def open_seams(matcher, hypotheses):
    """The features of each seam, by name."""
    seams = OpenSeams(matcher, CascadeScorer(OUTLINE_FEATURES, lambda features: np.zeros(len(features))))
    seams.add(hypotheses)
    return [dict(zip(OUTLINE_FEATURES, row, strict=True)) for row in seams.seams.features.values]


def test_the_context_of_a_seam_with_no_rival():
    pieces = quarters()
    matcher = matcher_of(pieces)
    matcher.layout.lay_against(0, 2, true_pose(pieces, 0, 2))
    (seam,) = open_seams(matcher, true_hypotheses(pieces, (1, 0), votes=90))
    check(seam, smaller_size=1, larger_size=2, lone_share=0.5, votes=90, votes_per_node=90 / seam["length"])
    check(seam, rival_share=0, best_rival_share=0, lead=seam["score"])
    assert np.isnan([seam[name] for name in ("network", "back_score", "back_similarity")]).all()


def test_two_rivals_for_one_edge():
    pieces = [replace(RIGHT, strength=0.6), RIGHT, LEFT]
    weak, strong = open_seams(matcher_of(pieces), true_hypotheses(pieces, (2, 0), (2, 1)))
    assert weak["score"] / strong["score"] == pytest.approx(0.4 / 0.8, abs=0.02)
    for seam, rival in ((weak, strong), (strong, weak)):
        share = rival["score"] / seam["score"]  # on the left piece's side; the other side has no rival
        check(seam, best_rival_share=share, rival_share=share / 2, lead=seam["score"] - rival["score"])


def test_the_same_seam_from_the_back():
    pieces, sides = with_backs(quarters()[:2], backs_strength=0.8)
    pieces[2:] = [replace(back, paint=lambda z: grey(128 + z.imag)) for back in pieces[2:]]
    (front,) = open_seams(matcher_of(pieces, **sides), true_hypotheses(pieces, (0, 1)))
    (back,) = open_seams(matcher_of(pieces, **sides), true_hypotheses(pieces, (2, 3)))
    assert back["similarity"] < 0.7 < front["similarity"]
    check(front, 0.02, back_score=back["score"], back_similarity=back["similarity"])
    check(front, 0.02, colour_agreement=0, back_colour_agreement=1)


def test_the_network_is_asked_once_and_only_where_the_trees_are_unsure():
    asked = []

    def network(rows):
        asked.append(rows.tolist())
        return np.full(len(rows), 0.2)

    scorer = CascadeScorer({"guess": 1, "network": 1}, lambda features: np.nansum(features, axis=1), network)
    features = np.array([[0.01, np.nan], [0.5, np.nan], [0.99, np.nan]])
    seams = ScorerInput(np.empty(3), features, network_input=lambda rows: rows)
    for _ in range(2):
        assert scorer(seams, np.arange(3)) == pytest.approx([0.01, 0.7, 0.99])
    assert asked == [[1]]
