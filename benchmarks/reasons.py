"""Whether the named words or columns matter: take them out, and see how far the score falls."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.common import markdown, side_by_side, timed
from benchmarks.tables import splits
from benchmarks.text import read
from nearshot import InContextClassifier, InContextRegressor
from nearshot.data.words import find_distinct_words, remove_word

TEXT_SETS = ("ag_news", "banking77", "snips", "sst2", "trec", "emotion", "clinc150")
NAMED, FEW_COLUMNS = 3, 11


def _falls(model: Any, x: Any, changed: Iterable[Any]) -> NDArray[np.float64]:
    """The fall of the answer's centred logit, or the change of the number, for each row."""
    label = model.predict(x) if isinstance(model, InContextClassifier) else None
    before = model.explain(x, label).score
    falls = np.array([before - model.explain(one, label).score for one in changed])
    return np.abs(falls) if label is None else falls


def _drops(model: Any, x: Any, parts: list[list[str]], without: Callable[..., Any]) -> list[float]:
    rng = np.random.default_rng(0)
    named = [row.names[:NAMED] for row in model.reasons(x)]
    drawn = [[rng.permutation(own)[:NAMED].tolist() for own in parts] for _ in range(3)]
    falls = _falls(model, x, (without(x, one) for one in (named, *drawn)))
    return [np.mean(falls[0]), np.mean(falls[1:])]


def _best_drop(model: Any, x: pd.DataFrame) -> float | None:
    """Of every choice of columns for each row, where there are few enough to try."""
    if x.shape[1] > FEW_COLUMNS:
        return None
    changed = (_without_cells(x, [list(own)] * len(x)) for own in combinations(x.columns, NAMED))
    return _falls(model, x, changed).max(axis=0).mean()


def _without_words(texts: list[str], words: list[list[str]]) -> list[str]:
    shorter = []
    for text, own in zip(texts, words, strict=True):
        for word in find_distinct_words(" ".join(own)):
            text = remove_word(text, word)
        shorter.append(text)
    return shorter


def _without_cells(x: pd.DataFrame, names: list[list[str]]) -> pd.DataFrame:
    return x.mask(np.array([x.columns.isin(own) for own in names]))


def _row(name: str, named: float, random: float, best: float | None, slower: float) -> list[str]:
    return [name, f"{named / random:.1f}", f"{best / random:.1f}" if best else "", f"{slower:.1f}"]


def faithfulness(data: Path) -> str:
    """Text has 300 examples and 200 queries, encoded afresh. Tables have 200 and 600."""
    rows = []
    for name in TEXT_SETS:
        train, test = (read(data / "text" / name / f"{part}.csv") for part in ("train", "test"))
        model, x = InContextClassifier().fit(train.text[:300], train.label[:300]), test.text[:200]
        with mock.patch.dict("os.environ", NEARSHOT_CACHE="off"):
            plain, full = (timed(ask, x.tolist())[1] for ask in (model.predict, model.reasons))
        drops = _drops(
            model, x.tolist(), [list(find_distinct_words(text)) for text in x], _without_words
        )
        rows.append(_row(name, *drops, None, full / plain))
    for split in splits(data, 200, range(1)):
        train, x = (part.drop(columns="target") for part in (split.train, split.test))
        kind = InContextClassifier if split.classifies else InContextRegressor
        model = kind().fit(train, split.train.target)
        times = side_by_side({ask: partial(ask, x) for ask in (model.predict, model.reasons)})
        drops = _drops(model, x, [list(x.columns)] * len(x), _without_cells)
        slower = times[model.reasons] / times[model.predict]
        name = f"{split.set} ({x.shape[1]} columns)"
        rows.append(_row(name, *drops, _best_drop(model, x), slower))
    return markdown(["", "Fall, over random", "The best possible", "Time, over `predict`"], rows)
