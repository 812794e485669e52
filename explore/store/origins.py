"""Finds the checkpoints that a space's trials start from."""

import itertools
from functools import cache
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from engines.events import Origin, TrialSpec
from engines.games import spec_of
from engines.settings import Values, pick
from engines.training.settings import INIT_FROM, NOTHING
from explore.errors import InputError
from explore.space.coherence import MOST_CHECKED, mismatch
from explore.space.pointers import Pointer
from explore.space.space import Run, Space
from explore.store import schema
from explore.store.database import Database, Study
from explore.store.files import find_weights
from explore.store.location import Location
from explore.store.recorder import Recorder, Source
from explore.store.trials import Trial, stored_trials
from reports.words import show_values


class Found(NamedTuple):
    source: Source
    parameters: Values
    path: Path
    rules: Values

    def origin(self) -> Origin:
        try:
            return Origin(self.parameters, self.path.read_bytes(), self.rules)
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read: {error.strerror}") from None


class Origins:
    """Other studies are looked for in `db` and `out`, even by a rehearsal that writes elsewhere."""

    def __init__(self, space: Space, recorder: Recorder, db: Location, out: Path) -> None:
        self._space, self._recorder, self._out = space, recorder, out

        @cache
        def opened(name: str) -> tuple[Database, Study, list[Trial]]:
            study = (database := Database(db)).playable_study(name)
            return database, study, stored_trials(database, study)

        self._opened = opened

    def check(self) -> None:
        """Raises, before anything is spent, for a checkpoint that no trial to come will make."""
        space, trials = self._space, self._recorder.trials
        if set(space.values_of(INIT_FROM)) <= {NOTHING}:
            return
        runs = (run for run in space if not (run.key in trials and trials[run.key].is_finished))
        made = len(trials)  # by the time that the run starts
        for run in itertools.islice(runs, MOST_CHECKED):
            pointer = space.pointer(run)
            if (pointer and (pointer.study or (pointer.trial or 0) >= made)) or (
                pointer and (trial := self._local(run, pointer)) and trial.state == schema.COMPLETE
            ):
                self.find(run)
            made += run.key not in trials

    def is_ready(self, run: Run) -> bool:
        """Whether it need not wait for the trial that it starts from."""
        if (pointer := self._space.pointer(run)) is None or pointer.study:
            return True
        trial = self._local(run, pointer)
        # One that is not there yet may itself be waiting for a trial.
        awaited = [trial] if trial else self._recorder.trials.values()
        return all(each.state != schema.RUNNING for each in awaited)

    def find(self, run: Run) -> Found | None:
        if (pointer := self._space.pointer(run)) is None:
            return None
        try:
            return self._find(run, pointer)
        except InputError as error:
            raise InputError(f"{INIT_FROM}: {pointer}: {error}") from None

    def _find(self, run: Run, pointer: Pointer) -> Found:
        space, recorder = self._space, self._recorder
        if pointer.study:
            (database, study, trials), out = self._opened(pointer.study), self._out
            trial = _choose(study, trials, pointer, space.twin_values(run), run.repeat)
        elif local := self._local(run, pointer):
            database, study, trial, out = recorder.database, recorder.study, local, recorder.out
        else:
            raise InputError(f"this study has no such trial; another's is written STUDY/{pointer}")
        source, job = study.job(trial.run.design), space.job(run)
        if reason := mismatch(source, job):
            raise InputError(reason)
        if trial.state != schema.COMPLETE and (pointer.trial is None or pointer.checkpoint is None):
            raise InputError(f"trial {trial.number} is not complete, but {trial.state}")
        paths = _checkpoints(database, study, trial)
        number = max(paths, default=0) if pointer.checkpoint is None else pointer.checkpoint
        # A checkpoint is skipped if it would be the same as the last, and most are in a rehearsal.
        if pointer.trial is None or (space.is_rehearsal and not pointer.study):
            number = max(each for each in paths if each <= number)
        if number not in paths or not (path := find_weights(database, paths[number], out)):
            known = ", ".join(map(str, sorted(paths))) or "none"
            raise InputError(f"trial {trial.number} has no checkpoint {number}; it has {known}")
        # A rehearsal's database has no other study, though its own may have that one's name.
        name = "" if space.is_rehearsal and pointer.study else study.name
        place = Source(name, trial.number, trial.attempt, number)
        return Found(place, source.parameters, path, _old_rules(source, job))

    def _local(self, run: Run, pointer: Pointer) -> Trial | None:
        trials = self._recorder.trials
        if pointer.trial is None:
            return trials.get(self._space.twin(run).key)
        return next((trial for trial in trials.values() if trial.number == pointer.trial), None)


def _old_rules(source: TrialSpec, job: TrialSpec) -> Values:
    """The source's evaluation rules, unless only its training rules tell the two games apart."""
    kind = spec_of(job.game).rule_settings
    theirs, ours = (vars(pick(kind, each.parameters)) for each in (source, job))
    only_training = source.evaluation.rules == job.evaluation.rules and theirs != ours
    return theirs if only_training else source.evaluation.rules


def _choose(
    study: Study, trials: list[Trial], pointer: Pointer, twin: Values, repeat: int
) -> Trial:
    """A twin in another study has to match only in that study's axes."""
    if pointer.trial is not None:
        if found := [trial for trial in trials if trial.number == pointer.trial]:
            return found[0]
        raise InputError(f"the study has no trial {pointer.trial}; see `explore export trials`")
    fixed = study.parameters({})
    if all(fixed.get(name, value) == value for name, value in pointer.changes.items()):
        for trial in trials:
            if trial.run.repeat == repeat and trial.run.design.items() <= twin.items():
                return trial
    wanted = {name: twin.get(name) for name in (*study.space["axes"], *pointer.changes)}
    raise InputError(f"the study has no trial with {show_values(wanted | {'repeat': repeat})}")


def _checkpoints(database: Database, study: Study, trial: Trial) -> dict[int, str]:
    table = schema.checkpoints
    key = {"study_id": study.id, "trial": trial.number, "attempt": trial.attempt}
    with database.transaction() as connection:
        rows = connection.execute(sa.select(table.c.checkpoint, table.c.weights).filter_by(**key))
        return {row.checkpoint: row.weights for row in rows}
