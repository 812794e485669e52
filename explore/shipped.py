"""The spaces, profiles and examples that come with the product."""

import os
from pathlib import Path

from engines.tables import identifier
from explore.errors import InputError, suggestion

SHIPPED_KINDS = SPACES, PROFILES, EXAMPLES = "spaces", "configs", "examples"
_PACKAGE = Path(__file__).parent
_ROOT = (
    _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
)  # a wheel's, a clone's


def shipped_files(kind: str) -> dict[str, Path]:
    """By name. An example is a folder."""
    paths = (_ROOT / kind).glob("*/space.yaml" if kind == EXAMPLES else "*.yaml")
    return {p.stem: p for p in sorted(path.parent if kind == EXAMPLES else path for path in paths)}


def find_shipped(name: str, *kinds: str) -> Path | None:
    """`hive`, `hive.yaml` or `spaces/hive.yaml`."""
    for kind in kinds:
        bare = identifier(name.removeprefix(f"{kind}/").removesuffix(".yaml"))
        for own, path in shipped_files(kind).items():
            if identifier(own) == bare:
                return path
    return None


def find_file(location: str | os.PathLike[str], kind: str) -> Path:
    """The user's own comes first: that file, or that name with `.yaml`, or a folder's space."""
    name = os.fspath(location)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)
    if os.path.lexists(path) and not os.path.isdir(path):  # noqa: PTH112 (Path's may raise)
        return path
    own = next(filter(os.path.isfile, [f"{path}.yaml", f"{path}/space.yaml"]), "")
    if found := Path(own) if own else find_shipped(name, kind, *[EXAMPLES] * (kind == SPACES)):
        return found / "space.yaml" if found.is_dir() else found
    if name and path.name == name and not (path.suffix or os.path.lexists(path)):
        fix = suggestion(name, shipped_files(kind))
        raise InputError(f"{name}: there is no such file, and none is shipped by that name; {fix}")
    return path
