"""Rare classes. Draw j at n examples reshuffles the rows with seed j."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from benchmarks.common import OURS, by_set, mean_with_interval, on_one_thread, wide
from benchmarks.tables import FOREST, column_encoder
from benchmarks.text import embed, read
from nearshot import InContextClassifier

SIZES, DRAWS = (300, 1000), 10
LINEAR = "balanced logistic regression"


def _draws(data: Path) -> Iterator[tuple[Any, ...]]:
    """Each gives its name and number, the rows, the peers' features and the labels, twice each."""
    loans = pd.read_csv(data / "rare" / "lending_club.csv")
    train, test = (read(data / "rare/screening_depression" / f"{p}.csv") for p in ("train", "test"))
    for n in SIZES:
        for draw in range(DRAWS):
            mixed = loans.sample(frac=1, random_state=draw)
            parts, encoder = (mixed[:n], mixed[1000:]), column_encoder()
            x = [part.drop(columns="target") for part in parts]
            vectors = [encoder.fit_transform(x[0]), encoder.transform(x[1])]
            yield f"loans, {n:,}", draw, x, vectors, [part.target.to_numpy() for part in parts]
            parts = (train.sample(n, random_state=draw), test)
            if n < len(train) or not draw:
                x, y = [part.text for part in parts], [part.label.to_numpy() for part in parts]
                yield f"abstracts, {n:,}", draw, x, list(map(embed, x)), y


@on_one_thread()
def ranking(data: Path) -> str:
    records = []
    for name, draw, x, vectors, (y, truth) in _draws(data):
        rare = pd.Series(y).value_counts().index[-1]
        models = {
            OURS: InContextClassifier(class_weight="balanced"),
            LINEAR: LogisticRegression(class_weight="balanced", max_iter=2000),
            FOREST: RandomForestClassifier(300, random_state=0),
        }
        for method, model in models.items():
            known, asked = x if method == OURS else vectors
            chances = model.fit(known, y).predict_proba(asked)[:, model.classes_ == rare][:, 0]
            found = {
                "precision": average_precision_score(truth == rare, chances),
                "recall": np.mean(model.predict(asked)[truth == rare] == rare),
            }
            records.append({"set": name, "draw": draw, "method": method} | found)
    precision, recall = (wide(pd.DataFrame(records), name) for name in ("precision", "recall"))
    leads = "; ".join(
        f"over {peer}: {mean_with_interval(precision[OURS] - precision[peer], '+.3f')}"
        for peer in (LINEAR, FOREST)
    )
    return (
        f"Average precision, {leads}.\n\n{by_set(precision, '.3f')}\n\n"
        f"Recall of the rare class:\n\n{by_set(recall, '.2f')}"
    )
