"""The reasons for a prediction: which columns, words or regions of the row decided it.

A *plain* column, one that needs no encoder, is weighed by its share of the change in score from the
mean example to the row. A word or a region is weighed by how far the score falls without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.data.cells import format_cells
from nearshot.data.output_columns import reason_column_pair
from nearshot.data.table import Table
from nearshot.model.model import Model
from nearshot.model.occlusion import make_variants
from nearshot.model.prediction import Prediction, predict_rows, to_numpy
from nearshot.notices import collect_notices

_PAIRS_AT_ONCE = 2**18
"""How many pairs of a row and an example are weighed at once.

They are few enough to stay in the processor's cache, which each column passes over once.
"""
_MIN_ROWS_AT_ONCE = 64
_VARIANTS_AT_ONCE = 1024

_Part = int | str
"""A part of a row: the index of a plain column, or else a word, a region's name or a guess."""


@dataclass(frozen=True)
class Reasons:
    """The parts of one row that decided its prediction, as an estimator reports them.

    The parts that speak most for the prediction come first, and ``base + weights.sum()`` equals
    ``score`` to within rounding. Reasons describe the model, and not what causes what in the world.

    Attributes
    ----------
    names : list of str
        The parts of the row: names of columns, words of its text, or regions of its image, such as
        "top left". Of a long text, only the few most promising words are listed.
    weights : ndarray of shape (n_parts,)
        What each part adds to the score. For a column, that is its share of the change from the
        mean example's score to this row's. For a word or a region, it is how far the score falls
        when that part is taken out.
    base : float
        The rest of the score: that of the mean example, and whatever the listed parts do not
        account for.
    score : float
        The quantity that is explained. For a number it is the prediction, and for a class it is
        the predicted class's logit, less the mean logit of all the classes.

    See Also
    --------
    Explanation : The same score, split among the examples.
    """

    names: list[str]
    weights: NDArray[np.float64]
    base: float
    score: float


class _RankedParts(NamedTuple):
    """The parts of one row and their weights, the strongest support for its prediction first."""

    parts: list[_Part]
    weights: NDArray[np.float64]


class _Weighing(NamedTuple):
    """The weights of the parts of every row in a batch."""

    column_names: list[str]
    """The names of the plain columns, which a part that is an integer indexes."""
    scores: Tensor
    """The score that is explained in each row."""
    rows: Iterator[_RankedParts]
    """Each row's parts. They are ranked on demand, so that a wide table's are not all held."""


def find_reasons(prediction: Prediction, n_reasons: int = 3) -> list[Reasons]:
    """Return the parts of each row that decided its prediction, with their weights.

    A part is a column such as a number or a category, a word of the row's text, or a region of its
    image. Every such column and region is weighed, but of a long text only the words likeliest to
    be the `n_reasons` best.
    """
    weighing = _weigh_parts(prediction, n_reasons)
    results = []
    for score, (parts, weights) in zip(weighing.scores.tolist(), weighing.rows, strict=True):
        names = [weighing.column_names[part] if isinstance(part, int) else part for part in parts]
        results.append(Reasons(names, weights, base=score - float(weights.sum()), score=score))
    return results


def reason_columns(prediction: Prediction, n_reasons: int) -> list[pl.Series]:
    """Return the output columns that give each row's `n_reasons` strongest reasons.

    A reason is a column, a word or an image's region that swayed the row's prediction. For classes,
    they are ranked by signed weight, not by size. Each rank has a column of descriptions, such as
    "age = 42", and one of weights. Reasons of weight zero are left out, and a row with too few has
    nulls.
    """
    if not n_reasons:
        return []
    weighing = _weigh_parts(prediction, n_reasons)
    table = prediction.table
    cells_by_column: dict[int, list[str]] = {}

    def describe(part: _Part, row: int) -> str:
        """Return the text for one reason in `row`, such as "age = 42".

        `part` is a column's index, or else a word or the name of an image's region, which is
        returned as it is.
        """
        if isinstance(part, str) or table is None:
            return str(part)
        name = weighing.column_names[part]
        if part not in cells_by_column:
            cells_by_column[part] = _read_cells(table, name)
        value = cells_by_column[part][row]
        return f"{name} = {value}" if value else f"{name} is empty"

    n_rows = len(prediction.x)
    descriptions: list[list[str | None]] = [[None] * n_rows for _ in range(n_reasons)]
    weights: list[list[float | None]] = [[None] * n_rows for _ in range(n_reasons)]
    for row, ranked in enumerate(weighing.rows):
        strongest = np.flatnonzero(ranked.weights)[:n_reasons].tolist()
        for rank, index in enumerate(strongest):
            descriptions[rank][row] = describe(ranked.parts[index], row)
            weights[rank][row] = ranked.weights.item(index)

    columns = []
    for rank in range(n_reasons):
        description_name, weight_name = reason_column_pair(rank + 1)
        columns.append(pl.Series(description_name, descriptions[rank], pl.String))
        columns.append(pl.Series(weight_name, weights[rank], pl.Float64))
    return columns


