"""An SQLite file that stays whole even if another program replaces it while it is open.

Sync tools and editors put a copy in a file's place, or write over it. SQLite does not notice, and
would go on writing to a file that no longer has a name. So every write also goes to a mirror in
memory, from which the file is put back.
"""

import os
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from nearshot.errors import NearshotError
from nearshot.files.privacy import allowed_mode, restrict_permissions
from nearshot.notices import Notice


class NotSavedError(NearshotError):
    """A change could not be saved in the file of labels."""


class LabelNotice(Notice):
    """A notice of what became of someone's labels. The page shows it above every view."""


class ReplacementSetAside(LabelNotice):
    """A different file took the place of the file of labels, and was moved aside."""

    file: str
    says = (
        "Another program replaced the file of labels with a different one. All your labels are "
        "saved again, and the other file is kept as {file}."
    )


class _FileState(NamedTuple):
    """Which file a path leads to, with the signs that show whether it has been written since."""

    device: int
    inode: int
    size: int
    modified_ns: int

    def is_same_file(self, other: "_FileState") -> bool:
        """Return whether both states are of one file on disk, whatever was written in between."""
        return self.device == other.device and self.inode == other.inode


class Database:
    """An SQLite file, locked for this process alone, with a mirror in memory to restore it from.

    The file at `path` is created if it is missing, and `prepare` checks it and brings it up to
    date. If another program replaces it, `may_overwrite(theirs, ours)` tells whether the
    replacement can be overwritten, or must be moved aside.
    """

    def __init__(
        self,
        path: Path,
        prepare: Callable[[Connection], None],
        may_overwrite: Callable[[Connection, Connection], bool],
    ) -> None:
        """Open and lock the SQLite file at `path`, and keep a copy of it in memory.

        A missing file is created, readable only by those who can read the user's input files.
        `prepare` checks the file and brings it up to date. If another program later replaces the
        file, `may_overwrite(theirs, ours)` tells whether the replacement holds nothing that our
        database lacks.
        """
        self.path = path
        self._may_overwrite = may_overwrite
        self.notices: list[Notice] = []
        """A notice of each replacement that was moved aside, for the caller to pass on."""
        self._mode = allowed_mode(path, 0o666, None)  # The file's group is not known yet.
        self._disk = self._connect()
        self._mirror = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        try:
            with self._disk:
                self._disk.execute("BEGIN EXCLUSIVE")
                prepare(self._disk)
            self._disk.backup(self._mirror)
        except BaseException:
            self._disk.close()
            self._mirror.close()
            raise
        self._expected_state = self._read_state()
        """The file as our last write left it. None forces it to be put back before the next."""

    def close(self) -> None:
        """Close the database, first trying to rewrite its file if another program replaced that."""
        with suppress(NotSavedError, sqlite3.ProgrammingError):
            self.restore_if_replaced()
        self._disk.close()
        self._mirror.close()

    def keep_private(self) -> None:
        """Deny the database file and its journal to anyone who cannot read the user's input files.

        The file gets the same permissions again if it has to be rewritten.
        """
        for path in (self.path, Path(f"{self.path.resolve()}-journal")):
            restrict_permissions(path)
        self._mode = stat.S_IMODE(self.path.stat().st_mode)

    def read(self, query: str) -> list[Any]:
        """Run an SQL query on the database's copy in memory, and return all the resulting rows."""
        return self._mirror.execute(query).fetchall()

    def write(self, statement: str, *values: object) -> int:
        """Run an SQL statement on the file and its copy in memory, and return the last row's ID.

        That is the ID of the last inserted row. `values` fill the statement's placeholders. Call
        this only inside `transaction`.
        """
        self._mirror.execute(statement, values)
        return self._disk.execute(statement, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Save all the writes of a `with` block to disk when it ends, or else none of them.

        Raise `NotSavedError` if the file cannot be written, or was replaced during the block.
        """
        self.restore_if_replaced()
        before = self._expected_state
        try:
            # The mirror commits last, so it never holds a change that failed to reach the file.
            with self._mirror:
                self._mirror.execute("BEGIN")
                with self._disk:
                    self._disk.execute("BEGIN IMMEDIATE")
                    yield
                after = self._read_state()
                self._expected_state = after
                if before is None or after is None or not before.is_same_file(after):
                    self._expected_state = None
                    raise NotSavedError(f"Not saved: {self.path} was just replaced. Try again.")
        except sqlite3.Error as error:
            raise NotSavedError(f"Not saved: {self.path} cannot be written ({error}).") from error

    def restore_if_replaced(self) -> None:
        """Rewrite the file from our copy in memory, if another program has changed or replaced it.

        A replacement that holds work of its own is first moved aside, with a notice. Raise
        `NotSavedError` if the file has been moved or deleted, or cannot be rewritten.
        """
        state = self._read_state()
        if state is None:
            raise NotSavedError(f"Not saved: {self.path} has been moved or deleted. Put it back.")
        if state == self._expected_state:
            return
        try:
            self._disk.close()
            if self._replacement_holds_other_work():
                set_aside = self.path.resolve().rename(self._find_path_for_replacement())
                self.notices.append(ReplacementSetAside(set_aside.name))
            self._disk = self._connect()
            with suppress(OSError):
                self.path.chmod(self._mode)
            self._mirror.backup(self._disk, sleep=0, progress=_refuse_to_wait)
        except (sqlite3.Error, OSError) as error:
            problem = f"another program replaced {self.path}, and it cannot be put back ({error})"
            raise NotSavedError(f"Not saved: {problem}.") from error
        self._expected_state = self._read_state()

    def _replacement_holds_other_work(self) -> bool:
        """Return whether the file now at our path holds something that overwriting would lose.

        Another program, such as a sync tool, has put it in the place of our database, and
        `may_overwrite` judges it. A file that cannot be read counts as holding something. If it is
        locked, SQLite's error is raised.
        """
        try:
            with closing(self._connect()) as theirs:
                return not self._may_overwrite(theirs, self._mirror)
        except sqlite3.DatabaseError as error:
            if is_busy(error):
                raise
            return True  # It may be a copy that is still arriving.

    def _find_path_for_replacement(self) -> Path:
        """Return the first unused path beside the file of the form NAME.replacement-N."""
        path = self.path.resolve()
        candidates = (path.with_name(f"{path.name}.replacement-{n}") for n in count(1))
        return next(candidate for candidate in candidates if not candidate.exists())

    def _connect(self) -> Connection:
        """Return a new connection to the file, which keeps its locks and syncs every commit.

        A missing file is created first, so that it has our permissions from the start.
        """
        # Only a new file may be opened here: closing a descriptor drops the process's locks.
        with suppress(OSError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, self._mode))
        disk = sqlite3.connect(self.path, timeout=1, isolation_level=None, check_same_thread=False)
        try:
            disk.execute("PRAGMA locking_mode = EXCLUSIVE")  # A second server would miss our work.
            disk.execute("PRAGMA synchronous = EXTRA")
            disk.execute("PRAGMA fullfsync = ON")
        except BaseException:
            disk.close()
            raise
        return disk

    def _read_state(self) -> _FileState | None:
        """Return the identity, size and time of the file now at our path, or None if it is gone."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return _FileState(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)


class MemoryDatabase:
    """A stand-in for `Database` with no file, for labels that need not outlast the program.

    It is an SQLite database in memory, whose tables `prepare` creates.
    """

    def __init__(self, prepare: Callable[[Connection], None]) -> None:
        """Create an empty database in memory, and let `prepare` make its tables."""
        self.notices: list[Notice] = []
        self._memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        prepare(self._memory)

    def close(self) -> None:
        """Close the database, which discards all that it holds."""
        self._memory.close()

    def keep_private(self) -> None:
        """Do nothing, since no other user can read a database in memory."""

    def restore_if_replaced(self) -> None:
        """Do nothing, since no other program can replace a database in memory."""

    def read(self, query: str) -> list[Any]:
        """Run an SQL query, and return all the rows of its result."""
        return self._memory.execute(query).fetchall()

    def write(self, statement: str, *values: object) -> int:
        """Run an SQL statement with these `values`, and return the last inserted row's ID."""
        return self._memory.execute(statement, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep all the writes of a `with` block when it ends, or none of them if it raises."""
        with self._memory:
            self._memory.execute("BEGIN")
            yield


def is_busy(error: Exception) -> bool:
    """Return whether an error is SQLite's report that another connection has locked the file."""
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY


def _refuse_to_wait(status: int, _remaining: int, _total: int) -> None:
    """Raise an error if a backup's `status` says that its destination is locked.

    This is the progress callback of `Connection.backup`, which would otherwise retry for ever.
    """
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise sqlite3.OperationalError("it is open in another program")
