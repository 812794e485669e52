"""Puts a sweep's parts together, runs it, and says why it stopped."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from engines.alphazero import ACTORS
from engines.games import GAMES
from engines.jobs import Job
from explore.errors import InputError
from explore.estimator import RuntimeEstimator
from explore.space.space import Space
from explore.store.checkpoints import OriginResolver
from explore.store.database import Database
from explore.store.frames import RecordedFrames
from explore.store.ledger import LedgerWriter, stored_meters
from explore.store.matches import MatchStore
from explore.store.queries import scoring_versions, trial_durations
from explore.store.schema import FIRST_SCORING
from explore.store.study import RecordedStudy
from explore.store.writer import StudyWriter
from explore.sweep.actors import ActorSource
from explore.sweep.backend import ExecutionBackend, LocalBackend, SessionContext
from explore.sweep.driver import INTERRUPTED, Driver, JobSource
from explore.sweep.file_guard import FileGuard
from explore.sweep.finals import Finals, FinalsScheduler
from explore.sweep.limits import MIN_FINALS_SEEDS, Caps, Spend, Watchdog, WorkerLimits
from explore.sweep.matches import MatchSource, RatingOptions
from explore.sweep.progress import ProgressDisplay
from explore.sweep.rating import RatingMatches, TimeShares
from explore.sweep.scheduler import TrialScheduler
from explore.sweep.trials import TrialSource
from explore.tracking import Tracking
from measure import system
from measure.node import Node
from measure.results import TotalCost, total_cost
from measure.text import pluralize
from measure.units import format_duration

FAILURES, MAX_TRIALS = "failures", "max-trials"  # reasons to stop, beside the driver's
EDITED = "edited"  # a file that the command names
# A suggested cap allows so long to start and compile, and so many times a trial's estimate.
_START_UP_SECONDS, _SLOW_CORE_FACTOR = 60, 2


@dataclass(frozen=True)
class Session:
    """One call of `run`, `rate` or `forecast --probe`: its study, its workers and its limits."""

    database: Database
    study: RecordedStudy
    backend: ExecutionBackend
    display: ProgressDisplay
    caps: Caps = field(default_factory=Caps)
    started: float = field(default_factory=time.monotonic)  # the cap on time counts from then
    worker_limits: WorkerLimits = field(default_factory=WorkerLimits)

    def run(self, sources: Sequence[JobSource], warm_up: Sequence[Job], workers: int) -> str | None:
        """Starts the meters and the workers, runs the driver, and stops them however it ends.

        The `sources` are in order of priority, and `workers` is the number to start with. A worker
        first runs the tiny `warm_up` jobs, so that no real job pays for imports or compilation.
        Returns INTERRUPTED, the name of a cap that held a job back, or None.
        """
        self._check_energy_cap(is_energy_known=self._earlier_cost.joules is not None)
        notify, spend = self.display.notify, partial(self.spend, workers)
        context = SessionContext(workers, warm_up, spend, self._open_ledger, notify)
        with (
            _catching_signals(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as interrupt,
            self.database.backend.sweep_mode(notify),
            self.backend.open(context) as (executor, costs),
            self.display.showing(),
        ):
            watchdog = Watchdog(executor, self.worker_limits)
            return Driver(sources, self.caps, workers, executor, watchdog, costs, interrupt).run()

    def spend(self, workers: int) -> Spend:
        """Returns the study's spend before this session, and its rate with so many `workers`."""
        cost, nodes = self._earlier_cost, self.backend.nodes(workers)
        return Spend(cost.node_seconds or 0, cost.joules, time.monotonic() - self.started, nodes)

    def require_same_node_type(self, remedy: str) -> None:
        """Has the backend refuse a node unlike the study's, with `remedy` in the message."""
        earlier = [meter.node for meter in stored_meters(self.database, self.study)]

        def check(node: Node) -> None:
            if not earlier:
                earlier.append(node)
            elif not any(map(node.is_same_type, earlier)):
                raise InputError(
                    f"Study '{self.study.name}' was run on another kind of node, so its costs "
                    f"would not compare:\n  then: {earlier[-1]}\n  now:  {node}\n{remedy}"
                )

        self.backend.add_node_check(check)

    def check_scoring(self, *, mix_scoring: bool) -> None:
        """Tells of results that the first release scored, before newer ones join them.

        Raises InputError where those may be far out, unless `mix_scoring` is set or they have been
        joined before. In our own games with two opening plies or more, a few openings differ.
        """
        study = self.study
        if scoring_versions(self.database, study) != {FIRST_SCORING}:
            return
        said = f"Study '{study.name}' has results that an earlier az-explore scored"
        if mix_scoring or (
            study.game in GAMES and study.agent.can_play and study.evaluation.opening_plies >= 2
        ):
            self.display.notify(f"{said}; the report will say so. CHANGELOG.md has what changed.")
        else:
            cause = (
                "misread a trainer's lines"
                if study.program
                else "lengthened repeated openings, and misread some draws"
            )
            raise InputError(
                f"{said}, which {cause}; see CHANGELOG.md. Start a new study with --study NAME, "
                "or add to them all the same with --mix-scoring."
            )

    def _open_ledger(self, node: Node, workers: int, methods: Mapping[str, str]) -> LedgerWriter:
        self._check_energy_cap(is_energy_known=bool(methods))
        return LedgerWriter(self.database, self.study, node, workers, methods)

    def _check_energy_cap(self, *, is_energy_known: bool) -> None:
        if (cap := self.caps.needing_energy) and not is_energy_known:
            raise InputError(f"--{cap} cannot be kept: some of this study's energy is unknown")

    @cached_property
    def _earlier_cost(self) -> TotalCost:
        return total_cost(RecordedFrames(self.database, self.study).ledger)


