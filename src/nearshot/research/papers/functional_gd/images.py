"""In-context classification of real images, from classes that training never saw.

Each image is a fixed vector of features. A prompt holds a few examples each of a few classes.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.data.images import open_image
from nearshot.encoders.catalogue import find_encoder
from nearshot.encoders.encoder import scale_to_unit_length
from nearshot.errors import InputError, NearshotError, import_extra
from nearshot.files.folders import label_by_subfolder, list_images
from nearshot.learners.heads import HeadSpec
from nearshot.notices import Skipped, notify
from nearshot.progress import progress_bar
from nearshot.research.papers.controls import ACCURACY, score_run
from nearshot.research.papers.functional_gd.experiments import (
    FunctionalGDSizes,
    make_constrained_factory,
    train_classifier,
)
from nearshot.research.papers.paper import Lab, LearnerFactory
from nearshot.training.real_data import ClassEpisodes
from nearshot.training.task import make_generator

_CLASSES_PER_PROMPT = 5
_EXAMPLES_PER_CLASS = 10
_QUERIES_PER_CLASS = 5
_IMAGES_PER_CLASS = _EXAMPLES_PER_CLASS + _QUERIES_PER_CLASS

IMAGE_CONTEXT = _CLASSES_PER_PROMPT * _EXAMPLES_PER_CLASS
"""Examples in a prompt of images."""

IMAGE_QUERIES = _CLASSES_PER_PROMPT * _QUERIES_PER_CLASS
"""Queries in a prompt of images."""

_MIN_CLASSES = 2 * _CLASSES_PER_PROMPT
"""Enough classes for one training prompt and one test prompt that have none in common."""

_UNSEEN_SHARE = 0.3
"""The share of the classes that is kept out of training, for testing."""

_THUMBNAIL_SIZE = (16, 16)
"""The size to which an image is shrunk when its pixels serve as features."""

_DIGIT_SIDE = 8
"""The width and height of scikit-learn's digits, in pixels."""

_DIGIT_TO_BYTE = 15
"""The factor that stretches the digits' grey levels, 0 to 16, over most of a byte."""


def run_images(lab: Lab[FunctionalGDSizes]) -> dict[str, Any]:
    """Train attention classifiers on some classes of images, and test them on the other classes.

    Each layer takes one gradient descent step. Return the accuracy "by_depth", for the first three
    of `lab.sizes.depths`; that of logistic regression on each seed's test prompts ("probe"); a
    description of the features' "source"; and whether they come from an encoder ("is_encoded").

    The user's images get features from the middle layer of a pretrained encoder. Without any, the
    features are the pixels of unevenly lit digits. The encoder's last layer and clean digits are
    too easy: there, one attention layer already does as well as several.
    """
    if lab.images:
        features_by_name, labels = compute_image_features(lab.images, lab.sizes.image_classes)
        features = features_by_name["middle layer"]
        source = f"{lab.images.name}, halfway through dinov2-small"
    else:
        features, labels = _load_unevenly_lit_digits()
        source = "digits under uneven light, as pixels"
    seen_task, unseen_task = split_by_class(features, labels, lab.seed)
    test_sets = lab.sample_test_sets(
        unseen_task,
        n_prompts=4 + lab.sizes.test_prompts // 16,
        n_context=IMAGE_CONTEXT,
        n_query=IMAGE_QUERIES,
    )
    scores = {}
    for layers in lab.sizes.depths[:3]:
        run = train_classifier(
            lab,
            f"images-{layers}",
            make_image_classifier_factory(seen_task, layers),
            seen_task,
            steps=lab.sizes.image_steps,
            prompts=None,
            n_context=IMAGE_CONTEXT,
            n_query=IMAGE_QUERIES,
            batch=8,
            learning_rate=0.2,
        )
        scores[layers] = score_run(ACCURACY, run, test_sets)
    probe_accuracies = [score_linear_probe(test_set) for test_set in test_sets]
    return {
        "by_depth": scores,
        "probe": probe_accuracies,
        "source": source,
        "is_encoded": lab.images is not None,
    }


def make_image_classifier_factory(task: ClassEpisodes, layers: int) -> LearnerFactory:
    """Return a function that builds a classifier of image features, with `layers` attention layers.

    Each layer takes one gradient descent step on the prompt's examples. The model learns no class
    embeddings, since the classes differ from prompt to prompt.
    """
    heads = [HeadSpec(kernel="exponential", scale=5)]
    return make_constrained_factory(task, layers, latent=None, step_size=5, heads=heads)


