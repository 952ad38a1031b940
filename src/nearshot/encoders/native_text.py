"""The base class of text encoders that need neither transformers nor sentence-transformers.

Tokenizing, pooling and dense layers are done here, and a subclass supplies only the network.
"""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.encoder import Precision, Reading, Vector, scale_to_unit_length
from nearshot.encoders.hub import ModelFiles, model_load_error, reporting_load_errors
from nearshot.encoders.pipeline import Dense, Pipeline, transformer_folder
from nearshot.encoders.text import TextEncoder
from nearshot.encoders.windows import Window

Network = Callable[[NDArray[np.int64]], Vector]
"""A function from token ids, (windows, tokens), to their last states, (windows, tokens, width)."""

MINILM_PIPELINE = Pipeline(modules=("Transformer", "Pooling", "Normalize"), tokens=256)
"""The pipeline of all-MiniLM-L6-v2. It also serves where encoding settings record none."""
_DEFAULT_WINDOW_SIZE = 512
"""The most tokens read at once by a model whose files state no limit."""
_POOLINGS: dict[str, Callable[[Vector], Vector]] = {
    "mean": lambda states: states.mean(axis=1),
    "max": lambda states: states.max(axis=1),
    "cls": lambda states: states[:, 0],
    "lasttoken": lambda states: states[:, -1],
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=1) / states.shape[1] ** 0.5,
}
_ACTIVATIONS: dict[str, Callable[[Vector], Vector]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
}


def is_supported_natively(pipeline: Pipeline, folder: Path) -> bool:
    """Return whether nearshot can tokenize and pool for a model without sentence-transformers.

    The model's `folder` must have a tokenizer.json, and its `pipeline`, the steps after the
    network, must have only poolings, dense layers and settings that are implemented here.
    """
    return (
        pipeline.has_standard_modules
        and not pipeline.other_settings
        and all(mode in _POOLINGS for mode in pipeline.pooling)
        and all(layer.activation in _ACTIVATIONS for layer in pipeline.dense)
        and (transformer_folder(folder) / "tokenizer.json").is_file()
    )


