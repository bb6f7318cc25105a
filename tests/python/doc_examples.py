"""The examples in README.md and docs/, and the files and names that they take for granted."""

import json
import re
import shutil
import textwrap
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx

import fusewright
from small_models import BUILD, dense_layer, random_floats, save
from test_kernel_json import UPDATE

ROOT = BUILD.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CASES = Path(__file__).with_name("msaccucmp_cases")

NEVER_RUN = {
    r"\./dev |dist/gpu|tests/fuzz/run": "is a job of its own",
    r"pip install|cmake --install": "installs software",
    r"python -m bench|ray_batch|SentenceTransformer": "needs downloads",
    r"^(?!LD_LIBRARY_PATH=build/emulator).*(cuda(?!:sm_)|torch_tensor)": "needs a GPU",
}
PACKAGES = {
    r"\boneflow\b": "oneflow",
    r"\btorch\b|--aten": "torch",
    r"\bxla\b": "xla_plugins",
    r"\btensorrt\b": "tensorrt_rtx",
}

# What an example may use without defining it, by name.
NAMES = {
    "fusewright": "import fusewright",
    "onnx": "import onnx",
    "multiprocessing": "import multiprocessing",
    "np": "import numpy as np",
    "array|a|b|x|feeds?|reader": (
        "import numpy as np; feeds = [dict(np.load(f'samples/{n}.npz')) for n in range(4)]; feed = feeds[0]\n"
        "array = x = a = feed['x']; b = feeds[1]['x']"
    ),
    "metrics": "import numpy as np; mine, golden = np.load('mine.npy'), np.load('golden.npy')",
    "weights": "import numpy as np; weights, gradient = np.ones((2, 5), np.float32)",
    r"model\.check|describe_kernels": "import fusewright; model = fusewright.compile('model.onnx')",
    "quantize_static": (
        "from onnxruntime.quantization import quantize_static; from types import SimpleNamespace\n"
        "reader = SimpleNamespace(get_next=lambda: feeds.pop() if feeds else None)"
    ),
    "torch|XRTModule": (
        "import torch, fusewright.torch; model, module = (torch.nn.Linear(16, 16) for _ in range(2))\n"
        "x, y, z = torch.randn(3, 8, 16); loss_of = torch.nn.MSELoss(); optimizer = torch.optim.SGD(model.parameters())"
    ),
}
ONEFLOW_NAMES = """
import oneflow
module = oneflow.nn.Linear(16, 16); x = target = oneflow.randn(8, 16)
class Step(oneflow.nn.Graph):
    def __init__(self):
        super().__init__(); self.module = module; self.add_optimizer(oneflow.optim.SGD(module.parameters(), lr=0.1))
    def build(self, x, target):
        loss = (self.module(x) - target).square().mean(); loss.backward(); return loss
graph = Step()
"""


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def obstacle(self):
        """Why it cannot run here, if it cannot."""
        code = re.sub(r"  # .*", "", self.code) + (" torch" if self.page == "pytorch.md" else "")
        reasons = [reason for pattern, reason in NEVER_RUN.items() if re.search(pattern, code, re.MULTILINE)]
        missing = [name for pattern, name in PACKAGES.items() if re.search(pattern, code) and not find_spec(name)]
        return next(iter(reasons + [f"needs {name}" for name in missing]), None)

    def script(self):
        """A Python example as a program."""
        given = [code for name, code in NAMES.items() if re.search(rf"\b({name})\b(?![\"'])", self.code)]
        return "\n".join([*([ONEFLOW_NAMES] if self.page == "oneflow.md" else given), self.code.replace(", ...]", "]")])


def examples(language):
    """Lines of shell that cannot run are examples of their own, so that the rest of their block does."""
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(rf"(?ms)^( *)```{language}\n(.*?)^\1```", text):
            first = text.count("\n", 0, block.start()) + 2
            code = textwrap.dedent(block[2])
            if language == "sh":
                lines = [Example(page.name, first + n, language, line) for n, line in enumerate(code.splitlines())]
                yield from (line for line in lines if line.obstacle())
                code = "\n".join(line.code for line in lines if not line.obstacle())
            if code.strip():
                yield Example(page.name, first, language, code)


def feeds():
    return [{"x": random_floats(8, 16, seed=seed)} for seed in range(4)]


def with_named_nodes(model):
    parsed = onnx.load_from_string(model)
    for node, name in zip(parsed.graph.node, ["fc1", "relu1"], strict=True):
        node.name = name
    return parsed.SerializeToString()


def furnish(folder, page):
    """Every file that an example of the page reads and does not write first."""
    for name in ("build", "examples", "include"):
        (folder / name).symlink_to(ROOT / name)
    for name in ("sample", "samples", "unseen"):
        (folder / name).mkdir()
    for name in ("model.onnx", "float.onnx", "int8.onnx"):
        path = save(with_named_nodes(dense_layer()), folder, name)
    for number, feed in enumerate(feeds()):
        np.savez(folder / f"samples/{number}.npz", **feed)
    for name in ("x.npy", "sample/x.npy", "unseen/x.npy", "mine.npy", "golden.npy"):
        np.save(folder / name, feed["x"])
    if page == "msaccucmp.md":
        shutil.copytree(CASES / "09-single-op", folder, dirs_exist_ok=True)
        (folder / "my").rename(folder / "dump")
        shutil.copytree(CASES / "18-overflow/dumps", folder / "overflows")
    elif page == "compare.md":
        for side in ("mine", "golden"):
            fusewright.compile(path).dump(feed, folder / side)
    elif page == "check.md":
        fusewright.compile(path, precision="int8-weights").plan.save(folder / "plan.json")
        shutil.copytree(folder / "sample", folder / "bug/inputs")
        shutil.copy(path, folder / "bug/model.onnx")
        (folder / "bug/fusewright-verdict.txt").touch()
    elif page == "kernel-json.md":
        (folder / "Fused_update.info").write_text(json.dumps(UPDATE))
    elif page == "audits.md":
        for name in ("old.json", "new.json"):
            shutil.copy(ROOT / "tests/ops.json", folder / name)
        (folder / "paddle.py").write_text("def relu(block):\n    block.append_op()\n")
