"""A finished study as a domain, with what each step in it would cost and show."""

import itertools
import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from engines.settings import Values
from explore.errors import InputError
from explore.space.axes import Axis
from explore.store.schema import COMPLETE, FAILED, PAUSED
from explore.strategies import create_strategy
from explore.strategies.history import DesignCost, Domain, History, RunRecord, StageResult, Step
from measure.regression import Vector
from measure.results import design_numbers, to_records
from measure.sequential import games_by_round

_COSTS = ("node_hours", "energy_mwh", "train_seconds")  # the first that is known throughout counts


class RecordedCheckpoint(NamedTuple):
    """A checkpoint."""

    points: float
    games: int
    halves: int
    training: float  # the cost up to here, with all else that no strategy could spare
    testing: float  # the cost of its own games


class RecordedTrial(NamedTuple):
    """A trial."""

    frames: dict[int, RecordedCheckpoint]  # by stage
    cost: float
    has_failed: bool
    overrun: float  # the training from a checkpoint to the end of its iteration, where it can pause

    @property
    def last(self) -> RecordedCheckpoint:
        """A failure has no wins."""
        return (
            RecordedCheckpoint(0, 1, 0, 0, 0) if self.has_failed else self.frames[max(self.frames)]
        )


class TabularBenchmark(Domain):
    def __init__(
        self, designs: Sequence[Values], trials_by_design: Sequence[Sequence[RecordedTrial]]
    ) -> None:
        """`tapes` has each design's seeds. Its guess at any design's price is the mean."""
        self.axes = axes = {
            name: Axis(name, tuple(dict.fromkeys(each[name] for each in designs if name in each)))
            for name in sorted({name for design in designs for name in design})
        }
        self.designs, self.trials_by_design, self.size = designs, trials_by_design, len(designs)
        self._numbers = {self._key(design): number for number, design in enumerate(designs)}
        self._points = np.array([*map(self.point_of, designs)]).reshape(len(designs), len(axes))
        whole = [tape for seeds in trials_by_design for tape in seeds if not tape.has_failed]
        frames = [frame for tape in whole for frame in tape.frames.values()]
        games = round(np.median([tape.last.games for tape in whole]))
        game = sum(frame.testing for frame in frames) / sum(frame.games for frame in frames)
        self._guess = DesignCost(fmean(tape.last.training for tape in whole), game)
        self.looks = games_by_round(games) if game else (games,)
        self.marks = _marks(whole)
        self.run_cost = fmean(tape.cost for tape in whole)
        self.cost = sum(tape.cost for seeds in trials_by_design for tape in seeds)

    def __iter__(self) -> Iterator[Values]:
        return iter(self.designs)

    def design_at(self, point: Vector) -> Values:
        """The nearest that was recorded."""
        places = [
            axis.position_of(axis.at(x)) for axis, x in zip(self.axes.values(), point, strict=True)
        ]
        return self.designs[int(np.nansum((self._points - places) ** 2, axis=1).argmin())]

    def seeds(self, design: Values) -> int:
        return len(self.trials_by_design[self.number(design)])

    def guess(self, design: Values) -> DesignCost:
        return self._guess

    def number(self, design: Values) -> int:
        return self._numbers[self._key(design)]

    def _key(self, design: Values) -> tuple[Any, ...]:
        return tuple(map(design.get, self.axes))


def _marks(trials_by_design: Sequence[RecordedTrial]) -> list[float]:
    """Each stage's usual share of a trial's training. They rise, whatever the file says."""
    last = max(max(tape.frames) for tape in trials_by_design)
    marks = [1.0]
    for stage in reversed(range(1, last)):
        having = [tape for tape in trials_by_design if stage in tape.frames and tape.last.training]
        usual = np.median([t.frames[stage].training / t.last.training for t in having] or [0])
        marks.append(min(float(usual) or marks[-1] / 2, 0.999 * marks[-1]))
    return marks[::-1]


