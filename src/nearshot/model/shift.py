"""Noticing that the queries are unlike the examples, and in which columns.

A sample of the queries is compared with a sample of the examples. Each plain column is tested for a
change in its distribution, for values far out of range, and for more blanks or new categories. Text
columns are tested for more blanks, and rows with no plain columns for low familiarity. To be
reported, a change must be both large and statistically significant.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.data.cells import format_cells
from nearshot.data.table import Table
from nearshot.features.columns import CategoryColumn, ChoicesColumn
from nearshot.model.importance import column_importances
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy
from nearshot.notices import Notice, notify
from nearshot.wording import format_list

_SAMPLE_SIZE = 200
"""How many queries, and examples, are compared. A change too slight to show in these is ignored."""
_FALSE_ALARM_RATE = 1e-3
"""The significance level of each kind of test."""
_MIN_CHANGE = 0.3
"""A change matters only if it concerns this share of the rows."""
_MIN_ROWS_FOR_DISTRIBUTIONS = 20
_MIN_ROWS_FOR_FAMILIARITY = 10
_TIE_TOLERANCE = 1e-6
"""Values of a feature that are no farther apart than this count as equal."""
_FAR_OUT_OF_RANGE = 1.5
"""A value is far out at this many times the examples' range from the middle of that range."""
_UNFAMILIAR = 0.05
"""The familiarity under which a row counts as unfamiliar."""
_MAX_COLUMNS_FOR_IMPORTANCE = 100
"""Each column's importance costs a prediction, so those of a wider table are not measured."""
_MIN_IMPORTANCE = 0.05
"""A change in a column is ignored if its importance is under this, and under half the mean."""


class QueriesDiffer(Notice):
    """The queries seem to come from another population than the examples."""

    how: str
    """The differences in words, such as "they are often blank in 'age'"."""
    says = (
        "The queries are unlike the examples: {how}. Answers may be worse than their confidence "
        "says. Check those columns, or label some rows like the queries."
    )


@dataclass(frozen=True)
class QuerySample:
    """A small random sample of queries, with what is needed to compare them with the examples.

    Each query is given a random key, and those with the lowest keys are kept. So the samples of
    several batches can be merged into a fair sample of them all.
    """

    random_keys: NDArray[np.float64]
    plain_features: NDArray[Any]
    """The features that need no encoder, without the flags for missing values."""
    blank_texts: NDArray[np.bool_]
    """Whether each query is blank in each text column that is checked: (queries, columns)."""
    familiarity: NDArray[Any]
    """Each query's familiarity, or 1 if there are plain features to compare instead."""

    @classmethod
    def from_prediction(cls, prediction: Prediction) -> "QuerySample":
        """Return a random sample of up to 200 of a prediction's rows, leaving out blank ones."""
        model = prediction.model
        table = prediction.table
        seed = table.start if table else 0
        random_keys = np.random.default_rng(seed).random(len(prediction.x))
        rows = random_keys.argsort()
        if prediction.blank is not None:  # Blank rows have a notice of their own.
            rows = rows[~to_numpy(prediction.blank)[rows]]
        rows = rows[:_SAMPLE_SIZE]

        x = prediction.x[rows]
        n_plain = len(_plain_centres(model))
        familiarity = np.ones(len(rows))
        if len(rows) and not n_plain:
            familiarity = Prediction(model, x).familiarity()
        return cls(
            random_keys=random_keys[rows],
            plain_features=to_numpy(x[:, :n_plain]),
            blank_texts=_mask_blank_texts(model, table, rows),
            familiarity=familiarity,
        )

    @classmethod
    def merge(cls, samples: Iterable["QuerySample"]) -> "QuerySample":
        """Merge the samples of several batches into one random sample of up to 200 queries."""
        samples = list(samples)
        random_keys = np.concatenate([sample.random_keys for sample in samples])
        rows = random_keys.argsort()[:_SAMPLE_SIZE]
        return cls(
            random_keys=random_keys[rows],
            plain_features=np.concatenate([sample.plain_features for sample in samples])[rows],
            blank_texts=np.concatenate([sample.blank_texts for sample in samples])[rows],
            familiarity=np.concatenate([sample.familiarity for sample in samples])[rows],
        )


