"""The base class of all encoders, and the settings with which an encoder reads its inputs."""

import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nearshot.core.cancellation import check_cancelled
from nearshot.core.specs import SavedSettings
from nearshot.data import readable
from nearshot.encoders.cache import EmbeddingCache
from nearshot.encoders.hub import Manifest, ModelFiles
from nearshot.encoders.pipeline import Pipeline
from nearshot.progress import progress_bar

EncoderKind = Literal["text", "image", "instructed"]
"""What an encoder does: embed texts, embed images, or ask a model which class fits a text."""
Precision = Literal["float32", "int8"]
"""The type of number in which a network multiplies by its weights."""
Vector = NDArray[np.float32]
"""One vector, or an array of vectors along its last axis."""
IndexedVectors = Generator[tuple[int, Vector], None, None]
"""Vectors in any order, each after the index of the input that it belongs to."""

LOADING_LOCK = threading.Lock()
"""Held while a model loads, since transformers then changes PyTorch's global state."""
_VECTORS_PER_CACHE_WRITE = 512
_MIN_NORM = 1e-12


class Caption(NamedTuple):
    """Words that an image encoder is to embed, in place of an image."""

    text: str


class Reading(SavedSettings):
    """How an encoder reads an input: all that decides the vector, apart from the weights.

    A reading decides the key of each cached vector. It is also saved with a fitted model, so that
    queries are read just as the examples were.
    """

    blocks: tuple[tuple[str, int], ...] = (("embedding", 1),)
    """The name of each consecutive part of a vector, and its width relative to the others."""
    prefix: str = ""
    """What is put before each text, such as e5's "query: "."""
    pipeline: Pipeline | None = None
    """The steps from the network's output to the embedding. None leaves them to the encoder."""
    characters: int | None = None
    """How much of a text is read, in as many windows as it takes. None reads just one window."""
    choices: tuple[str, ...] = ()
    """What an instruction-tuned model is asked to choose among."""
    scales_logits: bool = False
    """Whether that model's logits come from its own forward pass, or from its bare last layer."""
    readable_text: Literal[0, 1] = 0
    """The version of the rules that take markup, quoted replies and signatures out of a text.

    With 0, a text is read as it is.
    """
    precision: Precision = "float32"
    """With "int8", the network is quicker, and its vectors are near those in float32."""
    caption: str = ""
    """What an image encoder is told of a class, with {} for its name, or "" if it reads none."""
    uses_library_defaults: bool = Field(default=False, exclude=True)
    """Whether a text model is left to sentence-transformers, with the model's default prompt.

    `prefix` then follows that prompt, and does not replace it. An ONNX export, which the library is
    never given, is not affected. This field is not written to cache keys or to files.
    """

    sparse_fields = ("scales_logits", "readable_text", "precision", "caption")

    def clean(self, text: str) -> str:
        """Return what the network is given of a cell: its readable text, or else all of it."""
        return readable.readable_text(text) if self.readable_text else text

    def without_cleaning(self) -> Self:
        """Return these settings for texts that are clean already, to read those as they are."""
        return self.model_copy(update={"readable_text": 0})

    @property
    def width(self) -> int:
        """Return the sum of the widths of the blocks, the named parts that make up a vector.

        This is the vector's length, except where the widths are only proportions. An image's
        vector, for example, has one block of width 1.
        """
        return sum(width for _, width in self.blocks)

    def split(self, vectors: Vector) -> dict[str, Vector]:
        """Split `vectors` along their last axis into their named parts, and return those by name.

        `blocks` lists the parts in order, such as "embedding" and "opening", with their relative
        widths.
        """
        scale = vectors.shape[-1] // self.width
        blocks = {}
        start = 0
        for name, width in self.blocks:
            stop = start + width * scale
            blocks[name] = vectors[..., start:stop]
            start = stop
        return blocks


