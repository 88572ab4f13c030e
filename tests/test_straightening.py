import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.raster import cover_polygon
from archive_restore.materials.strips import spines
from archive_restore.materials.strips.describer import StripsDescriber
from archive_restore.materials.strips.straightening import ROWS_PER_NODE, straighten, trace_edges

HALF_WIDTH_PX = 12
HALF_LENGTH_PX = 300
WORKING_LENGTH_PX = 1750


def curled_strip(angle, curl_px):
    """Its middle line, and its pixels. Each pixel's alpha is the share of it that the strip covers."""
    along = np.linspace(-1, 1, 2000)
    middle = np.exp(1j * angle) * (HALF_LENGTH_PX * along + 1j * curl_px * along**2) + 350 + 350j
    tangents = np.gradient(middle)
    aside = 1j * HALF_WIDTH_PX * tangents / np.abs(tangents)
    outline = np.r_[middle - aside, (middle + aside)[::-1]]
    rgba = np.full((700, 700, 4), 255, np.uint8)
    rgba[..., 3] = cover_polygon(np.stack([np.roll(outline, 1), outline], axis=1), 700, 700)
    return middle, rgba


def plain_strip(length_px, width_px, inked):
    rgba = np.full((length_px, width_px, 4), 255, np.uint8)
    if inked:
        rgba[np.arange(length_px) % 500 < 2, width_px // 3 : -width_px // 3, :3] = 0
    return rgba


@given(st.floats(-3, 3), st.floats(-60, 60))
def test_a_curled_strip_is_straightened_with_its_edges_where_they_are(angle, curl_px):
    middle, rgba = curled_strip(angle, curl_px)
    edges = trace_edges(straighten(rgba, 1))
    clear_of_the_ends = np.s_[:, 20:-20]
    from_middle_px, _ = cKDTree(as_xy(middle)).query(as_xy(edges.points[clear_of_the_ends].ravel()))
    assert np.abs(from_middle_px - HALF_WIDTH_PX).max() < 0.5

    # The spine is fitted to a mask of whole pixels, which may put it another half pixel aside.
    assert np.abs(edges.reach_px[:, 40:-40] - HALF_WIDTH_PX).max() < 1

    # It is fitted along the strip's chord, to which a curled strip's ends slant. It runs to each end's outer corner,
    # and is rounded to whole nodes. Over the last half slice it runs level, and so leaves the middle by 1.5 px at the
    # greatest curl. The edges' places, above, do not suffer from that.
    slant = np.sin(np.arctan(2 * abs(curl_px) / HALF_LENGTH_PX))
    extra_rows = edges.points.shape[1] - np.abs(np.diff(middle)).sum()
    assert abs(extra_rows) <= 2 * HALF_WIDTH_PX * slant + ROWS_PER_NODE / 2 + 1
    assert np.abs(edges.reach_px[clear_of_the_ends] - HALF_WIDTH_PX).max() < 0.5 + 1.5


def test_a_strip_too_large_to_fit_pixel_by_pixel_loses_none_of_its_paper(monkeypatch):
    _, rgba = curled_strip(1, 40)
    monkeypatch.setattr(spines, "MOST_FITTED_PIXELS", 1000)
    straight = straighten(rgba, 1)
    assert straight.image[..., 3].sum() == pytest.approx(rgba[..., 3].sum(), rel=0.002)
    assert np.abs(straight.reach_px()[40:-40] - HALF_WIDTH_PX).max() < 2  # half the grid's step


@pytest.mark.parametrize("lying", [False, True])
def test_a_strip_longer_than_opencv_can_remap_is_straightened_at_full_size(lying):
    rgba = plain_strip(65_500, 12, inked=True)
    straight = straighten(np.ascontiguousarray(np.rot90(rgba, lying)), 1)
    assert len(straight.spine) == 65_500
    assert np.abs(trace_edges(straight).reach_px - 6).max() < 0.05
    assert (straight.image[:, int(straight.middle), 0] < 128).sum() == (rgba[:, 6, 0] == 0).sum()


def test_straightening_takes_a_few_times_the_memory_of_the_strip():
    rgba = plain_strip(34_000, 700, inked=True)
    tracemalloc.start()
    try:
        straight = straighten(rgba, 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert straight.width_px() == pytest.approx(700, abs=1)
    assert peak < 5 * rgba.nbytes


@pytest.mark.parametrize(
    ("length_px", "width_px", "inked", "outcome"),
    [
        (3500, 80, True, "described"),
        (3500, 80, False, "blank"),
        (30_000, 80, True, "unmatchable"),  # 5 px wide at the working scale, and so all rim
        (30_000, 80, False, "blank"),
        (20_000, 130, True, "described"),  # 11 px wide, where its thin strokes have faded
        (1750, 5, True, "unmatchable"),  # all rim as scanned, so nobody can tell
        (1750, 5, False, "unmatchable"),
    ],
)
def test_only_a_strip_that_is_seen_to_be_bare_is_blank(length_px, width_px, inked, outcome):
    traced = StripsDescriber().trace(plain_strip(length_px, width_px, inked), WORKING_LENGTH_PX / length_px)
    assert traced.blank == (outcome == "blank")
    assert (traced.outline is not None) == (outcome == "described")


@pytest.mark.parametrize(("every_px", "blank"), [(600, True), (30, False)], ids=["punched", "writing cut out"])
def test_a_strip_with_many_holes_is_not_called_blank(every_px, blank):
    rgba = plain_strip(WORKING_LENGTH_PX, 40, inked=False)
    rgba[np.arange(len(rgba)) % every_px >= every_px - 12, 12:28] = 0
    assert StripsDescriber().trace(rgba, 1).blank == blank
