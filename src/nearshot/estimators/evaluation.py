"""Held-out scores with their uncertainty, beside the usual baselines on the same features."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from nearshot.encoders.featurizer import Rows
from nearshot.errors import InputError, notify
from nearshot.estimators.fitted import Fitted, to_numpy
from nearshot.estimators.fitting import refit
from nearshot.estimators.inputs import take
from nearshot.progress import progress
from nearshot.wording import count, listing

OURS = "nearshot"
LEVEL = 0.9
_RESAMPLES = 1000


class Score(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Trial:
    """Answers for rows that the models had not seen."""

    rows: NDArray[np.int64]
    truth: NDArray[Any]
    predictions: dict[str, NDArray[Any]]
    uncertainty: NDArray[Any]
    """Our probability of each class, or our interval's two ends."""
    classes: NDArray[Any] | None
    n_folds: int | None = None


def try_on(fitted: Fitted, rows: Rows, truth: NDArray[Any]) -> Trial:
    layout, encoded = fitted.featurizer.layout, fitted.encode(rows)
    x, queries = (to_numpy(layout.without_openings(part)) for part in (fitted.examples.x, encoded))
    y, found = fitted.given.y[to_numpy(fitted.examples.rows)], fitted.scores(encoded)
    if fitted.classes is None:
        peers = {
            "ridge regression": RidgeCV(np.logspace(-3, 3, 13)),
            "1-NN": KNeighborsRegressor(1),
        }
        uncertainty = fitted.interval(found, fitted.familiarity.distances(encoded), LEVEL)
    else:
        # Unit vectors are small, and need far less regularising than standardised columns.
        linear = LogisticRegression(C=1 if layout.n_plain else 100, max_iter=1000)
        peers = {"logistic regression": linear, "1-NN": KNeighborsClassifier(1)}
        uncertainty = to_numpy(found.softmax(dim=-1))
        if unseen := sorted(set(truth.tolist()) - set(fitted.classes.tolist())):
            notify(f"No example has the label {listing(unseen)}, so those rows count as wrong.")
    predictions = {OURS: fitted.predictions(found)}
    with warnings.catch_warnings(action="ignore"):
        for name, peer in peers.items():
            is_constant = len(x) < 2 or (y == y[0]).all()
            predictions[name] = (
                y[[0] * len(truth)] if is_constant else peer.fit(x, y).predict(queries)
            )
    return Trial(np.arange(len(truth)), truth, predictions, uncertainty, fitted.classes)


def cross_validate(fitted: Fitted, n_folds: int) -> Trial:
    """Refit on all but each fold, settings and scaling included. Copies stay in one fold."""
    examples, given = fitted.examples, fitted.given
    back = examples.rows.argsort()
    folds = np.where(
        to_numpy(examples.can_hold_out[back]), to_numpy(examples.folds(n_folds)[back]), -1
    )
    if (folds < 0).all() or len(examples.first_of_group) < 3:
        raise InputError(
            "Accuracy cannot be estimated: with one example in each class, or under three in all, "
            "none can be held out. Label more rows, or pass --test FILE."
        )
    if lone := int((folds < 0).sum()):
        notify(f"Not scored, as the only example of its class: {count(lone, 'row')}.")

    trials, held = [], [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])]
    with (
        progress("Cross-validating", len(held)) as advance,
        warnings.catch_warnings(action="ignore"),
    ):
        for rows in held:
            rest = refit(fitted, np.delete(np.arange(len(folds)), rows))
            trials.append(replace(try_on(rest, take(given.rows, rows), given.y[rows]), rows=rows))
            advance(1)
    return replace(join(trials), n_folds=len(held))


def join(trials: list[Trial]) -> Trial:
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
    return Trial(rows, truth, predictions, joined(uncertainties), classes, trials[0].n_folds)


def scores(trial: Trial, seed: int) -> dict[str, dict[str, Score]]:
    """Each method's measures. Shares get Wilson intervals; the rest are bootstrapped over rows."""
    found: dict[str, dict[str, Score]] = {}
    for name, predicted in trial.predictions.items():
        # Sorted, so that the resamples do not depend on the order of the rows.
        order = np.lexsort((predicted.astype(str), trial.truth.astype(str)))
        truth, predicted = trial.truth[order], predicted[order]
        measures = _number_scores if trial.classes is None else _class_scores
        found[name] = measures(truth, predicted, seed)
    return found


def share(hits: NDArray[np.bool_]) -> Score:
    interval = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Score(float(hits.mean()), float(interval.low), float(interval.high))


def _class_scores(truth: NDArray[Any], predicted: NDArray[Any], seed: int) -> dict[str, Score]:
    right = truth == predicted
    _, labels, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    hits = np.bincount(labels, right)
    # Jeffreys' prior keeps a class that is all right in three rows from looking certain.
    recalls = (hits + 0.5) / (sizes + 1)
    doubt = 1.96 * np.sqrt((recalls * (1 - recalls) / sizes).sum()) / len(sizes)
    balanced = float((hits / sizes).mean())
    interval = np.clip([balanced - doubt, balanced + doubt], 0, 1).tolist()
    return {"accuracy": share(right), "balanced_accuracy": Score(balanced, *interval)}


def _number_scores(truth: NDArray[Any], predicted: NDArray[Any], seed: int) -> dict[str, Score]:
    errors = predicted - truth

    def resampled(measure: Callable[[Any], Any]) -> Score:
        rng = np.random.default_rng(seed)
        samples = (rng.integers(len(truth), size=len(truth)) for _ in range(_RESAMPLES))
        # R² has no meaning for a resample whose true values are all the same.
        draws = [measure(rows) for rows in samples if np.ptp(truth[rows]) or not np.ptp(truth)]
        return Score(float(measure(slice(None))), *np.quantile(draws, [0.025, 0.975]).tolist())

    def r2(rows: Any) -> float:
        error, spread = np.mean(errors[rows] ** 2), truth[rows].var()
        return float(1 - error / spread if spread else error == 0)

    return {
        "r2": resampled(r2),
        "rmse": resampled(lambda rows: np.sqrt(np.mean(errors[rows] ** 2))),
        "mae": resampled(lambda rows: np.mean(np.abs(errors[rows]))),
    }


def calibration_error(confidence: NDArray[Any], right: NDArray[np.bool_], bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over equally wide bins of confidence."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(right))


def honesty(trial: Trial) -> dict[str, float]:
    """Whether our stated uncertainty matched what happened."""
    if trial.classes is None:
        lower, upper = trial.uncertainty.T
        covered = (lower <= trial.truth) & (trial.truth <= upper)
        return {"level": LEVEL, "coverage": float(covered.mean())}
    confidence, right = trial.uncertainty.max(axis=1), trial.predictions[OURS] == trial.truth
    return {
        "mean_confidence": float(confidence.mean()),
        "calibration_error": calibration_error(confidence, right),
    }
