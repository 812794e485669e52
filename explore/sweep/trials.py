"""Makes jobs of the scheduler's steps, and stores their events as the study's trials."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from engines import events
from engines.agents import cores_for
from engines.command import FILES_FOLDER, pack_folder
from engines.jobs import CommandJob, EvaluationJob, RunJob, TrialJob
from engines.settings import Values
from explore.errors import InputError
from explore.space.space import Run
from explore.store.artifacts import save_output
from explore.store.checkpoints import OriginResolver
from explore.store.queries import MAX_LOST_ATTEMPTS, CheckpointKey, StoredTrial, strength_of
from explore.store.schema import COMPLETE, FAILED, PAUSED
from explore.store.writer import StudyWriter
from explore.strategies.history import Step
from explore.sweep.actors import ActorGroup, ActorSource
from explore.sweep.driver import JobHandle, JobSource, Submit
from explore.sweep.file_guard import FileGuard
from explore.sweep.limits import Spend
from explore.sweep.progress import ProgressDisplay, SweepProgress, format_result
from explore.sweep.scheduler import StepScheduler, TrialScheduler
from explore.tracking import Tracking
from measure.ledger import Account
from measure.text import format_params, join_words

MAX_INITIAL_FAILURES = 5  # if so many of a session's first trials fail, no more are started
_FLUSH_SECONDS = 1

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class TrialSource(JobSource):
    """The jobs of `run`: attempts at trials, and the later rounds of their evaluation games."""

    scheduler: StepScheduler
    writer: StudyWriter
    origins: OriginResolver  # finds the checkpoints that trials start from
    display: ProgressDisplay
    spend: Spend  # the study's, at the latest tick
    allowance: Callable[[float], float]  # the part of the seconds until a cap that trials may take
    snapshot_seconds: float | None  # of training between snapshots; None lets each trial choose
    guard: FileGuard
    tracking: Tracking
    has_remote_workers: bool
    actors: ActorSource | None  # None if a trial's actors are its own processes

    def __post_init__(self) -> None:
        self.shows_progress = True  # until the finals show theirs
        self.completed = 0  # trials, in this session
        self.edited: list[str] = []  # files of the command; once there is one, no job is started
        self.running: list[_TrialAttempt] = []
        self.lost_rounds = Counter[int]()  # by trial, the rounds of games lost with their worker
        self._prepared: tuple[Step, RunJob | EvaluationJob, CheckpointKey | None] | None = None
        self._first_trials: dict[int, bool] = {}  # whether each has failed
        self._seconds_left = self._flush_due = 0.0

    @property
    def has_more(self) -> bool:
        """Whether a job was prepared and has not been started."""
        return self._prepared is not None

    @property
    def should_abort(self) -> bool:
        """Whether no trial is complete, and the first to start have all failed.

        It goes by the order of starting, because failures tend to end first.
        """
        return not self.completed and sum(self._first_trials.values()) == MAX_INITIAL_FAILURES

    @property
    def round_scheduler(self) -> TrialScheduler:
        """The scheduler of a step that only plays games, which only a strategy asks for."""
        assert isinstance(self.scheduler, TrialScheduler)
        return self.scheduler

    def prepare(self, seconds_left: float) -> bool:
        self._prepared, allowance = None, self.allowance(seconds_left)
        if not self.edited and (names := self.guard.edited()):
            self.edited = names
            self.display.notify(f"{join_words(names)} changed, so no more trials are started.")
        if self.edited:
            return False
        while not self.should_abort and (step := self.scheduler.next_step(allowance)):
            if trial := self.writer.trials.get(step.run.key):  # 1 and 1.0 keep their spelling
                step = step._replace(run=trial.run)
            try:
                self._prepared = step, *self._build_job(step)
                break
            except InputError as error:  # its origin has failed, or weights have been deleted
                self.scheduler.start(step)
                self._open(step, None).end(events.JobEnded(str(error)))
        return self.has_more

    def fits(self, seconds_left: float) -> bool:
        return self.scheduler.fits(self.allowance(seconds_left))

    def start(self, submit: Submit) -> JobHandle:
        assert self._prepared
        (step, job, origin_key), self._prepared = self._prepared, None
        self.scheduler.start(step)
        origin = job.origin if isinstance(job, TrialJob) else None
        if not isinstance(job, EvaluationJob):
            job = replace(job, snapshot=self.writer.snapshot(step.run))
        # The attempt is stored first, so that a kill leaves no work unrecorded.
        handle = self._open(step, origin.rules if origin else None)
        if origin_key:
            self.writer.add_origin(handle.trial, origin_key)
        if isinstance(job, CommandJob):
            job = self._with_folder(job, handle.trial)
        if self.actors and isinstance(job, TrialJob) and cores_for(job) > 1:
            assert isinstance(handle, _TrialAttempt)
            job = replace(job, has_remote_actors=True)
            handle.actors = ActorGroup(job, submit, handle.account)
            self.actors.groups.append(handle.actors)
        trial = handle.trial
        _log.debug(
            "trial %d, attempt %d: %s", trial.number, trial.attempt, format_params(trial.run.design)
        )
        submit(job)
        return handle

    def workers_wanted(self, limit: int) -> int:
        return self.scheduler.workers_wanted(limit)

    def on_tick(self, spend: Spend, seconds_left: float) -> None:
        """Updates the display, and once a second writes the iterations that have come in."""
        self.spend, self._seconds_left = spend, seconds_left
        if self.shows_progress:
            self.display.update(self.progress)
        if time.monotonic() >= self._flush_due:
            self.writer.flush()
            self.tracking.flush()
            self._flush_due = time.monotonic() + _FLUSH_SECONDS

    def progress(self) -> SweepProgress:
        """Returns how far the sweep has come."""
        scheduler, running = self.scheduler, [(a.trial, a.seconds) for a in self.running]
        needed = scheduler.seconds_left([seconds for _, seconds in running])
        seconds_left = max(0, min(needed, self._seconds_left))
        return SweepProgress(scheduler.finished, scheduler.total, self.spend, seconds_left, running)

    def count_ending(self, trial: int, *, has_failed: bool) -> None:
        """Counts the trial with this number towards `completed` or `should_abort`."""
        if not has_failed:
            self.completed += 1
        elif trial in self._first_trials:
            self._first_trials[trial] = True

    def _build_job(self, step: Step) -> tuple[RunJob | EvaluationJob, CheckpointKey | None]:
        """Returns the step's job, and the other trial's checkpoint that it starts from, if any."""
        if step.eval_round:
            return self.round_scheduler.evaluation_job(step), None
        job = self.scheduler.training_job(step)
        if trial := self.writer.trials.get(step.run.key):  # its design may have gained an axis
            job = replace(job, seed=trial.seed)
        if isinstance(job, CommandJob):
            return job, None
        is_resumed = self.writer.resume_point(step.run).has_progress
        found = None if is_resumed else self.origins.find(step.run)
        origin, key = (found.origin, found.source) if found else (None, None)
        return replace(job, origin=origin, snapshot_seconds=self.snapshot_seconds), key

    def _with_folder(self, job: CommandJob, trial: StoredTrial) -> CommandJob:
        """Returns `job` with its folder, and the files there if a host may need to be sent them."""
        folder, files = self.writer.folders[trial].resolve(), b""
        if self.has_remote_workers and job.snapshot and not job.snapshot.state:
            with contextlib.suppress(ValueError, OSError):  # a host that shares the disk needs none
                files = pack_folder(folder / FILES_FOLDER)
        return replace(job, folder=str(folder), files=files)

    def _open(self, step: Step, origin_rules: Values | None) -> "_TrialHandle":
        """Returns the handle for a step's job. For one that trains, it stores a new attempt."""
        if step.eval_round:
            return _EvaluationRound(self, self.writer.trials[step.run.key])
        earlier = self.writer.trials.get(step.run.key)
        self.running.append(attempt := _TrialAttempt(self, step.run, origin_rules))
        is_retry = earlier and earlier.is_finished  # retries do not count towards aborting
        if len(self._first_trials) < MAX_INITIAL_FAILURES and not is_retry:
            self._first_trials[attempt.trial.number] = False
        return attempt


