"""The pieces of models and learners, to and from JSON and tensors.

docs/format.md describes them.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from pydantic import TypeAdapter
from torch import Tensor

from nearshot.core.calibration import ConformalIntervals, TemperatureScaling
from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table, as_text
from nearshot.encoders.embedder import EncoderIdentity
from nearshot.features.columns import Column
from nearshot.features.featurizer import Featurizer, Layout
from nearshot.features.scaling import Scaling
from nearshot.files.container import Contents, prefixed
from nearshot.learners.catalogue import describe, rebuild
from nearshot.learners.learner import Learner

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


@dataclass
class Parts:
    header: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def contents(self, kind: str) -> Contents:
        return Contents(kind, self.header, self.tensors)

    def under(self, prefix: str) -> dict[str, Tensor]:
        return Contents("", self.header, self.tensors).under(prefix)

    def put(self, name: str, parts: "Parts") -> None:
        self.header[name] = parts.header
        self.tensors |= prefixed(name, parts.tensors)

    def get(self, name: str) -> "Parts":
        return Parts(self.header[name], self.under(name))

    def put_rows(self, name: str, rows: Table) -> None:
        if rows.matrix is not None:
            self.tensors[name] = torch.tensor(rows.matrix)
            return
        self.header[name] = {
            "layout": rows.form,
            "decimal_mark": rows.decimal_mark,
            "columns": [_cells(column) for column in rows.frame.get_columns()],
        }

    def rows(self, name: str) -> Table:
        if name in self.tensors:
            return Table(self.tensors[name].numpy(), "array")
        saved = self.header[name]
        columns = [
            pl.Series(c["name"], c["cells"]).cast(_CELL_TYPES[c["type"]]) for c in saved["columns"]
        ]
        return Table(pl.DataFrame(columns), saved["layout"], decimal_mark=saved["decimal_mark"])

    def put_labels(self, name: str, labels: NDArray[Any] | None) -> None:
        self.header[name] = None if labels is None else labels.tolist()

    def labels(self, name: str) -> NDArray[Any] | None:
        if (labels := self.header[name]) is None:
            return None
        return np.array(labels, dtype=object if isinstance(labels[0], str) else None)

    def put_featurizer(self, featurizer: Featurizer) -> None:
        columns, encoder = featurizer.columns, featurizer.encoder
        self.header["featurizer"] = {
            "columns": None if columns is None else [column.model_dump() for column in columns],
            "layout": asdict(featurizer.layout),
            "encoder": encoder and encoder.model_dump(),
        }
        if featurizer.scaling:
            arrays = {
                name: torch.tensor(array) for name, array in asdict(featurizer.scaling).items()
            }
            self.tensors |= prefixed("scaling", arrays)

    def featurizer(self) -> Featurizer:
        saved = self.header["featurizer"]
        scaling = {name: tensor.numpy() for name, tensor in self.under("scaling").items()}
        return Featurizer(
            TypeAdapter(tuple[Column, ...] | None).validate_python(saved["columns"]),
            Scaling(**scaling) if scaling else None,
            TypeAdapter(Layout).validate_python(saved["layout"]),
            saved["encoder"] and EncoderIdentity(**saved["encoder"]),
        )

    def put_learner(self, learner: Learner) -> None:
        self.put("learner", Parts(describe(learner), dict(learner.state_dict())))

    def learner(self) -> Learner:
        saved = self.get("learner")
        return rebuild(saved.header, saved.tensors)

    def put_calibration(self, calibration: TemperatureScaling | ConformalIntervals) -> None:
        fields = {
            name: torch.as_tensor(value, dtype=torch.float64)
            for name, value in vars(calibration).items()
        }
        self.tensors |= prefixed("calibration", fields)

    def calibration(self) -> TemperatureScaling | ConformalIntervals:
        saved = self.under("calibration")
        if "temperature" in saved:
            return TemperatureScaling(
                saved["temperature"].item(), saved["usual"], saved["bias"], bool(saved["softens"])
            )
        typical_distance = saved.pop("typical_distance").item()
        return ConformalIntervals(**saved, typical_distance=typical_distance)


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
