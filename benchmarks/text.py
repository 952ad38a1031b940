"""Few-shot text. Draw j at k shots is rows jk to jk + k − 1 of each class."""

import json
import os
import subprocess
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.common import (
    LOGISTIC,
    OURS,
    by_set,
    embedding_baselines,
    markdown,
    mean_with_interval,
    on_one_thread,
    timed,
    wide,
)
from nearshot import InContextClassifier
from nearshot.core.scores import calibration_error
from nearshot.encoders.catalogue import find_encoder
from nearshot.model.recipes.default import Default

SETS = ("ag_news", "banking77", "clinc150", "snips", "sst2", "trec")
SETFIT_PYTHON = Path(".venv-setfit/bin/python")


class Draw(NamedTuple):
    set: str
    number: int
    train: pd.DataFrame
    test: pd.DataFrame

    def record(
        self, method: str, model: Any, queries: Any, seconds: float = np.nan
    ) -> dict[str, Any]:
        found = {"set": self.set, "draw": self.number, "method": method, "seconds": seconds}
        if not isinstance(model, InContextClassifier) and method != LOGISTIC:
            return found | {"accuracy": 100 * model.score(queries, self.test.label)}
        chances = model.predict_proba(queries)
        right = model.classes_[chances.argmax(axis=1)] == self.test.label.to_numpy()
        return found | {
            "accuracy": 100 * right.mean(),
            "ece": calibration_error(chances.max(axis=1), right),
        }

    def ours(self, method: str = OURS, *, adapt: bool = False, **settings: Any) -> dict[str, Any]:
        pool = self.test.text if adapt else None
        model, seconds = timed(
            InContextClassifier(**settings).fit, self.train.text, self.train.label, pool
        )
        return self.record(method, model, self.test.text, seconds)

    def baselines(self, *only: str) -> list[dict[str, Any]]:
        x, queries = embed(self.train.text), embed(self.test.text)
        fits = {
            name: timed(baseline.fit, x, self.train.label)
            for name, baseline in embedding_baselines().items()
            if name in only or not only
        }
        return [
            self.record(name, model, queries, seconds) for name, (model, seconds) in fits.items()
        ]

    def renamed(self, names: list[str]) -> "Draw":
        renaming = dict(zip(sorted(set(self.train.label)), names, strict=True))
        train, test = (
            part.assign(label=part.label.map(renaming)) for part in (self.train, self.test)
        )
        return self._replace(train=train, test=test)


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def embed(texts: pd.Series) -> np.ndarray:
    vectors = find_encoder("text").encode({text.strip(): text.strip() for text in texts})
    return np.stack([vectors[text.strip()][:384] for text in texts])


