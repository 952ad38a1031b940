"""A causal language model, asked for the probabilities of a few next tokens."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from nearshot.encoders.hub import Manifest, locate, quieten_transformers, unusable
from nearshot.encoders.pipeline import settings
from nearshot.errors import InputError, import_extra

_NEEDS = ("config.json", "tokenizer.json", "model.safetensors")
_FILES = Manifest(
    ("config.json", "*token*.json", "vocab.json", "merges.txt", "*.model", "model*.safetensors*"),
    "*.safetensors",
    lambda folder: all((folder / name).exists() for name in _NEEDS),
    noun="model",
)
_TRIAL = [[*range(10, 22), *end] for end in ([3], [4, 9, 8, 7], [7, 7])]
"""Token ids with a shared start and ends of several lengths."""
_ROUNDING = 2e-3
"""In logits, which reach 100 in GPT-2 and are summed in float32."""


class CausalLM:
    def __init__(self, name: str) -> None:
        library = import_extra("transformers", extra="text", purpose="Asking a language model")
        self.name, folder = name, locate(name, _FILES, None).folder
        quieten_transformers()
        try:
            kinds = settings(folder / "config.json").get("architectures") or ["ForCausalLM"]
            if not kinds[0].endswith(("ForCausalLM", "LMHeadModel")):
                raise ValueError(f"it is a {kinds[0]}, not a causal language model such as GPT-2.")
            self._tokenizer = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self._model = library.AutoModelForCausalLM.from_pretrained(
                folder, dtype="float32", trust_remote_code=False, use_safetensors=True
            ).eval()
        except Exception as error:  # Whatever a stranger's folder makes the library raise.
            raise unusable(name, error, "model") from error

    def tokens(self, text: str, **options: Any) -> list[int]:
        """A user's text stays text, even if it spells a special token."""
        return list(
            self._tokenizer.encode(text, split_special_tokens=True, verbose=False, **options)
        )

    def shortened(self, text: str, most: int) -> str:
        tokens = self.tokens(text := text[: 20 * most], add_special_tokens=False)
        return text if len(tokens) <= most else self._tokenizer.decode(tokens[:most]).rstrip("�")

    def first_token(self, before: str, word: str) -> int:
        """Of the word, as it is spelled after that text."""
        known, whole = self.tokens(before), self.tokens(before + word)
        return whole[min(_shared([known, whole]), len(whole) - 1)]

    def check_room(self, text: str) -> None:
        room = getattr(self._model.config, "max_position_embeddings", None)
        if room and (length := len(self.tokens(text))) > room:
            raise InputError(
                f"A prompt has {length:,} tokens, and {self.name} reads at most {room:,}. Put "
                "fewer examples in each."
            )

    @torch.no_grad()
    def next_token(self, texts: Sequence[str], choices: Sequence[int]) -> Tensor:
        """Return each choice's probability after each text."""
        each = [self.tokens(text) for text in texts]
        if self.shares_starts:
            logits = self._last_logits_together(each)
        else:
            logits = torch.stack([self._last_logits(tokens) for tokens in each])
        return logits.double().softmax(dim=-1)[:, list(choices)]

    @cached_property
    @torch.no_grad()
    def shares_starts(self) -> bool:
        """Return whether what several texts start with can be read once for them all.

        That takes a cache that can be repeated along the batch, which a recurrent or convolutional
        layer's state cannot. Models differ too much to list, so it is tried against plain passes.
        """
        if not self._keeps_logits:
            return False
        try:
            together = self._last_logits_together(_TRIAL)
        except Exception:  # Each architecture fails in its own way.
            return False
        alone = torch.stack([self._last_logits(tokens) for tokens in _TRIAL])
        return torch.allclose(together, alone, rtol=0, atol=_ROUNDING)

    @cached_property
    def _keeps_logits(self) -> bool:
        """Return whether it knows `logits_to_keep`. Others take any keyword, and ignore it."""
        return "logits_to_keep" in inspect.signature(self._model.forward).parameters

    def _last_logits(self, tokens: list[int]) -> Tensor:
        options = {"logits_to_keep": 1} if self._keeps_logits else {}
        return self._model(torch.tensor([tokens]), use_cache=False, **options).logits[0, -1]

    def _last_logits_together(self, each: list[list[int]]) -> Tensor:
        shared, cache = _shared([tokens[:-1] for tokens in each]), None
        if shared:
            start = torch.tensor([each[0][:shared]])
            cache = self._model(start, use_cache=True, logits_to_keep=1).cache
            cache.batch_repeat_interleave(len(each))
        # Padding comes last, where no real token can see it.
        rests = [torch.tensor(tokens[shared:]) for tokens in each]
        padded = torch.nn.utils.rnn.pad_sequence(rests, batch_first=True)
        ends, own = torch.tensor([len(rest) - 1 for rest in rests]).unique(return_inverse=True)
        mask = torch.ones(len(each), shared + padded.shape[1], dtype=torch.long)
        logits = self._model(padded, attention_mask=mask, cache=cache, logits_to_keep=ends).logits
        return logits[torch.arange(len(each)), own]


def _shared(sequences: list[list[int]]) -> int:
    """How many tokens they all start with."""
    return len(list(takewhile(lambda same: len(set(same)) == 1, zip(*sequences, strict=False))))
