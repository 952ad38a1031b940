"""A file's labels: which rows have one, and which spellings are the same."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from nearshot.data.cells import fold, loosely, spell
from nearshot.data.gaps import DATABASE_NULL
from nearshot.data.lists import bracketed
from nearshot.data.table import Table
from nearshot.notices import ColumnNotice, Notice, notify
from nearshot.wording import Option


class SpellingsMerged(Notice):
    source: str
    spellings: list[str]
    label: str
    says = (
        "{source:prefix}{spellings:list} and {label:quote} count as one class. {option} keeps "
        "them apart."
    )
    option = Option("exact_labels")


class ListsOfOne(ColumnNotice):
    empty: int
    says = (
        "{source:prefix}column {column:quote} holds lists of at most one label, so each is read as "
        "that label, and [] as unlabelled ({empty:#row})."
    )


class ListsOfSeveral(ColumnNotice):
    says = (
        "{source:prefix}column {column:quote} holds lists, some of several labels, so each "
        "combination is one class, and [] is the class of rows where none applies."
    )


class NullsUnlabelled(ColumnNotice):
    rows: int
    says = r"{source:prefix}in column {column:quote}, \N counts as unlabelled ({rows:#row})."


class NullIsClass(ColumnNotice):
    label: str
    says = (
        "{source:prefix}in column {column:quote}, {label:quote} counts as a class. If those rows "
        "are unlabelled, empty the cells."
    )


def read_labels(table: Table, column: str, *, exact: bool, known: Sequence[str]) -> list[str]:
    """Empty where there is none. Labels take their `known` spelling."""
    cells = (
        table.columns[column].fill_nan(None)
        if table.columns[column].dtype.is_float()
        else table.columns[column]
    )
    labels = [
        "" if cell is None or not (text := spell(cell)).strip() else text
        for cell in cells.to_list()
    ]
    if nulls := labels.count(DATABASE_NULL):
        notify(NullsUnlabelled(table.source, column, nulls))
        labels = [label * (label != DATABASE_NULL) for label in labels]
    if null := sorted({"NULL", "(null)", "<null>", "#N/A"} & set(labels)):
        notify(NullIsClass(table.source, column, null[0]))
    labels = _without_lists(labels, known, table.source, column)
    return labels if exact else merge_spellings(labels, known, table.source)


def _without_lists(labels: list[str], known: Sequence[str], source: str, column: str) -> list[str]:
    """Lists are read as they were in the `known` labels, if there are any."""
    if not (lists := _lists_in(labels)):
        return labels
    earlier = _lists_in(known)
    if not earlier and (known or all(len(items) <= 1 for items in lists.values())):
        notify(ListsOfOne(source, column, sum(lists.get(label) == [] for label in labels)))
        short = {label: "".join(items) for label, items in lists.items() if len(items) <= 1}
        return [short.get(label, label) for label in labels]
    notify(ListsOfSeveral(source, column))
    first = {frozenset(lists[label]): label for label in sorted(lists, reverse=True)}
    first |= {frozenset(items): label for label, items in earlier.items()}
    return [first[frozenset(lists[label])] if label in lists else label for label in labels]


def _lists_in(labels: Sequence[str]) -> dict[str, list[str]]:
    return {
        label: items for label in set(labels) if (items := bracketed(label.strip())) is not None
    }


def merge_spellings(labels: list[str], known: Sequence[str], source: str) -> list[str]:
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label in filter(None, labels):
        spellings[loosely(label)][label] += 1
    chosen = {
        key: min(seen, key=lambda label: (-seen[label], len(label), label))
        for key, seen in spellings.items()
    }
    chosen |= {loosely(label): label for label in known}
    for key, seen in spellings.items():
        if others := sorted(set(seen) - {chosen[key], *known}):
            notify(SpellingsMerged(source, others, chosen[key]))
    # Known labels that are loosely the same were kept apart on purpose.
    own = {fold(label): label for label in known}
    merged = {
        label: own.get(fold(label), chosen[key])
        for key, seen in spellings.items()
        for label in seen
    }
    return [merged.get(label, label) for label in labels]
