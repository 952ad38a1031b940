"""What a release offered keeps working: its names, its flags, and its saved files' answers."""

import inspect
import json
import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest

from nearshot import load
from nearshot.files.container import FORMAT_VERSION

from released import COMMANDS, MODELS, answers, columns
from support import FIXTURES

ESTIMATOR = {
    "fit": "X y unlabeled",
    "predict": "X",
    "score": "X y",
    "familiarity": "X",
    "explain": "X target",
    "certify": "X",
    "add_examples": "X y",
    "remove_examples": "indices",
    "save": "path",
}
# Each name, with its arguments in order. More may follow them.
NAMES = {
    "nearshot:InContextClassifier": "learner encoder class_names keep device random_state",
    "nearshot:InContextRegressor": "learner encoder keep device random_state",
    "nearshot:InContextClassifier.predict_proba": "X",
    "nearshot:InContextRegressor.predict_interval": "X level",
    **{
        f"nearshot:InContext{kind}.{method}": arguments
        for kind in ("Classifier", "Regressor")
        for method, arguments in ESTIMATOR.items()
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
    "device seed quiet"
)
FLAGS = {
    "predict": f"output probabilities explain level adapt cluster {DATA}",
    "evaluate": f"test folds json report {DATA}",
    "fit": f"output {DATA}",
    "pretrain": f"output {DATA}",
    "train": "output plugin cluster quiet",
    "identify": "json seed tolerance plugin quiet",
    "reproduce": "output scale images redraw seed quiet",
}
FOLDERS = sorted(FIXTURES.glob("*/kinds"))
# A kind of model is in every folder from the format that brought it.
SINCE = {"amount": "format-3", "rating": "format-3"}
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
