"""Writes trials and their results. Our tables are written first, and Optuna is told after."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeAlias

import sqlalchemy as sa

from engines.events import Checkpoint, IterationStats, ResumePoint, Snapshot
from engines.settings import Values
from explore.errors import InputError
from explore.space.space import Run, Space
from explore.store import artifacts, schema
from explore.store.artifacts import SnapshotStore
from explore.store.database import Database, new_identity, study_lock
from explore.store.optuna_sync import OptunaSync
from explore.store.queries import (
    MAX_LOST_ATTEMPTS,
    CheckpointKey,
    StoredTrial,
    checkpoint_scores,
    stored_trials,
)
from explore.store.schema import COMPLETE, FAILED, LOST, PAUSED, PRUNED, RUNNING
from explore.store.study import RecordedStudy
from explore.strategies import GRID
from measure.results import ORIGIN, SELECTION


@contextmanager
def open_writer(database: Database, space: Space, out: Path) -> Iterator["StudyWriter"]:
    """Creates or resumes the space's study, as its only writer."""
    with study_lock(database, space.name):
        yield (writer := StudyWriter(database, space, out))
        writer.tidy()


@contextmanager
def open_for_probes(database: Database, space: Space, name: str) -> Iterator[RecordedStudy]:
    """The study, for costs that are no trial's. If there is none, the space's is made."""
    with study_lock(database, name):
        database.keep(space.tables.values())
        found = database.studies().get(name)
        yield found or StudyWriter(database, replace(space, name=name), Path()).study


