"""--fill, fit --add and evaluate on a saved model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearshot import InContextClassifier, load

from support import (
    CLASSES,
    NEW_LABELS,
    NEW_MESSAGES,
    assert_equal,
    drawing,
    mixed_table,
    read_table,
)

GIVEN = 30


def sheet(kind="classes"):
    """The first rows are labelled."""
    frame, labels, amounts = mixed_table(60)
    y = {
        "classes": labels,
        "codes": np.where(labels == "high", "1", "2"),
        "numbers": amounts.round(2).astype(str),
        "sets": np.where(frame.colour == "red", np.char.add(labels, "|red"), labels),
    }[kind]
    return frame.assign(y=np.where(np.arange(60) < GIVEN, y, "")).astype({"day": str})


def read(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def fill(nearshot, source, output, *more):
    result = nearshot("predict", source, "--target", "y", "--fill", "-o", output, *more)
    assert result.status == 0, result.err
    return result


def examples_in(nearshot, path, *more):
    return json.loads(nearshot("evaluate", path, "--target", "y", "--json", *more).out)["examples"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
@pytest.mark.parametrize("kind", ["classes", "codes", "numbers", "sets"])
def test_a_filled_file_teaches_nothing_new(nearshot, kind, suffix):
    task = ["--task", "multilabel"] * (kind == "sets")
    sheet(kind).to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "direct.csv", *task)
    fill(nearshot, "sheet.csv", f"once.{suffix}", *task)
    assert "setting aside 30 earlier" in fill(nearshot, f"once.{suffix}", "twice.csv", *task).err
    once, twice = pd.read_csv("direct.csv"), pd.read_csv("twice.csv")
    pd.testing.assert_frame_equal(once, twice)
    assert once.source.tolist() == ["given"] * GIVEN + ["predicted"] * 30
    assert read("direct.csv").y[:GIVEN].equals(sheet(kind).y[:GIVEN].astype(str))
    assert (once.y == once.prediction)[GIVEN:].all()
    assert once.prediction[:GIVEN].isna().all()


def test_changed_and_confirmed_rows_become_examples_but_no_random_sample(nearshot):
    sheet().to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "once.csv")
    edited = read("once.csv")
    edited.loc[40, "y"] = other = "high" if edited.y[40] == "low" else "low"
    edited.loc[41, "source"] = " Given"
    edited.loc[42, "y"] = edited.y[42].upper()  # The same label.
    edited.loc[0, "y"] = ""
    edited.to_csv("edited.csv", index=False)
    for source, output in [("edited.csv", "twice.csv"), ("twice.csv", "thrice.csv")]:
        fill(nearshot, source, output)
        found = read(output)
        assert found.columns.equals(edited.columns)
        assert found.index[found.source == "given"].tolist() == [*range(1, GIVEN), 40, 41]
        assert found.y[40] == other
        summary = json.loads(nearshot("evaluate", output, "--target", "y", "--json").out)
        assert (summary["examples"], summary["scored"]) == (31, 29)


def test_a_filled_file_stays_filled_without_the_flag(nearshot):
    sheet().to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "once.csv")
    nearshot("predict", "once.csv", "--target", "y", "-o", "twice.csv")
    assert read("twice.csv").equals(read("once.csv"))


def test_without_the_old_answers_only_confirmed_rows_count(nearshot):
    sheet().to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "once.csv")
    read("once.csv").loc[:, :"source"].to_csv("bare.csv", index=False)
    assert "cannot be told from a guess" in fill(nearshot, "bare.csv", "twice.csv").err
    assert read("twice.csv").equals(read("once.csv"))
    read("once.csv").assign(prediction="").to_csv("emptied.csv", index=False)
    assert examples_in(nearshot, "emptied.csv") == GIVEN


def test_a_header_in_capitals_still_marks_the_guesses(nearshot):
    sheet().to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "once.csv")
    read("once.csv").rename(columns=str.upper).to_csv("capitals.csv", index=False)
    fill(nearshot, "capitals.csv", "twice.csv")
    assert read("twice.csv").rename(columns=str.lower).equals(read("once.csv"))


def test_a_column_that_a_spreadsheet_rounded_is_not_corrected(nearshot):
    sheet("numbers").to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "once.csv")
    edited = pd.read_csv("once.csv").round({"y": 1})
    edited.loc[50, "y"] += 3
    edited.to_csv("edited.csv", index=False)
    assert examples_in(nearshot, "edited.csv") == GIVEN + 1
    assert "29 numbers seem to be earlier answers" in fill(nearshot, "edited.csv", "twice.csv").err


@pytest.mark.parametrize("pair", [("1.1", "1.10"), ("007", "7"), ("a", "A")])
def test_a_correction_to_a_label_that_looks_alike_counts(nearshot, pair):
    rows, more = sheet(), ("--task", "classification", "--exact-labels")[: 2 + pair[0].isalpha()]
    rows.assign(y=rows.y.replace(["high", "low"], pair)).to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "once.csv", *more)
    edited = read("once.csv")
    edited.loc[40, "y"] = pair[edited.y[40] == pair[0]]
    edited.to_csv("edited.csv", index=False)
    assert examples_in(nearshot, "edited.csv", *more) == GIVEN + 1


def test_guesses_that_have_lost_their_source_are_pointed_out(nearshot):
    sheet().to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "once.csv")
    read("once.csv").drop(columns="source").to_csv("bare.csv", index=False)
    result = nearshot("fit", "bare.csv", "--target", "y", "-o", "model.nearshot")
    assert "the target of 30 rows is an earlier answer" in result.err


def test_corrections_among_the_queries_are_kept_with_a_notice(nearshot):
    sheet()[:GIVEN].to_csv("sheet.csv", index=False)
    sheet()[GIVEN:].to_csv("new.csv", index=False)
    nearshot("predict", "sheet.csv", "new.csv", "--target", "y", "--fill", "-o", "once.csv")
    read("once.csv").assign(y=lambda f: f.y.where(f.index > 0, "odd")).to_csv("e.csv", index=False)
    result = nearshot("predict", "sheet.csv", "e.csv", "--target", "y")
    assert result.rows[0]["y"] == "odd"
    assert "fit MODEL --add" in result.err


def test_filled_numbers_keep_the_decimal_comma(nearshot):
    rows = sheet("numbers")
    rows.assign(y=pd.to_numeric(rows.y)).to_csv("sheet.csv", sep=";", decimal=",", index=False)
    fill(nearshot, "sheet.csv", "once.csv")
    assert read("once.csv", sep=";").y.str.fullmatch(r"\d+,\d+").all()
    assert examples_in(nearshot, "once.csv") == GIVEN


def test_a_workbook_gets_numbers_where_it_had_numbers(nearshot):
    rows = sheet("codes")
    rows.assign(y=pd.to_numeric(rows.y)).to_excel("sheet.xlsx", index=False)
    fill(nearshot, "sheet.xlsx", "once.xlsx")
    assert set(read_table(Path("once.xlsx")).to_output_frame()["y"]) == {1, 2}


def test_columns_of_ticks_are_each_filled(nearshot):
    rows = sheet()
    ticks = {"y": rows.y == "high", "red": rows.colour == "red"}
    ticks = {
        name: has.astype(int).astype(str).where(rows.y != "", "") for name, has in ticks.items()
    }
    rows.assign(**ticks).to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "once.csv", "--target", "red")
    found = read("once.csv")
    assert found.red.tolist() == (rows.colour == "red").astype(int).astype(str).tolist()
    found.loc[45, "y"] = str(1 - int(found.y[45]))
    found.to_csv("edited.csv", index=False)
    assert examples_in(nearshot, "edited.csv", "--target", "red") == GIVEN + 1
    assert "together with 'red'" in nearshot("evaluate", "once.csv", "--target", "y").err


def test_ticks_are_filled_in_their_own_words(nearshot):
    rows = sheet()
    ticks = {c: rows.y.map({"high": "No", "low": "No"} | {c: "Yes"}) for c in ("high", "low")}
    rows.drop(columns="y").assign(**ticks).to_csv("sheet.csv", index=False)
    found = nearshot("predict", "sheet.csv", "--target", "high", "--target", "low", "--fill").rows
    assert {row["high"] for row in found} == {"Yes", "No"}


def test_lists_are_filled_as_lists(nearshot):
    rows = sheet("sets")
    lists = [cell.split("|") if cell else None for cell in rows.y]
    rows.assign(y=lists).to_json("sheet.jsonl", orient="records", lines=True)
    fill(nearshot, "sheet.jsonl", "once.jsonl")
    fill(nearshot, "once.jsonl", "twice.jsonl")
    assert pl.read_ndjson("twice.jsonl")["y"].list.len().min() >= 1
    assert Path("twice.jsonl").read_text() == Path("once.jsonl").read_text()


@pytest.mark.parametrize("name", ["source", "accepted", "picked", "reason_1", "lower"])
def test_a_users_own_column_stays_a_feature(nearshot, name):
    rows = sheet().rename(columns={"colour": name})
    rows.to_csv("sheet.csv", index=False)
    asked = ("--accept", 0.7, "--reasons", 2)
    assert "that nearshot added" not in fill(nearshot, "sheet.csv", "once.csv", *asked).err
    fill(nearshot, "once.csv", "twice.csv", *asked)
    once, twice = read("once.csv"), read("twice.csv")
    assert once.columns.equals(twice.columns)
    assert once.prediction.equals(twice.prediction)
    assert once.iloc[:, 2].equals(rows[name])
    # Either file can be the queries of the other.
    for pair in [("sheet.csv", "once.csv"), ("once.csv", "sheet.csv")]:
        answers = nearshot("predict", *pair, "--target", "y").rows[GIVEN:]
        assert [row["prediction"] for row in answers] == once.prediction[GIVEN:].tolist()


def test_a_target_with_the_name_of_an_added_column_is_refused(nearshot):
    sheet().rename(columns={"y": "source"}).to_csv("sheet.csv", index=False)
    result = nearshot("predict", "sheet.csv", "--target", "source", "--fill", "-o", "out.csv")
    assert "Rename it" in result.err
    assert not Path("out.csv").exists()


def test_a_codebook_alone_fills_a_new_column(nearshot):
    nearshot("predict", NEW_MESSAGES, "--classes", CLASSES, "--fill", "-o", "once.csv")
    assert read("once.csv").label.tolist()[:4] == NEW_LABELS
    nearshot("predict", "once.csv", "--classes", CLASSES, "--fill", "-o", "twice.csv")
    assert read("twice.csv").equals(read("once.csv"))


def test_a_folder_of_images_goes_round_as_a_list_of_paths(nearshot):
    for shape in ("ellipse", "rectangle"):
        Path("shapes", shape).mkdir(parents=True)
        for seed in range(3):
            drawing(shape, seed).save(f"shapes/{shape}/{seed}.png")
        drawing(shape, 9).save(f"shapes/{shape}.png")
    nearshot("predict", "shapes", "--fill", "-o", "once.csv")
    assert read("once.csv").label.tolist() == ["ellipse"] * 4 + ["rectangle"] * 4
    again = nearshot("predict", "once.csv", "--reasons", 1).rows
    assert [row["label"] for row in again] == read("once.csv").label.tolist()
    assert (
        sum(
            row["reason_1"].split()[0] in ("top", "bottom", "centre")
            for row in again
            if row["reason_1"]
        )
        == 2
    )


@pytest.mark.parametrize("kind", ["classes", "numbers", "sets"])
def test_adding_to_a_model_equals_fitting_on_everything(nearshot, kind):
    rows, task = sheet(kind)[:GIVEN], ["--task", "multilabel"] * (kind == "sets")
    for name, part in {"all": rows, "old": rows[:20], "new": rows[20:]}.items():
        part.to_csv(f"{name}.csv", index=False)
        nearshot("fit", f"{name}.csv", "--target", "y", *task, "-o", f"{name}.nearshot")
    result = nearshot("fit", "old.nearshot", "--add", "new.csv", "-o", "both.nearshot")
    assert "adding 10 examples" in result.err
    whole, both = (
        nearshot("predict", f"{name}.nearshot", "all.csv", "--explain", 1).rows
        for name in ("all", "both")
    )
    assert whole == both


def test_adding_a_filled_file_adds_only_the_corrections(nearshot):
    sheet().to_csv("sheet.csv", index=False)
    nearshot("fit", "sheet.csv", "--target", "y", "-o", "old.nearshot")
    nearshot("predict", "old.nearshot", "sheet.csv", "--fill", "-o", "once.csv")
    edited = read("once.csv")
    edited.loc[40, "y"] = "middling"
    edited.to_csv("edited.csv", index=False)
    result = nearshot("fit", "old.nearshot", "--add", "edited.csv", "-o", "new.nearshot")
    assert "adding 1 example to the model's 30" in result.err
    assert load("new.nearshot").classes_.tolist() == ["high", "low", "middling"]
    assert "repeats the examples" in nearshot("evaluate", "old.nearshot", "--test", "once.csv").out

    edited.loc[3, "y"] = "middling"
    edited.to_csv("edited.csv", index=False)
    nearshot("fit", "new.nearshot", "--add", "edited.csv", "-o", "newer.nearshot")
    frame = sheet().drop(columns="y")
    assert load("newer.nearshot").explain(frame[:1]).contributions.shape == (1, 31)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.nearshot"], "pass --add"),
        (["sheet.csv", "--add", "sheet.csv"], "adds to a saved model"),
        (["model.nearshot", "--add", "sheet.csv", "--ignore", "size"], "cannot change"),
    ],
)
def test_adding_wrongly_is_explained(nearshot, arguments, message):
    sheet().to_csv("sheet.csv", index=False)
    nearshot("fit", "sheet.csv", "--target", "y", "-o", "model.nearshot")
    assert message in nearshot("fit", *arguments, "-o", "new.nearshot").err


def test_a_saved_model_scores_as_its_file_does(nearshot):
    sheet().to_csv("sheet.csv", index=False)
    frame, labels, _ = mixed_table(50, seed=1)
    frame.assign(y=labels).to_csv("test.csv", index=False)
    nearshot("fit", "sheet.csv", "--target", "y", "-o", "model.nearshot")
    for test in (["--test", "test.csv", "--report", "report.html"], []):
        saved, direct = (
            json.loads(nearshot("evaluate", *source, *test, "--json").out)
            for source in (["model.nearshot"], ["sheet.csv", "--target", "y"])
        )
        assert (saved["verdict"], saved["suspects"]) == (direct["verdict"], direct["suspects"])
        assert saved["scores"]["nearshot"] == direct["scores"]["nearshot"]


def test_a_model_from_python_is_scored_and_added_to_with_its_own_labels(nearshot):
    x = np.random.default_rng(0).normal(size=(60, 2))
    y = 1 * (x[:, 0] > 0)
    model = InContextClassifier().fit(x[:30], y[:30])
    model.save("model.nearshot")
    pd.DataFrame(x[30:], columns=["a", "b"]).assign(y=y[30:]).to_csv("test.csv", index=False)
    found = nearshot("evaluate", "model.nearshot", "--test", "test.csv", "--target", "y", "--json")
    accuracy = json.loads(found.out)["scores"]["nearshot"]["accuracy"]["value"]
    assert accuracy == model.score(x[30:], y[30:])
    nearshot("fit", "model.nearshot", "--add", "test.csv", "--target", "y", "-o", "new.nearshot")
    assert_equal(load("new.nearshot").predict_proba(x), model.fit(x, y).predict_proba(x), 1e-6)
