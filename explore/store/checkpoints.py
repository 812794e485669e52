"""Resolves references to stored checkpoints: `trial:3@2` as a player, and `init_from`.

The checkpoint that a trial starts from is its origin.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from engines.agents import AGENTS, edits_between
from engines.alphazero import INIT_FROM, NO_CHECKPOINT
from engines.games import spec_of
from engines.games.external import SYMMETRY, ExternalGameSpec
from engines.jobs import Origin, TrialSpec
from engines.nets import AUTO, INFERENCE, PYTORCH
from engines.player_specs import LoadedCheckpoint
from engines.settings import Values, settings_from
from engines.user_code import ContractError
from explore.errors import InputError
from explore.space.games import running_stored_code
from explore.space.references import TIME, CheckpointRef, TrialRef
from explore.space.space import MAX_CHECKED_DESIGNS, Run, Space, weights_mismatch
from explore.store.artifacts import read_weights
from explore.store.database import Database
from explore.store.location import StrPath
from explore.store.queries import CheckpointKey, StoredTrial, stored_checkpoints, stored_trials
from explore.store.schema import COMPLETE, RUNNING
from explore.store.study import RecordedStudy
from measure.text import format_params

if TYPE_CHECKING:
    from engines.nets.standalone import TrainedModel
    from explore.store.writer import StudyWriter


class FoundCheckpoint(NamedTuple):
    """A checkpoint of a trial's latest attempt."""

    ref: TrialRef  # with the number of its trial
    number: int
    job: TrialSpec  # that made it
    path: str  # of the weights, as stored
    weights: bytes


def find_checkpoint(
    database: Database, study: RecordedStudy, out: Path, ref: TrialRef
) -> FoundCheckpoint:
    """Reads the checkpoint `ref` of a numbered trial. Weights that have moved are under `out`."""
    trial = ref.trial
    assert trial is not None
    checkpoints = stored_checkpoints(database, study, trial)
    if not checkpoints and all(each.number != trial for each in stored_trials(database, study)):
        raise InputError(f"study '{study.name}' has no trial {trial}; see `explore export trials`")
    number = max(checkpoints, default=0) if ref.checkpoint is None else ref.checkpoint
    if (stored := checkpoints.get(number)) is None:
        raise _no_checkpoint_error(trial, number, checkpoints)
    job, weights = study.job(stored.design), read_weights(database, stored, out)
    return FoundCheckpoint(ref, number, job, stored.weights, weights)


def load_stored_player(found: FoundCheckpoint, game: str) -> LoadedCheckpoint:
    """Loads a checkpoint, so that it can play `game`.

    If that comes from a file which lacks the trial's board or encoding, the trial's own is loaded.
    """
    ref, job = found.ref, found.job
    if ref.search_overrides and not AGENTS[job.agent].learns:
        raise InputError(
            f"{ref}: its thinking is its design, and is fixed; write trial:{ref.trial}"
        )
    given, own = spec_of(game), spec_of(job.game)
    needs_own = bool(set(edits_between(job, replace(job, game=game))) - {SYMMETRY})

    with _loading(found):
        parameters = {**job.parameters, INFERENCE: AUTO}
        factory = AGENTS[job.agent].load(own if needs_own else given, parameters, found.weights)
    overrides: dict[str, Any] = dict(ref.search_overrides)
    seconds = overrides.pop(TIME, 0)
    evaluation = replace(job.evaluation, **overrides)
    if needs_own and isinstance(own, ExternalGameSpec):
        return LoadedCheckpoint(factory, evaluation, seconds, partial(own.game_like, other=given))
    return LoadedCheckpoint(factory, evaluation, seconds)


def load_stored_model(found: FoundCheckpoint) -> "TrainedModel":
    """Loads a checkpoint's network in float32 on the CPU, with a game that has no ply limit."""
    from engines.alphazero.trial import load_model  # PyTorch is slow to import
    from engines.nets.standalone import TrainedModel

    job, spec = found.job, spec_of(found.job.game)
    if not AGENTS[job.agent].learns:
        raise InputError(f"{found.ref} learns nothing, and so has no network")
    parameters = {**job.parameters, INFERENCE: PYTORCH, "device": "cpu"}
    trained_on = vars(settings_from(spec.rule_settings, parameters))
    rules = {**job.evaluation.rules, **{name: trained_on[name] for name in spec.own_rules}}
    with _loading(found):
        model = load_model(spec, parameters, found.weights)
        game = spec.game(rules).for_player(trained_on).endless()
        return TrainedModel(model, game, model.description(job.game, spec, parameters))


@contextmanager
def _loading(found: FoundCheckpoint) -> Iterator[None]:
    """Turns what keeps a checkpoint from being loaded into an InputError."""
    with running_stored_code():
        try:
            yield
        except ContractError:
            raise
        except ValueError as error:
            raise InputError(f"{found.path}: cannot load these weights: {error}") from None


class ResolvedOrigin(NamedTuple):
    """A stored checkpoint that a trial can start from."""

    source: CheckpointKey
    origin: Origin


