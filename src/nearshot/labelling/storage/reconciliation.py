"""Joining the input's own labels with those in the file of labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nearshot.labelling.storage.following import Followed, follow, is_same_label
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import UNTOUCHED, Entry, LabelFile, Stored
from nearshot.labelling.storage.renames import (
    Renames,
    all_labels,
    labels_of,
    renamed,
    respellings,
    saved_renames,
)
from nearshot.targets.kind import TargetKind


class Resumed(NamedTuple):
    followed: Followed
    own: dict[int, Any]
    """The input's own labels, spelled as the file of labels knows them."""
    entries: dict[int, Entry]
    """What counts for each row, in the order in which it was said."""
    unmatched: list[Stored]
    """Stored labels whose rows were not found."""
    overruled: int
    """How many stored labels give way to labels that the input has got since."""
    renames: Renames


def resume(
    file: LabelFile, kind: TargetKind, rows: InputRows, given: Mapping[int, Entry]
) -> Resumed:
    """Work out what counts for each row, without changing the file. `given` is the input's."""
    classes, renames = dict(file.settings.get("classes", ())), saved_renames(file, kind)
    labels = all_labels(kind, (entry.value for entry in given.values()))
    spellings = respellings(labels, {*classes, *renames})
    own = {row: renamed(kind, entry.value, spellings) for row, entry in given.items()}
    followed = follow(file.stored, rows, own)

    in_force = _renames_in_force(kind, renames, classes, followed, own)
    values = {row: renamed(kind, value, in_force) for row, value in own.items()}
    entries = {row: given[row]._replace(value=v) for row, v in values.items() if v is not None}
    # A label that the input overruled for a while has missed the renames of that time.
    gone, overruled = {old: new for old, new in renames.items() if old not in classes}, 0
    for row, one in sorted(followed.rows.items(), key=lambda pair: pair[1].entry.stamp):
        known = (one.replaces, one.entry.value)
        is_known = any(is_same_label(own.get(row), label) for label in known)
        is_answer = one.entry.action != "skip"
        if values.get(row) is None or is_known or (is_answer and rows.modified < one.time):
            entries.pop(row, None)
            entries[row] = _with_renames(kind, one.entry, gone)
        else:
            overruled += is_answer and one.entry.value != values[row]

    placed = {one.id for one in followed.rows.values()}
    absent = [one for one in file.stored if one.id not in placed and one.entry.value is not None]
    return Resumed(followed, own, entries, absent, overruled, renames)


def _with_renames(kind: TargetKind, entry: Entry, renames: Renames) -> Entry:
    value = renamed(kind, entry.value, renames)
    is_removed = value is None and entry.value is not None
    return UNTOUCHED._replace(stamp=entry.stamp) if is_removed else entry._replace(value=value)


def _renames_in_force(
    kind: TargetKind,
    renames: Renames,
    classes: Mapping[str, str],
    followed: Followed,
    own: Mapping[int, Any],
) -> Renames:
    """Leave out the old names that are in use again, unless the input still has the old sense."""
    in_old_sense = set[str]()
    for row, one in followed.rows.items():
        if own.get(row) == one.replaces:
            in_old_sense |= labels_of(kind, one.replaces) - labels_of(kind, one.entry.value)
    return {
        old: new
        for old, new in renames.items()
        if old not in classes or (new is not None and old in in_old_sense)
    }
