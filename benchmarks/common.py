"""Timing, intervals, Markdown tables, and the peers for embeddings."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

OURS, LOGISTIC = "nearshot", "logistic regression"


def embedding_peers() -> dict[str, Any]:
    return {
        LOGISTIC: LogisticRegression(C=100, max_iter=1000),
        "nearest centroid": NearestCentroid(),
        "1-NN": KNeighborsClassifier(1),
    }


def timed(function: Callable[..., Any], *arguments: Any, **named: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments, **named), time.perf_counter() - start


def mean_with_interval(values: pd.Series, style: str) -> str:
    """The mean over sets, ± two standard errors from the draws within each set."""
    by_set = values.groupby(level="set")
    error = 2 * np.sqrt((by_set.sem() ** 2).sum()) / by_set.ngroups
    return f"{by_set.mean().mean():{style}} ± {error:{style.lstrip('+')}}"


def by_set(scores: pd.DataFrame, style: str) -> str:
    """A row for each method. `scores` has a column for each, and a row for each set and draw."""
    means = scores.groupby(level="set", sort=False).mean()
    rows = [
        [
            method,
            *(f"{value:{style}}" for value in means[method]),
            mean_with_interval(scores[method], style),
        ]
        for method in scores
    ]
    return markdown(["", *means.index, "mean"], rows)


def markdown(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> str:
    names = list(header)
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def wide(records: pd.DataFrame, value: str) -> pd.DataFrame:
    return records.pivot_table(value, ["set", "draw"], "method", sort=False)
