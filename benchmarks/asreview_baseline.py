"""ASReview's default model, in an environment of its own: jobs in and results out, as JSON."""

import contextlib
import json
import sys

import pandas as pd
from asreview import ActiveLearningCycle, Simulate
from asreview.models import get_ai_config


class FoundEnough:
    """A stopper for ASReview, which ends its simulation at a number of relevant rows."""

    def __init__(self, n_wanted: int) -> None:
        self.n_wanted = n_wanted

    def stop(self, results: pd.DataFrame, _labels: object) -> bool:
        return results["label"].sum() >= self.n_wanted


def run(columns: dict[str, list[str]], labels: list[int], start: list[int], n_wanted: int) -> int:
    """Return how many rows are read, with those of `start`, until `n_wanted` relevant ones are."""
    cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
    simulation = Simulate(
        pd.DataFrame(columns),
        pd.Series(labels),
        [cycle],
        stopper=FoundEnough(n_wanted),
        print_progress=False,
    )
    simulation.label(start)
    simulation.review()
    return len(simulation._results)


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        results = [run(**job) for job in json.load(sys.stdin)]
    print(json.dumps(results))
