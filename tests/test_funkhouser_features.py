"""Funkhouser's properties and the ribbon-matcher, on shapes whose answers are known."""

import numpy as np
import pytest

from archive_restore.geometry.curves import inward_normals, resampled
from archive_restore.geometry.poses import IDENTITY
from archive_restore.geometry.relief import ROWS_MM
from archive_restore.geometry.ribbon import Ribbon
from archive_restore.matching.seams import POSE_HYPOTHESIS
from archive_restore.materials.fresco.details import front_colours, pack_detail
from archive_restore.materials.fresco.fresco_schema import PROPERTIES, RIBBON_PROPERTIES
from archive_restore.materials.fresco.funkhouser_features import match_properties
from archive_restore.materials.fresco.profiles import gather_profiles
from archive_restore.materials.fresco.ribbon_matcher import best_windows, propose_by_shape

STEP_MM = 0.25
HALF_PI = np.pi / 2
WAVE_MM = 0.4  # the height of the waves and ridges below
WAVE_RMS_MM = WAVE_MM / 2**0.5
WAVE_RATE = 2 * np.pi / 12  # in radians a millimetre
RIDGE_RATE = 2 * np.pi / 8


def wave(y):
    return WAVE_MM * np.cos(WAVE_RATE * y)


def ridges(depth_mm):
    return WAVE_MM * np.sin(RIDGE_RATE * depth_mm)


def curvature_rms(rate, scale_mm):
    """Of a wave, by second differences over `scale_mm`."""
    return 2 * WAVE_RMS_MM * (1 - np.cos(rate * scale_mm)) / scale_mm**2


def box(left, right, height=60, edge=np.zeros_like):
    """A rectangle whose side at x = 0, if it has one, follows `edge`."""
    y = np.linspace(0, height, 2000)
    right_side, left_side = (x + (edge(y) if x == 0 else 0) + 1j * y for x in (right, left))
    return resampled(np.r_[right_side, left_side[::-1]], STEP_MM)


def face(contour, thickness_mm, bulge=np.zeros_like):
    """A fracture face that stands out along x = 0 by `bulge` of the depth."""
    on_seam = np.abs(contour.real) < 3
    along_x = np.abs(inward_normals(contour, 2).real)
    offsets = (on_seam * along_x)[:, None] * bulge(ROWS_MM)
    return np.where(thickness_mm >= ROWS_MM, offsets, np.nan)


def profiles(contours, faces=None, colours=None):
    faces = faces or [None] * len(contours)
    colours = colours or [np.zeros(12)] * len(contours)
    ribbons = [Ribbon(contour, None, relief) for contour, relief in zip(contours, faces, strict=True)]
    return gather_profiles(contours, list(map(pack_detail, ribbons, colours)), 1.0)


def measure(*contours, pose=IDENTITY, **more):
    pair = np.zeros(1, POSE_HYPOTHESIS)
    pair["b"] = 1
    pair["rotation"], pair["translation"] = pose
    return match_properties(profiles(contours, **more), pair)[0]


def check(found, tolerance, **expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=tolerance, abs=tolerance)


def test_there_are_64_and_pictures_lack_just_the_3d_ones():
    found = measure(box(-40, 0), box(0, 20))
    absent = {name for name in PROPERTIES if np.isnan(found[name])}
    assert len(PROPERTIES) == 64
    assert absent == {*RIBBON_PROPERTIES, "ribbon_matcher_volume", "thickness_l2"}


@pytest.mark.parametrize("gap_mm", [0, 3])
def test_two_rectangles_side_by_side_with_any_gap_closed(gap_mm):
    rotation = np.exp(0.7j)
    check(
        measure(box(-40, 0), box(0, 20) / rotation, pose=(rotation, gap_mm)),
        0.03,
        contour_contact_length=60,
        contour_contact_density=1,
        contour_contact_rmsd=0,
        contour_contact_linearity=0,
        contour_length_over_longer_perimeter=60 / 200,
        contour_length_over_shorter_perimeter=60 / 160,
        contour_length_over_larger_root_area=60 / 2400**0.5,
        contour_length_over_smaller_root_area=60 / 1200**0.5,
        contour_merge_convexity=1,
        contour_convexity_fraction_min=1,
        contour_convexity_fraction_max=1,
        contour_overlap_depth_mean=0,
        area_fraction=0.5,
        ribbon_matcher_rmsd=0,
        ribbon_matcher_error=0,
    )


