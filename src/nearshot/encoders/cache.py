"""A cache of embeddings on disk, keyed by content and encoder. Losing it only ever costs time.

It does not use the diskcache library, which unpickles any entry that its database marks as a
pickle: a shared cache folder must not be able to run code.
"""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray

from nearshot.errors import InputError
from nearshot.notices import Skipped, notify

_DEFAULT_MEGABYTES = 1024
_CHECKSUM_BYTES = 4
_STORED_DTYPE = "<f4"
_EXCESS_BYTES_PER_EVICTION = 16_384
"""Each round of eviction deletes one entry for every this many bytes over the limit.

It is more than a usual entry takes, so that eviction closes in on the limit and does not overshoot.
"""
_LOCK_TIMEOUT_SECONDS = 30

_CREATE_TABLE = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, used REAL, vector BLOB);
    CREATE INDEX IF NOT EXISTS by_use ON embeddings (used);
"""
_SELECT_INDEX = "SELECT 1 FROM sqlite_master WHERE name = 'by_use'"
_SELECT_PAGES = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
_SELECT_VECTOR = "SELECT CAST(vector AS BLOB) FROM embeddings WHERE key = ?"
_INSERT_VECTOR = "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)"
_MARK_USED = "UPDATE embeddings SET used = ? WHERE key = ?"
_DELETE_OLDEST = (
    "DELETE FROM embeddings WHERE key IN (SELECT key FROM embeddings ORDER BY used LIMIT ?)"
)


class EmbeddingCache:
    """A cache of one encoder's vectors, in an SQLite file shared by all encoders and processes.

    `namespace` keeps this encoder's entries apart from the others'. The environment variable
    NEARSHOT_CACHE names the file's folder, or is "off". NEARSHOT_CACHE_MB limits its size, to which
    it is held by evicting the least recently used entries. A cache that is off, not `enabled` or
    out of order finds nothing and stores nothing.
    """

    def __init__(self, namespace: str, enabled: bool = True) -> None:
        self._namespace = namespace
        self._max_bytes = _read_size_limit()
        folder = os.environ.get("NEARSHOT_CACHE") or platformdirs.user_cache_dir("nearshot")
        self._path = Path(folder) / "embeddings.sqlite" if enabled and folder != "off" else None

    def get(self, contents: Sequence[str]) -> dict[str, NDArray[np.float32]]:
        """Return the cached vectors of these texts or image digests, and mark them as just used.

        The result is keyed by text or digest. Contents whose entries are missing or damaged are
        left out of it.
        """
        vectors: dict[str, NDArray[np.float32]] = {}
        if self._path is None:
            return vectors
        with self._transaction() as database:
            for content in contents:
                key = self._make_key(content)
                row = database.execute(_SELECT_VECTOR, (key,)).fetchone()
                if not (row and row[0]):
                    continue
                data = row[0][:-_CHECKSUM_BYTES]
                if row[0] == _append_checksum(key, data):
                    vectors[content] = np.frombuffer(data, dtype=_STORED_DTYPE)
            uses = [(time.time(), self._make_key(content)) for content in vectors]
            database.executemany(_MARK_USED, uses)
        return vectors

    def put(self, vectors: Mapping[str, NDArray[np.float32]]) -> None:
        """Store each vector under its text or image digest, and evict old entries to make room."""
        if self._path is None:
            return
        rows = []
        for content, vector in vectors.items():
            key = self._make_key(content)
            data = vector.astype(_STORED_DTYPE).tobytes()
            rows.append((key, time.time(), _append_checksum(key, data)))
        with self._transaction() as database:
            database.executemany(_INSERT_VECTOR, rows)
            self._evict(database)

    def _make_key(self, content: str) -> bytes:
        """Return the database key for `content`: a hash of it and of this cache's namespace.

        `content` is a text or an image's digest. The namespace identifies the encoder and its
        settings.
        """
        return hashlib.sha256(f"sealed\0{self._namespace}\0{content}".encode()).digest()

    def _evict(self, database: sqlite3.Connection) -> None:
        """Delete the least recently used entries until `database` is within the size limit."""
        while (excess := _count_bytes_in_use(database) - self._max_bytes) > 0:
            n_entries = excess // _EXCESS_BYTES_PER_EVICTION + 1
            n_deleted = database.execute(_DELETE_OLDEST, (n_entries,)).rowcount
            if not n_deleted:
                break

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection for one transaction. Any failure of SQLite turns the cache off.

        If the file cannot be opened, the connection is to an empty database in memory.
        """
        try:
            database = _connect(self._path)
        except (sqlite3.Error, OSError) as error:
            self._turn_off(error)
            database = _connect(None)
        try:
            with closing(database), database:
                yield database
        except sqlite3.Error as error:
            self._turn_off(error)

    def _turn_off(self, error: Exception) -> None:
        """Stop using the cache's file, and tell the user about the `error` that is the reason."""
        notify(Skipped(f"the cache {self._path}", f"It is safe to delete ({error})."))
        self._path = None


def _read_size_limit() -> int:
    """Return the cache's greatest size in bytes, from NEARSHOT_CACHE_MB or else 1 GiB."""
    megabytes = os.environ.get("NEARSHOT_CACHE_MB") or _DEFAULT_MEGABYTES
    try:
        return int(float(megabytes) * 2**20)
    except (ValueError, OverflowError):
        raise InputError(f"NEARSHOT_CACHE_MB must be a number, not {megabytes!r}.") from None


def _append_checksum(key: bytes, data: bytes) -> bytes:
    """Return `data` followed by a CRC-32 of `key` and `data`.

    SQLite does not itself notice damage inside a value.
    """
    return data + zlib.crc32(key + data).to_bytes(_CHECKSUM_BYTES)


def _connect(path: Path | None) -> sqlite3.Connection:
    """Open the cache's database at `path`, or in memory for None, and create it if it is new."""
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Vectors give away much of their texts, and the folder may be one that others can read.
        path.touch(mode=0o600)
    database = sqlite3.connect(path or ":memory:", timeout=_LOCK_TIMEOUT_SECONDS)
    try:
        is_set_up = bool(database.execute(_SELECT_INDEX).fetchall())
        if not is_set_up:
            database.executescript(_CREATE_TABLE)
    except sqlite3.Error:
        database.close()
        raise
    return database


def _count_bytes_in_use(database: sqlite3.Connection) -> int:
    """Return the size of the database in bytes, leaving out its free pages."""
    n_pages, n_free_pages, page_size = database.execute(_SELECT_PAGES).fetchall()[0]
    return (n_pages - n_free_pages) * page_size
