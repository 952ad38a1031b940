"""Out-of-fold predictions, beside those of the usual baselines on the same features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cores import one_thread
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.encoders.embedder import VectorsByEncoder
from nearshot.errors import InputError
from nearshot.model.model import Model, fit
from nearshot.model.prediction import Prediction, predict_rows, to_numpy
from nearshot.notices import Notice, collect_notices, notify
from nearshot.progress import collect_with_progress
from nearshot.targets.notation import Array
from nearshot.targets.scorer import Scorer
from nearshot.wording import Option

OWN_METHOD = "nearshot"
"""The name under which the model's own predictions are listed beside the baselines'."""

_DEFAULT_FOLDS = 5
_MIN_DISTINCT_EXAMPLES = 3
_NO_FOLD = -1
"""The fold of an example that is never held out."""
_TRAINED_ON = "since the learner was trained on them"

_Key = TypeVar("_Key")


class NotScored(Notice):
    """Some labelled rows could not be held out, and so are in no score."""

    rows: int
    why: str
    says = "Not scored, {why}: {rows:#row}."
    severity = "note"


@dataclass(frozen=True)
class OutOfFold:
    """Predictions for labelled rows, each from a model that had not seen the row's label.

    Every array has one entry for each row.
    """

    positions: NDArray[np.int64]
    """Where each row stands among the examples, or in the test file."""
    truth: Array
    predictions: dict[str, Array]
    """Each method's predictions: the model's under `OWN_METHOD`, and the baselines' by name."""
    assessment: dict[str, Array]
    """The columns of `Scorer.assess`, which compare the model's uncertainty with the truth."""
    probabilities: dict[Any, Array]
    """The model's probability of each label. A numeric target has none."""
    is_copy: NDArray[np.bool_]
    """Whether each row repeats another. It adds to a score, but not to how sure that score is."""
    scorer: Scorer
    n_folds: int | None = None
    """The number of folds, or None if the predictions are not from cross-validation."""

    def take(self, rows: Array) -> "OutOfFold":
        """Return the results for just these `rows`, which are indices or a Boolean mask."""
        return replace(
            self,
            positions=self.positions[rows],
            truth=self.truth[rows],
            predictions=_take_rows(self.predictions, rows),
            assessment=_take_rows(self.assessment, rows),
            probabilities=_take_rows(self.probabilities, rows),
            is_copy=self.is_copy[rows],
        )

    def drop_copies(self) -> "OutOfFold":
        """Return the results without the rows that repeat another, unless no row would be left."""
        return self if self.is_copy.all() else self.take(~self.is_copy)

    def stack_probabilities(self, labels: Iterable[Any]) -> Array:
        """Return each row's probability of each of these labels: (row, label).

        A label that no fold knew has probability 0.
        """
        return np.column_stack([self.get_probabilities(label) for label in labels])

    def get_probabilities(self, label: Any) -> Array:
        """Return each row's probability of `label`, which is 0 if no fold knew that label."""
        return self.probabilities.get(label, np.zeros(len(self.truth)))

    def with_pooled_constant_baseline(self) -> "OutOfFold":
        """Return the results with a constant baseline that is fitted to all these rows together.

        That baseline predicts one value, such as the commonest class, for every row. If it is
        fitted fold by fold it looks too poor, since what is commonest in the other folds tends to
        be rarest in the held-out one.
        """
        constant = _predict_constant(self.scorer, self.truth, len(self.truth))
        return replace(self, predictions=self.predictions | {self.scorer.constant_name: constant})

    @property
    def is_right(self) -> NDArray[np.bool_]:
        """Return whether the model's own prediction for each row is right."""
        return self.scorer.are_right(self.truth, self.predictions[OWN_METHOD])


# Predicting a test set


