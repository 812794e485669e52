"""Replays a strategy on a finished study, with recorded checkpoints in place of workers.

The strategy sees a result only after paying for it, and at first knows only the study's mean cost.
The simulation has one worker. Start-up and snapshots are free, and a game costs the same in a batch
of any size, which flatters the strategies that stop their games early.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

from engines.settings import Values
from explore.errors import InputError
from explore.space.grid import Axis
from explore.store.schema import COMPLETE, FAILED, PAUSED
from explore.strategies.base import Strategy
from explore.strategies.history import Domain, History, RunRecord, StageResult, Step
from measure.results import design_numbers, to_records
from measure.sequential import games_by_round

_COST_COLUMNS = ("node_hours", "energy_mwh", "train_seconds")  # the first with no gaps is used
_GAMES_PER_NUMBER = 100  # for which a result that is no rate stands, as in a live sweep
_ROUNDING_SLACK = 1 + 1e-9  # so that a spend of 1 pays for the whole study


class RecordedCheckpoint(NamedTuple):
    """A checkpoint's evaluation games, as in `StageResult`, and its costs."""

    points: float
    games: int
    draws: int
    training_cost: float  # up to here, with all else that no strategy could save
    evaluation_cost: float  # of its own games


class RecordedTrial(NamedTuple):
    """A trial that was completed or that failed."""

    checkpoints: dict[int, RecordedCheckpoint]  # by stage
    cost: float
    has_failed: bool
    pause_cost: float  # of training from a checkpoint to the end of its iteration
    failure_rate: float = 0  # that it counts as if it has failed: no wins, or the worst number

    @property
    def last(self) -> RecordedCheckpoint:
        """The last checkpoint, or for a failed trial one with the `failure_rate`."""
        if self.has_failed:
            return RecordedCheckpoint(self.failure_rate, 1, 0, 0, 0)
        return self.checkpoints[max(self.checkpoints)]


class TabularBenchmark(Domain):
    """A finished study as a domain, which knows what each step would cost and show.

    Each of the `designs` has a trial for each of its seeds in `trials_by_design`. `number_sign` is
    as in `Domain`.
    """

    def __init__(
        self,
        designs: Sequence[Values],
        trials_by_design: Sequence[Sequence[RecordedTrial]],
        number_sign: int = 0,
    ) -> None:
        self.number_sign = number_sign
        self.designs, self.trials_by_design, self.size = designs, trials_by_design, len(designs)
        self.axes = {
            name: Axis(name, tuple(dict.fromkeys(each[name] for each in designs if name in each)))
            for name in sorted({name for design in designs for name in design})
        }
        self._indices = {tuple(map(d.get, self.axes)): index for index, d in enumerate(designs)}
        self._points = np.array([*map(self.point_of, designs)]).reshape(self.size, len(self.axes))
        trials = list(itertools.chain(*trials_by_design))
        complete = [trial for trial in trials if not trial.has_failed]
        checkpoints = [each for trial in complete for each in trial.checkpoints.values()]
        per_game = sum(c.evaluation_cost for c in checkpoints) / sum(c.games for c in checkpoints)
        self._mean_cost = fmean(trial.last.training_cost for trial in complete), per_game
        games = round(np.median([trial.last.games for trial in complete]))
        self.round_games = games_by_round(games) if per_game and not number_sign else [games]
        self.stage_fractions = _stage_fractions(complete)
        self.run_cost = fmean(trial.cost for trial in complete)  # of an average trial
        self.cost = sum(trial.cost for trial in trials)  # of the whole study

    def __iter__(self) -> Iterator[Values]:
        return iter(self.designs)

    def design_at(self, point: Iterable[float]) -> Values:
        """Returns the recorded design that is nearest to `point`."""
        pairs = zip(self.axes.values(), point, strict=True)
        positions = [axis.position_of(axis.at(x)) for axis, x in pairs]
        return self.designs[int(np.nansum((self._points - positions) ** 2, axis=1).argmin())]

    def max_seeds(self, design: Values) -> int:
        return len(self.trials_by_design[self.index_of(design)])

    def prior_cost(self, design: Values) -> tuple[float, float]:
        return self._mean_cost

    def shuffled_trials(self, rng: np.random.Generator) -> list[list[RecordedTrial]]:
        """Returns each design's trials in a random order."""
        return [[own[i] for i in rng.permutation(len(own))] for own in self.trials_by_design]

    def index_of(self, design: Values) -> int:
        """Returns the index of `design` in `designs`."""
        return self._indices[tuple(map(design.get, self.axes))]


