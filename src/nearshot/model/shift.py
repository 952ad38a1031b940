"""Noticing that the queries are unlike the examples, and in which columns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.data.cells import format_cells
from nearshot.model.importance import column_importances
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy
from nearshot.notices import Notice, notify
from nearshot.wording import format_list

Array = NDArray[Any]
_ROWS = 200
"""Of the queries, and of the examples. A difference that so many cannot show is too small."""
_FALSE_ALARMS, _LEAST_CHANGE = 1e-3, 0.3
_FEWEST_FOR_SHAPES, _MOST_WEIGHED = 20, 100
_UNFAMILIAR = 0.05


class QueriesDiffer(Notice):
    how: str
    says = (
        "The queries are unlike the examples: {how}. Answers may be worse than their confidence "
        "says. Check those columns, or label some rows like the queries."
    )


@dataclass(frozen=True)
class Glimpse:
    """A random sample of some queries. Those with the lowest keys are one of several such."""

    keys: Array
    plain: Array
    """Their features."""
    blank_texts: Array
    familiarity: Array

    @classmethod
    def of(cls, rows: Prediction) -> "Glimpse":
        model, table = rows.model, rows.table
        keys = np.random.default_rng(table.start if table else 0).random(len(rows.x))
        kept = keys.argsort()
        if rows.blank is not None:  # They have a notice of their own.
            kept = kept[~to_numpy(rows.blank)[kept]]
        kept = kept[:_ROWS]
        x, width = rows.x[kept], _n_plain(model)
        familiarity = np.ones(len(kept))
        if len(kept) and not width:
            familiarity = Prediction(model, x).familiarity()
        return cls(keys[kept], to_numpy(x[:, :width]), _blanks(model, table, kept), familiarity)

    @classmethod
    def joined(cls, glimpses: Iterable["Glimpse"]) -> "Glimpse":
        parts = list(map(np.concatenate, zip(*(vars(g).values() for g in glimpses), strict=True)))
        kept = parts[0].argsort()[:_ROWS]
        return cls(*(part[kept] for part in parts))


def report_shift(model: Model, queries: Glimpse) -> None:
    first = model.examples.first_of_group[:_ROWS]
    if len(queries.keys) < 2 or len(first) < 2:
        return
    positions = to_numpy(model.examples.positions[first])
    blank = _rose(_blanks(model, model.training_set.table, positions), queries.blank_texts, 1)
    found = {name: "blank" for name, has in zip(_texts(model), blank, strict=True) if has}
    if width := _n_plain(model):
        found |= _plain_changes(model, to_numpy(model.examples.x[first, :width]), queries.plain)
    if found and 1 < model.training_set.table.width <= _MOST_WEIGHED:
        shares = dict(zip(model.training_set.table.columns, column_importances(model), strict=True))
        least = min(0.05, 0.5 / len(shares))
        found = {name: how for name, how in found.items() if shares.get(name, 1) >= least}
    ways = {how: [name for name in found if found[name] == how] for how in found.values()}
    said = [f"they are often {how} in {format_list(names)}" for how, names in ways.items()]
    usual = np.arange(len(model.familiarity.reference)) < _UNFAMILIAR * len(first)
    strange = queries.familiarity < _UNFAMILIAR
    if not said and min(len(usual), len(strange)) >= 10 and _rose(usual[: len(first)], strange, 1):
        where = f" in {format_list(names)}" if (names := _named_texts(model)) else ""
        said.append(f"about {strange.mean():.0%} of them are unfamiliar{where}")
    if said:
        notify(QueriesDiffer("; ".join(said)))


def _plain_changes(model: Model, examples: Array, queries: Array) -> dict[str, str]:
    featurizer, (n, width) = model.featurizer, examples.shape
    assert featurizer.scaling is not None
    owners, columns = np.array(featurizer.layout.owners[:width]), featurizer.columns or ()
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    names = [columns[i].name if columns else f"x{i}" for i in owners[starts].tolist()]
    has_levels = np.array([bool(columns) and hasattr(columns[i], "levels") for i in owners[starts]])
    both = np.vstack([examples, queries])
    # A gap is filled with the mean, and a new category sets none of the levels.
    is_unset = ~np.logical_or.reduceat(both + featurizer.scaling.centre > 0.5, starts, axis=1)
    is_blank = np.where(has_levels, is_unset, both[:, starts] == 0)
    low, high = examples.min(axis=0), examples.max(axis=0)
    is_far = (np.abs(both - (low + high) / 2) > 1.5 * (high - low))[:, starts] & ~has_levels
    gaps = _rose(is_blank[:n], is_blank[n:], 1)
    changes = {
        "higher, lower or otherwise different": np.logical_or.reduceat(_moved(both, n), starts),
        "far out of range": _rose(is_far[:n], is_far[n:], len(starts)),
        "blank": gaps & ~has_levels,
        "blank or of a new category": gaps & has_levels,
    }
    return {names[i]: how for how, has in changes.items() for i in np.flatnonzero(has)}


def _rose(before: Array, after: Array, n_tests: int) -> Any:
    """Whether each column's share of true values did, by a likelihood ratio test."""

    def fit(hits: Array, n: int) -> Any:
        return sum(k * np.log(np.maximum(k, 1) / n) for k in (hits, n - hits))

    (a, n), (b, m) = ((part.sum(axis=0), len(part)) for part in (before, after))
    evidence = fit(a, n) + fit(b, m) - fit(a + b, n + m)
    return (b / m - a / n >= _LEAST_CHANGE) & (evidence > math.log(n_tests / _FALSE_ALARMS))


def _moved(both: Array, n: int) -> Array:
    """Whether each feature's first n values differ from the rest, by Kolmogorov and Smirnov."""
    if min(n, m := len(both) - n) < _FEWEST_FOR_SHAPES:
        return np.zeros(both.shape[1], dtype=bool)
    features = np.ascontiguousarray(both.T)
    order = features.argsort(axis=1)
    gaps = np.abs(np.where(order < n, 1 / n, -1 / m).cumsum(axis=1))[:, :-1]
    gaps *= np.diff(np.take_along_axis(features, order, axis=1), axis=1) > 1e-6
    bound = math.sqrt(math.log(2 * len(features) / _FALSE_ALARMS) / 2 * (1 / n + 1 / m))
    return np.asarray(gaps.max(axis=1) > max(bound, _LEAST_CHANGE))


def _n_plain(model: Model) -> int:
    """Without the indicators of gaps."""
    return len(scaling.centre) if (scaling := model.featurizer.scaling) else 0


def _named_texts(model: Model) -> list[str]:
    columns = model.featurizer.columns if model.training_set.table.form == "named" else None
    return [column.name for column in columns or () if column.kind == "text"]


def _texts(model: Model) -> list[str]:
    """A row whose only column is blank has a notice of its own."""
    return _named_texts(model) if (model.featurizer.columns or ())[1:] else []


def _blanks(model: Model, table: Any, rows: Array) -> Array:
    found = [table.find_column(name) for name in _texts(model)]
    cells = [
        format_cells(table.columns[name][rows]) if name else [""] * len(rows) for name in found
    ]
    return np.array(cells, dtype=object).reshape(len(found), len(rows)).T == ""
