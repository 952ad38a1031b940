"""Trying the features that must earn their place: a text's own words, and another model's guesses.

They are tried once everything else is tuned. If they do not lower the held-out loss, they are not
added at all, and the model is exactly the one that it would have been without them.
"""

from dataclasses import replace
from typing import NamedTuple

import torch

from nearshot.data.cells import format_cell, format_cells
from nearshot.encoders.embedder import Embedder
from nearshot.features.featurizer import Featurizer
from nearshot.features.guess_levels import GuessLevels
from nearshot.model.examples import Examples
from nearshot.model.options import Options
from nearshot.model.recipes.recipe import Recipe, Tuning
from nearshot.model.side_information import add_side_information
from nearshot.model.training_set import TrainingSet
from nearshot.notices import Notice, collect_notices, notify


class GuessesUnused(Notice):
    """The guesses do not help to predict the examples' labels."""

    column: str
    says = "The guesses in {column:quote} are not used, as they do not help with the examples."
    severity = "note"


class TunedFeatures(NamedTuple):
    """A featurizer, the examples as it reads them, and the settings that were tuned on those."""

    featurizer: Featurizer
    examples: Examples
    tuning: Tuning


def add_useful_extras(
    tuned: TunedFeatures,
    training_set: TrainingSet,
    options: Options,
    recipe: Recipe,
    embedder: Embedder,
) -> TunedFeatures:
    """Return `tuned` with the words and the guesses as further features, where they help."""
    table = training_set.table
    plain = tuned.featurizer
    base_x = tuned.examples.x

    def widen(featurizer: Featurizer, source: TrainingSet) -> Examples:
        """Return the examples, in the same order, with the extra features of `featurizer`."""
        extras = featurizer.read_extras(table).to(base_x)[tuned.examples.positions]
        x = torch.cat([base_x, extras], dim=1)
        examples = replace(tuned.examples, x=x, layout=featurizer.layout, class_name_features=None)
        with collect_notices():  # They were given for the narrower examples.
            return add_side_information(examples, source, options, recipe, featurizer, embedder)

    labelled_only = replace(training_set, unlabelled=None)
    if plain.layout.has_text and recipe.tries_words(tuned.examples):
        featurizer = plain.with_words(table, base_x.shape[1])
        examples = widen(featurizer, labelled_only)
        tuning = recipe.tune_words(tuned.tuning, examples)
        if tuning:
            tuned = TunedFeatures(featurizer, examples, tuning)

    if table.guesses is not None:
        levels = GuessLevels.fit(
            format_cells(table.guesses),
            [format_cell(label) for label in tuned.examples.coder.labels.tolist()],
            options.kind.notation.guess_separators,
        )
        featurizer = tuned.featurizer.with_guesses(levels, tuned.examples.x.shape[1])
        examples = widen(featurizer, labelled_only)
        tuning = recipe.tune_guesses(tuned.tuning, examples)
        if tuning:
            tuned = TunedFeatures(featurizer, examples, tuning)
        else:
            notify(GuessesUnused(table.guesses.name))

    if tuned.featurizer is plain or training_set.unlabelled is None:
        return tuned
    return tuned._replace(examples=widen(tuned.featurizer, training_set))