def report_shift(model: Model, queries: QuerySample) -> None:
    """Give notice if the sampled `queries` are unlike the model's examples, and say in what way.

    Only large and significant changes count, and not in columns that the model hardly uses. With
    under two queries or distinct examples, nothing is tested.
    """
    # The examples are in a pseudo-random order, so the first distinct ones are a fair sample.
    example_rows = model.examples.first_of_group[:_SAMPLE_SIZE]
    if len(queries.random_keys) < 2 or len(example_rows) < 2:
        return

    positions = to_numpy(model.examples.positions[example_rows])
    changes = _find_text_changes(model, positions, queries)
    n_plain = len(_plain_centres(model))
    if n_plain:
        example_features = to_numpy(model.examples.x[example_rows, :n_plain])
        changes |= _find_plain_changes(model, example_features, queries.plain_features)
    changes = _drop_unimportant_columns(model, changes)

    if changes:
        notify(QueriesDiffer(_describe_changes(changes)))
    elif _are_too_many_unfamiliar(model, queries, n_examples=len(example_rows)):
        notify(QueriesDiffer(_describe_unfamiliar(model, queries)))


def _find_text_changes(
    model: Model, example_positions: NDArray[np.int64], queries: QuerySample
) -> dict[str, str]:
    """Return {name: "blank"} for each text column that is blank far more often in the queries.

    They are compared with the examples at `example_positions` in the model's training set. The
    result is always empty if the model reads only one column, or its columns have no names.
    """
    blank_examples = _mask_blank_texts(model, model.training_set.table, example_positions)
    has_risen = _has_share_risen(blank_examples, queries.blank_texts)
    names = _texts_checked_for_blanks(model)
    return {names[index]: "blank" for index in np.flatnonzero(has_risen)}


def _find_plain_changes(
    model: Model, example_features: NDArray[Any], query_features: NDArray[Any]
) -> dict[str, str]:
    """Return the non-text columns in which the queries differ greatly from the examples.

    A change must also be statistically significant. The result maps a column's name to words such
    as "far out of range". Both matrices hold those columns' features, with shape (rows, features).
    """
    n_examples, n_features = example_features.shape
    owners = np.array(model.featurizer.layout.owners[:n_features])
    first_features = np.flatnonzero(np.diff(owners, prepend=-1))
    names, has_levels = _identify_columns(model, owners[first_features].tolist())
    features = np.vstack([example_features, query_features])

    # A missing number is filled with the mean, and a new category sets none of the levels.
    is_level_set = features + _plain_centres(model) > 0.5
    has_no_level = ~np.logical_or.reduceat(is_level_set, first_features, axis=1)
    is_blank = np.where(has_levels, has_no_level, features[:, first_features] == 0)
    is_often_blank = _has_share_risen(is_blank[:n_examples], is_blank[n_examples:])

    low = example_features.min(axis=0)
    high = example_features.max(axis=0)
    is_feature_far = np.abs(features - (low + high) / 2) > _FAR_OUT_OF_RANGE * (high - low)
    is_far = is_feature_far[:, first_features] & ~has_levels
    is_often_far = _has_share_risen(is_far[:n_examples], is_far[n_examples:], n_tests=len(names))

    has_feature_shifted = _do_distributions_differ(features, n_examples)
    has_shifted = np.logical_or.reduceat(has_feature_shifted, first_features)

    # A column that fails several tests gets the last of their descriptions, the most specific.
    findings = {
        "higher, lower or otherwise different": has_shifted,
        "far out of range": is_often_far,
        "blank": is_often_blank & ~has_levels,
        "blank or of a new category": is_often_blank & has_levels,
    }
    return {
        names[index]: description
        for description, applies in findings.items()
        for index in np.flatnonzero(applies)
    }


