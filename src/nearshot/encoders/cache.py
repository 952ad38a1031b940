"""Embeddings on disk, keyed by content and encoder. Losing the cache only ever costs time.

Not diskcache: it unpickles any entry that its database marks as a pickle, and a shared cache folder
must not be able to run code.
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
_CHECKSUM = 4
_LOOK_UP = "SELECT CAST(vector AS BLOB) FROM embeddings WHERE key = ?"
_SETUP = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, used REAL, vector BLOB);
    CREATE INDEX IF NOT EXISTS by_use ON embeddings (used);
"""


class EmbeddingCache:
    """NEARSHOT_CACHE names the folder, or is "off". NEARSHOT_CACHE_MB limits the size."""

    def __init__(self, encoder_identity: str, enabled: bool = True) -> None:
        self._identity = encoder_identity
        folder = os.environ.get("NEARSHOT_CACHE") or platformdirs.user_cache_dir("nearshot")
        megabytes = os.environ.get("NEARSHOT_CACHE_MB") or _DEFAULT_MEGABYTES
        try:
            self._most_bytes = int(float(megabytes) * 2**20)
        except (ValueError, OverflowError):
            raise InputError(f"NEARSHOT_CACHE_MB must be a number, not {megabytes!r}.") from None
        self._path = Path(folder) / "embeddings.sqlite" if enabled and folder != "off" else None

    def get(self, contents: Sequence[str]) -> dict[str, NDArray[np.float32]]:
        found: dict[str, NDArray[np.float32]] = {}
        if self._path is None:
            return found
        with self._transaction() as database:
            touch = "UPDATE embeddings SET used = ? WHERE key = ?"
            for content in contents:
                key = self._key(content)
                row = database.execute(_LOOK_UP, (key,)).fetchone()
                if row and row[0] and row[0] == _sealed(key, data := row[0][:-_CHECKSUM]):
                    found[content] = np.frombuffer(data, dtype="<f4")
            database.executemany(touch, [(time.time(), self._key(content)) for content in found])
        return found

    def put(self, vectors: Mapping[str, NDArray[np.float32]]) -> None:
        if self._path is None:
            return
        data = {self._key(content): one.astype("<f4").tobytes() for content, one in vectors.items()}
        rows = [(key, time.time(), _sealed(key, one)) for key, one in data.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)", rows)
            while (excess := _bytes_in_use(database) - self._most_bytes) > 0:
                oldest = "SELECT key FROM embeddings ORDER BY used LIMIT ?"
                evict = f"DELETE FROM embeddings WHERE key IN ({oldest})"
                if not database.execute(evict, (excess // 16_384 + 1,)).rowcount:
                    break

    def _key(self, content: str) -> bytes:
        return hashlib.sha256(f"sealed\0{self._identity}\0{content}".encode()).digest()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """The cache's database or, when it is out of order, an empty one in memory."""
        try:
            database = _connect(self._path)
        except (sqlite3.Error, OSError) as error:
            self._give_up(error)
            database = _connect(None)
        try:
            with closing(database), database:
                yield database
        except sqlite3.Error as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        notify(Skipped(f"the cache {self._path}", f"It is safe to delete ({error})."))
        self._path = None


def _sealed(key: bytes, data: bytes) -> bytes:
    """With a checksum, since SQLite does not notice damage inside a value."""
    return data + zlib.crc32(key + data).to_bytes(_CHECKSUM)


def _connect(path: Path | None) -> sqlite3.Connection:
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Vectors give away much of their texts, and the folder may be one that others can read.
        path.touch(mode=0o600)
    database = sqlite3.connect(path or ":memory:", timeout=30)
    try:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'by_use'").fetchall():
            database.executescript(_SETUP)
    except sqlite3.Error:
        database.close()
        raise
    return database


def _bytes_in_use(database: sqlite3.Connection) -> int:
    query = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    pages, free, size = database.execute(query).fetchall()[0]
    return (pages - free) * size
