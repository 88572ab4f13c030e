"""Stray quotes and code pages in CSV; stray cells, number formats and several sheets in workbooks."""

import datetime
import io
import tracemalloc
import zipfile

import openpyxl
import pytest
import python_calamine
import xlwt

from archive_restore.errors import CatalogueError
from archive_restore.readers import table_rows
from archive_restore.readers.catalogue import read_catalogue_rows
from archive_restore.readers.verdict_table import read_verdicts
from archive_restore.readers.workbooks import read_sheets

STRAY_QUOTES = {
    "never closed": 'file,note\na.tif,x\nb.tif,"torn\nc.tif,y\n',
    "in the last row": 'file,note,side\na.tif,x,r\nb.tif,"torn,v',
    "closed by the next opening quote": 'file,note\na.tif,x\nb.tif,"torn\nc.tif,y\nd.tif,"torn, stained"\n',
    "closed by an inch mark inside a cell": 'file,note\na.tif,x\nb.tif,"torn\nc.tif,5" wide\n',
    "closed by an inch mark that ends a cell": 'file,note\na.tif,x\nb.tif,"torn\nc.tif,y\nd.tif,width 5"\n',
    "closed in the very next row": 'file,note,side\na.tif,x,r\nb.tif,"torn,v\nc.tif,5",r\n',
    "closed in another column": 'file,note,size\na.tif,x,1\nb.tif,"torn,2\nc.tif,y,5"\n',
    "ditto marks": 'file,note\na.tif,x\nb.tif,"\nc.tif,"\n',
    "names without suffixes": 'inventory,file,note\n1,0416,x\n2,0417,"torn\n3,0418,5"\n',
    "names with spaces": 'file,note\nbox 1/a.tif,x\nbox 1/b.tif,"torn\nbox 1/c.tif,5"\n',
    "short rows": 'file,note,size,side\na.tif,x,1,r\nb.tif,"torn\nc.tif,5"\n',
    "one column": 'file\na.tif\n"b.tif\nc.tif"\n',
    "before more than a cell can hold": 'file,note\na.tif,x\nb.tif,"torn\n' + "c.tif,y\n" * 20_000,
    "in a title": 'Papyri\n\n"Box 1\nfile,note\na.tif,x\n',
    "in the header": 'Papyri\n\nfile,"note\na.tif,5"\nb.tif,x\n',
}


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("case", STRAY_QUOTES)
def test_a_stray_quote_in_a_catalogue_is_refused_with_its_row(case, separator):
    with pytest.raises(CatalogueError, match=r"^c\.csv, row 3: a cell opens with a quote"):
        read_catalogue_rows("c.csv", STRAY_QUOTES[case].replace(",", separator).encode())


@pytest.mark.parametrize("last_note", ["fine", '"sure', 'gap of 1"'])
@pytest.mark.parametrize("first_answer", ["right", ""])
def test_a_stray_quote_in_a_table_of_verdicts_is_refused_with_its_row(first_answer, last_note):
    text = f'a,b,verdict,note\nf01,f02,{first_answer},"sure\nf03,f04,wrong,\nf05,f06,right,{last_note}\n'
    with pytest.raises(CatalogueError, match=r"^v\.csv, row 2: a cell opens with a quote"):
        read_verdicts("v.csv", text.encode())


@pytest.mark.parametrize(
    ("typed", "note"),
    [
        ('"two\nlines"', "two\nlines"),
        ('"two\r\nlines" ', "two\r\nlines"),
        (
            '"torn, stained\n\nred, green, blue\n12 Main St, York"',
            "torn, stained\n\nred, green, blue\n12 Main St, York",
        ),
        ('"joins, perhaps,\nb.tif"', "joins, perhaps,\nb.tif"),
        ('"a ""quoted""\nword"', 'a "quoted"\nword'),
        ('5" x 7"', '5" x 7"'),
        ('5" wide', '5" wide'),
    ],
)
def test_cells_of_several_lines_and_inch_marks_are_read(typed, note):
    rows = read_catalogue_rows("c.csv", f'file,note\na.tif,{typed}\nb.tif,3"\n'.encode())
    assert [(row.file, row.details.columns["note"]) for row in rows] == [("a.tif", note), ("b.tif", '3"')]
    verdicts = read_verdicts("v.csv", f'a,b,verdict,who\nf01,f02,right,{typed}\nf03,f04,wrong,3"\n'.encode())
    assert [row.who for row in verdicts] == [note, '3"']