def _identify_columns(model: Model, indices: list[int]) -> tuple[list[str], NDArray[np.bool_]]:
    """Return the names of the model's columns at `indices`, and whether each is categorical."""
    columns = model.featurizer.columns
    if not columns:
        return [f"x{index}" for index in indices], np.zeros(len(indices), dtype=bool)
    has_levels = [isinstance(columns[index], CategoryColumn | ChoicesColumn) for index in indices]
    return [columns[index].name for index in indices], np.array(has_levels)


def _drop_unimportant_columns(model: Model, changes: dict[str, str]) -> dict[str, str]:
    """Return `changes`, keyed by column name, without the columns that the model hardly uses.

    Those have a permutation importance under both 0.05 and half the mean. Nothing is dropped if the
    table has only one column, or over 100.
    """
    table = model.training_set.table
    if not changes or not 1 < table.width <= _MAX_COLUMNS_FOR_IMPORTANCE:
        return changes
    importances = dict(zip(table.columns, column_importances(model), strict=True))
    threshold = min(_MIN_IMPORTANCE, 0.5 / len(importances))
    return {name: how for name, how in changes.items() if importances.get(name, 1) >= threshold}


def _describe_changes(changes: dict[str, str]) -> str:
    """Return text such as "they are often blank in 'age'", from {column name: kind of change}.

    Columns with the same kind of change share a clause.
    """
    names_by_description: dict[str, list[str]] = {}
    for name, description in changes.items():
        names_by_description.setdefault(description, []).append(name)
    return "; ".join(
        f"they are often {description} in {format_list(names)}"
        for description, names in names_by_description.items()
    )


def _are_too_many_unfamiliar(model: Model, queries: QuerySample, n_examples: int) -> bool:
    """Return whether a far larger share of the queries than of the examples is unfamiliar.

    A row is unfamiliar if it lies farther from the examples than 95% of them lie from one another.
    The share must be significantly higher, by at least 30 points, with 10 or more rows on each
    side. `n_examples` is the size of the sample of examples, for the test of significance. It is
    always False if the model has columns other than text and images, which are compared instead.
    """
    n_reference = len(model.familiarity.reference)
    is_query_unfamiliar = queries.familiarity < _UNFAMILIAR
    if min(n_reference, len(is_query_unfamiliar)) < _MIN_ROWS_FOR_FAMILIARITY:
        return False
    # Familiarity is a rank among the examples, so a known share of those is unfamiliar.
    is_example_unfamiliar = np.arange(min(n_reference, n_examples)) < _UNFAMILIAR * n_examples
    return bool(_has_share_risen(is_example_unfamiliar, is_query_unfamiliar))


def _describe_unfamiliar(model: Model, queries: QuerySample) -> str:
    """Return a clause that says what share of the queries lies unusually far from the examples.

    It also names the model's text columns, if they have names.
    """
    share = (queries.familiarity < _UNFAMILIAR).mean()
    names = _named_text_columns(model)
    where = f" in {format_list(names)}" if names else ""
    return f"about {share:.0%} of them are unfamiliar{where}"


def _has_share_risen(
    before: NDArray[np.bool_], after: NDArray[np.bool_], n_tests: int = 1
) -> NDArray[np.bool_]:
    """Return whether each column's share of true values is much higher `after` than `before`.

    Both are masks with a row for each observation. The rise must be at least 0.3, and must pass a
    likelihood ratio test at a level that is divided among `n_tests` tests.
    """
    hits_before = before.sum(axis=0)
    hits_after = after.sum(axis=0)
    log_ratio = (
        _max_log_likelihood(hits_before, len(before))
        + _max_log_likelihood(hits_after, len(after))
        - _max_log_likelihood(hits_before + hits_after, len(before) + len(after))
    )
    is_large = hits_after / len(after) - hits_before / len(before) >= _MIN_CHANGE
    is_significant = log_ratio > math.log(n_tests / _FALSE_ALARM_RATE)
    return is_large & is_significant


