"""What every pretrained encoder shares: each distinct input is encoded once, ever."""

import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nearshot.core.cancellation import check_cancelled
from nearshot.core.specs import SavedSettings
from nearshot.encoders.cache import EmbeddingCache
from nearshot.encoders.hub import Manifest, ModelFiles
from nearshot.encoders.pipeline import Pipeline
from nearshot.progress import progress

Kind = Literal["text", "image", "instructed"]
Vector = NDArray[np.float32]
Computed = Generator[tuple[int, Vector], None, None]
_SAVE_EVERY = 512
LOADING = threading.Lock()
"""transformers changes PyTorch's global state while it loads a model."""


class Reading(SavedSettings):
    """All that decides a vector besides the weights. It keys the cache, and is saved in a model."""

    blocks: tuple[tuple[str, int], ...] = (("embedding", 1),)
    """The name of each stretch of a vector, and its width relative to the others."""
    prefix: str = ""
    pipeline: Pipeline | None = None
    """The model's steps, as they were recorded. None leaves them to the encoder's defaults."""
    characters: int | None = None
    """The most of a text that is read."""
    choices: tuple[str, ...] = ()
    """What an instruction-tuned model is asked to choose among."""
    scales_logits: bool = False
    """Whether its logits are scaled as its own forward pass does, or are its bare last layer's."""
    uses_library_defaults: bool = Field(default=False, exclude=True)
    """Whether a text model is left to sentence-transformers, with its default prompt.

    The prefix then follows that prompt, and does not replace it. An ONNX export, which the library
    cannot open, is not affected. This is never written, to a cache key or to a file.
    """

    sparse_fields = ("scales_logits",)

    @property
    def width(self) -> int:
        """The sum of the blocks' widths."""
        return sum(width for _, width in self.blocks)

    def split(self, vectors: Vector) -> dict[str, Vector]:
        found, start, step = {}, 0, vectors.shape[-1] // self.width
        for name, width in self.blocks:
            found[name] = vectors[..., start : (start := start + width * step)]
        return found


class Encoder:
    kind: ClassVar[Kind]
    reading = Reading()
    """How it reads today. A saved model passes the reading that it was made with."""

    short_names: ClassVar[Mapping[str, str]] = {}

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        self.name, self.files, self.device, self._pipeline = name, files, device, pipeline

    @classmethod
    def manifest_for(cls, name: str) -> Manifest | None:
        raise NotImplementedError

    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None) -> bool:
        return True

    @classmethod
    def pipeline_for(cls, name: str, files: ModelFiles, reading: Reading | None) -> Pipeline:
        raise NotImplementedError

    def encode(
        self, items: Mapping[str, Any], cached: bool = True, reading: Reading | None = None
    ) -> dict[str, Vector]:
        """Vectors for items given by content: a text by itself, an image by its digest."""
        cache = self._cache(reading := reading or self.reading, cached)
        vectors = cache.get(list(items))
        if not (new := [content for content in items if content not in vectors]):
            return vectors
        computed = self._compute([items[content] for content in new], reading)
        with closing(computed), progress("Encoding", len(new)) as advance:
            while len(vectors) < len(items):
                fresh = {}
                for index, vector in islice(computed, _SAVE_EVERY):
                    check_cancelled()
                    fresh[new[index]] = vector
                    advance(1)
                cache.put(fresh)
                vectors |= fresh
        return vectors

    def introduce(self) -> None:
        """Give notice of anything that had to be assumed about the model."""

    def _cache(self, reading: Reading, enabled: bool) -> EmbeddingCache:
        return EmbeddingCache(f"{reading.model_dump_json()} {self.files.revision}", enabled)

    def _compute(self, items: Sequence[Any], reading: Reading) -> Computed:
        """Each item's index and vector, in any order. No vector may depend on another item."""
        raise NotImplementedError


def unit(vectors: NDArray[Any]) -> Vector:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)
