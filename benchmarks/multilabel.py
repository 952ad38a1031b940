"""Several labels a row. Draw j at n rows is rows jn to jn + n − 1."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.common import OURS, by_set, mean_with_interval, on_one_thread, wide
from benchmarks.text import embed, read
from nearshot import InContextClassifier
from nearshot.core.scores import calibration_error

SETS = ("goemotions", "nlupp_banking", "semeval18_ec")
STRENGTHS = (1, 10, 100)


def _records(data: Path, name: str, n: int) -> Iterator[dict[str, Any]]:
    train, test = (read(data / "multilabel" / name / f"{part}.csv") for part in ("train", "test"))
    test = test[:1000]
    known, truth = ([list(filter(None, c.split("|"))) for c in p.label] for p in (train, test))
    ticks = MultiLabelBinarizer().fit(known + truth).transform
    for draw in range(3):
        texts, y = train.text[draw * n :][:n], known[draw * n :][:n]
        model = InContextClassifier().fit(texts, y)
        answers = {OURS: ticks(model.predict(test.text))}
        for strength in STRENGTHS:
            each = LogisticRegression(C=strength, class_weight="balanced", max_iter=1000)
            peer = OneVsRestClassifier(each).fit(embed(texts), ticks(y))
            answers[f"logistic regression, C = {strength}"] = peer.predict(embed(test.text))
        has = np.array([[label in row for label in model.classes_] for row in truth]).ravel()
        chances = model.predict_proba(test.text).ravel()
        error = calibration_error(chances[chances >= 0.1], has[chances >= 0.1])
        for method, answer in answers.items():
            found = {
                way: 100 * f1_score(ticks(truth), answer, average=way, zero_division=0)
                for way in ("micro", "macro")
            }
            yield {"set": name, "draw": draw, "method": method, "error": error} | found


@on_one_thread()
def f1(data: Path) -> str:
    sections = []
    for n in (100, 300):
        found = pd.DataFrame([record for name in SETS for record in _records(data, name, n)])
        micro, macro = wide(found, "micro"), wide(found, "macro")
        best = micro.drop(columns=OURS).mean().idxmax()
        sections.append(
            f"{n} rows. Micro-F1 over {best}: "
            f"{mean_with_interval(micro[OURS] - micro[best], '+.1f')}. Calibration error of "
            f"probabilities from 0.1 up: {found.error.mean():.3f}.\n\n{by_set(micro, '.1f')}\n\n"
            f"Macro-F1:\n\n{by_set(macro, '.1f')}"
        )
    return "\n\n".join(sections)
