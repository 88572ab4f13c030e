"""Funkhouser's properties, on shapes whose answers are known."""

import numpy as np
import pytest

from archive_restore.geometry.curves import inward_normals, resampled
from archive_restore.geometry.relief import ROWS_MM
from archive_restore.geometry.ribbon import Ribbon
from archive_restore.matching import feature_schema as features
from archive_restore.matching.fitting import SEED
from archive_restore.materials.fresco.details import front_colours, pack_detail
from archive_restore.materials.fresco.funkhouser_features import match_properties
from archive_restore.materials.fresco.profiles import gather_profiles
from archive_restore.materials.fresco.ribbon_matcher import best_window, propose_by_shape

STEP_MM = 0.25
HALF_PI = np.pi / 2


def box(left, right, height=60, edge=lambda y: 0 * y):
    """A rectangle whose side at x = 0, if it has one, follows `edge`."""
    y = np.linspace(0, height, 2000)
    sides = [x + (edge(y) if x == 0 else 0) + 1j * y for x in (right, left)]
    return resampled(np.r_[sides[0], sides[1][::-1]], STEP_MM)


def profiles(contours, faces=(None, None), colours=([0] * 12,) * 2):
    details = [pack_detail(Ribbon(c, None, face), own) for c, face, own in zip(contours, faces, colours, strict=True)]
    return gather_profiles(contours, details, 1.0)


def measure(*contours, pose=(1, 0), **more):
    seeds = np.array([(0, 1, *pose, 0, 0, 0)], SEED)
    return dict(zip(features.PROPERTIES, match_properties(profiles(contours, **more), seeds)[0], strict=True))


def face(contour, thickness_mm, bulge=lambda y, z: 0 * y * z):
    """A fracture face that stands out by `bulge` along x = 0."""
    on_seam = np.abs(contour.real) < 3
    along_x = np.abs(inward_normals(contour, 2).real)
    offsets = (on_seam * along_x)[:, None] * bulge(contour.imag[:, None], ROWS_MM)
    return np.where(thickness_mm >= ROWS_MM, offsets, np.nan)


def check(found, tolerance, **expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=tolerance, abs=tolerance)


def test_there_are_64_and_pictures_lack_just_the_3d_ones():
    found = measure(box(-40, 0), box(0, 20))
    absent = {name for name, value in found.items() if np.isnan(value)}
    assert len(found) == 64 and absent == {*features.RIBBON_PROPERTIES, "ribbon_matcher_volume", "thickness_l2"}


@pytest.mark.parametrize("gap_mm", [0, 3])
def test_two_rectangles_side_by_side_with_any_gap_closed(gap_mm):
    rotation = np.exp(0.7j)
    check(
        measure(box(-40, 0), box(0, 20) / rotation, pose=(rotation, gap_mm)), 0.03,
        contour_contact_length=60, contour_contact_density=1, contour_contact_rmsd=0, contour_contact_linearity=0,
        contour_length_over_longer_perimeter=60 / 200, contour_length_over_shorter_perimeter=60 / 160,
        contour_length_over_larger_root_area=60 / 2400**0.5, contour_length_over_smaller_root_area=60 / 1200**0.5,
        contour_merge_convexity=1, contour_convexity_fraction_min=1, contour_convexity_fraction_max=1,
        contour_overlap_depth_mean=0, area_fraction=0.5, ribbon_matcher_rmsd=0, ribbon_matcher_error=0,
    )  # fmt: skip


def test_an_l_shape_has_its_convexity_and_a_t_junction():
    check(
        measure(box(-40, 0), box(0, 20, 30)), 0.12,
        contour_junction_min_interior=HALF_PI, contour_junction_max_interior=np.pi,
        contour_junction_min_exterior=HALF_PI, contour_junction_max_exterior=np.pi,
    )  # fmt: skip
    convexity = 3000 / 3300
    check(
        measure(box(-40, 0), box(0, 20, 30)), 0.01,
        contour_merge_convexity=convexity, contour_convexity_fraction_min=1 / convexity,
        contour_convexity_fraction_max=1 / convexity,
    )  # fmt: skip


def test_a_wavy_edge_against_a_straight_one_and_against_its_own_partner():
    height, rate = 0.4, 2 * np.pi / 12

    def wave(y):
        return height * np.cos(rate * y)

    found, rms = measure(box(-40, 0, 240, wave), box(0, 40, 240)), height / 2**0.5
    check(
        found,
        0.02,
        contour_contact_rmsd=rms,
        contour_overlap_depth_max=height,
        contour_overlap_depth_mean=height / HALF_PI,
    )
    check(found, 0.05, contour_overlap_area=240 * height / np.pi, contour_contact_linearity=rms / 2**0.5)
    for reach_mm in (4, 8, 16):
        y = 120 + np.linspace(-reach_mm, reach_mm, 99)
        check(found, 0.03, **{f"contour_window_rmsd_{reach_mm}mm": np.sqrt(np.mean(wave(y) ** 2))})
    check(found, 0.05, ribbon_matcher_rmsd=rms)  # and a little more, since the wavy side is the longer
    fitting = measure(box(-40, 0, 240, wave), box(0, 40, 240, wave))
    check(fitting, 0.02, contour_contact_rmsd=0, contour_contact_linearity=rms)
    assert fitting["contour_window_rmsd_16mm"] < STEP_MM / 2  # each window is centred on a whole point
    cornerless = box(-40, 0, 240, lambda y: wave(y) - 0.01 * np.maximum(np.abs(y - 120) - 100, 0) ** 2)
    found = measure(cornerless, box(0, 40, 240))
    for scale_mm in (1, 2, 4, 8):
        name, expected = f"contour_curvature_l2_{scale_mm}mm", 2 * rms * (1 - np.cos(rate * scale_mm)) / scale_mm**2
        assert found[name] == pytest.approx(expected, rel=0.15)


