"""A text encoder that runs a standard BERT on ONNX Runtime, from its safetensors.

It needs neither PyTorch nor transformers, so it can run while those are imported.
"""

from importlib.util import find_spec
from pathlib import Path

from nearshot.encoders.bert_graph import WORD_EMBEDDINGS, Bert, build_network
from nearshot.encoders.encoder import Precision, Reading
from nearshot.encoders.hub import ModelFiles, reporting_load_errors
from nearshot.encoders.native_text import NativeTextEncoder, Network, is_supported_natively
from nearshot.encoders.pipeline import Pipeline, read_config, transformer_folder
from nearshot.notices import Notice, notify
from nearshot.wording import quote

_STANDARD_CONFIG = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
}


class EncoderOnCpu(Notice):
    """A notice that an encoder stays on the CPU, for want of the library that could move it."""

    encoder: str
    device: str
    says = (
        'The encoder {encoder} runs on the CPU. To run it on {device}, pip install ".[text]" in '
        "nearshot's folder."
    )


class BertTextEncoder(NativeTextEncoder):
    """A text encoder whose network is a standard BERT, run on the CPU from its safetensors."""

    precisions = ("float32", "int8")

    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None, device: str) -> bool:
        """Return whether the model is a standard BERT whose pooling and later steps are supported.

        The arguments are those of `Encoder.can_run`. A model is left to sentence-transformers if
        `reading` asks for that library's defaults. So is one that is to run in float32 on a GPU, if
        that library is installed.
        """
        settings = reading or Reading()
        if settings.uses_library_defaults:
            return False
        if _is_gpu(device) and settings.precision == "float32" and _has_library():
            return False
        pipeline = cls.pipeline_for(name, files, reading)
        with reporting_load_errors(name):
            return _is_standard_bert(pipeline, files.folder)

    def report_assumptions(self) -> None:
        """Give the usual notices, and one more if sentence-transformers is missing for a GPU."""
        super().report_assumptions()
        if _is_gpu(self.device) and not _has_library():
            notify(EncoderOnCpu(quote(self.name, 200), self.device))

    def _find_state_width(self) -> int:
        """Return the hidden size that the model's `config.json` states."""
        return int(read_config(self._network_folder / "config.json")["hidden_size"])

    def _load_network(self, precision: Precision) -> Network:
        """Build BERT from its safetensors, as a function from token ids to last hidden states."""
        import ml_dtypes  # noqa: F401  It gives NumPy the type bfloat16, which some models use.
        from safetensors.numpy import load_file

        config = read_config(self._network_folder / "config.json")
        bert = Bert(
            load_file(self._network_folder / "model.safetensors"),
            n_layers=config["num_hidden_layers"],
            n_heads=config["num_attention_heads"],
            norm_epsilon=config["layer_norm_eps"],
        )
        return build_network(bert, precision)


def _is_gpu(device: str) -> bool:
    """Return whether the name of a PyTorch device, such as "cuda:0", is of anything but the CPU."""
    return not str(device).startswith("cpu")


def _has_library() -> bool:
    """Return whether sentence-transformers is installed, without importing it."""
    return find_spec("sentence_transformers") is not None


def _is_standard_bert(pipeline: Pipeline, folder: Path) -> bool:
    """Return whether `BertTextEncoder` can run the model in `folder`, and its `pipeline`.

    The pipeline is the steps after the network, such as pooling. The model must be a BERT encoder
    with GELU, absolute positions and no code of its own, with a model.safetensors that has its word
    embeddings under their usual name.
    """
    from safetensors import safe_open

    network_folder = transformer_folder(folder)
    weights_path = network_folder / "model.safetensors"
    config = read_config(network_folder / "config.json")
    config.setdefault("position_embedding_type", "absolute")
    return (
        is_supported_natively(pipeline, folder)
        and all(config.get(name) == value for name, value in _STANDARD_CONFIG.items())
        and not config.get("is_decoder")
        and not config.get("auto_map")
        and weights_path.is_file()
        and WORD_EMBEDDINGS in set(safe_open(weights_path, "numpy").keys())
    )
