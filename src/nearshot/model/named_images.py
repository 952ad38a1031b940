"""Deciding whether a model of images is to read the names of their classes.

That takes SigLIP in the place of DINOv2. It is larger and slower, and far better while examples are
few, so long as the names say what the pictures show. From examples alone, DINOv2 learns sooner.
"""

from dataclasses import replace

import numpy as np
import torch

from nearshot.data.cells import format_cells
from nearshot.encoders.presets import can_prefer_captions, load_identity, prefer_captions
from nearshot.encoders.siglip import SIGLIP_NAME
from nearshot.model.options import Options
from nearshot.model.training_set import TrainingSet
from nearshot.targets.coder import Coder
from nearshot.targets.notation import Array

_ENOUGH_EXAMPLES = 20
"""DINOv2 only draws level at ten examples a class, so a switch there could lose accuracy."""
_MAX_EXAMPLES_TO_TEST = 100
_MIN_LEAD_OVER_CHANCE = 1 / 3
"""The names alone must get right this share of the examples that a guess would get wrong."""


def choose_image_encoder(options: Options, training_set: TrainingSet) -> Options:
    """Return options with SigLIP, if the examples are images that the classes' names would help.

    They do if some named class has no example, or if some has few and the examples bear the names
    out. Examples that are embedded already keep their encoder, since a model keeps no images.
    """
    if training_set.table.form != "images" or not can_prefer_captions(options.encoder):
        return options
    if training_set.vectors:
        is_captioned = any(reading.caption for _, reading in training_set.vectors)
        return replace(options, encoder=(SIGLIP_NAME,)) if is_captioned else options

    y = training_set.y
    if not needs_class_names(options, y):
        return options
    encoder = prefer_captions(options.encoder, options.device, is_required=not len(y))
    if encoder == options.encoder:
        return options
    if 0 in count_named_examples(options, y) or _do_names_fit(options, training_set):
        return replace(options, encoder=encoder)
    return options


def needs_class_names(options: Options, y: Array) -> bool:
    """Return whether the user named classes in words, of which some have few of the labels `y`."""
    return any(count < _ENOUGH_EXAMPLES for count in count_named_examples(options, y))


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


def _do_names_fit(options: Options, training_set: TrainingSet) -> bool:
    """Return whether SigLIP matches the examples with their own classes' names well above chance.

    It does not where the names are of people, grades or parts that it has never seen.
    """
    coder = _build_coder(options, training_set.y)
    shuffled = np.random.default_rng(options.seed).permutation(len(training_set.y))
    sample = training_set.take(shuffled[:_MAX_EXAMPLES_TO_TEST])
    embedder = options.make_embedder()
    siglip = [load_identity("image", SIGLIP_NAME, options.device)]
    digests = format_cells(sample.table.frame.to_series())
    [(_, images)] = embedder.embed(siglip, digests, sample.table.images)
    [(_, names)] = embedder.embed_class_names(
        siglip, options.class_phrases(coder), [images.shape[1]]
    )

    has_class = coder.indicators(torch.tensor(coder.encode(sample.y))).numpy()
    accuracy = has_class[np.arange(len(images)), (images @ names.T).argmax(axis=1)].mean()
    chance = has_class.mean()
    return bool(accuracy - chance >= _MIN_LEAD_OVER_CHANCE * (1 - chance))


def _build_coder(options: Options, y: Array) -> Coder:
    """Return the coder of the classes in the labels `y`, and of those that the user named."""
    values = options.append_named_classes(y)
    return options.kind.coder.from_values(values, "y", options.coding_options)
