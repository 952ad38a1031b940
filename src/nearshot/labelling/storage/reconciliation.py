"""Deciding which label counts for each row: the input's own, or the one in the file of labels.

A stored label counts unless someone has since given the row another label in the input itself.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from nearshot.labelling.storage.class_renames import (
    Renames,
    apply_renames,
    classes_in_value,
    classes_in_values,
    find_respellings,
    read_saved_renames,
)
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import UNTOUCHED, Entry, LabelFile, StoredRow
from nearshot.labelling.storage.row_matching import RowMatches, match_stored_rows
from nearshot.labelling.storage.unchanged_rows import is_same_label
from nearshot.targets.kind import TargetKind


class ReconciledLabels(NamedTuple):
    """The labels with which a job starts, or goes on. Rows go by their position in the input."""

    matches: RowMatches
    input_labels: dict[int, Any]
    """The input's own labels, in the file of labels' spelling but before any renames."""
    entries: dict[int, Entry]
    """The entry that counts for each row: first the input's, then the stored ones, oldest first."""
    absent_rows: list[StoredRow]
    """The stored rows that have a label, and were not found in the input."""
    n_overruled: int
    """How many stored labels, or clearings, give way to a label that the input has got since."""
    renames: Renames


def reconcile_labels(
    file: LabelFile, kind: TargetKind, input_rows: InputRows, input_entries: Mapping[int, Entry]
) -> ReconciledLabels:
    """Match the labels saved in `file` with the input's rows, and merge them with its own labels.

    `input_entries` are the input's own labels, by position. A saved label wins unless the input has
    since given the row another. The result holds the matches, the entry that counts for each row,
    the saved labels whose rows are gone, and the renames of classes. The file is not changed.
    """
    classes = dict(file.settings.get("classes", ()))
    renames = read_saved_renames(file, kind)
    input_labels = _restore_spellings(kind, input_entries, known={*classes, *renames})
    matches = match_stored_rows(file.stored_rows, input_rows, input_labels)

    input_renames = _select_input_renames(kind, renames, classes, matches, input_labels)
    renamed_labels = {
        row: apply_renames(kind, label, input_renames) for row, label in input_labels.items()
    }
    entries = {
        row: input_entries[row]._replace(value=label)
        for row, label in renamed_labels.items()
        if label is not None
    }

    # A stored label that the input overruled for a while has missed the renames of that time.
    missed_renames = {old: new for old, new in renames.items() if old not in classes}
    n_overruled = 0
    oldest_first = sorted(matches.rows.items(), key=lambda match: match[1].entry.stamp)
    for row, stored in oldest_first:
        rival = renamed_labels.get(row)
        if rival is None or _outranks_input(stored, input_labels[row], input_rows.modified_time):
            entries.pop(row, None)  # It moves to the end.
            entries[row] = _rename_entry(kind, stored.entry, missed_renames)
        elif stored.entry.action != "skip" and stored.entry.value != rival:
            n_overruled += 1

    matched_ids = {stored.id for stored in matches.rows.values()}
    absent_rows = [
        stored
        for stored in file.stored_rows
        if stored.id not in matched_ids and stored.entry.value is not None
    ]
    return ReconciledLabels(matches, input_labels, entries, absent_rows, n_overruled, renames)


def _restore_spellings(
    kind: TargetKind, input_entries: Mapping[int, Entry], known: Collection[str]
) -> dict[int, Any]:
    """Return the input's labels by position, undoing any respelling of the `known` classes.

    The values are the bare labels of `input_entries`. A spreadsheet may have saved the class 07 as
    7, for example.
    """
    input_classes = classes_in_values(kind, (entry.value for entry in input_entries.values()))
    spellings = find_respellings(input_classes, known)
    return {
        row: apply_renames(kind, entry.value, spellings) for row, entry in input_entries.items()
    }


def _outranks_input(stored: StoredRow, input_label: Any, input_modified_time: float) -> bool:
    """Return whether a row's saved label, skip or clearing overrides the input's own label.

    It does if `input_label` is nothing new: it is the label that the saved change overrode, or the
    saved label itself. It also does if the change is newer than `input_modified_time`, when the
    input was last written, and is not a skip.
    """
    if any(is_same_label(input_label, label) for label in (stored.replaces, stored.entry.value)):
        return True
    return stored.entry.action != "skip" and input_modified_time < stored.time


def _rename_entry(kind: TargetKind, entry: Entry, renames: Renames) -> Entry:
    """Return an entry with its classes renamed, or a cleared one if its label was removed.

    `renames` maps old class names to new ones, or to None for a class that was removed.
    """
    value = apply_renames(kind, entry.value, renames)
    if value is None and entry.value is not None:
        return UNTOUCHED._replace(stamp=entry.stamp)
    return entry._replace(value=value)


def _select_input_renames(
    kind: TargetKind,
    renames: Renames,
    classes: Collection[str],
    matches: RowMatches,
    input_labels: Mapping[int, Any],
) -> Renames:
    """Return those of the class `renames` that should be applied to the input's own labels.

    The input is never rewritten, so `input_labels` may use old names. A rename is left out if its
    old name is one of the present `classes` again, since the input is then taken to mean that
    class. But a rename or merge, unlike a removal, is kept if some row in `matches` shows the old
    meaning: the input still gives it the old name, and its saved label no longer has that name.
    """
    in_old_sense = set[str]()
    for row, stored in matches.rows.items():
        if input_labels.get(row) == stored.replaces:
            before = classes_in_value(kind, stored.replaces)
            in_old_sense |= before - classes_in_value(kind, stored.entry.value)
    return {
        old: new
        for old, new in renames.items()
        if old not in classes or (new is not None and old in in_old_sense)
    }
