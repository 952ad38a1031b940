"""Intervals for the shares within segments, and for the change between two waves."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.common import markdown, on_each_core
from benchmarks.text import read
from nearshot.cli.app import run

SETS = ("snips", "ag_news", "trec", "sst2", "emotion")
N_ROWS, N_LABELS, N_DRAWS = 2000, 200, 40
_Z = norm.ppf(0.95)


def _make_survey(data: Path, name: str) -> pd.DataFrame:
    """Return rows in four wards and two waves, whose mixes of classes and of mistakes differ."""
    rows = read(data / "text" / name / "train.csv")[:N_ROWS]
    rng = np.random.default_rng(0)
    classes, codes = np.unique(rows.label, return_inverse=True)
    leanings = rng.dirichlet([12, 9, 6, 3], len(classes))
    rows["ward"] = [rng.choice(list("ABCD"), p=leanings[code]) for code in codes]
    rows["wave"] = 1 + (rng.random(len(rows)) < rng.uniform(0.35, 0.65, len(classes))[codes])
    # Ward B's texts are cut short, and in ward C a third of one class's rows mean another.
    is_cut = rows.ward == "B"
    rows.loc[is_cut, "text"] = [
        " ".join(text.split()[: len(text.split()) // 2 + 1]) for text in rows.text[is_cut]
    ]
    commonest, second = rows.label.value_counts().index[:2]
    is_moved = (rows.ward == "C") & (rows.label == commonest) & (rng.random(len(rows)) < 1 / 3)
    rows.loc[is_moved, "label"] = second
    return rows


def _bound_by_labels_alone(hits: pd.Series, n_rows: int) -> tuple[float, float]:
    """Return Wilson's interval for a segment's share, with its labelled rows counted exactly."""
    n, share = len(hits), hits.mean()
    z_squared = _Z**2 * (n_rows - n) / (n_rows - 1)
    centre = (n * share + z_squared / 2) / (n + z_squared)
    margin = np.sqrt(z_squared * (n * share * (1 - share) + z_squared / 4)) / (n + z_squared)
    return centre - margin, centre + margin


def _judge_draw(rows: pd.DataFrame, draw: int) -> Iterator[dict[str, Any]]:
    is_labelled = rows.index.isin(np.random.default_rng(draw).permutation(len(rows))[:N_LABELS])
    with tempfile.TemporaryDirectory() as folder:
        sheet, output, table = (Path(folder, f"{name}.csv") for name in ("in", "out", "shares"))
        rows.assign(label=rows.label.where(is_labelled, "")).to_csv(sheet, index=False)
        options = [
            "--target",
            "label",
            "--by",
            "ward",
            "--by",
            "wave",
            "--probabilities",
            "--quiet",
        ]
        assert not run(["predict", str(sheet), *options, "--shares", str(table), "-o", str(output)])
        shares, predicted = pd.read_csv(table, dtype={"label": str}), pd.read_csv(output)
    whole = shares[shares.ward.isna() & shares.wave.isna()].set_index("label")
    is_refused = not whole.random_labels.any()
    yield {"refused": is_refused}
    if is_refused:
        return

    for row in shares.dropna(subset="ward").itertuples():
        is_in, has_class = rows.ward == row.ward, rows.label == row.label
        truth = has_class[is_in].mean()
        low, high = _bound_by_labels_alone(has_class[is_in & is_labelled], is_in.sum())
        # The obvious way is to give each ward the whole sample's correction and margin.
        counted = predicted[f"p:{row.label}"].fillna(has_class.astype(float))
        overall = whole.loc[row.label]
        pooled = counted[is_in].mean() + overall.share - counted.mean()
        yield {
            "covered": row.lower <= truth <= row.upper,
            f"covered in {row.ward}": row.lower <= truth <= row.upper,
            "width": row.upper - row.lower,
            "covered alone": low <= truth <= high,
            "width alone": high - low,
            "covered pooled": abs(pooled - truth) <= (overall.upper - overall.lower) / 2,
        }
    for row in shares.dropna(subset="change").itertuples():
        by_wave = (rows.label == row.label).groupby(rows.wave).mean()
        yield {"change covered": row.change_lower <= by_wave[2] - by_wave[1] <= row.change_upper}


def _run_set(job: tuple[Path, str]) -> list[dict[str, Any]]:
    rows = _make_survey(*job)
    return [
        {"set": job[1], **found} for draw in range(N_DRAWS) for found in _judge_draw(rows, draw)
    ]


def coverage(data: Path) -> str:
    records = on_each_core(_run_set, [(data, name) for name in SETS]).set_index("set").astype(float)
    means = records.groupby("set", sort=False).mean()
    means["narrower"] = 1 - means.width / means["width alone"]
    means.loc["mean"] = means.mean()
    lines = {
        "Our intervals that hold a ward's share": "covered",
        "The same, in ward B, with cut texts": "covered in B",
        "The same, in ward C, with moved labels": "covered in C",
        "From each ward's labels alone": "covered alone",
        "With the whole's correction and margin": "covered pooled",
        "Our mean width": "width",
        "Mean width from the labels alone": "width alone",
        "Ours are narrower by": "narrower",
        "Our intervals that hold the change": "change covered",
        "Draws refused as unfair": "refused",
    }
    rows = [[title, *(f"{value:.1%}" for value in means[key])] for title, key in lines.items()]
    return markdown(["", *means.index], rows)
