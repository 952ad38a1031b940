"""The base class of the classifier and the regressor: a scikit-learn interface to a `Model`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from operator import length_hint
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearshot.data.codebook import build_codebook
from nearshot.data.dates import parse_date_order
from nearshot.data.file_names import check_image_names
from nearshot.data.images import image_table
from nearshot.data.inputs import as_table_with_guesses, as_vector
from nearshot.data.label_sets import LabelSetFormat
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.encoders.presets import PRESETS, is_for_images, parse_encoder_names
from nearshot.errors import InputError
from nearshot.evaluation.suspects import list_suspects
from nearshot.labelling.teaching.suggestions import check_batch_size, suggest_first, suggest_next
from nearshot.learners.learner import Learner
from nearshot.model.corrections import ExampleUpdate
from nearshot.model.importance import column_importances
from nearshot.model.model import Model, fit
from nearshot.model.options import Options, parse_column_kinds, resolve_seed
from nearshot.model.prediction import Explanation, Prediction, predict_in_strips
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.reasons import Reasons, find_reasons
from nearshot.model.recipes.catalogue import find_recipe
from nearshot.model.saving import save_model
from nearshot.model.shift import QuerySample, report_shift
from nearshot.model.training_set import TrainingSet
from nearshot.targets.kind import TargetKind

LearnerChoice = str | PathLike[str] | PretrainedLearner | Learner
"""A built-in learner's name, a pretrained learner or its file, or a trained one or its folder."""
RandomState = int | np.random.RandomState | None


