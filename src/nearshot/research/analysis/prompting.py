"""Prompts for a language model: as words for it, and as vectors for the candidates."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.encoders.catalogue import find_encoder
from nearshot.encoders.onnx_text import MINILM_NAME
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.research.analysis.causal_lm import CausalLM
from nearshot.training.task import seeded
from nearshot.wording import quote

QUERIES, CUE = 8, "Label:"
_SYMBOLS = ("A", "B", "C", "D")
_TEXT_TOKENS, _MOST_TEXTS, _ENOUGH = 32, 1000, 20


class CommonestClasses(Notice):
    total: int
    kept: list[str]
    says = "Of the {total} classes, prompts hold only the commonest: {kept:list}."


class TextsCut(Notice):
    texts: int
    tokens: int
    says = "Prompts hold only the first {tokens} tokens of {texts:#text}."


class FewTexts(Notice):
    classes: list[str]
    enough: int
    says = (
        "Under {enough} different texts are labelled {classes:list}, so examples may repeat, and "
        "the intervals speak only of these texts."
    )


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
    generator, sizes = seeded(seed), Counter(labelled.values())
    classes = sorted(sorted(sizes, key=lambda name: (-sizes[name], name))[: len(_SYMBOLS)])
    if len(classes) < 2:
        raise InputError(f"Prompts need two classes, and the labelled texts have {len(classes)}.")
    if len(sizes) > len(classes):
        notify(CommonestClasses(len(sizes), classes))
    pools = _pools(model, labelled, classes, generator)
    names: Sequence[str] = [" ".join(name.split()) for name in classes]
    if not symbols and len({model.first_token(CUE, f" {name}") for name in names}) < len(names):
        notify(SymbolsUsed(classes))
        symbols = True
    names = _SYMBOLS[: len(classes)] if symbols else names

    labels = torch.randint(len(classes), (count, n_context + QUERIES), generator=generator)
    inputs = [_draw(pools, prompt, n_context, generator) for prompt in labels.tolist()]
    y = simplex_codes(labels, len(classes))
    about = f"texts labelled {', '.join(classes)}" + ", with letters for those names" * symbols
    return Prompts(inputs, names, Episode.split(_vectors(inputs), y, n_context), about)


def _pools(
    model: CausalLM, labelled: dict[str, str], classes: list[str], generator: Generator
) -> list[list[str]]:
    """Each class's different texts, as the prompts show them."""
    pools, cut = [], 0
    for name in classes:
        texts = sorted(" ".join(text.split()) for text in labelled if labelled[text] == name)
        texts = [texts[i] for i in torch.randperm(len(texts), generator=generator)[:_MOST_TEXTS]]
        shown = [model.shortened(text, _TEXT_TOKENS) for text in texts]
        cut += sum(map(str.__ne__, texts, shown))
        pools.append(list(dict.fromkeys(shown)))
        if len(pools[-1]) < 2:
            raise InputError(
                f"The class {quote(name)} needs two texts that differ in their first "
                f"{_TEXT_TOKENS} tokens. Add some, or remove any opening that they share."
            )
    if cut:
        notify(TextsCut(cut, _TEXT_TOKENS))
    if few := [name for name, pool in zip(classes, pools, strict=True) if len(pool) < _ENOUGH]:
        notify(FewTexts(few, _ENOUGH))
    return pools


def _draw(
    pools: list[list[str]], labels: list[int], n_context: int, generator: Generator
) -> list[str]:
    """Examples come from one half of a class and queries from the other, so no query is shown."""
    orders = [torch.randperm(len(pool), generator=generator).tolist() for pool in pools]
    halves = [(cycle(order[::2]), cycle(order[1::2])) for order in orders]
    return [pools[k][next(halves[k][place >= n_context])] for place, k in enumerate(labels)]


def _vectors(inputs: list[list[str]]) -> Tensor:
    """MiniLM's, centred, in a basis of each prompt's own span, which keeps all distances."""
    texts, places = np.unique(np.array(inputs, dtype=object), return_inverse=True)
    found = find_encoder("text", MINILM_NAME).encode({text: text for text in texts})
    vectors = torch.tensor(np.stack([found[text] for text in texts])).double()
    vectors = torch.nn.functional.normalize(vectors - vectors.mean(dim=0), dim=-1)
    return torch.linalg.qr(vectors[places.reshape(len(inputs), -1)].mT).R.mT
