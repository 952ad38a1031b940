"""Rows that may be labelled: how they are read, their features, and a model's view of them."""

import threading
from collections.abc import Sequence
from dataclasses import replace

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
from nearshot.labelling.row_keys import Rows, first_copies, random_order, row_keys
from nearshot.labelling.teaching.embedding_store import Vectors
from nearshot.model.model import Model
from nearshot.model.options import Options
from nearshot.model.prediction import Prediction, predict_rows
from nearshot.notices import Notice, collected, notify
from nearshot.targets.kind import TargetKind
from nearshot.wording import Option

_MOST_LOOKED_AT, _ORDER_SALT = 2000, 1


class RowsWithoutText(Notice):
    source: str
    rows: int
    columns: list[str]
    option: Option
    says = (
        "{source:prefix}no text in {rows:#row}, but such a row counts since it has "
        "{columns:list}. If only the text is to be labelled, leave the rest out with {option}."
    )


class Pool:
    """Its columns' kinds and scales come from all its rows, since a few examples may mislead."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.keys = table, row_keys(table)
        self.original = first_copies(self.keys)
        self.columns = infer_columns(
            table, options.overrides, encode_text="none" not in options.encoder
        )
        self.is_blank = blank_rows(table, (column.name for column in self.columns or ()))
        self._encoded = [c for c in self.columns or () if isinstance(c, EncodedColumn)]
        self.options, self._vectors = options, Vectors(options)
        self._options_lock = threading.Lock()
        self._report_rows_without_text()

    def __len__(self) -> int:
        return len(self.table)

    def order(self) -> Rows:
        """Return the distinct rows that say something, in a random order."""
        order = random_order(self.keys, _ORDER_SALT + self.options.seed)
        return order[~self.is_blank[order]]

    def settle(self, encoders: Sequence[EncoderIdentity] = ()) -> None:
        """Choose the encoders, which may have to be downloaded. The rest needs this first."""
        options, sample = self.options, self.table.take(self.order()[:_MOST_LOOKED_AT])
        names = tuple("auto" if name == "thorough" else name for name in options.encoder)
        self.encoders = encoders or choose_table_encoders(
            sample, self.columns, names, (), options.device
        )
        chosen = self.encoders if options.encoder == ("auto",) else ()
        with self._options_lock:
            own = self.options.settle(self.columns, chosen)
            self.options = replace(own, only_settled=True)
        self._plain = None
        if (plain := [c for c in self.columns or () if c not in self._encoded]) or not self.columns:
            overrides = replace(self.options.overrides, settled={c.name: c for c in plain})
            with collected():
                self._plain = Featurizer.fit(sample, options.encoder, overrides, own.embedder())[0]

    def set_kind(self, kind: TargetKind) -> None:
        """Change the kind of target, even while another thread is in `settle`."""
        with self._options_lock:
            self.options = replace(self.options, kind=kind)

    @property
    def is_embedded(self) -> bool:
        """Whether its rows are embeddings alone."""
        return self._plain is None or self._plain.scaling is None

    def review(self) -> None:
        """Give notice of texts that the encoders read badly."""
        embedder = self.options.embedder()
        readers = [(embedder.load_encoder(i), i.reading) for i in self.encoders if i.kind == "text"]
        for column in self._encoded if readers else ():
            if texts := collect_cell_texts(self.table, [column]):
                report_unreadable_texts(
                    readers, texts, f"{self.table.message_prefix}column {column.name!r}"
                )

    def lengths(self) -> NDArray[np.int64]:
        """Of each row's text, which is what encoding costs."""
        texts = (as_text(self.table.columns[c.name]).str.len_chars() for c in self._encoded)
        return sum((text.fill_null(0).to_numpy() for text in texts), np.zeros(len(self), np.int64))

    def learn(self, known: VectorsByEncoder) -> None:
        for key, vectors in known.items():
            self._vectors.write(key, vectors)

    def vectors(self, table: Table) -> VectorsByEncoder:
        return self._vectors.of(table, self._encoded, self.encoders)

    def knowing(self, model: Model, table: Table) -> Model:
        """The same model, which need not encode these rows."""
        if not (featurizer := model.featurizer).encoders:
            return model
        own = model.training_set.vectors or {}
        more = self._vectors.of(table, featurizer.columns, featurizer.encoders)
        vectors = {key: own.get(key, {}) | more[key] for key in more}
        return replace(model, training_set=replace(model.training_set, vectors=vectors))

    def predict(self, model: Model, rows: Rows | Table) -> Prediction:
        table, featurizer = (
            rows if isinstance(rows, Table) else self.table.take(rows),
            model.featurizer,
        )
        return predict_rows(
            model, table, self._vectors.of(table, featurizer.columns, featurizer.encoders)
        )

    def points(self, table: Table) -> tuple[Tensor, list[tuple[str, Tensor]]]:
        """The plain features, and each named block of embeddings."""
        embedder = self.options.embedder(self.vectors(table))
        plain = (
            self._plain.transform(table, embedder) if self._plain else torch.zeros(len(table), 0)
        )
        plain = plain.float().cpu()
        if self._plain and self.is_embedded:
            return plain[:, :0], [("embedding", plain)]
        texts = (
            format_cells(table.columns[table.require_column(column.name)])
            for column in self._encoded
        )
        blocks = (b for own in texts for b in embedder.embed(self.encoders, own, table.images))
        return plain, [(name, torch.from_numpy(vectors)) for name, vectors in blocks]

    def _report_rows_without_text(self) -> None:
        texts = [column.name for column in self._encoded]
        others = [column.name for column in self.columns or () if column.name not in texts]
        if not (texts and others):
            return
        n_rows = int((blank_rows(self.table, texts) & ~self.is_blank).sum())
        if n_rows:
            option = Option("ignore", tuple(others), "X.drop")
            notify(RowsWithoutText(self.table.source, n_rows, others, option))