def split_by_class(
    features: Tensor, labels: Tensor, seed: int
) -> tuple[ClassEpisodes, ClassEpisodes]:
    """Split the classes at random, and return a task to train on and a task of unseen classes.

    About 30% of the classes are unseen, and at least the 5 that a prompt needs. `labels` holds each
    image's class index, and `features` is (image, feature). Each row is centred on the mean of the
    training classes, and scaled to unit length.
    """
    classes = torch.randperm(int(labels.max()) + 1, generator=make_generator(seed))
    n_unseen = max(_CLASSES_PER_PROMPT, round(_UNSEEN_SHARE * len(classes)))
    is_unseen = torch.isin(labels, classes[:n_unseen])
    is_seen = ~is_unseen
    features = torch.nn.functional.normalize(features - features[is_seen].mean(dim=0), dim=-1)
    seen_task = ClassEpisodes(features[is_seen], labels[is_seen], _CLASSES_PER_PROMPT)
    unseen_task = ClassEpisodes(features[is_unseen], labels[is_unseen], _CLASSES_PER_PROMPT)
    return seen_task, unseen_task


def score_linear_probe(prompts: Episode) -> float:
    """Return the mean query accuracy of logistic regression, fitted to each prompt's examples."""
    probe = LogisticRegression(C=100, max_iter=500)
    arrays = [tensor.numpy() for tensor in prompts.tensors]
    accuracies = []
    for x, y, query_x, query_y in zip(*arrays, strict=True):
        probe.fit(x, y.argmax(-1))
        accuracies.append(probe.score(query_x, query_y.argmax(-1)))
    return float(np.mean(accuracies))


def compute_image_features(
    folder: Path | None, max_classes: int
) -> tuple[dict[str, Tensor], Tensor]:
    """Return features for a few images of each class, by kind of feature, and the images' classes.

    The images come from `folder`, which has a subfolder for each class, or else are scikit-learn's
    digits. At most `max_classes` classes are used, with the first 15 images of each. The kinds are
    "pixels", and the "middle layer" and "last layer" of a pretrained image encoder; each is (image,
    feature). If the encoder is unavailable, a `folder` raises an error, while digits get only
    "pixels" and the user is told.
    """
    sources: Any  # Paths, or an array of the digits' pixels.
    if folder:
        sources, labels = _list_images_by_class(folder)
    else:
        digits = load_digits()
        sources = (digits.images * _DIGIT_TO_BYTE).astype(np.uint8)
        labels = torch.tensor(digits.target)
    classes = labels.unique()[:max_classes]
    rows = torch.cat([(labels == label).nonzero()[:_IMAGES_PER_CLASS, 0] for label in classes])

    try:
        encoder = find_encoder("image")
    except NearshotError as error:
        if folder:
            raise
        notify(Skipped("the image encoder", str(error)))
        return {"pixels": torch.tensor(sources[rows]).flatten(1).float()}, labels[rows]

    pil_image = import_extra("PIL.Image", extra="images", purpose="Reading images")
    vectors: dict[str, list[Tensor]] = {"pixels": [], "middle layer": [], "last layer": []}
    with progress_bar("Encoding", len(rows)) as advance:
        for row in rows.tolist():
            source = sources[row] if folder else pil_image.fromarray(sources[row])
            image = open_image(source)
            thumbnail = np.array(image.resize(_THUMBNAIL_SIZE))
            middle, last = encoder.extract_middle_and_final(image)
            vectors["pixels"].append(torch.tensor(thumbnail).flatten().float())
            vectors["middle layer"].append(middle)
            vectors["last layer"].append(last)
            advance(1)
    return {name: torch.stack(by_image) for name, by_image in vectors.items()}, labels[rows]


def _list_images_by_class(folder: Path) -> tuple[list[Path], Tensor]:
    """Return the paths of a folder's images, and the index of each one's class (its subfolder).

    A class with fewer than the 15 images that a prompt needs is left out, as is an image in no
    subfolder. Raise `InputError` if fewer than 10 classes remain.
    """
    paths = list_images(folder)
    names = np.array([name or "" for name in label_by_subfolder(folder, paths)])
    classes, counts = np.unique(names[names != ""], return_counts=True)
    classes = classes[counts >= _IMAGES_PER_CLASS]
    if len(classes) < _MIN_CLASSES:
        raise InputError(
            f"{folder} needs {_MIN_CLASSES} subfolders of {_IMAGES_PER_CLASS} images or more."
        )
    kept = np.flatnonzero(np.isin(names, classes))
    return [paths[index] for index in kept], torch.tensor(np.searchsorted(classes, names[kept]))


def _load_unevenly_lit_digits() -> tuple[Tensor, Tensor]:
    """Return scikit-learn's digits under random light, as (image, pixel), and their classes.

    Each image gets a random brightness, and a random gradient of light across it. That misleads a
    single attention layer, which votes by similarity, and so leaves room for more layers to help.
    """
    pixels, labels = load_digits(return_X_y=True)
    flat = torch.ones(_DIGIT_SIDE, _DIGIT_SIDE)
    slope = torch.linspace(-1, 1, _DIGIT_SIDE).expand(_DIGIT_SIDE, _DIGIT_SIDE)
    patterns = torch.stack([flat, slope, slope.mT]).flatten(1)
    strengths = 0.1 * torch.randn(len(pixels), len(patterns), generator=make_generator(0))
    return torch.tensor(scale_to_unit_length(pixels)) + strengths @ patterns, torch.tensor(labels)
