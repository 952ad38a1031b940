"""Reasons why an evaluation's scores may be better than new rows would show.

There are three checks: for a column that gives the target away, for a test file that repeats the
examples, and for drift over time or along the file. Each yields at most one finding.
"""

from collections.abc import Iterator

import numpy as np

from nearshot.data.matching import assign_row_ids, select_columns
from nearshot.data.table import Table
from nearshot.evaluation.cross_validation import OWN_METHOD, OutOfFold, refit_and_predict
from nearshot.evaluation.verdict import ModelFinding, compute_main_metric, compute_mean_z_score
from nearshot.model.model import Model
from nearshot.model.prediction import to_numpy
from nearshot.notices import collect_notices
from nearshot.targets.notation import Array
from nearshot.wording import format_count, format_list, format_metric_name, quote

_MIN_ROWS_FOR_LEAK = 20
_MAX_ROWS_FOR_LEAK = 2000
_MAX_UNEXPLAINED_BY_LEAK = 0.05
"""A column leaks the target if, alone, it leaves under this fraction of the ranks' variance."""

_MIN_OVERLAP = 0.9
"""The fraction of the test rows or of the examples that must be shared. Some are by chance."""

_MIN_ROWS_FOR_DRIFT = 40
_DRIFT_BLOCK_FRACTION = 0.2
"""The fraction of the examples, at either end, that is predicted from the rest alone."""
_MIN_SCORED_IN_BLOCK = 4
_MIN_DRIFT_Z = 3.0
"""By how many standard errors those rows must do worse than they did in cross-validation."""
_MIN_DRIFT_LOSS = 0.05
"""By how much they must do worse, in the mean of the scorer's `row_scores`."""
_MAX_DATE_COLUMNS = 2


# A column that gives the target away


def find_leaks(model: Model) -> Iterator[ModelFinding]:
    """Yield a warning of target leakage if one column alone predicts the target almost perfectly.

    The target's values are replaced by their ranks first. The column must leave under 5% of their
    variance, and one warning names all such columns. Text and images are not checked, and nor is a
    table with one column or under 20 distinct examples. At most `_MAX_ROWS_FOR_LEAK` are used.
    """
    from scipy.stats import rankdata

    examples = model.examples
    layout = examples.layout
    rows = examples.first_of_group[:_MAX_ROWS_FOR_LEAK]
    if len(rows) < _MIN_ROWS_FOR_LEAK or len(set(layout.owners)) < 2:
        return
    x = to_numpy(examples.x[rows])
    ranks = rankdata(to_numpy(examples.coder.to_codes(examples.y[rows])), axis=0)
    max_error = _MAX_UNEXPLAINED_BY_LEAK * ranks.var(axis=0).sum()

    columns = model.featurizer.columns
    column_of_feature = np.array(layout.owners[: layout.n_plain])
    leaking = []
    for column in np.unique(column_of_feature).tolist():
        features = x[:, np.flatnonzero(column_of_feature == column)]
        if _compute_lookup_error(features, ranks) < max_error:
            leaking.append(columns[column].name if columns else f"x{column}")
    if leaking:
        subject = f"Each of {format_list(leaking)}" if len(leaking) > 1 else format_list(leaking)
        yield ModelFinding(
            "leak",
            f"{subject} gives the target away: it is enough by itself. If it is known only after "
            "the answer is, the scores are too good to be true. Leave it out with --ignore.",
            tuple(leaking),
        )


def _compute_lookup_error(x: Array, y: Array) -> float:
    """Return the leave-one-out squared error of predicting `y` by looking up one column's value.

    `x` holds that column's features, (row, feature), and `y` is (row, output). A row's prediction
    is the mean `y` of the other rows with the same value. If there are none, it is the mean for the
    next lower and the next higher value.
    """
    _, value_of_row, sizes = np.unique(x, axis=0, return_inverse=True, return_counts=True)
    totals = np.zeros((len(sizes), y.shape[1]))
    np.add.at(totals, value_of_row, y)
    n_others = sizes[value_of_row, None] - 1
    mean_of_others = (totals[value_of_row] - y) / np.maximum(n_others, 1)

    # After padding, value i's mean is at i + 1, so its neighbours' are at i and i + 2.
    padded_means = np.pad(totals / sizes[:, None], ((1, 1), (0, 0)), "reflect")
    mean_of_neighbours = (padded_means[value_of_row] + padded_means[value_of_row + 2]) / 2
    predicted = np.where(n_others > 0, mean_of_others, mean_of_neighbours)
    return float(np.square(y - predicted).sum(axis=1).mean())


# A test file that repeats the examples


def find_test_overlap(model: Model, test: Table) -> Iterator[ModelFinding]:
    """Yield a finding if 90% or more of the `test` rows are the model's examples, or vice versa.

    Nothing is said if at most half of the examples are distinct, since such rows repeat by nature.
    """
    example_ids, test_ids = assign_row_ids(model.training_set.table, test)
    if 2 * len(set(example_ids)) <= len(example_ids):
        return
    is_example = np.isin(test_ids, example_ids)
    is_tested = np.isin(example_ids, test_ids)
    if max(is_example.mean(), is_tested.mean()) >= _MIN_OVERLAP:
        repeated_rows = format_count(int(is_example.sum()), "row")
        yield ModelFinding(
            "overlap",
            f"The test file repeats the examples in {repeated_rows}, so the scores are too good to "
            "be true. Test on other rows, or leave out --test.",
        )


