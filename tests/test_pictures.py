import io
import shutil

import failing_tasks
import numpy as np
import pypdf
import pytest
from PIL import Image
from support import table

from archive_restore import api
from archive_restore.errors import DamageError
from archive_restore.export import booklet, drawing_task, masters, pictures, warping
from archive_restore.export.compositing import Composed, picture_of
from archive_restore.export.image_files import fitted, png, webp
from archive_restore.materials.registry import material_named


def assembly_of_the_first_fragment(out):
    return min(table(out / "placements.csv"), key=lambda row: row["fragment"])["assembly"]


def test_two_strips_longer_than_opencv_takes_are_drawn_in_full():
    strips = [np.full((34_000, 24, 4), (shade, shade, shade, 255), np.uint8) for shade in (60, 200)]
    rgba, zoom = picture_of(strips, [(1 + 0j, 0j), (1 + 0j, 24 + 0j)], material_named("strips").drawer)
    assert zoom == 1 and len(rgba) == pytest.approx(34_000, abs=8)
    for row in rgba[[100, 17_000, 33_900]]:
        shown = row[row[:, 3] == 255, 0]
        assert len(shown) == pytest.approx(48, abs=2) and (shown[5], shown[-5]) == (60, 200)
    assert Image.open(io.BytesIO(png(rgba))).height == len(rgba)
    assert Image.open(io.BytesIO(webp(fitted(rgba, 480)))).height == 480


@pytest.mark.parametrize("rotation", [1, np.exp(0.7j), 2.5j, 0.4 * np.exp(2j)])
def test_a_picture_warped_in_blocks_is_the_same(rotation, monkeypatch):
    y, x = np.mgrid[:90, :120]
    rgba = np.dstack([2 * x, 2 * y, x + y, np.full(x.shape, 255)]).astype(np.uint8)
    pose = complex(rotation), 70.25 + 60.5j - rotation * (60 + 45j)
    whole = warping.warped(rgba, pose, 150, 130).astype(int)
    monkeypatch.setattr(warping, "MAX_SIDE_PX", 40)
    # OpenCV may round a place to 1/32 px, and across the edge each such step is 8 levels.
    assert whole.any() and np.abs(warping.warped(rgba, pose, 150, 130) - whole).max() <= 8


def test_a_sheet_too_long_for_jpeg_is_shrunk_and_its_page_keeps_its_size():
    sheet = drawing_task._sheet(Composed(np.full((72_000, 40, 4), 255, np.uint8), 1))
    size = booklet._page_size(sheet, dpi=1200)
    assert (size.height, size.note) == (pytest.approx(72 * 60), "")
    assert "too large" in booklet._page_size(sheet, dpi=100).note


def test_a_page_has_its_true_size_or_says_that_it_has_not(shredded, tmp_path):
    folder = shutil.copytree(shredded, tmp_path / "set")
    assert all("size is unknown" in page.extract_text() for page in pypdf.PdfReader(folder / "out/pages.pdf").pages)
    api.restore(folder / "scans", folder / "archive", folder / "out", dpi=150)
    for page in pypdf.PdfReader(folder / "out/pages.pdf").pages:
        assert page.extract_text() == ""
        assert max(page.mediabox[2:]) == pytest.approx(72 * page.images[0].image.height / 150)


def test_a_picture_that_kills_its_worker_is_named_and_the_rest_are_drawn(restored, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "draw", failing_tasks.draw_and_die)
    done = api.export(restored / "archive", tmp_path)
    lost = assembly_of_the_first_fragment(tmp_path)
    assert [failure.file for failure in done.failed] == [f"assemblies/{lost}.png"]
    assert "dying" in done.failed[0].cause
    drawn = {path.stem for path in (tmp_path / "assemblies").iterdir()}
    assert drawn == {row["assembly"] for row in table(tmp_path / "assemblies.csv")} - {lost}
    assert (tmp_path / "index.html").read_text().count("<img") == len(drawn)
    monkeypatch.undo()
    assert api.export(restored / "archive", tmp_path).failed == []
    assert (tmp_path / f"assemblies/{lost}.png").exists()


def test_damage_fails_the_export_once_the_rest_is_written(restored, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "draw", failing_tasks.draw_and_meet_damage)
    with pytest.raises(DamageError, match="checksum") as raised:
        api.export(restored / "archive", tmp_path)
    assert assembly_of_the_first_fragment(tmp_path) in str(raised.value)
    assert (tmp_path / "index.html").read_text().count("<img") == len(table(tmp_path / "assemblies.csv")) - 1


def test_a_master_that_fails_takes_no_other_with_it(restored, tmp_path, monkeypatch):
    monkeypatch.setattr(masters, "make_masters_task", failing_tasks.make_masters_and_fail)
    done = api.export(restored / "archive", tmp_path, pictures=False, formats=["ora", "tiff"])
    ((file, cause),) = done.failed
    assert file == f"ora/{assembly_of_the_first_fragment(tmp_path)}.ora" and "no room" in cause
    counts = [len(list((tmp_path / kind).iterdir())) for kind in ("ora", "tiff")]
    assert counts == [done.assemblies - 1, done.assemblies]
