"""A model's answers, as the columns that `predict` adds."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from torch import Tensor

from nearshot.cli.datasets import Labelled, Model
from nearshot.cli.targets import typed_like
from nearshot.encoders.columns import EncodedColumn
from nearshot.estimators.base import to_numpy
from nearshot.estimators.classifier import InContextClassifier
from nearshot.files.table import Table

_ROWS_PER_EXPLANATION = 512


def example_columns(examples: Labelled, model: Model) -> pl.DataFrame:
    """How each example is shown when it is evidence. Rows count from 1, below the header."""
    cells = examples.data.cells.frame[examples.rows]
    labels = pl.Series(examples.y)
    if examples.task == "classification":
        labels = typed_like(examples.y.tolist(), cells[examples.target])
    shown = {"row": pl.Series(examples.rows + 1), "label": labels}
    encoded = [c for c in model._fitted.featurizer.columns or () if isinstance(c, EncodedColumn)]
    if encoded and encoded[0].kind == "image":
        shown["path"] = cells["path"]
    elif encoded:
        texts = pl.concat_str(
            [pl.col(f"t{i}") for i in range(len(encoded))], separator=" | ", ignore_nulls=True
        )
        parts = {f"t{i}": cells[column.name] for i, column in enumerate(encoded)}
        shown["text"] = pl.DataFrame(parts).select(texts).to_series()
    return pl.DataFrame(shown)


def answer(
    model: Model,
    queries: Table,
    shown: pl.DataFrame,
    *,
    probabilities: bool,
    explain: int,
    level: float,
) -> pl.DataFrame:
    fitted = model._fitted
    x = model._encode(queries)
    output, distances = fitted.output(x), fitted.distances(x)
    familiarity = to_numpy(fitted.familiarity(distances))
    columns: dict[str, Any]
    if isinstance(model, InContextClassifier):
        winners = to_numpy(model._winners(output))
        chances = to_numpy(model._logits(output).softmax(dim=-1))
        first_examples = np.unique(model._y, return_index=True)[1]
        columns = {
            "prediction": shown["label"][first_examples[winners]],
            "confidence": chances[np.arange(len(x)), winners],
            "familiarity": familiarity,
        }
        if probabilities:
            columns |= {f"p:{label}": chances[:, i] for i, label in enumerate(model.classes_)}
    else:
        lower, upper = model._interval(output, distances, level).T
        prediction = to_numpy(output[:, 0])
        columns = {
            "prediction": prediction,
            "lower": lower,
            "upper": upper,
            "familiarity": familiarity,
        }
    if fitted.is_nearest:
        columns["certified"] = to_numpy(fitted.certify(x))
    if explain:
        columns |= _evidence(model, x, shown, min(explain, len(shown)))
    return pl.DataFrame(columns)


def _evidence(model: Model, x: Tensor, shown: pl.DataFrame, most: int) -> dict[str, Any]:
    strips = [_strongest(model, strip, most) for strip in x.split(_ROWS_PER_EXPLANATION)]
    examples, weights = (np.concatenate(parts) for parts in zip(*strips, strict=True))
    columns: dict[str, Any] = {}
    for rank in range(most):
        found = shown[examples[:, rank]].insert_column(2, pl.Series("weight", weights[:, rank]))
        columns |= {f"evidence_{rank + 1}_{part.name}": part for part in found.get_columns()}
    return columns


def _strongest(model: Model, x: Tensor, most: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """For a class, the examples that spoke most for it. For a number, those that moved it most."""
    contributions = model._explain(x).contributions
    strength = contributions if isinstance(model, InContextClassifier) else np.abs(contributions)
    by_content = to_numpy(model._fitted.examples.rows)
    examples = by_content[np.argsort(-strength[:, by_content], axis=1, kind="stable")[:, :most]]
    return examples, np.take_along_axis(contributions, examples, axis=1)
