"""Few-shot classification prompts: as text for a language model, and as vectors for candidates."""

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
from nearshot.encoders.minilm import MINILM_NAME
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.research.analysis.causal_lm import CausalLM
from nearshot.training.task import make_generator
from nearshot.wording import quote

QUERIES_PER_PROMPT = 8
LABEL_CUE = "Label:"
"""The text that comes just before each label."""

_LETTERS = ("A", "B", "C", "D")
"""Meaningless names for classes. A prompt has at most this many classes."""
_MOST_TOKENS_PER_TEXT = 32
_MOST_TEXTS_PER_CLASS = 1000
_ENOUGH_TEXTS_PER_CLASS = 20
_TWO_DIGIT_MEAN = 54.5
_TWO_DIGIT_STD = 26
"""With `_TWO_DIGIT_MEAN`, the moments of a number drawn uniformly from 10 to 99."""


class CommonestClasses(Notice):
    """A notice that there are too many classes, so prompts leave out the rarer ones."""

    total: int
    kept: list[str]
    says = "Of the {total} classes, prompts hold only the commonest: {kept:list}."
    severity = "note"


class PromptTextsCut(Notice):
    """A notice that some texts were shortened to fit in the prompts."""

    texts: int
    tokens: int
    says = "Prompts hold only the first {tokens} tokens of {texts:#text}."


class FewTexts(Notice):
    """A notice that some classes have too few different texts to fill varied prompts."""

    classes: list[str]
    enough: int
    says = (
        "Under {enough} different texts are labelled {classes:list}, so examples may repeat, and "
        "the intervals speak only of these texts."
    )


class SymbolsUsed(Notice):
    """A notice that letters replace the labels, which their first tokens could not tell apart."""

    labels: list[str]
    says = "Two of {labels:list} start with the same token, so prompts use letters in their place."
    severity = "note"


class TextPrompts(NamedTuple):
    """A batch of classification prompts, both as text and as vectors."""

    inputs: list[list[str]]
    """For each prompt, the text of its examples and then of its queries."""
    class_names: Sequence[str]
    """The classes, as the prompts spell them."""
    episode: Episode
    """The same prompts, with vectors for inputs and simplex codes for labels."""
    description: str
    """What the inputs and labels are, as a phrase for the report."""

    @property
    def names_have_meaning(self) -> bool:
        """Return whether any class has a name other than the meaningless letters A to D."""
        return not set(self.class_names) <= set(_LETTERS)

    def render(self, index: int, *, with_examples: bool = True) -> list[str]:
        """Return the text that the model reads for each query of the prompt at `index`.

        Each has the labelled examples, unless `with_examples` is false, and then one query. It ends
        where the query's label would come.
        """
        labels = self.episode.context.y[index].argmax(dim=-1)
        entries = [f"Input: {text}\n{LABEL_CUE}" for text in self.inputs[index]]
        examples = entries[: len(labels)]
        queries = entries[len(labels) :]
        if not with_examples:
            return queries
        context = "".join(
            f"{example} {self.class_names[label]}\n\n"
            for example, label in zip(examples, labels, strict=True)
        )
        return [context + query for query in queries]

    def take(self, positions: slice) -> "TextPrompts":
        """Return a batch of only the prompts at `positions`."""
        episode = Episode.of(*(tensor[positions] for tensor in self.episode.tensors))
        return self._replace(inputs=self.inputs[positions], episode=episode)


def sample_number_prompts(count: int, n_context: int, seed: int) -> TextPrompts:
    """Sample `count` prompts whose inputs are pairs of two-digit numbers, labelled A or B.

    The label tells on which side of a line a pair lies. Each prompt has its own random line through
    the middle of the range.
    """
    generator = make_generator(seed)
    n_rows = n_context + QUERIES_PER_PROMPT
    numbers = torch.randint(10, 100, (count, n_rows, 2), generator=generator)
    x = (numbers.double() - _TWO_DIGIT_MEAN) / _TWO_DIGIT_STD
    normals = torch.randn(count, 2, 1, generator=generator).double()
    labels = ((x @ normals)[..., 0] > 0).long()
    inputs = [[f"{first} {second}" for first, second in pairs] for pairs in numbers.tolist()]
    episode = Episode.split(x, simplex_codes(labels, 2), n_context)
    return TextPrompts(inputs, _LETTERS[:2], episode, "pairs of numbers, either side of a line")


def sample_text_prompts(
    model: CausalLM,
    label_by_text: dict[str, str],
    count: int,
    n_context: int,
    seed: int,
    *,
    symbols: bool,
) -> TextPrompts:
    """Sample `count` prompts of `n_context` examples from a user's labelled texts.

    Only the four commonest classes are used. They are drawn equally often, so their counts in a
    prompt tell nothing of its queries. Letters replace their names if `symbols` is true, or if two
    names start with the same one of `model`'s tokens.
    """
    generator = make_generator(seed)
    classes = _choose_classes(label_by_text)
    texts_by_class = _collect_texts(model, label_by_text, classes, generator)
    class_names: Sequence[str] = [_collapse_whitespace(name) for name in classes]
    if not symbols and len(set(label_tokens(model, class_names))) < len(class_names):
        notify(SymbolsUsed(classes))
        symbols = True
    description = f"texts labelled {', '.join(classes)}"
    if symbols:
        class_names = _LETTERS[: len(classes)]
        description += ", with letters for those names"

    n_rows = n_context + QUERIES_PER_PROMPT
    labels = torch.randint(len(classes), (count, n_rows), generator=generator)
    inputs = [
        _draw_texts(texts_by_class, prompt_labels, n_context, generator)
        for prompt_labels in labels.tolist()
    ]
    episode = Episode.split(_embed(inputs), simplex_codes(labels, len(classes)), n_context)
    return TextPrompts(inputs, class_names, episode, description)


