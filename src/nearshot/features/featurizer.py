"""From rows to one matrix of features: plain columns first, then each encoded column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.data.cells import spelled
from nearshot.data.matching import selected
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder, EncoderIdentity
from nearshot.encoders.presets import Hints, choose_encoders, moved
from nearshot.features.columns import CategoryColumn, ChoicesColumn, Column, EncodedColumn
from nearshot.features.layout import Block, Layout, in_order
from nearshot.features.scaling import Scaling
from nearshot.features.schema import Overrides, infer_columns
from nearshot.notices import Notice, notify
from nearshot.wording import quote

_NARROWEST_EMBEDDING = 16
_INVISIBLE = " \u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_LONGEST_VECTOR = 1.5
"""Well past any rounding. The kernel for unit vectors grows exponentially with a row's length."""


class VectorsTooLong(Notice):
    source: str
    rows: int
    says = (
        "{source:prefix}the examples are vectors of length 1, but not so in {rows:#row}, where "
        "answers may be far off or not numbers. Divide each row by its length."
    )


@dataclass(frozen=True)
class Featurizer:
    columns: tuple[Column, ...] | None
    """None if every column is a number, taken by its position."""
    scaling: Scaling | None
    """None for vectors that are embeddings already."""
    layout: Layout
    encoders: tuple[EncoderIdentity, ...] = ()

    @classmethod
    def fit(
        cls, rows: Table, encoder: tuple[str, ...], overrides: Overrides, embedder: Embedder
    ) -> tuple["Featurizer", Tensor]:
        """The featurizer for these examples, and their features."""
        columns = infer_columns(rows, overrides, encode_text="none" not in encoder)
        raw, owners = _read_plain(columns, rows)
        if raw.shape[1] >= _NARROWEST_EMBEDDING and _has_unit_rows(raw) and not _encoded(columns):
            layout = Layout(tuple(owners), (), ((0, raw.shape[1]),))
            return cls(columns, None, layout), _join(raw, [], embedder)

        levels = [
            bool(columns and isinstance(columns[i], CategoryColumn | ChoicesColumn)) for i in owners
        ]
        scaling = Scaling.fit(raw, ~np.array(levels, dtype=bool), standardise="none" not in encoder)
        shared = np.where(levels, np.searchsorted(owners, owners), range(len(owners))).tolist()
        shared += [shared[index] for index in scaling.flagged]
        owners += [owners[index] for index in scaling.flagged]
        plain = Layout(tuple(owners), tuple(np.unique(shared, return_inverse=True)[1].tolist()))
        encoders = encoders_for(rows, columns, encoder, overrides.choices, embedder.device)
        blocks = cls(columns, scaling, plain, encoders)._encode(rows, embedder)
        centres, answers = (
            tuple(embedder.centre(one) for one in encoders if one.kind == kind)
            for kind in ("text", "instructed")
        )
        layout = replace(plain.extended(blocks), centres=centres, usual_answers=answers)
        return cls(columns, scaling, layout, encoders), _join(scaling.apply(raw), blocks, embedder)

    def transform(self, rows: Table, embedder: Embedder) -> Tensor:
        rows = self._matched(rows)
        if self.encoders and not self.layout.n_plain:
            return _join(np.empty((len(rows), 0)), self._encode(rows, embedder), embedder)
        raw, _ = _read_plain(self.columns, rows)
        if self.scaling is None:
            raw = np.nan_to_num(raw) if np.isnan(raw).any() else raw
            if n_long := int((np.einsum("ij,ij->i", raw, raw) > _LONGEST_VECTOR**2).sum()):
                notify(VectorsTooLong(rows.source, n_long))
            return _join(raw, [], embedder)
        return _join(self.scaling.apply(raw), self._encode(rows, embedder), embedder)

    def through(self, encoder: tuple[str, ...]) -> "Featurizer":
        """The same, with its encoders read from other places, if any are named."""
        return replace(self, encoders=moved(self.encoders, encoder))

    def check(self, rows: Table) -> None:
        """Refuse a missing column, or a cell that is not of its column's kind."""
        _read_plain(self.columns, self._matched(rows))

    def blank(self, rows: Table) -> NDArray[np.bool_] | None:
        """Which rows say nothing at all, if any do: every column is text, and empty."""
        if not self.columns or any(column.kind != "text" for column in self.columns):
            return None
        cells = zip(*map(spelled, self._matched(rows).columns.values()), strict=True)
        blank = [not "".join(row).strip(_INVISIBLE) for row in cells]
        return np.array(blank) if any(blank) else None

    def with_new_categories(self, x: Tensor) -> list[str]:
        """The category columns where one of these rows sets none of the levels."""
        if self.scaling is None:
            return []
        n = len(centre := self.scaling.centre)
        owners, is_set = np.array(self.layout.owners[:n]), x[:, :n].cpu().numpy() + centre > 0.5
        columns = ((i, c) for i, c in enumerate(self.columns or ()) if c.kind == "category")
        return [c.name for i, c in columns if not is_set[:, owners == i].any(axis=1).all()]

    def _matched(self, rows: Table) -> Table:
        return selected(rows, [column.name for column in self.columns]) if self.columns else rows

    def transform_names(self, names: list[str], embedder: Embedder) -> Tensor:
        """Features of rows that hold nothing but one of these names, in every text column."""
        blocks = embedder.embed(self.encoders, names, {})
        each = in_order([Block(0, *block) for _ in _encoded(self.columns) for block in blocks])
        return _join(np.zeros((len(names), self.layout.n_plain)), each, embedder)

    def _encode(self, rows: Table, embedder: Embedder) -> list[Block]:
        found = []
        for owner, column in enumerate(self.columns or ()):
            if isinstance(column, EncodedColumn):
                contents = spelled(rows.columns[column.name])
                place = f"{rows.prefix}column {quote(column.name)}"
                blocks = embedder.embed(self.encoders, contents, rows.images, place)
                found += [Block(owner, *block) for block in blocks]
        return in_order(found)


