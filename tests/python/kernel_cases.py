"""Building kernel JSON for tests, finding the published samples, and checking a kernel against NumPy."""

import json
import os
from pathlib import Path

import numpy as np

import fusewright
from kernel_numpy import evaluate, inputs_of, operators_of

# The test data of MindSpore AKG, which is not part of this repository.
SAMPLE_FOLDER = os.environ.get("FUSEWRIGHT_KERNEL_SAMPLES")
SAMPLES = sorted(Path(SAMPLE_FOLDER).glob("*.info")) if SAMPLE_FOLDER else []


def tensor(name, like, **more):
    return {"tensor_name": name, "data_type": like.dtype.name, "shape": list(like.shape), **more}


def constant(value, dtype="float32"):
    return {"tensor_name": "constant", "data_type": dtype, "shape": [np.size(value)], "value": value}


def operator(name, operands, result, **attributes):
    entries = [{"name": key, "value": value} for key, value in attributes.items()]
    return {"name": name, "input_desc": [[x] for x in operands], "output_desc": [result], "attr": entries or None}


def composite(inputs, operators, outputs, **more):
    return {
        "composite": True,
        "input_desc": [[x] for x in inputs],
        "op_desc": operators,
        "output_desc": outputs,
        **more,
    }


def single(name, operands, result, fractal=(), **attributes):
    """A kernel of one operator on arrays and inline constants, and its feed. `fractal` lists tensors in FRACTAL_NZ."""
    feed = {f"x{index}": x for index, x in enumerate(operands) if not isinstance(x, dict)}

    def declare(key, like):
        return tensor(key, like, format="FRACTAL_NZ" if key in fractal else "DefaultFormat")

    uses = [x if isinstance(x, dict) else declare(f"x{index}", x) for index, x in enumerate(operands)]
    inputs, output = [use for use in uses if "value" not in use], declare("y", result)
    return composite(inputs, [operator(name, uses, output, **attributes)], [output]), feed


def load(kernel, **options):
    return fusewright.compile(json.dumps(kernel).encode(), **options)


def assert_agrees(kernel, feed, outputs, new_feed):
    """`outputs` are those of a run on a copy of `feed`, which has become `new_feed`."""
    expected, assigned = evaluate(kernel, feed)
    is_half = any(use["data_type"] == "float16" for op in operators_of(kernel) for use in inputs_of(op))
    pairs = [(found, wanted) for found, wanted in zip(outputs, expected, strict=True) if wanted is not None]
    for found, wanted in pairs + [(new_feed[name], wanted) for name, wanted in assigned.items()]:
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(found, wanted, strict=True)
        else:
            tolerance = 2e-3 if is_half or wanted.dtype == np.float16 else 1e-5
            scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance * scale, strict=True)
    for name in feed.keys() - assigned.keys():
        np.testing.assert_array_equal(new_feed[name], feed[name])


def check(kernel, feed, **options):
    copy = {name: array.copy() for name, array in feed.items()}
    assert_agrees(kernel, feed, load(kernel, **options).run(copy), copy)
