"""`accepted` and `shares` on labels that are not a fair sample, and on small ones that are."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import markdown, on_each_core
from benchmarks.text import read
from nearshot import InContextClassifier
from nearshot.evaluation.audit_notices import UnfairSample
from nearshot.notices import collect_notices

DRAWS, ROWS, LABELS, ACCURACY = 20, 1400, 300, 0.95
Split = tuple[pd.DataFrame, pd.DataFrame]


def _texts(data: Path, draw: int, name: str = "snips") -> pd.DataFrame:
    return read(data / "text" / name / "train.csv")[:2000].sample(ROWS, random_state=draw)


def _table(path: Path, draw: int) -> pd.DataFrame:
    rows = pd.read_csv(path).rename(columns={"target": "label"})
    return rows.sample(min(ROWS, len(rows)), random_state=draw)


def _top(rows: pd.DataFrame, n: int = LABELS) -> Split:
    return rows[:n], rows[n:]


def _without_a_class(rows: pd.DataFrame, n: int = LABELS) -> Split:
    labelled = rows[rows.label != rows.label.iloc[0]][:n]
    return labelled, rows.drop(labelled.index)


def _out_of_scope(data: Path, draw: int) -> Split:
    labelled, queries = _top(_texts(data, draw))
    strays = read(data / "text" / "clinc150" / "oos.csv")[:400].sample(200, random_state=draw)
    return labelled, pd.concat([queries, strays.assign(label="other")])


def _fifty_of_each(data: Path, draw: int) -> Split:
    rows = _table(data / "rare" / "lending_club.csv", draw)
    labelled = rows.groupby("label").head(50)
    return labelled, rows.drop(labelled.index)


def _copies(data: Path, draw: int) -> Split:
    rows, rng = _texts(data, draw), np.random.default_rng(draw)
    is_copy = rng.random(ROWS) < 0.4
    rows.loc[is_copy, "text"] = "play it again"
    rows.loc[is_copy, "label"] = rng.choice(["PlayMusic", "SearchCreativeWork"], is_copy.sum())
    return _top(rows)


def _blanks(data: Path, draw: int) -> Split:
    labelled, queries = _top(_texts(data, draw))
    return labelled, pd.concat([queries, pd.DataFrame({"text": [""] * 600})])


CASES: dict[str, Callable[[Path, int], Split]] = {
    "Sorted by class": lambda data, draw: _top(
        _table(data / "tables" / "segment.csv", draw).sort_values("label")
    ),
    "Sorted from A to Z": lambda data, draw: _top(_texts(data, draw).sort_values("text")),
    "A new topic later": lambda data, draw: _without_a_class(_texts(data, draw)),
    "The same, with 100 labels": lambda data, draw: _without_a_class(_texts(data, draw), 100),
    "A class missing from 200 rows of a table": lambda data, draw: _without_a_class(
        _table(data / "tables" / "segment.csv", draw), 200
    ),
    "Rows that fit no class": _out_of_scope,
    "Fifty of each class": _fifty_of_each,
    "Fair, with 40% copies that disagree": _copies,
    "Fair, with blank rows": _blanks,
    "Fair, 100 texts of two even classes": lambda data, draw: _top(_texts(data, draw, "sst2"), 100),
    "Fair, 100 texts of 77 classes": lambda data, draw: _top(_texts(data, draw, "banking77"), 100),
    "Fair, 100 rows of a table": lambda data, draw: _top(
        _table(data / "tables" / "credit_g.csv", draw), 100
    ),
}


def _run(run: tuple[Path, str, int]) -> list[dict[str, Any]]:
    data, case, draw = run
    labelled, queries = CASES[case](data, draw)
    x, truth = queries.drop(columns="label"), queries.label.to_numpy()
    with collect_notices() as notices:
        model = InContextClassifier().fit(labelled.drop(columns="label"), labelled.label)
        taken, shares = model.accepted(x, ACCURACY), model.shares(x)
        is_right = model.predict(x) == truth
    true = queries.label.value_counts(normalize=True).reindex(shares["label"], fill_value=0)
    covers = (shares["lower"].to_numpy() <= true) & (true <= shares["upper"].to_numpy())
    return [
        {
            "case": case,
            "refused": any(isinstance(notice, UnfairSample) for notice in notices),
            "false": bool(taken.any() and is_right[taken].mean() < ACCURACY),
            "covered": covers.mean(),
        }
    ]


def unfair_samples(data: Path) -> str:
    records = on_each_core(_run, product([data], CASES, range(DRAWS)))
    lines = []
    for case, own in records.groupby("case", sort=False):
        covered = own.covered[~own.refused]
        counts = (f"{own[fact].sum()} of {len(own)}" for fact in ("refused", "false"))
        lines.append([case, *counts, f"{covered.mean():.0%}" if len(covered) else ""])
    return markdown(["", "Refused", "False promise", "Shares cover, if not refused"], lines)
