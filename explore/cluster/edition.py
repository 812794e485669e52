"""Tells whether two installations are the same, which their version alone cannot."""

import hashlib
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

_PACKAGES = ("engines", "explore", "measure")
# For `eval` on a worker. It must mean the same to every version, so it never changes.
QUESTION = "__import__('importlib').import_module('explore.cluster.edition').edition()"


@cache
def edition() -> str:
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for path in sorted(path for name in _PACKAGES for path in (root / name).rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    version = next((each.version for each in metadata.distributions(name="az-explore")), "")
    python = ".".join(map(str, sys.version_info[:2]))
    return f"az-explore {version}+{digest.hexdigest()[:8]} on Python {python}"
