"""Prices, sales and counts, from 200 examples: the chosen link beside a plain scale."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

from benchmarks.common import OURS, markdown, on_each_core, timed
from benchmarks.tables import FOREST, Split, column_encoder, draws
from nearshot import InContextRegressor

PLAIN = 'nearshot, `link="identity"`'
_LEVEL = 0.9


def _scores(truth: np.ndarray, predicted: np.ndarray, ends: np.ndarray | None) -> dict[str, float]:
    found = {"error": np.abs(predicted - truth).mean(), "total": predicted.sum() / truth.sum()}
    if ends is None:
        return found
    lower, upper = ends.T
    outside = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    quarters = np.array_split(np.argsort(predicted), 4)
    return found | {
        "interval": np.mean(upper - lower + 2 / (1 - _LEVEL) * outside),
        "negative": np.mean(lower < 0),
        **{f"quarter {n}": np.mean(outside[rows] == 0) for n, rows in enumerate(quarters, 1)},
    }


def _records(split: Split) -> list[dict[str, Any]]:
    x, queries = (part.drop(columns="target") for part in (split.train, split.test))
    boosting = HistGradientBoostingRegressor(loss="poisson", random_state=0)
    models = {
        OURS: InContextRegressor(),
        PLAIN: InContextRegressor(link="identity"),
        FOREST: make_pipeline(column_encoder(), split.forest()),
        "Poisson gradient boosting": make_pipeline(column_encoder(), boosting),
    }
    records = []
    for method, model in models.items():
        _, seconds = timed(model.fit, x, split.train.target)
        is_ours = isinstance(model, InContextRegressor)
        ends = model.predict_interval(queries, _LEVEL) if is_ours else None
        scores = _scores(split.test.target.to_numpy(), model.predict(queries), ends)
        about = {"set": split.set, "method": method, "link": model.link_ if is_ours else ""}
        records.append(about | scores | {"seconds": seconds})
    return records


def errors(data: Path) -> str:
    paths = sorted((data / "amounts").glob("*.csv"))
    jobs = (one for path in paths for one in draws(path.stem, pd.read_csv(path), 200, False))
    found = on_each_core(_records, jobs)
    means = found.groupby(["method", "set"], sort=False).mean(numeric_only=True)
    for measure in ("error", "interval"):
        means[measure] = means[measure].div(means.loc[PLAIN, measure], level="set")

    def cells(row: pd.Series) -> list[str]:
        own = [f"{row.error:.3f}", f"{row.total:.3f}", f"{row.seconds:.2f}"]
        if np.isnan(row.interval):
            return [*own, "", "", ""]
        quarters = ", ".join(f"{row[f'quarter {n}']:.0%}" for n in range(1, 5))
        return [*own, f"{row.interval:.3f}", f"{row.negative:.0%}", quarters]

    header = ["", "Absolute error", "Sum over true sum", "Seconds to fit", "Interval score"]
    header += ["Lower ends below 0", "Coverage by quarter"]
    links = found[found.method == OURS].groupby("set").link.agg(", ".join)
    overall = means.groupby(level="method", sort=False).mean()
    rows = [[method, *cells(row)] for method, row in overall.iterrows()]
    each = [[f"{name} ({links[name]})", *cells(row)] for name, row in means.loc[OURS].iterrows()]
    return markdown(header, rows) + "\n\n" + markdown(header, each)
