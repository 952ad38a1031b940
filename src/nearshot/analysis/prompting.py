"""Prompts for a language model: as words for it, and as vectors for the candidates."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.encoders.catalogue import find_encoder
from nearshot.encoders.causal_lm import CausalLM
from nearshot.encoders.onnx_text import MINILM_NAME
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.tasks.task import seeded
from nearshot.wording import listing

QUERIES, CUE = 8, "Label:"
_SYMBOLS = ("A", "B", "C", "D")
_TEXT_TOKENS = 32


class CommonestClasses(Notice):
    total: int
    kept: list[str]
    says = "Of the {total} classes, prompts hold only the commonest: {kept:list}."


class SymbolsUsed(Notice):
    labels: list[str]
    says = "Two of {labels:list} start with the same token, so prompts use letters in their place."


class Prompts(NamedTuple):
    inputs: list[list[str]]
    """For each prompt, its examples and then its queries."""
    names: Sequence[str]
    """Of the classes, as the prompts spell them."""
    episode: Episode
    about: str

    @property
    def names_have_meaning(self) -> bool:
        return not set(self.names) <= set(_SYMBOLS)

    def words(self, index: int, *, with_examples: bool = True) -> list[str]:
        """One text for each query, which ends where its label would come."""
        inputs, labels = self.inputs[index], self.episode.context.y[index].argmax(dim=-1)
        asked = [f"Input: {text}\n{CUE}" for text in inputs]
        examples = [f"{a} {self.names[label]}\n\n" for a, label in zip(asked, labels, strict=False)]
        return ["".join(examples * with_examples) + query for query in asked[len(labels) :]]

    def part(self, rows: slice) -> "Prompts":
        episode = Episode.of(*(tensor[rows] for tensor in self.episode.tensors))
        return self._replace(inputs=self.inputs[rows], episode=episode)


def of_numbers(count: int, n_context: int, seed: int) -> Prompts:
    """Pairs of two-digit numbers. Each prompt has its own line through the middle."""
    generator = seeded(seed)
    numbers = torch.randint(10, 100, (count, n_context + QUERIES, 2), generator=generator)
    x = (numbers.double() - 54.5) / 26
    sides = (x @ torch.randn(count, 2, 1, generator=generator).double())[..., 0] > 0
    inputs = [[f"{a} {b}" for a, b in prompt] for prompt in numbers.tolist()]
    episode = Episode.split(x, simplex_codes(sides.long(), 2), n_context)
    return Prompts(inputs, _SYMBOLS[:2], episode, "pairs of numbers, either side of a line")


def of_texts(
    model: CausalLM,
    labelled: dict[str, str],
    count: int,
    n_context: int,
    seed: int,
    *,
    symbols: bool,
) -> Prompts:
    """Classes are equally likely, so their counts in a prompt tell nothing of its queries."""
    sizes = Counter(labelled.values())
    classes = sorted(sorted(sizes, key=lambda name: (-sizes[name], name))[: len(_SYMBOLS)])
    texts = sorted(text for text, label in labelled.items() if label in classes)
    if len(classes) < 2 or len(texts) < n_context + QUERIES:
        raise InputError(
            f"Prompts need two classes and {n_context + QUERIES} different texts. There are "
            f"{len(texts)}, labelled {listing(classes)}."
        )
    if len(sizes) > len(classes):
        notify(CommonestClasses(len(sizes), classes))
    names: Sequence[str] = [" ".join(name.split()) for name in classes]
    if not symbols and len({model.first_token(CUE, f" {name}") for name in names}) < len(names):
        notify(SymbolsUsed(classes))
        symbols = True
    names = _SYMBOLS[: len(classes)] if symbols else names

    generator, labels = seeded(seed), torch.tensor([classes.index(labelled[t]) for t in texts])
    chances, size = 1 / labels.bincount()[labels], n_context + QUERIES
    rows = torch.stack(
        [torch.multinomial(chances, size, generator=generator) for _ in range(count)]
    )
    used, places = rows.unique(return_inverse=True)
    shown = [model.shortened(" ".join(texts[row].split()), _TEXT_TOKENS) for row in used]
    y = simplex_codes(labels[rows], len(classes))
    inputs = [[shown[place] for place in prompt] for prompt in places.tolist()]
    about = f"texts labelled {', '.join(classes)}" + ", with letters for those names" * symbols
    return Prompts(inputs, names, Episode.split(_vectors(shown, places), y, n_context), about)


def _vectors(texts: list[str], places: Tensor) -> Tensor:
    """MiniLM's, centred, in a basis of each prompt's own span, which keeps all distances."""
    found = find_encoder("text", MINILM_NAME).encode({text: text for text in texts})
    vectors = torch.tensor(np.stack([found[text] for text in texts])).double()
    vectors = torch.nn.functional.normalize(vectors - vectors.mean(dim=0), dim=-1)
    return torch.linalg.qr(vectors[places].mT).R.mT
