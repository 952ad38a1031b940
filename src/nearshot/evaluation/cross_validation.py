"""Held-out answers, beside the usual baselines on the same features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.model.fitting import refit
from nearshot.model.model import Fitted, to_numpy
from nearshot.notices import Notice, collected, notify
from nearshot.progress import progress
from nearshot.wording import Option

OURS = "nearshot"
LEVEL = 0.9
LEVELS = (0.5, 0.8, LEVEL, 0.95)


class UnseenLabels(Notice):
    labels: list[Any]
    says = "No example has the label {labels:list}, so those rows count as wrong."


class LoneExamples(Notice):
    rows: int
    says = "Not scored, as the only example of its class: {rows:#row}."


@dataclass(frozen=True)
class OutOfFold:
    """Answers for rows that the models had not seen."""

    rows: NDArray[np.int64]
    truth: NDArray[Any]
    predictions: dict[str, NDArray[Any]]
    uncertainty: NDArray[Any]
    """Our probability of each class, or our interval's two ends at each of LEVELS."""
    classes: NDArray[Any] | None
    n_folds: int | None = None


def try_on(fitted: Fitted, rows: Table, truth: NDArray[Any], *, peers: bool = True) -> OutOfFold:
    layout, encoded = fitted.featurizer.layout, fitted.encode(rows)
    x, queries = (to_numpy(layout.without_openings(part)) for part in (fitted.examples.x, encoded))
    y, found = fitted.given.y[to_numpy(fitted.examples.rows)], fitted.scores(encoded)
    if fitted.classes is None:
        models = {
            "ridge regression": RidgeCV(np.logspace(-3, 3, 13)),
            "1-NN": KNeighborsRegressor(1),
        }
        distances = fitted.familiarity.distances(encoded)
        with collected():
            uncertainty = np.stack(
                [fitted.interval(found, distances, level) for level in LEVELS], axis=1
            )
    else:
        # Unit vectors are small, and need far less regularising than standardised columns.
        linear = LogisticRegression(C=1 if layout.n_plain else 100, max_iter=1000)
        models = {"logistic regression": linear, "1-NN": KNeighborsClassifier(1)}
        uncertainty = to_numpy(found.softmax(dim=-1))
        if unseen := sorted(set(truth.tolist()) - set(fitted.classes.tolist())):
            notify(UnseenLabels(unseen))
    predictions = {OURS: fitted.predictions(found)}
    if peers:
        for name, peer in models.items():
            is_constant = len(x) < 2 or (y == y[0]).all()
            predictions[name] = (
                y[[0] * len(truth)] if is_constant else peer.fit(x, y).predict(queries)
            )
    return OutOfFold(np.arange(len(truth)), truth, predictions, uncertainty, fitted.classes)


def can_cross_validate(fitted: Fitted) -> bool:
    return bool(fitted.examples.can_hold_out.any()) and len(fitted.examples.first_of_group) >= 3


def cross_validate(fitted: Fitted, n_folds: int, part: float = 1.0) -> OutOfFold:
    """Refit on all but each fold, settings and scaling included. Copies stay in one fold."""
    examples, given = fitted.examples, fitted.given
    back = examples.rows.argsort()
    folds = np.where(
        to_numpy(examples.can_hold_out[back]), to_numpy(examples.folds(n_folds)[back]), -1
    )
    if not can_cross_validate(fitted):
        raise InputError(
            "Accuracy cannot be estimated: with one example in each class, or under three in all, "
            "none can be held out. Label more rows, or pass ",
            Option("test", "FILE"),
            ".",
        )
    if lone := int((folds < 0).sum()):
        notify(LoneExamples(lone))

    trials, held = [], [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])]
    with (
        progress("Cross-validating", len(held)) as advance,
        collected(),
    ):
        for rows in held:
            rest = refit(fitted, _thin(fitted, np.delete(np.arange(len(folds)), rows), part))
            trials.append(
                replace(
                    try_on(rest, given.rows.take(rows), given.y[rows], peers=part == 1), rows=rows
                )
            )
            advance(1)
    return replace(join(trials), n_folds=len(held))


def thinned(fitted: Fitted, part: float) -> Fitted:
    """Fitted again on this share of each class's examples."""
    with collected():
        return (
            fitted
            if part == 1
            else refit(fitted, _thin(fitted, np.arange(len(fitted.examples)), part))
        )


def _thin(fitted: Fitted, rows: NDArray[np.int64], part: float) -> NDArray[np.int64]:
    rows = rows[np.argsort(to_numpy(fitted.examples.rows.argsort())[rows])]
    labels = np.zeros(len(rows)) if fitted.classes is None else fitted.given.y[rows]
    each = (rows[labels == label] for label in np.unique(labels))
    return np.sort(np.concatenate([own[: max(1, round(part * len(own)))] for own in each]))


def join(trials: list[OutOfFold]) -> OutOfFold:
    """One trial of all their rows, in order, over all their classes."""
    order = np.argsort(np.concatenate([trial.rows for trial in trials]))

    def joined(parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate(list(parts))[order]

    classes, uncertainties = None, [trial.uncertainty for trial in trials]
    if each := [trial.classes for trial in trials if trial.classes is not None]:
        classes = np.unique(np.concatenate(each))
        uncertainties = [
            p @ (own[:, None] == classes) for p, own in zip(uncertainties, each, strict=True)
        ]
    predictions = {
        name: joined(t.predictions[name] for t in trials) for name in trials[0].predictions
    }
    rows, truth = joined(t.rows for t in trials), joined(t.truth for t in trials)
    return OutOfFold(rows, truth, predictions, joined(uncertainties), classes, trials[0].n_folds)
