"""A study's files beside the database: out/<study>/weights-<uid>/trial-7/attempt-1-checkpoint-2."""

import contextlib
import hashlib
import os
import re
from pathlib import Path

from explore.errors import InputError
from explore.store.database import Database, Study
from explore.store.location import unwritable

_PARTS_BELOW_OUT = 4


def folder_name(study: str) -> str:
    """The study's name if that is safe in a path, or else a safe form that no other name has."""
    safe = re.sub(r"[^\w-]+", "-", study).strip("-")[:60]
    return safe if safe == study else f"{safe}-{hashlib.sha256(study.encode()).hexdigest()[:8]}"


def trial_folder(study: Study, out: Path, trial: int) -> Path:
    return out / folder_name(study.name) / f"weights-{study.uid}" / f"trial-{trial}"


def save(database: Database, path: Path, content: bytes) -> str:
    """Writes all of it or none, and has it on the disk before any row can name it.

    Returns its path from the database's folder, if it has one, so that the two can move together.
    """
    path = path.resolve()
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise unwritable(path, error) from None
    _sync(path.parent)
    if (home := database.backend.folder) and path.drive == home.drive:
        path = Path(os.path.relpath(path, home))
    return path.as_posix()


def _sync(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def find(database: Database, stored: str, out: Path) -> Path:
    """Where it was written, unless it has moved to `out`."""
    written = Path(database.backend.folder or "", stored)
    moved = out.joinpath(*written.parts[-_PARTS_BELOW_OUT:])
    # Not Path.is_file, which raises for a teammate's folder that we may not look into.
    is_file = os.path.isfile
    return moved if is_file(moved) and not is_file(written) else written


def find_weights(database: Database, stored: str, out: Path) -> Path | None:
    """Empty weights have no file, and an empty path."""
    if not stored:
        return None
    if not (path := find(database, stored, out)).is_file():
        raise InputError(f"{path}: the weights are missing; if they have moved, give --out DIR")
    return path
