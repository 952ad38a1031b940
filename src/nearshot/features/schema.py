"""Which columns become features, and of what kind: as the examples suggest, or as the user says."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from nearshot.data.cells import as_text
from nearshot.data.gaps import UnparseableCellError, column_kind_option
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.features.columns import Column, EncodedColumn
from nearshot.features.ids import drop_id_columns
from nearshot.features.kinds import (
    KIND_OPTION,
    KINDS,
    infer_column_kind,
    refit_to_subset,
    warn_of_unparsed_numbers,
)
from nearshot.features.text_columns import (
    find_prose_columns,
    revise_kinds_beside_prose,
    select_main_text_columns,
)
from nearshot.notices import (
    Notice,
    collect_notices,
    hold_column_notices,
    notify,
    notify_except_about,
)
from nearshot.wording import format_list, quote, suggest_choice

_MAX_LISTED_PER_KIND = 12


class ConstantColumns(Notice):
    """A notice that some columns are left out because they are the same in every example."""

    source: str
    columns: list[str]
    says = "{source:prefix}left out, as constant or empty in the examples: {columns:list}."
    severity = "routine"


class ColumnsRead(Notice):
    """A notice of the kind that each column is read as."""

    source: str
    summary: str
    says = "{source:prefix}read as {summary}. {option} changes one."
    severity = "routine"
    option = KIND_OPTION


@dataclass(frozen=True)
class ColumnOverrides:
    """What is known of the columns besides their cells, from the user or from an earlier fit."""

    keep: tuple[str, ...] = ()
    """The columns to use even if they are constant or look like IDs."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The kinds that the user gave, by column name."""
    settled: Mapping[str, Column] | None = None
    """The columns, by name, as fitted to a larger set of examples of which these are some."""
    only_settled: bool = False
    """Whether exactly those columns are used, as they are, however little these rows show."""
    choices: tuple[str, ...] = ()
    """The classes in words, for an encoder that is asked which one fits."""

    def __post_init__(self) -> None:
        """Raise an `InputError` if the user gave a column a kind that does not exist.

        The kinds are "number", "date", "time", "category", "choices" and "text".
        """
        for name, kind in self.columns.items():
            if not isinstance(kind, str) or kind not in KINDS:
                cause = f"Column {quote(name)} cannot be read as {quote(kind)}."
                raise InputError(f"{cause} {suggest_choice(str(kind), KINDS)}")


def infer_columns(
    table: Table, overrides: ColumnOverrides, *, encode_text: bool
) -> tuple[Column, ...] | None:
    """Return a fitted reader for each column of the examples' `table` that is to become features.

    `overrides` holds the user's choices of columns to keep and of their kinds, and any readers from
    an earlier fit, which are reused. The result is None for a matrix of numbers that is used as it
    is. Named columns are sorted, so that their order cannot matter, and IDs and constants among
    them are left out, unless kept or given a kind. If `encode_text` is False, no column is inferred
    to be text, and one that can only be text or images raises an `InputError`.
    """
    if overrides.only_settled and overrides.settled:
        return tuple(overrides.settled.values())
    if table.matrix is not None and not overrides.columns:
        return None
    given_kinds = _resolve_given_kinds(table, overrides)
    if table.form == "images" or (table.form == "texts" and not given_kinds):
        return (_sole_encoded_column(table, encode_text=encode_text),)
    if not encode_text and "text" in given_kinds.values():
        raise InputError("Texts need an encoder, but it is 'none'.")

    names = list(table.columns)
    requested = find_requested_columns(table, overrides)
    if table.form == "named":
        names = _informative_columns(table, requested)
    settled = overrides.settled or {}
    alone = len(names) == 1
    known_kinds = given_kinds | {name: column.kind for name, column in settled.items()}
    with hold_column_notices() as notices:
        first_kinds = {
            name: known_kinds.get(name)
            or infer_column_kind(table, name, alone=alone, encode_text=encode_text)
            for name in names
        }
    kinds = revise_kinds_beside_prose(table, first_kinds, requested)
    # Where a frame's own types say it all, there is nothing to tell.
    has_strings = any(table.columns[name].dtype == pl.String for name in names)
    if kinds and overrides.settled is None and (table.source or has_strings):
        notify(ColumnsRead(table.source, _summarise_kinds(kinds)))

    # A page number such as "e1043" must not stop a job that is about the text beside it.
    text_names = [name for name in names if kinds[name] == "text"]
    is_beside_prose = not alone and bool(find_prose_columns(table, text_names))
    with hold_column_notices() as fitting_notices:
        columns = tuple(
            refit_to_subset(settled[name], table)
            if name in settled
            else _fit_column(
                table, name, kinds[name], allows_slips=is_beside_prose or name in given_kinds
            )
            for name in names
        )
    # It is no news that there are many authors, or that a range of pages is no number.
    revised = [name for name in names if kinds[name] != first_kinds[name]]
    notify_except_about([*notices, *fitting_notices], revised)
    return columns


