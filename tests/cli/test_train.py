"""`nearshot train` and `nearshot identify`: run files, sweeps and bad settings."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from nearshot.research.runs.run_file import plan_runs, read_run_file
from nearshot.training import loop

from support import ROOT

ONE_STEP = ROOT / "examples" / "linear_attention.toml"


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.toml")), ids=lambda path: path.stem
)
def test_the_example_run_files_are_sound(path):
    assert plan_runs(read_run_file(path))


def test_linear_attention_is_identified_as_one_gradient_step(nearshot):
    assert (
        nearshot(
            "train", ONE_STEP, "-o", "run", "--steps", 300, "--task.dim=3", "--reports", 2
        ).status
        == 0
    )
    result = json.loads(nearshot("identify", "run", "--json").out)
    # The best single step on N normal examples in d dimensions is N/(N + d + 1).
    assert result["best"] == "gradient-descent"
    assert result["parameters"] == {"steps": 1, "learning_rate": pytest.approx(20 / 24, rel=0.03)}
    assert "acts as gradient-descent" in Path("run/identify.html").read_text()


def test_a_transformer_that_has_seen_two_tasks_is_called_a_memoriser(nearshot):
    settings = ["--learner.layers", 1, "--learner.width", 16, "--task.dim", 2, "--n-context", 8]
    settings += ["--task.distinct_tasks", 2, "--steps", 400, "--reports", 1]
    run_file = ROOT / "examples" / "transformer_linear.toml"
    assert nearshot("train", run_file, "-o", "run", *settings).status == 0
    result = json.loads(nearshot("identify", "run", "-o", "report", "--json").out)
    assert (result["best"], result["parameters"]["tasks"]) == ("memoriser", 2)
    assert "on new ones" in Path("report/identify.html").read_text()


def test_a_sweep_lands_in_one_table_and_is_not_run_twice(nearshot, monkeypatch):
    command = [
        "train",
        ONE_STEP,
        "-o",
        "sweep",
        "--steps",
        20,
        "--seeds",
        "[3, 4]",
        "--shifts.noisy.label_noise",
        1,
    ]
    command += ["--optimizer", "sgd", "--learning-rate", "[0.1, 1e9]", "--learner.layers", "[1, 2]"]
    assert nearshot(*command).status == 0
    table = pd.read_csv("sweep/results.csv")
    assert (
        table.groupby(["learner.layers", "training.learning_rate"]).seed.agg(list).tolist()
        == [[3, 4]] * 4
    )
    assert (table.status == "diverged").tolist() == (table["training.learning_rate"] > 1).tolist()
    assert "noisy_test_loss" in table
    assert "Name one of its runs" in nearshot("identify", "sweep").err

    monkeypatch.setattr(loop, "_descend", None)
    assert nearshot(*command, "--learning-rate", "[0.1]").status == 0
    order = ["run", "seed"]
    both = pd.read_csv("sweep/results.csv").sort_values(order, ignore_index=True)
    assert both.equals(table.sort_values(order, ignore_index=True))

    shutil.rmtree(Path("sweep", table.run[table.status == "diverged"].iloc[0]))
    assert nearshot(*command, "--learning-rate", "[0.1]").status == 0
    assert len(pd.read_csv("sweep/results.csv")) == 6


@pytest.mark.parametrize("flag", ["--task.dim", "--steps", "--learning-rate", "--learner.layers"])
def test_a_truth_is_no_number(nearshot, flag):
    result = nearshot("train", ONE_STEP, "-o", "run", flag, "true")
    assert (result.status, "takes a number" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--stepz 3", "no setting training.stepz. Did you mean 'steps'?"),
        ("--learner transformr", "Did you mean 'transformer'?"),
        ("--trainer.steps 3", "no section [trainer]"),
        ("--task.dim [3,0]", "task.dim: Input should be greater than 0"),
        ("--batch 1000000000", "the limit is"),
        ("--learner transformer --learner.width 1000000", "The weights would take"),
        ("--learner transformer --learner.heads 5", "multiple of the 5 heads"),
        ("--prompts 3", "does not fit in 3 prompts"),
        ("--loss cross-entropy", "a channel for each class"),
        ("--shifts.few.imbalance 3", "needs a task with classes"),
        ("--task bumps --start-dim 2 --curriculum-steps 5", "no curriculum over dimension"),
        ("--steps", "not a setting and its value"),
    ],
)
def test_bad_settings_are_refused_before_any_work(nearshot, flags, message):
    result = nearshot("train", ONE_STEP, "-o", "run", *flags.split())
    assert result.status == 2
    assert message in result.err
    assert not Path("run").exists()


def test_a_bad_setting_of_a_committee_s_member_is_named_plainly(nearshot):
    Path("run.toml").write_text(
        '[learner]\nname = "committee"\nmembers = [{layers = "many"}]\n'
        '[task]\nname = "linear-regression"\n'
    )
    result = nearshot("train", "run.toml", "-o", "out")
    assert result.status == 2
    assert "learner.members.0.layers: " in result.err
