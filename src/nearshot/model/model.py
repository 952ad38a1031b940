"""The fitted `Model`, and `fit`, which makes one from a training set.

A fit has three stages:

1. *Featurizing* turns the rows into a matrix of features, and their labels into tensors.
2. *Tuning* searches for the learner's settings, such as its kernel widths. This is the slow stage.
3. *Conditioning* solves for the examples' coefficients with those settings, and calibrates.

A model never changes. Adding or replacing examples gives a new one, which usually needs only
conditioning. `prediction.py` predicts with a model.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cores import one_thread
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder
from nearshot.errors import InputError, translate_memory_errors
from nearshot.features.columns import Column
from nearshot.features.featurizer import Featurizer
from nearshot.features.layout import Layout
from nearshot.features.schema import infer_columns
from nearshot.model.cold_start import options_for_cold_start, options_for_refit, report_classes
from nearshot.model.column_choice import featurize_useful_columns
from nearshot.model.examples import Examples
from nearshot.model.extra_features import TunedFeatures, add_useful_extras
from nearshot.model.familiarity import Familiarity
from nearshot.model.named_images import choose_image_encoder
from nearshot.model.options import Options
from nearshot.model.recipes.recipe import Recipe, Solution, Tuning
from nearshot.model.side_information import add_side_information
from nearshot.model.training_set import TrainingSet
from nearshot.notices import Notice, collect_notices, notify
from nearshot.targets.coder import Coder
from nearshot.targets.notation import Array
from nearshot.targets.scorer import Scorer

NUMBERS_AT_ONCE = 2**23
"""The most features and scores, counted over all its rows, that a batch of queries may hold."""
_MIN_EXAMPLES_TO_KEEP_TUNING = 8
"""Settings that were tuned on fewer examples are tuned again when the examples change."""
_GROWTH_FOR_NOTICE = 3
"""The user is told to tune again at this many times the examples that were tuned on."""
_REORDER_INTERVAL = 100
"""A large context is sorted again whenever its size passes a multiple of this number."""

_Result = TypeVar("_Result")


class ConflictingLabels(Notice):
    """Some examples have identical features but different labels."""

    examples: int
    first: str
    """Where the first such pair is, such as "lines 4 and 9"."""
    says = (
        "Conflicting labels: {examples:#example} repeated with different labels, first in "
        "{first}. The labels share the probability."
    )


class SettingsOutgrown(Notice):
    """The model has far more examples than its settings were tuned on."""

    tuned_on: int
    examples: int
    says = (
        "The settings were tuned on {tuned_on:#example}, and there are now {examples:,}. To tune "
        "them again, call add_examples with the next rows."
    )


class NewCategories(Notice):
    """Added examples have categories for which the featurizer has no feature."""

    columns: list[str]
    says = "New categories in {columns:list} are not told apart until add_examples tunes again."


@torch.no_grad()
@one_thread()
@translate_memory_errors()
def fit(options: Options, training_set: TrainingSet, expected: Array | None = None) -> "Model":
    """Featurize the examples, tune the settings, and return the model conditioned on them.

    To condition is to solve for the learner's coefficients on the examples, and to calibrate.
    `expected` holds further values of the target, so that their classes exist even if they have no
    example yet.
    """
    embedder = options.make_embedder(training_set.vectors)
    coder = _build_coder(options, options.recipe, training_set, expected)

    # Featurize.
    column_options = options_for_cold_start(
        choose_image_encoder(options, training_set), training_set, coder
    )
    table, featurizer, x = featurize_useful_columns(column_options, training_set, coder, embedder)
    training_set = replace(training_set, table=table)
    recipe = options.recipe.choose_for_features(x)
    x = recipe.prepare_features(x, featurizer.layout)
    examples = _arrange_with_link(x, training_set, coder, featurizer.layout, options, recipe)
    examples = add_side_information(examples, training_set, options, recipe, featurizer, embedder)

    # Tune.
    tuned = TunedFeatures(featurizer, examples, recipe.tune(examples))
    featurizer, examples, tuning = add_useful_extras(tuned, training_set, options, recipe, embedder)
    report_classes(options, examples, trusts_names=tuning.trust.is_nonzero)

    # Condition.
    options = options_for_refit(options, column_options, training_set)
    settings = TunedSettings(options, recipe, featurizer, tuning)
    return settings.condition(training_set.detached_copy(embedder.used_vectors), examples)


@dataclass(frozen=True)
class TunedSettings:
    """The parts of a model that stay the same when its examples change without new tuning."""

    options: Options
    recipe: Recipe
    """The recipe in use: `options.recipe`, or a stand-in where that does not suit the features."""
    featurizer: Featurizer
    tuning: Tuning

    @torch.no_grad()
    @one_thread()
    def condition(
        self, training_set: TrainingSet, examples: Examples, earlier: "Model | None" = None
    ) -> "Model":
        """Solve and calibrate for `examples` with these settings, and return the resulting model.

        `examples` is the featurized form of `training_set`. If they merely append rows to the
        examples of the model `earlier`, whose order and groups of copies are unchanged, passing
        that model lets its work be reused.
        """
        _report_conflicts(examples, training_set.table)
        earlier_familiarity = earlier.familiarity if earlier else None
        earlier_solution = earlier.solution if earlier else None
        familiarity = Familiarity.fit(examples, self.recipe.spec.familiarity, earlier_familiarity)
        solution = self.recipe.condition(
            self.tuning, examples, familiarity.held_out, earlier_solution
        )
        return Model(
            options=self.options,
            recipe=self.recipe,
            featurizer=self.featurizer,
            tuning=self.tuning,
            training_set=training_set,
            examples=examples,
            solution=solution,
            familiarity=familiarity,
        )


@dataclass(frozen=True)
class Model(TunedSettings):
    """A fitted model: tuned settings, the examples, and what was solved for those examples.

    It is immutable, so threads can share it, and a change that fails leaves it as it was.
    """

    training_set: TrainingSet
    """The examples as they were given, kept for later fits and for showing to the user."""
    examples: Examples
    """The same examples as tensors, in the order in which the learner has them."""
    solution: Solution
    """The learner, its state after conditioning, and the calibration of its outputs."""
    familiarity: Familiarity

    # Changing the examples

    def refit(
        self, options: Options, training_set: TrainingSet, expected: Array | None = None
    ) -> "Model":
        """Return a fresh fit on `training_set`, in which this model's empty classes still exist.

        The fit follows `options`, not this model's own. An empty class is one that was announced
        beforehand, but has no example. `expected` holds further values of the target whose classes
        are to exist in the same way.
        """
        return fit(options, training_set, self.include_unseen_classes(options, expected))

    @one_thread()
    @translate_memory_errors()
    def with_examples_added(
        self,
        table: Table,
        y: Array,
        expected: Array | None = None,
        at_random: NDArray[np.bool_] | bool = False,
        may_tune: bool = True,
    ) -> "Model":
        """Return a new model of the present examples plus new rows, usually without new tuning.

        Only the new rows are featurized, and the learner is solved and calibrated again. No example
        is replaced, even by a conflicting label. It is instead a fresh fit on all the rows if
        `may_tune` applies, if all the old features are zero, if a new number is outside the domain
        of the target's transform (which a pretrained learner refuses), or if a class is new and the
        features include a language model's choice among the classes.

        Parameters
        ----------
        table : Table
            The new rows, with their columns already aligned with the examples'.
        y : array
            The new rows' labels.
        expected : array or None
            Further values of the target, whose classes are to exist even with no example.
        at_random : bool or array of bool
            Whether all, or each, of the new rows were drawn at random, and so suit calibration.
            It is ignored if the training set does not record that for the old ones.
        may_tune : bool
            Whether to fit afresh if tuning saw under 8 examples, or fewer than the named classes
            where there are now as many. False does not prevent the other fresh fits.
        """
        options = self.options
        training_set = self.training_set.with_rows_added(table, y, options.kind, at_random)
        wants_tuning = may_tune and self._was_tuned_on_too_few(len(training_set.y))
        if wants_tuning or not self._can_keep_settings(y):
            return self.refit(options, training_set, expected)

        coder = self._extend_coder(y, expected, training_set.target_name)
        if self._encoder_chooses_class and coder is not self.examples.coder:
            return self.refit(options, training_set, expected)

        embedder = options.make_embedder(training_set.vectors)
        new_x = self.featurize(table, embedder)
        all_y = torch.tensor(coder.encode(training_set.y))
        self.report_need_for_tuning(new_x, len(all_y))
        examples, is_extension = self._combine_examples(new_x, all_y, coder)
        examples = add_side_information(
            examples, training_set, options, self.recipe, self.featurizer, embedder
        )

        training_set = training_set.detached_copy(embedder.all_vectors)
        return self.condition(training_set, examples, earlier=self if is_extension else None)

    @one_thread()
    @translate_memory_errors()
    def with_examples_replaced(
        self, options: Options, training_set: TrainingSet, expected: Array | None = None
    ) -> "Model":
        """Return a model of `training_set` alone, with this model's tuned settings where possible.

        The new model has `options`, and its examples may have other classes. `expected` holds
        further values of the target, whose classes are to exist even with no example. This is a
        fresh fit if tuning saw, or `training_set` has, under 8 examples, if the features depend on
        the list of classes, or if a new number is outside the domain of the target's transform.
        """
        if not self._can_reuse_settings_for(training_set):
            return fit(options, training_set, expected)

        kept_coder = self.examples.coder.for_other_examples()
        coder = _build_coder(options, self.recipe, training_set, expected, kept_coder)

        embedder = options.make_embedder(training_set.vectors)
        x = self.featurize(training_set.table, embedder)
        y = torch.tensor(coder.encode(training_set.y))
        examples = Examples.arrange(x, y, coder, self.examples.layout, options.seed)
        examples = add_side_information(
            examples, training_set, options, self.recipe, self.featurizer, embedder
        )

        settings = TunedSettings(options, self.recipe, self.featurizer, self.tuning)
        return settings.condition(training_set.detached_copy(embedder.used_vectors), examples)

    def include_unseen_classes(self, options: Options, values: Array | None) -> Array | None:
        """Return the target's `values`, preceded by each class of this model with no example.

        A later fit that is given the result keeps those classes. `options` supplies the kind of
        target, which says how to join the values.
        """
        coder = self.examples.coder
        has_no_example = self.examples.class_counts.cpu() == 0
        unseen_classes = coder.decode(coder.encoded_classes()[has_no_example])
        if not len(unseen_classes):
            return values
        return options.kind.notation.concatenate(unseen_classes, values)

    def report_need_for_tuning(self, new_x: Tensor, n_examples: int) -> None:
        """Warn if added examples have new categories, or far outnumber those that tuning saw.

        `new_x` holds the added examples' features, and `n_examples` counts old and new together.
        The second warning comes only as that count reaches three times the number tuned on, and
        never for a pretrained learner.
        """
        columns = self.featurizer.find_columns_with_new_categories(new_x)
        if columns:
            notify(NewCategories(columns))
        threshold = _GROWTH_FOR_NOTICE * self.tuning.n_examples
        crosses_threshold = len(self.examples) < threshold <= n_examples
        if crosses_threshold and not self.recipe.pretrained:
            notify(SettingsOutgrown(self.tuning.n_examples, n_examples))

    @property
    def _encoder_chooses_class(self) -> bool:
        """Return whether some features are an instruction-tuned encoder's choice among the classes.

        The question put to that encoder lists the classes, so other classes need new features.
        """
        return bool(self.examples.layout.answers)

    def _was_tuned_on_too_few(self, n_examples: int) -> bool:
        """Return whether tuning saw too few examples for its settings to be kept.

        That is so if it saw fewer than 8. It is also so if the user named the classes, tuning saw
        fewer examples than classes, and the new total, `n_examples`, is at least one per class.
        """
        n_tuned_on = self.tuning.n_examples
        if n_tuned_on < _MIN_EXAMPLES_TO_KEEP_TUNING:
            return True
        n_classes = self.examples.coder.channels
        return bool(self.options.classes) and n_tuned_on < n_classes <= n_examples

    def _can_keep_settings(self, new_y: Array) -> bool:
        """Return whether the tuned settings can serve added examples whose labels are `new_y`.

        They cannot if every feature so far is zero, which gave nothing to tune on, or if a new
        number is outside the domain of the target's transform, such as a logarithm. A pretrained
        learner skips that second test.
        """
        if not self.examples.x.any():
            return False
        return bool(self.recipe.pretrained) or self.examples.coder.can_encode(new_y)

    def _can_reuse_settings_for(self, training_set: TrainingSet) -> bool:
        """Return whether `training_set` can replace the present examples without new tuning.

        It cannot if tuning saw, or it has, under 8 examples, if the features depend on the list of
        classes, or if one of its numbers is outside the domain of the target's transform.
        """
        if min(self.tuning.n_examples, len(training_set.y)) < _MIN_EXAMPLES_TO_KEEP_TUNING:
            return False
        return not self._encoder_chooses_class and self.examples.coder.can_encode(training_set.y)

    def _extend_coder(self, new_y: Array, expected: Array | None, target_name: str) -> Coder:
        """Return a coder (a mapping of labels to tensors) that also knows some further values.

        Those are the added labels `new_y`, and any values in `expected`, which need no example. The
        result may be the present coder itself if that covers them all. `target_name` is for
        messages.
        """
        kind = self.options.kind
        values = kind.notation.concatenate(new_y, expected)
        return self.recipe.build_coder(
            kind, values, target_name, self.options.coding_options, self.examples.coder
        )

    def _combine_examples(
        self, new_x: Tensor, all_y: Tensor, coder: Coder
    ) -> tuple[Examples, bool]:
        """Return the old and new examples together, and whether they merely extend the old ones.

        In an extension, the old examples come first and keep their order and their groups of
        copies, so what was solved for them can be reused. `new_x` holds the features of the new
        rows only. `all_y` holds the labels of all the rows in input order, as `coder` encodes them.
        """
        old = self.examples
        n_old = len(old)
        needs_widening = old.x.dtype != torch.float64 and coder.needs_float64(all_y)
        if coder is not old.coder or needs_widening or self._is_due_for_reordering(len(all_y)):
            all_x = torch.cat([old.x[old.positions.argsort()], new_x])
            return Examples.arrange(all_x, all_y, coder, old.layout, self.options.seed), False
        examples = old.with_rows_added(new_x, all_y[n_old:])
        return examples, examples.group[:n_old].equal(old.group)

    def _is_due_for_reordering(self, n_examples: int) -> bool:
        """Return whether to reshuffle all the examples, as their number grows to `n_examples`.

        A model with many examples uses only the first ones to calibrate, and as landmarks (the
        basis of its approximate kernel). Added rows go last, so they would never be among those
        unless they were mixed in. So this is true when there are more examples than calibration
        uses, and their number passes a multiple of 100.
        """
        is_large = n_examples > self.recipe.spec.familiarity.most_held_out
        passes_multiple = n_examples // _REORDER_INTERVAL > len(self.examples) // _REORDER_INTERVAL
        return is_large and passes_multiple

    # What predictions need

    def featurize(self, table: Table, embedder: Embedder) -> Tensor:
        """Return the features of `table`'s rows for the learner, in the examples' dtype and device.

        The table's columns must be matched with the examples' already. `embedder` embeds any text
        or images.
        """
        x = self.featurizer.transform(table, embedder)
        return self.recipe.prepare_features(x, self.featurizer.layout).to(self.examples.x)

    def featurize_words(self, words: list[str]) -> Tensor:
        """Return the learner's features of one row for each word, whose text is that word alone.

        The word fills every text column, and other columns' features are 0. The shape is (words,
        features).
        """
        x = self.featurizer.transform_class_names(words, self.options.make_embedder())
        return self.recipe.prepare_features(x, self.featurizer.layout).to(self.examples.x)

    @cached_property
    @torch.no_grad()
    def output_function(self) -> Callable[[Tensor], Tensor]:
        """Return the function from features (rows, features) to raw outputs (rows, channels).

        A raw output is the learner's, before calibration, with a channel for each class or one for
        a number. The function takes and gives the examples' dtype, whichever the learner computes
        in.
        """
        learner = self.solution.learner
        predict = learner.make_fast_predictor(self.solution.state)
        learner_dtype = learner.dtype
        feature_dtype = self.examples.x.dtype
        if learner_dtype == feature_dtype:
            return predict
        return lambda x: predict(x.to(learner_dtype)).to(feature_dtype)

    @cached_property
    def rows_at_once(self) -> int:
        """Return how many rows to predict in one batch, to bound the memory that they take."""
        numbers_per_row = self.examples.x.shape[1] + self.examples.coder.channels
        return max(1, NUMBERS_AT_ONCE // numbers_per_row)

    @cached_property
    def class_weight_offset(self) -> Tensor:
        """Return what to add to each class's logit, so that predictions obey `class_weight`."""
        coder = self.examples.coder
        return coder.class_weight_offset(self.examples.class_counts, self.options.class_weight)

    @cached_property
    def balanced_logit_offset(self) -> Tensor:
        """Return what to add to each class's score to treat all the classes as equally common."""
        return self.examples.coder.class_weight_offset(self.examples.class_counts, "balanced")

    @cached_property
    def scorer(self) -> Scorer:
        """Return the scorer that judges this model's predictions against true values."""
        return self.options.kind.scorer(self.examples.coder)

    @cached_property
    def candidate_columns(self) -> tuple[Column, ...]:
        """Return the columns that the model uses, and any that it left out beside its text."""
        used = self.featurizer.columns or ()
        table = self.training_set.table
        if not self.featurizer.layout.has_text or len(used) == table.width or not len(table):
            return used
        with collect_notices(), suppress(InputError):  # Added rows may spoil an unused column.
            inferred = infer_columns(table, self.options.column_overrides, encode_text=True) or ()
            return tuple({column.name: column for column in (*inferred, *used)}.values())
        return used

    @cached_property
    def example_display(self) -> pl.DataFrame:
        """Return each example's row number, label, and text or path to show, in input order."""
        return self.training_set.to_display_frame(self.featurizer, self.options.kind)

    # Caching and copying

    def compute_once(self, compute: Callable[["Model"], _Result]) -> _Result:
        """Return `compute(self)`, calling `compute` only the first time that it is passed.

        This lets other modules cache slow results on a model. The function is the cache's key, so
        pass one that is defined at module level.
        """
        if compute not in self._memo:
            self._memo[compute] = compute(self)
        return cast(_Result, self._memo[compute])

    @cached_property
    def _memo(self) -> dict[Hashable, object]:
        """Return the cache of results behind `compute_once`. It is never saved or pickled."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        """Return the fields to pickle, without cached values or the solver's reusable work."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"solution": self.solution._replace(factors=())}

    def __deepcopy__(self, memo: object) -> "Model":
        """Return this very model, since an immutable object needs no copy."""
        return self


