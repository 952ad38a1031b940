"""Tables. For each seed: reshuffle, take n examples (at most two thirds), and ask the next 600."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn import ensemble, linear_model
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common import OURS, markdown, mean_with_interval, on_one_thread, timed, wide
from nearshot import InContextClassifier, InContextRegressor
from nearshot.core.scores import calibration_error

FOREST = "random forest"


class Split(NamedTuple):
    set: str
    seed: int
    classifies: bool
    train: pd.DataFrame
    test: pd.DataFrame

    def record(self, method: str, model: Any, encoder: Any = None) -> dict[str, Any]:
        x, queries = (part.drop(columns="target") for part in (self.train, self.test))
        if encoder is not None:
            x, queries = encoder.fit_transform(x), encoder.transform(queries)
        _, seconds = timed(model.fit, x, self.train.target.to_numpy())
        found = {
            "set": self.set,
            "draw": self.seed,
            "method": method,
            "seconds": seconds,
            "classifies": self.classifies,
        }
        truth = self.test.target.to_numpy()
        if self.classifies:
            chances, is_class = model.predict_proba(queries), truth[:, None] == model.classes_
            areas = [
                roc_auc_score(hit, p)
                for hit, p in zip(is_class.T, chances.T, strict=True)
                if np.ptp(1 * hit)
            ]
            right = model.classes_[chances.argmax(axis=1)] == truth
            return found | {
                "score": np.mean(areas),
                "ece": calibration_error(chances.max(axis=1), right),
            }
        if isinstance(model, InContextRegressor):
            lower, upper = model.predict_interval(queries, 0.9).T
            found["coverage"] = np.mean((lower <= truth) & (truth <= upper))
        return found | {"score": r2_score(truth, model.predict(queries))}

    def ours(self) -> dict[str, Any]:
        kind = InContextClassifier if self.classifies else InContextRegressor
        return self.record(OURS, kind())

    def forest(self) -> Any:
        kind = "Classifier" if self.classifies else "Regressor"
        return getattr(ensemble, f"RandomForest{kind}")(300, random_state=0)

    def baselines(self) -> list[dict[str, Any]]:
        kind = "Classifier" if self.classifies else "Regressor"
        linear = (
            linear_model.LogisticRegression(max_iter=1000)
            if self.classifies
            else linear_model.RidgeCV(np.logspace(-3, 3, 13))
        )
        baselines = {
            FOREST: self.forest(),
            "gradient boosting": getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0),
            "linear": linear,
            "xRFM": Xrfm(self.classifies),
        }
        return [
            self.record(name, baseline, column_encoder()) for name, baseline in baselines.items()
        ]


class Xrfm:
    """xRFM with its defaults. It needs validation rows, so a fifth of the examples become them."""

    def __init__(self, classifies: bool) -> None:
        self.classifies = classifies

    def fit(self, x: np.ndarray, y: np.ndarray) -> None:
        from xrfm import xRFM

        if self.classifies:
            self.classes_, codes = np.unique(y, return_inverse=True)
            target = torch.tensor(codes)
        else:
            self.mean, self.size = y.mean(), y.std()
            target = torch.tensor((y - self.mean) / self.size).float()[:, None]
        rows, held = torch.tensor(x).float(), torch.arange(len(x)) % 5 == 0
        self.model = xRFM(
            device="cpu",
            tuning_metric="brier" if self.classifies else "mse",
            verbose=False,
            random_state=0,
        )
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            self.model.fit(rows[~held], target[~held], rows[held], target[held])

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.model.predict_proba(torch.tensor(x).float()))

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (
            np.asarray(self.model.predict(torch.tensor(x).float())).ravel() * self.size + self.mean
        )


def column_encoder() -> ColumnTransformer:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer(
        [("numbers", numbers, make_column_selector(dtype_include="number"))], remainder=levels
    )


def draws(
    name: str, table: pd.DataFrame, n: int, classifies: bool, seeds: range = range(3)
) -> Iterator[Split]:
    size = min(n, 2 * len(table) // 3)
    for seed in seeds:
        rows = table.iloc[np.random.default_rng(seed).permutation(len(table))]
        if rows.target[:size].nunique() > 1:  # Fifty rows can miss a rare class altogether.
            yield Split(name, seed, classifies, rows[:size], rows[size : size + 600])


def splits(data: Path, n: int, seeds: range = range(3)) -> Iterator[Split]:
    for name, task, _ in pd.read_csv(data / "tables" / "index.csv").itertuples(index=False):
        table = pd.read_csv(data / "tables" / f"{name}.csv")
        yield from draws(name, table, n, task == "classification", seeds)


@on_one_thread()
def accuracy(data: Path) -> str:
    summary, sections = [], []
    for n in (50, 200, 1000):
        found = pd.DataFrame(
            [record for split in splits(data, n) for record in (split.ours(), *split.baselines())]
        )
        means = wide(found, "score").groupby(level="set", sort=False).mean()
        ranks = means.rank(axis=1, ascending=False).mean()
        areas, fits = (wide(found[found.classifies == task], "score") for task in (True, False))
        for method, rows in found.groupby("method", sort=False):
            scores = [mean_with_interval(part[method], ".3f") for part in (areas, fits)]
            coverage = f"{rows.coverage.mean():.3f}" if method == OURS else ""
            summary.append(
                [
                    n,
                    method,
                    *scores,
                    f"{ranks[method]:.2f}",
                    f"{rows.ece.mean():.3f}",
                    coverage,
                    f"{rows.seconds.mean():.2f}",
                ]
            )
        leads = [mean_with_interval(part[OURS] - part[FOREST], "+.4f") for part in (areas, fits)]
        slowest = found.seconds[found.method == OURS].max()
        each = markdown(
            ["", *means], [[name, *(f"{v:.3f}" for v in row)] for name, row in means.iterrows()]
        )
        sections.append(
            f"{n:,} rows. Over the forest: AUC {leads[0]}, R² {leads[1]}. Slowest fit: "
            f"{slowest:.1f} s.\n\n{each}"
        )
    header = [
        "Rows",
        "",
        "AUC",
        "R²",
        "Mean rank",
        "Calibration error",
        "90% coverage",
        "Seconds to fit",
    ]
    return "\n\n".join([markdown(header, summary), *sections])
