"""Evaluates kernel JSON with NumPy, operator by operator, and makes inputs for it."""

import functools
import math

import numpy as np

TILE = 16
PANEL_WIDTHS = {"neon": 12, "sse": 12, "avx": 24, "avx2": 24, "avx512": 48}

PLAIN = {
    **dict.fromkeys(["Add", "TensorAdd"], np.add),
    **dict.fromkeys(["RealDiv", "Div"], np.divide),
    **dict.fromkeys(["Cast", "Reshape", "ExpandDims", "BroadcastTo"], lambda x: x),
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Pow": np.power,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "FloorDiv": np.floor_divide,
    "FloorMod": np.mod,
    "Mod": np.fmod,
    "Atan2": np.arctan2,
    "AddN": lambda *terms: functools.reduce(np.add, terms),
    "Neg": np.negative,
    "Abs": np.abs,
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Reciprocal": np.reciprocal,
    "Tanh": np.tanh,
    "Sin": np.sin,
    "Cos": np.cos,
    "Asin": np.arcsin,
    "ACos": np.arccos,
    "Atan": np.arctan,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Expm1": np.expm1,
    "Erf": np.vectorize(math.erf),
    "Floor": np.floor,
    "Sign": np.sign,
    "Round": np.round,
    "ZerosLike": np.zeros_like,
    "FastGeLU": lambda x: x / (1 + np.exp(-1.702 * x)),
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "LogicalNot": np.logical_not,
    "IsNan": np.isnan,
    "IsInf": np.isinf,
    "IsFinite": np.isfinite,
    "Select": np.where,
    "SelectGT": lambda p, q, a, b: np.where(p > q, a, b),
    "SelectGE": lambda p, q, a, b: np.where(p >= q, a, b),
    "SelectLT": lambda p, q, a, b: np.where(p < q, a, b),
    "SelectLE": lambda p, q, a, b: np.where(p <= q, a, b),
    "Complex": lambda real, imaginary: real + 1j * imaginary,
    "CReal": np.real,
    "CImag": np.imag,
    "ElemAny": lambda x: np.any(x > 0),
}
REDUCTIONS = {"ReduceSum": np.sum, "ReduceMax": np.max, "ReduceMin": np.min, "ReduceProd": np.prod}


def inputs_of(described):
    return [tensor for parameter in described.get("input_desc") or [] for tensor in parameter]


def attributes_of(operator):
    return {entry["name"]: entry["value"] for entry in operator.get("attr") or []}


def operators_of(kernel):
    return kernel.get("op_desc", [kernel])


def is_fractal(tensor):
    return tensor.get("format") == "FRACTAL_NZ"


