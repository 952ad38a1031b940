"""Lines of text, joined tables, statistics files and encodings, and the formats that we refuse."""

import pickle
import sys
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pyreadstat
import pytest

from nearshot import NearshotError, NearshotNotice
from nearshot.data import limits
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.files import statistics
from nearshot.files.catalogue import read_chunks, write_table
from nearshot.files.format import Request

from support import MESSAGES, read_table


def save(content, name):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def read_rows(content, name="a.csv", at_once=None, expected=()):
    chunks = read_chunks(save(content, name), at_once, expected=expected)
    return [row for chunk in chunks for row in chunk.frame.rows()]


@pytest.mark.parametrize(
    "lines",
    [
        ["Cold, and late", "Warm, but loud", "Clean, thanks"],
        ['"Never again', 'A 5" gap; a|b', "Paid 1,200", "=1+1", "'=2"],
        ["Great"],
        ["RT Good news", "RT Bad news", "Received: the wrong item"],
        ["Fine", "label", "One\ttab", "Fine"],
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_line_of_a_txt_file_is_a_row(lines, encoding):
    content = "\r\n\r\n".join(lines).encode(encoding)
    assert read_rows(content, "a.txt", 2, ["label"]) == [(line,) for line in lines]


@pytest.mark.parametrize(
    ("content", "expected", "rows"),
    [
        ("id\tnote\n1\tCold, late\n".encode("utf-16"), [], [("1", "Cold, late")]),
        ('id,note\n1,"Cold, late"\n2,Fine\n', [], [("1", "Cold, late"), ("2", "Fine")]),
        ("Export\nid;note\n1;a\n2;b\n", [], [("1", "a"), ("2", "b")]),
        ("id, note\n1, a\n", ["note"], [("1", "a")]),
        ("Comment\nCold, late\n", ["comment"], [("Cold, late",)]),
        ("text\nCold, late\n", [], [("Cold, late",)]),
    ],
)
def test_a_txt_file_that_is_a_table_is_read_as_one(content, expected, rows):
    assert read_rows(content, "a.txt", expected=expected) == rows


def test_lines_match_one_column_of_any_name():
    lines = read_table(save("Cold\nLate\n", "a.txt"))
    examples = Table(pl.DataFrame({"Body": ["x"], "Ward": ["y"]}))
    assert align_columns(lines, examples.drop(["Ward"])).frame["Body"].to_list() == ["Cold", "Late"]
    with pytest.raises(NearshotError, match="one column of text, but the examples have 2"):
        align_columns(lines, examples)


@pytest.mark.parametrize(
    "lines",
    [
        ["I was charged $1,200 twice", "Refund the 2,500 please", "It says 3,100 euros"],
        ["1.\tThe soup was cold", "2.\tToo loud", "3.\tRude staff"],
        ["我的包裹在哪里,请告诉我", "我无法登录,请帮忙", "请退款,谢谢"],
    ],
)
def test_lines_with_one_separator_each_are_still_lines(lines):
    assert read_rows("\n".join(lines), "a.txt") == [(line,) for line in lines]


def test_lines_and_their_output_stand_for_the_text_that_a_model_uses(nearshot):
    pl.read_csv(MESSAGES).rename({"text": "body"}).with_columns(
        ward=pl.int_range(20) % 2
    ).write_csv("examples.csv")
    nearshot("fit", "examples.csv", "--target", "label", "--encoder", "fast", "-o", "m.nearshot")
    save("Where is my parcel, please?\nI was charged twice\n", "a.txt")
    assert nearshot("predict", "m.nearshot", "a.txt", "--fill", "-o", "out.csv").status == 0
    rows = nearshot("predict", "m.nearshot", "out.csv").rows
    assert [row["prediction"] for row in rows] == ["delivery", "billing"]


def test_records_may_lie_deep_in_a_reply():
    reply = '{"took": 3, "hits": {"total": {"n": 2}, "hits": [{"a": 1}, {"a": 2}]}}'
    assert read_rows(reply, "a.json") == [(1,), (2,)]


def test_a_lone_record_is_not_replaced_by_a_list_inside_it():
    record = '{"text": "Cold soup", "meta": {"tags": [{"a": 1}, {"a": 2}]}}'
    (row,) = read_rows(record, "a.json", expected=["text"])
    assert row[0] == "Cold soup"


def test_a_key_with_a_dot_stays_apart_from_a_nested_field():
    record = '{"a.b": 1, "a.c": 2, "a": {"b": 3}}\n'
    table = read_table(save(record, "a.jsonl"))
    write_table([table.to_output_frame()], Path("out.jsonl"), origin=table.origin)
    assert Path("out.jsonl").read_text() == record


def test_a_sentence_is_not_taken_for_a_name_in_silence():
    with pytest.warns(NearshotNotice, match="save the lines in a file that ends in .txt"):
        assert read_rows("The soup was far too cold\nFine\n", "piped") == [("Fine",)]


@pytest.mark.parametrize(
    "content",
    [
        "text,n\na,1\nb,2\ntext,n\nc,-3\n",
        '\ufeff"text","n"\na,1\n\ufeff"text","n"\nb,2\n\ufeffTEXT,N\nc,-3\n\x1a',
        "Report,\ntext,n\na,1\nReport,\ntext,n\nb,2\nc,-3\n",
        "Here it is, as asked:\n```csv\ntext,n\na,1\nb,2\nc,-3\n```\nWant more, perhaps?\n",
        "```\ntext,n\na,1\n```\n```\ntext,n\nb,2\n```\nc,-3\n",
        "text|n\n----+--\na|1\nb|2\nc|-3\n(3 rows)\n",
        "text\tn\na\t1\nb\t2\nc\t-3\n\n(3 rows affected)\n\nCompletion time: 2024-01-01T10:00\n",
        "|text|n|\n|---|---|\n|a|1|\n|b|2|\n|c|-3|\n",
    ],
)
@pytest.mark.parametrize("at_once", [None, 2])
def test_lines_that_are_not_data_are_skipped(content, at_once):
    with pytest.warns(NearshotNotice, match="skipped what is not data"):
        assert read_rows(content, at_once=at_once) == [("a", "1"), ("b", "2"), ("c", "-3")]


def test_data_that_only_looks_like_other_lines_stays():
    rows = [("text", "1"), ("(2 rows)", "2"), ("-----", None), ("```", "n"), ("---", "---")]
    content = "text,n\na,0\nb,0\n" + "".join(f"{text},{n or ''}\n" for text, n in rows)
    assert read_rows(content)[2:] == rows


def test_joined_files_with_their_columns_in_another_order_are_refused():
    with pytest.raises(NearshotError, match="line 3 names the columns again, in another order"):
        read_rows("text,label\na,x\nlabel,text\ny,b\n")


@pytest.mark.parametrize("records", ['[\n{"a": 1},\n{"a": 2}\n]', '{"a": 1}\n{"a": 2}'])
def test_a_json_file_may_be_fenced(records):
    with pytest.warns(NearshotNotice, match="skipped what is not data"):
        assert read_rows(f"```json\n{records}\n```\n", "a.json") == [(1,), (2,)]


@pytest.mark.parametrize("first", ["Cold soup\0", "Cold soups\0"])
def test_a_stray_nul_in_the_first_line_is_no_sign_of_utf_16(first):
    assert read_rows(f"{first}\nToo loud\n", "a.txt") == [(first,), ("Too loud",)]


def test_json_lines_may_be_fenced_and_joined():
    assert read_rows('```json\n{"a": 1}\n\ufeff{"a": 2}\n```\n', "a.jsonl") == [(1,), (2,)]


@pytest.mark.parametrize("top", ["TI\tAB\n", "TI\tAB\t\n", "Saved records\nTI\tAB\n"])
@pytest.mark.parametrize(
    "rows",
    [
        [('"Lost" at sea', "a"), ('"Open', "b"), ("c", '5" disk')],
        [("a", "b"), ('"Starts here', 'and ends here"'), ("c", "d")],
    ],
)
def test_lines_that_end_in_a_tab_may_hold_stray_quotes(top, rows):
    content = top + "".join(f"{title}\t{abstract}\t\n" for title, abstract in rows)
    with pytest.warns(NearshotNotice, match="has stray quotes"):
        assert read_rows(content, "a.txt") == rows


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("部屋がうるさかった", "shift_jis"),
        ("房间太吵了", "gbk"),
        ("방이 시끄러워요", "euc_kr"),
        ("В номере шумно", "cp1251"),
        ("Le café était froid", "mac_roman"),
        ("Das Frühstück war schön", "mac_roman"),
    ],
)
@pytest.mark.parametrize("padding", ["", " "])
def test_other_encodings_are_refused_with_the_remedy(text, encoding, padding):
    with pytest.raises(NearshotError, match="Save it as UTF-8"):
        read_rows(f"text,label\n{text},a{padding}\n".encode(encoding))


