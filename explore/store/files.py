"""A study's files beside the database: out/<study>/weights-<uid>/trial-7/attempt-1-checkpoint-2."""

import hashlib
import os
import re
from pathlib import Path

from explore.errors import InputError
from explore.store.database import Database, Study

_PARTS_BELOW_OUT = 4


def folder_name(study: str) -> str:
    """The study's name if that is safe in a path, or else a safe form that no other name has."""
    safe = re.sub(r"[^\w-]+", "-", study).strip("-")[:60]
    return safe if safe == study else f"{safe}-{hashlib.sha256(study.encode()).hexdigest()[:8]}"


def save_weights(
    database: Database, study: Study, out: Path, key: tuple[int, int, int], weights: bytes
) -> str:
    """Writes the weights of (trial, attempt, checkpoint).

    Returns their path from the database's folder, so that the two can be moved together. Empty
    weights have no file, and an empty path.
    """
    if not weights:
        return ""
    trial, attempt, checkpoint = key
    folder = out / folder_name(study.name) / f"weights-{study.uid}" / f"trial-{trial}"
    folder.mkdir(parents=True, exist_ok=True)
    path = (folder / f"attempt-{attempt}-checkpoint-{checkpoint}.safetensors").resolve()
    path.write_bytes(weights)
    home = database.path.resolve().parent
    return (Path(os.path.relpath(path, home)) if path.drive == home.drive else path).as_posix()


def find_weights(database: Database, stored: str, out: Path) -> Path | None:
    """Looks where they were written, and then in `out` in case they have moved there."""
    if not stored:
        return None
    written = database.path.resolve().parent / stored
    for path in (written, out.joinpath(*written.parts[-_PARTS_BELOW_OUT:])):
        if path.is_file():
            return path
    raise InputError(f"{written}: the weights are missing; if they have moved, give --out DIR")
