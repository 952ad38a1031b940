"""What other tools export reads as the plain table that it holds, and comes back as it was."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import os
import threading
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from nearshot import NearshotError, NearshotNotice
from nearshot.files.catalogue import read_chunks, write_table

from support import read_table, write_ods, write_xls

ROWS = [(1.5, "low"), (2.0, "low"), (2.5, "low"), (8.5, "high"), (9.0, "high"), (9.5, "high")]
FRAME = pl.DataFrame(ROWS, ["x", "label"], orient="row")
GRID = [FRAME.columns, *ROWS]
PREDICT = ("--target", "label", "--learner", "nearest")


def parquet_parts(path):
    for number, part in zip([2, 10], FRAME.iter_slices(3), strict=True):
        (folder := path / f"day=1/label={part['label'][0]}").mkdir(parents=True)
        part.drop("label").write_parquet(folder / f"part-{number}.parquet")
    (path / "_SUCCESS").touch()
    (path / "_temporary").mkdir()
    FRAME.write_parquet(path / "_temporary" / "part-0.parquet")


def text(content):
    return lambda path: path.write_text(content)


def packed(library, content):
    return lambda path: path.write_bytes(library.compress(content.encode()))


def by_pandas(orient):
    return text(pd.DataFrame(ROWS, columns=FRAME.columns).to_json(orient=orient))


SAVED = {
    "array.json": text(json.dumps(FRAME.to_dicts(), indent=2)),
    "array.jsonl": text(json.dumps(FRAME.to_dicts())),
    "array.txt": text(json.dumps(FRAME.to_dicts())),
    "lines.json": text(FRAME.write_ndjson()),
    "wrapped.json": text(json.dumps({"count": 6, "results": FRAME.to_dicts()})),
    "lists.json": text(json.dumps(FRAME.to_dict(as_series=False))),
    **{f"{way}.json": by_pandas(way) for way in ("columns", "index", "split", "table")},
    "a.csv.gz": packed(gzip, FRAME.write_csv()),
    "a.tsv.bz2": packed(bz2, FRAME.write_csv(separator="\t")),
    "a.jsonl.xz": packed(lzma, FRAME.write_ndjson()),
    "old.xls": lambda path: write_xls(path, GRID),
    "text.xls": text(FRAME.write_csv(separator="\t")),
    "open.ods": lambda path: write_ods(path, GRID),
    "parts": parquet_parts,
    "qualtrics.csv": text(
        'x,label\nHow much?,Which?\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'
        + FRAME.write_csv(include_header=False)
    ),
    "monkey.csv": text(
        "x,label\nOpen-Ended Response,Response\n" + FRAME.write_csv(include_header=False)
    ),
}


def answers(nearshot, examples, *more):
    Path("queries.csv").write_text("x\n1\n4\n10\n")
    return nearshot("predict", examples, "queries.csv", *PREDICT, "--probabilities", *more).rows


@pytest.fixture
def clean(nearshot):
    FRAME.write_csv("clean.csv")
    found = answers(nearshot, "clean.csv")
    assert [row["prediction"] for row in found] == ["low", "low", "high"]
    return found


@pytest.mark.parametrize("name", SAVED)
def test_an_export_answers_as_a_clean_file_does(nearshot, clean, name):
    SAVED[name](Path(name))
    assert answers(nearshot, name) == clean


@pytest.mark.parametrize("name", ["array.json", "lines.json", "a.csv.gz", "old.xls", "open.ods"])
def test_standard_input_is_known_by_its_content(nearshot, clean, name, monkeypatch):
    SAVED[name](Path(name))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(name).read_bytes())))
    assert answers(nearshot, "-") == clean


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_named_pipe_is_read(nearshot, clean):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=[FRAME.write_csv()], daemon=True).start()
    assert answers(nearshot, "pipe") == clean


def test_a_saved_index_is_no_feature(nearshot, clean):
    index = [0, 1, 2, 0, 1, 1]
    about = {"pandas": json.dumps({"index_columns": ["shelf"]})}
    FRAME.with_columns(shelf=pl.Series(index)).write_parquet("named.parquet", metadata=about)
    FRAME.with_columns(__index_level_0__=pl.Series(index)).write_parquet("bare.parquet")
    pd.DataFrame(ROWS, index, FRAME.columns).to_csv("joined.csv")
    pd.read_csv("joined.csv").to_csv("twice.csv")
    for name in ("named.parquet", "bare.parquet", "joined.csv", "twice.csv"):
        assert answers(nearshot, name) == clean


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.csv"])
def test_a_list_of_one_label_is_that_label(nearshot, clean, name):
    lists = [[label] for _, label in ROWS] + [[]]
    frame = pl.DataFrame({"x": [*FRAME["x"], 4.0], "label": lists})
    if name == "a.csv":
        pd.DataFrame(frame.to_dict(as_series=False)).to_csv(name, index=False)
    else:
        write_table([frame], Path(name))
    assert answers(nearshot, name) == clean
    result = nearshot("predict", name, *PREDICT)
    assert [row["prediction"] for row in result.rows] == [""] * 6 + ["low"]
    assert "[] as unlabelled (1 row)" in result.err


def test_lists_of_several_labels_are_combinations_if_the_task_says_so(nearshot):
    lists = [["a", "b"], ["b", "a"], [], [], ["a"], ["a"]]
    write_table([FRAME.with_columns(label=pl.Series(lists))], Path("a.jsonl"))
    first = answers(nearshot, "a.jsonl", "--task", "classification")[0]
    assert [name for name in first if name.startswith("p:")] == ['p:["a", "b"]', 'p:["a"]', "p:[]"]


def test_stops_and_database_nulls_make_no_class(nearshot, clean):
    Path("a.csv").write_text(FRAME.write_csv().replace("2.0,low", "2.0,Low.") + "5,\\N\n")
    assert answers(nearshot, "a.csv") == clean
    assert "p:Low." in answers(nearshot, "a.csv", "--exact-labels")[0]


def test_one_message_names_every_missing_column_and_what_would_do(nearshot, clean):
    more = {"lead time": [3.5, 1.1, 2.6, 9.1, 4.2, 4.4], "by": list("aabbab")}
    FRAME.hstack(pl.DataFrame(more)).write_csv("a.csv")
    result = nearshot("predict", "a.csv", "queries.csv", *PREDICT)
    assert result.status == 2
    assert result.err.endswith("with --ignore by --ignore 'lead time'.\n")
    assert answers(nearshot, "a.csv", "--ignore", "by", "--ignore", "lead time") == clean


def test_repeated_names_are_numbered_and_come_back(nearshot, clean):
    rows = "".join(f"{x},t{x > 2},u{x > 9},{label}\n" for x, label in ROWS)
    Path("a.csv").write_text("x,Tag,Tag,label\n" + rows)
    result = nearshot("predict", "a.csv", "a.csv", *PREDICT)
    assert "'Tag (2)'" in result.err
    assert result.out.startswith("x,Tag,Tag,label,prediction")
    assert nearshot("predict", "a.csv", "a.csv", *PREDICT, "-o", "out.xlsx").status == 0
    assert sheet_of("out.xlsx")[0][:4] == ["x", "Tag", "Tag", "label"]
    assert answers(nearshot, "a.csv", "--ignore", "Tag") == clean
    assert "target 'Tag' twice" in nearshot("predict", "a.csv", "a.csv", "--target", "Tag").err


def sheet_of(path, name=None):
    book = CalamineWorkbook.from_path(path)
    return book.get_sheet_by_name(name or book.sheet_names[0]).to_python()


def write_sheets(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
            sheet.hide() if name == "Hidden" else sheet.activate()


def test_a_hidden_sheet_is_read_only_by_name(nearshot, clean):
    write_sheets("a.xlsx", Hidden=[["x", "label"], [1, "old"], [2, "older"]], Data=GRID)
    assert answers(nearshot, "a.xlsx") == clean
    assert answers(nearshot, "a.xlsx", "--sheet", "Hidden")[0]["prediction"] == "old"


def test_a_merged_cell_holds_for_all_its_rows(nearshot, clean):
    rows = [(x, label * (i % 3 == 0)) for i, (x, label) in enumerate(ROWS)]
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:A2", "x")
        sheet.merge_range("B1:B2", "label")
        sheet.write_column("A3", FRAME["x"])
        sheet.merge_range("B3:B5", "low")
        sheet.merge_range("B6:B30", "high")
    write_xls("a.xls", [GRID[0], *rows], [(1, 3, 1, 1), (4, 6, 1, 1)])
    top = (
        '<table:table-cell table:number-rows-spanned="3" office:value-type="string">'
        "<text:p>{}</text:p></table:table-cell>"
    )
    covered = "<table:covered-table-cell/>"
    write_ods("a.ods", [GRID[0], *((x, top.format(one) if one else covered) for x, one in rows)])
    for name in ("a.xlsx", "a.xls", "a.ods"):
        assert answers(nearshot, name) == clean


def test_a_far_cell_of_an_ods_file_is_refused_by_name():
    gap = (
        '<table:table-row table:number-rows-repeated="999000"><table:table-cell/></table:table-row>'
    )
    write_ods("padded.ods", [*GRID, gap])
    assert read_table(Path("padded.ods")).frame.rows() == ROWS
    write_ods("far.ods", [*GRID, gap, [1, 2, 3]])
    with pytest.raises(NearshotError, match="reaches C999008"):
        read_table(Path("far.ods"))


def test_a_workbook_with_a_password_is_refused_as_that():
    Path("a.xlsx").write_bytes(
        b"\xd0\xcf\x11\xe0" + bytes(999) + "EncryptedPackage".encode("utf-16-le")
    )
    with ZipFile("a.ods", "w") as archive:
        archive.writestr("content.xml", "scrambled")
        archive.writestr("META-INF/manifest.xml", "<manifest:encryption-data/>")
    for name in ("a.xlsx", "a.ods"):
        with pytest.raises(NearshotError, match="has a password"):
            read_table(Path(name))


def test_examples_and_queries_may_be_two_sheets(nearshot):
    day = datetime.date(2024, 3, 1)
    asked = [["x", "note"], [8.4, day], ["tbd", 3], [1, "007"]]
    write_sheets("a.xlsx", Known=[["Title"], [], *GRID], New=asked)
    more = ["--query-sheet", "New", "--explain", 1, "-o", "out.xlsx"]
    assert nearshot("predict", "a.xlsx", *PREDICT, *more).status == 0
    header, *rows = sheet_of("out.xlsx", "New")
    assert [row[:2] for row in rows] == asked[1:]
    first = dict(zip(header, rows[0], strict=True))
    assert (first["evidence_1_row"], first["evidence_1_sheet_row"]) == (4, 7)


def test_the_examples_never_come_from_the_sheet_to_be_scored(nearshot, clean):
    swapped = [[x, "low" if label == "high" else "high"] for x, label in ROWS]
    write_sheets("a.xlsx", Test=[GRID[0], *swapped], Train=GRID)
    scored = nearshot("evaluate", "a.xlsx", *PREDICT, "--test-sheet", "Test", "--json")
    assert json.loads(scored.out)["scores"]["nearshot"]["accuracy"]["value"] == 0
    write_sheets("one.xlsx", Test=GRID)
    for name in ("clean.csv", "one.xlsx"):
        for command, flag in (("evaluate", "--test-sheet"), ("predict", "--query-sheet")):
            for sheet in ("Test", "Missing"):
                assert "cannot give both" in nearshot(command, name, *PREDICT, flag, sheet).err


@pytest.mark.parametrize("more", [[], ["--adapt"], ["--group", "g"]])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_queries_with_no_rows_give_a_header(nearshot, suffix, more):
    FRAME.with_columns(g=1).write_csv("a.csv")
    Path("none.csv").write_text("x,g\n")
    Path("one.csv").write_text("x,g\n3,1\n")
    for name in ("none", "one"):
        flags = ["--explain", 2, "--probabilities", "-o", f"{name}-out.{suffix}", *more]
        assert nearshot("predict", "a.csv", f"{name}.csv", *PREDICT, *flags).status == 0
    none, one = (read_table(Path(f"{name}-out.{suffix}")).frame for name in ("none", "one"))
    assert (none.columns, len(none)) == (one.columns, 0)


def test_half_an_emoji_and_a_nul_are_only_characters(nearshot, clean):
    Path("q.jsonl").write_text('{"x": 1, "note": "cut \\ud83d"}\n')
    Path("q.csv").write_text("x,note\n1,a\0b é\n")
    assert nearshot("predict", "clean.csv", "q.csv", *PREDICT).rows[0]["note"] == "a\0b é"
    assert nearshot("predict", "clean.csv", "q.jsonl", *PREDICT).rows[0]["note"] == "cut \ufffd"
    for name in ("out.jsonl", "out.xlsx", "out.parquet"):
        assert nearshot("predict", "clean.csv", "q.jsonl", *PREDICT, "-o", name).status == 0
    assert json.loads(Path("out.jsonl").read_text())["note"] == "cut \ud83d"


def test_a_csv_comes_back_in_its_own_dialect(nearshot, clean):
    Path("q.csv").write_text("x;note\n1,50;a.b\n", encoding="utf-8-sig")
    assert nearshot("predict", "clean.csv", "q.csv", *PREDICT, "-o", "out.csv").status == 0
    header, row = Path("out.csv").read_text(encoding="utf-8").splitlines()
    assert header.startswith("\ufeffx;note;prediction;confidence")
    assert row.startswith("1,50;a.b;low;0,")


def test_decimals_and_old_dates_come_back_as_they_were(nearshot, clean):
    digits = "0.12345678901234567890"
    Path("q.jsonl").write_text(f'{{"x": 1.10, "v": {digits}}}\n{{"x": 2, "v": [1.50]}}\n')
    rows = nearshot("predict", "clean.csv", "q.jsonl", *PREDICT).rows
    assert [(row["x"], row["v"]) for row in rows] == [("1.10", digits), ("2", "[1.50]")]

    days = [datetime.date(1850, 5, 6), datetime.date(2024, 5, 6)]
    pl.DataFrame({"x": [Decimal("1.10"), Decimal("2.25")], "day": days}).write_parquet("q.parquet")
    for name in ("out.json", "out.xlsx"):
        assert nearshot("predict", "clean.csv", "q.parquet", *PREDICT, "-o", name).status == 0
    first = json.loads(Path("out.json").read_text(), parse_float=Decimal)[0]
    assert (repr(first["x"]), first["day"]) == ("Decimal('1.10')", "1850-05-06")
    assert [row[:2] for row in sheet_of("out.xlsx")[1:]] == [[1.1, "1850-05-06"], [2.25, days[1]]]


@pytest.mark.parametrize("cell", [" =1+1", "\n=1+1", "\r\n @x", "\u00a0+a"])
def test_a_formula_after_white_space_is_guarded(cell):
    write_table([pl.DataFrame({"a": [cell], "b": 1})], Path("out.csv"))
    assert read_table(Path("out.csv"), raw=True).frame["a"][0] == "'" + cell
    assert read_table(Path("out.csv")).frame["a"][0] == cell


def test_a_corrupt_parquet_file_prints_nothing_of_its_own(capfd):
    data = io.BytesIO()
    FRAME.write_parquet(data, compression="uncompressed")
    refused = 0
    for place in range(4, 200):
        Path("a.parquet").write_bytes(
            data.getvalue()[:place] + b"\x7f" + data.getvalue()[place + 1 :]
        )
        try:
            read_table(Path("a.parquet"))
        except NearshotError:
            refused += 1
    assert refused
    assert capfd.readouterr().err == ""


@given(
    st.lists(st.lists(st.text('1a #\t\0é"\n', max_size=3), min_size=2, max_size=2), max_size=12),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 12),
)
def test_plain_and_quoted_stretches_read_as_the_csv_module_reads_them(rows, end, at_once):
    with Path("a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator=end).writerows([["x", "y"], ["1", "2"], *rows])
    with Path("a.csv").open(newline="", encoding="utf-8") as file:
        reader, expected, line = csv.reader(file), [], 1
        for row in reader:
            expected += [(line, *(cell or None for cell in row))] * bool("".join(row).strip())
            line = reader.line_num + 1
    tables = list(read_chunks(Path("a.csv"), at_once, expected=["x", "y"]))
    found = [(n, *row) for t in tables for n, row in zip(t.lines, t.frame.rows(), strict=True)]
    assert found == expected[1:]


def test_a_date_order_that_one_stretch_proves_holds_for_the_next():
    Path("a.csv").write_text("day,n\n01/31/2024,1\n02/01/2024,2\n")
    assert [table.date_order for table in read_chunks(Path("a.csv"), 2)] == ["month"] * 2


def test_a_survey_s_skipped_rows_are_announced():
    Path("a.csv").write_text("StartDate,Q1\nStart Date,Why?\n2024-01-02,because\n")
    with pytest.warns(NearshotNotice, match="further headers are skipped: 1 row"):
        assert read_table(Path("a.csv")).frame.rows() == [("2024-01-02", "because")]


@pytest.mark.parametrize(
    "content",
    [
        "Respondent ID,Rate us,\n,Speed,Price\n7,a,b\n",
        "Respondent ID,Rate us,Price\n-------------,-------,-----\n7,a,b\n",
    ],
)
def test_a_matrix_question_s_second_row_and_a_console_s_rule_are_no_data(content):
    Path("a.csv").write_text(content)
    frame = read_table(Path("a.csv")).frame
    assert frame.to_dicts() == [{"Respondent ID": "7", "Rate us": "a", "Price": "b"}]


def test_queries_may_repeat_a_column_less_often(nearshot):
    rows = "".join(f"{x},a{x > 5},{'b' * (x == 9)},{label}\n" for x, label in ROWS)
    Path("a.csv").write_text("x,Sprint,Sprint,label\n" + rows)
    Path("fewer.csv").write_text("x,Sprint\n8,aTrue\n")
    Path("full.csv").write_text("x,Sprint,Sprint\n8,aTrue,\n")
    fewer, full = (nearshot("predict", "a.csv", f"{n}.csv", *PREDICT) for n in ("fewer", "full"))
    assert fewer.rows[0]["confidence"] == full.rows[0]["confidence"]
    assert "these are empty: 'Sprint (2)'" in fewer.err


@pytest.mark.parametrize("pair_in", ["a.jsonl", "b.jsonl"])
def test_a_test_file_s_lists_are_read_as_the_examples_were(nearshot, pair_in):
    for name in ("a.jsonl", "b.jsonl"):
        rows = [{"x": x, "label": [label]} for x, label in ROWS]
        rows += [{"x": 50, "label": ["low", "high"]}] * (name == pair_in)
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    scored = nearshot("evaluate", "a.jsonl", "--test", "b.jsonl", *PREDICT, "--json")
    measure = "exact_match" if pair_in == "a.jsonl" else "accuracy"
    accuracy = json.loads(scored.out)["scores"]["nearshot"][measure]["value"]
    assert accuracy == pytest.approx(1 if pair_in == "a.jsonl" else 6 / 7)


def test_an_empty_array_is_queries_with_no_rows(nearshot, clean):
    Path("none.json").write_text("[]")
    assert nearshot("predict", "clean.csv", "none.json", *PREDICT).rows == []


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_standard_input_may_be_compressed(library, monkeypatch):
    data = io.BytesIO(library.compress(FRAME.write_csv().encode()))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(data))
    assert read_table(Path("-")).frame["label"].equals(FRAME["label"])
