"""The layout of the feature matrix: what each stretch of its columns holds.

The plain features come first. The encoders' blocks follow, grouped by what they are: embeddings,
then openings, states and answers. Last come any *extras*, which belong to no column: the words of
the row's text, and then another model's guess.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from nearshot.encoders.encoder import Vector

if TYPE_CHECKING:
    from torch import Tensor

Span = tuple[int, int]
"""The start and end of a stretch of features, as in a slice."""

_BLOCK_ORDER = ("embedding", "opening", "state", "answer")
"""The names that encoders give their blocks, in the order of the features."""
_MIN_SPREAD = 0.02
"""A floor on the variance of an encoder's embeddings, which keeps it safe to divide by."""
_CAPTIONED_SPREAD = 0.2
"""About the variance of SigLIP's embeddings of photographs, which all share a large part."""

_Features = TypeVar("_Features", "Tensor", NDArray[Any])


class EncodedBlock(NamedTuple):
    """One output of one encoder, for one column of text or images."""

    owner: int
    """The index of that column."""
    name: str
    """Which output it is, such as "embedding"."""
    vectors: Vector
    """A vector for each row, with shape (rows, width)."""


def sort_blocks(blocks: Sequence[EncodedBlock]) -> list[EncodedBlock]:
    """Return the encoders' outputs in the order in which they lie in the feature matrix.

    Embeddings of whole texts or images come first, then those of each text's opening words, then a
    prompted language model's hidden states, and last its probabilities for the classes. Blocks of
    the same sort keep their order.
    """
    return sorted(blocks, key=lambda block: _BLOCK_ORDER.index(block.name))


@dataclass(frozen=True)
class Layout:
    """Where each feature came from, and where the encoders' blocks lie among the features."""

    owners: tuple[int, ...]
    """For each feature but the extras, the index of the column that it came from."""
    scales: tuple[int, ...]
    """For each plain feature, the index of its learned scale. A category's levels share one."""
    embeddings: tuple[Span, ...] = ()
    """The vectors of length 1: the first column's from each encoder, then the second column's."""
    openings: tuple[Span, ...] = ()
    """The vectors of each text's opening words."""
    states: tuple[Span, ...] = ()
    """An instruction-tuned model's hidden state as it begins to say which class fits."""
    answers: tuple[Span, ...] = ()
    """That model's probability for each class."""
    centres: tuple[tuple[float, ...], ...] = ()
    """For each text encoder, its mean embedding of everyday texts. Files in format 1 have none."""
    usual_answers: tuple[tuple[float, ...], ...] = ()
    """For each instruction-tuned model, its mean answer to those texts: its bias among classes."""
    captioned: tuple[int, ...] = ()
    """The indices of the image encoders that also embed the classes' names, as captions."""
    words: Span | None = None
    """The weighted words of all the row's texts, in the packed form of `core.sparse_keys`."""
    guesses: Span | None = None
    """The indicators of another model's guess."""
    guessed_classes: tuple[str, ...] = ()
    """The classes that the first of those indicators stand for."""

    @property
    def n_plain(self) -> int:
        """Return the number of features that need no encoder, such as numbers and categories.

        They come first in the feature matrix.
        """
        return len(self.scales)

    @property
    def has_text(self) -> bool:
        """Return whether some of the features come from a text encoder.

        Only those encoders record a mean embedding (`centres`), or embed a text's first words
        (`openings`).
        """
        return bool(self.centres or self.openings)

    @property
    def can_embed_names(self) -> bool:
        """Return whether the classes' names can be compared with the rows' texts or images."""
        return self.has_text or bool(self.captioned)

    @property
    def n_encoders(self) -> int:
        """Return the number of encoders that embed each column of text or images."""
        embedded_columns = {self.owners[start] for start, _ in self.embeddings}
        return len(self.embeddings) // max(1, len(embedded_columns))

    @property
    def spreads(self) -> list[float]:
        """Return, for each block of embeddings, how much its encoder's vectors vary between texts.

        That is their total variance over a fixed set of everyday texts. As they are unit vectors,
        it is 1 minus the squared length of their mean, but at least 0.02. The mean is not known for
        images. It is then 1, or a constant for an encoder that also reads captions.
        """
        if not self.centres:
            indices = range(len(self.embeddings))
            return [_CAPTIONED_SPREAD if index in self.captioned else 1.0 for index in indices]
        encoder_spreads = [
            max(_MIN_SPREAD, 1 - sum(value * value for value in centre)) for centre in self.centres
        ]
        n_columns = len(self.embeddings) // len(self.centres)
        return encoder_spreads * n_columns

    def select_distance_features(self, x: _Features) -> _Features:
        """Return the features of `x` in which distances between rows are measured.

        They are those that need no encoder, such as numbers, and the embeddings of whole texts or
        images. The rest of the last axis is dropped: the embeddings of texts' first words, a
        prompted language model's outputs, and any extras.
        """
        if not self.embeddings:
            return self.without_extras(x)
        _, end = self.embeddings[-1]
        return x[..., :end]

    def without_extras(self, x: _Features) -> _Features:
        """Return the features `x` without those of words and guesses, which come last."""
        first_extra = self.words or self.guesses
        return x[..., : first_extra[0]] if first_extra else x

    def with_blocks(self, blocks: Sequence[EncodedBlock]) -> "Layout":
        """Return a copy of this layout, with the encoders' outputs, `blocks`, as further features.

        So far it must hold only features that need no encoder, such as numbers. The copy records
        each block's range of features and its column. The blocks must be in the order from
        `sort_blocks`.
        """
        owners = list(self.owners)
        spans: dict[str, list[Span]] = {name: [] for name in _BLOCK_ORDER}
        for block in blocks:
            start = len(owners)
            width = block.vectors.shape[1]
            spans[block.name].append((start, start + width))
            owners += [block.owner] * width
        return replace(
            self,
            owners=tuple(owners),
            embeddings=tuple(spans["embedding"]),
            openings=tuple(spans["opening"]),
            states=tuple(spans["state"]),
            answers=tuple(spans["answer"]),
        )
