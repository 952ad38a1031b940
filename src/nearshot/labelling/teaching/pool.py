"""Rows that may be labelled: how they are read, their features, and a model's view of them."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.data.blanks import blank_rows
from nearshot.data.cells import as_text, format_cells
from nearshot.data.table import Table
from nearshot.encoders.embedder import EncoderIdentity, VectorsByEncoder
from nearshot.encoders.text_checks import report_unreadable_texts
from nearshot.features.columns import EncodedColumn
from nearshot.features.featurizer import Featurizer, choose_table_encoders, collect_cell_texts
from nearshot.features.schema import infer_columns
from nearshot.labelling.row_keys import (
    RowIndices,
    find_first_copies,
    hash_rows,
    shuffle_distinct_rows,
)
from nearshot.labelling.teaching.embedding_store import EmbeddingStore
from nearshot.model.model import Model
from nearshot.model.options import Options
from nearshot.model.prediction import Prediction, predict_rows
from nearshot.notices import Notice, collect_notices, notify
from nearshot.targets.kind import TargetKind
from nearshot.wording import Option

_MAX_SAMPLE_ROWS = 2000
"""The most rows that are sampled to choose the encoders and to scale the other columns."""
_ORDER_SALT = 1
"""An offset to the seed, so that the order of the rows differs from other draws by key."""


class RowsWithoutText(Notice):
    """Some rows have no text, but are not blank because they have other cells."""

    source: str
    rows: int
    columns: list[str]
    option: Option
    says = (
        "{source:prefix}no text in {rows:#row}, but such a row counts since it has "
        "{columns:list}. If only the text is to be labelled, leave the rest out with {option}."
    )


class PoolFeatures(NamedTuple):
    """The features of some rows, which depend on the pool and not on any labels."""

    plain: Tensor
    """The scaled features of the columns that need no encoder, with shape (rows, features)."""
    embeddings: list[tuple[str, Tensor]]
    """Each block of embeddings, as its name and a tensor of shape (rows, width)."""


class Pool:
    """The rows of a table that may be labelled, to be read as `options` say.

    It finds the identical and the blank rows of `table`, and caches their embeddings. The columns'
    kinds and scales come from the unlabelled rows too, since a few examples may mislead. Call
    `prepare_features` before anything that needs features.
    """

    encoders: Sequence[EncoderIdentity]
    """The encoders of the pool's texts and images. `prepare_features` chooses them."""
    _plain_featurizer: Featurizer | None
    """The featurizer of any columns that need no encoder. `prepare_features` fits it."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table = table
        self.keys = hash_rows(table)
        """A hash of each row, which its copies share."""
        self.first_copy = find_first_copies(self.keys)
        """For each row, the position of the first row that equals it, which may be its own."""
        self.columns = infer_columns(
            table, options.column_overrides, encode_text="none" not in options.encoder
        )
        """How each column is read, or None if the table is a matrix that is used as it is."""
        columns = self.columns or ()
        self.is_blank = blank_rows(table, (column.name for column in columns))
        """Whether each row has nothing in any column that the model uses."""
        self._encoded_columns = [column for column in columns if isinstance(column, EncodedColumn)]
        self.options = options
        self._embeddings = EmbeddingStore(options)
        self._options_lock = threading.Lock()
        self._report_rows_without_text()

    def __len__(self) -> int:
        """Return the number of rows, counting copies and blank rows."""
        return len(self.table)

    def random_order(self) -> RowIndices:
        """Return the positions of the distinct rows that are not blank, in a seeded random order.

        Of identical rows, only the first is included.
        """
        order = shuffle_distinct_rows(self.keys, _ORDER_SALT + self.options.seed)
        return order[~self.is_blank[order]]

    def prepare_features(self, encoders: Sequence[EncoderIdentity] = ()) -> None:
        """Choose the encoders, unless `encoders` are given, and fit the other columns' scaling.

        Encoders embed texts and images, and may have to be downloaded. This also fixes the columns'
        types in `self.options`, so that a model of a few labelled rows reads them as all the rows
        are read.
        """
        options = self.options
        sample = self.table.take(self.random_order()[:_MAX_SAMPLE_ROWS])
        names = tuple("auto" if name == "thorough" else name for name in options.encoder)
        self.encoders = encoders or choose_table_encoders(
            sample, self.columns, names, (), options.device
        )
        inferred_encoders = self.encoders if options.encoder == ("auto",) else ()
        with self._options_lock:
            fixed_options = self.options.with_settled_columns(self.columns, inferred_encoders)
            self.options = replace(fixed_options, only_settled=True)

        self._plain_featurizer = None
        plain_columns = {
            column.name: column
            for column in self.columns or ()
            if column not in self._encoded_columns
        }
        if plain_columns or not self.columns:
            overrides = replace(self.options.column_overrides, settled=plain_columns)
            with collect_notices():
                self._plain_featurizer, _ = Featurizer.fit(
                    sample, options.encoder, overrides, fixed_options.make_embedder()
                )

    def set_kind(self, kind: TargetKind) -> None:
        """Change the kind of target, even while another thread is in `prepare_features`."""
        with self._options_lock:
            self.options = replace(self.options, kind=kind)

    @property
    def has_only_embeddings(self) -> bool:
        """Return whether all the features are embeddings, from encoders or from the table."""
        return self._plain_featurizer is None or self._plain_featurizer.scaling is None

    def check_texts(self) -> None:
        """Warn the user of any texts in the rows that the chosen text encoders cannot read well."""
        embedder = self.options.make_embedder()
        text_encoders = [
            (embedder.load_encoder(identity), identity.reading)
            for identity in self.encoders
            if identity.kind == "text"
        ]
        if not text_encoders:
            return
        for column in self._encoded_columns:
            texts = collect_cell_texts(self.table, [column])
            if texts:
                place = f"{self.table.message_prefix}column {column.name!r}"
                report_unreadable_texts(text_encoders, texts, place)

    def text_lengths(self) -> NDArray[np.int64]:
        """Return the number of characters that the encoders have to read in each row."""
        total = np.zeros(len(self), np.int64)
        for column in self._encoded_columns:
            lengths = as_text(self.table.columns[column.name]).str.len_chars()
            total = total + lengths.fill_null(0).to_numpy()
        return total

    def add_embeddings(self, embeddings: VectorsByEncoder) -> None:
        """Keep embeddings that were computed elsewhere, so that they are not computed again."""
        for encoder_key, vectors in embeddings.items():
            self._embeddings.add(encoder_key, vectors)

    def embed(self, table: Table) -> VectorsByEncoder:
        """Return the embeddings of a table's texts and images by the pool's encoders.

        The result maps each encoder's key to its vectors, by text or image digest. Any that are new
        are encoded, and kept for later.
        """
        return self._embeddings.embed(table, self._encoded_columns, self.encoders)

    def attach_embeddings(self, model: Model, table: Table) -> Model:
        """Return the model with the embeddings of a table's rows, so it need not encode them."""
        featurizer = model.featurizer
        if not featurizer.encoders:
            return model
        known = model.training_set.vectors or {}
        added = self._embeddings.embed(table, featurizer.columns, featurizer.encoders)
        vectors = {key: known.get(key, {}) | added[key] for key in added}
        return replace(model, training_set=replace(model.training_set, vectors=vectors))

    def predict(self, model: Model, rows: RowIndices | Table) -> Prediction:
        """Return a model's prediction for some positions in the pool, or for a table like it.

        The rows' embeddings come from the pool's store, so no row is encoded twice.
        """
        table = rows if isinstance(rows, Table) else self.table.take(rows)
        featurizer = model.featurizer
        vectors = self._embeddings.embed(table, featurizer.columns, featurizer.encoders)
        return predict_rows(model, table, vectors)

    def compute_features(self, table: Table) -> PoolFeatures:
        """Return the features of a table that has the same columns as the rows to be labelled.

        The result's `plain` holds the scaled columns that need no encoder, with shape (rows,
        features). Its `embeddings` lists a name and a (rows, width) tensor for each block of
        embeddings. Numbers that are themselves embeddings form such a block.
        """
        embedder = self.options.make_embedder(self.embed(table))
        if self._plain_featurizer is None:
            plain = torch.zeros(len(table), 0)
        else:
            plain = self._plain_featurizer.transform(table, embedder)
        plain = plain.float().cpu()
        if self._plain_featurizer is not None and self.has_only_embeddings:
            # The table's own numbers are embeddings.
            return PoolFeatures(plain[:, :0], [("embedding", plain)])
        blocks = []
        for column in self._encoded_columns:
            contents = format_cells(table.columns[table.require_column(column.name)])
            for name, vectors in embedder.embed(self.encoders, contents, table.images):
                blocks.append((name, torch.from_numpy(vectors)))
        return PoolFeatures(plain, blocks)

    def _report_rows_without_text(self) -> None:
        """Warn the user of rows whose text columns are all empty, but whose other cells are not.

        Such rows do not count as blank, so they are still offered for labelling.
        """
        text_names = [column.name for column in self._encoded_columns]
        other_names = [
            column.name for column in self.columns or () if column.name not in text_names
        ]
        if not (text_names and other_names):
            return
        n_rows = int((blank_rows(self.table, text_names) & ~self.is_blank).sum())
        if n_rows:
            option = Option("ignore", tuple(other_names), "X.drop")
            notify(RowsWithoutText(self.table.source, n_rows, other_names, option))
