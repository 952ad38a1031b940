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
from nearshot.encoders.encoder import scale_to_unit_length
from nearshot.encoders.presets import E5_NAME
from nearshot.model.recipes.default import Default

TUNING_SETS = ("ag_news", "banking77", "emotion", "snips", "sst2", "trec")
"""The calibration's constants were chosen on these alone."""
OTHER_SETS = ("amazon_cf_en", "bbc_news", "clinc150", "imdb", "sst5")
SETS = tuple(sorted(TUNING_SETS + OTHER_SETS))
ADAPTED, ON_BOTH = "nearshot --adapt", "the same, on both encoders"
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

    def logistic_on(self, method: str, *encoders: str) -> dict[str, Any]:
        """Each encoder's vectors are centred on the examples and normalised, as e5 needs."""
        parts = []
        for encoder in encoders:
            x, queries = (embed(part.text, encoder) for part in (self.train, self.test))
            parts.append([scale_to_unit_length(z - x.mean(axis=0)) for z in (x, queries)])
        x, queries = map(np.hstack, zip(*parts, strict=True))
        model = embedding_baselines()[LOGISTIC].fit(x, self.train.label)
        return self.record(method, model, queries)

    def renamed(self, names: list[str]) -> "Draw":
        renaming = dict(zip(sorted(set(self.train.label)), names, strict=True))
        train, test = (
            part.assign(label=part.label.map(renaming)) for part in (self.train, self.test)
        )
        return self._replace(train=train, test=test)


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def embed(texts: pd.Series, encoder: str = "fast") -> np.ndarray:
    model = find_encoder("text", encoder)
    vectors = model.encode({text.strip(): text.strip() for text in texts})
    return model.reading.split(np.stack([vectors[text.strip()] for text in texts]))["embedding"]


def draws(
    data: Path, shots: int, sets: tuple[str, ...] = SETS, folder: str = "text"
) -> Iterator[Draw]:
    for name in sets:
        train, test = (read(data / folder / name / f"{part}.csv") for part in ("train", "test"))
        for number in range(3):
            yield Draw(
                name,
                number,
                train[train.groupby("label").cumcount() // shots == number],
                test[:1000],
            )


@on_one_thread()
def accuracy(data: Path) -> str:
    sections, summary, calibration = [], [], []
    for shots in (1, 5, 10):
        records = []
        for draw in draws(data, shots):
            # First, so that our time is with a warm embedding cache too.
            baselines = [*draw.baselines(LOGISTIC), draw.logistic_on(ON_BOTH, "fast", E5_NAME)]
            records += [draw.ours(), *baselines, *draw.baselines("nearest centroid", "1-NN")]
            records += [draw.ours(ADAPTED, adapt=True)] if shots < 10 else []
        found = pd.DataFrame(records)
        scores, errors, seconds = (wide(found, value) for value in ("accuracy", "ece", "seconds"))
        heading = f"{shots} shot{'s' * (shots > 1)}"
        sections.append(f"{heading}:\n\n{by_set(scores, '.1f')}")
        lead = scores[OURS] - scores[LOGISTIC]
        summary.append(
            {
                "Points over logistic regression": mean_with_interval(lead, "+.1f"),
                "The same, on the worst set": f"{lead.groupby(level='set').mean().min():+.1f}",
                **{
                    f"Seconds to fit clinc150, {name}": f"{seconds[name]['clinc150'].mean():.2f}"
                    for name in (OURS, LOGISTIC)
                },
            }
        )
        for name, each in errors.groupby(level="set").mean().items():
            others = each[list(OTHER_SETS)]
            figures = [each[list(TUNING_SETS)].mean(), others.mean(), *others]
            calibration.append([heading, name, *(f"{figure:.3f}" for figure in figures)])
    rows = [[name, *(column[name] for column in summary)] for name in summary[0]]
    header = ["", "Calibration error", "Six tuning sets", "Five others", *OTHER_SETS]
    first = markdown(["", "1 shot", "5 shots", "10 shots"], rows)
    return "\n\n".join([first, *sections, markdown(header, calibration)])


def ablation(data: Path) -> str:
    """At 5 shots, in points over logistic regression."""
    removals = {
        "without names in the prior mean": Default(embeddings={"names": {"share": (0, 0)}}),
        "without the opening-words head": Default(embeddings={"opening_weights": [(0, 0)]}),
    }
    records = []
    for draw in draws(data, 5):
        records += [
            *draw.baselines(LOGISTIC),
            draw.ours(),
            draw.ours("without e5", encoder="all-MiniLM-L6-v2"),
            draw.ours("without class names", class_names=False),
        ]
        records += [draw.ours(name, learner=recipe) for name, recipe in removals.items()]
        names = sorted(set(draw.train.label))
        shuffled = draw.renamed(np.roll(names, 1 + draw.number % (len(names) - 1)).tolist())
        codes = draw.renamed(["".join(code) for code in product("QXZJKV", repeat=3)][: len(names)])
        records += [codes.ours("meaningless names"), shuffled.ours("shuffled names")]
        blind = Default(embeddings={"name_trusts": [(1, 0)]})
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
