"""`--use` names the only features, and `--unlabelled` the values that mean no label yet."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

from nearshot import InContextClassifier
from nearshot.data.placeholders import find_placeholder
from nearshot.errors import NearshotNotice
from nearshot.notices import collect_notices
from nearshot.research.tasks.user_data import UserFile
from nearshot.workflows.export import export_rows
from nearshot.workflows.label import open_job
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_examples

QUICK = ("--target", "y", "--learner", "nearest")
X = [0.1, 0.2, 5.1, 5.2, 9.1, 9.2, 0.3, 5.3, 9.3]
TRUTH = [0, 0, 1, 1, 2, 2, 0, 1, 2]


def write(y, name="rows.csv", **more):
    frame = pl.DataFrame({"x": X, **more, "y": y})
    {".csv": frame.write_csv, ".parquet": frame.write_parquet, ".json": frame.write_json}[
        Path(name).suffix
    ](name)


def column(result, name="y"):
    return [row[name] for row in result.rows]


def test_use_leaves_out_all_other_columns_and_keeps_an_id():
    write(TRUTH, id=range(1, 10), noise=X[::-1])
    labelled = read_examples(Path("rows.csv"), DataOptions(target=("y",), use=("ID", "x")))
    assert list(labelled.data.features.columns) == ["x", "id"]
    assert labelled.model_options.keep == ("ID", "x")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--use x --ignore X", "--use and --ignore both name 'x'"),
        ("--use y", "--use and --target both name 'y'"),
        ("--use noize", "Did you mean 'noise'"),
        ("--use x --keep noise", "Add --use noise"),
        ("--use x --column noise=category", "Add --use noise"),
        ("--classes 0,1,2 --unlabelled 2.0", "which is a class of --classes"),
    ],
)
def test_options_that_clash_are_refused(nearshot, flags, message):
    write(TRUTH, noise=X[::-1])
    assert message in nearshot("predict", "rows.csv", *QUICK, *flags.split()).err


def test_a_saved_model_keeps_its_columns_and_its_value_for_no_label(nearshot):
    write([*TRUTH[:6], -1, -1, -1], noise=X[::-1])
    nearshot("fit", "rows.csv", *QUICK, "--use", "x", "--unlabelled", "-1", "-o", "m.nearshot")
    Path("new.csv").write_text("x,y\n0,-1\n9,later\n5,0\n")
    command = ("predict", "m.nearshot", "new.csv", "--fill")
    assert column(nearshot(*command, "--unlabelled", "later")) == ["0", "2", "0"]
    assert "--use cannot change a saved model" in nearshot(*command, "--use", "x").err
    assert "is a class of m.nearshot" in nearshot(*command, "--unlabelled", "1").err


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        (["-1", "-1.0", " -1"], ["--unlabelled", "-1"]),
        (["-1", "Later", ""], ["--unlabelled=-1", "--unlabelled", "later"]),
        (["-", "--", "?"], ["--unlabelled", "-", "--unlabelled", "--", "--unlabelled", "?"]),
    ],
)
def test_unlabelled_cells_are_filled(nearshot, cells, flags):
    write([*map(str, TRUTH[:6]), *cells])
    result = nearshot("predict", "rows.csv", *QUICK, "--fill", *flags)
    assert list(map(float, column(result))) == TRUTH
    assert column(result, "source") == ["given"] * 6 + ["predicted"] * 3


@pytest.mark.parametrize("task", ["classification", "multilabel", "ordinal", "regression"])
def test_every_task_leaves_such_rows_out_of_its_examples(task):
    write([*TRUTH[:6], -1, -1, -1])
    options = DataOptions(target=("y",), task=task, unlabelled=("-1.0",))
    assert read_examples(Path("rows.csv"), options).unlabelled_rows.tolist() == [6, 7, 8]


@pytest.mark.parametrize("name", ["rows.parquet", "rows.json", "rows.xlsx"])
def test_numbers_of_typed_files_match_and_a_filled_file_reads_back(nearshot, name):
    y = [*map(float, TRUTH[:6]), -1.0, -1.0, -1.0]
    if name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for row in [("x", "y"), *zip(X, y, strict=True)]:
            book.active.append(row)
        book.save(name)
    else:
        write(y, name)
    flags = (*QUICK, "--fill", "--unlabelled", "-1")
    nearshot("predict", name, *flags, "-o", f"filled-{name}")
    again = nearshot("predict", f"filled-{name}", *flags)
    assert list(map(float, column(again))) == TRUTH
    assert column(again, "source").count("predicted") == 3


def test_cells_that_get_no_answer_keep_their_value(nearshot):
    write([*TRUTH[:6], -1, -1, -1])
    flags = (*QUICK, "--unlabelled", "-1")
    assert column(nearshot("predict", "rows.csv", *flags))[6:] == ["-1"] * 3
    assert column(nearshot("suggest", "rows.csv", *flags, "--random", 5)) == ["-1"] * 3

    options = DataOptions(target=("y",), unlabelled=("-1",), learner="nearest")
    with open_job(Path("rows.csv"), Path("labels.sqlite"), options) as (labelled, job):
        assert list(job.store.classes) == ["0", "1", "2"]
        export_rows(labelled, job, Path("out.json"), with_predictions=False, raw=False)
    assert [int(row["y"]) for row in json.loads(Path("out.json").read_text())][5:] == [2] + [-1] * 3


def test_a_test_file_and_a_task_for_training_leave_such_rows_out(nearshot):
    write(TRUTH)
    write([*TRUTH[:6], -1, -1, -1], "test.csv")
    command = ("evaluate", "rows.csv", *QUICK, "--test", "test.csv", "--json")
    assert "pass --unlabelled -1" in nearshot(*command).err
    assert json.loads(nearshot(*command, "--unlabelled", "-1").out)["scored"] == 6

    rows = pd.DataFrame({"x": range(90), "other": range(90), "y": [0, 1, -1] * 30})
    rows.to_csv("many.csv", index=False)
    task = UserFile(file="many.csv", target="y", use="x", unlabelled=-1)
    rows[rows.y >= 0].drop(columns="other").to_csv("few.csv", index=False)
    assert task.spec.digest == UserFile(file="few.csv", target="y", keep="x").spec.digest


def test_nothing_to_fill_is_never_silent(nearshot):
    write([*TRUTH[:6], -1, -1, -1])
    for flags in ([], ["--fill"]):
        result = nearshot("predict", "rows.csv", *QUICK, *flags)
        assert (result.status, "pass --unlabelled -1" in result.err.splitlines()[-1]) == (2, True)
    write([label - 1 for label in TRUTH])
    result = nearshot("predict", "rows.csv", *QUICK, "--fill")
    assert set(column(result)) == {"-1", "0", "1"}
    assert "nothing was filled in. If some value means that a row has none yet" in result.err
    assert "--unlabelled -1" in result.err


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("0 1 2 -1 -1", "-1"),
        ("cat dog -1", "-1"),
        ("cat dog ?", "?"),
        ("cat dog TODO", "TODO"),
        ("cat dog Unlabeled", "Unlabeled"),
        ("1 2 3 99", "99"),
        ("0 1 NA", "NA"),
        ("-3.5 2.25 7 -999", "-999"),
        ("-1 1", None),
        ("-1 0 1", None),
        ("-2 -1 0 1 2", None),
        ("-3.5 -1 0.5 12", None),
        ("70 85 99", None),
        ("+ -", None),
        ("N/A yes no none", None),
        (" ".join(map(str, range(-1, 30))), None),
    ],
)
def test_a_placeholder_is_told_from_a_real_value(values, expected):
    assert find_placeholder(pd.Series(values.split()).value_counts().to_dict()) == expected


def test_in_python_minus_one_is_a_class_with_a_warning():
    x, y = [[value] for value in X], [*TRUTH[:6], -1, -1, -1]
    with pytest.warns(NearshotNotice, match="pass those rows to fit as unlabeled="):
        assert InContextClassifier("nearest").fit(x, y).classes_.tolist() == [-1, 0, 1, 2]
    with collect_notices() as notices:
        InContextClassifier("nearest", classes=[-1, 0, 1, 2]).fit(x, y)
    assert "unlabeled" not in " ".join(map(str, notices))
