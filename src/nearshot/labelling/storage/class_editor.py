"""Changing the list of classes, and with it the labels that use them.

Besides the classes and the labels, an edit keeps two settings up to date. "renames" maps each old
name of a class to its present one, for reading the input's own labels. "frozen_names" does the same
for each check, from the names that the classes had when the check's answers were frozen.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from nearshot.data.cells import fold_loosely, replace_surrogates
from nearshot.data.codebook import Codebook
from nearshot.errors import InputError
from nearshot.labelling.storage.class_renames import (
    Renames,
    add_rename,
    apply_renames,
    classes_in_value,
    redirect_renames,
)
from nearshot.labelling.storage.label_file import UNTOUCHED, Entry, StoredRow
from nearshot.labelling.storage.label_store import ChangedElsewhereError, LabelStore
from nearshot.targets.kind import TargetKind
from nearshot.wording import quote


@dataclass
class Removal:
    """A class that was merged or removed, and all that is needed to bring it back."""

    name: str
    into: str | None
    """The class into which it was merged, or None if its rows lost the label."""
    classes: Codebook
    """All the classes before the removal."""
    renames: Renames
    """The setting "renames" before the removal."""
    frozen_names: dict[str, Renames]
    """The setting "frozen_names" before the removal."""
    entries: dict[int, Entry]
    """The entries that had the class, as they were before, by position in the input."""
    absent_rows: list[StoredRow]
    """The stored rows that had the class but are not in the input, as they were before."""
    version: int
    """The store's version just after the removal."""
    later_renames: list[tuple[str, str]] = field(default_factory=list)
    """The old and the new name from each edit of a class since the removal, in order."""

    def present_names(self) -> dict[str, str]:
        """Map each other class's name, as it was when this class was removed, to its name now.

        The removed class itself is left out.
        """
        # Another class may have had the removed name meanwhile, so that name is not followed.
        names = {name: name for name in self.classes if name != self.name}
        for old, new in self.later_renames:
            names = redirect_renames(names, old, new)
        return names