def zipped(parts):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as package:
        for name, content in parts.items():
            package.writestr(name, content)
    return stream.getvalue()


def xlsx(cells, merge=None):
    """`cells` are by row from 1 and column from 0. A merge is its top, bottom, left and right."""
    book = openpyxl.Workbook()
    for (row, column), value in cells.items():
        book.active.cell(row, column + 1, value)
    stream = io.BytesIO()
    book.save(stream)
    if not merge:
        return stream.getvalue()
    top, bottom, left, right = merge  # openpyxl would make an object for each merged cell
    letter = openpyxl.utils.get_column_letter
    merged = (
        f'</sheetData><mergeCells><mergeCell ref="{letter(left + 1)}{top}:{letter(right + 1)}{bottom}"/></mergeCells>'
    )
    package = zipfile.ZipFile(stream)
    return zipped({name: package.read(name).replace(b"</sheetData>", merged.encode()) for name in package.namelist()})


def xls(cells, merge=None):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Plates")
    for (row, column), value in cells.items():
        style = xlwt.easyxf(num_format_str="yyyy-mm-dd" if isinstance(value, datetime.date) else "General")
        sheet.write(row - 1, column, value, style)
    if merge:
        top, bottom, left, right = merge
        sheet.merged_ranges.append((top - 1, bottom - 1, left, right))
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def ods_of_rows(rows):
    names = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    body = f"<office:body><office:spreadsheet><table:table>{rows}</table:table></office:spreadsheet></office:body>"
    return zipped({"content.xml": f"<office:document-content {names}>{body}</office:document-content>"})


def ods_cell(value, more):
    if isinstance(value, str):
        return f"<table:table-cell {more}><text:p>{value}</text:p></table:table-cell>"
    kind = {bool: "boolean-value", datetime.date: "date-value"}.get(type(value), "value")
    return f'<table:table-cell office:{kind}="{str(value).lower()}" {more}/>'


def ods(cells, merge=None):
    xml = ""
    last_row = 0
    for row in sorted({row for row, _ in cells}):
        if row > last_row + 1:
            gap = row - last_row - 1
            empty = '<table:table-cell table:number-columns-repeated="16384"/>'
            xml += f'<table:table-row table:number-rows-repeated="{gap}">{empty}</table:table-row>'
        xml += "<table:table-row>"
        last_column = -1
        for column in sorted(column for its_row, column in cells if its_row == row):
            if column > last_column + 1:
                xml += f'<table:table-cell table:number-columns-repeated="{column - last_column - 1}"/>'
            merged = merge and (row, column) == (merge[0], merge[2])
            xml += ods_cell(cells[row, column], f'table:number-rows-spanned="{merge[1] - row + 1}"' if merged else "")
            last_column = column
        xml += "</table:table-row>"
        last_row = row
    return ods_of_rows(xml)


TABLE = {(2, 1): "file", (2, 2): "inventory", (3, 1): "a.tif", (3, 2): 417, (4, 1): "b.tif"}
LAST_CELLS = {xlsx: (1_048_576, 16_383), xls: (65_536, 255), ods: (1_048_576, 16_383)}


@pytest.mark.parametrize("save", LAST_CELLS)
def test_a_stray_cell_and_a_merge_to_the_sheets_end_cost_next_to_nothing(save):
    last_row, last_column = LAST_CELLS[save]
    data = save(TABLE | {(last_row, last_column): "x", (3, last_column): "y"}, merge=(3, last_row, 2, last_column - 1))
    tracemalloc.start()
    try:
        rows = read_catalogue_rows("c", data)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [(row.file, row.details.inventory, row.where) for row in rows] == [
        ("a.tif", "417", "c, row 3"),
        ("b.tif", "417", "c, row 4"),
    ]
    assert peak_bytes < 40 * 2**20


@pytest.mark.parametrize("save", LAST_CELLS)
def test_each_kind_of_value_reads_the_same_in_every_format(save):
    values = ["007", 1200, 76.2, True, datetime.date(2024, 2, 1), " Müller "]
    ((_, (row,)),) = read_sheets(save({(5, 30 + column): value for column, value in enumerate(values)}))
    assert row.number == 5
    assert row.cells == dict(enumerate(["007", "1200", "76.2", "True", "2024-02-01", "Müller"], 30))