class StudyWriter:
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
        self._mirror = OptunaSync(database, space, is_new=existing is None)
        database.keep(space.tables.values())
        self.study = self._save_study(existing)
        self.snapshots = SnapshotStore(database, self.study, out)
        self._iterations: list[dict[str, Any]] = []
        self._close_abandoned()

    def resume_point(self, run: Run) -> ResumePoint:
        """Where its next attempt would start."""
        return (
            self.snapshots.resume_point(trial)
            if (trial := self.trials.get(run.key))
            else ResumePoint()
        )

    def snapshot(self, run: Run) -> Snapshot | None:
        return self.snapshots.load(trial) if (trial := self.trials.get(run.key)) else None

    def folder(self, run: Run) -> Path:
        """That of its trial, even if it is only the next to begin."""
        number = trial.number if (trial := self.trials.get(run.key)) else len(self.trials)
        return artifacts.trial_folder(self.study, self.out, number)

    def begin(self, run: Run) -> StoredTrial:
        """Starts a new trial, or another attempt at one that was stopped, pruned or failed."""
        earlier = self.trials.get(run.key)
        assert not earlier or earlier.state in (PAUSED, PRUNED, FAILED), "no run is done twice"
        number, attempt = (earlier.number, earlier.attempt) if earlier else (len(self.trials), 0)
        if earlier and earlier.state == PAUSED:
            optuna_number = earlier.optuna_number
        else:  # a trial of Optuna's cannot be reopened
            optuna_number = self._mirror.begin(number, run.design, run.repeat)
        trial = StoredTrial(number, optuna_number, run, attempt + 1, RUNNING)
        with self.database.transaction(write=True) as connection:
            if earlier:
                self._update(connection, trial, None)
            else:
                row = {"optuna_number": optuna_number, "seed": self._space.job(run).seed}
                row |= self._key(trial) | run._asdict()
                connection.execute(schema.trials.insert(), {**row, "state": RUNNING})
            open_attempt(connection, self._key(trial), self.snapshots.resume_point(trial))
            self._adopt_strategy(connection)
        self.trials[run.key] = trial
        return trial

    def add_origin(self, trial: StoredTrial, source: CheckpointKey) -> None:
        row = {f"source_{name}": value for name, value in source._asdict().items()}
        with self.database.transaction(write=True) as connection:
            connection.execute(schema.origins.insert(), self._key(trial) | row)

    def add_iteration(self, trial: StoredTrial, iteration: IterationStats) -> None:
        """A thousand workers may each send one a second, so it waits for `flush`."""
        self._iterations.append(self._key(trial) | vars(iteration))

    def flush(self) -> None:
        rows, self._iterations = self._iterations, []
        if rows:
            with self.database.transaction(write=True) as connection:
                connection.execute(schema.iterations.insert(), rows)

    def add_snapshot(self, trial: StoredTrial, snapshot: Snapshot) -> None:
        self.flush()
        self.snapshots.save(trial, snapshot)

    def add_checkpoint(
        self, trial: StoredTrial, checkpoint: Checkpoint, old_rules: Values | None = None
    ) -> None:
        """`old_rules` are those of its origin, if it has one."""
        name = f"attempt-{trial.attempt}-checkpoint-{checkpoint.checkpoint}.safetensors"
        file = artifacts.trial_folder(self.study, self.out, trial.number) / name
        path = (
            artifacts.save_file(self.database, file, checkpoint.weights)
            if checkpoint.weights
            else ""
        )
        key = self._key(trial) | {"checkpoint": checkpoint.checkpoint}
        row = {
            "iterations": checkpoint.iterations,
            "train_steps": checkpoint.train_steps,
            "train_seconds": checkpoint.train_seconds,
            "weights": path,
        }
        with self.database.transaction(write=True) as connection:
            connection.execute(schema.checkpoints.insert(), key | row)
            connection.execute(schema.matches.insert(), self._matches(trial, checkpoint, old_rules))
            if readings := [key | reading._asdict() for reading in checkpoint.readings]:
                connection.execute(schema.readings.insert(), readings)

    def add_games(self, trial: StoredTrial, checkpoint: Checkpoint) -> None:
        """More of those of a checkpoint that is stored."""
        with self.database.transaction(write=True) as connection:
            connection.execute(schema.matches.insert(), self._matches(trial, checkpoint, None))
        if trial.state == COMPLETE:
            self._tidy_after(trial, may_play_on=True)

    def end(self, trial: StoredTrial, failure: str | None) -> None:
        ended = self._close(trial, FAILED if failure else COMPLETE, failure)
        self._tidy_after(ended, may_play_on=True)

    def prune(self, trial: StoredTrial) -> None:
        """Gives up one that is paused. Its results stay, and its snapshot goes."""
        self.trials[trial.run.key] = trial = trial._replace(state=PRUNED)
        with self.database.transaction(write=True) as connection:
            self._update(connection, trial, None)
        self._tidy_after(trial)

    def pause(self, trial: StoredTrial) -> None:
        self._close(trial, PAUSED, None)

    def lose(self, trial: StoredTrial, reason: str) -> str | None:
        """Leaves it paused, unless that has happened too often. Then it returns its failure."""
        self.flush()
        key, failure = self._key(trial), None
        with self.database.transaction(write=True) as connection:
            close_attempt(connection, key, LOST, reason)
            if (
                futile_attempts(connection, key, self.snapshots.resume_point(trial))
                >= MAX_LOST_ATTEMPTS
            ):
                failure = f"{MAX_LOST_ATTEMPTS} attempts in a row were lost; in the last, {reason}"
                close_attempt(connection, key, FAILED, failure)
            trial = trial._replace(state=FAILED if failure else PAUSED)
            self._update(connection, trial, failure)
        self.trials[trial.run.key] = trial
        if failure:
            self._tidy_after(trial)
        return failure

    def tidy(self) -> None:
        """Tells Optuna of every ending that it has not heard of."""
        ours = {trial.optuna_number: trial for trial in self.trials.values()}
        for number in self._mirror.open_numbers():
            if number not in ours:
                self._mirror.end(number, None)
            elif ours[number].state not in (PAUSED, RUNNING):
                self._tidy_after(ours[number])

    def _matches(
        self, trial: StoredTrial, checkpoint: Checkpoint, old_rules: Values | None
    ) -> list[dict[str, Any]]:
        key = self._key(trial) | {"checkpoint": checkpoint.checkpoint}
        tests = [
            (SELECTION, self._space.evaluation.rules, checkpoint.results),
            (ORIGIN, old_rules, checkpoint.old_results),
        ]
        return [
            key | {"purpose": purpose, "rules": rules, "opponent": opponent} | asdict(result)
            for purpose, rules, by_opponent in tests
            for opponent, results in by_opponent.items()
            for result in results
        ]

    def _close(self, trial: StoredTrial, state: str, failure: str | None) -> StoredTrial:
        self.flush()
        trial = trial._replace(state=state)
        with self.database.transaction(write=True) as connection:
            close_attempt(connection, self._key(trial), state, failure)
            self._update(connection, trial, failure)
        self.trials[trial.run.key] = trial
        return trial

    def _save_study(self, existing: RecordedStudy | None) -> RecordedStudy:
        space = self._space
        outside = [trial.number for trial in self.trials.values() if trial.run not in space]
        source = {"text": space.text, "overrides": space.overrides, "tables": space.tables}
        extent = {"axes": space.axes, "runs": space.runs, "outside": outside}
        strategy = (existing.strategy or GRID) if existing and self.trials else space.strategy
        extent |= {"strategy": strategy, "spans": space.grid.continuous_axes}
        row: dict[str, Any] = {"space": source | extent}
        if not self.trials:  # until its first trial, a study may change its terms
            row["fingerprint"] = space.fingerprint()
        with self.database.transaction(write=True) as connection:
            if existing:
                connection.execute(schema.studies.update().filter_by(id=existing.id), row)
            else:
                connection.execute(schema.studies.insert(), row | new_identity(space.name))
        return self.database.study(space.name)

    def _adopt_strategy(self, connection: sa.Connection) -> None:
        """Only once it trains something, so that a call that runs nothing changes no report."""
        if (extent := self.study.space | {"strategy": self._space.strategy}) != self.study.space:
            connection.execute(
                schema.studies.update().filter_by(id=self.study.id), {"space": extent}
            )
            self.study = replace(self.study, space=extent)

    def _close_abandoned(self) -> None:
        """Tidies up after a driver that was killed."""
        for trial in [trial for trial in self.trials.values() if trial.state == RUNNING]:
            self.lose(trial, "the driver ended without warning")
        self.tidy()

    def _tidy_after(self, trial: StoredTrial, *, may_play_on: bool = False) -> None:
        """Optuna is told last, so a trial that it has open shows that a kill came in between.

        It takes only one value, so it waits while that may still change.
        """
        value = None
        if trial.state != FAILED:
            self.snapshots.drop(trial)
        if trial.state == COMPLETE:
            tally = checkpoint_scores(self.database, self.study, trial.number)[trial.number][
                -1
            ].tally
            if (
                may_play_on
                and self._space.agent_spec.can_play
                and tally.games < self._space.evaluation.games
            ):
                return
            is_scored = self._space.objective["metric"] == "score"
            value = tally.score if is_scored else tally.wins / tally.games
        self._mirror.end(trial.optuna_number, value, is_pruned=trial.state == PRUNED)

    def _update(self, connection: sa.Connection, trial: StoredTrial, failure: str | None) -> None:
        row = {key: getattr(trial, key) for key in ("optuna_number", "attempt", "state")}
        update = schema.trials.update().filter_by(study_id=self.study.id, trial=trial.number)
        connection.execute(update, row | {"failure": failure})

    def _key(self, trial: StoredTrial) -> dict[str, Any]:
        return {"study_id": self.study.id, "trial": trial.number, "attempt": trial.attempt}


