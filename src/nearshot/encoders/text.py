"""The base class of text encoders, which read a text in windows and average their embeddings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from nearshot.core.cancellation import check_cancelled
from nearshot.data.readable import READABLE_TEXT_VERSION
from nearshot.encoders.encoder import (
    Encoder,
    EncoderKind,
    IndexedVectors,
    Reading,
    Vector,
    scale_to_unit_length,
)
from nearshot.encoders.hub import Manifest, ModelFiles
from nearshot.encoders.pipeline import (
    SAFETENSORS_MANIFEST,
    Pipeline,
    read_pipeline,
    specifies_pooling,
)
from nearshot.encoders.prefix import read_prefix
from nearshot.encoders.windows import Window, batch_by_length, split_into_windows
from nearshot.errors import NearshotError
from nearshot.notices import Notice, notify
from nearshot.wording import quote

MAX_CHARACTERS = 50_000
"""How much of each text a new fit reads."""
_CHARACTERS_PER_CHUNK = 2**21
"""About how much text is tokenized at once. Its tokens are held together, to be batched."""
_OPENING_POSITIONS = (1, 2)
"""The first two tokens of a text, which follow the start token."""

BatchOutput = tuple[Vector, Vector]
"""For each window of a batch: its embedding, and the blocks of its vector that follow that."""
BatchFunction = Callable[[list[Window]], BatchOutput]
_BatchMapper = Callable[[BatchFunction, list[list[Window]]], Iterable[BatchOutput]]
"""A function like `map`, which decides on which threads the batches are run."""
StoppableTask = Callable[[Callable[[], bool]], None]
"""A task that runs until it is done, or until the function that it is given returns True."""


class PoolingAssumed(Notice):
    """A notice that a model's files do not say how to pool its tokens, so their mean is taken."""

    encoder: str
    says = (
        "The encoder {encoder} has no modules.json to say how it pools its tokens, so their mean "
        "is taken."
    )


class _EncodedWindow(NamedTuple):
    """One window's share of its text's vector."""

    start: int
    weighted_embedding: Vector
    """The window's embedding, times its number of tokens."""
    other_blocks: Vector


