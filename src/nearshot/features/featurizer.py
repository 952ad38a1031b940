"""The `Featurizer`, which turns rows into one matrix: plain features first, then encoded ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.data.blanks import ZERO_WIDTH_CHARACTERS
from nearshot.data.cells import format_cells
from nearshot.data.matching import select_columns
from nearshot.data.readable_columns import with_readable_text
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder, EncoderIdentity
from nearshot.encoders.presets import LanguageHints, choose_encoders, relocate_encoders
from nearshot.features.columns import (
    CategoryColumn,
    ChoicesColumn,
    Column,
    EncodedColumn,
    select_encoded,
)
from nearshot.features.guess_levels import GuessLevels
from nearshot.features.layout import EncodedBlock, Layout, sort_blocks
from nearshot.features.scaling import Scaling
from nearshot.features.schema import ColumnOverrides, infer_columns
from nearshot.features.text_columns import select_main_text_columns
from nearshot.features.word_bags import Bag, WordWeights, collect_terms
from nearshot.notices import Notice, notify
from nearshot.wording import quote

_INVISIBLE_CHARACTERS = " " + ZERO_WIDTH_CHARACTERS
_MIN_EMBEDDING_WIDTH = 16
"""Rows with fewer numbers than this are never taken for ready-made embeddings."""
_UNIT_NORM_TOLERANCE = 1e-3
"""How far from 1 the squared length of a ready-made embedding may be."""
_MAX_VECTOR_LENGTH = 1.5
"""The length past which a query gets a notice, where the examples are unit vectors.