@one_thread()
def mask_untrained_rows(model: Model, table: Table) -> NDArray[np.bool_]:
    """Return which labelled rows of `table` may be scored, and give a notice of any others.

    A row may not be if it is among those that a run or an object was trained on. Raise an
    `InputError` if no row is left.
    """
    if not model.recipe.fixed_columns:  # Only such a learner was trained on a user's rows.
        return np.ones(len(table), dtype=bool)
    x = predict_rows(model, align_columns(table, model.training_set.table)).x
    is_trained = to_numpy(model.recipe.mask_trained_rows(x))
    if is_trained.any():
        if is_trained.all():
            raise InputError(f"{table.message_prefix}no row can be scored, {_TRAINED_ON} all.")
        notify(NotScored(int(is_trained.sum()), _TRAINED_ON))
    return ~is_trained


def predict_test_rows(
    model: Model, table: Table, truth: Array, positions: Array, *, baselines: bool
) -> OutOfFold:
    """Predict the test rows in `table`, and return the predictions beside their `truth`.

    `positions` holds each row's number in its source, and is stored in the result. With
    `baselines`, simple models are fitted to the model's examples, and predict the same rows.
    """
    examples = model.examples
    prediction = predict_rows(model, align_columns(table, model.training_set.table))
    predictions = {OWN_METHOD: prediction.values()}
    if baselines and len(examples):
        predictions |= _predict_with_baselines(model, prediction.x)
    return OutOfFold(
        positions=positions,
        truth=truth,
        predictions=predictions,
        assessment=model.scorer.assess(truth, prediction.scored_rows),
        probabilities=examples.coder.probabilities_by_class(prediction.scores),
        is_copy=np.zeros(len(truth), dtype=bool),
        scorer=model.scorer,
    )


def _predict_with_baselines(model: Model, query_x: Tensor) -> dict[str, Array]:
    """Fit each baseline to the model's examples, and return its predictions for `query_x` by name.

    The baselines see the features by which the model measures distances. The last of them predicts
    a constant. If the examples all have one target value, none is fitted, and each predicts that
    value.
    """
    examples = model.examples
    scorer = model.scorer
    x = to_numpy(examples.layout.select_distance_features(examples.x))
    y = model.training_set.y[to_numpy(examples.positions)]
    queries = to_numpy(examples.layout.select_distance_features(query_x))
    baselines = scorer.baselines(
        standardised=examples.layout.n_plain > 0, balanced=bool(model.options.class_weight)
    )
    is_constant = (y == y[0]).all()  # Some of scikit-learn's models refuse such a target.
    predictions = {}
    for name, baseline in baselines.items():
        if is_constant:
            predictions[name] = y[:1].repeat(len(queries))
        else:
            predictions[name] = baseline.fit(x, y).predict(queries)
    predictions[scorer.constant_name] = _predict_constant(scorer, y, len(queries))
    return predictions


def _predict_constant(scorer: Scorer, y: Array, n_rows: int) -> Array:
    """Return `n_rows` copies of the best constant prediction for examples with the values `y`."""
    # `fromiter` keeps a set of labels as one element.
    return np.fromiter([scorer.constant_prediction(y)], dtype=y.dtype).repeat(n_rows)


# Predicting the model's own examples


def can_cross_validate(model: Model) -> bool:
    """Return whether the model has three or more distinct examples, and any can be held out."""
    examples = model.examples
    has_enough = len(examples.first_of_group) >= _MIN_DISTINCT_EXAMPLES
    is_new = ~model.recipe.mask_trained_rows(examples.x)
    return bool((examples.can_hold_out & is_new).any()) and has_enough


