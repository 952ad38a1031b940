"""Cells that list several things: ["a", "b"] from a tool's export, or ticked options as in 1,3.

A column of "choices" holds the options that were ticked in a multiple-choice question. The hard
part is to tell such a column from decimals (1,3) and from ordinary text ("Paris, France").
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from nearshot.data.cells import normalise_text
from nearshot.data.numbers import parse_number
from nearshot.data.table import Table

OPTION_SEPARATORS = (";", "|", ",", "\n")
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
_MAX_OPTIONS_WITH_WRITE_INS = 5000
"""With more distinct parts than this, a column is not searched for options among write-ins."""
_MAX_MEAN_LENGTH = 300
"""Nor is a column whose cells have more characters than this on average."""
_MIN_TICKED_SHARE = 2 / 3
"""Beside write-in answers, the share of all the rows' parts that must be options that recur."""
_MIN_COMBINED_SHARE = 0.15
"""Beside write-in answers, the share of the rows that must tick two such options."""
_MIN_SPACED_COMBINATIONS = 3
_MIN_PAIRED_SHARE = 0.9
"""The share of all pairs of words that must share a cell, to be codes though not seen alone."""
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
IN_BRACKETS = r"^(?:\[[^\[\]]*\]|\{[^{}]*\}|\([^()]*\))$"
"""A pattern, for Python and Polars, for a text in one pair of brackets of any shape."""
_PRINTED_ITEM = re.compile(r""""[^"]*"|'[^']*'|[^,\s][^,]*""")
_COMMA_BETWEEN_DIGITS = re.compile(r"\d,\d")
"""What may be a decimal comma: "2,5" in "12,50"."""
_OPTION_NUMBER = re.compile("[1-9][0-9]?")
"""A whole number from 1 to 99 with no leading zero, such as "12"."""
_NUMBER_CODE = re.compile("0|[1-9][0-9]?|-[1-9][0-9]?|[6-9]{3}")
"""An option's number, or a code for "other" or "refused", such as 96, 999 or -88."""
_WORD_CODE = re.compile(r"\w[\w-]*")
_WRITE_IN = re.compile(
    r"(?is)((?:others?|sonstiges?|anderes?|anders|autres?|otr[oa]s?|outr[oa]s?|altro)"
    r"(?: \([^()]*\))?)(?:\s*:|\s[-–])\s*(\S.*)"
)
"""An option for other answers, and then what was typed in: "Other (say what): a friend"."""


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


def parse_printed_list(text: str) -> list[str] | None:
    """Return the items of a list as Java, Postgres or Python prints it, or None for other text.

    Those are [a, b], {a,b} and ('a', 'b'). Only a whole column can show that [a] is such a list.
    """
    if not re.fullmatch(IN_BRACKETS, text):
        return None
    return [item.strip().strip(_QUOTES) for item in _PRINTED_ITEM.findall(text[1:-1])]


def _unquote(item: str) -> str:
    """Return a list's item without any quotes, decoding JSON's escapes in double quotes."""
    if item[0] == '"':
        with suppress(ValueError):
            # The round trip through UTF-8 replaces any half of a surrogate pair.
            return json.loads(item).encode(errors="replace").decode()
    if item[0] in _QUOTES:
        return item[1:-1].replace("\\'", "'")
    return item


def split_options(text: str, separator: str, *, write_ins: bool = False) -> list[str]:
    """Return the options that a multiple-choice cell lists, such as "Email; Phone".

    A cell such as ["a", "b"] is always read as a list. Other text is split at `separator` or, if
    that is `BRACKETS` (a column of bracketed lists), at any of ";", "|" and ",". Empty options are
    dropped, and spacing and quotes are normalised. With `write_ins`, "Other: a friend" is "Other".
    """
    items = parse_bracketed_list(text)
    if items is None:
        items = _ANY_SEPARATOR.split(text) if separator == BRACKETS else text.split(separator)
    options = filter(None, map(normalise_text, items))
    return list(map(strip_write_in, options) if write_ins else options)


def strip_write_in(option: str) -> str:
    """Return an option without the answer that was typed after it: "Other: a friend" is "Other"."""
    match = _WRITE_IN.fullmatch(option)
    return match[1] if match else option


def has_write_ins(option_counts: Counter[str]) -> bool:
    """Return whether options such as "Other: a friend" were typed in, and are not fixed ones.

    `option_counts` has each option's number of rows. Most typed answers occur only once.
    """
    counts = [count for option, count in option_counts.items() if _WRITE_IN.fullmatch(option)]
    return 2 * counts.count(1) > len(counts)


