"""An SQLite file that stays whole even if another program replaces it while it is open.

Sync tools and editors put a copy in a file's place, or write over it. SQLite does not notice, and
would go on writing to a file that no longer has a name. So every write also goes to a twin in
memory, from which the file is put back.
"""

import os
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from nearshot.errors import NearshotError
from nearshot.files.privacy import allowed_mode, restrict_permissions
from nearshot.notices import Notice

Connection = sqlite3.Connection


class NotSavedError(NearshotError):
    pass


class LabelNotice(Notice):
    """What became of someone's labels. The page shows it above every view."""


class ReplacementSetAside(LabelNotice):
    file: str
    says = (
        "Another program replaced the file of labels with a different one. All your labels are "
        "saved again, and the other file is kept as {file}."
    )


class Database:
    def __init__(
        self,
        path: Path,
        prepare: Callable[[Connection], None],
        is_covered: Callable[[Connection, Connection], bool],
    ) -> None:
        """Open and lock the file, or create it as private as the inputs.

        `prepare` checks the file and brings it up to date. `is_covered(theirs, ours)` tells
        whether a replacement holds nothing that ours lacks, and so may be written over.
        """
        self.path, self._is_covered = path, is_covered
        self.notices: list[Notice] = []
        self._mode = allowed_mode(path, 0o666, None)  # Its group is not known yet.
        self._disk = self._connect()
        self._twin = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        try:
            with self._disk:
                self._disk.execute("BEGIN EXCLUSIVE")
                prepare(self._disk)
            self._disk.backup(self._twin)
        except BaseException:
            self._disk.close()
            self._twin.close()
            raise
        self._seen: tuple[int, ...] | None = self._state()

    def close(self) -> None:
        with suppress(NotSavedError, sqlite3.ProgrammingError):
            self.reclaim()
        self._disk.close()
        self._twin.close()

    def keep_private(self) -> None:
        """Shut out anyone who cannot read the inputs, now and whenever the file is put back."""
        for path in (self.path, Path(f"{self.path.resolve()}-journal")):
            restrict_permissions(path)
        self._mode = stat.S_IMODE(self.path.stat().st_mode)

    def read(self, query: str) -> list[Any]:
        return self._twin.execute(query).fetchall()

    def write(self, statement: str, *values: Any) -> int:
        """Run a statement inside `transaction`, and return the ID of the row that it inserts."""
        self._twin.execute(statement, values)
        return self._disk.execute(statement, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Have all that is written inside on disk when it ends, or none of it."""
        self.reclaim()
        before = self._seen
        try:
            with self._twin:
                self._twin.execute("BEGIN")
                with self._disk:
                    self._disk.execute("BEGIN IMMEDIATE")
                    yield
                self._seen = self._state()
                if not (before and self._seen and before[:2] == self._seen[:2]):
                    self._seen = None
                    raise NotSavedError(f"Not saved: {self.path} was just replaced. Try again.")
        except sqlite3.Error as error:
            raise NotSavedError(f"Not saved: {self.path} cannot be written ({error}).") from error

    def reclaim(self) -> None:
        """Put the file back, if another program has changed or replaced it since the last write."""
        state = self._state()
        if state is None:
            raise NotSavedError(f"Not saved: {self.path} has been moved or deleted. Put it back.")
        if state == self._seen:
            return
        try:
            self._disk.close()
            if self._holds_other_work():
                kept = self.path.resolve().rename(self._free_name())
                self.notices.append(ReplacementSetAside(kept.name))
            self._disk = self._connect()
            with suppress(OSError):
                self.path.chmod(self._mode)
            self._twin.backup(self._disk, sleep=0, progress=_refuse_to_wait)
        except (sqlite3.Error, OSError) as error:
            problem = f"another program replaced {self.path}, and it cannot be put back ({error})"
            raise NotSavedError(f"Not saved: {problem}.") from error
        self._seen = self._state()

    def _holds_other_work(self) -> bool:
        try:
            with closing(self._connect()) as theirs:
                return not self._is_covered(theirs, self._twin)
        except sqlite3.DatabaseError as error:
            if is_busy(error):
                raise
            return True  # It may be a copy that is still arriving.

    def _free_name(self) -> Path:
        path = self.path.resolve()
        names = (path.with_name(f"{path.name}.replacement-{n}") for n in count(1))
        return next(name for name in names if not name.exists())

    def _connect(self) -> Connection:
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

    def _state(self) -> tuple[int, ...] | None:
        """Return which file has the name now, and when and how it was last written."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class MemoryDatabase:
    """The same, for labels that need not outlast the program."""

    def __init__(self, prepare: Callable[[Connection], None]) -> None:
        self.notices: list[Notice] = []
        self._memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        prepare(self._memory)

    def close(self) -> None:
        self._memory.close()

    def keep_private(self) -> None:
        """Do nothing, since no one else can read it."""

    def reclaim(self) -> None:
        """Do nothing, since no one else can replace it."""

    def read(self, query: str) -> list[Any]:
        return self._memory.execute(query).fetchall()

    def write(self, statement: str, *values: Any) -> int:
        return self._memory.execute(statement, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._memory:
            self._memory.execute("BEGIN")
            yield


def is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY


def _refuse_to_wait(status: int, _remaining: int, _total: int) -> None:
    """Stop a backup to a locked file, which would otherwise be tried for ever."""
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise sqlite3.OperationalError("it is open in another program")