def infer_text_columns(table: Table, overrides: ColumnOverrides) -> tuple[Column, ...]:
    """Return just a table's main columns of text, without any message to the user.

    `overrides` holds the kinds of column that are already known. Unlike `infer_columns`, which fits
    columns of every kind, this works even if there is only one row, or none.
    """
    if table.form == "images" or table.matrix is not None:
        return ()
    known_kinds = _resolve_given_kinds(table, overrides)
    known_kinds |= {name: column.kind for name, column in (overrides.settled or {}).items()}
    names = list(table.columns)
    requested = find_requested_columns(table, overrides)
    if table.form == "named":
        protected = requested | set(known_kinds)
        with collect_notices():  # All that is not text is left out anyway.
            # In a single row, every column would count as constant.
            names = _informative_columns(table, protected) if len(table) > 1 else sorted(names)
    alone = len(names) == 1
    if table.form == "texts" or (alone and not len(table)):
        known_kinds.setdefault(names[0], "text")
    with collect_notices():
        kinds = {
            name: known_kinds.get(name)
            or infer_column_kind(table, name, alone=alone, encode_text=True)
            for name in names
        }
    text_names = [name for name in names if kinds[name] == "text"]
    main_names = select_main_text_columns(table, text_names, requested)
    return tuple(EncodedColumn(kind="text", name=name) for name in main_names)


def find_requested_columns(table: Table, overrides: ColumnOverrides) -> set[str]:
    """Return the names of the columns that the user asked for, which are never left out.

    They are those that `overrides` says to keep, or gives a kind.
    """
    kept = map(table.require_column, overrides.keep) if table.form == "named" else ()
    return {*kept, *_resolve_given_kinds(table, overrides)}


def _resolve_given_kinds(table: Table, overrides: ColumnOverrides) -> dict[str, str]:
    """Map each column whose kind the user gave in `overrides` to that kind, such as "category".

    The keys are spelled as in `table`, though the user may have typed another case or a position.
    """
    return {_resolve_name(table, name): kind for name, kind in overrides.columns.items()}


def _resolve_name(table: Table, name: str) -> str:
    """Return the table's own name for a column that the user named, or raise an `InputError`.

    An array's columns may be given by position, so that "2" is "x2".
    """
    if table.form == "array" and name.isdigit():
        positional_name = table.find_column(f"x{name}")
        if positional_name:
            return positional_name
    return table.require_column(name)


def _sole_encoded_column(table: Table, *, encode_text: bool) -> EncodedColumn:
    """Return the description of a table's only column, for a table made from texts or images.

    Those need a pretrained encoder, so this raises an `InputError` if `encode_text` is False.
    """
    if not encode_text:
        raise InputError(f"{table.form.capitalize()} need an encoder, but it is 'none'.")
    (cells,) = table.columns.values()
    if table.form == "images":
        return EncodedColumn(kind="image", name=cells.name)
    warn_of_unparsed_numbers(table, cells.drop_nulls(), read_as="sentences")
    return EncodedColumn(kind="text", name=cells.name)


def _informative_columns(table: Table, protected: set[str]) -> list[str]:
    """Return the sorted names of the columns that are `protected`, or neither constant nor IDs.

    Notices name the columns that are left out.
    """
    constant = []
    varying = []
    for name in sorted(table.columns):
        if name not in protected and _is_constant(table, name):
            constant.append(name)
        else:
            varying.append(name)
    informative = drop_id_columns(table, varying, protected)
    if constant:
        notify(ConstantColumns(table.source, constant))
    return informative


def _is_constant(table: Table, name: str) -> bool:
    """Return whether every cell of the column `name` is the same, or every cell is empty.

    A float column of infinities does not count, so that it later raises an error and is not just
    dropped.
    """
    column = table.columns[name]
    if table.parse_bare_numbers(name) is not None or column.dtype.is_integer():
        return column.n_unique() <= 1
    if column.dtype.is_float():
        return column.fill_nan(None).n_unique() <= 1 and not column.is_infinite().any()
    return as_text(column).n_unique() <= 1


def _fit_column(table: Table, name: str, kind: str, *, allows_slips: bool) -> Column:
    """Return a reader for the column `name` as `kind`, such as "date", fitted to `table`.

    With `allows_slips`, a cell that cannot be parsed counts as missing, unless none can and they
    are varied. Otherwise such a cell raises an `InputError` if it has a digit in it, as a typo
    would.
    """
    fit = KINDS[kind]
    if allows_slips:
        return fit(table, name, "slips")
    try:
        return fit(table, name, "words")
    except UnparseableCellError as error:
        remedy = (" To count such cells as missing, pass ", column_kind_option(name, kind), ".")
        raise InputError(*error.args, *remedy) from None


def _summarise_kinds(kind_by_name: Mapping[str, str]) -> str:
    """Return the columns of each kind in words, such as "number: 'age', 'fee'; text: 'note'"."""
    names_by_kind = defaultdict(list)
    for name, kind in kind_by_name.items():
        names_by_kind[kind].append(name)
    return "; ".join(
        f"{kind}: {format_list(names_by_kind[kind], _MAX_LISTED_PER_KIND)}"
        for kind in KINDS
        if kind in names_by_kind
    )
