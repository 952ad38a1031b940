"""The words of a text, and the text without one of them."""

import re
import unicodedata
from collections.abc import Iterator

from nearshot.data.cells import fold

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA")


def words_in(text: str) -> dict[str, str]:
    """Each distinct word as it first stands, under its folded form."""
    found: dict[str, str] = {}
    for start, end in _spans(text):
        found.setdefault(fold(text[start:end]), text[start:end])
    return found


def without_word(text: str, folded: str) -> str:
    for start, end in reversed(list(_spans(text))):
        if fold(text[start:end]) == folded:
            before, after = text[:start], text[end:]
            text = before + (after.removeprefix(" ") if before[-1:] in " " else after)
    return text.strip()


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """What stands between spaces, less its outer punctuation unless it is nothing else: ":)"."""
    for match in re.finditer(r"[^\s、。，！？]+", text):
        start, end = match.span()
        if kept := [at for at in range(start, end) if unicodedata.category(text[at])[0] != "P"]:
            start, end = kept[0], kept[-1] + 1
        # Chinese and Japanese have no spaces, and most of their words have two characters.
        is_unspaced = end - start > 3 and unicodedata.name(text[start], "").startswith(_UNSPACED)
        step = 2 if is_unspaced else end - start
        yield from ((at, min(at + step, end)) for at in range(start, end, step))
