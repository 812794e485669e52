"""Writes a sweep's trials, attempts and results, and copies the trials to Optuna.

    begin ─▶ running ─┬─ end ──────────▶ complete, or failed
      ▲               └─ pause, lose ──▶ paused ── prune ─▶ pruned
      └──── the next attempt at a paused, pruned or failed trial

A trial's end is written to our tables first, and to Optuna afterwards. So a trial that has ended
here and still runs there shows that the driver was killed in between, and the next writer catches
up.
"""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from engines.agents import agent_of
from engines.events import Checkpoint, IterationStats, ResumePoint, Snapshot
from engines.player_specs import RANDOM
from engines.settings import Values
from explore.errors import InputError
from explore.shipped import SPACES, shipped_files
from explore.space.space import Run, Space
from explore.store import queries, schema
from explore.store.artifacts import SnapshotStore, TrialFolders, save_file, stored_path
from explore.store.database import Database, study_lock
from explore.store.optuna_copy import OptunaCopy
from explore.store.queries import MAX_LOST_ATTEMPTS, CheckpointKey, CheckpointScore, StoredTrial
from explore.store.schema import COMPLETE, FAILED, LOST, PAUSED, PRUNED, RUNNING
from explore.store.study import RecordedStudy, StoredStudy
from measure.results import ORIGIN, SELECTION

# Of a study's `space`. No space file need have these.
_LASTING_KEYS = ("files", "playoff", "extended", "opponent")


@contextmanager
def open_writer(
    database: Database, space: Space, out: Path, *, accept_edits: bool = False
) -> Iterator["StudyWriter"]:
    """Creates or resumes the study of `space` as its only writer, with its files under `out`.

    `accept_edits` is as for `StoredStudy.conflict`.
    """
    with study_lock(database, space.name):
        writer = StudyWriter(database, space, out, accept_edits=accept_edits)
        yield writer
        writer.sync_optuna()


@contextmanager
def open_for_probes(database: Database, space: Space, name: str) -> Iterator[RecordedStudy]:
    """Locks the study `name`, to charge it for probes of `space`. A missing study is created."""
    with study_lock(database, name):
        database.save_tables(space.tables.values())
        study = database.studies().get(name)
        if study is None:
            study = StudyWriter(database, replace(space, name=name), Path()).study
        if not (isinstance(study, RecordedStudy) and study.has_same_game_and_agent(space)):
            raise InputError(f"study '{study.name}' is of another game or agent; use --study NAME")
        if space.manifests:  # the study keeps its own code, and learns of what else is probed
            manifests = _merged_manifests(study.space.get("manifests", {}), _manifests_of(space))
            update = schema.studies.update().filter_by(id=study.id)
            database.write(update, {"space": study.space | {"manifests": manifests}})
        yield database.recorded_studies()[name]


def _manifests_of(space: Space) -> dict[str, Any]:
    return {label: json.loads(manifest.content) for label, manifest in space.manifests.items()}


