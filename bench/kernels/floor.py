"""What a kernel's arithmetic takes, measured on a part of its data that stays in the caches."""

import json
import math
from pathlib import Path
from typing import Any

from kernel_numpy import inputs_of, operators_of

_PARTS = 16


def write_part(kernel: dict[str, Any], path: Path) -> bool:
    """Cuts each first axis to a sixteenth. False if an attribute has a shape, which would have to follow."""
    part = json.loads(json.dumps(kernel))
    operators = operators_of(part)
    if any("shape" in attribute["name"] for op in operators for attribute in op.get("attr") or []):
        return False
    tensors = [x for owner in (part, *operators) for x in inputs_of(owner) + owner["output_desc"]]
    rows = {x["shape"][0] for x in tensors if len(x["shape"]) > 1 and x["shape"][0] >= _PARTS}
    for x in tensors:
        if x["shape"] and x["shape"][0] in rows:
            x["shape"][0] = math.ceil(x["shape"][0] / _PARTS)
    path.write_text(json.dumps(part))
    return bool(rows)
