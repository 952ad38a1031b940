"""Building a graph of ONNX operators in memory, and running graphs on ONNX Runtime.

The libraries are imported only inside functions, so that importing the catalogue stays quick.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_OPSET = 23
"""The version of ONNX's standard operators. It is the first that has Attention."""
_IR_VERSION = 11
"""The version of ONNX's file format that goes with `_OPSET`."""
_MAX_INLINE_SIZE = 16
"""Larger constants are handed to the runtime directly, to save copying them through the file."""


class Graph:
    """A graph of ONNX operators under construction. Each of its values is known by a name."""

    def __init__(self) -> None:
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: dict[str, NDArray[Any]] = {}

    def add_input(self, name: str, shape: list[int | str]) -> str:
        """Declare a float32 input, and return its name. An axis of any length is given a name."""
        from onnx import TensorProto, helper

        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def apply(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add a standard operator with one output, and return that output's name.

        Each of the `inputs` is the name of a value, or else a constant.
        """
        [output] = self.apply_with_outputs(1, operator, *inputs, **attributes)
        return output

    def apply_with_outputs(
        self, n_outputs: int, operator: str, *inputs: str | ArrayLike, **attributes: Any
    ) -> list[str]:
        """Add an operator as `apply` does, and return the names of its `n_outputs` outputs."""
        from onnx import helper

        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        outputs = [f"{operator}_{len(self._nodes)}_{index}" for index in range(n_outputs)]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def compile(self, output: str) -> Any:
        """Return an ONNX Runtime session that computes the float32 value named `output`."""
        import onnxruntime
        from onnx import TensorProto, helper, numpy_helper

        initializers = []
        external_values = {}
        for name, array in self._constants.items():
            if array.size <= _MAX_INLINE_SIZE:
                initializers.append(numpy_helper.from_array(array, name))
            else:
                initializers.append(_describe_external(name, array))
                external_values[name] = onnxruntime.OrtValue.ortvalue_from_numpy(array)
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        model = helper.make_model(
            helper.make_graph(self._nodes, "network", self._inputs, outputs, initializers),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )

        options = onnxruntime.SessionOptions()
        options.add_external_initializers(list(external_values), list(external_values.values()))
        # The runtime's rewrites gain nothing here, and could change with its version.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return open_session(model.SerializeToString(), options)

    def _add_constant(self, value: ArrayLike) -> str:
        """Store a constant, and return its name."""
        name = f"constant_{len(self._constants)}"
        self._constants[name] = np.asarray(value, order="C")
        return name


def open_session(model: Path | bytes, options: Any = None) -> Any:
    """Load an ONNX model into a session whose every call runs on the calling thread alone.

    `model` is its file or that file's bytes, and `options` are any further session options.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = options or onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _describe_external(name: str, array: NDArray[Any]) -> Any:
    """Return a constant's name, type and shape as ONNX declares them, without its values."""
    from onnx import TensorProto, helper

    return TensorProto(
        name=name,
        data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
        dims=array.shape,
        data_location=TensorProto.EXTERNAL,
        external_data=[{"key": "location", "value": name}],
    )
