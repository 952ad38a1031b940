"""Inference of one column's kind from its cells, and the fitting of a column of each kind."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from nearshot.data import dates, lists, numbers, times
from nearshot.data.cells import as_text, find_similar_pair, normalise_text
from nearshot.data.gaps import GapTolerance, column_kind_option, is_mostly_parseable
from nearshot.data.readable_columns import as_readable_text
from nearshot.data.table import DateOrder, Table
from nearshot.errors import InputError
from nearshot.features.columns import (
    CYCLE_DAYS,
    CategoryColumn,
    ChoicesColumn,
    Column,
    DateColumn,
    EncodedColumn,
    NumberColumn,
    TimeColumn,
)
from nearshot.notices import ColumnNotice, collect_notices, notify
from nearshot.wording import Option, quote

KIND_OPTION = Option("column", "NAME=KIND", python_text="columns={name: kind}")
"""The option that sets a column's kind, for use in messages."""
IGNORE_OPTION = Option("ignore", python_text="drop")
"""The option that leaves a column out, for use in messages."""

_MAX_LEVELS = 256
"""The most categories or options of one column that get an indicator."""
_MIN_DATE_SERIAL = 10_000
"""A day in 1927, as spreadsheets count."""
_MAX_DATE_SERIAL = 80_000
"""A day in 2119, as spreadsheets count."""
_MAX_UNSUSPICIOUS_LEVELS = 10
"""With more categories than this, most of them rare, a column may be figures that went unread."""
_MAX_SPELLINGS_TO_CLEAN = 2000
_MAX_FIGURE_LENGTH = 60
_MAX_LETTERS_PER_DIGIT = 3
_WORDS_IN_SENTENCE = 5
"""Cells with this many words on average are text, however often they repeat."""

_DIGIT_AT_EITHER_END = r"^\W*\w{0,3}\W*\d|\d\W*$"
"""A digit near the start or at the end of a cell, as in "ca. 10 to 20 kg" or "under 5"."""
_LETTER = r"\p{L}"
_DIGIT = r"\d"
_WORD = r"\S+"


class SpelledAlike(ColumnNotice):
    """A notice that two names which differ only in case or punctuation are kept apart."""

    names: tuple[str, str]
    kind: str
    """What they name, in the plural, such as "categories"."""
    says = (
        "{source:prefix}in column {column:quote}, {names:list} count as two {kind}. If they are "
        "one, spell them alike."
    )


class UnitFound(ColumnNotice):
    """A notice that cells such as 40.6 mm are read as numbers, without their unit."""

    unit: str
    says = "{source:prefix}column {column:quote} is read as numbers, in {unit:quote}."
    severity = "routine"


class ManyCategories(ColumnNotice):
    """A notice that a column has too many categories for each to get an indicator."""

    n_found: int
    n_kept: int
    says = (
        "{source:prefix}column {column:quote} has {n_found:,} categories. All but the {n_kept} "
        "most common count as one."
    )


class CouldBeChoices(ColumnNotice):
    """A notice that a cell such as 1,3 is read as a decimal, though it may list two options."""

    text: str
    option: Option
    says = (
        "{source:prefix}in column {column:quote}, {text:quote} is read as a decimal. If it lists "
        "ticked options, pass {option}."
    )


class FiguresUnread(ColumnNotice):
    """A notice that a column looks like numbers, dates or times, but cannot be parsed as them."""

    text: str
    read_as: str
    says = (
        "{source:prefix}column {column:quote} looks like numbers, dates or times, as in "
        "{text:quote}, but is read as {read_as}. Write them like 1234.5, 2024-03-31 or 14:05, or "
        "set its kind with {option}."
    )
    option = KIND_OPTION


