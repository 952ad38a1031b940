"""A workbook that is filled is still the user's workbook. openpyxl is the independent reader."""

import datetime
import io
import pickle
import re
import subprocess
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import polars as pl
import pytest
import xlsxwriter
from openpyxl.formula.translate import Translator

from nearshot import NearshotError
from nearshot.files.catalogue import write_table
from nearshot.files.xlsx.addresses import shift_formula
from nearshot.notices import collect_notices

from support import drawing, read_table, write_ods

OPTIONS = ("--target", "label", "--learner", "nearest")
SIZES = [1.5, 2, 2.5, 8.5, 9, 9.5, 1, 10, 2.2, 8]
LABELS = ["low"] * 3 + ["high"] * 3 + [None] * 4
FILLED = [*LABELS[:6], "low", "high", "low", "high"]
ROWS = [["size", "label"], *zip(SIZES, LABELS, strict=True)]
ADDED = ["source", "prediction", "confidence", "familiarity", "certified"]
SHEET = "xl/worksheets/sheet1.xml"


def write_book(rows=ROWS, decorate=None, path="in.xlsx"):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Data")
        for line, row in enumerate(rows):
            sheet.write_row(line, 0, row)
        if decorate:
            decorate(book, sheet)


def write_rich_book():
    """Write a table at B3, with a gap in it and most of what people put round a table."""
    drawing("ellipse", 0).save("logo.png")
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet, summary, hidden = map(book.add_worksheet, ["Data", "Summary", "Hidden"])
        title = book.add_format({"bold": True, "bg_color": "#DDEBF7", "bottom": 1})
        yellow = book.add_format({"bg_color": "#FFFF00"})
        day = book.add_format({"num_format": "dd mmm yyyy"})
        sheet.merge_range("B1:E1", "Parcels of the week", title)
        sheet.write_row("B3", ["size", "label", "double", "sent"], title)
        for line, size, label in zip([*range(4, 11), 12, 13, 14], SIZES, LABELS, strict=True):
            sheet.write(f"B{line}", size)
            sheet.write(f"C{line}", label, yellow)
            sheet.write_formula(f"D{line}", f"=B{line}*2", None, size * 2)
            sheet.write(f"E{line}", datetime.datetime(2024, 3, 1), day)
        sheet.write_blank("H13", None, day)
        sheet.autofilter("B3:E14")
        sheet.freeze_panes(3, 0)
        sheet.set_row(11, options={"hidden": True})
        sheet.set_column("D:D", 14, options={"hidden": True})
        sheet.set_column("E:E", 16)
        sheet.set_column("F:XFD", options={"hidden": True})
        sheet.write_comment("B5", "Weighed twice")
        sheet.data_validation("C4:C14", {"validate": "list", "source": ["low", "high"]})
        sheet.conditional_format("B4:B14", {"type": "data_bar"})
        book.define_name("Sizes", "=Data!$B$4:$B$14")
        summary.write_formula("A1", "=SUM(Sizes)", None, sum(SIZES))
        summary.write_formula("A2", '=COUNTIF(Data!C4:C14,"low")', None, 3)
        summary.insert_image("A5", "logo.png")
        chart = book.add_chart({"type": "column"})
        chart.add_series({"values": "=Data!$B$4:$B$14"})
        summary.insert_chart("C2", chart)
        hidden.write("A1", "a secret")
        hidden.hide()


def read_parts(path):
    with ZipFile(path) as archive:
        assert len(set(archive.namelist())) == len(archive.namelist())
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(change, path="in.xlsx", **new_parts):
    """Pass the text of each XML part through `change(name, text)`."""
    parts = read_parts(path)
    with ZipFile(path, "w") as archive:
        for name, content in (parts | new_parts).items():
            is_xml = name.endswith((".xml", ".rels"))
            archive.writestr(name, change(name, content.decode()) if is_xml else content)


def rewrite_sheet(pattern, replacement):
    rewrite(lambda name, xml: re.sub(pattern, replacement, xml) if name == SHEET else xml)


def open_sheet(path="out.xlsx"):
    return openpyxl.load_workbook(path)["Data"]


def values(cells):
    return [cell.value for cell in cells]


