"""Keeps a study's files: weights, snapshots, and an external program's logs and output.

    out/<study>/weights-<uid>/trial-7/attempt-1-checkpoint-2.safetensors
                                      snapshot-<attempt>-<iterations>.safetensors
                                      attempt-1.log

A file is on the disk before any row names it. A copy of a database has the same uid, so a folder is
claimed before it is written to. If another database has `trial-7`, this one takes `trial-7-2`.
"""

import contextlib
import hashlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from engines import command
from engines.events import ProgramOutput, ResumePoint, Snapshot
from explore.errors import InputError, SweepError
from explore.store import schema
from explore.store.database import Database
from explore.store.filesystem import make_folder, write_atomically, write_error
from explore.store.queries import StoredCheckpoint, StoredTrial, select_rows
from explore.store.study import RecordedStudy

_TRIAL_CLAIM = ".claim"  # while a trial may go on: its latest attempt, and its database
_REPORT_CLAIM = ".report-claim"  # in a report's folder: its database
# Of complete trials, for a longer budget to go on from.
_MAX_KEPT_SNAPSHOTS, _MAX_KEPT_BYTES = 32, 1e9


def folder_name(study: str) -> str:
    """Returns the name `study` if it is safe in a path, or else a safe form unique to that name."""
    safe = re.sub(r"[^\w-]+", "-", study).strip("-")[:60]
    return safe if safe == study else f"{safe}-{hashlib.sha256(study.encode()).hexdigest()[:8]}"


class TrialFolders:
    """Gives each attempt a folder under `out`, in which every file is from its own database."""

    def __init__(self, database: Database, study: RecordedStudy, out: Path) -> None:
        self._database = database
        self._parent = out / folder_name(study.name) / f"weights-{study.uid}"
        self._claimed: dict[int, Path] = {}  # by trial

    def __getitem__(self, trial: StoredTrial) -> Path:
        """Returns the folder that was claimed for `trial`."""
        return self._claimed[trial.number]

    def claim(self, trial: int, recorded_attempts: int) -> Path:
        """Claims and returns the folder of trial number `trial`, before its next attempt is stored.

        An existing folder is used only if this database has claimed it, for one of the
        `recorded_attempts`. A restored copy may not know of the latest.
        """
        make_folder(self._parent)
        for folder in _numbered(self._parent / f"trial-{trial}", "-"):
            if self._is_ours(folder, recorded_attempts):
                break
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            except OSError as error:
                raise write_error(folder, error) from None
            self._write_claim(folder, recorded_attempts)
            break
        self._claimed[trial] = folder
        return folder

    def confirm(self, trial: StoredTrial) -> None:
        """Notes in the folder of `trial` that its attempt is stored, and may now write there."""
        self._write_claim(self[trial], trial.attempt)

    def release(self, trial: StoredTrial) -> None:
        """Removes the claim of a `trial` that has ended, so that no attempt writes there again."""
        if folder := self.find(trial):
            with contextlib.suppress(OSError):
                (folder / _TRIAL_CLAIM).unlink()

    def find(self, trial: StoredTrial) -> Path | None:
        """Returns the folder that this database has a claim to for `trial`, if there is one."""
        candidates = _numbered(self._parent / f"trial-{trial.number}", "-")
        existing = itertools.takewhile(os.path.lexists, candidates)
        return next((folder for folder in existing if self._is_ours(folder, trial.attempt)), None)

    def _is_ours(self, folder: Path, recorded_attempts: int) -> bool:
        attempt, _, owner = _read_claim(folder / _TRIAL_CLAIM).partition(" ")
        return (
            _may_take(self._database, folder, owner)
            and attempt.isdecimal()
            and int(attempt) <= recorded_attempts
        )

    def _write_claim(self, folder: Path, attempt: int) -> None:
        claim = f"{attempt} {self._database.backend.name_from(folder)}"
        write_atomically(folder / _TRIAL_CLAIM, os.fsencode(claim), durable=False)


def claim_report_folder(database: Database, out: Path, name: str) -> Path:
    """Returns the folder `name` in `out`, or `name.2` and so on if another database has it."""
    folder = next(
        folder
        for folder in _numbered(out / name, ".")  # no study's folder has a dot in its name
        if _may_take(database, folder, _read_claim(folder / _REPORT_CLAIM))
    )
    make_folder(folder)
    claim = database.backend.name_from(folder)
    write_atomically(folder / _REPORT_CLAIM, os.fsencode(claim), durable=False)
    return folder


def _may_take(database: Database, folder: Path, owner: str) -> bool:
    """Returns whether the `owner` of `folder` is `database`, nobody, or a file that has gone."""
    is_gone = "://" not in owner and not os.path.lexists(folder / owner)
    return owner in ("", database.backend.name_from(folder)) or is_gone


def _numbered(folder: Path, separator: str) -> Iterator[Path]:
    yield folder
    for number in itertools.count(2):
        yield folder.with_name(f"{folder.name}{separator}{number}")