def draws(data: Path, shots: int, sets: tuple[str, ...] = SETS) -> Iterator[Draw]:
    for name in sets:
        train, test = (read(data / "text" / name / f"{part}.csv") for part in ("train", "test"))
        for number in range(3):
            yield Draw(
                name,
                number,
                train[train.groupby("label").cumcount() // shots == number],
                test[:1000],
            )


@on_one_thread()
def accuracy(data: Path) -> str:
    sections, summary = [], []
    for shots in (1, 5, 10):
        records = []
        for draw in draws(data, shots):
            baselines = (
                draw.baselines()
            )  # First, so that our time is with a warm embedding cache too.
            records += [draw.ours(), *baselines]
            records += [draw.ours("nearshot --adapt", adapt=True)] if shots < 10 else []
        found = pd.DataFrame(records)
        scores, errors, seconds = (wide(found, value) for value in ("accuracy", "ece", "seconds"))
        sections.append(f"{shots} shot{'s' * (shots > 1)}:\n\n{by_set(scores, '.1f')}")
        lead = scores[OURS] - scores[LOGISTIC]
        adapted = scores.get("nearshot --adapt")
        summary.append(
            {
                "Points over logistic regression": mean_with_interval(lead, "+.1f"),
                "The same, on the worst set": f"{lead.groupby(level='set').mean().min():+.1f}",
                "Further points from `--adapt`": ""
                if adapted is None
                else mean_with_interval(adapted - scores[OURS], "+.1f"),
                **{f"Calibration error, {name}": f"{errors[name].mean():.3f}" for name in errors},
                **{
                    f"Seconds to fit clinc150, {name}": f"{seconds[name]['clinc150'].mean():.2f}"
                    for name in (OURS, LOGISTIC)
                },
            }
        )
    rows = [[name, *(column.get(name, "") for column in summary)] for name in summary[0]]
    return "\n\n".join([markdown(["", "1 shot", "5 shots", "10 shots"], rows), *sections])


def ablation(data: Path) -> str:
    """At 5 shots, in points over logistic regression."""
    removals = {
        "without names in the prior mean": Default(name_share=0),
        "without the opening-words head": Default(opening_weights=[(0, 0)]),
        "without choosing its weight": Default(opening_weights=[(0.3, 0)]),
    }
    records = []
    for draw in draws(data, 5):
        records += [
            *draw.baselines(LOGISTIC),
            draw.ours(),
            draw.ours("without class names", class_names=False),
        ]
        records += [draw.ours(name, learner=recipe) for name, recipe in removals.items()]
        names = sorted(set(draw.train.label))
        shuffled = draw.renamed(np.roll(names, 1 + draw.number % (len(names) - 1)).tolist())
        codes = draw.renamed(["".join(code) for code in product("QXZJKV", repeat=3)][: len(names)])
        records += [codes.ours("meaningless names"), shuffled.ours("shuffled names")]
        blind = Default(name_trusts=[(1, 0)])
        records.append(shuffled.ours("shuffled names, trusted blindly", learner=blind))
    scores = wide(pd.DataFrame(records), "accuracy")
    return by_set(scores.sub(scores[LOGISTIC], axis=0).drop(columns=LOGISTIC), "+.1f")


def uncertainty(data: Path) -> str:
    rows, strangers = [], read(data / "text" / "clinc150" / "oos.csv").text
    for shots in (1, 10):
        found = []
        for draw in draws(data, shots, ("clinc150",)):
            model = InContextClassifier().fit(draw.train.text, draw.train.label)
            texts, in_scope = pd.concat([draw.test.text, strangers]), np.arange(2000) < 1000
            ours = model.familiarity(texts)
            nearest = (embed(texts) @ embed(draw.train.text).T).max(axis=1)
            flagged = [(ours[part] < 0.05).mean() for part in (in_scope, ~in_scope)]
            found.append(
                [roc_auc_score(in_scope, ours), roc_auc_score(in_scope, nearest), *flagged]
            )
        rows.append([shots, *(f"{value:.3f}" for value in np.mean(found, axis=0))])
    header = [
        "Shots",
        "AUROC, familiarity",
        "AUROC, nearest example",
        "In scope under 0.05",
        "Out of scope under 0.05",
    ]

    records = []
    for draw in draws(data, 10):
        # Every second class keeps a fifth of its rows: in the examples and the queries, or the
        # queries alone.
        train, test = (
            _thinned(part, sorted(set(draw.train.label))[::2]) for part in (draw.train, draw.test)
        )
        both, skewed = draw._replace(train=train, test=test), draw._replace(test=test)
        records += [both.ours(), *both.baselines(LOGISTIC)]
        records += (
            [skewed.ours("balanced examples"), skewed.ours("the same, `--adapt`", adapt=True)]
            if draw.number == 0
            else []
        )
    means = pd.DataFrame(records).groupby("method", sort=False)[["accuracy", "ece"]].mean()
    imbalanced = [[name, f"{row.accuracy:.1f}", f"{row.ece:.3f}"] for name, row in means.iterrows()]
    return (
        markdown(header, rows)
        + "\n\n"
        + markdown(["Imbalanced classes", "Accuracy", "Calibration error"], imbalanced)
    )


def _thinned(frame: pd.DataFrame, rare: list[str]) -> pd.DataFrame:
    return frame[~frame.label.isin(rare) | (frame.groupby("label").cumcount() % 5 == 0)]


def against_setfit(data: Path) -> str:
    """Both times include encoding the examples, and leave out loading the model."""
    chosen, records = list(draws(data, 5, ("snips", "trec", "sst2"))), []
    for draw in chosen:
        records += draw.baselines(LOGISTIC)
        with mock.patch.dict(os.environ, NEARSHOT_CACHE="off"):
            records.append(draw.ours())
    jobs = [
        {"train": draw.train.to_dict("list"), "test": draw.test.to_dict("list")} for draw in chosen
    ]
    command = [str(SETFIT_PYTHON), str(Path(__file__).with_name("setfit_baseline.py"))]
    answer = subprocess.run(
        command, input=json.dumps(jobs), text=True, stdout=subprocess.PIPE, check=True
    )
    for draw, result in zip(chosen, json.loads(answer.stdout), strict=True):
        records.append({"set": draw.set, "draw": draw.number, "method": "SetFit", **result})
    found = pd.DataFrame(records)
    seconds = wide(found, "seconds")[[OURS, "SetFit"]]
    return (
        f"{by_set(wide(found, 'accuracy'), '.1f')}\n\nSeconds to fit:\n\n{by_set(seconds, '.2f')}"
    )