class NativeTextEncoder(TextEncoder):
    """A text encoder that tokenizes and pools without sentence-transformers, in NumPy.

    `name` is the model's full name, `files` says where it lies, and `device` is only recorded,
    since the network runs on the CPU. `pipeline` holds the steps after it: pooling, dense layers
    and so on. The tokenizer and the dense layers are loaded at once, and the network on first use.
    A subclass implements `can_run`, `_find_state_width` and `_load_network`.
    """

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        super().__init__(name, files, device, pipeline)
        self._networks: dict[Precision, Network] = {}
        self._loading_lock = threading.Lock()
        self._network_folder = transformer_folder(files.folder)
        with reporting_load_errors(name):
            self._tokenizer = Tokenizer.from_file(str(self._network_folder / "tokenizer.json"))
            self._dense_weights = [
                load_file(files.folder / layer.path / "model.safetensors")
                for layer in pipeline.dense
            ]
            state_width = self._find_state_width()
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        unknown_token = getattr(self._tokenizer.model, "unk_token", None) or "<unk>"
        self.unknown_token_id = self._tokenizer.token_to_id(unknown_token)
        self.vocabulary = self._tokenizer.get_vocab_size(with_added_tokens=False)
        self.reading = self._make_reading(_embedding_width(pipeline, state_width), state_width)

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids, not truncated, lower-casing first if the model says to."""
        if self._pipeline.lower_case:
            texts = [text.lower() for text in texts]
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))]

    def window_size(self, reading: Reading) -> int:
        """Return the most tokens that the model reads at once, by the encoding settings `reading`.

        It is 512 if their pipeline (pooling, length and so on) states no limit, and MiniLM's 256 if
        they record no pipeline.
        """
        pipeline = reading.pipeline or MINILM_PIPELINE
        return pipeline.tokens or _DEFAULT_WINDOW_SIZE

    def _forward(self, batch: list[Window], reading: Reading) -> tuple[Vector, Vector]:
        """Run the network on text pieces, and pool its states by the encoding settings `reading`.

        The pieces, or windows, all have the same number of tokens. Return the embeddings, (windows,
        width), and the last hidden states, (windows, tokens, state width). Windows that are too
        long are truncated, but keep their end token.
        """
        token_ids = np.array([window.token_ids for window in batch])
        max_tokens = self.window_size(reading)
        if token_ids.shape[1] > max_tokens:
            token_ids = np.hstack([token_ids[:, : max_tokens - 1], token_ids[:, -1:]])
        states = self._find_network(reading.precision)(token_ids)
        return self._apply_pipeline(states, reading), states

    def _apply_pipeline(self, states: Vector, reading: Reading) -> Vector:
        """Turn hidden states, (texts, tokens, state width), into embeddings, (texts, width).

        The steps are pooling, dense layers, normalising and truncating, as the encoding settings
        `reading` specify.
        """
        pipeline = reading.pipeline or MINILM_PIPELINE
        if not pipeline.pools_prefix:
            n_prefix_tokens = self._count_prefix_tokens(reading.prefix)
            if n_prefix_tokens:
                states = states[:, 1 + n_prefix_tokens :]  # The start token goes with the prefix.
        embeddings = np.hstack([_POOLINGS[mode](states) for mode in pipeline.pooling])
        # Not strict: settings with no pipeline apply none of the model's dense layers.
        for layer, weights in zip(pipeline.dense, self._dense_weights, strict=False):
            embeddings = _apply_dense(embeddings, layer, weights)
        if "Normalize" in pipeline.modules:
            embeddings = scale_to_unit_length(embeddings)
        return embeddings[:, : pipeline.truncate_dim]

    def _find_network(self, precision: Precision) -> Network:
        """Return the function from token ids to last hidden states, loading it on first use.

        Raise `NearshotError` if the weights cannot be loaded.
        """
        with self._loading_lock:
            if precision not in self._networks:
                try:
                    self._networks[precision] = self._load_network(precision)
                except MemoryError:
                    raise
                except Exception as error:  # Whatever a stranger's weights make the library raise.
                    raise model_load_error(self.name, error) from error
            return self._networks[precision]

    def _find_state_width(self) -> int:
        """Return the size of a token's hidden state, if possible without loading the network."""
        raise NotImplementedError

    def _load_network(self, precision: Precision) -> Network:
        """Load the weights, and return the function from token ids to their last hidden states."""
        raise NotImplementedError


def _embedding_width(pipeline: Pipeline, state_width: int) -> int:
    """Return the width of a text's embedding, given the width of a token's hidden state.

    `pipeline` holds the steps between the two: poolings, whose results are concatenated, then any
    dense layers and any truncation.
    """
    pooled_width = state_width * len(pipeline.pooling)
    width = pipeline.dense[-1].width if pipeline.dense else pooled_width
    return min(width, pipeline.truncate_dim) if pipeline.truncate_dim else width


def _apply_dense(x: Vector, layer: Dense, weights: dict[str, Vector]) -> Vector:
    """Apply a dense layer, with its activation and any residual connection, to each row of `x`.

    `layer` names the activation, and says whether `x` is added after it. `weights` holds the
    layer's matrix, any bias, and the matrix that projects `x` if its width is not the output's.
    """
    linear = _multiply_rows(weights["linear.weight"], x) + weights.get("linear.bias", 0)
    output = _ACTIVATIONS[layer.activation](linear)
    if not layer.residual:
        return output
    if x.shape == output.shape:
        return output + x
    return output + _multiply_rows(weights["residual.weight"], x)


def _multiply_rows(matrix: Vector, x: Vector) -> Vector:
    """Return `x @ matrix.T`, row by row, so that the last digits do not depend on the batch."""
    return np.stack([matrix @ row for row in x])
