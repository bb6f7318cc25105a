"""The peers' own quantisers, each with the settings that its documentation gives for x86."""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from . import Case
from .layout import Feed

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Neither is needed, and both send telemetry as they are imported.
sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))  # type: ignore[arg-type]


class _Reader:
    def __init__(self, samples: Sequence[Feed]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Feed | None:
        return next(self._samples, None)


def _is_transformer(case: Case) -> bool:
    import onnx

    return any(node.op_type == "Softmax" for node in onnx.load(case.model_path).graph.node)


def _static(case: Case, file: Path, form: str) -> None:
    from onnxruntime import quantization

    quantization.quant_pre_process(case.model_path, file, skip_symbolic_shape=True)
    quantization.quantize_static(
        file,
        file,
        _Reader(case.samples()),
        quant_format=quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "Gemm", "MatMul"] if _is_transformer(case) else None,
    )


def _dynamic(case: Case, file: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(case.model_path, file, ["Gemm", "MatMul"], per_channel=True)


def _four_bits(case: Case, file: Path, accuracy_level: int) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(case.model_path)
    quantiser = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=accuracy_level)
    quantiser.process()
    onnx.save(quantiser.model.model, file)


def _nncf(case: Case, file: Path) -> None:
    """Writes OpenVINO's own format for a name that ends in .xml, and otherwise ONNX."""
    import nncf
    import onnx
    import openvino

    native = file.suffix == ".xml"
    samples = case.samples()
    quantised = nncf.quantize(
        openvino.Core().read_model(case.model_path) if native else onnx.load(case.model_path),
        nncf.Dataset(samples),
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if _is_transformer(case) else None,
    )
    if native:
        openvino.save_model(quantised, file, compress_to_fp16=False)
    else:
        onnx.save(quantised, file)


_QUANTISERS: dict[str, Callable[[Case, Path], None]] = {
    "qdq.onnx": partial(_static, form="QDQ"),
    "qlinear.onnx": partial(_static, form="QOperator"),
    "dynamic.onnx": _dynamic,
    "4-bit.onnx": partial(_four_bits, accuracy_level=0),
    "4-bit-int8.onnx": partial(_four_bits, accuracy_level=4),
    "nncf.onnx": _nncf,
    "nncf-ir.xml": _nncf,
}


QUANTISED_FORMS = {
    "resnet18": ("qlinear.onnx",),
    "resnet50": ("qdq.onnx", "nncf.onnx"),
    "mobilenetv2": ("qdq.onnx",),
    "minilm-s128": ("dynamic.onnx",),
    "bert-base-s128": ("dynamic.onnx", "qdq.onnx"),
    "distilgpt2-prompt": ("4-bit.onnx", "4-bit-int8.onnx"),
    "distilgpt2-decode": ("4-bit.onnx", "4-bit-int8.onnx"),
    "smollm2-script": ("4-bit.onnx", "4-bit-int8.onnx"),
}
"""The files that stand for models which users have quantised already."""


def quantised(case: Case, name: str) -> Path:
    """The case's model as one of the quantisers above writes it, made on first use and kept beside the model."""
    folder = case.model_path.parent / f"{case.name}-{Path(name).stem}"
    if not folder.exists():
        print(f"quantising {folder.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
            staged = Path(scratch) / "whole"
            staged.mkdir()
            _QUANTISERS[name](case, staged / name)
            staged.rename(folder)
    return folder / name


def int8_peers(case: Case) -> dict[str, Path]:
    """Each peer's int8 form of the case. ONNX Runtime advises dynamic quantisation for transformers."""
    return {
        "onnxruntime": quantised(case, "dynamic.onnx" if _is_transformer(case) else "qdq.onnx"),
        "openvino": quantised(case, "nncf-ir.xml"),
    }
