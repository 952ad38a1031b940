"""Small tables with four given folds, beside the scores that others have published for them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.common import OURS, markdown, on_each_core, timed, wide
from benchmarks.tables import FOREST, Split, column_encoder
from nearshot import InContextClassifier

PUBLISHED = {
    "tabicl": "TabICL 2.1.1",
    "tabpfn3": "TabPFN-3",
    "catboost": "tuned CatBoost",
    "random_forest": "tuned random forest",
    "svc": "tuned SVC",
    "logreg": "tuned logistic regression",
}
_TIE = 0.002


def _published(data: Path) -> pd.DataFrame:
    return pd.read_csv(data / "small_tables" / "reference.csv", index_col="name")


def folds(data: Path) -> Iterator[Split]:
    for name in _published(data).index:
        table = pd.read_csv(data / "small_tables" / f"{name}.csv")
        fold_of_row = table.pop("fold")
        for fold in sorted(fold_of_row.unique()):
            yield Split(name, fold, True, table[fold_of_row != fold], table[fold_of_row == fold])


def record_fold(split: Split, method: str, model: Any, encoder: Any = None) -> dict[str, Any]:
    x, queries = (part.drop(columns="target") for part in (split.train, split.test))
    if encoder is not None:
        x, queries = encoder.fit_transform(x), encoder.transform(queries)
    chances, seconds = timed(lambda: model.fit(x, split.train.target).predict_proba(queries))
    chances, truth = pd.DataFrame(chances, columns=model.classes_), split.test.target
    weights = {"c01": 1} if len(chances.columns) == 2 else truth.value_counts(normalize=True)
    score = sum(
        weight * average_precision_score(truth == label, chances.get(label, np.zeros(len(truth))))
        for label, weight in weights.items()
    )
    about = {"set": split.set, "draw": split.seed, "method": method}
    return about | {"score": score, "seconds": seconds}


def _halves(scores: pd.Series, style: str) -> list[str]:
    """The settings were tuned on every other set, beginning with the first."""
    return [f"{part.mean():{style}}" for part in (scores, scores.iloc[::2], scores.iloc[1::2])]


def _with_forest(split: Split) -> list[dict[str, Any]]:
    forest = record_fold(split, FOREST, split.forest(), column_encoder())
    return [record_fold(split, OURS, InContextClassifier()), forest]


def against_published(data: Path) -> str:
    found, published = on_each_core(_with_forest, folds(data)), _published(data)
    means = wide(found, "score").groupby(level="set").mean().loc[published.index]
    means = means.join(published.rename(columns=lambda name: f"{PUBLISHED[name]} (published)"))
    rows = []
    for method in means:
        lead, seconds = means[OURS] - means[method], found.seconds[found.method == method]
        tally = f"{(lead > _TIE).sum()} / {(lead.abs() <= _TIE).sum()} / {(lead < -_TIE).sum()}"
        time = f"{seconds.median():.2f} ({seconds.max():.1f})" if len(seconds) else ""
        rows.append([method, *_halves(means[method], ".3f"), tally * (method != OURS), time])
    header = ["", "All", "Tuning half", "Other half", "We win / tie / lose", "Seconds (most)"]
    each = [[name, *(f"{value:.3f}" for value in row)] for name, row in means.iterrows()]
    exact = f"Our mean is {means[OURS].mean():.4f}."
    return "\n\n".join([markdown(header, rows), markdown(["", *means], each), exact])
