"""A finished study as a domain, with what each step in it would cost and show."""

import itertools
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from engines.settings import Values
from explore.errors import InputError
from explore.space.axes import Axis
from explore.store.schema import COMPLETE, FAILED
from explore.strategies.domain import Domain, Price
from measure.regression import Vector
from measure.sequential import looks
from reports.results import design_numbers, records

_COSTS = ("node_hours", "energy_mwh", "train_seconds")  # the first that is known throughout counts


class Frame(NamedTuple):
    """A checkpoint."""

    points: float
    games: int
    halves: int
    training: float  # the cost up to here, with all else that no strategy could spare
    testing: float  # the cost of its own games


class Tape(NamedTuple):
    """A trial."""

    frames: dict[int, Frame]  # by stage
    cost: float
    has_failed: bool
    overrun: float  # the training from a checkpoint to the end of its iteration, where it can pause

    @property
    def last(self) -> Frame:
        """A failure has no wins."""
        return Frame(0, 1, 0, 0, 0) if self.has_failed else self.frames[max(self.frames)]


class Recording(Domain):
    def __init__(self, designs: Sequence[Values], tapes: Sequence[Sequence[Tape]]) -> None:
        """`tapes` has each design's seeds. Its guess at any design's price is the mean."""
        self.axes = axes = {
            name: Axis(name, tuple(dict.fromkeys(each[name] for each in designs if name in each)))
            for name in sorted({name for design in designs for name in design})
        }
        self.designs, self.tapes, self.size = designs, tapes, len(designs)
        self._numbers = {self._key(design): number for number, design in enumerate(designs)}
        self._points = np.array([*map(self.point_of, designs)]).reshape(len(designs), len(axes))
        whole = [tape for seeds in tapes for tape in seeds if not tape.has_failed]
        frames = [frame for tape in whole for frame in tape.frames.values()]
        games = round(np.median([tape.last.games for tape in whole]))
        game = sum(frame.testing for frame in frames) / sum(frame.games for frame in frames)
        self._guess = Price(fmean(tape.last.training for tape in whole), game)
        self.looks = looks(games) if game else (games,)
        self.marks = _marks(whole)
        self.run_cost = fmean(tape.cost for tape in whole)
        self.cost = sum(tape.cost for seeds in tapes for tape in seeds)

    def __iter__(self) -> Iterator[Values]:
        return iter(self.designs)

    def design_at(self, point: Vector) -> Values:
        """The nearest that was recorded."""
        places = [
            axis.place_of(axis.at(x)) for axis, x in zip(self.axes.values(), point, strict=True)
        ]
        return self.designs[int(np.nansum((self._points - places) ** 2, axis=1).argmin())]

    def seeds(self, design: Values) -> int:
        return len(self.tapes[self.number(design)])

    def guess(self, design: Values) -> Price:
        return self._guess

    def number(self, design: Values) -> int:
        return self._numbers[self._key(design)]

    def _key(self, design: Values) -> tuple[Any, ...]:
        return tuple(map(design.get, self.axes))


def _marks(tapes: Sequence[Tape]) -> list[float]:
    """Each stage's usual share of a trial's training. They rise, whatever the file says."""
    last = max(max(tape.frames) for tape in tapes)
    marks = [1.0]
    for stage in reversed(range(1, last)):
        having = [tape for tape in tapes if stage in tape.frames and tape.last.training]
        usual = np.median([t.frames[stage].training / t.last.training for t in having] or [0])
        marks.append(min(float(usual) or marks[-1] / 2, 0.999 * marks[-1]))
    return marks[::-1]


def recording_of(
    axes: list[str], trials: pd.DataFrame, checkpoints: pd.DataFrame, metric: str
) -> Recording:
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
    numbers, tapes = design_numbers(trials, axes), dict[int, list[Tape]]()
    for number, trial, state, whole in zip(
        numbers, trials.trial, trials.state, trials[cost].fillna(0), strict=True
    ):
        own = frames.get(trial, {})
        training = max((frame.training for frame in own.values()), default=0)
        spent = training + sum(frame.testing for frame in own.values())
        spent = max(spent, whole) if state == FAILED else spent
        tape = Tape(own, spent, state == FAILED, training * overruns.get(trial, 0))
        tapes.setdefault(number, []).append(tape)
    firsts = trials[~pd.Series(numbers, trials.index).duplicated()]
    designs = records(firsts[axes]) if axes else [{}]
    designs = [{k: v for k, v in design.items() if v is not None} for design in designs]
    return Recording(designs, list(tapes.values()))


def _frames(
    rows: pd.DataFrame, metric: str, cost: str, complete: set[int]
) -> dict[int, dict[int, Frame]]:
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
    frames = itertools.starmap(Frame, zip(*(column.tolist() for column in columns), strict=True))
    found: dict[int, dict[int, Frame]] = {}
    for trial, stage, frame in zip(rows.trial, stages.tolist(), frames, strict=True):
        found.setdefault(trial, {})[stage] = frame
    return found


def _overruns(rows: pd.DataFrame) -> dict[int, float]:
    """Half an iteration, as a share of a trial's training. None under a budget of iterations."""
    iterations = pd.to_numeric(rows.iterations, errors="coerce").groupby(rows.trial).max().dropna()
    return {} if iterations.nunique() < 2 else dict(0.5 / (iterations.astype(float) + 0.5))
