"""`init`: copies a shipped space, profile or example to be edited, or converts a sweep file."""

import json
from pathlib import Path
from typing import Any

from explore.errors import InputError, suggestion
from explore.shipped import PROFILES, SHIPPED_KINDS, find_shipped, shipped_files
from explore.space.models import SCHEMA_FILE_NAME, space_schema
from explore.space.reader import parse_space
from explore.space.sweep_files import convert_sweep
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
    return _write(texts, target, has_space=has_space)


def init_from(sweep: StrPath, *, name: str | None = None, folder: StrPath = ".") -> dict[str, Any]:
    """Writes the space that a sweep file of Weights & Biases or of Hydra describes.

    It overwrites nothing. The command is `init --from`.

    Args:
        sweep: The sweep file.
        name: The name of the new space. By default, the sweep file's with `-space` added.
        folder: Where the space goes.

    Returns:
        The paths of the `files` that were written, and `notes` on all that could not be carried
        over, which also head the space file.
    """
    source, target = Path(sweep).expanduser(), Path(folder).expanduser()
    converted = convert_sweep(source)
    path = target / f"{(name or f'{source.stem}-space').removesuffix('.yaml')}.yaml"
    text = converted.text(source.name)
    try:
        parse_space(text, Path("the new space"), None)
    except InputError as error:
        raise InputError(
            f"{source}: it makes no valid space, so nothing was written:\n{error}"
        ) from None
    return {
        "files": _write({path: _SCHEMA_COMMENT + text}, target, has_space=True),
        "notes": converted.notes,
    }


def _write(texts: dict[Path, str], target: Path, *, has_space: bool) -> list[str]:
    """Writes new files with these `texts` into `target`, and returns their paths."""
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
