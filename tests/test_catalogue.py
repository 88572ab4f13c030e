import io

import openpyxl
import pytest

from archive_restore.errors import CatalogueError
from archive_restore.readers.catalogue import Details, match_rows, read_catalogue_rows
from archive_restore.stages.cataloguing import claim_waiting_rows, split_catalogue
from archive_restore.stages.scan_listing import IngestOptions, take_listing

FILES = ["box 1/Plate_A.tif", "box 1/plate_b.tif", "box 2/plate_b.tif"]
CLEAN = (
    "inventory,file,side,dpi,note\n007,box 1/Plate_A.tif,recto,1200,Müller café\n007,box 1/plate_b.tif,verso,76.2,\n"
)
EXPECTED = {
    FILES[0]: Details("007", "recto", 1200, {"note": "Müller café"}),
    FILES[1]: Details("007", "verso", 76.2, {"note": ""}),
}


def read_catalogue(name, data, files):
    details, unmatched = match_rows(read_catalogue_rows(name, data), files)
    return details, [row.file for row in unmatched]


def workbook():
    book = openpyxl.Workbook()
    stream = io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (
        ["Plates"],
        [],
        ["Inv. No.", "File", "Side", "DPI", "note"],
        ["007", FILES[0], "R", 1200, "Müller café"],
        ["007", FILES[1], "V", 76.2],
    ):
        sheet.append(row)
    sheet.merge_cells("A4:A5")
    book.save(stream)
    return stream.getvalue()


SAVED = {
    "clean": CLEAN.encode(),
    "with a byte order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "German Excel": CLEAN.replace(",", ";").replace("76.2", "76,2").replace("1200", "1.200").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "with a title and empty rows": ("Papyri, box 1\n\n" + CLEAN.replace("\n", "\n,,,,\n")).encode(),
    "typed loosely": (
        "Inventory Number, File Name , SIDE, Resolution (dpi), note\n"
        "007, plate_a, \uff26ront, 1200 dpi, Müller café\n007, D:\\scans\\Box 1\\PLATE_B.TIF, v., 76.2\n"
    ).encode(),
    "xlsx": workbook(),
}


@pytest.mark.parametrize("way", SAVED)
def test_it_reads_as_people_save_it(way):
    assert read_catalogue("c", SAVED[way], FILES) == (EXPECTED, [])


def test_several_rows_for_one_plate_are_merged_and_absent_files_are_listed():
    data = b"file,inventory,dpi\nPlate_A.tif,1,300\nPlate_A.tif,2,\nlost.tif,3,300\n"
    assert read_catalogue("c", data, FILES) == ({FILES[0]: Details("1; 2", "", 300)}, ["lost.tif"])


def test_a_row_that_matches_nothing_is_kept_whole_for_a_later_box():
    rows = read_catalogue_rows("c.csv", b"file,side\nPlate_A.tif,r\nbox 3/new.tif,v\n")
    _, waiting = match_rows(rows, FILES)
    assert [row.where for row in waiting] == ["c.csv, row 3"]
    assert match_rows(waiting, ["box 3/new.tif"]) == ({"box 3/new.tif": Details(side="verso")}, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "c.csv: no row near the top has a column headed `file`"),
        ("file,dpi\nPlate_A.tif,high\n", "row 2: dpi 'high' is not a number"),
        ("file,dpi\nnot here yet.tif,high\n", "row 2: dpi 'high' is not a number"),
        ("file,side\nPlate_A.tif,left\n", "row 2: side 'left' is neither"),
        ("file\nplate_b.tif\n", "row 2: 'plate_b.tif' could be box 1/plate_b.tif or box 2/plate_b.tif"),
        ("file,dpi\nPlate_A.tif,300\n\nPlate_A.tif,600\n", "row 4: dpi 600.0 contradicts"),
        ("file,note\nPlate_A.tif,torn, stained\n", "row 2: it has more cells than the header"),
        ("PK not a workbook", "not a readable workbook"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(CatalogueError, match=message):
        read_catalogue("c.csv", text.encode(), FILES)


LISTED = ["a.png", "b.png", "box/c.png", "Smith, J; 12.tif", "12.tif", "a.png, retouched.png"]


@pytest.mark.parametrize(
    ("cell", "found", "waiting"),
    [
        *(
            (f"a.png{between}B.PNG", ["a.png", "b.png"], [])
            for between in ("|", "; ", ",", " ", "\n", " and ", " / ", " + ")
        ),
        ("a; b;", ["a.png", "b.png"], []),
        ("a, box/c", ["a.png", "box/c.png"], []),
        ("D:\\Smith, J\\a.png; D:\\Smith, J\\b.png;", ["a.png", "b.png"], []),
        ("Smith, J; 12.tif", ["Smith, J; 12.tif"], []),
        ("Smith, J; 12.tif; b.png", ["Smith, J; 12.tif", "b.png"], []),
        ("a.png, retouched.png, b.png", ["a.png, retouched.png", "b.png"], []),
        ("Jones, 12.tif", [], ["Jones, 12.tif"]),
        ("a.png; late.png", ["a.png"], ["late.png"]),
    ],
)
def test_a_cell_may_name_several_files_and_a_name_may_hold_a_separator(cell, found, waiting):
    details, waits = split_catalogue(read_catalogue_rows("c", f'file,inv\n"{cell}",N1\n'.encode()), "/scans", LISTED)
    assert details == dict.fromkeys(found, Details("N1"))
    assert [entry.row.file for entry in waits] == waiting


def test_several_files_take_their_sides_in_order_and_wait_for_their_box():
    rows = read_catalogue_rows("c", b"file,side\na.png|b.png,r/v\nx; y,v\n")
    details, waiting = split_catalogue(rows, "/scans", LISTED)
    assert details == {"a.png": Details(side="recto"), "b.png": Details(side="verso")}
    details, waiting = claim_waiting_rows(waiting, "/later", ["x.png"])
    assert details == {"x.png": Details(side="verso")}
    assert [entry.row.file for entry in waiting] == ["y"]
    with pytest.raises(CatalogueError, match=r"row 2: it gives 2 sides for 'a\.png'"):
        split_catalogue(read_catalogue_rows("c", b"file,side\na.png,r/v\n"), "/scans", LISTED)


def test_a_catalogue_of_other_scans_is_refused(tmp_path):
    (tmp_path / "box 1").mkdir()
    (tmp_path / "box 1/Plate_A.tif").touch()
    (tmp_path / "c.csv").write_text("file\nbox 3/Plate_A.tif\n")
    with pytest.raises(CatalogueError, match="none of its files is among the scans"):
        take_listing(tmp_path, IngestOptions(catalogue=tmp_path / "c.csv"))
