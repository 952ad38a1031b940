"""An encoder that asks an instruction-tuned T5, such as flan-t5, which class fits a text."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearshot.data.readable import READABLE_TEXT_VERSION
from nearshot.encoders.encoder import LOADING_LOCK, Reading, scale_to_unit_length
from nearshot.encoders.hub import (
    Manifest,
    ModelFiles,
    hide_transformers_warnings,
    reporting_load_errors,
)
from nearshot.encoders.pipeline import SAFETENSORS_MANIFEST, Pipeline, read_config
from nearshot.encoders.text import BatchOutput, TextEncoder
from nearshot.encoders.windows import Window
from nearshot.errors import import_extra

if TYPE_CHECKING:
    from torch import Tensor


def _import_transformers() -> ModuleType:
    """Import transformers, or raise an error that says to install the `text` extra."""
    return import_extra("transformers", extra="text", purpose="Asking an instruction-tuned model")


_REQUIRED_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_MANIFEST = Manifest(
    patterns=SAFETENSORS_MANIFEST.patterns,
    weights=SAFETENSORS_MANIFEST.weights,
    is_complete=lambda folder: all((folder / name).exists() for name in _REQUIRED_FILES),
    check_installed=_import_transformers,
)

MAX_CHOICES = 30
"""The most classes that the model is asked to choose among.

With more, the question is longer than the text, and the answers are no help.
"""
# A prompt is the question, then the text, then the cue.
_QUESTION = "Classify the text as {} or {}. Text:"
_CUE = "Label:"
_MAX_QUESTION_TOKENS = 250
_MAX_TEXT_TOKENS = 256
_MAX_CHARACTERS_PER_TOKEN = 20
"""A generous bound on a token's length, used to shorten a text before it is tokenized."""

_Tokens = tuple[int, ...]


def is_instruction_model(files: ModelFiles) -> bool:
    """Return whether `files` hold a T5 with no modules.json, which would mark it as an embedder."""
    if (files.folder / "modules.json").exists():
        return False
    return read_config(files.folder / "config.json").get("model_type") == "t5"


class _DecodingPlan(NamedTuple):
    """What to feed the decoder, so that one pass gives the probability of every choice."""

    decoder_inputs: list[list[int]]
    """Rows of token ids of equal length, each beginning with the decoder's start token."""
    scored_tokens: list[tuple[int, list[int]]]
    """For each choice: the row that leads to it, and the tokens whose probabilities count."""