@pytest.fixture
def fill(nearshot):
    def run(*more, data="in.xlsx", output="out.xlsx"):
        result = nearshot("predict", data, *OPTIONS, "--fill", *more, "-o", output)
        assert result.status == 0, result.err
        return result.err

    return run


def assert_cells_kept(before, after):
    """Check each cell's formula, stored value and looks, and what else a sheet has."""
    for data_only in (False, True):
        books = [openpyxl.load_workbook(path, data_only=data_only) for path in (before, after)]
        assert books[0].sheetnames == books[1].sheetnames
        for old, new in zip(*books, strict=True):
            assert (old.sheet_state, old.merged_cells) == (new.sheet_state, new.merged_cells)
            assert (len(old._charts), len(old._images)) == (len(new._charts), len(new._images))
            assert old.data_validations == new.data_validations
            assert list(old.conditional_formatting) == list(new.conditional_formatting)
            for cell in (cell for row in old["A1:E14"] for cell in row):
                other = new[cell.coordinate]
                is_filled = old.title == "Data" and cell.coordinate in ("C10", "C12", "C13", "C14")
                is_count = data_only and (old.title, cell.coordinate) == ("Summary", "A2")
                assert is_filled or is_count or other.value == cell.value
                assert other.number_format == cell.number_format
                assert (other.fill.fgColor, other.font.b) == (cell.fill.fgColor, cell.font.b)
                assert str(other.comment) == str(cell.comment)


def test_only_the_answers_and_our_columns_change(fill):
    write_rich_book()
    assert "Formulas take in the answers" in fill()
    assert_cells_kept("in.xlsx", "out.xlsx")
    before, after = read_parts("in.xlsx"), read_parts("out.xlsx")
    assert before.keys() == after.keys()
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {SHEET, "xl/workbook.xml"}

    sheet = open_sheet()
    assert [value for value in values(sheet["C"][3:]) if value] == FILLED
    assert values(sheet[3][5:]) == ADDED
    assert not any(values(sheet[11]))
    assert (sheet["F3"].font.b, sheet["H13"].number_format) == (True, "General")
    assert sheet.auto_filter.ref == "B3:J14"
    assert b'<dimension ref="B1:J14"/>' in after[SHEET]
    assert b"Data!$B$3:$J$14" in after["xl/workbook.xml"]
    assert sheet.row_dimensions[12].hidden
    hidden = [(span.min, span.max) for span in sheet.column_dimensions.values() if span.hidden]
    assert hidden == [(4, 4), (11, 16_384)]

    fill(output="out.parquet")
    assert read_table(Path("out.xlsx")).frame.rows() == pl.read_parquet("out.parquet").rows()


@pytest.mark.filterwarnings("ignore:.*extension is not supported")
def test_libreoffice_saves_it_with_every_original_cell(fill, tmp_path):
    write_rich_book()
    fill()
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    saving = ["--headless", "--convert-to", "xlsx", "--outdir", "saved", "in.xlsx", "out.xlsx"]
    done = subprocess.run(["soffice", profile, *saving], check=True, capture_output=True, text=True)
    assert "Error" not in done.stdout + done.stderr
    assert_cells_kept("saved/in.xlsx", "saved/out.xlsx")
    original, filled, saved = map(open_sheet, ["in.xlsx", "out.xlsx", "saved/out.xlsx"])
    for column in "BDE":
        assert values(saved[column][:14]) == values(original[column])
    for column in "CFG":
        assert values(saved[column][:14]) == values(filled[column])

    fill(data="saved/in.xlsx", output="again.xlsx")
    assert_cells_kept("saved/in.xlsx", "again.xlsx")
    assert values(open_sheet("again.xlsx")["C"][:14]) == values(filled["C"])


MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
DIALECTS = {
    "prefixed": lambda name, xml: (
        re.sub(r"<(/?)(?=\w+[ />])", r"<\1x:", xml).replace("xmlns=", "xmlns:x=")
        if f'xmlns="{MAIN}"' in xml
        else xml
    ),
    "strict": lambda name, xml: xml.replace(
        MAIN, "http://purl.oclc.org/ooxml/spreadsheetml/main"
    ).replace(
        "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
        "http://purl.oclc.org/ooxml/officeDocument/relationships",
    ),
    "no addresses": lambda name, xml: re.sub(r' r="\w+"|<dimension[^>]*>', "", xml),
    "indented": lambda name, xml: re.sub(r"(?=</?(row|c|sheetData)[ >])", "\n  ", xml),
    "absolute paths": lambda name, xml: xml.replace('"worksheets/', '"/xl/worksheets/'),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_other_programs_xml_is_filled_alike(fill, dialect):
    write_book()
    fill(output="plain.xlsx")
    rewrite(DIALECTS[dialect])
    assert "only the table's values" not in fill()
    assert read_table(Path("out.xlsx")).frame.equals(read_table(Path("plain.xlsx")).frame)
    assert read_parts("out.xlsx")[SHEET].count(b"spreadsheetml") == 1
    if dialect != "strict":  # openpyxl cannot read that.
        assert list(open_sheet().values) == list(open_sheet("plain.xlsx").values)


def test_what_stands_beside_the_table_is_never_overwritten(fill):
    def decorate(book, sheet):
        sheet.write("D4", "Ask about the scales")
        sheet.write_formula("E9", "=1/0", None, "#DIV/0!")
        sheet.merge_range("F2:G2", "", book.add_format())
        sheet.autofilter("A1:B11")

    write_book(decorate=decorate)
    notices = fill()
    assert "outside the filter or table A1:B11" in notices
    assert "as notes beside the table: 'unnamed 4'" in notices
    sheet = open_sheet()
    assert (sheet["D4"].value, sheet["E9"].value) == ("Ask about the scales", "=1/0")
    assert values(sheet[1]) == ["size", "label", *[None] * 5, *ADDED]
    assert values(sheet["B"][1:]) == FILLED
    assert read_table(Path("out.xlsx")).frame.columns == ["size", "label", "unnamed 4", *ADDED]


def table_titles(sheet):
    """Return the titles of the sheet's Excel table, having checked what Excel demands of them."""
    (table,) = sheet.tables.values()
    names = [column.name for column in table.tableColumns]
    assert names == values(sheet[table.ref][0])
    assert len({name.lower() for name in names}) == len(names)
    assert len({column.id for column in table.tableColumns}) == len(names)
    assert re.sub(r"\d+", "", table.autoFilter.ref) == re.sub(r"\d+", "", table.ref)
    return names


def test_an_excel_table_grows_and_its_formulas_follow_a_renamed_column(fill):
    names = ["size", "label", "source", "Confidence"]

    def decorate(book, sheet):
        columns = [{"header": name} for name in names]
        columns[0]["total_function"] = "sum"
        sheet.add_table("A1:D12", {"name": "Parcels", "columns": columns, "total_row": True})
        book.add_worksheet().write("A1", '=COUNTA(Parcels[source])&"Parcels[source]"')

    write_book([names, *([*row, "van", "yes"] for row in ROWS[1:])], decorate)
    assert "'source' is kept in the output as 'input_source'" in fill()
    sheet = open_sheet()
    added = ["source", "prediction", "confidence ", *ADDED[3:]]
    assert table_titles(sheet) == ["size", "label", "input_source", "Confidence", *added]
    assert values(sheet["C"][1:11]) == ["van"] * 10
    assert values(sheet[12]) == ["=SUBTOTAL(109,[size])", *[None] * 8]
    assert sheet.parent["Sheet2"]["A1"].value == '=COUNTA(Parcels[input_source])&"Parcels[source]"'
    assert "setting aside 4 earlier answers" in fill(data="out.xlsx", output="again.xlsx")
    assert list(open_sheet("again.xlsx").values) == list(sheet.values)


def test_a_second_fill_leaves_our_columns_in_their_places_and_empties_stale_ones(fill):
    columns = [{"header": name} for name in ROWS[0]]
    write_book(decorate=lambda _, sheet: sheet.add_table("A1:B11", {"columns": columns}))
    fill("--probabilities", "--explain", 1)
    book = openpyxl.load_workbook("out.xlsx")
    book["Data"]["B8"] = "high"
    book.save("corrected.xlsx")
    fill(data="corrected.xlsx", output="again.xlsx")
    fill(data="corrected.xlsx", output="again.parquet")
    sheet, expected = open_sheet("again.xlsx"), pl.read_parquet("again.parquet")
    titles = table_titles(sheet)
    assert titles == table_titles(book["Data"])[: titles.index("certified") + 1]
    assert values(sheet[8][:4]) == [1, "high", "given", "low"]
    again = read_table(Path("again.xlsx")).frame
    assert again[expected.columns].rows() == expected.rows()
    assert again.drop(expected.columns).unique().rows() == [(None, None)]
    fill(data="again.xlsx", output="third.xlsx")
    assert list(open_sheet("third.xlsx").values) == list(sheet.values)


def test_an_answer_among_codes_such_as_1_and_3a_is_a_number(fill):
    codes = {"low": 1, "high": "3a", None: None}
    write_book([ROWS[0], *([size, codes[label]] for size, label in ROWS[1:])])
    fill()
    assert values(open_sheet()["B"][1:]) == [codes[label] for label in FILLED]


def test_a_merged_target_is_split_only_if_its_answers_differ(fill):
    def decorate(book, sheet):
        for area in ("B8:B9", "B10:B11"):
            sheet.merge_range(area, "", book.add_format())
        sheet.merge_range("A12:B12", 9, book.add_format())

    write_book([*ROWS[:7], [1], [10], [2], [2.1]], decorate)
    notices = fill()
    assert "different answers: 'B8:B9'" in notices
    assert "unmerge them: 'A12:B12'" in notices
    assert set(map(str, open_sheet().merged_cells.ranges)) == {"B10:B11", "A12:B12"}
    frame = read_table(Path("out.xlsx")).frame[6:]
    assert frame["label"].to_list() == ["low", "high", "low", "low", "high"]


def test_formulas_that_shared_a_replaced_one_still_work(fill):
    write_book([ROWS[0], [1], *ROWS[1:7]])
    first = '<f t="shared" ref="B2:B3" si="0">IF(A2&gt;$A$2,"low","")</f><v/>'
    rewrite_sheet('</row>(?=<row r="3")', f'<c r="B2" t="str">{first}</c></row>')
    rewrite_sheet('<c r="B3".*?</c>', '<c r="B3" t="str"><f t="shared" si="0"/><v>low</v></c>')
    add_part("calcChain", "calcChain.xml", f'<calcChain xmlns="{MAIN}"><c r="B2"/></calcChain>')
    rewrite(lambda name, xml: re.sub("<calcPr[^>]*>", "", xml))
    assert "in place of 1 formula" in fill()
    assert values(open_sheet()["B"][1:3]) == ["low", '=IF(A3>$A$2,"low","")']
    parts = read_parts("out.xlsx")
    assert not any(b"calcChain" in content for content in parts.values())
    assert b'</sheets><calcPr fullCalcOnLoad="1"/>' in parts["xl/workbook.xml"]


@pytest.mark.parametrize(
    "formula",
    [
        "A1+$B2*C$3-$D$4",
        "SUM(A:B,2:$3,Z9:AA10)",
        "LOG10(A1)&\"B2\"&'Q1 A1'!C3",
        "T[A1]+1.5E+3+Q1!A1",
    ],
)
def test_a_formula_is_shifted_as_a_spreadsheet_would(formula):
    expected = Translator(f"={formula}", "A1").translate_formula("C4")
    assert "=" + shift_formula(formula, 3, 2) == expected


def add_part(kind, name, content):
    """Give in.xlsx one more part, which its workbook refers to."""
    entry = f'<Override PartName="/xl/{name}" ContentType="application/{kind}"/></Types>'
    link = f'<Relationship Id="new" Type="http://example.com/{kind}" Target="{name}"/>'

    def change(part, xml):
        if part == "xl/_rels/workbook.xml.rels":
            return xml.replace("</Relationships>", f"{link}</Relationships>")
        return xml.replace("</Types>", entry)

    rewrite(change, **{f"xl/{name}": content.encode()})


def test_macros_stay_only_in_an_xlsm_file(fill):
    write_book()
    add_part("vbaProject", "vbaProject.bin", "some macros")
    assert "macros" not in fill(output="out.xlsm")
    parts = read_parts("out.xlsm")
    assert parts["xl/vbaProject.bin"] == b"some macros"
    assert b"macroEnabled" in parts["[Content_Types].xml"]
    assert "write an xlsm file" in fill(data="out.xlsm")
    everything = repr(read_parts("out.xlsx"))
    assert "vbaProject" not in everything
    assert "macroEnabled" not in everything
    write_table([pl.DataFrame({"a": [1]})], Path("new.xlsm"))
    assert b"macroEnabled" in read_parts("new.xlsm")["[Content_Types].xml"]


def test_a_workbook_that_cannot_be_kept_says_so(fill):
    write_ods("in.ods", [[cell or "" for cell in row] for row in ROWS])
    write_book(decorate=lambda _, sheet: sheet.write_formula("B8", '{=""}', None, ""))
    rewrite_sheet('ref="B8"(.*?)<v>0?</v>', r'ref="B8:B11"\1')
    for data, reason in (("in.ods", "not an xlsx file"), ("in.xlsx", "fills all of B8:B11")):
        assert reason in fill(data=data)
        assert values(open_sheet()["B"][1:]) == FILLED


def test_queries_in_a_second_sheet_get_numbers_in_an_empty_target(fill):
    def decorate(book, sheet):
        queries = book.add_worksheet("New")
        queries.write_row("A1", ["label", "size"])
        queries.write_column("B2", [1, 9])

    write_book([ROWS[0], *([size, 1 + (size > 5)] for size in SIZES)], decorate)
    fill("--query-sheet", "New", "--task", "classification")
    assert read_parts("out.xlsx")[SHEET] == read_parts("in.xlsx")[SHEET]
    assert values(openpyxl.load_workbook("out.xlsx")["New"]["A"]) == ["label", 1, 2]


def test_several_target_columns_are_filled_from_standard_input(fill, monkeypatch):
    marks = [[size, int(size < 5), int(size > 5)] for size in SIZES[:6]]
    write_book([["size", "label", "big"], *marks, [1], [10]])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("in.xlsx").read_bytes())))
    fill("--target", "big", data="-")
    assert [row[:4] for row in open_sheet().values][-2:] == [
        (1, 1, 0, "predicted"),
        (10, 0, 1, "predicted"),
    ]


