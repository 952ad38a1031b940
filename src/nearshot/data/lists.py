"""Cells that list several things: ["a", "b"] from a tool's export, or ticked options as in 1,3.

A column of "choices" holds the options that were ticked in a multiple-choice question. The hard
part is to tell such a column from decimals (1,3) and from ordinary text ("Paris, France").
"""

import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from nearshot.data.cells import normalise_text
from nearshot.data.numbers import parse_number
from nearshot.data.table import Table

OPTION_SEPARATORS = (";", "|", ",")
"""What may separate the options in a cell, in the order in which they are tried."""
BRACKETS = "[]"
"""A stand-in for the separator of a column whose cells are bracketed lists."""

_MAX_OPTIONS = 64
_MAX_MEAN_WORDS = 5
"""The most words that options may have on average, where the cells could well be other text."""
_MAX_MEAN_WORDS_WITH_RARE_SEPARATOR = 12
"""The same for options between semicolons or bars, which are rarer in prose than commas."""
_MIN_RECURRING_SHARE = 0.6
"""The share of the options that must appear in more than one distinct cell."""
_QUOTES = "\"'"
_NULL_ITEMS = ("null", "None")

_LIST_ITEM = re.compile(
    r'"(?:[^"\\]|\\.)*+"'  # In double quotes: "late delivery"
    r"|'(?:[^'\\]|\\.)*+'"  # In single quotes: 'late delivery'
    r"""|[^\s,'"\[\]{}]++"""  # Unquoted: 12
)
"""One item of a bracketed list."""
_FLAT_LIST = re.compile(rf"\[\s*+(?:(?:{_LIST_ITEM.pattern})\s*+,?\s*+)*+\]")
"""Items in square brackets, with or without commas: ["a", "b"] or [1 2]."""
_UNQUOTED_LITERAL = re.compile(r"[-+.e\d]+|null|None")
"""An item that needs no quotes in JSON or Python: "-1.5e3" or "null"."""
_ANY_SEPARATOR = re.compile("[;|,]")
"""Any one of the usual separators, as in "Email; Phone"."""
_ONE_OR_TWO_OPTIONS = re.compile("[1-9](,[1-9])?")
"""One digit, or two with a comma between them: "2" or "1,3"."""
_COMMA_BETWEEN_DIGITS = re.compile(r"\d,\d")
"""What may be a decimal comma: "2,5" in "12,50"."""
_OPTION_NUMBER = re.compile("[1-9][0-9]?")
"""A whole number from 1 to 99 with no leading zero, such as "12"."""


def parse_bracketed_list(text: str) -> list[str] | None:
    """Return the items of a flat list in square brackets, such as ["a", 2], or else None.

    Each item must be quoted, a number, null or None, so [urgent] and [true] give None. Commas are
    optional. Items lose their quotes and outer spaces, and null or empty ones are dropped.
    """
    if not _FLAT_LIST.fullmatch(text):
        return None
    items = _LIST_ITEM.findall(text)
    if not all(item[0] in _QUOTES or _UNQUOTED_LITERAL.fullmatch(item) for item in items):
        return None  # [urgent] is somebody's own label.
    unquoted = (_unquote(item).strip() for item in items if item not in _NULL_ITEMS)
    return list(filter(None, unquoted))


def _unquote(item: str) -> str:
    """Return a list's item without any quotes, decoding JSON's escapes in double quotes."""
    if item[0] == '"':
        with suppress(ValueError):
            # The round trip through UTF-8 replaces any half of a surrogate pair.
            return json.loads(item).encode(errors="replace").decode()
    if item[0] in _QUOTES:
        return item[1:-1].replace("\\'", "'")
    return item


def split_options(text: str, separator: str) -> list[str]:
    """Return the options that a multiple-choice cell lists, such as "Email; Phone".

    A cell such as ["a", "b"] is always read as a list. Other text is split at `separator` or, if
    that is `BRACKETS` (a column of bracketed lists), at any of ";", "|" and ",". Empty options are
    dropped, and spacing and quotes are normalised.
    """
    items = parse_bracketed_list(text)
    if items is None:
        items = _ANY_SEPARATOR.split(text) if separator == BRACKETS else text.split(separator)
    return list(filter(None, map(normalise_text, items)))


