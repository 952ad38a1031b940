"""Running each job of a run file, and gathering the results in one table."""

import hashlib
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from nearshot.core.specs import name_of
from nearshot.files.atomic import make_folder, write_whole
from nearshot.files.catalogue import read_chunks, write_table
from nearshot.learners.learner import Learner
from nearshot.notices import Skipped, Step, notify
from nearshot.research.learners import LEARNERS
from nearshot.research.runs.run_file import Job
from nearshot.research.tasks.catalogue import TASKS
from nearshot.training.loop import DivergedError, Measure, train
from nearshot.training.run import CHECKPOINT, METRICS
from nearshot.training.scoring import accuracy, loss
from nearshot.training.shifts import Shifted
from nearshot.training.task import Task, seeded
from nearshot.training.team import current_team

RESULTS = "results.csv"
_TEST_PROMPTS = 512


def run_sweep(
    jobs: Sequence[Job], folder: Path, remote_map: Callable[..., Iterator[Any]] | None = None
) -> pl.DataFrame:
    """One row for each run and seed. The file is rewritten as each run ends.

    It keeps the rows of earlier sweeps whose runs are still in the folder.
    """
    folders = [make_folder(folder / job_name(job)) for job in jobs]
    results = (
        map(run_job, jobs, folders) if remote_map is None else _remotely(jobs, folders, remote_map)
    )
    rows: list[dict[str, Any]] = []
    earlier = _earlier_results(folder)
    for number, (job, found) in enumerate(zip(jobs, results, strict=True), 1):
        rows += found
        if current_team().leads:
            table = results_table(rows)
            others = earlier.filter(~pl.col("run").is_in(table["run"].to_list()))
            parts = [others, table.select(pl.all().cast(pl.String))] if len(others) else [table]
            write_table([pl.concat(parts, how="diagonal")], folder / RESULTS)
        if job.swept:
            notify(Step("Run", number, len(jobs), f"{job_name(job)} is done"))
    return results_table(rows)


def _earlier_results(folder: Path) -> pl.DataFrame:
    if not (folder / RESULTS).exists():
        return pl.DataFrame(schema={"run": pl.String})
    (table,) = read_chunks(folder / RESULTS, None, expected=["run"])
    runs = table.columns[table.require("run")]
    is_there = [bool(run) and (folder / run / METRICS).exists() for run in runs]
    return table.frame.rename({runs.name: "run"}).filter(pl.Series(is_there, dtype=pl.Boolean))


def _remotely(
    jobs: Sequence[Job], folders: Sequence[Path], remote_map: Callable[..., Iterator[Any]]
) -> Iterator[Any]:
    """Workers share no disk with us, so each run's files travel there and back."""
    parcels = ((job, _files_in(folder)) for job, folder in zip(jobs, folders, strict=True))
    work = partial(_run_in_scratch, dict(LEARNERS), dict(TASKS))
    for folder, (rows, files) in zip(folders, remote_map(work, parcels), strict=True):
        for name, content in files.items():
            write_whole(folder / name, content)
        yield rows


def _run_in_scratch(
    learners: dict[str, Any], tasks: dict[str, Any], parcel: tuple[Job, dict[str, bytes]]
) -> tuple[list[dict[str, Any]], dict[str, bytes]]:
    LEARNERS.update(learners)  # Plugins were registered only where the command ran.
    TASKS.update(tasks)
    job, files = parcel
    with tempfile.TemporaryDirectory(prefix="nearshot-") as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        return run_job(job, Path(scratch)), _files_in(Path(scratch))


def _files_in(folder: Path) -> dict[str, bytes]:
    paths = (folder / CHECKPOINT, folder / METRICS)
    return {path.name: path.read_bytes() for path in paths if path.exists()}


def results_table(rows: list[dict[str, Any]]) -> pl.DataFrame:
    return pl.from_dicts(rows, infer_schema_length=None, strict=False)


def job_name(job: Job) -> str:
    """Empty for a file with no sweep, whose run then lies in the output folder itself."""
    name = ",".join(
        f"{key.removesuffix('.name').rpartition('.')[2]}={value}"
        for key, value in job.swept.items()
    )
    safe = re.sub(r"[^\w.,=+-]+", "_", name)
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return name if safe == name and len(name) <= 100 else f"{safe[:80]}-{digest}"


def run_job(job: Job, folder: Path) -> list[dict[str, Any]]:
    """Train, or pick up what the folder holds. A finished run is not trained again."""
    status = "finished"
    try:
        run = train(
            job.build,
            job.task,
            job.plan,
            task_name=name_of(job.task, TASKS),
            measure=_scorer(job, job.task, ""),
            folder=folder,
        )
    except DivergedError as error:
        if not job.swept:
            raise
        notify(Skipped("one run", str(error)))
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
