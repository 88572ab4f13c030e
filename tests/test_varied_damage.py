from dataclasses import replace

import networkx
import numpy as np
import pytest
from support import PHOTOS, pixels

from archive_restore.geometry.curves import signed_area
from archive_restore.materials.registry import material_named
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.damage import Damage
from archive_restore.simulation.marks import add_cast_shadow, add_crease, add_tape, add_tide_line, holed
from archive_restore.simulation.pieces import tear_picture
from archive_restore.simulation.rims import Rim, add_rim
from archive_restore.simulation.sources import touching_pairs
from archive_restore.simulation.tears import TearStyle, tear
from archive_restore.simulation.varied_sheets import CHANCE_OF_KIND

GREY = 128


def grey_square(dtype=np.float32):
    return np.full((100, 100, 3), GREY, dtype)


def square_mask():
    return np.pad(np.ones((80, 80), bool), 10)


@pytest.mark.parametrize("add_kind", CHANCE_OF_KIND)
def test_each_kind_of_damage_shows_and_leaves_a_piece_in_its_true_pose(add_kind):
    rng = np.random.default_rng(1)
    condition = Condition(TearStyle(), add_kind(rng, Damage()))
    untouched = []
    for _ in range(4):
        (piece,) = tear_picture(rng, grey_square(np.uint8), 1, condition)
        rows, columns = np.nonzero(piece.rgba[..., 3])
        rotation, translation = piece.pose
        assert abs(rotation * (columns + 1j * rows).mean() + translation - (49.5 + 49.5j)) < 3
        untouched.append(abs(len(rows) - 100**2) < 20 and (piece.rgba[rows, columns, :3] == GREY).all())
    assert not all(untouched)


def test_a_sharp_even_rim_is_as_wide_as_it_says():
    image = grey_square()
    rim = Rim((255, 255, 255), width_px=4, unevenness=0, wavelength_px=50, softness=0, opacity=1, grain=0)
    add_rim(np.random.default_rng(0), image, square_mask(), rim)
    assert (image[50, 10:14] > 220).all()
    assert (image[50, 14:86] == GREY).all()


@pytest.mark.parametrize("add_mark", [add_crease, add_tape, add_tide_line, add_cast_shadow])
def test_a_mark_changes_some_parts_more_than_others(add_mark):
    image = grey_square()
    add_mark(np.random.default_rng(0), image)
    assert np.ptp(image[..., 2]) > 5


def test_holes_only_take_away():
    mask = square_mask()
    left = holed(np.random.default_rng(0), mask, holes=10)
    assert not (left & ~mask).any()
    assert 0.7 < left.sum() / mask.sum() < 1


def test_sheets_with_one_seed_get_the_same_tears():
    def first_piece(draw, style):
        return tear(np.random.default_rng(draw), 200, 200, 4, style)[0]

    apart = TearStyle()
    together = replace(apart, seed=7)
    assert np.array_equal(first_piece(0, together), first_piece(1, together))
    assert not np.array_equal(first_piece(0, apart), first_piece(1, apart))


def test_a_larger_batch_takes_as_many_more_new_examples_and_skips_none():
    loss = material_named("torn").trainer.encoder_loss([pixels(PHOTOS[3])], seed=0, batch_scale=3)
    batches = [loss._draw_batch(np.random.default_rng(step), step) for step in range(3)]
    assert [len(set(batch)) for batch in batches] == [12, 12, 12]
    assert [number for batch in batches for number in batch[:3]] == list(range(12, 21))


@pytest.mark.parametrize("pattern", ["tears", "cells", "grid"])
def test_every_pattern_tiles_its_sheet_and_knows_its_neighbours(pattern):
    style = TearStyle(waviness=0.03, pattern=pattern, own_px=0.5)
    pieces = tear_picture(np.random.default_rng(1), np.zeros((300, 400, 3), np.uint8), 12, Condition(style, Damage()))
    assert sum(signed_area(piece.polygon) for piece in pieces) == pytest.approx(300 * 400, rel=1e-3)
    neighbours = networkx.Graph(touching_pairs(pieces))
    assert len(neighbours) == len(pieces) >= 9
    assert networkx.is_connected(neighbours)
    assert networkx.is_planar(neighbours)