class InContextEstimator(BaseEstimator):
    """The methods that `InContextClassifier` and `InContextRegressor` share.

    All of the fitted state is one immutable `Model`, which each change replaces whole. So a change
    that fails leaves the estimator as it was, and another thread never sees half of one.
    """

    kind: ClassVar[TargetKind]
    """The kind of target that the class predicts, unless its parameters or `y` imply another."""
    learner: LearnerChoice
    encoder: str | Sequence[str]
    keep: Sequence[str] | None
    device: str
    random_state: RandomState
    columns: Mapping[str, str] | None
    dates: str | None
    _model: Model

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Wrap a fitted model in an estimator whose parameters are those that it was fitted with.

        This is the last step of `nearshot.load`, which is the way to open a saved model.

        Parameters
        ----------
        model : Model
            The fitted model, of a kind of target that this class predicts.

        Returns
        -------
        estimator
            A fitted instance of this class.
        """
        estimator = cls()
        accepted_names = estimator.get_params()
        params = _params_from_options(model.options)
        estimator.set_params(**{name: params[name] for name in params if name in accepted_names})
        estimator._model = model
        return estimator

    def fit(self, X: Any, y: Any, unlabeled: Any = None) -> Self:
        """Store the labelled examples that predictions draw on, and tune hyperparameters on them.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_examples rows
            The examples: a dense, sparse or masked array; a pandas or Polars frame; a dict of
            columns; or a sequence of rows, of dicts, of texts, of image paths (`pathlib.Path`) or
            of PIL images. A frame may mix numbers, categories, dates, missing values and free text.
            For text or images, X may be empty if the parameter `classes` names the classes.
        y : array-like of shape (n_examples,)
            Each example's label, or its number for a regressor. For several labels a row, give a
            classifier a list or a set for each row, or a 0/1 matrix with a column for each label.
        unlabeled : array-like, data frame or sequence, optional
            More rows like X that have no labels. They help only to classify text or images.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        NearshotError
            If the data or a parameter cannot be used. An earlier fit is then kept.
        """
        options, y = self._read_target(y, fitted_options=None)
        has_unlabelled = unlabeled is not None and not _is_empty(unlabeled)
        if options.classes and _is_empty(X):
            unlabelled = self._convert_to_table(unlabeled) if has_unlabelled else None
            table = self._build_empty_examples(X, unlabelled, options)
            check_image_names(unlabelled or table, [*options.keep, *options.columns])
        else:
            table = self._convert_to_table(X)
            check_image_names(table, [*options.keep, *options.columns])
            unlabelled = self._convert_to_table(unlabeled, like=table) if has_unlabelled else None
        y = _validate_target(y, options, n_rows=len(table))
        self._model = fit(options, TrainingSet(table, y, unlabelled))
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add examples but keep the tuned hyperparameters, which is far quicker than a refit.

        They are tuned again only if they rest on very few examples, such as under 8, or cannot
        serve the new ones, as when a negative number meets a log scale. On an unfitted estimator
        this is the same as `fit`. A row with text or an image replaces an example that has the same
        cells in every column used, but another label.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_new rows
            The new examples, with the columns that `fit` was given.
        y : array-like of shape (n_new,)
            Each new example's label or number.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._partial_fit(X, y, expected_classes=None)

    def add_examples(self, X: Any, y: Any) -> Self:
        """Add examples and tune again, with the same result as a fresh `fit` on all the examples.

        Only the new rows are encoded. A row with text or an image replaces an example that has the
        same cells in every column used, but another label. The estimator must be fitted.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_new rows
            The new examples, with the columns that `fit` was given.
        y : array-like of shape (n_new,)
            Each new example's label or number. Labels may bring new classes.

        Returns
        -------
        self
            The updated estimator.

        See Also
        --------
        partial_fit : Add examples far more quickly, by keeping the tuned settings.
        """
        if not self._has_fixed_columns:
            return self.fit(X, y)
        options, table, y = self._read_labelled_rows(X, y)
        self._fitted_model.featurizer.check_rows(table)
        self._model = self._plan_update(options, table, y).refit(options)
        return self

    def remove_examples(self, indices: Any) -> Self:
        """Remove examples and tune again, with the same result as a fresh `fit` on the rest.

        Parameters
        ----------
        indices : int, slice, or array-like of int or bool
            The positions of the examples to remove, from 0, in the order in which they were given.
            The remaining examples are then numbered from 0 again.

        Returns
        -------
        self
            The updated estimator.

        Raises
        ------
        NearshotError
            If a position does not exist, or if no example would be left and there are no `classes`.
        """
        training_set = self._fitted_model.training_set
        n_examples = len(training_set.y)
        try:
            kept = np.delete(np.arange(n_examples), indices)
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"There are {n_examples} examples to index, but {error}.") from error
        removes_all = len(kept) == 0
        if removes_all and not self._build_options().classes:
            raise InputError("That would remove every example.")
        # With no example left, the removed rows still show what the columns hold.
        other_rows = training_set.table if removes_all else None
        remaining = replace(training_set.take(kept), other_rows=other_rows)
        self._model = self._model.refit(self._build_options(self._model.options), remaining)
        return self

    def predict(self, X: Any) -> Any:
        """Predict each row's label, or its number for a regressor.

        A row's prediction does not depend on the other rows of X.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to predict, in any form that `fit` takes. Named columns are matched with the
            examples' by name, and others by position.

        Returns
        -------
        ndarray of shape (n_queries,), or list
            The labels or numbers. For ordered classes, the label is the median of the predicted
            distribution. With several labels a row, the result has the form that `y` had in `fit`:
            lists, sets or a 0/1 matrix.
        """
        options = self._fitted_model.options
        values = self._predict_with(X, Prediction.values)
        return options.kind.notation.to_python(values, options.form)

    def familiarity(self, X: Any) -> NDArray[Any]:
        """Measure how well the examples cover each row, from 0 (far from them all) to 1.

        The measure is the share of held-out examples that lie farther from the other examples than
        the row does. Under 0.05, the examples may not cover the row, whatever its confidence.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to measure, as for `predict`.

        Returns
        -------
        ndarray of shape (n_queries,)
            Each row's familiarity, which is 0 for a blank row. It is NaN for a classifier with
            fewer than two examples.
        """
        return self._predict_with(X, Prediction.familiarity)

    def reasons(self, X: Any) -> list[Reasons]:
        """Find the columns, words or regions of an image that decided each row's prediction.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to give reasons for, as for `predict`.

        Returns
        -------
        list of Reasons
            One for each row. Its `names` are the parts of the row, the most supportive first, and
            its `weights` are what each adds to the score, so that `base + weights.sum() == score`.
            The score is the predicted number, or a logit for a classifier, as in `explain`.

        See Also
        --------
        explain : Split the same score among the examples instead.
        """
        model, table = self._read_queries(X)
        strips = predict_in_strips(
            model, table, find_reasons, type(self).__name__, runs_encoders=True
        )
        return [row_reasons for strip in strips for row_reasons in strip]

    def suggest(self, X: Any, n: int = 10) -> NDArray[np.int64]:
        """Choose the rows that are most worth labelling next.

        This works on an unfitted estimator too, which chooses rows that are varied.

        Parameters
        ----------
        X : array-like, data frame or sequence
            The unlabelled rows to choose from, in any form that `fit` takes.
        n : int, default=10
            The number of rows to choose.

        Returns
        -------
        ndarray of int
            Positions in X, the best first. There may be fewer than `n`, since blank rows and copies
            of an example or of one another are left out.
        """
        check_batch_size(n)
        if not self.__sklearn_is_fitted__():
            table, options = self._convert_to_table(X), self._build_options()
            check_image_names(table, [*options.keep, *options.columns])
            return suggest_first(table, options, n)
        model, table = self._read_aligned_rows(X)
        return suggest_next(table, model, n)

    def suspects(self) -> pl.DataFrame:
        """List the examples that are most likely to be mislabelled, with a label to suggest.

        Each example is predicted without its own label, and is listed if the others clearly point
        elsewhere. A class needs four examples before any of its labels is doubted.

        Returns
        -------
        polars.DataFrame
            A row for each suspect, the likeliest first. It may have none. The columns are `row`,
            the example's position from 0 as `remove_examples` takes it, its `label`, and the one
            that is `suggested`.
        """
        return list_suspects(self._fitted_model)

    def certify(self, X: Any) -> NDArray[np.bool_]:
        """Check whether each prediction is provably that of the row's nearest example (1-NN).

        The learner "nearest" approximates 1-NN by sharp softmax attention over the examples, so
        several examples that are almost as near could outvote the nearest one.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to check, as for `predict`.

        Returns
        -------
        ndarray of bool, of shape (n_queries,)
            True where the nearest example is nearer than its rivals by enough to prove it, unless
            the row is blank or `class_weight` changed its prediction.

        Raises
        ------
        NearshotError
            If the estimator was not fitted with `learner="nearest"`.
        """
        return self._predict_with(X, Prediction.certify)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which `nearshot.load` and the commands can open.

        The file contains the examples, so share it only as you would share them.

        Parameters
        ----------
        path : str or path-like
            The file to write, such as "model.nearshot". An existing file is replaced.
        """
        save_model(self._fitted_model, Path(path))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Compute how much the predictions depend on each input column.

        A column's importance is its share of the squared change in the model's scores when its
        value is swapped for another row's. It is computed again each time that it is read.

        Returns
        -------
        ndarray of shape (n_features_in_,)
            The shares, in the order of the columns. They sum to 1, unless no column has any effect.
        """
        return column_importances(self._fitted_model)

    @property
    def column_kinds_(self) -> dict[str, str]:
        """Return how each input column is read. The parameter `columns` overrides that.

        Returns
        -------
        dict of str to str
            Each column's name and its kind, such as "number", "date", "category" or "text". A
            column that the model does not use is "left out".
        """
        model = self._fitted_model
        table = model.training_set.table
        if model.featurizer.columns is None:
            return dict.fromkeys(table.columns, "number")
        kinds = dict.fromkeys(table.columns, "left out")
        for column in model.featurizer.columns:
            kinds[table.require_column(column.name)] = column.kind
        return kinds

    @property
    def n_features_in_(self) -> int:
        """Return the number of columns that the examples have.

        Returns
        -------
        int
            The count, with any columns that are left out. A list of texts or images is one column.
        """
        return self._fitted_model.training_set.table.width

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """Return the names of the examples' columns.

        Returns
        -------
        ndarray of str objects, of shape (n_features_in_,)
            The names, in order.

        Raises
        ------
        AttributeError
            If the columns had no names, as in an array.
        """
        table = self._fitted_model.training_set.table
        if table.form != "named":
            raise AttributeError("The examples' columns had no names.")
        return np.array(table.frame.columns, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        """Return whether the estimator holds a model, for scikit-learn's `check_is_fitted`."""
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        """Return scikit-learn's tags, which declare that X may be sparse and may hold NaN."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    @property
    def _fitted_model(self) -> Model:
        """Return the fitted model, or raise scikit-learn's `NotFittedError` if there is none."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    @property
    def _has_fixed_columns(self) -> bool:
        """Return whether the fit has seen rows or column names, which new rows must then match.

        It has not after `fit([], [])`, a fit from class names alone, so the first examples that are
        added may have any columns.
        """
        training_set = self._fitted_model.training_set
        return (
            len(training_set.y) > 0
            or training_set.unlabelled is not None
            or training_set.table.form == "named"
        )

    @property
    def _target_kind(self) -> TargetKind:
        """Return the kind of target, such as classes or numbers, that the estimator predicts.

        This goes by its class and parameters alone. A multilabel `y` may still change it in `fit`.
        """
        return self.kind

    def _build_options(self, fitted_options: Options | None = None) -> Options:
        """Check the estimator's parameters, and return them as the `Options` for a fit.

        When examples are added or removed, `fitted_options` are those of the present model. They
        supply what the first `y` showed: the kind of target (such as multilabel), how sets of
        labels were written, and the order of ordinal classes.
        """
        if fitted_options is None:
            kind = self._target_kind
            form = LabelSetFormat()
            levels = {}
        else:
            kind = fitted_options.kind
            form = fitted_options.form
            levels = kind.notation.levels_in(fitted_options.classes)
        # `getattr` reads the parameters that only the classifier or only the regressor has.
        return Options(
            kind=kind,
            recipe=find_recipe(self.learner),
            encoder=parse_encoder_names(self.encoder),
            class_names=bool(getattr(self, "class_names", False)),
            keep=(self.keep,) if isinstance(self.keep, str) else tuple(self.keep or ()),
            device=str(self.device),
            seed=resolve_seed(self.random_state),
            columns=parse_column_kinds(self.columns),
            dates=self.dates,
            classes=build_codebook(getattr(self, "classes", None)) or levels,
            class_weight=copy(getattr(self, "class_weight", None)),
            link=getattr(self, "link", "auto"),
            form=form,
            guesses=getattr(self, "guesses", None),
        )

    def _read_target(self, y: Any, fitted_options: Options | None) -> tuple[Options, Any]:
        """Return the estimator's parameters as `Options` for a fit, and the target `y` unchanged.

        `fitted_options` are those of the model that `y` is added to, if any. The classifier
        overrides this method to recognise a multilabel `y`.
        """
        return self._build_options(fitted_options), y

    def _convert_to_table(self, X: Any, like: Table | None = None) -> Table:
        """Convert the user's `X` to a table, with the order of day and month from `self.dates`.

        After the fit, `like` is the table of training examples. Named columns of `X` that it lacks
        are not needed, so their cells are not checked.
        """
        table = as_table_with_guesses(X, getattr(self, "guesses", None), like)
        if self.dates is None:
            return table
        return replace(table, date_order=parse_date_order(self.dates))

    def _read_queries(self, X: Any) -> tuple[Model, Table]:
        """Return the model that is to answer the user's `X`, and `X` as a table.

        After `fit([], [])`, only the queries show whether the names are for text or for images.
        """
        model = self._fitted_model
        table = self._convert_to_table(X, like=model.training_set.table)
        if model.training_set.table.form == "images" or self._has_fixed_columns:
            return model, table
        if table.form == "images":
            return model.compute_once(_fit_names_to_images), table
        check_image_names(table, [*model.options.keep, *model.options.columns])
        return model, table

    def _read_aligned_rows(self, X: Any) -> tuple[Model, Table]:
        """Return what `_read_queries` does, with the columns matched to the model's examples'."""
        model, table = self._read_queries(X)
        return model, align_columns(table, model.training_set.table, type(self).__name__)

    def _build_empty_examples(self, X: Any, unlabelled: Table | None, options: Options) -> Table:
        """Return a table of no examples, for a zero-shot fit from class names and an empty `X`.

        Its columns are those of the `unlabelled` rows, or else one column of text, or of images if
        `options` name an encoder of those. Without such rows, an `X` of several columns raises an
        `InputError`.
        """
        if unlabelled is not None:
            return unlabelled.take(slice(0))
        row_shape = getattr(X, "shape", ())[1:]
        if row_shape > (1,):
            raise InputError(
                "X has no rows to show which columns are text. Pass some as unlabeled=, or "
                "give X one column."
            )
        if is_for_images(options.encoder):
            return image_table([])
        return self._convert_to_table([""]).take(slice(0))

    def _read_labelled_rows(self, X: Any, y: Any) -> tuple[Options, Table, NDArray[Any]]:
        """Read and check labelled rows that come after the fit, to be added or scored on.

        Return the `Options` for fitting with them, `X` as a table aligned with the examples'
        columns, and `y` as a vector. If the model has no examples yet, `y` may change the kind of
        target, as from single labels to multilabel.
        """
        model, table = self._read_aligned_rows(X)
        has_examples = len(model.training_set.y) > 0
        options, y = self._read_target(y, model.options if has_examples else None)
        return options, table, _validate_target(y, options, n_rows=len(table))

    def _partial_fit(self, X: Any, y: Any, expected_classes: NDArray[Any] | None) -> Self:
        """Add examples, keeping the tuned hyperparameters where possible, and return the estimator.

        If nothing has been fitted yet, or the kind of target changes, this is a fresh fit.
        `X` and `y` are the new rows and their labels. `expected_classes` become classes even if
        they have no example.
        """
        if not (self.__sklearn_is_fitted__() and self._has_fixed_columns):
            table = self._convert_to_table(X)
            options, y = self._read_target(y, fitted_options=None)
            y = _validate_target(y, options, n_rows=len(table))
            self._model = fit(options, TrainingSet(table, y), expected_classes)
            return self
        options, table, y = self._read_labelled_rows(X, y)
        update = self._plan_update(options, table, y)
        if options.kind == self._model.options.kind:
            self._model = update.condition(expected_classes)
        else:
            self._model = update.refit(options, expected_classes)
        return self

    def _plan_update(self, options: Options, table: Table, y: NDArray[Any]) -> ExampleUpdate:
        """Return a plan for adding the rows of `table`, with labels `y`, to the model's examples.

        A row is to replace an example if it has some text or an image, the same cells in every
        feature column, and another label. The rows count as a random sample if the earlier examples
        do. `options` supplies only the kind of target. Nothing is changed yet.
        """
        at_random = np.full(len(y), self._model.training_set.counts_additions_as_random)
        return ExampleUpdate.from_new_rows(
            self._model, options, TrainingSet(table, y, at_random=at_random)
        )

    def _predict_with(self, X: Any, extract: Callable[[Prediction], NDArray[Any]]) -> NDArray[Any]:
        """Predict the rows of `X`, and return what `extract` takes from their `Prediction`.

        The rows are predicted in batches. `extract` returns an entry, such as a label, for each row
        of a batch, and the results are joined in order. A notice warns the user if the rows, taken
        together, are distributed unlike the examples.
        """
        model, table = self._read_queries(X)
        estimator_name = type(self).__name__
        if len(table) == 1:  # One row cannot show a shift in the data, so none is looked for.
            return predict_in_strips(model, table, extract, estimator_name)[0]

        def extract_with_query_sample(prediction: Prediction) -> tuple[NDArray[Any], QuerySample]:
            """Return the results for one batch of rows, and a small random sample of those rows.

            The sample is compared later with the examples, to detect a shift in distribution.
            """
            return extract(prediction), QuerySample.from_prediction(prediction)

        strips = predict_in_strips(model, table, extract_with_query_sample, estimator_name)
        report_shift(model, QuerySample.merge(sample for _, sample in strips))
        results = [result for result, _ in strips]
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _explain(self, X: Any, target: Any) -> Explanation:
        """Split the score of each row of `X` into a constant and a contribution from each example.

        The score is the predicted number, or a class's logit. `target` is the class to explain: one
        label, one for each row, or None for the predicted class. The result's `score` and `base`
        have shape (rows,), and its `contributions` (rows, examples).
        """
        model, table = self._read_queries(X)
        if target is not None:
            model.examples.coder.check_class_can_be_explained()
        labels = None if target is None else _broadcast_labels(target, n_rows=len(table))

        def explain_strip(prediction: Prediction) -> Explanation:
            """Split the scores of one batch of rows into a contribution from each example.

            Each row's score is for the class that the caller asked about, or else the predicted
            one.
            """
            if labels is None:
                return prediction.explain()
            start = prediction.table.start if prediction.table else 0
            return prediction.explain(labels[start : start + len(prediction.x)])

        strips = predict_in_strips(model, table, explain_strip, type(self).__name__)
        return Explanation(
            score=np.concatenate([strip.score for strip in strips]),
            base=np.concatenate([strip.base for strip in strips]),
            contributions=np.concatenate([strip.contributions for strip in strips]),
        )


