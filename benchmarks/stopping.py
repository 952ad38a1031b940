"""How often the recall that a search states is true, also where the model is useless or misled."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import markdown, on_each_core
from benchmarks.finding import RECALL, choose_start, search
from nearshot.labelling.proof.recall_test import Draws, RecallTest, count_allowed_misses

_SIMULATED = ((300, 15), (400, 79), (2000, 39), (2000, 199), (20_000, 19))
"""Numbers of rows, and of relevant ones. Just under a multiple of 20 is the hardest case."""
_N_SIMULATIONS = 1000
_PUBLISHED_LEVEL = 0.1
_N_SEARCHES = {"noise": 200, "banking77": 30, "clinc150": 30}
_N_NOISE_ROWS = 300
_N_TEXT_ROWS = 1200
_TOPICS_IN_CLASS = 4


def _simulate(job: tuple[int, int]) -> list[dict[str, Any]]:
    """Read rows in a random order, and record whether each rule ever says what is false.

    The evidence only grows between finds, so it is enough to test just before each find.
    """
    n_rows, n_relevant = job
    rng = np.random.default_rng(job)
    records = []
    for _ in range(_N_SIMULATIONS):
        hits = rng.permutation(n_rows) < n_relevant
        finds = np.flatnonzero(hits)
        n_unread = np.arange(n_rows, 0, -1)
        record = {"rows": n_rows, "relevant": n_relevant, "published": 0, "stop": 0, "any": 0}
        for n_found, n_read in enumerate(finds.tolist()):
            test = RecallTest.from_draws(Draws(n_unread[:n_read], hits[:n_read]), n_rows - n_read)
            allowed = count_allowed_misses(n_found, RECALL)
            n_missed = n_relevant - n_found
            if n_missed > allowed:
                record["published"] |= test.p_value(allowed + 1) < _PUBLISHED_LEVEL
                record["stop"] |= test.proves_at_most(allowed)
            record["any"] |= record["stop"] or test.rules_out(n_missed, n_found)
        records.append(record)
    return records


def _run_search(job: tuple[Path, str, int]) -> list[dict[str, Any]]:
    data, case, seed = job
    rng = np.random.default_rng(seed)
    if case == "noise":
        X: Any = rng.normal(size=(_N_NOISE_ROWS, 32))
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        is_relevant = rng.permutation(_N_NOISE_ROWS) < 39
    else:
        rows = pd.read_csv(data / "text" / case / "train.csv")[:_N_TEXT_ROWS]
        X = rows.text
        is_relevant = rows.label.isin(rng.choice(rows.label.unique(), _TOPICS_IN_CLASS)).to_numpy()
    batch_size = 1 if case == "noise" else 20
    hits = search(X, is_relevant, choose_start(is_relevant, 0), batch_size, seed)
    recall = hits.sum() / is_relevant.sum()
    return [{"case": case, "holds": recall >= RECALL, "read": len(hits) / len(is_relevant)}]


def coverage(data: Path) -> str:
    """Simulate the rule on random orders, and run whole searches that are hard for the model."""
    simulated = on_each_core(_simulate, _SIMULATED).groupby(["rows", "relevant"]).mean()
    simulated_rows = [
        [f"{n_rows:,}", n_relevant, *(f"{1 - failed:.1%}" for failed in failures)]
        for (n_rows, n_relevant), failures in simulated.iterrows()
    ]
    names = {
        "noise": "Random vectors, which say nothing",
        "banking77": "Four topics of banking77, from a row of one",
        "clinc150": "Four topics of clinc150, from a row of one",
    }
    jobs = [(data, case, seed) for case, n_runs in _N_SEARCHES.items() for seed in range(n_runs)]
    searches = on_each_core(_run_search, jobs).groupby("case", sort=False)
    search_rows = [
        [names[str(case)], f"{runs.holds.sum()} of {len(runs)}", f"{runs.read.mean():.0%}"]
        for case, runs in searches
    ]
    header = ["Rows", "Relevant", "As published", "Our stop", "Our stop, and every earlier bound"]
    return "\n\n".join(
        [
            "How often the stated recall holds, with rows in a random order:",
            markdown(header, simulated_rows),
            "Whole searches:",
            markdown(["", "The recall holds", "Rows read"], search_rows),
        ]
    )
