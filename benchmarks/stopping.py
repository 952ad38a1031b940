"""A simulated person who follows the page's advice, and stops as soon as it first says so."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.common import markdown, on_one_thread
from benchmarks.text import read
from nearshot.labelling.advice import advise
from nearshot.labelling.job import Job
from nearshot.labelling.label_file import Entry
from nearshot.notices import collected
from nearshot.workflows.label import open_job
from nearshot.workflows.options import DataOptions

TEXT_SETS = ("ag_news", "banking77", "emotion", "snips", "sst2", "trec")
TABLES = ("car", "credit_g", "phoneme", "spambase")
GOALS = (0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
ROWS, MOST_LABELS, DRAWS, TABLE_DRAWS = 1500, 400, 4, 2


def _follow(job: Job, truth: Any, between_looks: int) -> list[dict[str, Any]]:
    """One run serves every goal. While any asks for random rows, only those are labelled."""
    waiting, found, checks = set(GOALS), [], False
    for n in range(MOST_LABELS + 1):
        if n % between_looks == 0:
            job.catch_up()
            checks, estimate = False, job.standing.estimate
            for goal in sorted(waiting) if estimate else ():
                own = replace(estimate, goal=goal)
                advice = advise(own, job.ledger.file.curve, 0, int(job.open_rows().sum()))
                checks |= advice.action == "check"
                if (stops := advice.action == "stop") or n == MOST_LABELS:
                    right, (accuracy, lower, _) = job.guesses.values == truth, own.interval
                    real, taken = right[own.is_open].mean(), right[own.accepted]
                    facts = {"stopped": stops, "labels": n, "holds": real >= lower}
                    kept = taken.mean() >= goal if len(taken) else np.nan
                    found.append(facts | {"error": accuracy - real, "accepted": kept})
                    waiting.remove(goal)
        if not waiting:
            break
        row, picked = job.offer(checks)
        job.ledger.change({row: Entry(0, "label", truth[row], picked)})
    return found


@on_one_thread()
def _run(path: Path, draw: int) -> list[dict[str, Any]]:
    is_text = path.name == "train.csv"
    rows = (read(path) if is_text else pd.read_csv(path))[:2000]
    rows = rows.sample(min(ROWS, len(rows)), random_state=draw)
    truth = rows.pop("label" if is_text else "target").astype(str).to_numpy(object)
    with tempfile.TemporaryDirectory() as name, collected():
        rows.to_csv(data := Path(name, "rows.csv"), index=False)
        pd.DataFrame({"label": sorted(set(truth))}).to_csv(
            classes := Path(name, "classes.csv"), index=False
        )
        options = DataOptions(target=("label",), classes=str(classes), seed=draw)
        with open_job(data, Path(name, "labels"), options) as (_, job):
            found = _follow(job, truth, 5 if is_text else 20)
    return [{"set": path.parent.name if is_text else path.stem} | one for one in found]


def first_advice(data: Path) -> str:
    runs = [(data / "text" / name / "train.csv", d) for name in TEXT_SETS for d in range(DRAWS)]
    runs += [(data / "tables" / f"{name}.csv", d) for name in TABLES for d in range(TABLE_DRAWS)]
    records = pd.DataFrame(
        [one for run in Parallel(-1)(delayed(_run)(*r) for r in runs) for one in run]
    )

    def line(name: str, own: pd.DataFrame) -> list[str]:
        stops, taken = own[own.stopped], own.accepted.dropna().astype(float)
        held = (
            [f"{stops.holds.mean():.0%}", f"{stops.labels.median():.0f}"]
            if len(stops)
            else ["", ""]
        )
        errors = [
            f"{100 * part.error.mean():+.1f}" if len(part) else ""
            for part in (stops, own[~own.stopped])
        ]
        kept = f"{taken.mean():.0%} of {len(taken)}" if len(taken) else ""
        return [name, f"{len(stops)} of {len(own)}", *held, *errors, kept]

    header = [
        "",
        "Told to stop",
        "Stated accuracy holds",
        "Median labels",
        "Estimate less truth, at a stop",
    ]
    lines = [line(*one) for one in [*records.groupby("set", sort=False), ("all", records)]]
    return markdown([*header, "The same, with no stop", "`accepted` holds"], lines)
