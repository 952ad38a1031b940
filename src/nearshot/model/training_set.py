"""What a fit starts from. A model keeps it, so that it can be fitted again with other examples."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.matching import stack_tables
from nearshot.data.table import Table
from nearshot.encoders.embedder import VectorsByEncoder
from nearshot.features.featurizer import Featurizer
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array
from nearshot.wording import quote


class Provenance(NamedTuple):
    """Where examples that were read from a file came from."""

    target_column: str
    """The name of the file's target column."""
    display_frame: pl.DataFrame
    """Each example's row number, its label in the file's own type, and its path if an image."""


@dataclass(frozen=True)
class TrainingSet:
    """The examples' rows and labels as they were given, with anything else that a fit can use."""

    table: Table
    """The examples' cells, without the target."""
    y: Array
    """The examples' labels or numbers."""
    unlabelled: Table | None = None
    """Rows without labels, from which some recipes can learn."""
    vectors: VectorsByEncoder | None = None
    """Embeddings that are known already, and so need not be computed again."""
    provenance: Provenance | None = None
    other_rows: Table | None = None
    """More rows, which show the columns' kinds and the language where the examples are too few.

    A model does not keep them.
    """
    at_random: NDArray[np.bool_] | None = None
    """Whether each example belongs to a random sample of the rows. None means that all do."""
    marks_only_corrections: bool = False
    """Whether the examples were all a random sample, but for corrections that `at_random` omits."""

    @property
    def target_name(self) -> str:
        """Return what messages call the target: its file and column if known, and otherwise "y"."""
        if not self.provenance:
            return "y"
        return self.table.message_prefix + quote(self.provenance.target_column)

    @property
    def random_sample_mask(self) -> NDArray[np.bool_]:
        """Return a mask of the examples that were drawn at random, and not picked on purpose."""
        return np.ones(len(self.y), dtype=bool) if self.at_random is None else self.at_random

    @property
    def counts_additions_as_random(self) -> bool:
        """Return whether examples added later are assumed to be a random sample of the rows.

        They are if all the examples so far were drawn at random, apart from corrected labels. This
        is the default for a caller that does not say how it chose them.
        """
        return self.at_random is None or self.marks_only_corrections

    def detached_copy(self, vectors: VectorsByEncoder) -> "TrainingSet":
        """Return a copy for a model to keep, whose tables the caller's later changes cannot alter.

        It holds `vectors` as its known embeddings, and drops `other_rows`, the extra rows that only
        helped to infer the columns' kinds.
        """
        unlabelled = None if self.unlabelled is None else self.unlabelled.detached_copy()
        table = self.table.detached_copy()
        return replace(self, table=table, unlabelled=unlabelled, vectors=vectors, other_rows=None)

    def take(self, rows: NDArray[np.int64]) -> "TrainingSet":
        """Return a training set of the examples at the positions `rows`.

        It drops `provenance`, the record of where in a file the examples came from.
        """
        at_random = None if self.at_random is None else self.at_random[rows]
        return replace(
            self, table=self.table.take(rows), y=self.y[rows], provenance=None, at_random=at_random
        )

    def with_rows_added(
        self, table: Table, y: Array, kind: TargetKind, at_random: NDArray[np.bool_] | bool = False
    ) -> "TrainingSet":
        """Return this training set followed by the rows of `table`, whose labels are `y`.

        The columns of `table` must match the examples' already, and `kind` says how to join the
        labels. `at_random` says whether the new rows were drawn at random, for all or for each. It
        is ignored if this set does not record that, since every example then counts as random. The
        result drops `provenance`, the record of where in a file the examples came from.
        """
        all_at_random = None
        if self.at_random is not None:
            all_at_random = np.append(self.at_random, np.full(len(y), at_random))
        return replace(
            self,
            table=stack_tables(self.table, table),
            y=kind.notation.concatenate(self.y, y),
            provenance=None,
            at_random=all_at_random,
        )

    def to_display_frame(self, featurizer: Featurizer, kind: TargetKind) -> pl.DataFrame:
        """Return each example's row number from 1, its label, and its text or path, for display.

        The columns are "row", "label" as `kind` writes it, "path" for images from files, and "text"
        if `featurizer` reads any columns as text, which joins what it reads of them.
        """
        if self.provenance:
            frame = self.provenance.display_frame
        else:
            labels = kind.notation.to_column(self.y, pl.Series())
            frame = pl.DataFrame({"row": np.arange(len(self.y)) + 1, "label": labels})
        table = featurizer.clean_texts(self.table)
        texts = [
            table.frame[table.require_column(column.name)]
            for column in featurizer.columns or ()
            if column.kind == "text"
        ]
        if not texts:
            return frame
        return frame.with_columns(text=pl.concat_str(texts, separator=" | ", ignore_nulls=True))