def _read_claim(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def stored_path(database: Database, path: Path) -> str:
    """Returns `path` in the form that `database` stores.

    That form is relative to an SQLite file's folder, so that the two can move together.
    """
    path = path.resolve()
    if (folder := database.backend.folder) and path.drive == folder.drive:
        path = Path(os.path.relpath(path, folder))
    return path.as_posix()


def save_file(database: Database, path: Path, content: bytes) -> str:
    """Writes `content` to `path`, and returns its `stored_path`."""
    write_atomically(path, content)
    return stored_path(database, path)


def find_file(database: Database, stored: str, out: Path) -> Path:
    """Returns where the file with the path `stored` was written, unless it has moved to `out`."""
    written = Path(database.backend.folder or "", stored)
    moved = out.joinpath(*written.parts[-4:])  # study, weights folder, trial and file
    # Path.is_file would raise for a teammate's folder that we may not look into.
    is_file = os.path.isfile
    return moved if is_file(moved) and not is_file(written) else written


def read_weights(database: Database, checkpoint: StoredCheckpoint, out: Path) -> bytes:
    """Returns the weights of `checkpoint`, which are empty if its agent does not learn.

    Raises InputError if the file is missing, or is not the one that was stored.
    """
    if not checkpoint.weights:
        return b""
    path = find_file(database, checkpoint.weights, out)
    try:
        weights = path.read_bytes()
    except FileNotFoundError:
        raise InputError(
            f"{path}: the weights are missing; if they have moved, give --out DIR"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if checkpoint.digest and hashlib.sha256(weights).hexdigest() != checkpoint.digest:
        raise InputError(
            f"{path}: these are not the weights that were stored; the file has changed"
        )
    return weights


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
    weights_only: dict[str, float] | None = None


class SnapshotStore:
    """Keeps the latest snapshot of each trial that may be resumed, or that leads a study.

    The old file goes only once the row names the new one, so a kill leaves one that is whole.
    """

    def __init__(
        self, database: Database, study: RecordedStudy, out: Path, folders: TrialFolders
    ) -> None:
        self._database, self._study, self._out, self._folders = database, study, out, folders
        self._rows: dict[int, _SnapshotRow] = {}  # by trial
        self._leaders: dict[int, tuple[float, StoredTrial]] = {}  # by trial, with their results
        for row in database.read(select_rows(schema.snapshots, study)):
            resume_point = ResumePoint(*(getattr(row, name) for name in ResumePoint._fields))
            self._rows[row.trial] = _SnapshotRow(
                resume_point, row.path, row.digest, row.weights_only
            )

    def resume_point(self, trial: StoredTrial) -> ResumePoint:
        """Returns how far `trial` had come at its snapshot, or zeros if it has none."""
        return row.resume_point if (row := self._rows.get(trial.number)) else ResumePoint()

    def size(self, trial: StoredTrial) -> int:
        """Returns the bytes of the snapshot of `trial`. A checkpoint's weights count as none."""
        if not (row := self._rows.get(trial.number)) or row.weights_only:
            return 0
        path = find_file(self._database, row.path, self._out)
        return path.stat().st_size if path.is_file() else 0

    def load(self, trial: StoredTrial) -> Snapshot | None:
        """Returns the snapshot of `trial`, if it has one.

        The worker checks the digest, so a missing file gives an empty state, which it rejects.
        """
        if not (row := self._rows.get(trial.number)):
            return None
        path = find_file(self._database, row.path, self._out)
        try:
            state = path.read_bytes() if row.path else b""
        except FileNotFoundError:
            state = b""
        except OSError as error:  # this may pass, so it must not cost the trial its progress
            raise SweepError(f"{path}: cannot be read: {error.strerror}") from None
        return Snapshot(row.resume_point, state, row.digest, row.weights_only)

    def save(self, trial: StoredTrial, snapshot: Snapshot) -> None:
        """Stores `snapshot` in place of any earlier one of `trial`."""
        name = f"snapshot-{trial.attempt}-{snapshot.resume_point.iterations}.safetensors"
        if snapshot.state and snapshot.resume_point.stage_seconds:  # one of several in an iteration
            name = name.replace(".", f"-{snapshot.digest[:8]}.")
        file = self._folders[trial] / name
        path = save_file(self._database, file, snapshot.state) if snapshot.state else ""
        row = snapshot.resume_point._asdict() | {"path": path, "digest": snapshot.digest}
        with self._database.transaction(write=True) as connection:
            connection.execute(schema.snapshots.delete().filter_by(**self._key(trial)))
            connection.execute(schema.snapshots.insert(), self._key(trial) | row)
        self._rows[trial.number] = _SnapshotRow(snapshot.resume_point, path, snapshot.digest)
        self._remove_files(trial, keep=name)

    def keep_if_leading(self, trial: StoredTrial, result: float) -> None:
        """Keeps the snapshot of a complete `trial` for as long as its `result` is among the best.

        Those that then pass the bounds on count and size are released.
        """
        self._remove_files(trial, keep=Path(self._rows[trial.number].path).name)
        self._leaders[trial.number] = result, trial
        count = size = 0
        for _, leader in sorted(self._leaders.values(), key=lambda entry: -entry[0]):
            if count < _MAX_KEPT_SNAPSHOTS and size + self.size(leader) <= _MAX_KEPT_BYTES:
                count, size = count + 1, size + self.size(leader)
            else:
                self.release(leader)

    def release(self, trial: StoredTrial) -> None:
        """Deletes the snapshot of a complete `trial`, and the claim to its folder."""
        self._leaders.pop(trial.number, None)
        self.drop(trial)
        self._folders.release(trial)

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
        if not (folder := self._folders.find(trial)):
            return
        for path in (*folder.glob("snapshot-*"), *folder.glob("*.partial")):
            if path.name != keep:
                with contextlib.suppress(OSError):
                    path.unlink()
