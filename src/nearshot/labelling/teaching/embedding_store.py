"""The embeddings of many rows, in a temporary file: 100,000 texts would fill a gigabyte."""

import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from nearshot.data.cells import format_cells
from nearshot.data.table import Table
from nearshot.encoders.embedder import EncoderIdentity, VectorsByEncoder
from nearshot.encoders.encoder import Vector
from nearshot.features.columns import Column, EncodedColumn
from nearshot.model.options import Options


class Vectors:
    def __init__(self, options: Options) -> None:
        self._options, self._lock = options, threading.Lock()
        self._places: defaultdict[Any, dict[str, tuple[int, int]]] = defaultdict(dict)
        self._file: BinaryIO = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def of(
        self, table: Table, columns: Sequence[Column] | None, encoders: Sequence[EncoderIdentity]
    ) -> VectorsByEncoder:
        """For an `Embedder`. What is new is encoded first."""
        encoded = [column.name for column in columns or () if isinstance(column, EncodedColumn)]
        cells = (format_cells(table.columns[table.require_column(name)]) for name in encoded)
        contents, known = (
            list(dict.fromkeys(c for column in cells for c in column)),
            VectorsByEncoder(),
        )
        for identity in encoders:
            known[identity.key] = found = self._read(key := identity.key, contents)
            if new := [content for content in contents if content not in found]:
                embedder = self._options.embedder()
                embedder.embed([identity], new, table.images)
                self.write(key, embedder.used_vectors[key])
                found |= embedder.used_vectors[key]
        return known

    def _read(self, key: Any, contents: list[str]) -> dict[str, Vector]:
        found, places = {}, self._places[key]
        for content in filter(places.__contains__, contents):
            start, size = places[content]
            with self._lock:
                self._file.seek(start)
                found[content] = np.frombuffer(self._file.read(size), np.float32)
        return found

    def write(self, key: Any, vectors: dict[str, Vector]) -> None:
        for content, vector in vectors.items():
            data = np.asarray(vector, np.float32).tobytes()
            with self._lock:
                start = self._file.seek(0, 2)
                if self._file.write(data) == len(data):  # On a full disk it is encoded again.
                    self._places[key][content] = start, len(data)
