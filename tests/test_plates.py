import cv2
import numpy as np
import pytest
from support import PHOTOS, pixels

from archive_restore.errors import ScanError
from archive_restore.geometry.raster import fill_polygon
from archive_restore.materials.weights_folders import Models
from archive_restore.photographs.ruler_reading import read_ruler
from archive_restore.segmentation.cutouts import cut_out, find_cutouts, measure
from archive_restore.segmentation.detections import Box
from archive_restore.segmentation.given_masks import pieces_in_mask
from archive_restore.segmentation.straight_sides import four_corners
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.damage import Damage, through_jpeg
from archive_restore.simulation.pieces import tear_picture
from archive_restore.simulation.plate_layout import BACKINGS, lay_out
from archive_restore.simulation.tears import TearStyle
from archive_restore.stages.batch_writer import networks_of


def find(picture, mask=None):
    masked = None if mask is None else pieces_in_mask(mask)
    return find_cutouts(np.ascontiguousarray(picture), masked, networks_of(Models()["torn"]))


def torn(picture):
    return [
        piece.rgba for piece in tear_picture(np.random.default_rng(0), picture, 12, Condition(TearStyle(), Damage()))
    ]


def page(paper, ink):
    sheet = np.full((400, 480, 3), paper, np.uint8)
    for line in range(20, 400, 24):
        cv2.putText(
            sheet, "the quick brown fox jumps over a lazy dog " * 2, (-line // 3, line), 0, 0.55, ink, 1, cv2.LINE_AA
        )
    return sheet


def blob(centre, radius, shape=(400, 500)):
    angles = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    return fill_polygon(centre + radius * (1 + 0.1 * np.sin(5 * angles)) * np.exp(1j * angles), *shape)


def on_blue(mask):
    return np.where(mask[..., None], (210, 180, 120), BACKINGS["blue"]).astype(np.uint8)


def whole_mask(found, shape):
    mask = np.zeros(shape[:2], bool)
    for cutout in found.cutouts:
        cutout.box.within(mask)[:] |= cutout.alpha > 127
    return mask


@pytest.mark.parametrize(
    ("backing", "picture"),
    [
        *((name, pixels(PHOTOS[3])) for name in BACKINGS),
        ("white", page((238, 234, 222), (20, 20, 20))),
        ("black", page((200, 190, 170), (16, 16, 18))),
    ],
    ids=[*BACKINGS, "pale paper on white", "black ink on black"],
)
def test_every_piece_is_found_to_a_fraction_of_a_pixel_and_the_equipment_set_aside(backing, picture):
    pieces = torn(picture)
    plate, corners = lay_out(np.random.default_rng(1), pieces, backing)
    found = find(through_jpeg(plate, 90))
    truth = np.zeros(plate.shape[:2], bool)
    for piece, corner in zip(pieces, corners, strict=True):
        truth[int(corner.imag) :, int(corner.real) :][: piece.shape[0], : piece.shape[1]] |= piece[..., 3] > 0
    assert len(found.cutouts) == 12
    assert sorted(note.what for note in found.notes if note.set_aside) == ["colour chart", "label", "ruler"]
    edge_px = sum(len(c) for c in cv2.findContours(truth.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0])
    assert (whole_mask(found, plate.shape) ^ truth).sum() / edge_px < (0.75 if backing == "white" else 0.5)


@pytest.mark.parametrize("size", [1, 7], ids=["small plate", "large plate"])
def test_no_backing_colour_is_left_at_the_edge(size):
    truth = blob(size * (250 + 200j), size * 120, (400 * size, 500 * size))
    plate = cv2.GaussianBlur(on_blue(truth), (0, 0), 0.6)
    found = find(plate)
    rgba = cut_out(plate, found.cutouts[0])
    assert np.percentile(np.abs(rgba[rgba[..., 3] > 127][:, :3].astype(int) - (210, 180, 120)), 99.9) < 8
    assert (whole_mask(found, plate.shape) ^ truth).sum() / (2 * np.pi * 120 * size) < 0.3


def test_a_hole_stays_open_and_a_piece_that_runs_off_is_kept_and_flagged():
    truth = blob(150 + 200j, 100) & ~blob(150 + 200j, 30) | blob(480 + 200j, 90)
    found = find(on_blue(truth))
    assert (whole_mask(found, truth.shape) ^ truth).sum() < 400
    assert [(note.what, note.set_aside) for note in found.notes] == [("piece that runs off the scan", False)]


@pytest.mark.parametrize(("apart", "pieces", "note"), [(179.8, 2, "parted"), (168, 1, "may be several")])
def test_pieces_that_touch_are_parted_or_flagged(apart, pieces, note):
    y, x = np.indices((400, 500))
    found = find(on_blue((np.hypot(x - 150, y - 200) < 90) | (np.hypot(x - 150 - apart, y - 200) < 90)))
    assert len(found.cutouts) == len(found.notes) == pieces
    assert note in found.notes[0].what


def test_an_empty_plate_has_no_pieces_even_with_its_ruler():
    rng = np.random.default_rng(0)
    plate, _ = lay_out(rng, [np.pad(np.full((1, 1, 4), 255, np.uint8), ((0, 300), (0, 300), (0, 0)))], "blue")
    found = find(through_jpeg(plate, 85))
    assert not found.cutouts
    assert sorted(note.what for note in found.notes) == ["colour chart", "empty plate", "label", "ruler"]


@pytest.mark.parametrize(
    "picture",
    [*map(pixels, PHOTOS), np.pad(page((255,) * 3, (0,) * 3), ((40, 40), (40, 40), (0, 0)), constant_values=255)],
)
def test_a_scan_that_is_all_fragment_is_one_fragment(picture):
    (cutout,) = find(picture).cutouts
    assert measure(cutout).area_px == picture.shape[0] * picture.shape[1]


def test_strips_that_fill_more_of_the_sheet_than_its_card_are_the_pieces():
    sheet = np.full((900, 640, 3), (250, 180, 80), np.uint8)
    text = np.tile(page((255,) * 3, (0,) * 3), (3, 1, 1))[:900]
    for number in range(12):
        left = 14 + 52 * number
        sheet[:, left : left + 36] = text[:, 36 * number : 36 * (number + 1)]
    assert [cutout.alpha.shape for cutout in find(through_jpeg(sheet, 90)).cutouts] == [(900, 36)] * 12


def test_strips_on_a_pale_card_under_a_lid_are_whole_and_parted_where_they_touch():
    sheet = np.full((900, 640, 3), 255, np.uint8)
    sheet[10:860, 10:625] = (252, 243, 175)
    rows, columns = np.indices((900, 640))
    middles = [60, 120, 180, 240, 300 + 0.04 * rows, 360, 440, 500, 560]  # the fifth leans on the sixth
    strips = [(np.abs(columns - middle) < 14) & (rows > 40) & (rows < 865) for middle in middles]
    text = np.tile(page((255,) * 3, (0,) * 3), (3, 2, 1))[:900, :640]
    text[400:420] = 0
    for strip in strips:
        sheet[strip] = text[strip]
    found = find(through_jpeg(sheet, 90))
    assert len(found.cutouts) == len(strips)
    assert (whole_mask(found, sheet.shape) ^ np.any(strips, 0)).sum() < 0.06 * np.sum(strips)


def test_white_paper_under_a_white_lid_is_found():
    truth = np.any([blob(x + y, 66) for x in (100, 260, 410) for y in (105j, 290j)], axis=0)
    plate = np.where(truth[..., None], page((242, 242, 238), (20, 20, 20))[:, np.arange(500) % 480], np.uint8(249))
    found = find(through_jpeg(plate, 92))
    assert len(found.cutouts) == 6
    assert (whole_mask(found, plate.shape) ^ truth).sum() < 0.03 * truth.sum()


def test_a_piece_of_many_hues_is_no_chart_and_a_picture_cut_straight_is_no_ruler():
    hues = cv2.applyColorMap(np.tile(np.arange(500) * 3 % 256, (400, 1)).astype(np.uint8), cv2.COLORMAP_HSV) // 2 + 90
    corner = blob(200 + 150j, 130)
    corner[:150] = corner[:, :200] = False
    band = np.zeros_like(corner)
    band[170:230, 100:400] = True
    for shape, picture in ((corner, hues), (band, cv2.resize(pixels(PHOTOS[0]), (500, 400)))):
        found = find(np.where(shape[..., None], picture, np.uint8(BACKINGS["blue"])))
        assert len(found.cutouts) == 1


def test_a_piece_is_taken_off_its_tab_and_a_caption_is_none():
    rng = np.random.default_rng(0)
    plate = np.full((750, 1000, 3), 10, np.uint8)
    plate[250:420, 480:520] = rng.normal(36, 5, (170, 40, 1))
    piece = blob(500 + 430j, 30, plate.shape[:2])
    plate[piece] = 110
    cv2.putText(plate, "P.417-R", (760, 380), 0, 1.2, (90, 90, 90), 3, cv2.LINE_AA)
    found = find(cv2.GaussianBlur(plate, (0, 0), 0.6))
    assert len(found.cutouts) == 1
    assert (whole_mask(found, plate.shape) ^ piece).sum() < 0.15 * piece.sum()


def test_straight_sides_are_ruled_again_past_small_flaws_but_a_torn_side_is_not():
    def corners_of(mask):
        (outline,), _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        return four_corners(outline)

    mask = np.zeros((400, 500), bool)
    mask[100:201, 50:451] = True
    mask[94:100, 200:215] = True
    mask[195:201, 300:320] = False
    assert np.allclose(np.sort_complex(corners_of(mask).round()), [50 + 100j, 50 + 200j, 450 + 100j, 450 + 200j])
    assert corners_of(mask & ~blob(250 + 230j, 70)) is None


def test_equipment_with_no_straight_line_gives_no_scale():
    assert read_ruler(on_blue(blob(250 + 200j, 10)), Box(235, 185, 30, 30)) is None


def strip_of_text(width):
    return np.tile(page((255,) * 3, (0,) * 3), (3, 1, 1))[:, 100 : 100 + width]


@pytest.mark.parametrize("backing", [(245, 178, 234), (20, 20, 20)], ids=["pink", "black"])
def test_a_rim_of_backing_is_taken_off_a_cropped_strip(backing):
    rows, columns = np.indices((1200, 70))
    truth = np.abs(columns - 35 - 4 * np.sin(rows / 150)) < 30
    scan = np.where(truth[..., None], strip_of_text(70), np.uint8(backing))
    found = find(through_jpeg(scan, 95))
    assert len(found.cutouts) == 1
    assert (whole_mask(found, scan.shape) ^ truth).sum() / (2 * len(scan)) < 0.5


def test_print_along_the_side_of_a_strip_is_no_rim():
    ruled = strip_of_text(70).copy()
    ruled[:, :3] = 0
    pictured = strip_of_text(70).copy()
    pictured[200:700] = (200, 40, 40)
    for scan in (ruled, pictured):
        assert whole_mask(find(scan), scan.shape).all()


def test_the_users_alpha_or_mask_wins():
    plate = on_blue(blob(250 + 200j, 150))
    wanted = blob(100 + 100j, 50) | blob(400 + 300j, 40)
    alpha = wanted * np.uint8(255)
    grey = np.dstack([alpha] * 3)
    for found in (find(np.dstack([plate, alpha])), find(plate, grey), find(plate, ~grey), find(plate, grey // 255)):
        assert len(found.cutouts) == 2
        assert np.array_equal(whole_mask(found, plate.shape), wanted)


def test_too_many_pieces_are_refused():
    alpha = np.tile(np.pad(np.full((15, 15), 255, np.uint8), 1), (72, 72))
    with pytest.raises(ScanError, match="5,184 separate pieces, over the limit of 5,000"):
        find(np.dstack([alpha] * 4))
