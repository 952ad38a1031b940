"""References are read a row each, and go back as RIS with their tags and with the answers."""

from itertools import permutations
from pathlib import Path

import polars as pl
import pytest
import rispy
from bibliographies import OVID_RIS, PUBMED, WEB_OF_SCIENCE, ZOTERO_RIS

from nearshot import NearshotError, NearshotNotice
from nearshot.data import limits
from nearshot.files.catalogue import read_chunks, write_table
from nearshot.files.folders import read_folder

from support import read_table

COLUMNS = ["title", "abstract", "authors", "year", "journal", "doi", "keywords"]
ROWS = [
    (
        "Walking after surgery",
        "Patients walked daily. They went home sooner.",
        "Writer, A.; Author, B.",
        "2019",
        "Journal of Examples",
        "10.5555/walk.1",
        "gait; recovery",
    ),
    ("Soil in winter", None, "Writer, C.", "2020", None, None, None),
]
EXPORTS = {"zotero": ZOTERO_RIS, "ovid": OVID_RIS, "pubmed": PUBMED, "wos": WEB_OF_SCIENCE}
each_export = pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)


def read(text, name="refs.ris", encoding="utf-8", **options):
    Path(name).write_bytes(text.encode(encoding))
    return read_table(Path(name), **options)


def write_back(table, frame):
    write_table([frame], Path("out.ris"), origin=table.origin)
    return Path("out.ris").read_text(encoding="utf-8")


@each_export
@pytest.mark.parametrize(
    ("name", "encoding", "line_break"),
    [("a.ris", "utf-8", "\n"), ("a.txt", "utf-8-sig", "\r\n"), ("a", "utf-16", "\r")],
)
def test_every_export_gives_the_same_rows(text, name, encoding, line_break):
    table = read(text.replace("\n", line_break), name, encoding)
    assert table.frame[COLUMNS].rows() == ROWS


@pytest.mark.parametrize("tag", ["AB", ""])
@pytest.mark.parametrize("mark", ["\xa0\xa0-\xa0", "  – "])
def test_tags_that_went_through_a_word_processor_are_still_tags(tag, mark):
    table = read(ZOTERO_RIS.replace(f"{tag}  - ", tag + mark))
    assert table.frame[COLUMNS].rows() == ROWS


@each_export
def test_joined_exports_are_read_in_chunks(text):
    Path("a.txt").write_text(f"\ufeff{text}" * 3, encoding="utf-8")
    chunks = list(read_chunks(Path("a.txt"), 20))
    assert [chunk.frame[COLUMNS].rows() for chunk in chunks] == [ROWS] * 3


@pytest.mark.parametrize(("first", "second"), list(permutations(["zotero", "pubmed", "wos"], 2)))
def test_exports_in_two_formats_are_not_joined_in_silence(first, second):
    with pytest.raises(NearshotError, match="joins references in the formats of"):
        read(f"{EXPORTS[first]}\n\ufeff{EXPORTS[second]}", "a.txt")


def test_exports_may_be_joined_with_no_line_break():
    table = read(f"{ZOTERO_RIS.strip()} " * 2)
    assert table.frame[COLUMNS].rows() == ROWS * 2
    assert len(rispy.loads(write_back(table, table.frame))) == 4


def test_a_folder_of_exports_is_not_a_folder_of_texts():
    Path("exports").mkdir()
    Path("exports/savedrecs.txt").write_text(WEB_OF_SCIENCE, encoding="utf-8")
    with pytest.raises(NearshotError, match="holds many references"):
        read_folder(Path("exports"))


def test_references_without_end_tags_are_neither_merged_nor_dropped():
    with pytest.warns(NearshotNotice, match="no 'ER' ends 2 references, first on line 1"):
        assert read(ZOTERO_RIS.replace("ER  - \n", "")).frame[COLUMNS].rows() == ROWS


def test_ris_may_lose_a_space_or_put_its_type_later():
    assert read(ZOTERO_RIS.replace("  - ", " - ")).frame[COLUMNS].rows() == ROWS
    late_type = "TI  - One\nTY  - JOUR\nPY  - 2001\nER\nTI  - Two\nTY  - JOUR\nER\n"
    assert read(late_type).frame["title"].to_list() == ["One", "Two"]


def test_a_keyword_that_looks_like_the_end_tag_is_a_keyword():
    assert read(ZOTERO_RIS.replace("recovery", "ER")).frame["keywords"][0] == "gait; ER"


def test_a_table_that_quotes_a_reference_is_a_table():
    table = read(f'label,record\na,"\n{ZOTERO_RIS}"\n', "a.csv")
    assert table.frame["label"].to_list() == ["a"]


