"""How scores flatter: a column that gives the target away, a test of seen rows, and drift."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearshot.data.matching import assign_row_ids
from nearshot.data.table import Table
from nearshot.evaluation.cross_validation import OURS, OutOfFold, refit, try_on
from nearshot.evaluation.verdict import Finding, standard_errors
from nearshot.model.model import Model
from nearshot.model.prediction import to_numpy
from nearshot.notices import collected
from nearshot.targets.notation import Array
from nearshot.wording import format_count, format_list, format_metric_name, quote

_FEWEST_ROWS, _MOST_ROWS, _LEAK = 20, 2000, 0.05
_BLOCK, _CLEAR, _LEAST_LOSS, _MOST_DATES = 0.2, 3.0, 0.05, 2
_NEARLY_ALL = 0.9


def leaks(model: Model) -> Iterator[Finding]:
    """Columns that alone leave a twentieth of the target's variance, in ranks, unexplained."""
    from scipy.stats import rankdata

    examples, columns = model.examples, model.featurizer.columns
    rows, owners = examples.first_of_group[:_MOST_ROWS], np.array(examples.layout.owners)
    if len(rows) < _FEWEST_ROWS or len(set(owners)) < 2:
        return
    x, owners = to_numpy(examples.x[rows]), owners[: examples.layout.n_plain]
    y = rankdata(to_numpy(examples.coder.to_codes(examples.y[rows])), axis=0)
    telling = [
        columns[owner].name if columns else f"x{owner}"
        for owner in np.unique(owners).tolist()
        if _left_out_error(x[:, np.flatnonzero(owners == owner)], y) < _LEAK * y.var(axis=0).sum()
    ]
    if telling:
        yield Finding(
            "leak",
            f"{'Each of ' * (len(telling) > 1)}{format_list(telling)} gives the target away: it is "
            "enough by itself. If it is known only after the answer is, the scores are too good to "
            "be true. Leave it out with --ignore.",
            tuple(telling),
        )


def _left_out_error(x: Array, y: Array) -> float:
    """Of answering from the other rows with its value or, with none, the values either side."""
    _, value, sizes = np.unique(x, axis=0, return_inverse=True, return_counts=True)
    totals = np.zeros((len(sizes), y.shape[1]))
    np.add.at(totals, value, y)
    means = np.pad(totals / sizes[:, None], ((1, 1), (0, 0)), "reflect")
    others = sizes[value, None] - 1
    beside = (means[value] + means[value + 2]) / 2
    guesses = np.where(others, (totals[value] - y) / np.maximum(others, 1), beside)
    return float(np.square(y - guesses).sum(axis=1).mean())


def overlap(model: Model, test: Table) -> Iterator[Finding]:
    """Whether either holds nearly all the other's rows. Some are shared by chance."""
    own, asked = assign_row_ids(model.training_set.table, test)
    if 2 * len(set(own)) <= len(own) or not len(own):  # Such rows repeat by nature.
        return
    seen = np.isin(asked, own)
    if max(seen.mean(), np.isin(own, asked).mean()) >= _NEARLY_ALL:
        yield Finding(
            "overlap",
            f"The test file repeats the examples in {format_count(int(seen.sum()), 'row')}, so "
            "the scores are too good to be true. Test on other rows, or leave out --test.",
        )


def drift(model: Model, found: OutOfFold) -> Iterator[Finding]:
    """Whether the first or last rows, by date or in the file, do far worse from the rest alone."""
    if len(found.truth) < 2 * _FEWEST_ROWS:
        return
    for column, order in _orders(model):
        size = round(_BLOCK * len(order))
        for is_last, block in ((True, order[-size:]), (False, order[:size])):
            if scores := _loss_at(model, found, block):
                ends = ("earliest", "latest") if column else ("first", "last")
                yield Finding(
                    "drift",
                    f"{f'Time, in {quote(column)},' if column else 'The order of the rows'} "
                    f"matters, so cross-validation flatters. On the {ends[is_last]} fifth of the "
                    f"rows, {scores} when they are answered from the others alone. To see what to "
                    "expect of new rows, score later ones with --test.",
                    (column,) if column else (),
                )
                return


def _orders(model: Model) -> Iterator[tuple[str | None, Array]]:
    """The examples' positions by each date, and as they came unless that is by their target."""
    examples, columns = model.examples, model.featurizer.columns or ()
    positions, own = to_numpy(examples.positions), np.arange(len(examples))
    orders: dict[str | None, Array] = {}
    for owner in [i for i, column in enumerate(columns) if column.kind == "date"][:_MOST_DATES]:
        days = to_numpy(examples.x[:, examples.layout.owners.index(owner)])
        orders[columns[owner].name] = positions[np.lexsort((positions, days))]
        yield columns[owner].name, orders[columns[owner].name]
    y = to_numpy(examples.y)[positions.argsort()].reshape(len(own), -1)
    values = np.unique(y, axis=0, return_inverse=True)[1]
    steps, distinct = np.diff(values), values.max() + 1
    is_grouped = np.count_nonzero(steps) < 2 * distinct <= len(own)
    is_sorted = is_grouped or (steps >= 0).all() or (steps <= 0).all()
    if not is_sorted and not any((order == own).all() for order in orders.values()):
        yield None, own


def _loss_at(model: Model, found: OutOfFold, block: Array) -> str | None:
    """How the main score of these rows falls, if it clearly does."""
    group, given = (
        to_numpy(model.examples.group[model.examples.positions.argsort()]),
        model.training_set,
    )
    allowed, places = ~np.isin(group, group[block]), np.isin(found.positions, block)
    if places.sum() < _BLOCK * _FEWEST_ROWS or not model.options.kind.notation.is_enough_to_fit(
        given.y[allowed]
    ):
        return None
    rows, scorer = found.positions[places], found.scorer
    with collected():
        rest = refit(model, 1.0, allowed)
        rest = replace(rest, training_set=replace(rest.training_set, vectors=given.vectors))
        tried = try_on(rest, given.table.take(rows), given.y[rows], rows, baselines=False)
    before, after = found.predictions[OURS], found.predictions[OURS].copy()
    after[places] = tried.predictions[OURS]
    losses = scorer.row_scores(found.truth, before) - scorer.row_scores(found.truth, after)
    copies = np.unique(group[rows], return_inverse=True)[1]
    once = np.bincount(copies, losses[places]) / np.bincount(copies)
    if standard_errors(once) < _CLEAR or once.mean() < _LEAST_LOSS:
        return None
    (name, was), (_, now) = (
        next(iter(scorer.metrics(tried.truth, one[places], 0).items())) for one in (before, after)
    )
    moves = "falls" if scorer.metric_sign > 0 else "rises"
    return f"{format_metric_name(name)} {moves} from {was.value:.2f} to {now.value:.2f}"
