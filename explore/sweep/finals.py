"""Runs the finals, which follow a sweep's trials: see `measure.finals` for who gets which seeds.

They go in rounds. Each is planned from the store when the one before has ended, so a new call goes
on wherever the last was stopped. If the leaders saturate the objective, a round is a *play-off*, in
which their trials meet the game's stronger baselines and the networks of the first three leaders.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from engines.jobs import RunJob
from engines.player_specs import RANDOM
from explore.space.space import Run, Space
from explore.store.frames import RecordedFrames
from explore.store.matches import MatchStore
from explore.store.schema import FAILED, PAUSED
from explore.store.writer import StudyWriter
from explore.strategies.history import Step
from explore.sweep.driver import JobHandle, JobSource, Submit
from explore.sweep.limits import MIN_FINALS_SEEDS, Spend
from explore.sweep.matches import CheckpointId, MatchSource
from explore.sweep.scheduler import StepScheduler
from explore.sweep.trials import TrialSource
from measure import finals, ranking
from measure.results import PLAYOFF, RACE
from measure.standings import Standings
from measure.text import pluralize

_PRICED_LEADERS = 5  # whose trials give the cost of a seed
_SEED_SLACK = 0.1  # a share that all but pays for a seed buys it, whatever the clock's jitter
_PLAYOFF_PEERS = 3
_MAX_PLAYOFF_ENTRANTS = 16  # designs, in one round


class FinalsScheduler(StepScheduler):
    """Offers the seeds of the current round, after any that an earlier call left unfinished.

    Their repeats count down from −1, so that no later run of the space can have the same seed.
    """

    def __init__(self, space: Space, writer: StudyWriter, *, retry_failed: bool) -> None:
        self._space, self._writer = space, writer
        self.seed_seconds = 0.0  # that one is expected to take
        unfinished = (PAUSED, FAILED) if retry_failed else (PAUSED,)
        trials = [trial for trial in writer.trials.values() if trial.run.is_final]
        self._queue = deque(t.run for t in trials if t.state in unfinished and space.keeps(t.run))
        self._running: list[Run] = []
        self._lowest_repeat = min((trial.run.repeat for trial in trials), default=0)

    def add_round(self, stage: str, runs: Sequence[Run], doublings: int) -> None:
        """Queues a new seed, for this `stage` of the finals, of the design of each of `runs`.

        Each has so many `doublings` of the budget.
        """
        self.finals_stage, self.doublings = stage, doublings
        for run in runs:
            self._lowest_repeat -= 1
            self._queue.append(Run(run.design, self._lowest_repeat))

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def finished(self) -> int:
        return self.total - len(self._queue) - len(self._running)

    @property
    def total(self) -> int:
        return -self._lowest_repeat

    def seconds_left(self, running_seconds: Sequence[float]) -> float:
        return math.inf

    def workers_wanted(self, limit: int) -> int:
        return min(limit, len(self._queue))

    def next_step(self, allowance: float) -> Step | None:
        return Step(self._queue[0], self._space.evaluation.checkpoints) if self._queue else None

    def fits(self, allowance: float) -> bool:
        done = self._writer.resume_point(self._queue[0]).train_seconds
        return max(0, self.seed_seconds - done) < allowance

    def training_job(self, step: Step) -> RunJob:
        trial, space = self._writer.trials.get(step.run.key), self._space
        if doublings := trial.doublings if trial else self.doublings:
            space = space.with_longer_budget(2**doublings)
        return space.job(step.run)

    def start(self, step: Step) -> None:
        self._queue.remove(step.run)
        self._running.append(step.run)

    def finish(self, run: Run, full_run_seconds: float | None = None) -> None:
        self._running.remove(run)

    def put_back(self, run: Run) -> None:
        self._running.remove(run)
        self._queue.appendleft(run)


@dataclass(eq=False)
class Finals(JobSource):
    """The jobs of the finals, for when the `trials` have none left to start, and none running."""

    trials: TrialSource
    scheduler: FinalsScheduler
    seeds: TrialSource  # of that scheduler
    playoff: MatchSource | None  # None if the agent cannot be played
    share: float  # of the cost of the study's trials, these included
    workers: int
    max_trials: int | None
    allowance: Callable[[float], float]  # the part of the seconds until a cap that they may take

    def __post_init__(self) -> None:
        self._is_over = False
        self._next: JobSource = self.seeds

    @property
    def is_busy(self) -> bool:
        """Whether any of its jobs is under way."""
        return self.scheduler.is_busy or bool(self.playoff and self.playoff.running)

    def prepare(self, seconds_left: float) -> bool:
        trials = self.trials
        if trials.scheduler.is_busy or trials.should_abort or trials.edited:
            return False
        if not (self._is_over or self.is_busy or self.workers_wanted(1)):
            self._plan(self.allowance(seconds_left))
            self._is_over = not self.workers_wanted(1)
        for source in filter(None, (self.playoff, self.seeds)):
            if source.prepare(seconds_left):
                self._next = source
                return True
        return False

    def fits(self, seconds_left: float) -> bool:
        return self._next.fits(seconds_left)

    def start(self, submit: Submit) -> JobHandle:
        self.trials.shows_progress = False
        return self._next.start(submit)

    def workers_wanted(self, limit: int) -> int:
        sources = filter(None, (self.playoff, self.seeds))
        return min(limit, sum(source.workers_wanted(limit) for source in sources))

    def on_tick(self, spend: Spend, seconds_left: float) -> None:
        if not self.trials.shows_progress:
            self.seeds.on_tick(spend, seconds_left)

    def _plan(self, allowance: float) -> None:
        """Queues the next round, if the share and the `allowance` have room for one."""
        writer = self.trials.writer
        study = writer.database.recorded_studies()[writer.study.name]
        frames = MatchStore(writer.database, study).frames()
        standings = Standings(frames.results)
        if len(standings.order) < 2:
            return
        in_share, seconds = self._seeds_in_share(frames, standings)
        in_time = allowance / seconds
        doublings = finals.seed_doublings(standings, min(in_share, self.workers * in_time), in_time)
        in_share, self.scheduler.seed_seconds = in_share / 2**doublings, seconds * 2**doublings
        has_room = allowance > 0 and (in_share > 0 or not study.playoff)
        if self.playoff and has_room and not standings.has_horizon:
            self._plan_playoff(self.playoff, standings)
            if self.playoff.waiting:
                return
        affordable = math.floor(in_share + _SEED_SLACK)
        if affordable < MIN_FINALS_SEEDS and frames.finals_stages.empty:
            return
        stage, designs = finals.next_round(standings, affordable, self.workers, doublings)
        if designs and (in_caps := self._seeds_in_caps(allowance)) < affordable:
            stage, designs = finals.next_round(standings, int(in_caps), self.workers, doublings)
            if not designs or (in_caps < MIN_FINALS_SEEDS and frames.finals_stages.empty):
                self.seeds.display.notify("A cap leaves no room for more seeds of the finals.")
                return
        runs = {trial.number: trial.run for trial in writer.trials.values()}
        first_trials = standings.design_of.drop_duplicates().index
        self.scheduler.add_round(
            stage, [runs[first_trials[design]] for design in designs], doublings
        )
        if designs:
            whose = "of the contenders" if stage == RACE else "to confirm the pick"
            length = f", at {2**doublings:,} times the budget" if doublings else ""
            self.seeds.display.notify(f"Finals: {pluralize(len(designs), 'seed')} {whose}{length}.")

    def _seeds_in_caps(self, allowance: float) -> float:
        """Returns how many more seeds the caps have room for, which may be infinite."""
        seeds = math.inf
        if allowance < math.inf:
            seeds = self.workers * (max(0, allowance) // self.scheduler.seed_seconds)
        if self.max_trials is not None:
            seeds = min(seeds, self.max_trials - len(self.trials.writer.trials))
        return seeds

    def _seeds_in_share(self, frames: RecordedFrames, standings: Standings) -> tuple[float, float]:
        """Returns how many more seeds of one budget the share pays for, and the seconds of one."""
        ledger, rows = frames.ledger, standings.rows
        is_ours = ledger.trial.isin(frames.finals_stages.index) | (ledger.phase == PLAYOFF)
        others = ledger.node_hours[ledger.trial.notna() & ~is_ours].sum()
        left = others * self.share / (1 - self.share) - ledger.node_hours[is_ours].sum()
        leading = rows.trial[rows.is_last & rows.design.isin(standings.order[:_PRICED_LEADERS])]
        costs = ledger[ledger.trial.isin(leading)].groupby("trial")[["node_hours", "wall_seconds"]]
        hours, seconds = costs.sum().mean().fillna(0).clip(lower=1e-9)
        return left / hours, seconds

    def _plan_playoff(self, playoff: MatchSource, standings: Standings) -> None:
        """Queues the contenders' missing matches, if there is a play-off or one is called for."""
        rows = standings.ranked_ends
        players = [*map(CheckpointId, rows.trial.tolist(), rows.checkpoint.tolist())]
        designs, study = rows.design.tolist(), playoff.store.study
        if not study.playoff:
            if not standings.is_saturated:
                return
            weak = RANDOM, study.objective.opponent
            baselines = [name for name in study.spec.default_opponents if name not in weak]
            peers = [players[designs.index(design)] for design in standings.order[:_PLAYOFF_PEERS]]
            playoff.store.set_playoff([*baselines, *map(str, peers)])
        is_contender = ranking.may_be_best(standings.chances, standings.pick)
        is_contender[standings.order[:_PLAYOFF_PEERS]] = True
        is_new = ~rows.trial.isin(standings.study.playoff.index).to_numpy()
        waiting = set(rows.design[is_new])
        entrants = [d for d in standings.order if is_contender[d] and d in waiting]
        entrants = entrants[:_MAX_PLAYOFF_ENTRANTS]
        playoff.plan_playoff([p for p, d in zip(players, designs, strict=True) if d in entrants])