class ClassEditor:
    """The edits that a person can make to a store's classes, each of which is saved at once.

    `store` holds the classes, and the labels that a rename, merge or removal changes too. An edit
    that names a class which is not there raises `ChangedElsewhereError`.
    """

    def __init__(self, store: LabelStore) -> None:
        self._store = store
        self.removals: list[Removal] = []
        """The merges and removals that can be undone, the latest last. A restart forgets them."""

    def adopt_codebook(self, codebook: Codebook) -> None:
        """Take over the classes, descriptions and order that are new in a codebook.

        A codebook is the user's list of class names with their descriptions. Its parts are new if
        no earlier codebook had them, so a class that was renamed or removed does not come back when
        the same codebook is passed again. Its order counts only for a new job, or for a rating's
        levels.
        """
        store = self._store
        adopted_before = store.settings.get("codebook", {})
        classes = dict(store.classes)
        for name, description in codebook.items():
            is_new = name not in adopted_before
            if is_new or (name in classes and description != adopted_before[name]):
                classes[name] = description
        names = list(classes)
        previous_order = store.settings.get("order", [])
        if "classes" not in store.settings:
            names = store.kind.notation.sort_classes(list(codebook), classes)
        elif store.kind.notation.levels_in(codebook) and list(codebook) != previous_order:
            names = self._order_like_codebook(names, codebook)
        self._save_without_relabelling(
            _reorder(classes, names),
            codebook=adopted_before | codebook,
            order=list(codebook) if codebook else previous_order,
        )

    def add(self, name: str, description: str = "", after: str | None = None) -> str:
        """Add a class, and return its name as it is stored, with its spacing tidied.

        If the classes are the ordered levels of a rating, and are words, the new one needs a place:
        `after` is the level just below it, or "" if it is to be the lowest. Raise `InputError` if
        the name is empty, taken or not allowed, or there would be too many classes.
        """
        store = self._store
        names = list(store.classes)
        store.kind.notation.check_class_count(len(names) + 1, "The list of classes")
        name = self._validate_name(name)
        if after and after not in names:
            raise ChangedElsewhereError
        names = store.kind.notation.insert_class(names, name, after)
        classes = store.classes | {name: _tidy_text(description)}
        self._save_without_relabelling(_reorder(classes, names))
        return name

    def move(self, name: str, after: str) -> None:
        """Move the class `name`, a level of an ordered rating, to just above the level `after`.

        If `after` is "", it becomes the lowest level.
        """
        classes = self._store.classes
        if name not in classes:
            raise ChangedElsewhereError
        others = [other for other in classes if other != name]
        self._save_without_relabelling(_reorder(classes, _insert_after(others, name, after)))

    def edit(self, old_name: str, seen_description: str, name: str, description: str) -> None:
        """Give the class `old_name` this `name` and `description`, and rename it in every label.

        `seen_description` is the description that the sender last saw. If the class has another by
        now, `ChangedElsewhereError` is raised.
        """
        classes = self._store.classes
        if classes.get(old_name) != seen_description:
            raise ChangedElsewhereError
        if name != old_name:
            self._refuse_if_sought(old_name)
            name = self._validate_name(name, replacing=old_name)
        names = [name if other == old_name else other for other in classes]
        edited = _reorder(classes | {name: _tidy_text(description)}, names)
        self._replace_class(self._reposition(edited, name), old_name, name)
        for removal in self.removals:
            removal.later_renames.append((old_name, name))

    def remove(self, name: str, into: str | None) -> None:
        """Remove the class `name`, and merge it into the class `into`.

        If `into` is None, the class is just taken out of the rows' labels.
        """
        store = self._store
        classes = store.classes
        remaining = {other: text for other, text in classes.items() if other != name}
        if name not in classes or (into is not None and into not in remaining):
            raise ChangedElsewhereError
        self._refuse_if_sought(name)
        if len(remaining) < 2 and store.settings.get("find"):
            raise InputError("A search needs a class for the other rows.")

        def has_class(entry: Entry) -> bool:
            """Return whether an entry's label names the class that is being removed."""
            return name in classes_in_value(store.kind, entry.value)

        renames = store.settings["renames"]
        frozen_names = store.settings.get("frozen_names", {})
        entries = {row: entry for row, entry in store.entries.items() if has_class(entry)}
        absent_rows = [stored for stored in store.absent_rows if has_class(stored.entry)]
        self._replace_class(remaining, name, into)
        self.removals.append(
            Removal(name, into, classes, renames, frozen_names, entries, absent_rows, store.version)
        )

    def restore(self, name: str) -> None:
        """Undo the latest merge or removal, which must be that of the class `name`.

        A row that the person has changed since keeps what it has now. Raise `InputError` if another
        class has taken the name meanwhile.
        """
        if not self.removals or self.removals[-1].name != name:
            raise ChangedElsewhereError
        store = self._store
        removal = self.removals[-1]
        self._validate_name(name)
        present_names = removal.present_names()

        def update_names(entry: Entry) -> Entry:
            """Return a row's entry from before a class was removed, with later renames applied."""
            return entry._replace(value=apply_renames(store.kind, entry.value, present_names))

        entries = {
            row: update_names(entry)
            for row, entry in removal.entries.items()
            if store.version_by_changed_row.get(row, 0) <= removal.version
        }
        absent_rows = [
            stored._replace(entry=update_names(stored.entry)) for stored in removal.absent_rows
        ]
        store.save_classes(
            self._reinsert_class(removal, present_names),
            entries,
            absent_rows,
            renames=_restore_renames(store.settings["renames"], removal),
            frozen_names=_restore_frozen_names(store.settings.get("frozen_names", {}), removal),
        )
        self.removals.pop()

    def set_kind(self, kind: TargetKind) -> None:
        """Switch the store to another kind of target, keeping the classes.

        Raise `InputError` if that kind cannot have them. Earlier removals can no longer be undone.
        """
        store = self._store
        has_own_order = bool(store.settings["order"])
        names = kind.notation.adopt_classes(list(store.classes), keep_order=has_own_order)
        self._save_without_relabelling(_reorder(store.classes, names), task=kind.task)
        store.kind = kind
        self.removals.clear()

    def _refuse_if_sought(self, name: str) -> None:
        """Raise an `InputError` if the job is a search for the class `name`."""
        if name == self._store.settings.get("find"):
            raise InputError(f"This job finds {quote(name)}, so only its description can change.")

    def _validate_name(self, name: str, replacing: str | None = None) -> str:
        """Return a class's new name, tidied, or raise `InputError` if it is unusable or taken.

        `replacing` is the present name of the class that is to have it, which is no obstacle. Names
        are compared by `fold_loosely`, so "Refund." is taken if "refund" is.
        """
        name = _tidy_text(name)
        if not name:
            raise InputError("A class needs a name.")
        self._store.kind.notation.check_class_name(name)
        for other in self._store.classes:
            if other != replacing and fold_loosely(other) == fold_loosely(name):
                raise InputError(f"There is a class {quote(other)} already.")
        return name

    def _order_like_codebook(self, names: list[str], codebook: Codebook) -> list[str]:
        """Return `names`, the ordered levels of a rating, in the order that `codebook` lists them.

        The codebook is the user's list of classes, and may use their old names. Raise `InputError`
        if it leaves out a level whose place in the new order is then unknown.
        """
        store = self._store
        renames = store.settings["renames"]
        present_names = (name if name in names else renames.get(name) for name in codebook)
        listed = list(dict.fromkeys(name for name in present_names if name in names))
        has_new_levels = len(names) > len(store.classes)
        is_in_order = [name for name in names if name in listed] == listed
        if is_in_order and not has_new_levels:
            return names
        target = quote(store.settings["target"])
        return store.kind.notation.sort_classes_or_refuse(listed, names, target)

    def _reposition(self, classes: Codebook, name: str) -> Codebook:
        """Return the `classes`, with `name` put in numeric order if they are numbered levels."""
        store = self._store
        before = list(store.classes)
        names = store.kind.notation.reposition_class(list(classes), name, before=before)
        return _reorder(classes, names)

    def _reinsert_class(self, removal: Removal, present_names: Mapping[str, str]) -> Codebook:
        """Return the store's classes with a removed one back after the class that preceded it.

        `present_names` maps the other classes' names at the time of the removal to today's.
        """
        name = removal.name
        names_then = list(removal.classes)
        index = names_then.index(name)
        after = present_names[names_then[index - 1]] if index > 0 else ""
        names = _insert_after(list(self._store.classes), name, after)
        classes = self._store.classes | {name: removal.classes[name]}
        return self._reposition(_reorder(classes, names), name)

    def _save_without_relabelling(self, classes: Codebook, **settings: object) -> None:
        """Save a new list of classes and these settings, when no row's label changes with them."""
        self._store.save_classes(classes, {}, [], **settings)

    def _replace_class(self, classes: Codebook, old: str, new: str | None) -> None:
        """Save a new list of `classes`, and put the class `new` for `old` in every label.

        That includes the labels of rows that the input lacks. If `new` is None, `old` is taken out
        of the labels instead.
        """
        store = self._store

        def relabel(entry: Entry) -> Entry:
            """Return a row's entry with the class `old` replaced by `new` in its label.

            If that leaves no label, the result is `UNTOUCHED`, the entry of a row never labelled.
            """
            if entry.value is None:
                return entry
            value = store.kind.notation.replace_class(entry.value, old, new)
            return UNTOUCHED if value is None else entry._replace(value=value)

        entries = {row: relabel(entry) for row, entry in store.entries.items()}
        changes = {row: entry for row, entry in entries.items() if entry != store.entries[row]}
        absent_rows = [stored._replace(entry=relabel(stored.entry)) for stored in store.absent_rows]
        changed_absent_rows = [
            after
            for after, before in zip(absent_rows, store.absent_rows, strict=True)
            if after != before
        ]
        settings: dict[str, object] = {}
        if old != new:
            settings["renames"] = add_rename(store.settings["renames"], old, new)
            settings["frozen_names"] = {
                check_id: redirect_renames(names, old, new)
                for check_id, names in store.settings.get("frozen_names", {}).items()
            }
        store.save_classes(classes, changes, changed_absent_rows, **settings)