def _merged_manifests(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Returns the manifests of both, by label. Of one label, `first`'s gains the other's sizes."""
    merged = second | first
    for label in first.keys() & second.keys():
        if "sizes" in first[label]:  # a network's, which price the jobs that were measured
            merged[label] = first[label] | {"sizes": second[label]["sizes"] | first[label]["sizes"]}
    return merged


class StudyWriter:
    """The one writer of a study's trials, which `open_writer` makes.

    `study` has the space that is being run, `out` is the folder for weights and snapshots, and
    `trials` has every trial of the study, by the key of its run.
    """

    def __init__(
        self, database: Database, space: Space, out: Path, *, accept_edits: bool = False
    ) -> None:
        self.database, self._space, self.out = database, space, out
        existing = database.studies().get(space.name)
        trials = queries.stored_trials(database, existing) if existing else []
        if existing and (conflict := existing.conflict(space, trials, accept_edits=accept_edits)):
            raise InputError(conflict)
        if isinstance(existing, RecordedStudy) and trials and existing.new_axes(space):
            trials = queries.trials_in(database, existing, space)
        self.trials = {trial.run.key: trial for trial in trials}
        self._trials_begun = len(trials)  # the first release may have run 1 and 1.0 as two trials
        self._optuna = OptunaCopy(database, space, is_new=existing is None)
        database.save_tables(space.tables.values())
        self.study = self._save_study(existing, trials)
        self.folders = TrialFolders(database, self.study, out)
        self.snapshots = SnapshotStore(database, self.study, out, self.folders)
        self._pending_iterations: list[dict[str, Any]] = []
        for trial in trials:
            if trial.state == COMPLETE and self.snapshots.resume_point(trial).has_progress:
                self._keep_or_release_snapshot(trial, self._last_score(trial))
            if trial.state == PRUNED and trial.run.is_final:  # by an extension of the budget
                self.snapshots.drop(trial)
            if (
                trial.state == FAILED
                and isinstance(existing, RecordedStudy)
                and existing.edits(space, trial.run.design)
            ):
                self.snapshots.drop(trial)  # so that its retry has only the new code
            if trial.state == RUNNING:
                self.lose(trial, "the driver ended without warning")
        self.sync_optuna()

    def resume_point(self, run: Run) -> ResumePoint:
        """Returns where the next attempt at `run` would start."""
        trial = self.trials.get(run.key)
        return self.snapshots.resume_point(trial) if trial else ResumePoint()

    def snapshot(self, run: Run) -> Snapshot | None:
        """Returns the snapshot that the next attempt at `run` would start from, if any."""
        trial = self.trials.get(run.key)
        return self.snapshots.load(trial) if trial else None

    # A trial's states

    def begin(self, run: Run, finals_stage: str | None = None, doublings: int = 0) -> StoredTrial:
        """Starts a new trial of `run`, or another attempt at a paused, pruned or failed one.

        A new seed of the finals is given its `finals_stage`, and its `doublings` of the budget.
        """
        earlier = self.trials.get(run.key)
        assert not earlier or earlier.state in (PAUSED, PRUNED, FAILED), "no run is done twice"
        number, attempts = (earlier.number, earlier.attempt) if earlier else (self._trials_begun, 0)
        if run.is_final:  # Optuna's copy has the space's runs alone
            optuna_number = -1
        elif earlier and earlier.state == PAUSED and earlier.optuna_number in self._optuna.running:
            optuna_number = earlier.optuna_number
        else:  # Optuna cannot reopen a trial that has ended
            optuna_number = self._optuna.start_trial(number, run)
        job = self._space.job(run)
        seed, doublings = (earlier.seed, earlier.doublings) if earlier else (job.seed, doublings)
        trial = StoredTrial(number, optuna_number, run, attempts + 1, RUNNING, seed, doublings)
        folder = self.folders.claim(number, attempts) if agent_of(job).learns else None
        with self.database.transaction(write=True) as connection:
            if earlier:
                self._update_trial(connection, trial)
            else:
                row = {"optuna_number": optuna_number, "seed": seed, "finals_stage": finals_stage}
                row |= self._key(trial) | run._asdict() | {"doublings": doublings}
                connection.execute(schema.trials.insert(), {**row, "state": RUNNING})
            self._open_attempt(connection, trial, folder)
            if not run.is_final:
                self._save_strategy(connection)
        self.trials[run.key] = trial
        self._trials_begun += not earlier
        if folder:
            self.folders.confirm(trial)
        return trial

    def end(self, trial: StoredTrial, failure: str | None, traceback: str | None = None) -> None:
        """Ends `trial` as complete, or as failed with the message `failure` and any `traceback`."""
        ended = self._close(trial, FAILED if failure else COMPLETE, failure, traceback)
        self._finalize(ended, may_play_more=True)

    def pause(self, trial: StoredTrial) -> None:
        """Ends the attempt of `trial`, which a later attempt can resume."""
        self._close(trial, PAUSED, None)
        self._copy_cost(trial)

    def lose(self, trial: StoredTrial, reason: str) -> str | None:
        """Marks the attempt of `trial` as lost for `reason`, because its worker or driver died.

        Returns None if the trial is now paused. After `MAX_LOST_ATTEMPTS` in a row with no new
        snapshot the trial fails instead, and the failure's message is returned.
        """
        self.flush()
        failure = None
        with self.database.transaction(write=True) as connection:
            self._close_attempt(connection, trial, LOST, reason)
            if self._consecutive_losses(connection, trial) >= MAX_LOST_ATTEMPTS:
                failure = f"{MAX_LOST_ATTEMPTS} attempts in a row were lost; in the last, {reason}"
                self._close_attempt(connection, trial, FAILED, failure)
            trial = trial._replace(state=FAILED if failure else PAUSED)
            self._update_trial(connection, trial, failure)
        self.trials[trial.run.key] = trial
        if failure:
            self._finalize(trial)
        return failure

    def prune(self, trial: StoredTrial) -> None:
        """Gives up the paused `trial`. Its results stay, and its snapshot is deleted."""
        self.trials[trial.run.key] = trial = trial._replace(state=PRUNED)
        with self.database.transaction(write=True) as connection:
            self._update_trial(connection, trial)
        self._finalize(trial)

    def sync_optuna(self) -> None:
        """Ends each of Optuna's running trials that has ended here, or that is none of ours."""
        ours = {trial.optuna_number: trial for trial in self.trials.values()}
        for number in list(self._optuna.running):
            if number not in ours:
                self._optuna.end_trial(number, None)
            elif ours[number].state not in (PAUSED, RUNNING):
                self._finalize(ours[number])

    # A trial's results

    def add_origin(self, trial: StoredTrial, source: CheckpointKey) -> None:
        """Records that the attempt of `trial` starts from the checkpoint `source`."""
        row = {f"source_{name}": value for name, value in source._asdict().items()}
        self.database.write(schema.origins.insert(), self._key(trial) | row)

    def add_iteration(self, trial: StoredTrial, iteration: IterationStats) -> None:
        """Buffers `iteration` until `flush`, since a thousand workers may send one a second."""
        self._pending_iterations.append(self._key(trial) | vars(iteration))

    def flush(self) -> None:
        """Writes the buffered iterations."""
        rows, self._pending_iterations = self._pending_iterations, []
        if rows:
            self.database.write(schema.iterations.insert(), rows)

    def add_snapshot(self, trial: StoredTrial, snapshot: Snapshot) -> None:
        """Stores `snapshot` for `trial`, after the iterations that led to it."""
        self.flush()
        self.snapshots.save(trial, snapshot)

    def add_checkpoint(
        self, trial: StoredTrial, checkpoint: Checkpoint, origin_rules: Values | None = None
    ) -> None:
        """Stores the weights, evaluation results and readings of `checkpoint` of `trial`.

        If `trial` has an origin, `origin_rules` are the rules of the games that the origin played.
        """
        name = f"attempt-{trial.attempt}-checkpoint-{checkpoint.checkpoint}.safetensors"
        weights = checkpoint.weights
        path = save_file(self.database, self.folders[trial] / name, weights) if weights else ""
        key = self._key(trial) | {"checkpoint": checkpoint.checkpoint}
        row = {
            "iterations": checkpoint.iterations,
            "train_steps": checkpoint.train_steps,
            "train_seconds": checkpoint.train_seconds,
            "weights": path,
            "digest": hashlib.sha256(weights).hexdigest() if weights else None,
        }
        with self.database.transaction(write=True) as connection:
            connection.execute(schema.checkpoints.insert(), key | row)
            self._learn_opponent(connection, checkpoint)
            if matches := self._match_rows(trial, checkpoint, origin_rules):
                connection.execute(schema.matches.insert(), matches)
            if readings := [key | reading._asdict() for reading in checkpoint.readings]:
                connection.execute(schema.readings.insert(), readings)
        if (strength := queries.strength_of(checkpoint, self.study.objective)) is not None:
            self._optuna.report(trial.optuna_number, checkpoint.checkpoint, strength)

    def add_games(self, trial: StoredTrial, checkpoint: Checkpoint) -> None:
        """Stores more evaluation games of a `checkpoint` that `trial` already has."""
        with self.database.transaction(write=True) as connection:
            self._learn_opponent(connection, checkpoint)
            if matches := self._match_rows(trial, checkpoint, None):
                connection.execute(schema.matches.insert(), matches)
        for score in queries.checkpoint_scores(self.database, self.study, trial.number)[
            trial.number
        ]:
            if score.checkpoint == checkpoint.checkpoint:
                self._optuna.report(trial.optuna_number, score.checkpoint, score.strength)
        if trial.state == COMPLETE:
            self._finalize(trial, may_play_more=True)

    def _learn_opponent(self, connection: sa.Connection, checkpoint: Checkpoint) -> None:
        """Takes a command's opponent from its first results, if the space names none.

        Until a trial is complete, random or an unnamed opponent takes the place of any other.
        """
        if not (program := self._space.program) or program.opponent:
            return
        named, known = checkpoint.named_opponents, self.study.space.get("opponent")
        found = next(iter(named), "")
        if RANDOM in checkpoint.results:
            found = RANDOM if RANDOM in named else ""
        is_preferred = (
            found in ("", RANDOM) and known not in ("", RANDOM) and bool(checkpoint.results)
        )
        if known is None or (
            is_preferred and not any(each.state == COMPLETE for each in self.trials.values())
        ):
            self._update_space(connection, {"opponent": found})

    def _match_rows(
        self, trial: StoredTrial, checkpoint: Checkpoint, origin_rules: Values | None
    ) -> list[dict[str, Any]]:
        key = self._key(trial) | {"checkpoint": checkpoint.checkpoint}
        evaluations = [
            (SELECTION, self._space.evaluation.rules, checkpoint.results),
            (ORIGIN, origin_rules, checkpoint.origin_results),
        ]
        return [
            key | {"purpose": purpose, "rules": rules, "opponent": opponent} | asdict(result)
            for purpose, rules, by_opponent in evaluations
            for opponent, results in by_opponent.items()
            for result in results
        ]

    # The rows of the study, its trials and their attempts

    def _save_study(self, existing: StoredStudy | None, trials: list[StoredTrial]) -> RecordedStudy:
        space = self._space
        columns: dict[str, Any] = {}
        columns["space"] = {
            "text": space.text,
            "overrides": space.overrides,
            "tables": space.tables,
            "axes": space.axes,
            "runs": space.runs,
            "horizon": space.horizon,
            # The trials that the space no longer has.
            "outside": [trial.number for trial in trials if not space.keeps(trial.run)],
            "strategy": existing.strategy_name if existing and self.trials else space.strategy,
            "spans": space.grid.continuous_axes,  # the key is part of the stored format
            "folder": stored_path(self.database, Path(space.path).parent),
            "file": _as_typed(Path(space.path)),
        }
        if space.program and space.program.opponent:
            columns["space"]["opponent"] = space.program.opponent
        stored = existing.space.get("manifests", {}) if existing else {}
        if manifests := _merged_manifests(_manifests_of(space), stored):
            columns["space"]["manifests"] = manifests
        # Until its first trial, a study may change its settings. Its game's label may change later.
        kept = existing.fingerprint if existing and self.trials else space.fingerprint()
        columns["fingerprint"] = kept | {"game": space.game}
        if isinstance(existing, RecordedStudy):
            lasting = {k: v for k, v in existing.space.items() if k in _LASTING_KEYS}
            columns["space"] = lasting | columns["space"]
            with self.database.transaction(write=True) as connection:
                if self.trials and existing.new_axes(space):
                    columns["fingerprint"] = space.fingerprint()
                    for trial in trials:
                        key = {"study_id": existing.id, "trial": trial.number}
                        update = schema.trials.update().filter_by(**key)
                        connection.execute(update, {"design": trial.run.design})
                connection.execute(schema.studies.update().filter_by(id=existing.id), columns)
        else:
            self.database.add_study(space.name, columns)
        study = self.database.recorded_studies()[space.name]
        return replace(study, tables={**study.tables, **space.manifests})  # with their files' text

    def _save_strategy(self, connection: sa.Connection) -> None:
        """Stores a new strategy once it trains, so that a call that runs nothing has no effect."""
        if self.study.strategy_name != self._space.strategy:
            self._update_space(connection, {"strategy": self._space.strategy})

    def save_file_digests(self, digests: dict[str, str | None]) -> None:
        """Stores the `digests` of the files that a command names, with None for a missing one."""
        with self.database.transaction(write=True) as connection:
            self._update_space(connection, {"files": digests})

    def _update_space(self, connection: sa.Connection, changes: dict[str, Any]) -> None:
        self.study = replace(self.study, space=self.study.space | changes)
        update = schema.studies.update().filter_by(id=self.study.id)
        connection.execute(update, {"space": self.study.space})

    def _key(self, trial: StoredTrial) -> dict[str, Any]:
        return {"study_id": self.study.id, "trial": trial.number, "attempt": trial.attempt}

    def _update_trial(
        self, connection: sa.Connection, trial: StoredTrial, failure: str | None = None
    ) -> None:
        row = {"optuna_number": trial.optuna_number, "attempt": trial.attempt, "state": trial.state}
        update = schema.trials.update().filter_by(study_id=self.study.id, trial=trial.number)
        connection.execute(update, row | {"failure": failure})

    def _open_attempt(
        self, connection: sa.Connection, trial: StoredTrial, folder: Path | None
    ) -> None:
        """Adds the attempt. If it resumes a snapshot, it takes over the results up to there.

        Results after the snapshot stay with the previous attempt, and this one makes them again.
        """
        key, start = self._key(trial), self.snapshots.resume_point(trial)
        row = {
            "from_checkpoint": start.checkpoint,
            "from_iterations": start.iterations,
            "from_train_seconds": start.train_seconds,
            "folder": folder and stored_path(self.database, folder),
        }
        connection.execute(schema.attempts.insert(), {**key, **row, "state": RUNNING})
        if not start.has_progress:
            return
        previous = key | {"attempt": trial.attempt - 1}
        before_snapshot = {
            table: table.c.checkpoint < start.checkpoint
            for table in (schema.checkpoints, schema.matches, schema.readings)
        } | {schema.iterations: schema.iterations.c.iteration <= start.iterations}
        for table, condition in before_snapshot.items():
            update = table.update().filter_by(**previous).where(condition)
            connection.execute(update.values(attempt=trial.attempt))
        # The origin is copied, since other trials may have started from the previous attempt.
        for origin in connection.execute(schema.origins.select().filter_by(**previous)).all():
            connection.execute(schema.origins.insert(), origin._asdict() | key)

    def _close_attempt(
        self,
        connection: sa.Connection,
        trial: StoredTrial,
        state: str,
        reason: str | None,
        traceback: str | None = None,
    ) -> None:
        update = schema.attempts.update().filter_by(**self._key(trial))
        connection.execute(update, {"state": state, "reason": reason, "traceback": traceback})

    def _consecutive_losses(self, connection: sa.Connection, trial: StoredTrial) -> int:
        """Counts the latest attempts in a row that started at the snapshot and were lost."""
        start, losses = self.snapshots.resume_point(trial), 0
        query = queries.select_rows(schema.attempts, self.study).filter_by(trial=trial.number)
        for row in connection.execute(query):
            began_at = row.from_iterations, row.from_train_seconds
            is_same_start = began_at == (start.iterations, start.train_seconds)
            losses = losses + 1 if row.state == LOST and is_same_start else 0
        return losses

    def _close(
        self, trial: StoredTrial, state: str, failure: str | None, traceback: str | None = None
    ) -> StoredTrial:
        """Gives both the trial and its attempt the `state`, and returns the changed trial."""
        self.flush()
        trial = trial._replace(state=state)
        with self.database.transaction(write=True) as connection:
            self._close_attempt(connection, trial, state, failure, traceback)
            self._update_trial(connection, trial, failure)
        self.trials[trial.run.key] = trial
        return trial

    def _finalize(self, trial: StoredTrial, *, may_play_more: bool = False) -> None:
        """Drops the snapshot of an ended trial, unless a retry needs it, and tells Optuna.

        Optuna takes only one value, so with `may_play_more` it is not told until the last
        checkpoint has played all its evaluation games.
        """
        space, value = self._space, None
        if trial.state == PRUNED:
            self.snapshots.drop(trial)
        if trial.state == COMPLETE:
            last = self._last_score(trial)
            self._keep_or_release_snapshot(trial, last)
            games = last.counts.games if last.counts else 0
            if may_play_more and space.agent_spec.can_play and games < space.evaluation.games:
                return
            value = last.strength
        self._copy_cost(trial)
        self._optuna.end_trial(trial.optuna_number, value, is_pruned=trial.state == PRUNED)

    def _copy_cost(self, trial: StoredTrial) -> None:
        if trial.optuna_number in self._optuna.running:
            cost = queries.trial_cost(self.database, self.study, trial.number)
            self._optuna.set_attributes(trial.optuna_number, cost._asdict())

    def _last_score(self, trial: StoredTrial) -> CheckpointScore:
        return queries.checkpoint_scores(self.database, self.study, trial.number)[trial.number][-1]

    def _keep_or_release_snapshot(self, trial: StoredTrial, last: CheckpointScore) -> None:
        """Releases the snapshot of a complete `trial`, unless a longer budget may go on from it."""
        saved_seconds = self.snapshots.resume_point(trial).train_seconds
        is_at_end = saved_seconds > 0 and math.isclose(saved_seconds, last.train_seconds)
        if is_at_end and not (trial.run.is_final or self._space.program):
            self.snapshots.keep_if_leading(trial, last.strength)
        else:
            self.snapshots.release(trial)


def _as_typed(path: Path) -> str:
    """Returns how a command names the space file at `path`, with no folder that is private."""
    if path in shipped_files(SPACES).values():
        return path.stem
    return path.name if path.is_absolute() else str(path)
