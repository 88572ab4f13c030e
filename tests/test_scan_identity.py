"""A scan is known by its content and a piece by its looks, whatever becomes of files and folders."""

import json
import logging
import shutil

import cv2
import numpy as np
import pytest
from support import PHOTOS, assemblies, command, f1, files_by_source, pixels, printed_page, restore, save, table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.errors import ArchiveError, CatalogueError, RestoreError
from archive_restore.matching.same_piece import compare, signature
from archive_restore.retrieval.near_signatures import near_pairs
from archive_restore.settings import SimulationSettings


def scanned_again(rgba, degrees=40, zoom=1.0):
    """At another angle and resolution, a little darker, and with noise."""
    side = int(1.5 * zoom * max(rgba.shape))
    matrix = cv2.getRotationMatrix2D((rgba.shape[1] / 2, len(rgba) / 2), degrees, zoom)
    matrix[:, 2] += side / 2 - np.array(rgba.shape[1::-1]) / 2
    moved = cv2.warpAffine(cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA), matrix, (side, side))
    moved = cv2.cvtColor(moved, cv2.COLOR_mRGBA2RGBA)
    noise = np.random.default_rng(0).normal(0, 1.5, (side, side, 3))
    return np.dstack([np.clip(0.95 * moved[..., :3] + noise, 0, 255), 255 * (moved[..., 3] > 127)]).astype(np.uint8)