It is well past any rounding. The kernel for unit vectors grows exponentially with a row's length.
"""


class VectorsTooLong(Notice):
    """A notice that some queries are much longer vectors than the examples, which have length 1."""

    source: str
    n_rows: int
    says = (
        "{source:prefix}the examples are vectors of length 1, but not so in {n_rows:#row}, where "
        "answers may be far off or not numbers. Divide each row by its length."
    )


@dataclass(frozen=True)
class Featurizer:
    """A transformation from a table's rows to a matrix of features, fitted to the examples."""

    columns: tuple[Column, ...] | None
    """How each column is read, or None if every column is a number, taken by its position."""
    scaling: Scaling | None
    """The scaling of the plain features, or None if the rows are embeddings already."""
    layout: Layout
    """What each stretch of the features holds."""
    encoders: tuple[EncoderIdentity, ...] = ()
    """The pretrained encoders, each of which is applied to every column of text or images."""
    words: WordWeights | None = None
    """The weights of the texts' own words, if those are features."""
    guesses: GuessLevels | None = None
    """How another model's guesses are read, if those are features."""

    @classmethod
    def fit(
        cls,
        rows: Table,
        encoder_names: tuple[str, ...],
        overrides: ColumnOverrides,
        embedder: Embedder,
    ) -> tuple["Featurizer", Tensor]:
        """Fit a featurizer to the examples, and return it with their (rows, features) matrix.

        `encoder_names` are the pretrained encoders of text or images that the user chose, or a
        preset such as "auto". "none" turns off both encoding and standardisation. `overrides` fixes
        how some columns are read, and `embedder` runs the encoders. Rows that look like embeddings
        already, being wide vectors of length 1, are used as they are.
        """
        is_raw = "none" in encoder_names
        columns = infer_columns(rows, overrides, encode_text=not is_raw)
        unscaled, owners = _read_plain_features(columns, rows)
        if _look_like_embeddings(unscaled) and not select_encoded(columns):
            layout = Layout(tuple(owners), scales=(), embeddings=((0, unscaled.shape[1]),))
            return cls(columns, None, layout), _concatenate(unscaled, [], embedder.device)

        is_indicator = _indicator_mask(columns, owners)
        scaling = Scaling.fit(unscaled, is_numeric=~is_indicator, standardise=not is_raw)
        plain_layout = _build_plain_layout(owners, is_indicator, scaling.flagged)

        encoders = choose_table_encoders(
            rows, columns, encoder_names, overrides.choices, embedder.device
        )
        blocks = cls(columns, scaling, plain_layout, encoders)._encode(rows, embedder)
        layout = replace(
            plain_layout.with_blocks(blocks),
            centres=_mean_outputs(encoders, "text", embedder),
            usual_answers=_mean_outputs(encoders, "instructed", embedder),
            captioned=tuple(i for i, identity in enumerate(encoders) if identity.reading.caption),
        )
        x = _concatenate(scaling.apply(unscaled), blocks, embedder.device)
        return cls(columns, scaling, layout, encoders), x

    def transform(self, rows: Table, embedder: Embedder) -> Tensor:
        """Return the features of `rows`, with shape (rows, features), on the embedder's device."""
        x = self._transform_columns(rows, embedder)
        if not (self.words or self.guesses):
            return x
        return torch.cat([x, self.read_extras(rows).to(x)], dim=1)

    def _transform_columns(self, rows: Table, embedder: Embedder) -> Tensor:
        """Return the features of `rows` but for those of words and guesses."""
        rows = self._select_columns(rows)
        if self.encoders and not self.layout.n_plain:
            no_features = np.empty((len(rows), 0))
            return _concatenate(no_features, self._encode(rows, embedder), embedder.device)
        unscaled, _ = _read_plain_features(self.columns, rows)
        if self.scaling is None:
            vectors = np.nan_to_num(unscaled) if np.isnan(unscaled).any() else unscaled
            _warn_of_long_vectors(vectors, rows.source)
            return _concatenate(vectors, [], embedder.device)
        scaled = self.scaling.apply(unscaled)
        return _concatenate(scaled, self._encode(rows, embedder), embedder.device)

    def transform_class_names(self, class_names: list[str], embedder: Embedder) -> Tensor:
        """Return the features of an imaginary row for each class name, with that name as its text.

        The name fills every text column, or is the caption of the image. The features of other
        columns, such as numbers, are 0. The shape is (class names, features).
        """
        widths = [stop - start for start, stop in self.layout.embeddings[: len(self.encoders)]]
        outputs = embedder.embed_class_names(self.encoders, class_names, widths)
        # These blocks make no layout, so their owner does not matter.
        column_blocks = [EncodedBlock(0, name, vectors) for name, vectors in outputs]
        blocks = sort_blocks(column_blocks * len(select_encoded(self.columns)))
        plain_features = np.zeros((len(class_names), self.layout.n_plain))
        x = _concatenate(plain_features, blocks, embedder.device)
        bags = [collect_terms([name]) for name in class_names] if self.words else []
        return torch.cat([x, self._pack_extras(bags, [""] * len(class_names)).to(x)], dim=1)

    def with_words(self, rows: Table, start: int) -> "Featurizer":
        """Return a copy that also reads words, weighted as in `rows`, from feature `start` on."""
        words = WordWeights.fit(self._collect_bags(rows))
        layout = replace(self.layout, words=(start, start + 2 * words.n_slots))
        return replace(self, words=words, layout=layout)

    def with_guesses(self, levels: GuessLevels, start: int) -> "Featurizer":
        """Return a copy that also reads rows' guesses as `levels`, from the feature `start` on."""
        span = (start, start + levels.width)
        layout = replace(self.layout, guesses=span, guessed_classes=levels.classes)
        return replace(self, guesses=levels, layout=layout)

    def read_extras(self, rows: Table) -> Tensor:
        """Return the features of the rows' words and guesses, on the CPU: (rows, extras).

        Rows that come with no guesses count as having blank ones.
        """
        guesses = [""] * len(rows) if rows.guesses is None else format_cells(rows.guesses)
        return self._pack_extras(self._collect_bags(rows) if self.words else [], guesses)

    def _pack_extras(self, bags: list[Bag], guesses: list[str]) -> Tensor:
        """Return the features of some rows' terms and guesses, as far as each is in use."""
        blocks = [np.empty((len(guesses), 0))]
        if self.words:
            blocks.append(self.words.pack(bags))
        if self.guesses:
            blocks.append(self.guesses.read(guesses))
        return torch.from_numpy(np.hstack(blocks))

    def _collect_bags(self, rows: Table) -> list[Bag]:
        """Return the terms of each row, from what the encoders read of its texts."""
        cells = self.clean_texts(self._select_columns(rows)).columns
        texts = [format_cells(cells[column.name]) for column in select_encoded(self.columns)]
        return [collect_terms(row_texts) for row_texts in zip(*texts, strict=True)]

    def with_encoder_locations(self, encoder_names: tuple[str, ...]) -> "Featurizer":
        """Return a copy that loads its encoders from the names or folders in `encoder_names`.

        Each must be one of this featurizer's encoders or a copy of one, with the same weights.
        Otherwise this raises an `InputError`.
        """
        return replace(self, encoders=relocate_encoders(self.encoders, encoder_names))

    def clean_texts(self, rows: Table) -> Table:
        """Return `rows` with what the encoders read of each text in place of its cell."""
        if not any(identity.reading.readable_text for identity in self.encoders):
            return rows
        names = [column.name for column in self.columns or () if column.kind == "text"]
        return with_readable_text(rows, names)

    def without_cleaning(self) -> "Featurizer":
        """Return a copy for rows from `clean_texts`, which reads their texts as they are."""
        encoders = tuple(
            identity.model_copy(update={"reading": identity.reading.without_cleaning()})
            for identity in self.encoders
        )
        return replace(self, encoders=encoders)

    def check_rows(self, rows: Table) -> None:
        """Raise an `InputError` if `rows` lack a column, or a number, date or time is refused.

        Cells that count as missing pass. No encoder is run, so this is much quicker than
        `transform`.
        """
        _read_plain_features(self.columns, self._select_columns(rows))

    def mask_blank_rows(self, rows: Table) -> NDArray[np.bool_] | None:
        """Return a mask of the rows with no text and no image, or None if no row is blank.

        The result is always None if the featurizer has a column of any other kind.
        """
        if not self.columns or len(select_encoded(self.columns)) < len(self.columns):
            return None
        columns = self.clean_texts(self._select_columns(rows)).columns.values()
        row_texts = zip(*map(format_cells, columns), strict=True)
        is_blank = [not "".join(texts).strip(_INVISIBLE_CHARACTERS) for texts in row_texts]
        return np.array(is_blank) if any(is_blank) else None

    def find_columns_with_new_categories(self, x: Tensor) -> list[str]:
        """Return the names of the columns in which some row has a category unknown to the fit.

        `x` holds the rows' features, as `transform` returns them. Only one-hot columns are checked,
        and not multiple-choice ones.
        """
        if self.scaling is None:
            return []
        n_features = len(self.scaling.centre)
        owners = np.array(self.layout.owners[:n_features])
        # Indicators are centred but not rescaled, so adding the centre gives back 0 or 1.
        is_set = x[:, :n_features].cpu().numpy() + self.scaling.centre > 0.5
        names = []
        for owner, column in enumerate(self.columns or ()):
            if column.kind == "category":
                has_known_level = is_set[:, owners == owner].any(axis=1)
                if not has_known_level.all():
                    names.append(column.name)
        return names

    def _select_columns(self, rows: Table) -> Table:
        """Return the columns of `rows` that this featurizer uses, in its order.

        If it has no list of columns, as for a matrix of numbers, `rows` is returned whole.
        """
        if not self.columns:
            return rows
        return select_columns(rows, [column.name for column in self.columns])

    def _encode(self, rows: Table, embedder: Embedder) -> list[EncodedBlock]:
        """Run the pretrained encoders on each column of text or images, and return their outputs.

        Each block is one output of one encoder for one column: the column's index, the output's
        name, such as "embedding", and a (rows, width) array. The blocks are in the order in which
        they lie in the feature matrix.
        """
        blocks = []
        for owner, column in enumerate(self.columns or ()):
            if isinstance(column, EncodedColumn):
                contents = format_cells(rows.columns[column.name])
                place = f"{rows.message_prefix}column {quote(column.name)}"
                outputs = embedder.embed(self.encoders, contents, rows.images, place)
                blocks += [EncodedBlock(owner, name, vectors) for name, vectors in outputs]
        return sort_blocks(blocks)


