"""One call's work at one site: puts its parts together, and takes them apart however it ends."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

from engines.jobs import Job
from explore.errors import InputError
from explore.estimator import RuntimeEstimator
from explore.space.space import Space
from explore.store.database import Database
from explore.store.frames import RecordedFrames
from explore.store.ledger import LedgerWriter, stored_meters
from explore.store.matches import MatchStore
from explore.store.origins import OriginResolver
from explore.store.queries import trial_durations
from explore.store.study import RecordedStudy
from explore.store.writer import StudyWriter
from explore.strategies import GRID
from explore.sweep.backend import ExecutionBackend, SessionContext
from explore.sweep.driver import INTERRUPTED, Driver, JobSource
from explore.sweep.limits import Caps, Spend, Watchdog, WorkerLimits
from explore.sweep.matches import EvalTimeBudget, FinalEvaluation, MatchSource, RatingOptions
from explore.sweep.progress import ProgressDisplay
from explore.sweep.scheduler import GridScheduler, TrialScheduler
from explore.sweep.trials import TrialSource
from measure.node import Node
from measure.results import TotalCost, total_cost
from measure.text import pluralize
from measure.units import format_duration


@dataclass(frozen=True)
class Session:
    database: Database
    study: RecordedStudy
    backend: ExecutionBackend
    display: ProgressDisplay
    caps: Caps = field(default_factory=Caps)
    called: float = field(default_factory=time.monotonic)  # the cap on time counts from then
    worker_limits: WorkerLimits = field(default_factory=WorkerLimits)

    def require_same_node_type(self, remedy: str) -> None:
        """The first node that a study runs on sets the kind."""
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

    def spend(self, workers: int) -> Spend:
        """The study's, before this sitting's meters start."""
        total, nodes = self._spent_before, self.backend.nodes(workers)
        return Spend(total.node_seconds or 0, total.joules, time.monotonic() - self.called, nodes)

    def run(
        self, programmes: Sequence[JobSource], warm_up: Sequence[Job], workers: int
    ) -> str | None:
        """Returns what ended the work early, as `Driver.run` does."""
        self._need_energy(is_known=self._spent_before.joules is not None)
        notify = self.display.notify
        terms = SessionContext(
            workers, warm_up, partial(self.spend, workers), self._ledger_writer, notify
        )
        with (
            _interruptible() as interrupt,
            self.database.backend.sweep_mode(notify),
            self.backend.open(terms) as (executor, cost_tracker),
            self.display.showing(),
        ):
            watchdog = Watchdog(executor, self.worker_limits)
            driver = Driver(
                programmes, self.caps, workers, executor, watchdog, cost_tracker, interrupt
            )
            return driver.run()

    def _ledger_writer(self, node: Node, workers: int, methods: Mapping[str, str]) -> LedgerWriter:
        self._need_energy(is_known=bool(methods))
        return LedgerWriter(self.database, self.study, node, workers, methods)

    def _need_energy(self, *, is_known: bool) -> None:
        if (cap := self.caps.on_energy) and not is_known:
            raise InputError(f"--{cap} cannot be kept: some of this study's energy is unknown")

    @cached_property
    def _spent_before(self) -> TotalCost:
        return total_cost(RecordedFrames(self.database, self.study).ledger)


@contextmanager
def _interruptible() -> Iterator[threading.Event]:
    """Turns requests to stop into a flag, so that they never land in the middle of a write."""
    flag = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    if is_main and hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        numbers.append(signal.SIGHUP)  # under nohup it stays ignored
    previous = {number: signal.signal(number, lambda *_: flag.set()) for number in numbers}
    try:
        yield flag
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


# Runs what is left of a space, as far as the caps allow.

FAILURES = "failures"  # what ends a sweep whose first trials all fail
_START_UP_SECONDS, _SLACK = 60, 2  # in a suggested cap: time to compile, and for a slow core


def run_sweep(
    space: Space,
    writer: StudyWriter,
    session: Session,
    origins: OriginResolver,
    *,
    mix_nodes: bool = False,
    rating_share: float = 0,
    retry_failed: bool = False,
) -> str | None:
    """Returns what ended its trials early, as `Driver.run` does, or FAILURES."""
    backend, caps, display = session.backend, session.caps, session.display
    workers = backend.workers
    estimator = RuntimeEstimator(
        space, trial_durations(writer.database, writer.study), backend.oversubscription
    )
    agenda: TrialScheduler
    programmes: list[JobSource] = []
    if space.strategy == GRID:
        agenda = GridScheduler(
            space, writer.trials, caps.trials, estimator, retry_failed=retry_failed
        )
    else:
        from explore.sweep.scheduler import (
            AdaptiveScheduler,  # a grid has no need of these slow imports
        )
        from explore.sweep.trials import EvaluationSource

        terms = caps.trials, workers, backend.oversubscription
        agenda = AdaptiveScheduler(space, writer, *terms, retry_failed=retry_failed)
        programmes.append(EvaluationSource(agenda, writer, display))

    def ending(cap: str | None, spend: Spend) -> str | None:
        """Given the cap on spending that was met, if any."""
        if cap and not writer.trials:
            seconds = max(sum(estimator.mean), sum(estimator.of(next(iter(space)))))
            raise InputError(_too_small(cap, caps, spend, seconds))
        agenda.close()
        return cap or ("max-trials" if agenda.is_capped else None)

    matches = MatchSource(
        MatchStore(writer.database, writer.study), RatingOptions(), writer.out, display
    )
    has_league = bool(rating_share) and matches.is_league
    if has_league and not agenda.waiting(1):  # else it is drawn up when the trials have ended
        matches.plan()
    if not (agenda.waiting(1) or matches.waiting):
        return ending(None, session.spend(workers))
    origins.check()
    if not has_league:
        workers = agenda.waiting(workers)
    if not mix_nodes:
        session.require_same_node_type(
            "Start a new study with --study NAME, or pool them all the same with --mix-nodes."
        )
    seconds_left, cap = caps.nearest(session.spend(workers))
    reserve = EvalTimeBudget(rating_share)
    snapshot_seconds = session.worker_limits.snapshot_seconds
    trials = TrialSource(
        agenda, writer, origins, display, workers, reserve.leaves, snapshot_seconds
    )
    if not (matches if matches.waiting else trials).fits(seconds_left):
        return ending(cap, session.spend(workers))
    display.notify(_opening(space, agenda, workers))
    programmes.append(trials)
    warm_up: list[Job] = [*space.warm_up_jobs()]
    if rating_share:
        programmes.append(FinalEvaluation(trials, matches, reserve))
        warm_up += matches.warm_up()
    stopped_by = session.run(programmes, warm_up, workers)
    if stopped_by == INTERRUPTED:
        return stopped_by
    has_more = agenda.waiting(1)
    if trials.is_hopeless and has_more:
        return FAILURES
    is_cut_short = has_more or trials.is_busy or (has_league and matches.waiting)
    seconds_left, cap = caps.nearest(trials.spend)
    cap_met = stopped_by or (cap if math.isfinite(seconds_left) else None)
    return ending(cap_met if is_cut_short else None, trials.spend)


def _opening(space: Space, agenda: TrialScheduler, workers: int) -> str:
    start = f"Starting {pluralize(workers, 'worker')}."
    if not space.game_spec.is_compiled:
        start = f"Its rules are called through Python, which is slower. {start}"
    if space.strategy == GRID:
        return f"Study {space.name}: {agenda.finished:,} of {space.runs:,} runs are done. {start}"
    seeds = " With repeats: 1, it can give no design a second seed." * (space.repeats == 1)
    so_far = f"{pluralize(agenda.total, 'run')} so far, and {space.strategy} chooses the next."
    return f"Study {space.name}: {so_far}{seeds} {start}"


def _too_small(cap: str, caps: Caps, spend: Spend, trial_seconds: float) -> str:
    enough = caps.enough(cap, spend, _START_UP_SECONDS + _SLACK * trial_seconds)
    return (
        f"--{cap} is too small for one trial, which takes about {format_duration(trial_seconds)} "
        f"once the workers have started. Use --{cap} {enough} or more, or a shorter --budget."
    )