# The rows that say how each attempt began and ended. All is in the caller's transaction.

Key: TypeAlias = Mapping[str, int]  # study_id, trial and attempt


def open_attempt(connection: sa.Connection, key: Key, start: ResumePoint) -> None:
    row = {f"from_{name}": value for name, value in start._asdict().items()}
    connection.execute(schema.attempts.insert(), {**key, **row, "state": schema.RUNNING})
    if start.iterations:
        _take_over(connection, key, start)


def close_attempt(connection: sa.Connection, key: Key, state: str, reason: str | None) -> None:
    connection.execute(schema.attempts.update().filter_by(**key).values(state=state, reason=reason))


def futile_attempts(connection: sa.Connection, key: Key, saved: ResumePoint) -> int:
    """Those in a row, back from this one, that started at `saved` and were lost."""
    table = schema.attempts
    query = table.select().filter_by(study_id=key["study_id"], trial=key["trial"])
    rows = connection.execute(query.order_by(table.c.attempt.desc())).all()
    are_futile = (r.state == schema.LOST and r.from_iterations == saved.iterations for r in rows)
    return sum(itertools.takewhile(bool, are_futile))


def _take_over(connection: sa.Connection, key: Key, start: ResumePoint) -> None:
    """What the attempt before found after its snapshot stays its own, and will be found again."""
    earlier = {**key, "attempt": key["attempt"] - 1}
    kept = {
        table: table.c.checkpoint < start.checkpoint
        for table in (schema.checkpoints, schema.matches, schema.readings)
    } | {schema.iterations: schema.iterations.c.iteration <= start.iterations}
    for table, condition in kept.items():
        rows = table.update().filter_by(**earlier).where(condition)
        connection.execute(rows.values(attempt=key["attempt"]))
    # Copied, since other trials may have started from the earlier attempt's checkpoints.
    for origin in connection.execute(schema.origins.select().filter_by(**earlier)).all():
        connection.execute(schema.origins.insert(), {**origin._asdict(), **key})
