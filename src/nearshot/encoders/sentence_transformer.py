"""A text encoder that runs through the sentence-transformers library, for any other text model."""

import math
import threading
from collections.abc import Iterable, Sequence

import numpy as np

from nearshot.encoders.encoder import Reading, Vector
from nearshot.encoders.hub import ModelFiles, quieten_transformers, reporting_load_errors
from nearshot.encoders.pipeline import Pipeline
from nearshot.encoders.text import BatchFunction, BatchOutput, TextEncoder
from nearshot.encoders.windows import Window
from nearshot.errors import import_extra
from nearshot.wording import quote


class SentenceTransformerEncoder(TextEncoder):
    """A text encoder that leaves the network and its whole pipeline to sentence-transformers.

    Making one loads the model in `files` on the PyTorch `device`, and error messages call it
    `name`. `pipeline` describes the steps after the network, such as pooling, and is only recorded.
    It also runs static models, which look up a vector for each token and have no network.
    """

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        from tokenizers import Tokenizer

        super().__init__(name, files, device, pipeline)
        purpose = f"The encoder {quote(name, 200)}"
        library = import_extra("sentence_transformers", extra="text", purpose=purpose)
        quieten_transformers()
        self._lock = threading.Lock()  # The tokenizer keeps the last call's truncation.
        with reporting_load_errors(name):
            self._model = library.SentenceTransformer(
                str(files.folder),
                device=device,
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True},
            ).float()
            # CLIP's tokenizer is inside its processor. A static model has a bare one.
            self._tokenizer = getattr(self._model.tokenizer, "tokenizer", self._model.tokenizer)
            self._is_static = isinstance(self._tokenizer, Tokenizer)
            embedding_width, state_width = self._measure_widths()
        self.unknown_token_id = getattr(self._tokenizer, "unk_token_id", None)
        self.vocabulary = len(self._tokenizer.get_vocab())
        self.reading = self._make_reading(embedding_width, state_width)

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids, not truncated, from the model's own tokenizer."""
        with self._lock:
            if self._is_static:
                return [encoding.ids for encoding in self._tokenizer.encode_batch(list(texts))]
            return list(self._tokenizer(list(texts), verbose=False)["input_ids"])

    def window_size(self, reading: Reading) -> int | None:
        """Return the most tokens that sentence-transformers feeds this model, or None for any.

        The encoding settings `reading` are ignored.
        """
        max_tokens = self._model.max_seq_length
        return max_tokens if max_tokens and math.isfinite(max_tokens) else None

    def _measure_widths(self) -> tuple[int, int]:
        """Encode a trial text, and return the widths of its embedding and of a token's state.

        The second is 0 if the model does not expose its tokens' hidden states.
        """
        trial = Window(text_index=0, start=0, text="a text", token_ids=[])
        embeddings, states = self._forward([trial], Reading(uses_library_defaults=True))
        if embeddings.ndim != 2:
            raise ValueError("it gives a vector for each token, and none for the text.")
        state_width = 0 if states is None else states.shape[2]
        return embeddings.shape[1], state_width

    def _map_batches(
        self, function: BatchFunction, batches: list[list[Window]]
    ) -> Iterable[BatchOutput]:
        """Yield the result of `function` for each batch in turn, giving each all the cores.

        The batches are not run in parallel, since a sentence-transformers model takes only one at a
        time.
        """
        from nearshot.core.cores import threads_for

        for batch in batches:
            with threads_for(math.inf):
                output = function(batch)
            yield output

    def _forward(self, batch: list[Window], reading: Reading) -> tuple[Vector, Vector | None]:
        """Encode text pieces with sentence-transformers, and return embeddings and hidden states.

        The embeddings are (pieces, width). The states are (pieces, tokens, state width), or None if
        the model does not expose them. The encoding settings `reading` give the prefix to put
        before each piece.
        """
        if reading.uses_library_defaults:
            prompt = None  # The library then puts the model's default prompt first.
            texts = [reading.prefix + window.text for window in batch]
        else:
            prompt = reading.prefix
            texts = [window.text for window in batch]
        with self._lock:
            if self._is_static:
                return self._model.encode(texts, prompt=prompt, show_progress_bar=False), None
            outputs = self._model.encode(
                texts, prompt=prompt, output_value=None, show_progress_bar=False
            )
        embeddings = np.stack([output["sentence_embedding"].cpu().numpy() for output in outputs])
        if "token_embeddings" not in outputs[0]:
            return embeddings, None
        states = np.stack([output["token_embeddings"].cpu().numpy() for output in outputs])
        return embeddings, states