def label_tokens(model: CausalLM, class_names: Sequence[str]) -> list[int]:
    """Return the ID of the first token of each class's name, as it is tokenised after "Label:"."""
    return [model.first_token(LABEL_CUE, f" {name}") for name in class_names]


def _choose_classes(label_by_text: dict[str, str]) -> list[str]:
    """Return the commonest labels in `label_by_text`, at most four, in alphabetical order.

    Gives a notice if any are left out, and raises an `InputError` if there are fewer than two.
    """
    sizes = Counter(label_by_text.values())
    commonest_first = sorted(sizes, key=lambda name: (-sizes[name], name))
    classes = sorted(commonest_first[: len(_LETTERS)])
    if len(classes) < 2:
        raise InputError(f"Prompts need two classes, and the labelled texts have {len(classes)}.")
    if len(sizes) > len(classes):
        notify(CommonestClasses(len(sizes), classes))
    return classes


def _collect_texts(
    model: CausalLM, label_by_text: dict[str, str], classes: list[str], generator: Generator
) -> list[list[str]]:
    """Return a random sample of each class's distinct texts, shortened as prompts show them.

    There is a list of up to 1,000 for each of `classes`, in order. Each text is put on one line,
    and truncated to 32 of `model`'s tokens. Gives notices if texts were truncated or are few, and
    raises an `InputError` if a class has only one.
    """
    texts_by_class = []
    n_cut = 0
    for name in classes:
        texts = sorted(
            _collapse_whitespace(text) for text, label in label_by_text.items() if label == name
        )
        chosen = torch.randperm(len(texts), generator=generator)[:_MOST_TEXTS_PER_CLASS]
        texts = [texts[index] for index in chosen]
        shortened = [model.truncate(text, _MOST_TOKENS_PER_TEXT) for text in texts]
        n_cut += sum(text != short for text, short in zip(texts, shortened, strict=True))
        distinct_texts = list(dict.fromkeys(shortened))
        if len(distinct_texts) < 2:
            raise InputError(
                f"The class {quote(name)} needs two texts that differ in their first "
                f"{_MOST_TOKENS_PER_TEXT} tokens. Add some, or remove any opening that they share."
            )
        texts_by_class.append(distinct_texts)
    if n_cut:
        notify(PromptTextsCut(n_cut, _MOST_TOKENS_PER_TEXT))
    small_classes = [
        name
        for name, texts in zip(classes, texts_by_class, strict=True)
        if len(texts) < _ENOUGH_TEXTS_PER_CLASS
    ]
    if small_classes:
        notify(FewTexts(small_classes, _ENOUGH_TEXTS_PER_CLASS))
    return texts_by_class


def _collapse_whitespace(text: str) -> str:
    """Return `text` on one line, with a single space between its words and none around them."""
    return " ".join(text.split())


def _draw_texts(
    texts_by_class: list[list[str]], labels: list[int], n_context: int, generator: Generator
) -> list[str]:
    """Draw a text of the right class for each of one prompt's `labels`.

    A label is an index into `texts_by_class`. The first `n_context` texts are its examples. They
    come from a random half of each class, and the queries from the other half, so that no query is
    shown as an example.
    """
    orders = [torch.randperm(len(texts), generator=generator).tolist() for texts in texts_by_class]
    example_indices = [cycle(order[::2]) for order in orders]
    query_indices = [cycle(order[1::2]) for order in orders]
    drawn = []
    for position, label in enumerate(labels):
        indices = example_indices if position < n_context else query_indices
        drawn.append(texts_by_class[label][next(indices[label])])
    return drawn


def _embed(inputs: list[list[str]]) -> Tensor:
    """Return MiniLM's embeddings of each prompt's texts, centred and normalised: (prompt, text, d).

    Each prompt's vectors are written in an orthonormal basis of their own span. That keeps all the
    distances within a prompt, in no more dimensions than it has texts.
    """
    texts, indices = np.unique(np.array(inputs, dtype=object), return_inverse=True)
    embeddings = find_encoder("text", MINILM_NAME).encode({text: text for text in texts})
    vectors = torch.tensor(np.stack([embeddings[text] for text in texts])).double()
    vectors = torch.nn.functional.normalize(vectors - vectors.mean(dim=0), dim=-1)
    by_prompt = vectors[indices.reshape(len(inputs), -1)]
    return torch.linalg.qr(by_prompt.mT).R.mT
