"""BERT as a graph for ONNX Runtime, built from its weights, in float32 or in int8.

Between its layers, a batch is a matrix with a row for each token. Every operator works on one row
or one text at a time, so a text's states do not depend on the rest of its batch.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.encoder import Precision, Vector
from nearshot.encoders.native_text import Network
from nearshot.encoders.onnx_graph import Graph

WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"

_MAX_WEIGHT_LEVEL = 63
"""Weights get 7 bits. With 8, a sum of two products can overflow on x86 processors without VNNI."""
_MAX_TOKEN_LEVEL = 127
_TOKEN_ZERO_POINT = np.uint8(128)
"""Tokens are stored unsigned, around this value, since x86 has its fast routines for those."""
_MIN_MAGNITUDE = np.float32(1e-20)
"""A floor on the largest magnitude in a row, which keeps a row of zeros safe to scale."""


class Bert(NamedTuple):
    """A BERT's weights, and the settings that their shapes do not show."""

    weights: Mapping[str, NDArray[Any]]
    """The arrays under the names that transformers gives them, in any floating-point type."""
    n_layers: int
    n_heads: int
    norm_epsilon: float

    def get(self, name: str) -> Vector:
        """Return the named array in float32."""
        return np.asarray(self.weights[name], np.float32)


def build_network(bert: Bert, precision: Precision) -> Network:
    """Return the function from token ids to BERT's last hidden states.

    `precision` is that of the products with its weights. All else is computed in float32.
    """
    # The embeddings are looked up here, which spares the runtime a copy of the whole vocabulary.
    words = bert.weights[WORD_EMBEDDINGS]
    # Every token is of the first type, so that type's embedding is added once.
    positions = (
        bert.get("embeddings.position_embeddings.weight")
        + bert.get("embeddings.token_type_embeddings.weight")[0]
    )
    session = _BertBuilder(bert, _LINEAR_BY_PRECISION[precision]).compile()

    def run_network(token_ids: NDArray[np.int64]) -> Vector:
        """Return the states, (texts, tokens, width), of `token_ids`, which is (texts, tokens)."""
        embedded = words[token_ids].astype(np.float32, copy=False) + positions[: token_ids.shape[1]]
        return session.run(None, {"embedded": embedded})[0]

    return run_network


_Linear = Callable[[Graph, str, Vector, Vector], str]
"""A function that adds `rows @ weight.T + bias` to a graph, and returns the result's name."""


class _BertBuilder:
    """The maker of one graph for `bert`, whose linear layers are added by `add_linear`."""

    def __init__(self, bert: Bert, add_linear: _Linear) -> None:
        self._bert = bert
        self._add_linear = add_linear
        self._graph = Graph()
        self._width = bert.weights[WORD_EMBEDDINGS].shape[1]
        self._input = self._graph.add_input("embedded", ["texts", "tokens", self._width])
        self._batch_shape = self._graph.apply("Shape", self._input)

    def compile(self) -> Any:
        """Add every layer, and return the session that maps embedded tokens to their states."""
        rows = self._normalise(self._to_rows(self._input), "embeddings")
        for number in range(self._bert.n_layers):
            rows = self._attend(rows, f"encoder.layer.{number}.attention")
            rows = self._feed_forward(rows, f"encoder.layer.{number}")
        return self._graph.compile(self._to_texts(rows))

    def _attend(self, rows: str, name: str) -> str:
        """Add the self-attention whose weights' names start with `name`, with its residual."""
        roles = [f"{name}.self.{role}" for role in ("query", "key", "value")]
        projected = self._project(rows, *roles)
        parts = self._graph.apply_with_outputs(3, "Split", projected, axis=1, num_outputs=3)
        n_heads = self._bert.n_heads
        attended = self._graph.apply(
            "Attention", *map(self._to_texts, parts), q_num_heads=n_heads, kv_num_heads=n_heads
        )
        return self._add_residual(self._to_rows(attended), rows, f"{name}.output")

    def _feed_forward(self, rows: str, name: str) -> str:
        """Add the feed-forward block of the layer called `name`, with its residual."""
        expanded = self._graph.apply("Gelu", self._project(rows, f"{name}.intermediate.dense"))
        return self._add_residual(expanded, rows, f"{name}.output")

    def _add_residual(self, rows: str, residual: str, name: str) -> str:
        """Add the end of a block: its dense layer on `rows`, plus `residual`, normalised."""
        total = self._graph.apply("Add", self._project(rows, f"{name}.dense"), residual)
        return self._normalise(total, name)

    def _project(self, rows: str, *names: str) -> str:
        """Add the named linear layers as one, whose output is theirs side by side."""
        weight = np.concatenate([self._bert.get(f"{name}.weight") for name in names])
        bias = np.concatenate([self._bert.get(f"{name}.bias") for name in names])
        return self._add_linear(self._graph, rows, weight, bias)

    def _normalise(self, rows: str, name: str) -> str:
        """Add the layer normalisation whose weights' names start with `name`."""
        weight = self._bert.get(f"{name}.LayerNorm.weight")
        bias = self._bert.get(f"{name}.LayerNorm.bias")
        epsilon = float(self._bert.norm_epsilon)
        return self._graph.apply("LayerNormalization", rows, weight, bias, epsilon=epsilon)

    def _to_rows(self, texts: str) -> str:
        """Reshape (texts, tokens, width) to a matrix with a row for each token."""
        return self._graph.apply("Reshape", texts, [-1, self._width])

    def _to_texts(self, rows: str) -> str:
        """Reshape a matrix with a row for each token to (texts, tokens, width)."""
        return self._graph.apply("Reshape", rows, self._batch_shape)


def _add_float32_linear(graph: Graph, rows: str, weight: Vector, bias: Vector) -> str:
    """Add `rows @ weight.T + bias` to the graph."""
    return graph.apply("Gemm", rows, weight, bias, transB=1)


def _add_int8_linear(graph: Graph, rows: str, weight: Vector, bias: Vector) -> str:
    """Add `rows @ weight.T + bias` to the graph, with both matrices rounded to integers.

    Each token and each output's weights get a scale of their own. The runtime's own quantisation
    has one scale for all the rows, which would make a text's vector depend on its batch.
    """
    from onnx import TensorProto

    weight_scales = np.maximum(np.abs(weight).max(axis=1), _MIN_MAGNITUDE) / _MAX_WEIGHT_LEVEL
    weight_levels = np.rint(weight / weight_scales[:, None]).astype(np.int8)

    highest = graph.apply("ReduceMax", rows, [1], keepdims=0)
    lowest = graph.apply("ReduceMin", rows, [1], keepdims=0)
    magnitudes = graph.apply("Max", highest, graph.apply("Neg", lowest), _MIN_MAGNITUDE)
    token_scales = graph.apply("Div", magnitudes, np.float32(_MAX_TOKEN_LEVEL))
    zero_points = graph.apply("Expand", _TOKEN_ZERO_POINT, graph.apply("Shape", token_scales))
    token_levels = graph.apply("QuantizeLinear", rows, token_scales, zero_points, axis=0)

    product = graph.apply("MatMulInteger", token_levels, weight_levels.T, _TOKEN_ZERO_POINT)
    product = graph.apply("Mul", graph.apply("Cast", product, to=TensorProto.FLOAT), weight_scales)
    product = graph.apply("Mul", product, graph.apply("Unsqueeze", token_scales, [1]))
    return graph.apply("Add", product, bias)


_LINEAR_BY_PRECISION: dict[Precision, _Linear] = {
    "float32": _add_float32_linear,
    "int8": _add_int8_linear,
}