SHOWN = [
    (417, "00000", "00417"),
    (1995.1, "0.00", "1995.10"),
    (1995.1, "General", "1995.1"),
    (46093, "m-d", "3-12"),
    (46093, "d-mmm", "12-Mar"),
    (46093, "DD.MM.YYYY", "12.03.2026"),
    (417, '"Ind. "0000', "Ind. 0417"),
    (1234567, "000-00-00", "123-45-67"),
    (0.25, "# ?/?", "1/4"),
    (192 / 1440, "h:mm", "3:12"),
    ("417", '"P."@', "P.417"),
    (123456789012345, "General", "123456789012345"),
    (0.1 + 0.2, "General", "0.3"),
    (10**12, "yyyy", "1000000000000"),
    (417, ";;;", "417"),
]


def formatted_xlsx(rows):
    book = openpyxl.Workbook()
    for row, cells in enumerate(rows, 1):
        for column, (value, code) in enumerate(cells, 1):
            book.active.cell(row, column, value).number_format = code
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def formatted_xls(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Plates")
    for row, cells in enumerate(rows):
        for column, (value, code) in enumerate(cells):
            sheet.write(row, column, value, xlwt.easyxf(num_format_str=code))
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize("save", [formatted_xlsx, formatted_xls])
def test_cells_read_as_excel_shows_them_and_a_resolution_keeps_its_digits(save):
    header = [(heading, "@") for heading in ("file", "inventory", "dpi")]
    body = [[(7, "0000"), (value, code), (76.2, "0")] for value, code, _ in SHOWN]
    rows = read_catalogue_rows("c", save([header, *body]))
    assert [row.details.inventory for row in rows] == [shown for _, _, shown in SHOWN]
    assert {(row.file, row.details.dpi) for row in rows} == {("0007", 76.2)}


def test_a_date_counts_from_the_workbooks_own_epoch_and_a_regional_one_is_iso():
    book = openpyxl.Workbook()
    book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    book.active.cell(1, 1, datetime.date(2024, 2, 1)).number_format = openpyxl.styles.numbers.BUILTIN_FORMATS[14]
    stream = io.BytesIO()
    book.save(stream)
    ((_, (row,)),) = read_sheets(stream.getvalue())
    assert row.cells == {0: "2024-02-01"}


def test_ods_cells_read_as_they_are_shown():
    stored = {'value="417"': "00417", 'date-value="2026-03-12"': "3-12", 'value="5"': "###", 'value="76.2"': "76"}
    cells = [f"<table:table-cell office:{v}><text:p>{shown}</text:p></table:table-cell>" for v, shown in stored.items()]
    ((_, (row,)),) = read_sheets(ods_of_rows(f"<table:table-row>{''.join(cells)}</table:table-row>"))
    assert list(row.cells.values()) == ["00417", "3-12", "5", "76"]
    assert row.unformatted[3] == "76.2"


def workbook_of(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row.split(","))
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def test_every_sheet_is_read_by_its_own_header_and_one_with_none_is_named():
    first = ["file,inventory,Findspot", "a.tif,N1,Thebes"]
    second = ["Box 2", "findspot,Inv. No.,Scan,note", "Luxor,N2,b.tif,torn"]
    notices = []
    rows = read_catalogue_rows("c", workbook_of(one=first, bare=["c.tif,N3"], two=second), notices.append)
    assert [(row.file, row.details.inventory, row.details.columns, row.where) for row in rows] == [
        ("a.tif", "N1", {"Findspot": "Thebes"}, "c, sheet 'one', row 2"),
        ("b.tif", "N2", {"Findspot": "Luxor", "note": "torn"}, "c, sheet 'two', row 3"),
    ]
    assert notices == ["c: the sheet 'bare' was left out, since no row near the top has a column headed `file`."]
    verdicts = read_verdicts("v", workbook_of(one=["a,b,verdict", "f1,f2,yes"], two=["verdict,a,b", "no,f3,f4"]))
    assert [(row.a, row.verdict) for row in verdicts] == [("f1", "right"), ("f3", "wrong")]
    with pytest.raises(CatalogueError, match=r"sheet 'two', row 2: 'a\.tif' has another inventory number"):
        read_catalogue_rows("c", workbook_of(one=first, two=["file,inventory", "a.tif,N2"]))


def csv_with(findspots):
    return "file,findspot\r\n" + "".join(f"{number}.tif,{text}\r\n" for number, text in enumerate(findspots))


@pytest.mark.parametrize("text", ["Göttingen|Gießen", "déchiré à l'œil", "São João|Évora", "“torn” at 5°|£5", "Tromsø"])
def test_western_text_is_read_in_windows_1252(text):
    rows = read_catalogue_rows("c.csv", csv_with(text.split("|")).encode("cp1252"))
    assert [row.details.columns["findspot"] for row in rows] == text.split("|")


@pytest.mark.parametrize(
    ("text", "code_page"),
    [
        ("残片|敦煌", "gbk"),
        ("奈良", "cp932"),
        ("Инв. 3", "cp1251"),
        ("Αθήνα", "cp1253"),
        ("Łódź|Gdańsk", "cp1250"),
        ("Boğazköy", "cp1254"),
        ("Göttingen|Köln", "mac_roman"),
    ],
)
def test_text_in_another_code_page_is_refused_with_the_remedy(text, code_page):
    with pytest.raises(CatalogueError, match=r"^c\.csv: .* code page cannot be known: save it as CSV UTF-8"):
        read_catalogue_rows("c.csv", csv_with(text.split("|")).encode(code_page))


def test_every_sheet_of_an_xlsx_keeps_its_cells_in_their_places():
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet(), book.create_sheet()):
        for row in range(1, 30):
            sheet.append([f"{sheet.title} {row} {column}" if (row + column) % 3 else None for column in range(9)])
    book.create_sheet("Empty")
    stream = io.BytesIO()
    book.save(stream)
    whole = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(stream.getvalue()))
    for name, (_, rows) in zip(whole.sheet_names, read_sheets(stream.getvalue()), strict=True):
        grid = whole.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        assert [row.cells for row in rows] == [{c: text for c, text in enumerate(line) if text} for line in grid]


