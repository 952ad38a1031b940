"""What a fit starts from, kept so that it can be done again with more or fewer examples."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.matching import stack_tables
from nearshot.data.table import Table
from nearshot.encoders.embedder import VectorsByEncoder
from nearshot.features.featurizer import Featurizer
from nearshot.targets.kind import TargetKind
from nearshot.wording import quote


class Provenance(NamedTuple):
    """Where examples came from, if from a file."""

    column: str
    shown: pl.DataFrame
    """Each one's row, its label in the file's own type, and its path if it is an image."""


@dataclass(frozen=True)
class TrainingSet:
    table: Table
    y: NDArray[Any]
    unlabelled: Table | None = None
    vectors: VectorsByEncoder | None = None
    """Embeddings that are known already."""
    provenance: Provenance | None = None
    others: Table | None = None
    """More rows, to show the columns and the language where examples are too few. Never kept."""
    at_random: NDArray[np.bool_] | None = None
    """Which examples are a random sample of the rows. None is all of them."""
    marks_only_corrections: bool = False
    """Whether `at_random` leaves out corrections alone, from what was all a random sample."""

    @property
    def name(self) -> str:
        """What messages call the target."""
        return self.table.message_prefix + quote(self.provenance.column) if self.provenance else "y"

    def detached(self) -> "TrainingSet":
        unlabelled = None if self.unlabelled is None else self.unlabelled.detached_copy()
        return replace(self, table=self.table.detached_copy(), unlabelled=unlabelled, others=None)

    @property
    def sample(self) -> NDArray[np.bool_]:
        return np.ones(len(self.y), dtype=bool) if self.at_random is None else self.at_random

    @property
    def takes_more_as_random(self) -> bool:
        """Return whether new examples count as a random sample, where nobody says."""
        return self.at_random is None or self.marks_only_corrections

    def take(self, rows: NDArray[np.int64]) -> "TrainingSet":
        at_random = None if self.at_random is None else self.at_random[rows]
        table, y = self.table.take(rows), self.y[rows]
        return replace(self, table=table, y=y, provenance=None, at_random=at_random)

    def with_rows_added(
        self, table: Table, y: NDArray[Any], kind: TargetKind, drawn: Any = False
    ) -> "TrainingSet":
        """`table` is matched already. Where some rows are marked as random, `drawn` marks these."""
        at_random = None
        if self.at_random is not None:
            at_random = np.append(self.at_random, np.full(len(y), drawn))
        table, y = stack_tables(self.table, table), kind.notation.concatenate(self.y, y)
        return replace(self, table=table, y=y, provenance=None, at_random=at_random)

    def shown(self, featurizer: Featurizer, kind: TargetKind) -> pl.DataFrame:
        """Each example for a person to read: its row from 1, its label, and its text or path."""
        numbered = {
            "row": np.arange(len(self.y)) + 1,
            "label": kind.notation.to_column(self.y, pl.Series()),
        }
        shown = self.provenance.shown if self.provenance else pl.DataFrame(numbered)
        names = [column.name for column in featurizer.columns or () if column.kind == "text"]
        if texts := [self.table.frame[self.table.require_column(name)] for name in names]:
            return shown.with_columns(text=pl.concat_str(texts, separator=" | ", ignore_nulls=True))
        return shown
