"""A graph under construction. Its values are named by strings, and arrays become constants."""

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...support import Array

FLOAT, DOUBLE, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64
ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 17, ML: 3}, 8  # As of ONNX 1.12, which most runtimes have.

Operand = str | Array | np.generic


def whole(*numbers: int) -> Array:
    return np.array(numbers, np.int64)


class Graph:
    def __init__(self, taken: list[str]) -> None:
        """The names of the inputs are `taken`."""
        self._prefix, self._numbers = "_", itertools.count()
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"
        self._nodes, self._constants = list[onnx.NodeProto](), list[onnx.TensorProto]()
        self._inputs = list[onnx.ValueInfoProto]()

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        name = f"{self._prefix}{next(self._numbers)}"
        self._constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return its output."""
        inputs, name = list(map(self._name, operands)), f"{self._prefix}{next(self._numbers)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def input(self, name: str, is_text: bool) -> str:
        kind = onnx.TensorProto.STRING if is_text else DOUBLE
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["rows", 1]))
        return name

    def cast(self, value: str, to: int) -> str:
        return self("Cast", value, to=to)

    def columns(self, value: str, places: Any) -> str:
        return self("Gather", value, np.asarray(places, np.int64), axis=1)

    def joined(self, values: list[str]) -> str:
        return self("Concat", *values, axis=1)

    def clipped(self, value: str, low: Operand, high: Operand) -> str:
        return self("Min", self("Max", value, low), high)

    def row_sums(self, value: str) -> str:
        return self("ReduceSum", value, whole(1))

    def model(self, value: str, output: str, width: int) -> onnx.ModelProto:
        nodes = [*self._nodes, helper.make_node("Identity", [value], [output])]
        outputs = [helper.make_tensor_value_info(output, DOUBLE, ["rows", width])]
        graph = helper.make_graph(nodes, "srmtds", self._inputs, outputs, self._constants)
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
