"""Whether the named words or columns matter: take them out, and see how far the score falls."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.common import markdown, side_by_side, timed
from benchmarks.tables import splits
from benchmarks.text import read
from nearshot import InContextClassifier, InContextRegressor
from nearshot.data.words import without_word, words_in

TEXT_SETS = ("ag_news", "banking77", "snips", "sst2", "trec", "emotion", "clinc150")
NAMED = 3


def _drops(model: Any, x: Any, parts: list[list[str]], without: Callable[..., Any]) -> list[float]:
    """The mean fall of the answer's centred logit, or the mean change of the number."""
    rng = np.random.default_rng(0)
    named = [row.names[:NAMED] for row in model.reasons(x)]
    drawn = [[rng.permutation(own)[:NAMED].tolist() for own in parts] for _ in range(3)]
    label = model.predict(x) if isinstance(model, InContextClassifier) else None
    before = model.explain(x, label).score
    falls = [before - model.explain(without(x, one), label).score for one in (named, *drawn)]
    falls = np.abs(falls) if label is None else falls
    return [np.mean(falls[0]), np.mean(falls[1:])]


def _without_words(texts: list[str], words: list[list[str]]) -> list[str]:
    shorter = []
    for text, own in zip(texts, words, strict=True):
        for word in words_in(" ".join(own)):
            text = without_word(text, word)
        shorter.append(text)
    return shorter


def _without_cells(x: pd.DataFrame, names: list[list[str]]) -> pd.DataFrame:
    return x.mask(np.array([x.columns.isin(own) for own in names]))


def _row(name: str, named: float, random: float, slower: float) -> list[Any]:
    return [name, f"{named:.3g}", f"{random:.3g}", f"{named / random:.1f}", f"{slower:.1f}"]


def faithfulness(data: Path) -> str:
    """Text has 300 examples and 200 queries, encoded afresh. Tables have 200 and 600."""
    rows = []
    for name in TEXT_SETS:
        train, test = (read(data / "text" / name / f"{part}.csv") for part in ("train", "test"))
        model, x = InContextClassifier().fit(train.text[:300], train.label[:300]), test.text[:200]
        with mock.patch.dict("os.environ", NEARSHOT_CACHE="off"):
            plain, full = (timed(ask, x.tolist())[1] for ask in (model.predict, model.reasons))
        drops = _drops(model, x.tolist(), [list(words_in(text)) for text in x], _without_words)
        rows.append(_row(name, *drops, full / plain))
    for split in splits(data, 200, range(1)):
        train, x = (part.drop(columns="target") for part in (split.train, split.test))
        kind = InContextClassifier if split.classifies else InContextRegressor
        model = kind().fit(train, split.train.target)
        times = side_by_side({ask: partial(ask, x) for ask in (model.predict, model.reasons)})
        drops = _drops(model, x, [list(x.columns)] * len(x), _without_cells)
        slower = times[model.reasons] / times[model.predict]
        rows.append(_row(f"{split.set} ({x.shape[1]} columns)", *drops, slower))
    return markdown(["", "Named", "Random", "Ratio", "Time, against a prediction"], rows)
