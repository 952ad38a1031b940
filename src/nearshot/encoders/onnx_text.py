"""A text encoder that runs any model's own ONNX export."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.encoder import Precision, Reading, Vector
from nearshot.encoders.hub import Manifest, ModelFiles, model_load_error
from nearshot.encoders.native_text import NativeTextEncoder, Network, is_supported_natively
from nearshot.encoders.onnx_graph import open_session
from nearshot.encoders.pipeline import Pipeline, read_config
from nearshot.wording import format_list

_WEIGHTS_FILE = "onnx/model.onnx"
_REQUIRED_FILES = ("tokenizer.json", _WEIGHTS_FILE)
EXPORT_MANIFEST = Manifest(
    patterns=_REQUIRED_FILES,
    weights=_WEIGHTS_FILE,
    is_complete=lambda folder: all((folder / name).exists() for name in _REQUIRED_FILES),
)


class OnnxTextEncoder(NativeTextEncoder):
    """A text encoder whose network is an ONNX export, which always runs on the CPU.

    `name` is the model's full name, `files` says where it lies, and `device` has no effect.
    `pipeline` holds the steps after the network, such as pooling. Making one raises `NearshotError`
    if those need the sentence-transformers library, or there is no tokenizer.json.
    """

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

        It is one if it is a folder with onnx/model.onnx. A folder that also has safetensors is left
        to the other encoder classes.
        """
        folder = Path(name)
        if (folder / _WEIGHTS_FILE).exists() and not any(folder.glob("*.safetensors")):
            return EXPORT_MANIFEST
        return None

    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None, device: str) -> bool:
        """Return whether the weights in `files` are an ONNX export. Nothing else is looked at."""
        return files.weights == _WEIGHTS_FILE

    def _find_state_width(self) -> int:
        """Return the size of a token's hidden state, from `config.json` or else a trial run."""
        hidden_size = read_config(self._network_folder / "config.json").get("hidden_size")
        if hidden_size:
            return hidden_size
        return _run_trial(self._load_network("float32")).shape[2]

    def _load_network(self, precision: Precision) -> Network:
        """Load the ONNX model as it is, as a function from token ids to their last states."""
        session = open_session(self.files.folder / _WEIGHTS_FILE)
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


def _run_trial(network: Network) -> Vector:
    """Return the output of `network` for one input of two dummy tokens, to show its shape."""
    return network(np.zeros((1, 2), np.int64))
