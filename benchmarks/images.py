"""Few-shot images: 5-way episodes from the 30 classes that pretraining leaves out."""

import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import OURS, by_set, embedding_baselines, wide
from nearshot import InContextClassifier
from nearshot.data.images import image_table
from nearshot.encoders.catalogue import find_encoder
from nearshot.files.folders import label_by_subfolder, list_images

SETS = ("cifar100", "omniglot")


def embed(paths: Sequence[Path], encoder: str = "auto") -> np.ndarray:
    table = image_table(paths)
    vectors = find_encoder("image", encoder).encode(table.images)
    return np.stack([vectors[digest] for digest in table.frame["image"]])


@cache
def embedded(data: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vectors, labels, and whether each image is of the 70 classes to pretrain on."""
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(data / "images" / f"{name}.zip") as archive,
    ):
        archive.extractall(folder)
        paths = list_images(Path(folder, name))
        labels = np.array(label_by_subfolder(Path(folder, name), paths))
        x = embed(paths).astype(np.float64)
    return x, labels, np.isin(labels, np.random.default_rng(0).permutation(np.unique(labels))[:70])


def episodes(
    data: Path, name: str, shots: int, count: int = 200
) -> Iterator[tuple[np.ndarray, ...]]:
    x, labels, is_old = embedded(data, name)
    rng = np.random.default_rng(shots)
    for _ in range(count):
        classes = rng.choice(np.unique(labels[~is_old]), 5, replace=False)
        rows = np.array([rng.permutation(np.flatnonzero(labels == label)) for label in classes])
        known, asked = rows[:, :shots].ravel(), rows[:, shots:].ravel()
        yield x[known], labels[known], x[asked], labels[asked]


def accuracy(data: Path) -> str:
    sections = []
    for shots in (1, 5):
        records = [
            {
                "set": name,
                "draw": number,
                "method": method,
                "accuracy": 100 * model.fit(x, y).score(*asked),
            }
            for name in SETS
            for number, (x, y, *asked) in enumerate(episodes(data, name, shots))
            for method, model in ({OURS: InContextClassifier()} | embedding_baselines()).items()
        ]
        table = by_set(wide(pd.DataFrame(records), "accuracy"), ".1f")
        sections.append(f"{shots} shot{'s' * (shots > 1)}:\n\n{table}")
    return "\n\n".join(sections)
