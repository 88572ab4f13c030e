"""A user overrules how a piece was cut, and equipment gives itself away by recurring."""

import cv2
import numpy as np
import pytest
from support import save

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.archive.tables import FRAGMENT, Standing
from archive_restore.errors import RestoreError, ScanError, SettingsError
from archive_restore.results.inventory import Inventory
from archive_restore.results.output_ids import fragment_name
from archive_restore.results.recurring_things import are_recurring
from archive_restore.results.scan_notes import DROPPED, notes_by_content
from archive_restore.runtime.workers import Workers
from archive_restore.segmentation.detections import Cutout
from archive_restore.segmentation.recutting import recut
from archive_restore.simulation.plate_layout import ruler_chart_and_label

BLANK = np.zeros((300, 400, 3), np.uint8)


def block(left, top, width, height):
    return Cutout(np.full((height, width), 255, np.uint8), left, top)


def test_a_line_splits_a_piece_and_a_join_fills_the_gap_between_two():
    halves = recut(BLANK, [block(0, 0, 30, 30), block(50, 50, 200, 100)], [], "split", [150 + 40j, 150 + 160j], None)
    assert halves.replaced == [1]
    assert [cutout.box for cutout in halves.cutouts] == [(50, 50, 100, 100), (151, 50, 99, 100)]
    whole = recut(BLANK, [block(50, 50, 90, 100), block(150, 50, 100, 100)], [], "join", [60 + 60j, 200 + 60j], None)
    assert whole.replaced == [0, 1]
    assert whole.cutouts[0].box == (50, 50, 200, 100)
    assert whole.cutouts[0].alpha[5:-5].all()


@pytest.mark.parametrize(
    ("action", "points", "cause"),
    [
        ("drop", [10 + 10j], "no piece lies at 10,10"),
        ("drop", [500 + 10j], "outside its 400 x 300 px"),
        ("join", [60 + 60j, 70 + 70j], "one piece already"),
        ("split", [150 + 40j, 150 + 90j], "cuts no piece in two"),
    ],
)
def test_a_correction_that_makes_no_sense_says_why(action, points, cause):
    with pytest.raises(ScanError, match=cause):
        recut(BLANK, [block(50, 50, 200, 100)], [], action, points, None)


def plate_with_a_ruler():
    plate = np.full((400, 500, 3), (45, 85, 170), np.uint8)
    cv2.fillPoly(plate, [np.array([(40, 50), (190, 30), (170, 120), (200, 210), (60, 190)])], (210, 180, 120))
    cv2.fillPoly(plate, [np.array([(290, 60), (450, 40), (430, 220), (350, 170), (270, 200)])], (210, 180, 120))
    plate[320:360, 100:380] = ruler_chart_and_label(np.random.default_rng(0), 40)[0][..., :3]
    return plate


def test_corrections_are_kept_with_the_scan_and_each_can_be_undone(tmp_path, workers, monkeypatch):
    monkeypatch.setattr(Workers, "executor", workers.executor)
    archive = tmp_path / "archive"
    save(tmp_path / "scans/plate.png", plate_with_a_ruler())

    def state():
        inventory = Inventory(Archive(archive))
        notes = [note.what for notes in notes_by_content(inventory).values() for note in notes]
        return set(map(fragment_name, inventory.ids.tolist())), notes

    api.ingest(tmp_path / "scans", archive)
    first, notes = state()
    assert (len(first), notes) == (2, ["ruler"])

    kept = api.correct("plate.png", "keep", [(240, 345)], archive)
    dropped = api.correct("plate.png", "drop", [(100, 100)], archive)
    split = api.correct("plate.png", "split", [(360, 20), (360, 240)], archive)
    assert [(len(done.removed), len(done.added)) for done in (kept, dropped, split)] == [(0, 1), (1, 0), (1, 2)]
    corrected = ({*kept.added, *split.added}, [DROPPED])
    assert state() == corrected

    (tmp_path / "scans/plate.png").rename(tmp_path / "scans/moved.png")
    api.ingest(tmp_path / "scans", archive)
    api.gc(archive)
    assert not api.verify(archive).lost
    assert state() == corrected

    assert api.correct("moved.png", "undo", [(100, 100)], archive).added == dropped.removed
    api.correct("moved.png", "undo", [], archive)
    api.correct("moved.png", "undo", [], archive)
    assert state() == (first, ["ruler"])
    with pytest.raises(RestoreError, match=r"moved\.png: there is no correction to undo"):
        api.correct("moved.png", "undo", [], archive)
    with pytest.raises(SettingsError, match="`keep` takes one point"):
        api.correct("moved.png", "keep", [], archive)

    api.remove(["moved.png"], archive, erase=True)
    assert not len(Inventory(Archive(archive)).batches.contents)


def plates_sharing_a_thing(plates, standing, growth=1.5, is_recognised=True):
    """On each, the same thing and then a piece of its own."""
    fragments = np.zeros(2 * plates, FRAGMENT)
    fragments["content"] = np.arange(plates).repeat(2)
    fragments["standing"] = [standing, Standing.FOUND] * plates
    fragments["centre"] = [900 + 100j, 400 + 400j] * plates
    fragments["area_px"] = 5000
    fragments["length_px"] = [300, 90] * plates
    fragments["area_px"][1::2] *= growth ** np.arange(plates)
    matched_as = np.arange(2 * plates)
    if is_recognised:
        matched_as[::2] = 0
    return fragments, matched_as


@pytest.mark.parametrize(
    ("plates", "standing", "options", "recurs"),
    [
        (3, Standing.DOUBTFUL, {}, True),
        (3, Standing.DOUBTFUL, {"is_recognised": False}, True),
        (2, Standing.DOUBTFUL, {}, False),
        (5, Standing.FOUND, {}, False),
        (6, Standing.FOUND, {}, True),
        (12, Standing.DOUBTFUL, {"growth": 1}, False),  # one plate, scanned in twelve bands
    ],
)
def test_what_lies_on_plate_after_plate_beside_other_pieces_is_equipment(plates, standing, options, recurs):
    fragments, matched_as = plates_sharing_a_thing(plates, standing, **options)
    is_kept = np.zeros(len(fragments), bool)
    assert are_recurring(fragments, matched_as, is_kept).tolist() == [recurs, False] * plates
    is_kept[0] = True
    assert not are_recurring(fragments, matched_as, is_kept).any()


def test_a_doubtful_piece_that_lies_alone_at_three_resolutions_is_no_equipment():
    fragments = np.zeros(3, FRAGMENT)
    fragments["content"] = np.arange(3)
    fragments["standing"] = Standing.DOUBTFUL
    fragments["area_px"] = [5000, 20_000, 80_000]
    assert not are_recurring(fragments, np.zeros(3, int), np.zeros(3, bool)).any()
