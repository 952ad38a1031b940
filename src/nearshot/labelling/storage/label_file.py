"""The file of labels: one SQLite database, which docs/reference/format.md describes."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from nearshot.errors import InputError
from nearshot.labelling.storage.database import Database, MemoryDatabase, is_busy
from nearshot.wording import Option

VERSION = 3
"""The version of the file's format that this release writes."""
_APPLICATION_ID = int.from_bytes(b"NSLB")
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    "PRAGMA user_version = 1",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE rows (id INTEGER PRIMARY KEY, position INTEGER NOT NULL, cells TEXT NOT NULL)",
    """CREATE TABLE labels (
        id INTEGER PRIMARY KEY, row INTEGER NOT NULL REFERENCES rows, action TEXT NOT NULL,
        value TEXT NOT NULL, picked TEXT, replaces TEXT NOT NULL,
        time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)""",
    """CREATE TABLE estimates (
        labels INTEGER PRIMARY KEY, accuracy REAL NOT NULL, lower REAL NOT NULL,
        upper REAL NOT NULL)""",
)
"""The statements that make a file of version 1. A new file is then migrated like an old one."""
_MIGRATIONS = {
    1: (
        "ALTER TABLE rows ADD COLUMN keys TEXT",
        "ALTER TABLE rows ADD COLUMN n_rows INTEGER",
        "ALTER TABLE rows ADD COLUMN opening INTEGER NOT NULL DEFAULT 0",
    ),
    2: (
        "ALTER TABLE labels ADD COLUMN marks TEXT",
        "ALTER TABLE estimates DROP COLUMN lower",
        "ALTER TABLE estimates DROP COLUMN upper",
    ),
}
"""For each old version, the statements that bring a file to the next one."""
_SELECT_CHANGES = """
    SELECT row, labels.id, action, value, picked, replaces, CAST(strftime('%s', time) AS INTEGER),
        marks, position, cells, keys, n_rows, opening
    FROM labels JOIN rows ON rows.id = row ORDER BY labels.id"""
"""The query for every change that was ever saved, the oldest first, each with its row's record."""

KeyColumns = tuple[str, ...]
"""A key, in the sense of a database: the names of columns that together may single out a row."""


class Mark(NamedTuple):
    """What a change to a row meant for one check of the model's frozen answers, or for a search."""

    check: int
    """The check's ID, or the search's, which is negative."""
    place: int | None
    """The index of the row's answer among the check's frozen answers, or None if it has none.

    In a search, it is how many rows were unread when this one was offered, or None if it was not.
    """
    is_right: bool = False
    """Whether that answer matched the label, with the classes as they were then."""
    turn: int = 0
    """A number that rises with each change. Unlike a stamp, it survives the renaming of a class."""


class Entry(NamedTuple):
    """What was last done to a row: its label, or the fact that it was skipped or cleared."""

    stamp: int
    """The change's ID in the file, which rises with each change. A label from the input has 0."""
    action: str
    """One of "label", "check" (a label that was looked at again), "skip" and "clear"."""
    value: Any
    """The label as JSON has it: a class, a list of classes or a number. None is no label."""
    picked: str | None
    """How the row came to be labelled, as `picks` words it. None if the person chose the row."""
    marks: tuple[Mark, ...] = ()
    """What the change meant for each check that existed at the time."""


UNTOUCHED = Entry(stamp=0, action="clear", value=None, picked=None)
"""The entry of a row that has never been labelled or skipped."""


class RowRecord(NamedTuple):
    """A row as it was when it was last seen in the input, by which it can be found again."""

    position: int
    """The row's index in the input."""
    cells: dict[str, str]
    """The row's cells as text, by column, without the target."""
    keys: list[KeyColumns] | None = None
    """The keys in which no other row was equal to this one. Version 1 did not record them."""
    n_rows: int | None = None
    """The number of rows that the input had. Version 1 did not record it."""
    opening: int = 0
    """A number shared by rows that were in the input together.

    It rises whenever the input is opened and some of the rows with the latest number are not found.
    """


class StoredRow(NamedTuple):
    """A row of the file of labels, with the last change that was made to it."""

    id: int
    """The row's ID in the file, which has nothing to do with its position in the input."""
    record: RowRecord
    entry: Entry
    replaces: Any
    """The label that the input itself gave the row when `entry` last counted, or None."""
    time: int
    """When the change was made, in seconds since 1970."""


