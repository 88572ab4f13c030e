import numpy as np
import pytest

from archive_restore.geometry.scale import scales_to_reference
from archive_restore.materials.planning import Claim, KnownZooms, Shapes, Sizes
from archive_restore.materials.registry import ALL_MATERIALS, material_named

TORN = material_named("torn").rules
STRIPS = material_named("strips").rules
FRESCO = material_named("fresco").rules


def sized(*sizes_px, withdrawn=0, scale=1.0, slabs=0):
    """Fragments as long as their side; the first few are `slabs`, and the last few `withdrawn`."""
    sizes_px = np.array(sizes_px, float)
    is_live = np.arange(len(sizes_px)) < len(sizes_px) - withdrawn
    return Sizes(sizes_px, sizes_px, np.full(len(sizes_px), scale), is_live, np.arange(len(sizes_px)) < slabs, dpi=76.2)


def summary(levels):
    """By number: the step, who takes part and who leads."""
    return {
        level.number: (level.step, np.flatnonzero(level.takes_part).tolist(), np.flatnonzero(level.leads).tolist())
        for level in levels
    }


def test_each_material_claims_its_own_shapes():
    # A scrap, a strip, a sliver too short for one, and a 3D scan.
    shapes = Shapes(
        length_px=np.array([500, 1700, 300, 200]),
        area_px=np.array([90_000, 60_000, 900, 20_000]),
        is_slab=np.array([False, False, False, True]),
    )
    assert TORN.claim(shapes).tolist() == [Claim.FALLBACK] * 4
    assert STRIPS.claim(shapes).tolist() == [Claim.NONE, Claim.BY_SHAPE, Claim.NONE, Claim.NONE]
    assert FRESCO.claim(shapes).tolist() == [Claim.NONE, Claim.NONE, Claim.NONE, Claim.CERTAIN]


@pytest.mark.parametrize("rules", [TORN, FRESCO])
@pytest.mark.parametrize(
    ("side_px", "known", "zoom"),
    [
        (120, KnownZooms(), 1),
        (368, KnownZooms(), 0.25),
        (130, KnownZooms(), 2**-0.5),
        (10, KnownZooms(), 2),
        (368, KnownZooms(last=0.4), 0.4),
        (368, KnownZooms(last=0.5), 0.25),
        (368, KnownZooms(last=0.4, last_was_stated=True), 0.25),
        (368, KnownZooms(stated=0.7, last=0.4), 0.7),
    ],
)
def test_the_zoom_of_outlines_is_the_stated_one_or_the_last_or_fits_the_median(rules, side_px, known, zoom):
    assert rules.working_zoom(sized(side_px, 9000, 9000, withdrawn=2), known) == zoom


@pytest.mark.parametrize(
    ("side_px", "slabs", "known", "zoom"),
    [
        (368, 2, KnownZooms(), 0.5),
        (368, 2, KnownZooms(last=0.5), 0.5),
        (368, 2, KnownZooms(last=0.25), 0.5),
        (368, 2, KnownZooms(stated=0.25), 0.25),
        (368, 1, KnownZooms(), 0.25),
        (100, 3, KnownZooms(), 1),
    ],
)
def test_large_slabs_are_not_shrunk_until_their_faces_vanish(side_px, slabs, known, zoom):
    assert FRESCO.working_zoom(sized(side_px, side_px, side_px, slabs=slabs), known) == zoom


@pytest.mark.parametrize(
    ("length_px", "known", "zoom"),
    [
        (3500, KnownZooms(), 0.5),
        (2100, KnownZooms(), 2**-0.25),
        (3500, KnownZooms(last=0.55), 0.55),
        (3500, KnownZooms(last=0.7), 0.5),
        (3500, KnownZooms(stated=1.0), 0.5),
    ],
)
def test_the_zoom_of_strips_comes_from_their_length(length_px, known, zoom):
    assert STRIPS.working_zoom(sized(length_px, 500, 500, withdrawn=2), known) == zoom


def test_torn_pieces_far_from_the_median_get_a_level_and_meet_the_others_there():
    levels = TORN.pyramid(sized(2400, 400, 400, 60), zoom=0.25)
    assert summary(levels) == {1: (0.25, [0], [0, 1, 2, 3]), 2: (1, [0, 1, 2], [1, 2, 3]), 3: (4, [0, 1, 2, 3], [3])}
    assert [level.number for level in levels] == [1, 2, 3]


def test_no_level_is_made_for_a_withdrawn_piece_or_to_enlarge_past_the_scans():
    assert summary(TORN.pyramid(sized(90, 2000, withdrawn=1), zoom=1)).keys() == {2}
    assert summary(TORN.pyramid(sized(90, 15), zoom=1)).keys() == {2}
    assert summary(TORN.pyramid(sized(90, 15, scale=0.5), zoom=1)).keys() == {2, 3}


@pytest.mark.parametrize(("count", "taking_part"), [(100, 102), (300, 2)])
def test_huge_pieces_meet_a_crumb_only_while_that_is_cheap(count, taking_part):
    finest = TORN.pyramid(sized(60, 400, *[1000] * count), zoom=0.25)[-1]
    assert finest.takes_part.sum() == taking_part


def test_strips_of_another_resolution_are_ordered_among_themselves():
    levels = STRIPS.pyramid(sized(1750, 1800, 3400), zoom=1)
    assert summary(levels) == {1: (0.5, [2], [2]), 2: (1, [0, 1], [0, 1])}


@pytest.mark.parametrize("material", ALL_MATERIALS, ids=lambda material: material.name)
def test_every_fragment_leads_at_a_level_that_a_placement_has_room_for(material):
    sizes = sized(*np.geomspace(20, 20_000, 30), scale=0.1)
    levels = material.rules.pyramid(sizes, material.rules.working_zoom(sizes, KnownZooms()))
    assert {level.number for level in levels} <= set(range(5))
    assert np.any([level.takes_part & level.leads for level in levels], axis=0).all()


def test_a_partition_holds_four_large_torn_assemblies_or_sixty_four_runs_of_strips():
    assert TORN.partition_bounds(1024) == FRESCO.partition_bounds(1024) == (1024, 256)
    assert STRIPS.partition_bounds(1024) == (512, 8)


def test_a_join_wakes_the_torn_pieces_along_its_seam_but_a_whole_run_of_strips():
    grown = np.array([True, True, False])
    along_new_seam = np.array([True, False, True])
    assert TORN.woken(grown, along_new_seam).tolist() == [True, False, False]
    assert STRIPS.woken(grown, along_new_seam).tolist() == [True, True, False]


def test_scans_of_unknown_resolution_are_not_scaled():
    assert scales_to_reference(np.array([600.0, 300, 0]), 300).tolist() == [0.5, 1, 1]
    assert scales_to_reference(np.array([0.0]), 0).tolist() == [1]
