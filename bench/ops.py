"""Times single ops over odd shapes and types beside ONNX Runtime, the worst first."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from .beside_ort import HEADER, Case, race
from .markdown import table

Array = NDArray[Any]
_random = np.random.default_rng(0)
_OPSET = 21
_MOST_BEHIND = 1.5


@dataclass(frozen=True)
class _Fed:
    """An input of the model. Any other operand is a constant."""

    array: Array


def _x(*shape: int, dtype: Any = np.float32, low: float = -3, high: float = 3) -> _Fed:
    numbers = _random.uniform(low, high, shape)
    return _Fed(numbers > 0 if dtype is bool else np.asarray(numbers, dtype))


def _w(*shape: int, dtype: Any = np.float32) -> Array:
    return _x(*shape, dtype=dtype).array


def _indices(limit: int, *shape: int) -> _Fed:
    return _x(*shape, dtype=np.int64, low=0, high=limit)


def _floats(*numbers: float) -> Array:
    return np.array(numbers, np.float32)


def _op(op: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Case:
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    given = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    feed = {name: operand.array for name, operand in given.items() if isinstance(operand, _Fed)}
    constants = {name: np.asarray(operand) for name, operand in given.items() if name not in feed}
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=10)
    arrays = [(feed | constants)[name] for name in given]
    shown = [str(x.tolist()) if x.size <= 8 else "x".join(map(str, x.shape)) for x in arrays[:3]]
    settings = [f"{name}={value}" for name, value in attributes.items()]
    return " ".join([op, str(arrays[0].dtype), *shown, *settings]).replace(", ", ","), model.SerializeToString(), feed


def _element_wise() -> Iterator[Case]:
    plain = (
        "Relu Sigmoid Tanh Exp Erf Gelu Softplus Mish Elu HardSwish Sin Cos Tan Atan Sinh Round Sign Reciprocal IsNaN"
    )
    for op in plain.split():
        yield _op(op, _x(37, 2711))
    for op in ("Log", "Sqrt"):
        yield _op(op, _x(37, 2711, low=0.1))
    dtype: Any
    for dtype in (np.float16, np.float64):
        for op in ("Tanh", "Exp", "Sigmoid", "Sin", "Abs"):
            yield _op(op, _x(37, 2711, dtype=dtype))
    for dtype in (np.float32, np.float16, np.float64, np.int32, np.int64):
        for op in ("Add", "Max", "Less"):
            yield _op(op, _x(7, 131, 113, dtype=dtype), _x(131, 1, dtype=dtype))
        yield _op("Div", _x(317, 331, dtype=dtype, high=99), _x(317, 331, dtype=dtype, low=1, high=9))
    for a, b in [((33331, 3), (3,)), ((33331, 3), (33331, 1)), ((331, 1), (1, 317)), ((4001, 5, 5), (4001, 1, 5))]:
        yield _op("Mul", _x(*a), _x(*b))
    yield _op("Add", _x(3, 1009, 1013), _x(3, 1009, 1013))
    yield _op("Add", _x(317, 331, dtype=np.uint8, low=0), _x(317, 331, dtype=np.uint8, low=0))
    yield _op("Pow", _x(317, 331, low=0.1), _x(317, 331))
    yield _op("Pow", _x(317, 331), np.float32(3))
    yield _op("Mod", _x(317, 331, dtype=np.int64, high=1e6), np.int64(97))
    yield _op("Mod", _x(317, 331), np.float32(0.7), fmod=1)
    yield _op("And", _x(317, 331, dtype=bool), _x(317, 331, dtype=bool))
    yield _op("Where", _x(317, 331, dtype=bool), _x(317, 331), _x(331))
    yield _op("PRelu", _x(1, 19, 73, 71), _w(19, 1, 1))
    for source, target in [(np.uint8, "FLOAT"), (np.float32, "FLOAT16"), (np.float32, "INT64"), (np.int64, "BOOL")]:
        yield _op("Cast", _x(317, 331, dtype=source, low=0), to=getattr(TensorProto, target))
    yield _op("QuantizeLinear", _x(317, 331), np.float32(0.03), np.uint8(128))
    yield _op("DequantizeLinear", _x(317, 331, dtype=np.int8), np.float32(0.03))
    yield _op("DynamicQuantizeLinear", _x(317, 331), outputs=3)


def _reductions() -> Iterator[Case]:
    shapes = [((317, 331), [0]), ((317, 331), [1]), ((33331, 3), [1]), ((33331, 3), [0]), ((3, 33331), [0])]
    for shape, axes in [*shapes, ((7, 131, 113), [0, 2]), ((7, 131, 113), [1]), ((1009, 1013), [0, 1])]:
        for op in ("ReduceSum", "ReduceMax"):
            yield _op(op, _x(*shape), axes)
    for shape, (axis,) in shapes:
        for op in ("ArgMax", "Softmax"):
            yield _op(op, _x(*shape), axis=axis)
        yield _op("CumSum", _x(*shape), axis)
    for dtype in (np.float16, np.float64, np.int64):
        yield _op("ReduceSum", _x(317, 331, dtype=dtype), [1])
    for op in ("ReduceL2", "ReduceLogSumExp", "ReduceMean"):
        yield _op(op, _x(317, 331), [1])
    yield _op("LogSoftmax", _x(3, 50257))
    yield _op("Softmax", _x(1, 21, 67, 65), axis=1)
    yield _op("Softmax", _x(4999, 17))
    yield _op("Hardmax", _x(317, 331))
    for shape, count in [((1, 50257), 40), ((317, 331), 5), ((3, 9001), 3000), ((4999, 17), 17)]:
        yield _op("TopK", _x(*shape), [count], outputs=2)
    for rows, width in [(131, 771), (9001, 11)]:
        yield _op("LayerNormalization", _x(rows, width), _w(width), _w(width))
    yield _op("InstanceNormalization", _x(2, 19, 53, 51), _w(19), _w(19))
    yield _op("GroupNormalization", _x(2, 18, 53, 51), _w(18), _w(18), num_groups=3)
    yield _op("BatchNormalization", _x(5, 391, 7, 7), _w(391), _w(391), _w(391), np.abs(_w(391)))
    yield _op("LpNormalization", _x(317, 331))
    yield _op("LRN", _x(1, 37, 53, 51), size=5)


def _movement() -> Iterator[Case]:
    for dtype in (np.float32, np.uint8, np.float16, np.int64):
        yield _op("Transpose", _x(317, 331, dtype=dtype, low=0))
        yield _op("Transpose", _x(1, 181, 191, 3, dtype=dtype, low=0), perm=[0, 3, 1, 2])
        yield _op("Transpose", _x(1, 3, 181, 191, dtype=dtype, low=0), perm=[0, 2, 3, 1])
    yield _op("Transpose", _x(3, 67, 11, 47), perm=[0, 2, 1, 3])
    yield _op("Transpose", _x(4001, 5, 5), perm=[0, 2, 1])
    yield _op("Transpose", _x(7, 5, 11, 13, 19), perm=[4, 2, 0, 3, 1])
    yield _op("Concat", _x(33331, 1), _x(33331, 2), axis=1)
    yield _op("Concat", _x(3, 131, 113), _x(3, 71, 113), axis=1)
    yield _op("Split", _x(33331, 4), outputs=4, axis=1, num_outputs=4)
    yield _op("Slice", _x(3, 317, 331), [1, 0], [999, 999], [1, 2], [2, 2])
    yield _op("Slice", _x(317, 331), [-1], [-999], [1], [-1])
    yield _op("Tile", _x(131, 3), [7, 37])
    yield _op("Expand", _x(33331, 1), [1, 3])
    for mode in ("constant", "reflect", "edge"):
        yield _op("Pad", _x(1, 7, 131, 113), [0, 0, 3, 3, 0, 0, 3, 3], mode=mode)
    yield _op("DepthToSpace", _x(1, 27, 61, 67), blocksize=3, mode="CRD")
    yield _op("SpaceToDepth", _x(1, 3, 182, 190), blocksize=2)
    yield _op("Trilu", _x(317, 331))
    yield _op("OneHot", _indices(331, 317), 331, _floats(0, 1))
    yield _op("Gather", _w(9001, 131), _indices(9001, 701))
    yield _op("Gather", _x(317, 331), _indices(331, 211), axis=1)
    yield _op("Gather", _x(9001), _indices(9001, 99991))
    yield _op("GatherElements", _x(317, 331), _indices(331, 317, 211), axis=1)
    yield _op("GatherND", _x(131, 113, 7), _indices(113, 9001, 2))
    yield _op("ScatterElements", _x(317, 331), _indices(331, 317, 211), _x(317, 211), axis=1, reduction="add")
    yield _op("ScatterND", _x(1009, 131), _Fed(_random.permutation(1009)[:701, None]), _x(701, 131))
    yield _op("Compress", _x(9001, 11), _x(9001, dtype=bool), axis=0)
    yield _op("NonZero", _x(317, 331, dtype=bool))
    yield _op("ReverseSequence", _x(67, 11, 131), _Fed(np.arange(1, 12) * 6))


def _images() -> Iterator[Case]:
    for mode in ("nearest", "linear", "cubic"):
        yield _op("Resize", _x(1, 19, 37, 41), None, _floats(1, 1, 2, 2), mode=mode)
        yield _op("Resize", _x(1, 3, 317, 331), None, None, [1, 3, 223, 227], mode=mode)
    yield _op("Resize", _x(1, 3, 317, 331), None, None, [1, 3, 97, 101], mode="linear", antialias=1)
    yield _op(
        "Resize", _x(1, 317, 331, 3, dtype=np.uint8, low=0, high=255), None, None, [1, 223, 227, 3], mode="linear"
    )
    for op in ("MaxPool", "AveragePool"):
        yield _op(op, _x(1, 19, 73, 71), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        yield _op(op, _x(1, 64, 19, 21), kernel_shape=[9, 9], pads=[4] * 4)
        yield _op(op, _x(3, 19, 1777), kernel_shape=[4], strides=[4])
        yield _op(op, _x(1, 5, 27, 29, 31), kernel_shape=[2, 2, 2], strides=[2, 2, 2])
    yield _op("MaxPool", _x(1, 19, 73, 71), outputs=2, kernel_shape=[2, 2], strides=[2, 2])
    yield _op("GlobalAveragePool", _x(2, 1009, 7, 7))
    yield _op("GridSample", _x(1, 19, 73, 71), _x(1, 67, 61, 2, low=-1, high=1))
    corners = np.sort(_random.uniform(0, 40, (67, 2, 2)), axis=1).reshape(-1, 4).astype(np.float32)
    yield _op("RoiAlign", _x(1, 67, 41, 43), _Fed(corners), _indices(1, 67), output_height=7, output_width=7)
    yield _op("Col2Im", _x(1, 63, 41 * 43), [43, 45], [3, 3])
    yield _op("DeformConv", _x(1, 33, 29, 31), _w(37, 33, 3, 3), _x(1, 18, 29, 31), pads=[1] * 4)


def _products() -> Iterator[Case]:
    for rows, depth, columns in [
        (1, 771, 1009),
        (3, 1009, 771),
        (131, 257, 263),
        (9001, 7, 3),
        (1009, 771, 1),
        (5, 9001, 7),
    ]:
        yield _op("MatMul", _x(rows, depth), _w(depth, columns))
        yield _op("MatMul", _x(rows, depth), _x(depth, columns))
    for batch, side in [(9001, 3), (1009, 9), (37, 47)]:
        yield _op("MatMul", _x(batch, side, side), _x(batch, side, side))
    for dtype in (np.float16, np.float64, np.int32):
        yield _op("MatMul", _x(131, 257, dtype=dtype), _x(257, 263, dtype=dtype))
    yield _op("MatMulInteger", _x(131, 257, dtype=np.uint8, low=0, high=255), _w(257, 263, dtype=np.int8))
    yield _op("Gemm", _x(257, 131), _x(263, 257), _w(263), transA=1, transB=1)
    yield _op("Einsum", _x(7, 37, 5, 47), _x(7, 41, 5, 47), equation="bqhd,bkhd->bhqk")
    yield _op("Det", _x(1009, 3, 3))
    yield _op("Det", _x(5, 67, 67, low=-0.3, high=0.3))
    yield _op("DFT", _x(67, 512, 1), onesided=1)
    yield _op("STFT", _x(1, 16001, 1), 160, _w(400))


def _convolutions() -> Iterator[Case]:
    for image, filters, groups in [
        ((1, 1, 191, 193), (1, 1, 5, 5), 1),
        ((1, 3, 191, 193), (3, 1, 7, 7), 3),
        ((1, 3, 131, 127), (5, 3, 3, 3), 1),
        ((1, 33, 97, 101), (1, 33, 3, 3), 1),
        ((1, 33, 97, 101), (3, 33, 1, 1), 1),
        ((1, 37, 29, 31), (41, 37, 3, 3), 1),
        ((1, 64, 29, 31), (64, 4, 3, 3), 16),
        ((1, 64, 29, 31), (64, 2, 3, 3), 32),
        ((1, 67, 29, 31), (67, 1, 3, 3), 67),
        ((1, 32, 29, 31), (32, 1, 31, 31), 32),
        ((1, 67, 17, 19), (71, 67, 1, 7), 1),
        ((1, 1, 16001), (1, 1, 127), 1),
        ((1, 37, 1777), (41, 37, 7), 1),
        ((1, 131, 401), (131, 1, 31), 131),
        ((1, 7, 17, 19, 23), (11, 7, 3, 3, 3), 1),
        ((1, 24, 9, 19, 23), (24, 1, 3, 3, 3), 24),
    ]:
        yield _op("Conv", _x(*image), _w(*filters), group=groups, auto_pad="SAME_UPPER")
    yield _op("Conv", _x(1, 37, 29, 31), _w(41, 37, 3, 3), dilations=[3, 3])
    yield _op("Conv", _x(1, 37, 29, 31, dtype=np.float16), _w(41, 37, 3, 3, dtype=np.float16))
    yield _op("ConvTranspose", _x(1, 37, 29, 31), _w(37, 19, 4, 4), strides=[2, 2])
    yield _op("ConvTranspose", _x(1, 33, 53, 51), _w(33, 3, 3, 3), strides=[2, 2])
    yield _op("ConvTranspose", _x(1, 67, 211), _w(67, 33, 16), strides=[8])
    yield _op("ConvTranspose", _x(1, 19, 29, 31), _w(19, 1, 4, 4), strides=[2, 2], group=19)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.ops", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose names match")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.045, help="for each runtime and case; default: %(default)s")
    arguments = parser.parse_args()
    cases = (
        case
        for family in (_element_wise, _reductions, _movement, _images, _products, _convolutions)
        for case in family()
    )
    chosen = (case for case in cases if re.search(arguments.pattern, case[0]))
    races = sorted((race(case, arguments.threads, 3, arguments.seconds) for case in chosen), key=lambda one: one.ratio)
    print(table(HEADER, [one.row() for one in races]))
    behind = sum(one.ratio * _MOST_BEHIND < 1 for one in races)
    mean = geometric_mean(one.ratio for one in races)
    print(f"\nGeometric mean of {len(races)} ratios: {mean:.2f}. More than {_MOST_BEHIND} times behind: {behind}.")


if __name__ == "__main__":
    main()
