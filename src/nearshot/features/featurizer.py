"""From rows to one matrix of features: plain columns first, then each encoded column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.data.cells import spelled
from nearshot.data.matching import selected
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder, EncoderIdentity
from nearshot.encoders.encoder import Vector
from nearshot.errors import InputError
from nearshot.features.columns import CategoryColumn, ChoicesColumn, Column, EncodedColumn
from nearshot.features.scaling import Scaling
from nearshot.features.schema import Overrides, infer_columns
from nearshot.wording import quote

Span = tuple[int, int]
_Block = tuple[int, str, Vector]
"""The column that it came from, the name that its encoder gives it, and its vectors."""
_NARROWEST_EMBEDDING = 16
_INVISIBLE = " \u200b\u200c\u200d\u200e\u200f\u2060\ufeff"


@dataclass(frozen=True)
class Layout:
    """What each stretch of the feature matrix holds."""

    owners: tuple[int, ...]
    """For each feature, the column that it came from."""
    scales: tuple[int, ...]
    """For each plain feature, the scale that it is to learn. A category's levels share one."""
    embeddings: tuple[Span, ...] = ()
    """Vectors of length 1."""
    openings: tuple[Span, ...] = ()
    """For each text column, the vector of its opening words."""

    @property
    def n_plain(self) -> int:
        return len(self.scales)

    def without_openings(self, x: Any) -> Any:
        """The features that plain distances and baselines use."""
        return x[..., : self.openings[0][0]] if self.openings else x


@dataclass(frozen=True)
class Featurizer:
    columns: tuple[Column, ...] | None
    """None if every column is a number, taken by its position."""
    scaling: Scaling | None
    """None for vectors that are embeddings already."""
    layout: Layout
    encoder: EncoderIdentity | None = None

    @classmethod
    def fit(
        cls, rows: Table, encoder: str, overrides: Overrides, embedder: Embedder
    ) -> tuple["Featurizer", Tensor]:
        """The featurizer for these examples, and their features."""
        columns = infer_columns(rows, overrides, encode_text=encoder != "none")
        raw, owners = _read_plain(columns, rows)
        if raw.shape[1] >= _NARROWEST_EMBEDDING and _has_unit_rows(raw) and not _encoded(columns):
            layout = Layout(tuple(owners), (), ((0, raw.shape[1]),))
            return cls(columns, None, layout), _join(raw, [], embedder)

        levels = [
            bool(columns and isinstance(columns[i], CategoryColumn | ChoicesColumn)) for i in owners
        ]
        scaling = Scaling.fit(raw, ~np.array(levels, dtype=bool) & (encoder != "none"))
        shared = np.where(levels, np.searchsorted(owners, owners), range(len(owners))).tolist()
        shared += [shared[index] for index in scaling.flagged]
        owners += [owners[index] for index in scaling.flagged]
        plain = Layout(tuple(owners), tuple(np.unique(shared, return_inverse=True)[1].tolist()))
        encoded = _encoded(columns)
        identity = embedder.identify(encoded[0].kind, encoder) if encoded else None
        blocks = cls(columns, scaling, plain, identity)._encode(rows, embedder)
        x = _join(scaling.apply(raw), blocks, embedder)
        return cls(columns, scaling, _extend(plain, blocks), identity), x

    def transform(self, rows: Table, embedder: Embedder) -> Tensor:
        rows = self._matched(rows)
        if self.encoder and not self.layout.n_plain:
            return _join(np.empty((len(rows), 0)), self._encode(rows, embedder), embedder)
        raw, _ = _read_plain(self.columns, rows)
        if self.scaling is None:
            return _join(np.nan_to_num(raw) if np.isnan(raw).any() else raw, [], embedder)
        return _join(self.scaling.apply(raw), self._encode(rows, embedder), embedder)

    def through(self, encoder: str) -> "Featurizer":
        """The same, with its encoder read from another place, if one is named."""
        if self.encoder is None or encoder in ("auto", self.encoder.name):
            return self
        if encoder == "none":
            raise InputError(f"This needs the encoder {quote(self.encoder.name)}, not none.")
        moved = self.encoder.model_copy(update={"name": encoder, "commit": None})
        return replace(self, encoder=moved)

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
        assert self.encoder is not None
        blocks = embedder.embed(self.encoder, names, {}, "The class names")
        each = [(0, name, part) for name, part in blocks.items() for _ in _encoded(self.columns)]
        return _join(np.zeros((len(names), self.layout.n_plain)), each, embedder)

    def _encode(self, rows: Table, embedder: Embedder) -> list[_Block]:
        found = []
        for owner, column in enumerate(self.columns or ()):
            if self.encoder and isinstance(column, EncodedColumn):
                contents = spelled(rows.columns[column.name])
                place = f"{rows.prefix}column {quote(column.name)}"
                blocks = embedder.embed(self.encoder, contents, rows.images, place)
                found += [(owner, name, vectors) for name, vectors in blocks.items()]
        return sorted(found, key=lambda block: block[1] == "opening")


def _extend(layout: Layout, blocks: list[_Block]) -> Layout:
    owners, spans = layout.owners, list[tuple[Span, ...]]([(), ()])
    for owner, name, vectors in blocks:
        spans[name == "opening"] += ((len(owners), len(owners) + vectors.shape[1]),)
        owners += (owner,) * vectors.shape[1]
    return Layout(owners, layout.scales, *spans)


def _join(plain: NDArray[Any], blocks: list[_Block], embedder: Embedder) -> Tensor:
    x = (
        np.concatenate([plain, *(block[2] for block in blocks)], 1, dtype=float)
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
    parts = {i: c.read(rows) for i, c in enumerate(columns) if not isinstance(c, EncodedColumn)}
    raw = np.hstack([np.empty((len(rows), 0)), *parts.values()])
    if columns and all(rows.columns[column.name].dtype == pl.Float32 for column in columns):
        raw = raw.astype(np.float32)
    return raw, [owner for owner, part in parts.items() for _ in range(part.shape[1])]


def _has_unit_rows(raw: NDArray[Any]) -> bool:
    return bool(np.all(np.abs(np.einsum("ij,ij->i", raw, raw) - 1) < 1e-3) and (raw % 1).any())
