"""A script that calls a user's function as a trainer, and prints what it reports as results.

Its one argument is a JSON object, which `Program.command_line` writes. It imports nothing of ours.
"""

import importlib.util
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def report(result: Mapping[str, Any] | None = None, /, **numbers: Any) -> None:
    """Prints one result. NumPy's and PyTorch's scalars count as numbers."""
    line = json.dumps({**(result or {}), **numbers}, default=lambda scalar: scalar.item())
    print(line, file=sys.__stdout__, flush=True)


def main(call: dict[str, Any]) -> None:
    """Runs the `file` as a module, and calls its `function`. What that returns is a result too."""
    path = Path(call["file"]).resolve()
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    returned = getattr(module, call["function"])(call["parameters"], report, **call["keywords"])
    if isinstance(returned, Mapping):
        report(returned)
    elif call["metric"] and hasattr(returned, "__float__"):
        report({call["metric"]: float(returned)})


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