# Drift


def find_drift(model: Model, results: OutOfFold) -> Iterator[ModelFinding]:
    """Yield a warning of drift if the last or first fifth of the examples is hard to predict.

    The examples are ordered by a date, or as in a file not sorted or grouped by its target, and
    each end is predicted from the rest alone. The warning comes if it does worse, by three standard
    errors and by 0.05 in mean score, than in `results`, the cross-validated predictions, for which
    each row's neighbours in time were among the examples. There is at most one warning, and none
    with under 40 rows.
    """
    if len(results.truth) < _MIN_ROWS_FOR_DRIFT:
        return
    for date_column, order in _list_orderings(model):
        size = round(_DRIFT_BLOCK_FRACTION * len(order))
        if date_column:
            cause = f"Time, in {quote(date_column)},"
            blocks = {"latest": order[-size:], "earliest": order[:size]}
        else:
            cause = "The order of the rows"
            blocks = {"last": order[-size:], "first": order[:size]}
        for end, block in blocks.items():
            decline = _describe_decline(model, results, block)
            if decline:
                yield ModelFinding(
                    "drift",
                    f"{cause} matters, so cross-validation flatters. On the {end} fifth of the "
                    f"rows, {decline} when they are answered from the others alone. To see what to "
                    "expect of new rows, score later ones with --test.",
                    (date_column,) if date_column else (),
                )
                return


def _list_orderings(model: Model) -> list[tuple[str | None, Array]]:
    """Return the orders in which to test the examples for drift, as pairs of a name and indices.

    The indices sort the training set. First come the orders by up to two date columns, each under
    its column's name. The file's own order follows, under None, unless it is the same as one of
    those, or the file is sorted or grouped by its target.
    """
    examples = model.examples
    date_columns = [column for column in model.candidate_columns if column.kind == "date"]
    orderings: list[tuple[str | None, Array]] = []
    for column in date_columns[:_MAX_DATE_COLUMNS]:
        with collect_notices():  # The fit has given them.
            # The first of a date's features is its time.
            times = column.read(select_columns(model.training_set.table, [column.name]))[:, 0]
        times = np.nan_to_num(times, nan=float(np.nanmean(times)))
        orderings.append((column.name, np.argsort(times, kind="stable")))

    file_order = np.arange(len(examples))
    is_by_date = any((order == file_order).all() for _, order in orderings)
    labels = to_numpy(examples.y[examples.positions.argsort()])
    if not is_by_date and not _is_sorted_or_grouped(labels):
        orderings.append((None, file_order))
    return orderings


def _is_sorted_or_grouped(y: Array) -> bool:
    """Return whether the encoded labels `y` rise, fall, or come in a few runs of equal values.

    A few means at most two for each distinct value, where the values occur at least twice on
    average.
    """
    _, ranks = np.unique(y.reshape(len(y), -1), axis=0, return_inverse=True)
    steps = np.diff(ranks)
    n_distinct = ranks.max() + 1
    is_grouped = np.count_nonzero(steps) < 2 * n_distinct <= len(y)
    return bool(is_grouped or (steps >= 0).all() or (steps <= 0).all())


def _describe_decline(model: Model, results: OutOfFold, block: Array) -> str | None:
    """Predict the examples at the positions `block` from the rest, and say if they do worse.

    They are compared with their cross-validated `results`. Return a phrase such as "accuracy falls
    from 0.90 to 0.60", or None if there is no clear decline or too little to test.
    """
    examples = model.examples
    group = to_numpy(examples.group[examples.positions.argsort()])
    is_training = ~np.isin(group, group[block])  # Copies of the block's rows are left out too.
    is_in_block = np.isin(results.positions, block)
    if is_in_block.sum() < _MIN_SCORED_IN_BLOCK:
        return None
    if not model.options.kind.notation.is_enough_to_fit(model.training_set.y[is_training]):
        return None
    rows = results.positions[is_in_block]
    with collect_notices():
        block_results = refit_and_predict(model, is_training, rows, baselines=False)

    # A row's score can depend on all the rows, so the block is scored in place among the others.
    scorer = results.scorer
    before = results.predictions[OWN_METHOD]
    after = before.copy()
    after[is_in_block] = block_results.predictions[OWN_METHOD]
    losses = scorer.row_scores(results.truth, before) - scorer.row_scores(results.truth, after)
    _, group_of_row = np.unique(group[rows], return_inverse=True)
    group_losses = np.bincount(group_of_row, losses[is_in_block]) / np.bincount(group_of_row)
    if compute_mean_z_score(group_losses) < _MIN_DRIFT_Z or group_losses.mean() < _MIN_DRIFT_LOSS:
        return None

    metric, value_before = compute_main_metric(scorer, block_results.truth, before[is_in_block])
    _, value_after = compute_main_metric(scorer, block_results.truth, after[is_in_block])
    direction = "falls" if scorer.metric_sign > 0 else "rises"
    return f"{format_metric_name(metric)} {direction} from {value_before:.2f} to {value_after:.2f}"
