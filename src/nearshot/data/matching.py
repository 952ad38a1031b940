"""Aligning new rows' columns with the examples': by name if both have names, else by position."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import column_from_cells, format_cells
from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.wording import Option, format_count, format_list, quote

_MAX_COLUMNS_LISTED = 50
_NUMBERED_REPEAT = re.compile(r"(.+) \(\d\d?\)")
"""The name given to a repeated column, such as "Labels (2)". The group is the original name."""


class RepeatsAbsent(Notice):
    """A notice that some of the examples' repeated columns are absent, and so count as empty."""

    source: str
    columns: list[str]
    says = "{source:prefix}fewer repeats than in the examples, so these are empty: {columns:list}."


def align_columns(table: Table, examples: Table, model_name: str = "the model") -> Table:
    """Return `table` with its columns aligned with the examples', or raise an `InputError`.

    If both have named columns, `table` is returned as it is, and `select_columns` finds each column
    later. Otherwise the columns are matched by position, unless `table` has all the examples'
    default names, such as "text". They take the examples' names or become a matrix like theirs.
    `model_name` is for the error about a wrong number of columns.
    """
    if table.form == examples.form == "named":
        return table
    if (table.form == "images") != (examples.form == "images"):
        if table.source:
            remedy = "Images come in a folder, or in a table with a column of their paths."
        else:
            remedy = "Pass images as a list of pathlib.Path objects or PIL images, not as strings."
        raise InputError(
            f"{table.message_prefix}examples and queries must both be images, or neither. {remedy}"
        )
    # Even unnamed examples have default names, such as "text", which a file may use.
    can_match_names = table.form == "named" and examples.matrix is None
    if can_match_names and set(examples.frame.columns) <= set(table.frame.columns):
        table = select_columns(table, examples.frame.columns)
    _check_width(table, examples.width, model_name)

    if examples.matrix is not None:
        if table.matrix is not None:
            return table
        numeric_columns = [read_numbers(table, name) for name in table.frame.columns]
        return Table(np.column_stack(numeric_columns), "array", guesses=table.guesses)
    if table.matrix is None and table.frame.columns == examples.frame.columns:
        return table
    new_names = dict(zip(table.frame.columns, examples.frame.columns, strict=True))
    return replace(table, cells=table.frame.rename(new_names))


def _check_width(table: Table, n_expected: int, model_name: str) -> None:
    """Raise an `InputError` unless the table has `n_expected` columns.

    If the table is not from a file, the message has scikit-learn's wording, with `model_name` as
    the estimator's name.
    """
    if table.width == n_expected:
        return
    if table.source and table.form == "texts":
        raise InputError(
            f"{table.message_prefix}its lines are one column of text, but the examples have "
            f"{n_expected:,} columns. Learn from only their text, with ",
            Option("use", "COLUMN"),
            ", or give a table that has them all.",
        )
    if table.source:
        expected = format_count(n_expected, "column")
        raise InputError(
            f"{table.message_prefix}the model knows no names, so give it just {expected}."
        )
    expecting = f"{model_name} is expecting {n_expected} features as input"
    raise InputError(f"X has {table.width} features, but {expecting}.")


def select_columns(table: Table, names: Sequence[str]) -> Table:
    """Return a table of just the columns in `names`, in that order and under exactly those names.

    Case and extra spaces are ignored if need be. An absent column raises an `InputError`, unless
    its name is that of a repeated header, such as "Labels (2)" beside "Labels". That is added
    empty.
    """
    if list(table.columns) == names:
        return table
    table = _add_absent_repeats(table, names)
    actual_names = {
        name: actual for name in names if (actual := table.find_column(name)) is not None
    }
    missing = [name for name in dict.fromkeys(names) if name not in actual_names]
    if missing:
        unused = [name for name in table.columns if name not in actual_names.values()]
        raise _missing_columns_error(table, missing, unused)
    columns = [table.columns[actual].alias(name) for name, actual in actual_names.items()]
    return replace(table, cells=pl.DataFrame(columns))


def _missing_columns_error(table: Table, missing: list[str], unused: list[str]) -> InputError:
    """Return the error for a table that lacks the `missing` columns, which the examples have.

    It suggests one of the table's `unused` columns, if one is spelled like the first missing one.
    """
    close_matches = get_close_matches(missing[0], unused, n=1)
    hint = f" Did you mean {quote(close_matches[0])}?" if close_matches else ""
    pronoun = "them" if len(missing) > 1 else "it"
    names = format_list(missing, _MAX_COLUMNS_LISTED)
    return InputError(
        f"{table.message_prefix}there is no column {names}, which the examples have.{hint} "
        f"Add {pronoun}, or leave {pronoun} out of the examples with ",
        Option("ignore", tuple(missing[:_MAX_COLUMNS_LISTED]), python_text="drop"),
        ".",
    )


def _add_absent_repeats(table: Table, names: Sequence[str]) -> Table:
    """Return the table with an empty column for each name such as "Labels (2)" that it lacks.

    Some tools export a list as repeated columns, which are read as Labels, Labels (2) and so on,
    and one file may have fewer than another. Such a name in `names` is added, with a notice, only
    if the table has the unnumbered column.
    """
    matches = (_NUMBERED_REPEAT.fullmatch(name) for name in names if not table.find_column(name))
    absent = [match[0] for match in matches if match and table.find_column(match[1])]
    if not absent:
        return table
    notify(RepeatsAbsent(table.source, absent))
    empty_columns = [pl.lit(None, pl.String).alias(name) for name in absent]
    return replace(table, cells=table.frame.with_columns(empty_columns))


def assign_row_ids(examples: Table, others: Table) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return an ID for each example, and one for each row of `others`, such that equal rows match.

    A row's ID is the position of the first row with the same text in all the examples' columns,
    counting through the examples and then through `others`.
    """
    combined = stack_tables(examples, align_columns(others, examples))
    rows = zip(*map(format_cells, combined.columns.values()), strict=True)
    first_position: dict[tuple[str, ...], int] = {}
    ids = np.array(
        [first_position.setdefault(row, position) for position, row in enumerate(rows)],
        dtype=np.int64,
    )
    return ids[: len(examples)], ids[len(examples) :]


def mask_new_rows(examples: Table, others: Table) -> NDArray[np.bool_]:
    """Return a mask of the rows of `others` that equal no example in all the examples' columns."""
    _, other_ids = assign_row_ids(examples, others)
    return other_ids >= len(examples)


def stack_tables(examples: Table, others: Table) -> Table:
    """Return one table of the examples and then the rows of `others`, in the examples' columns.

    The columns of `others` must have been matched to the examples' by `align_columns`. Any that it
    lacks is filled with nulls. The result has no line numbers from the files. For images, it has
    every row's digest but only the image files of `others`.
    """
    guesses = None
    if examples.guesses is not None:
        blanks = examples.guesses.clear(len(others))
        guesses = pl.concat(
            [examples.guesses, blanks if others.guesses is None else others.guesses]
        )
    if examples.matrix is not None:
        return Table(np.vstack([examples.cells, others.cells]), "array", guesses=guesses)
    columns = []
    for upper in examples.frame.get_columns():
        name = others.find_column(upper.name)
        lower = others.columns[name] if name else upper.clear(len(others))
        if upper.dtype == lower.dtype:
            columns.append(upper.clone().append(lower).rechunk())
        else:
            columns.append(column_from_cells(upper.name, upper.to_list() + lower.to_list()))
    cells = pl.DataFrame(columns)
    return replace(examples, cells=cells, lines=None, images=others.images, guesses=guesses)
