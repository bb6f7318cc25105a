"""Runs the commands of msaccucmp in a folder, and writes what they read."""

import csv
import json
import struct

import numpy as np

from bench.ascend_dumps import TIME, dump_name, write_dump
from small_models import run_program


class Workspace:
    def __init__(self, path):
        self.path = path
        self.out = path / "out"

    def run(self, *arguments, status=0):
        for earlier in self.out.glob("*result_*.csv"):
            earlier.unlink()
        done = run_program(*arguments, "-out", self.out, cwd=self.path, errors="replace")
        assert done.returncode == status, done.stderr
        return done

    def compare(self, *arguments, status=0):
        """The rows of the result, if there is one. DataType is the golden side's."""
        self.done = self.run("compare", "-m", "my", "-g", "golden", *arguments, status=status)
        return [row for path in sorted(self.out.glob("*result_*.csv")) for row in read_rows(path)]

    def dump(self, side, op, *outputs, time=1, op_type="Op", **options):
        return write_dump(self.path / side / dump_name(op, time, op_type), outputs, **options)

    def save(self, name, array):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(self.path / name, array)

    def golden(self, op, array, index=0):
        self.save(f"golden/{op}.{index}.{TIME}.npy", array)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def rules(self, *ops, name="net.json", graph="net"):
        self.write(name, json.dumps({"graph": [{"name": graph, "op": [{"id": i} | op for i, op in enumerate(ops)]}]}))
        return name

    def outputs(self):
        return {path.name: path for path in self.out.iterdir()}


def read_rows(path):
    with path.open(newline="", errors="replace") as file:
        return list(csv.DictReader(file))


def column(rows, title):
    return [row[title] for row in rows]


def op(name, *inputs, kind="Op", layout=None, origin=None, originals=None, dtype="DT_FLOAT16", l1=None, multi=False):
    def attributes(values):
        return [{"key": key, "value": value} for key, value in values.items() if value]

    output = {"origin_format": layout and {"s": layout}, "_datadump_origin_name": origin and {"s": origin}}
    own = {
        "_datadump_original_op_names": originals and {"list": {"s": originals}},
        "_L1_fusion_sub_graph_no": l1 and {"s": l1},
        "_datadump_is_multiop": multi and {"b": True},
    }
    described = [{"dtype": dtype, "attr": attributes(output)}]
    return {
        "name": name,
        "type": kind,
        "input": [f"{each}:0" for each in inputs],
        "attr": attributes(own),
        "output_desc": described,
    }


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def padded(array, axis, block=16):
    """With an axis split into blocks, and junk in the padding."""
    widths = [(0, -size % block if each == axis else 0) for each, size in enumerate(array.shape)]
    return np.pad(array, widths, constant_values=99).reshape(*array.shape[:axis], -1, block, *array.shape[axis + 1 :])


def nc1hwc0(nchw, block=16):
    return padded(nchw, 1, block).transpose(0, 1, 3, 4, 2)


def fractal_nz(matrices):
    blocks = padded(padded(matrices, matrices.ndim - 1), matrices.ndim - 2)
    return np.moveaxis(blocks, -2, -4)


def save_safetensors(path, arrays):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        kind = {"float32": "F32", "bfloat16": "BF16"}[array.dtype.name]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def nano_dump(x, y):
    """Of one input and one output, both float32."""
    header = b"ZZZZ\1\0\0\0"
    for tag, extra, array in ((4, 0, x), (5, 3, y)):
        items = struct.pack(f"<II{array.ndim}QII1s", 0, 8 * array.ndim, *array.shape, 2, 1, b"x")
        record = struct.pack(f"<{3 + extra}i3QI", 0, 2, 0, *[0] * extra, 0, 0, array.nbytes, len(items)) + items
        header += struct.pack("<3I", tag, 4 + len(record), 1) + record
    return struct.pack("<Q", len(header)) + header + x.tobytes() + y.tobytes()