def infer_column_kind(table: Table, name: str, *, alone: bool, encode_text: bool) -> str:
    """Infer the kind of the column `name`, such as "number" or "text", from its dtype and cells.

    The other kinds are "date", "time", "category" and "choices" (multiple-choice answers). A column
    that is `alone`, the only feature, is more readily taken for text. If `encode_text` is False, no
    text encoder is in use, so what would be text is a category.
    """
    column = table.columns[name]
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return "number"
    bare_values = table.parse_bare_numbers(name)
    if bare_values is not None and np.isfinite(bare_values).any():
        return "number"
    if column.dtype.is_temporal():
        return "time" if column.dtype in (pl.Duration, pl.Time) else "date"
    if column.dtype.is_nested():
        _check_holds_options(table, column)
        return "choices"
    return _infer_kind_from_text(table, column, alone=alone, encode_text=encode_text)


def _infer_kind_from_text(
    table: Table, column: pl.Series, *, alone: bool, encode_text: bool
) -> str:
    """Infer the kind of a column whose dtype does not settle it, by trying each kind on its text.

    The result is "choices" (multiple-choice answers), "date", "number", "time", "text" or
    "category". Text is more readily inferred if the column is `alone`, the only feature, and never
    if `encode_text` is False, which means that no text encoder is in use.
    """
    texts = as_text(column).drop_nulls()
    spellings = texts.unique().to_list()
    # So many spellings are text however they are wrapped, and cleaning them all takes time.
    has_many_spellings = len(spellings) > _MAX_SPELLINGS_TO_CLEAN
    messages = texts if has_many_spellings else as_readable_text(texts).drop_nulls()
    # Numbers in a categorical column are codes, or it would not have been made one.
    is_categorical = column.dtype in (pl.Categorical, pl.Enum)
    are_bare_numbers = not texts.cast(pl.Float64, strict=False).has_nulls()
    if not are_bare_numbers:
        # Markup is full of separators, such as the semicolons of its styles.
        if all(lists.are_choices(table, Counter(cells.to_list())) for cells in (texts, messages)):
            return "choices"
        if dates.holds_dates(dates.respell_rare_orders(texts, table.date_order)):
            return "date"
    if not is_categorical and _holds_quantities(texts, spellings):
        return "number"
    if is_mostly_parseable(texts, times.parse_time):
        return "time"

    are_numeric_codes = is_categorical and are_bare_numbers
    # Categories are matched as they are spelled, so they cannot be wrapped in several ways.
    is_wrapped_variously = messages.n_unique() < len(spellings)
    is_markup = _is_mostly_markup(texts, messages)
    is_text = is_markup or _is_free_text(texts if is_wrapped_variously else messages, alone=alone)
    if encode_text and not are_numeric_codes and is_text:
        warn_of_unparsed_numbers(table, texts, read_as="sentences")
        return "text"
    if not is_categorical and len(spellings) > max(_MAX_UNSUSPICIOUS_LEVELS, len(texts) / 2):
        warn_of_unparsed_numbers(table, texts, read_as="categories")
    return "category"


def _is_mostly_markup(texts: pl.Series, messages: pl.Series) -> bool:
    """Return whether most `texts` have tags that their readable texts, `messages`, lack."""
    n_tagged, n_still_tagged = (int(cells.str.contains("<").sum()) for cells in (texts, messages))
    return 2 * (n_tagged - n_still_tagged) > len(texts)


def warn_of_unparsed_numbers(table: Table, texts: pl.Series, read_as: str) -> None:
    """Warn if most cells of `texts`, a column of `table`, look like numbers that did not parse.

    Such a cell is short, has a digit near its start or at its end, and has few letters, like
    "10 to 20". `read_as` says what the column is read as instead: "sentences" or "categories".
    """
    n_letters = texts.str.count_matches(_LETTER)
    n_digits = texts.str.count_matches(_DIGIT)
    is_figure = (
        texts.str.contains(_DIGIT_AT_EITHER_END)
        & (n_letters <= _MAX_LETTERS_PER_DIGIT * n_digits)
        & (texts.str.len_chars() <= _MAX_FIGURE_LENGTH)
    )
    if 2 * is_figure.sum() > len(texts):
        notify(FiguresUnread(table.source, texts.name, texts.filter(is_figure)[0], read_as))


