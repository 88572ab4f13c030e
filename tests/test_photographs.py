"""Photographs from a leaning camera and from two heights, with rulers and in uneven light."""

import shutil

import cameras
import cv2
import numpy as np
import pytest
from support import pixels, printed_page, save, table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.export.canvas import canvas_of
from archive_restore.geometry.perspective import Perspective, homography_of, projected
from archive_restore.photographs.camera_fit import fit_cameras
from archive_restore.photographs.even_light import in_even_light
from archive_restore.photographs.piece_outlines import PIECE, PieceOutlines
from archive_restore.photographs.ruler_reading import read_ruler
from archive_restore.photographs.telling_seams import SEAM_GUESS, telling_seams
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import Result
from archive_restore.segmentation.detections import Box
from archive_restore.verdicts.current_log import open_verdicts

PAGE_SIZE = (450, 600)
PAGE_CORNERS = np.array([0, 450, 450 + 600j, 600j])
PHOTOGRAPH_SIZE = (1150, 860)
PX_PER_MM = 5  # on the table


@pytest.fixture(scope="module")
def pieces():
    page = cv2.resize(printed_page("DejaVuSerif", 0), PAGE_SIZE, interpolation=cv2.INTER_AREA)
    return cameras.torn(page // 5 * 4 + 30, 12, seed=1)


@pytest.fixture(scope="module")
def photographed(pieces, tmp_path_factory):
    """A restored folder, and each piece's file and 3 x 3 from the page. The second camera is further, in less light."""
    folder = tmp_path_factory.mktemp("photographs")
    rng = np.random.default_rng(0)
    places = [complex(x, y) for x in (-310, 0, 310) for y in (-185, 110)]
    truth = {}
    for name, own, towards, zoom, light in (
        ("near.png", range(0, 12, 2), 0.6, 1, 1),
        ("far.png", range(1, 12, 2), 2.3, 0.72, 0.75),
    ):
        things = [(*pieces[piece], place, rng.uniform(0, 6.3)) for piece, place in zip(own, places, strict=True)]
        seen_by = cameras.camera(PHOTOGRAPH_SIZE, 20, towards, zoom)
        picture, matrices = cameras.photograph(things, PHOTOGRAPH_SIZE, seen_by)
        save(folder / "scans" / name, (picture * light).astype(np.uint8))
        truth |= {piece: (name, matrix) for piece, matrix in zip(own, matrices, strict=True)}
    api.restore(folder / "scans", folder / "archive", folder / "out", workers=1)
    return folder, truth


def rows_by_piece(rows, pieces, truth):
    def row_of(piece):
        file, matrix = truth[piece]
        centre = cameras.seen_at(matrix, pieces[piece][1])
        in_file = [row for row in rows if row["file"] == file]
        return min(in_file, key=lambda row: abs(complex(float(row["x"]), float(row["y"])) - centre))

    return {piece: row_of(piece) for piece in truth}


def homography_in(row):
    return np.array([float(row.get(f"h{i}{j}", 1)) for i in range(3) for j in range(3)]).reshape(3, 3)


def paper_levels(rgba, places):
    windows = [
        rgba[round(at.imag) - 20 : round(at.imag) + 20, round(at.real) - 20 : round(at.real) + 20] for at in places
    ]
    return np.array([np.percentile(window[..., 1], 90) for window in windows])


def test_a_letter_photographed_at_20_degrees_from_two_heights_comes_out_whole_and_square(photographed, pieces):
    folder, truth = photographed
    rows = rows_by_piece(table(folder / "out/placements.csv"), pieces, truth)
    assert len({row["assembly"] for row in rows.values()}) == 1
    for piece, row in rows.items():
        corners = projected(homography_in(row) @ truth[piece][1], PAGE_CORNERS)
        sides = corners - np.roll(corners, 1)
        assert np.degrees(np.angle(sides / np.roll(sides, 1))) == pytest.approx(90, abs=1)

        centre = np.array(complex(float(row["x"]), float(row["y"])))
        pose = homography_of(*(complex(float(row[f"m0{j}"]), float(row[f"m1{j}"])) for j in (0, 2)))
        assert abs(projected(pose, centre) - projected(homography_in(row), centre)) < 0.05
        assert np.abs(projected(pose, centre + 20) - projected(homography_in(row), centre + 20)) < 3


def test_the_gallery_has_even_light_and_the_master_the_scans_values(photographed, pieces):
    folder, truth = photographed
    rows = rows_by_piece(table(folder / "out/placements.csv"), pieces, truth)
    centres = [cameras.seen_at(homography_in(row) @ truth[piece][1], pieces[piece][1]) for piece, row in rows.items()]
    picture = pixels(folder / f"out/assemblies/{rows[0]['assembly']}.png")
    assert np.ptp(paper_levels(picture, centres)) < 12  # of 59

    inventory = Inventory(Archive(folder / "archive"))
    result = Result(inventory, open_verdicts(inventory))
    canvas = canvas_of(result, result.assemblies.named(rows[0]["assembly"]))
    master = canvas.render(0, 0, canvas.width, canvas.height)
    scanned = [234 if truth[piece][0] == "near.png" else 175 for piece in rows]
    assert paper_levels(master, centres) == pytest.approx(scanned, abs=4)
    assert (master[10:-10, 10:-10, 3] > 127).mean() > 0.98


def test_a_lock_between_photographs_holds_at_its_seam_and_is_undone_exactly(photographed, pieces, tmp_path):
    folder, truth = photographed
    archive = shutil.copytree(folder / "archive", tmp_path / "archive")
    before = api.results(archive).fragments()
    rows = rows_by_piece(before.to_dict("records"), pieces, truth)
    grown = [cv2.dilate(rgba[..., 3], None) > 0 for rgba, _ in pieces]
    a, b = max(
        ((a, b) for a in range(0, 12, 2) for b in range(1, 12, 2)), key=lambda ab: (grown[ab[0]] & grown[ab[1]]).sum()
    )
    y, x = np.nonzero(grown[a] & grown[b])
    seam = (x + 1j * y)[[len(x) // 5, -len(x) // 5]]
    on_a = projected(truth[a][1], seam)
    on_b = projected(truth[b][1], seam)
    rotation = np.diff(on_a).item() / np.diff(on_b).item()
    shift = on_a[0] - rotation * on_b[0]
    pose = f"angle={np.degrees(np.angle(rotation)):.4f} x={shift.real:.3f} y={shift.imag:.3f} zoom={abs(rotation):.6f}"

    def give(verdict):
        (tmp_path / "v.csv").write_text(f"a,b,verdict,pose\n{rows[a]['fragment']},{rows[b]['fragment']},{verdict}\n")
        return api.verdicts(tmp_path / "v.csv", archive, who="Ada")

    assert give(f"right,{pose}").unmet == []
    locked = rows_by_piece(api.results(archive).fragments().to_dict("records"), pieces, truth)
    assert np.abs(projected(homography_in(locked[a]), on_a) - projected(homography_in(locked[b]), on_b)).max() < 2
    api.export(archive, tmp_path / "out", pictures=False)
    (stored,) = table(tmp_path / "out/verdicts.csv")
    assert stored["state"] == "holds"
    numbers = [[float(term.partition("=")[2]) for term in cell.split()[:4]] for cell in (pose, stored["pose"])]
    assert numbers[1] == pytest.approx(numbers[0], abs=0.01)
    give("undo,")
    assert api.results(archive).fragments().equals(before)


def fit_flat(pieces, zooms, rulers=None):
    """Fits two photographs from straight above, which show alternate pieces at these zooms where they belong."""
    records = np.zeros(len(pieces), PIECE)
    records["photograph"] = np.arange(len(pieces)) % 2
    own_zooms = np.array(zooms)[records["photograph"]]
    masks = [
        cv2.resize(rgba[..., 3], None, fx=zoom, fy=zoom) for (rgba, _), zoom in zip(pieces, own_zooms, strict=True)
    ]
    records["centre"] = own_zooms * [centre for _, centre in pieces]
    records["area_px"] = [np.count_nonzero(mask) for mask in masks]
    records["scale"] = 1
    a, b = np.triu_indices(len(pieces), 1)
    guesses = np.zeros(len(a), SEAM_GUESS)
    guesses["a"] = a
    guesses["b"] = b
    guesses["rotation"] = own_zooms[a] / own_zooms[b]
    guesses["place"] = guesses["rotation"] * records["centre"][b]
    guesses["joined"] = True
    outlines = PieceOutlines(records, masks)
    flat = Perspective(
        np.full(2, 225 + 300j), np.full(2, 375.0), np.ones(2), np.zeros(2, complex), np.zeros(2, complex)
    )
    rulers = np.full((2, 2), complex("nan")) if rulers is None else np.array(rulers, complex)
    return fit_cameras(outlines, flat, np.ones(2, bool), rulers, telling_seams(outlines, flat, guesses))


def test_photographs_that_are_straight_are_left_alone(pieces):
    _, adopted = fit_flat(pieces, zooms=(1, 1))
    assert not adopted.any()


def test_a_ruler_keeps_its_length_and_seams_bring_the_other_photograph_to_it(pieces):
    fitted, adopted = fit_flat(pieces, zooms=(1, 0.8), rulers=[[100 + 300j, 350 + 300j], [np.nan, np.nan]])
    assert adopted[1]
    assert fitted.zoom == pytest.approx([1, 1.25], rel=0.01)


@pytest.mark.parametrize(
    ("ranks", "mm_per_tick"), [((5, 10), 1), ((10,), 1), ((2, 4, 8, 16), 25.4 / 16), ((5,), None), ((), None)]
)
def test_a_ruler_is_read_at_any_angle_if_its_ticks_tell_its_unit(ranks, mm_per_tick):
    size = (560, 560)
    ruler = cameras.ruler(PX_PER_MM, ranks, ticks=80)
    picture, (matrix,) = cameras.photograph([(ruler, 210 + 30j, 0, 2.2)], size, cameras.camera(size, 15, 1, 1))
    reading = read_ruler(picture, Box(20, 30, 520, 500))
    if mm_per_tick is None:
        assert reading is None
        return
    start, end = projected(np.linalg.inv(matrix), np.array([reading.start, reading.end]))
    assert reading.mm == pytest.approx(abs(end - start) / PX_PER_MM * mm_per_tick, rel=0.003)


def test_light_that_is_even_and_a_scanners_pieces_are_left_alone(pieces):
    fragments = [cv2.copyTo(rgba, rgba[..., 3]) for rgba, _ in pieces]
    poses = [(1 + 0j, 0j)] * len(pieces)
    photographs = np.arange(len(pieces)) % 2
    origins = np.zeros(len(pieces), complex)
    assert all(map(np.array_equal, in_even_light(fragments, poses, photographs, origins), fragments))

    dimmed = [
        (rgba * [0.7, 0.75, 0.8, 1]).astype(np.uint8) if dim else rgba
        for rgba, dim in zip(fragments, photographs, strict=True)
    ]
    evened = in_even_light(dimmed, poses, photographs, origins)
    assert all(map(np.array_equal, evened[::2], fragments[::2]))
    assert (
        max(np.abs(one.astype(int) - other).max() for one, other in zip(evened, fragments, strict=True)) < 12
    )  # of 70