def choose_table_encoders(
    rows: Table,
    columns: tuple[Column, ...] | None,
    encoder_names: tuple[str, ...],
    choices: Sequence[str],
    device: str,
    hints: LanguageHints | None = None,
) -> tuple[EncoderIdentity, ...]:
    """Choose the encoders for a table's columns of text or images. With no such column, return ().

    Parameters
    ----------
    rows : Table
        The examples. The language of their texts decides whether a multilingual encoder is needed.
    columns : tuple of Column, or None
        How each column is read.
    encoder_names : tuple of str
        The pretrained encoders that the user chose, or a preset such as "auto" or "fast".
    choices : sequence of str
        The classes in words, for a language model that is prompted to pick one for each text.
    device : str
        The device on which to load the encoders.
    hints : LanguageHints or None
        Other texts that show the language, where the examples are few.
    """
    encoded = select_encoded(columns)
    if not encoded:
        return ()
    if encoded[0].kind == "text":
        main_names = select_main_text_columns(rows, [column.name for column in encoded], ())
        encoded = [column for column in encoded if column.name in main_names]
    texts = collect_cell_texts(rows, encoded)
    return choose_encoders(encoded[0].kind, encoder_names, texts, hints or {}, choices, device)


def collect_cell_texts(rows: Table, columns: Sequence[Column]) -> list[str]:
    """Return the text of every non-empty cell in `columns`, one column after another."""
    return [text for column in columns for text in format_cells(rows.columns[column.name]) if text]


