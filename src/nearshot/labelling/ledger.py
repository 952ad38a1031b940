"""The labels and classes of one input. Each change is on disk before it is made here."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearshot.data import limits
from nearshot.data.cells import loosely, mended, spelled
from nearshot.data.codebook import Codebook
from nearshot.data.table import Table
from nearshot.data.targets.target import Array, Target
from nearshot.errors import InputError
from nearshot.labelling.following import follow
from nearshot.labelling.label_file import UNTOUCHED, Entry, LabelFile
from nearshot.labelling.picks import AT_RANDOM
from nearshot.wording import quote


class ChangedElsewhereError(InputError):
    def __init__(self, rows: list[int]) -> None:
        super().__init__("This was changed in another tab, so your change was not saved.")
        self.rows = rows


class Lesson(NamedTuple):
    """All that a model learns from, at one moment. The rows are in the order of their labels."""

    classes: tuple[tuple[str, str], ...]
    rows: tuple[int, ...]
    entries: tuple[Entry, ...]

    def y(self, kind: type[Target], start: int = 0) -> Array:
        return kind.from_json([entry.value for entry in self.entries[start:]])

    def drawn(self, start: int = 0) -> Array:
        return np.array([entry.picked == AT_RANDOM for entry in self.entries[start:]], dtype=bool)

    def extends(self, other: "Lesson") -> bool:
        n = len(other.rows)
        return (self.classes, self.rows[:n], self.entries[:n]) == other


class Ledger:
    def __init__(
        self,
        file: LabelFile,
        kind: type[Target],
        cells: Table,
        features: Collection[str],
        given: Mapping[int, Entry],
    ) -> None:
        """`cells` are each row's own, without the target. `given` are the input's labels."""
        self.file, self.kind, self.cells, self.given = file, kind, cells, given
        self.settings, self.entries, self.version = dict(file.settings), dict(given), 0
        found = follow(file.stored, cells, features)
        self._ids = {row: one.id for row, one in found.items()}
        self.overruled = 0
        """Labels of ours in rows that have since been labelled otherwise in the input."""
        for row, one in sorted(found.items(), key=lambda pair: pair[1].entry.stamp):
            if (own := given.get(row, UNTOUCHED).value) in (None, one.replaces, one.entry.value):
                self.entries.pop(row, None)
                self.entries[row] = one.entry
            else:
                self.overruled += one.entry.value not in (None, own)
        placed = set(self._ids.values())
        self.unmatched = [
            s for s in file.stored if s.id not in placed and s.entry.value is not None
        ]
        self.classes: dict[str, str] = dict(self.settings.get("classes", ()))
        for label in sorted(self.counts()):
            self.classes.setdefault(label, "")

    def entry(self, row: int) -> Entry:
        return self.entries.get(row, UNTOUCHED)

    def lesson(self) -> Lesson:
        labelled = {row: one for row, one in self.entries.items() if one.value is not None}
        return Lesson(tuple(self.classes.items()), tuple(labelled), tuple(labelled.values()))

    def counts(self) -> Counter[str]:
        y = self.lesson().y(self.kind)
        return Counter(c for row in range(len(y)) for c in self.kind.labels_in(y[row : row + 1]))

    def change(self, changes: Mapping[int, Entry]) -> None:
        """Each entry has the stamp that its sender last saw on the row."""
        if stale := [row for row, new in changes.items() if new.stamp != self.entry(row).stamp]:
            raise ChangedElsewhereError(stale)
        checked = {}
        for row, new in changes.items():
            old, has_value = self.entry(row), new.action in ("label", "check")
            value = self.kind.entered(new.value, self.classes) if has_value else None
            # Dropping a random row because it was corrected would flatter the estimate.
            picked = AT_RANDOM if old.picked == AT_RANDOM and new.action != "clear" else new.picked
            checked[row] = new._replace(value=value, picked=picked)
        self._save(checked)

    def set(self, **settings: Any) -> None:
        self._save({}, **settings)

    # Classes

    def adopt(self, codebook: Codebook) -> None:
        """What is new in it. So a class that was renamed or removed does not come back."""
        before, classes = self.settings.get("codebook", {}), dict(self.classes)
        for name, description in codebook.items():
            if name not in before or (name in classes and description != before[name]):
                classes[name] = description
        if "classes" not in self.settings:
            classes = {name: classes[name] for name in (*codebook, *classes)}
        self._save_classes(classes, {}, codebook=before | codebook)

    def add_class(self, name: str, description: str = "") -> str:
        limits.CLASSES.check(len(self.classes) + 1, "The list of classes")
        name = self._free(name)
        self._save_classes(self.classes | {name: _tidy(description)}, {})
        return name

    def edit_class(self, old: str, seen: str, name: str, description: str) -> None:
        """`seen` is the description that the sender last saw."""
        if self.classes.get(old) != seen:
            raise ChangedElsewhereError([])
        name = old if name == old else self._free(name, old)
        edited = {name if c == old else c: text for c, text in self.classes.items()}
        self._save_classes(edited | {name: _tidy(description)}, self._relabelled(old, name))

    def remove_class(self, old: str, into: str | None) -> None:
        """Its rows go `into` another class, or lose the label."""
        if old not in self.classes or (into is not None and into not in set(self.classes) - {old}):
            raise ChangedElsewhereError([])
        rest = {name: text for name, text in self.classes.items() if name != old}
        self._save_classes(rest, self._relabelled(old, into))

    def _free(self, name: str, but: str | None = None) -> str:
        if not (name := _tidy(name)):
            raise InputError("A class needs a name.")
        self.kind.check_label(name)
        if alike := [c for c in self.classes if c != but and loosely(c) == loosely(name)]:
            raise InputError(f"There is a class {quote(alike[0])} already.")
        return name

    def _relabelled(self, old: str, new: str | None) -> dict[int, Entry]:
        changes, (_, rows, entries) = {}, self.lesson()
        for row, entry in zip(rows, entries, strict=True):
            if (value := self.kind.relabelled(entry.value, old, new)) != entry.value:
                changes[row] = UNTOUCHED if value is None else entry._replace(value=value)
        return changes

    def _save_classes(
        self, classes: dict[str, str], changes: dict[int, Entry], **more: Any
    ) -> None:
        self._save(changes, classes=list(classes.items()), **more)
        self.classes = classes

    def _save(self, changes: Mapping[int, Entry], **settings: Any) -> None:
        new, stamps = [row for row in changes if row not in self._ids], {}
        with self.file.saving():
            for name, value in settings.items():
                self.file.put_setting(name, value)
            ids = dict(zip(new, map(self.file.put_row, new, self.cells_of(new)), strict=True))
            for row, entry in changes.items():
                own = self.given.get(row, UNTOUCHED).value
                stamps[row] = self.file.put_label(ids.get(row) or self._ids[row], entry, own)
        self._ids |= ids
        self.settings |= settings
        for row, entry in changes.items():
            self.entries[row] = entry.after(self.entries.pop(row, UNTOUCHED), stamps[row])
        self.version += 1

    def cells_of(self, rows: Sequence[int]) -> list[dict[str, str]]:
        columns = self.cells.take(np.array(rows, dtype=np.int64)).columns
        each = zip(*map(spelled, columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in each]


def _tidy(text: str) -> str:
    return " ".join(mended(text).split())