def encoders_for(
    rows: Table,
    columns: tuple[Column, ...] | None,
    encoder: tuple[str, ...],
    choices: Sequence[str],
    device: str,
    hints: Hints | None = None,
) -> tuple[EncoderIdentity, ...]:
    if not (encoded := _encoded(columns)):
        return ()
    texts = contents_of(rows, encoded)
    return choose_encoders(encoded[0].kind, encoder, texts, hints or {}, choices, device)


def contents_of(rows: Table, columns: Sequence[Column]) -> list[str]:
    return [text for column in columns for text in spelled(rows.columns[column.name]) if text]


def _join(plain: NDArray[Any], blocks: list[Block], embedder: Embedder) -> Tensor:
    x = (
        np.concatenate([plain, *(block.vectors for block in blocks)], 1, dtype=float)
        if blocks
        else plain
    )
    x = x if x.shape[1] else np.zeros((len(x), 1), x.dtype)  # Attention needs something to compare.
    return torch.as_tensor(np.require(x, requirements=["C", "W"]), device=embedder.device)


def _encoded(columns: tuple[Column, ...] | None) -> list[EncodedColumn]:
    return [column for column in columns or () if isinstance(column, EncodedColumn)]


def _read_plain(columns: tuple[Column, ...] | None, rows: Table) -> tuple[NDArray[Any], list[int]]:
    """Unscaled features, with NaN for gaps, and the column that each came from."""
    if columns is None:
        return np.asarray(rows.cells), list(range(rows.width))
    parts = {}
    for owner, column in enumerate(columns):
        check_cancelled()
        if not isinstance(column, EncodedColumn):
            parts[owner] = column.read(rows)
    raw = np.hstack([np.empty((len(rows), 0)), *parts.values()])
    if columns and all(rows.columns[column.name].dtype == pl.Float32 for column in columns):
        raw = raw.astype(np.float32)
    return raw, [owner for owner, part in parts.items() for _ in range(part.shape[1])]


def _has_unit_rows(raw: NDArray[Any]) -> bool:
    return bool(np.all(np.abs(np.einsum("ij,ij->i", raw, raw) - 1) < 1e-3) and (raw % 1).any())
