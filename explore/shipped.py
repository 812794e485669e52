"""Finds the spaces, profiles and examples that come with the product."""

import os
from pathlib import Path

from engines.tables import identifier
from explore.errors import InputError, suggestion

SHIPPED_KINDS = SPACES, PROFILES, EXAMPLES = "spaces", "configs", "examples"
_PACKAGE = Path(__file__).parent
# A wheel has the files inside the package, and a clone has them beside it.
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent


def shipped_files(kind: str) -> dict[str, Path]:
    """Returns the paths of one of `SHIPPED_KINDS`, by name. An example is a folder."""
    if kind == EXAMPLES:
        paths = [path.parent for path in (_ROOT / kind).glob("*/space.yaml")]
    else:
        paths = list((_ROOT / kind).glob("*.yaml"))
    return {path.stem: path for path in sorted(paths)}


def find_shipped(name: str, *kinds: str) -> Path | None:
    """Returns what is shipped among `kinds` as `hive`, `hive.yaml` or `spaces/hive.yaml`."""
    for kind in kinds:
        wanted = identifier(name.removeprefix(f"{kind}/").removesuffix(".yaml"))
        for stem, path in shipped_files(kind).items():
            if identifier(stem) == wanted:
                return path
    return None


def find_file(location: str | os.PathLike[str], kind: str) -> Path:
    """Returns the space file or profile that a user named, which may not exist.

    The user's own comes first: that file, that name with `.yaml`, or that folder's `space.yaml`.
    Failing those, `location` is looked up among the shipped `kind`, where SPACES includes examples.
    """
    name = os.fspath(location)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)
    if os.path.lexists(path) and not os.path.isdir(path):  # noqa: PTH112 (Path's may raise)
        return path
    if own := next(filter(os.path.isfile, [f"{path}.yaml", f"{path}/space.yaml"]), None):
        return Path(own)
    if found := find_shipped(name, *([kind, EXAMPLES] if kind == SPACES else [kind])):
        return found / "space.yaml" if found.is_dir() else found
    if name and path.name == name and not (path.suffix or os.path.lexists(path)):
        fix = suggestion(name, shipped_files(kind))
        raise InputError(f"{name}: there is no such file, and none is shipped by that name; {fix}")
    return path
