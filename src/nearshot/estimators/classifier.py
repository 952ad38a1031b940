"""`InContextClassifier`, which predicts classes, ratings or sets of labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags

from nearshot.data.inputs import as_vector, materialise
from nearshot.data.levels import declared_levels
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.estimators.base import InContextEstimator, LearnerChoice, RandomState
from nearshot.evaluation.audit import Audit, check_fraction, mask_accepted_rows
from nearshot.evaluation.sample import RandomExamples
from nearshot.evaluation.shares import ShareEstimator
from nearshot.model.blanks import blank_rows_for_model
from nearshot.model.options import Options
from nearshot.model.prediction import Explanation, Prediction, to_numpy
from nearshot.targets.classes import CLASSES
from nearshot.targets.inference import read_several_labels, report_minus_one
from nearshot.targets.kind import TargetKind
from nearshot.targets.ratings import RATINGS


class InContextClassifier(ClassifierMixin, InContextEstimator):
    """A classifier for text, tables or images that predicts by attending to labelled examples.

    It needs only a few examples of each class, and no preprocessing: it works out what each column
    holds, encodes text and images with pretrained models, and tunes and calibrates itself. A
    decision that you might want to change, such as leaving out a column, is a `NearshotNotice`
    warning.

    A row may have one class, a level of a rating (see `ordered`), or several labels (see `fit`).

    Parameters
    ----------
    learner : str, path-like, PretrainedLearner or Learner, default="auto"
        How a row is predicted from the examples. "auto" is kernel ridge regression, with settings
        chosen from the examples. "nearest" is one sharp layer of softmax attention, which gives the
        nearest example's label and can `certify` that.
        "one-layer", "functional-gd" and "mlp-attention" train one of the papers' models on the
        examples. The folder of a run of `nearshot train`, or a model from `nearshot.workbench`, is
        used as it is. The result of `nearshot.pretrain`, or its file, is a learner that was
        trained on your own related tasks.
    encoder : str or list of str, default="auto"
        What turns text and images into vectors: "auto", "fast", "thorough", the name of a model on
        the Hugging Face Hub or its folder, or a list of these. "none" takes vectors as they are,
        without rescaling.
    class_names : bool, default=True
        Whether to read the labels as hints about the rows, as far as the examples bear them out.
    keep : list of str, optional
        The columns to use even though they look like IDs, or seem unrelated beside a text.
    device : str, default="cpu"
        The PyTorch device to compute on, such as "cuda".
    random_state : int, RandomState instance or None, default=0
        The seed for folds, and for the subsets that are used when there are too many examples to
        use at once.
    columns : dict of str to str, optional
        The kind of any column that should be read otherwise than `column_kinds_` shows: "number",
        "date", "time", "category", "choices" or "text". An example is `{"zip": "category"}`.
    dates : {"day-first", "month-first", "year-first"}, optional
        How to read dates such as 01/02/03. By default, the order is inferred from the data.
    classes : list of labels, or dict of label to description, optional
        Classes that need no example. For text and images, `fit([], [])` is then enough.
    class_weight : "balanced" or dict of label to float, optional
        Weights for the decision in `predict`. "balanced" decides as if the classes were equally
        common. Probabilities do not change.
    ordered : bool, default=False
        Whether the classes are the levels of a rating: numbers, or words in the order of `classes`
        or of an ordered categorical `y`. `predict` then gives the median level.
    guesses : str, optional
        The name of a column of X that holds another model's or a rule's answers. They are hints,
        which count as far as the examples bear them out. A guess may be empty.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of `predict_proba`.
    column_kinds_ : dict of str to str
        How each input column is read, or "left out".
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much the predictions depend on each input column, as shares of 1.
    n_features_in_ : int
        The number of columns that the examples have.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is defined only if they have names.

    See Also
    --------
    InContextRegressor : The same model for a number.
    Labelling : Label a few rows, and get them all labelled at a promised accuracy.
    load : Open a model that `save` wrote.

    Examples
    --------
    Classify text. The first use downloads the encoders.

    >>> from nearshot import InContextClassifier
    >>> texts = ["I was charged twice", "My invoice is wrong", "My parcel is late", "Nothing came"]
    >>> labels = ["billing", "billing", "delivery", "delivery"]
    >>> model = InContextClassifier().fit(texts, labels)
    >>> model.predict(["Where is my package?"]).tolist()
    ['delivery']

    Classify a table, from every fifth row.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = InContextClassifier().fit(X[::5], y[::5])
    >>> model.predict(X[[1, 51, 101]])
    array([0, 1, 2])
    >>> model.predict_proba(X).shape
    (150, 3)
    """

    kind = CLASSES

    def __init__(
        self,
        learner: LearnerChoice = "auto",
        *,
        encoder: str | Sequence[str] = "auto",
        class_names: bool = True,
        keep: Sequence[str] | None = None,
        device: str = "cpu",
        random_state: RandomState = 0,
        columns: Mapping[str, str] | None = None,
        dates: str | None = None,
        classes: Sequence[Any] | Mapping[Any, str] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        ordered: bool = False,
        guesses: str | None = None,
    ) -> None:
        self.learner = learner
        self.encoder = encoder
        self.class_names = class_names
        self.keep = keep
        self.device = device
        self.random_state = random_state
        self.columns = columns
        self.dates = dates
        self.classes = classes
        self.class_weight = class_weight
        self.ordered = ordered
        self.guesses = guesses

    @property
    def classes_(self) -> NDArray[Any]:
        """Return the labels that the model knows, in the order of the columns of `predict_proba`.

        Returns
        -------
        ndarray of shape (n_classes,)
            The labels, sorted. Ordered classes run from lowest to highest. If `y` was a multilabel
            0/1 matrix, the labels keep the order of its columns.
        """
        return self._fitted_model.examples.coder.labels[self._class_order]

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add examples but keep the tuned hyperparameters, which is far quicker than a refit.

        They are tuned again only if they rest on very few examples, such as under 8, or cannot
        serve the new ones, as when a new class changes an encoder's prompt. On an unfitted
        estimator this is the same as `fit`. A row with text or an image replaces an example that
        has the same cells in every column used, but another label.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_new rows
            The new examples, with the columns that `fit` was given.
        y : array-like of shape (n_new,)
            Each new example's label or labels. They may bring new classes.
        classes : array-like of labels, optional
            Further classes, which have no example yet. It is never required. On the first call
            with `ordered=True`, it gives their order, unless the constructor's `classes` does.

        Returns
        -------
        self
            The updated estimator.
        """
        if classes is None:
            return self._partial_fit(X, y, expected_classes=None)
        if self.ordered and not self.__sklearn_is_fitted__():
            # The order of levels comes from a parameter, and a fit must not change this one's.
            with_levels = clone(self).set_params(classes=self.classes or list(classes))
            self._model = with_levels.fit(X, y)._model
            return self
        labels = as_vector(list(classes), len(classes), "classes")
        return self._partial_fit(X, y, expected_classes=self._target_kind.notation.validate(labels))

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Predict the calibrated probability of each class for each row.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to predict, as for `predict`.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            The probabilities, in the order of `classes_`. With several labels a row, each label has
            a probability of its own, so a row's need not sum to 1.
        """
        return self._predict_with(X, _class_probabilities)[:, self._class_order]

    def explain(self, X: Any, target: Any = None) -> Explanation:
        """Split each row's score for a class into an exact contribution from each example.

        The score is the class's logit, less the mean of all the classes' logits. With several
        labels a row, it is the sum of the predicted labels' logits. With `ordered=True`, one score
        serves all the classes: the mean log odds of a class against the one below it.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to explain, as for `predict`.
        target : label or sequence of n_queries labels, optional
            The class to explain, for all rows or for each. The default is the predicted class. It
            must be None with `ordered=True`.

        Returns
        -------
        Explanation
            Its `score` and `base` have shape (n_queries,), and its `contributions` have shape
            (n_queries, n_examples), so that `base + contributions.sum(axis=1) == score`.

        See Also
        --------
        reasons : Split the same score among the row's columns or words instead.
        """
        return self._explain(X, target)

    def accepted(self, X: Any, accuracy: float = 0.95, audit: Any = None) -> NDArray[np.bool_]:
        """Select the rows whose predictions are confident enough to go unchecked.

        With 90% certainty, at least the share `accuracy` of the accepted rows is right. That rests
        on labelled rows that are a random sample of rows like X. If they visibly are not, or are
        too few, then no row is accepted and a warning says why.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to predict, as for `predict`.
        accuracy : float, default=0.95
            The share of the accepted rows that must be right, between 0 and 1.
        audit : tuple of (X, y), optional
            A labelled random sample of rows like X, which the model has not seen. By default, the
            examples serve as that sample. Pass one if they were not picked at random, as after
            `suggest`.

        Returns
        -------
        ndarray of bool, of shape (n_queries,)
            True for each row that is accepted.
        """
        check_fraction(accuracy, "accuracy")
        _, table = self._read_queries(X)
        sample_audit = self._build_audit(audit, table)
        threshold = sample_audit.find_threshold(accuracy)
        is_accepted = self._predict_with(table, partial(mask_accepted_rows, threshold=threshold))
        sample_audit.report_missed_rare_classes(threshold, int(is_accepted.sum()))
        return is_accepted

    def shares(self, X: Any, audit: Any = None, level: float = 0.9) -> pl.DataFrame:
        """Estimate each class's share of the rows, corrected for the model's mistakes.

        The correction rests on labelled rows that are a random sample of rows like X. If they
        visibly are not, then the intervals are too wide to be of use, and a warning says why.

        Parameters
        ----------
        X : array-like, data frame or sequence
            The rows to count, as for `predict`. Blank rows count in no share.
        audit : tuple of (X, y), optional
            A labelled random sample of rows like X, which the model has not seen. By default, the
            examples serve as that sample.
        level : float, default=0.9
            How often an interval should hold the true share, between 0 and 1.

        Returns
        -------
        polars.DataFrame
            A row for each class, with its `label`, its `share`, and the `lower` and `upper` ends of
            the share's interval.
        """
        check_fraction(level, "level")
        model, table = self._read_queries(X)
        probabilities = self._predict_with(table, _class_probabilities)
        probabilities = probabilities[~blank_rows_for_model(model, table)]
        expected_counts = probabilities.sum(axis=0, dtype=float)
        estimator = ShareEstimator(self._build_audit(audit, table), level)
        shares = estimator.estimate_whole(expected_counts, len(probabilities))
        return shares.to_frame(estimator.labels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions for labelled rows.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to predict, as for `predict`.
        y : array-like of shape (n_queries,)
            Their true labels, in any form that `fit` takes.
        sample_weight : array-like of shape (n_queries,), optional
            A weight for each row. By default, all count the same.

        Returns
        -------
        float
            The share of rows that are right. With several labels a row, the whole set must be.
        """
        _, table, truth = self._read_labelled_rows(X, y)
        predicted = self._predict_with(table, Prediction.values)
        return self._fitted_model.scorer.share_right(truth, predicted, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        """Return scikit-learn's tags, which also declare that a row may have several labels."""
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _class_order(self) -> slice | list[int]:
        """Return an index that reorders the model's internal list of classes into `classes_`.

        The two differ only if `y` was a multilabel 0/1 matrix. `classes_` then follows the order of
        its columns, and any other labels come after them.
        """
        model = self._fitted_model
        matrix_labels = model.options.form.columns
        if not matrix_labels:
            return slice(None)
        labels = model.examples.coder.labels.tolist()
        positions = {label: position for position, label in enumerate(labels)}
        matrix_positions = [positions.pop(label) for label in matrix_labels]
        return matrix_positions + list(positions.values())

    @property
    def _target_kind(self) -> TargetKind:
        """Return the kind of target: ordinal if `ordered` is set, or else unordered classes."""
        return RATINGS if self.ordered else self.kind

    def _build_audit(self, sample: Any, queries: Table) -> Audit:
        """Build an `Audit`: the model's record on a labelled random sample of rows like `queries`.

        It is used to guarantee the accuracy of confident predictions, and to estimate class shares.
        `sample` is the user's pair (X, y), or None to use held-out predictions of the examples.
        """
        model, queries = self._read_aligned_rows(queries)
        if sample is None:
            return Audit.from_examples(RandomExamples(model), [queries])
        if not (isinstance(sample, tuple | list) and len(sample) == 2):
            raise InputError("audit must be a pair (X, y) of rows and their labels.")
        options, table, truth = self._read_labelled_rows(*sample)
        if options.kind != model.options.kind:
            raise InputError("audit gives rows several labels, but the model gives them one.")
        return Audit.from_unseen_rows(model, table, truth, queries)

    def _read_target(self, y: Any, fitted_options: Options | None) -> tuple[Options, Any]:
        """Return the `Options` for fitting the target `y`, and `y` with one entry for each row.

        Lists, sets or a 0/1 matrix in `y` make the task multilabel. With `ordered=True`, an ordered
        categorical `y` gives the order of the classes. `fitted_options` are those of the model that
        `y` is added to, if any.
        """
        options = self._build_options(fitted_options)
        if self.ordered and fitted_options is None and not options.classes:
            options = replace(options, classes=dict.fromkeys(declared_levels(y), ""))
        if y is None:
            return options, y
        y = y.to_list() if hasattr(y, "to_list") else materialise(y)
        label_sets = read_several_labels(
            y,
            list(options.classes),
            ordered=self.ordered,
            fitted_kind=fitted_options.kind if fitted_options else None,
            fitted_form=fitted_options.form if fitted_options else None,
        )
        if label_sets is None:
            if fitted_options is None:
                report_minus_one(y, options.classes)
            return options, y
        return replace(options, kind=label_sets.kind, form=label_sets.form), label_sets.y


def _class_probabilities(prediction: Prediction) -> NDArray[Any]:
    """Return the calibrated probabilities, (rows, classes), in the model's order of classes."""
    return to_numpy(prediction.coder.probabilities(prediction.scores))