def _read_plain_features(
    columns: tuple[Column, ...] | None, rows: Table
) -> tuple[NDArray[Any], list[int]]:
    """Return the unscaled features of the columns that need no encoder, and each feature's column.

    The first is a (rows, features) matrix with NaN for missing values, and the second holds indices
    into `columns`. If `columns` is None, the table's matrix is used as it is.
    """
    if columns is None:
        return np.asarray(rows.cells), list(range(rows.width))
    matrices = [np.empty((len(rows), 0))]  # So that there is always something to stack.
    owners = []
    for owner, column in enumerate(columns):
        check_cancelled()
        if not isinstance(column, EncodedColumn):
            features = column.read(rows)
            matrices.append(features)
            owners += [owner] * features.shape[1]
    unscaled = np.hstack(matrices)
    if columns and all(rows.columns[column.name].dtype == pl.Float32 for column in columns):
        return unscaled.astype(np.float32), owners
    return unscaled, owners


def _indicator_mask(columns: tuple[Column, ...] | None, owners: list[int]) -> NDArray[np.bool_]:
    """Return a mask of the features that are one-hot or multi-hot indicators, and not quantities.

    It covers the features that need no encoder. `owners` gives the index in `columns` of each one's
    column. If `columns` is None, every feature is a number.
    """
    if columns is None:
        return np.zeros(len(owners), dtype=bool)
    is_indicator = [isinstance(columns[owner], CategoryColumn | ChoicesColumn) for owner in owners]
    return np.array(is_indicator, dtype=bool)


def _build_plain_layout(
    owners: list[int], is_indicator: NDArray[np.bool_], flagged: NDArray[np.int64]
) -> Layout:
    """Return the `Layout` of the features that need no encoder: each one's column and scale factor.

    `owners` gives each feature's column, and the mask `is_indicator` says which are one-hot. A 0/1
    flag for missing values is appended for each feature whose index is in `flagged`. The model
    learns a scale factor for each feature, but a column's indicators share one, and a flag shares
    its feature's.
    """
    # Each group that shares a scale is named by its first feature, and then numbered from 0.
    first_of_column = np.searchsorted(owners, owners)
    groups = np.where(is_indicator, first_of_column, range(len(owners))).tolist()
    flag_groups = [groups[index] for index in flagged]
    flag_owners = [owners[index] for index in flagged]
    _, scales = np.unique(groups + flag_groups, return_inverse=True)
    return Layout(tuple(owners + flag_owners), tuple(scales.tolist()))


def _mean_outputs(
    encoders: Sequence[EncoderIdentity], kind: str, embedder: Embedder
) -> tuple[tuple[float, ...], ...]:
    """Return the mean output, on a fixed set of everyday texts, of each encoder of one `kind`.

    For "text", that is its mean embedding. For "instructed", a language model that is prompted to
    pick a class, it is its mean probability of each class. The result has a tuple of floats for
    each such encoder.
    """
    return tuple(embedder.compute_centre(encoder) for encoder in encoders if encoder.kind == kind)


def _concatenate(plain_features: NDArray[Any], blocks: list[EncodedBlock], device: str) -> Tensor:
    """Join the features of numbers, categories and so on with the encoders' outputs, in one tensor.

    `plain_features` is the (rows, features) matrix of the columns that need no encoder, and the
    vectors of `blocks` follow it. If there are no features at all, the result is one column of
    zeros, since attention needs something to compare.
    """
    x = plain_features
    if blocks:
        x = np.concatenate([x, *(block.vectors for block in blocks)], axis=1, dtype=float)
    if not x.shape[1]:
        x = np.zeros((len(x), 1), x.dtype)
    contiguous_and_writeable = np.require(x, requirements=["C", "W"])
    return torch.as_tensor(contiguous_and_writeable, device=device)


def _look_like_embeddings(features: NDArray[Any]) -> bool:
    """Return whether a matrix's rows all have length 1 and at least 16 numbers, not all whole."""
    if features.shape[1] < _MIN_EMBEDDING_WIDTH:
        return False
    have_unit_length = np.all(np.abs(_squared_lengths(features) - 1) < _UNIT_NORM_TOLERANCE)
    return bool(have_unit_length and (features % 1).any())


def _warn_of_long_vectors(vectors: NDArray[Any], source: str) -> None:
    """Warn the user if any row's norm is over 1.5, for a model fitted to unit vectors.

    `source` is the file that the rows came from, for the message.
    """
    n_too_long = int((_squared_lengths(vectors) > _MAX_VECTOR_LENGTH**2).sum())
    if n_too_long:
        notify(VectorsTooLong(source, n_too_long))


def _squared_lengths(vectors: NDArray[Any]) -> NDArray[Any]:
    """Return the squared Euclidean length of each row of a matrix."""
    return np.einsum("ij,ij->i", vectors, vectors)
