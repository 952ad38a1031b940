"""Several questions in one sheet, answered one after another."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from jobs import save

from nearshot import load
from nearshot.workflows import predict
from nearshot.workflows.export import export_rows

from servers import job_for

N_ROWS, N_GIVEN = 120, 40
ADDED = ["source", "prediction", "confidence", "familiarity"]


def truth():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(N_ROWS, 3)).round(5), columns=["u", "v", "w"])
    return rows.assign(
        late=np.where(rows.u > 0, "yes", "no"),
        rude=np.where(rows.u + rows.v / 2 > 0, "yes", "no"),
        cost=(10 + 3 * rows.w).round(2),
    )


def sheet(*questions, **given):
    """Return the rows with each question labelled in its first rows, or in those `given`."""
    rows = truth().astype(str)
    kept = dict.fromkeys(questions, range(N_GIVEN)) | given
    labels = {name: rows[name].where(rows.index.isin(kept[name]), "") for name in kept}
    return rows[["u", "v", "w"]].assign(**labels)


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def fill(nearshot, source, target, output, *options):
    result = nearshot("predict", source, "--target", target, "--fill", "-o", output, *options)
    assert result.status == 0, result.err
    return result


def fit(nearshot, source, *options):
    """Return the columns that a fit may use, and its number of examples."""
    result = nearshot("fit", source, *options, "-o", "model.nearshot")
    assert result.status == 0, result.err
    training_set = load("model.nearshot")._model.training_set
    return list(training_set.table.columns), len(training_set.y)


def prefixed(question, names=ADDED):
    return [f"{question}_{name}" for name in names]


@pytest.fixture
def both(nearshot):
    sheet("late", "rude").to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "late", "once.csv")
    fill(nearshot, "once.csv", "rude", "both.csv")
    return read("both.csv")


def test_each_question_is_answered_as_it_would_be_in_a_file_of_its_own(nearshot, both):
    once = read("once.csv")
    assert list(once.columns[5:]) == ADDED
    assert list(both.columns[5:]) == prefixed("late") + prefixed("rude")
    assert (
        both[["late", *prefixed("late")]].values.tolist() == once[["late", *ADDED]].values.tolist()
    )
    sheet("rude").to_csv("alone.csv", index=False)
    fill(nearshot, "alone.csv", "rude", "alone-filled.csv")
    alone = read("alone-filled.csv")
    assert (
        both[["rude", *prefixed("rude")]].values.tolist() == alone[["rude", *ADDED]].values.tolist()
    )


@pytest.mark.parametrize("target", ["late", "rude"])
def test_neither_question_learns_from_predictions_or_from_the_other(nearshot, both, target):
    assert fit(nearshot, "both.csv", "--target", target) == (["u", "v", "w"], N_GIVEN)


def test_a_correction_counts_only_for_its_own_question(nearshot, both):
    both.loc[70, "late"] = {"yes": "no", "no": "yes"}[both.late[70]]
    both.loc[71, "late_source"] = "given"
    shuffled = both.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    shuffled.rename(columns=str.upper).to_csv("edited.csv", index=False)
    assert fit(nearshot, "edited.csv", "--target", "late")[1] == N_GIVEN + 2
    assert fit(nearshot, "edited.csv", "--target", "rude")[1] == N_GIVEN
    both.to_csv("edited.csv", index=False)
    fill(nearshot, "edited.csv", "late", "again.csv")
    again = read("again.csv")
    assert sorted(again.columns) == sorted(both.columns)
    assert again[["rude", *prefixed("rude")]].equals(both[["rude", *prefixed("rude")]])
    assert (again.late_source == "given").sum() == N_GIVEN + 2


def test_labels_that_agree_with_another_questions_predictions_are_still_labels(nearshot):
    sheet("late").to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "late", "once.csv")
    read("once.csv").assign(rude=truth().rude).to_csv("coded.csv", index=False)
    assert fit(nearshot, "coded.csv", "--target", "rude") == (["u", "v", "w"], N_ROWS)


def test_a_backup_of_the_target_is_not_taken_for_the_filled_column(nearshot):
    sheet("late").to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "late", "once.csv")
    rows = read("once.csv")
    rows["backup"] = rows.late
    rows.loc[60:79, "late"] = rows.late[60:80].map({"yes": "no", "no": "yes"})
    rows.to_csv("edited.csv", index=False)
    assert fit(nearshot, "edited.csv", "--target", "late", "--ignore", "backup")[1] == N_GIVEN + 20


def test_a_question_is_followed_when_its_column_is_renamed(nearshot, both):
    both.rename(columns={"late": "delayed"}).to_csv("renamed.csv", index=False)
    assert fit(nearshot, "renamed.csv", "--target", "delayed") == (["u", "v", "w"], N_GIVEN)
    assert fit(nearshot, "renamed.csv", "--target", "rude") == (["u", "v", "w"], N_GIVEN)
    read("renamed.csv").drop(columns="late_prediction").to_csv("cut.csv", index=False)
    assert fit(nearshot, "cut.csv", "--target", "delayed")[1] == N_GIVEN


def test_numbers_that_a_spreadsheet_rounded_are_still_another_questions(nearshot):
    sheet("cost", "late").to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "cost", "once.csv")
    rows = read("once.csv")
    rows.assign(cost=rows.cost.astype(float).round(1)).to_csv("rounded.csv", index=False)
    fill(nearshot, "rounded.csv", "late", "both.csv")
    assert {"cost_lower", "late_confidence"} <= set(read("both.csv").columns)
    assert fit(nearshot, "both.csv", "--target", "late") == (["u", "v", "w"], N_GIVEN)


def test_tick_boxes_are_one_question_even_with_a_box_that_is_never_predicted(nearshot):
    rows = sheet("late", "rude", "cost").replace({"yes": "1", "no": "0"})
    rows.insert(5, "rare", ["1"] + ["0"] * (N_GIVEN - 1) + [""] * (N_ROWS - N_GIVEN))
    rows.to_csv("sheet.csv", index=False)
    boxes = ["--target", "rude", "--target", "rare"]
    fill(nearshot, "sheet.csv", "late", "once.csv", *boxes)
    fill(nearshot, "once.csv", "cost", "both.csv")
    assert fit(nearshot, "both.csv", "--target", "cost") == (["u", "v", "w"], N_GIVEN)
    assert fit(nearshot, "both.csv", "--target", "late", *boxes) == (["u", "v", "w"], N_GIVEN)


def test_the_users_own_columns_are_not_taken_for_a_questions(nearshot):
    own = {"data_source": ["web", "post"] * 60, "late_confidence": ["high", "low", "low"] * 40}
    sheet("late", "rude").assign(**own).to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "late", "once.csv")
    assert list(read("once.csv").columns[5:]) == [*own, *ADDED]
    fill(nearshot, "once.csv", "rude", "both.csv")
    both = read("both.csv")
    assert both.data_source.tolist() == own["data_source"]
    assert both.input_late_confidence.tolist() == own["late_confidence"]
    assert both.late_confidence.equals(read("once.csv").confidence)


def test_marks_of_predictions_that_name_no_question_are_refused(nearshot):
    sheet("late", "rude").to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "late", "once.csv")
    read("once.csv").drop(columns="prediction").to_csv("cut.csv", index=False)
    assert "'topic_source'" in nearshot("evaluate", "cut.csv", "--target", "rude").err


def test_renamed_classes_do_not_hand_their_marks_to_the_next_question(nearshot):
    sheet("late", "rude").to_csv("sheet.csv", index=False)
    fill(nearshot, "sheet.csv", "late", "once.csv")
    rows = read("once.csv")
    rows.late = rows.late.map({"yes": "delayed", "no": "on time"})
    rows.rude = rows.rude.replace({"yes": "rude", "no": "polite"})
    rows.to_csv("renamed.csv", index=False)
    for target in ("rude", "new"):
        assert "'topic_source'" in nearshot("suggest", "renamed.csv", "--target", target).err
    emptied = read("once.csv").assign(late=read("sheet.csv").late).drop(columns="rude")
    emptied.to_csv("emptied.csv", index=False)
    assert fit(nearshot, "emptied.csv", "--target", "late")[1] == N_GIVEN


def test_a_file_of_queries_is_filled_twice_in_chunks(nearshot, monkeypatch):
    monkeypatch.setattr(predict, "_cells_at_once", lambda n_columns: 200)
    truth()[:N_GIVEN].drop(columns="cost").to_csv("examples.csv", index=False)
    sheet(late=[], rude=[])[N_GIVEN:].to_csv("new.csv", index=False)
    arguments = ["predict", "examples.csv", "--fill", "--target"]
    assert nearshot(*arguments, "late", "new.csv", "-o", "once.csv").status == 0
    both = pd.DataFrame(nearshot(*arguments, "rude", "once.csv").rows)
    alone = pd.DataFrame(nearshot(*arguments, "rude", "new.csv", "--ignore", "late").rows)
    assert np.allclose(both.rude_confidence.astype(float), alone.confidence.astype(float))
    assert both.late_prediction.tolist() == read("once.csv").prediction.tolist()


def test_one_random_draw_serves_both_questions_and_a_second_draw_leaves_it(nearshot):
    sheet(late=[], rude=[], cost=[]).to_csv("sheet.csv", index=False)
    draw = ["suggest", "--all-rows", "--random", 30, "--target"]
    nearshot(*draw, "late", "sheet.csv", "-o", "drawn.csv")
    rows = read("drawn.csv")
    answers = truth().astype(str).set_index("u")
    for name in ("late", "rude"):
        rows[name] = answers[name][rows.u].where((rows.picked != "").values, "").values
    rows.to_csv("drawn.csv", index=False)
    fill(nearshot, "drawn.csv", "late", "once.csv")
    result = fill(nearshot, "once.csv", "rude", "both.csv", "--shares", "shares.csv")
    assert "30" in result.err
    both = read("both.csv")
    assert both.late_picked.tolist() == both.rude_picked.tolist() == rows.picked.tolist()

    for source in ("drawn.csv", "both.csv"):
        assert nearshot(*draw, "cost", source, "--seed", 1, "-o", "again.csv").status == 0
        again = read("again.csv").set_index("u").loc[rows.u]
        assert again.late_picked.tolist() == rows.picked.tolist()
        assert (again.cost_picked == "at random").sum() == 30


def test_a_workbook_keeps_the_first_questions_columns_where_they_were(nearshot):
    sheet("late", "rude").astype({"u": float}).to_excel("sheet.xlsx", index=False)
    fill(nearshot, "sheet.xlsx", "late", "once.xlsx")
    book = openpyxl.load_workbook("once.xlsx")
    before = list(book.active.values)
    fill(nearshot, "once.xlsx", "rude", "both.xlsx")
    fill(nearshot, "both.xlsx", "late", "again.xlsx")
    for name in ("both.xlsx", "again.xlsx"):
        header, *rows = openpyxl.load_workbook(name).active.values
        assert list(header[5:]) == prefixed("late") + prefixed("rude")
        assert [row[5:9] for row in rows] == [row[5:9] for row in before[1:]]


@pytest.mark.parametrize("with_predictions", [True, False])
def test_the_page_labels_one_question_after_another(tmp_path, with_predictions):
    sheet().to_csv("0.csv", index=False)
    steps = [("late", range(30)), ("rude", range(50, 75)), ("late", range(30, 35))]
    for step, (target, rows) in enumerate(steps):
        with job_for(f"{step}.csv", target) as job:
            assert (
                list(job.visible_cells.columns) == list(job.pool.table.columns) == ["u", "v", "w"]
            )
            assert len(job.store.snapshot().rows) == (30 if step == 2 else 0)
            for name in {"yes", "no"} - set(job.store.classes):
                job.class_editor.add(name)
            save(job, truth()[target][rows].to_dict())
            job.catch_up()
            export_rows(
                job.labelled, job, tmp_path / f"{step + 1}.csv", with_predictions, raw=False
            )
    assert "picked" in read("1.csv")
    last = read("3.csv")
    assert [(last[name] != "").sum() for name in ("late_picked", "rude_picked")] == [35, 25]
    assert ("rude_source" in last) == with_predictions
    assert not {"source", "picked"} & set(last.columns)


def test_a_new_column_named_like_a_displaced_one_takes_no_users_column_in_a_workbook(nearshot):
    sheet().astype(float).to_excel("sheet.xlsx", index=False)
    sheet("late").rename(columns={"late": "input_u"})[:N_GIVEN].to_csv("examples.csv", index=False)
    arguments = ["examples.csv", "sheet.xlsx", "--target", "input_u", "--fill", "-o", "out.xlsx"]
    assert nearshot("predict", *arguments).status == 0
    header, *_ = openpyxl.load_workbook("out.xlsx").active.values
    assert header[:4] == ("u", "v", "w", "input_u")