@torch.no_grad()
def count_swap_predictions(model: Model) -> int:
    """Return how many extra predictions it takes to explain one row by its non-text columns.

    Each such column's effect is found by predicting again with the examples' mean values swapped
    in. The count is two for each column, plus two. It is 0 if there are no such columns, or if the
    learner can split its output among them itself.
    """
    n_plain = _count_plain_features(model)
    if not n_plain:
        return 0
    learner = model.solution.learner
    row = model.examples.placeholder_row.to(learner.dtype)
    direction = torch.zeros_like(model.output_function(model.examples.placeholder_row)).to(row)
    trial = learner.attribute_to_features(model.solution.state, row, row, direction, n_plain)
    if trial is not None:
        return 0
    n_columns = len(set(model.featurizer.layout.owners[:n_plain]))
    return 2 + 2 * n_columns  # As in `_weigh_columns_by_swapping`.


def _read_cells(table: Table, column_name: str) -> list[str]:
    """Return the text of each cell in a column, which is empty throughout if `table` lacks it."""
    name_in_table = table.find_column(column_name)
    return format_cells(table.columns[name_in_table]) if name_in_table else [""] * len(table)


def _count_plain_features(model: Model) -> int:
    """Return how many leading features come straight from columns, and not from an encoder."""
    layout = model.featurizer.layout
    if model.featurizer.encoders:
        return layout.n_plain
    return min(model.examples.x.shape[1], len(layout.owners))


@torch.no_grad()
def _weigh_parts(prediction: Prediction, n_reasons: int) -> _Weighing:
    """Measure how much each column, word or image region of each row adds to its prediction.

    The result holds the names of the non-text columns, each row's explained score, and an iterator
    over the rows' parts and weights, the most supportive first. Text is weighed word by word, and
    of a long text only the words likeliest to be the `n_reasons` strongest.
    """
    direction = prediction.coder.explained_direction(prediction.decided).to(prediction.x)
    scores = (direction * prediction.scores).sum(dim=-1)
    column_names, column_weights = _weigh_columns(prediction, direction)
    removed_parts, score_drops = _weigh_by_occlusion(prediction, direction, scores, n_reasons)
    for row, (guess, drop) in _weigh_guesses(prediction, direction, scores).items():
        removed_parts[row].append(guess)
        score_drops[row].append(drop)
    supporting_signs = prediction.supporting_sign.tolist()

    def rank_parts(row: int) -> _RankedParts:
        """Return one row's columns, words and regions with their weights, most supportive first."""
        parts: list[_Part] = [*range(len(column_names)), *removed_parts[row]]
        weights = np.concatenate([column_weights[row], score_drops[row]])
        strengths = prediction.coder.contribution_strength(weights, supporting_signs[row])
        order = np.argsort(-strengths, kind="stable")
        return _RankedParts([parts[index] for index in order.tolist()], weights[order])

    return _Weighing(column_names, scores, map(rank_parts, range(len(scores))))


def _weigh_by_occlusion(
    prediction: Prediction, direction: Tensor, scores: Tensor, n_reasons: int
) -> tuple[list[list[str]], list[list[float]]]:
    """Remove each row's words or image regions in turn, and measure how far its score falls.

    Return two lists, with a list for each row: the parts that were tried, and their falls. `scores`
    holds the score that is explained in each row. It is the sum of the row's class scores weighted
    by `direction`, of shape (rows, channels). Of a long text, only the words likeliest to be the
    `n_reasons` strongest are tried.
    """
    removed_parts: list[list[str]] = [[] for _ in range(len(scores))]
    score_drops: list[list[float]] = [[] for _ in range(len(scores))]
    # Any notices about these rows were given when they were first predicted.
    with collect_notices():
        for variants in make_variants(prediction, direction, n_reasons):
            rows = variants.source_rows
            batches = variants.table.split(_VARIANTS_AT_ONCE)
            variant_scores = torch.cat(
                [_score_variants(prediction.model, batch) for batch in batches]
            )
            drops = scores[rows] - (direction[rows] * variant_scores).sum(dim=-1)
            for row, part, drop in zip(rows, variants.removed_parts, drops.tolist(), strict=True):
                removed_parts[row].append(part)
                score_drops[row].append(drop)
    return removed_parts, score_drops


def _weigh_guesses(
    prediction: Prediction, direction: Tensor, scores: Tensor
) -> dict[int, tuple[str, float]]:
    """Measure how far each row's score falls without another model's guess, if that is a feature.

    The result gives each row with a guess its description, such as "rule = spam", and the fall.
    `direction` and `scores` are as for `_weigh_by_occlusion`.
    """
    span, table = prediction.model.featurizer.layout.guesses, prediction.table
    if span is None or table is None or table.guesses is None:
        return {}
    x = prediction.x.clone()
    x[:, slice(*span)] = prediction.model.examples.mean_row[:, slice(*span)]
    unguided = Prediction(prediction.model, x, table, prediction.blank)
    drops = (scores - (direction * unguided.scores).sum(dim=-1)).tolist()
    guesses = format_cells(table.guesses)
    return {
        row: (f"{table.guesses.name} = {guess}", drops[row])
        for row, guess in enumerate(guesses)
        if guess
    }


