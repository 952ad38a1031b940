"""`partial_fit`, a row at a time, beside a fresh fit on the same rows."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import tables, text
from benchmarks.common import markdown, timed
from nearshot import InContextClassifier, InContextRegressor
from nearshot.core.scores import calibration_error

_ADDED = 100
_TEXT_SETS = ("ag_news", "banking77", "clinc150", "snips", "sst2", "trec")


def _grown(kind: Any, x: Any, y: Any, queries: Any, truth: Any) -> dict[str, float]:
    """The last rows are added one by one. The fresh fit comes first, and encodes them."""
    fresh, start = kind().fit(x, y), len(y) - _ADDED
    model, fit = timed(kind().fit, x[:start], y[:start])
    found = {"before": 100 * model.score(queries, truth), "fit": 1000 * fit}
    rows = [(x[row : row + 1], y[row : row + 1]) for row in range(start, len(y))]
    for name, one in {"cached": copy.copy(model), "row": model}.items():
        found[name] = 1000 * np.median([timed(one.partial_fit, *row)[1] for row in rows])
        # From here on, no encoder is asked again.
        model._model.training_set.vectors.update(fresh._model.training_set.vectors)
    for name, one in {"partial": model, "fresh": fresh}.items():
        found[name] = 100 * one.score(queries, truth)
        if kind is InContextClassifier:
            confidence = one.predict_proba(queries).max(axis=1)
            found[f"{name} check"] = calibration_error(confidence, one.predict(queries) == truth)
        else:
            lower, upper = one.predict_interval(queries).T
            found[f"{name} check"] = np.mean((lower <= truth) & (truth <= upper))
    return found


def partial_fit(data: Path) -> str:
    records = []
    for split in tables.splits(data, 200 + _ADDED):
        if len(split.train) == 200 + _ADDED:
            kind = InContextClassifier if split.classifies else InContextRegressor
            parts = [(t.drop(columns="target"), t.target.to_numpy()) for t in split[-2:]]
            group = "tables, classes" if split.classifies else "tables, numbers"
            records.append({"group": group, "set": split.set, **_grown(kind, *parts[0], *parts[1])})
    for name in _TEXT_SETS:
        train, test = (
            text.read(data / "text" / name / f"{part}.csv") for part in ("train", "test")
        )
        for seed in range(3):
            rows = train.sample(500 + _ADDED, random_state=seed)
            parts = [(t.text.tolist(), t.label.to_numpy()) for t in (rows, test[:1000])]
            found = _grown(InContextClassifier, *parts[0], *parts[1])
            records.append({"group": name, "set": name, **found})

    by_set = pd.DataFrame(records).groupby(["group", "set"], sort=False).mean()
    by_set = by_set.assign(ratio=by_set.fit / by_set.row, gap=by_set.partial - by_set.fresh)
    speed, quality = [], []
    for group, sets in by_set.groupby(level="group", sort=False):
        mean, name = sets.mean(), f"{group} ({len(sets)})" if len(sets) > 1 else group
        cached = "" if len(sets) > 1 else f"{mean.cached:.1f} ms"
        worst = (f"{sets.ratio.min():.0f}", cached)
        speed.append(
            [name, f"{mean.fit:.0f} ms", f"{mean.row:.1f} ms", f"{mean.ratio:.0f}", *worst]
        )
        scores = [f"{mean[column]:.1f}" for column in ("before", "partial", "fresh")]
        checks = [f"{mean[column + ' check']:.3f}" for column in ("partial", "fresh")]
        quality.append([name, *scores, f"{sets.gap.min():+.1f}", *checks])
    times = [
        "",
        "`fit`",
        "One row",
        "Times quicker",
        "On the worst set",
        "One row, through the cache",
    ]
    scored = [
        "",
        "Before",
        "`partial_fit`",
        "Fresh fit",
        "Gap, worst set",
        "Calibration",
        "Fresh fit's",
    ]
    return f"{markdown(times, speed)}\n\n{markdown(scored, quality)}"
