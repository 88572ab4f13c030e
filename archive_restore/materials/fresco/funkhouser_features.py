"""The 64 match properties of Funkhouser et al. docs/frescoes.md says how we read the paper where it is unclear.

Each function that takes `out` writes some of them, by name, into the record of one pair. Small arrays hold a value for
each of the two pieces.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, compose
from archive_restore.geometry.relief import CONTOUR_ROW
from archive_restore.matching.feature_table import blank_records, record_type
from archive_restore.matching.seams import fragment_pairs
from archive_restore.materials.fresco.contact_measures import (
    CONTACT_MM,
    Side,
    facing_windows,
    find_sides,
    horizontal_misfits,
    intersection,
    junction_angles,
    measure_fit,
    region_middle,
    region_vertices,
    rms_of_known,
    vertical_misfits,
    window_rmsd_mm,
)
from archive_restore.materials.fresco.contour_operations import (
    alignment,
    correspond,
    guess_nearest,
    hull_area,
    rms,
    touching_points,
)
from archive_restore.materials.fresco.fresco_schema import FRONT_STATISTICS, PROPERTIES
from archive_restore.materials.fresco.profiles import Profiles, are_slabs, contour_of, ribbon_of
from archive_restore.materials.fresco.ribbon_matcher import WINDOW_MM, WINDOWS_PER_CONTOUR, matcher_error

PROPERTY_RECORD = record_type(PROPERTIES, np.float64)

# The reach of each step of ICP. A pose leaves the eroded gap open, so two wider steps close it before the paper's ten.
ICP_REACHES_MM = (6.0, 2.0) + (CONTACT_MM,) * 10
SWATH_REACH_ROWS = 2  # a ribbon's windows take in this many rows either side of the middle one


@njit(cache=True)
def _icp_step(a: np.ndarray, b: np.ndarray, guesses_a: np.ndarray, reach_mm: float) -> Pose:
    """The pose that brings `b` closer to `a`."""
    on_a, on_b = touching_points(a, b, correspond(a, b, guesses_a, reach_mm))
    return alignment(on_a, on_b)


@njit(cache=True)
def _posed(ribbon: np.ndarray, pose: Pose) -> np.ndarray:
    rotation, translation = pose
    return rotation * ribbon + translation


@njit(cache=True)
def _region_lengths_mm(a: Side, b: Side) -> np.ndarray:
    return np.array([a.region.length * a.spacing_mm, b.region.length * b.spacing_mm])


@njit(cache=True)
def _perimeters_mm(a: Side, b: Side) -> np.ndarray:
    return np.array([len(a.ribbon) * a.spacing_mm, len(b.ribbon) * b.spacing_mm])


@njit(cache=True)
def _measure_contour_extent(a: Side, b: Side, areas_mm2: np.ndarray, out: np.record) -> None:
    lengths_mm = _region_lengths_mm(a, b)
    over_perimeters = lengths_mm / _perimeters_mm(a, b)
    over_root_areas = lengths_mm / np.sqrt(areas_mm2)
    out.contour_contact_length = lengths_mm.mean()
    out.contour_length_over_longer_perimeter = over_perimeters.min()
    out.contour_length_over_shorter_perimeter = over_perimeters.max()
    out.contour_length_over_larger_root_area = over_root_areas.min()
    out.contour_length_over_smaller_root_area = over_root_areas.max()


@njit(cache=True)
def _measure_contour_union(a: Side, b: Side, areas_mm2: np.ndarray, out: np.record) -> None:
    """How the two overlap, and how convex they are together. Convexity is area over the area of the hull."""
    overlap = intersection(a, b)
    out.contour_overlap_area = overlap.size
    out.contour_overlap_depth_mean = overlap.mean_depth_mm
    out.contour_overlap_depth_max = overlap.max_depth_mm

    points_a = a.ribbon.ravel()
    points_b = b.ribbon.ravel()
    merged_convexity = (areas_mm2.sum() - overlap.size) / hull_area(np.concatenate((points_a, points_b)))
    fractions = areas_mm2 / np.array([hull_area(points_a), hull_area(points_b)]) / merged_convexity
    out.contour_merge_convexity = merged_convexity
    out.contour_convexity_fraction_min = fractions.min()
    out.contour_convexity_fraction_max = fractions.max()


@njit(cache=True)
def _measure_contour_contact(a: Side, b: Side, out: np.record) -> None:
    fit = measure_fit(a, b)
    out.contour_contact_density = fit.density
    out.contour_contact_rmsd = fit.rmsd_mm
    out.contour_contact_linearity = fit.off_line_mm

    out.contour_curvature_l2_1mm = rms_of_known(horizontal_misfits(a, b, 1.0))
    out.contour_curvature_l2_2mm = rms_of_known(horizontal_misfits(a, b, 2.0))
    out.contour_curvature_l2_4mm = rms_of_known(horizontal_misfits(a, b, 4.0))
    out.contour_curvature_l2_8mm = rms_of_known(horizontal_misfits(a, b, 8.0))

    only_row = np.zeros(1, np.int64)
    out.contour_window_rmsd_4mm = window_rmsd_mm(a, b, 4.0, only_row)
    out.contour_window_rmsd_8mm = window_rmsd_mm(a, b, 8.0, only_row)
    out.contour_window_rmsd_16mm = window_rmsd_mm(a, b, 16.0, only_row)

    junctions = junction_angles(a, b, only_row[0])
    out.contour_junction_min_interior = junctions.min_interior
    out.contour_junction_max_interior = junctions.max_interior
    out.contour_junction_min_exterior = junctions.min_exterior
    out.contour_junction_max_exterior = junctions.max_exterior


@njit(cache=True)
def _measure_ribbon_extent(a: Side, b: Side, thicknesses_mm: np.ndarray, out: np.record) -> None:
    areas_mm2 = np.array([region_vertices(a) * a.spacing_mm, region_vertices(b) * b.spacing_mm])
    shares = areas_mm2 / (_perimeters_mm(a, b) * thicknesses_mm)
    out.ribbon_contact_area = areas_mm2.mean()
    out.ribbon_contact_length = _region_lengths_mm(a, b).mean()
    out.ribbon_area_over_larger_ribbon = shares.min()
    out.ribbon_area_over_smaller_ribbon = shares.max()
    out.ribbon_matcher_volume = intersection(a, b).size


@njit(cache=True)
def _measure_ribbon_curvatures(a: Side, b: Side, out: np.record) -> None:
    horizontal_1mm = horizontal_misfits(a, b, 1.0)
    horizontal_2mm = horizontal_misfits(a, b, 2.0)
    vertical_1mm = vertical_misfits(a, b, 1.0)
    vertical_2mm = vertical_misfits(a, b, 2.0)
    out.ribbon_horizontal_curvature_l2_1mm = rms_of_known(horizontal_1mm)
    out.ribbon_horizontal_curvature_l2_2mm = rms_of_known(horizontal_2mm)
    out.ribbon_horizontal_curvature_l2_4mm = rms_of_known(horizontal_misfits(a, b, 4.0))
    out.ribbon_horizontal_curvature_l2_8mm = rms_of_known(horizontal_misfits(a, b, 8.0))
    out.ribbon_vertical_curvature_l2_1mm = rms_of_known(vertical_1mm)
    out.ribbon_vertical_curvature_l2_2mm = rms_of_known(vertical_2mm)
    out.ribbon_mean_curvature_l2_1mm = rms_of_known((horizontal_1mm + vertical_1mm) / 2)
    out.ribbon_mean_curvature_l2_2mm = rms_of_known((horizontal_2mm + vertical_2mm) / 2)


@njit(cache=True)
def _measure_ribbon_contact(a: Side, b: Side, thicknesses_mm: np.ndarray, out: np.record) -> None:
    fit = measure_fit(a, b)
    out.ribbon_contact_density = fit.density
    out.ribbon_contact_rmsd = fit.rmsd_mm
    out.ribbon_contact_planarity = fit.off_line_mm

    _measure_ribbon_curvatures(a, b, out)

    middle_row = int(thicknesses_mm.min() / 2)
    swath = np.arange(max(middle_row - SWATH_REACH_ROWS, 0), min(middle_row + SWATH_REACH_ROWS + 1, a.ribbon.shape[1]))
    out.ribbon_window_rmsd_4mm = window_rmsd_mm(a, b, 4.0, swath)
    out.ribbon_window_rmsd_8mm = window_rmsd_mm(a, b, 8.0, swath)
    out.ribbon_window_rmsd_16mm = window_rmsd_mm(a, b, 16.0, swath)

    junctions = junction_angles(a, b, min(CONTOUR_ROW, middle_row))
    out.ribbon_junction_min_interior = junctions.min_interior
    out.ribbon_junction_max_interior = junctions.max_interior
    out.ribbon_junction_min_exterior = junctions.min_exterior
    out.ribbon_junction_max_exterior = junctions.max_exterior


@njit(cache=True)
def _measure_matcher_error(
    a: Side, b: Side, middles: tuple[float, float], thickness_step_mm: float, out: np.record
) -> None:
    """What the ribbon-matcher would make of the two windows about `middles`."""
    width_mm = min(WINDOW_MM, _perimeters_mm(a, b).min() / WINDOWS_PER_CONTOUR)
    on_a, on_b = facing_windows(a, b, middles, width_mm / 2, np.arange(a.ribbon.shape[1]))
    rotation, translation = alignment(on_a, on_b)
    rmsd_mm = rms(on_a - rotation * on_b - translation)
    out.ribbon_matcher_rmsd = rmsd_mm
    out.ribbon_matcher_error = matcher_error(rmsd_mm, thickness_step_mm)


@njit(cache=True)
def _measure_pair(profiles: Profiles, pair: np.ndarray, pose: Pose, out: np.record) -> None:
    a = pair[0]
    b = pair[1]
    spacings_mm = profiles.spacings_mm[pair]
    areas_mm2 = profiles.areas_mm2[pair]
    thicknesses_mm = profiles.thicknesses_mm[pair]
    thickness_step_mm = profiles.thicknesses_mm[a] - profiles.thicknesses_mm[b]
    out.thickness_l2 = thickness_step_mm**2
    out.area_fraction = areas_mm2.min() / areas_mm2.max()

    contour_a = contour_of(profiles, a)
    unposed_b = contour_of(profiles, b)
    contour_b = _posed(unposed_b, pose)
    guesses_a = guess_nearest(contour_a, contour_b)
    guesses_b = guess_nearest(contour_b, contour_a)
    for reach_mm in ICP_REACHES_MM:
        pose = compose(_icp_step(contour_a, contour_b, guesses_a, reach_mm), pose)
        contour_b = _posed(unposed_b, pose)

    side_a, side_b = find_sides(contour_a, contour_b, guesses_a, guesses_b, spacings_mm)
    contours_touch = side_a.region.length > 0
    middles = (region_middle(side_a), region_middle(side_b))
    _measure_contour_extent(side_a, side_b, areas_mm2, out)
    _measure_contour_union(side_a, side_b, areas_mm2, out)
    if contours_touch:
        _measure_contour_contact(side_a, side_b, out)

    if are_slabs(profiles, a, b):
        ribbon_a = ribbon_of(profiles, a)
        ribbon_b = _posed(ribbon_of(profiles, b), pose)
        ribbon_b = _posed(ribbon_b, _icp_step(ribbon_a, ribbon_b, guesses_a, CONTACT_MM))
        side_a, side_b = find_sides(ribbon_a, ribbon_b, guesses_a, guesses_b, spacings_mm)
        _measure_ribbon_extent(side_a, side_b, thicknesses_mm, out)
        if side_a.region.length > 0:
            _measure_ribbon_contact(side_a, side_b, thicknesses_mm, out)

    if contours_touch:  # on the ribbons if there are any, and otherwise on the contours
        _measure_matcher_error(side_a, side_b, middles, thickness_step_mm, out)


@njit(cache=True)
def _measure_pairs(
    profiles: Profiles, pairs: np.ndarray, rotations: np.ndarray, translations_mm: np.ndarray, out: np.ndarray
) -> None:
    for k in range(len(pairs)):
        _measure_pair(profiles, pairs[k], (rotations[k], translations_mm[k]), out[k])


def match_properties(profiles: Profiles, posed_pairs: np.ndarray) -> np.ndarray:
    """Of `PROPERTY_RECORD`, for a table of hypotheses or joins. What a pair lacks, as pictures do ribbons, is NaN."""
    properties = blank_records(len(posed_pairs), PROPERTY_RECORD)
    rotations = posed_pairs["rotation"].copy()
    translations_mm = posed_pairs["translation"] * profiles.mm_per_px
    _measure_pairs(profiles, fragment_pairs(posed_pairs), rotations, translations_mm, properties)
    fronts_a = profiles.fronts.take(posed_pairs["a"])
    fronts_b = profiles.fronts.take(posed_pairs["b"])
    for statistic in FRONT_STATISTICS:
        properties[f"front_{statistic}_l2"] = (fronts_a[statistic] - fronts_b[statistic]) ** 2
    return properties