def _check_holds_options(table: Table, column: pl.Series) -> None:
    """Raise an `InputError` unless a column of lists or structs holds lists of strings or integers.

    Only those can be read as multiple-choice answers. `table` supplies the file's name for the
    error.
    """
    if isinstance(column.dtype, pl.List):
        item_dtype = column.dtype.inner
        if item_dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null) or item_dtype.is_integer():
            return
    cause = f"{table.message_prefix}column {quote(column.name)} holds lists or records."
    raise InputError(
        f"{cause} Give each number a column, or leave it out with ", IGNORE_OPTION, "."
    )


def _holds_quantities(texts: pl.Series, spellings: list[str]) -> bool:
    """Return whether a column of text is numbers, numbers with a unit, or "true" and "false".

    `spellings` are its distinct cells.
    """
    if numbers.holds_numbers(texts):
        return True
    if {text.casefold() for text in spellings} == set(numbers.TRUTH_VALUES):
        return True
    return _infer_unit(texts) != ""


def _infer_unit(texts: pl.Series) -> str:
    """Return the unit of a column of texts such as "40.6 mm", or "" if it has none.

    A unit counts only if the cells are numbers once it is removed.
    """
    unit = numbers.find_shared_unit(texts)
    if unit and numbers.holds_numbers(numbers.strip_unit(texts, unit)):
        return unit
    return ""


def _is_free_text(texts: pl.Series, *, alone: bool) -> bool:
    """Return whether a column's cells are long or varied enough to be text, and not categories.

    They are if the distinct cells average five words. In a column that is `alone`, the only
    feature, two words suffice, or over half the cells being distinct. Any other column needs over
    half to be distinct, and also three words on average or many distinct cells: over 20, or over
    both 5 and 80% of the cells.
    """
    if texts.is_empty():
        return False
    spellings = texts.unique()
    mean_words = np.mean(spellings.str.count_matches(_WORD).to_numpy())
    is_varied = len(spellings) > len(texts) / 2
    if mean_words >= _WORDS_IN_SENTENCE:
        return True
    if alone:
        return bool(is_varied or mean_words >= 2)
    # Cells of a word or two, such as names, must be many or else nearly all different.
    max_categories = min(20, max(5, 0.8 * len(texts)))
    return bool(is_varied and (mean_words >= 3 or len(spellings) > max_categories))


def _fit_number_column(table: Table, name: str, gaps: GapTolerance) -> NumberColumn:
    """Return a reader for the column `name`, with the number format of the examples in `table`.

    `gaps` says which cells that are not numbers count as missing: signs such as NA ("marks"), also
    text with no digit ("words"), or any ("slips"). Any other raises an `InputError`.
    """
    cells = table.columns[name]
    column = NumberColumn(name=name, gaps=gaps)
    if table.decimal_mark and table.parse_bare_numbers(name) is not None:
        column = column.model_copy(update={"decimal_mark": table.decimal_mark})
    elif not cells.dtype.is_numeric() and cells.dtype != pl.Boolean:
        column = _with_number_format(column, table, as_text(cells))

    with collect_notices():  # The notices are given when the features are read.
        values = column.read(table)
    values = values[~np.isnan(values)]
    if values.size and values.min() >= _MIN_DATE_SERIAL and values.max() <= _MAX_DATE_SERIAL:
        return column.model_copy(update={"serials": True})
    return column