def test_two_pieces_that_do_not_touch_have_no_contact_to_measure():
    found = measure(box(-40, 0), box(20, 40))
    check(found, 1e-6, contour_contact_length=0, contour_overlap_area=0, contour_overlap_depth_max=0)
    assert np.isnan([found["contour_contact_rmsd"], found["ribbon_matcher_error"]]).all()


def test_an_l_shape_has_its_convexity_and_a_t_junction():
    found = measure(box(-40, 0), box(0, 20, 30))
    check(found, 0.12, contour_junction_min_interior=HALF_PI, contour_junction_max_interior=np.pi)
    check(found, 0.12, contour_junction_min_exterior=HALF_PI, contour_junction_max_exterior=np.pi)
    convexity = 3000 / 3300
    check(found, 0.01, contour_merge_convexity=convexity)
    check(found, 0.01, contour_convexity_fraction_min=1 / convexity, contour_convexity_fraction_max=1 / convexity)


def test_a_wavy_edge_against_a_straight_one():
    found = measure(box(-40, 0, 240, wave), box(0, 40, 240))
    check(found, 0.02, contour_contact_rmsd=WAVE_RMS_MM)
    check(found, 0.02, contour_overlap_depth_max=WAVE_MM, contour_overlap_depth_mean=WAVE_MM / HALF_PI)
    check(found, 0.05, contour_overlap_area=240 * WAVE_MM / np.pi, contour_contact_linearity=WAVE_RMS_MM / 2**0.5)
    for reach_mm in (4, 8, 16):
        y = 120 + np.linspace(-reach_mm, reach_mm, 99)
        check(found, 0.03, **{f"contour_window_rmsd_{reach_mm}mm": np.sqrt(np.mean(wave(y) ** 2))})
    check(found, 0.05, ribbon_matcher_rmsd=WAVE_RMS_MM)  # and a little more, since the wavy side is the longer


def test_the_curvature_of_a_wavy_edge_against_a_straight_one():
    cornerless = box(-40, 0, 240, lambda y: wave(y) - 0.01 * np.maximum(np.abs(y - 120) - 100, 0) ** 2)
    found = measure(cornerless, box(0, 40, 240))
    for scale_mm in (1, 2, 4, 8):
        expected = curvature_rms(WAVE_RATE, scale_mm)
        assert found[f"contour_curvature_l2_{scale_mm}mm"] == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("height", [228, 240])
def test_a_wavy_edge_against_its_own_partner(height):
    """Each side's window is centred on its own contact region, which ends on that side's own points.

    So even in a perfect fit the two windows lie apart along the seam, by as much as the middles of those points do,
    and that is their RMSD. At one of these heights the middles happen to coincide; at the other they do not.
    """
    a = box(-40, 0, height, wave)
    b = box(0, 40, height, wave)

    def middle_of_contact(contour, inward):
        faces_the_other = (np.abs(contour.real) < 1) & (inward * inward_normals(contour, 1).real > 0.5)
        return np.median(contour[faces_the_other].imag)

    found = measure(a, b)
    check(found, 0.02, contour_contact_rmsd=0, contour_contact_linearity=WAVE_RMS_MM)
    check(found, 0.005, contour_window_rmsd_16mm=abs(middle_of_contact(a, -1) - middle_of_contact(b, 1)))


def test_a_notch_lowers_the_density_and_leaves_the_length():
    notched = box(-40, 0, edge=lambda y: np.where(np.abs(y - 30) < 3, -3.0, 0))
    found = measure(notched, box(0, 20))
    check(found, 0.04, contour_contact_length=63, contour_contact_density=(54 / 66 + 54 / 60) / 2)


def test_two_slabs_with_flat_faces():
    a = box(-40, 0)
    b = box(0, 20)
    found = measure(a, b, faces=(face(a, 10), face(b, 16)))
    check(
        found,
        0.04,
        ribbon_contact_area=60 * 13,
        ribbon_contact_density=(1 + 10 / 16) / 2,
        ribbon_contact_length=60,
        ribbon_contact_rmsd=0,
        ribbon_contact_planarity=0,
        ribbon_area_over_larger_ribbon=0.3,
        ribbon_area_over_smaller_ribbon=60 / 160,
        ribbon_window_rmsd_4mm=0,
        ribbon_window_rmsd_8mm=0,
        ribbon_window_rmsd_16mm=0,
        thickness_l2=36,
        ribbon_matcher_rmsd=0,
        ribbon_matcher_error=0.05 * 6,
    )
    for extreme in ("min", "max"):
        assert found[f"ribbon_junction_{extreme}_interior"] == pytest.approx(HALF_PI, abs=0.2)
        assert found[f"ribbon_junction_{extreme}_exterior"] == pytest.approx(np.pi, abs=0.2)
    for scale_mm in (1, 2, 4, 8):
        of_contours = found[f"contour_curvature_l2_{scale_mm}mm"]
        check(found, 0.01, **{f"ribbon_horizontal_curvature_l2_{scale_mm}mm": of_contours})


