import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archive_restore.geometry import remapping, scale
from archive_restore.geometry.curves import resampled, signed_area
from archive_restore.geometry.poses import compose, from_matrix, invert, to_matrix
from archive_restore.geometry.raster import cover_polygon, fill_polygon
from archive_restore.geometry.ribbon import trace_ribbon
from archive_restore.geometry.sectors import free_masks, is_free, number_nodes
from archive_restore.materials.torn import pyramid
from archive_restore.simulation.tears import TearStyle, tear

points = st.complex_numbers(max_magnitude=1000)
poses = st.tuples(st.floats(-4, 4).map(lambda angle: np.exp(1j * angle)), points)
seeds = st.integers(0, 2**32)


def circle(centre, radius):
    return centre + radius * np.exp(2j * np.pi * np.arange(600) / 600)


def steps_round(curve):
    return np.stack([np.roll(curve, 1), curve], axis=1)


@given(poses, poses, points)
def test_poses_compose_invert_and_agree_with_their_matrices(outer, inner, z):
    rotation, translation = compose(outer, inner)
    assert rotation * z + translation == pytest.approx(outer[0] * (inner[0] * z + inner[1]) + outer[1], abs=1e-8)
    assert compose(invert(outer), outer) == pytest.approx((1, 0), abs=1e-8)
    assert complex(*to_matrix(outer) @ [z.real, z.imag, 1]) == pytest.approx(outer[0] * z + outer[1], abs=1e-8)
    assert from_matrix(to_matrix(outer)) == outer


@given(st.floats(0, 1), st.floats(0, 1), st.sampled_from([0.25, 2**-0.5, 1, 2]))
def test_an_outline_is_found_to_a_fraction_of_a_pixel_at_any_zoom(dx, dy, zoom):
    centre, radius = complex(130 + dx, 125 + dy), 110
    # A mask of whole pixels is no such circle: its own radius and centre are off by up to a tenth of a pixel.
    alpha = cover_polygon(steps_round(circle(centre, radius)), 260, 270)
    rgba = np.dstack([(alpha > 0)[..., None] * np.array([200, 100, 50], np.uint8), alpha])
    ribbon = trace_ribbon(rgba, zoom)
    # Smoothing with a variance v moves a curve of radius r inwards by v / 2r: here about 2.5 / 55 px at the most.
    assert abs(np.abs(ribbon.points - centre * zoom).mean() - radius * zoom) < 0.05
    assert abs(ribbon.points.mean() - centre * zoom) < 0.02
    assert signed_area(ribbon.points) > 0
    assert np.abs(ribbon.colours.astype(int) - [200, 100, 50]).max() <= 2, "black from outside must not leak in"


@pytest.mark.parametrize("border", [cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE])
def test_remapping_in_bands_gives_the_same_pixels_as_at_once(border, monkeypatch):
    image = np.random.default_rng(0).integers(256, size=(90, 70, 4), dtype=np.uint8)
    rows, columns = np.mgrid[:120, :100].astype(np.float32)
    x = 0.75 * columns - 0.5 * rows + 10  # askew, and partly far outside
    y = 0.5 * columns + 0.75 * rows - 30
    at_once = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=border)
    monkeypatch.setattr(remapping, "LONGEST_SIDE_PX", 24)
    assert (remapping.remap(image, x, y, border) == at_once).all()


def test_remapping_goes_past_the_longest_side_that_opencv_takes():
    image = np.random.default_rng(0).integers(256, size=(70_000, 3), dtype=np.uint8)
    rows, columns = np.mgrid[:3, :70_000].astype(np.float32)
    assert (remapping.remap(image, rows, columns) == image.T).all()


def test_a_speck_has_no_ribbon():
    assert trace_ribbon(np.full((2, 2, 4), 255, np.uint8), 1.0) is None


@given(seeds, st.integers(1, 25), st.floats(0, 1))
def test_torn_pieces_tile_the_picture_exactly(seed, count, squareness):
    polygons = tear(np.random.default_rng(seed), 240, 300, count, TearStyle(squareness=squareness))
    cover = sum(fill_polygon(polygon, 240, 300).astype(int) for polygon in polygons)
    assert len(polygons) == count
    assert (cover != 1).sum() <= 4


@given(st.floats(5, 40), st.floats(0, 1))
def test_covered_pixels_add_up_to_the_area_less_its_hole(radius, offset):
    curves = circle(50 + offset + 50j, radius), circle(50 + 50j, radius / 2)[::-1]
    steps = np.concatenate([steps_round(curve) for curve in curves])
    assert cover_polygon(steps, 100, 100).sum() / 255 == pytest.approx(0.75 * np.pi * radius**2, abs=1)


@given(st.floats(20, 200))
def test_resampling_spaces_points_evenly(radius):
    curve = resampled(circle(0, radius)[np.r_[0:300, 300:600:3]], 2.0, multiple_of=2)
    assert len(curve) % 2 == 0
    assert np.abs(curve - np.roll(curve, 1)) == pytest.approx(2, abs=0.05)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=5), seeds)
def test_a_free_node_is_always_in_a_free_sector(counts, seed):
    counts = np.array(counts)
    free = np.random.default_rng(seed).random(counts.sum()) < 0.1
    outline_of, _, sectors = number_nodes(counts)
    marked = is_free(free_masks(free, counts)[outline_of], sectors)
    assert marked[free].all()
    assert marked.sum() <= 5 * free.sum()


@given(st.floats(50, 5000))
def test_the_working_zoom_gives_the_median_fragment_a_good_size_and_holds_steady(side):
    zoom = pyramid.working_zoom(np.array([side / 2, side, side * 3]))
    assert 55 <= side * zoom <= 125
    assert pyramid.working_zoom(np.array([side * 1.1]), current=zoom) == zoom


def test_pieces_from_one_to_fifty_centimetres_each_get_a_workable_scale():
    sides = np.array([118, 130, 600, 1200, 1300, 1400, 5900.0])  # at 300 dpi
    zoom = pyramid.working_zoom(sides)
    working = sides * zoom * pyramid.LEVEL_STEPS[pyramid.home_levels(sides, zoom, 1)]
    assert ((working >= 32) & (working <= 400)).all()


def test_untagged_scans_take_the_resolution_at_which_their_pieces_look_like_the_others():
    dpi, sides = np.repeat([600.0, 300, 0], [20, 6, 6]), np.repeat([200.0, 100, 104], [20, 6, 6])
    assert scale.reference_dpi(dpi, sides**2, None) == 300
    assert scale.reference_dpi(dpi[:26], sides[:26] ** 2, None) == 600
    assert scale.reference_dpi(dpi[26:], sides[26:] ** 2, None) == 0
