"""Two things at once: a correction after a withdrawal, a mask on the move, an erasure cut short."""

import shutil
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
import trimesh
from support import pixels, save
from test_scan_identity import fill, scanned_again, states
from test_upkeep import unpacked

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.errors import ArchiveError, DamageError, RestoreError
from archive_restore.matching.same_piece import compare
from archive_restore.results.inventory import Inventory
from archive_restore.stages import ingest


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def box(heap, tmp_path, archive):
    """Two pieces, ingested with a catalogue."""
    (tmp_path / "list.csv").write_text("file,inventory,dpi\n0001.png,P.1,600\n0002.png,P.2,600")
    api.ingest(fill(tmp_path / "box", heap, "coffee", 2), archive, catalogue=tmp_path / "list.csv")
    return tmp_path / "box"


def add_mask(scan):
    trimmed = cv2.erode(pixels(scan)[..., 3].copy(), np.ones((5, 5), np.uint8))
    save(mask := scan.with_stem(f"{scan.stem}_mask"), np.dstack([trimmed] * 3))
    return mask


def holds(archive, data):
    return any(data[100:400] in path.read_bytes() for path in archive.rglob("*") if path.is_file())


def in_use(archive):
    return [(file, inventory) for file, state, inventory in states(archive) if state == "in use"]


@contextmanager
def stopped_before_its_commit():
    def stop(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Archive, "commit_lasting", stop)
        yield


def test_erasing_takes_a_file_under_all_its_masks_and_keeps_it_out_under_any(box, archive):
    data = (box / "0001.png").read_bytes()
    mask = add_mask(box / "0001.png")
    api.ingest(box, archive)
    (masked,) = (scan for scan in api.scans(archive) if (scan.file, scan.state) == ("0001.png", "in use"))
    api.remove([masked.scan], archive, erase=True)
    assert not holds(archive, data)
    save(mask, 255 - pixels(mask)[::-1])
    api.ingest(box, archive)
    assert not holds(archive, data) and in_use(archive) == [("0002.png", "P.2")]


def test_a_scan_is_erased_from_an_archive_of_format_2(tmp_path):
    archive = unpacked(2, tmp_path)
    first, *others = (scan for scan in api.scans(archive, save=tmp_path / "saved") if scan.state == "in use")
    api.remove([first.scan], archive, erase=True)
    assert not holds(archive, (tmp_path / "saved" / first.scan / first.file).read_bytes())
    api.gc(archive)
    assert [scan for scan in api.scans(archive) if scan.state == "in use"] == others


def test_a_folder_that_has_held_two_boxes_is_not_removed_by_halves(box, heap, archive):
    api.ingest(fill(box, heap, "chelsea", 1), archive)
    with pytest.raises(RestoreError, match="ambiguous"):
        api.remove([box], archive, erase=True)


def test_an_erasure_that_was_cut_short_is_not_carried_out_later(box, archive):
    with stopped_before_its_commit():
        api.remove(["0001.png"], archive, erase=True)
    api.gc(archive)
    assert not api.verify(archive).lost and len(in_use(archive)) == 2


@pytest.mark.parametrize("upkeep", [api.gc, api.verify])
def test_an_ingest_that_was_cut_short_gives_up_its_last_copies_and_revives_nothing(heap, tmp_path, archive, upkeep):
    with stopped_before_its_commit():
        api.ingest(fill(tmp_path / "box", heap, "coffee"), archive)
    (tmp_path / "box/0003.png").unlink()
    api.ingest((tmp_path / "box").rename(tmp_path / "shelf"), archive)
    api.remove(["0001.png"], archive)
    upkeep(archive)
    assert in_use(archive) == [("0002.png", ""), ("0003.png", "")]
    assert api.status(archive).fragments == 2 and [scan.fragments for scan in api.scans(archive)] == [1, 1, 1]


@pytest.mark.parametrize("correction", ["mask", "rescan"])
def test_a_withdrawn_scan_hands_its_catalogue_and_its_piece_to_its_correction(box, archive, correction):
    before = set(Inventory(Archive(archive)).ids.tolist())
    api.remove(["0001.png"], archive)
    if correction == "mask":
        add_mask(box / "0001.png")
    else:
        save(box / "0001.png", scanned_again(pixels(box / "0001.png")))
    api.ingest(box, archive)
    assert in_use(archive) == [("0001.png", "P.1"), ("0002.png", "P.2")]
    inventory = Inventory(Archive(archive))
    assert {inventory.stand_in(fragment).id for fragment in before} == set(inventory.ids.tolist())


