"""Telling prose from the other strings that exports hold: names, lists and codes."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from nearshot.data.readable import readable_text

TextStyle = Literal["prose", "names", "lists", "codes"]

_MAX_SAMPLE_CELLS = 200
_EXCERPT_CHARACTERS = 600

# Scripts that put no spaces between words count a character, or a few, as a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,4}|[\pL\pM'’]+"
_SEPARATOR = r"[,;|](?:\D|$)"
"""A mark between the items of a list, but not one within a number such as 1,200."""
_CODE = r"[!-~]*(?:[0-9]|\w[./@_\\:]+\w)[!-~]*"
"""A run of ASCII that has a digit, or joins its parts as a DOI, a path or an address does."""
_LETTER = r"\pL"
_LONG_WORD = r"\pL{4,}"
_CAPITALISED_LONG_WORD = r"\p{Lu}\pL{3,}"
_CITATION = r"^.{0,150}\b(?:19|20)\d\d[^;]{0,12};\s?\d+[(:].{0,120}$"
"""A journal with a year and a volume, as in "Pain. 2004 Mar;94(3):475-9"."""
_TITLE = r"^\p{Lu}[^\s?!]*(?: [^\s?!]+){0,19}[^\s.?!]$"
"""A few words that start with a capital, and do not end as a sentence does."""

_MAX_DISTINCT_SHARE_OF_NAMES = 0.75
"""Titles that repeat more than this are names, such as journals', whatever their capitals."""
_MIN_SEPARATORS_PER_WORD = 0.2
"""Prose has about 0.05. Authors, key words and postal addresses have 0.25 or more."""
_MAX_WORDS_IN_NAME = 6
_MIN_CAPITALISED_SHARE = 0.8
_MIN_PROSE_SHARE = 1 / 3
"""A column is prose if this share of its cells is, since answers such as "Nothing" are common."""


def infer_text_style(cells: Iterable[str | None]) -> TextStyle:
    """Return what the strings of one column mostly are, whatever their order.

    They are "codes", such as DOIs, links and page ranges; "lists", such as authors, key words and
    postal addresses; "names", which are a few capitalised words; or else "prose".
    """
    filled = [cell for cell in cells if cell]
    distinct = sorted(set(filled))
    step = 1 + len(distinct) // _MAX_SAMPLE_CELLS
    excerpts = [readable_text(cell)[:_EXCERPT_CHARACTERS] for cell in distinct[::step]]
    texts = pl.Series(list(filter(None, excerpts)), dtype=pl.String)
    are_repeated = len(distinct) < _MAX_DISTINCT_SHARE_OF_NAMES * len(filled)
    if are_repeated and len(texts) and texts.str.contains(_TITLE).all():
        return "names"
    styles = _classify_cells(texts)
    if styles.count("prose") >= _MIN_PROSE_SHARE * len(styles):
        return "prose"
    others: tuple[TextStyle, ...] = ("names", "lists", "codes")
    return max(others, key=styles.count)


def _classify_cells(texts: pl.Series) -> list[str]:
    """Return the `TextStyle` of each text by itself."""
    count = texts.str.count_matches
    n_words = count(_WORD)
    n_letters_in_words = texts.str.replace_all(_CODE, "").str.count_matches(_LETTER)
    is_list = count(_SEPARATOR) > _MIN_SEPARATORS_PER_WORD * n_words
    is_code = (2 * n_letters_in_words < count(r"\S")) | texts.str.contains(_CITATION)
    is_capitalised = count(_CAPITALISED_LONG_WORD) > _MIN_CAPITALISED_SHARE * count(_LONG_WORD)
    is_name = is_capitalised & (n_words <= _MAX_WORDS_IN_NAME)
    style = (
        pl.when(is_list)
        .then(pl.lit("lists"))
        .when(is_code)
        .then(pl.lit("codes"))
        .when(is_name)
        .then(pl.lit("names"))
        .otherwise(pl.lit("prose"))
    )
    return pl.select(style).to_series().to_list()