class ReplayOutcome(NamedTuple):
    """What a strategy achieved in one replay."""

    pick: Values | None  # None if no run was completed
    spent: float  # as a fraction of the cost of all the trials that it could have run
    strength: float | None  # the pick's mean final rate, by the seeds that judge
    started: int  # runs
    complete: int  # runs


def replay_strategy(
    benchmark: TabularBenchmark,
    strategy: type[Strategy],
    spend: float,
    seed: int,
    *,
    hold_out: bool = False,
) -> ReplayOutcome:
    """Replays a strategy once.

    Args:
        benchmark: The recorded study.
        strategy: The strategy's class.
        spend: The cap, as a fraction of the cost of the trials that the strategy can run.
        seed: The seed of the strategy, and of the order of each design's trials and games.
        hold_out: Whether to hide one trial of each design, and judge the pick by that alone.
    """
    rng = np.random.default_rng([seed, 1])
    visible = judges = benchmark.shuffled_trials(rng)
    if hold_out:
        visible, judges = [each[:-1] for each in visible], [each[-1:] for each in visible]
    domain = TabularBenchmark(benchmark.designs, visible, benchmark.number_sign)
    simulator = ReplaySimulator(domain, strategy, seed, rng)
    spent = simulator.run(spend * domain.cost * _ROUNDING_SLACK) / domain.cost
    pick, records = simulator.strategy.pick(), simulator.history.records
    design = None if pick is None else simulator.history.designs[pick]
    return ReplayOutcome(
        pick=design,
        spent=min(spent, spend),
        strength=None if design is None else mean_final_rate(judges[benchmark.index_of(design)]),
        started=len(records),
        complete=sum(record.state == COMPLETE for record in records),
    )


def mean_final_rate(trials: Sequence[RecordedTrial]) -> float:
    """Returns the mean rate at the last checkpoints of `trials`, failed ones included."""
    return sum(trial.last.points / trial.last.games for trial in trials) / len(trials)


