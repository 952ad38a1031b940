"""The file of labels: one SQLite database, which docs/format.md describes."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from nearshot.errors import InputError, NearshotError
from nearshot.wording import Option

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"NSLB")
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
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
_CHANGES = """
    SELECT row, position, cells, labels.id, action, value, picked, replaces
    FROM labels JOIN rows ON rows.id = row ORDER BY labels.id"""


class NotSavedError(NearshotError):
    pass


class Entry(NamedTuple):
    """What was last done to a row."""

    stamp: int
    """It rises with each change. A label from the input has 0."""
    action: str
    """"label", "check" (a label that was looked at again), "skip" or "clear"."""
    value: Any
    picked: str | None
    since: int = 0
    """The stamp at which it was so picked."""

    def after(self, old: "Entry", stamp: int) -> "Entry":
        return self._replace(stamp=stamp, since=old.since if old.picked == self.picked else stamp)


UNTOUCHED = Entry(0, "clear", None, None)


class Stored(NamedTuple):
    id: int
    position: int
    cells: dict[str, str]
    entry: Entry
    replaces: Any
    """The input's own label at the time."""


class Point(NamedTuple):
    labels: int
    accuracy: float
    lower: float
    upper: float


class LabelFile:
    """Labels are only ever appended, so a mistake can be traced. One thread uses it at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opening():
            self._database = sqlite3.connect(
                path, timeout=1, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
                settings = self._database.execute("SELECT name, value FROM settings")
                self.settings = {name: json.loads(value) for name, value in settings}
                self.stored = _latest(self._database.execute(_CHANGES))
                points = self._database.execute("SELECT * FROM estimates ORDER BY labels")
                self.curve = [Point(*point) for point in points]
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def saving(self) -> Iterator[None]:
        """All that is written inside is on disk when it ends, or none of it is."""
        if not self.path.exists():
            raise NotSavedError(f"Not saved: {self.path} has been moved or deleted. Put it back.")
        try:
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.Error as error:
            raise NotSavedError(f"Not saved: {self.path} cannot be written ({error}).") from error

    def put_setting(self, name: str, value: Any) -> None:
        self._database.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def put_row(self, position: int, cells: dict[str, str]) -> int:
        return self._insert("rows (position, cells)", position, json.dumps(cells))

    def put_label(self, row: int, entry: Entry, replaces: Any) -> int:
        values = row, entry.action, json.dumps(entry.value), entry.picked, json.dumps(replaces)
        return self._insert("labels (row, action, value, picked, replaces)", *values)

    def put_point(self, point: Point) -> None:
        """It ends the curve, which is shorter again after an undo."""
        with self.saving():
            self._database.execute("DELETE FROM estimates WHERE labels >= ?", (point.labels,))
            self._insert("estimates", *point)
        self.curve = [*(old for old in self.curve if old.labels < point.labels), point]

    def drop_curve(self) -> None:
        with self.saving():
            self._database.execute("DELETE FROM estimates")
        self.curve = []

    def _insert(self, table: str, *values: Any) -> int:
        marks = ", ".join("?" * len(values))
        return (
            self._database.execute(f"INSERT INTO {table} VALUES ({marks})", values).lastrowid or 0
        )

    def _prepare(self) -> None:
        run = self._database.execute
        run("PRAGMA locking_mode = EXCLUSIVE")  # A second server would not see our labels.
        run("PRAGMA synchronous = EXTRA")
        run("PRAGMA fullfsync = ON")
        with self._database:
            run("BEGIN EXCLUSIVE")
            if not run("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                for statement in _SCHEMA:
                    run(statement)
        if run("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if (version := run("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise InputError(f"{self.path} has format version {version}. Upgrade nearshot.")
        if (verdict := run("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))

    @contextmanager
    def _opening(self) -> Iterator[None]:
        elsewhere = Option("labels", "FILE")
        try:
            yield
        except InputError:
            raise
        except (sqlite3.Error, ValueError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                problem = "is open in another program, such as an earlier `nearshot label`"
                raise InputError(f"{self.path} {problem}. Use that one, or stop it.") from error
            problem = (
                f"{self.path} cannot be used as a file of labels ({error}). Name another with "
            )
            raise InputError(problem, elsewhere, ".") from error


def _latest(changes: Iterable[Any]) -> list[Stored]:
    found: dict[int, Stored] = {}
    for row, position, cells, stamp, action, value, picked, replaces in changes:
        old = found[row].entry if row in found else UNTOUCHED
        entry = Entry(stamp, action, json.loads(value), picked).after(old, stamp)
        found[row] = Stored(row, position, json.loads(cells), entry, json.loads(replaces))
    return list(found.values())
