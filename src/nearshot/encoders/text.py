"""What text encoders share: a text is read in windows, and their vectors are averaged."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from nearshot.core.cancellation import check_cancelled
from nearshot.encoders.encoder import Computed, Encoder, Kind, Reading, Vector, unit
from nearshot.encoders.hub import Manifest, ModelFiles
from nearshot.encoders.pipeline import (
    SAFETENSORS,
    Pipeline,
    read_pipeline,
    read_prefix,
    states_pooling,
)
from nearshot.encoders.windows import Window, batches_of_one_length, windows_of
from nearshot.errors import NearshotError
from nearshot.notices import Notice, notify
from nearshot.wording import quote

MOST_CHARACTERS = 50_000
_CHARACTERS_AT_ONCE = 2**21
"""Their tokens are held together, to be batched by length."""
Mapper = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
Work = Callable[[Callable[[], bool]], None]
"""It goes on until it is done, or its argument says that the time is over."""


class PoolingAssumed(Notice):
    encoder: str
    says = (
        "The encoder {encoder} has no modules.json to say how it pools its tokens, so their mean "
        "is taken."
    )


class TextEncoder(Encoder):
    """A text becomes its sentence embedding, then a vector for the states of its opening words.

    The second holds what pooling averages away: whether a text starts "who", "play" or "cancel".
    """

    kind: ClassVar[Kind] = "text"
    unknown_id: int | None = None
    vocabulary: int

    @classmethod
    def manifest_for(cls, name: str) -> Manifest | None:
        return SAFETENSORS

    @classmethod
    def pipeline_for(cls, name: str, files: ModelFiles, reading: Reading | None) -> Pipeline:
        pipeline = cls._read_pipeline(name, files)
        if reading is None:
            return pipeline
        if reading.pipeline and reading.pipeline != reading.pipeline.without_extras():
            return pipeline
        return pipeline.without_extras()

    @classmethod
    def _read_pipeline(cls, name: str, files: ModelFiles) -> Pipeline:
        return read_pipeline(name, files.folder)

    def introduce(self) -> None:
        if not states_pooling(self.files.folder):
            notify(PoolingAssumed(quote(self.name, 200)))

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids with the start and end marks, not cut short."""
        raise NotImplementedError

    def window(self, reading: Reading) -> int | None:
        """The most tokens that it reads at once."""
        raise NotImplementedError

    def count_tokens(self, texts: Sequence[str], reading: Reading) -> int:
        """Return how many tokens the network would be run on, for all these texts together."""
        lengths = [len(window.ids) for window in self._windows(texts, reading)]
        longest = None if reading.characters else self.window(reading)
        return sum(min(length, longest or length) for length in lengths)

    def work_ahead(self, texts: Sequence[str], cached: bool) -> Work | None:
        """Encoding for one other thread to do, which `encode` will not have to repeat."""
        known = self._cache(self.reading, cached).get(texts)
        if not (new := [text for text in texts if text not in known]):
            return None

        def work(is_over: Callable[[], bool]) -> None:
            with suppress(NearshotError, MemoryError):  # `encode` will meet it again, and say so.
                for index, vector in self._vectors(new, self.reading, map):
                    self._early[new[index]] = vector
                    if is_over():
                        return

        return work

    def _described(self, pipeline: Pipeline, embedding: int, state: int) -> Reading:
        """From the width of the embedding, and of a token's state if the model shows those."""
        return Reading(
            blocks=(("embedding", embedding), ("opening", 2 * state))[: 1 + bool(state)],
            prefix=read_prefix(self.name, self.files.folder),
            pipeline=pipeline,
            characters=MOST_CHARACTERS,
        )

    def _compute(self, items: Sequence[str], reading: Reading) -> Computed:
        early = self._early if reading == self.reading else {}
        rest, size = list[int](), 0
        for index, text in enumerate(items):
            if (vector := early.pop(text, None)) is not None:
                yield index, vector
            else:
                rest.append(index)
                size += len(text)
            if rest and (size > _CHARACTERS_AT_ONCE or index == len(items) - 1):
                found = self._vectors([items[i] for i in rest], reading, self._map)
                yield from ((rest[place], vector) for place, vector in found)
                rest, size = [], 0

    @cached_property
    def _early(self) -> dict[str, Vector]:
        return {}

    def _vectors(
        self, texts: Sequence[str], reading: Reading, mapper: Mapper
    ) -> Iterator[tuple[int, Vector]]:
        windows = self._windows(texts, reading)
        wanted, parts = Counter(window.owner for window in windows), defaultdict(list)
        batches = list(batches_of_one_length(windows))
        found = mapper(partial(self._blocks, reading=reading), batches)
        for batch, (embeddings, others) in zip(batches, found, strict=True):
            check_cancelled()
            for window, embedding, other in zip(batch, embeddings, others, strict=True):
                parts[owner := window.owner].append(
                    (window.start, len(window.ids) * embedding, other)
                )
                if len(parts[owner]) == wanted[owner]:
                    own = sorted(parts.pop(owner), key=lambda part: part[0])
                    total = np.sum([part[1] for part in own], axis=0)
                    yield owner, np.concatenate([unit(total), own[0][2]])

    def _windows(self, texts: Sequence[str], reading: Reading) -> list[Window]:
        return windows_of(
            [text[: reading.characters] for text in texts],
            lambda pieces: self.tokenize([reading.prefix + piece for piece in pieces]),
            self.window(reading) if reading.characters else None,
        )

    def _blocks(self, batch: list[Window], reading: Reading) -> tuple[Vector, Vector]:
        """Each window's embedding, and the rest of its vector, which counts for a text's first."""
        embeddings, states = self._run(batch, reading)
        if states is None:
            return embeddings, embeddings[:, :0]
        states = states[:, self._prefix_length(reading.prefix) :]
        first_two = np.minimum([1, 2], states.shape[1] - 1)
        opening = states[:, first_two] - states.mean(axis=1, keepdims=True)
        return embeddings, unit(opening.reshape(len(batch), -1))

    def _prefix_length(self, prefix: str) -> int:
        if not prefix:
            return 0
        with_prefix, bare = self.tokenize([prefix.strip(), ""])
        return len(with_prefix) - len(bare)

    def _map(self, function: Callable[[Any], Any], batches: list[Any]) -> Iterable[Any]:
        """A batch for each core is quicker than all cores on each batch."""
        from nearshot.core.cores import side_by_side  # It needs PyTorch, which may be loading.

        return side_by_side(function, batches, np.inf)

    def _run(self, batch: list[Window], reading: Reading) -> tuple[Vector, Vector | None]:
        """Sentence embeddings, and each token's last state."""
        raise NotImplementedError
