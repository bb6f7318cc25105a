"""An op in Python, for a model with one float32 input of rank two: python examples/python_op.py MODEL.onnx 3 1 2"""

import sys

import numpy as np

import fusewright


def sort(x, descending=0):
    return -np.sort(-x) if descending else np.sort(x)


fusewright.register_op("com.example", "Sort", sort)
model = fusewright.compile(sys.argv[1])
print(*model.run({model.inputs[0].name: np.array([sys.argv[2:]], np.float32)})[0].flat)