def test_a_file_with_no_references_or_too_many_is_refused(monkeypatch):
    with pytest.raises(NearshotError, match="holds no references"):
        read("title,label\na,b\n")
    monkeypatch.setattr(limits, "REFERENCE_BYTES", limits.REFERENCE_BYTES._replace(maximum=99))
    with pytest.raises(NearshotError, match="over the limit of 99 bytes in a file of references"):
        read(ZOTERO_RIS)


@pytest.mark.parametrize("name", ["C1", "custom1"])
def test_any_tag_can_be_the_target_and_gets_its_answers(name):
    table = read(ZOTERO_RIS, named=[name])
    assert table.frame[name].to_list() == [None, "exclude"]
    write_back(table, table.frame.with_columns(pl.col(name).fill_null("include")))
    assert [entry["custom1"] for entry in rispy.load(Path("out.ris"))] == ["include", "exclude"]


def test_ris_goes_back_line_for_line_in_any_order():
    table = read(ZOTERO_RIS)
    first, second = ZOTERO_RIS.split("\n\n")
    assert write_back(table, table.frame.reverse()) == f"{second}\n{first}\n\n"


@each_export
def test_answers_come_back_as_columns_and_never_as_keywords(text):
    table = read(text)
    answers = {"topic": ["a = b", "two\nlines"], "source": "predicted", "confidence": [0.5, 0.25]}
    added = pl.DataFrame(answers)
    first_text = write_back(table, table.frame.hstack(added))
    assert "nearshot: topic = a = b" in rispy.load(Path("out.ris"))[0]["keywords"]

    again = read_table(Path("out.ris"), named=["notes"])
    assert again.frame[COLUMNS].rows() == ROWS
    assert again.frame["topic"].to_list() == ["a = b", "two lines"]
    assert not any(
        "nearshot" in (cell or "") for cell in again.frame.get_column("notes", default=[])
    )
    assert write_back(again, again.frame) == first_text


def test_a_converted_reference_keeps_its_other_tags():
    table = read(PUBMED)
    write_back(table, table.frame)
    entry = rispy.load(Path("out.ris"))[0]
    assert (entry["accession_number"], entry["volume"]) == ("101", "12")
    assert {"OWN: NLM", "DP: 2019 Mar", "AU: Writer A"} <= set(entry["notes"])


def test_answers_are_found_as_reference_managers_save_them():
    saved = (
        "TY  - JOUR\nTI  - One\nN1  - <p>nearshot: confidence = 0.5</p>\n"
        "N1  - <p>nearshot: prediction = R&amp;D</p>\nKW  - nearshot: source = given\ngait\n"
        "Nearshot:topic=a\nER  - \n"
    )
    table = read(saved)
    assert table.frame.columns[-5:] == ["keywords", "topic", "source", "prediction", "confidence"]
    assert table.frame.row(0)[-5:] == ("gait", "a", "given", "R&D", "0.5")
    with pytest.raises(NearshotError, match="line 1 has both 'b' and 'a' for 'topic'"):
        read(saved.replace("gait", "nearshot: topic = b"))


def test_a_table_of_titles_becomes_references_and_its_text_stays_text():
    table = read('Title,Author,type\n"One\nER  - ",Writer; Author,trial\nTwo,,\n', "a.csv")
    write_back(table, table.frame)
    entries = rispy.load(Path("out.ris"))
    assert [entry["title"] for entry in entries] == ["One ER -", "Two"]
    assert entries[0]["authors"] == ["Writer", "Author"]
    assert read_table(Path("out.ris")).frame["type"].to_list() == ["trial", None]
    with pytest.raises(NearshotError, match="RIS needs references, or a column 'title'"):
        write_back(table, table.frame.drop("Title"))


def test_a_correction_in_a_filled_file_becomes_a_label(nearshot):
    labels = ["old", "old", "old", None, None, "new", "new", "new"]
    entries = [
        {"type_of_reference": "JOUR", "title": "Same", "year": str(1990 + 4 * row)}
        | ({"keywords": [f"nearshot: era = {label}"]} if label else {})
        for row, label in enumerate(labels)
    ]
    Path("in.ris").write_text(rispy.dumps(entries))
    options = ["--target", "era", "--encoder", "none", "--fill"]
    assert nearshot("predict", "in.ris", *options, "-o", "once.ris").status == 0
    references = Path("once.ris").read_text().split("\n\n")
    references[3] = references[3].replace("era = old", "era = new")
    Path("once.ris").write_text("\n\n".join(references))

    assert nearshot("predict", "once.ris", *options, "-o", "twice.ris").status == 0
    keywords = [entry["keywords"] for entry in rispy.load(Path("twice.ris"))]
    assert keywords[3] == ["nearshot: era = new", "nearshot: source = given"]
    assert keywords[4] == ["nearshot: era = new", "nearshot: source = predicted"]
