"""Identifies the installed code, so that a driver can refuse a Dask worker that has other code.

Drivers query workers of any version, so this module and its function must keep their names.
"""

import hashlib
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

_PACKAGES = ("engines", "explore", "measure")
# An expression for `eval` on a Dask worker, which needs none of our code to unpickle it.
EDITION_QUERY = "__import__('importlib').import_module('explore.cluster.edition').edition()"


@cache
def edition() -> str:
    """Returns the package's version, a hash of its source, and Python's version."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for path in sorted(path for name in _PACKAGES for path in (root / name).rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    version = next((each.version for each in metadata.distributions(name="az-explore")), "")
    python = ".".join(map(str, sys.version_info[:2]))
    return f"az-explore {version}+{digest.hexdigest()[:8]} on Python {python}"
