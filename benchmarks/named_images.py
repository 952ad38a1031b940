"""Pictures from the names of their classes: 20 classes of cifar100, as examples are added."""

import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import LOGISTIC, embedding_baselines, markdown
from benchmarks.images import embed
from nearshot import InContextClassifier
from nearshot.core.scores import calibration_error

SHOTS = (0, 1, 2, 5, 10)
_N_TUNING_CLASSES = 60
"""The constants were chosen on this many of the classes, and the others are reported."""


class Draw(NamedTuple):
    """Twenty pictures of each class, (class, picture). The last ten are the queries."""

    names: list[str]
    paths: np.ndarray

    def take(self, pictures: slice, n_classes: int | None = None) -> tuple[list[Path], list[str]]:
        paths = self.paths[:n_classes, pictures]
        return list(paths.ravel()), np.repeat(self.names[:n_classes], paths.shape[1]).tolist()

    def ours(self, shots: int, n_classes: int | None = None, **settings: Any) -> dict[str, float]:
        queries, truth = self.take(slice(10, None))
        model = InContextClassifier(**settings).fit(*self.take(slice(shots), n_classes))
        chances = model.predict_proba(queries)
        right = model.classes_[chances.argmax(axis=1)] == truth
        ece = calibration_error(chances.max(axis=1), right)
        return {"accuracy": 100 * right.mean(), "ece": ece}

    def logistic(self, shots: int, encoder: str) -> dict[str, float]:
        (x, y), (queries, truth) = self.take(slice(shots)), self.take(slice(10, None))
        model = embedding_baselines()[LOGISTIC].fit(embed(x, encoder), y)
        return {"accuracy": 100 * model.score(embed(queries, encoder), truth)}


def draws(folder: Path, count: int, n_classes: int = 20, *, tuning: bool = False) -> Iterator[Draw]:
    shuffled = np.random.default_rng(0).permutation(sorted(path.name for path in folder.iterdir()))
    classes = shuffled[:_N_TUNING_CLASSES] if tuning else shuffled[_N_TUNING_CLASSES:]
    rng = np.random.default_rng(1)
    for _ in range(count):
        names = rng.choice(classes, n_classes, replace=False).tolist()
        paths = [rng.permutation(np.array(sorted((folder / name).iterdir()))) for name in names]
        yield Draw(names, np.array(paths))


def _score(draw: Draw, shots: int) -> dict[str, dict[str, float]]:
    scores = {
        "nearshot, with the classes named": draw.ours(shots, classes=draw.names),
        "the same, with examples of only 3 classes": draw.ours(shots, 3, classes=draw.names),
        "nearshot, named and `thorough`": draw.ours(shots, classes=draw.names, encoder="thorough"),
    }
    if shots:
        scores |= {
            "nearshot, with examples alone": draw.ours(shots),
            f"{LOGISTIC} on SigLIP": draw.logistic(shots, "siglip"),
            f"{LOGISTIC} on DINOv2": draw.logistic(shots, "dinov2-small"),
        }
    return scores


def accuracy(data: Path) -> str:
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(data / "images" / "cifar100.zip") as archive,
    ):
        archive.extractall(folder)
        records = pd.DataFrame(
            {"draw": number, "shots": shots, "method": method} | score
            for number, draw in enumerate(draws(Path(folder, "cifar100"), 10))
            for shots in SHOTS
            for method, score in _score(draw, shots).items()
        )
    sections = []
    for title, value, digits in (("Accuracy", "accuracy", 1), ("Calibration error", "ece", 3)):
        groups = records.dropna(subset=value).groupby(["method", "shots"], sort=False)[value]
        cells = groups.apply(lambda v, n=digits: f"{v.mean():.{n}f} ± {2 * v.sem():.{n}f}")
        table = cells.unstack(sort=False).fillna("").reset_index()
        header = ["Examples a class", *SHOTS]
        sections.append(f"{title}:\n\n{markdown(header, table.to_numpy())}")
    return "\n\n".join(sections)