def _with_number_format(column: NumberColumn, table: Table, texts: pl.Series) -> NumberColumn:
    """Return a copy of `column` that records how the numbers in its cells, `texts`, are written.

    That is their unit, decimal mark, thousands separators and % signs, and whether a credit such as
    "7.20 CR" is negative. Each choice that the user might doubt gets a notice about `table`.
    """
    name = texts.name
    unit = "" if numbers.holds_numbers(texts) else _infer_unit(texts)
    if unit:
        notify(UnitFound(table.source, name, unit))
        texts = numbers.strip_unit(texts, unit)

    spellings = texts.drop_nulls().unique(maintain_order=True).to_list()
    is_formatted = table.parse_bare_numbers(name) is None
    decimal_mark = numbers.infer_decimal_mark(spellings) or table.decimal_mark
    if not decimal_mark and is_formatted and numbers.points_mark_thousands(spellings):
        decimal_mark = ","
        numbers.warn_of_assumed_mark(table, texts, spellings, decimal_mark)
    if is_formatted and lists.could_be_option_pairs(spellings):
        pair = next(text for text in spellings if "," in text)
        notify(CouldBeChoices(table.source, name, pair, column_kind_option(name, "choices")))

    number_format = {
        "decimal_mark": decimal_mark,
        "percent": numbers.has_percent_signs(texts),
        "unit": unit,
        "credit_sign": numbers.infer_credit_sign(table, texts),
        "grouped": is_formatted and numbers.has_thousands_marks(spellings),
    }
    return column.model_copy(update=number_format)


def _fit_date_column(table: Table, name: str, gaps: GapTolerance) -> DateColumn:
    """Return a reader for the column `name`, with the date format of the examples in `table`.

    It records whether the day, month or year is first, the century of two-digit years, and which
    periods (day, week, year) get sine and cosine features. `gaps` says which cells that are not
    dates count as missing, and any other raises an `InputError`.
    """
    cells = table.columns[name]
    spellings = []
    if not cells.dtype.is_temporal():
        texts = as_text(cells).drop_nulls()
        dates.warn_if_year_looks_first(table, texts)
        spellings = dates.respell_rare_orders(texts, table.date_order).unique().to_list()
    order: DateOrder | None
    if table.date_order == "year":
        order = "year"
    else:
        order = dates.infer_date_order(spellings) or table.date_order
    first_year = dates.infer_first_year(spellings)
    column = DateColumn(name=name, order=order, first_year=first_year, gaps=gaps)
    return _with_cycles(column, table)


def _with_cycles(column: DateColumn, table: Table) -> DateColumn:
    """Return a copy of `column` with the cycles (day, week, year) that its dates in `table` cover.

    Each cycle gives a sine and a cosine feature of a date's phase, such as its place in the week.
    It is used if the dates span more than its length, and do not all have the same phase.
    """
    with collect_notices():  # The notices are given when the features are read.
        days = column.read(table)[:, 0]
    days = days[~np.isnan(days)]
    cycles = tuple(
        cycle
        for cycle, length in CYCLE_DAYS.items()
        if days.size and np.ptp(days) > length and np.ptp(days % length) > 0
    )
    return column.model_copy(update={"cycles": cycles})


def _fit_time_column(table: Table, name: str, gaps: GapTolerance) -> TimeColumn:
    """Return a reader for the column `name` as times or durations, fitted to the examples' `table`.

    It records whether 4:10 is MM:SS or HH:MM. `gaps` says which cells that are not times count as
    missing: signs such as NA ("marks"), also text with no digit ("words"), or any ("slips"). Any
    other raises an `InputError`.
    """
    # Only to refuse bad cells. The notices are given when the features are read.
    with collect_notices():
        times.read_times(table, name, gaps)
    return TimeColumn(name=name, gaps=gaps, minutes_first=times.infer_minutes_first(table, name))


def _fit_category_column(table: Table, name: str, gaps: GapTolerance) -> CategoryColumn:
    """Return a one-hot encoder for the column `name`, with its commonest categories in `table`.

    `gaps`, the rule for unparseable cells that every kind of column is given, is unused, since
    every cell is a valid category.
    """
    cell_counts = Counter(as_text(table.columns[name]).fill_null(""))
    level_counts: Counter[str] = Counter()
    for cell, n_rows in cell_counts.items():
        level_counts[normalise_text(cell)] += n_rows
    return CategoryColumn(name=name, levels=_choose_levels(table, name, level_counts))


