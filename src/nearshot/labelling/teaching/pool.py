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
from nearshot.data.matching import select_columns
from nearshot.data.readable_columns import with_readable_text
from nearshot.data.table import Table
from nearshot.encoders.embedder import EncoderIdentity, VectorsByEncoder
from nearshot.encoders.encoder import Vector
from nearshot.encoders.presets import prefer_siglip
from nearshot.encoders.text_checks import report_unreadable_texts
from nearshot.features.columns import Column, EncodedColumn, select_encoded
from nearshot.features.featurizer import Featurizer, choose_table_encoders, collect_cell_texts
from nearshot.features.schema import find_requested_columns, infer_columns
from nearshot.features.text_columns import find_prose_columns
from nearshot.labelling.row_keys import (
    RowIndices,
    RowKeys,
    find_first_copies,
    hash_rows,
    shuffle_distinct_rows,
)
from nearshot.labelling.teaching.embedding_store import EmbeddingStore
from nearshot.model.model import Model
from nearshot.model.options import Options
from nearshot.model.prediction import Prediction, predict_rows
from nearshot.model.recipes.default import Default
from nearshot.model.recipes.searching import make_search_recipe
from nearshot.notices import (
    Notice,
    collect_notices,
    hold_column_notices,
    notify,
    notify_except_about,
)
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
        with hold_column_notices() as notices:
            self.columns = infer_columns(
                table, options.column_overrides, encode_text="none" not in options.encoder
            )
            """How each column is read, or None if the table is a matrix that is used as it is."""
        columns = self.columns or ()
        self.main_columns = _select_main_columns(table, columns, options)
        """The columns that count before any label does: the prose, if there is some, or all."""
        side_names = {column.name for column in columns if column not in self.main_columns}
        notify_except_about(notices, side_names)
        self._readable_table = self.clean_texts(table)
        self.keys = hash_rows(self._readable_table)
        """A hash of each row, which its copies share."""
        self._keys_with_guesses = self.keys
        if table.guesses is not None:  # The difference of two hashes is a hash of both.
            self._keys_with_guesses = self.keys - hash_rows(Table(table.guesses.to_frame()))
        self.first_copy = find_first_copies(self._keys_with_guesses)
        """For each row, the position of the first that equals it and has the same guess, if any."""
        self.sought: str | None = None
        """The class that the rows are being searched for, if they are."""
        self.is_blank = blank_rows(self._readable_table, (column.name for column in columns))
        """Whether each row has nothing in any column that the model uses."""
        self._encoded_columns = select_encoded(self.main_columns)
        self._keys_by_names: dict[tuple[str, ...], RowKeys] = {}
        self.options = options
        self._encoder_choice = options.encoder
        self._embeddings = EmbeddingStore(options)
        self._options_lock = threading.Lock()
        self._report_rows_without_text()

    def __len__(self) -> int:
        """Return the number of rows, counting copies and blank rows."""
        return len(self.table)

    def clean_texts(self, table: Table) -> Table:
        """Return a table like the pool's with the readable text in place of each cell of text."""
        names = [column.name for column in self.columns or () if column.kind == "text"]
        return with_readable_text(table, names)

    def random_order(self) -> RowIndices:
        """Return the positions of the distinct rows that are not blank, in a seeded random order.

        Of identical rows, only the first is included.
        """
        order = shuffle_distinct_rows(self._keys_with_guesses, _ORDER_SALT + self.options.seed)
        return order[~self.is_blank[order]]

    def prepare_features(
        self, encoders: Sequence[EncoderIdentity] = (), *, reads_names: bool = False
    ) -> None:
        """Choose the encoders, unless `encoders` are given, and fit the other columns' scaling.

        Encoders embed texts and images, and may have to be downloaded. This also fixes the columns'
        types in `self.options`, so that a model of a few labelled rows reads them as all the rows
        are read. With `reads_names`, images get an encoder that can match them with class names,
        unless the user chose another.
        """
        options = replace(self.options, encoder=self._encoder_choice)
        sample = self.table.take(self.random_order()[:_MAX_SAMPLE_ROWS])
        names = options.encoder
        if self.table.form != "images":
            names = tuple("auto" if name == "thorough" else name for name in names)
        elif reads_names:
            names = prefer_siglip(names, options.device, is_required=False)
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
            if not isinstance(column, EncodedColumn)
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

    def seek(self, sought: str | None) -> None:
        """Set the default learner up to rank rows for the class `sought`, or with None as usual."""
        self.sought = sought
        with self._options_lock:
            if type(self.options.recipe) is Default:
                recipe = Default() if sought is None else make_search_recipe(sought)
                self.options = replace(self.options, recipe=recipe)

    def select_columns_in_use(self, model: Model | None) -> Sequence[Column]:
        """Return the columns that tell rows apart, as far as a `model` of the labels knows.

        Beside a text, those are only the columns that the model found a use for.
        """
        if model and model.featurizer.layout.has_text:
            return model.featurizer.columns or ()
        return self.main_columns

    def mask_distinct_rows(
        self, rows: RowIndices, labelled: list[Table], model: Model | None
    ) -> NDArray[np.bool_]:
        """Return a mask of `rows` without those that only repeat an earlier or a labelled row.

        Rows are compared in the columns in use, so that one answer from eight wards counts once.
        """
        names = tuple(column.name for column in self.select_columns_in_use(model))
        if len(names) == len(self.columns or ()):  # Callers have left out the exact copies.
            return np.ones(len(rows), dtype=bool)
        if names not in self._keys_by_names:
            self._keys_by_names[names] = hash_rows(select_columns(self._readable_table, names))
        keys = self._keys_by_names[names][rows]
        is_distinct = find_first_copies(keys) == np.arange(len(rows))
        for table in filter(len, labelled):
            is_distinct &= ~np.isin(keys, hash_rows(select_columns(self.clean_texts(table), names)))
        return is_distinct

    def has_only_embeddings(self, model: Model | None = None) -> bool:
        """Return whether all the features in use are embeddings, from encoders or the table."""
        if self._plain_featurizer is None or self._plain_featurizer.scaling is None:
            return True
        columns = self.select_columns_in_use(model)
        return 0 < len(select_encoded(columns)) == len(columns)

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
            lengths = as_text(self._readable_table.columns[column.name]).str.len_chars()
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

    @property
    def text_columns(self) -> list[str]:
        """Return the names of the columns of text that count before any label does."""
        return [column.name for column in self._encoded_columns if column.kind == "text"]

    def read_texts(self, rows: RowIndices) -> list[tuple[str, ...]]:
        """Return the cells of `text_columns` in each of the rows at these positions."""
        columns = self.table.take(rows).columns
        return list(zip(*(format_cells(columns[name]) for name in self.text_columns), strict=True))

    def embed_texts(self, texts: list[str]) -> list[Vector]:
        """Return each text encoder's embeddings of any `texts`. New ones are not kept."""
        encoders = [identity for identity in self.encoders if identity.kind == "text"]
        known = {identity.key: self._embeddings.read(identity.key, texts) for identity in encoders}
        blocks = self.options.make_embedder(known).embed(encoders, texts, {})
        return [vectors for name, vectors in blocks if name == "embedding"]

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

    def compute_features(self, table: Table, model: Model | None) -> PoolFeatures:
        """Return the features of a table that has the same columns as the rows to be labelled.

        Only the columns in use count, which the `model` of the labels decides if there is one. The
        result's `plain` holds the scaled columns that need no encoder, with shape (rows, features).
        Its `embeddings` lists a name and a (rows, width) tensor for each block of embeddings.
        Numbers that are themselves embeddings form such a block.
        """
        columns = self.select_columns_in_use(model)
        encoded_columns = select_encoded(columns)
        vectors = self._embeddings.embed(table, encoded_columns, self.encoders)
        embedder = self.options.make_embedder(vectors)
        blocks = []
        for column in encoded_columns:
            contents = format_cells(table.columns[table.require_column(column.name)])
            for name, block in embedder.embed(self.encoders, contents, table.images):
                blocks.append((name, torch.from_numpy(block)))

        featurizer = self._plain_featurizer
        if featurizer is None or 0 < len(encoded_columns) == len(columns):
            return PoolFeatures(torch.zeros(len(table), 0), blocks)
        with collect_notices():  # They were given for all the rows.
            plain = featurizer.transform(table, embedder).float().cpu()
        if featurizer.scaling is None:  # The table's own numbers are embeddings.
            return PoolFeatures(plain[:, :0], [("embedding", plain)])
        if featurizer.columns:
            names = {column.name for column in columns}
            is_used = np.array([column.name in names for column in featurizer.columns])
            plain = plain[:, is_used[list(featurizer.layout.owners)]]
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
        n_rows = int((blank_rows(self._readable_table, text_names) & ~self.is_blank).sum())
        if n_rows:
            option = Option("ignore", tuple(other_names), "X.drop")
            notify(RowsWithoutText(self.table.source, n_rows, other_names, option))


def _select_main_columns(table: Table, columns: Sequence[Column], options: Options) -> list[Column]:
    """Return the table's prose and the columns that the user asked for or, with no prose, all."""
    text_names = [column.name for column in columns if column.kind == "text"]
    prose = find_prose_columns(table, text_names) if len(columns) > 1 else []
    if not prose or options.recipe.fixed_columns:
        return list(columns)
    names = {*prose, *find_requested_columns(table, options.column_overrides)}
    return [column for column in columns if column.name in names]