def _max_log_likelihood(hits: NDArray[np.int64], n_trials: int) -> NDArray[Any]:
    """Return the log likelihood of each count of `hits` in `n_trials`, at its own observed rate."""
    misses = n_trials - hits
    log_hit_rate = np.log(np.maximum(hits, 1) / n_trials)
    log_miss_rate = np.log(np.maximum(misses, 1) / n_trials)
    return hits * log_hit_rate + misses * log_miss_rate


def _do_distributions_differ(features: NDArray[Any], n_examples: int) -> NDArray[np.bool_]:
    """Return whether each feature is distributed differently in the examples and in the queries.

    The first `n_examples` rows of `features` are the examples, and the rest are the queries. This
    is the two-sample Kolmogorov–Smirnov test, with its level divided among the features. The
    cumulative distributions must also differ by over 0.3, and each side must have at least 20 rows.
    """
    n_rows, n_features = features.shape
    n_queries = n_rows - n_examples
    if min(n_examples, n_queries) < _MIN_ROWS_FOR_DISTRIBUTIONS:
        return np.zeros(n_features, dtype=bool)

    values = np.ascontiguousarray(features.T)
    order = values.argsort(axis=1)
    cdf_steps = np.where(order < n_examples, 1 / n_examples, -1 / n_queries)
    cdf_gaps = np.abs(cdf_steps.cumsum(axis=1))[:, :-1]
    # Within a run of tied values, the order is arbitrary and so the gap means nothing.
    ends_run = np.diff(np.take_along_axis(values, order, axis=1), axis=1) > _TIE_TOLERANCE
    cdf_gaps *= ends_run

    log_odds = math.log(2 * n_features / _FALSE_ALARM_RATE)
    critical_gap = math.sqrt(log_odds / 2 * (1 / n_examples + 1 / n_queries))
    return np.asarray(cdf_gaps.max(axis=1) > max(critical_gap, _MIN_CHANGE))


def _plain_centres(model: Model) -> NDArray[Any]:
    """Return the value that was subtracted to centre each feature that is not an embedding.

    The features that flag missing values are left out. The result is empty if the model reads only
    text or images.
    """
    scaling = model.featurizer.scaling
    return scaling.centre if scaling else np.zeros(0)


def _named_text_columns(model: Model) -> list[str]:
    """Return the names of the model's text columns, or none if the user's columns had no names."""
    if model.training_set.table.form != "named":
        return []
    return [column.name for column in model.featurizer.columns or () if column.kind == "text"]


def _texts_checked_for_blanks(model: Model) -> list[str]:
    """Return the names of the text columns to check for more blanks in queries than in examples.

    There are none if the model has only one column, since a wholly blank row has its own notice.
    """
    has_several_columns = len(model.featurizer.columns or ()) > 1
    return _named_text_columns(model) if has_several_columns else []


def _mask_blank_texts(
    model: Model, table: Table | None, rows: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return a mask of the blank cells in the model's text columns, with shape (rows, columns).

    `rows` holds positions in `table`, and the columns are those of `_texts_checked_for_blanks`. A
    column that the table lacks is blank throughout. With no table, nothing counts as blank.
    """
    names = _texts_checked_for_blanks(model)
    is_blank = np.zeros((len(rows), len(names)), dtype=bool)
    if table is None:
        return is_blank
    table = model.featurizer.clean_texts(table.take(rows))
    for index, name in enumerate(names):
        name_in_table = table.find_column(name)
        if name_in_table:
            texts = format_cells(table.columns[name_in_table])
            is_blank[:, index] = [text == "" for text in texts]
        else:
            is_blank[:, index] = True
    return is_blank