def test_a_mask_may_come_and_go_while_its_folder_moves(box, archive):
    add_mask(box / "0001.png")
    shelf = box.rename(box.with_name("shelf"))
    assert api.ingest(shelf, archive).rescans == ["0001.png"]
    assert in_use(archive) == [("0001.png", "P.1"), ("0002.png", "P.2")] and api.status(archive).fragments == 2
    masked = set(Inventory(Archive(archive)).ids.tolist())
    api.ingest(shelf.rename(box.with_name("cellar")), archive)
    (box.with_name("cellar") / "0001_mask.png").unlink()
    api.ingest(box.with_name("cellar"), archive)
    assert in_use(archive) == [("0001.png", "P.1"), ("0002.png", "P.2")]
    assert len(set(Inventory(Archive(archive)).ids.tolist()) - masked) == 1


def test_a_finer_scan_of_a_piece_is_measured_against_the_coarser(box, archive):
    save(box / "fine.png", scanned_again(pixels(box / "0001.png"), zoom=2))
    api.ingest(box, archive)
    inventory = Inventory(Archive(archive))
    assert sorted(inventory.dpi[inventory.live]) == pytest.approx([600, 1200], rel=0.01)


def test_the_next_box_inherits_no_units_and_its_texture_ousts_no_scan(box, heap, archive):
    slab = trimesh.creation.box((6, 4, 1)).subdivide_to_size(0.2)
    shutil.rmtree(box)
    slab.export(fill(box, heap, "chelsea", 1) / "0001.ply")
    api.ingest(box, archive, units="cm")
    slab.apply_scale(9).export(box / "0001.ply")
    api.ingest(box, archive)
    assert {("0001.png", "P.1"), ("0002.png", "P.2")} < set(in_use(archive))
    assert Inventory(Archive(archive)).register.file_at(str(box / "0001.ply")).units == ""


@pytest.mark.parametrize(("source", "inventory"), [("coffee", "P.2"), ("chelsea", "")])
def test_a_rejected_files_catalogue_row_waits_for_it_and_not_for_the_next_box(heap, tmp_path, source, inventory):
    box = fill(tmp_path / "box", heap, "coffee", 1)
    (box / "0002.png").touch()
    (tmp_path / "list.csv").write_text("file,inventory\n0002.png,P.2")
    api.ingest(box, tmp_path / "archive", catalogue=tmp_path / "list.csv")
    arrived = fill(tmp_path / "next", heap, source, 2)
    for name in ["0002.png"] if source == "coffee" else ["0001.png", "0002.png"]:
        shutil.copy(arrived / name, box)
    api.ingest(box, tmp_path / "archive")
    assert ("0002.png", inventory) in in_use(tmp_path / "archive")


def test_a_damaged_scan_keeps_no_other_out_and_none_from_being_saved(box, archive, tmp_path):
    (stored,) = archive.glob("segments/*/files/c/0")
    data = bytearray(stored.read_bytes())
    data[200] ^= 1
    stored.write_bytes(data)
    save(box / "0001.png", scanned_again(pixels(box / "0001.png")))
    assert api.ingest(box, archive).read == 1
    with pytest.raises(DamageError, match=r"saved but.*0001\.png"):
        api.scans(archive, save=tmp_path / "saved")
    assert len(list((tmp_path / "saved").rglob("*.png"))) == 2


def test_a_catalogue_and_a_withdrawal_at_once_do_not_undo_each_other(box, archive, tmp_path, monkeypatch):
    def with_a_withdrawal_meanwhile(*arguments):
        api.remove(["0001.png"], archive)
        return find_changes(*arguments)

    find_changes = ingest.find_changes
    monkeypatch.setattr(ingest, "find_changes", with_a_withdrawal_meanwhile)
    (tmp_path / "list.csv").write_text("file,inventory\n0001.png,P.9")
    with pytest.raises(ArchiveError, match="run the command again"):
        api.ingest(box, archive, catalogue=tmp_path / "list.csv")
    assert states(archive)[0] == ("0001.png", "withdrawn", "P.1")


@pytest.mark.parametrize("squared", [False, True])
def test_blank_strips_of_ruled_paper_are_not_one_piece(squared):
    def strip(seed):
        paper = np.full((700, 60, 3), 240.0)
        paper[10::20] = paper[11::20] = 140
        if squared:
            paper[:, 10::20] = 140
        grey = paper + np.random.default_rng(seed).normal(0, 2, paper.shape)
        return np.pad(np.dstack([grey, np.full((700, 60), 255)]).astype(np.uint8), ((5, 5), (5, 5), (0, 0)))

    assert compare(strip(0), strip(1)) is None
