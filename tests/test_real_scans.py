"""Folders as archives have them, end to end."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from support import PHOTOS, f1, files_by_source, pixels, restore, save, table, truth_of

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.geometry.poses import compose, from_matrix, to_matrix
from archive_restore.matching.mirrored_outlines import pair_sides
from archive_restore.settings import SimulationSettings


def rescan(folder, change):
    """`change(number, rgba, path)` saves a scan anew, and returns its path and how much it was enlarged."""
    truth = truth_of(folder)
    for number, fragment in enumerate(truth["fragments"].values()):
        rgba = pixels(old := folder / "scans" / fragment["file"])
        old.unlink()
        path, zoom = change(number, rgba, old)
        half = (zoom - 1) / 2
        fragment["file"], fragment["at"] = (
            path.relative_to(folder / "scans").as_posix(),
            [zoom * at + half for at in fragment["at"]],
        )
        fragment["matrix"] = to_matrix(
            compose(from_matrix(fragment["matrix"]), (1 / zoom, -half / zoom * (1 + 1j)))
        ).tolist()
    (folder / "truth.json").write_text(json.dumps(truth))


def enlarged(rgba, zoom):
    return np.asarray(Image.fromarray(rgba).resize((rgba.shape[1] * zoom, rgba.shape[0] * zoom), Image.BILINEAR))


def test_plates_on_blue_black_and_white_are_restored_with_no_options(tmp_path):
    api.simulate(PHOTOS[1:4], tmp_path, SimulationSettings(pieces=(12, 12), longest_side_px=420, plates="mixed"))
    done = restore(tmp_path, pictures=True).exported
    assert (done.assemblies, done.set_aside, f1(tmp_path)) == (3, 9, 1)
    # The cup's white rim runs right across one piece on the white plate. If that cuts it in two, it must be flagged.
    assert (done.fragments, done.flagged) in [(36, 0), (37, 2)]
    assert {row["what"] for row in table(tmp_path / "out/set_aside.csv")} == {"ruler", "colour chart", "label"}
    assert len(list((tmp_path / "out/plates").iterdir())) == 3


def test_a_mix_of_formats_and_resolutions_restores_like_its_pngs(own_heap):
    def change(number, rgba, path):
        suffix, zoom, tag = [
            (".TIF", 2, 600),
            (".png", 1, 300),
            (".jp2", 1, 72),
            (".webp", 1, 96),
            (".bmp", 2, 600),
            (".tiff", 1, 72),
        ][number % 6]
        path = (path.parent / f"box {number % 4}" / path.name).with_suffix(suffix)
        path.parent.mkdir(exist_ok=True)
        picture = Image.fromarray(enlarged(rgba, zoom))
        if suffix == ".bmp":
            picture.getchannel("A").save(path.with_name(f"{path.stem}_mask.png"))
        (picture.convert("RGB") if suffix == ".bmp" else picture).save(path, dpi=(tag, tag))
        return path, zoom

    rescan(own_heap, change)
    done = restore(own_heap, pictures=True)
    assert (done.exported.fragments, done.exported.rejected, f1(own_heap)) == (36, 0, 1)
    zooms = {
        round(float(np.hypot(float(r["m00"]), float(r["m10"]))), 4) for r in table(own_heap / "out/placements.csv")
    }
    assert zooms == {1, 2}, "a canvas has the resolution of its finest scan"


def test_a_catalogue_overrides_wrong_tags_and_reaches_every_table_as_text(own_heap):
    rows = ["Inv. no;File;DPI;=note;x"]

    def change(number, rgba, path):
        zoom, path = 1 + number % 2, path.with_name(f"=cmd {path.name}")
        Image.fromarray(enlarged(rgba, zoom)).save(path, dpi=(400, 400))
        rows.append(f"P.{number};{path.stem};{300 * zoom};@SUM(1);{number}")
        return path, zoom

    rescan(own_heap, change)
    (own_heap / "scans/bad.png").write_bytes(b"")
    (own_heap / "catalogue.csv").write_text("\n".join([*rows, "-P.99;bad.png;300;;", "P.0;absent.png;300;;"]))
    assert restore(own_heap).exported.assemblies > 3
    done, out = restore(own_heap, catalogue=own_heap / "catalogue.csv"), own_heap / "out"
    assert (done.ingested.read, done.ingested.not_found) == (0, ["absent.png"])
    assert (done.exported.assemblies, done.exported.lone, f1(own_heap)) == (3, 0, 1)
    assert not restore(own_heap).changed, "the archive remembers the catalogue"
    assert all(
        row["inventory"] == f"P.{row['catalogue x']}" and row["'=note"] == "'@SUM(1)"
        for row in table(out / "placements.csv")
    )
    assert all(row["a_inventory"].startswith("P.") for row in table(out / "joins.csv"))
    assert all(row["inventory"].count("P.") == 12 for row in table(out / "assemblies.csv"))
    assert table(out / "rejected.csv")[0]["inventory"] == "'-P.99"
    cells = [cell for path in out.glob("*.csv") for row in table(path) for cell in (*row, *row.values())]
    assert not any(cell.startswith(("=", "@", "+")) for cell in cells)


def test_dpi_given_for_a_box_brings_it_to_scale(own_heap, tmp_path):
    def change(number, rgba, path):
        save(path := path.parent / str(1 + number % 2) / path.name, enlarged(rgba, 1 + number % 2))
        return path, 1 + number % 2

    rescan(own_heap, change)
    for zoom in (1, 2):
        api.ingest(own_heap / f"scans/{zoom}", own_heap / "archive", dpi=300 * zoom)
    assert restore(own_heap).ingested.read == 0
    assert f1(own_heap) == 1


def test_pieces_fifty_times_the_size_of_others_live_in_one_archive(tmp_path):
    api.simulate([PHOTOS[3]], tmp_path, SimulationSettings(pieces=(14, 14), longest_side_px=220))
    save(tmp_path / "mural.png", cv2.resize(pixels(PHOTOS[1]), None, fx=10, fy=10, interpolation=cv2.INTER_CUBIC))
    api.simulate([tmp_path / "mural.png"], tmp_path / "large", SimulationSettings(pieces=(4, 4), longest_side_px=6000))
    shutil.copytree(tmp_path / "large/scans", tmp_path / "scans", dirs_exist_ok=True)
    restore(tmp_path)
    assert f1(tmp_path) == api.evaluate(tmp_path / "large", tmp_path / "out")["f1"] == 1
    assert len(Archive(tmp_path / "archive").under("router")) > 1


def test_two_sides_are_one_fragment_whichever_way_up_it_lay_and_whatever_is_missing(tmp_path):
    api.simulate(
        PHOTOS[1:3], tmp_path, SimulationSettings(pieces=(12, 12), longest_side_px=400, two_sided=True, seed=3)
    )
    scans, fronts, truth = tmp_path / "scans", files_by_source(tmp_path)["coffee"], truth_of(tmp_path)
    backs = [front.replace("recto", "verso") for front in fronts]
    renamed = {
        fronts[0]: backs[0],
        backs[0]: fronts[0],
        backs[1]: backs[2],
        backs[2]: backs[1],
    }  # face down; mislabelled
    data = {new: (scans / old).read_bytes() for old, new in renamed.items()}
    for name, content in data.items():
        (scans / name).write_bytes(content)
    for fragment in truth["fragments"].values():
        fragment["file"] = renamed.get(fragment["file"], fragment["file"])
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (scans / backs[7]).unlink()
    done = restore(tmp_path, pictures=True).exported
    rows = {row["file"]: row for row in table(tmp_path / "out/placements.csv")}
    assert (len(rows), done.fragments, done.assemblies, done.lone) == (47, 26, 4, 0)
    assert api.evaluate(tmp_path, tmp_path / "out")["precision"] == 1
    paired = [rows[front]["fragment"] == rows[back]["fragment"] for front, back in zip(fronts[:4], backs, strict=False)]
    assert paired == [True, False, False, True]
    assert (rows[fronts[3]]["side"], rows[backs[3]]["side"]) == ("recto", "verso")
    other = {row["assembly"]: row["other_side"] for row in table(tmp_path / "out/assemblies.csv")}
    assert other[rows[fronts[3]]["assembly"]] == rows[backs[3]]["assembly"] == rows[fronts[0]]["assembly"]
    joins = [frozenset((row["a"], row["b"])) for row in table(tmp_path / "out/joins.csv")]
    assert len(joins) == len(set(joins))


def test_pieces_on_plates_that_only_the_catalogue_pairs_are_paired_by_outline(tmp_path):
    api.simulate([PHOTOS[3]], tmp_path, SimulationSettings(pieces=(12, 12), two_sided=True, plates="blue"))
    for path, name in zip(sorted((tmp_path / "scans").iterdir()), ("0417.jpg", "0952.jpg"), strict=True):
        path.rename(path.with_name(name))
    (tmp_path / "list.csv").write_text("file,inventory,side\n0417,P.1,r\n0952,P.1,v\n")
    assert restore(tmp_path).exported.fragments == 24
    done = restore(tmp_path, catalogue=tmp_path / "list.csv").exported
    assert (done.fragments, done.assemblies, done.lone) == (12, 2, 0)


def test_an_outline_that_fits_its_mirror_image_in_several_ways_is_not_paired():
    square = np.concatenate([(np.linspace(-50, 50, 100, endpoint=False) - 50j) * 1j**side for side in range(4)])
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    odd = (60 + 12 * np.sin(2 * angles) + 9 * np.sin(3 * angles + 1)) * np.exp(1j * angles)
    ((front, back, (rotation, translation)),) = pair_sides([square, odd], [(1j * odd.conj() + 40)[::-1], square], 1.0)
    assert (front, back) == (1, 0)
    assert (rotation, translation) == pytest.approx((1j, 40), abs=0.05)