def _fit_choices_column(table: Table, name: str, gaps: GapTolerance) -> ChoicesColumn:
    """Return a multi-hot encoder for the column `name`, of answers such as "Email; Phone".

    It records the separator and the commonest options in `table`. `gaps`, the rule for unparseable
    cells that every kind of column is given, is unused, since every cell is a valid list.
    """
    cell_counts = Counter(as_text(table.columns[name]).drop_nulls())
    separator = lists.infer_option_separator(cell_counts)
    write_in_separator = None if separator else lists.infer_write_in_separator(cell_counts)
    separator = separator or write_in_separator
    if separator is None:  # The cells do not look like choices, but the user may say they are.
        in_use = (
            candidate
            for candidate in lists.OPTION_SEPARATORS
            if any(candidate in cell for cell in cell_counts)
        )
        separator = next(in_use, lists.BRACKETS)
    option_counts = _count_options(cell_counts, separator, write_ins=False)
    write_ins = lists.has_write_ins(option_counts)
    if write_ins:
        option_counts = _count_options(cell_counts, separator, write_ins=True)
    if write_in_separator:  # An answer that one person typed says nothing of other rows.
        option_counts = Counter({option: n for option, n in option_counts.items() if n > 1})
    levels = _choose_levels(table, name, option_counts)
    return ChoicesColumn(name=name, separator=separator, levels=levels, write_ins=write_ins)


def _count_options(cell_counts: Counter[str], separator: str, *, write_ins: bool) -> Counter[str]:
    """Return each option's number of rows, given each distinct cell's."""
    option_counts: Counter[str] = Counter()
    for cell, n_rows in cell_counts.items():
        options = lists.split_options(cell, separator, write_ins=write_ins)
        option_counts.update(dict.fromkeys(options, n_rows))
    return option_counts


def _fit_text_column(table: Table, name: str, gaps: GapTolerance) -> EncodedColumn:
    """Return a record that the column `name` is free text, for a pretrained encoder to embed.

    Nothing is fitted. `table` and `gaps` are unused, and only match the signature of the functions
    for the other kinds of column.
    """
    return EncodedColumn(kind="text", name=name)


def _choose_levels(table: Table, name: str, counts: Counter[str]) -> tuple[str, ...]:
    """Return the categories of the column `name` that get a one-hot feature: the 256 commonest.

    `counts` gives each category's number of rows, and the commonest comes first. Notices tell the
    user if some are left out, or if two are spelled almost alike.
    """
    if len(counts) > _MAX_LEVELS:
        notify(ManyCategories(table.source, name, len(counts), _MAX_LEVELS))
    commonest_first = sorted(counts, key=lambda level: (-counts[level], level))
    levels = tuple(commonest_first[:_MAX_LEVELS])
    similar_pair = find_similar_pair(levels)
    if similar_pair:
        notify(SpelledAlike(table.source, name, similar_pair, "categories"))
    return levels


def refit_to_subset(column: Column, subset: Table) -> Column:
    """Return a column's reader, which was fitted to many examples, adapted to a `subset` of them.

    A one-hot column's categories, and the periods (day, week, year) that dates cover, are found
    afresh. All else, such as the decimal mark or multiple-choice options, is kept, since the subset
    may be too small to show it.
    """
    if isinstance(column, CategoryColumn):
        return _fit_category_column(subset, column.name, gaps="words")
    if isinstance(column, DateColumn):
        return _with_cycles(column, subset)
    return column


KINDS: dict[str, Callable[[Table, str, GapTolerance], Column]] = {
    "number": _fit_number_column,
    "date": _fit_date_column,
    "time": _fit_time_column,
    "category": _fit_category_column,
    "choices": _fit_choices_column,
    "text": _fit_text_column,
}
"""For each kind that a user can name, the function that fits such a column to the examples."""
