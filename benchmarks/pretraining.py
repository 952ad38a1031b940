"""What pretraining gains on groups and classes that it never saw."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from benchmarks import images
from benchmarks.common import LOGISTIC, embedding_baselines, markdown, timed
from benchmarks.tables import column_encoder
from nearshot import InContextClassifier, InContextRegressor, pretrain

_PENALTIES = np.logspace(-2, 3, 11)


def across_groups(data: Path) -> str:
    """Squared error over the target's variance, on three splits.

    landmine's 0 and 1 count as numbers.
    """
    rows = []
    for name in ("london_schools", "parkinsons", "landmine"):
        table = pd.read_csv(data / "grouped" / f"{name}.csv")
        table = table[table.groupby("group").target.transform("size") >= 30]
        found = pd.DataFrame([_one_split(table, seed) for seed in range(3)])
        rows.append(
            [
                name,
                *(f"{found[column].mean():.3f}" for column in found.columns[:-1]),
                f"{found.seconds.max():.0f}",
            ]
        )
    return markdown(["", *found.columns[:-1], "Seconds to pretrain"], rows)


def _one_split(table: pd.DataFrame, seed: int) -> dict[str, float]:
    groups = np.random.default_rng(seed).permutation(np.unique(table.group))
    is_old = table.group.isin(groups[: round(0.7 * len(groups))])
    old, features = table[is_old], [name for name in table if name not in ("group", "target")]
    learner, seconds = timed(pretrain, old[features], old.target, old.group, "regression")
    encoder = column_encoder().fit(old[features])
    pooled = RidgeCV(_PENALTIES).fit(encoder.transform(old[features]), old.target)
    # The offset is shrunk as a random intercept would be, by the variances among the old groups.
    by_group = (old.target - pooled.predict(encoder.transform(old[features]))).groupby(old.group)
    shrink = by_group.mean().var() / (by_group.mean().var() + by_group.var().mean() / 10)

    errors, covered = [], []
    for _, group in table[~is_old].groupby("group"):
        x, y, queries, truth = (
            group[features][:10],
            group.target[:10],
            group[features][10:],
            group.target[10:],
        )
        known, asked = encoder.transform(x), encoder.transform(queries)
        model = InContextRegressor(learner).fit(x, y)
        predictions = {
            "pretrained": model.predict(queries),
            "default": InContextRegressor().fit(x, y).predict(queries),
            "ridge on the group": RidgeCV(_PENALTIES).fit(known, y).predict(asked),
            "pooled ridge + offset": pooled.predict(asked)
            + shrink * (y - pooled.predict(known)).mean(),
        }
        errors.append(pd.DataFrame(predictions).sub(truth.to_numpy(), axis=0) ** 2)
        covered += truth.between(*model.predict_interval(queries).T).tolist()
    means = (pd.concat(errors).mean() / table.target.var()).to_dict()
    return means | {"90% coverage": np.mean(covered), "seconds": seconds}


def across_classes(data: Path) -> str:
    """5-way accuracy on new classes, with encoding aside."""
    rows = []
    for name in images.SETS:
        x, labels, is_old = images.embedded(data, name)
        learner, seconds = timed(pretrain, x[is_old], labels[is_old])
        models = [
            InContextClassifier(learner),
            InContextClassifier(),
            embedding_baselines()[LOGISTIC],
        ]
        for shots in (1, 5):
            scores = 100 * np.array(
                [
                    [model.fit(x, y).score(*asked) for model in models]
                    for x, y, *asked in images.episodes(data, name, shots)
                ]
            )
            gain = scores[:, 0] - scores[:, 1]
            interval = f"{gain.mean():+.1f} ± {2 * gain.std() / len(gain) ** 0.5:.1f}"
            rows.append(
                [
                    name,
                    shots,
                    *(f"{mean:.1f}" for mean in scores.mean(axis=0)),
                    interval,
                    f"{seconds:.0f}",
                ]
            )
    return markdown(
        ["", "Shots", "pretrained", "default", LOGISTIC, "Gain", "Seconds to pretrain"], rows
    )
