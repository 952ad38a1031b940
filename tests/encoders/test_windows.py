"""A long text is read in windows, up to a stated limit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearshot import InContextClassifier
from nearshot.encoders.catalogue import find_encoder
from nearshot.encoders.text import MAX_CHARACTERS
from nearshot.encoders.windows import split_into_windows

from support import ROOT, assert_equal

FILLER = "The meeting went on for some time and several matters were noted. " * 50


def vector(text):
    return find_encoder("text").encode({text: text})[text][:384]


@given(st.lists(st.text("ab 字", max_size=600), max_size=4), st.integers(40, 200))
def test_windows_fit_and_lose_nothing(texts, tokens):
    windows = sorted(split_into_windows(texts, lambda pieces: [list(p) for p in pieces], tokens))
    assert all(len(window.token_ids) <= tokens for window in windows)
    joined = [
        "".join(w.text for w in windows if w.text_index == place) for place in range(len(texts))
    ]
    assert joined == texts


def test_a_long_text_is_the_mean_of_its_windows():
    first, second = "cat " * 200, "car " * 200
    total = vector(first) + vector(second)
    assert_equal(vector(first + second), total / np.linalg.norm(total), 0.005)


@pytest.mark.parametrize("encoder", ["fast", "auto"])
def test_the_end_of_a_long_text_counts(encoder):
    ends = {"football": "The striker scored a goal. " * 20, "cooking": "Fry the onions. " * 20}
    model = InContextClassifier(encoder=encoder, class_names=False)
    model.fit([FILLER + end for end in ends.values()], list(ends))
    new = [FILLER + end * 20 for end in ("The keeper saved a penalty. ", "Simmer the soup. ")]
    assert model.predict(new).tolist() == list(ends)


def test_nothing_past_the_stated_limit_is_read():
    start = "x" * (MAX_CHARACTERS - 5) + " cat "
    assert_equal(vector(start + "dog"), vector(start), 0)
    assert not np.array_equal(vector(start[:-4] + "dog "), vector(start))
    assert f"{MAX_CHARACTERS:,}" in (ROOT / "docs/reference/limits.md").read_text()
