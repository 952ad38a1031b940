"""In-context classification of real images, of classes that pretraining never saw."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.data.images import image_table
from nearshot.encoders.catalogue import find_encoder
from nearshot.encoders.encoder import unit
from nearshot.errors import InputError
from nearshot.files.images import folder_labels, list_images
from nearshot.learners.heads import HeadSpec
from nearshot.papers.functional_gd.experiments import constrained, fit
from nearshot.papers.paper import Lab
from nearshot.tasks.real_data import ClassEpisodes
from nearshot.tasks.task import seeded
from nearshot.training.scoring import accuracy

WAYS, SHOTS = 5, 10


def images(lab: Lab) -> dict[str, Any]:
    x, labels = _encode_folder(lab.images) if lab.images else _digits()
    seen, unseen = split_classes(x, labels, lab.seed)
    tests = [lab.episodes(unseen, 50, WAYS * SHOTS, 25, key=key) for key in range(lab.sizes.seeds)]
    found = {}
    for layers in lab.sizes.depths[:3]:
        build = constrained(
            seen, layers, latent=None, step_size=5, heads=[HeadSpec(kernel="exponential", scale=5)]
        )
        plan = {"prompts": None, "n_context": WAYS * SHOTS, "n_query": 25, "batch": 8}
        run = fit(lab, f"images-{layers}", build, seen, **plan, learning_rate=0.2)
        found[layers] = [
            accuracy(learner, test) for learner, test in zip(run.learners, tests, strict=True)
        ]
    source = f"{lab.images.name} through dinov2-small" if lab.images else "digits, as pixels"
    return {"by_depth": found, "probe": [linear_probe(test) for test in tests], "source": source}


def split_classes(x: Tensor, labels: Tensor, seed: int) -> tuple[ClassEpisodes, ClassEpisodes]:
    """Episodes of the classes to pretrain on, and of the other 30%."""
    classes = torch.randperm(int(labels.max()) + 1, generator=seeded(seed))
    unseen = torch.isin(labels, classes[: max(WAYS, round(0.3 * len(classes)))])
    x = torch.nn.functional.normalize(x - x[~unseen].mean(dim=0), dim=-1)
    return ClassEpisodes(x[~unseen], labels[~unseen], WAYS), ClassEpisodes(
        x[unseen], labels[unseen], WAYS
    )


def linear_probe(episode: Episode) -> float:
    probe = LogisticRegression(C=100, max_iter=500)
    each = zip(*(part.numpy() for part in episode.tensors), strict=True)
    scores = [probe.fit(x, y.argmax(-1)).score(q, truth.argmax(-1)) for x, y, q, truth in each]
    return float(np.mean(scores))


def class_folder(folder: Path) -> tuple[list[Path], Tensor]:
    """The images of each class that has enough for an episode, and their classes."""
    paths = list_images(folder)
    names = np.array([name or "" for name in folder_labels(folder, paths)])
    classes, sizes = np.unique(names[names != ""], return_counts=True)
    if len(classes := classes[sizes >= SHOTS + 5]) < 2 * WAYS:
        raise InputError(f"{folder} needs {2 * WAYS} subfolders of {SHOTS + 5} images or more.")
    kept = np.flatnonzero(np.isin(names, classes))
    return [paths[i] for i in kept], torch.tensor(np.searchsorted(classes, names[kept]))


def _encode_folder(folder: Path) -> tuple[Tensor, Tensor]:
    paths, labels = class_folder(folder)
    table = image_table(paths)
    vectors = find_encoder("image").encode(table.images)
    return torch.tensor(np.stack([vectors[digest] for digest in table.frame["image"]])), labels


def _digits() -> tuple[Tensor, Tensor]:
    pixels, labels = load_digits(return_X_y=True)
    return torch.tensor(unit(pixels)), torch.tensor(labels)