def are_choices(table: Table, spellings: Collection[str]) -> bool:
    """Return whether a column of `table` holds multiple-choice answers, such as "Email; Phone".

    `spellings` are its distinct cells. Options that are long on average do not count, nor do
    bracketed lists of decimals, nor cells such as 1,3 that could all be numbers with the table's
    decimal mark.
    """
    separator = infer_option_separator(spellings)
    if separator is None:
        return False
    if separator == BRACKETS:
        options = {option for text in spellings for option in split_options(text, separator)}
        if not _are_short(options, _MAX_MEAN_WORDS):
            return False
        return not any("." in option and parse_number(option) for option in options)
    could_be_decimals = separator == table.decimal_mark and all(map(parse_number, spellings))
    return not could_be_decimals


def could_be_option_pairs(spellings: Collection[str]) -> bool:
    """Return whether a column's decimals, such as 1,3, could be multiple-choice answers: 1 and 3.

    `spellings` are its distinct cells. They must be a mix of single digits and rising pairs of
    digits.
    """
    if not all(map(_ONE_OR_TWO_OPTIONS.fullmatch, spellings)):
        return False
    pairs = [text.split(",") for text in spellings if "," in text]
    return 0 < len(pairs) < len(spellings) and all(first < second for first, second in pairs)


def infer_option_separator(spellings: Collection[str]) -> str | None:
    """Return what separates the options in a column of multiple-choice answers, like "Email; Fax".

    `spellings` are the column's distinct cells. The result is ";", "|" or ",", or `BRACKETS` if
    every cell is a bracketed list, or None if the cells do not look like lists of options.
    """
    if spellings and all(parse_bracketed_list(text) is not None for text in spellings):
        return BRACKETS
    for separator in OPTION_SEPARATORS:
        is_present = any(separator in text for text in spellings)
        if is_present and _look_like_options(spellings, separator):
            return separator
    return None


def _look_like_options(spellings: Collection[str], separator: str) -> bool:
    """Return whether a column's cells, split at `separator`, look like multiple-choice answers.

    `spellings` are the distinct cells. There must be at most 64 short options, none twice in a
    cell. 60% of them must recur, and one in different positions, unlike the parts of "Paris,
    France". Numbers such as 1,3 must instead look like numbered options and not decimals.
    """
    option_lists = []
    option_counts: Counter[str] = Counter()
    for text in spellings:
        options = split_options(text, separator)
        option_lists.append(options)
        option_counts.update(options)
        has_repeats = len(set(options)) < len(options)
        if has_repeats or len(option_counts) > _MAX_OPTIONS:
            return False

    combinations = [options for options in option_lists if len(options) > 1]
    lone_options = {options[0] for options in option_lists if len(options) == 1}
    max_words = _MAX_MEAN_WORDS if separator == "," else _MAX_MEAN_WORDS_WITH_RARE_SEPARATOR
    if not combinations or not _are_short(option_counts, max_words):
        return False
    if separator == "," and any(map(_COMMA_BETWEEN_DIGITS.search, spellings)):
        return _are_numbered_options(option_counts, combinations, lone_options)

    leading_options = lone_options | {options[0] for options in combinations}
    later_options = {option for options in combinations for option in options[1:]}
    changes_position = bool(later_options & leading_options)
    n_recurring = sum(count > 1 for count in option_counts.values())
    return changes_position and n_recurring >= _MIN_RECURRING_SHARE * len(option_counts)


def _are_short(options: Collection[str], max_mean_words: int) -> bool:
    """Return whether the options have at most `max_mean_words` words each, on average."""
    return sum(len(option.split()) for option in options) <= max_mean_words * len(options)


def _are_numbered_options(
    options: Collection[str], combinations: list[list[str]], lone_options: set[str]
) -> bool:
    """Return whether cells such as 1,3 are multiple-choice answers (1 and 3) rather than decimals.

    `options` are all the distinct parts between commas, `combinations` the cells with several
    parts, and `lone_options` the cells with one. Every part must be from 1 to 99. A cell of three
    parts then settles it. Otherwise there must be several pairs, all rising, and two thirds of
    their distinct second parts must also appear alone. Pairs that all end in 5 are decimals.
    """
    if not all(map(_OPTION_NUMBER.fullmatch, options)):
        return False
    if any(len(combination) > 2 for combination in combinations):
        return True
    if not all(int(first) < int(second) for first, second in combinations):
        return False
    second_options = {second for _, second in combinations}
    if len(second_options) == 1:  # Halves are the commonest decimals, so a 5 shows nothing.
        return len(combinations) >= 2 and second_options <= lone_options - {"5"}
    two_thirds_appear_alone = 3 * len(second_options & lone_options) >= 2 * len(second_options)
    return len(combinations) >= 3 and two_thirds_appear_alone
