"""A causal language model from Hugging Face, used for the probabilities of a few next tokens."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from nearshot.encoders.hub import Manifest, locate_model, model_load_error, quieten_transformers
from nearshot.encoders.pipeline import read_config
from nearshot.errors import InputError, import_extra

_REQUIRED_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_MANIFEST = Manifest(
    ("config.json", "*token*.json", "vocab.json", "merges.txt", "*.model", "model*.safetensors*"),
    "*.safetensors",
    lambda folder: all((folder / name).exists() for name in _REQUIRED_FILES),
    noun="model",
)
_MOST_CHARACTERS_PER_TOKEN = 20
"""A text is cut to this many characters for each token wanted, before it is tokenised."""
_TRIAL_SEQUENCES = [[*range(10, 22), *ending] for ending in ([3], [4, 9, 8, 7], [7, 7])]
"""Token IDs with a shared prefix and endings of several lengths."""
_LOGIT_TOLERANCE = 2e-3
"""How far two computations of a logit may differ. Logits reach 100 in GPT-2, and are float32."""


class CausalLM:
    """A causal language model and its tokenizer, in float32 on the CPU.

    `name` is the model's name on Hugging Face, or its folder. No code from that folder is run.
    """

    def __init__(self, name: str) -> None:
        transformers = import_extra("transformers", extra="text", purpose="Asking a language model")
        self.name = name
        folder = locate_model(name, _MANIFEST, None).folder
        quieten_transformers()
        try:
            _check_is_causal(folder)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )
            self._model = transformers.AutoModelForCausalLM.from_pretrained(
                folder, dtype="float32", trust_remote_code=False, use_safetensors=True
            ).eval()
        except Exception as error:  # Whatever a stranger's folder makes the library raise.
            raise model_load_error(name, error, "model") from error

    def tokenize(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """Return the token IDs of `text`. Text that spells a special token stays ordinary text.

        With `add_special_tokens`, the tokenizer adds its own, such as one that starts a sequence.
        """
        tokens = self._tokenizer.encode(
            text, add_special_tokens=add_special_tokens, split_special_tokens=True, verbose=False
        )
        return list(tokens)

    def truncate(self, text: str, max_tokens: int) -> str:
        """Return the start of `text`: at most `max_tokens` tokens, and 20 characters for each."""
        text = text[: _MOST_CHARACTERS_PER_TOKEN * max_tokens]
        tokens = self.tokenize(text, add_special_tokens=False)
        if len(tokens) <= max_tokens:
            return text
        # A cut through a character of several bytes leaves a replacement character.
        return self._tokenizer.decode(tokens[:max_tokens]).rstrip("�")

    def first_token(self, prefix: str, word: str) -> int:
        """Return the ID of the first token of `word`, as it is tokenised after `prefix`."""
        prefix_tokens = self.tokenize(prefix)
        all_tokens = self.tokenize(prefix + word)
        n_shared = _common_prefix_length([prefix_tokens, all_tokens])
        return all_tokens[min(n_shared, len(all_tokens) - 1)]

    def check_length(self, text: str) -> None:
        """Raise an `InputError` if `text` exceeds the model's `max_position_embeddings`, if set."""
        limit = getattr(self._model.config, "max_position_embeddings", None)
        if not limit:
            return
        length = len(self.tokenize(text))
        if length > limit:
            raise InputError(
                f"A prompt has {length:,} tokens, and {self.name} reads at most {limit:,}. Put "
                "fewer examples in each."
            )

    @torch.no_grad()
    def next_token_probabilities(self, texts: Sequence[str], token_ids: Sequence[int]) -> Tensor:
        """Return the probability that each of `token_ids` comes next after each text: (text, ID).

        The probabilities are out of the whole vocabulary, so a row need not sum to 1.
        """
        sequences = [self.tokenize(text) for text in texts]
        if self.can_share_prefix:
            logits = self._next_logits_sharing_prefix(sequences)
        else:
            logits = torch.stack([self._next_logits(tokens) for tokens in sequences])
        return logits.double().softmax(dim=-1)[:, list(token_ids)]

    @cached_property
    @torch.no_grad()
    def can_share_prefix(self) -> bool:
        """Return whether the model can read the common prefix of several texts once for them all.

        That takes a key-value cache that can be repeated along the batch, which a recurrent or
        convolutional layer's state cannot. Models differ too much to list, so it is tried on a few
        sequences, and the logits are compared with those from reading each sequence alone.
        """
        if not self._supports_logits_to_keep:
            return False
        try:
            together = self._next_logits_sharing_prefix(_TRIAL_SEQUENCES)
        except Exception:  # Each architecture fails in its own way.
            return False
        separately = torch.stack([self._next_logits(tokens) for tokens in _TRIAL_SEQUENCES])
        return torch.allclose(together, separately, rtol=0, atol=_LOGIT_TOLERANCE)

    @cached_property
    def _supports_logits_to_keep(self) -> bool:
        """Return whether the model's `forward` can compute logits at chosen positions only.

        The signature is inspected, because models that cannot will take any keyword and ignore it.
        """
        return "logits_to_keep" in inspect.signature(self._model.forward).parameters

    def _next_logits(self, tokens: list[int]) -> Tensor:
        """Return the logits of the token that follows one sequence: (vocabulary,)."""
        options = {"logits_to_keep": 1} if self._supports_logits_to_keep else {}
        return self._model(torch.tensor([tokens]), use_cache=False, **options).logits[0, -1]

    def _next_logits_sharing_prefix(self, sequences: list[list[int]]) -> Tensor:
        """Return the logits of the token that follows each sequence: (sequence, vocabulary).

        The prefix that the sequences share is read once, and their remainders as one batch.
        """
        n_sequences = len(sequences)
        # Every sequence keeps at least its last token, to have a position to predict from.
        n_shared = _common_prefix_length([tokens[:-1] for tokens in sequences])
        cache = None
        if n_shared:
            prefix = torch.tensor([sequences[0][:n_shared]])
            cache = self._model(prefix, use_cache=True, logits_to_keep=1).cache
            cache.batch_repeat_interleave(n_sequences)
        remainders = [torch.tensor(tokens[n_shared:]) for tokens in sequences]
        # Padding comes last, where no real token can see it, so nothing needs to be masked.
        padded = torch.nn.utils.rnn.pad_sequence(remainders, batch_first=True)
        mask = torch.ones(n_sequences, n_shared + padded.shape[1], dtype=torch.long)
        last_positions = torch.tensor([len(remainder) - 1 for remainder in remainders])
        kept_positions, index_in_kept = last_positions.unique(return_inverse=True)
        output = self._model(
            padded, attention_mask=mask, cache=cache, logits_to_keep=kept_positions
        )
        return output.logits[torch.arange(n_sequences), index_in_kept]


def _check_is_causal(folder: Path) -> None:
    """Raise a `ValueError` unless the config in `folder` names a causal architecture, or none.

    Only the first is checked, by whether its name ends in "ForCausalLM" or "LMHeadModel".
    """
    architectures = read_config(folder / "config.json").get("architectures")
    if architectures and not architectures[0].endswith(("ForCausalLM", "LMHeadModel")):
        raise ValueError(f"it is a {architectures[0]}, not a causal language model such as GPT-2.")


def _common_prefix_length(sequences: list[list[int]]) -> int:
    """Return the number of tokens at the start that are the same in all the sequences."""
    length = 0
    for tokens_at_position in zip(*sequences, strict=False):
        if len(set(tokens_at_position)) > 1:
            break
        length += 1
    return length
