"""Changing the list of classes, and with it the labels that use them."""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from nearshot.data.cells import fold_loosely, replace_surrogates
from nearshot.data.codebook import Codebook
from nearshot.errors import InputError
from nearshot.labelling.storage.label_file import UNTOUCHED, Entry, Stored
from nearshot.labelling.storage.label_store import ChangedElsewhereError, LabelStore
from nearshot.labelling.storage.renames import Renames, labels_of, renamed, with_rename
from nearshot.targets.kind import TargetKind
from nearshot.wording import quote


@dataclass
class Removal:
    """A class that was merged or removed, and all that is needed to bring it back."""

    name: str
    into: str | None
    classes: Codebook
    renames: Renames
    entries: dict[int, Entry]
    absent: list[Stored]
    frozen_names: dict[str, Renames]
    """These five are as they were before. `entries` and `absent` hold only labels that changed."""
    version: int
    later_renames: list[tuple[str, str]] = field(default_factory=list)


class ClassEditor:
    def __init__(self, ledger: LabelStore) -> None:
        self._ledger = ledger
        self.removals: list[Removal] = []
        """Those that can be undone, the latest last. They are not kept over a restart."""

    def adopt(self, codebook: Codebook) -> None:
        """Take over what is new in a codebook. A renamed or removed class does not come back."""
        ledger = self._ledger
        before, classes = ledger.settings.get("codebook", {}), dict(ledger.classes)
        for name, description in codebook.items():
            if name not in before or (name in classes and description != before[name]):
                classes[name] = description
        names, last_order = list(classes), ledger.settings.get("order", [])
        if "classes" not in ledger.settings:
            names = ledger.kind.notation.sort_classes([*codebook], classes)
        elif ledger.kind.notation.levels_in(codebook) and list(codebook) != last_order:
            names = self._in_codebook_order(names, codebook)
        settings = {"codebook": before | codebook, "order": list(codebook) or last_order}
        ledger.save_classes({name: classes[name] for name in names}, {}, [], **settings)

    def add(self, name: str, description: str = "", after: str | None = None) -> str:
        """Add a class, and return its name as it is stored.

        A level in words needs its place: `after` is the level just below it, or "" for none.
        """
        ledger, names = self._ledger, [*self._ledger.classes]
        ledger.kind.notation.check_class_count(len(names) + 1, "The list of classes")
        name = self._free_name(name)
        if after and after not in names:
            raise ChangedElsewhereError
        names = ledger.kind.notation.insert_class(names, name, after)
        described = ledger.classes | {name: _tidy(description)}
        ledger.save_classes({one: described[one] for one in names}, {}, [])
        return name

    def move(self, name: str, after: str) -> None:
        """Put a level just above the level `after`, or lowest of all if that is ""."""
        classes = self._ledger.classes
        if name not in classes:
            raise ChangedElsewhereError
        names = _inserted([one for one in classes if one != name], name, after)
        self._ledger.save_classes({one: classes[one] for one in names}, {}, [])

    def edit(self, old: str, seen: str, name: str, description: str) -> None:
        """Rename or describe a class. `seen` is the description that the sender last saw."""
        classes = self._ledger.classes
        if classes.get(old) != seen:
            raise ChangedElsewhereError
        name = old if name == old else self._free_name(name, old)
        edited = {name if one == old else one: text for one, text in classes.items()}
        edited[name] = _tidy(description)
        self._replace(self._sorted_in(edited, name), old, name)
        for removal in self.removals:
            removal.later_renames.append((old, name))

    def remove(self, old: str, into: str | None) -> None:
        """Remove a class. Its rows go `into` another class, or lose the label."""
        ledger = self._ledger
        classes, renames = ledger.classes, ledger.settings["renames"]
        if old not in classes or (into is not None and into not in set(classes) - {old}):
            raise ChangedElsewhereError

        def has_it(entry: Entry) -> bool:
            return old in labels_of(ledger.kind, entry.value)

        entries = {row: entry for row, entry in ledger.entries.items() if has_it(entry)}
        absent = [one for one in ledger.absent if has_it(one.entry)]
        before = classes, renames, entries, absent, ledger.settings.get("frozen_names", {})
        self._replace({name: text for name, text in classes.items() if name != old}, old, into)
        self.removals.append(Removal(old, into, *before, ledger.version))

    def restore(self, name: str) -> None:
        """Undo the latest merge or removal, which must be that of this class.

        A row that the person has changed since keeps what it has now.
        """
        if not self.removals or self.removals[-1].name != name:
            raise ChangedElsewhereError
        ledger, removal = self._ledger, self.removals[-1]
        self._free_name(name)
        # Another class may have had this name meanwhile, and its renames are not this one's.
        present = {one: one for one in removal.classes if one != name}
        for old, new in removal.later_renames:
            present = {first: new if last == old else last for first, last in present.items()}

        def brought_back(entry: Entry) -> Entry:
            return entry._replace(value=renamed(ledger.kind, entry.value, present))

        entries = {
            row: brought_back(entry)
            for row, entry in removal.entries.items()
            if ledger.answered_at.get(row, 0) <= removal.version
        }
        absent = [one._replace(entry=brought_back(one.entry)) for one in removal.absent]
        renames = {old: new for old, new in ledger.settings["renames"].items() if old != name}
        renames |= {old: new for old, new in removal.renames.items() if name in (old, new)}
        below = takewhile(lambda one: one != name, removal.classes)
        after = ["", *(present[one] for one in below)][-1]
        described = ledger.classes | {name: removal.classes[name]}
        classes = {one: described[one] for one in _inserted([*ledger.classes], name, after)}
        frozen_names = _restored(ledger.settings.get("frozen_names", {}), removal)
        settings = {"renames": renames, "frozen_names": frozen_names}
        ledger.save_classes(self._sorted_in(classes, name), entries, absent, **settings)
        self.removals.pop()

    def set_kind(self, kind: TargetKind) -> None:
        """Keep the classes for another kind of target, or refuse if it cannot have them."""
        ledger, names = self._ledger, [*self._ledger.classes]
        names = kind.notation.adopt_classes(names, keep_order=bool(ledger.settings["order"]))
        ledger.save_classes({one: ledger.classes[one] for one in names}, {}, [], task=kind.task)
        ledger.kind = kind
        self.removals.clear()

    def _free_name(self, name: str, but: str | None = None) -> str:
        """Return the name as it will be stored, unless it is unusable or taken."""
        name = _tidy(name)
        if not name:
            raise InputError("A class needs a name.")
        self._ledger.kind.notation.check_class_name(name)
        for other in self._ledger.classes:
            if other != but and fold_loosely(other) == fold_loosely(name):
                raise InputError(f"There is a class {quote(other)} already.")
        return name

    def _in_codebook_order(self, names: list[str], codebook: Codebook) -> list[str]:
        """Order levels as a codebook does. Refuse if that leaves another level with no place."""
        ledger = self._ledger
        renames = ledger.settings["renames"]
        present = (one if one in names else renames.get(one) for one in codebook)
        listed = list(dict.fromkeys(one for one in present if one in names))
        has_new_levels = len(names) > len(ledger.classes)
        if not has_new_levels and [one for one in names if one in listed] == listed:
            return names
        return ledger.kind.notation.sort_classes_or_refuse(
            listed, names, quote(ledger.settings["target"])
        )

    def _sorted_in(self, classes: Codebook, name: str) -> Codebook:
        """Move a level that is a number to its place on a scale of numbers."""
        ledger = self._ledger
        names = ledger.kind.notation.reposition_class([*classes], name, before=[*ledger.classes])
        return {one: classes[one] for one in names}

    def _replace(self, classes: Codebook, old: str, new: str | None) -> None:
        """Save the classes, and put `new` for `old` in every label, even of absent rows."""
        ledger = self._ledger

        def relabelled(entry: Entry) -> Entry:
            if entry.value is None:
                return entry
            value = ledger.kind.notation.replace_class(entry.value, old, new)
            return UNTOUCHED if value is None else entry._replace(value=value)

        entries = {row: relabelled(entry) for row, entry in ledger.entries.items()}
        absent = [one._replace(entry=relabelled(one.entry)) for one in ledger.absent]
        settings: dict[str, Any] = {}
        if old != new:
            settings["renames"] = with_rename(ledger.settings["renames"], old, new)
            settings["frozen_names"] = {
                check: {first: new if now == old else now for first, now in names.items()}
                for check, names in ledger.settings.get("frozen_names", {}).items()
            }
        ledger.save_classes(
            classes,
            {row: entry for row, entry in entries.items() if entry != ledger.entries[row]},
            [one for one, before in zip(absent, ledger.absent, strict=True) if one != before],
            **settings,
        )


def _restored(frozen_names: dict[str, Renames], removal: Removal) -> dict[str, Renames]:
    """Return what each check's classes are called once a removal is undone.

    A check that began after the removal never told that class from the others, and is left out.
    """
    return {
        check: frozen_names[check]
        | {one: now for one, now in before.items() if now == removal.name}
        for check, before in removal.frozen_names.items()
        if check in frozen_names
    }


def _inserted(names: list[str], name: str, after: str) -> list[str]:
    if after and after not in names:
        raise ChangedElsewhereError
    place = names.index(after) + 1 if after else 0
    return [*names[:place], name, *names[place:]]


def _tidy(text: str) -> str:
    return " ".join(replace_surrogates(text).split())
