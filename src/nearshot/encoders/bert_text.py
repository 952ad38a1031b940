"""A text encoder that runs a standard BERT in plain PyTorch, to spare the import of transformers.

The network is built as nested functions over the stored weights. Between its layers, a batch is a
matrix with one row for each token, which suits the fast routines for matrix products.

PyTorch is imported only inside functions, so that importing the catalogue does not load it.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearshot.core.cancellation import check_cancelled
from nearshot.encoders.encoder import Reading, Vector
from nearshot.encoders.hub import ModelFiles, reporting_load_errors
from nearshot.encoders.native_text import NativeTextEncoder, Network, is_supported_natively
from nearshot.encoders.pipeline import Pipeline, read_config, transformer_folder

if TYPE_CHECKING:
    from torch import Tensor

_Weights = dict[str, "Tensor"]
_Operation = Callable[["Tensor"], "Tensor"]
_Layer = Callable[["Tensor", tuple[int, ...]], "Tensor"]
"""A function of the tokens' rows and of the batch's shape, (windows, tokens)."""

_STANDARD_CONFIG = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
}
_WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
_TYPICAL_ROWS = 256
"""The number of rows for which oneDNN is asked to lay out the weights."""
_ROW_MULTIPLE = 6
"""The rows of a batch are padded to a multiple of this."""


class BertTextEncoder(NativeTextEncoder):
    """A text encoder whose network is a standard BERT, run in float32 from its safetensors."""

    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None) -> bool:
        """Return whether the model is a standard BERT whose pooling and later steps are supported.

        The model lies in `files`, and error messages call it `name`. `reading` holds a fitted
        model's encoding settings, or is None for a new fit. The answer is False if they leave the
        encoding to the sentence-transformers library's defaults.
        """
        if reading is not None and reading.uses_library_defaults:
            return False
        pipeline = cls.pipeline_for(name, files, reading)
        with reporting_load_errors(name):
            return _is_standard_bert(pipeline, files.folder)

    def _find_state_width(self) -> int:
        """Return the hidden size that the model's `config.json` states."""
        return int(read_config(self._network_folder / "config.json")["hidden_size"])

    def _load_network(self) -> Network:
        """Build BERT from its safetensors, as a function from token ids to last hidden states."""
        import torch
        from safetensors.torch import load_file

        config = read_config(self._network_folder / "config.json")
        stored = load_file(self._network_folder / "model.safetensors", self.device)
        weights = {name: tensor.float() for name, tensor in stored.items()}
        layers = [
            _build_layer(weights, f"encoder.layer.{number}", config)
            for number in range(config["num_hidden_layers"])
        ]
        word_embeddings = weights[_WORD_EMBEDDINGS]
        # Every token is of the first type, so that type's embedding is added once, here.
        position_embeddings = (
            weights["embeddings.position_embeddings.weight"]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        embedding_norm = _build_layer_norm(weights, "embeddings", config)

        @torch.no_grad()
        def run_network(token_ids: NDArray[np.int64]) -> Vector:
            """Run BERT on `token_ids`, (texts, tokens), and return its last hidden states.

            The result is (texts, tokens, hidden size).
            """
            words = word_embeddings[torch.as_tensor(token_ids, device=self.device)]
            embedded = embedding_norm(words + position_embeddings[: token_ids.shape[1]])
            rows = _to_rows(embedded)
            for layer in layers:
                check_cancelled()
                rows = layer(rows, token_ids.shape)
            return _from_rows(rows, token_ids.shape).cpu().numpy()

        return run_network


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
        and _WORD_EMBEDDINGS in set(safe_open(weights_path, "numpy").keys())
    )


