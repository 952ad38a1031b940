"""A multilabel target with a column for each label, and the marks for ticked and not ticked."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold_case, format_cells
from nearshot.data.placeholders import is_usual_placeholder, unlabelled_option
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.wording import quote

_TICKED = (
    "1 1.0 1,0 true t yes y x checked selected ticked on present + ✓ ✔ ☑ ☒ ✅ √ "
    "ja j oui sí si sim tak да 是 はい wahr vrai verdadero vero waar "
    "kyllä evet igen ano [x] included applies gewählt"
)
_NOT_TICKED = (
    "0 0.0 0,0 false f no n unchecked unselected unticked off absent - – — ☐ "
    "nein nee nej nei non não nie нет 否 いいえ falsch faux falso onwaar "
    "ei hayır nem ne [] excluded"
)
KNOWN_MARKS = {
    **dict.fromkeys(_TICKED.split(), True),
    **dict.fromkeys(_NOT_TICKED.split(), False),
    **dict.fromkeys(("", "not checked", "not selected", "not ticked"), False),
    **dict.fromkeys(("[ ]", "does not apply", "nicht gewählt"), False),
}
"""Whether a label applies, for each usual text, in lower case, of the label's own column."""

_CROSSES = {"✗", "✘", "×", "❌"}
"""Marks that mean no beside a tick, and yes where there is none."""
_EMOJI_STYLE = "\ufe0f"
"""The invisible character that may follow a sign such as ✔ to draw it in colour."""
_NEGATION = re.compile("(?:not|no|non|nicht|niet)[ -](.+)|un(.+)")
"""A text such as "not quoted", with what it denies in one of the groups."""
_CODE_BEFORE_WORD = re.compile(r"^[01] ?[.)=:-] ?(?=[^\W\d])")
"""The code that statistics programs put before a value's label, as in "1. Yes"."""
_WRITE_IN_NAME = re.compile(r"\bother\b|specify", re.IGNORECASE)
_MAX_CODE_DIGITS = 9

Marks = tuple[str, str]
"""How one column writes not ticked and ticked, in that order. Either is "" if it never does."""


def interpret_marks(
    table: Table, columns: Sequence[str], earlier: Sequence[Marks] = ()
) -> list[dict[str, bool]]:
    """Return, for each of `columns`, whether each of its distinct texts means ticked.

    A text whose meaning is unclear is left out. `earlier` has each column's marks in the examples,
    if the table is another file.
    """
    texts_by_column = [set(format_cells(table.columns[name])) for name in columns]
    keys_by_column = [set(map(_fold_mark, texts)) for texts in texts_by_column]
    all_keys = set().union(*keys_by_column)
    shared = _interpret_shared_marks(all_keys)
    if not earlier and all_keys - {""} == {"-1", "0"}:  # Access writes true as -1.
        shared["-1"] = True
    # The texts that may be a column's own word for ticked, such as its option's name.
    candidates = [{key for key in keys if shared.get(key, True)} for keys in keys_by_column]
    boxes = [
        index for index, name in enumerate(columns) if not _holds_write_ins(name, candidates[index])
    ]
    has_one_each = _has_one_mark_each(
        [candidates[index] for index in boxes], [keys_by_column[index] for index in boxes]
    )

    meanings = []
    for index, name in enumerate(columns):
        meaning = dict(shared)
        own_keys = candidates[index]
        if index not in boxes:
            meaning |= dict.fromkeys(own_keys, True)
        elif len(own_keys) == 1:
            (key,) = own_keys
            has_other_mark = bool(earlier and earlier[index][1])
            is_code = has_one_each and not (has_other_mark or _may_mean_missing(key))
            if is_code or _is_name_of(key, name):
                meaning[key] = True
        if earlier:
            no, yes = map(_fold_mark, earlier[index])
            meaning |= {yes: True, no: False, "": False}
        keys = {text: _fold_mark(text) for text in texts_by_column[index]}
        meanings.append({text: meaning[key] for text, key in keys.items() if key in meaning})
    return meanings


def _fold_mark(text: str) -> str:
    """Return the key by which a cell is compared with the known marks."""
    return _CODE_BEFORE_WORD.sub("", fold_case(text.replace(_EMOJI_STYLE, "")))


def _holds_write_ins(column: str, keys: Collection[str]) -> bool:
    """Return whether a `column` such as "Other (please specify)" has typed answers among `keys`."""
    typed = [key for key in keys if key not in KNOWN_MARKS and not _may_mean_missing(key)]
    return bool(_WRITE_IN_NAME.search(column)) and any(len(key.split()) > 1 for key in typed)


def _may_mean_missing(key: str) -> bool:
    """Return whether a cell, in lower case, may well say that nobody has answered."""
    return key in ("na", "n/a", "null") or is_usual_placeholder(key)


def _interpret_shared_marks(keys: Collection[str]) -> dict[str, bool]:
    """Return the meaning of each mark that is known, or that is one of a pair like "not quoted".

    `keys` are the distinct cells of all the target's columns, in lower case.
    """
    meaning: dict[str, bool] = {}
    for key in keys:
        negation = _NEGATION.fullmatch(key)
        if negation and (denied := negation[1] or negation[2]) in keys:
            meaning |= {denied: True, key: False}
        elif key.startswith("no to: "):  # Some survey tools put this before the option's name.
            meaning[key] = False
    meaning |= KNOWN_MARKS
    has_tick = any(meaning.get(key) for key in keys)
    return meaning | dict.fromkeys(_CROSSES, not has_tick)


