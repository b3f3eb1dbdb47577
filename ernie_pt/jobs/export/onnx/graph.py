"""A builder of ONNX graphs over a model's weights, each of which may be stored in int8."""

from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from ernie_pt.model.tensors import Layer, Weights

_OPSET, _IR_VERSION = 20, 9
_LARGEST_FILE = 2**31 - 2**24
"""Protocol buffers end at 2 GiB, so a larger graph keeps its weights in a second file."""
_WEIGHT_LEVELS, _LEVELS = 63, 127
"""A dense layer's weights have 7 bits, because sums of 8-bit products saturate on processors without VNNI."""
_ZERO = np.uint8(128)
_LEAST_SCALE = np.float32(1e-20)


@dataclass(frozen=True)
class Value:
    """A tensor of a graph."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        """Apply an operator whose first input is this."""
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def as_float(self) -> "Value":
        return self.op("Cast", to=TensorProto.FLOAT)

    def transpose(self, *order: int) -> "Value":
        return self.op("Transpose", perm=order)

    def split(self, *widths: int) -> list["Value"]:
        """Split the last axis."""
        return self.graph.node("Split", [self, widths], len(widths), axis=-1)


class Graph:
    def __init__(self, weights: Weights, in_int8: Container[str]) -> None:
        """`in_int8` names the matrices and the tables to quantise."""
        self.weights, self._in_int8 = weights, in_int8
        opsets = [helper.make_opsetid("", _OPSET)]
        self._model = onnx.ModelProto(producer_name="ernie-pt", ir_version=_IR_VERSION, opset_import=opsets)
        self._graph, self._constants, self._bytes = self._model.graph, set[str](), 0
        self._graph.name = "encoder"

    def input(self, name: str) -> Value:
        """Declare an input of ids, of any batch size and length."""
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"]))
        return Value(self, name)

    def output(self, name: str, value: Value, *shape: int | str) -> None:
        """Declare an output, whose `shape` follows the batch's axis."""
        self._graph.node.append(helper.make_node("Identity", [value.name], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape]))

    def constant(self, values: Any, name: str | None = None) -> Value:
        """Store an array, once for each `name`. Python's numbers become float32 or int64."""
        name = name or f"constant_{len(self._constants)}"
        if name not in self._constants:
            array = np.asarray(values)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            self._graph.initializer.append(numpy_helper.from_array(array, name))
            self._constants.add(name)
            self._bytes += array.nbytes
        return Value(self, name)

    def node(self, kind: str, inputs: list[Any], count: int, **attributes: Any) -> list[Value]:
        """Add an operator that has `count` outputs. An input that is not a `Value` becomes a constant."""
        names = [(each if isinstance(each, Value) else self.constant(each)).name for each in inputs]
        outputs = [f"{kind}_{len(self._graph.node)}_{index}" for index in range(count)]
        self._graph.node.append(helper.make_node(kind, names, outputs, **attributes))
        return [Value(self, name) for name in outputs]

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Add an operator that has one output."""
        return self.node(kind, list(inputs), 1, **attributes)[0]

    def weight(self, name: str) -> Value:
        """Give a stored tensor in float."""
        return self.constant(self.weights[name], name)

    def lookup(self, table: str, ids: Value) -> Value:
        """Read rows of a table. In int8, each row has a scale of its own."""
        if table not in self._in_int8:
            return self.weight(table).op("Gather", ids)
        levels, scales = _quantised(self.weights[table], _LEVELS, axis=1)
        rows = self.constant(levels, table).op("Gather", ids).as_float()
        return rows * self.constant(scales, f"{table}.scale").op("Gather", ids)

    def dense(self, x: Value, *layers: Layer) -> Value:
        """Apply linear layers as one, whose outputs stand side by side."""
        name = "+".join(layer.path for layer in layers)
        matrix = np.concatenate([self.weights[layer.weight] for layer in layers], axis=1)
        if layers[0].weight in self._in_int8:
            product = self._int8_product(x, matrix, name)
        else:
            product = x @ self.constant(matrix, f"{name}.weight")
        if layers[0].bias not in self.weights:
            return product
        return product + self.constant(np.concatenate([self.weights[e.bias] for e in layers]), f"{name}.bias")

    def _int8_product(self, x: Value, matrix: NDArray[np.float32], name: str) -> Value:
        """Scale each token and each column apart, so that a result does not depend on its batch."""
        levels, scales = _quantised(matrix, _WEIGHT_LEVELS, axis=0)
        largest = x.op("Abs").op("ReduceMax", [-1]).op("Max", _LEAST_SCALE)
        rounded = x.op("Div", largest).op("QuantizeLinear", 1 / _LEVELS, _ZERO)
        product = rounded.op("MatMulInteger", self.constant(levels, f"{name}.weight"), _ZERO).as_float()
        return product * self.constant(scales[0] / _LEVELS, f"{name}.scale") * largest

    def save(self, path: Path) -> None:
        """Write the graph in place of any earlier one."""
        weights_file = path.with_name(f"{path.name}.data")
        weights_file.unlink(missing_ok=True)  # onnx would append to it
        is_large = self._bytes > _LARGEST_FILE
        onnx.save_model(self._model, path, save_as_external_data=is_large, location=weights_file.name)


def _quantised(matrix: NDArray[np.float32], levels: int, axis: int) -> tuple[NDArray[np.int8], NDArray[Any]]:
    """Round each line along `axis` to whole multiples of its own scale."""
    scales = np.maximum(np.abs(matrix).max(axis=axis, keepdims=True) / np.float32(levels), _LEAST_SCALE)
    return np.rint(matrix / scales).astype(np.int8), scales
