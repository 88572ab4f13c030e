"""The slopes of fracture faces, the search by them, and the faces that training sees."""

import numpy as np
import pytest

from archive_restore.geometry.relief import ROWS_MM
from archive_restore.geometry.ribbon import POINTS_PER_NODE, Ribbon
from archive_restore.matching.outlines import gather_outlines, loose_layout
from archive_restore.matching.seams import Seams
from archive_restore.materials.fresco.details import pack_detail
from archive_restore.materials.fresco.face_search import WRAP_NODES, best_stretch, propose_by_faces
from archive_restore.materials.fresco.face_slopes import gather_faces, measure_faces
from archive_restore.materials.fresco.fracture import Plaster, PlasterFracture
from archive_restore.materials.fresco.measuring import face_noise
from archive_restore.materials.fresco.profiles import gather_profiles
from archive_restore.models.descriptors import pack_nodes
from archive_restore.segmentation.slab_tables import find_table
from archive_restore.segmentation.slabs import PX_PER_MM, find_slab

NODES = 80
POINTS = POINTS_PER_NODE * NODES
CIRCLE = (50 * np.exp(2j * np.pi * np.arange(POINTS) / POINTS)).astype(np.complex64)
SEAM = np.arange(10, 40)  # the nodes of the first slab, which the second meets with its nodes 70 to 41
NO_RELIEF = np.empty((0, len(ROWS_MM)))


def slabs(count):
    """Reliefs, of which the first two share `SEAM`. The second has also been eroded, and is a little thinner."""
    rng = np.random.default_rng(0)
    reliefs = [face_noise(rng, POINTS, 1, 5) for _ in range(count)]
    on_seam = np.arange(2 * SEAM[0], 2 * SEAM[-1] + 1)
    reliefs[1][POINTS - on_seam] = -reliefs[0][on_seam]
    reliefs[1] += 0.3 * face_noise(rng, POINTS, 1, 3) - 3 * rng.random((POINTS, 1))
    for relief in reliefs:
        relief[:, 20:] = np.nan
    reliefs[1][:, 19] = np.nan
    return reliefs


def test_faces_speak_for_a_true_seam_and_against_others_and_pictures_have_none():
    faces = gather_faces([*slabs(3), NO_RELIEF], NODES * np.arange(5))
    facing = NODES - SEAM
    partners = [NODES + facing, NODES + facing - 5, 2 * NODES + facing, 3 * NODES + facing]
    nodes = np.c_[np.tile(SEAM, 4), np.concatenate(partners)]
    true, slid, stranger, picture = measure_faces(faces, Seams(None, None, np.full(4, len(SEAM)), nodes))
    assert true["face_evidence"] > 10
    assert min(true["face_fine_agreement"], true["face_coarse_agreement"]) > 0.7
    assert true["thickness_step_mm"] == 1
    assert max(slid["face_evidence"], stranger["face_evidence"]) < 0
    assert np.isnan(picture.tolist()).all()
    assert not len(measure_faces(faces, Seams(None, None, np.empty(0, int), nodes[:0])))


def test_the_best_stretch_is_what_trying_every_one_finds():
    gains = np.random.default_rng(0).normal(-0.5, 1, (23, 17)).astype(np.float32)

    def stretch(row, column, length):
        steps = np.arange(length)
        middle = (length - 1) // 2
        return gains[(row + steps) % 23, (column - steps) % 17].sum(), (row + middle) % 23, (column - middle) % 17

    best = max(stretch(row, column, length + 1) for row, column, length in np.ndindex(23, 17, WRAP_NODES))
    assert best_stretch(gains) == pytest.approx(best)


def test_a_lone_slab_finds_its_partner_by_its_face_alone_unless_that_edge_is_closed():
    reliefs = slabs(12)
    ribbons = [Ribbon(CIRCLE, np.zeros((POINTS, 7, 3), np.uint8), relief) for relief in reliefs]
    nodes = [pack_nodes(ribbon, np.zeros((NODES, 64))) for ribbon in ribbons]
    outlines = gather_outlines(nodes, np.full(12, -1), np.zeros((12, 2), complex))
    profiles = gather_profiles([CIRCLE] * 12, [pack_detail(ribbon, np.zeros(12)) for ribbon in ribbons], 1.0)
    faces = gather_faces(reliefs, outlines.starts)
    layout = loose_layout(np.full(12, NODES))

    pairs, middles = propose_by_faces(outlines, layout, profiles, faces, np.array([0]))
    on_first, on_second = middles[pairs.tolist().index([0, 1])]
    assert len(pairs) <= 3
    assert on_first in SEAM
    assert on_first + on_second == NODES

    layout.free[NODES : 2 * NODES] = False
    assert [0, 1] not in propose_by_faces(outlines, layout, profiles, faces, np.array([0])).pairs.tolist()


def test_training_sees_a_face_as_deep_and_as_rough_as_a_scan_shows_it():
    rng = np.random.default_rng(0)
    contour = (60 + 60j) + 50 * np.exp(2j * np.pi * np.arange(314) / 314)
    plaster = Plaster(flaked_share=0)
    body = PlasterFracture(rng, plaster).draw_body(rng, contour, contour)
    _, slab = find_slab(*body._draw_points(rng, np.full((120, 120, 4), 255, np.uint8)), None)
    scanned_mm = slab.relief.offsets_px / PX_PER_MM
    trained_mm = body.relief(rng).offsets_px / plaster.px_per_mm

    def depth(face_mm):
        return np.isfinite(face_mm).sum(1).mean()

    def roughness(face_mm):
        return np.diff(face_mm[:, 3:9], 2, axis=1).std()

    assert depth(trained_mm) == pytest.approx(depth(scanned_mm), abs=0.5)
    assert roughness(trained_mm) == pytest.approx(roughness(scanned_mm), rel=0.3)


def test_the_uneven_back_of_a_slab_is_no_table():
    rng = np.random.default_rng(0)
    contour = (60 + 60j) + 50 * np.exp(2j * np.pi * np.arange(314) / 314)
    body = PlasterFracture(rng, Plaster(thickness_mm=10)).draw_body(rng, contour, contour)
    points, _ = body._draw_points(rng, np.full((120, 120, 4), 255, np.uint8))
    assert find_table(points, spacing_mm=0.9) is None
