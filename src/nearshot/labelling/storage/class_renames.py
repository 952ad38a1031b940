"""Keeping track of renamed, merged and removed classes, so that old labels can be read anew.

The input is never changed, so its own labels go on using the names that the classes once had. A
`value` here is one row's label as JSON has it: a class, a list of classes, a number, or None.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

import polars as pl

from nearshot.labelling.storage.label_file import LabelFile
from nearshot.labelling.storage.standard_spelling import standardise_column
from nearshot.targets.kind import TargetKind

Renames = dict[str, str | None]
"""The present name of each class that was renamed or merged, or None if it was removed."""
_PresentName = TypeVar("_PresentName", bound=str | None)


def read_saved_renames(file: LabelFile, kind: TargetKind) -> Renames:
    """Return the present name of each class that a file of labels has renamed, merged or removed.

    The keys are the old names, and a removed class maps to None. Version 1 of the file kept no such
    list. There, a class that is gone is taken to have become whatever most often replaced it in the
    rows that had it.
    """
    if "renames" in file.settings:
        return dict(file.settings["renames"])
    classes = dict(file.settings.get("classes", ()))
    replacements = defaultdict[str, Counter[str | None]](Counter)
    for stored in file.stored_rows:
        before = classes_in_value(kind, stored.replaces)
        after = classes_in_value(kind, stored.entry.value)
        gained = after - before
        for old in before - set(classes):
            replacements[old].update(gained if gained else [None])
    return {old: counts.most_common(1)[0][0] for old, counts in replacements.items()}


def add_rename(renames: Renames, old: str, new: str | None) -> Renames:
    """Return the map `renames`, of first to present class names, with `old` now called `new`.

    A `new` of None records that the class was removed. Earlier renames that led to `old` lead to
    `new` instead. A class that thereby has its first name again is left out.
    """
    combined = {old: new} | redirect_renames(renames, old, new)
    return {first: present for first, present in combined.items() if first != present}


def redirect_renames(
    present_names: Mapping[str, _PresentName], old: str, new: _PresentName
) -> dict[str, _PresentName]:
    """Return a map of classes' first to present names, after renaming the class `old` to `new`.

    It is a copy of `present_names` in which each value that equals `old` is `new`.
    """
    return {first: new if present == old else present for first, present in present_names.items()}


def find_respellings(labels: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Map each of the `labels` that a spreadsheet has respelled to its `known` class: 7 to 07.

    A spreadsheet respells a whole column, so only an unknown label is mapped, and only to a class
    that is missing from the labels. A label is left out if another unknown label or missing class
    is a spelling of the same value too.
    """
    unknown = [label for label in labels if label not in known]
    missing = [label for label in known if label not in labels]
    if not (unknown and missing):
        return {}
    names = unknown + missing
    standard = dict(zip(names, standardise_column(pl.Series(names))[0], strict=True))
    n_names = Counter(standard.values())
    missing_by_standard = {
        standard[label]: label for label in missing if n_names[standard[label]] == 2
    }
    return {
        label: missing_by_standard[standard[label]]
        for label in unknown
        if standard[label] in missing_by_standard
    }


def apply_renames(kind: TargetKind, value: Any, renames: Mapping[str, str | None]) -> Any:
    """Return a row's label with its classes renamed, or None if that leaves it with no label.

    `value` is the label in its JSON form for this `kind` of target. `renames` maps old names to new
    ones, or to None to remove a class. All the renames are made at once, so that two classes may
    swap names.
    """
    affected = sorted(classes_in_value(kind, value) & renames.keys())
    # No class has a name that starts with a space, so these temporary names cannot clash.
    for old in affected:
        value = kind.notation.replace_class(value, old, f" {old}")
    for old in affected:
        value = kind.notation.replace_class(value, f" {old}", renames[old])
    return value


def classes_in_value(kind: TargetKind, value: Any) -> set[str]:
    """Return the classes that one row's label names. A number, or None, names no class."""
    if value is None:
        return set()
    return set(kind.notation.classes_in_entry(value))


def classes_in_values(kind: TargetKind, values: Iterable[Any]) -> set[str]:
    """Return every class that is named in any of these rows' labels."""
    return {name for value in values for name in classes_in_value(kind, value)}