class InstructedEncoder(TextEncoder):
    """An encoder that asks a T5 to classify each text, and makes a vector of its response.

    The vector has two blocks: "state", the decoder's state as it begins to answer, and "answer",
    the probability of each choice. Pass `encode` the settings from `reading_for_choices`, which
    hold the question and the class names to choose among. `name` is the model's full name, `files`
    says where it lies, and `device` is the PyTorch device to run on. `pipeline` has no effect. The
    tokenizer is loaded at once, and the network on first use.
    """

    kind = "instructed"

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        from tokenizers import Tokenizer

        super().__init__(name, files, device, pipeline)
        self._transformers = _import_transformers()
        with reporting_load_errors(name):
            self._config = read_config(files.folder / "config.json")
            self._tokenizer = Tokenizer.from_file(str(files.folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._cached_plan = lru_cache(maxsize=8)(self._plan_decoding)

    @classmethod
    def manifest_for(cls, name: str) -> Manifest:
        """Return the patterns of the files that make up a T5 model, whatever its `name`."""
        return _MANIFEST

    @classmethod
    def pipeline_for(cls, name: str, files: ModelFiles, reading: Reading | None) -> Pipeline:
        """Return a `Pipeline` with no steps, since no pooling or dense layer follows this network.

        The arguments are ignored.
        """
        return Pipeline(modules=(), pooling=())

    def reading_for_choices(self, choices: tuple[str, ...]) -> Reading | None:
        """Return encoding settings that ask the model which of the class names `choices` fits.

        They hold the question that goes before each text. Return None if that question has over
        `_MAX_QUESTION_TOKENS` tokens, or if two names have the same tokens.
        """
        question = _QUESTION.format(", ".join(choices[:-1]), choices[-1])
        question_ids, *ids_of_choices = self.tokenize([question, *choices])
        n_distinct = len({tuple(ids) for ids in ids_of_choices})
        if len(question_ids) > _MAX_QUESTION_TOKENS or n_distinct < len(choices):
            return None
        # A T5 scales its logits if its output layer is its embeddings, which flan-t5's is not.
        is_tied = self._config.get("tie_word_embeddings") is not False
        return Reading(
            blocks=(("state", self._config["d_model"]), ("answer", len(choices))),
            prefix=question,
            choices=choices,
            characters=_MAX_CHARACTERS_PER_TOKEN * _MAX_TEXT_TOKENS,
            scales_logits=is_tied or bool(self._config.get("scale_decoder_outputs")),
            readable_text=READABLE_TEXT_VERSION,
        )

    def report_assumptions(self) -> None:
        """Do nothing: other text encoders warn of an assumed pooling, but this one has none."""

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids with no end token, ready to be joined into a prompt."""
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def _make_windows(self, texts: Sequence[str], reading: Reading) -> list[Window]:
        """Return one `Window` (a tokenized input) for each text, holding its whole prompt.

        A prompt is the question (the `prefix` of the encoding settings `reading`), then the text,
        then "Label:". The model is slow, so it is shown at most the first `_MAX_TEXT_TOKENS` tokens
        of the text.
        """
        excerpts = [text[: reading.characters] for text in texts]
        question_ids, cue_ids, *ids_of_texts = self.tokenize([reading.prefix, _CUE, *excerpts])
        cue_ids.append(self._config["eos_token_id"])
        prompts = [question_ids + ids[:_MAX_TEXT_TOKENS] + cue_ids for ids in ids_of_texts]
        return [
            Window(text_index=index, start=0, text="", token_ids=prompt)
            for index, prompt in enumerate(prompts)
        ]

    def _encode_batch(self, batch: list[Window], reading: Reading) -> BatchOutput:
        """Run the T5 on a batch of prompts, and return hidden states and class probabilities.

        The states are the decoder's as it begins to answer, (prompts, width), scaled to length 1.
        The probabilities are over the class names in the encoding settings `reading`, (prompts,
        choices), and each row sums to 1.
        """
        import torch

        with LOADING_LOCK:
            model = self._model
        plan = self._cached_plan(reading.choices)
        token_ids = torch.tensor([window.token_ids for window in batch], device=self.device)
        decoder_inputs = token_ids.new_tensor(plan.decoder_inputs)
        first_states = []
        probabilities = []
        with torch.no_grad():
            # Prompts are decoded one at a time, so that the last digits do not depend on the batch.
            for prompt_states in model.encoder(token_ids).last_hidden_state:
                encoder_states = prompt_states.expand(len(decoder_inputs), -1, -1)
                states, logits = _decode(model, decoder_inputs, encoder_states, reading)
                first_states.append(states[0, 0].cpu().numpy())
                probabilities.append(_score_choices(logits, plan).cpu().numpy())
        return scale_to_unit_length(np.stack(first_states)), np.stack(probabilities)

    def _plan_decoding(self, choices: tuple[str, ...]) -> _DecodingPlan:
        """Work out which rows of tokens to feed the decoder to score all the class names `choices`.

        A name is scored only on its first tokens, as many as tell it from the other names. For
        that, the decoder must be fed all but the last of them, and any row that starts that way
        will do, so names share rows where they can. The result holds the rows and, for each name,
        its row's index and the tokens to score.
        """
        ids_of_choices = [(*ids, self._config["eos_token_id"]) for ids in self.tokenize(choices)]
        prefixes = [_shortest_unique_prefix(ids, ids_of_choices) for ids in ids_of_choices]

        rows: list[_Tokens] = []
        row_of_prefix = {}
        for prefix in sorted(prefixes, key=len, reverse=True):
            needed = prefix[:-1]
            shared = [index for index, row in enumerate(rows) if row[: len(needed)] == needed]
            if shared:
                row_of_prefix[prefix] = shared[0]
            else:
                row_of_prefix[prefix] = len(rows)
                rows.append(needed)

        start_id = self._config["decoder_start_token_id"]
        longest = len(rows[0])
        return _DecodingPlan(
            decoder_inputs=[[start_id, *row] + [start_id] * (longest - len(row)) for row in rows],
            scored_tokens=[(row_of_prefix[prefix], list(prefix)) for prefix in prefixes],
        )

    @cached_property
    def _model(self) -> Any:
        """Return transformers' sequence-to-sequence model in float32, loading it on first use."""
        with reporting_load_errors(self.name), hide_transformers_warnings():
            model = self._transformers.AutoModelForSeq2SeqLM.from_pretrained(
                self.files.folder, dtype="float32", trust_remote_code=False, use_safetensors=True
            )
        return model.to(self.device).eval()


def _shortest_unique_prefix(tokens: _Tokens, sequences: list[_Tokens]) -> _Tokens:
    """Return the shortest start of `tokens` that no other of `sequences` has, or else all of it.

    `tokens` is itself one of `sequences`.
    """
    for length in range(1, len(tokens)):
        prefix = tokens[:length]
        n_sharing = sum(sequence[:length] == prefix for sequence in sequences)
        if n_sharing == 1:
            return prefix
    return tokens


def _decode(
    model: Any, decoder_inputs: "Tensor", encoder_states: "Tensor", reading: Reading
) -> "tuple[Tensor, Tensor]":
    """Run a T5's decoder on `decoder_inputs`, (rows, tokens), and return its states and logits.

    The states are the last layer's, (rows, tokens, width), and the logits are (rows, tokens,
    vocabulary). `encoder_states` is the encoder's output for the prompt. If the encoding settings
    `reading` have `scales_logits`, the logits come from the model's own forward pass, which
    rescales the states first. Otherwise the output layer is applied to the states directly.
    """
    if not reading.scales_logits:
        output = model.decoder(
            decoder_inputs, encoder_hidden_states=encoder_states, use_cache=False
        )
        states = output[0]
        return states, model.lm_head(states)
    output = model(
        encoder_outputs=(encoder_states,),
        decoder_input_ids=decoder_inputs,
        use_cache=False,
        output_hidden_states=True,
    )
    return output.decoder_hidden_states[-1], output.logits


def _score_choices(logits: "Tensor", plan: _DecodingPlan) -> "Tensor":
    """Return the probability of each class name, normalised over the names, from T5's `logits`.

    `logits` is (rows, tokens, vocabulary). For each name, `plan` gives the row to look in and the
    tokens whose log-probabilities are summed.
    """
    import torch

    log_probabilities = logits.log_softmax(dim=-1)
    log_likelihoods = [
        log_probabilities[row, range(len(tokens)), tokens].sum()
        for row, tokens in plan.scored_tokens
    ]
    return torch.stack(log_likelihoods).softmax(dim=0)
