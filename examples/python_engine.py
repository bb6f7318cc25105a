"""An engine in Python, which takes the sines: python examples/python_engine.py MODEL.onnx"""

import sys

import onnx.reference

import fusewright


class Sines(fusewright.Engine):
    def refusal(self, node):
        return None if node.op == "Sin" and node.inputs[0].dtype == "float32" else "it has only float32 sines"

    def compile(self, cluster):
        evaluator = onnx.reference.ReferenceEvaluator(cluster.onnx)
        names = [value.name for value in cluster.inputs]

        def run(inputs, outputs):
            for output, result in zip(outputs, evaluator.run(None, dict(zip(names, inputs, strict=True))), strict=True):
                output[...] = result

        return run


fusewright.register_engine("sines", Sines)
print(fusewright.compile(sys.argv[1], engines=["sines", "native"]).explain())
