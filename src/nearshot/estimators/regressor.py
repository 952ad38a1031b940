"""`InContextRegressor`, which predicts a number."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from nearshot.estimators.base import InContextEstimator, LearnerChoice, RandomState
from nearshot.model.prediction import Explanation, Prediction
from nearshot.targets.numbers import NUMBERS, NumberCoder


class InContextRegressor(RegressorMixin, InContextEstimator):
    """A regressor for text, tables or images that predicts by attending to labelled examples.

    It needs only a few examples, and no preprocessing: it works out what each column holds, encodes
    text and images with pretrained models, tunes itself, and calibrates its intervals. A decision
    that you might want to change, such as leaving out a column, is a `NearshotNotice` warning.

    Parameters
    ----------
    learner : str, path-like, PretrainedLearner or Learner, default="auto"
        How a row is predicted from the examples. "auto" is kernel ridge regression, with settings
        chosen from the examples. "nearest" is one sharp layer of softmax attention, which gives the
        nearest example's number.
        "one-layer", "functional-gd" and "mlp-attention" train one of the papers' models on the
        examples. The folder of a run of `nearshot train`, or a model from `nearshot.workbench`, is
        used as it is. The result of `nearshot.pretrain`, or its file, is a learner that was
        trained on your own related tasks.
    encoder : str or list of str, default="auto"
        What turns text and images into vectors: "auto", "fast", "thorough", the name of a model on
        the Hugging Face Hub or its folder, or a list of these. "none" takes vectors as they are,
        without rescaling.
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
    link : {"auto", "identity", "sqrt", "log"}, default="auto"
        The scale on which the number is learned. Predictions are always in its own units. With
        "auto", if no example is negative then no prediction is, and held-out likelihood chooses the
        scale. "identity" allows negative predictions.

    Attributes
    ----------
    link_ : str
        The link in use: "identity", "sqrt" or "log".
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
    InContextClassifier : The same model for classes, ratings and sets of labels.
    load : Open a model that `save` wrote.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from nearshot import InContextRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = InContextRegressor().fit(X[:100], y[:100])
    >>> model.predict(X[100:103]).shape
    (3,)
    >>> lower, upper = model.predict_interval(X[100:], level=0.9).T
    >>> is_covered = (lower <= y[100:]) & (y[100:] <= upper)
    >>> print(f"{is_covered.mean():.1f}")
    0.9
    """

    kind = NUMBERS

    def __init__(
        self,
        learner: LearnerChoice = "auto",
        *,
        encoder: str | Sequence[str] = "auto",
        keep: Sequence[str] | None = None,
        device: str = "cpu",
        random_state: RandomState = 0,
        columns: Mapping[str, str] | None = None,
        dates: str | None = None,
        link: str = "auto",
    ) -> None:
        self.learner = learner
        self.encoder = encoder
        self.keep = keep
        self.device = device
        self.random_state = random_state
        self.columns = columns
        self.dates = dates
        self.link = link

    @property
    def link_(self) -> str:
        """Return the transform, such as a logarithm, on whose scale the target was learned.

        Returns
        -------
        {"identity", "sqrt", "log"}
            The parameter `link` or, if that is "auto", the transform that the fit chose.
        """
        return cast(NumberCoder, self._fitted_model.examples.coder).link_name

    def predict_interval(self, X: Any, level: float = 0.9) -> NDArray[Any]:
        """Predict an interval for each row's true value.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to predict, as for `predict`.
        level : float, default=0.9
            The share of rows like the examples whose interval should hold the true value, between 0
            and 1.

        Returns
        -------
        ndarray of shape (n_queries, 2)
            The lower and the upper end of each interval.
        """

        def interval_ends(prediction: Prediction) -> NDArray[Any]:
            """Return the ends of the prediction intervals for one batch of rows: (rows, 2)."""
            return np.column_stack(list(prediction.uncertainty(level).values()))

        return self._predict_with(X, interval_ends)

    def explain(self, X: Any, target: None = None) -> Explanation:
        """Split each row's predicted number into an exact contribution from each example.

        Parameters
        ----------
        X : array-like, data frame or sequence, of n_queries rows
            The rows to explain, as for `predict`.
        target : None
            It must be None, since a regressor has no classes to choose among. It is there to match
            the classifier's method.

        Returns
        -------
        Explanation
            Its `score` is the prediction. That and `base` have shape (n_queries,), and
            `contributions` has shape (n_queries, n_examples), so that
            `base + contributions.sum(axis=1) == score`.

        See Also
        --------
        reasons : Split the prediction among the row's columns or words instead.
        """
        return self._explain(X, target)
