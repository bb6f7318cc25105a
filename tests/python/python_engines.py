"""An engine for tests, which runs whatever it is told to take on ONNX's own evaluator."""

import itertools

import onnx
import onnx.reference

import fusewright

_numbers = itertools.count()


class Recorder:
    """Registers an engine under `name`, and keeps the settings, nodes and clusters that it is given."""

    def __init__(self, takes=lambda node: True, *, experimental=False, change=lambda result: result, **members):
        self.name = f"test{next(_numbers)}"
        self.settings, self.nodes, self.clusters = None, [], []
        recorder = self

        class Evaluator(fusewright.Engine):
            def __init__(self, settings):
                recorder.settings = settings

            def refusal(self, node):
                recorder.nodes.append(node)
                return None if takes(node) else "it is not its kind"

            def compile(self, cluster):
                recorder.check(cluster)
                recorder.clusters.append(cluster)
                onnx.checker.check_model(cluster.onnx)
                evaluator = onnx.reference.ReferenceEvaluator(cluster.onnx)
                names = [value.name for value in cluster.inputs]

                def run(inputs, outputs):
                    results = evaluator.run(None, dict(zip(names, inputs, strict=True)))
                    for output, result in zip(outputs, results, strict=True):
                        assert output.shape == result.shape
                        output[...] = change(result)

                return run

        fusewright.register_engine(self.name, type("Evaluator", (Evaluator,), members), experimental=experimental)

    def check(self, cluster):
        """May be replaced by what raises."""

    def ops(self):
        return [ops_of(cluster) for cluster in self.clusters]


def ops_of(cluster):
    return [node.op_type for node in onnx.load_from_string(cluster.onnx).graph.node]


def only(*ops):
    return lambda node: node.op in ops
