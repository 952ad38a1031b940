"""Running each job of a run file, and gathering the results in one table."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from nearshot.errors import notify
from nearshot.files.atomic import make_folder
from nearshot.files.writing import write_table
from nearshot.learners.learner import Learner
from nearshot.tasks.shifts import Shifted
from nearshot.tasks.task import Task, seeded
from nearshot.training.loop import DivergedError, Measure, train
from nearshot.training.run_file import Job
from nearshot.training.scoring import accuracy, loss

RESULTS = "results.csv"
_TEST_PROMPTS = 512


def run_sweep(jobs: Sequence[Job], folder: Path) -> pl.DataFrame:
    """One row for each run and seed. The table is rewritten as each run ends."""
    make_folder(folder)
    rows: list[dict[str, Any]] = []
    for number, job in enumerate(jobs, 1):
        if job.swept:
            notify(f"Run {number} of {len(jobs)}: {job_name(job)}.")
        rows += run_job(job, folder / job_name(job))
        write_table([results_table(rows)], folder / RESULTS)
    return results_table(rows)


def results_table(rows: list[dict[str, Any]]) -> pl.DataFrame:
    return pl.from_dicts(rows, infer_schema_length=None, strict=False)


def job_name(job: Job) -> str:
    """Empty for a file with no sweep, whose run then lies in the output folder itself."""
    name = ",".join(
        f"{key.removesuffix('.name').rpartition('.')[2]}={value}"
        for key, value in job.swept.items()
    )
    safe = re.sub(r"[^\w.,=+-]+", "_", name)
    return (
        name
        if safe == name and len(name) <= 100
        else f"{safe[:80]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    )


def run_job(job: Job, folder: Path) -> list[dict[str, Any]]:
    """Train, or pick up what the folder holds. A finished run is not trained again."""
    status = "finished"
    try:
        run = train(
            job.build, job.task, job.plan, measure=_scorer(job, job.task, ""), folder=folder
        )
    except DivergedError as error:
        if not job.swept:
            raise
        notify(str(error))
        run, status = error.run, "diverged"
    scorers = [_scorer(job, job.task, "")]
    scorers += [
        _scorer(job, Shifted(job.task, shift), f"{name}_") for name, shift in job.shifts.items()
    ]
    swept = {
        key: json.dumps(value) if isinstance(value, list | dict) else value
        for key, value in job.swept.items()
    }
    return [
        {"run": job_name(job) or ".", **swept, "seed": seed, "status": status, "step": run.step}
        | {name: value for scorer in scorers for name, value in scorer(learner).items()}
        for seed, learner in zip(job.plan.seeds, run.learners, strict=True)
    ]


def _scorer(job: Job, task: Task, prefix: str) -> Measure:
    plan = job.plan
    episode = task.sample(
        _TEST_PROMPTS, plan.n_context, plan.n_query, generator=seeded(plan.n_context)
    )

    def score(learner: Learner) -> dict[str, float]:
        found = {f"{prefix}test_loss": loss(learner, episode, plan.loss)}
        return (
            found | {f"{prefix}accuracy": accuracy(learner, episode)} if task.classifies else found
        )

    return score
