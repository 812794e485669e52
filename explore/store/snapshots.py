"""Keeps the latest snapshot of each trial that is not complete."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from engines.events import Bookmark, Snapshot
from explore.errors import SweepError
from explore.store import files, schema
from explore.store.database import Database, Study
from explore.store.trials import Trial


class _Kept(NamedTuple):
    bookmark: Bookmark
    path: str
    digest: str


class Snapshots:
    """The old file goes only once the row names the new one, so a kill leaves one that is whole."""

    def __init__(self, database: Database, study: Study, out: Path) -> None:
        self._database, self._study, self._out = database, study, out
        with database.transaction() as connection:
            self._kept = {
                row.trial: _Kept(
                    Bookmark(row.checkpoint, row.iterations, row.train_seconds),
                    row.path,
                    row.digest,
                )
                for row in connection.execute(
                    schema.snapshots.select().filter_by(study_id=study.id)
                )
            }

    def bookmark(self, trial: Trial) -> Bookmark:
        return kept.bookmark if (kept := self._kept.get(trial.number)) else Bookmark()

    def sizes(self) -> list[int]:
        """Of their files, in bytes."""
        paths = (files.find(self._database, kept.path, self._out) for kept in self._kept.values())
        return [path.stat().st_size for path in paths if path.is_file()]

    def load(self, trial: Trial) -> Snapshot | None:
        """It is for the worker to check. One that has gone is empty."""
        if not (kept := self._kept.get(trial.number)):
            return None
        try:
            state = (path := files.find(self._database, kept.path, self._out)).read_bytes()
        except FileNotFoundError:
            state = b""
        except OSError as error:  # which may pass, so it must not cost the trial its progress
            raise SweepError(f"{path}: cannot be read: {error.strerror}") from None
        return Snapshot(kept.bookmark, state, kept.digest)

    def save(self, trial: Trial, snapshot: Snapshot) -> None:
        name = f"snapshot-{trial.attempt}-{snapshot.bookmark.iterations}.safetensors"
        path = files.trial_folder(self._study, self._out, trial.number) / name
        stored = files.save(self._database, path, snapshot.state)
        self._replace(trial, _Kept(snapshot.bookmark, stored, snapshot.digest))

    def drop(self, trial: Trial) -> None:
        if trial.number in self._kept:
            self._replace(trial, None)
        else:
            self._tidy(trial)

    def _replace(self, trial: Trial, kept: _Kept | None) -> None:
        table, key = schema.snapshots, {"study_id": self._study.id, "trial": trial.number}
        with self._database.transaction(write=True) as connection:
            connection.execute(table.delete().filter_by(**key))
            if kept:
                row = kept.bookmark._asdict() | {"path": kept.path, "digest": kept.digest}
                connection.execute(table.insert(), key | row)
        self._kept.pop(trial.number, None)
        if kept:
            self._kept[trial.number] = kept
        self._tidy(trial)

    def _tidy(self, trial: Trial) -> None:
        """Removes the older ones, and whatever a killed driver left half written."""
        folder, kept = files.trial_folder(self._study, self._out, trial.number), self._kept
        wanted = Path(kept[trial.number].path).name if trial.number in kept else None
        for path in (*folder.glob("snapshot-*"), *folder.glob("*.partial")):
            if path.name != wanted:
                with contextlib.suppress(OSError):
                    path.unlink()