def run_sweep(
    space: Space,
    writer: StudyWriter,
    session: Session,
    origins: OriginResolver,
    guard: FileGuard,
    tracking: Tracking,
    *,
    mix_nodes: bool = False,
    mix_scoring: bool = False,
    rating_share: float = 0,
    retry_failed: bool = False,
) -> str | None:
    """Runs what is left of a space, then its finals and rating games, as far as the caps allow.

    Args:
        space: The space to run.
        writer: The writer of its study.
        session: The workers and their limits.
        origins: The finder of the checkpoints that trials start from.
        guard: The guard of a command's files.
        tracking: The trackers that results are streamed to.
        mix_nodes: Whether to allow a kind of node other than the study's.
        mix_scoring: Whether to add to results that an earlier version may have got wrong.
        rating_share: The finals' share of the cost. With 0 there are none, and no rating games.
        retry_failed: Whether to run failed trials again.

    Returns:
        Why work is left: INTERRUPTED, FAILURES, EDITED or a cap's name. None if there is none.

    Raises:
        InputError: If a cap lets a new study start no trial at all. It names one that would.
    """
    backend, caps, display = session.backend, session.caps, session.display
    durations = trial_durations(writer.database, writer.study)
    estimator = RuntimeEstimator(space, durations, backend.oversubscription)
    is_remote = not isinstance(backend, LocalBackend)
    actors = ActorSource() if is_remote and space.can_span_hosts else None
    workers_per_trial = space.cores if actors else 1
    at_once = max(1, backend.workers // workers_per_trial)  # trials
    scheduler = TrialScheduler(
        space, writer, estimator, at_once, caps.trials, retry_failed, origins.is_ready
    )
    match_store = MatchStore(writer.database, writer.study)
    matches = MatchSource(match_store, RatingOptions(), writer.out, display)
    has_matches = rating_share > 0 and space.agent_spec.can_play
    has_league, has_finals = (
        has_matches and matches.is_league,
        rating_share > 0 and space.has_finals,
    )
    trial_workers = min(backend.workers, workers_per_trial * scheduler.workers_wanted(at_once))
    if has_league and not trial_workers:  # else it is planned when the trials have ended
        matches.plan()
    workers = backend.workers if has_league else trial_workers or backend.workers

    def min_finals_seconds() -> float:
        return (
            sum(estimator.mean) * math.ceil(MIN_FINALS_SEEDS / at_once) if has_finals else math.inf
        )

    shares = TimeShares(rating_share, min_finals_seconds, has_matches=has_matches)
    trials = TrialSource(
        scheduler,
        writer,
        origins,
        display,
        session.spend(workers),
        shares.left_for_trials,
        session.worker_limits.snapshot_seconds,
        guard,
        tracking,
        has_remote_workers=is_remote,
        actors=actors,
    )
    finals = None
    if has_finals:
        seeds = FinalsScheduler(space, writer, retry_failed=retry_failed)
        playoff = MatchSource(match_store, RatingOptions(), writer.out, display)
        finals = Finals(
            trials,
            seeds,
            replace(trials, scheduler=seeds, allowance=shares.left_for_finals),
            playoff if has_matches else None,
            rating_share,
            at_once,
            caps.trials,
            shares.left_for_finals,
        )

    seconds_left, cap = caps.nearest(session.spend(workers))
    first: JobSource | None = trials if trial_workers else matches if matches.waiting else None
    if finals and not first and finals.prepare(seconds_left):
        first, workers = finals, min(workers, workers_per_trial * finals.workers_wanted(workers))
    halted_by = None
    if first:
        origins.check()
        guard.check()
        session.check_scoring(mix_scoring=mix_scoring)
        if not mix_nodes:
            session.require_same_node_type(
                "Start a new study with --study NAME, or pool them all the same with --mix-nodes."
            )
        halted_by = cap
        if first.fits(seconds_left):
            display.notify(_opening_line(space, scheduler, workers))
            sources: list[JobSource] = [each for each in (actors, trials, finals) if each]
            warm_up: list[Job] = [*space.warm_up_jobs(has_remote_actors=actors is not None)]
            if has_matches:
                sources.append(RatingMatches(trials, finals, matches, shares))
                warm_up += matches.warm_up()
            halted_by = session.run(sources, warm_up, workers)
        if finals and (edited := finals.seeds.edited):
            trials.edited = edited

    is_league_left = has_league and matches.waiting > 0
    reason = _stop_reason(
        halted_by, trials, caps, is_league_left=is_league_left, is_capped=scheduler.is_capped
    )
    if reason not in (None, INTERRUPTED, MAX_TRIALS, EDITED) and not writer.trials:
        seconds = max(sum(estimator.mean), sum(estimator.predict(next(iter(space)))))
        needed = _START_UP_SECONDS + _SLOW_CORE_FACTOR * seconds
        enough = caps.suggest(str(reason), trials.spend, needed)
        raise InputError(
            f"--{reason} is too small for one trial, which takes about {format_duration(seconds)} "
            f"once the workers have started. Use --{reason} {enough} or more, "
            "or a shorter --budget."
        )
    if reason != INTERRUPTED:
        scheduler.close()
    return reason


def _stop_reason(
    halted_by: str | None, trials: TrialSource, caps: Caps, *, is_league_left: bool, is_capped: bool
) -> str | None:
    """Returns why a sweep has left work undone, given what `halted_by` its jobs, if anything.

    A cap that cuts short only the finals or fresh games is no reason: they fill the time they have.
    """
    if halted_by == INTERRUPTED:
        return INTERRUPTED
    has_trials_left = trials.workers_wanted(1) > 0
    if has_trials_left and trials.should_abort:
        return FAILURES
    if trials.edited and (has_trials_left or not trials.shows_progress):
        return EDITED
    if has_trials_left or trials.scheduler.is_busy or is_league_left:
        if halted_by:
            return halted_by
        seconds_left, cap = caps.nearest(trials.spend)
        if math.isfinite(seconds_left):  # the strategy itself found nothing that fits
            return cap
    return MAX_TRIALS if is_capped else None


def _opening_line(space: Space, scheduler: TrialScheduler, workers: int) -> str:
    if scheduler.is_adaptive:
        runs = pluralize(scheduler.total, "run")
        sentences = [f"Study {space.name}: {runs} so far, and {space.strategy} chooses the next."]
        if space.repeats == 1:
            sentences.append("With repeats: 1, it can give no design a second seed.")
    else:
        sentences = [f"Study {space.name}: {scheduler.finished:,} of {space.runs:,} runs are done."]
    if not space.program and ACTORS not in space.axes and space.cores > 1:
        sentences.append(f"A trial has {pluralize(int(space.values_of(ACTORS)[0]), 'actor')}.")
    if not space.game_spec.is_compiled:
        sentences.append("Its rules are called through Python, which is slower.")
    return " ".join([*sentences, f"Starting {pluralize(workers, 'worker')}."])


def outliving_terminal() -> AbstractContextManager[object]:
    """Lets the work in a `with` block finish if the terminal is closed, but for a session in it."""
    return nullcontext() if system.IS_WINDOWS else _catching_signals(signal.SIGHUP)


@contextmanager
def _catching_signals(*wanted: signal.Signals) -> Iterator[threading.Event]:
    """Turns the `wanted` signals into a flag, so that they never land in the middle of a write."""
    flag, numbers = threading.Event(), []
    if threading.current_thread() is threading.main_thread():
        is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        numbers = [number for number in wanted if not (is_nohup and number == signal.SIGHUP)]
    previous = {number: signal.signal(number, lambda *_: flag.set()) for number in numbers}
    try:
        yield flag
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