@pytest.mark.parametrize("text", ["“Déjà vu” – €€€€", "ääkköset", "Šárka Žižková", "±2 µg/m³"])
def test_windows_text_is_still_read(text):
    assert read_rows(f"text,label\n{text},a\n".encode("cp1252")) == [(text, "a")]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("% Saved\r\n" * 50 + "@article{key,\n title = {A}}", "a.txt", "a BibTeX file"),
        ("%0 Journal Article\n%T A title\n", "a.txt", "EndNote's tagged text"),
        ('<?xml version="1.0"?><xml><records>', "a.xml", "EndNote's XML"),
        ("%PDF-1.7\n", "a.csv", "a PDF"),
        ("Record #1 of 2\nID: CN-1\nTI: Soil", "a.txt", "Cochrane's text export"),
        ("1. J Ex. 2001;3:1-9.\n\nSoil in winter.\n\nPMID: 1\n", "a.txt", "PubMed's text"),
        (b"SQLite format 3\0", "a.db", "an SQLite database"),
        ("From a@example.com Mon Jan  1 00:00:00 2024\nTo: b\n", "inbox", "a mailbox"),
        ("Subject: Hello\n\nHello\n", "a.eml", "an e-mail"),
        (pl.DataFrame({"a": [1]}).write_ipc(None).getvalue(), "a", "an Arrow or Feather file"),
        (pickle.dumps([1]), "a.dat", "a pickle"),
        ("% Note\n@RELATION a\n", "a.txt", "an ARFF file"),
        ("- text: a\n  label: b\n", "a.txt", "a YAML file"),
        (b"\x1f\x8b\x08\0", "a.rds", "an R data file"),
        (b"\xff\xd8\xff\xe0", "a", "an image"),
        ("# Notes\n\nSome prose, and more.\n", "a.md", "a Markdown document"),
    ],
)
def test_a_format_that_is_not_read_is_refused_by_its_name(content, name, message):
    with pytest.raises(NearshotError, match=f"{name} is {message}"):
        read_rows(content, name)


