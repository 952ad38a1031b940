"""Examples that are repeated, exactly or with a little noise."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import markdown, on_one_thread
from benchmarks.tables import splits

TIMES, NOISES = (2, 4, 8, 12), (0, 0.01, 0.05)


def repeated(rows: pd.DataFrame, times: int, noise: float, seed: int) -> pd.DataFrame:
    """Each numeric column but the target gets normal noise, of this share of its spread."""
    copies, rng = pd.concat([rows] * times, ignore_index=True), np.random.default_rng(seed)
    for name in rows.drop(columns="target").select_dtypes("number") if noise else ():
        copies[name] = copies[name] + rng.normal(0, noise * rows[name].std(), len(copies))
    return copies


@on_one_thread()
def coverage(data: Path) -> str:
    """Of 90% intervals from 50 examples, on the regression tables."""
    records = []
    for split in splits(data, 50, range(2)):
        for times, noise in [(1, 0), *product(TIMES, NOISES)] * (not split.classifies):
            train = repeated(split.train, times, noise, split.seed)
            records.append(split._replace(train=train).ours() | {"times": times, "noise": noise})
    by_table = pd.DataFrame(records).groupby(["times", "noise", "set"]).coverage.mean()
    found = by_table.groupby(level=["times", "noise"]).agg(["mean", "min"])

    def cell(times: int, noise: float) -> str:
        return "{:.3f} ({:.3f})".format(*found.loc[times, noise])

    rows = [[times, *(cell(times, noise) for noise in NOISES)] for times in TIMES]
    header = ["Times", *(f"{noise:.0%} noise" if noise else "Exactly" for noise in NOISES)]
    return f"The mean (and the worst table). With no copies: {cell(1, 0)}.\n\n" + markdown(
        header, rows
    )