class Encoder:
    """A pretrained model that turns inputs into vectors, which it keeps in the cache on disk.

    A subclass sets `kind`, implements `manifest_for`, `pipeline_for` and `_compute`, and is listed
    in `catalogue.ENCODERS`. The catalogue builds it from the model's full `name`, its `files`, the
    PyTorch `device` to run on, and the `pipeline` (the steps after the network, such as pooling)
    that `pipeline_for` returned.
    """

    kind: ClassVar[EncoderKind]
    short_names: ClassVar[Mapping[str, str]] = {}
    """The full name on the hub that each alias, such as "auto", stands for."""
    precisions: ClassVar[tuple[Precision, ...]] = ("float32",)
    """The values of `Reading.precision` that the class can follow."""
    reading = Reading()
    """The encoding settings for a new fit. A fitted model passes those that it was fitted with."""

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        self.name = name
        self.files = files
        self.device = device
        self._pipeline = pipeline

    @classmethod
    def manifest_for(cls, name: str) -> Manifest | None:
        """Return which files to look for under `name`, or None if the name is not for this class.

        `name` is a full name on the Hugging Face Hub, or a folder's absolute path.
        """
        raise NotImplementedError

    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None, device: str) -> bool:
        """Return whether this class can run the model in `files`. By default it accepts any.

        `name` is the model's name. `reading` holds the encoding settings (prefix, pooling and so
        on) that were saved with a fitted model, which the class must be able to follow. It is None
        for a new fit. `device` is the PyTorch device that was asked for.
        """
        return True

    @classmethod
    def pipeline_for(cls, name: str, files: ModelFiles, reading: Reading | None) -> Pipeline:
        """Return the pipeline (pooling, dense layers and so on) to load the model in `files` with.

        Error messages call the model `name`. `reading` holds the encoding settings that were saved
        with a fitted model, or is None for a new fit.
        """
        raise NotImplementedError

    def encode(
        self, items: Mapping[str, Any], use_cache: bool = True, reading: Reading | None = None
    ) -> dict[str, Vector]:
        """Return each item's vector under the item's key, computing only those not yet cached.

        `items` maps a key to a text or an image: a text is its own key, and an image's key is its
        digest. `use_cache` says whether to read and write the cache on disk. `reading` holds the
        encoding settings, such as the prefix and the pooling, and defaults to the encoder's own.
        New vectors are cached as they come, so an interrupted run keeps most of its work.
        """
        reading = reading or self.reading
        cache = self._open_cache(reading, enabled=use_cache)
        vectors = cache.get(list(items))
        missing_keys = [key for key in items if key not in vectors]
        if not missing_keys:
            return vectors

        computed = self._compute([items[key] for key in missing_keys], reading)
        with closing(computed), progress_bar("Encoding", len(missing_keys)) as advance:
            while len(vectors) < len(items):
                new_vectors = {}
                for index, vector in islice(computed, _VECTORS_PER_CACHE_WRITE):
                    check_cancelled()
                    new_vectors[missing_keys[index]] = vector
                    advance(1)
                cache.put(new_vectors)
                vectors |= new_vectors
        return vectors

    def report_assumptions(self) -> None:
        """Tell the user of settings that the model's files omit, or that are not followed.

        An example is a pooling that had to be assumed. This base version reports nothing.
        """

    def _open_cache(self, reading: Reading, enabled: bool) -> EmbeddingCache:
        """Return the cache on disk for this model's vectors under the encoding settings `reading`.

        Unless `enabled`, the cache finds nothing and stores nothing.
        """
        return EmbeddingCache(f"{reading.model_dump_json()} {self.files.revision}", enabled)

    def _compute(self, items: Sequence[Any], reading: Reading) -> IndexedVectors:
        """Run the model, and yield each item's index with its vector, in any order.

        `items` are texts or images, and `reading` holds the settings to encode them with. No vector
        may depend on the other items, since it is cached and reused without them.
        """
        raise NotImplementedError


def scale_to_unit_length(vectors: NDArray[Any]) -> Vector:
    """Return `vectors` in float32, scaled to length 1 along the last axis. Zeros stay zeros."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, _MIN_NORM), dtype=np.float32)
