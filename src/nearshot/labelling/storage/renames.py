"""Reading the input's own labels under the names that their classes have now."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import polars as pl

from nearshot.labelling.storage.label_file import LabelFile
from nearshot.labelling.storage.standard_spelling import meanings
from nearshot.targets.kind import TargetKind

Renames = dict[str, str | None]
"""The present name of each class that was renamed or merged, or None if it was removed."""


def saved_renames(file: LabelFile, kind: TargetKind) -> Renames:
    """Return the file's renames. Version 1 kept none, but its rows show what became of a class."""
    if "renames" in file.settings:
        return dict(file.settings["renames"])
    classes = dict(file.settings.get("classes", ()))
    outcomes = defaultdict[str, Counter[Any]](Counter)
    for one in file.stored:
        before, after = labels_of(kind, one.replaces), labels_of(kind, one.entry.value)
        for old in before - set(classes):
            outcomes[old].update(after - before or [None])
    return {old: counts.most_common(1)[0][0] for old, counts in outcomes.items()}


def with_rename(renames: Renames, old: str, new: str | None) -> Renames:
    """Add one rename, and carry on the earlier ones that led to the `old` name."""
    carried = {first: new if last == old else last for first, last in renames.items()}
    return {first: last for first, last in ({old: new} | carried).items() if first != last}


def respellings(labels: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Map labels to the `known` ones that a spreadsheet has respelled, such as 7 to 07."""
    new = [label for label in labels if label not in known]
    absent = [label for label in known if label not in labels]
    if not (new and absent):
        return {}
    meant = dict(zip(new + absent, meanings(pl.Series(new + absent))[0], strict=True))
    times = Counter(meant.values())
    by_meaning = {meant[label]: label for label in absent if times[meant[label]] == 2}
    return {label: by_meaning[meant[label]] for label in new if meant[label] in by_meaning}


def renamed(kind: TargetKind, value: Any, renames: Mapping[str, str | None]) -> Any:
    """Return a value with all these renames made at once, so that two classes may swap names."""
    changed = sorted(labels_of(kind, value) & renames.keys())
    # No class has a name that starts with a space, so these cannot clash on the way.
    steps = [(old, f" {old}") for old in changed] + [(f" {old}", renames[old]) for old in changed]
    for old, new in steps:
        value = kind.notation.replace_class(value, old, new)
    return value


def labels_of(kind: TargetKind, value: Any) -> set[str]:
    if value is None:
        return set()
    return set(kind.notation.classes_in_entry(value))


def all_labels(kind: TargetKind, values: Iterable[Any]) -> set[str]:
    return {label for value in values for label in labels_of(kind, value)}
