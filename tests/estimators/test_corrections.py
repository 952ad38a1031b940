"""A later label for the same text or image wins. A fit on the corrected data is the reference."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearshot import InContextClassifier, InContextRegressor, NearshotNotice, load
from nearshot.model.corrections import ClassesGone, LabelsCorrected
from nearshot.model.model import ConflictingLabels
from nearshot.model.prediction import predict_rows
from nearshot.notices import collect_notices

from support import MESSAGES, NEW_MESSAGES, assert_equal, drawing, mixed_table, spy_on_encoder

SHEET, NEW = pd.read_csv(MESSAGES), pd.read_csv(NEW_MESSAGES).text.tolist()
TEXTS, LABELS = SHEET.text.tolist(), SHEET.label.tolist()
each_way = pytest.mark.parametrize("way", ["add_examples", "partial_fit"])


def fitted(texts=TEXTS, labels=LABELS, **options):
    return InContextClassifier(encoder="fast", **options).fit(texts, labels)


def add(model, way, *rows):
    """Add rows to the model, and return the kinds of notice that it gave."""
    with collect_notices() as notices:
        getattr(model, way)(*rows)
    return {type(notice) for notice in notices}


def labels_of(model):
    return model._model.training_set.y.tolist()


@each_way
def test_the_later_label_wins(way, monkeypatch):
    model = fitted([*TEXTS, TEXTS[0]], [*LABELS, LABELS[0]])
    with pytest.warns(NearshotNotice, match="earlier one for 2 examples .* new row 1"):
        getattr(model, way)([NEW[1], TEXTS[0].replace(" ", "  ").upper()], ["delivery", "returns"])
    assert labels_of(model) == [*LABELS[1:], "delivery", "returns"]
    assert model.predict(TEXTS[:1]).tolist() == ["returns"]
    model.save("saved.nearshot")
    assert_equal(load("saved.nearshot").predict_proba(NEW), model.predict_proba(NEW), 1e-9)
    seen = spy_on_encoder(monkeypatch)
    add(model, way, [TEXTS[1]], ["returns"])
    assert not set(seen) & set(TEXTS)


def test_it_equals_a_fit_on_the_corrected_examples():
    model = fitted().add_examples(TEXTS[:1], ["returns"])
    fresh = fitted(TEXTS, ["returns", *LABELS[1:]])
    # Only calibration differs, as the corrected row is no longer part of the random sample.
    assert model.predict([*TEXTS, *NEW]).tolist() == fresh.predict([*TEXTS, *NEW]).tolist()
    outputs = (
        predict_rows(one._model, one._convert_to_table(NEW)).outputs for one in (model, fresh)
    )
    assert_equal(*outputs, 1e-8)


@each_way
def test_a_corrected_row_is_not_drawn_at_random_but_later_rows_are(way):
    model = fitted()
    add(model, way, TEXTS[:1], ["returns"])
    model.save("saved.nearshot")
    add(model := load("saved.nearshot"), way, NEW[:1], ["billing"])
    assert model._model.training_set.random_sample_mask.tolist() == [True] * 19 + [False, True]


@each_way
def test_what_corrects_nothing_is_appended(way):
    model = fitted([*TEXTS, ""], [*LABELS, "billing"])
    texts, labels = [TEXTS[0], "", "Help", "Help"], [LABELS[0], "returns", "billing", "returns"]
    notices = add(model, way, texts, labels)
    assert labels_of(model) == [*LABELS, "billing", *labels]
    assert notices & {ConflictingLabels, LabelsCorrected} == {ConflictingLabels}
    frame, y, _ = mixed_table(12)
    add(model := InContextClassifier("nearest").fit(frame, y), way, frame[:1], ["other"])
    assert labels_of(model) == [*y, "other"]


@each_way
def test_beside_other_columns_a_text_is_the_same_if_they_mean_the_same(way):
    frame = SHEET[["text"]].assign(channel=["mail", "chat"] * 10, price=np.arange(20) % 7 + 0.5)
    model = InContextClassifier("nearest", encoder="fast").fit(frame, LABELS)
    again = frame[:3].assign(channel=["Mail", "mail", "mail"], price=["0.50", "1.5", "9"])
    add(model, way, again, ["returns"] * 3)
    assert labels_of(model) == [*LABELS[1:], *["returns"] * 3]


@each_way
def test_numbers_and_sets_of_labels_are_corrected_too(way):
    model = InContextRegressor(encoder="fast").fit(TEXTS, np.arange(20.0))
    add(model, way, TEXTS[:2], [-5, 1])
    assert labels_of(model) == [*range(1, 20), -5, 1]
    model = fitted(TEXTS, [{label} for label in LABELS])
    add(model, way, TEXTS[:1], [{"billing", "returns"}])
    assert labels_of(model) == [*({label} for label in LABELS[1:]), {"billing", "returns"}]


@each_way
@pytest.mark.parametrize("is_named", [False, True])
def test_a_class_goes_with_its_last_example_unless_it_was_named(way, is_named):
    labels = ["biling", *LABELS[1:]]
    model = fitted(TEXTS, labels, classes=sorted(set(labels)) if is_named else None)
    model.partial_fit(NEW[1:2], ["delivery"], classes=["announced"])
    notices = add(model, way, TEXTS[:1], LABELS[:1])
    assert set(model.classes_) == {"announced", *LABELS, *["biling"] * is_named}
    assert (ClassesGone in notices) != is_named
    assert model.predict(TEXTS[:1]).tolist() == LABELS[:1]


@each_way
def test_a_correction_may_leave_examples_of_one_class(way):
    model = fitted(TEXTS[:2], ["a", "b"])
    add(model, way, TEXTS[1:2], ["a"])
    assert model.classes_.tolist() == ["a", "b"]
    assert model.predict(TEXTS[:2]).tolist() == ["a", "a"]


def fit_file(nearshot, frame):
    frame.to_csv("sheet.csv", index=False)
    nearshot("fit", "sheet.csv", "--target", "label", "--encoder", "fast", "-o", "old.nearshot")


def test_the_command_corrects_and_its_evidence_points_to_the_new_row(nearshot):
    fit_file(nearshot, SHEET)
    SHEET[-1:].assign(label="billing").to_csv("fix.csv", index=False)
    result = nearshot("fit", "old.nearshot", "--add", "fix.csv", "-o", "new.nearshot")
    assert "replaces the earlier one for 1 example" in result.err
    assert "starting at line 2" in result.err
    (row,) = nearshot("predict", "new.nearshot", "fix.csv", "--explain", 1).rows
    found = [row[name] for name in ("prediction", "evidence_1_label", "evidence_1_row")]
    assert found == ["billing", "billing", "21"]


def test_a_filled_file_corrects_examples_guesses_and_conflicts_once(nearshot):
    texts, labels = [*TEXTS, TEXTS[1], *NEW], [*LABELS, "returns", *[None] * len(NEW)]
    fit_file(nearshot, pd.DataFrame({"text": texts, "label": labels}))
    nearshot("predict", "old.nearshot", "sheet.csv", "--fill", "-o", "filled.csv")
    filled = pd.read_csv("filled.csv")
    filled.loc[[0, 20, 21], "label"] = ["returns", LABELS[1], "delivery"]
    filled.to_csv("filled.csv", index=False)
    nearshot("fit", "old.nearshot", "--add", "filled.csv", "-o", "new.nearshot")
    model = load("new.nearshot")
    assert labels_of(model) == [*LABELS[1:], "returns", LABELS[1], "delivery"]
    assert model._model.training_set.random_sample_mask.tolist() == [True] * 19 + [False] * 3
    again = nearshot("fit", "new.nearshot", "--add", "filled.csv", "-o", "again.nearshot")
    assert "adding 0 examples" in again.err
    assert "replaces" not in again.err


def test_an_image_that_moves_to_another_folder_is_corrected(nearshot):
    for seed, shape in enumerate(["ellipse", "rectangle"] * 2):
        Path("photos", shape).mkdir(parents=True, exist_ok=True)
        drawing(shape, seed).save(f"photos/{shape}/{seed}.png")
    nearshot("fit", "photos", "-o", "old.nearshot")
    Path("fix/rectangle").mkdir(parents=True)
    moved = Path(shutil.copy("photos/ellipse/0.png", "fix/rectangle/renamed.png"))
    result = nearshot("fit", "old.nearshot", "--add", "fix", "-o", "new.nearshot")
    assert "renamed.png" in result.err
    model = load("new.nearshot")
    assert sorted(labels_of(model)) == ["ellipse", *["rectangle"] * 3]
    assert labels_of(model.partial_fit([moved], ["ellipse"])).count("ellipse") == 2
