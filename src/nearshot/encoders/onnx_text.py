"""A text model on ONNX Runtime. It needs no PyTorch, so it can run while that is imported."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.encoder import Reading, Vector
from nearshot.encoders.hub import Manifest, ModelFiles, unusable
from nearshot.encoders.native_text import MINILM, NativeTextEncoder, Network, can_follow
from nearshot.encoders.pipeline import Pipeline, read_pipeline, settings
from nearshot.wording import listing

MINILM_NAME = "Xenova/all-MiniLM-L6-v2"
_MINILM_WEIGHTS = "f20836c7c3629dc4ecb04f7d79e09f93c71ab921bd6674726ac0445e99d8e0cc"
_MINILM_WIDTH = 384
_FILES = ("tokenizer.json", "onnx/model.onnx")
ONNX = Manifest(_FILES, _FILES[1], lambda folder: all((folder / name).exists() for name in _FILES))


def is_onnx(folder: Path) -> bool:
    return (folder / ONNX.weights).exists() and not any(folder.glob("*.safetensors"))


def _is_minilm(name: str, files: ModelFiles) -> bool:
    return name == MINILM_NAME or files.fingerprint == _MINILM_WEIGHTS


class OnnxTextEncoder(NativeTextEncoder):
    """MiniLM's export omits its pooling and misstates its length, so its weights identify it."""

    short_names = dict.fromkeys(["auto", "fast", "all-MiniLM-L6-v2"], MINILM_NAME)

    @classmethod
    def manifest_for(cls, name: str) -> Manifest | None:
        return ONNX if name == MINILM_NAME or is_onnx(Path(name)) else None

    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None) -> bool:
        return files.weights == ONNX.weights

    @classmethod
    def _read_pipeline(cls, name: str, files: ModelFiles) -> Pipeline:
        return read_pipeline(name, files.folder, MINILM if _is_minilm(name, files) else None)

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        self._is_minilm = _is_minilm(name, files)
        if others := pipeline.other_settings:
            reason = f"its setting {listing(others)} needs its safetensors weights."
            raise unusable(name, ValueError(reason))
        if not can_follow(pipeline, files.folder):
            reason = "it has no tokenizer.json, or modules that need its safetensors weights."
            raise unusable(name, ValueError(reason))
        super().__init__(name, files, device, pipeline)

    def introduce(self) -> None:
        if not self._is_minilm:
            super().introduce()

    def _state_width(self) -> int:
        if self._is_minilm:
            return _MINILM_WIDTH
        stated = settings(self._home / "config.json").get("hidden_size")
        return stated or self._load()(np.zeros((1, 2), np.int64)).shape[2]

    def _load(self) -> Network:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        path = self.files.folder / ONNX.weights
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        wanted = [one.name for one in session.get_inputs()]

        def states(ids: NDArray[np.int64]) -> Vector:
            known = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": 0 * ids,
            }
            return session.run(None, {name: known[name] for name in wanted})[0]

        if states(np.zeros((1, 2), np.int64)).ndim != 3:
            raise ValueError("its first output is not a state for each token.")
        return states