def benchmark_from_tables(
    axes: list[str], trials: pd.DataFrame, checkpoints: pd.DataFrame, metric: str
) -> TabularBenchmark:
    """From the tables as they are exported. Trials that did not come to an end are left out."""
    checkpoints = checkpoints.dropna(subset=metric)
    is_whole = (trials.state == COMPLETE) & trials.trial.isin(checkpoints.trial)
    if not is_whole.any():
        raise InputError("the study has no complete trial to replay; run it first")
    trials = trials[is_whole | (trials.state == FAILED)]
    rows = checkpoints[checkpoints.trial.isin(trials.trial)]
    cost = next((c for c in _COSTS if rows[c].notna().all() and rows[c].sum() > 0), None)
    if cost is None:
        raise InputError(f"a replay needs every checkpoint's cost, as one of: {', '.join(_COSTS)}")
    frames = _frames(rows, metric, cost, complete := set(trials.trial[is_whole]))
    overruns = _overruns(rows[rows.trial.isin(complete)])
    numbers, trials_by_design = design_numbers(trials, axes), dict[int, list[RecordedTrial]]()
    for number, trial, state, whole in zip(
        numbers, trials.trial, trials.state, trials[cost].fillna(0), strict=True
    ):
        own = frames.get(trial, {})
        training = max((frame.training for frame in own.values()), default=0)
        spent = training + sum(frame.testing for frame in own.values())
        spent = max(spent, whole) if state == FAILED else spent
        tape = RecordedTrial(own, spent, state == FAILED, training * overruns.get(trial, 0))
        trials_by_design.setdefault(number, []).append(tape)
    firsts = trials[~pd.Series(numbers, trials.index).duplicated()]
    designs = to_records(firsts[axes]) if axes else [{}]
    designs = [{k: v for k, v in design.items() if v is not None} for design in designs]
    return TabularBenchmark(designs, list(trials_by_design.values()))


def _frames(
    rows: pd.DataFrame, metric: str, cost: str, complete: set[int]
) -> dict[int, dict[int, RecordedCheckpoint]]:
    """Stages number the checkpoints, and a complete trial's last is always the last stage.

    Games have a cost of their own only if the cost of training is known apart.
    """
    numbers, is_last = rows.checkpoint.astype(float), ~rows.trial.duplicated(keep="last")
    stages = numbers.where(numbers > 0).rank(method="dense").fillna(0)
    stages = stages.mask(is_last & rows.trial.isin(complete), max(1, stages.max())).astype(int)
    totals, tested = rows[cost].astype(float).groupby(rows.trial).cummax(), 0 * stages
    if cost == "node_hours" and rows.train_node_hours.notna().all():
        tested = (totals - rows.train_node_hours).clip(lower=0).groupby(rows.trial).cummax()
    columns = (
        rows[metric] * rows.games,
        rows.games,
        rows.draws.fillna(0) * (metric == "score"),
        totals - tested,
        tested.groupby(rows.trial).diff().fillna(tested),
    )
    frames = itertools.starmap(
        RecordedCheckpoint, zip(*(column.tolist() for column in columns), strict=True)
    )
    found: dict[int, dict[int, RecordedCheckpoint]] = {}
    for trial, stage, frame in zip(rows.trial, stages.tolist(), frames, strict=True):
        found.setdefault(trial, {})[stage] = frame
    return found


def _overruns(rows: pd.DataFrame) -> dict[int, float]:
    """Half an iteration, as a share of a trial's training. None under a budget of iterations."""
    iterations = pd.to_numeric(rows.iterations, errors="coerce").groupby(rows.trial).max().dropna()
    return {} if iterations.nunique() < 2 else dict(0.5 / (iterations.astype(float) + 0.5))


# Takes a strategy's steps in a recording, and shows it only what they have paid for.

_SLACK = 1 + 1e-9  # so that rounding does not deny the whole study to a spend of 1


class ReplayOutcome(NamedTuple):
    pick: Values | None  # None if no run was completed
    spent: float  # of what the strategy could have seen
    strength: float | None  # the pick's, by the judging seeds
    started: int
    complete: int


