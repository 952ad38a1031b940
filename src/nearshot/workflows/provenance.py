"""How an example is shown to a person: its row, its label as typed, and its text or path."""

import polars as pl

from nearshot.data.table import Table
from nearshot.features.featurizer import Featurizer
from nearshot.model.model import Provenance
from nearshot.workflows.datasets import Labelled
from nearshot.workflows.targets import typed_like


def provenance(examples: Labelled) -> Provenance:
    """Rows count from 1, below the header."""
    cells, labels = examples.data.cells.frame, pl.Series(examples.y)
    if examples.task == "classification":
        labels = typed_like(examples.y.tolist(), cells[examples.target])
    shown = {"row": pl.Series(examples.rows + 1), "label": labels}
    if examples.data.features.form == "images":
        shown["path"] = cells["path"][examples.rows]
    return Provenance(examples.target, pl.DataFrame(shown))


def with_texts(shown: pl.DataFrame, featurizer: Featurizer, rows: Table) -> pl.DataFrame:
    names = [column.name for column in featurizer.columns or () if column.kind == "text"]
    if not names:
        return shown
    texts = [rows.frame[rows.require(name)] for name in names]
    return shown.with_columns(text=pl.concat_str(texts, separator=" | ", ignore_nulls=True))