def cross_validate(
    model: Model,
    n_folds: int,
    fraction: float = 1.0,
    *,
    baselines: bool,
    includes_lone_examples: bool = False,
) -> OutOfFold:
    """Predict each fold of the model's examples from a fresh fit on the other folds.

    The settings and the scaling are fitted again too, and copies stay in one fold. Raise
    `InputError` if under three examples are distinct, or none can be held out.

    Parameters
    ----------
    model : Model
        Supplies the examples and the options.
    n_folds : int
        The most folds to use. With few examples there may be fewer.
    fraction : float, default=1.0
        The fraction of the other folds' examples to fit on, for a learning curve.
    baselines : bool
        Whether simple models predict each fold too.
    includes_lone_examples : bool, default=False
        Whether to predict a class's only example too (wrongly), if two other classes have more.
    """
    examples = model.examples
    n_known = int(model.recipe.mask_trained_rows(examples.x).sum())
    if n_known and not can_cross_validate(model):
        raise InputError(
            "Accuracy cannot be estimated: the learner was trained on these rows. Pass others as ",
            Option("test", "FILE"),
            ".",
        )
    if not can_cross_validate(model):
        raise InputError(
            "Accuracy cannot be estimated: with one example in each class, or under three in all, "
            "none can be held out. ",
            "Label more rows, or pass ",
            Option("test", "FILE"),
            ".",
        )
    folds = _assign_folds(model, n_folds, includes_lone_examples=includes_lone_examples)
    if n_known:
        notify(NotScored(n_known, _TRAINED_ON))
    n_unscored = int((folds == _NO_FOLD).sum()) - n_known
    if n_unscored:
        notify(NotScored(n_unscored, "as the only example of its class"))

    def predict_fold(fold: int) -> OutOfFold:
        """Predict the examples in `fold` from a fresh fit on the rest."""
        rows = np.flatnonzero(folds == fold)
        return refit_and_predict(model, folds != fold, rows, fraction=fraction, baselines=baselines)

    used_folds = np.unique(folds[folds != _NO_FOLD]).tolist()
    with collect_notices():
        by_fold = map(predict_fold, used_folds)
        results = merge_results(collect_with_progress("Cross-validating", by_fold, len(used_folds)))
    original_positions = to_numpy(examples.positions[examples.first_of_group])
    is_copy = ~np.isin(results.positions, original_positions)
    return replace(results, is_copy=is_copy, n_folds=len(used_folds))


def _assign_folds(model: Model, n_folds: int, *, includes_lone_examples: bool) -> Array:
    """Return each example's cross-validation fold, or `_NO_FOLD` if it is never to be held out.

    The examples are in the order in which the user gave them. A class's only example gets a fold
    only with `includes_lone_examples`, and if two other classes have more. One that the learner was
    trained on beforehand never gets one. There are at most `n_folds` folds.
    """
    examples = model.examples
    folds = examples.assign_folds(n_folds)
    # Every fit needs two classes, so lone examples can leave only if two others always stay.
    n_lasting_strata = len(examples.strata[examples.can_hold_out].unique())
    if not (includes_lone_examples and n_lasting_strata > 1):
        folds = folds.where(examples.can_hold_out, _NO_FOLD)
    folds = folds.masked_fill(model.recipe.mask_trained_rows(examples.x), _NO_FOLD)
    return to_numpy(folds[examples.positions.argsort()])


@one_thread()
def predict_held_out(model: Model) -> OutOfFold:
    """Predict the model's own examples, each without its label or those of its duplicates.

    This uses the model's closed-form leave-one-out outputs if it has them, which for a large
    training set cover only some of the examples. Otherwise it cross-validates, and caches the
    result on the model.
    """
    outputs = model.solution.held_out_outputs
    if outputs is not None:
        return _read_leave_one_out(model, outputs)
    return model.compute_once(cross_validate_quietly)


def cross_validate_quietly(model: Model) -> OutOfFold:
    """Return out-of-fold predictions for the model's examples, with no baselines or notices."""
    with collect_notices():
        return cross_validate(model, _DEFAULT_FOLDS, baselines=False, includes_lone_examples=True)


