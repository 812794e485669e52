"""Writes trials and their results. Our tables are written first, and Optuna is told after."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import sqlalchemy as sa

from engines.events import Checkpoint, Iteration
from engines.settings import Values
from explore.errors import InputError
from explore.space.space import Run, Space
from explore.store import schema
from explore.store.database import Database, Study, new_identity
from explore.store.files import save_weights
from explore.store.mirror import Mirror
from explore.store.schema import COMPLETE, FAILED, PAUSED, RUNNING
from explore.store.trials import Trial, stored_trials
from reports.study import ORIGIN, SELECTION


class Source(NamedTuple):
    """The checkpoint that a trial starts from."""

    study: str
    trial: int
    attempt: int
    checkpoint: int


@contextmanager
def recording(database: Database, space: Space, out: Path) -> Iterator["Recorder"]:
    """Creates or resumes the space's study, as its only writer."""
    with locked(database, space.name):
        yield Recorder(database, space, out)


@contextmanager
def holding(database: Database, space: Space, name: str) -> Iterator[Study]:
    """The study, for costs that are no trial's. If there is none, the space's is made."""
    with locked(database, name):
        database.keep(space.tables.values())
        found = database.studies().get(name)
        yield found or Recorder(database, replace(space, name=name), Path()).study


@contextmanager
def locked(database: Database, name: str) -> Iterator[None]:
    """Makes this process the only writer of the study of that name."""
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    lock = filelock.FileLock(f"{database.path.resolve()}.{digest}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"study '{name}' is being run by another process") from None
    try:
        yield
    finally:
        lock.release()


class Recorder:
    def __init__(self, database: Database, space: Space, out: Path) -> None:
        self.database, self._space, self.out = database, space, out
        existing = database.studies().get(space.name)
        self.trials = {t.run.key: t for t in stored_trials(database, existing)} if existing else {}
        if (
            existing
            and (self.trials or existing.is_imported)
            and (conflict := existing.conflict(space))
        ):
            raise InputError(conflict)
        self._mirror = Mirror(database, space, is_new=existing is None)
        database.keep(space.tables.values())
        self.study = self._save_study(existing)
        self._close_abandoned()

    def begin(self, run: Run, seed: int) -> Trial:
        """Starts a new trial, or another attempt at one that was stopped."""
        if earlier := self.trials.get(run.key):
            assert earlier.state == PAUSED, "no run is done twice"
            return self._update(earlier._replace(attempt=earlier.attempt + 1, state=RUNNING))
        number = self._mirror.begin(run.design, run.repeat)
        trial = self.trials[run.key] = Trial(len(self.trials), number, run, 1, RUNNING)
        row = {"optuna_number": number, "seed": seed, "state": RUNNING} | run._asdict()
        with self.database.transaction(write=True) as connection:
            connection.execute(schema.trials.insert(), self._key(trial) | row)
        return trial

    def add_origin(self, trial: Trial, source: Source) -> None:
        row = {f"source_{name}": value for name, value in source._asdict().items()}
        with self.database.transaction(write=True) as connection:
            connection.execute(schema.origins.insert(), self._key(trial) | row)

    def add_iteration(self, trial: Trial, iteration: Iteration) -> None:
        with self.database.transaction(write=True) as connection:
            connection.execute(schema.iterations.insert(), self._key(trial) | asdict(iteration))

    def add_checkpoint(
        self, trial: Trial, checkpoint: Checkpoint, old_rules: Values | None = None
    ) -> None:
        """`old_rules` are those of its origin, if it has one."""
        place = trial.number, trial.attempt, checkpoint.checkpoint
        path = save_weights(self.database, self.study, self.out, place, checkpoint.weights)
        key = self._key(trial) | {"checkpoint": checkpoint.checkpoint}
        row = {
            "iterations": checkpoint.iterations,
            "train_steps": checkpoint.train_steps,
            "train_seconds": checkpoint.train_seconds,
            "weights": path,
        }
        tests = [
            (SELECTION, self._space.evaluation.rules, checkpoint.results),
            (ORIGIN, old_rules, checkpoint.old_results),
        ]
        matches = [
            key | {"purpose": purpose, "rules": rules, "opponent": opponent} | asdict(result)
            for purpose, rules, by_opponent in tests
            for opponent, results in by_opponent.items()
            for result in results
        ]
        with self.database.transaction(write=True) as connection:
            connection.execute(schema.checkpoints.insert(), key | row)
            connection.execute(schema.matches.insert(), matches)
            if readings := [key | reading._asdict() for reading in checkpoint.readings]:
                connection.execute(schema.readings.insert(), readings)

    def end(self, trial: Trial, failure: str | None) -> None:
        self._tell_optuna(
            self._update(trial._replace(state=FAILED if failure else COMPLETE), failure)
        )

    def pause(self, trial: Trial) -> None:
        self._update(trial._replace(state=PAUSED))

    def _save_study(self, existing: Study | None) -> Study:
        space = self._space
        outside = [trial.number for trial in self.trials.values() if trial.run not in space]
        source = {"text": space.text, "overrides": space.overrides, "tables": space.tables}
        extent = {"axes": space.axes, "runs": space.runs, "outside": outside}
        row: dict[str, Any] = {"space": source | extent}
        if not self.trials:  # until its first trial, a study may change its terms
            row["fingerprint"] = space.fingerprint()
        with self.database.transaction(write=True) as connection:
            if existing:
                connection.execute(schema.studies.update().filter_by(id=existing.id), row)
            else:
                connection.execute(schema.studies.insert(), row | new_identity(space.name))
        return self.database.study(space.name)

    def _close_abandoned(self) -> None:
        """Tidies up after a driver that was killed."""
        for trial in [trial for trial in self.trials.values() if trial.state == RUNNING]:
            self.pause(trial)
        ours = {trial.optuna_number: trial for trial in self.trials.values()}
        for number in self._mirror.open_numbers():
            if number not in ours:
                self._mirror.end(number, None)
            elif ours[number].is_finished:
                self._tell_optuna(ours[number])

    def _tell_optuna(self, trial: Trial) -> None:
        value = self._objective(trial) if trial.state == COMPLETE else None
        self._mirror.end(trial.optuna_number, value)

    def _objective(self, trial: Trial) -> float:
        """At the trial's last checkpoint."""
        objective, match = self._space.objective, schema.matches.c
        draw_value = 0.5 if objective["metric"] == "score" else 0.0
        query = (
            sa.select(
                sa.func.sum(match.wins + draw_value * match.draws),
                sa.func.sum(match.wins + match.draws + match.losses),
            )
            .filter_by(**self._key(trial), opponent=objective["opponent"], purpose=SELECTION)
            .group_by(match.checkpoint)
            .order_by(match.checkpoint.desc())
            .limit(1)
        )
        with self.database.transaction() as connection:
            points, games = connection.execute(query).one()
        return float(points / games)

    def _update(self, trial: Trial, failure: str | None = None) -> Trial:
        update = schema.trials.update().filter_by(study_id=self.study.id, trial=trial.number)
        with self.database.transaction(write=True) as connection:
            connection.execute(
                update.values(attempt=trial.attempt, state=trial.state, failure=failure)
            )
        self.trials[trial.run.key] = trial
        return trial

    def _key(self, trial: Trial) -> dict[str, Any]:
        return {"study_id": self.study.id, "trial": trial.number, "attempt": trial.attempt}
