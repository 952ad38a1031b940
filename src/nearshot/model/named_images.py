"""Deciding whether a model of images is to read the names of their classes.

That takes SigLIP in the place of DINOv2. It is larger and slower, and far better while examples are
few, so long as the names say what the pictures show. From examples alone, DINOv2 learns sooner.
"""

from dataclasses import replace

import numpy as np
import torch

from nearshot.data.cells import format_cells
from nearshot.encoders.embedder import VectorsByEncoder
from nearshot.encoders.presets import leaves_image_encoder_open, load_identity, prefer_siglip
from nearshot.encoders.siglip import SIGLIP_NAME
from nearshot.model.options import Options
from nearshot.model.recipes.class_names import most_classes_have_examples
from nearshot.model.training_set import TrainingSet
from nearshot.notices import collect_notices
from nearshot.targets.coder import Coder
from nearshot.targets.notation import Array

_ENOUGH_EXAMPLES = 20
"""With this many examples of each named class, DINOv2 is used. At ten it only draws level."""
_MAX_EXAMPLES_TO_TEST = 100
_LEAD_OF_GOOD_NAMES = 0.7
"""Good names alone get right about this share of the images that a guess would get wrong."""
_LOG_ODDS_TO_LOSE_A_CLASS = -4
"""Below these log odds the names are dropped, even though a class with no example is then lost."""


def choose_image_encoder(options: Options, training_set: TrainingSet) -> Options:
    """Return options with SigLIP, if the examples are images that the classes' names would help.

    They do if some named class has few examples or none, unless the examples tell against the
    names. Examples that are embedded already keep their encoders, since a model keeps no images.
    """
    if training_set.table.form != "images":
        return options
    if training_set.vectors:
        return _keep_encoders(options, training_set.vectors)

    if not leaves_image_encoder_open(options.encoder):
        return options
    counts = count_named_examples(options, training_set.y)
    if not has_class_with_few_examples(counts):
        return options
    encoder = prefer_siglip(options.encoder, options.device, is_required=not len(training_set.y))
    if encoder == options.encoder:  # SigLIP could not be downloaded.
        return options
    min_log_odds = _LOG_ODDS_TO_LOSE_A_CLASS if 0 in counts else 0
    if most_classes_have_examples(counts) and _weigh_names(options, training_set) < min_log_odds:
        return options
    return replace(options, encoder=encoder)


def has_class_with_few_examples(counts: list[int]) -> bool:
    """Return whether any of the classes' `counts` of examples is low enough for names to help."""
    return any(count < _ENOUGH_EXAMPLES for count in counts)


def count_named_examples(options: Options, y: Array) -> list[int]:
    """Return how many of the labels `y` each named class has, or [] if the names are of no use."""
    is_enough = options.kind.notation.is_enough_to_fit
    if not options.classes or not is_enough(options.append_named_classes(y)):
        return []
    coder = _build_coder(options, y)
    if options.recipe.pretrained or not options.class_phrases(coder):
        return []
    counts = coder.class_counts(torch.tensor(coder.encode(y))).tolist()
    labels = coder.labels.tolist()
    return [count for label, count in zip(labels, counts, strict=True) if label in options.classes]


def _keep_encoders(options: Options, vectors: VectorsByEncoder) -> Options:
    """Return options whose presets stand for the encoders that made a model's `vectors`."""
    if not any(reading.caption for _, reading in vectors):
        names = ("auto" if name == "thorough" else name for name in options.encoder)
        return replace(options, encoder=tuple(names))
    if leaves_image_encoder_open(options.encoder):
        return replace(options, encoder=(SIGLIP_NAME,))
    return options


def _weigh_names(options: Options, training_set: TrainingSet) -> float:
    """Return the log odds that the names are good and not useless, by how many examples they fit.

    They are useless where they are of people, grades or parts that SigLIP has never seen. An
    example to which no label applies says nothing of that, and is left out.
    """
    coder = _build_coder(options, training_set.y)
    has_class = coder.indicators(torch.tensor(coder.encode(training_set.y))).numpy()
    shuffled = np.random.default_rng(options.seed).permutation(len(has_class))
    rows = shuffled[has_class[shuffled].any(axis=1)][:_MAX_EXAMPLES_TO_TEST]
    table = training_set.table.take(rows)
    embedder = options.make_embedder()
    siglip = [load_identity("image", SIGLIP_NAME, options.device)]
    digests = format_cells(table.frame.to_series())
    [(_, images)] = embedder.embed(siglip, digests, table.images)
    [(_, names)] = embedder.embed_class_names(
        siglip, options.class_phrases(coder), [images.shape[1]]
    )

    n_right = has_class[rows, (images @ names.T).argmax(axis=1)].sum()
    chance = has_class[rows].mean()
    good_rate = chance + _LEAD_OF_GOOD_NAMES * (1 - chance)
    n_wrong = len(images) - n_right
    return float(n_right * np.log(good_rate / chance) + n_wrong * np.log(1 - _LEAD_OF_GOOD_NAMES))


def _build_coder(options: Options, y: Array) -> Coder:
    """Return the coder of the classes in the labels `y`, and of those that the user named."""
    values = options.append_named_classes(y)
    with collect_notices():  # The fit itself reports on the labels.
        return options.kind.coder.from_values(values, "y", options.coding_options)