class ReplaySimulator:
    """Takes a `strategy`'s steps in a `benchmark`, and records in its history what they pay for.

    `seed` is the strategy's, and `rng` draws each round's games from the recorded ones.
    """

    def __init__(
        self,
        benchmark: TabularBenchmark,
        strategy: type[Strategy],
        seed: int,
        rng: np.random.Generator,
    ) -> None:
        self._benchmark, self._rng = benchmark, rng
        self.history = History(benchmark)
        self.strategy = strategy(self.history, seed)
        self._training_paid: dict[RunRecord, float] = {}

    def run(self, cap: float) -> float:
        """Takes steps until the strategy stops or `cap` is reached, and returns the cost."""
        spent = 0.0
        while step := self.strategy.choose(cap - spent):
            cost = self.take(step, cap - spent)
            if not cost <= cap - spent:
                return cap
            spent += cost
            self.strategy.prune(workers=1)
        return spent

    def take(self, step: Step, allowance: float = math.inf) -> float:
        """Takes `step`, and returns its cost. Past `allowance` it is cut short, with no result."""
        benchmark, record = self._benchmark, self.history.record_of(step.run)
        trial = benchmark.trials_by_design[benchmark.index_of(step.run.design)][step.run.repeat]
        paid_before = self._training_paid.get(record, 0)
        if step.eval_round:
            stages, state, paid = [step.stage], record.state, paid_before
        else:
            assert record.can_train, "no run is done twice"
            stages, state, paid = self._train(record, trial, step.stage)
        results, evaluation_cost = {}, 0.0
        for stage in stages:
            checkpoint = trial.checkpoints[stage]
            before = record.results.get(stage, StageResult(0, 0, 0, 0))
            results[stage] = self._play_round(checkpoint, before)
            per_game = checkpoint.evaluation_cost / checkpoint.games
            evaluation_cost += (results[stage].games - before.games) * per_game
        cost = paid - paid_before + evaluation_cost
        if cost <= allowance:
            self._training_paid[record], record.state = paid, state
            record.results |= results
            record.evaluation_cost += evaluation_cost
            if record.results:
                record.training_cost = trial.checkpoints[record.stage].training_cost
        return cost

    def _train(
        self, record: RunRecord, trial: RecordedTrial, to_stage: int
    ) -> tuple[list[int], str, float]:
        """Returns the stages that a run passes, its state then, and the cost of its training."""
        checkpoints = trial.checkpoints
        ahead = [stage for stage in checkpoints if stage not in record.results]
        stop = min((stage for stage in ahead if stage >= to_stage), default=None)
        if stop is None:
            return ahead, FAILED, trial.cost - sum(c.evaluation_cost for c in checkpoints.values())
        passed = [stage for stage in ahead if stage <= stop]
        if stop == self._benchmark.last_stage and not trial.has_failed:
            return passed, COMPLETE, trial.last.training_cost
        whole = max(checkpoint.training_cost for checkpoint in checkpoints.values())
        return passed, PAUSED, min(whole, checkpoints[stop].training_cost + trial.pause_cost)

    def _play_round(self, checkpoint: RecordedCheckpoint, before: StageResult) -> StageResult:
        """Returns the result after a round whose games are drawn without replacement."""
        round_games = self._benchmark.round_games
        points, played, draws, rounds = before
        if rounds + 1 == len(round_games) or round_games[rounds] >= checkpoint.games:
            return StageResult(*checkpoint[:3], len(round_games))
        draws_left = checkpoint.draws - draws
        others_left = checkpoint.games - played - draws_left
        wins_left = min(round(checkpoint.points - points - draws_left / 2), others_left)
        urn, games = [wins_left, draws_left, others_left - wins_left], round_games[rounds]
        won, drawn, _ = self._rng.multivariate_hypergeometric(urn, games - played).tolist()
        return StageResult(points + won + drawn / 2, games, draws + drawn, rounds + 1)