def write_back(texts):
    table = read_table(Path("in.xlsx"))
    with collect_notices():
        frame = table.frame.with_columns(note=pl.Series(texts))
        write_table([frame], Path("out.xlsx"), origin=table.origin)


def test_text_stays_the_text_that_it_was():
    texts = ["=1+1", " a ", "a\r\nb", "_x000D_", "\0\x1b", "<r>&</r>", "007", "😀", "'a", "\ufffe"]
    write_book()
    write_back(texts)
    assert read_table(Path("out.xlsx")).frame["note"].to_list()[:-1] == texts[:-1]
    assert {cell.data_type for cell in open_sheet()["C"]} == {"s"}


def test_a_cell_is_measured_in_utf_16_units():
    write_book(ROWS[:2])
    output = Path("out.xlsx")
    for write in (write_back, lambda texts: write_table([pl.DataFrame({"note": texts})], output)):
        write(["😀" * 16_383 + "a"])
        assert read_table(output).frame["note"][0] == "😀" * 16_383 + "a"
        with pytest.raises(NearshotError, match="Row 1 of column 'note' is longer"):
            write(["😀" * 16_384])


def test_the_workbook_goes_nowhere_but_into_an_output_of_all_its_rows(nearshot, fill):
    write_rich_book()
    with collect_notices():
        table = read_table(Path("in.xlsx"))
    assert table.origin.original == Path("in.xlsx").read_bytes()
    for copy in (pickle.loads(pickle.dumps(table)), table.detached_copy()):
        assert (copy.origin.original, copy.origin.layout) == (None, None)
    assert "with its other sheets" in fill("--shares", "shares.xlsx")
    for name, more in (("some.xlsx", []), ("all.xlsx", ["--all-rows"])):
        result = nearshot("suggest", "in.xlsx", *OPTIONS, "--random", 2, *more, "-o", name)
        assert "only values" in result.err
    for name in ("shares.xlsx", "some.xlsx", "all.xlsx"):
        assert "a secret" not in repr(read_parts(name))
    assert "also an input" in nearshot("predict", "in.xlsx", *OPTIONS, "-o", "in.xlsx").err