def _score_variants(model: Model, variants: Table) -> Tensor:
    """Return the scores of rows whose texts were cleaned before each lost a word.

    They are not cleaned again, since that could take out more than the one word.
    """
    reader = replace(model, featurizer=model.featurizer.without_cleaning())
    read = predict_rows(reader, variants)
    # The model itself has its keys folded already, which its copy would do again.
    return Prediction(model, read.x, variants, read.blank).scores


def _weigh_columns(
    prediction: Prediction, direction: Tensor
) -> tuple[list[str], NDArray[np.float64]]:
    """Return the names of the plain (not text or image) columns, and what each adds to each score.

    The weights have shape (rows, columns), and are relative to a row that has the examples' mean in
    all those columns. A row's score is the sum of its class scores weighted by `direction`, of
    shape (rows, channels).
    """
    model = prediction.model
    n_plain = _count_plain_features(model)
    if not n_plain:
        return [], np.empty((len(prediction.x), 0))
    feature_owners = prediction.x.new_tensor(model.featurizer.layout.owners[:n_plain]).long()
    owners, column_of_feature = feature_owners.unique(return_inverse=True)
    columns = model.featurizer.columns
    names = [columns[owner].name if columns else f"x{owner}" for owner in owners.tolist()]

    weights = _weigh_columns_exactly(prediction, direction, column_of_feature, len(names))
    if weights is None:
        weights = _weigh_columns_by_swapping(prediction, direction, column_of_feature)
    return names, to_numpy(weights)


def _weigh_columns_exactly(
    prediction: Prediction, direction: Tensor, column_of_feature: Tensor, n_columns: int
) -> Tensor | None:
    """Return what each column adds to each row's score, by the learner's own attribution.

    The result is float64, with shape (rows, `n_columns`), or None if the learner has no such
    method. Only columns other than text and images count, and `column_of_feature` gives the column
    of each of their features. A row's score is the sum of its class scores weighted by `direction`.
    """
    model = prediction.model
    learner = model.solution.learner
    mean_row = model.examples.mean_row
    # The learner splits a change in its raw output, which this slope turns into a change in score.
    mean_outputs = Prediction(model, mean_row).outputs
    slope = prediction.calibration.secant_slope(mean_outputs, prediction.outputs)
    output_direction = direction * slope

    rows_at_once = max(_MIN_ROWS_AT_ONCE, _PAIRS_AT_ONCE // max(1, len(model.examples)))
    strips = zip(
        prediction.x.split(rows_at_once), output_direction.split(rows_at_once), strict=True
    )
    strip_weights = []
    for strip_x, strip_direction in strips:
        check_cancelled()
        feature_weights = learner.attribute_to_features(
            model.solution.state,
            strip_x.to(learner.dtype),
            mean_row.to(learner.dtype),
            strip_direction.to(learner.dtype),
            len(column_of_feature),
        )
        if feature_weights is None:
            return None
        column_weights = feature_weights.new_zeros(len(strip_x), n_columns)
        strip_weights.append(column_weights.index_add_(1, column_of_feature, feature_weights))
    return torch.cat(strip_weights).double()


def _weigh_columns_by_swapping(
    prediction: Prediction, direction: Tensor, column_of_feature: Tensor
) -> Tensor:
    """Return what each column adds to each row's score, by swapping in the examples' mean values.

    A column's weight is the average of two changes in score: from restoring it alone to a row of
    means, and from restoring it last. The result is float64, with shape (rows, columns). Only
    columns other than text and images count, and `column_of_feature` gives the column of each of
    their features. A row's score is the sum of its class scores weighted by `direction`.
    """
    x = prediction.x
    mean_row = prediction.model.examples.mean_row

    def score_hiding(is_hidden: Tensor) -> Tensor:
        """Return each row's score when the features in the mask are set to the examples' mean."""
        check_cancelled()
        is_hidden = torch.nn.functional.pad(is_hidden, (0, x.shape[1] - len(is_hidden)))
        scores = Prediction(prediction.model, torch.where(is_hidden, mean_row, x)).scores
        return (direction * scores).sum(dim=-1)

    no_features = torch.zeros_like(column_of_feature, dtype=torch.bool)
    total_change = score_hiding(no_features) - score_hiding(~no_features)
    doubled_weights = []
    for column in column_of_feature.unique():
        without_column = score_hiding(column_of_feature == column)
        column_alone = score_hiding(column_of_feature != column)
        # This is (whole row − without the column) + (the column alone − no column).
        doubled_weights.append(total_change - without_column + column_alone)
    return torch.stack(doubled_weights, dim=1).double() / 2