def _read_leave_one_out(model: Model, outputs: Tensor) -> OutOfFold:
    """Turn the learner's raw leave-one-out `outputs` into predictions, beside the true labels.

    `outputs` has a row for each of the first `len(outputs)` of `model.examples`.
    """
    examples = model.examples
    first = slice(len(outputs))
    positions = to_numpy(examples.positions[first])
    truth = model.training_set.y[positions]
    blank_mask = model.featurizer.mask_blank_rows(model.training_set.table.take(positions))
    is_blank = None if blank_mask is None else torch.tensor(blank_mask, device=outputs.device)

    # These take the place of what the prediction would compute with the examples in its context.
    prediction = Prediction(model, examples.x[first], blank=is_blank)
    prediction.outputs = outputs
    prediction.distances = model.familiarity.held_out[first]
    return OutOfFold(
        positions=positions,
        truth=truth,
        predictions={OWN_METHOD: prediction.values()},
        assessment=model.scorer.assess(truth, prediction.scored_rows),
        probabilities=examples.coder.probabilities_by_class(prediction.scores),
        is_copy=~np.isin(np.arange(len(outputs)), to_numpy(examples.first_of_group)),
        scorer=model.scorer,
    )


# Fitting again on some of the examples


def refit_on_subset(
    model: Model, fraction: float, is_allowed: NDArray[np.bool_] | None = None
) -> Model:
    """Return a fresh fit on this `fraction` of each class's examples, and at least one of each.

    `is_allowed` is a mask over the model's training set of the examples that may be used. The fit
    reuses the model's column types and its stored embeddings.
    """
    positions = to_numpy(model.examples.positions)
    strata = to_numpy(model.examples.strata)
    if is_allowed is not None:
        strata = strata[is_allowed[positions]]
        positions = positions[is_allowed[positions]]
    kept = []
    for stratum in np.unique(strata):
        members = positions[strata == stratum]
        kept.append(members[: max(1, round(fraction * len(members)))])
    options = model.options
    # The columns that the model left out stay candidates, or its choice would leak the labels.
    candidates = (*(options.settled or {}).values(), *(model.featurizer.columns or ()))
    options = options.with_settled_columns(candidates, model.featurizer.encoders)
    with collect_notices():
        return fit(options, model.training_set.take(np.sort(np.concatenate(kept))))


def refit_and_predict(
    model: Model,
    is_training: NDArray[np.bool_],
    test_rows: Array,
    *,
    fraction: float = 1.0,
    baselines: bool,
) -> OutOfFold:
    """Fit afresh on the examples in the mask `is_training`, and predict those at `test_rows`.

    The mask and the indices `test_rows` both refer to the model's training set. Only `fraction` of
    the training examples is used. With `baselines`, simple models predict the test rows too.
    """
    training_set = model.training_set
    refitted = with_known_vectors(
        refit_on_subset(model, fraction, is_training), training_set.vectors
    )
    table = training_set.table.take(test_rows)
    return predict_test_rows(
        refitted, table, training_set.y[test_rows], test_rows, baselines=baselines
    )


def with_known_vectors(model: Model, vectors: VectorsByEncoder | None) -> Model:
    """Return a copy of the model whose cache of text and image embeddings is `vectors`.

    A model that is refitted on one fold's training rows keeps only their embeddings. Given the
    whole set's, it can predict the held-out rows without running an encoder again.
    """
    return replace(model, training_set=replace(model.training_set, vectors=vectors))


# Combining results


def merge_results(parts: list[OutOfFold]) -> OutOfFold:
    """Combine the results for separate sets of rows into one, sorted by the rows' positions."""
    first = parts[0]
    order = np.argsort(np.concatenate([part.positions for part in parts]))
    labels = sorted({label for part in parts for label in part.probabilities})

    def merge(arrays: Iterable[Array]) -> Array:
        """Concatenate one array from each part, and sort its rows by their positions."""
        return np.concatenate(list(arrays))[order]

    return replace(
        first,
        positions=merge(part.positions for part in parts),
        truth=merge(part.truth for part in parts),
        is_copy=merge(part.is_copy for part in parts),
        predictions={
            name: merge(part.predictions[name] for part in parts) for name in first.predictions
        },
        assessment={
            name: merge(part.assessment[name] for part in parts) for name in first.assessment
        },
        probabilities={
            label: merge(part.get_probabilities(label) for part in parts) for label in labels
        },
    )


def _take_rows(columns: dict[_Key, Array], rows: Array) -> dict[_Key, Array]:
    """Return each of the named columns, indexed by `rows`."""
    return {name: column[rows] for name, column in columns.items()}
