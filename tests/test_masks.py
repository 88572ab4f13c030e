"""Mask files as annotation tools and paint programs save them, and files of several pages."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from support import PHOTOS, pixels, table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.readers.mask_names import find_masks
from archive_restore.results.fragment_pixels import cut_fragments
from archive_restore.results.inventory import Inventory
from archive_restore.stages import scan_pages

COLOURS = np.uint8([[0, 0, 0], [128, 0, 0], [0, 128, 0], [0, 0, 90], [255, 127, 14]])


def draw_labels():
    """Four pieces, of which the first two touch. The last is small."""
    labels = np.zeros((300, 300), np.uint8)
    corners = [
        [(20, 30), (110, 15), (95, 130), (35, 110)],
        [(110, 15), (200, 40), (170, 120), (95, 130)],
        [(130, 170), (280, 150), (255, 280), (190, 240)],
        [(30, 230), (54, 226), (55, 250), (32, 252)],
    ]
    for label, polygon in enumerate(corners, 1):
        cv2.fillPoly(labels, [np.array(polygon)], label)
    return labels


LABELS = draw_labels()
SOLID = np.where(LABELS > 0, 255, 0).astype(np.uint8)
PLATE = np.where(LABELS[..., None] > 0, pixels(PHOTOS[1])[50:350, 150:450], np.uint8([30, 60, 130]))


def saved(array, kind="PNG", palette=None, **options):
    picture = Image.fromarray(np.ascontiguousarray(array))
    if palette is not None:
        picture.putpalette(palette.tobytes())
    picture.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def tiff(*pages):
    """Each page is its samples and its resolution."""
    with tifffile.TiffWriter(stream := io.BytesIO()) as writer:
        for samples, resolution in pages:
            writer.write(samples, resolution=resolution)
    return stream.getvalue()


def blurred(array, sigma=1.0):
    return cv2.GaussianBlur(array, (0, 0), sigma)


def outlined(labels):
    """As Pascal VOC has it: a band of 255 round each piece."""
    return np.where(cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0, np.uint8(255), labels)


@pytest.fixture
def find(monkeypatch):
    """The pieces that a mask gives, drawn as labels, and the flags. Without a usable mask there are no pieces."""
    monkeypatch.setattr(scan_pages, "find_cutouts", lambda _, masked, __: scan_pages.Detections(masked or []))

    def find(mask, scan=None):
        ((_, decoded, found),) = scan_pages.find_on_pages(scan or saved(PLATE), mask, None)
        labels = np.zeros(decoded.pixels.shape[:2], int)
        for label, cutout in enumerate(found.cutouts, 1):
            cutout.box.within(labels)[cutout.alpha > 127] = label
        return labels, [note.what for note in found.notes if not note.set_aside]

    return find


def wrong_px(found, truth):
    assert found.max() == truth.max()
    shared = np.bincount((found * 5 + truth).ravel(), minlength=25).reshape(5, 5)
    return shared.sum() - shared.max(0).sum()


EXACT = {
    "numbered": lambda: saved(LABELS),
    "numbered in 16 bits": lambda: saved(LABELS.astype(np.uint16)),
    "numbered in 32 bits": lambda: tiff((LABELS.astype(np.int32) * 70_001, None)),
    "numbered in floats": lambda: tiff((LABELS.astype(np.float32), None)),
    "the backing is 1": lambda: saved(LABELS + 1),
    "down from 255": lambda: saved(-LABELS),
    "coloured": lambda: saved(COLOURS[LABELS]),
    "on white": lambda: saved(~COLOURS[LABELS]),
    "on nothing": lambda: saved(np.dstack([COLOURS[4 - LABELS], SOLID])),
    "palette": lambda: saved(LABELS, palette=COLOURS),
    "gif": lambda: saved(LABELS, "GIF", palette=COLOURS),
}
INEXACT = {
    "jpeg": lambda: saved(COLOURS[LABELS], "JPEG", quality=85),
    "smooth colours": lambda: saved(blurred(COLOURS[LABELS], 0.7)),
    "smooth greys": lambda: saved(blurred(LABELS * 60, 0.5)),
    "outlined": lambda: saved(outlined(LABELS)),
}


@pytest.mark.parametrize("kind", EXACT | INEXACT)
def test_each_label_is_a_piece_even_where_they_touch(kind, find):
    found, flags = find((EXACT | INEXACT)[kind]())
    outlines_px = 1200
    assert flags == []
    assert wrong_px(found, LABELS) <= (0 if kind in EXACT else 0.7 * outlines_px)


@pytest.mark.parametrize(
    "make",
    [
        lambda: saved(SOLID, "JPEG", quality=40),
        lambda: saved(~SOLID, "JPEG", quality=90),
        lambda: saved(blurred(SOLID, 2)),
        lambda: saved(blurred(SOLID - (SOLID > 0) * (np.arange(300, dtype=np.uint8) // 50))),
        lambda: saved(np.uint8([[68, 1, 84], [253, 231, 37]])[SOLID // 255]),
        lambda: saved(np.dstack([PLATE, SOLID])),
        lambda: saved(SOLID > 0),
    ],
)
def test_a_mask_of_two_values_does_not_shatter_however_it_was_saved(make, find):
    found, flags = find(make())
    assert flags == []
    assert wrong_px(found, np.uint8([0, 1, 1, 2, 0])[LABELS]) < 100, "with no label, the small piece is a crumb"


def test_a_rough_tight_or_partial_mask_is_used(find):
    rough = cv2.dilate(SOLID, np.ones((15, 15)))
    tight = cv2.erode(SOLID, np.ones((15, 15)))
    for mask in (rough, tight, np.roll(SOLID, 2, 0), LABELS == 1):
        found, flags = find(saved(mask))
        assert flags == []
        assert np.array_equal(found > 0, (mask > 0) & (found > 0))
        assert (found > 0).sum() > 0.95 * (mask > 0).sum()


def test_a_mask_that_does_not_fit_is_flagged_and_cuts_nothing(find):
    on_bare_backing = cv2.circle(np.zeros_like(SOLID), (70, 180), 30, 255, -1)
    for mask in (LABELS[::-1, ::-1], SOLID[:, ::-1], SOLID.T, np.roll(SOLID, 14, 1), on_bare_backing, SOLID[:, :250]):
        found, (flag,) = find(saved(mask))
        assert flag.startswith("mask that does not fit its scan")
        assert not found.any()


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1)])
def test_a_mask_may_be_drawn_before_or_after_the_exif_turn(orientation, turns, find):
    exif = Image.Exif()
    exif[274] = orientation
    photograph = saved(np.rot90(PLATE, turns), "JPEG", exif=exif)
    for mask in (LABELS, np.rot90(LABELS, turns)):
        found, flags = find(saved(mask), photograph)
        assert (wrong_px(found, LABELS), flags) == (0, [])


def test_masks_are_found_in_the_usual_layouts():
    pairs = {
        "a.tif": "a_mask.png",
        "B.JPG": "b.jpg.MASK.png",
        "x/c.tif": "x/masks/c.png",
        "d.png": "mask_d.png",
        "images/box 1/e.jpg": "masks/box 1/e.png",
        "images/box 2/e.jpg": "masks/box 2/e_mask.png",
        "set/plates/f.jpg": "set/Masks/f.jpg.png",
        "train/g.jpg": "train_masks/g_mask.gif",
        "test_images/g.jpg": "test_labels/g.png",
        "JPEGImages/h.jpg": "SegmentationObject/h.png",
        "i.tif": "i_cp_masks.png",
        "img_7.tif": "mask_7.png",
        "labels/j.tif": "labels/j_mask.png",
    }
    others = ["theatre_mask.jpg", "k.tif", "k_label.jpg", "masks/lone.png", "elsewhere/a.tif"]
    assert find_masks([*pairs, *pairs.values(), *others]) == pairs


def test_each_page_keeps_its_own_pieces_mask_resolution_and_place(tmp_path):
    (tmp_path / "scans").mkdir()
    tall = np.repeat(PLATE[150:, 120:], 2, axis=0)
    thumbnail = cv2.resize(PLATE[:150], (75, 38), interpolation=cv2.INTER_AREA)
    pages = tiff((PLATE[:150], (300, 300)), (thumbnail, None), (tall, (300, 600)))
    (tmp_path / "scans/batch.tif").write_bytes(pages)
    masks = tiff((LABELS[:150], None), (np.repeat(LABELS[150:, 120:], 2, axis=0), None))
    (tmp_path / "scans/batch_mask.tif").write_bytes(masks)
    api.restore(tmp_path / "scans", tmp_path / "archive", tmp_path / "out", pictures=False)

    rows = sorted(table(tmp_path / "out/placements.csv"), key=lambda row: row["scan_page"])
    assert [(row["file"], row["scan_page"]) for row in rows] == [("batch.tif", page) for page in "113"]
    y, x = np.argwhere(np.repeat(LABELS[150:, 120:], 2, axis=0)).mean(0)
    assert (float(rows[2]["x"]), float(rows[2]["y"])) == pytest.approx((x, y), abs=0.05)
    matrix = np.array([[float(rows[2][f"m{row}{column}"]) for column in "01"] for row in "01"])
    assert np.linalg.norm(matrix, axis=0) == pytest.approx([2, 1])
    (note,) = table(tmp_path / "out/set_aside.csv")
    assert (note["what"], note["scan_page"]) == ("smaller copy of page 1", "2")

    inventory = Inventory(Archive(tmp_path / "archive"))
    assert inventory.dpi.tolist() == [300, 300, 600]
    cuts = dict(cut_fragments(inventory.archive.segments, [inventory.batches.fragment_row(row) for row in range(3)]))
    for place, rgba in cuts.items():
        assert rgba[rgba[..., 3] > 0, :3].mean(0) == pytest.approx(PLATE[place + 1 == LABELS].mean(0), abs=1)