def test_a_word_document_is_not_taken_for_a_workbook():
    with ZipFile("piped", "w") as archive:
        archive.writestr("word/document.xml", "<document/>")
    with pytest.raises(NearshotError, match="is a Word document"):
        read_table(Path("piped"))


@pytest.mark.parametrize("name", ["a", "a.dat", "a.export", "a.md"])
def test_a_table_with_an_odd_suffix_is_read(name):
    assert read_rows("text,label\na,b\n", name) == [("a", "b")]


SURVEY = pl.DataFrame(
    {"theme": [1.0, 2.0, None, 1.0, 2.0], "scale": [1.0, 2.0, 3.0, 4.0, 5.0], "note": list("abcde")}
)
VALUE_LABELS = {"theme": {1: "food", 2: "noise", 9: "refused"}, "scale": {1: "bad", 5: "good"}}


@pytest.mark.parametrize("name", ["a.sav", "a.zsav", "a.dta", "piped"])
def test_a_statistics_file_is_read_with_its_value_labels(name):
    if name == "a.dta":
        pyreadstat.write_dta(SURVEY, name, variable_value_labels=VALUE_LABELS)
    else:
        pyreadstat.write_sav(
            SURVEY.fill_null(9),
            name,
            variable_value_labels=VALUE_LABELS,
            missing_ranges={"theme": [9]},
            compress=name == "a.zsav",
        )
    frame = pl.concat(chunk.frame for chunk in read_chunks(Path(name), 6))
    assert frame.to_dict(as_series=False) == {
        "theme": ["food", "noise", None, "food", "noise"],
        "scale": [1, 2, 3, 4, 5],
        "note": ["a", "b", "c", "d", "e"],
    }


def test_a_statistics_file_that_cannot_be_read_says_why(monkeypatch):
    pyreadstat.write_sav(SURVEY, "a.sav")
    with pytest.raises(NearshotError, match="not a readable SPSS or Stata file"):
        read_rows(Path("a.sav").read_bytes()[:200], "cut.sav")
    monkeypatch.setattr(limits, "STATISTICS_CELLS", limits.STATISTICS_CELLS._replace(maximum=14))
    with pytest.raises(NearshotError, match="over the limit of 14 cells"):
        next(statistics._read_frame(Request(Path("a.sav"), "a.sav")))
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(NearshotError, match="needs the 'spss' extra"):
        read_table(Path("a.sav"))