def fill(folder, heap, source, count=3):
    """A box whose files are numbered from 0001."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(files_by_source(heap)[source][:count], 1):
        shutil.copy(heap / "scans" / file, folder / f"{number:04}.png")
    return folder


def states(archive):
    return sorted((scan.file, scan.state, scan.inventory) for scan in api.scans(archive))


def test_a_file_cut_to_nothing_takes_no_scan_away(heap, tmp_path):
    box = fill(tmp_path / "box", heap, "coffee")
    api.ingest(box, tmp_path / "archive")
    (box / "0002.png").write_bytes(b"")
    done = api.ingest(box, tmp_path / "archive")
    assert (done.rejected, done.spoilt, api.status(tmp_path / "archive").fragments) == (1, ["0002.png"], 3)
    fill(box, heap, "coffee")
    assert api.ingest(box, tmp_path / "archive").rejected == 0
    assert [state for _, state, _ in states(tmp_path / "archive")] == ["in use"] * 3


def test_a_second_box_at_the_same_path_joins_the_first_and_is_told_apart(heap, tmp_path):
    (tmp_path / "list.csv").write_text("file,inventory\n0001.png,first")
    fill(tmp_path / "scans", heap, "coffee")
    restore(tmp_path, catalogue=tmp_path / "list.csv")
    fill(tmp_path / "scans", heap, "chelsea")
    done = restore(tmp_path)
    assert (done.exported.fragments, len(done.ingested.same_name), done.ingested.rescans) == (6, 3, [])
    rows = [row for row in table(tmp_path / "out/placements.csv") if row["file"] == "0001.png"]
    assert sorted(row["inventory"] for row in rows) == ["", "first"]
    listed = json.loads(command("scans", "--archive", tmp_path / "archive", "--json").stdout)
    assert {row["scan"] for row in rows} == {scan["scan"] for scan in listed if scan["file"] == "0001.png"}
    with pytest.raises(RestoreError, match=f"ambiguous.*{rows[0]['scan']}"):
        api.remove(["0001.png"], tmp_path / "archive")
    assert api.remove([tmp_path / "scans/0001.png"], tmp_path / "archive") == 1, "a path means what lies there now"
    assert states(tmp_path / "archive")[:2] == [("0001.png", "in use", "first"), ("0001.png", "withdrawn", "")]


@pytest.mark.parametrize("how", ["renamed", "mounted twice", "every file renamed"])
def test_a_folder_that_moves_keeps_its_catalogue_its_sides_and_what_was_withdrawn(tmp_path, how):
    api.simulate(PHOTOS[1:2], tmp_path, SimulationSettings(pieces=(6, 6), longest_side_px=300, two_sided=True))
    files = sorted(path.name for path in (tmp_path / "scans").iterdir())
    (tmp_path / "list.csv").write_text("file,findspot\n" + "\n".join(f"{file},room {file[:3]}" for file in files))
    restore(tmp_path, catalogue=tmp_path / "list.csv")
    api.remove(files[:2], tmp_path / "archive")
    restore(tmp_path)
    before, moved = table(tmp_path / "out/placements.csv"), tmp_path / "moved"
    (shutil.copytree if how == "mounted twice" else shutil.move)(tmp_path / "scans", moved)
    names = {file: f"{number}.png" if how == "every file renamed" else file for number, file in enumerate(files)}
    for old, new in names.items():
        (moved / old).rename(moved / new)
    done = api.restore(moved, tmp_path / "archive", tmp_path / "out", pictures=False)
    assert (done.ingested.withdrawn, done.changed, api.status(tmp_path / "archive").scans) == (2, False, 10)
    assert table(tmp_path / "out/placements.csv") == [row | {"file": names[row["file"]]} for row in before]
    assert api.remove([moved / names[files[2]]], tmp_path / "archive") == 1
    assert api.status(tmp_path / "archive").scans == 9


def test_a_scan_is_removed_by_a_path_that_has_not_been_ingested_yet(heap, tmp_path):
    api.ingest(fill(tmp_path / "box", heap, "coffee"), tmp_path / "archive")
    (tmp_path / "box").rename(tmp_path / "shelf")
    assert api.remove([tmp_path / "shelf/0002.png"], tmp_path / "archive") == 1
    assert states(tmp_path / "archive")[1] == ("0002.png", "withdrawn", "")


def test_a_rescan_supersedes_and_takes_over_the_catalogue_and_the_verdicts(own_heap):
    def joins():
        return {
            frozenset((files[r["a"]], files[r["b"]])) for r in table(own_heap / "out/joins.csv") if r["used"] == "1"
        }

    def placed():
        return {row["fragment"]: row["file"] for row in table(own_heap / "out/placements.csv")}

    restore(own_heap)
    files = placed()
    (one, other), *rest = sorted(map(sorted, joins()))
    neighbour = next(pair[1] for pair in rest if pair[0] == one)
    (own_heap / "list.csv").write_text(f"file,inventory\n{one},P.1")
    (own_heap / "v.csv").write_text(
        f"a,b,verdict\n{one},{neighbour},wrong\n{one},{neighbour},undo\n{one},{neighbour},right"
    )
    api.verdicts(own_heap / "v.csv", own_heap / "archive")
    (own_heap / "v.csv").write_text(f"a,b,verdict\n{one},{other},wrong")
    api.verdicts(own_heap / "v.csv", own_heap / "archive")
    restore(own_heap, catalogue=own_heap / "list.csv")
    shutil.copy(own_heap / "out/verdicts.csv", own_heap / "exported.csv")
    locked = [row for row in table(own_heap / "out/verdicts.csv") if row["verdict"] == "right"]

    save(own_heap / "scans" / one, scanned_again(pixels(own_heap / "scans" / one)))
    done = restore(own_heap)
    assert (done.ingested.rescans, done.exported.fragments, done.exported.unmet) == ([one], 36, 0)
    assert (one, "superseded", "P.1") in states(own_heap / "archive") and (one, "in use", "P.1") in states(
        own_heap / "archive"
    )
    files = placed()
    assert frozenset((one, other)) not in joins() and frozenset((one, neighbour)) in joins()
    verdicts = table(own_heap / "out/verdicts.csv")
    assert [row["state"] for row in verdicts] == ["", "", "holds", "holds"] and verdicts[2] != locked[0]
    for exported in (own_heap / "exported.csv", own_heap / "out/verdicts.csv"):
        assert api.verdicts(exported, own_heap / "archive").stored == 0
    api.gc(own_heap / "archive", idle_minutes=0)
    api.scans(own_heap / "archive", save=own_heap / "saved")
    assert len({path.read_bytes() for path in (own_heap / "saved").rglob(one)}) == 2


def test_a_piece_scanned_twice_is_matched_once_and_placed_on_both_scans(restored, own_heap):
    file = files_by_source(own_heap)["astronaut"][5]
    save(own_heap / "scans/again.png", scanned_again(pixels(own_heap / "scans" / file), zoom=0.7))
    done = restore(own_heap)
    assert (set(done.ingested.repeats), done.exported.fragments, f1(own_heap)) == ({file, "again.png"}, 36, 1)
    assert assemblies(own_heap / "out").keys() == assemblies(restored / "out").keys()
    rows = [row for row in table(own_heap / "out/placements.csv") if row["file"] in (file, "again.png")]
    centres = [
        [float(r[f"m{k}0"]) * float(r["x"]) + float(r[f"m{k}1"]) * float(r["y"]) + float(r[f"m{k}2"]) for k in "01"]
        for r in rows
    ]
    assert rows[0]["fragment"] == rows[1]["fragment"] and centres[0] == pytest.approx(centres[1], abs=0.5)
    (own_heap / "list.csv").write_text(f"file,inventory\n{file},P.1\nagain.png,P.2")
    api.ingest(own_heap / "scans", own_heap / "archive", catalogue=own_heap / "list.csv")
    assert api.status(own_heap / "archive").fragments == 37, "the catalogue has the last word"


def test_a_new_mask_supersedes_the_old_cut_until_it_is_taken_away(heap, tmp_path):
    box, archive = fill(tmp_path / "box", heap, "coffee", 1), tmp_path / "archive"
    api.ingest(box, archive)
    (first,) = api.scans(archive)
    alpha = cv2.erode(pixels(box / "0001.png")[..., 3].copy(), np.ones((5, 5), np.uint8))
    save(box / "0001_mask.png", np.dstack([alpha] * 3))
    assert api.ingest(box, archive).rescans == ["0001.png"]
    assert api.status(archive).fragments == 1
    (box / "0001_mask.png").unlink()
    api.ingest(box, archive)
    assert [scan.scan for scan in api.scans(archive) if scan.state == "in use"] == [first.scan]


@pytest.mark.parametrize("zoom", [0.7, 1, 2])
def test_the_same_piece_is_known_at_any_angle_and_scale_with_its_pose(heap, zoom):
    pieces = [pixels(path) for path in sorted((heap / "scans").iterdir())]
    again = [scanned_again(rgba, 35 * number, zoom) for number, rgba in enumerate(pieces[:8])]
    signatures = np.array([signature(rgba, rgba[..., 3].copy()) for rgba in pieces + again])
    assert near_pairs(signatures, np.arange(len(signatures))).tolist() == [[k, 36 + k] for k in range(8)]
    for number, rgba in enumerate(again):
        rotation, _ = compare(pieces[number], rgba)
        assert rotation * zoom == pytest.approx(np.exp(1j * np.radians(35 * number)), abs=0.02)


def test_pieces_torn_in_one_stack_are_not_the_same_piece(heap):
    alpha = cv2.resize(pixels(min((heap / "scans").iterdir()))[..., 3], (260, 260), interpolation=cv2.INTER_NEAREST)
    letter, other = (printed_page("DejaVuSerif", seed)[300:560, 300:560] for seed in (0, 1))
    filled_in = cv2.line(letter.copy(), (115, 122), (145, 138), (0, 0, 0), 4)
    blank = np.full_like(letter, 240)
    assert compare(np.dstack([letter, alpha]), scanned_again(np.dstack([letter, alpha])))
    for one, another in ((letter, other), (letter, filled_in), (blank, blank)):
        assert not compare(np.dstack([one, alpha]), scanned_again(np.dstack([another, alpha])))


def test_catalogue_rows_wait_for_their_box_and_go_to_no_other(heap, tmp_path):
    rows = [f"box {box}/{number:04}.png,P.{box}.{number}" for box in (1, 2) for number in (1, 2)]
    (tmp_path / "list.csv").write_text("\n".join(["file,inventory", *rows, "late.png,P.9"]))
    archive = tmp_path / "archive"
    done = api.ingest(fill(tmp_path / "box 1", heap, "coffee", 2), archive, catalogue=tmp_path / "list.csv")
    assert done.not_found == ["box 2/0001.png", "box 2/0002.png", "late.png"]
    assert api.ingest(fill(tmp_path / "box 3", heap, "chelsea", 2), archive).catalogued_earlier == 0
    fill(tmp_path / "box 2", heap, "astronaut").joinpath("0003.png").rename(tmp_path / "box 2/late.png")
    assert api.ingest(tmp_path / "box 2", archive).catalogued_earlier == 3
    numbers = [scan.inventory for scan in api.scans(archive)]
    assert numbers == ["P.1.1", "P.1.2", "P.2.1", "P.2.2", "P.9", "", ""]
    with pytest.raises(CatalogueError, match=r"row 4: 'box 2/0001\.png' and 'box 1/0001\.png' could both be"):
        api.ingest(fill(tmp_path / "usb", heap, "coffee"), archive, catalogue=tmp_path / "list.csv")


def test_an_erased_scan_leaves_no_bytes_stays_out_and_spares_its_neighbours(own_heap, caplog):
    restore(own_heap)
    archive, file = own_heap / "archive", files_by_source(own_heap)["coffee"][4]
    data, nodes = (own_heap / "scans" / file).read_bytes(), set(Archive(archive).under("nodes"))
    with Archive(archive).job(), pytest.raises(ArchiveError, match="not erased yet"):
        api.remove([file], archive, erase=True)
    api.gc(archive)
    assert not any(data[100:400] in path.read_bytes() for path in archive.rglob("*") if path.is_file())
    assert len(nodes - set(Archive(archive).under("nodes"))) == 1, "its descriptors go too"
    shutil.copy(own_heap / "scans" / file, own_heap / "scans/copy.png")
    done = restore(own_heap, pictures=True)
    assert (done.ingested.withdrawn, done.exported.fragments) == (2, 35)
    assert not any(data[100:400] in path.read_bytes() for path in archive.rglob("*") if path.is_file())
    assert api.evaluate(own_heap, own_heap / "out")["precision"] == 1 and not api.verify(archive).lost
    api.remove([file], archive, undo=True)
    restore(own_heap)
    assert f1(own_heap) == 1

    save(own_heap / "scans/again.png", scanned_again(pixels(own_heap / "scans" / file)))
    api.ingest(own_heap / "scans", archive)
    with caplog.at_level(logging.WARNING):
        api.remove([file], archive, erase=True)
    assert "again.png" in caplog.text and "stays in use" in caplog.text


def test_a_scan_on_which_nothing_was_found_is_kept_too(tmp_path):
    save(tmp_path / "scans/empty.png", np.full((300, 300, 3), 90, np.uint8))
    api.ingest(tmp_path / "scans", tmp_path / "archive")
    (scan,) = api.scans(tmp_path / "archive", save=tmp_path / "saved")
    assert (tmp_path / "saved" / scan.scan / "empty.png").read_bytes() == (tmp_path / "scans/empty.png").read_bytes()


def test_an_export_or_an_archive_in_a_folder_of_scans_hides_none_of_them(heap, tmp_path):
    box = fill(tmp_path / "shelf/box", heap, "coffee")
    api.restore(fill(tmp_path / "other", heap, "chelsea"), box, box)
    for folder in (box, box.parent):
        assert api.ingest(folder, tmp_path / f"archive of {folder.name}").read == 3
