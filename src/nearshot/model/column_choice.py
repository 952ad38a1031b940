"""Leaving out the columns beside a text that the examples do not show to predict the labels.

A ward or a date beside a comment seldom says what the comment is about, and few examples cannot
learn to ignore it. So each such *side column* is tested for dependence on the labels. Without any,
the model is exactly the one that the text alone would give.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from nearshot.core.dependence import MIN_ROWS, centre_distances, independence_p_value
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder
from nearshot.features.columns import Column
from nearshot.features.featurizer import Featurizer
from nearshot.features.schema import find_requested_columns
from nearshot.features.text_columns import select_main_text_columns
from nearshot.model.examples import Examples
from nearshot.model.options import Options
from nearshot.model.recipes.class_names import measure_name_agreement
from nearshot.model.training_set import TrainingSet
from nearshot.notices import (
    Notice,
    collect_notices,
    hold_column_notices,
    notify,
    notify_except_about,
)
from nearshot.targets.coder import Coder
from nearshot.wording import Option

_SIGNIFICANT = 0.05
_FALSE_DISCOVERY_RATE = 0.3
"""It is high, since losing a useful column costs more than keeping a useless one."""
_MIN_USEFUL_SHARE_IN_TABLE = 1 / 3
_NO_SIGN_P_VALUE = 0.5
"""Side columns whose joint p-value is over this show no sign at all of predicting the labels."""
_MAX_COLUMNS_DROPPED_WITHOUT_SIGN = 10
"""More side columns than this are probably a real table, and stay even if they show no sign."""
_MAX_NARROW_FEATURES = 12
_MAX_ROWS = 1000
_MAX_OPERATIONS = 2e10
"""A test takes rows³ operations, so many columns are tested on fewer rows."""
_MAX_STANDARD_DEVIATIONS = 3
"""Numbers are clipped here, so that one wild cell does not hide what the others show."""


class ColumnsUnrelated(Notice):
    """Some columns beside a text are not used, since they do not predict the examples' labels."""

    source: str
    columns: list[str]
    says = (
        "{source:prefix}left out, as the examples do not show that they add to the text: "
        "{columns:list}. To use one anyway, pass {option}."
    )
    severity = "routine"
    option = Option("keep", "COLUMN")


def featurize_useful_columns(
    options: Options, training_set: TrainingSet, coder: Coder, embedder: Embedder
) -> tuple[Table, Featurizer, Tensor]:
    """Featurize the examples as `Recipe.featurize` does, without the columns that are unrelated.

    `coder` encodes their labels. The user is told which columns are left out, and nothing more of
    those. A table with no text keeps all its columns, and so does a learner that was trained on
    them.
    """
    choices = options.class_choices(coder)

    def featurize(options: Options) -> tuple[Table, Featurizer, Tensor]:
        """Featurize the examples with the columns and encoders that these options allow."""
        overrides = replace(options.column_overrides, choices=choices)
        return options.recipe.featurize(training_set.table, options.encoder, overrides, embedder)

    with hold_column_notices() as notices:
        table, featurizer, x = featurize(options)
    columns = featurizer.columns or ()
    unrelated = []
    if featurizer.layout.has_text and len(columns) > 1 and not options.recipe.fixed_columns:
        y = torch.tensor(coder.encode(training_set.y))
        phrases = options.class_phrases(coder)
        examples = replace(
            Examples.arrange(x, y, coder, featurizer.layout, options.seed),
            class_name_features=(
                featurizer.transform_class_names(phrases, embedder) if phrases else None
            ),
        )
        requested = find_requested_columns(table, options.column_overrides)
        unrelated = _find_unrelated_columns(examples, columns, table, requested)

    notify_except_about(notices, unrelated)
    if not unrelated:
        return table, featurizer, x
    notify(ColumnsUnrelated(table.source, unrelated))
    useful = tuple(column for column in columns if column.name not in unrelated)
    narrowed = options.with_settled_columns(useful, featurizer.encoders)
    with collect_notices():  # They were all given above.
        return featurize(replace(narrowed, only_settled=True))


def _find_unrelated_columns(
    examples: Examples, columns: Sequence[Column], table: Table, requested: Collection[str]
) -> list[str]:
    """Return the names of the `columns` that a model of these examples is better off without.

    The examples' features were made from those columns of `table`, of which some hold text. The
    columns that the user `requested` are never returned, and some column of text always remains.
    """
    text_names = [column.name for column in columns if column.kind == "text"]
    main_names = select_main_text_columns(table, text_names, requested)
    side_names = [column.name for column in columns if column.name not in (*main_names, *requested)]
    if len(examples.first_of_group) < MIN_ROWS:
        return side_names

    tests = _ColumnTests(examples, [column.name for column in columns])
    text_p_values = {name: tests.test_text(name) for name in main_names}
    unrelated = _find_unrelated_texts(tests, text_p_values)
    if side_names:
        unrelated += _find_unrelated_side_columns(tests, side_names, min(text_p_values.values()))
    return sorted(set(unrelated) - set(requested))