def beside_fractal(x):
    *batch, rows, columns = (1, *x.shape) if x.ndim == 1 else x.shape
    return x.reshape(*batch, -(-columns // TILE), -(-rows // TILE), min(rows, TILE), min(columns, TILE))


def unpacked(b, width):
    depth, columns = b.shape
    panels = np.split(b.ravel(), range(depth * width, b.size, depth * width))
    return np.hstack([panel.reshape(depth, -1) for panel in panels]).reshape(depth, columns)


def matmul(kernel, attributes, a, b, bias=0):
    if attributes.get("pack_b"):
        b = unpacked(b, PANEL_WIDTHS[kernel.get("target_info", {}).get("feature", "avx")])
    a, b = (x.swapaxes(-1, -2) if attributes.get(f"transpose_{side}") else x for x, side in ((a, "a"), (b, "b")))
    return a @ b + bias


def convolve(attributes, x, weights):
    top, bottom, left, right = attributes["pad_list"]
    (down, across), (row_gap, column_gap) = attributes["stride"][2:], attributes["dilation"][2:]
    span = (weights.shape[1] - 1) * row_gap + 1, (weights.shape[2] - 1) * column_gap + 1
    padded = np.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, span, (1, 2))
    return np.tensordot(windows[:, ::down, ::across, :, ::row_gap, ::column_gap], weights, ([4, 5, 3], [1, 2, 3]))


def compute(kernel, name, attributes, operands):
    x = operands[0]
    if name in PLAIN:
        return PLAIN[name](*operands)
    if name in REDUCTIONS:
        axes = np.ravel(operands[1] if len(operands) > 1 else attributes["axis"])
        return REDUCTIONS[name](x.astype(np.float64) if x.dtype.kind == "f" else x, tuple(axes) or None)
    if name in ("MatMul", "BatchMatMul"):
        return matmul(kernel, attributes, *operands)
    by_attributes = {
        "Conv2D": lambda: convolve(attributes, *operands),
        "Transpose": lambda: x.transpose(attributes["perm"]),
        "Concat": lambda: np.concatenate(operands, attributes["axis"]),
        "Gather": lambda: x.take(operands[1], attributes["axis"]),
        "UnPadAkg": lambda: x[tuple(map(slice, np.subtract(x.shape, attributes["tail"])))],
        "PadAkg": lambda: np.pad(
            x, np.transpose([attributes["head"], attributes["tail"]]), constant_values=attributes["pad_val"]
        ),
        "OneHot": lambda: np.moveaxis(
            np.where(x[..., None] == np.arange(attributes["depth"]), *operands[1:]), -1, attributes["axis"]
        ),
    }
    return by_attributes[name]()


def as_declared(value, tensor):
    value, shape = np.asarray(value).astype(tensor["data_type"]), tensor["shape"]
    return value.reshape(shape) if value.size == math.prod(shape) else np.broadcast_to(value, shape)


@np.errstate(all="ignore")
def evaluate(kernel, feed):
    """The outputs, with None for fake ones, and the new values of the assigned inputs by name."""
    values, assigned, fakes = dict(feed), {}, set()
    for operator in operators_of(kernel):
        name, attributes, uses = operator["name"], attributes_of(operator), inputs_of(operator)
        (result,) = operator["output_desc"]
        operands = [as_declared(use["value"] if "value" in use else values[use["tensor_name"]], use) for use in uses]
        if name in ("Assign", "InplaceAssign"):
            target = uses[0]["tensor_name"]
            values[target] = assigned[target] = as_declared(operands[1], uses[0]).reshape(feed[target].shape)
            value = operands[-1]
            if attributes.get("fake_output"):
                fakes.add(result["tensor_name"])
        else:
            rank = max((x.ndim for x, use in zip(operands, uses, strict=True) if is_fractal(use)), default=0)
            operands = [beside_fractal(x) if x.ndim < rank and x.size > 1 else x for x in operands]
            operands = [x.astype(np.float32) if x.dtype == np.float16 else x for x in operands]
            value = compute(kernel, name, attributes, operands)
        values[result["tensor_name"]] = as_declared(value, result)
    outputs = [
        None if output["tensor_name"] in fakes else as_declared(values[output["tensor_name"]], output)
        for output in kernel["output_desc"]
    ]
    return outputs, assigned


def random_feed(kernel, signed=True):
    """Indices are in range, and the destinations of atomic sums are zero."""
    random = np.random.default_rng(0)
    limits, atomic, cleared = {}, set(), set()
    for operator in operators_of(kernel):
        uses, attributes = inputs_of(operator), attributes_of(operator)
        if operator["name"] == "Gather":
            limits[uses[1]["tensor_name"]] = uses[0]["shape"][attributes["axis"]]
        if attributes.get("enable_atomic_add") or operator["name"] == "ElemAny":
            atomic.add(operator["output_desc"][0]["tensor_name"])
        if operator["name"] == "InplaceAssign" and uses[1]["tensor_name"] in atomic:
            cleared.add(uses[0]["tensor_name"])

    def make(name, dtype, shape):
        if name in cleared:
            return np.zeros(shape)
        if dtype.kind in "biu":
            return random.integers(0, 2 if dtype.kind == "b" else limits.get(name, 40), shape)
        numbers = random.random(shape, np.float32)
        numbers = 2 * numbers - 1 if signed else numbers + 0.1
        return numbers + 1j * random.random(shape) if dtype.kind == "c" else numbers

    described = (
        (tensor["tensor_name"], np.dtype(tensor["data_type"]), tensor["shape"]) for tensor in inputs_of(kernel)
    )
    return {name: np.array(make(name, dtype, shape), dtype) for name, dtype, shape in described}
