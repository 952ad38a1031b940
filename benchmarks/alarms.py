"""Warnings where nothing is wrong, and where something has been made wrong."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import markdown, on_one_thread
from benchmarks.tables import Split, splits
from nearshot import InContextClassifier, InContextRegressor
from nearshot.model.shift import QueriesDiffer
from nearshot.notices import collect_notices
from nearshot.workflows.evaluate import Evaluation
from nearshot.workflows.options import DataOptions

SIZES, SEEDS = (100, 300), range(3)


def _warnings(rows: pd.DataFrame, classifies: bool) -> list[str]:
    options = DataOptions(target=("target",), task="classification" if classifies else "regression")
    with tempfile.TemporaryDirectory() as folder, collect_notices():
        rows.to_csv(path := Path(folder, "rows.csv"), index=False)
        return [one.kind for one in Evaluation(path, None, 5, None, options).verdict.warnings]


def _trials(split: Split) -> dict[str, object]:
    train, rng = split.train, np.random.default_rng(split.seed)
    x, queries = (part.drop(columns="target") for part in (train, split.test))
    model = (InContextClassifier if split.classifies else InContextRegressor)().fit(x, train.target)

    def differ(rows: pd.DataFrame) -> bool:
        with collect_notices() as notices:
            model.predict(rows)
        return any(isinstance(notice, QueriesDiffer) for notice in notices)

    def warned(kind: str, **columns: object) -> bool:
        return kind in _warnings(train.assign(**columns), split.classifies)

    late = np.arange(len(train)) >= 0.8 * len(train)
    values = train.target.to_numpy()
    leak = "is " + train.target.astype(str) if split.classifies else 1.2 * train.target + 0.1
    # The last fifth follows another rule, which a column of time lets cross-validation learn.
    other = (
        pd.Series(values).value_counts().index[-1]
        if split.classifies
        else values + 2 * values.std()
    )
    day = np.sort(rng.uniform(0, 365, len(train)))
    return {
        "false": _warnings(train, split.classifies) + ["queries differ"] * differ(queries),
        "Shuffled labels": warned("guessing", target=rng.permutation(values)),
        "A column made from the target": warned("leak", outcome=leak),
        "A change in the last fifth": warned(
            "drift", day=day, target=np.where(late, other, values)
        ),
        "The main column blank in the queries": differ(
            queries.assign(**{x.columns[model.feature_importances_.argmax()]: None})
        ),
    }


@on_one_thread()
def on_tables(data: Path) -> str:
    """Each cell counts tables, for each of three random splits."""
    rows, named = {}, set()
    for n in SIZES:
        each = [{"set": s.set, "seed": s.seed} | _trials(s) for s in splits(data, n, SEEDS)]
        named |= {f"{one['set']} ({kind}, {n})" for one in each for kind in one["false"]}
        found = pd.DataFrame(each).drop(columns="set")
        found.insert(0, "Nothing", found.pop("false").map(bool))
        for trial, counts in found.groupby("seed").sum().items():
            rows.setdefault(trial, []).append(", ".join(map(str, counts)))
    table = markdown(
        ["What is wrong", *(f"{n} rows" for n in SIZES)], [[k, *v] for k, v in rows.items()]
    )
    return f"{table}\n\nWarned of with nothing wrong: {', '.join(sorted(named)) or 'none'}."
