"""Where a database is."""

import os
from pathlib import Path
from typing import TypeAlias

from explore.errors import InputError

Location: TypeAlias = str | os.PathLike[str]

DEFAULT_DB = "studies.db"
DEFAULT_OUT = "out"


def database_path(location: Location) -> Path:
    """The file that a path or an SQLite URL names."""
    text = os.fspath(location)
    if "://" in text:
        scheme, _, text = text.partition(":///")
        if scheme != "sqlite" or text in ("", ":memory:"):
            raise InputError("the database must be an SQLite file: give a path, or sqlite:///PATH")
    path = Path(text).expanduser()
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; name a file, such as {path / DEFAULT_DB}")
    return path


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot make this folder: {error.strerror}") from None
