"""Classes from a few labelled examples."""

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
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.estimators.base import InContextEstimator
from nearshot.evaluation.audit import Audit, accepted, check_fraction
from nearshot.evaluation.sample import RandomExamples
from nearshot.model.blanks import blank_rows
from nearshot.model.options import Options
from nearshot.model.prediction import Explanation, Prediction, to_numpy
from nearshot.targets.classes import CLASSES
from nearshot.targets.inference import read_several_labels
from nearshot.targets.kind import TargetKind
from nearshot.targets.ratings import RATINGS


class InContextClassifier(ClassifierMixin, InContextEstimator):
    """Classifies text, tables or images by attending to labelled examples.

    Parameters
    ----------
    learner : "auto", "nearest", or the result of `pretrain` or its file
        "auto" is kernel ridge regression, with settings chosen from the examples. "nearest" is
        one sharp layer of softmax attention, which gives the 1-NN label and can certify it.
    encoder : "auto", "fast", "thorough", "none", a model's name or a folder, or a list of these
        Encodes text and images. "none" takes vectors as they are, without rescaling.
    class_names : bool
        For text, read the labels as hints, as far as the examples bear them out.
    keep : list of column names, optional
        Columns to use even though they look like IDs.
    device : str
        A PyTorch device.
    random_state : int
        Varies which examples are used together when there are too many to use at once.
    columns : dict, optional
        The kind of any column that should be read otherwise than `column_kinds_` shows: "number",
        "date", "time", "category", "choices" or "text".
    dates : "day-first", "month-first" or "year-first", optional
        How to read dates such as 01/02/03.
    classes : list of labels, or dict of a description for each, optional
        Classes that need no example. For text, `fit([], [])` is then enough to start with.
    class_weight : "balanced", or dict of a weight for each class, optional
        "balanced" decides as if the classes were equally common. Probabilities do not change.
    ordered : bool
        The classes are the levels of a rating: numbers, or words in the order of `classes`.
        `predict` gives the median level, and `classes_` is in that order.

    For several labels a row, give `fit` a list or a set for each row, or a 0/1 matrix.
    """

    kind = CLASSES

    def __init__(
        self,
        learner: Any = "auto",
        *,
        encoder: str | Sequence[str] = "auto",
        class_names: bool = True,
        keep: Sequence[str] | None = None,
        device: str = "cpu",
        random_state: Any = 0,
        columns: Mapping[str, str] | None = None,
        dates: str | None = None,
        classes: Sequence[Any] | Mapping[Any, str] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        ordered: bool = False,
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

    @property
    def classes_(self) -> NDArray[Any]:
        return self._fitted.examples.coder.labels[self._order]

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add examples and keep the settings, which is far quicker than `add_examples`.

        They may bring new classes. `classes` names others, which have no example yet.
        """
        if classes is not None and self.ordered and not self.__sklearn_is_fitted__():
            first = clone(self).set_params(classes=self.classes or list(classes))
            self._model = first.fit(X, y)._model
            return self
        if classes is not None:
            classes = self._kind.notation.validate(
                as_vector(list(classes), len(classes), "classes")
            )
        return self._partial_fit(X, y, classes)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Calibrated probabilities, in the order of `classes_`."""
        return self._ask(X, _chances)[:, self._order]

    def explain(self, X: Any, target: Any = None) -> Explanation:
        """Split the centred logit of a class among the examples.

        `target` is one label, or one for each row. The default is the predicted label. A rating
        has one score instead: the log odds of a level against the one below, on average.
        """
        return self._explain(X, target)

    def accepted(self, X: Any, accuracy: float = 0.95, audit: Any = None) -> NDArray[np.bool_]:
        """The rows that can go unchecked: with 90% certainty, at least that share of them is right.

        It needs examples that are a random sample of rows like X, and accepts nothing if they
        visibly are not. Then pass such a sample, which the model has not seen, as `audit=(X, y)`.
        """
        check_fraction(accuracy, "accuracy")
        table = self._table(X, self._fitted.training_set.table)
        evidence = self._audit(audit, table)
        threshold = evidence.threshold(accuracy)
        is_accepted = self._ask(table, partial(accepted, threshold=threshold))
        evidence.report_hidden(threshold, int(is_accepted.sum()))
        return is_accepted

    def shares(self, X: Any, audit: Any = None, level: float = 0.9) -> pl.DataFrame:
        """Each `label`'s `share` of the rows, from `lower` to `upper`, allowing for mistakes.

        The assumption and `audit` are as for `accepted`. Blank rows count in no share.
        """
        check_fraction(level, "level")
        table = self._table(X, self._fitted.training_set.table)
        chances = self._ask(table, _chances)[~blank_rows(self._fitted, table)]
        total = chances.sum(axis=0, dtype=float)
        return self._audit(audit, table).shares(total, len(chances), level)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With several labels a row, a row is right if its whole set is."""
        _, table, truth = self._more(X, y)
        predicted = self._ask(table, Prediction.values)
        return self._fitted.scorer.share_right(truth, predicted, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _order(self) -> Any:
        """The columns of a 0/1 matrix keep their places."""
        model = self._fitted
        if not (columns := model.options.form.columns):
            return slice(None)
        places = {label: place for place, label in enumerate(model.examples.coder.labels.tolist())}
        return [places.pop(label) for label in columns] + list(places.values())

    @property
    def _kind(self) -> TargetKind:
        return RATINGS if self.ordered else self.kind

    def _audit(self, audit: Any, queries: Table) -> Audit:
        queries = align_columns(queries, self._fitted.training_set.table, type(self).__name__)
        if audit is None:
            return Audit.of_examples(RandomExamples(self._fitted), [queries])
        if not (isinstance(audit, tuple | list) and len(audit) == 2):
            raise InputError("audit must be a pair (X, y) of rows and their labels.")
        options, table, truth = self._more(*audit)
        if options.kind != self._fitted.options.kind:
            raise InputError("audit gives rows several labels, but the model gives them one.")
        return Audit.of_rows(self._fitted, table, truth, queries)

    def _read(self, y: Any, like: Options | None) -> tuple[Options, Any]:
        options = self._options(like)
        if self.ordered and not (like or options.classes):
            options = replace(options, classes=dict.fromkeys(declared_levels(y), ""))
        if y is None:
            return options, y
        y = y.to_list() if hasattr(y, "to_list") else materialise(y)
        several = read_several_labels(
            y,
            list(options.classes),
            ordered=self.ordered,
            fitted_kind=like.kind if like else None,
            fitted_form=like.form if like else None,
        )
        if several is None:
            return options, y
        return replace(options, kind=several.kind, form=several.form), several.y


def _chances(rows: Prediction) -> NDArray[Any]:
    return to_numpy(rows.coder.probabilities(rows.scores))
