"""What every pretrained encoder shares: each distinct input is encoded once, ever."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.cache import EmbeddingCache
from nearshot.encoders.hub import ModelFiles
from nearshot.progress import progress

Vector = NDArray[np.float32]
_SAVE_EVERY = 512


class Encoder:
    name: str
    files: ModelFiles
    recipe: str
    """Names how the model's states become a vector. A change must change it, for the cache."""

    def encode(self, items: Mapping[str, Any], cached: bool = True) -> dict[str, Vector]:
        """Vectors for items given by content: a text by itself, an image by its digest."""
        cache = EmbeddingCache(f"{self.recipe} {self.files.revision}", cached)
        vectors = cache.get(list(items))
        if not (new := [content for content in items if content not in vectors]):
            return vectors
        computed = self._compute([items[content] for content in new])
        with closing(computed), progress("Encoding", len(new)) as advance:
            while len(vectors) < len(items):
                fresh = {}
                for index, vector in islice(computed, _SAVE_EVERY):
                    fresh[new[index]] = vector
                    advance(1)
                cache.put(fresh)
                vectors |= fresh
        return vectors

    def review(self, items: Sequence[Any], place: str) -> None:
        """Give notice of inputs that this encoder serves badly."""

    def _compute(self, items: Sequence[Any]) -> Generator[tuple[int, Vector], None, None]:
        """Each item's index and vector, in any order. No vector may depend on another item."""
        raise NotImplementedError


def unit(vectors: NDArray[Any]) -> Vector:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)
