"""What the classifier and the regressor share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from operator import length_hint
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearshot.data.codebook import build_codebook
from nearshot.data.dates import parse_date_order
from nearshot.data.inputs import as_table, as_vector
from nearshot.data.label_sets import LabelSetFormat
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.encoders.presets import parse_encoder_names
from nearshot.errors import InputError
from nearshot.labelling.teaching.suggestions import check_number, suggest_first, suggest_next
from nearshot.model.corrections import Update
from nearshot.model.importance import column_importances
from nearshot.model.model import Model, fit
from nearshot.model.options import Options, kinds_from, seed_from
from nearshot.model.prediction import Explanation, Prediction, predict_in_strips
from nearshot.model.reasons import Reasons, reasons
from nearshot.model.recipes.catalogue import find_recipe
from nearshot.model.saving import save_model
from nearshot.model.shift import Glimpse, report_shift
from nearshot.model.training_set import TrainingSet
from nearshot.targets.kind import TargetKind


class InContextEstimator(BaseEstimator):
    """All its fitted state is one `Model`, swapped whole: a failed change leaves it as it was."""

    kind: ClassVar[TargetKind]
    learner: Any
    encoder: Any
    keep: Sequence[str] | None
    device: str
    random_state: Any
    columns: Mapping[str, str] | None
    dates: str | None
    _model: Model

    @classmethod
    def of(cls, model: Model) -> Self:
        estimator, options = cls(), model.options
        learner = options.recipe.pretrained or options.recipe.name
        own: dict[str, Any] = {
            "learner": learner,
            "keep": list(options.keep) or None,
            "random_state": options.seed,
            **options.kind.estimator_params,
        }
        own["encoder"] = list(options.encoder) if options.encoder[1:] else options.encoder[0]
        is_described = any(options.classes.values())
        own["classes"] = dict(options.classes) if is_described else list(options.classes) or None
        settings = (
            estimator.get_params()
            | vars(options)
            | own
            | {"columns": dict(options.columns) or None}
        )
        estimator.set_params(**{name: settings[name] for name in estimator.get_params()})
        estimator._model = model
        return estimator

    def fit(self, X: Any, y: Any, unlabeled: Any = None) -> Self:
        """Tune the settings, and take the examples as the context. `unlabeled` rows may help too.

        X is an array, a frame, or a sequence of records, of strings, of image paths
        (`pathlib.Path`) or of PIL images.
        """
        options, y = self._read(y, None)
        is_empty = unlabeled is None or _is_empty(unlabeled)
        if options.classes and _is_empty(X):
            pool = None if is_empty else self._table(unlabeled)
            if pool is None and getattr(X, "shape", ())[1:] > (1,):
                raise InputError(
                    "X has no rows to show which columns are text. Pass some as unlabeled=, or "
                    "give X one column."
                )
            table = (pool or self._table([""])).take(slice(0))
        else:
            table = self._table(X)
            pool = None if is_empty else self._table(unlabeled, table)
        self._model = fit(options, TrainingSet(table, _checked(options, y, table), pool))
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add examples and keep the settings, which is far quicker than `add_examples`.

        On an unfitted model it is `fit`. A known text or image with a new label replaces the old
        example.
        """
        return self._partial_fit(X, y, None)

    def add_examples(self, X: Any, y: Any) -> Self:
        """Equal to a fresh fit on all the examples, but encodes only the new ones.

        A known text or image with a new label replaces the old example.
        """
        if not self._has_columns:
            return self.fit(X, y)
        options, table, y = self._more(X, y)
        self._fitted.featurizer.check_rows(table)
        self._model = self._update(options, table, y).refit(options)
        return self

    def remove_examples(self, indices: Any) -> Self:
        """Equal to a fresh fit on the rest, which are then numbered from 0 again."""
        given = self._fitted.training_set
        try:
            kept = np.delete(np.arange(len(given.y)), indices)
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"There are {len(given.y)} examples to index, but {error}.") from error
        if not len(kept) and not self._options().classes:
            raise InputError("That would remove every example.")
        rest = replace(given.take(kept), others=None if len(kept) else given.table)
        self._model = self._model.refit(self._options(self._model.options), rest)
        return self

    def predict(self, X: Any) -> Any:
        """Each row's label or labels, in the form that the examples have them; or its number."""
        options = self._fitted.options
        return options.kind.notation.to_python(self._ask(X, Prediction.values), options.form)

    def familiarity(self, X: Any) -> NDArray[Any]:
        """The share of held-out examples that lie farther from the rest than each row does."""
        return self._ask(X, Prediction.familiarity)

    def reasons(self, X: Any) -> list[Reasons]:
        """For each row, the columns, words or regions of an image that decided its answer."""
        model = self._fitted
        table = self._table(X, model.training_set.table)
        strips = predict_in_strips(model, table, reasons, type(self).__name__, encodes=True)
        return [row for strip in strips for row in strip]

    def suggest(self, X: Any, n: int = 10) -> NDArray[np.int64]:
        """The positions in X of the rows most worth labelling next, the best first.

        It works on an unfitted model too. Copies of an example, or of one another, are left out.
        """
        check_number(n)
        if not self.__sklearn_is_fitted__():
            return suggest_first(self._table(X), self._options(), n)
        model = self._model
        table = align_columns(
            self._table(X, model.training_set.table), model.training_set.table, type(self).__name__
        )
        return suggest_next(table, model, n)

    def certify(self, X: Any) -> NDArray[np.bool_]:
        """With `learner="nearest"`: whether the margin proves each answer to be the 1-NN label."""
        return self._ask(X, Prediction.certified)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file that `nearshot.load` opens. It contains the examples."""
        save_model(self._fitted, Path(path))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """How much the answers depend on each input column, as shares of 1."""
        return column_importances(self._fitted)

    @property
    def column_kinds_(self) -> dict[str, str]:
        """How each input column is read, or "left out"."""
        table, columns = self._fitted.training_set.table, self._fitted.featurizer.columns
        if columns is None:
            return dict.fromkeys(table.columns, "number")
        return dict.fromkeys(table.columns, "left out") | {
            table.require_column(c.name): c.kind for c in columns
        }

    @property
    def n_features_in_(self) -> int:
        return self._fitted.training_set.table.width

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if (table := self._fitted.training_set.table).form != "named":
            raise AttributeError("The examples' columns had no names.")
        return np.array(table.frame.columns, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    @property
    def _has_columns(self) -> bool:
        """After `fit([], [])`, the first examples are free to bring their own."""
        given = self._fitted.training_set
        return bool(len(given.y)) or given.unlabelled is not None or given.table.form == "named"

    @property
    def _kind(self) -> TargetKind:
        return self.kind

    def _options(self, like: Options | None = None) -> Options:
        """The kind of target is not a parameter, so it is `like` that of the examples."""
        levels = like.kind.notation.levels_in(like.classes) if like else {}
        return Options(
            like.kind if like else self._kind,
            find_recipe(self.learner),
            parse_encoder_names(self.encoder),
            bool(getattr(self, "class_names", False)),
            (self.keep,) if isinstance(self.keep, str) else tuple(self.keep or ()),
            str(self.device),
            seed_from(self.random_state),
            columns=kinds_from(self.columns),
            dates=self.dates,
            classes=build_codebook(getattr(self, "classes", None)) or levels,
            class_weight=copy(getattr(self, "class_weight", None)),
            link=getattr(self, "link", "auto"),
            form=like.form if like else LabelSetFormat(),
        )

    def _read(self, y: Any, like: Options | None) -> tuple[Options, Any]:
        """The options for such a y, and y in a form with one entry for each row."""
        return self._options(like), y

    def _table(self, X: Any, like: Table | None = None) -> Table:
        table = as_table(X, like)
        return (
            table if self.dates is None else replace(table, date_order=parse_date_order(self.dates))
        )

    def _partial_fit(self, X: Any, y: Any, expected: NDArray[Any] | None) -> Self:
        if not (self.__sklearn_is_fitted__() and self._has_columns):
            table, (options, y) = self._table(X), self._read(y, None)
            self._model = fit(options, TrainingSet(table, _checked(options, y, table)), expected)
            return self
        options, table, y = self._more(X, y)
        update = self._update(options, table, y)
        is_same_kind = options.kind == self._model.options.kind
        self._model = (
            update.condition(expected) if is_same_kind else update.refit(options, expected)
        )
        return self

    def _update(self, options: Options, table: Table, y: NDArray[Any]) -> Update:
        drawn = np.full(len(y), self._model.training_set.takes_more_as_random)
        return Update.of(self._model, options, TrainingSet(table, y, at_random=drawn))

    def _more(self, X: Any, y: Any) -> tuple[Options, Table, NDArray[Any]]:
        """The first examples are free to bring their own kind of target."""
        model = self._fitted
        table = align_columns(
            self._table(X, model.training_set.table), model.training_set.table, type(self).__name__
        )
        options, y = self._read(y, model.options if len(model.training_set.y) else None)
        return options, table, _checked(options, y, table)

    def _ask(self, X: Any, question: Callable[[Prediction], NDArray[Any]]) -> NDArray[Any]:
        model = self._fitted
        table, name = self._table(X, model.training_set.table), type(self).__name__
        if len(table) == 1:
            return predict_in_strips(model, table, question, name)[0]
        strips = predict_in_strips(
            model, table, lambda rows: (question(rows), Glimpse.of(rows)), name
        )
        report_shift(model, Glimpse.joined(glimpse for _, glimpse in strips))
        return np.concatenate([part for part, _ in strips]) if strips[1:] else strips[0][0]

    def _explain(self, X: Any, target: Any) -> Explanation:
        model = self._fitted
        if target is not None:
            model.examples.coder.check_class_can_be_explained()
        table = self._table(X, model.training_set.table)
        is_one = isinstance(target, str) or not isinstance(target, Iterable)
        labels = [target] * len(table) if is_one else list(target)
        if len(labels) != len(table):
            raise InputError(f"X has {len(table)} rows but target has {len(labels)}.")
        of = None if target is None else np.fromiter(labels, dtype=object)

        def question(rows: Prediction) -> Explanation:
            start = rows.table.start if rows.table else 0
            return rows.explanation(None if of is None else of[start:][: len(rows.x)])

        parts = [
            vars(part).values()
            for part in predict_in_strips(model, table, question, type(self).__name__)
        ]
        return Explanation(*map(np.concatenate, zip(*parts, strict=True)))


def _checked(options: Options, y: Any, table: Table) -> NDArray[Any]:
    return options.kind.notation.validate(as_vector(y, len(table), "y"))


def _is_empty(rows: Any) -> bool:
    return not (rows.shape[0] if hasattr(rows, "toarray") else length_hint(rows, 1))
