"""The ONNX that TensorRT gets: with precisions written in, as a strongly typed network needs, and indices checked."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

_HALVES = {"fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_LARGEST_CODE = 127


def typed_onnx(serialised: bytes, precisions: Mapping[str, str], ranges: Mapping[str, tuple[float, float]]) -> bytes:
    """Both are by the name of a layer's output. All besides layers is computed in float32, as on the other engines.

    If indices depend on the inputs, there is one more output: an int32 that is not zero if one was out of range.
    """
    model = onnx.load_from_string(serialised)
    precisions = {**precisions, **_layers_of_halves(model)}
    writer = _Writer(model.graph)
    writer.widen_borders()
    for node in writer.original:
        writer.check_indices(node)
        precision = precisions.get(node.output[0], "fp32")
        if precision in _HALVES:
            writer.add_in_type(node, _HALVES[precision])
        elif precision == "int8-static" and node.output[0] in ranges:
            writer.add_quantized(node, max(map(abs, ranges[node.output[0]])))
        else:
            writer.add_widened(node)
    writer.finish()
    result: bytes = model.SerializeToString()
    return result


def _is_half(element_type: int) -> bool:
    return element_type in _HALVES.values()


def _layers_of_halves(model: onnx.ModelProto) -> dict[str, str]:
    """Those that the model itself declares in 16 bits."""
    graph = model.graph
    types = [port.type.tensor_type.elem_type for port in graph.input] + [t.data_type for t in graph.initializer]
    types += [_integers(node)["to"] for node in graph.node if node.op_type == "Cast"]
    if not any(map(_is_half, types)):
        return {}
    graph = onnx.shape_inference.infer_shapes(model).graph
    layers = {node.output[0] for node in graph.node if node.op_type in _LAYERS}
    return {
        value.name: name
        for value in [*graph.value_info, *graph.output]
        for name, half in _HALVES.items()
        if value.name in layers and value.type.tensor_type.elem_type == half
    }


def _widen(tensor: TensorProto) -> None:
    if _is_half(tensor.data_type):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))


def _integers(node: NodeProto) -> dict[str, int]:
    return {attribute.name: attribute.i for attribute in node.attribute}


def _channel_axis(node: NodeProto, rank: int) -> int | None:
    """The axis of the weights that has a scale for each position."""
    integers = _integers(node)
    if node.op_type == "Conv" or integers.get("transB"):
        return 0
    if node.op_type == "ConvTranspose":
        return 1 if integers.get("group", 1) == 1 else None
    return rank - 1 if rank > 1 else None


class _Writer:
    """Writes a graph's nodes anew, with others around them."""

    def __init__(self, graph: GraphProto) -> None:
        self.original = list(graph.node)
        self._graph = graph
        self._nodes: list[NodeProto] = []
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self._names = {*self._weights, *(name for node in graph.node for name in [*node.input, *node.output])}
        self._made: dict[tuple[object, ...], str] = {}
        self._renamed: dict[str, str] = {}
        self._varying = {port.name for port in graph.input}
        self._faults: list[str] = []

    def widen_borders(self) -> None:
        del self._graph.value_info[:]
        for tensor in self._graph.initializer:
            _widen(tensor)
        for port in self._graph.input:
            if _is_half(port.type.tensor_type.elem_type):
                self._renamed[port.name] = self._cast(port.name, TensorProto.FLOAT)
        for port in self._graph.output:
            if _is_half(port.type.tensor_type.elem_type):
                self._renamed[port.name] = self._new_name(port.name)

    def check_indices(self, node: NodeProto) -> None:
        """TensorRT reads zero where an index is out of range."""
        if node.op_type not in ("Shape", "Size") and not self._varying.isdisjoint(node.input):
            self._varying.update(filter(None, node.output))
        if node.op_type not in ("Gather", "GatherElements") or node.input[1] not in self._varying:
            return
        data, indices = self._renaming(node.input)
        axis = self._constant(np.array(_integers(node).get("axis", 0), np.int64))
        size = self._make("Gather", [self._make("Shape", [data]), axis])
        indices = self._cast(indices, TensorProto.INT64)
        too_low = self._make("Less", [indices, self._make("Neg", [size])])
        is_outside = self._make("Or", [too_low, self._make("Not", [self._make("Less", [indices, size])])])
        self._faults.append(self._make("ReduceMax", [self._cast(is_outside, TensorProto.INT32)], keepdims=0))

    def add_widened(self, node: NodeProto) -> None:
        for attribute in node.attribute:
            _widen(attribute.t)
        if node.op_type == "Cast" and _is_half(_integers(node)["to"]):
            self._add_and_widen(node, self._renaming(node.input))
        else:
            self._add(node, self._renaming(node.input), self._renaming(node.output))

    def add_in_type(self, node: NodeProto, element_type: int) -> None:
        self._add_and_widen(node, [name and self._cast(name, element_type) for name in self._renaming(node.input)])

    def add_quantized(self, node: NodeProto, largest_input: float) -> None:
        """TensorRT's codes are symmetric. A layer whose weights are not stored, or not finite, stays in float32."""
        inputs = self._renaming(node.input)
        weights = np.abs(numpy_helper.to_array(self._weights[inputs[1]])) if inputs[1] in self._weights else None
        if weights is not None and np.isfinite(weights).all():
            axis = _channel_axis(node, weights.ndim)
            largest = weights.max(tuple(other for other in range(weights.ndim) if other != axis))
            inputs[0] = self._through_codes(inputs[0], np.float32(largest_input), None)
            inputs[1] = self._through_codes(inputs[1], largest, axis)
        self._add(node, inputs, self._renaming(node.output))

    def finish(self) -> None:
        for port in self._graph.output:
            if wide := self._renamed.get(port.name):
                self._nodes.append(helper.make_node("Cast", [wide], [port.name], to=port.type.tensor_type.elem_type))
        if self._faults:
            fault = reduce(lambda a, b: self._make("Add", [a, b]), self._faults)
            self._graph.output.append(helper.make_tensor_value_info(fault, TensorProto.INT32, []))
        del self._graph.node[:]
        self._graph.node.extend(self._nodes)

    def _renaming(self, names: Any) -> list[str]:
        return [self._renamed.get(name, name) for name in names]

    def _new_name(self, stem: str) -> str:
        name = f"{stem}/{len(self._names)}"
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _add(self, node: NodeProto, inputs: list[str], outputs: list[str]) -> None:
        self._nodes.append(helper.make_node(node.op_type, inputs, outputs, node.name))
        self._nodes[-1].attribute.extend(node.attribute)

    def _add_and_widen(self, node: NodeProto, inputs: list[str]) -> None:
        narrow = self._new_name(node.output[0])
        self._add(node, inputs, [narrow])
        self._nodes.append(helper.make_node("Cast", [narrow], self._renaming(node.output), to=TensorProto.FLOAT))

    def _make(self, op: str, inputs: list[str], **attributes: Any) -> str:
        """Equal nodes are made once."""
        key = (op, *inputs, *attributes.items())
        if key not in self._made:
            self._made[key] = self._new_name(inputs[0])
            self._nodes.append(helper.make_node(op, inputs, [self._made[key]], **attributes))
        return self._made[key]

    def _constant(self, array: Any) -> str:
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._made:
            self._made[key] = self._new_name("constant")
            self._graph.initializer.append(numpy_helper.from_array(array, self._made[key]))
        return self._made[key]

    def _cast(self, name: str, element_type: int) -> str:
        return self._make("Cast", [name], to=element_type)

    def _through_codes(self, name: str, largest: Any, axis: int | None) -> str:
        scale = np.asarray(np.maximum(largest / _LARGEST_CODE, np.finfo(np.float32).tiny), np.float32)
        parameters = [self._constant(scale), self._constant(np.zeros_like(scale, np.int8))]
        codes = self._make("QuantizeLinear", [name, *parameters], axis=axis)
        return self._make("DequantizeLinear", [codes, *parameters], axis=axis)
