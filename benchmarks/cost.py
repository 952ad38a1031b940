"""How time and memory grow with each dimension of a job. Each command runs in a fresh process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.common import markdown, run_python

# Imports are left out of the time, or they would hide its growth.
_TIMED_COMMAND = """
import sys, time
from nearshot.cli import app
app.prepare_process()
import nearshot.workflows.predict, nearshot.workflows.evaluate, nearshot.workflows.fit
if "evaluate" in sys.argv:
    import nearshot.reports.evaluation, sklearn.linear_model, sklearn.neighbors
start = time.perf_counter()
status = app.run(sys.argv[1:])
print("\\n", time.perf_counter() - start)
sys.exit(status)
"""
_WORDS = ["late", "parcel", "card", "refund", "login", "broken", "twice", "invoice", "order"]


@dataclass(frozen=True)
class Job:
    rows: int = 500
    columns: int = 10
    classes: int = 4
    category_columns: int = 0
    """Of 256 categories each."""
    groups: int = 0
    words: int = 0
    queries: int = 1000

    def frame(self, n: int, seed: int) -> pl.DataFrame:
        rng, y = np.random.default_rng(seed), np.arange(n) % self.classes
        centres = np.random.default_rng(0).normal(size=(self.classes, self.columns))
        x = centres[y] * 1.5 / self.columns**0.5 + rng.normal(size=(n, self.columns))
        cells: dict[str, Any] = {f"v{i}": column for i, column in enumerate(x.round(4).T)}
        levels = np.array([f"{a}{b}" for a in "abcdefghijklmnop" for b in "abcdefghijklmnop"])
        for column in range(self.category_columns):
            cells[f"c{column}"] = levels[(y + rng.integers(128, size=n) * 2) % 256]
        if self.groups:
            cells["group"] = np.arange(n) * self.groups // n
        if self.words:
            cells["text"] = [" ".join(rng.choice(_WORDS, self.words)) for _ in y]
        return pl.DataFrame(cells | {"label": [f"k{one}" for one in y]})


GROWTH = {
    "Rows: 500 → 5,000": (Job(), {"rows": 5000}),
    "Columns, of 200 rows: 500 → 5,000": (Job(200, 500, queries=500), {"columns": 5000}),
    "Classes of 2: 200 → 2,000": (Job(400, classes=200), {"rows": 4000, "classes": 2000}),
    "Columns of 256 categories, 1,000 rows: 4 → 40": (
        Job(1000, category_columns=4),
        {"category_columns": 40},
    ),
    "Groups of 12: 10 → 100": (Job(120, 5, 2, groups=10), {"rows": 1200, "groups": 100}),
    "Words in each of 200 texts: 20 → 200": (Job(200, 1, words=20, queries=200), {"words": 200}),
    "Queries: 20,000 → 200,000": (Job(queries=20_000), {"queries": 200_000}),
}


class Cost(NamedTuple):
    seconds: float
    peak_gib: float
    with_imports: float


class Commands:
    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self.folder = job, folder
        self.examples, self.queries, self.model = (
            folder / n for n in ("a.csv", "b.csv", "m.nearshot")
        )
        job.frame(job.rows, 1).write_csv(self.examples)
        job.frame(job.queries, 2).write_csv(self.queries)
        self.options = ["--target", "label", *["--group", "group"] * bool(job.groups)]
        for column in range(job.category_columns):
            self.options += ["--column", f"c{column}=category"]

    def fit(self, *more: Any) -> Cost:
        return _cost("fit", self.examples, *self.options, "-o", self.model, *more)

    def predict(self, *more: Any) -> Cost:
        """From the saved model. Groups have none, so they are fitted too."""
        source = (
            [self.examples, self.queries, *self.options]
            if self.job.groups
            else [self.model, self.queries]
        )
        return _cost("predict", *source, "-o", self.folder / "out.csv", *more)

    def report(self, *, on_queries: bool = False) -> Cost:
        more = ["--report", self.folder / "page.html", *["--test", self.queries] * on_queries]
        return _cost("evaluate", self.examples, *self.options, *more)

    def accuracy(self) -> float:
        self.predict()
        answered = pl.read_csv(self.folder / "out.csv")
        return 100 * (answered["label"] == answered["prediction"]).sum() / len(answered)


@contextmanager
def commands(job: Job) -> Iterator[Commands]:
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, NEARSHOT_CACHE="off"):
        yield Commands(job, Path(folder))


def _cost(*arguments: Any) -> Cost:
    output, whole, peak = run_python("-c", _TIMED_COMMAND, *arguments, "--quiet")
    return Cost(float(output.split()[-1]), peak, whole)


def growth(data: Path) -> str:
    rows = []
    for name, (job, larger) in GROWTH.items():
        both = (_four_costs(one, "queries" in larger) for one in (job, replace(job, **larger)))
        rows.append([name, *map(_growth_cell, *both)])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    return markdown(["", "`fit`", "`predict`", "`--explain 3`", "`evaluate --report`"], rows)


def _four_costs(job: Job, on_queries: bool) -> list[Cost | None]:
    with commands(job) as run:
        fitted = None if job.groups else run.fit()
        return [
            fitted,
            run.predict(),
            run.predict("--explain", 3),
            run.report(on_queries=on_queries),
        ]


def _growth_cell(small: Cost | None, large: Cost | None) -> str:
    if not (small and large):
        return ""
    times = f"{small.seconds:.2f} → {large.seconds:.1f} s (×{large.seconds / small.seconds:.1f})"
    return f"{times}, {small.peak_gib:.1f} → {large.peak_gib:.1f} GiB"


def hard_shapes(data: Path) -> str:
    rows = []
    for name, cost, remark in _hard_shapes():
        rows.append([name, f"{cost.seconds:.1f} s", f"{cost.peak_gib:.2f} GiB", remark])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    return markdown(["", "Time", "Peak", ""], rows)


def _hard_shapes() -> Iterator[tuple[str, Cost, str]]:
    for rows in (4900, 5100):
        with commands(Job(rows, 100, queries=20_000)) as run:
            yield (
                f"`fit`, {rows:,} rows of 100 columns",
                run.fit(),
                f"Accuracy {run.accuracy():.1f}",
            )
    with commands(Job(12_000, 5, 2, groups=1000)) as run:
        yield "`predict`, 1,000 groups of 12 rows", run.predict(), ""
    with commands(Job(5000, classes=1000, queries=250_000)) as run:
        run.fit("--learner", "nearest")
        yield "`nearest`, 1,000 classes, 250,000 queries", run.predict(), ""
    with commands(Job(20_000, 20)) as run:
        yield "`fit`, 20,000 rows of 20 columns", run.fit(), ""
        for queries in (512, 2048):
            run.job.frame(queries, 2).write_csv(run.queries)
            plain, explained = run.predict(), run.predict("--explain", 3)
            remark = (
                f"{plain.seconds:.1f} s without it; "
                f"with imports, {explained.with_imports:.1f} against {plain.with_imports:.1f} s"
            )
            yield f"`--explain 3` on that model, {queries:,} queries", explained, remark


_FITS = """
import sys, time, warnings
from benchmarks.common import clusters
from nearshot import InContextClassifier
x, y = clusters(int(sys.argv[1]), 20, unit=False)
print(flush=True), input()
start = time.perf_counter()
for _ in range(3):
    InContextClassifier().fit(x, y)
print(time.perf_counter() - start)
"""


def shared_cores(data: Path) -> str:
    """Three fits in a row in each of one or two Python programs, which start together."""
    rows = []
    for n in (200, 1000, 4000):
        alone, together = (max(_fit_at_once(n, programs)) / 3 for programs in (1, 2))
        rows.append([f"{n:,}", f"{alone:.2f} s", f"{together:.2f} s (×{together / alone:.1f})"])
    return markdown(["Rows of 20 columns", "One fit", "Two at once"], rows)


def _fit_at_once(rows: int, programs: int) -> list[float]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    started = [
        subprocess.Popen([sys.executable, "-c", _FITS, str(rows)], **pipes) for _ in range(programs)
    ]
    for program in started:
        program.stdout.readline()
    for program in started:
        print(file=program.stdin, flush=True)
    return [float(program.communicate()[0]) for program in started]
