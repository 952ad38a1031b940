"""The finished file, for each kind of target, and what other commands make of it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearshot import NearshotError
from nearshot.files.catalogue import write_table
from nearshot.labelling.storage.label_file import Entry
from nearshot.workflows.export import default_export_suffix, export_model, export_rows

from servers import job_for
from support import assert_equal, mixed_table, read_table

X, CLASSES, AMOUNTS = mixed_table(60)
SETS = [sorted({c, colour} - {"low", "blue"}) for c, colour in zip(CLASSES, X.colour, strict=True)]


def finish(values, name="out.csv", data="rows.csv", guessed=True, target="label", **options):
    """Save labels, given as pairs of row and value, and export the file and the model.

    Return the suffix that the page would offer.
    """
    with job_for(data, target, **options) as job:
        rows = {row: Entry(0, "label", v, "to learn") for row, v in values}
        job.store.save_changes(rows)
        job.catch_up()
        export_rows(job.labelled, job, Path(name), guessed, raw=False)
        export_model(job.labelled, job, Path("model.nearshot"))
        return default_export_suffix(Path(data), job.labelled)


@pytest.mark.parametrize(
    ("values", "cells", "options"),
    [
        (CLASSES.tolist(), CLASSES, {"classes": "high,low"}),
        (AMOUNTS.tolist(), list(map(str, AMOUNTS)), {"task": "regression"}),
        (
            SETS,
            ["|".join(s) or "(none)" for s in SETS],
            {"classes": "high,red,green", "task": "multilabel"},
        ),
    ],
    ids=["classes", "numbers", "several"],
)
def test_it_has_the_labels_and_the_saved_model_s_answers(values, cells, options, nearshot):
    X.to_csv("rows.csv", index=False)
    finish(enumerate(values[:30]), **options)
    found = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert found[list(X)].equals(pd.read_csv("rows.csv", dtype=str, keep_default_na=False))
    assert found.label[:30].tolist() == list(cells[:30])
    assert found.source.tolist() == ["given"] * 30 + ["predicted"] * 30
    assert found.picked.tolist() == ["to learn"] * 30 + [""] * 30
    assert set(found.accepted[30:]) == {"false"}
    predicted = pd.DataFrame(nearshot("predict", "model.nearshot", "rows.csv").rows)
    sure = "lower" if "lower" in predicted else "confidence"
    assert_equal(found[sure][30:].astype(float), predicted[sure][30:].astype(float), 1e-6)
    assert sure == "lower" or found.label[30:].tolist() == predicted.prediction[30:].tolist()
    task = ["--task", options.get("task", "classification")]
    again = nearshot("predict", "out.csv", "--target", "label", *task)
    assert "setting aside 30 earlier answers" in again.err


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl", ".json", ".tsv"])
def test_each_format_comes_back_with_its_own_labels_and_ours(suffix):
    X.assign(label=[*CLASSES[:10], *[None] * 50]).to_csv("rows.csv", index=False)
    data = Path(f"rows{suffix}")
    write_table([read_table(Path("rows.csv")).frame], data)
    before = data.read_bytes()
    changes = [(0, "odd"), *list(enumerate(CLASSES.tolist()))[10:20]]
    assert finish(changes, f"out{suffix}", data, classes="high,low,odd") == suffix
    found = read_table(Path(f"out{suffix}")).frame
    assert found["label"][:20].to_list() == ["odd", *CLASSES[1:20]]
    assert (found["label"].null_count(), data.read_bytes()) == (0, before)


def test_columns_of_ticks_are_filled_and_own_labels_alone_leave_the_rest_empty():
    X.to_csv("rows.csv", index=False)
    target = ("high", "red", "green")
    finish(enumerate(SETS[:30]), target=target)
    ticks = pd.read_csv("out.csv")[list(target)]
    assert [sorted(ticks.columns[row == 1]) for row in ticks.to_numpy()[:30]] == SETS[:30]
    assert ticks.notna().all(axis=None)
    finish([], "own.json", guessed=False, target=target)
    rows = json.loads(Path("own.json").read_text())
    assert [row["red"] is None for row in rows] == [False] * 30 + [True] * 30
    assert list(rows[0]) == [*X, *target, "picked"]


def test_a_text_takes_the_label_of_its_copy_whatever_the_model_thinks():
    texts = [f"my parcel number {n} is late" for n in range(12)] + ["thank you, it is lovely"]
    pd.DataFrame({"text": [*texts, texts[0].upper()]}).to_csv("rows.csv", index=False)
    finish(
        enumerate(["praise", *["late"] * 11, "praise"]), classes="late,praise", encoder=("fast",)
    )
    last = pd.read_csv("out.csv").iloc[-1]
    assert last[["label", "source", "confidence"]].tolist() == ["praise", "predicted", 1]


def test_one_row_with_a_label_among_rows_with_none_is_enough_to_finish():
    X.to_csv("rows.csv", index=False)
    with job_for("rows.csv", task="multilabel") as job:
        job.class_editor.add("odd")
    finish(enumerate([["odd"], *[[]] * 20]), task="multilabel")
    assert pd.read_csv("out.csv").label.notna().all()


def test_with_no_model_only_the_labels_can_be_saved():
    X.to_csv("rows.csv", index=False)
    with job_for("rows.csv", classes="high,low") as job:
        job.store.save_changes({3: Entry(0, "label", "low", "to learn")})
        with pytest.raises(NearshotError, match="no answers"):
            export_rows(job.labelled, job, Path("out.csv"), with_predictions=True, raw=False)
        job.catch_up()
        with pytest.raises(NearshotError, match="no model"):
            export_model(job.labelled, job, Path("model.nearshot"))
        export_rows(job.labelled, job, Path("out.csv"), with_predictions=False, raw=False)
    assert np.flatnonzero(pd.read_csv("out.csv").label.notna()).tolist() == [3]


def test_a_blank_row_gets_no_answer():
    X.reindex(range(62)).assign(id=range(62)).to_csv("rows.csv", index=False)
    finish([*enumerate(CLASSES[:30].tolist()), (61, "low")], classes="high,low")
    found = pd.read_csv("out.csv")
    assert found.iloc[60].drop("id").isna().all()
    assert (found.label.count(), found.source[61]) == (61, "given")
