"""Finds the checkpoints that a space's trials start from."""

import itertools
from functools import cache
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from engines.alphazero.settings import INIT_FROM, NO_CHECKPOINT
from engines.games import spec_of
from engines.jobs import Origin, TrialSpec
from engines.settings import Values, settings_from
from explore.errors import InputError
from explore.space.references import CheckpointRef
from explore.space.space import MAX_CHECKED_DESIGNS, Run, Space, weights_mismatch
from explore.store import schema
from explore.store.artifacts import find_weights
from explore.store.database import Database
from explore.store.location import StrPath
from explore.store.queries import CheckpointKey, StoredTrial, stored_trials
from explore.store.study import RecordedStudy
from explore.store.writer import StudyWriter
from measure.text import format_params


class ResolvedOrigin(NamedTuple):
    source: CheckpointKey
    parameters: Values
    path: Path
    rules: Values

    def origin(self) -> Origin:
        try:
            return Origin(self.parameters, self.path.read_bytes(), self.rules)
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read: {error.strerror}") from None


class OriginResolver:
    """Other studies are looked for in `db` and `out`, even by a rehearsal that writes elsewhere."""

    def __init__(self, space: Space, writer: StudyWriter, db: StrPath, out: Path) -> None:
        self._space, self._writer, self._out = space, writer, out

        @cache
        def opened(name: str) -> tuple[Database, RecordedStudy, list[StoredTrial]]:
            study = (database := Database(db)).playable_study(name)
            return database, study, stored_trials(database, study)

        self._opened = opened

    def check(self) -> None:
        """Raises, before anything is spent, for a checkpoint that no trial to come will make."""
        space, trials = self._space, self._writer.trials
        if set(space.values_of(INIT_FROM)) <= {NO_CHECKPOINT}:
            return
        runs = (run for run in space if not (run.key in trials and trials[run.key].is_finished))
        made = len(trials)  # by the time that the run starts
        for run in itertools.islice(runs, MAX_CHECKED_DESIGNS):
            checkpoint_ref = space.checkpoint_ref(run)
            if (
                checkpoint_ref and (checkpoint_ref.study or (checkpoint_ref.trial or 0) >= made)
            ) or (
                checkpoint_ref
                and (trial := self._local(run, checkpoint_ref))
                and trial.state == schema.COMPLETE
            ):
                self.find(run)
            made += run.key not in trials

    def is_ready(self, run: Run) -> bool:
        """Whether it need not wait for the trial that it starts from."""
        if (checkpoint_ref := self._space.checkpoint_ref(run)) is None or checkpoint_ref.study:
            return True
        trial = self._local(run, checkpoint_ref)
        # One that is not there yet may itself be waiting for a trial.
        awaited = [trial] if trial else self._writer.trials.values()
        return all(each.state != schema.RUNNING for each in awaited)

    def find(self, run: Run) -> ResolvedOrigin | None:
        if (checkpoint_ref := self._space.checkpoint_ref(run)) is None:
            return None
        try:
            return self._find(run, checkpoint_ref)
        except InputError as error:
            raise InputError(f"{INIT_FROM}: {checkpoint_ref}: {error}") from None

    def _find(self, run: Run, checkpoint_ref: CheckpointRef) -> ResolvedOrigin:
        space, writer = self._space, self._writer
        if checkpoint_ref.study:
            (database, study, trials), out = self._opened(checkpoint_ref.study), self._out
            trial = _choose(study, trials, checkpoint_ref, space.twin_values(run), run.repeat)
        elif local := self._local(run, checkpoint_ref):
            database, study, trial, out = writer.database, writer.study, local, writer.out
        else:
            raise InputError(
                f"this study has no such trial; another's is written STUDY/{checkpoint_ref}"
            )
        source, job = study.job(trial.run.design), space.job(run)
        if reason := weights_mismatch(source, job):
            raise InputError(reason)
        if trial.state != schema.COMPLETE and (
            checkpoint_ref.trial is None or checkpoint_ref.checkpoint is None
        ):
            raise InputError(f"trial {trial.number} is not complete, but {trial.state}")
        paths = _checkpoints(database, study, trial)
        number = (
            max(paths, default=0)
            if checkpoint_ref.checkpoint is None
            else checkpoint_ref.checkpoint
        )
        # A checkpoint is skipped if it would be the same as the last, and most are in a rehearsal.
        if checkpoint_ref.trial is None or (space.is_smoke_test and not checkpoint_ref.study):
            number = max(each for each in paths if each <= number)
        if number not in paths or not (path := find_weights(database, paths[number], out)):
            known = ", ".join(map(str, sorted(paths))) or "none"
            raise InputError(f"trial {trial.number} has no checkpoint {number}; it has {known}")
        # A rehearsal's database has no other study, though its own may have that one's name.
        name = "" if space.is_smoke_test and checkpoint_ref.study else study.name
        place = CheckpointKey(name, trial.number, trial.attempt, number)
        return ResolvedOrigin(place, source.parameters, path, _old_rules(source, job))

    def _local(self, run: Run, checkpoint_ref: CheckpointRef) -> StoredTrial | None:
        trials = self._writer.trials
        if checkpoint_ref.trial is None:
            return trials.get(self._space.twin(run).key)
        return next(
            (trial for trial in trials.values() if trial.number == checkpoint_ref.trial), None
        )


def _old_rules(source: TrialSpec, job: TrialSpec) -> Values:
    """The source's evaluation rules, unless only its training rules tell the two games apart."""
    kind = spec_of(job.game).rule_settings
    theirs, ours = (vars(settings_from(kind, each.parameters)) for each in (source, job))
    only_training = source.evaluation.rules == job.evaluation.rules and theirs != ours
    return theirs if only_training else source.evaluation.rules


def _choose(
    study: RecordedStudy,
    trials: list[StoredTrial],
    checkpoint_ref: CheckpointRef,
    twin: Values,
    repeat: int,
) -> StoredTrial:
    """A twin in another study has to match only in that study's axes."""
    if checkpoint_ref.trial is not None:
        if found := [trial for trial in trials if trial.number == checkpoint_ref.trial]:
            return found[0]
        raise InputError(
            f"the study has no trial {checkpoint_ref.trial}; see `explore export trials`"
        )
    fixed = study.parameters({})
    if all(fixed.get(name, value) == value for name, value in checkpoint_ref.changes.items()):
        for trial in trials:
            if trial.run.repeat == repeat and trial.run.design.items() <= twin.items():
                return trial
    wanted = {name: twin.get(name) for name in (*study.space["axes"], *checkpoint_ref.changes)}
    raise InputError(f"the study has no trial with {format_params(wanted | {'repeat': repeat})}")


def _checkpoints(database: Database, study: RecordedStudy, trial: StoredTrial) -> dict[int, str]:
    table = schema.checkpoints
    key = {"study_id": study.id, "trial": trial.number, "attempt": trial.attempt}
    with database.transaction() as connection:
        rows = connection.execute(sa.select(table.c.checkpoint, table.c.weights).filter_by(**key))
        return {row.checkpoint: row.weights for row in rows}