class TextEncoder(Encoder):
    """An encoder that turns a text into its sentence embedding, followed by an "opening" block.

    The opening block is made from the states of the first two tokens. It holds what pooling
    averages away: whether a text starts with "who", "play" or "cancel".

    `name` is the model's full name, `files` says where it lies, `device` is the PyTorch device to
    run on, and `pipeline` holds the steps after the network, such as pooling. A subclass implements
    `tokenize`, `window_size` and `_forward`, and sets `vocabulary` and `reading`.
    """

    kind: ClassVar[EncoderKind] = "text"
    unknown_token_id: int | None = None
    """The token that stands for anything outside the vocabulary, if there is one."""
    vocabulary: int
    """The number of tokens that the tokenizer knows."""

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        super().__init__(name, files, device, pipeline)
        self._precomputed: defaultdict[Reading, dict[str, Vector]] = defaultdict(dict)
        """The vectors that `make_precompute_task` has made, until `encode` takes them."""

    @classmethod
    def manifest_for(cls, name: str) -> Manifest | None:
        """Return the patterns of the files that make up a sentence-transformers model.

        They are the same for any `name`, and take only weights that are safetensors.
        """
        return SAFETENSORS_MANIFEST

    @classmethod
    def pipeline_for(cls, name: str, files: ModelFiles, reading: Reading | None) -> Pipeline:
        """Return the pipeline (pooling, dense layers and so on) that the model's files describe.

        Error messages call the model `name`. `reading` holds a fitted model's encoding settings, or
        is None for a new fit. If the fitted model was fitted with none of the optional settings
        (residual connections, truncation of the embedding, and those that only
        sentence-transformers follows), they are turned off, whatever the files say.
        """
        pipeline = cls._read_pipeline(name, files)
        if reading is None:
            return pipeline
        if reading.pipeline is not None and reading.pipeline.has_optional_settings:
            return pipeline
        return pipeline.without_optional_settings()

    def encode(
        self, items: Mapping[str, str], use_cache: bool = True, reading: Reading | None = None
    ) -> dict[str, Vector]:
        """Return the vector of each text in `items` under its key, after cleaning the text.

        The arguments are those of `Encoder.encode`. A vector is cached under the text that the
        network was given, so a message is encoded once, whatever is wrapped around it.
        """
        reading = reading or self.reading
        text_by_key = {}
        for key, cell in items.items():
            check_cancelled()
            text_by_key[key] = reading.clean(cell)
        texts = {text: text for text in text_by_key.values()}
        vectors = super().encode(texts, use_cache, reading.without_cleaning())
        return {key: vectors[text] for key, text in text_by_key.items()}

    def report_assumptions(self) -> None:
        """Give notice that mean pooling is assumed, if the model's files specify no pooling."""
        if not specifies_pooling(self.files.folder):
            notify(PoolingAssumed(quote(self.name, 200)))

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids, with the start and end tokens, and not cut short."""
        raise NotImplementedError

    def window_size(self, reading: Reading) -> int | None:
        """Return the most tokens that the model reads at once, or None if it has no limit.

        `reading` holds the encoding settings, which may state the limit.
        """
        raise NotImplementedError

    def count_tokens(self, texts: Sequence[str], reading: Reading) -> int:
        """Return how many tokens the network would be run on, for all these texts together.

        `reading` holds the encoding settings, which say how much of a text is read, and after what
        prefix.
        """
        windows = self._make_windows([reading.clean(text) for text in texts], reading)
        lengths = [len(window.token_ids) for window in windows]
        # With no limit on characters, each text is one window, which the network cuts short.
        max_tokens = None if reading.characters else self.window_size(reading)
        if max_tokens:
            return sum(min(length, max_tokens) for length in lengths)
        return sum(lengths)

    def make_precompute_task(
        self, texts: Sequence[str], reading: Reading, use_cache: bool
    ) -> StoppableTask | None:
        """Return a task that encodes `texts` on one thread, so that `encode` need not do so later.

        The task takes a function that says when to stop early, and keeps its vectors in this
        encoder. If `use_cache`, texts in the cache on disk are left out. Return None if no text is
        left.
        """
        texts = list(dict.fromkeys(map(reading.clean, texts)))
        reading = reading.without_cleaning()
        cached_vectors = self._open_cache(reading, enabled=use_cache).get(texts)
        new_texts = [text for text in texts if text not in cached_vectors]
        if not new_texts:
            return None

        def precompute(should_stop: Callable[[], bool]) -> None:
            """Encode the new texts and keep their vectors, until `should_stop` returns True."""
            # `encode` will meet the same error, and report it.
            with suppress(NearshotError, MemoryError):
                for index, vector in self._encode_texts(new_texts, reading, map):
                    self._precomputed[reading][new_texts[index]] = vector
                    if should_stop():
                        return

        return precompute

    @classmethod
    def _read_pipeline(cls, name: str, files: ModelFiles) -> Pipeline:
        """Return the pipeline (pooling, dense layers and so on) in the model's files, unaltered.

        Error messages call the model `name`.
        """
        return read_pipeline(name, files.folder)

    def _make_reading(self, embedding_width: int, state_width: int) -> Reading:
        """Return the encoding settings for a new fit: prefix, pooling, length and vector layout.

        A vector is the embedding, `embedding_width` wide, followed by an "opening" block made of
        the hidden states of the text's first two tokens, each `state_width` wide. If the model does
        not expose those states, `state_width` is 0 and there is no such block.
        """
        blocks = [("embedding", embedding_width)]
        if state_width:
            blocks.append(("opening", len(_OPENING_POSITIONS) * state_width))
        return Reading(
            blocks=tuple(blocks),
            prefix=read_prefix(self.name, self.files.folder),
            pipeline=self._pipeline,
            characters=MAX_CHARACTERS,
            readable_text=READABLE_TEXT_VERSION,
        )

    def _compute(self, items: Sequence[str], reading: Reading) -> IndexedVectors:
        """Yield the index and the vector of each text in `items`, in any order.

        `reading` holds the encoding settings. Vectors that a background task has computed already
        are reused. The other texts are encoded in chunks, which bounds the memory that their tokens
        take.
        """
        precomputed = self._precomputed.get(reading, {})
        chunk_indices: list[int] = []
        chunk_characters = 0
        for index, text in enumerate(items):
            vector = precomputed.pop(text, None)
            if vector is not None:
                yield index, vector
            else:
                chunk_indices.append(index)
                chunk_characters += len(text)

            is_last = index == len(items) - 1
            if chunk_indices and (chunk_characters > _CHARACTERS_PER_CHUNK or is_last):
                chunk = [items[i] for i in chunk_indices]
                for position, vector in self._encode_texts(chunk, reading, self._map_batches):
                    yield chunk_indices[position], vector
                chunk_indices = []
                chunk_characters = 0

    def _encode_texts(
        self, texts: Sequence[str], reading: Reading, map_batches: _BatchMapper
    ) -> Iterator[tuple[int, Vector]]:
        """Yield each text's index and vector, as soon as all its windows have been encoded.

        A window is a piece of a text that is short enough for the model to read at once. `reading`
        holds the encoding settings. `map_batches` applies a function to each batch of windows, as
        `map` does, perhaps in parallel.
        """
        windows = self._make_windows(texts, reading)
        n_windows = Counter(window.text_index for window in windows)
        batches = list(batch_by_length(windows))
        outputs = map_batches(partial(self._encode_batch, reading=reading), batches)

        encoded_by_text: defaultdict[int, list[_EncodedWindow]] = defaultdict(list)
        for batch, (embeddings, other_blocks) in zip(batches, outputs, strict=True):
            check_cancelled()
            for window, embedding, others in zip(batch, embeddings, other_blocks, strict=True):
                index = window.text_index
                weighted = len(window.token_ids) * embedding
                encoded_by_text[index].append(_EncodedWindow(window.start, weighted, others))
                if len(encoded_by_text[index]) == n_windows[index]:
                    yield index, _combine_windows(encoded_by_text.pop(index))

    def _make_windows(self, texts: Sequence[str], reading: Reading) -> list[Window]:
        """Split the texts into tokenized windows: pieces that the model can read at once.

        The encoding settings `reading` give the prefix to put before each piece, and how many
        characters of each text to read. If they give no such number, each text is one window.
        """
        return split_into_windows(
            [text[: reading.characters] for text in texts],
            tokenize=lambda pieces: self.tokenize([reading.prefix + piece for piece in pieces]),
            max_tokens=self.window_size(reading) if reading.characters else None,
        )

    def _encode_batch(self, batch: list[Window], reading: Reading) -> BatchOutput:
        """Return the embeddings and the "opening" blocks of a batch of pieces of text, a row each.

        An opening block holds the hidden states of the first two tokens after the prefix, less the
        mean state, scaled to length 1. It has no columns if the model does not expose its states.
        The result is (embeddings, opening blocks). `reading` holds the encoding settings, including
        that prefix.
        """
        embeddings, states = self._forward(batch, reading)
        if states is None:
            return embeddings, embeddings[:, :0]
        states = states[:, self._count_prefix_tokens(reading.prefix) :]
        positions = np.minimum(_OPENING_POSITIONS, states.shape[1] - 1)
        opening = states[:, positions] - states.mean(axis=1, keepdims=True)
        return embeddings, scale_to_unit_length(opening.reshape(len(batch), -1))

    def _count_prefix_tokens(self, prefix: str) -> int:
        """Return how many tokens `prefix` adds to a text, leaving out the start and end tokens."""
        if not prefix:
            return 0
        prefix_ids, empty_ids = self.tokenize([prefix.strip(), ""])
        return len(prefix_ids) - len(empty_ids)

    def _map_batches(
        self, function: BatchFunction, batches: list[list[Window]]
    ) -> Iterable[BatchOutput]:
        """Apply `function` to the batches in parallel, and return the results in order.

        A batch for each core is quicker than all the cores on each batch.
        """
        from nearshot.core.cores import parallel_map  # It needs PyTorch, which may be loading.

        return parallel_map(function, batches, np.inf)

    def _forward(self, batch: list[Window], reading: Reading) -> tuple[Vector, Vector | None]:
        """Run the model on a batch of text pieces, and return embeddings and tokens' states.

        The pieces, or windows, all have the same number of tokens, and `reading` holds the encoding
        settings. The embeddings are (windows, width). The states are the last layer's, (windows,
        tokens, state width), or None if the model does not expose them.
        """
        raise NotImplementedError


def _combine_windows(windows: list[_EncodedWindow]) -> Vector:
    """Return one text's vector, given the encodings of all its pieces (`windows`) in any order.

    The vector is their mean embedding, weighted by number of tokens and scaled to length 1. It is
    followed by the first piece's other outputs, such as the states of the text's opening tokens.
    """
    in_order = sorted(windows, key=lambda window: window.start)
    total = np.sum([window.weighted_embedding for window in in_order], axis=0)
    return np.concatenate([scale_to_unit_length(total), in_order[0].other_blocks])
