"""Reading a file's column of class labels: which rows have one, and which spellings are alike."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import polars as pl

from nearshot.data.cells import fold_case, fold_loosely, format_cell
from nearshot.data.gaps import DATABASE_NULL
from nearshot.data.lists import parse_bracketed_list
from nearshot.data.placeholders import unlabelled_option
from nearshot.data.table import Table
from nearshot.notices import ColumnNotice, Notice, notify
from nearshot.wording import Option

_NULL_LOOKALIKES = {"NULL", "(null)", "<null>", "#N/A"}
"""Labels that count as classes, though they may well have been meant as no label."""


class SpellingsMerged(Notice):
    """A notice that several spellings count as the one class `label`."""

    source: str
    spellings: list[str]
    label: str
    says = (
        "{source:prefix}{spellings:list} and {label:quote} count as one class. {option} keeps "
        "them apart."
    )
    option = Option("exact_labels")


class ListsOfOne(ColumnNotice):
    """A notice that a label written as a list, such as ["billing"], is read as its one item."""

    n_empty: int
    says = (
        "{source:prefix}column {column:quote} holds lists of at most one label, so each is read as "
        "that label, and [] as unlabelled ({n_empty:#row})."
    )
    severity = "routine"


class ListsOfSeveral(ColumnNotice):
    """A notice that each distinct list of labels is read as one class."""

    says = (
        "{source:prefix}column {column:quote} holds lists, some of several labels, so each "
        "combination is one class, and [] is the class of rows where none applies."
    )


class ListIsNewClass(ColumnNotice):
    """A notice that a list of several labels is one class, where the known classes are single."""

    example: str
    says = (
        "{source:prefix}in column {column:quote}, a list such as {example:quote} counts as one new "
        "class, since each row has one label here. For several, fit afresh with {option}."
    )
    option = Option("task", "multilabel", "a list for each row")


class NullsUnlabelled(ColumnNotice):
    """A notice that rows whose label is a database dump's null count as unlabelled."""

    n_rows: int
    says = r"{source:prefix}in column {column:quote}, \N counts as unlabelled ({n_rows:#row})."
    severity = "routine"


class NullIsClass(ColumnNotice):
    """A notice that a label which looks like a missing value, such as NULL, counts as a class."""

    label: str
    option: Option
    says = (
        "{source:prefix}in column {column:quote}, {label:quote} counts as a class. If those rows "
        "are unlabelled, pass {option}."
    )


def read_labels(table: Table, column: str, *, exact: bool, known: Sequence[str]) -> list[str]:
    """Return each row's label in `column` as text, with "" for an unlabelled row.

    Unless `exact` is set, labels that differ only in case, extra spaces or final ".,;:。" are
    merged, and take the spelling of a `known` class if one matches. In either case, `DATABASE_NULL`
    is unlabelled (the word NULL is a class), and a label written as a list, like ["a"], is made one
    class.
    """
    labels = _label_texts(table.columns[column])
    n_nulls = labels.count(DATABASE_NULL)
    if n_nulls:
        notify(NullsUnlabelled(table.source, column, n_nulls))
        labels = ["" if label == DATABASE_NULL else label for label in labels]
    lookalikes = _NULL_LOOKALIKES.intersection(labels)
    if lookalikes:
        label = min(lookalikes)
        notify(NullIsClass(table.source, column, label, unlabelled_option(label)))
    labels = _resolve_lists(labels, known, table.source, column)
    return labels if exact else merge_spellings(labels, known, table.source)