class _ColumnTests:
    """Tests of dependence among the columns and the labels of some of the `examples`.

    `names` are those of the featurizer's columns, in order. Each test returns a p-value.
    """

    def __init__(self, examples: Examples, names: list[str]) -> None:
        n_rows = min(_MAX_ROWS, round((_MAX_OPERATIONS / len(names)) ** (1 / 3)))
        # Copies count once, and the classes take turns, so that a rare one is not left out.
        distinct = examples.first_of_group
        turns = examples.group_ranks_in_stratum()[distinct]
        self._examples = examples.take(distinct[turns.argsort(stable=True)[:n_rows]])
        self._names = names
        self._label_distances = centre_distances(self._examples.context.y)

    def test_columns(self, names: Collection[str]) -> float:
        """Test whether the labels are independent of these columns, taken together."""
        return independence_p_value(self._measure_distances(names), self._label_distances)

    def test_pair(self, first: str, second: str) -> float:
        """Test whether two columns are independent of each other."""
        distances = [self._measure_distances([name]) for name in (first, second)]
        return independence_p_value(*distances)

    def test_text(self, name: str) -> float:
        """Test whether the labels are independent of a text column, with the classes' names' help.

        With few examples, the best sign of a useful text is that it lies near its own class's name.
        """
        p_value = self.test_columns([name])
        examples = self._examples
        if examples.class_name_features is None:
            return p_value
        layout = examples.layout
        owner = self._names.index(name)
        spans = tuple(span for span in layout.embeddings if layout.owners[span[0]] == owner)
        of_column = replace(examples, layout=replace(layout, embeddings=spans))
        z = measure_name_agreement(of_column, examples.class_name_features, len(examples))
        return _combine_independent(p_value, math.erfc(z / math.sqrt(2)) / 2)

    def is_wide(self, name: str) -> bool:
        """Return whether a column has too many features to learn from, as authors and DOIs do."""
        n_features = self._examples.layout.owners.count(self._names.index(name))
        n_examples = len(self._examples)
        return n_features >= n_examples or n_features > max(_MAX_NARROW_FEATURES, n_examples / 2)

    def _measure_distances(self, names: Collection[str]) -> Tensor:
        """Return the U-centred distances between the examples, in these columns alone."""
        x = self._examples.layout.select_distance_features(self._examples.x)
        owners = torch.tensor(self._examples.layout.owners[: x.shape[1]], device=x.device)
        is_chosen = torch.isin(owners, owners.new_tensor([self._names.index(n) for n in names]))
        limit = _MAX_STANDARD_DEVIATIONS
        return centre_distances(x[:, is_chosen].clamp(-limit, limit))


def _find_unrelated_texts(tests: _ColumnTests, p_values: dict[str, float]) -> list[str]:
    """Return the text columns that have to do with neither the labels nor the best text column.

    `p_values` holds each one's test against the labels. A title that shows nothing by itself is
    kept, since it goes with its abstract. If no text clearly predicts the labels, all are kept.
    """
    best = min(p_values, key=p_values.__getitem__)
    if p_values[best] * len(p_values) > _SIGNIFICANT:
        return []
    return [
        name
        for name, p_value in p_values.items()
        if p_value > _SIGNIFICANT and tests.test_pair(name, best) > _SIGNIFICANT
    ]


def _find_unrelated_side_columns(
    tests: _ColumnTests, names: list[str], text_p_value: float
) -> list[str]:
    """Return those of the side columns `names` that have not earned their place.

    Where the text clearly predicts the labels, as `text_p_value` says, they are first tested as a
    whole, for one strong column or many weak ones, and then each by itself. But the text may be a
    mere remark in a table, whose columns matter only together, or too faintly for a test. Such a
    table loses only the columns that are too wide to learn from its examples. A few columns that
    look less useful than even an unproven text, and show no sign at all, are all left out.
    """
    p_values = {name: tests.test_columns([name]) for name in names}
    overall_p_value = 2 * min(min(p_values.values()) * len(names), tests.test_columns(names))
    if text_p_value <= _SIGNIFICANT < overall_p_value:
        return names
    show_no_sign = overall_p_value > max(_NO_SIGN_P_VALUE, text_p_value)
    if show_no_sign and len(names) <= _MAX_COLUMNS_DROPPED_WITHOUT_SIGN:
        return names
    useful = _select_discoveries(p_values)
    unproven = [name for name in names if name not in useful]
    n_significant = sum(p_value < _SIGNIFICANT for p_value in p_values.values())
    is_table = (
        text_p_value > min(_SIGNIFICANT, overall_p_value)
        or n_significant >= max(2, _MIN_USEFUL_SHARE_IN_TABLE * len(names))
        or not useful
    )
    return list(filter(tests.is_wide, unproven)) if is_table else unproven


def _select_discoveries(p_values: dict[str, float]) -> list[str]:
    """Return the names whose p-values pass the procedure of Benjamini and Hochberg."""
    ranked = sorted(p_values, key=p_values.__getitem__)
    step = _FALSE_DISCOVERY_RATE / len(ranked)
    passing_ranks = [rank for rank, name in enumerate(ranked, 1) if p_values[name] <= rank * step]
    return ranked[: max(passing_ranks, default=0)]


def _combine_independent(first: float, second: float) -> float:
    """Return the p-value of two independent tests together, by Fisher's method."""
    product = first * second
    return product * (1 - math.log(product)) if product else 0.0
