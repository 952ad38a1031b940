"""Time and memory on large data. Each case runs in a fresh process, to measure its peak."""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from benchmarks.common import LOGISTIC, OURS, clusters, markdown, run_python, timed
from nearshot import InContextClassifier


def many_examples(data: Path) -> str:
    rows = []
    for kind in ("unit vectors", "columns"):
        for n in (10_000, 100_000):
            output, _, peak = run_python("-m", "benchmarks.scale", kind, n)
            fit, answer, accuracy, baseline_fit, baseline_accuracy = json.loads(output)
            rows.append(
                [
                    f"{n:,} × 384, {kind}",
                    f"{fit:.1f} s",
                    f"{answer:.2f} s",
                    f"{peak:.1f} GiB",
                    f"{accuracy:.1f}",
                    f"{baseline_accuracy:.1f}, in {baseline_fit:.1f} s",
                ]
            )
    return markdown(["", "Fit", "10,000 queries", "Peak", f"Accuracy, {OURS}", LOGISTIC], rows)


def _fit_both(kind: str, n: int) -> list[float]:
    x, y = clusters(n + 10_000, 384, unit=kind != "columns")
    ours, fit = timed(InContextClassifier().fit, x[:n], y[:n])
    accuracy, answer = timed(ours.score, x[n:], y[n:])
    baseline, baseline_fit = timed(LogisticRegression(max_iter=1000).fit, x[:n], y[:n])
    return [fit, answer, 100 * accuracy, baseline_fit, 100 * baseline.score(x[n:], y[n:])]


def many_queries(data: Path) -> str:
    """The whole command, on 1,000 examples of 20 numbers."""
    x, y = clusters(1_001_000, 20, unit=False)
    frame, rows = pl.DataFrame(np.round(x, 4)), []
    with tempfile.TemporaryDirectory() as folder:
        examples, queries, out = (Path(folder, f"{name}.csv") for name in "abc")
        frame[:1000].with_columns(y=y[:1000]).write_csv(examples)
        options = ["--target", "y", "--task", "classification", "-o", out, "--quiet"]
        for n in (100_000, 1_000_000):
            frame[1000 : 1000 + n].write_csv(queries)
            _, seconds, peak = run_python("-m", "nearshot", "predict", examples, queries, *options)
            assert pl.scan_csv(out).select(pl.len()).collect().item() == n
            rows.append([f"{n:,}", f"{seconds:.1f} s", f"{peak:.2f} GiB"])
    return markdown(["Queries", "Time", "Peak"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(_fit_both(sys.argv[1], int(sys.argv[2]))))