def _label_texts(column: pl.Series) -> list[str]:
    """Return each cell's text with its outer spaces kept, or "" if it is missing or only spaces."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    texts = ("" if cell is None else format_cell(cell) for cell in column.to_list())
    return [text if text.strip() else "" for text in texts]


def _resolve_lists(labels: list[str], known: Sequence[str], source: str, column: str) -> list[str]:
    """Return the rows' labels, with each that is written as a list, like ["a"], made one class.

    There are two ways. Normally ["a"] becomes "a", [] becomes unlabelled, and longer lists stay as
    they are. But if any `known` class is a list or, with none known, if some list has several
    items, then each combination of items is a class, so ["a", "b"] and ["b", "a"] get the same
    text. A notice says which way was taken, and names the file, `source`, and the `column`.
    """
    items_by_label = _parse_list_labels(labels)
    if not items_by_label:
        return labels
    items_by_known_class = _parse_list_labels(known)
    if known:
        combinations_are_classes = bool(items_by_known_class)
    else:
        combinations_are_classes = any(len(items) > 1 for items in items_by_label.values())

    if combinations_are_classes:
        notify(ListsOfSeveral(source, column))
        replacements = _unify_list_spellings(items_by_label, items_by_known_class)
    else:
        several = sorted(label for label, items in items_by_label.items() if len(items) > 1)
        if several:
            notify(ListIsNewClass(source, column, several[0]))
        else:
            n_empty = sum(items_by_label.get(label) == [] for label in labels)
            notify(ListsOfOne(source, column, n_empty))
        replacements = {
            label: "".join(items) for label, items in items_by_label.items() if len(items) <= 1
        }
    return [replacements.get(label, label) for label in labels]


def _parse_list_labels(labels: Sequence[str]) -> dict[str, list[str]]:
    """Map each label that is written as a bracketed list, such as '["a", "b"]', to its items."""
    return {
        label: items
        for label in set(labels)
        if (items := parse_bracketed_list(label.strip())) is not None
    }


def _unify_list_spellings(
    items_by_label: dict[str, list[str]], items_by_known_class: dict[str, list[str]]
) -> dict[str, str]:
    """Map each label that is a list to one text that all lists of the same items share.

    So '["a", "b"]' and '["b","a"]' become one class. The arguments map the text of each such label,
    and of each such known class, to its items. The shared text is a known class's if one has those
    items, and otherwise the first in sorted order.
    """
    spelling_by_items: dict[frozenset[str], str] = {}
    for label in sorted(items_by_label):
        spelling_by_items.setdefault(frozenset(items_by_label[label]), label)
    for label, items in items_by_known_class.items():
        spelling_by_items[frozenset(items)] = label
    return {label: spelling_by_items[frozenset(items)] for label, items in items_by_label.items()}


def merge_spellings(labels: list[str], known: Sequence[str], source: str) -> list[str]:
    """Return the labels, merging those that differ only in case, extra spaces or final ".,;:。".

    "Refund." and "refund" both become the `known` class that they match, if any, and otherwise
    whichever is commoner. A label that is exactly a `known` class stays as it is. A notice, which
    names the file `source`, tells the user of each merge.
    """
    counts_by_key: dict[str, Counter[str]] = defaultdict(Counter)
    for label in filter(None, labels):
        counts_by_key[fold_loosely(label)][label] += 1
    chosen_by_key = {key: _commonest_spelling(counts) for key, counts in counts_by_key.items()}
    chosen_by_key |= {fold_loosely(label): label for label in known}
    # Known classes that differ only in final punctuation were kept apart on purpose, so a closer
    # match with one of them overrules the group's spelling.
    known_by_folded = {fold_case(label): label for label in known}

    replacements = {}
    for key, counts in counts_by_key.items():
        chosen = chosen_by_key[key]
        variants = sorted(set(counts) - {chosen, *known})
        if variants:
            notify(SpellingsMerged(source, variants, chosen))
        for label in counts:
            if label not in known:
                replacements[label] = known_by_folded.get(fold_case(label), chosen)
    return [replacements.get(label, label) for label in labels]


def _commonest_spelling(counts: Counter[str]) -> str:
    """Return the text with the highest count. Ties go to the shortest, then alphabetically."""
    return min(counts, key=lambda text: (-counts[text], len(text), text))
