"""The built-in MiniLM, whose weights come in an ONNX export and run in the same graph as any BERT.

The export omits the model's pooling and misstates its length, so those are given here.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from nearshot.encoders.bert_graph import Bert, build_network
from nearshot.encoders.encoder import Precision, Reading
from nearshot.encoders.hub import Manifest, ModelFiles
from nearshot.encoders.native_text import MINILM_PIPELINE, Network
from nearshot.encoders.onnx_text import EXPORT_MANIFEST, OnnxTextEncoder
from nearshot.encoders.pipeline import Pipeline, read_pipeline

MINILM_NAME = "Xenova/all-MiniLM-L6-v2"
"""The name, on the hub, of the ONNX export of MiniLM, which is the default text encoder."""
_FINGERPRINT = "f20836c7c3629dc4ecb04f7d79e09f93c71ab921bd6674726ac0445e99d8e0cc"
_STATE_WIDTH = 384


class MiniLmEncoder(OnnxTextEncoder):
    """The encoder for all-MiniLM-L6-v2's export, which is known by its name or by its weights."""

    short_names: ClassVar[Mapping[str, str]] = {
        "auto": MINILM_NAME,
        "fast": MINILM_NAME,
        "all-MiniLM-L6-v2": MINILM_NAME,
    }
    precisions = ("float32", "int8")

    @classmethod
    def manifest_for(cls, name: str) -> Manifest | None:
        """Return the export's files if `name` is its name on the hub, and otherwise None."""
        return EXPORT_MANIFEST if name == MINILM_NAME else None

    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None, device: str) -> bool:
        """Return whether the model is the built-in export, or has the very same weights."""
        is_export = super().can_run(name, files, reading, device)
        return is_export and (name == MINILM_NAME or files.fingerprint == _FINGERPRINT)

    def report_assumptions(self) -> None:
        """Say nothing, since the pooling is known although the files omit it."""

    @classmethod
    def _read_pipeline(cls, name: str, files: ModelFiles) -> Pipeline:
        """Return the pipeline in the model's files, with MiniLM's own where they are silent."""
        return read_pipeline(name, files.folder, MINILM_PIPELINE)

    def _find_state_width(self) -> int:
        """Return the size of a token's hidden state."""
        return _STATE_WIDTH

    def _load_network(self, precision: Precision) -> Network:
        """Build BERT from the export's weights, as a function from token ids to last states."""
        weights = _read_weights(self.files.folder / self.files.weights)
        return build_network(Bert(weights, n_layers=6, n_heads=12, norm_epsilon=1e-12), precision)


def _read_weights(path: Path) -> dict[str, NDArray[Any]]:
    """Return the weights in the export at `path`, named and shaped as in its safetensors."""
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # A linear layer's matrix is nameless and transposed, but its node is named after the layer.
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            layer = node.name.strip("/").removesuffix("/MatMul").replace("/", ".")
            weights[f"{layer}.weight"] = weights.pop(node.input[1]).T
    return weights