def _restore_renames(renames: Renames, removal: Removal) -> Renames:
    """Return the map of old to present class names as it should be once `removal` is undone.

    The entries of `renames` from and to the removed class go back to what they were before it was
    removed.
    """
    name = removal.name
    unaffected = {old: new for old, new in renames.items() if old != name}
    return unaffected | {old: new for old, new in removal.renames.items() if name in (old, new)}


def _restore_frozen_names(frozen_names: dict[str, Renames], removal: Removal) -> dict[str, Renames]:
    """Return the class renames of each saved check as they should be once `removal` is undone.

    A check is an audit of predictions that were saved under the class names of its time.
    `frozen_names`, like the result, holds for each check's ID a map of those names to the present
    ones. A check that began after the class was removed never predicted it, and is left out.
    """
    restored = {}
    for check_id, names_before in removal.frozen_names.items():
        if check_id in frozen_names:
            removed = {
                frozen: name for frozen, name in names_before.items() if name == removal.name
            }
            restored[check_id] = frozen_names[check_id] | removed
    return restored


def _reorder(classes: Codebook, names: Iterable[str]) -> Codebook:
    """Return the classes that have these `names`, in that order, with their descriptions."""
    return {name: classes[name] for name in names}


def _insert_after(names: list[str], name: str, after: str) -> list[str]:
    """Return `names` with `name` inserted just behind `after`, or at the front if that is "".

    Raise `ChangedElsewhereError` if `after` is not among them.
    """
    if after and after not in names:
        raise ChangedElsewhereError
    index = names.index(after) + 1 if after else 0
    return [*names[:index], name, *names[index:]]


def _tidy_text(text: str) -> str:
    """Return typed text trimmed, with single spaces, and with any lone surrogates replaced."""
    return " ".join(replace_surrogates(text).split())
