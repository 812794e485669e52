"""A study's files beside the database: out/<study>/weights-<uid>/trial-7/attempt-1-checkpoint-2."""

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from engines.command import program
from engines.events import ProgramOutput, ResumePoint, Snapshot
from explore.errors import InputError, SweepError
from explore.store import schema
from explore.store.database import Database
from explore.store.filesystem import write_error
from explore.store.queries import StoredTrial
from explore.store.study import RecordedStudy

_PARTS_BELOW_OUT = 4


def folder_name(study: str) -> str:
    """The study's name if that is safe in a path, or else a safe form that no other name has."""
    safe = re.sub(r"[^\w-]+", "-", study).strip("-")[:60]
    return safe if safe == study else f"{safe}-{hashlib.sha256(study.encode()).hexdigest()[:8]}"


def trial_folder(study: RecordedStudy, out: Path, trial: int) -> Path:
    return out / folder_name(study.name) / f"weights-{study.uid}" / f"trial-{trial}"


def save_file(database: Database, path: Path, content: bytes) -> str:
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
        raise write_error(path, error) from None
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


def find_file(database: Database, stored: str, out: Path) -> Path:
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
    if not (path := find_file(database, stored, out)).is_file():
        raise InputError(f"{path}: the weights are missing; if they have moved, give --out DIR")
    return path


# Keeps the latest snapshot of each trial that is not complete.


class _Kept(NamedTuple):
    resume_point: ResumePoint
    path: str
    digest: str


class SnapshotStore:
    """The old file goes only once the row names the new one, so a kill leaves one that is whole."""

    def __init__(self, database: Database, study: RecordedStudy, out: Path) -> None:
        self._database, self._study, self._out = database, study, out
        with database.transaction() as connection:
            self._kept = {
                row.trial: _Kept(
                    ResumePoint(row.checkpoint, row.iterations, row.train_seconds),
                    row.path,
                    row.digest,
                )
                for row in connection.execute(
                    schema.snapshots.select().filter_by(study_id=study.id)
                )
            }

    def resume_point(self, trial: StoredTrial) -> ResumePoint:
        return kept.resume_point if (kept := self._kept.get(trial.number)) else ResumePoint()

    def sizes(self) -> list[int]:
        """Of their files, in bytes."""
        paths = (find_file(self._database, kept.path, self._out) for kept in self._kept.values())
        return [path.stat().st_size for path in paths if path.is_file()]

    def load(self, trial: StoredTrial) -> Snapshot | None:
        """It is for the worker to check. One that has gone is empty."""
        if not (kept := self._kept.get(trial.number)):
            return None
        try:
            state = (path := find_file(self._database, kept.path, self._out)).read_bytes()
        except FileNotFoundError:
            state = b""
        except OSError as error:  # which may pass, so it must not cost the trial its progress
            raise SweepError(f"{path}: cannot be read: {error.strerror}") from None
        return Snapshot(kept.resume_point, state, kept.digest)

    def save(self, trial: StoredTrial, snapshot: Snapshot) -> None:
        name = f"snapshot-{trial.attempt}-{snapshot.resume_point.iterations}.safetensors"
        path = trial_folder(self._study, self._out, trial.number) / name
        stored = save_file(self._database, path, snapshot.state)
        self._replace(trial, _Kept(snapshot.resume_point, stored, snapshot.digest))

    def drop(self, trial: StoredTrial) -> None:
        if trial.number in self._kept:
            self._replace(trial, None)
        else:
            self._tidy(trial)

    def _replace(self, trial: StoredTrial, kept: _Kept | None) -> None:
        table, key = schema.snapshots, {"study_id": self._study.id, "trial": trial.number}
        with self._database.transaction(write=True) as connection:
            connection.execute(table.delete().filter_by(**key))
            if kept:
                row = kept.resume_point._asdict() | {"path": kept.path, "digest": kept.digest}
                connection.execute(table.insert(), key | row)
        self._kept.pop(trial.number, None)
        if kept:
            self._kept[trial.number] = kept
        self._tidy(trial)

    def _tidy(self, trial: StoredTrial) -> None:
        """Removes the older ones, and whatever a killed driver left half written."""
        folder, kept = trial_folder(self._study, self._out, trial.number), self._kept
        wanted = Path(kept[trial.number].path).name if trial.number in kept else None
        for path in (*folder.glob("snapshot-*"), *folder.glob("*.partial")):
            if path.name != wanted:
                with contextlib.suppress(OSError):
                    path.unlink()


# Keeps a program's log and files in its trial's folder.


def save_output(folder: Path, attempt: int, output: ProgramOutput) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / f"attempt-{attempt}.log").open("ab") as log:
            log.write(output.text)
        if output.files:
            program.unpack_folder(output.files, folder / program.FILES_FOLDER)
    except OSError as error:
        raise write_error(folder, error) from None