def _fit_names_to_images(model: Model) -> Model:
    """Return a model that classifies images by the same class names as `model` does texts."""
    if not set(model.options.encoder) <= set(PRESETS):
        raise InputError("This model's encoder is for text. For images, pass encoder='siglip'.")
    return fit(model.options, TrainingSet(image_table([]), model.training_set.y))


def _params_from_options(options: Options) -> dict[str, object]:
    """Return the estimator's constructor arguments, by name, that would give these `Options`.

    The result covers both the classifier and the regressor, so each must pick out its own.
    """
    has_descriptions = any(options.classes.values())
    classes = dict(options.classes) if has_descriptions else list(options.classes)
    return {
        "learner": options.recipe.choice,
        "encoder": list(options.encoder) if len(options.encoder) > 1 else options.encoder[0],
        "class_names": options.class_names,
        "keep": list(options.keep) or None,
        "device": options.device,
        "random_state": options.seed,
        "columns": dict(options.columns) or None,
        "dates": options.dates,
        "classes": classes or None,
        "class_weight": options.class_weight,
        "link": options.link,
        "guesses": options.guesses,
        **options.kind.estimator_params,
    }


def _validate_target(y: Any, options: Options, n_rows: int) -> NDArray[Any]:
    """Return `y` as a vector of `n_rows` values, or raise an `InputError` if they are unusable.

    `options` says which kind of target they must be, such as classes or numbers.
    """
    return options.kind.notation.validate(as_vector(y, n_rows, "y"))


def _broadcast_labels(target: Any, n_rows: int) -> NDArray[Any]:
    """Return an array of `n_rows` labels from `target`: one label for all, or one for each row.

    A sequence of any other length raises an `InputError`.
    """
    is_one_label = isinstance(target, str) or not isinstance(target, Iterable)
    labels = [target] * n_rows if is_one_label else list(target)
    if len(labels) != n_rows:
        raise InputError(f"X has {n_rows} rows but target has {len(labels)}.")
    return np.fromiter(labels, dtype=object)


def _is_empty(rows: Any) -> bool:
    """Return whether an input is known to have no rows, without consuming it if it is lazy."""
    is_sparse = hasattr(rows, "toarray")  # A sparse matrix refuses to give its length.
    n_rows = rows.shape[0] if is_sparse else length_hint(rows, 1)
    return n_rows == 0
