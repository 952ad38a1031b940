"""The file of labels: one SQLite database, which docs/reference/format.md describes."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nearshot.errors import InputError
from nearshot.labelling.storage.database import Connection, Database, MemoryDatabase, is_busy
from nearshot.wording import Option

VERSION = 3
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
"""From each version to the next. A new file is made as version 1, and takes the same steps."""
_CHANGES = """
    SELECT row, labels.id, action, value, picked, replaces, CAST(strftime('%s', time) AS INTEGER),
        marks, position, cells, keys, n_rows, opening
    FROM labels JOIN rows ON rows.id = row ORDER BY labels.id"""

Key = tuple[str, ...]
"""The names of some columns that, together, may single out a row."""


class Mark(NamedTuple):
    """What a change meant for one of the checks."""

    check: int
    place: int | None
    """Of the row's frozen answer, if it has one."""
    is_right: bool
    """Whether that answer matched the label, with the classes as they were then."""
    turn: int
    """It rises with each change. Unlike a stamp, it stays when the label's class is renamed."""


class Entry(NamedTuple):
    """What was last done to a row."""

    stamp: int
    """It rises with each change. A label from the input has 0."""
    action: str
    """"label", "check" (a label that was looked at again), "skip" or "clear"."""
    value: Any
    picked: str | None
    marks: tuple[Mark, ...] = ()


UNTOUCHED = Entry(0, "clear", None, None)


class Sighting(NamedTuple):
    """A row as it was when the input was last opened."""

    position: int
    cells: dict[str, str]
    keys: list[Key] | None = None
    """The keys in which no other row was equal to it. Version 1 did not record them."""
    n_rows: int | None = None
    """The input's length."""
    opening: int = 0
    """Rows with the same number were in the input together. It rises when some are not found."""


class Stored(NamedTuple):
    id: int
    seen: Sighting
    entry: Entry
    replaces: Any
    """The input's own label for the row, when this one last counted."""
    time: int
    """When the label was given, in seconds since 1970."""


class Point(NamedTuple):
    labels: int
    accuracy: float
    """Of the predicted rows, as it was estimated then."""

    def mistakes(self, n_rows: int) -> float:
        return (1 - self.accuracy) * max(0, n_rows - self.labels)


class LabelFile:
    """Labels are only ever appended, so a mistake can be traced. One thread uses it at a time."""

    def __init__(self, path: Path | None) -> None:
        """Open or create the file. With no path, it is kept in memory."""
        self.path = name = path or Path(":memory:")
        self.database: Database | MemoryDatabase
        with _explained(name):
            prepare = partial(_prepare, path=name)
            self.database = (
                Database(path, prepare, _is_covered) if path else MemoryDatabase(prepare)
            )
            try:
                settings = self.database.read("SELECT name, value FROM settings")
                self.settings = {name: json.loads(value) for name, value in settings}
                self.stored = _latest(self.database.read(_CHANGES))
                points = self.database.read("SELECT * FROM estimates ORDER BY labels")
                self.curve = [Point(*point) for point in points]
            except BaseException:
                self.close()
                raise

    @property
    def has_labels(self) -> bool:
        """Tell whether any row had a label when the file was opened."""
        return any(one.entry.value is not None for one in self.stored)

    def last_stamp(self) -> int:
        return int(self.database.read("SELECT coalesce(max(id), 0) FROM labels")[0][0])

    def close(self) -> None:
        self.database.close()

    def saving(self) -> AbstractContextManager[None]:
        """Have all that is put inside on disk when it ends, or none of it."""
        return self.database.transaction()

    def put_setting(self, name: str, value: Any) -> None:
        self.database.write("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def put_row(self, seen: Sighting, row: int | None = None) -> int:
        """Add a row, or renew what is known of the `row` with this ID. Return its ID."""
        cells, keys = json.dumps(seen.cells), json.dumps(seen.keys)
        values = row, seen.position, cells, keys, seen.n_rows, seen.opening
        return self.database.write("REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?)", *values)

    def put_label(self, row: int, entry: Entry, replaces: Any) -> int:
        values = row, entry.action, json.dumps(entry.value), entry.picked, json.dumps(replaces)
        into = "labels (row, action, value, picked, replaces, marks) VALUES (?, ?, ?, ?, ?, ?)"
        return self.database.write(f"INSERT INTO {into}", *values, json.dumps(entry.marks))

    def put_replaced(self, stamp: int, replaces: Any) -> None:
        """Record that the label with this stamp now stands in for another of the input's."""
        statement = "UPDATE labels SET replaces = ? WHERE id = ?"
        self.database.write(statement, json.dumps(replaces), stamp)

    def put_point(self, point: Point) -> None:
        """It ends the curve, which is shorter again after an undo."""
        if self.curve[-1:] == [point]:
            return
        with self.saving():
            self.database.write("DELETE FROM estimates WHERE labels >= ?", point.labels)
            self.database.write("INSERT INTO estimates VALUES (?, ?)", *point)
        self.curve = [*(old for old in self.curve if old.labels < point.labels), point]

    def drop_curve(self) -> None:
        with self.saving():
            self.database.write("DELETE FROM estimates")
        self.curve = []


def peek(path: Path) -> list[Stored] | None:
    """Return the rows of a file of labels without changing it, or None if it is in use."""
    address = f"{path.resolve().as_uri()}?mode=ro"
    try:
        with (
            closing(sqlite3.connect(address, timeout=0, uri=True)) as disk,
            closing(sqlite3.connect(":memory:")) as copy,
        ):
            if _has_tables(disk):
                copy.deserialize(disk.serialize())
            _prepare(copy, path)
            return _latest(copy.execute(_CHANGES).fetchall())
    except (sqlite3.Error, ValueError) as error:
        return None if is_busy(error) else []


def _has_tables(database: Connection) -> bool:
    return bool(database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])


def _prepare(database: Connection, path: Path) -> None:
    """Create the tables, or check them and bring them to the present version."""
    run = database.execute
    for statement in () if _has_tables(database) else _SCHEMA:
        run(statement)
    if run("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database")
    if (version := run("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade nearshot.")
    if (verdict := run("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(" ".join(verdict.split()))
    for old in range(max(version, 1), VERSION):
        for statement in _MIGRATIONS[old]:
            run(statement)
        run(f"PRAGMA user_version = {old + 1}")


def _is_covered(theirs: Connection, ours: Connection) -> bool:
    """Tell whether another file's history of labels is the beginning of ours."""
    query = "SELECT id, row, action, value FROM labels ORDER BY id"
    history = theirs.execute(query).fetchall()
    return history == ours.execute(query).fetchall()[: len(history)]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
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


def _latest(changes: list[Any]) -> list[Stored]:
    found: dict[int, Stored] = {}
    for row, stamp, action, value, picked, replaces, time, marks, *seen in changes:
        marked = tuple(Mark(*mark) for mark in json.loads(marks or "[]"))
        entry = Entry(stamp, action, json.loads(value), picked, marked)
        found[row] = Stored(row, _sighting(*seen), entry, json.loads(replaces), time)
    return list(found.values())


def _sighting(position: int, cells: str, keys: str | None, n_rows: int, opening: int) -> Sighting:
    listed = json.loads(keys or "null")
    return Sighting(position, json.loads(cells), listed and [*map(tuple, listed)], n_rows, opening)