def replay_strategy(
    recording: TabularBenchmark, strategy: str, spend: float, seed: int, *, hold_out: bool = False
) -> ReplayOutcome:
    """Seeds and games come in random order. With `hold_out`, a seed of each design only judges."""
    rng = np.random.default_rng([seed, 1])
    trials_by_design = [
        [own[i] for i in rng.permutation(len(own))] for own in recording.trials_by_design
    ]
    judges = [own[-1:] for own in trials_by_design] if hold_out else trials_by_design
    seen = TabularBenchmark(
        recording.designs, [own[: len(own) - hold_out] for own in trials_by_design]
    )
    player = ReplaySimulator(seen, strategy, seed, rng)
    spent = player.play(spend * seen.cost * _SLACK) / seen.cost
    pick, entries = player.strategy.pick(), player.history.entries
    design = pick and player.history.designs[pick.design]
    return ReplayOutcome(
        pick=design,
        spent=min(spent, spend),
        strength=None if design is None else mean_final_rate(judges[recording.number(design)]),
        started=len(entries),
        complete=sum(entry.state == COMPLETE for entry in entries),
    )


def mean_final_rate(trials_by_design: Sequence[RecordedTrial]) -> float:
    return sum(tape.last.points / tape.last.games for tape in trials_by_design) / len(
        trials_by_design
    )


class ReplaySimulator:
    def __init__(
        self, recording: TabularBenchmark, strategy: str, seed: int, rng: np.random.Generator
    ) -> None:
        self._recording, self._rng = recording, rng
        self.history = History(recording)
        self.strategy = create_strategy(strategy, self.history, seed)
        self._trained: dict[RunRecord, float] = {}  # the cost of each run's training so far

    def play(self, cap: float) -> float:
        """Returns the spend. As in a live sweep, a step that the cap cuts short shows nothing."""
        spent = 0.0
        while step := self.strategy.choose(cap - spent):
            if not (cost := self.take(step, cap - spent)) <= cap - spent:
                return cap
            spent += cost
            self.strategy.prune(workers=1)
        return spent

    def take(self, step: Step, allowance: float = math.inf) -> float:
        """Returns its cost."""
        entry = self.history.entry(step.run)
        tape = self._recording.trials_by_design[self._recording.number(step.run.design)][
            step.run.repeat
        ]
        stages, state, trained = [step.stage], entry.state, self._trained.get(entry, 0)
        if not step.look:
            assert entry.can_train, "no run is done twice"
            stages, state, trained = self._training(entry, tape, step.stage)
        results = {k: self._look(tape.frames[k], entry.results.get(k)) for k in stages}
        testing = sum(
            (result.games - (entry.results[k].games if step.look else 0))
            * (tape.frames[k].testing / tape.frames[k].games)
            for k, result in results.items()
        )
        if (cost := trained - self._trained.get(entry, 0) + testing) <= allowance:
            self._trained[entry], entry.state = trained, state
            entry.results, entry.testing = {**entry.results, **results}, entry.testing + testing
            entry.training = tape.frames[entry.stage].training if entry.results else 0
        return cost

    def _training(
        self, entry: RunRecord, tape: RecordedTrial, wanted: int
    ) -> tuple[list[int], str, float]:
        """The stages that it passes, the state that it ends in, and all its training's cost."""
        ahead = [stage for stage in tape.frames if stage not in entry.results]
        stop = min((stage for stage in ahead if stage >= wanted), default=None)
        if stop is None:
            return ahead, FAILED, tape.cost - sum(f.testing for f in tape.frames.values())
        passed = [stage for stage in ahead if stage <= stop]
        if stop == self.history.last_stage and not tape.has_failed:
            return passed, COMPLETE, tape.last.training
        most = max(frame.training for frame in tape.frames.values())
        return passed, PAUSED, min(most, tape.frames[stop].training + tape.overrun)

    def _look(self, frame: RecordedCheckpoint, before: StageResult | None) -> StageResult:
        """Draws the next games from those that are left, without replacement."""
        looks, (points, played, halves, look) = (
            self._recording.looks,
            before or StageResult(0, 0, 0, 0),
        )
        if look + 1 == len(looks) or looks[look] >= frame.games:
            return StageResult(frame.points, frame.games, frame.halves, len(looks))
        draws = frame.halves - halves
        wins = min(round(frame.points - points - draws / 2), frame.games - played - draws)
        left = [wins, draws, frame.games - played - wins - draws]
        won, drawn, _ = self._rng.multivariate_hypergeometric(left, looks[look] - played).tolist()
        return StageResult(points + won + drawn / 2, looks[look], halves + drawn, look + 1)
