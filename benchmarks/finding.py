"""Searches through `Labelling` on the screening sets, with true labels in place of a person."""

import json
import math
import subprocess
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import markdown, on_each_core
from nearshot import Labelling

ASREVIEW_PYTHON = Path(".venv-asreview/bin/python")
LARGE_SETS = ("depression", "software_reviews")
SETS = (*LARGE_SETS, "antihistamines", "estrogens", "incontinence", "nsaids")
RECALL = 0.95
_DRAWS = range(3)
_DRY_RUN_TO_GIVE_UP = 50


def read_screening_set(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a set's texts, and whether each row is relevant."""
    paths = [data / "screening" / f"{name}.csv"]
    if name == "depression":
        paths = [data / "rare/screening_depression" / f"{part}.csv" for part in ("train", "test")]
    rows = pd.concat([pd.read_csv(path, keep_default_na=False) for path in paths])
    return rows.drop(columns="label").reset_index(drop=True), (rows.label == "include").to_numpy()


def choose_start(is_relevant: np.ndarray, draw: int) -> list[int]:
    """Return one relevant row and one other, for a search to start from."""
    return [int(np.flatnonzero(is_relevant)[draw]), int(np.flatnonzero(~is_relevant)[draw])]


def search(
    X: Any, is_relevant: np.ndarray, start: list[int], batch_size: int, seed: int
) -> np.ndarray:
    """Read what a search offers until it stops, and return whether each row read was relevant."""
    job = Labelling(X, ["include", "exclude"], find="include", recall=RECALL, random_state=seed)
    labels = np.where(is_relevant, "include", "exclude")
    job.label(start, labels[start])
    read = list(start)
    while not job.done:
        rows = job.next(batch_size)
        job.label(rows, labels[rows])
        read += rows
    return is_relevant[read]


def _count_wanted(is_relevant: np.ndarray) -> int:
    return math.ceil(RECALL * is_relevant.sum())


def _run_ours(job: tuple[Path, str, int]) -> list[dict[str, Any]]:
    data, name, draw = job
    texts, is_relevant = read_screening_set(data, name)
    hits = search(texts, is_relevant, choose_start(is_relevant, draw), batch_size=1, seed=draw)
    n_found = hits.cumsum()
    has_enough = n_found >= _count_wanted(is_relevant)
    is_dry = n_found[_DRY_RUN_TO_GIVE_UP:] == n_found[:-_DRY_RUN_TO_GIVE_UP]
    given_up_at = is_dry.argmax() + _DRY_RUN_TO_GIVE_UP + 1 if is_dry.any() else len(hits)
    record = {
        "set": name,
        "rows": len(is_relevant),
        "relevant": is_relevant.sum(),
        # A search that stopped short would have had to read everything.
        "ours": has_enough.argmax() + 1 if has_enough.any() else len(is_relevant),
        "stop": len(hits),
        "stop recall": n_found[-1] / is_relevant.sum(),
        "dry": given_up_at,
        "dry recall": n_found[given_up_at - 1] / is_relevant.sum(),
    }
    return [record]


def _run_asreview(data: Path, name: str) -> float:
    """Return the mean number of rows that ASReview reads to find enough relevant ones."""
    texts, is_relevant = read_screening_set(data, name)
    if "text" in texts:
        texts = pd.DataFrame({"title": "", "abstract": texts.text})
    jobs = [
        {
            "columns": texts.to_dict("list"),
            "labels": is_relevant.astype(int).tolist(),
            "start": choose_start(is_relevant, draw),
            "n_wanted": _count_wanted(is_relevant),
        }
        for draw in _DRAWS
    ]
    command = [str(ASREVIEW_PYTHON), str(Path(__file__).with_name("asreview_baseline.py"))]
    answer = subprocess.run(
        command, input=json.dumps(jobs), text=True, stdout=subprocess.PIPE, check=True
    )
    return float(np.mean(json.loads(answer.stdout)))


def against_asreview(data: Path) -> str:
    """Count the rows read to find 95% of the relevant ones, and the rows read at each stop."""
    records = on_each_core(_run_ours, [(data, *job) for job in product(SETS, _DRAWS)])
    means = records.groupby("set", sort=False).mean()
    means["asreview"] = [_run_asreview(data, name) for name in means.index]
    means["change"] = means.ours / means.asreview - 1
    totals = means.sum()

    def compare(name: str, row: pd.Series) -> list[str]:
        counts = [f"{row[column]:,.0f}" for column in ("rows", "relevant", "asreview", "ours")]
        return [name, *counts, f"{row.ours / row.asreview - 1:+.1%}"]

    finding = [compare(str(name), row) for name, row in means.iterrows()]
    finding.append(compare("All six together", totals))
    finding.append(["Mean of the six changes", "", "", "", "", f"{means.change.mean():+.1%}"])
    stopping = [
        [
            name,
            f"{row['stop']:,.0f} ({row['stop'] / row['rows']:.0%})",
            f"{row['stop recall']:.1%}",
            f"{row['dry']:,.0f} ({row['dry'] / row['rows']:.0%})",
            f"{row['dry recall']:.1%}",
        ]
        for name, row in means.iterrows()
    ]
    stop_header = ["", "Read at our stop", "Recall", "Read after 50 in a row", "Recall"]
    return "\n\n".join(
        [
            "Rows read to find 95% of the relevant ones:",
            markdown(["", "Rows", "Relevant", "ASReview", "nearshot", "Change"], finding),
            "Where each rule stops, on nearshot's order of reading:",
            markdown(stop_header, stopping),
        ]
    )
