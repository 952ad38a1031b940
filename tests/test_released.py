"""What a release offered keeps working: its names, its flags, and its saved files' answers."""

import inspect
import io
import json
import re
import shutil
import signal
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from nearshot import load
from nearshot.files.container import FORMAT_VERSION

from released import COMMANDS, MODELS, answers, columns
from servers import command
from support import FIXTURES, mixed_table

ESTIMATOR = {
    "fit": "X y unlabeled",
    "predict": "X",
    "score": "X y",
    "familiarity": "X",
    "explain": "X target",
    "certify": "X",
    "add_examples": "X y",
    "partial_fit": "X y",
    "remove_examples": "indices",
    "reasons": "X",
    "suggest": "X n",
    "save": "path",
}
# Each name, with its arguments in order. More may follow them.
NAMES = {
    "nearshot:InContextClassifier": (
        "learner encoder class_names keep device random_state columns dates classes class_weight "
        "ordered"
    ),
    "nearshot:InContextRegressor": "learner encoder keep device random_state columns dates link",
    "nearshot:InContextClassifier.accepted": "X accuracy audit",
    "nearshot:InContextClassifier.shares": "X audit level",
    "nearshot:InContextClassifier.predict_proba": "X",
    "nearshot:InContextRegressor.predict_interval": "X level",
    **{
        f"nearshot:InContext{kind}.{method}": arguments
        for kind in ("Classifier", "Regressor")
        for method, arguments in ESTIMATOR.items()
    },
    "nearshot:Labelling": "X classes accuracy task tolerance encoder",
    "nearshot:Labelling.next": "n",
    "nearshot:Labelling.label": "rows labels",
    "nearshot:Labelling.skip": "rows",
    "nearshot:Labelling.clear": "rows",
    "nearshot:Labelling.add_class": "label description",
    "nearshot:Labelling.labels_for": "accuracy",
    **{
        f"nearshot:Labelling.{name}": ""
        for name in ("done", "promise", "progress", "accuracy", "finished", "close")
    },
    "nearshot:NearshotError": "",
    "nearshot:NearshotNotice": "",
    "nearshot:__version__": "",
    "nearshot:identify": "predict task dim n_context",
    "nearshot:load": "path encoder device",
    "nearshot:pretrain": "X y groups task encoder random_state keep device",
    "nearshot.analysis:population_loss": "xi1 xi2 n_context dim n_classes",
    "nearshot.workbench:Episode.split": "x y n_context",
    "nearshot.workbench:Kernel": "name scale",
    "nearshot.workbench:Learner": "spec shape",
    "nearshot.workbench:Learner.Spec": "",
    "nearshot.workbench:Learner.condition": "context",
    "nearshot.workbench:Learner.predict": "state x",
    "nearshot.workbench:Task.Spec": "",
    "nearshot.workbench:Task.shape": "",
    "nearshot.workbench:Task.sample": "batch n_context n_query generator",
    "nearshot.workbench:attend": "queries keys values kernel normalize key_bias tile",
    "nearshot.workbench:load_run": "folder seed",
    "nearshot.workbench:register": "name",
    "nearshot.workbench:train": "run output",
}
DATA = (
    "target task ignore keep group learner encoder no-class-names exact-labels sheet raw no-cache "
    "device seed quiet classes link label-separator balanced column dates"
)
FLAGS = {
    "label": f"accuracy labels port no-browser {DATA}",
    "suggest": f"number random output all-rows {DATA}",
    "predict": (
        "output probabilities explain level adapt cluster query-sheet fill accept shares reasons "
        f"{DATA}"
    ),
    "evaluate": f"test test-sheet folds json report {DATA}",
    "fit": f"output add {DATA}",
    "serve": "host port token balanced dates encoder device quiet",
    "pretrain": f"output {DATA}",
    "train": "output plugin cluster quiet",
    "identify": "json seed tolerance plugin quiet model examples target n-context prompts symbols",
    "reproduce": "output scale images redraw seed quiet",
}
FOLDERS = sorted(FIXTURES.glob("*/kinds"))
# A kind of model is in every folder from the format that brought it.
SINCE = {"amount": "format-3", "rating": "format-3", "mail": "format-4"}
SAVED = [(f, name) for f in FOLDERS for name in MODELS if f.parent.name >= SINCE.get(name, "")]


