"""Eroded seams: the features of a gap, the prior on wear, and what fresco pieces add to matching."""

from dataclasses import replace

import numpy as np
import pytest
from puzzles import (
    Piece,
    candidates,
    flat,
    grey,
    loose,
    matcher_of,
    middle_contacts,
    plug_and_hole,
    quarters,
    rectangle,
)

from archive_restore.assembly.open_seams import OpenSeams
from archive_restore.geometry.close_up import CLOSE_UP
from archive_restore.geometry.ribbon import Ribbon
from archive_restore.matching.gap_features import measure_gaps
from archive_restore.matching.join_scorer import CascadeScorer
from archive_restore.matching.outlines import loose_layout
from archive_restore.matching.seams import Seams
from archive_restore.matching.verification import SEAM_CONTACT, Verified
from archive_restore.materials.fresco.details import pack_detail
from archive_restore.materials.fresco.eroded_seams import EROSION, ErodedSeamMatcher
from archive_restore.materials.fresco.fresco_schema import FRESCO_FEATURES


def gap_features(left_paint, right_paint):
    """Of twelve nodes across a gap of 4 px: 1.5 px of wear, 2 px fitted to the seam, and half a pixel left over."""
    outlines, layout = loose([Piece(rectangle(-40, 0), paint=left_paint), Piece(rectangle(4, 44), paint=right_paint)])
    layout.wear_px[:] = 1, 0.5
    contacts = middle_contacts(outlines, layout)[list(SEAM_CONTACT.names)].astype(SEAM_CONTACT)
    contacts["depth"] += 2
    seams = Seams(hypotheses=None, features=None, lengths=np.array([len(contacts)]), nodes=None)
    (features,) = measure_gaps(outlines, layout, Verified(seams, np.array([2.0]), contacts))
    return features


def eroded_matcher(pieces, **more):
    close_ups = [np.zeros(len(piece.outline), CLOSE_UP).view(np.uint8) for piece in pieces]
    details = [np.r_[close_up, pack_detail(Ribbon(None, None), np.zeros(12))] for close_up in close_ups]
    return matcher_of(pieces, kind=ErodedSeamMatcher, details=details, **more)


def test_a_plain_gap_has_its_width_and_no_lines():
    features = gap_features(flat(9, 9, 9), flat(99, 99, 99))
    assert features["gap_px"] == pytest.approx(4)
    assert features["painted_lines"] == pytest.approx(0, abs=1e-6)
    assert features["painted_line_strength"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_brightness_that_changes_alike_or_oppositely_along_a_gap(sign):
    features = gap_features(lambda z: grey(120 + z.imag), lambda z: grey(120 + sign * z.imag))
    strength = 1 / (1 + 1)  # a rise of one level a pixel
    assert features["painted_line_strength"] == pytest.approx(strength)
    assert features["painted_lines"] == pytest.approx(sign * 12 * strength / (12 * strength + 2))


def test_slanting_lines_are_followed_across_the_gap():
    def stripes(z):
        return grey(128 + 100 * np.sin((z.imag - z.real) / 4))

    def level_with_the_left(z):  # what would match if lines were compared straight across
        return stripes(z - 7.6)

    assert gap_features(stripes, stripes)["painted_lines"] > 0.9
    assert gap_features(stripes, level_with_the_left)["painted_lines"] < 0


def test_plain_pieces_are_tried_by_shape_after_the_leading_candidates():
    matcher = eroded_matcher(plug_and_hole())
    none = candidates((0, 1))[:0]
    assert not len(matcher.propose(none))
    assert matcher.propose(none)[["a", "b", "votes"]].tolist()[0] == (0, 1, 0)


def test_the_properties_wait_while_a_seam_is_far_behind_its_rival():
    host, guest = quarters()[:2]
    matcher = eroded_matcher([replace(guest, strength=0.5), guest, host], population=500)
    seams = OpenSeams(matcher, CascadeScorer(FRESCO_FEATURES, lambda features: np.zeros(len(features))))
    seams.add(matcher.propose(candidates((0, 2), (1, 2))))
    features = seams.seams.features
    assert features["population"].tolist() == [500, 500]
    assert features["gap_px"] == pytest.approx([0, 0], abs=0.5)
    assert np.isnan(features["contour_contact_length"]).tolist() == [True, False]


def test_a_lone_piece_takes_half_of_the_gap_that_it_is_joined_across():
    layout = loose_layout(np.full(3, 10))
    layout.assembly_of[1] = 0
    EROSION.absorb_gap(layout, 0, 2, 3.0)
    assert layout.wear_px.tolist() == [0, 0, 1.5]


@pytest.mark.parametrize(("assembled", "expected_px"), [(2, 1.5), (4, 1.5), (6, 4)])
def test_lone_pieces_are_taken_to_be_worn_like_assembled_ones_once_those_are_many(assembled, expected_px):
    layout = loose_layout(np.full(assembled + 1, 10))
    layout.assembly_of[:assembled] = 0
    layout.wear_px[:assembled] = 4
    EROSION.predict_lone_fragments(layout)
    assert layout.wear_px.tolist() == [4] * assembled + [expected_px]
