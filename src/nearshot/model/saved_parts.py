"""The parts that saved models and learners share, to and from a container's contents."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import polars as pl
import torch
from pydantic import TypeAdapter

from nearshot.calibration.base import Calibration
from nearshot.data.cells import as_text
from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table
from nearshot.encoders.embedder import EncoderIdentity
from nearshot.features.columns import Column
from nearshot.features.featurizer import Featurizer
from nearshot.features.layout import Layout
from nearshot.features.scaling import Scaling
from nearshot.files.container import Contents
from nearshot.learners.catalogue import describe_learner, rebuild_learner
from nearshot.learners.learner import Learner
from nearshot.targets.catalogue import find_target
from nearshot.targets.coder import Coder
from nearshot.targets.notation import array_of

_CELL_TYPES: dict[str, Any] = {
    "text": pl.String,
    "category": pl.Categorical,
    "truth": pl.Boolean,
    "integer": pl.Int64,
    "float32": pl.Float32,
    "float64": pl.Float64,
    "date": pl.Date,
    "moment": pl.Datetime("us"),
}


def put_table(saved: Contents, name: str, table: Table) -> None:
    if table.matrix is not None:
        saved.tensors[name] = torch.tensor(table.matrix)
        return
    columns = [_cells(column) for column in table.frame.get_columns()]
    about = {
        "layout": table.form,
        "decimal_mark": table.decimal_mark,
        "date_order": table.date_order,
    }
    saved.header[name] = about | {"columns": columns}


def get_table(saved: Contents, name: str) -> Table:
    if name in saved.tensors:
        return Table(saved.tensors[name].numpy(), "array")
    table = saved.header[name]
    columns = [
        pl.Series(c["name"], c["cells"]).cast(_CELL_TYPES[c["type"]]) for c in table["columns"]
    ]
    return Table(
        pl.DataFrame(columns),
        table["layout"],
        decimal_mark=table["decimal_mark"],
        date_order=table.get("date_order"),
    )


def put_numbers(saved: Contents, name: str, fields: Mapping[str, Any]) -> None:
    """Numbers, arrays and tensors alike become tensors. None is left out."""
    for key, value in fields.items():
        if value is not None:
            dtype = torch.float64 if isinstance(value, int | float) else None
            saved.tensors[f"{name}/{key}"] = torch.as_tensor(value, dtype=dtype)


def get_numbers(saved: Contents, name: str, device: str = "cpu") -> dict[str, Any]:
    return {k: v.to(device) if v.ndim else v.item() for k, v in saved.tensors_under(name).items()}


def put_core(
    saved: Contents,
    featurizer: Featurizer,
    learner: Learner,
    target: Coder | None,
    calibration: Calibration,
) -> None:
    columns = featurizer.columns
    saved.header["featurizer"] = {
        "columns": None if columns is None else [column.model_dump() for column in columns],
        "layout": asdict(featurizer.layout),
        "encoders": [identity.model_dump() for identity in featurizer.encoders],
    }
    saved.header["classes"] = (target.labels.tolist() or None) if target else None
    put_numbers(saved, "scaling", vars(featurizer.scaling) if featurizer.scaling else {})
    put_numbers(saved, "calibration", vars(calibration))
    saved.add_part("learner", Contents(describe_learner(learner), dict(learner.state_dict())))


def get_core(
    saved: Contents, task: str, device: str = "cpu"
) -> tuple[Featurizer, Any, Coder, Calibration]:
    about, kind = saved.header["featurizer"], find_target(task)
    scaling: dict[str, Any] = {
        name: part.numpy() for name, part in saved.tensors_under("scaling").items()
    }
    featurizer = Featurizer(
        TypeAdapter(tuple[Column, ...] | None).validate_python(about["columns"]),
        Scaling(**scaling) if scaling else None,
        TypeAdapter(Layout).validate_python(about["layout"]),
        tuple(EncoderIdentity(**identity) for identity in about["encoders"]),
    )
    learner = rebuild_learner(saved.header["learner"], saved.tensors_under("learner")).to(device)
    labels = saved.header["classes"] and array_of(saved.header["classes"])
    calibration = kind.coder.calibration(**get_numbers(saved, "calibration"))
    return featurizer, learner, kind.coder.from_saved(labels, calibration), calibration


def _cells(column: pl.Series) -> dict[str, Any]:
    """Any column, as the nearest of the few types that the format has."""
    if column.dtype == pl.Datetime:
        column = column.dt.replace_time_zone(None).dt.cast_time_unit("us")
    elif column.dtype in (pl.Duration, pl.Time):
        column = pl.Series(column.name, read_numbers(Table(column.to_frame()), column.name))
    elif column.dtype.is_numeric() and column.dtype != pl.Float32:
        column = column.cast(pl.Int64 if column.dtype.is_signed_integer() else pl.Float64)
    elif column.dtype == pl.Enum:
        column = column.cast(pl.String).cast(pl.Categorical)
    kind = next((name for name, dtype in _CELL_TYPES.items() if column.dtype == dtype), None)
    if kind is None:
        kind, column = "text", as_text(column)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    cells = column.to_physical() if column.dtype.is_temporal() else column
    return {"name": column.name, "type": kind, "cells": cells.to_list()}
