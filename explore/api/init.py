"""`init`: copies a shipped space, profile or example, to be edited."""

import json
from pathlib import Path

from explore.errors import InputError, suggestion
from explore.shipped import PROFILES, SHIPPED_KINDS, find_shipped, shipped_files
from explore.space.models import SCHEMA_FILE_NAME, space_schema
from explore.store.filesystem import make_folder, write_error
from explore.store.location import StrPath

_SCHEMA_COMMENT = f"# yaml-language-server: $schema={SCHEMA_FILE_NAME}\n"


def init(name: str, *, folder: StrPath = ".") -> list[str]:
    """Copies a shipped space, profile or example, for you to edit. It overwrites nothing.

    An example gets a folder of its own. Beside a space goes `space.schema.json`, which editors with
    a YAML language server use to complete and check it.

    Args:
        name: What to copy, such as `hive`. The command lists the names if it is given none.
        folder: Where the copy goes.

    Returns:
        The paths of the files that were written.
    """
    if (source := find_shipped(name, *SHIPPED_KINDS)) is None:
        known = [each for kind in SHIPPED_KINDS for each in shipped_files(kind)]
        raise InputError(f"nothing is shipped as '{name}'; {suggestion(name, known)}")
    target, files = Path(folder).expanduser(), [source]
    if source.is_dir():
        target, files = target / source.name, sorted(filter(Path.is_file, source.iterdir()))
    has_space, texts = source.parent.name != PROFILES, {}
    for path in files:
        header = _SCHEMA_COMMENT if has_space and path.suffix == ".yaml" else ""
        texts[target / path.name] = header + path.read_text("utf-8")
    if taken := [path for path in texts if path.exists()]:
        raise InputError(f"{taken[0]} is already there; move it, or give another folder")
    if has_space and not (target / SCHEMA_FILE_NAME).exists():
        texts[target / SCHEMA_FILE_NAME] = json.dumps(space_schema(), indent=1) + "\n"
    make_folder(target)
    for path, text in texts.items():
        try:
            path.write_text(text, "utf-8")
        except OSError as error:
            raise write_error(path, error) from None
    return list(map(str, texts))
