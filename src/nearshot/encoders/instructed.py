"""An encoder that asks an instruction-tuned T5, such as flan-t5, which class fits a text."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearshot.encoders.encoder import LOADING_LOCK, Reading, scale_to_unit_length
from nearshot.encoders.hub import Manifest, ModelFiles, quieten_transformers, reporting_load_errors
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
"""With more classes, the question is longer than the text, and the answers are no help."""
# A prompt is the question, then the text, then the cue.
_QUESTION = "Classify the text as {} or {}. Text:"
_CUE = "Label:"
_MAX_QUESTION_TOKENS = 250
_MAX_TEXT_TOKENS = 256
_MAX_CHARACTERS_PER_TOKEN = 20
"""A generous allowance, by which a text is shortened before it is tokenized."""

_Tokens = tuple[int, ...]


def is_instruction_model(files: ModelFiles) -> bool:
    """Return whether `files` hold a T5 that can be asked questions, and not a sentence embedder."""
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
    the probability of each choice. `reading_for_choices` gives the reading to encode with.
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
        """Return the manifest of a sequence-to-sequence model with safetensors, for any name."""
        return _MANIFEST

    @classmethod
    def pipeline_for(cls, name: str, files: ModelFiles, reading: Reading | None) -> Pipeline:
        """Return an empty pipeline, since this encoder has no pooling or other modules."""
        return Pipeline(modules=(), pooling=())

    def reading_for_choices(self, choices: tuple[str, ...]) -> Reading | None:
        """Return the reading that asks the model to choose among `choices`, the classes in words.

        Return None if they are too long to list, or if the tokenizer cannot tell them apart.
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
        )

    def report_assumptions(self) -> None:
        """Give no notice, since this encoder has no pooling to assume."""

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids with no end token, ready to be joined into a prompt."""
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def _make_windows(self, texts: Sequence[str], reading: Reading) -> list[Window]:
        """Return one window for each text, whose tokens are the whole prompt for that text.

        The model is slow, so it is shown only the start of a long text.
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
        """Ask the model a batch of prompts, and return its first states and its probabilities.

        The decoder's first states are (prompts, width), scaled to length 1. The probabilities are
        (prompts, choices), and each row sums to 1.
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
        """Work out which rows of tokens to feed the decoder in order to score all the `choices`.

        Each choice is followed only until its tokens tell it from the others. To score those
        tokens, the decoder must be fed all but the last of them. Any row that starts that way will
        do, so the longest are placed first, and shorter ones share their rows where they can.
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
        quieten_transformers()
        logging = self._transformers.utils.logging
        previous_verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # Or it remarks on flan-t5's untied output layer.
        try:
            with reporting_load_errors(self.name):
                model = self._transformers.AutoModelForSeq2SeqLM.from_pretrained(
                    self.files.folder,
                    dtype="float32",
                    trust_remote_code=False,
                    use_safetensors=True,
                )
        finally:
            logging.set_verbosity(previous_verbosity)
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
    vocabulary). `reading` says whether they are scaled as the model's own forward pass scales them.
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
    """Return each choice's probability, normalised over the choices, from the decoder's `logits`.

    `logits` is (rows, tokens, vocabulary), for the rows that `plan` feeds the decoder.
    """
    import torch

    log_probabilities = logits.log_softmax(dim=-1)
    log_likelihoods = [
        log_probabilities[row, range(len(tokens)), tokens].sum()
        for row, tokens in plan.scored_tokens
    ]
    return torch.stack(log_likelihoods).softmax(dim=0)