def are_choices(table: Table, spellings: Counter[str]) -> bool:
    """Return whether a column of `table` holds multiple-choice answers, such as "Email; Phone".

    `spellings` has each distinct cell's number of rows. Options that are long on average do not
    count, nor do bracketed lists of decimals, nor cells such as 1,3 that could all be numbers with
    the table's decimal mark.
    """
    separator = infer_option_separator(spellings) or infer_write_in_separator(spellings)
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

    `spellings` are the column's distinct cells. The result is one of `OPTION_SEPARATORS` or a
    space, or `BRACKETS` if every cell is a bracketed list, or None if the cells do not look like
    lists of options.
    """
    if spellings and all(parse_bracketed_list(text) is not None for text in spellings):
        return BRACKETS
    for separator in OPTION_SEPARATORS:
        is_present = any(separator in text for text in spellings)
        if is_present and _look_like_options(spellings, separator):
            return separator
    return " " if are_spaced_codes(spellings) else None


def infer_write_in_separator(spellings: Counter[str]) -> str | None:
    """Return what separates the options in a column that also has many typed answers, or None.

    `spellings` has each distinct cell's number of rows.
    """
    length = sum(len(text) * n_rows for text, n_rows in spellings.items())
    if length > _MAX_MEAN_LENGTH * spellings.total():
        return None
    for separator in OPTION_SEPARATORS:
        is_present = any(separator in text for text in spellings)
        if is_present and _look_like_options_with_write_ins(spellings, separator):
            return separator
    return None


def _look_like_options_with_write_ins(spellings: Counter[str], separator: str) -> bool:
    """Return whether cells, split at `separator`, are a few options and answers typed after them.

    The options are the parts that recur in other cells. They must make up most of what the rows
    say, often be ticked together, and change places, unlike the parts of an address.
    """
    parts_by_cell = {}
    cell_counts: Counter[str] = Counter()
    for text in spellings:
        parts_by_cell[text] = split_options(text, separator, write_ins=True)
        cell_counts.update(set(parts_by_cell[text]))
        if len(cell_counts) > _MAX_OPTIONS_WITH_WRITE_INS:
            return False
    options = {part for part, count in cell_counts.items() if count > 1}
    max_words = _MAX_MEAN_WORDS if separator == "," else _MAX_MEAN_WORDS_WITH_RARE_SEPARATOR
    has_words = any(character.isalpha() for option in options for character in option)
    if not (has_words and len(options) <= _MAX_OPTIONS and _are_short(options, max_words)):
        return False

    ticked_by_cell = {
        text: [part for part in parts if part in options] for text, parts in parts_by_cell.items()
    }
    n_parts = sum(len(parts) * spellings[text] for text, parts in parts_by_cell.items())
    n_ticked = sum(len(ticked) * spellings[text] for text, ticked in ticked_by_cell.items())
    n_combined = sum(spellings[text] for text, ticked in ticked_by_cell.items() if len(ticked) > 1)
    # A form puts the typed answer last, but an address starts with the part that is rare.
    starts_with_option = [
        parts[0] in options
        for text, parts in parts_by_cell.items()
        if 0 < len(ticked_by_cell[text]) < len(parts)
    ]
    return (
        n_ticked >= _MIN_TICKED_SHARE * n_parts
        and n_combined >= _MIN_COMBINED_SHARE * spellings.total()
        and 2 * sum(starts_with_option) >= len(starts_with_option)
        and _change_position(list(filter(None, ticked_by_cell.values())))
    )


def are_spaced_codes(spellings: Collection[str]) -> bool:
    """Return whether a column's distinct cells are options' codes between spaces: "1 3", "web tv".

    The cells must differ in length, and none may repeat a code. Words must also combine freely,
    unlike those of "very good": most stand alone too, or nearly every two share a cell.
    """
    code_lists = []
    codes: set[str] = set()
    for text in spellings:
        cell_codes = text.split()
        code_lists.append(cell_codes)
        codes.update(cell_codes)
        if len(set(cell_codes)) < len(cell_codes) or len(codes) > _MAX_OPTIONS:
            return False
    combinations = [cell_codes for cell_codes in code_lists if len(cell_codes) > 1]
    if len(set(map(len, code_lists))) < 2:
        return False
    if all(map(_NUMBER_CODE.fullmatch, codes)):
        return not all(map(parse_number, spellings))  # "1 999" may be one number.
    if len(combinations) < _MIN_SPACED_COMBINATIONS or not all(map(_WORD_CODE.fullmatch, codes)):
        return False

    lone_codes = {cell_codes[0] for cell_codes in code_lists if len(cell_codes) == 1}
    free = find_free_options(code_lists) | {code for code in codes if "_" in code}
    n_explained = sum(free.issuperset(cell_codes) for cell_codes in combinations)
    if 2 * len(lone_codes) > len(codes) and 3 * n_explained > 2 * len(combinations):
        return True
    pairs = {(a, b) for cell_codes in combinations for a in cell_codes for b in cell_codes if a < b}
    n_possible_pairs = len(codes) * (len(codes) - 1) / 2
    return len(combinations) > len(codes) and len(pairs) >= _MIN_PAIRED_SHARE * n_possible_pairs


def find_free_options(option_lists: Iterable[Sequence[str]]) -> set[str]:
    """Return the options that stand alone in some cell, or that come both before and after others.

    The other ones, like "very" in "very good", may only be part of a phrase.
    """
    lone: set[str] = set()
    earlier: set[str] = set()
    later: set[str] = set()
    for options in option_lists:
        if len(options) == 1:
            lone.add(options[0])
        earlier.update(options[:-1])
        later.update(options[1:])
    return lone | (earlier & later)


def _change_position(option_lists: Sequence[Sequence[str]]) -> bool:
    """Return whether some option comes first in one cell, and later in another."""
    leading_options = {options[0] for options in option_lists if options}
    return any(option in leading_options for options in option_lists for option in options[1:])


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

    n_recurring = sum(count > 1 for count in option_counts.values())
    do_recur = n_recurring >= _MIN_RECURRING_SHARE * len(option_counts)
    return do_recur and _change_position(option_lists)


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