def test_a_notch_lowers_the_density_and_leaves_the_length():
    notched = box(-40, 0, edge=lambda y: -3.0 * (np.abs(y - 30) < 3))
    check(
        measure(notched, box(0, 20)), 0.04, contour_contact_length=63, contour_contact_density=(54 / 66 + 54 / 60) / 2
    )


def test_two_slabs_with_flat_faces():
    a, b = box(-40, 0), box(0, 20)
    found = measure(a, b, faces=(face(a, 10), face(b, 16)))
    check(
        found, 0.04,
        ribbon_contact_area=60 * 13, ribbon_contact_density=(1 + 10 / 16) / 2, ribbon_contact_length=60,
        ribbon_contact_rmsd=0, ribbon_contact_planarity=0, ribbon_area_over_larger_ribbon=0.3,
        ribbon_area_over_smaller_ribbon=60 / 160, ribbon_window_rmsd_4mm=0, ribbon_window_rmsd_8mm=0,
        ribbon_window_rmsd_16mm=0, thickness_l2=36, ribbon_matcher_rmsd=0, ribbon_matcher_error=0.05 * 6,
    )  # fmt: skip
    for name in ("min_interior", "max_interior", "min_exterior", "max_exterior"):
        assert found[f"ribbon_junction_{name}"] == pytest.approx(HALF_PI * (1 + ("ext" in name)), abs=0.2)
    for scale_mm in (1, 2, 4, 8):
        check(
            found, 0.01, **{f"ribbon_horizontal_curvature_l2_{scale_mm}mm": found[f"contour_curvature_l2_{scale_mm}mm"]}
        )


def test_a_ridged_face_against_a_flat_one_and_against_its_own_partner():
    a, b, height, rate = box(-40, 0, 240), box(0, 40, 240), 0.4, 2 * np.pi / 8

    def ridges(y, z):
        return height * np.sin(rate * z) + 0 * y

    found, rms = measure(a, b, faces=(face(a, 24, ridges), face(b, 24))), height / 2**0.5
    check(found, 0.02, ribbon_contact_rmsd=rms, ribbon_contact_planarity=rms / 2**0.5, ribbon_matcher_rmsd=rms)
    check(found, 0.03, ribbon_window_rmsd_8mm=np.sqrt(np.mean(ridges(0, ROWS_MM[10:15]) ** 2)))
    check(found, 0.05, ribbon_matcher_volume=240 * np.maximum(ridges(0, ROWS_MM), 0).sum())
    for scale_mm in (1, 2):
        vertical = 2 * rms * (1 - np.cos(rate * scale_mm)) / scale_mm**2
        mean = np.hypot(vertical, found[f"ribbon_horizontal_curvature_l2_{scale_mm}mm"]) / 2
        check(
            found,
            0.015,
            **{f"ribbon_vertical_curvature_l2_{scale_mm}mm": vertical, f"ribbon_mean_curvature_l2_{scale_mm}mm": mean},
        )
    fitting = measure(a, b, faces=(face(a, 24, ridges), face(b, 24, lambda y, z: -ridges(y, z))))
    check(fitting, 0.02, ribbon_contact_rmsd=0, ribbon_contact_planarity=rms, ribbon_vertical_curvature_l2_1mm=0)


def test_the_colours_of_two_fronts():
    plain, mixed = np.full((20, 20, 4), (255, 0, 0, 255), np.uint8), np.full((20, 20, 4), (0, 0, 0, 255), np.uint8)
    mixed[:5, :, 1:3] = (255, 51)
    found = measure(box(-40, 0), box(0, 20), colours=(front_colours(plain), front_colours(mixed)))
    lit = np.array([0, 1, 0.2, 0.59 + 0.022])
    steps = {"mean": [1, 0, 0, 0.3] - lit / 4, "median": np.array([1, 0, 0, 0.3]), "variance": lit**2 * 3 / 16}
    for statistic, values in steps.items():
        names = (f"front_{statistic}_{channel}_l2" for channel in ("red", "green", "blue", "luminance"))
        check(found, 0.002, **dict(zip(names, values**2, strict=True)))


def test_the_incremental_search_finds_what_trying_every_window_does():
    rng, width = np.random.default_rng(0), 9
    a, b = (np.cumsum(rng.normal(size=(count, 3, 2)) @ [1, 1j], axis=0) for count in (40, 31))

    def rmsd(i, j):
        steps = np.arange(width) - width // 2
        p, q = a[(i + steps) % len(a)].ravel(), b[(j - steps) % len(b)].ravel()
        p, q = p - p.mean(), q - q.mean()
        return np.sqrt(np.mean(np.abs(p - q * np.exp(1j * np.angle(p @ q.conj()))) ** 2))

    assert best_window(a, b, width) == pytest.approx(min((rmsd(i, j), i, j) for i in range(40) for j in range(31)))


def test_plain_pieces_are_paired_by_shape_alone():
    def blob(seed):
        radii = 30 + np.fft.irfft(np.r_[0, 0, np.random.default_rng(seed).normal(0, 150, (9, 2)) @ [1, 1j]], 400)
        return radii * np.exp(2j * np.pi * np.arange(400) / 400)

    host = blob(0)
    guest = np.r_[host[150::-1], 2.2 * host[:151:10]]
    contours = [resampled(curve, 2) for curve in (host, blob(1), blob(2), guest * 1j)]
    pairs, nodes = propose_by_shape(profiles(contours, [None] * 4, [np.zeros(12)] * 4), np.array([0]))
    on_host, on_guest = nodes[pairs.tolist().index([0, 3])] * 2
    assert abs(contours[0][on_host] * 1j - contours[3][on_guest]) < 5
