"""An instruction-tuned model, such as flan-t5, that is asked which class fits a text."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearshot.encoders.encoder import LOADING, Reading, Vector, unit
from nearshot.encoders.hub import Manifest, ModelFiles, quieten_transformers, unusable
from nearshot.encoders.pipeline import SAFETENSORS, Pipeline, settings
from nearshot.encoders.text import TextEncoder
from nearshot.encoders.windows import Window
from nearshot.errors import import_extra

if TYPE_CHECKING:
    from torch import Tensor


def import_transformers() -> Any:
    return import_extra("transformers", extra="text", purpose="Asking an instruction-tuned model")


_NEEDS = ("config.json", "tokenizer.json", "model.safetensors")
SEQ2SEQ = Manifest(
    SAFETENSORS.patterns,
    SAFETENSORS.weights,
    lambda folder: all((folder / name).exists() for name in _NEEDS),
    check_installed=import_transformers,
)
MOST_CHOICES = 30
"""With more, the question is longer than the text, and the answers are no help."""
_QUESTION, _CUE = "Classify the text as {} or {}. Text:", "Label:"
_LONGEST_QUESTION, _TEXT_TOKENS = 250, 256


def follows_instructions(files: ModelFiles) -> bool:
    is_embedder = (files.folder / "modules.json").exists()
    return not is_embedder and settings(files.folder / "config.json").get("model_type") == "t5"


class _Replies(NamedTuple):
    """Each choice is followed only until its tokens tell it from the others."""

    starts: list[list[int]]
    """What the decoder is fed."""
    steps: list[tuple[int, list[int]]]
    """For each choice: the start that leads to it, and its tokens."""


class InstructedEncoder(TextEncoder):
    """A text becomes the decoder's state as it begins to answer, then each choice's probability."""

    kind = "instructed"

    @classmethod
    def manifest_for(cls, name: str) -> Manifest:
        return SEQ2SEQ

    @classmethod
    def pipeline_for(cls, name: str, files: ModelFiles, reading: Reading | None) -> Pipeline:
        return Pipeline(modules=(), pooling=())

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        from tokenizers import Tokenizer

        super().__init__(name, files, device, pipeline)
        self._library = import_transformers()
        try:
            self._config = settings(files.folder / "config.json")
            self._tokenizer = Tokenizer.from_file(str(files.folder / "tokenizer.json"))
        except Exception as error:  # tokenizers raises the base class.
            raise unusable(name, error) from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._replies = lru_cache(maxsize=8)(self._find_replies)

    def asking(self, choices: tuple[str, ...]) -> Reading | None:
        """None if the choices are too long to list, or the tokenizer cannot tell them apart."""
        question = _QUESTION.format(", ".join(choices[:-1]), choices[-1])
        asked, *spelled = self.tokenize([question, *choices])
        if len(asked) > _LONGEST_QUESTION or len(set(map(tuple, spelled))) < len(choices):
            return None
        blocks = (("state", self._config["d_model"]), ("answer", len(choices)))
        # A T5 scales its logits if its output layer is its embeddings, which flan-t5's is not.
        is_tied = self._config.get("tie_word_embeddings") is not False
        return Reading(
            blocks=blocks,
            prefix=question,
            choices=choices,
            characters=20 * _TEXT_TOKENS,
            scales_logits=is_tied or bool(self._config.get("scale_decoder_outputs")),
        )

    def introduce(self) -> None:
        """It has no pooling to assume."""

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        found = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in found]

    def _windows(self, texts: Sequence[str], reading: Reading) -> list[Window]:
        """It is slow, so it reads only the first window."""
        starts = [text[: reading.characters] for text in texts]
        question, cue, *each = self.tokenize([reading.prefix, _CUE, *starts])
        cue.append(self._config["eos_token_id"])
        return [Window(i, 0, "", question + ids[:_TEXT_TOKENS] + cue) for i, ids in enumerate(each)]

    def _blocks(self, batch: list[Window], reading: Reading) -> tuple[Vector, Vector]:
        import torch

        with LOADING:
            model = self._model
        replies = self._replies(reading.choices)
        ids = torch.tensor([window.ids for window in batch], device=self.device)
        starts, states, chances = ids.new_tensor(replies.starts), [], []
        with torch.no_grad():
            # One text at a time, so that the last digits do not depend on the batch.
            for read in model.encoder(ids).last_hidden_state:
                read = read.expand(len(starts), -1, -1)
                state, logits = _decode(model, starts, read, reading)
                log_p = logits.log_softmax(dim=-1)
                each = [
                    log_p[own, range(len(tokens)), tokens].sum() for own, tokens in replies.steps
                ]
                states.append(state[0, 0].cpu().numpy())
                chances.append(torch.stack(each).softmax(dim=0).cpu().numpy())
        return unit(np.stack(states)), np.stack(chances)

    def _find_replies(self, choices: tuple[str, ...]) -> _Replies:
        spelled = [(*ids, self._config["eos_token_id"]) for ids in self.tokenize(choices)]
        telling = [
            next(
                ids[:end]
                for end in range(1, len(ids) + 1)
                if sum(other[:end] == ids[:end] for other in spelled) == 1 or end == len(ids)
            )
            for ids in spelled
        ]
        starts: list[tuple[int, ...]] = []
        steps = {}
        for ids in sorted(telling, key=len, reverse=True):
            fits = (i for i, start in enumerate(starts) if start[: len(ids) - 1] == ids[:-1])
            if (own := next(fits, len(starts))) == len(starts):
                starts.append(ids[:-1])
            steps[ids] = (own, list(ids))
        mark, width = self._config["decoder_start_token_id"], len(starts[0])
        padded = [[mark, *start] + [mark] * (width - len(start)) for start in starts]
        return _Replies(padded, [steps[ids] for ids in telling])

    @cached_property
    def _model(self) -> Any:
        quieten_transformers()
        logging = self._library.utils.logging
        usual = logging.get_verbosity()
        logging.set_verbosity_error()  # It remarks on flan-t5's untied output layer.
        try:
            model = self._library.AutoModelForSeq2SeqLM.from_pretrained(
                self.files.folder, dtype="float32", trust_remote_code=False, use_safetensors=True
            )
        except Exception as error:  # Whatever a stranger's folder makes the library raise.
            raise unusable(self.name, error) from error
        finally:
            logging.set_verbosity(usual)
        return model.to(self.device).eval()


def _decode(
    model: Any, starts: "Tensor", read: "Tensor", reading: Reading
) -> "tuple[Tensor, Tensor]":
    """Return the decoder's last states and its logits, given the encoder's states."""
    if not reading.scales_logits:
        state = model.decoder(starts, encoder_hidden_states=read, use_cache=False)[0]
        return state, model.lm_head(state)
    output = model(
        encoder_outputs=(read,),
        decoder_input_ids=starts,
        use_cache=False,
        output_hidden_states=True,
    )
    return output.decoder_hidden_states[-1], output.logits
