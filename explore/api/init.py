"""`init`: copies a shipped space, profile or example, to be edited."""

import json
from pathlib import Path

from explore.errors import InputError, suggestion
from explore.shipped import PROFILES, SHIPPED_KINDS, find_shipped, shipped_files
from explore.space.schema import SCHEMA_FILE_NAME, space_schema
from explore.store.filesystem import make_folder, write_error
from explore.store.location import StrPath

_HINT = f"# yaml-language-server: $schema={SCHEMA_FILE_NAME}\n"


def init(name: str, *, folder: StrPath = ".") -> list[str]:
    """Returns the paths of the copies. It overwrites none of the user's files.

    An example gets a folder of its own. Beside a space goes the schema, for editors.
    """
    if (source := find_shipped(name, *SHIPPED_KINDS)) is None:
        known = [each for kind in SHIPPED_KINDS for each in shipped_files(kind)]
        raise InputError(f"nothing is shipped as '{name}'; {suggestion(name, known)}")
    home = Path(folder).expanduser() / (source.name if source.is_dir() else "")
    sources = sorted(filter(Path.is_file, source.iterdir())) if source.is_dir() else [source]
    has_space, texts = source.parent.name != PROFILES, {}
    for path in sources:
        hint = _HINT * (has_space and path.suffix == ".yaml")
        texts[home / path.name] = hint + path.read_text("utf-8")
    if taken := [path for path in texts if path.exists()]:
        raise InputError(f"{taken[0]} is already there; move it, or give another folder")
    if has_space and not (home / SCHEMA_FILE_NAME).exists():
        texts[home / SCHEMA_FILE_NAME] = json.dumps(space_schema(), indent=1) + "\n"
    make_folder(home)
    for path, text in texts.items():
        try:
            path.write_text(text, "utf-8")
        except OSError as error:
            raise write_error(path, error) from None
    return list(map(str, texts))
