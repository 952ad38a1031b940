"""The head on words: accuracy and time with it, and with it switched off."""

import os
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.common import markdown, on_each_core, side_by_side
from nearshot import InContextClassifier
from nearshot.model.recipes.default import Default

_TUNED_ON = ("emotion", "amazon_cf_en", "banking77", "sst2", "trec", "ag_news")
_HELD_OUT = ("snips", "sst5", "clinc150", "bbc_news", "imdb")
_SIZES = (30, 100, 300, 1000, 2000)
_N_DRAWS = 3
_N_TEST_ROWS = 1000
_TIMED_SETS = ("emotion", "banking77")


def _make_model(*, with_words: bool) -> InContextClassifier:
    return InContextClassifier(Default() if with_words else Default(words={"weights": [(0, 0)]}))


def _read(data: Path, name: str, part: str) -> pd.DataFrame:
    return pd.read_csv(data / "text" / name / f"{part}.csv", keep_default_na=False)


def _score_set(job: tuple[Path, str]) -> list[dict[str, Any]]:
    """Return both accuracies for each size and draw. Draws are disjoint, so there may be fewer."""
    data, name = job
    train, test = _read(data, name, "train"), _read(data, name, "test")[:_N_TEST_ROWS]
    records = []
    for size in _SIZES:
        for draw in range(min(_N_DRAWS, len(train) // size)):
            examples = train[draw * size : (draw + 1) * size]
            scores = []
            for with_words in (True, False):
                model = _make_model(with_words=with_words).fit(examples.text, examples.label)
                scores.append(100 * model.score(test.text, test.label))
                if not model._model.featurizer.words:  # The other model would be the very same.
                    break
            records.append({"set": name, "size": size, "with": scores[0], "without": scores[-1]})
    return records


def _time_fits(data: Path, name: str, *, is_cached: bool) -> list[str]:
    examples = _read(data, name, "train")[: _SIZES[-1]]
    fits = {
        label: lambda on=on: _make_model(with_words=on).fit(examples.text, examples.label)
        for label, on in (("with", True), ("without", False))
    }
    with mock.patch.dict(os.environ, {} if is_cached else {"NEARSHOT_CACHE": "off"}):
        seconds = side_by_side(fits, rounds=5 if is_cached else 3)
    ratio = seconds["with"] / seconds["without"]
    embeddings = "in the cache" if is_cached else "computed"
    return [name, embeddings, f"{seconds['without']:.2f}", f"{seconds['with']:.2f}", f"{ratio:.2f}"]


def accuracy_and_time(data: Path) -> str:
    """Compare the default with and without its head on words."""
    names = [*_TUNED_ON, *_HELD_OUT]
    records = on_each_core(_score_set, [(data, name) for name in names])
    means = records.groupby(["set", "size"]).mean()

    def describe(name: str, size: int) -> str:
        if (name, size) not in means.index:
            return ""
        with_words, without = means.loc[(name, size), ["with", "without"]]
        change = "" if np.isclose(with_words, without) else f" ({with_words - without:+.1f})"
        return f"{with_words:.1f}{change}"

    rows = [[name, *(describe(name, size) for size in _SIZES)] for name in names]
    times = [
        _time_fits(data, name, is_cached=is_cached)
        for name in _TIMED_SETS
        for is_cached in (False, True)
    ]
    return "\n\n".join(
        [
            markdown(["Labels", *(f"{size:,}" for size in _SIZES)], rows),
            f"Seconds to fit {_SIZES[-1]:,} examples:",
            markdown(["", "Embeddings", "Without words", "With words", "Ratio"], times),
        ]
    )
