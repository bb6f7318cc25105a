"""Writes the files that the fuzzer starts from into a folder: models, kernels, arrays, a plan, dumps and rules."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import fusewright
from bench.ascend_dumps import Stored, write_dump
from comparing import floats, nano_dump, save_safetensors
from kernel_cases import single
from onnx_cases import build
from small_models import dense_layer
from test_kernel_json import UPDATE
from test_kernel_operators import CASES as KERNEL_CASES
from test_microsoft_ops import CASES as MICROSOFT_CASES
from test_onnx_node_tests import CASES as NODE_CASES
from test_onnx_node_tests import as_value, refused_names

LARGEST = 20_000

FUNCTIONS = """
<domain: "local", opset_import: ["": 17, "local": 1]>
Inner <slope: float = 0.5> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }
<domain: "local", opset_import: ["": 17, "local": 1]>
Outer <slope> (x) => (y) { t = local.Inner <slope: float = @slope> (x)  y = local.Inner(t) }
"""


def with_constants(original, feed):
    """The model with its inputs of integers and its scalars as initializers, so that they are mutated too."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    for port in list(model.graph.input):
        value = feed[port.name]
        if port.type.HasField("tensor_type") and (value.dtype.kind in "biu" or value.size <= 4):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), port.name))
            model.graph.input.remove(port)
    return model


def models():
    for case in NODE_CASES:
        if not refused_names(case) and ("_expanded" not in case.name or len(case.model.graph.node) < 8):
            names = [port.name for port in case.model.graph.input]
            feed = dict(zip(names, map(as_value, case.data_sets[0][0]), strict=True))
            yield case.name, with_constants(case.model, feed)
    for name, case in MICROSOFT_CASES.items():
        yield name, with_constants(*case)
    yield "functions", build("(float[N] x) => (y) { y = local.Outer <slope = 0.1> (x) }", functions=FUNCTIONS)


def write_compared_files(folder):
    cases = Path(__file__).parents[1] / "python/msaccucmp_cases"
    for number, path in enumerate(sorted(cases.glob("*/**/*.*"))):
        is_dump = path.suffix[1:].isdigit()
        if "expected" not in path.parts and path.stat().st_size < LARGEST and (is_dump or path.suffix == ".json"):
            kind = "rules" if not is_dump else "dump1" if "17-protobuf-v1" in path.parts else "dump"
            shutil.copy(path, folder / f"case-{number}.{kind}")
    write_dump(folder / "grouped.dump", [Stored(floats(4, 1, 16, 16), "FRACTAL_Z", (12, 3, 2, 2), 2)])
    (folder / "one.nano").write_bytes(nano_dump(floats(2, 3), floats(4)))
    save_safetensors(folder / "two.safetensors", {"x": floats(2, 3), "y": floats(4)})
    with tempfile.TemporaryDirectory() as dump:
        fusewright.compile(dense_layer(), cache=False).dump({"x": floats(2, 16)}, dump)
        shutil.copy(Path(dump, "kernels.json"), folder / "kernels.map")


def main(folder):
    folder.mkdir(parents=True)
    for name, model in models():
        if model.ByteSize() < LARGEST:
            onnx.save(model, folder / f"{name}.onnx")
    kernels = [single(name, operands, result, **attributes)[0] for name, operands, result, attributes in KERNEL_CASES]
    for number, kernel in enumerate([UPDATE, *kernels]):
        (folder / f"kernel-{number}.info").write_text(json.dumps(kernel))
    write_compared_files(folder)
    array = np.arange(24).reshape(2, 3, 4)
    np.save(folder / "plain.npy", array.astype("f4"))
    np.save(folder / "fortran.npy", np.asfortranarray(array.astype(">i2")))
    np.savez(folder / "stored.npz", x=array, y=array > 3)
    np.savez_compressed(folder / "compressed.npz", x=array, y=np.float16(1))
    shutil.copy(Path(__file__).parents[1] / "python/plans/version-1.json", folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