def _short(value):
    return value.parent.name if isinstance(value, Path) else None


every_format = pytest.mark.parametrize("folder", FOLDERS, ids=_short)


@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_keeps_its_place_and_its_arguments(name):
    module, path = name.split(":")
    found = import_module(module)
    for part in path.split("."):
        found = getattr(found, part)
    if released := NAMES[name].split():
        offered = [one for one in inspect.signature(found).parameters if one != "self"]
        assert offered[: len(released)] == released


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags(command, nearshot):
    offered = re.findall(r"--([a-z-]+)", nearshot(command, "--help").out)
    assert set(FLAGS[command].split()) <= set(offered)


def assert_alike(found, recorded, tolerance, place=""):
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            # Which examples are shown is no part of an answer. Their contributions are.
            if key.startswith("evidence_"):
                continue
            assert_alike(found[key], value, tolerance, f"{place} {key}")
    elif isinstance(recorded, list):
        for one, other in zip(found, recorded, strict=True):
            assert_alike(one, other, tolerance, place)
    else:
        assert type(found) is type(recorded), place
        assert found == pytest.approx(recorded, abs=tolerance), place


@pytest.mark.parametrize(
    ("folder", "name", "queries"), [(f, m, q) for f, m in SAVED for q in MODELS[m]], ids=_short
)
def test_a_saved_model_gives_its_recorded_answers(folder, name, queries, monkeypatch):
    monkeypatch.chdir(folder)
    recorded = json.loads((folder / "answers.json").read_text())[f"{name} {queries}"]
    # An encoder works in float32, whose last digits depend on the processor.
    assert_alike(answers(name, queries), recorded, 1e-4 if queries.startswith("new") else 1e-6)


@every_format
@pytest.mark.parametrize("name", ["across-groups", "across-classes"])
def test_saved_learners_give_their_recorded_answers(folder, name, monkeypatch):
    monkeypatch.chdir(folder)
    recorded = json.loads((folder / "answers.json").read_text())[name]
    assert_alike(columns(COMMANDS[name]), recorded, 1e-6)


@every_format
def test_a_fit_for_each_group_keeps_its_columns(folder, monkeypatch):
    """Nothing is saved here, so a better default may answer otherwise."""
    monkeypatch.chdir(folder)
    recorded = json.loads((folder / "answers.json").read_text())["each-group"]
    assert columns(COMMANDS["each-group"])["columns"] == recorded["columns"]


@pytest.mark.parametrize(("folder", "name"), SAVED, ids=_short)
def test_a_migrated_model_is_saved_again_with_the_same_answers(folder, name):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    load(f"{name}.nearshot").save(f"{name}.nearshot")
    assert Path(f"{name}.nearshot").read_bytes()[8] == FORMAT_VERSION
    recorded = json.loads(Path("answers.json").read_text())[f"{name} {MODELS[name][0]}"]
    assert_alike(answers(name, MODELS[name][0]), recorded, 1e-6)


def recorded_columns(folder, name):
    return json.loads((folder / "answers.json").read_text())[f"{name} rows.csv"]["command"]


