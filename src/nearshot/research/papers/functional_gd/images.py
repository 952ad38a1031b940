"""In-context classification of real images, of classes that pretraining never saw."""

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
from nearshot.encoders.encoder import unit
from nearshot.errors import InputError, NearshotError, import_extra
from nearshot.files.images import folder_labels, list_images
from nearshot.learners.heads import HeadSpec
from nearshot.notices import Skipped, notify
from nearshot.progress import progress
from nearshot.research.papers.controls import ACCURACY, run_scores
from nearshot.research.papers.functional_gd.experiments import Build, constrained, fit
from nearshot.research.papers.paper import Lab
from nearshot.training.real_data import ClassEpisodes
from nearshot.training.task import seeded

WAYS, SHOTS = 5, 10
_EACH = SHOTS + 5


def images(lab: Lab) -> dict[str, Any]:
    """One layer already does as well as any on the encoder's last layer, and on clean digits."""
    if lab.images:
        features, labels = image_features(lab)
        x, source = features["middle layer"], f"{lab.images.name}, halfway through dinov2-small"
    else:
        (x, labels), source = _unevenly_lit_digits(), "digits under uneven light, as pixels"
    seen, unseen = split_classes(x, labels, lab.seed)
    tests = lab.tests(unseen, 4 + lab.sizes.test_prompts // 16, WAYS * SHOTS, 25)
    plan = {"prompts": None, "n_context": WAYS * SHOTS, "n_query": 25, "batch": 8}
    plan["steps"] = lab.sizes.image_steps
    found = {}
    for layers in lab.sizes.depths[:3]:
        run = fit(lab, f"images-{layers}", voter(seen, layers), seen, **plan, learning_rate=0.2)
        found[layers] = run_scores(ACCURACY, run, tests)
    return {"by_depth": found, "probe": [linear_probe(test) for test in tests], "source": source}


def voter(task: ClassEpisodes, layers: int) -> Build:
    heads = [HeadSpec(kernel="exponential", scale=5)]
    return constrained(task, layers, latent=None, step_size=5, heads=heads)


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
    if len(classes := classes[sizes >= _EACH]) < 2 * WAYS:
        raise InputError(f"{folder} needs {2 * WAYS} subfolders of {_EACH} images or more.")
    kept = np.flatnonzero(np.isin(names, classes))
    return [paths[i] for i in kept], torch.tensor(np.searchsorted(classes, names[kept]))


def image_features(lab: Lab) -> tuple[dict[str, Tensor], Tensor]:
    """Pixels and two depths of the encoder, for a few images of each class; and the classes."""
    sources: Any
    if lab.images:
        sources, labels = class_folder(lab.images)
    else:
        digits = load_digits()
        sources, labels = (digits.images * 15).astype(np.uint8), torch.tensor(digits.target)
    classes = labels.unique()[: lab.sizes.image_classes]
    rows = torch.cat([(labels == label).nonzero()[:_EACH, 0] for label in classes])
    try:
        encoder = find_encoder("image")
    except NearshotError as error:
        if lab.images:
            raise
        notify(Skipped("the image encoder", str(error)))
        return {"pixels": torch.tensor(sources[rows]).flatten(1).float()}, labels[rows]
    pil, vectors = import_extra("PIL.Image", extra="images", purpose="Reading images"), []
    with progress("Encoding", len(rows)) as advance:
        for row in rows.tolist():
            image = open_image(sources[row] if lab.images else pil.fromarray(sources[row]))
            pixels = torch.tensor(np.array(image.resize((16, 16)))).flatten().float()
            vectors.append([pixels, *encoder.middle_and_last(image)])
            advance(1)
    stacks = map(torch.stack, zip(*vectors, strict=True))
    return dict(zip(("pixels", "middle layer", "last layer"), stacks, strict=True)), labels[rows]


def _unevenly_lit_digits() -> tuple[Tensor, Tensor]:
    """Each gets a random brightness and slope of light, which a single vote cannot see past."""
    pixels, labels = load_digits(return_X_y=True)
    slope = torch.linspace(-1, 1, 8).expand(8, 8)
    lights = torch.stack([torch.ones(8, 8), slope, slope.mT]).flatten(1)
    light = 0.1 * torch.randn(len(pixels), 3, generator=seeded(0)) @ lights
    return torch.tensor(unit(pixels)) + light, torch.tensor(labels)
