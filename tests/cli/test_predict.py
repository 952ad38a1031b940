"""`nearshot predict`: its inputs, its output columns, its refusals and its imports."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nearshot import InContextClassifier
from nearshot.encoders.catalogue import forget_encoders

from support import MESSAGES, NEW_LABELS, NEW_MESSAGES, drawing, mixed_table, read_table

X, LABELS, AMOUNTS = mixed_table(60)
NEAREST = ("--target", "label", "--learner", "nearest")


@pytest.fixture(autouse=True)
def _sheets(_isolated):
    X.assign(label=np.where(np.arange(60) < 40, LABELS, "")).to_csv("sheet.csv", index=False)
    X.assign(amount=AMOUNTS)[:40].to_csv("amounts.csv", index=False)
    X[40:].to_csv("new.csv", index=False)


def test_text_with_evidence(nearshot):
    rows = nearshot("predict", MESSAGES, NEW_MESSAGES, "--target", "label", "--explain", 2).rows
    assert [row["prediction"] for row in rows[:4]] == NEW_LABELS
    evidence = [
        f"evidence_{n}_{part}" for n in (1, 2) for part in ("row", "label", "weight", "text")
    ]
    assert list(rows[0]) == ["text", "prediction", "confidence", "familiarity", *evidence]
    cited = list(csv.reader(MESSAGES.read_text().splitlines()))[int(rows[0]["evidence_1_row"])]
    assert cited == [rows[0]["evidence_1_text"], rows[0]["evidence_1_label"]]
    assert float(rows[0]["evidence_1_weight"]) >= float(rows[0]["evidence_2_weight"]) > 0


def test_blank_targets_are_filled_in_as_python_would(nearshot):
    rows = nearshot("predict", "sheet.csv", "--target", "label", "--probabilities").rows
    original = list(csv.DictReader(Path("sheet.csv").read_text().splitlines()))
    assert [{name: row[name] for name in original[0]} for row in rows] == original
    assert {row["prediction"] + row["confidence"] for row in rows[:40]} == {""}
    expected = InContextClassifier().fit(X[:40], LABELS[:40]).predict_proba(X[40:])[:, 0]
    assert [float(row["p:high"]) for row in rows[40:]] == pytest.approx(expected)


def test_regression_states_its_task_and_widens_with_the_level(nearshot):
    narrow, wide = (
        nearshot("predict", "amounts.csv", "new.csv", "--target", "amount", "--level", level)
        for level in (0.5, 0.95)
    )
    assert "Task: regression" in narrow.err
    a, b = narrow.rows[0], wide.rows[0]
    ends = [
        float(cell) for cell in (b["lower"], a["lower"], a["prediction"], a["upper"], b["upper"])
    ]
    assert ends == sorted(set(ends))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "jsonl"])
def test_output_can_be_fed_back_in_any_format(nearshot, suffix):
    first = nearshot("predict", "sheet.csv", *NEAREST).rows
    assert nearshot("predict", "sheet.csv", *NEAREST, "-o", f"out.{suffix}").status == 0
    assert len(read_table(Path(f"out.{suffix}"))) == 60
    again = nearshot("predict", f"out.{suffix}", *NEAREST)
    assert again.rows == first
    assert first[-1]["certified"] == "true"
    assert "Replacing an earlier run's columns" in again.err


def test_a_users_own_confidence_column_survives(nearshot):
    X[40:].assign(confidence="mine").to_csv("new.csv", index=False)
    result = nearshot("predict", "sheet.csv", "new.csv", *NEAREST)
    assert result.rows[0]["input_confidence"] == "mine"
    assert "kept in the output as 'input_confidence'" in result.err


def test_folders_of_images(nearshot):
    for index, shape in enumerate(["ellipse", "rectangle"] * 3):
        folder = Path("new") if index > 3 else Path("shapes", shape)
        folder.mkdir(parents=True, exist_ok=True)
        drawing(shape, index).save(folder / f"{index}.png")
    Path("shapes/ellipse/broken.png").write_text("no picture")
    Path("shapes/ellipse/.hidden.png").write_text("no picture")
    Path("shapes/star").mkdir()
    result = nearshot("predict", "shapes", "new", "--explain", 1)
    assert [row["prediction"] for row in result.rows] == ["ellipse", "rectangle"]
    assert Path(result.rows[0]["evidence_1_path"]).parent.name == "ellipse"
    assert "1 broken image" in result.err
    assert "no images in 'star'" in result.err


def test_a_terminal_gets_a_table_with_control_codes_spelled_out(nearshot, monkeypatch):
    Path("odd.csv").write_text("x,label\n1,\x1b[2J[b]\n9,b\n2,\n")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    result = nearshot("predict", "odd.csv", *NEAREST, "--explain", 1, "--quiet")
    assert "\\x1b[2J[b]" in result.out
    assert "\x1b[2J" not in result.out
    assert result.err == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --target label", "absent.csv does not exist"),
        ("sheet.csv --target lable", "no column 'lable'. Did you mean 'label'?"),
        ("sheet.csv", "say which column to predict with --target"),
        ("one.csv --target label", "one.csv: 'label' holds only one class, 'a'"),
        ("none.csv --target label", "none.csv has no examples"),
        ("amounts.csv --target amount", "nothing to answer"),
        ("sheet.csv one.csv --target label", "one.csv: there is no column 'colour'"),
        ("sheet.csv --target label -o sheet.csv", "also an input"),
        ("sheet.csv --target label -o nowhere/out.csv", "no folder nowhere"),
        ("sheet.csv --target label -o out.doc", "must end in one of"),
        ("sheet.csv --target label --device toaster", "'toaster' cannot be used"),
        ("sheet.csv --target label --level 90", "between 0 and 1"),
        ("sheet.csv --target label --nonsense", "--nonsense"),
    ],
)
def test_bad_input_gets_a_short_message(nearshot, arguments, message):
    Path("one.csv").write_text("x,label\n1,a\n2,a\n3,\n")
    Path("none.csv").write_text("x,label\n")
    status, out, err = nearshot("predict", *arguments.split(), "--quiet")
    assert (status, out) == (2, "")
    assert message in err
    assert err.count("\n") == 1


def test_a_missing_extra_is_named(nearshot, monkeypatch):
    forget_encoders()
    monkeypatch.setitem(sys.modules, "transformers", None)
    result = nearshot(
        "predict", MESSAGES, NEW_MESSAGES, "--target", "label", "--encoder", "thorough"
    )
    assert result.status == 2
    assert 'pip install ".[text]"' in result.err


def test_row_numbers_are_left_out_of_a_partly_labelled_sheet(nearshot):
    sheet = X.assign(sample=np.arange(1001, 1061), label=np.where(np.arange(60) % 3, "", LABELS))
    sheet.to_csv("numbered.csv", index=False)
    assert "row number: 'sample'" in nearshot("predict", "numbered.csv", *NEAREST).err
    assert "row number" not in nearshot("predict", "numbered.csv", *NEAREST, "--keep", "sample").err


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"torch", "polars", "numpy"}),
        (["predict", "--help"], {"torch", "polars", "numpy"}),
        (["predict", MESSAGES, NEW_MESSAGES, "--target", "label"], {"scipy", "sklearn"}),
    ],
)
def test_slow_imports_wait_until_they_are_needed(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "nearshot", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))
    assert "cyclopts" in imported
    assert not imported & unwanted


def test_fitting_and_loading_a_table_import_nothing_slow():
    x, labels, amounts = mixed_table(30)
    x.assign(label=labels, amount=amounts).to_csv("table.csv", index=False)
    script = (
        "import sys; from nearshot.cli.app import run\n"
        "for target in ('label', 'amount'):\n"
        "    assert not run(['fit', 'table.csv', '--target', target, '-o', 'a.nearshot'])\n"
        "    assert not run(['predict', 'a.nearshot', 'table.csv'])\n"
        "sys.exit(bool({'torch._dynamo', 'scipy', 'sklearn'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
