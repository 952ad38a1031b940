"""What a recipe can learn from besides labelled rows, such as class names and unlabelled rows."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nearshot.data.matching import align_columns
from nearshot.encoders.embedder import Embedder
from nearshot.features.featurizer import Featurizer
from nearshot.model.examples import Examples, order_by_content
from nearshot.model.options import Options
from nearshot.model.recipes.recipe import Recipe
from nearshot.model.training_set import TrainingSet
from nearshot.notices import Notice, notify


class UnlabelledUnused(Notice):
    """The user gave unlabelled rows, but the recipe cannot learn from them."""

    says = (
        "Unlabelled rows are not used: they help only the default learner, with one unordered "
        "class a row of text or images, and no more than some thousands of examples."
    )


def add_side_information(
    examples: Examples,
    training_set: TrainingSet,
    options: Options,
    recipe: Recipe,
    featurizer: Featurizer,
    embedder: Embedder,
) -> Examples:
    """Return `examples` with the features of the class names and of any unlabelled rows attached.

    Each is attached only if the recipe (the fitting strategy) can learn from it, and the user is
    warned of unlabelled rows that go unused. The result also marks which examples were drawn at
    random, if `training_set` says.
    """
    class_name_x = _featurize_class_names(examples, options, featurizer, embedder)

    unlabelled_x = None
    if training_set.unlabelled is not None:
        if recipe.can_self_train(examples):
            unlabelled = align_columns(training_set.unlabelled, training_set.table)
            unlabelled_x = _distinct_rows(featurizer.transform(unlabelled, embedder)).double()
        else:
            notify(UnlabelledUnused())

    at_random = None
    if training_set.at_random is not None:
        in_input_order = torch.tensor(training_set.at_random, device=examples.x.device)
        at_random = in_input_order[examples.positions]

    return replace(
        examples,
        class_name_features=class_name_x,
        unlabelled_features=unlabelled_x,
        at_random=at_random,
    )


def _featurize_class_names(
    examples: Examples, options: Options, featurizer: Featurizer, embedder: Embedder
) -> Tensor | None:
    """Return a row of features for each class, from embedding its name as if it were a text.

    Return None if no encoder reads names, or if `options` give no phrases for the classes, as
    when names are turned off or are not words. If `examples` hold these features already, they are
    not computed again.
    """
    if examples.class_name_features is not None:
        return examples.class_name_features
    if not examples.layout.can_embed_names:
        return None
    phrases = options.class_phrases(examples.coder)
    return featurizer.transform_class_names(phrases, embedder) if phrases else None


def _distinct_rows(x: Tensor) -> Tensor:
    """Return the distinct rows of the matrix `x`, sorted by a hash of their values."""
    order, copy_ids = order_by_content(x, y=x.new_zeros(len(x)), seed=0)
    _, first_copies = np.unique(copy_ids, return_index=True)
    return x[order[first_copies]]
