"""Results for Python, and how outputs tell apart scans that share a file name."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support import pixels, table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.archive.disk import DiskFolder
from archive_restore.archive.scan_records import Scan
from archive_restore.errors import ArchiveError, SettingsError, VerdictError
from archive_restore.export.restoration import Restoration
from archive_restore.results.scan_labels import ScanLabels
from archive_restore.runtime.workers import Workers


@pytest.fixture
def read_only(restored, monkeypatch):
    """Any write, and any start of workers, fails the test."""

    def refuse(*arguments, **options):
        pytest.fail("it must only read")

    for method in ("write", "upload", "create", "delete"):
        monkeypatch.setattr(DiskFolder, method, refuse)
    monkeypatch.setattr(Workers, "executor", property(refuse))
    return Restoration(Archive(restored / "archive"))


@pytest.fixture(scope="module")
def two_boxes(restored, tmp_path_factory):
    """The heap, as two boxes whose files have the same names."""
    folder = tmp_path_factory.mktemp("boxes")
    for number, path in enumerate(sorted((restored / "scans").iterdir())):
        box = folder / f"scans/box {number % 2}"
        box.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, box / f"={number // 2:04}.png")
    (folder / "list.csv").write_text("file,inventory,scan\n=0000.png,=P.1,recto\n")
    api.ingest(folder / "scans/box 0", folder / "archive", catalogue=folder / "list.csv")
    api.restore(folder / "scans/box 1", folder / "archive", folder / "out", pictures=False)
    return folder


@pytest.mark.parametrize(("part", "file"), [("fragments", "placements"), ("joins", "joins"), ("assemblies",) * 2])
def test_a_table_holds_what_its_csv_does(read_only, restored, part, file):
    frame = getattr(read_only, part)()
    written = pd.read_csv(restored / f"out/{file}.csv")
    assert list(frame.columns) == list(written.columns) and len(frame) == len(written) > 0
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            assert np.allclose(column, written[name], rtol=0, atol=0.0051, equal_nan=True)  # two decimals at least
        else:
            assert column.tolist() == written[name].astype(object).fillna("").tolist()


def test_columns_have_real_types(read_only):
    assert read_only.joins().dtypes[["probability", "used", "ribbon_error"]].tolist() == [float, bool, float]
    assert read_only.assemblies().dtypes[["fragments", "new"]].tolist() == [int, bool]


def test_an_image_is_the_exported_picture(read_only, restored):
    name = read_only.assemblies()["assembly"][0]
    assert np.array_equal(read_only.image(name), pixels(restored / f"out/assemblies/{name}.png"))
    with pytest.raises(SettingsError, match="not an assembly"):
        read_only.image("a0")


def test_a_fragments_best_partner_is_a_neighbour(read_only):
    fragment, file = read_only.fragments().loc[0, ["fragment", "file"]]
    partners = read_only.partners(file, count=4)
    joins = read_only.joins().query("used")
    neighbours = {*joins["b"][joins["a"] == fragment], *joins["a"][joins["b"] == fragment]}
    assert set(partners["a"]) == {fragment} and len(partners) <= 4
    assert partners["probability"].is_monotonic_decreasing and partners["b"][0] in neighbours
    assert partners["used"].tolist() == [other in neighbours for other in partners["b"]]
    assert partners.equals(read_only.partners(fragment, count=4))
    with pytest.raises(VerdictError, match="no fragment"):
        read_only.partners("absent.png")


def test_partners_wait_for_a_run_if_the_scans_have_changed(own_result):
    first, second = (row["file"] for row in table(own_result / "out/placements.csv")[:2])
    api.remove([first], own_result / "archive")
    with pytest.raises(ArchiveError, match="use `run` first"):
        Restoration(Archive(own_result / "archive")).partners(second)


def test_text_is_guarded_for_spreadsheets_only_in_the_csv(two_boxes):
    fragments = Restoration(Archive(two_boxes / "archive")).fragments()
    assert fragments.query("inventory == '=P.1'")["file"].tolist() == ["=0000.png"]
    rows = [row for row in table(two_boxes / "out/placements.csv") if row["inventory"]]
    assert [(row["file"], row["inventory"]) for row in rows] == [("./=0000.png", "'=P.1")]


def test_two_boxes_files_of_one_name_are_told_apart(two_boxes):
    rows = table(two_boxes / "out/placements.csv")
    own_columns = ["matched_as", "scan", "scan_page", "h00", "h01", "h02", "h10", "h11", "h12", "h20", "h21"]
    assert list(rows[0])[-13:] == [*own_columns, "inventory", "catalogue scan"]
    assert len({row["scan"] for row in rows}) == len(rows) == 2 * len({row["file"] for row in rows})
    gallery = (two_boxes / "out/index.html").read_text()
    assert all(f"{row['file'][2:]} [box {box}]" in gallery for row in rows for box in (0, 1))
    assert not any(str(two_boxes) in path.read_text() for path in (two_boxes / "out").iterdir() if path.is_file())


def test_a_label_says_no_more_than_it_must():
    def scan(folder, file, content):
        return Scan(f"{folder}/{file}", file, 1, "", content)

    labelled = {
        "copied.png": scan("/mnt/a", "copied.png", 1),
        "1.png [a]": scan("/mnt/a", "1.png", 2),
        "1.png [s0000000000000003]": scan("/mnt/b", "1.png", 3),
        "1.png [s0000000000000004]": scan("/other/b", "1.png", 4),
    }
    labels = ScanLabels([*labelled.values(), scan("/mnt/b", "copied.png", 1)])
    assert [labels.file(one) for one in labelled.values()] == list(labelled)
