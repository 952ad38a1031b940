"""A text encoder on ONNX Runtime. It needs no PyTorch, so it can run while that is imported."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.encoder import Reading, Vector
from nearshot.encoders.hub import Manifest, ModelFiles, model_load_error
from nearshot.encoders.native_text import (
    MINILM_PIPELINE,
    NativeTextEncoder,
    Network,
    is_supported_natively,
)
from nearshot.encoders.pipeline import Pipeline, read_config, read_pipeline
from nearshot.wording import format_list

MINILM_NAME = "Xenova/all-MiniLM-L6-v2"
"""The name, on the hub, of the ONNX export of MiniLM, which is the default text encoder."""
_MINILM_FINGERPRINT = "f20836c7c3629dc4ecb04f7d79e09f93c71ab921bd6674726ac0445e99d8e0cc"
_MINILM_STATE_WIDTH = 384

_WEIGHTS_FILE = "onnx/model.onnx"
_REQUIRED_FILES = ("tokenizer.json", _WEIGHTS_FILE)
_MANIFEST = Manifest(
    patterns=_REQUIRED_FILES,
    weights=_WEIGHTS_FILE,
    is_complete=lambda folder: all((folder / name).exists() for name in _REQUIRED_FILES),
)


class OnnxTextEncoder(NativeTextEncoder):
    """A text encoder whose network is an ONNX export, which always runs on the CPU.

    `name` is the model's full name, `files` says where it lies, and `device` has no effect.
    `pipeline` holds the steps after the network, such as pooling. Making one raises `NearshotError`
    if those need the sentence-transformers library, or there is no tokenizer.json. MiniLM's export
    omits its pooling and misstates its length. So it is recognised, by its name or its weights, and
    given the right ones.
    """

    short_names: ClassVar[Mapping[str, str]] = {
        "auto": MINILM_NAME,
        "fast": MINILM_NAME,
        "all-MiniLM-L6-v2": MINILM_NAME,
    }

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        if pipeline.other_settings:
            names = format_list(pipeline.other_settings)
            raise model_load_error(
                name, ValueError(f"its setting {names} needs its safetensors weights.")
            )
        if not is_supported_natively(pipeline, files.folder):
            reason = "it has no tokenizer.json, or modules that need its safetensors weights."
            raise model_load_error(name, ValueError(reason))
        super().__init__(name, files, device, pipeline)

    @classmethod
    def manifest_for(cls, name: str) -> Manifest | None:
        """Return the files that an ONNX model needs, or None if `name` is not such a model.

        It is one if it names the built-in MiniLM, or a folder with onnx/model.onnx. A folder that
        also has safetensors is left to the other encoder classes.
        """
        if name == MINILM_NAME:
            return _MANIFEST
        folder = Path(name)
        if (folder / _WEIGHTS_FILE).exists() and not any(folder.glob("*.safetensors")):
            return _MANIFEST
        return None

    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None) -> bool:
        """Return whether the weights in `files` are an ONNX export.

        `name`, and a fitted model's encoding settings `reading`, are not used.
        """
        return files.weights == _WEIGHTS_FILE

    def report_assumptions(self) -> None:
        """Tell the user that mean pooling is assumed, if the model's files specify no pooling.

        Nothing is said for the built-in MiniLM, whose pooling is known.
        """
        if not _is_minilm(self.name, self.files):
            super().report_assumptions()

    @classmethod
    def _read_pipeline(cls, name: str, files: ModelFiles) -> Pipeline:
        """Return the pipeline (pooling, dense layers and so on) that the model's files describe.

        The built-in export of MiniLM omits its pooling and its true length, so those are filled in.
        """
        defaults = MINILM_PIPELINE if _is_minilm(name, files) else None
        return read_pipeline(name, files.folder, defaults)

    def _find_state_width(self) -> int:
        """Return the size of a token's hidden state, from `config.json` or else a trial run."""
        if _is_minilm(self.name, self.files):
            return _MINILM_STATE_WIDTH
        hidden_size = read_config(self._network_folder / "config.json").get("hidden_size")
        if hidden_size:
            return hidden_size
        return _run_trial(self._load_network()).shape[2]

    def _load_network(self) -> Network:
        """Load the ONNX model, as a function from token ids to their last hidden states.

        Each call of that function runs on one CPU thread.
        """
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        path = self.files.folder / _WEIGHTS_FILE
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        input_names = [node.name for node in session.get_inputs()]

        def run_network(token_ids: NDArray[np.int64]) -> Vector:
            """Run the ONNX model on `token_ids`, (texts, tokens), and return its hidden states.

            They are the last layer's, (texts, tokens, hidden size).
            """
            inputs = {
                "input_ids": token_ids,
                "attention_mask": np.ones_like(token_ids),
                "token_type_ids": np.zeros_like(token_ids),
            }
            return session.run(None, {name: inputs[name] for name in input_names})[0]

        if _run_trial(run_network).ndim != 3:
            raise ValueError("its first output is not a state for each token.")
        return run_network


def _is_minilm(name: str, files: ModelFiles) -> bool:
    """Return whether a model is the built-in ONNX MiniLM, or has the very same weights."""
    return name == MINILM_NAME or files.fingerprint == _MINILM_FINGERPRINT


def _run_trial(network: Network) -> Vector:
    """Return the output of `network` for one input of two dummy tokens, to show its shape."""
    return network(np.zeros((1, 2), np.int64))
