"""The nodes that TensorRT is given."""

from ..._core import Node, Value

_FLOATS = frozenset({"float32", "float16", "bfloat16"})
_TYPES = _FLOATS | {"bool", "int32", "int64"}
_MOST_AXES = 8

# fmt: off
_ON_ANY_TYPE = frozenset({
    "Abs", "Add", "And", "Cast", "Concat", "ConstantOfShape", "CumSum", "DepthToSpace", "Equal", "Expand", "Flatten",
    "Gather", "GatherElements", "GatherND", "Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Max",
    "Min", "Mul", "Neg", "Not", "Or", "Pad", "Range", "Reshape", "ScatterND", "Shape", "Size", "Slice", "SpaceToDepth",
    "Split", "Squeeze", "Sub", "Tile", "Transpose", "Trilu", "Unsqueeze", "Where", "Xor",
})
_ON_FLOATS_AND_SIZES = frozenset({
    "Acos", "Acosh", "ArgMax", "ArgMin", "Asin", "Asinh", "Atan", "Atanh", "AveragePool", "BatchNormalization", "Ceil",
    "Clip", "Conv", "ConvTranspose", "Cos", "Cosh", "Div", "Einsum", "Elu", "Erf", "Exp", "Floor", "Gelu", "Gemm",
    "GlobalAveragePool", "GlobalMaxPool", "GridSample", "GroupNormalization", "HardSigmoid", "HardSwish",
    "InstanceNormalization", "IsInf", "IsNaN", "LayerNormalization", "LeakyRelu", "Log", "LogSoftmax", "MatMul",
    "MaxPool", "Mean", "Mod", "PRelu", "Pow", "Reciprocal", "ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean",
    "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare", "Relu", "Resize", "Round", "Selu", "Sigmoid", "Sign",
    "Sin", "Sinh", "Softmax", "Softplus", "Softsign", "Sqrt", "Sum", "Tan", "Tanh", "TopK",
})
# fmt: on
_UNCHECKED = frozenset({"GatherND", "ScatterND"})
_QUANTIZING = frozenset({"QuantizeLinear", "DequantizeLinear"})


def refusal(node: Node) -> str | None:
    if node.domain or node.op not in _ON_ANY_TYPE | _ON_FLOATS_AND_SIZES | _QUANTIZING:
        return f"{node.op} is not among its tested ops"
    for value in filter(None, [*node.inputs, *node.outputs]):
        if reason := _value_refusal(node, value):
            return reason
    first, second, third, *_ = [*node.inputs, None, None]
    if node.op in _UNCHECKED and second and second.is_data:
        return "it would not notice an index out of range"
    if node.op in _QUANTIZING and (third is None or third.elements is None or third.elements.any()):
        return "its codes must be int8 with a zero point of 0"
    if not first or not first.is_data:
        return None
    if node.op in _ON_FLOATS_AND_SIZES and first.dtype not in _FLOATS:
        return f"its {node.op} of integers may differ"
    if node.op == "Cast" and first.dtype in _FLOATS and any(y and y.dtype.startswith("int") for y in node.outputs):
        return "it may not saturate"
    return None


def _value_refusal(node: Node, value: Value) -> str | None:
    if value.dtype not in _TYPES and not (value.dtype == "int8" and node.op in _QUANTIZING):
        return f"it has no {value.dtype}"
    if len(value.shape) > _MOST_AXES:
        return f"it has at most {_MOST_AXES} axes"
    if value.is_data and 0 in value.shape:
        return f"'{value.name}' is empty"
    return None
