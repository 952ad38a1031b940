"""What every pretrained encoder shares: each distinct input is encoded once, ever."""

import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from nearshot.core.specs import Settings
from nearshot.encoders.cache import EmbeddingCache
from nearshot.encoders.hub import ModelFiles
from nearshot.progress import progress

Vector = NDArray[np.float32]
_SAVE_EVERY = 512
LOADING = threading.Lock()
"""transformers changes PyTorch's global state while it loads a model."""


class Reading(Settings):
    """All that decides a vector besides the weights. It keys the cache, and is saved in a model."""

    blocks: tuple[tuple[str, int], ...] = (("embedding", 1),)
    """The name of each stretch of a vector, and its width relative to the others."""
    pooling: Literal["mean"] = "mean"
    tokens: int = 256
    """These two apply to a model whose own files say nothing of them."""
    prefix: str = ""

    def split(self, vectors: Vector) -> dict[str, Vector]:
        found, start, step = {}, 0, vectors.shape[-1] // sum(width for _, width in self.blocks)
        for name, width in self.blocks:
            found[name] = vectors[..., start : (start := start + width * step)]
        return found


class Encoder:
    kind: ClassVar[Literal["text", "image"]]
    files: ModelFiles
    reading = Reading()

    def __init__(self, name: str, device: str, commit: str | None) -> None:
        self.name = name

    @classmethod
    def accepts(cls, name: str) -> bool:
        return True

    def encode(self, items: Mapping[str, Any], cached: bool = True) -> dict[str, Vector]:
        """Vectors for items given by content: a text by itself, an image by its digest."""
        cache = self._cache(cached)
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

    def _cache(self, enabled: bool) -> EmbeddingCache:
        return EmbeddingCache(f"{self.reading.model_dump_json()} {self.files.revision}", enabled)

    def _compute(self, items: Sequence[Any]) -> Generator[tuple[int, Vector], None, None]:
        """Each item's index and vector, in any order. No vector may depend on another item."""
        raise NotImplementedError


def unit(vectors: NDArray[Any]) -> Vector:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)
