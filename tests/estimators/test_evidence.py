"""The search for evidence by shortlists finds what a look at every example would."""

from functools import partial

import numpy as np
import pytest
import torch

from nearshot import InContextClassifier, InContextRegressor
from nearshot.learners import landmarks
from nearshot.model.evidence import evidence_columns
from nearshot.model.prediction import Prediction
from nearshot.model.recipes.catalogue import RECIPES
from nearshot.model.recipes.default import Default

from support import assert_equal


def fit(task):
    """Noisy labels on 900 rows, of which some are copies. One class has only two examples."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 3))
    x[:40] = x[40:80]
    signal = x + rng.normal(size=x.shape)
    if task == "regression":
        return InContextRegressor().fit(x, signal.sum(axis=1))._model
    if task == "multilabel":
        y = [[name for name, value in zip("abc", row, strict=True) if value > 0] for row in signal]
        return InContextClassifier().fit(x, y)._model
    y = signal.argmax(axis=1)
    x[-2:] += 9
    y[-2:] = 3
    return InContextClassifier("nearest" if task == "nearest" else "auto").fit(x, y)._model


@torch.no_grad()
def cite_by_sorting(prediction, count):
    """Each row's examples and their weights, by support, agreement, similarity and then order."""
    examples = prediction.model.examples
    _, _, weights = prediction.attribute_to_examples()
    agrees = prediction.coder.examples_agree(examples.y, prediction.decided)
    supports = agrees & (weights * prediction.supporting_sign[:, None] > 0)
    learner = prediction.model.solution.learner
    similarity = learner.bind_similarity(examples.x)(prediction.x, slice(None))
    keys = np.stack([-similarity.numpy().round(11), ~agrees.numpy(), ~supports.numpy()])
    best = np.lexsort(keys)[:, :count]
    return examples.positions.numpy()[best], np.take_along_axis(weights.numpy(), best, axis=1)


@pytest.mark.parametrize("most_exact", [400, 5000])
@pytest.mark.parametrize("task", ["classification", "regression", "multilabel", "nearest"])
def test_the_evidence_is_what_sorting_every_example_gives(task, most_exact, monkeypatch):
    monkeypatch.setitem(RECIPES, "auto", partial(Default, most_exact=most_exact))
    monkeypatch.setattr(landmarks, "_ROWS_PER_STRIP", 128)
    model = fit(task)
    near_each = model.examples.x[model.examples.positions.argsort()] + 0.05
    for x, count in [(near_each[-100:], 3), (near_each[:1], 3), (near_each[::3], 4)]:
        prediction = Prediction(model, x)
        columns = {column.name: column for column in evidence_columns(prediction, count)}
        rows, weights = (
            np.column_stack([columns[f"evidence_{rank + 1}_{part}"] for rank in range(count)])
            for part in ("row", "weight")
        )
        expected_rows, expected_weights = cite_by_sorting(prediction, count)
        first_row = model.example_display["row"][0]
        assert np.array_equal(np.sort(rows) - first_row, np.sort(expected_rows))
        assert_equal(np.sort(weights), np.sort(expected_weights), 1e-8)
