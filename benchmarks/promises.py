"""Promised accuracy and corrected shares, from 400 random labels.

Each draw takes its examples from the first 2,000 training rows, and answers the other 1,600.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from benchmarks.common import markdown, on_each_core
from benchmarks.text import read
from nearshot import InContextClassifier
from nearshot.data.inputs import as_table
from nearshot.evaluation.shares import ShareEstimator

TEXT_SETS = ("ag_news", "banking77", "snips", "sst2", "trec")
LABELS, POOL, DRAWS, TABLE_DRAWS = 400, 2000, 100, 20
ACCURACIES = (0.9, 0.95)


def _draws(job: tuple[str, Any, pd.Series, int]) -> list[dict[str, Any]]:
    return list(_each_draw(*job))


def _each_draw(name: str, x: Any, y: pd.Series, draws: int) -> Iterator[dict[str, Any]]:
    for draw in range(draws):
        own, rest = np.split(np.random.default_rng(draw).permutation(len(y)), [LABELS])
        model, queries, truth = InContextClassifier(), x.iloc[rest], y.iloc[rest].to_numpy()
        chances = model.fit(x.iloc[own], y.iloc[own].to_numpy()).predict_proba(queries)
        right = model.classes_[chances.argmax(axis=1)] == truth
        # `accepted` and `shares` would each test the sample again for the same audit.
        audit = model._build_audit(None, as_table(queries))
        found = {"set": name, "refused": bool(audit.objection)}
        running = right[np.argsort(-chances.max(axis=1))].cumsum() / np.arange(1, len(rest) + 1)
        for accuracy in ACCURACIES:
            taken = chances.max(axis=1) >= audit.find_threshold(accuracy)
            found[f"held {accuracy}"] = not taken.any() or right[taken].mean() >= accuracy
            found[f"taken {accuracy}"] = taken.sum()
            found[f"oracle {accuracy}"] = np.flatnonzero(running >= accuracy).max(initial=-1) + 1
        if audit.objection:
            yield found
            continue
        estimator = ShareEstimator(audit, 0.9)
        table = estimator.estimate_whole(chances.sum(axis=0), len(rest)).to_frame(estimator.labels)
        labels, shares, lower, upper = (column.to_numpy() for column in table)
        true = (truth[:, None] == labels).mean(axis=0)
        counts = (y.iloc[own].to_numpy()[:, None] == labels).sum(axis=0)
        alone = np.array([_wilson(count) for count in counts.tolist()])
        yield found | {
            "covered": np.mean((lower <= true) & (true <= upper)),
            "width": np.mean(upper - lower),
            "width alone": np.mean(alone[:, 1] - alone[:, 0]),
            "error": np.abs(shares - true).mean(),
            "error alone": np.abs(counts / LABELS - true).mean(),
        }


@cache
def _wilson(count: int) -> tuple[float, float]:
    return tuple(binomtest(count, LABELS).proportion_ci(0.9, "wilson"))


def _summary(records: pd.DataFrame) -> str:
    means = records.groupby("set").mean()
    found = {"Refused": means["refused"]}
    for accuracy in ACCURACIES:
        found[f"{accuracy:.0%} holds"] = means[f"held {accuracy}"]
        found[f"{accuracy:.0%}: of the oracle"] = (
            means[f"taken {accuracy}"] / means[f"oracle {accuracy}"]
        )
    found["Shares cover"] = means["covered"]
    found["Narrower"] = 1 - means["width"] / means["width alone"]
    found["Less error"] = 1 - means["error"] / means["error alone"]
    table = pd.DataFrame(found)
    table.loc["mean"] = table.mean()
    rows = [[name, *(f"{value:.0%}" for value in row)] for name, row in table.iterrows()]
    return markdown(["", *table], rows)


def on_text(data: Path) -> str:
    sets = {name: read(data / "text" / name / "train.csv")[:POOL] for name in TEXT_SETS}
    jobs = [(name, rows.text, rows.label, DRAWS) for name, rows in sets.items()]
    return _summary(on_each_core(_draws, jobs))


def on_tables(data: Path) -> str:
    """Those of classes that have 1,000 rows or more."""
    jobs = []
    for name, task, _ in pd.read_csv(data / "tables" / "index.csv").itertuples(index=False):
        rows = pd.read_csv(data / "tables" / f"{name}.csv")[:POOL]
        if task == "classification" and len(rows) >= 1000:
            jobs.append((name, rows.drop(columns="target"), rows.target, TABLE_DRAWS))
    return _summary(on_each_core(_draws, jobs))
