"""Cutting long texts into windows that a model can read at once, and batching them unpadded."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

_TOKENS_PER_BATCH = 512
_TARGET_FULLNESS = 0.9
"""The share of the limit on tokens that each window of a long text aims to fill.

Texts are split by characters and not by tokens, so the spare room saves most windows from being
split again.
"""
_MAX_WORD_CHARACTERS = 30
"""How far a cut may move to reach a space. A piece that is no longer than this is never cut."""


class Window(NamedTuple):
    """A piece of a text that a model reads at once."""

    text_index: int
    """Which of the texts it is a piece of."""
    start: int
    """Where it starts in that text, in characters."""
    text: str
    token_ids: list[int]


def split_into_windows(
    texts: Sequence[str], tokenize: Callable[[list[str]], list[list[int]]], max_tokens: int | None
) -> list[Window]:
    """Cut each text into windows of about equal size, and return them all, in no fixed order.

    A window is a piece of a text, with its position and its token ids. It has at most `max_tokens`
    tokens, unless it is too short in characters to split. With `max_tokens` as None, each text is
    one window. `tokenize` gives the token ids of each string in a list.
    """
    windows = []
    pending = [(text_index, 0, text) for text_index, text in enumerate(texts)]
    # Each round tokenizes all the pending pieces together, and cuts those that are still too long.
    while pending:
        pieces = pending
        pending = []
        tokenized = tokenize([text for _, _, text in pieces])
        for (text_index, start, text), token_ids in zip(pieces, tokenized, strict=True):
            if (
                max_tokens is None
                or len(token_ids) <= max_tokens
                or len(text) <= _MAX_WORD_CHARACTERS
            ):
                windows.append(Window(text_index, start, text, token_ids))
                continue
            n_parts = math.ceil(len(token_ids) / max_tokens / _TARGET_FULLNESS)
            for left, right in pairwise(_find_cuts(text, n_parts)):
                pending.append((text_index, start + left, text[left:right]))
    return windows


def batch_by_length(windows: Sequence[Window]) -> Iterator[list[Window]]:
    """Yield the windows (tokenized pieces of text) in batches whose members are of one length.

    A batch has at most 512 tokens in all, or else one window. Such batches need no padding, which
    costs time and shifts the last digits of the results.
    """
    windows_by_length = defaultdict(list)
    for window in windows:
        windows_by_length[len(window.token_ids)].append(window)
    for length, group in windows_by_length.items():
        batch_size = max(1, _TOKENS_PER_BATCH // max(1, length))
        for start in range(0, len(group), batch_size):
            yield group[start : start + batch_size]


def _find_cuts(text: str, n_parts: int) -> list[int]:
    """Return the sorted offsets, both ends included, that cut `text` into `n_parts` even parts.

    Each cut moves back to the last space, if there is one within 30 characters. Otherwise, as in
    Chinese, it stays where it is.
    """
    cuts = {0, len(text)}
    for part in range(1, n_parts):
        even_cut = len(text) * part // n_parts
        space = text.rfind(" ", max(1, even_cut - _MAX_WORD_CHARACTERS), even_cut + 1)
        cuts.add(space if space > 0 else even_cut)
    return sorted(cuts)
