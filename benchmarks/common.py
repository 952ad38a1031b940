"""Timing, intervals, Markdown tables, and the baselines for embeddings."""

import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from threadpoolctl import threadpool_limits

OURS, LOGISTIC = "nearshot", "logistic regression"


def embedding_baselines() -> dict[str, Any]:
    return {
        LOGISTIC: LogisticRegression(C=100, max_iter=1000),
        "nearest centroid": NearestCentroid(),
        "1-NN": KNeighborsClassifier(1),
    }


def timed(function: Callable[..., Any], *arguments: Any, **named: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments, **named), time.perf_counter() - start


@contextmanager
def on_one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    with threadpool_limits(1):
        torch.set_num_threads(1)
        yield
    torch.set_num_threads(before)


def on_each_core(function: Callable[..., list[Any]], jobs: Iterable[Any]) -> pd.DataFrame:
    """The records of all the jobs, each of which has one thread."""
    each = Parallel(-1)(delayed(_alone)(function, job) for job in jobs)
    return pd.DataFrame([record for records in each for record in records])


def _alone(function: Callable[..., list[Any]], job: Any) -> list[Any]:
    with on_one_thread(), warnings.catch_warnings(action="ignore"):
        return function(job)


def mean_with_interval(values: pd.Series, style: str) -> str:
    """The mean over sets, ± two standard errors from the draws within each set."""
    by_set = values.groupby(level="set")
    error = 2 * np.sqrt((by_set.sem() ** 2).sum()) / by_set.ngroups
    return f"{by_set.mean().mean():{style}} ± {error:{style.lstrip('+')}}"


def by_set(scores: pd.DataFrame, style: str) -> str:
    """A row for each method. `scores` has a column for each, and a row for each set and draw."""
    means = scores.groupby(level="set", sort=False).mean()
    rows = [
        [
            method,
            *(f"{value:{style}}" for value in means[method]),
            mean_with_interval(scores[method], style),
        ]
        for method in scores
    ]
    return markdown(["", *means.index, "mean"], rows)


def markdown(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> str:
    names = list(header)
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def wide(records: pd.DataFrame, value: str) -> pd.DataFrame:
    return records.pivot_table(value, ["set", "draw"], "method", sort=False)


def side_by_side(contenders: dict[str, Callable[[], Any]], rounds: int = 5) -> dict[str, float]:
    """Median seconds, taking turns so that each meets the same machine, after one warm-up."""
    times = [{name: timed(run)[1] for name, run in contenders.items()} for _ in range(rounds + 1)]
    return pd.DataFrame(times[1:]).median().to_dict()


def clusters(n: int, dim: int, *, unit: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Twenty normal classes that overlap, where a linear model is the best that there can be."""
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(20, dim)) * 3 / dim**0.5, rng.integers(20, size=n)
    x = rng.standard_normal((n, dim), np.float32)
    x += centres.astype(np.float32)[labels]
    return x / np.linalg.norm(x, axis=1, keepdims=True) if unit else x, labels


# A child's peak starts from its parent's size, so a small process stands in between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print("", time.perf_counter() - start, peak, sep=chr(0))
"""


class Finished(NamedTuple):
    output: str
    seconds: float
    peak_gib: float


def run_python(*arguments: Any) -> Finished:
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    output, seconds, peak = printed.rsplit("\0", 2)
    unit = 2**30 if sys.platform == "darwin" else 2**20
    return Finished(output, float(seconds), int(peak) / unit)