def test_xlsx_cells_that_state_no_address_follow_each_other():
    package = zipfile.ZipFile(io.BytesIO(xlsx({(1, 0): 1})))
    cells = '<row r="2"><c><v>1</v></c><c s="0"/><c><v>3</v></c></row>'
    cells += '<row><c t="n" r="C3"><v>4</v></c><c><v>5</v></c></row>'
    parts = {name: package.read(name) for name in package.namelist()}
    parts["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
    ((_, rows),) = read_sheets(zipped(parts))
    assert [(row.number, row.cells) for row in rows] == [(2, {0: "1", 2: "3"}), (3, {2: "4", 3: "5"})]


def test_an_ods_cell_keeps_its_spaces_and_lines_and_leaves_out_its_comment():
    comment = "<office:annotation><text:p>check</text:p></office:annotation>"
    text = '<text:p>P.<text:s text:c="2"/><text:span>4</text:span>17</text:p><text:p>recto</text:p>'
    cell = f'<table:table-cell table:number-columns-repeated="2">{comment}{text}</table:table-cell>'
    ((_, (row,)),) = read_sheets(ods_of_rows(f"<table:table-row>{cell}</table:table-row>"))
    assert row.cells == {0: "P.  417\nrecto", 1: "P.  417\nrecto"}


def test_what_is_past_a_limit_is_refused(monkeypatch):
    cell = ods_cell("x", 'table:number-columns-repeated="16384"')
    filled = ods_of_rows(f'<table:table-row table:number-rows-repeated="1048576">{cell}</table:table-row>')
    with pytest.raises(CatalogueError, match=r"^c: over the limit of 20,000,000 filled cells"):
        read_catalogue_rows("c", filled)
    with pytest.raises(CatalogueError, match=r"^c, row 1: 1,001 headings are over the limit of 1,000"):
        read_catalogue_rows("c", b"file" + b",note" * 1000)
    monkeypatch.setattr(table_rows, "MAX_BYTES", 2**20)
    with pytest.raises(CatalogueError, match=r"^c: over the limit of 1 MB once unpacked"):
        read_catalogue_rows("c", ods_of_rows(" " * 2**20))


@pytest.mark.parametrize("save", LAST_CELLS)
def test_a_workbook_that_is_cut_short_is_refused(save):
    with pytest.raises(CatalogueError, match=r"^c: not a readable workbook"):
        read_catalogue_rows("c", save(TABLE)[:200])
