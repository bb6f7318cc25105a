"""Seeded random contractions of quantised or lowered operands, behind random views, against the reference."""

import contextlib
import math

import numpy as np
import onnx
import pytest

import fusewright
from native_cases import compile_for
from onnx_cases import build, integers, load

BITS = {"uint8": 8, "int8": 8, "uint4": 4, "int4": 4}
# As shares of the largest sum that operands of size one typically give.
BOUNDS = {"fp32": 1e-5, "int16": 3e-3, "fp16": 3e-3, "bf16": 3e-2, "int8": 0.1}


class RandomGraph:
    """Each operand is made backwards from the shape that its contraction needs. Its values are of about size one."""

    def __init__(self, seed, quantises):
        self.rng = np.random.default_rng(seed)
        self.quantises = quantises
        self.inputs, self.nodes, self.constants, self.feed = [], [], {}, {}
        self.depth = 1

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def leaf(self, array, is_constant=True):
        name = f"v{len(self.constants) + len(self.feed)}"
        (self.constants if is_constant else self.feed)[name] = array
        if not is_constant:
            sizes = [f"{name}_{axis}" if self.chance(0.4) else str(size) for axis, size in enumerate(array.shape)]
            kind = "float" if array.dtype == np.float32 else array.dtype.name
            self.inputs.append(f"{kind}[{', '.join(sizes)}] {name}" if sizes else f"{kind} {name}")
        return name

    def node(self, op, *operands):
        self.nodes.append(f"t{len(self.nodes)} = {op}({', '.join(operands)})")
        return f"t{len(self.nodes) - 1}"

    def codes(self, kind, shape):
        least = 0 if kind.startswith("u") else -(2 ** (BITS[kind] - 1))
        dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind.upper()))
        return self.rng.integers(least, least + 2 ** BITS[kind], shape).astype(dtype)

    def dequantized(self, shape, is_constant, free_axis):
        kind = self.pick("uint8", "int8", *(BITS if is_constant else []))
        form = self.pick("whole", "axis", "axis", "blocks") if is_constant else self.pick(*["whole"] * 3, "axis")
        axis = free_axis if form == "axis" and self.chance(0.7) else int(self.rng.integers(len(shape)))
        sizes, attributes = [], ""
        if form == "axis":
            sizes, attributes = [shape[axis]], f"<axis = {axis}>"
        elif form == "blocks":
            axis = int(np.argmax(shape)) if self.chance(0.7) else axis
            block = self.pick(1, 3, 16, 16, 32, 64)
            sizes = [*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]]
            attributes = f"<axis = {axis}, block_size = {block}>"
        scales = np.asarray(self.rng.uniform(1, 2, sizes) / 2 ** BITS[kind], np.float32)
        operands = [self.leaf(self.codes(kind, shape), is_constant), self.leaf(scales, self.chance(0.85))]
        if self.chance(0.7):
            operands.append(self.leaf(np.asarray(self.codes(kind, sizes)), BITS[kind] < 8 or self.chance(0.85)))
        return self.node("DequantizeLinear" + attributes, *operands)

    def operand(self, shape, is_constant, free_axis):
        """`free_axis` is the one whose lines would have scales of their own in a real model."""
        view = self.pick("transpose", "transpose", "slice", "reshape", "expand", *[None] * 5)
        axis = int(self.rng.integers(len(shape)))
        source = list(shape)
        if view == "transpose":
            order = self.rng.permutation(len(shape)).tolist()
            source = [shape[order.index(index)] for index in range(len(shape))]
            return self.node(f"Transpose<perm = {order}>", self.operand(source, is_constant, order[free_axis]))
        if view == "slice":
            step, before = self.pick(1, 1, 2, -1), self.pick(0, 1, 4)
            source[axis] = before + shape[axis] * abs(step) + self.pick(0, 3)
            start = before if step > 0 else source[axis] - 1
            end = start + shape[axis] * step
            bounds = [self.leaf(integers(number)) for number in (start, end if end >= 0 else -(2**31), axis, step)]
            return self.node("Slice", self.operand(source, is_constant, free_axis), *bounds)
        if view == "reshape":
            size = math.prod(shape[axis : axis + 2])
            part = math.gcd(size, self.pick(1, 2, 3, 4))
            source[axis : axis + 2] = self.pick([size], [part, size // part])
            source = self.operand(source, is_constant, min(free_axis, len(source) - 1))
            return self.node("Reshape", source, self.leaf(integers(*shape)))
        if view == "expand":
            source[axis] = 1
            return self.node("Expand", self.operand(source, is_constant, free_axis), self.leaf(integers(*shape)))
        if self.quantises and self.chance(0.85):
            return self.dequantized(shape, is_constant, free_axis)
        return self.leaf(self.rng.uniform(-1, 1, shape).astype(np.float32), is_constant)

    def activations(self, shape, free_axis):
        x = self.operand(shape, self.chance(0.05), free_axis)
        return self.node("Relu", x) if not self.quantises and self.chance(0.3) else x

    def matmul(self):
        rows, columns = self.pick(1, 2, 7, 19), self.pick(1, 2, 17, 32, 70)
        self.depth = self.pick(1, 3, 16, 32, 33, 64, 96, 130, 320)
        batch = self.pick([], [], [2], [2, 3])
        batches = [[size if self.chance(share) else 1 for size in batch] for share in (0.8, 0.4)]
        a = self.activations([*batches[0], rows, self.depth], len(batch))
        b = self.operand([*batches[1], self.depth, columns], self.chance(0.7), len(batch) + 1)
        return self.node("MatMul", a, b)

    def conv(self):
        rank, groups = self.pick(1, 2, 2, 2, 3), self.pick(1, 1, 1, 2, 3)
        channels, filters = self.pick(1, 2, 3, 4, 6, 16, 17), self.pick(1, 2, 5, 16, 18)
        kernel, strides, dilations = (self.rng.choice(sizes, rank) for sizes in ([1, 2, 3, 3], [1, 1, 2], [1, 1, 1, 2]))
        image = (kernel - 1) * dilations + self.rng.choice([1, 1, 2, 5], rank)
        is_transposed = self.chance(0.2)
        pads = self.rng.integers(0, 2, 2 * rank) * (self.chance(0.5) and (not is_transposed or min(kernel) == 3))
        self.depth = channels * math.prod(kernel)
        x = self.activations([self.pick(1, 2), groups * channels, *image.tolist()], 1)
        leading = [groups * channels, filters] if is_transposed else [groups * filters, channels]
        w = self.operand([*leading, *kernel.tolist()], self.chance(0.8), int(is_transposed))
        lists = {"strides": strides, "dilations": dilations, "pads": pads}
        attributes = ", ".join(f"{name} = {values.tolist()}" for name, values in lists.items())
        return self.node(f"{'ConvTranspose' if is_transposed else 'Conv'}<group = {groups}, {attributes}>", x, w)

    def text(self, result):
        return f"({', '.join(self.inputs)}) => ({result}) {{ {' '.join(self.nodes)} }}"


def check(graph, result, precision="fp32", calibrates=False):
    text = graph.text(result)
    model = build(text, opset=21, **graph.constants)
    runnable = fusewright.runnable_instruction_sets()
    instruction_set = graph.pick(*runnable, runnable[0])
    compiled = compile_for(instruction_set, model, precision=precision)
    if calibrates:
        # A graph without weights has nothing to calibrate.
        with contextlib.suppress(fusewright.Error), fusewright.ptq_calibration_mode(method="min-max"):
            compiled.run(graph.feed)
    (expected,) = load(model).run(graph.feed)
    bound = BOUNDS[precision] * max(math.sqrt(graph.depth), np.abs(expected).max())
    np.testing.assert_allclose(
        compiled.run(graph.feed)[0], expected, rtol=0, atol=bound, err_msg=f"{instruction_set} {precision} {text}"
    )


@pytest.mark.parametrize("layer", ["matmul", "conv"])
@pytest.mark.parametrize("seed", range(150))
def test_quantised_operands(layer, seed):
    graph = RandomGraph(seed, quantises=True)
    check(graph, getattr(graph, layer)())


@pytest.mark.parametrize("layer", ["matmul", "conv"])
@pytest.mark.parametrize("seed", range(50))
def test_lowered_operands(layer, seed):
    graph = RandomGraph(seed, quantises=seed % 4 == 0)
    precision = graph.pick("int16", "int16", "fp16", "bf16", "int8", "int8", "int8")
    check(graph, getattr(graph, layer)(), precision, calibrates=precision == "int8" and graph.chance(0.7))