def _has_one_mark_each(candidates: Sequence[set[str]], keys_by_column: Sequence[set[str]]) -> bool:
    """Return whether any text that is not a known no must mean ticked.

    `candidates` are those texts in each column, and `keys_by_column` are all its texts. That is so
    if each column has a text of its own, or if there is only one word and the rest is blank.
    """
    marks = [key for keys in candidates for key in keys]
    if any(len(keys) > 1 for keys in candidates):
        return False
    are_all_different = len(set(marks)) == len(marks) > 1
    # A row of zeros is how such a file says that no label applies.
    other_keys = set().union(*keys_by_column) - {"", "0"}
    return are_all_different or (len(other_keys) == 1 and not min(other_keys).isdigit())


def _is_name_of(key: str, column: str) -> bool:
    """Return whether a cell repeats its column's name, or the option in it: "Contact [Email]"."""
    option_at_end = rf"(?:^|[\W_]){re.escape(key)}\W*$"
    return not key.isdigit() and re.search(option_at_end, fold_case(column)) is not None


def read_ticks(
    table: Table, columns: Sequence[str], earlier: Sequence[Marks] = ()
) -> list[list[bool | None]]:
    """Return whether each cell of each of `columns` is ticked, with None for an empty one.

    `earlier` has each column's marks in the examples. Raise an `InputError` that names the first
    cell whose meaning is unclear.
    """
    ticks = []
    for name, meaning in zip(columns, interpret_marks(table, columns, earlier), strict=True):
        cells = format_cells(table.columns[name])
        for row, cell in enumerate(cells):
            if cell not in meaning:
                raise _unclear_mark_error(table.describe_cell(row, name), cell)
        ticks.append([meaning[cell] if cell else None for cell in cells])
    return ticks


def _unclear_mark_error(place: str, cell: str) -> InputError:
    """Return the error for the `cell` at `place`, which could mean ticked or not."""
    problem = (
        f"{place} holds {quote(cell)}, which could mean ticked or not. With several targets, each "
        "must hold 1 or 0, or words such as yes and no."
    )
    if not _may_mean_missing(_fold_mark(cell)):
        return InputError(problem)
    return InputError(problem, " If it means no label yet, pass ", unlabelled_option(cell), ".")


def find_marks(
    table: Table, columns: Sequence[str], earlier: Sequence[Marks] = ()
) -> tuple[Marks, ...]:
    """Return the texts with which each of `columns` writes not ticked and ticked.

    A column that lacks one takes it from the other columns if those agree, or else from the
    `earlier` marks, which are the examples'.
    """
    meanings = interpret_marks(table, columns, earlier)
    found = list(map(_choose_marks, columns, meanings))
    shared = []  # For not ticked and then ticked, the text on which the columns agree, or "".
    for texts in zip(*found, strict=True):
        spellings = sorted(filter(None, texts))
        keys = set(map(_fold_mark, spellings))
        is_common = len(keys) == 1 and (len(spellings) > 1 or keys <= KNOWN_MARKS.keys())
        shared.append(spellings[0] if is_common else "")
    fallbacks = earlier or [("", "")] * len(columns)
    marks = [
        (no or shared[0] or earlier_no, yes or shared[1] or earlier_yes)
        for (no, yes), (earlier_no, earlier_yes) in zip(found, fallbacks, strict=True)
    ]
    # Where each column repeats its option's name, one that nobody has ticked would do so too.
    repeat_names = any(
        _is_name_of(_fold_mark(yes), name)
        for name, (_, yes) in zip(columns, marks, strict=True)
        if yes
    )
    return tuple(
        (no, yes or (name if repeat_names else ""))
        for name, (no, yes) in zip(columns, marks, strict=True)
    )


def _choose_marks(column: str, meaning: Mapping[str, bool]) -> Marks:
    """Return one text for not ticked and one for ticked, from the `meaning` of a column's texts.

    Where the ticks are typed answers, a prediction gets the `column`'s name, and nobody's words.
    """
    text_by_truth = {meaning[text]: text for text in sorted(meaning)}
    if _holds_write_ins(column, [_fold_mark(text) for text in meaning if meaning[text]]):
        text_by_truth[True] = column
    return text_by_truth.get(False, ""), text_by_truth.get(True, "")


def to_tick_column(
    is_ticked: NDArray[np.bool_], has_tick: NDArray[np.bool_], marks: Marks, dtype: pl.DataType
) -> pl.Series:
    """Return one label's column of a filled file, in the `marks` of the input's column of `dtype`.

    `has_tick` is a mask of the rows to which any label applies. Where the marks leave an unticked
    cell empty, the other rows get 0, or they would pass for unlabelled.
    """
    no, yes = marks
    if dtype == pl.Boolean or not yes or _fold_mark(yes) in ("1.0", "1,0"):
        return pl.Series(is_ticked.astype(int))
    if yes.isdecimal() and no in ("", "0") and len(yes) <= _MAX_CODE_DIGITS:
        return pl.Series(is_ticked * int(yes))
    unticked = np.where(has_tick, no, no or "0")
    return pl.Series(np.where(is_ticked, yes, unticked)).replace("", None)
