"""Working out how a file writes a multilabel target, from the cells of its examples."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from nearshot.data.cells import format_cells
from nearshot.data.label_sets import NO_LABELS, LabelSetFormat
from nearshot.data.lists import parse_bracketed_list, strip_write_in
from nearshot.data.separators import (
    LABEL_SEPARATORS,
    SHAREPOINT_SEPARATOR,
    LabelSplitter,
    find_compound_labels,
    find_possible_separator,
    infer_label_separator,
    separator_option,
    spell_joiner,
)
from nearshot.data.table import Table
from nearshot.data.tick_boxes import find_marks
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, Notice, notify
from nearshot.wording import Option


class SeparatorFound(ColumnNotice):
    """A notice that labels are split at a separator which the user did not name."""

    option: Option
    says = "{source:prefix}column {column:quote} is split into labels, as {option} would do."
    severity = "note"


class CompoundsKeptWhole(ColumnNotice):
    """A notice that some names hold the separator, but each count as one label."""

    labels: list[str]
    says = (
        "{source:prefix}in column {column:quote}, these are kept whole, as their parts never occur "
        "apart: {labels:list}. To split one, name its parts in {option}."
    )
    severity = "note"
    option = Option("classes")


class NothingSplit(ColumnNotice):
    """A notice that no row of a multilabel target has several labels, though one may be meant."""

    example: str
    option: Option
    says = (
        "{source:prefix}no row of column {column:quote} has several labels. If {example:quote} is "
        "several, pass {option}."
    )


class NothingTicked(Notice):
    """A notice that no row has a tick in any of the target's columns."""

    source: str
    columns: list[str]
    says = (
        "{source:prefix}no row has a tick in {columns:list}, so there is no label to learn. Mark "
        "the labels that apply with 1 or yes."
    )


def infer_label_set_format(
    table: Table, columns: Sequence[str], separator: str | None, known: Collection[str] = ()
) -> LabelSetFormat:
    """Infer how a multilabel target is written in the `columns` of a table.

    Several columns are tick boxes, one for each label. A single one holds JSON lists if every
    filled cell is a bracketed list, and otherwise text such as "a|b". `separator` is the text
    between labels, if the user named it. The `known` classes are never split.
    """
    if separator == "":
        raise InputError(Option("label_separator"), " cannot be empty.")
    if len(columns) > 1:
        marks = find_marks(table, columns)
        if any(no for no, _ in marks) and not any(yes for _, yes in marks):
            notify(NothingTicked(table.source, list(columns)))
        return LabelSetFormat("matrix", separator, tuple(columns), marks=marks)
    cells = {cell for name in columns for cell in format_cells(table.columns[name]) if cell}
    lists = {cell: items for cell in cells if (items := parse_bracketed_list(cell)) is not None}
    if cells and len(lists) == len(cells):
        return LabelSetFormat("json", separator)
    names = {*known, *(item for items in lists.values() for item in items)}
    texts = sorted(cells - lists.keys() - {NO_LABELS})

    in_use = separator or _choose_separator(texts, names)
    form = LabelSetFormat("text", separator, joiner=spell_joiner(texts, in_use))
    compounds = find_compound_labels(texts, in_use, names, is_named=separator is not None)
    splitter = LabelSplitter(form.separators)
    split_names = [name for name in names if splitter.split(name) != [name]]
    form = replace(form, compound_labels=tuple(sorted({*compounds, *split_names})))
    if not texts:
        return form

    if separator is None and in_use not in LABEL_SEPARATORS:
        notify(SeparatorFound(table.source, columns[0], separator_option(in_use)))
    unquoted = [
        name
        for name in compounds
        if strip_write_in(name) == name and not any(f'"{name}"' in text for text in texts)
    ]
    if unquoted:
        notify(CompoundsKeptWhole(table.source, columns[0], unquoted))
    if not any(len(items) > 1 for items in lists.values()):
        _report_unsplit(table.source, columns[0], set(texts) - names, form)
    return form


def _choose_separator(texts: Sequence[str], known: Collection[str]) -> str:
    """Return what separates the labels in a target's distinct cells, `texts`: "|" by default.

    Another sign than "|" or ";" must seem to join labels, and be in more of the cells than those.
    """
    has_sharepoint_sign = any(SHAREPOINT_SEPARATOR in text for text in texts)
    if has_sharepoint_sign and infer_label_separator(texts, known) == SHAREPOINT_SEPARATOR:
        return SHAREPOINT_SEPARATOR
    splitter = LabelSplitter(LABEL_SEPARATORS, known)
    usual_texts = {text for text in texts if len(splitter.split(text)) > 1}
    other_texts = [text for text in texts if text not in usual_texts]
    other = infer_label_separator(other_texts, known)
    if other:
        compounds = find_compound_labels(other_texts, other, known, is_named=False)
        other_splitter = LabelSplitter([other], [*known, *compounds])
        if sum(len(other_splitter.split(text)) > 1 for text in other_texts) > len(usual_texts):
            return other
    in_use = (sign for sign in LABEL_SEPARATORS if any(sign in text for text in usual_texts))
    return next(in_use, LABEL_SEPARATORS[0])


def _report_unsplit(source: str, column: str, texts: Collection[str], form: LabelSetFormat) -> None:
    """Warn if `form` splits none of the cells `texts`, though one holds what may be a separator."""
    splitter = LabelSplitter(form.separators, form.compound_labels or ())
    if any(len(splitter.split(text)) > 1 for text in texts):
        return
    found = find_possible_separator(texts)
    if found and found[1] != form.separator:
        example, separator = found
        notify(NothingSplit(source, column, example, separator_option(separator)))
