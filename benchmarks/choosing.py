"""Learning curves: rows chosen by `suggest`, by the smallest margin, and in random order.

The person is simulated with the true labels. Text starts from the classes' names.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.common import markdown, mean_with_interval, on_one_thread
from benchmarks.text import read
from nearshot import InContextClassifier, InContextRegressor
from nearshot.data.inputs import as_table
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.suggestions import choose_rows, fit_if_possible
from nearshot.model.training_set import TrainingSet
from nearshot.workflows.suggest import RANDOM_ROW_INTERVAL

RANDOM, MARGIN, OURS, MIXED = METHODS = ("random", "margin", "suggest", "one in five at random")
POOL, STEPS, DRAWS, TABLE_DRAWS = 2000, 20, 4, 6
DEVELOPED_ON = (
    *("ag_news", "banking77", "emotion", "sst2", "trec", "abalone", "banknote", "car", "cmc"),
    *("concrete", "credit_g", "diabetes_pima", "insurance", "segment", "sick"),
)


def _curve(pool: Pool, y: Any, rows: Any, test: Any, budget: int, method: str) -> Iterator[Any]:
    """`rows` are in a random order, and the last rows of the pool are the `test`."""
    kind, labelled, model, tuned_on = pool.options.kind, rows[:0], None, 0
    for step in range(STEPS + 1):
        table, n = pool.table.take(labelled), len(labelled)
        if model is None or n >= 1.4 * tuned_on:
            given = TrainingSet(table, y[labelled], None, pool.embed(table), None, pool.table)
            model, tuned_on = fit_if_possible(pool.options, given), n
        else:
            new = table.take(slice(old := len(model.training_set.y), None))
            model = pool.attach_embeddings(model, new).with_examples_added(new, y[labelled[old:]])
        if step:
            answers = pool.predict(model, test).values() if model else y[labelled[0]]
            yield 100 * _score(y[test], answers, kind.supports("classes")), y[labelled]
        if step == STEPS:
            return
        free, size = rows[~np.isin(rows, labelled)], budget // STEPS
        drawn = free[
            : (n + size) // RANDOM_ROW_INTERVAL - n // RANDOM_ROW_INTERVAL if method == MIXED else 0
        ]
        if method in (OURS, MIXED):
            known = pool.table.take(np.append(labelled, drawn))
            free = np.append(drawn, choose_rows(pool, model, known, free[len(drawn) :], size))
        elif method == MARGIN and model:
            free = free[pool.predict(model, free).margins().argsort(kind="stable")]
        labelled = np.append(labelled, free[:size])


def _score(truth: Any, answers: Any, are_classes: bool) -> float:
    return (
        np.mean(answers == truth)
        if are_classes
        else 1 - np.mean((answers - truth) ** 2) / truth.var()
    )


@on_one_thread()
def _runs(name: str, model: Any, x: Any, y: Any, n: int, budget: int, draws: int) -> list[dict]:
    """Each draw keeps 85% of the first n rows to choose from. The others are the test."""
    warnings.simplefilter("ignore")
    (pool := Pool(as_table(x), model._build_options())).prepare_features()
    records, test, options = [], np.arange(n, len(y)), pool.options
    rarest = pd.Series(y).value_counts().index[-1]
    for draw in range(draws):
        rows = np.random.default_rng(draw).permutation(n)[: int(0.85 * n)]
        pool.options = replace(options, seed=draw)
        for method in METHODS:
            for step, (score, seen) in enumerate(_curve(pool, y, rows, test, budget, method), 1):
                place = {"set": name, "draw": draw, "method": method, "step": step}
                records.append(place | {"score": score, "rare": np.sum(seen == rarest)})
    return records


def _text(folder: Path) -> list[dict]:
    train, test = read(folder / "train.csv")[:POOL], read(folder / "test.csv")[:1000]
    both, classes = pd.concat([train, test]), sorted(set(train.label))
    budget = min(600, max(200, 8 * len(classes))) // STEPS * STEPS
    x, y, model = (
        both.text.tolist(),
        both.label.to_numpy(object),
        InContextClassifier(classes=classes),
    )
    return _runs(folder.name, model, x, y, len(train), budget, DRAWS)


def _table(path: Path, classifies: bool) -> list[dict]:
    rows = pd.read_csv(path)
    rows = rows[: (n := min(POOL, len(rows) * 2 // 3)) + 1000]
    y = rows.target.astype(str).to_numpy(object) if classifies else rows.target.to_numpy(float)
    model = InContextClassifier() if classifies else InContextRegressor()
    budget = min(200, int(0.85 * n) // 2 // STEPS * STEPS)
    return _runs(path.stem, model, rows.drop(columns="target"), y, n, budget, TABLE_DRAWS)


def _summary(runs: list[list[dict]]) -> str:
    records = pd.DataFrame([record for run in runs for record in run])
    means = records.pivot_table("score", ["set", "draw"], "method")
    leads = means.sub(means[RANDOM], axis=0)
    curves = records.pivot_table("score", ["set", "step"], "method")
    needed = pd.Series(
        {
            name: np.append(np.flatnonzero(own[OURS] >= own[RANDOM].iloc[-1]), STEPS - 1)[0] + 1
            for name, own in curves.groupby(level="set")
        }
    )
    by_set, rows = leads.groupby(level="set").mean(), []
    for name, own in by_set.iterrows():
        start = [name + " †" * (name in DEVELOPED_ON), f"{means[RANDOM][name].mean():.1f}"]
        rows.append(
            [*start, *(f"{own[m]:+.1f}" for m in METHODS[1:]), f"{needed[name] / STEPS:.0%}"]
        )
    others = [name for name in by_set.index if name not in DEVELOPED_ON]
    for title, names in {"mean": list(by_set.index), "mean, without †": others}.items():
        gains = (mean_with_interval(leads[m].loc[names], "+.1f") for m in METHODS[1:])
        random = f"{means[RANDOM].loc[names].mean():.1f}"
        rows.append([title, random, *gains, f"{needed[names].mean() / STEPS:.0%}"])
    return markdown(["", *METHODS, "labels needed"], rows)


def on_text(data: Path) -> str:
    return _summary(Parallel(-1)(map(delayed(_text), sorted((data / "text").iterdir()))))


def on_tables(data: Path) -> str:
    index = pd.read_csv(data / "tables" / "index.csv").itertuples(index=False)
    each = ((data / "tables" / f"{name}.csv", task == "classification") for name, task, _ in index)
    return _summary(Parallel(-1)(delayed(_table)(*one) for one in each))


def rare_class(data: Path) -> str:
    """How many rows of the rare class are among the first 200 labels."""
    text = delayed(_text)(data / "rare" / "screening_depression")
    runs = Parallel(-1)([text, delayed(_table)(data / "rare" / "lending_club.csv", True)])
    records = pd.DataFrame([record for run in runs for record in run if record["step"] == STEPS])
    found = records.pivot_table("rare", "set", "method")[list(METHODS)]
    return markdown(
        ["", *METHODS], ([name, *own.round().astype(int)] for name, own in found.iterrows())
    )