class AccuracyEstimate(NamedTuple):
    """A point on a job's learning curve: the estimated accuracy after some number of labels."""

    n_labels: int
    """The number of labelled rows."""
    accuracy: float
    """The accuracy on the rows without a label, as it was estimated then."""

    def expected_mistakes(self, n_rows: int) -> float:
        """Return the number of wrong predictions that this estimate implies in a file of `n_rows`.

        The labelled rows count as right.
        """
        return (1 - self.accuracy) * max(0, n_rows - self.n_labels)


class LabelFile:
    """An open file of labels, for use by one thread at a time.

    It is an SQLite database at `path`, which is created if it is missing, or in memory if that is
    None. Labels are only ever appended, so a mistake can be traced. `settings` and `stored_rows`
    hold what was read when the file was opened, and later writes do not change them.
    """

    def __init__(self, path: Path | None) -> None:
        """Open and read the file at `path`, or create it. With no path, keep it in memory.

        Raise `InputError` if the file is in use, is damaged, or is not one that we can read.
        """
        self.path = path or Path(":memory:")
        self.database: Database | MemoryDatabase
        with _translate_opening_errors(self.path):
            prepare = partial(_prepare_tables, path=self.path)
            if path:
                self.database = Database(path, prepare, may_overwrite=_is_earlier_copy)
            else:
                self.database = MemoryDatabase(prepare)
            try:
                settings = self.database.read("SELECT name, value FROM settings")
                self.settings = {name: json.loads(value) for name, value in settings}
                self.stored_rows = _parse_stored_rows(self.database.read(_SELECT_CHANGES))
                points = self.database.read("SELECT * FROM estimates ORDER BY labels")
                self.curve = [AccuracyEstimate(*point) for point in points]
                """The learning curve so far, by rising number of labels. It is kept up to date."""
            except BaseException:
                self.close()
                raise

    @property
    def has_labels(self) -> bool:
        """Return whether any row had a label when the file was opened."""
        return any(stored.entry.value is not None for stored in self.stored_rows)

    def last_stamp(self) -> int:
        """Return the ID of the latest label, skip or clearing, or 0 if none. IDs only ever rise."""
        return int(self.database.read("SELECT coalesce(max(id), 0) FROM labels")[0][0])

    def close(self) -> None:
        """Close the file, which lets other programs open it."""
        self.database.close()

    def transaction(self) -> AbstractContextManager[None]:
        """Return a context whose writes are all on disk when it ends, or else none of them."""
        return self.database.transaction()

    def write_setting(self, name: str, value: object) -> None:
        """Write a setting as JSON, in place of any earlier value. It needs a `transaction`."""
        self.database.write("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def write_row(self, record: RowRecord, row_id: int | None = None) -> int:
        """Save a `record` of an input row's cells and position, and return its ID in the file.

        With `row_id`, it replaces the record that has that ID. Call this only inside `transaction`.
        """
        return self.database.write(
            "REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?)",
            row_id,
            record.position,
            json.dumps(record.cells),
            json.dumps(record.keys),
            record.n_rows,
            record.opening,
        )

    def append_entry(self, row_id: int, entry: Entry, replaces: Any) -> int:
        """Append a label, skip or clearing of the row with `row_id`, and return the change's ID.

        `entry` is the change, and its own `stamp` is not used. `replaces` is the label that the
        input itself gives the row, or None. Call this only inside `transaction`.
        """
        return self.database.write(
            "INSERT INTO labels (row, action, value, picked, replaces, marks) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            row_id,
            entry.action,
            json.dumps(entry.value),
            entry.picked,
            json.dumps(replaces),
            json.dumps(entry.marks),
        )

    def write_replaced_label(self, stamp: int, replaces: Any) -> None:
        """Record which of the input's own labels a saved change to a row overrides.

        `stamp` is the change's ID, and `replaces` is the label that the input gives that row, or
        None. Call this only inside `transaction`.
        """
        statement = "UPDATE labels SET replaces = ? WHERE id = ?"
        self.database.write(statement, json.dumps(replaces), stamp)

    def extend_curve(self, point: AccuracyEstimate) -> None:
        """Save a point as the last of the learning curve.

        Any point with as many labels or more is dropped, so an undo makes the curve shorter again.
        """
        if self.curve and self.curve[-1] == point:
            return
        with self.transaction():
            self.database.write("DELETE FROM estimates WHERE labels >= ?", point.n_labels)
            self.database.write("INSERT INTO estimates VALUES (?, ?)", *point)
        earlier_points = [earlier for earlier in self.curve if earlier.n_labels < point.n_labels]
        self.curve = [*earlier_points, point]

    def drop_curve(self) -> None:
        """Delete every point of the learning curve, here and in the file."""
        with self.transaction():
            self.database.write("DELETE FROM estimates")
        self.curve = []


def peek_stored_rows(path: Path) -> list[StoredRow] | None:
    """Return the rows of a file of labels without changing it, or None if it is in use.

    A file that is damaged, or is no file of labels, gives an empty list.
    """
    address = f"{path.resolve().as_uri()}?mode=ro"
    try:
        with (
            closing(sqlite3.connect(address, timeout=0, uri=True)) as disk,
            closing(sqlite3.connect(":memory:")) as copy,
        ):
            if _has_tables(disk):
                copy.deserialize(disk.serialize())
            _prepare_tables(copy, path)
            return _parse_stored_rows(copy.execute(_SELECT_CHANGES).fetchall())
    except (sqlite3.Error, ValueError) as error:
        return None if is_busy(error) else []


def _has_tables(database: Connection) -> bool:
    """Return whether anything has been created in a database, as opposed to its being new."""
    return bool(database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])