def test_a_ridged_face_against_a_flat_one_and_against_its_own_partner():
    a = box(-40, 0, 240)
    b = box(0, 40, 240)
    found = measure(a, b, faces=(face(a, 24, ridges), face(b, 24)))
    check(found, 0.02, ribbon_contact_rmsd=WAVE_RMS_MM, ribbon_matcher_rmsd=WAVE_RMS_MM)
    check(found, 0.02, ribbon_contact_planarity=WAVE_RMS_MM / 2**0.5)
    check(found, 0.03, ribbon_window_rmsd_8mm=np.sqrt(np.mean(ridges(ROWS_MM[10:15]) ** 2)))
    check(found, 0.05, ribbon_matcher_volume=240 * np.maximum(ridges(ROWS_MM), 0).sum())
    for scale_mm in (1, 2):
        vertical = curvature_rms(RIDGE_RATE, scale_mm)
        mean = np.hypot(vertical, found[f"ribbon_horizontal_curvature_l2_{scale_mm}mm"]) / 2
        check(found, 0.015, **{f"ribbon_vertical_curvature_l2_{scale_mm}mm": vertical})
        check(found, 0.015, **{f"ribbon_mean_curvature_l2_{scale_mm}mm": mean})

    fitting = measure(a, b, faces=(face(a, 24, ridges), face(b, 24, lambda depth_mm: -ridges(depth_mm))))
    check(fitting, 0.02, ribbon_contact_rmsd=0, ribbon_vertical_curvature_l2_1mm=0)
    check(fitting, 0.02, ribbon_contact_planarity=WAVE_RMS_MM)


def test_the_colours_of_two_fronts():
    plain = np.full((20, 20, 4), (255, 0, 0, 255), np.uint8)
    mixed = np.full((20, 20, 4), (0, 0, 0, 255), np.uint8)
    mixed[:5, :, 1:3] = (255, 51)
    found = measure(box(-40, 0), box(0, 20), colours=(front_colours(plain), front_colours(mixed)))
    red = np.array([1, 0, 0, 0.3])
    lit = np.array([0, 1, 0.2, 0.59 + 0.022])
    steps = {"mean": red - lit / 4, "median": red, "variance": lit**2 * 3 / 16}
    for statistic, values in steps.items():
        names = (f"front_{statistic}_{channel}_l2" for channel in ("red", "green", "blue", "luminance"))
        check(found, 0.002, **dict(zip(names, values**2, strict=True)))


def test_the_incremental_search_finds_what_trying_every_window_does():
    rng = np.random.default_rng(0)
    width = 9
    a, b = (np.cumsum(rng.normal(size=(count, 3, 2)) @ [1, 1j], axis=0) for count in (40, 31))

    def rmsd(i, j):
        steps = np.arange(width) - width // 2
        on_a = a[(i + steps) % len(a)].ravel()
        on_b = b[(j - steps) % len(b)].ravel()
        on_a -= on_a.mean()
        on_b -= on_b.mean()
        return np.sqrt(np.mean(np.abs(on_a - on_b * np.exp(1j * np.angle(on_a @ on_b.conj()))) ** 2))

    assert best_windows(a, b, width) == pytest.approx(min((rmsd(i, j), i, j) for i in range(40) for j in range(31)))


def test_plain_pieces_are_paired_by_shape_alone():
    def blob(seed):
        radii = 30 + np.fft.irfft(np.r_[0, 0, np.random.default_rng(seed).normal(0, 150, (9, 2)) @ [1, 1j]], 400)
        return radii * np.exp(2j * np.pi * np.arange(400) / 400)

    host = blob(0)
    guest = np.r_[host[150::-1], 2.2 * host[:151:10]]
    contours = [resampled(curve, 2.0) for curve in (host, blob(1), blob(2), guest * 1j)]
    pairs, nodes = propose_by_shape(profiles(contours), np.array([0]))
    on_host, on_guest = nodes[pairs.tolist().index([0, 3])] * 2
    assert abs(contours[0][on_host] * 1j - contours[3][on_guest]) < 5
