"""The embeddings of many rows, in a temporary file: 100,000 texts would fill a gigabyte."""

import os
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from nearshot.data.cells import format_cells
from nearshot.data.table import Table
from nearshot.encoders.embedder import EncoderIdentity, EncoderKey, VectorsByEncoder
from nearshot.encoders.encoder import Vector
from nearshot.features.columns import Column, EncodedColumn
from nearshot.model.options import Options


class EmbeddingStore:
    """Embeddings that are computed on first use, and then kept on disk while this object lives.

    They go by encoder and by content, which is a text or an image's digest. `options` say how to
    run the encoders. Several threads may use one store.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self._lock = threading.Lock()
        self._spans: defaultdict[EncoderKey, dict[str, tuple[int, int]]] = defaultdict(dict)
        """The start and the size in bytes of each vector in the file, by encoder and content."""
        self._file: BinaryIO = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def embed(
        self, table: Table, columns: Sequence[Column] | None, encoders: Sequence[EncoderIdentity]
    ) -> VectorsByEncoder:
        """Return each encoder's vectors for the table's texts and images in these `columns`.

        The result maps each encoder's key to its vectors, by text or image digest. Those that the
        store lacks are encoded and added first. An `Embedder` that is given the result need not run
        an encoder for these rows.
        """
        contents = _list_contents(table, columns or ())
        vectors_by_encoder: VectorsByEncoder = {}
        for identity in encoders:
            vectors = self.read(identity.key, contents)
            missing = [content for content in contents if content not in vectors]
            if missing:
                embedder = self._options.make_embedder()
                embedder.embed([identity], missing, table.images)
                new_vectors = embedder.used_vectors[identity.key]
                self.add(identity.key, new_vectors)
                vectors |= new_vectors
            vectors_by_encoder[identity.key] = vectors
        return vectors_by_encoder

    def add(self, encoder_key: EncoderKey, vectors: dict[str, Vector]) -> None:
        """Append one encoder's `vectors` to the temporary file that caches embeddings.

        Each is keyed by what it embeds: a text, or an image's digest.
        """
        for content, vector in vectors.items():
            data = np.asarray(vector, np.float32).tobytes()
            with self._lock:
                start = self._file.seek(0, os.SEEK_END)
                n_written = self._file.write(data)
                if n_written == len(data):  # Otherwise the disk is full, and it is encoded again.
                    self._spans[encoder_key][content] = start, len(data)

    def read(self, encoder_key: EncoderKey, contents: list[str]) -> dict[str, Vector]:
        """Return one encoder's cached vector for each of the `contents` that has one.

        The result is keyed by content, which is a text or an image's digest.
        """
        spans = self._spans[encoder_key]
        vectors = {}
        for content in contents:
            if content in spans:
                start, size = spans[content]
                with self._lock:
                    self._file.seek(start)
                    vectors[content] = np.frombuffer(self._file.read(size), np.float32)
        return vectors


def _list_contents(table: Table, columns: Sequence[Column]) -> list[str]:
    """Return the table's distinct cells in those of the `columns` that need an encoder."""
    names = [column.name for column in columns if isinstance(column, EncodedColumn)]
    cells_by_column = (format_cells(table.columns[table.require_column(name)]) for name in names)
    return list(dict.fromkeys(cell for cells in cells_by_column for cell in cells))
