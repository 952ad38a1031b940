"""all-MiniLM-L6-v2 on ONNX Runtime, which the core install has."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.encoder import Vector
from nearshot.encoders.hub import locate, unusable
from nearshot.encoders.text import Mapper, TextEncoder

_NAMES = ("Xenova/all-MiniLM-L6-v2", "all-MiniLM-L6-v2", "auto")
_ONNX_FILE = "onnx/model.onnx"
_FILES = ("tokenizer.json", _ONNX_FILE)


class OnnxTextEncoder(TextEncoder):
    """It reads 256 tokens, as it was trained to; its tokenizer files say 128 and 512."""

    @classmethod
    def accepts(cls, name: str) -> bool:
        folder = Path(name).expanduser()
        is_onnx = (folder / _ONNX_FILE).exists() and not any(folder.glob("*.safetensors"))
        return is_onnx or name in _NAMES

    @staticmethod
    def is_downloaded() -> bool:
        from huggingface_hub import try_to_load_from_cache

        return all(isinstance(try_to_load_from_cache(_NAMES[0], name), str) for name in _FILES)

    def __init__(self, name: str, device: str, commit: str | None) -> None:
        from tokenizers import Tokenizer

        self.name = name = _NAMES[0] if name in _NAMES else name
        self.files = locate(name, _FILES, _ONNX_FILE, commit)
        try:
            self._tokenizer = Tokenizer.from_file(str(self.files.folder / "tokenizer.json"))
        except Exception as error:  # tokenizers raises the base class.
            raise unusable(name, error) from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._unknown_id = self._tokenizer.token_to_id("[UNK]")

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        path = self.files.folder / _ONNX_FILE
        try:
            return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise unusable(self.name, error) from error

    @contextmanager
    def _mapper(self) -> Iterator[Mapper]:
        """A batch for each core is quicker than all cores on each batch."""
        from nearshot.core.cores import usable_cores  # It needs PyTorch, which may be loading.

        _ = self._session  # Opened once, before the threads race to.
        pool = ThreadPoolExecutor(usable_cores())
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)

    def _tokenize(self, texts: Sequence[str]) -> list[list[Any]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))]

    def _run(self, texts: list[str], ids: NDArray[np.int64]) -> tuple[Vector, Vector]:
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        feed = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
        states = self._session.run(None, feed)[0]
        return states.mean(axis=1), states