class OriginResolver:
    """Finds the checkpoints that the `init_from` values of `space` name.

    `writer` has the space's own study. Any other is in `db`, with its files under `out`, even if
    `writer` writes a smoke test elsewhere.
    """

    def __init__(self, space: Space, writer: "StudyWriter", db: StrPath, out: Path) -> None:
        self._space, self._writer, self._db, self._out = space, writer, db, out
        self._other_studies: dict[str, tuple[Database, RecordedStudy, list[StoredTrial]]] = {}

    def check(self) -> None:
        """Raises, before anything is spent, for an origin that no trial to come will make."""
        space, trials = self._space, self._writer.trials
        if set(space.values_of(INIT_FROM)) <= {NO_CHECKPOINT}:
            return
        runs = (run for run in space if not (run.key in trials and trials[run.key].is_finished))
        trials_begun = len(trials)  # by the time that the run starts
        for run in itertools.islice(runs, MAX_CHECKED_DESIGNS):
            if ref := space.checkpoint_ref(run):
                cannot_come = ref.study or (ref.trial or 0) >= trials_begun
                if cannot_come or ((own := self._own_trial(run, ref)) and own.state == COMPLETE):
                    self.find(run)
            if run.key not in trials:
                trials_begun += 1

    def is_ready(self, run: Run) -> bool:
        """Returns whether `run` can start now, or must wait for the trial that it starts from."""
        ref = self._space.checkpoint_ref(run)
        if ref is None or ref.study:
            return True
        # A source that has not begun may itself be waiting for any running trial.
        source = self._own_trial(run, ref)
        awaited = [source] if source else self._writer.trials.values()
        return all(trial.state != RUNNING for trial in awaited)

    def find(self, run: Run) -> ResolvedOrigin | None:
        """Returns the origin of `run`, or None if it starts from random weights."""
        if (ref := self._space.checkpoint_ref(run)) is None:
            return None
        try:
            return self._resolve(run, ref)
        except InputError as error:
            raise InputError(f"{INIT_FROM}: {ref}: {error}") from None

    def _resolve(self, run: Run, ref: CheckpointRef) -> ResolvedOrigin:
        space, writer = self._space, self._writer
        if ref.study:
            (database, study, trials), out = self._other_study(ref.study), self._out
            trial = _find_trial(study, trials, ref, space.twin_values(run), run.repeat)
        elif own_trial := self._own_trial(run, ref):
            database, study, trial, out = writer.database, writer.study, own_trial, writer.out
        else:
            raise InputError(f"this study has no such trial; another's is written STUDY/{ref}")
        source_job, job = study.job(trial.run.design), space.job(run)
        if mismatch := weights_mismatch(source_job, job):
            raise InputError(mismatch)
        if trial.state != COMPLETE and (ref.trial is None or ref.checkpoint is None):
            raise InputError(f"trial {trial.number} is not complete, but {trial.state}")

        checkpoints = stored_checkpoints(database, study, trial.number)
        number = max(checkpoints, default=0) if ref.checkpoint is None else ref.checkpoint
        # A trial skips a checkpoint that would be the same as the last, as most in a smoke test.
        if ref.trial is None or (space.is_smoke_test and not ref.study):
            number = max(each for each in checkpoints if each <= number)
        stored = checkpoints.get(number)
        if not (stored and (weights := read_weights(database, stored, out))):
            raise _no_checkpoint_error(trial.number, number, checkpoints)
        # A smoke test's database lacks the other study, though its own may have that one's name.
        study_name = "" if space.is_smoke_test and ref.study else study.name
        key = CheckpointKey(study_name, trial.number, trial.attempt, number)
        origin = Origin(source_job.parameters, weights, _origin_rules(source_job, job))
        return ResolvedOrigin(key, origin)

    def _own_trial(self, run: Run, ref: CheckpointRef) -> StoredTrial | None:
        trials = self._writer.trials
        if ref.trial is None:
            return trials.get(self._space.twin(run).key)
        return next((trial for trial in trials.values() if trial.number == ref.trial), None)

    def _other_study(self, name: str) -> tuple[Database, RecordedStudy, list[StoredTrial]]:
        if name not in self._other_studies:
            database = Database(self._db)
            study = database.playable_study(name)
            self._other_studies[name] = database, study, stored_trials(database, study)
        return self._other_studies[name]


def _find_trial(
    study: RecordedStudy, trials: list[StoredTrial], ref: CheckpointRef, twin: Values, repeat: int
) -> StoredTrial:
    """Returns the trial of another study that `ref` names. `twin` is matched on its axes only."""
    if ref.trial is not None:
        for trial in trials:
            if trial.number == ref.trial:
                return trial
        raise InputError(f"the study has no trial {ref.trial}; see `explore export trials`")
    fixed = study.parameters({})
    if all(fixed.get(name, value) == value for name, value in ref.changes.items()):
        for trial in trials:
            if trial.run.repeat == repeat and trial.run.design.items() <= twin.items():
                return trial
    wanted = {name: twin.get(name) for name in (*study.space["axes"], *ref.changes)}
    raise InputError(f"the study has no trial with {format_params(wanted | {'repeat': repeat})}")


def _origin_rules(source: TrialSpec, job: TrialSpec) -> Values:
    """Returns the source's evaluation rules, or its training rules if only those differ."""
    kind = spec_of(job.game).rule_settings
    theirs, ours = (vars(settings_from(kind, each.parameters)) for each in (source, job))
    only_training_differs = source.evaluation.rules == job.evaluation.rules and theirs != ours
    return theirs if only_training_differs else source.evaluation.rules


def _no_checkpoint_error(trial: int, number: int, checkpoints: Iterable[int]) -> InputError:
    known = ", ".join(map(str, sorted(checkpoints))) or "none"
    return InputError(f"trial {trial} has no checkpoint {number}; it has {known}")
