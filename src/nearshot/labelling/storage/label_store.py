"""The labels and classes of one input. Each change is on disk before it is made in memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearshot.data.codebook import Codebook
from nearshot.errors import InputError
from nearshot.labelling.picks import AT_RANDOM
from nearshot.labelling.storage.class_renames import apply_renames, classes_in_value
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import UNTOUCHED, Entry, LabelFile, StoredRow
from nearshot.labelling.storage.reconciliation import reconcile_labels
from nearshot.targets.coder import CodingOptions
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array

Changes = Mapping[int, Entry]
"""A new entry for each of some rows, by their position in the input."""

_ACTIONS_WITH_LABEL = ("label", "check")


class ChangedElsewhereError(InputError):
    """A change was refused because its sender, such as a second tab, had an outdated view.

    `entries` holds the present label or skip of each row in question, by position, so that the
    sender can catch up. It is left out if a class was changed. The message is fixed.
    """

    def __init__(self, entries: Mapping[int, Entry] | None = None) -> None:
        super().__init__("This was changed elsewhere meanwhile, so your change was not saved.")
        self.entries = entries or {}
        """The present entries of the rows in question. It is empty if a class was changed."""


class LabelSnapshot(NamedTuple):
    """All the classes and labels that a model learns from, at one moment."""

    classes: tuple[tuple[str, str], ...]
    """The name and the description of each class."""
    rows: tuple[int, ...]
    """The positions of the labelled rows, in the order in which they got their labels."""
    entries: tuple[Entry, ...]
    """The entry of each of those rows."""

    def y(self, kind: TargetKind, start: int = 0) -> Array:
        """Return the labels as an array of target values, leaving out the first `start`."""
        return kind.notation.from_json([entry.value for entry in self.entries[start:]])

    def is_drawn_at_random(self, start: int = 0) -> NDArray[np.bool_]:
        """Return whether each labelled row was picked at random, leaving out the first `start`."""
        return np.array([entry.picked == AT_RANDOM for entry in self.entries[start:]], dtype=bool)

    def extends(self, earlier: "LabelSnapshot") -> bool:
        """Return whether this snapshot equals the `earlier` one, or only appends labels to it."""
        n_earlier = len(earlier.rows)
        return (
            self.classes == earlier.classes
            and self.rows[:n_earlier] == earlier.rows
            and self.entries[:n_earlier] == earlier.entries
        )

    def has_only_classes(self, names: Iterable[str]) -> bool:
        """Return whether every class of this snapshot is among these `names`.

        If one has since been renamed or removed, answers from the snapshot must not be shown.
        """
        return {name for name, _ in self.classes} <= set(names)


class LabelStore:
    """An input's labels, classes and settings, held in memory and kept in a file of labels.

    The labels saved in `file` are matched with `input_rows`, and merged with `input_entries`, the
    input's own labels. `kind` and `coding` decide what a valid label is. Rows go by their position
    in the input.
    """

    def __init__(
        self,
        file: LabelFile,
        kind: TargetKind,
        coding: CodingOptions,
        input_rows: InputRows,
        input_entries: Mapping[int, Entry],
    ) -> None:
        """Load the labels saved in `file`, match them with the input's rows, and update the file.

        The file gets each matched row's present cells and position. `input_entries` are the input's
        own labels, by position. `coding` may limit the labels that can be given: a target that is
        learned on a log scale cannot be negative.
        """
        self.file = file
        self.kind = kind
        self._coding = coding
        self.input_rows = input_rows
        self.input_entries = input_entries
        """The labels that the input itself has, whether or not they count."""
        self.settings = dict(file.settings)
        """The job's settings, which docs/reference/format.md lists."""
        self.version = 0
        """A number that rises with each saved change to the labels, the classes or the settings."""
        self.version_by_changed_row: dict[int, int] = {}
        """The `version` at which a person last changed each row, since the file was opened."""

        reconciled = reconcile_labels(file, kind, input_rows, input_entries)
        self.entries = reconciled.entries
        """The entry that counts for each row that has one, the most recently changed last."""
        self.absent_rows = reconciled.absent_rows
        """The stored rows that have a label, and were not found in the input."""
        self.n_overruled = reconciled.n_overruled
        """How many stored entries gave way, on opening, to a newer label in the input."""
        self.column_names = reconciled.matches.column_names
        """The input's name for each column of the stored rows."""
        self._input_labels = reconciled.input_labels
        self._id_by_row = {row: stored.id for row, stored in reconciled.matches.rows.items()}
        self._opening = reconciled.matches.opening
        self.classes = self._load_classes()
        """The description of each class, by its name, in order."""
        self.settings["renames"] = reconciled.renames
        with file.transaction():
            file.write_setting("renames", reconciled.renames)
            self._write_matched_rows(reconciled.matches.rows)

    @property
    def unmatched_rows(self) -> list[StoredRow]:
        """Return the saved labels whose rows are not in the input any more, to warn the person of.

        A label is left out if it came from the input, and was saved only because its class was
        renamed.
        """
        renames = self.settings["renames"]
        return [
            stored
            for stored in self.absent_rows
            if stored.entry.value == stored.replaces
            or stored.entry.value != apply_renames(self.kind, stored.replaces, renames)
        ]

    @property
    def has_labels(self) -> bool:
        """Return whether any row has a label, in the input or in the file of labels."""
        has_labelled_entry = any(entry.value is not None for entry in self.entries.values())
        return bool(has_labelled_entry or self.input_entries or self.absent_rows)

    def entry(self, row: int) -> Entry:
        """Return what was last done to the row at this position, or `UNTOUCHED` if nothing was."""
        return self.entries.get(row, UNTOUCHED)

    def snapshot(self) -> LabelSnapshot:
        """Return the present classes and labels, in a form that later changes leave alone."""
        labelled = {row: entry for row, entry in self.entries.items() if entry.value is not None}
        return LabelSnapshot(tuple(self.classes.items()), tuple(labelled), tuple(labelled.values()))

    def class_counts(self) -> Counter[str]:
        """Return the number of the input's rows that are labelled with each class."""
        values = (entry.value for entry in self.entries.values())
        return Counter(name for value in values for name in classes_in_value(self.kind, value))

    def save_changes(
        self, changes: Changes, add_marks: Callable[[Changes], Changes] = dict
    ) -> None:
        """Validate and save a person's labels, skips and clearings, by row: all of them, or none.

        Each entry's `stamp` must be the ID of the row's last change, as its sender saw it, or else
        `ChangedElsewhereError` is raised. `add_marks` may add notes to the validated entries, and
        returns them as they are to be saved.
        """
        stale_rows = [row for row, new in changes.items() if new.stamp != self.entry(row).stamp]
        if stale_rows:
            raise ChangedElsewhereError({row: self.entry(row) for row in stale_rows})
        checked = {}
        for row, new in changes.items():
            value = self._parse_label(new.value) if new.action in _ACTIONS_WITH_LABEL else None
            checked[row] = new._replace(value=value, picked=_resolve_picked(self.entry(row), new))
        self._save(add_marks(checked))
        self.version_by_changed_row |= dict.fromkeys(checked, self.version)

    def save_settings(self, **settings: object) -> None:
        """Save these settings in the file of labels, each in place of any earlier value."""
        self._save({}, (), **settings)

    def save_classes(
        self,
        classes: Codebook,
        changes: Changes,
        changed_absent_rows: Sequence[StoredRow],
        **settings: object,
    ) -> None:
        """Save a new list of classes, together with the labels and settings that change with it.

        `changes` are the new entries of rows in the input, and `changed_absent_rows` are stored
        rows that the input lacks, each with its new entry.
        """
        self._save(changes, changed_absent_rows, classes=list(classes.items()), **settings)
        self.classes = classes
        latest_by_id = {stored.id: stored for stored in [*self.absent_rows, *changed_absent_rows]}
        self.absent_rows = [
            stored for stored in latest_by_id.values() if stored.entry.value is not None
        ]

    def _load_classes(self) -> Codebook:
        """Return the saved classes, with any others that the labels use, all in their order.

        The result maps each name to its description, which is "" for a class that was not saved.
        """
        saved: Codebook = dict(self.settings.get("classes", ()))
        names = self.kind.notation.sort_classes(list(saved), self.class_counts())
        return {name: saved.get(name, "") for name in names}

    def _write_matched_rows(self, matched: Mapping[int, StoredRow]) -> None:
        """Update the file's records of labelled rows to what those rows look like in the input now.

        `matched` maps positions in the input to the saved rows found there. The update covers their
        cells and positions, and the input's own labels that the saved ones override. Call this only
        inside a transaction.
        """
        records = self.input_rows.build_records(list(matched), self._opening)
        for stored, record in zip(matched.values(), records, strict=True):
            if record != stored.record:
                self.file.write_row(record, stored.id)
        for row, stored in matched.items():
            is_in_force = self.entry(row).stamp == stored.entry.stamp
            input_label = self._input_labels.get(row)
            if is_in_force and input_label != stored.replaces:
                self.file.write_replaced_label(stored.entry.stamp, input_label)

    def _parse_label(self, entered: Any) -> Any:
        """Return what a person entered as a label, or raise `InputError` if it cannot be one."""
        value = self.kind.notation.parse_entry(entered, self.classes)
        self.kind.coder.check_domain(value, self._coding)
        return value

    def _save(
        self, changes: Changes, changed_absent_rows: Sequence[StoredRow] = (), **settings: object
    ) -> None:
        """Write labels and settings to the file in one transaction, and then apply them in memory.

        `changes` has the new entries (labels, skips or clearings) by position in the input.
        `changed_absent_rows` are saved rows that the input no longer has, each with its new entry.
        Those are only written to the file.
        """
        new_rows = [row for row in changes if row not in self._id_by_row]
        new_ids = {}
        stamps = {}
        with self.file.transaction():
            for name, value in settings.items():
                self.file.write_setting(name, value)
            for record in self.input_rows.build_records(new_rows, self._opening):
                new_ids[record.position] = self.file.write_row(record)
            for row, entry in changes.items():
                row_id = new_ids[row] if row in new_ids else self._id_by_row[row]
                stamps[row] = self.file.append_entry(row_id, entry, self._input_labels.get(row))
            for stored in changed_absent_rows:
                self.file.append_entry(stored.id, stored.entry, stored.replaces)
        self._id_by_row |= new_ids
        self.settings |= settings
        for row, entry in changes.items():
            self.entries.pop(row, None)  # The entries stay in the order in which they were made.
            self.entries[row] = entry._replace(stamp=stamps[row])
        self.version += 1


def _resolve_picked(old: Entry, new: Entry) -> str | None:
    """Return the reason to record for why a row was labelled, as entry `new` replaces `old`.

    It is the new entry's reason, such as "to learn". But a row that was drawn "at random" keeps
    that reason when its label is corrected.
    """
    is_correction = old.value is not None and new.action in _ACTIONS_WITH_LABEL
    return old.picked if is_correction and old.picked == AT_RANDOM else new.picked
