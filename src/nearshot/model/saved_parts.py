"""Writing and reading the parts that the files of models and of pretrained learners share.

Each `put_` function stores a part in a container's `Contents`, and the matching `get_` function
rebuilds it. docs/reference/format.md describes the files.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypeVar

import polars as pl
import torch
from numpy.typing import NDArray
from pydantic import TypeAdapter
from torch import Tensor

from nearshot.calibration.base import Calibration
from nearshot.data.cells import as_text
from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table
from nearshot.encoders.embedder import EncoderIdentity
from nearshot.features.columns import Column
from nearshot.features.featurizer import Featurizer
from nearshot.features.guess_levels import GuessLevels
from nearshot.features.layout import Layout
from nearshot.features.scaling import Scaling
from nearshot.features.word_bags import WordWeights
from nearshot.files.container import Contents
from nearshot.learners.catalogue import describe_learner, rebuild_learner
from nearshot.learners.learner import Learner
from nearshot.learners.scaled import MODEL_LEARNERS
from nearshot.targets.catalogue import find_target
from nearshot.targets.coder import Coder
from nearshot.targets.notation import array_of

_CELL_TYPES: dict[str, pl.DataType | type[pl.DataType]] = {
    "text": pl.String,
    "category": pl.Categorical,
    "truth": pl.Boolean,
    "integer": pl.Int64,
    "float32": pl.Float32,
    "float64": pl.Float64,
    "date": pl.Date,
    "moment": pl.Datetime("us"),
}
"""The types that a saved column can have, by their names in the file."""

_LearnerType = TypeVar("_LearnerType", bound=Learner)


def put_table(saved: Contents, name: str, table: Table) -> None:
    """Store a table under `name` in a file's contents, `saved`.

    A numeric matrix becomes a tensor. Any other table becomes a list of columns in the JSON header.
    """
    if table.guesses is not None:
        saved.header[f"{name}_guesses"] = _column_to_json(table.guesses)
    if table.matrix is not None:
        saved.tensors[name] = torch.tensor(table.matrix)
        return
    saved.header[name] = {
        "layout": table.form,
        "decimal_mark": table.decimal_mark,
        "date_order": table.date_order,
        "columns": [_column_to_json(column) for column in table.frame.get_columns()],
    }


def get_table(saved: Contents, name: str) -> Table:
    """Read back the table that is stored under `name` in a file's contents, `saved`."""
    saved_guesses = saved.header.get(f"{name}_guesses")
    guesses = _column_from_json(saved_guesses) if saved_guesses else None
    if name in saved.tensors:
        return Table(saved.tensors[name].numpy(), "array", guesses=guesses)
    entry = saved.header[name]
    return Table(
        pl.DataFrame([_column_from_json(column) for column in entry["columns"]]),
        entry["layout"],
        decimal_mark=entry["decimal_mark"],
        date_order=entry.get("date_order"),
        guesses=guesses,
    )


def put_numbers(
    saved: Contents, name: str, values: Mapping[str, Tensor | NDArray[Any] | float | None]
) -> None:
    """Store each of `values` as a tensor named "`name`/key", leaving out any that is None.

    A Python number is stored in float64. Arrays and tensors keep their own type.
    """
    for key, value in values.items():
        if value is not None:
            dtype = torch.float64 if isinstance(value, int | float) else None
            saved.tensors[f"{name}/{key}"] = torch.as_tensor(value, dtype=dtype)


def get_numbers(saved: Contents, name: str, device: str = "cpu") -> dict[str, Any]:
    """Return, by key, each tensor named "`name`/key" in a file's contents, `saved`.

    A tensor with no axes becomes a Python scalar, and the others are moved to `device`.
    """
    return {
        key: tensor.to(device) if tensor.ndim else tensor.item()
        for key, tensor in saved.tensors_under(name).items()
    }


def put_predictor(
    saved: Contents,
    featurizer: Featurizer,
    learner: Learner,
    coder: Coder | None,
    calibration: Calibration,
) -> None:
    """Store the four parts that lead from a row to a prediction, but none of the examples.

    The coder maps labels to tensors and back, and only its classes are stored. Any transform of a
    numeric target, such as a logarithm, is saved as part of the calibration.
    """
    put_featurizer(saved, featurizer)
    classes = coder.labels.tolist() if coder else []
    saved.header["classes"] = classes or None
    put_numbers(saved, "calibration", vars(calibration))
    put_learner(saved, learner)


