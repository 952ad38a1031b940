"""The one way through: featurize, tune, condition, predict. A model never changes."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from nearshot.core.cores import one_thread
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder
from nearshot.errors import translate_memory_errors
from nearshot.features.featurizer import Featurizer
from nearshot.model.cold_start import is_cold, on_text_alone, options_for_refit, report_classes
from nearshot.model.examples import Examples, by_content
from nearshot.model.familiarity import Familiarity
from nearshot.model.options import Options
from nearshot.model.recipes.recipe import Recipe, Solution, Tuning
from nearshot.model.training_set import TrainingSet
from nearshot.notices import Notice, notify
from nearshot.targets.notation import Array
from nearshot.targets.scorer import Scorer

_FEWEST_TO_KEEP, _MIX_EVERY, _OUTGROWN = 8, 100, 3
NUMBERS_AT_ONCE = 2**23


class UnlabelledUnused(Notice):
    says = (
        "Unlabelled rows are not used: they help only the default learner, with one unordered "
        "class a row of text or images, and no more than some thousands of examples."
    )


class ConflictingLabels(Notice):
    examples: int
    first: str
    says = (
        "Conflicting labels: {examples:#example} repeated with different labels, first in "
        "{first}. The labels share the probability."
    )


class SettingsOutgrown(Notice):
    tuned_on: int
    examples: int
    says = (
        "The settings were tuned on {tuned_on:#example}, and there are now {examples:,}. To tune "
        "them again, call add_examples with the next rows."
    )


class NewCategories(Notice):
    columns: list[str]
    says = "New categories in {columns:list} are not told apart until add_examples tunes again."


@dataclass(frozen=True)
class Tuned:
    """What stays the same, whatever examples a model has."""

    options: Options
    recipe: Recipe
    featurizer: Featurizer
    tuning: Tuning

    @torch.no_grad()
    @one_thread()
    def condition(
        self, given: TrainingSet, examples: Examples, earlier: "Model | None" = None
    ) -> "Model":
        """A model of these examples, with no search. `earlier` has the first of them alone."""
        _report_conflicts(examples, given.table)
        distances, solved = (earlier.familiarity, earlier.solution) if earlier else (None, None)
        familiarity = Familiarity.fit(examples, self.recipe.spec.familiarity, distances)
        solution = self.recipe.condition(self.tuning, examples, familiarity.held_out, solved)
        settings = (self.options, self.recipe, self.featurizer, self.tuning)
        return Model(*settings, given, examples, solution, familiarity)


@dataclass(frozen=True)
class Model(Tuned):
    training_set: TrainingSet
    examples: Examples
    solution: Solution
    familiarity: Familiarity

    @cached_property
    def example_display(self) -> pl.DataFrame:
        return self.training_set.shown(self.featurizer, self.options.kind)

    @cached_property
    def scorer(self) -> Scorer:
        """Return the scorer that judges this model's predictions."""
        return self.options.kind.scorer(self.examples.coder)

    @cached_property
    def memo(self) -> dict[str, Any]:
        """Slow results that higher layers have worked out from this model. It is never saved."""
        return {}

    @cached_property
    def class_weight_offset(self) -> Tensor:
        return self.examples.coder.class_weight_offset(
            self.examples.counts, self.options.class_weight
        )

    @cached_property
    def balanced_logit_offset(self) -> Tensor:
        return self.examples.coder.class_weight_offset(self.examples.counts, "balanced")

    @cached_property
    @torch.no_grad()
    def output_function(self) -> Callable[[Tensor], Tensor]:
        """From features to the learner's outputs."""
        learner, dtype = self.solution.learner, self.examples.x.dtype
        folded, own = learner.make_fast_predictor(self.solution.state), learner.dtype
        return folded if own == dtype else lambda x: folded(x.to(own)).to(dtype)

    @cached_property
    def rows_at_once(self) -> int:
        """As many as keep their features and scores small."""
        return max(1, NUMBERS_AT_ONCE // (self.examples.x.shape[1] + self.examples.coder.channels))

    def features_of_words(self, words: list[str]) -> Tensor:
        """Of rows that hold nothing else."""
        x = self.featurizer.transform_class_names(words, self.options.embedder())
        return self.recipe.view(x, self.featurizer.layout).to(self.examples.x)

    def refit(self, options: Options, given: TrainingSet, expected: Array | None = None) -> "Model":
        """A fresh fit, which keeps the classes that were announced and have no example yet."""
        return fit(options, given, self.with_unseen_classes(options, expected))

    def with_unseen_classes(self, options: Options, expected: Array | None) -> Array | None:
        """Return these values of the target, and each class that has no example yet."""
        target, is_unseen = self.examples.coder, self.examples.counts.cpu() == 0
        unseen = target.decode(target.encoded_classes()[is_unseen])
        return options.kind.notation.concatenate(unseen, expected) if len(unseen) else expected

    def report_untuned(self, x: Tensor, n_examples: int) -> None:
        """Give notice if new rows with these features, making so many in all, call for tuning."""
        if columns := self.featurizer.find_columns_with_new_categories(x):
            notify(NewCategories(columns))
        is_outgrown = len(self.examples) < _OUTGROWN * self.tuning.n_examples <= n_examples
        if is_outgrown and not self.recipe.pretrained:
            notify(SettingsOutgrown(self.tuning.n_examples, n_examples))

    @one_thread()
    @translate_memory_errors()
    def with_examples_added(
        self,
        table: Table,
        y: Array,
        expected: Array | None = None,
        drawn: Any = False,
        may_tune: bool = True,
    ) -> "Model":
        """The same settings, conditioned on these aligned examples too. Only they are encoded.

        Settings that rest on very few examples are tuned again, if it `may_tune`.
        """
        old, options, recipe = self.examples, self.options, self.recipe
        given = self.training_set.with_rows_added(table, y, options.kind, drawn)
        is_outgrown = options.classes and self.tuning.n_examples < old.coder.channels <= len(
            given.y
        )
        is_untuned = self.tuning.n_examples < _FEWEST_TO_KEEP or is_outgrown
        if (is_untuned and may_tune) or not old.x.any():
            return self.refit(options, given, expected)  # Those rows showed too little to tune on.
        if not (recipe.pretrained or old.coder.can_encode(y)):
            return self.refit(options, given, expected)
        values = options.kind.notation.concatenate(y, expected)
        target = recipe.build_coder(options.kind, values, given.name, options.coding, old.coder)
        if old.layout.answers and target is not old.coder:
            return self.refit(options, given, expected)  # The question has changed.
        x = self.features(table, embedder := options.embedder(given.vectors))
        coded, n = torch.tensor(target.encode(given.y)), len(given.y)
        self.report_untuned(x, n)
        # Subsets and landmarks are the first examples, so a large context is mixed again at times.
        is_large = n > recipe.spec.familiarity.most_held_out
        is_due = is_large and n // _MIX_EVERY > len(old) // _MIX_EVERY
        must_widen = old.x.dtype != torch.float64 and target.needs_float64(coded)
        can_extend = target is old.coder and not is_due and not must_widen
        if can_extend:
            examples = old.plus(x, coded[len(old) :])
            can_extend = examples.group[: len(old)].equal(old.group)
        else:
            x = torch.cat([old.x[old.positions.argsort()], x])
            examples = Examples.arrange(x, coded, target, old.layout, options.seed)
        examples = _with_hints(examples, given, options, recipe, self.featurizer, embedder)
        given = replace(given.detached(), vectors=embedder.all_vectors)
        return self.condition(given, examples, self if can_extend else None)

    @one_thread()
    @translate_memory_errors()
    def with_examples_replaced(
        self, options: Options, given: TrainingSet, expected: Array | None = None
    ) -> "Model":
        """The same settings, conditioned on other examples, which may have other classes."""
        layout, recipe, old = self.examples.layout, self.recipe, self.examples.coder
        is_few = min(self.tuning.n_examples, len(given.y)) < _FEWEST_TO_KEEP
        if is_few or layout.answers or not old.can_encode(given.y):
            return fit(options, given, expected)
        values = options.with_classes(options.kind.notation.concatenate(given.y, expected))
        known = old.for_other_examples()
        target = recipe.build_coder(options.kind, values, given.name, options.coding, known)
        x = self.features(given.table, embedder := options.embedder(given.vectors))
        y = torch.tensor(target.encode(given.y))
        examples = Examples.arrange(x, y, target, layout, options.seed)
        examples = _with_hints(examples, given, options, recipe, self.featurizer, embedder)
        tuned = Tuned(options, recipe, self.featurizer, self.tuning)
        return tuned.condition(replace(given.detached(), vectors=embedder.used_vectors), examples)

    def __getstate__(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"solution": self.solution._replace(work=())}

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def features(self, table: Table, embedder: Embedder) -> Tensor:
        x = self.featurizer.transform(table, embedder)
        return self.recipe.view(x, self.featurizer.layout).to(self.examples.x)


@torch.no_grad()
@one_thread()
@translate_memory_errors()
def fit(options: Options, given: TrainingSet, expected: Array | None = None) -> Model:
    """`expected` holds values of the target that may have no example yet."""
    recipe, embedder = options.recipe, options.embedder(given.vectors)
    values = options.with_classes(options.kind.notation.concatenate(given.y, expected))
    target = recipe.build_coder(options.kind, values, given.name, options.coding)
    own = on_text_alone(options, given, target) if is_cold(options, given, target) else options
    overrides = replace(own.overrides, choices=options.choices(target))
    table, featurizer, x = recipe.featurize(given.table, own.encoder, overrides, embedder)
    given, recipe = replace(given, table=table), recipe.suited_to(x)
    x, y = recipe.view(x, featurizer.layout), torch.tensor(target.encode(given.y))
    examples = Examples.arrange(x, y, target, featurizer.layout, options.seed)
    if options.link == "auto" and (linked := recipe.choose_link(examples)) is not target:
        examples = Examples.arrange(x, y, linked, featurizer.layout, options.seed)
    if not recipe.pretrained:
        examples.coder.report_coding(given.name)
    examples = _with_hints(examples, given, options, recipe, featurizer, embedder)
    tuned = Tuned(options_for_refit(options, own, given), recipe, featurizer, recipe.tune(examples))
    report_classes(options, examples, tuned.tuning.trust.is_any)
    return tuned.condition(replace(given.detached(), vectors=embedder.used_vectors), examples)


def _with_hints(
    examples: Examples,
    given: TrainingSet,
    options: Options,
    recipe: Recipe,
    featurizer: Featurizer,
    embedder: Embedder,
) -> Examples:
    """With the features of the class names and the unlabelled rows, where they are of use."""
    names, pool = examples.names, None
    if names is None and examples.layout.has_text and (phrases := options.phrases(examples.coder)):
        names = featurizer.transform_class_names(phrases, embedder)
    if given.unlabelled is not None and recipe.self_trains(examples):
        pool = featurizer.transform(align_columns(given.unlabelled, given.table), embedder)
        order, group = by_content(pool, pool.new_zeros(len(pool)), 0)
        pool = pool[order[np.unique(group, return_index=True)[1]]].double()
    elif given.unlabelled is not None:
        notify(UnlabelledUnused())
    drawn = None
    if given.at_random is not None:
        drawn = torch.tensor(given.at_random, device=examples.x.device)[examples.positions]
    return replace(examples, names=names, pool=pool, at_random=drawn)


def _report_conflicts(examples: Examples, table: Table) -> None:
    originals = examples.first_of_group[examples.group]
    clashes = (examples.strata != examples.strata[originals]).nonzero()[:, 0]
    if len(clashes := clashes[(examples.x[clashes] == examples.x[originals[clashes]]).all(dim=1)]):
        pairs = torch.stack([examples.positions[originals], examples.positions], dim=1)[clashes]
        rows = min(pairs.sort().values.tolist())
        unit, (one, other) = ("rows", rows) if table.lines is None else ("lines", table.lines[rows])
        notify(ConflictingLabels(len(originals[clashes].unique()), f"{unit} {one} and {other}"))
