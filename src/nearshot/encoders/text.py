"""What text encoders share: the blocks that they give, batching, and the texts they serve badly."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.encoder import Encoder, Reading, Vector, unit
from nearshot.notices import Notice, notify
from nearshot.wording import Option

_TOKENS_PER_BATCH = 512
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
Work = Callable[[Callable[[], bool]], None]
"""It goes on until it is done, or its argument says that the time is over."""


class TextsCut(Notice):
    place: str
    rows: int
    tokens: int
    says = (
        "{place}: only the first {tokens} tokens are read in {rows:#row}. Put what matters first, "
        "or try {option}, which reads 384."
    )
    option = Option("encoder", "sentence-transformers/all-mpnet-base-v2")


class TextsUnknown(Notice):
    place: str
    rows: int
    says = "{place}: most of the text in {rows:#row} is unknown to the encoder. Try {option}."
    option = Option("encoder", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")


class TextEncoder(Encoder):
    """A text becomes its sentence embedding, then a vector twice as wide for its opening words.

    The second holds what pooling averages away: whether a text starts "who", "play" or "cancel".
    """

    kind = "text"
    reading = Reading(blocks=(("embedding", 1), ("opening", 2)))
    _unknown_id: int | None

    @property
    def _longest(self) -> int:
        return self.reading.tokens

    def review(self, items: Sequence[str], place: str) -> None:
        tokens = self._tokenize(items)
        if long := sum(len(ids) > self._longest for ids in tokens):
            notify(TextsCut(place, long, self._longest))
        if unknown := sum(2 * ids.count(self._unknown_id) > len(ids) - 2 for ids in tokens):
            notify(TextsUnknown(place, unknown))

    def work_ahead(self, texts: Sequence[str], cached: bool) -> Work | None:
        """Encoding for one other thread to do, which `encode` will not have to repeat."""
        known = self._cache(cached).get(texts)
        if not (new := [text for text in texts if text not in known]):
            return None
        vectors = self._vectors(new, map)

        def work(is_over: Callable[[], bool]) -> None:
            for index, vector in vectors:
                self._early[self.reading, new[index]] = vector
                if is_over():
                    return

        work(lambda: True)  # The first vector loads the model, which can fail.
        return work

    def _compute(self, items: Sequence[str]) -> Generator[tuple[int, Vector], None, None]:
        early = [self._early.pop((self.reading, text), None) for text in items]
        yield from ((index, vector) for index, vector in enumerate(early) if vector is not None)
        if rest := [index for index, vector in enumerate(early) if vector is None]:
            with self._mapper() as mapper:
                found = self._vectors([items[index] for index in rest], mapper)
                yield from ((rest[place], vector) for place, vector in found)

    @cached_property
    def _early(self) -> dict[tuple[Reading, str], Vector]:
        return {}

    def _vectors(self, items: Sequence[str], mapper: Mapper) -> Iterator[tuple[int, Vector]]:
        tokens = [ids[:-1][: self._longest - 1] + ids[-1:] for ids in self._tokenize(items)]

        def encode(batch: list[int]) -> Iterable[tuple[int, Vector]]:
            ids = np.array([tokens[i] for i in batch])
            sentences, states = self._run([items[i] for i in batch], ids)
            first_two = np.minimum([1, 2], states.shape[1] - 1)
            opening = states[:, first_two] - states.mean(axis=1, keepdims=True)
            vectors = np.hstack([unit(sentences), unit(opening.reshape(len(batch), -1))])
            return zip(batch, vectors, strict=True)

        return chain.from_iterable(mapper(encode, _batches_of_one_length(tokens)))

    def _mapper(self) -> AbstractContextManager[Mapper]:
        return nullcontext(map)

    def _tokenize(self, texts: Sequence[str]) -> list[list[Any]]:
        """Token ids with the start and end marks, not cut short."""
        raise NotImplementedError

    def _run(self, texts: list[str], ids: NDArray[np.int64]) -> tuple[Vector, Vector]:
        """Sentence embeddings, and each token's last state."""
        raise NotImplementedError


def _batches_of_one_length(tokens: list[list[Any]]) -> Iterator[list[int]]:
    """They need no padding, which costs time and shifts the last digits."""
    by_length = defaultdict(list)
    for index, ids in enumerate(tokens):
        by_length[len(ids)].append(index)
    for length, indices in by_length.items():
        size = max(1, _TOKENS_PER_BATCH // length)
        yield from (indices[start : start + size] for start in range(0, len(indices), size))
