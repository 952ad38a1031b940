"""The source keeps its shape: a new target or recipe reaches everything, and names stay apart."""

import ast
import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from inspect import getmodule
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearshot.model.recipes.catalogue import RECIPES
from nearshot.model.recipes.columns import ColumnMember
from nearshot.model.recipes.default import Default
from nearshot.targets.catalogue import TARGETS
from nearshot.targets.numbers import NUMBERS, NumberCoder, NumberScorer

from support import ROOT, mixed_table

SOURCE = ROOT / "src" / "nearshot"
TYPE_TESTS = ("isinstance", "issubclass", "hasattr", "getattr", "type")


class CountCoder(NumberCoder):
    def decide(self, scores, calibration, tie_order):
        return scores[:, 0].round().clamp_min(0)


class CountScorer(NumberScorer):
    report_sections = ("coverage",)

    def metrics(self, truth, predicted, seed):
        return {"count_error": super().metrics(truth, predicted, seed)["mae"]}


COUNTS = replace(NUMBERS, task="count", coder=CountCoder, scorer=CountScorer)


class Linear(Default):
    class Spec(Default.Spec):
        number_members: tuple[ColumnMember, ...] = Default.Spec().number_members[2:]

    name = "linear"


def test_a_new_target_and_recipe_reach_every_command(nearshot, monkeypatch):
    monkeypatch.setitem(TARGETS, "count", COUNTS)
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


def names_of_kinds():
    """Every name that belongs to one kind of target: its record, its parts and its calibration."""
    names = set()
    for kind in TARGETS.values():
        parts = (type(kind.notation), kind.coder, kind.scorer, kind.coder.calibration)
        names |= {part.__name__ for part in parts}
        names |= {name for name, value in vars(getmodule(kind.coder)).items() if value is kind}
    return names | {"LabelNotation", "LabelCoder", "LabelScorer"}


def questions_of_kind(source):
    """The lines that tell kinds of target apart, by a name, a task, or a field of the kind."""
    telling = names_of_kinds() | set(map(repr, TARGETS)) | {"DEFAULT_TASK"}
    fields = ("widget", "estimator", "estimator_params", "selection_rule", "capabilities")
    lines = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            tested = node
        elif isinstance(node, ast.Match):
            tested = node.subject
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in TYPE_TESTS:
            tested = node
        else:
            continue
        words = {ast.unparse(part) for part in ast.walk(tested) if isinstance(part, ast.expr)}
        if isinstance(node, ast.Match):
            words |= {word for case in node.cases for word in ast.unparse(case.pattern).split()}
        reads_field = any(re.search(rf"(kind|notation)\.({'|'.join(fields)})$", w) for w in words)
        probes_part = isinstance(node, ast.Call) and any(
            re.search(r"\b(coder|scorer|notation)$", word) for word in words
        )
        if words & telling or reads_field or probes_part:
            lines.add(node.lineno)
    return lines


@pytest.mark.parametrize(
    "line",
    [
        "isinstance(coder, RatingCoder)",
        "issubclass(options.kind.coder, LabelCoder)",
        "kind == LABEL_SETS",
        "kind.task in ('regression', 'ordinal')",
        "kind.notation.widget == 'several'",
        "hasattr(examples.coder, 'link')",
        "match kind.task:\n    case 'multilabel': pass",
    ],
)
def test_a_question_of_kind_is_recognised(line):
    assert questions_of_kind(line) == {1}


def test_only_targets_and_recipes_ask_what_kind_a_target_is():
    asking = {
        path.parent.name for path in SOURCE.rglob("*.py") if questions_of_kind(path.read_text())
    }
    assert asking == {"targets", "recipes"}


def test_a_kind_of_target_has_no_flag_to_branch_on():
    for kind in TARGETS.values():
        for part in (kind, kind.notation, kind.coder, kind.scorer):
            public = {name: getattr(part, name) for name in dir(part) if not name.startswith("_")}
            assert not [name for name, value in public.items() if isinstance(value, bool)]


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")]
    names = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert [name for name, n in Counter(names).items() if n > 1] == []


def test_a_prediction_imports_no_research_code():
    x, labels, _ = mixed_table(30)
    x.assign(label=labels).to_csv("rows.csv", index=False)
    program = """
import sys
from nearshot.cli.app import run
assert run(["predict", "rows.csv", "rows.csv", "--target", "label", "-o", "out.csv"]) == 0
assert not [name for name in sys.modules if name.startswith("nearshot.research")]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