def _build_coder(
    options: Options,
    recipe: Recipe,
    training_set: TrainingSet,
    expected: Array | None,
    known_coder: Coder | None = None,
) -> Coder:
    """Return the coder, which maps labels to tensors and back, for every value that a fit knows.

    Those are the examples' labels, the further values in `expected`, and the classes that the user
    named in `options`. If there is a `known_coder`, the result extends it.
    """
    values = options.append_named_classes(
        options.kind.notation.concatenate(training_set.y, expected)
    )
    return recipe.build_coder(
        options.kind, values, training_set.target_name, options.coding_options, known_coder
    )


def _arrange_with_link(
    x: Tensor,
    training_set: TrainingSet,
    coder: Coder,
    layout: Layout,
    options: Options,
    recipe: Recipe,
) -> Examples:
    """Return `Examples` made from the features `x`, with the link that suits their target.

    `x` holds the features of `training_set`'s rows, whose labels `coder` encodes. A link is the
    scale, such as the logarithm, on which a number is learned. The recipe chooses it unless
    `options` name one. Unless the learner is pretrained, the user is told what was decided about
    the labels, such as that link.
    """
    y = torch.tensor(coder.encode(training_set.y))
    examples = Examples.arrange(x, y, coder, layout, options.seed)
    if options.link == "auto":
        linked_coder = recipe.choose_link(examples)
        if linked_coder is not coder:
            examples = Examples.arrange(x, y, linked_coder, layout, options.seed)
    if not recipe.pretrained:
        examples.coder.report_coding(training_set.target_name)
    return examples


def _report_conflicts(examples: Examples, table: Table) -> None:
    """Warn of examples that have identical features but different classes.

    Each example is compared only with the first of its group of copies, so there is no warning
    where repeats are natural, and so ungrouped. Nor is there for numbers or sets of labels. `table`
    holds the examples' rows, whose line numbers the notice uses if it has them.
    """
    originals = examples.first_of_group[examples.group]
    relabelled = (examples.strata != examples.strata[originals]).nonzero()[:, 0]
    is_exact_copy = (examples.x[relabelled] == examples.x[originals[relabelled]]).all(dim=1)
    conflicts = relabelled[is_exact_copy]
    if not len(conflicts):
        return

    pairs = torch.stack([examples.positions[originals], examples.positions], dim=1)[conflicts]
    earlier_row, later_row = min(pairs.sort().values.tolist())
    if table.lines is None:
        first_pair = f"rows {earlier_row} and {later_row}"
    else:
        noun = table.origin.row_noun
        first_pair = f"{noun}s {table.lines[earlier_row]} and {table.lines[later_row]}"
    notify(ConflictingLabels(len(originals[conflicts].unique()), first_pair))
