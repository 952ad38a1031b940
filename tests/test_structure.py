"""A new kind of target or a recipe is one class, and the rest of the product then works with it."""

import ast
import json
from pathlib import Path

import numpy as np
import pandas as pd

from nearshot.model.recipes.catalogue import RECIPES
from nearshot.model.recipes.columns import ColumnMember
from nearshot.model.recipes.default import Default
from nearshot.targets.catalogue import TARGETS
from nearshot.targets.numbers import Numbers

from support import ROOT, mixed_table

SOURCE = ROOT / "src" / "nearshot"


class Counts(Numbers):
    task = "count"
    report_sections = ("coverage",)

    def decide(self, scores, calibration, tie_order):
        return scores[:, 0].round().clamp_min(0)

    def metrics(self, truth, predicted, seed):
        return {"count_error": super().metrics(truth, predicted, seed)["mae"]}


class Linear(Default):
    class Spec(Default.Spec):
        number_members: tuple[ColumnMember, ...] = Default.Spec().number_members[2:]

    name = "linear"


def test_a_new_target_and_recipe_reach_every_command(nearshot, monkeypatch):
    monkeypatch.setitem(TARGETS, "count", Counts)
    monkeypatch.setitem(RECIPES, "linear", Linear)
    x, _, amounts = mixed_table(30)
    x.assign(n=amounts.round()).to_csv("counts.csv", index=False)
    options = ["--target", "n", "--task", "count", "--learner", "linear"]
    assert nearshot("fit", "counts.csv", *options, "-o", "counts.nearshot").status == 0
    found = pd.DataFrame(nearshot("predict", "counts.nearshot", "counts.csv", "--explain", 1).rows)
    assert not (found.prediction.astype(float) % 1).any()
    assert np.abs(found.prediction.astype(float) - amounts).mean() < 1
    summary = nearshot("evaluate", "counts.csv", *options, "--json", "--report", "page.html").out
    assert list(json.loads(summary)["scores"]["nearshot"]) == ["count_error"]
    assert "count error" in (page := Path("page.html").read_text())
    assert "Residuals" not in page


def test_only_targets_and_recipes_ask_what_kind_a_target_is():
    kinds = {"Classes", "Numbers", "TemperatureScaling", "ConformalIntervals"}
    asking = set()
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare) or (
                isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance"
            ):
                words = {ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.expr)}
                if words & (kinds | set(map(repr, TARGETS))) or any(
                    word.endswith("target.labels") for word in words
                ):
                    asking.add(path.parent.name)
    assert asking - {"targets"} == {"recipes"}