def get_predictor(
    saved: Contents, task: str, learner_type: type[_LearnerType], device: str = "cpu"
) -> tuple[Featurizer, _LearnerType, Coder, Calibration]:
    """Return the featurizer, learner, coder and calibration that `put_predictor` stored.

    `task` names the kind of target. The learner is moved to `device`, and must be a `learner_type`.
    """
    kind = find_target(task)
    featurizer = get_featurizer(saved)
    learner = get_learner(saved).to(device)
    assert isinstance(learner, learner_type)  # `open_container` reports a failure as damage.
    classes = saved.header["classes"]
    labels = array_of(classes) if classes else None
    calibration = kind.coder.calibration(**get_numbers(saved, "calibration"))
    return featurizer, learner, kind.coder.from_saved(labels, calibration), calibration


def put_learner(saved: Contents, learner: Learner) -> None:
    """Store a learner's name, settings and weights in a file's contents, `saved`."""
    description = describe_learner(learner, MODEL_LEARNERS)
    saved.add_part("learner", Contents(description, dict(learner.state_dict())))


def get_learner(saved: Contents) -> Learner:
    """Return the learner that `put_learner` stored, on the CPU and with gradients off."""
    return rebuild_learner(saved.header["learner"], saved.tensors_under("learner"), MODEL_LEARNERS)


def put_featurizer(saved: Contents, featurizer: Featurizer) -> None:
    """Store a featurizer: its scaling and words as tensors, and all the rest in the header."""
    columns = featurizer.columns
    saved.header["featurizer"] = {
        "columns": None if columns is None else [column.model_dump() for column in columns],
        "layout": asdict(featurizer.layout),
        "encoders": [identity.model_dump() for identity in featurizer.encoders],
        "guesses": featurizer.guesses.model_dump() if featurizer.guesses else None,
    }
    if featurizer.words:
        put_numbers(saved, "words", vars(featurizer.words))
    if featurizer.scaling:
        put_numbers(saved, "scaling", vars(featurizer.scaling))


def get_featurizer(saved: Contents) -> Featurizer:
    """Return the featurizer that `put_featurizer` stored, validating its columns and layout."""
    entry = saved.header["featurizer"]
    scaling_arrays: dict[str, Any] = {
        name: tensor.numpy() for name, tensor in saved.tensors_under("scaling").items()
    }
    return Featurizer(
        columns=TypeAdapter(tuple[Column, ...] | None).validate_python(entry["columns"]),
        scaling=Scaling(**scaling_arrays) if scaling_arrays else None,
        layout=TypeAdapter(Layout).validate_python(entry["layout"]),
        encoders=tuple(EncoderIdentity(**identity) for identity in entry["encoders"]),
        words=_get_word_weights(saved),
        guesses=GuessLevels(**entry["guesses"]) if entry.get("guesses") else None,
    )


def _get_word_weights(saved: Contents) -> WordWeights | None:
    """Return the saved weights of words, or None if the featurizer reads no words."""
    numbers = get_numbers(saved, "words")
    if not numbers:
        return None
    return WordWeights(numbers["ids"].numpy(), numbers["weights"].numpy(), int(numbers["n_slots"]))


def _column_to_json(column: pl.Series) -> dict[str, Any]:
    """Return a column's name, type and cells for JSON, in the nearest type that the format has.

    The keys are "name", "type" and "cells". A column with no near type becomes text. NaN becomes
    null, and dates become whole numbers.
    """
    column = _cast_to_saved_type(column)
    type_name = next((name for name, dtype in _CELL_TYPES.items() if column.dtype == dtype), None)
    if type_name is None:
        type_name = "text"
        column = as_text(column)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    cells = column.to_physical() if column.dtype.is_temporal() else column
    return {"name": column.name, "type": type_name, "cells": cells.to_list()}


def _column_from_json(entry: dict[str, Any]) -> pl.Series:
    """Rebuild the column that `_column_to_json` returned `entry` for."""
    return pl.Series(entry["name"], entry["cells"]).cast(_CELL_TYPES[entry["type"]])


def _cast_to_saved_type(column: pl.Series) -> pl.Series:
    """Cast a column of times, numbers or an enum to a type that a saved file can hold.

    For example, a datetime loses its time zone, and an enum becomes a categorical. Any other column
    is returned as it is.
    """
    if column.dtype == pl.Datetime:
        return column.dt.replace_time_zone(None).dt.cast_time_unit("us")
    if column.dtype in (pl.Duration, pl.Time):
        return pl.Series(column.name, read_numbers(Table(column.to_frame()), column.name))
    if column.dtype.is_numeric() and column.dtype != pl.Float32:
        return column.cast(pl.Int64 if column.dtype.is_signed_integer() else pl.Float64)
    if column.dtype == pl.Enum:
        return column.cast(pl.String).cast(pl.Categorical)
    return column
