"""The labels and classes of one input. Each change is on disk before it is made here."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearshot.data.codebook import Codebook
from nearshot.errors import InputError
from nearshot.labelling.picks import AT_RANDOM
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import UNTOUCHED, Entry, LabelFile, Sighting, Stored
from nearshot.labelling.storage.reconciliation import resume
from nearshot.labelling.storage.renames import labels_of, renamed
from nearshot.targets.coder import CodingOptions
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array

Changes = Mapping[int, Entry]


class ChangedElsewhereError(InputError):
    def __init__(self, entries: Mapping[int, Entry] | None = None) -> None:
        super().__init__("This was changed elsewhere meanwhile, so your change was not saved.")
        self.entries = entries or {}
        """What the rows in question have now. It is empty if a class was changed."""


class LabelSnapshot(NamedTuple):
    """All that a model learns from, at one moment. The rows are in the order of their labels."""

    classes: tuple[tuple[str, str], ...]
    rows: tuple[int, ...]
    entries: tuple[Entry, ...]

    def y(self, kind: TargetKind, start: int = 0) -> Array:
        return kind.notation.from_json([entry.value for entry in self.entries[start:]])

    def drawn(self, start: int = 0) -> Array:
        return np.array([entry.picked == AT_RANDOM for entry in self.entries[start:]], dtype=bool)

    def extends(self, other: "LabelSnapshot") -> bool:
        n = len(other.rows)
        return (self.classes, self.rows[:n], self.entries[:n]) == other


class LabelStore:
    def __init__(
        self,
        file: LabelFile,
        kind: TargetKind,
        coding: CodingOptions,
        rows: InputRows,
        given: Mapping[int, Entry],
    ) -> None:
        """Find the stored rows in the input, and save what they look like now.

        `given` are the input's own labels.
        """
        self.file, self.kind, self.rows, self.given = file, kind, rows, given
        self._coding = coding
        self.settings, self.version = dict(file.settings), 0
        self.answered_at: dict[int, int] = {}
        """The version at which a person last changed each row, since the file was opened."""
        resumed = resume(file, kind, rows, given)
        self.entries, self.overruled = resumed.entries, resumed.overruled
        self.column_names = resumed.followed.columns
        """The input's name for each column of the stored rows."""
        self._own, self.absent = resumed.own, resumed.unmatched
        found = resumed.followed.rows
        self._ids = {row: one.id for row, one in found.items()}
        self._opening = resumed.followed.opening
        self.classes: Codebook = dict(self.settings.get("classes", ()))
        names = kind.notation.sort_classes([*self.classes], self.counts())
        self.classes = {name: self.classes.get(name, "") for name in names}
        self.settings["renames"] = resumed.renames
        with file.saving():
            file.put_setting("renames", resumed.renames)
            for one, seen in zip(found.values(), self._sightings(list(found)), strict=True):
                if seen != one.seen:
                    file.put_row(seen, one.id)
            for row, one in found.items():
                counts = self.entry(row).stamp == one.entry.stamp
                if counts and self._own.get(row) != one.replaces:
                    file.put_replaced(one.entry.stamp, self._own.get(row))

    @property
    def unmatched(self) -> list[Stored]:
        """The labels whose rows were not found, but for the input's own under a new name."""
        renames = self.settings["renames"]
        return [
            one
            for one in self.absent
            if one.entry.value == one.replaces
            or one.entry.value != renamed(self.kind, one.replaces, renames)
        ]

    @property
    def has_labels(self) -> bool:
        """Tell whether any row has a label, in the input or in the file of labels."""
        is_answered = any(entry.value is not None for entry in self.entries.values())
        return bool(is_answered or self.given or self.absent)

    def entry(self, row: int) -> Entry:
        return self.entries.get(row, UNTOUCHED)

    def snapshot(self) -> LabelSnapshot:
        labelled = {row: one for row, one in self.entries.items() if one.value is not None}
        return LabelSnapshot(tuple(self.classes.items()), tuple(labelled), tuple(labelled.values()))

    def counts(self) -> Counter[str]:
        values = (entry.value for entry in self.entries.values())
        return Counter(label for value in values for label in labels_of(self.kind, value))

    def change(self, changes: Changes, marked: Callable[[Changes], Changes] = dict) -> None:
        """Check and save these entries, each with the stamp that its sender last saw on the row.

        `marked` may add to them once they are checked.
        """
        stale = [row for row, new in changes.items() if new.stamp != self.entry(row).stamp]
        if stale:
            raise ChangedElsewhereError({row: self.entry(row) for row in stale})
        checked = {}
        for row, new in changes.items():
            old, has_value = self.entry(row), new.action in ("label", "check")
            value = self._entered(new.value) if has_value else None
            checked[row] = new._replace(value=value, picked=_picked(old, new))
        self._save(marked(checked))
        self.answered_at |= dict.fromkeys(checked, self.version)

    def _entered(self, typed: Any) -> Any:
        value = self.kind.notation.parse_entry(typed, self.classes)
        self.kind.coder.check_domain(value, self._coding)
        return value

    def set(self, **settings: Any) -> None:
        self._save({}, **settings)

    def save_classes(
        self,
        classes: Codebook,
        changes: Mapping[int, Entry],
        absent: Sequence[Stored],
        **settings: Any,
    ) -> None:
        """Save a new list of classes, with the labels that change because of it.

        `absent` are the changed labels whose rows are not in the input.
        """
        self._save(changes, absent, classes=list(classes.items()), **settings)
        self.classes = classes
        by_id = {one.id: one for one in [*self.absent, *absent]}
        self.absent = [one for one in by_id.values() if one.entry.value is not None]

    def _sightings(self, rows: Sequence[int]) -> list[Sighting]:
        return self.rows.sightings(rows, self._opening)

    def _save(
        self, changes: Mapping[int, Entry], absent: Sequence[Stored] = (), **settings: Any
    ) -> None:
        new, stamps = [row for row in changes if row not in self._ids], {}
        with self.file.saving():
            for name, value in settings.items():
                self.file.put_setting(name, value)
            ids = dict(zip(new, map(self.file.put_row, self._sightings(new)), strict=True))
            for row, entry in changes.items():
                own = self._own.get(row)
                stamps[row] = self.file.put_label(ids.get(row) or self._ids[row], entry, own)
            for one in absent:
                self.file.put_label(one.id, one.entry, one.replaces)
        self._ids |= ids
        self.settings |= settings
        for row, entry in changes.items():
            self.entries.pop(row, None)  # They stay in the order in which they were said.
            self.entries[row] = entry._replace(stamp=stamps[row])
        self.version += 1


def _picked(old: Entry, new: Entry) -> str | None:
    """Return how the row counts as picked. Correcting a random row leaves it one."""
    is_corrected = old.value is not None and new.action in ("label", "check")
    return old.picked if is_corrected and old.picked == AT_RANDOM else new.picked