def benchmark_from_tables(
    axes: list[str],
    trials: pd.DataFrame,
    checkpoints: pd.DataFrame,
    metric: str,
    number_sign: int = 0,
) -> TabularBenchmark:
    """Builds a benchmark from a study's exported `trials` and `checkpoints` tables.

    It has the complete and the failed trials. The columns `axes` tell designs apart, and `metric`
    is the objective's column. `number_sign` is as in `Domain`. Raises InputError if no trial is
    complete, or if some checkpoint's cost is unknown.
    """
    checkpoints, failure_rate = checkpoints.dropna(subset=metric), 0.0
    if number_sign:
        as_rates = {
            metric: number_sign * checkpoints[metric],
            "games": _GAMES_PER_NUMBER,
            "draws": 0,
        }
        checkpoints, failure_rate = checkpoints.assign(**as_rates), as_rates[metric].min()
    is_complete = (trials.state == COMPLETE) & trials.trial.isin(checkpoints.trial)
    if not is_complete.any():
        raise InputError("the study has no complete trial to replay; run it first")
    complete = set(trials.trial[is_complete])
    trials = trials[is_complete | (trials.state == FAILED)]
    rows = checkpoints[checkpoints.trial.isin(trials.trial)]
    costs = (name for name in _COST_COLUMNS if rows[name].notna().all() and rows[name].sum() > 0)
    if not (cost_column := next(costs, None)):
        names = ", ".join(_COST_COLUMNS)
        raise InputError(f"a replay needs every checkpoint's cost, as one of: {names}")
    by_trial = _read_checkpoints(rows, metric, cost_column, complete)
    pause_fractions = _pause_fractions(rows[rows.trial.isin(complete)])
    numbers, by_design = design_numbers(trials, axes), dict[int, list[RecordedTrial]]()
    for design, trial, state, total in zip(
        numbers, trials.trial, trials.state, trials[cost_column].fillna(0), strict=True
    ):
        by_stage = by_trial.get(trial, {})
        training = max((each.training_cost for each in by_stage.values()), default=0)
        cost = training + sum(each.evaluation_cost for each in by_stage.values())
        if state == FAILED:  # it may have gone on past its last checkpoint
            cost = max(cost, total)
        pause_cost = training * pause_fractions.get(trial, 0)
        recorded = RecordedTrial(by_stage, cost, state == FAILED, pause_cost, failure_rate)
        by_design.setdefault(design, []).append(recorded)
    firsts = trials[~pd.Series(numbers, trials.index).duplicated()]
    designs = to_records(firsts[axes]) if axes else [{}]
    designs = [{k: v for k, v in design.items() if v is not None} for design in designs]
    return TabularBenchmark(designs, list(by_design.values()), number_sign)


def _read_checkpoints(
    rows: pd.DataFrame, metric: str, cost_column: str, complete: set[int]
) -> dict[int, dict[int, RecordedCheckpoint]]:
    """Returns the checkpoints by trial and stage. A complete trial ends at the last stage.

    Games have a cost of their own only if the cost of training is known apart.
    """
    numbers, is_last = rows.checkpoint.astype(float), ~rows.trial.duplicated(keep="last")
    stages = numbers.where(numbers > 0).rank(method="dense").fillna(0)
    stages = stages.mask(is_last & rows.trial.isin(complete), max(1, stages.max())).astype(int)
    total_cost = rows[cost_column].astype(float).groupby(rows.trial).cummax()
    games_cost = 0 * stages  # so far, like the total
    if cost_column == "node_hours" and rows.train_node_hours.notna().all():
        games_cost = (total_cost - rows.train_node_hours).clip(lower=0).groupby(rows.trial).cummax()
    columns = (
        rows.trial,
        stages,
        rows[metric] * rows.games,
        rows.games,
        rows.draws.fillna(0) * (metric == "score"),
        total_cost - games_cost,
        games_cost.groupby(rows.trial).diff().fillna(games_cost),
    )
    by_trial: dict[int, dict[int, RecordedCheckpoint]] = {}
    for trial, stage, *fields in zip(*(column.tolist() for column in columns), strict=True):
        by_trial.setdefault(trial, {})[stage] = RecordedCheckpoint(*fields)
    return by_trial


def _pause_fractions(rows: pd.DataFrame) -> dict[int, float]:
    """Returns half an iteration as a fraction of each trial's training.

    Under a budget of iterations it returns nothing, since checkpoints then fall between them.
    """
    iterations = pd.to_numeric(rows.iterations, errors="coerce").groupby(rows.trial).max().dropna()
    return {} if iterations.nunique() < 2 else dict(0.5 / (iterations.astype(float) + 0.5))


def _stage_fractions(trials: Sequence[RecordedTrial]) -> list[float]:
    """Returns each stage's median fraction of a trial's training, made to rise strictly."""
    fractions = [1.0]
    for stage in reversed(range(1, max(max(trial.checkpoints) for trial in trials))):
        observed = [
            trial.checkpoints[stage].training_cost / trial.last.training_cost
            for trial in trials
            if stage in trial.checkpoints and trial.last.training_cost
        ]
        median = float(np.median(observed or [0]))
        fractions.append(min(median or fractions[-1] / 2, 0.999 * fractions[-1]))
    return fractions[::-1]
