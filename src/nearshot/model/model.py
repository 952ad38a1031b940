"""The one way through: featurize, tune, condition, predict. A model never changes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from nearshot.data.matching import matched
from nearshot.data.table import Table
from nearshot.data.targets.target import Array, Target
from nearshot.encoders.embedder import Embedder
from nearshot.features.featurizer import Featurizer
from nearshot.model.class_names import phrases
from nearshot.model.examples import Examples, by_content
from nearshot.model.familiarity import Familiarity
from nearshot.model.given import Given
from nearshot.model.options import Options
from nearshot.model.prediction import Prediction
from nearshot.model.recipes.recipe import Recipe, Solution, Tuning
from nearshot.notices import Notice, notify

_MIX_EVERY, _OUTGROWN = 100, 3


class UnlabelledUnused(Notice):
    says = (
        "Unlabelled rows are not used: they help only the default learner, with classes of text "
        "or images, and no more than some thousands of examples."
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


@torch.no_grad()
def fit(options: Options, given: Given, expected: Array | None = None) -> "Model":
    """`expected` holds values of the target that may have no example yet."""
    recipe, embedder = options.recipe, options.embedder(given.vectors)
    target = recipe.target(options.kind, _joined(options.kind, given.y, expected), given.name)
    table, featurizer, x = recipe.featurize(given.table, options.encoder, options.keep, embedder)
    given, recipe = replace(given, table=table), recipe.suited_to(x)
    x, y = recipe.view(x, featurizer.layout), torch.tensor(target.encode(given.y))
    examples = Examples.arrange(x, y, target, featurizer.layout, options.seed)
    setup = Setup(options, recipe, featurizer)
    examples = setup.with_hints(examples, given, embedder)
    given = replace(given.detached(), vectors=embedder.used)
    return setup.condition(recipe.tune(examples), given, examples)


@dataclass(frozen=True)
class Setup:
    """What stays the same, whatever examples a model has."""

    options: Options
    recipe: Recipe
    featurizer: Featurizer

    def with_hints(self, examples: Examples, given: Given, embedder: Embedder) -> Examples:
        """With the features of the class names and the unlabelled rows, where they are of use."""
        labels, names, pool = examples.target.labels, examples.names, None
        reads_names = self.options.class_names and self.recipe.reads_names and labels is not None
        if (
            reads_names
            and names is None
            and examples.layout.openings
            and (words := phrases(labels.tolist()))
        ):
            names = self.featurizer.transform_names(words, embedder)
        if given.unlabelled is not None and self.recipe.self_trains(examples):
            pool = self.featurizer.transform(matched(given.unlabelled, given.table), embedder)
            order, group = by_content(pool, pool.new_zeros(len(pool)), 0)
            pool = pool[order[np.unique(group, return_index=True)[1]]].double()
        elif given.unlabelled is not None:
            notify(UnlabelledUnused())
        return replace(examples, names=names, pool=pool)

    @torch.no_grad()
    def condition(
        self, tuning: Tuning, given: Given, examples: Examples, earlier: "Model | None" = None
    ) -> "Model":
        """A model of these examples, with no search: one solve, and a calibration."""
        _report_conflicts(examples, given.table)
        familiarity = Familiarity.fit(
            examples, self.recipe.spec.familiarity, earlier.familiarity if earlier else None
        )
        solution = self.recipe.condition(
            tuning, examples, familiarity.held_out, earlier.solution if earlier else None
        )
        setup = (self.options, self.recipe, self.featurizer)
        return Model(*setup, tuning, given, examples, solution, familiarity)


@dataclass(frozen=True)
class Model(Setup):
    tuning: Tuning
    given: Given
    examples: Examples
    solution: Solution
    familiarity: Familiarity

    @property
    def target(self) -> Target:
        return self.examples.target

    @cached_property
    def shown(self) -> pl.DataFrame:
        return self.given.shown(self.featurizer)

    def predict(self, table: Table, model_name: str = "the model") -> Prediction:
        table = matched(table, self.given.table, model_name)
        return Prediction(self, self._features(table, self.options.embedder(self.given.vectors)))

    def plus(self, table: Table, y: Array, expected: Array | None = None) -> "Model":
        """The same settings, conditioned on these examples too. Only they are encoded."""
        table, embedder = (
            matched(table, self.given.table),
            self.options.embedder(self.given.vectors),
        )
        x, given, kind = (
            self._features(table, embedder),
            self.given.plus(table, y, self.options.kind),
            self.options.kind,
        )
        target = self.recipe.target(kind, _joined(kind, y, expected), given.name, self.target)
        y_all, n = torch.tensor(target.encode(given.y)), len(given.y)
        # Subsets and landmarks are the first examples, so a large context is mixed again at times.
        is_due = (
            n > self.recipe.spec.familiarity.most_held_out
            and n // _MIX_EVERY > len(self.examples) // _MIX_EVERY
        )
        if target is self.target and not is_due:
            examples = self.examples.plus(x, y_all[len(self.examples) :])
            earlier = (
                self if examples.group[: len(self.examples)].equal(self.examples.group) else None
            )
        else:
            x, earlier = torch.cat([self.examples.x[self.examples.positions.argsort()], x]), None
            examples = Examples.arrange(x, y_all, target, self.featurizer.layout, self.options.seed)
        if (
            len(self.examples) < _OUTGROWN * self.tuning.n_examples <= n
            and not self.recipe.pretrained
        ):
            notify(SettingsOutgrown(self.tuning.n_examples, n))
        examples = self.with_hints(examples, given, embedder)
        given = replace(given.detached(), vectors=embedder.known | embedder.used)
        return self.condition(self.tuning, given, examples, earlier)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"solution": self.solution._replace(work=())}

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def _features(self, table: Table, embedder: Embedder) -> Tensor:
        x = self.featurizer.transform(table, embedder)
        return self.recipe.view(x, self.featurizer.layout).to(self.examples.x)


def _joined(kind: type[Target], y: Array, expected: Array | None) -> Array:
    return y if expected is None else kind.checked(np.concatenate([y, expected]))


def _report_conflicts(examples: Examples, table: Table) -> None:
    originals = examples.first_of_group[examples.group]
    if (clashes := examples.strata != examples.strata[originals]).any():
        pairs = torch.stack([examples.positions[originals], examples.positions], dim=1)[clashes]
        rows = min(pairs.sort().values.tolist())
        unit, (one, other) = ("rows", rows) if table.lines is None else ("lines", table.lines[rows])
        notify(ConflictingLabels(len(originals[clashes].unique()), f"{unit} {one} and {other}"))
