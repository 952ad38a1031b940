"""Nested fields are columns with dotted names, and an output nests them again."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearshot import InContextClassifier, load
from nearshot.files.catalogue import read_chunks, write_table
from nearshot.workflows.label import open_job
from nearshot.workflows.options import DataOptions
from nearshot.workflows.records import extract_cells

from support import read_table

RECORDS = [
    {"id": 1, "fields": {"text": "a", "user": {"name": "x"}}, "tags": [{"n": 1}]},
    {"id": 2, "fields": {"text": "b", "user": None}, "tags": []},
    {"id": 3, "fields": {}, "tags": []},
]
LEAVES = st.none() | st.integers(0, 3) | st.sampled_from(["", "x", [], [1], False])
KEYS = st.sampled_from(["a", "b", "a.b", "source"])
VALUES = st.recursive(LEAVES, lambda values: st.dictionaries(KEYS, values), max_leaves=6)


def save(records, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path(name)


def load_lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def sized_records(n):
    return [{"box": {"size": row, "kind": "ab"[row % 2]}, "answers": {}} for row in range(n)]


def test_columns_are_those_that_pandas_would_make():
    frame = read_table(save(RECORDS)).frame
    assert frame.columns == ["id", "fields.text", "fields.user.name", "tags"]
    expected = pd.json_normalize(RECORDS)[frame.columns[:3]].astype(object)
    assert frame[:, :3].rows() == list(map(tuple, expected.where(expected.notna(), None).values))


@settings(max_examples=60)
@given(st.lists(VALUES, min_size=1, max_size=4))
def test_any_records_go_back_as_they_came(values):
    records = [{"id": row, "x": value} for row, value in enumerate(values)]
    chunks = list(read_chunks(save(records), 3))
    frames = [chunk.to_output_frame() for chunk in chunks]
    write_table(frames, Path("out.jsonl"), origin=chunks[0].origin)
    assert load_lines("out.jsonl") == records


def test_an_object_that_is_asked_for_by_name_stays_whole():
    table = read_table(save(RECORDS), expected=["Fields"])
    assert [json.loads(cell) for cell in table.frame["fields"]] == [r["fields"] for r in RECORDS]


def test_a_field_of_an_object_that_is_always_empty_is_an_empty_column():
    table = read_table(save([{"id": 1, "user": None}]), expected=["user.team.Name"])
    assert table.frame.to_dicts() == [{"id": 1, "user.team.Name": None}]


def test_a_look_up_table_stays_whole():
    table = read_table(save({"scores": {f"key {row}": 1}} for row in range(1002)))
    assert table.frame.columns == ["scores"]


def test_parquet_s_structs_are_columns_and_then_structs_again():
    frame = pl.DataFrame([{"id": 1, "a": {"b": {"c": 2.5}, "d": "x"}}])
    frame.write_parquet("in.parquet")
    table = read_table(Path("in.parquet"))
    assert table.frame.to_dicts() == [{"id": 1, "a.b.c": 2.5, "a.d": "x"}]
    for name in ("out.parquet", "out.jsonl"):
        write_table([table.frame], Path(name), origin=table.origin)
    assert pl.read_parquet("out.parquet").equals(frame)
    assert load_lines("out.jsonl") == frame.to_dicts()


def test_answers_go_in_their_place_and_the_user_s_source_is_kept(nearshot):
    records = [record | {"source": {"site": "example.com"}} for record in sized_records(12)]
    for record in records[1:-1]:
        record["answers"] = {"size": "big" if record["box"]["size"] > 5 else "small"}
    options = ["--target", "answers.size", "--encoder", "none", "--fill", "-o", "out.jsonl"]
    assert nearshot("predict", save(records), *options).status == 0
    first, *_, last = load_lines("out.jsonl")
    assert (first["answers"], last["answers"]) == ({"size": "small"}, {"size": "big"})
    assert (last["box"], last["input_source"]) == (records[-1]["box"], {"site": "example.com"})


def test_a_model_that_read_an_object_as_text_answers_as_it_did(nearshot):
    records = [{"box": {"kind": "ab"[row % 2]}, "y": "pq"[row % 2]} for row in range(8)]
    as_text = save([record | {"box": json.dumps(record["box"])} for record in records], "old.jsonl")
    nearshot("fit", as_text, "--target", "y", "--encoder", "none", "-o", "m.nearshot")
    before = nearshot("predict", "m.nearshot", as_text).rows
    assert nearshot("predict", "m.nearshot", save(records)).rows == before


def test_labels_that_were_saved_for_whole_objects_are_found_again():
    records = sized_records(6)
    options = DataOptions(target=("y",), classes="p,q", encoder=("none",))
    path = save([record | {"box": json.dumps(record["box"])} for record in records])
    with open_job(path, Path("labels.sqlite"), options) as (_, job):
        job.save_values("label", {4: "q"})
    with open_job(save(records), Path("labels.sqlite"), options) as (_, job):
        assert list(job.store.snapshot().rows) == [4]


@pytest.mark.parametrize("convert", [list, pd.DataFrame, pl.DataFrame])
def test_python_and_the_service_take_nested_records(convert):
    records = [{"box": record["box"]} for record in sized_records(8)]
    labels = [record["box"]["kind"] for record in records]
    InContextClassifier(encoder="none").fit(pd.json_normalize(records), labels).save("m.nearshot")
    assert list(load("m.nearshot").predict(convert(records))) == labels
    assert extract_cells([records[3], {"box": None}], ["box.size"]) == [[3], [None]]
