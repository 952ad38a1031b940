"""Any other text model, through the sentence-transformers library."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nearshot.encoders.encoder import Reading, Vector
from nearshot.encoders.hub import ModelFiles, quieten_transformers, unusable
from nearshot.encoders.pipeline import Pipeline
from nearshot.encoders.text import TextEncoder
from nearshot.encoders.windows import Window
from nearshot.errors import import_extra
from nearshot.wording import quote


class SentenceTransformerEncoder(TextEncoder):
    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        from tokenizers import Tokenizer

        super().__init__(name, files, device, pipeline)
        purpose = f"The encoder {quote(name, 200)}"
        library = import_extra("sentence_transformers", extra="text", purpose=purpose)
        quieten_transformers()
        self._lock = threading.Lock()  # The tokenizer keeps the last call's truncation.
        try:
            self._model = library.SentenceTransformer(
                str(files.folder),
                device=device,
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True},
            ).float()
            # CLIP's tokenizer is inside its processor. A static model has a bare one.
            self._tokenizer = getattr(self._model.tokenizer, "tokenizer", self._model.tokenizer)
            self._is_static = isinstance(self._tokenizer, Tokenizer)
            trial = Reading(uses_library_defaults=True)
            embedding, states = self._run([Window(0, 0, "a text", [])], trial)
            if embedding.ndim != 2:
                raise ValueError("it gives a vector for each token, and none for the text.")
        except Exception as error:  # Whatever a stranger's folder makes the library raise.
            raise unusable(name, error) from error
        self.unknown_id = getattr(self._tokenizer, "unk_token_id", None)
        self.vocabulary = len(self._tokenizer.get_vocab())
        state = 0 if states is None else states.shape[2]
        self.reading = self._described(pipeline, embedding.shape[1], state)

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        with self._lock:
            if self._is_static:
                return [encoding.ids for encoding in self._tokenizer.encode_batch(list(texts))]
            return list(self._tokenizer(list(texts), verbose=False)["input_ids"])

    def window(self, reading: Reading) -> int | None:
        longest = self._model.max_seq_length
        return longest if longest and math.isfinite(longest) else None

    def _map(self, function: Callable[[Any], Any], batches: list[Any]) -> Iterable[Any]:
        """The library takes one batch at a time, so each gets all the cores."""
        from nearshot.core.cores import threads_for

        for batch in batches:
            with threads_for(math.inf):
                found = function(batch)
            yield found

    def _run(self, batch: list[Window], reading: Reading) -> tuple[Vector, Vector | None]:
        inner, prompt = (
            (reading.prefix, None) if reading.uses_library_defaults else ("", reading.prefix)
        )
        texts, quiet = [inner + window.text for window in batch], {"show_progress_bar": False}
        with self._lock:
            if self._is_static:
                return self._model.encode(texts, prompt=prompt, **quiet), None
            outputs = self._model.encode(texts, prompt=prompt, output_value=None, **quiet)
        embeddings = np.stack([one["sentence_embedding"].cpu().numpy() for one in outputs])
        if "token_embeddings" not in outputs[0]:
            return embeddings, None
        return embeddings, np.stack([one["token_embeddings"].cpu().numpy() for one in outputs])