def _prepare_tables(database: Connection, path: Path) -> None:
    """Create the tables if there are none, check the database, and migrate it to `VERSION`.

    Raise `sqlite3.DatabaseError` if it is damaged or another program's, and an `InputError` that
    names `path` if it has a newer version.
    """
    if not _has_tables(database):
        for statement in _SCHEMA:
            database.execute(statement)
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade nearshot.")
    integrity = database.execute("PRAGMA quick_check(1)").fetchone()[0]
    if integrity != "ok":
        raise sqlite3.DatabaseError(" ".join(integrity.split()))
    for old_version in range(max(version, 1), VERSION):
        for statement in _MIGRATIONS[old_version]:
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {old_version + 1}")


def _is_earlier_copy(theirs: Connection, ours: Connection) -> bool:
    """Return whether the database `theirs` holds no change to a label that `ours` lacks.

    Its history of changes must equal the start, or the whole, of our history.
    """
    query = "SELECT id, row, action, value FROM labels ORDER BY id"
    their_history = theirs.execute(query).fetchall()
    our_history = ours.execute(query).fetchall()
    return their_history == our_history[: len(their_history)]


@contextmanager
def _translate_opening_errors(path: Path) -> Iterator[None]:
    """Turn an error from opening the file at `path` into an `InputError` that says what to do."""
    try:
        yield
    except InputError:
        raise
    except (sqlite3.Error, ValueError) as error:
        if is_busy(error):
            problem = "is open in another program, such as an earlier `nearshot label`"
            raise InputError(f"{path} {problem}. Use that one, or stop it.") from error
        problem = f"{path} cannot be used as a file of labels ({error}). Name another with "
        raise InputError(problem, Option("labels", "FILE", "path="), ".") from error


def _parse_stored_rows(changes: list[Any]) -> list[StoredRow]:
    """Return each labelled, skipped or cleared row with its last change, from a log of changes.

    `changes` is the result of the SQL query `_SELECT_CHANGES`, the oldest change first.
    """
    by_id: dict[int, StoredRow] = {}
    for row_id, stamp, action, value, picked, replaces, time, marks, *record in changes:
        parsed_marks = tuple(Mark(*mark) for mark in json.loads(marks or "[]"))
        entry = Entry(stamp, action, json.loads(value), picked, parsed_marks)
        by_id[row_id] = StoredRow(row_id, _parse_record(*record), entry, json.loads(replaces), time)
    return list(by_id.values())


def _parse_record(
    position: int, cells: str, keys: str | None, n_rows: int | None, opening: int
) -> RowRecord:
    """Rebuild the saved record of an input row from its fields in the database.

    `cells` is JSON for the row's cells, and `keys` for the sets of columns in which it was unique.
    `position`, `n_rows` and `opening` are its index in the input, that input's length, and an ID of
    that version of the input.
    """
    parsed_keys = json.loads(keys or "null")
    if parsed_keys:
        parsed_keys = [tuple(key) for key in parsed_keys]
    return RowRecord(position, json.loads(cells), parsed_keys, n_rows, opening)