@dataclass(eq=False)
class _TrialHandle(JobHandle):
    """A job whose costs are charged to a trial."""

    source: TrialSource
    trial: StoredTrial
    is_trial = True

    def account(self, span: events.PhaseSpan) -> Account:
        return Account(span.phase.value, self.trial.number, self.trial.attempt, span.checkpoint)


class _TrialAttempt(_TrialHandle):
    """One attempt at a trial, from its start or from its snapshot."""

    def __init__(self, source: TrialSource, run: Run, origin_rules: Values | None) -> None:
        self._writer, self._origin_rules = source.writer, origin_rules
        self._started, self._resumed_from = time.monotonic(), self._writer.resume_point(run)
        scheduler = source.scheduler
        trial = self._writer.begin(run, scheduler.finals_stage, scheduler.doublings)
        super().__init__(source, trial)
        self._checkpoints: list[events.Checkpoint] = []  # the first and the latest with a result
        self._latest_number: int | None = None  # of any checkpoint
        self.actors: ActorGroup | None = None  # if they are on other workers
        source.tracking.start(trial)
        self._ends_with_snapshot = False

    @property
    def seconds(self) -> float:
        """The time of this attempt, with the training that it took over."""
        return self._resumed_from.train_seconds + time.monotonic() - self._started

    def record(self, event: events.ResultEvent) -> None:
        writer, trial = self._writer, self.trial
        self._ends_with_snapshot = False
        match event:
            case events.IterationStats():
                writer.add_iteration(trial, event)
                self.source.tracking.add_iteration(trial, event)
            case events.ActorRequest() if self.actors:
                self.actors.request(event)
            case events.ProgramOutput():
                save_output(writer.folders[trial], trial.attempt, event)
            case events.Snapshot():
                writer.add_snapshot(trial, event)
                self._ends_with_snapshot = not event.resume_point.stage_seconds
            case events.Checkpoint():
                self._add_checkpoint(event)

    def _add_checkpoint(self, checkpoint: events.Checkpoint) -> None:
        writer, trial = self._writer, self.trial
        if checkpoint.checkpoint == self._latest_number:  # an untrained model's second opponent
            writer.add_games(trial, checkpoint)
        else:
            writer.add_checkpoint(trial, checkpoint, self._origin_rules)
        self._latest_number = checkpoint.checkpoint
        self.source.tracking.add_checkpoint(trial, checkpoint)
        if strength_of(checkpoint, writer.study.objective) is not None:
            self._checkpoints[1:] = [checkpoint]

    def _missing_result(self) -> str | None:
        """Returns a message if a program had results, but no trained one that ranks it."""
        objective, ranked = self._writer.study.objective, self._checkpoints[-1:]
        has_result = any(c.checkpoint and strength_of(c, objective) is not None for c in ranked)
        if has_result or not (self._writer.study.is_self_reported and self._latest_number):
            return None
        return (
            f"it printed no result against {objective.opponent}, which the study ranks by; for "
            "another opponent, set objective.opponent in a new study"
        )

    def end(self, event: events.JobEnded) -> None:
        source, trial, objective = self.source, self.trial, self._writer.study.objective
        self._dismiss_actors()
        if not (event.failure or event.is_deadline_reached):
            event = replace(event, failure=self._missing_result())
        if event.failure and event.is_snapshot_unusable:
            self._writer.snapshots.drop(trial)
            self.lose(event.failure)
        elif event.is_deadline_reached:
            self.pause()
            self._put_back("its job's wall time is nearly over")
        elif self._ends_with_snapshot and not event.failure:  # paused at its target stage
            self.pause()
            source.running.remove(self)
            source.scheduler.finish(trial.run)
            rate = format_result(self._checkpoints, objective)
            result = f"at checkpoint {self._checkpoints[-1].checkpoint}, {rate}"
            source.display.trial_stopped(trial, result, source.progress())
        else:
            if event.failure and self._resumed_from.stage_seconds and not self._checkpoints:
                self._writer.snapshots.drop(trial)  # a retry would meet the same files again
            self._writer.end(trial, event.failure, event.traceback)
            self._finish(event.failure)

    def lose(self, reason: str) -> None:
        self._dismiss_actors()
        if failure := self._writer.lose(self.trial, reason):  # it has been lost too often
            self._finish(failure)
        else:
            self.source.tracking.stop(self.trial, PAUSED)
            self._put_back(reason)

    def pause(self) -> None:
        self._writer.pause(self.trial)
        self.source.tracking.stop(self.trial, PAUSED)

    def _dismiss_actors(self) -> None:
        if self.actors and not self.actors.is_closed:
            self.actors.close()

    def _put_back(self, reason: str) -> None:
        source, run = self.source, self.trial.run
        source.running.remove(self)
        source.scheduler.put_back(run)
        source.display.trial_lost(self.trial, reason, self._writer.resume_point(run))

    def _finish(self, failure: str | None) -> None:
        source, trial = self.source, self.trial
        source.running.remove(self)
        source.count_ending(trial.number, has_failed=bool(failure))
        is_whole = not failure and not self._resumed_from.has_progress
        source.scheduler.finish(trial.run, time.monotonic() - self._started if is_whole else None)
        source.tracking.stop(trial, FAILED if failure else COMPLETE)
        objective = self._writer.study.objective
        result = f"failed: {failure}" if failure else format_result(self._checkpoints, objective)
        source.display.trial_stopped(trial, result, source.progress())


class _EvaluationRound(_TrialHandle):
    """A later round of a checkpoint's evaluation games."""

    def record(self, event: events.ResultEvent) -> None:
        if isinstance(event, events.Checkpoint):
            self.source.writer.add_games(self.trial, event)
            self.source.tracking.add_games(self.trial, event.checkpoint)

    def end(self, event: events.JobEnded) -> None:
        source, trial = self.source, self.trial
        if failure := event.failure:
            source.display.notify(f"trial {trial.number} could not play more games: {failure}")
            source.round_scheduler.skip_rounds(trial.run)
        else:
            source.scheduler.finish(trial.run)

    def lose(self, reason: str) -> None:
        self.source.lost_rounds[self.trial.number] += 1
        if self.source.lost_rounds[self.trial.number] < MAX_LOST_ATTEMPTS:
            self.source.scheduler.put_back(self.trial.run)
        else:
            self.end(events.JobEnded(reason))
