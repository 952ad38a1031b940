"""Ratings: the mean absolute error in levels, beside treating them as classes or numbers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline

from benchmarks.common import markdown, on_each_core
from benchmarks.tables import Split, column_encoder, draws
from nearshot import InContextClassifier, InContextRegressor

ORDINAL, CLASSES, NUMBERS = "ordinal", "classifier", "rounded regressor"
TONES = ["very negative", "negative", "neutral", "positive", "very positive"]
TABLES: dict[str, tuple[str, str, list[str] | None]] = {
    "wine_quality_red": ("tables/wine_quality_red", "target", None),
    "car": ("tables/car", "target", ["unacc", "acc", "good", "vgood"]),
    "diamonds, cut": ("amounts/diamonds", "cut", ["Fair", "Good", "Very Good", "Premium", "Ideal"]),
    "diamonds, colour": ("amounts/diamonds", "color", None),
    "ames, quality": ("amounts/ames", "Overall.Qual", None),
    "doctor_visits, health": ("amounts/doctor_visits", "health", ["poor", "average", "excellent"]),
    # These three had no part in choosing the settings.
    "diamonds, clarity": (
        "amounts/diamonds",
        "clarity",
        ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
    ),
    "ames, condition": ("amounts/ames", "Overall.Cond", None),
    "ames, kitchen": ("amounts/ames", "Kitchen.Qual", ["Fa", "TA", "Gd", "Ex"]),
}
"""Each one's file, column and levels. None is their sorted order."""


def _jobs(data: Path) -> Iterator[tuple[Split, list[Any]]]:
    train, test = (
        pd.read_csv(data / "text" / "sst5" / f"{part}.csv").rename(columns={"label": "target"})
        for part in ("train", "test")
    )
    for shots in (5, 20):
        for draw in range(3):
            rows = train.groupby("target").nth(slice(draw * shots, (draw + 1) * shots))
            yield Split(f"sst5, {shots} a level", draw, True, rows, test[:1000]), TONES
    for name, (path, column, levels) in TABLES.items():
        table = pd.read_csv(data / f"{path}.csv")
        table = table.rename(columns={"target": "outcome", column: "target"}).dropna(
            subset="target"
        )
        for split in draws(name, table, 200, True):
            yield split, levels or sorted(table.target.unique().tolist())


def _records(job: tuple[Split, list[Any]]) -> list[dict[str, Any]]:
    split, levels = job
    x, queries = (part.drop(columns="target") for part in (split.train, split.test))
    rank, y = np.vectorize(levels.index), split.train.target.to_numpy()

    def rounded(model: Any) -> np.ndarray:
        return model.fit(x, rank(y) * 1.0).predict(queries).round().clip(0, len(levels) - 1)

    ordinal = InContextClassifier(ordered=True, classes=levels if y.dtype == object else None)
    answers = {
        ORDINAL: rank(ordinal.fit(x, y).predict(queries)),
        CLASSES: rank(InContextClassifier().fit(x, y).predict(queries)),
        NUMBERS: rounded(InContextRegressor(link="identity")),
    }
    if "text" not in x:
        forest = RandomForestRegressor(300, random_state=0)
        answers["rounded random forest"] = rounded(make_pipeline(column_encoder(), forest))
    truth = rank(split.test.target.to_numpy())
    return [
        {"set": split.set, "method": method, "error": np.abs(answer - truth).mean()}
        for method, answer in answers.items()
    ]


def errors(data: Path) -> str:
    means = on_each_core(_records, _jobs(data)).pivot_table("error", "set", "method", sort=False)
    change = means[ORDINAL] / means[[CLASSES, NUMBERS]].min(axis=1) - 1
    rows = [
        [name, *("" if np.isnan(v) else f"{v:.3f}" for v in row), f"{change[name]:+.1%}"]
        for name, row in means.iterrows()
    ]
    table = markdown(["", *means, "Against our better other"], rows)
    return f"{table}\n\nThe mean change is {change.mean():+.1%}."
