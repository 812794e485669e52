"""Keeps a study's files: weights, snapshots, and an external program's logs and output.

    out/<study>/weights-<uid>/trial-7/attempt-1-checkpoint-2.safetensors
                                      snapshot-<attempt>-<iterations>.safetensors
                                      attempt-1.log

A file is on the disk before any row names it.
"""

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from engines import command
from engines.events import ProgramOutput, ResumePoint, Snapshot
from explore.errors import InputError, SweepError
from explore.store import schema
from explore.store.database import Database
from explore.store.filesystem import write_atomically, write_error
from explore.store.queries import StoredTrial, select_rows
from explore.store.study import RecordedStudy


def folder_name(study: str) -> str:
    """Returns the name `study` if it is safe in a path, or else a safe form unique to that name."""
    safe = re.sub(r"[^\w-]+", "-", study).strip("-")[:60]
    return safe if safe == study else f"{safe}-{hashlib.sha256(study.encode()).hexdigest()[:8]}"


def trial_folder(study: RecordedStudy, out: Path, trial: int) -> Path:
    """Returns the folder under `out` for the files of trial number `trial`."""
    return out / folder_name(study.name) / f"weights-{study.uid}" / f"trial-{trial}"


def save_file(database: Database, path: Path, content: bytes) -> str:
    """Writes `content` to `path`, and returns the path in the form that `database` stores.

    That form is relative to an SQLite file's folder, so that the two can move together.
    """
    path = path.resolve()
    write_atomically(path, content)
    if (folder := database.backend.folder) and path.drive == folder.drive:
        path = Path(os.path.relpath(path, folder))
    return path.as_posix()


def find_file(database: Database, stored_path: str, out: Path) -> Path:
    """Returns where the file `stored_path` was written, unless it has moved to under `out`."""
    written = Path(database.backend.folder or "", stored_path)
    moved = out.joinpath(*written.parts[-4:])  # study, weights folder, trial and file
    # Path.is_file would raise for a teammate's folder that we may not look into.
    is_file = os.path.isfile
    return moved if is_file(moved) and not is_file(written) else written


def find_weights(database: Database, stored_path: str, out: Path) -> Path | None:
    """Returns `find_file` for weights, which must exist, or None if `stored_path` is empty."""
    if not stored_path:
        return None
    if not (path := find_file(database, stored_path, out)).is_file():
        raise InputError(f"{path}: the weights are missing; if they have moved, give --out DIR")
    return path


def save_output(folder: Path, attempt: int, output: ProgramOutput) -> None:
    """Appends a program's `output` to the log of `attempt`, and unpacks its files, in `folder`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / f"attempt-{attempt}.log").open("ab") as log:
            log.write(output.text)
        if output.files:
            command.unpack_folder(output.files, folder / command.FILES_FOLDER)
    except OSError as error:
        raise write_error(folder, error) from None


class _SnapshotRow(NamedTuple):
    resume_point: ResumePoint
    path: str
    digest: str


class SnapshotStore:
    """Keeps the latest snapshot of each trial that may still be resumed.

    The old file goes only once the row names the new one, so a kill leaves one that is whole.
    """

    def __init__(self, database: Database, study: RecordedStudy, out: Path) -> None:
        self._database, self._study, self._out = database, study, out
        self._rows: dict[int, _SnapshotRow] = {}  # by trial
        for row in database.read(select_rows(schema.snapshots, study)):
            resume_point = ResumePoint(row.checkpoint, row.iterations, row.train_seconds)
            self._rows[row.trial] = _SnapshotRow(resume_point, row.path, row.digest)

    def resume_point(self, trial: StoredTrial) -> ResumePoint:
        """Returns how far `trial` had come at its snapshot, or zeros if it has none."""
        return row.resume_point if (row := self._rows.get(trial.number)) else ResumePoint()

    def sizes(self) -> list[int]:
        """Returns the size in bytes of each snapshot file."""
        paths = (find_file(self._database, row.path, self._out) for row in self._rows.values())
        return [path.stat().st_size for path in paths if path.is_file()]

    def load(self, trial: StoredTrial) -> Snapshot | None:
        """Returns the snapshot of `trial`, if it has one.

        The worker checks the digest, so a missing file gives an empty state, which it rejects.
        """
        if not (row := self._rows.get(trial.number)):
            return None
        path = find_file(self._database, row.path, self._out)
        try:
            state = path.read_bytes()
        except FileNotFoundError:
            state = b""
        except OSError as error:  # this may pass, so it must not cost the trial its progress
            raise SweepError(f"{path}: cannot be read: {error.strerror}") from None
        return Snapshot(row.resume_point, state, row.digest)

    def save(self, trial: StoredTrial, snapshot: Snapshot) -> None:
        """Stores `snapshot` in place of any earlier one of `trial`."""
        name = f"snapshot-{trial.attempt}-{snapshot.resume_point.iterations}.safetensors"
        file = trial_folder(self._study, self._out, trial.number) / name
        path = save_file(self._database, file, snapshot.state)
        row = snapshot.resume_point._asdict() | {"path": path, "digest": snapshot.digest}
        with self._database.transaction(write=True) as connection:
            connection.execute(schema.snapshots.delete().filter_by(**self._key(trial)))
            connection.execute(schema.snapshots.insert(), self._key(trial) | row)
        self._rows[trial.number] = _SnapshotRow(snapshot.resume_point, path, snapshot.digest)
        self._remove_files(trial, keep=name)

    def drop(self, trial: StoredTrial) -> None:
        """Deletes the snapshot of `trial`, if it has one."""
        if trial.number in self._rows:
            self._database.write(schema.snapshots.delete().filter_by(**self._key(trial)))
            del self._rows[trial.number]
        self._remove_files(trial)

    def _key(self, trial: StoredTrial) -> dict[str, int]:
        return {"study_id": self._study.id, "trial": trial.number}

    def _remove_files(self, trial: StoredTrial, *, keep: str | None = None) -> None:
        """Removes older snapshots, and whatever a killed driver left half written."""
        folder = trial_folder(self._study, self._out, trial.number)
        for path in (*folder.glob("snapshot-*"), *folder.glob("*.partial")):
            if path.name != keep:
                with contextlib.suppress(OSError):
                    path.unlink()
