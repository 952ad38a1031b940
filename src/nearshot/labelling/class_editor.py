"""Changing the list of classes, and with it the labels that use them."""

from typing import Any

from nearshot.data.cells import loosely, mended
from nearshot.data.codebook import Codebook
from nearshot.errors import InputError
from nearshot.labelling.label_file import UNTOUCHED, Entry
from nearshot.labelling.ledger import ChangedElsewhereError, Ledger
from nearshot.labelling.renames import with_rename
from nearshot.wording import quote


class ClassEditor:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def adopt(self, codebook: Codebook) -> None:
        """Take over what is new in a codebook. A renamed or removed class does not come back."""
        ledger = self._ledger
        before, classes = ledger.settings.get("codebook", {}), dict(ledger.classes)
        for name, description in codebook.items():
            if name not in before or (name in classes and description != before[name]):
                classes[name] = description
        if "classes" not in ledger.settings:
            classes = {name: classes[name] for name in ledger.kind.listed([*codebook], classes)}
        ledger.save_classes(classes, {}, [], codebook=before | codebook)

    def add(self, name: str, description: str = "") -> None:
        ledger = self._ledger
        ledger.kind.check_count(len(ledger.classes) + 1, "The list of classes")
        name = self._free_name(name)
        described = ledger.classes | {name: _tidy(description)}
        names = ledger.kind.listed([*ledger.classes], [name])
        ledger.save_classes({one: described[one] for one in names}, {}, [])

    def edit(self, old: str, seen: str, name: str, description: str) -> None:
        """Rename or describe a class. `seen` is the description that the sender last saw."""
        classes = self._ledger.classes
        if classes.get(old) != seen:
            raise ChangedElsewhereError
        name = old if name == old else self._free_name(name, old)
        edited = {name if one == old else one: text for one, text in classes.items()}
        self._replace(edited | {name: _tidy(description)}, old, name)

    def remove(self, old: str, into: str | None) -> None:
        """Remove a class. Its rows go `into` another class, or lose the label."""
        classes = self._ledger.classes
        if old not in classes or (into is not None and into not in set(classes) - {old}):
            raise ChangedElsewhereError
        self._replace({name: text for name, text in classes.items() if name != old}, old, into)

    def _free_name(self, name: str, but: str | None = None) -> str:
        """Return the name as it will be stored, unless it is unusable or taken."""
        name = _tidy(name)
        if not name:
            raise InputError("A class needs a name.")
        self._ledger.kind.check_label(name)
        for other in self._ledger.classes:
            if other != but and loosely(other) == loosely(name):
                raise InputError(f"There is a class {quote(other)} already.")
        return name

    def _replace(self, classes: Codebook, old: str, new: str | None) -> None:
        """Save the classes, and put `new` for `old` in every label, even of absent rows."""
        ledger = self._ledger

        def relabelled(entry: Entry) -> Entry:
            if entry.value is None:
                return entry
            value = ledger.kind.relabelled(entry.value, old, new)
            return UNTOUCHED if value is None else entry._replace(value=value)

        entries = {row: relabelled(entry) for row, entry in ledger.entries.items()}
        absent = [one._replace(entry=relabelled(one.entry)) for one in ledger.absent]
        settings: dict[str, Any] = {}
        if old != new:
            settings["renames"] = with_rename(ledger.settings["renames"], old, new)
        ledger.save_classes(
            classes,
            {row: entry for row, entry in entries.items() if entry != ledger.entries[row]},
            [one for one, before in zip(absent, ledger.absent, strict=True) if one != before],
            **settings,
        )


def _tidy(text: str) -> str:
    return " ".join(mended(text).split())
