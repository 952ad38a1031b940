"""Text models that the core install runs: we tokenize, pool and apply dense layers ourselves."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.encoder import LOADING, Reading, Vector, unit
from nearshot.encoders.hub import ModelFiles, unusable
from nearshot.encoders.pipeline import Dense, Pipeline, first_module
from nearshot.encoders.text import TextEncoder
from nearshot.encoders.windows import Window

Network = Callable[[NDArray[np.int64]], Vector]
"""From token ids to their last states."""
MINILM = Pipeline(modules=("Transformer", "Pooling", "Normalize"), tokens=256)
"""It also serves for a reading that records no pipeline."""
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


def can_follow(pipeline: Pipeline, folder: Path) -> bool:
    return (
        pipeline.is_usual
        and not pipeline.other_settings
        and set(pipeline.pooling) <= set(_POOLINGS)
        and all(dense.activation in _ACTIVATIONS for dense in pipeline.dense)
        and (first_module(folder) / "tokenizer.json").is_file()
    )


class NativeTextEncoder(TextEncoder):
    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        super().__init__(name, files, device, pipeline)
        self._home, self._lower_case = first_module(files.folder), pipeline.lower_case
        try:
            self._tokenizer = Tokenizer.from_file(str(self._home / "tokenizer.json"))
            self._dense = [
                load_file(files.folder / dense.path / "model.safetensors")
                for dense in pipeline.dense
            ]
            state = self._state_width()
        except Exception as error:  # These libraries' errors share no narrower base.
            raise unusable(name, error) from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        unknown = getattr(self._tokenizer.model, "unk_token", None) or "<unk>"
        self.unknown_id = self._tokenizer.token_to_id(unknown)
        self.vocabulary = self._tokenizer.get_vocab_size(with_added_tokens=False)
        width = pipeline.dense[-1].width if pipeline.dense else state * len(pipeline.pooling)
        width = min(width, pipeline.truncate_dim or width)
        self.reading = self._described(pipeline, width, state)

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        texts = [text.lower() for text in texts] if self._lower_case else list(texts)
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]

    def window(self, reading: Reading) -> int:
        return (reading.pipeline or MINILM).tokens or 512

    def _run(self, batch: list[Window], reading: Reading) -> tuple[Vector, Vector]:
        pipeline, ids = reading.pipeline or MINILM, np.array([window.ids for window in batch])
        if ids.shape[1] > (longest := self.window(reading)):
            ids = np.hstack([ids[:, : longest - 1], ids[:, -1:]])
        with LOADING:
            network = self._network
        states = network(ids)
        skipped = 0 if pipeline.pools_prefix else self._prefix_length(reading.prefix)
        pooled = states[:, skipped + bool(skipped) :]  # The start mark goes with the prefix.
        x = np.hstack([_POOLINGS[mode](pooled) for mode in pipeline.pooling])
        for dense, weights in zip(pipeline.dense, self._dense, strict=False):
            x = _through_dense(x, dense, weights)
        x = unit(x) if "Normalize" in pipeline.modules else x
        return x[:, : pipeline.truncate_dim], states

    @cached_property
    def _network(self) -> Any:
        try:
            return self._load()
        except MemoryError:
            raise
        except Exception as error:  # Whatever a stranger's weights make the library raise.
            raise unusable(self.name, error) from error

    def _state_width(self) -> int:
        raise NotImplementedError

    def _load(self) -> Network:
        raise NotImplementedError


def _through_dense(x: Vector, dense: Dense, weights: dict[str, Vector]) -> Vector:
    def product(name: str) -> Vector:
        # Row by row, so that the last digits do not depend on the batch.
        return np.stack([weights[name] @ row for row in x])

    output = _ACTIVATIONS[dense.activation](
        product("linear.weight") + weights.get("linear.bias", 0)
    )
    if not dense.residual:
        return output
    return output + (x if x.shape == output.shape else product("residual.weight"))