@pytest.mark.parametrize("name", ["table", "number"])
def test_serve_keeps_its_routes_and_gives_the_recorded_answers(name):
    folder = FOLDERS[-1]
    rows, recorded = pd.read_csv(folder / "rows.csv"), recorded_columns(folder, name)
    asked = {"probabilities": True, "explain": 2, "level": 0.8}
    with command("serve", folder / f"{name}.nearshot", "--port", 0) as (process, client):
        assert client("/health") == {"status": "ok", "stale": False}
        assert set(client("/openapi.json")["paths"]) == {"/predict", "/health"}
        said = client("/predict", {"rows": json.loads(rows.to_json(orient="records")), **asked})
        assert client.send("/predict", {"rows": [{}]}).status == 422
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert list(said) == ["rows", "notices"]
    added = [column for column in recorded["columns"] if column not in rows]
    assert list(said["rows"][0]) == added
    found = json.loads(pd.DataFrame(said["rows"]).to_json(double_precision=15))
    assert_alike(found, {column: recorded[column] for column in added}, 1e-6)


@every_format
def test_fill_and_accept_keep_their_columns_and_the_recorded_answers(folder, nearshot):
    files = [folder / "table.nearshot", folder / "rows.csv"]
    rows = nearshot("predict", *files, "--fill", "--accept", 0.6, "--shares", "shares.csv").rows
    added = ["label", "source", "prediction", "confidence", "familiarity", "accepted"]
    assert list(rows[0]) == ["size", "noise", "colour", "day", *added]
    recorded = recorded_columns(folder, "table")["prediction"]
    assert [row["label"] for row in rows] == list(recorded.values())
    assert {(row["source"], row["accepted"]) for row in rows} == {("predicted", "true")}
    assert list(pd.read_csv("shares.csv")) == ["label", "share", "lower", "upper"]


def test_a_filled_file_keeps_its_labels_and_its_corrections_when_it_comes_back(nearshot):
    x, y, _ = mixed_table(40)
    x.assign(label=[*y[:30], *[None] * 10]).to_csv("rows.csv", index=False)
    filled = pd.DataFrame(nearshot("predict", "rows.csv", "--target", "label", "--fill").rows)
    assert filled.source.tolist() == ["given"] * 30 + ["predicted"] * 10
    filled.loc[35, "label"] = "odd"
    filled.to_csv("filled.csv", index=False)
    again = pd.DataFrame(nearshot("predict", "filled.csv", "--target", "label").rows)
    assert again.label[again.source == "given"].tolist() == [*y[:30], "odd"]


def test_suggest_keeps_its_columns(nearshot):
    mixed_table(40)[0].to_csv("rows.csv", index=False)
    line = ["suggest", "rows.csv", "--target", "label", "--classes", "high,low", "-n", 10]
    picked, whole = nearshot(*line).rows, nearshot(*line, "--all-rows").rows
    assert list(picked[0]) == ["size", "noise", "colour", "day", "label", "picked"]
    assert sorted(row["picked"] for row in picked) == ["at random"] * 2 + ["to learn"] * 8
    assert (whole[:10], len(whole)) == (picked, 40)


@every_format
def test_partial_fit_teaches_a_saved_model_new_examples_and_classes(folder):
    model, rows = load(folder / "table.nearshot"), pd.read_csv(folder / "rows.csv")
    assert model.partial_fit(rows[:2], ["odd", "odd"], classes=["even"]) is model
    assert model.classes_.tolist() == ["even", "high", "low", "odd"]
    assert model.explain(rows).contributions.shape == (6, 32)


def test_label_keeps_its_file_s_name_and_exports_a_released_file_s_labels():
    shutil.copytree(FIXTURES / "labels-1", ".", dirs_exist_ok=True)
    before = set(Path().iterdir())
    with command("label", "rows.csv", "--target", "label", "--no-browser") as (process, client):
        assert client.address.startswith("http://127.0.0.1:")
        assert b"<html" in client("")
        exported = client("api/export?suffix=.csv")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert set(Path().iterdir()) == before
    found = pd.read_csv(io.BytesIO(exported))
    added = ["label", "source", "prediction", "confidence", "accepted", "picked"]
    assert list(found) == [*pd.read_csv("rows.csv"), *added]
    assert found.label[found.source == "given"].to_dict() == {0: "feline", 2: "héron", 4: "dog"}
