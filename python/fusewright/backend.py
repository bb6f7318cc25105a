"""Fusewright as a back end of `onnx.backend`, the interface that ONNX's own tests run against.

>>> outputs = fusewright.backend.prepare(onnx.load("model.onnx")).run([array])
"""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from . import _core


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, model: _core.Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name, or in order, or one array. The outputs can be indexed by position or name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [port.name for port in self.model.inputs]
            if len(values) != len(names):
                raise _core.Error(f"expected {len(names)} inputs {names}, given {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        return self._outputs(*self.model.run(inputs))


class Backend(base.Backend):
    """Keyword arguments go to `fusewright.compile`, such as `engines=["reference"]`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].upper() == "CPU"

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | bytes | str | PathLike[str], device: str = "CPU", **kwargs: Any
    ) -> BackendRep:
        if not cls.supports_device(device):
            raise _core.Error(f"device '{device}' is not supported; use 'CPU'")
        # ONNX's test runner hands on the tolerances that it compares with.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return BackendRep(_core.compile(source, **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node on tensors, by name or in order, in the opset `opset_version` or else the newest."""
        given = inputs.items() if isinstance(inputs, Mapping) else zip(filter(None, node.input), inputs, strict=True)
        feed = {name: np.asarray(value) for name, value in given}
        ports = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feed.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", ports, outputs), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)


# The module itself serves as a back end too.
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