def _to_rows(x: "Tensor") -> "Tensor":
    """Flatten `x`, (texts, tokens, ...), into a row for each token, padded with rows of zeros.

    The number of rows is rounded up to a multiple of `_ROW_MULTIPLE`, since oneDNN, PyTorch's
    library for matrix products, compiles and keeps code for each number that it meets.
    """
    n_tokens = x.shape[0] * x.shape[1]
    n_padding = -n_tokens % _ROW_MULTIPLE
    rows = x.new_zeros(n_tokens + n_padding, x.numel() // n_tokens)
    rows[:n_tokens].view(x.shape).copy_(x)
    return rows


def _from_rows(rows: "Tensor", batch_shape: tuple[int, ...]) -> "Tensor":
    """Reshape `rows`, a matrix with a row for each token, to (texts, tokens, width).

    `batch_shape` is (texts, tokens). Any further rows at the end are padding, and are dropped.
    """
    n_tokens = batch_shape[0] * batch_shape[1]
    return rows[:n_tokens].unflatten(0, batch_shape)


def _build_layer(weights: _Weights, name: str, config: dict[str, Any]) -> _Layer:
    """Return the BERT layer whose weights' keys start with `name`, as a function.

    The function takes a matrix with a row for each token and the batch's shape, (texts, tokens),
    and returns a matrix of the same shape. `config` is the model's `config.json`.
    """
    from torch.nn.functional import scaled_dot_product_attention

    projection_names = [f"{name}.attention.self.{role}" for role in ("query", "key", "value")]
    project_inputs = _build_linear(weights, *projection_names)
    project_output = _build_linear(weights, f"{name}.attention.output.dense")
    attention_norm = _build_layer_norm(weights, f"{name}.attention.output", config)
    expand = _build_linear(weights, f"{name}.intermediate.dense", gelu=True)
    contract = _build_linear(weights, f"{name}.output.dense")
    output_norm = _build_layer_norm(weights, f"{name}.output", config)
    n_heads = config["num_attention_heads"]

    def run_layer(rows: "Tensor", batch_shape: tuple[int, ...]) -> "Tensor":
        """Apply one BERT layer, self-attention and then feed-forward, to a flattened batch.

        `rows` has a row for each token of each text, and then padding. `batch_shape` is (texts,
        tokens). The result has the shape of `rows`.
        """
        projected = _from_rows(project_inputs(rows), batch_shape).unflatten(-1, (3, n_heads, -1))
        # Each is (windows, heads, tokens, head width).
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(queries, keys, values).transpose(1, 2)
        rows = attention_norm(project_output(_to_rows(attended)).add_(rows))
        return output_norm(contract(expand(rows)).add_(rows))

    return run_layer


def _build_layer_norm(weights: _Weights, name: str, config: dict[str, Any]) -> _Operation:
    """Return the layer normalisation whose weights' keys start with `name`, as a function.

    It normalises the last axis, with the epsilon in `config`, the model's `config.json`.
    """
    import torch

    weight = weights[f"{name}.LayerNorm.weight"]
    bias = weights[f"{name}.LayerNorm.bias"]
    return lambda x: torch.layer_norm(x, x.shape[-1:], weight, bias, config["layer_norm_eps"])


def _build_linear(weights: _Weights, *names: str, gelu: bool = False) -> _Operation:
    """Return a function that applies the linear layers `names`, and concatenates their outputs.

    Its input is a matrix with a row for each token. With `gelu`, that activation follows. These
    products are most of an encoder's time, so the weights are laid out once, for the fastest
    routine that this machine has.
    """
    import torch

    weight = torch.cat([weights[f"{name}.weight"] for name in names])
    bias = torch.cat([weights[f"{name}.bias"] for name in names])
    activation = torch.nn.GELU() if gelu else torch.nn.Identity()
    is_x86 = weight.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX")

    if is_x86 and weight.half().float().equal(weight) and _can_store_float16():
        # Many models were trained in 16 bits. Stored so, a short text has half as much to fetch
        # from memory, which is most of its wait. The arithmetic is still in float32.
        fbgemm = torch.ops.quantized
        packed_float16 = fbgemm.linear_prepack_fp16(weight, bias)
        return lambda x: activation(fbgemm.linear_dynamic_fp16(x, packed_float16))

    if is_x86 and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        # `torch.compile` uses this too. A row then has the same digits in a batch of any size.
        onednn = torch.ops.mkldnn
        packed = onednn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        fused_activation: tuple[object, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
        return lambda x: onednn._linear_pointwise(x, packed, bias, *fused_activation)

    transposed = weight.mT.contiguous()
    return lambda x: activation(torch.addmm(bias, x, transposed))


@cache
def _can_store_float16() -> bool:
    """Return whether weights can be kept in float16 with results that ignore the batch's size.

    That needs FBGEMM, PyTorch's routines for such weights, which sum a batch's last row or two in
    another order. So it is tried on batches whose sizes are multiples of `_ROW_MULTIPLE`, as the
    real ones are, and each row must come out exactly the same in all of them.
    """
    import torch

    fbgemm = torch.ops.quantized
    is_fbgemm_engine = torch.backends.quantized.engine in ("x86", "fbgemm")
    if not (is_fbgemm_engine and hasattr(fbgemm, "linear_prepack_fp16")):
        return False
    max_rows = 120
    width = 64
    x = torch.arange(max_rows * width, dtype=torch.float32).sin().view(max_rows, width)
    packed = fbgemm.linear_prepack_fp16(x[:width].half().float(), None)
    outputs = [
        fbgemm.linear_dynamic_fp16(x[:n_rows], packed)
        for n_rows in range(max_rows, 0, -_ROW_MULTIPLE)
    ]
    return all(output.equal(outputs[0][: len(output)]) for output in outputs)
