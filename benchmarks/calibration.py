"""How often the answer's claims are wrong, on made-up studies of nine shapes whose truth is known.

Each study has AZ-Hive's 60 designs with one seed and three checkpoints, unless its shape says
otherwise. It is judged as it stands, which is all that an import has, and again after its finals.
The seeds' luck is skewed: one seed in ten falls far below the rest.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.comparison import Comparison
from measure import effects, finals, ranking
from measure.intervals import FloatArray
from measure.results import TALLY_COLUMNS, StudyResults
from measure.scales import RATES
from measure.standings import Standings

STUDIES = 200
_AXES: dict[str, list[Any]] = {
    "encoding": ["absolute", "relative"],
    "board": list("abcde"),
    "depth": [4, 6, 8],
    "symmetry": [False, True],
}
_GROWTH = np.array([0.5, 0.75, 1])  # of the differences between designs, by checkpoint
_CURVE = np.array([-0.9, -0.45, 0])
_FALL_CHANCE, _FALL = 0.1, 2.5  # in standard deviations of an ordinary seed
_FINALS_SHARE = 0.25  # of the trials, which is a fifth of the whole


# Gives [designs, checkpoints] of true logits, from a source of landscapes [designs] and of numbers.
Curves = Callable[[Callable[[], FloatArray], np.random.Generator], FloatArray]


class Shape(NamedTuple):
    """A kind of study. Sizes are standard deviations in logits, as in the recorded Hive study."""

    rate: float = 0.72
    main: float = 0.3
    pairs: float = 0.12
    own: float = 0.06
    seeds: float = 0.22  # of the ordinary ones
    odd: float = 0  # the lead of one design over the best that the axes give
    has_slow_starters: bool = False
    games: tuple[int, ...] = (100,)
    designs: int = 60
    repeats: int = 1
    curves: Curves | None = None  # in place of `rate`; they go on past the budget, by doublings


SHAPES = {
    "real seed noise": Shape(),
    "no effects": Shape(rate=0.88, main=0, pairs=0, own=0),
    "strong interactions": Shape(main=0.15, pairs=0.45),
    "one odd design": Shape(odd=0.6),
    "slow starters": Shape(has_slow_starters=True),
    "rates near 100%": Shape(rate=0.965, seeds=0.45),
    "unequal games": Shape(games=(10, 26, 100, 400)),
    "a partial grid": Shape(designs=24),
    "a few designs": Shape(designs=4, repeats=3),
}


class MadeUpStudy:
    """A study of this `shape`. `truth` [designs, checkpoints] has the mean rates over all seeds.

    Its designs are ranked at the last of those checkpoints, which may lie past the budget.
    """

    def __init__(self, shape: Shape, seed: int) -> None:
        self._shape, self._rng = shape, np.random.default_rng(seed)
        grid = pd.DataFrame(itertools.product(*_AXES.values()), columns=list(_AXES))
        self.idle_axis = None if shape.pairs > shape.main else "symmetry"  # which has no effect
        strengths = self._landscape(grid)[:, None] * _GROWTH
        if shape.has_slow_starters:
            strengths *= [-2, 0.4, 1]
        kept = self._rng.permutation(len(grid))[: shape.designs]
        if shape.odd:
            strengths[kept[self._rng.integers(len(kept))]] = (strengths.max() + shape.odd) * _GROWTH
        self.designs, self._logits = grid.iloc[kept], logit(shape.rate) + _CURVE + strengths[kept]
        if shape.curves:
            self._logits = shape.curves(lambda: self._landscape(grid), self._rng)[kept]
        luck = self._luck(np.random.default_rng(0), 2000)
        self.truth: FloatArray = expit(self._logits + luck[:, None]).mean(0)
        self._rows: list[tuple[Any, ...]] = []
        self._designs: list[int] = []
        self._finals: dict[int, str] = {}
        self._long_seeds: dict[int, int] = {}
        for design in list(range(shape.designs)) * shape.repeats:
            self._train(design, int(self._rng.choice(shape.games)))

    def standings(self) -> Standings:
        """Returns the standings after the trials so far."""
        trials = self.designs.iloc[self._designs].reset_index(drop=True)
        rows = pd.DataFrame(self._rows, columns=["trial", "checkpoint", "win_rate", "games"])
        study = StudyResults(
            _AXES,
            "win_rate",
            trials.assign(trial=trials.index, state="complete"),
            rows.assign(state="complete"),
            pd.Series(self._finals, dtype=object),
            (),
            True,
            pd.DataFrame(columns=TALLY_COLUMNS),
            long_seeds=dict(self._long_seeds),
            horizon=2 ** (self.truth.shape[1] - len(_GROWTH)),
        )
        return Standings(study)

    def play_finals(self, standings: Standings, share: float = _FINALS_SHARE) -> Standings:
        """Plays finals of a `share` of the trials on two workers, and returns the standings."""
        budgets = int(share * len(self._designs)) - len(self._finals)
        while True:
            doublings = finals.seed_doublings(standings, budgets, math.inf)
            chosen = finals.next_round(standings, budgets >> doublings, 2, doublings)
            if not chosen.designs:
                return standings
            for design in chosen.designs:
                self._finals[len(self._designs)] = chosen.stage
                self._long_seeds[len(self._designs)] = doublings
                self._train(design, 100, doublings)
            budgets -= len(chosen.designs) << doublings
            standings = self.standings()

    def _landscape(self, grid: pd.DataFrame) -> FloatArray:
        rng, shape = self._rng, self._shape
        axes = [axis for axis in grid if axis != self.idle_axis]

        def part(size: int) -> FloatArray:
            cells = [grid.groupby(list(g)).ngroup() for g in itertools.combinations(axes, size)]
            drawn = [rng.standard_normal(cell.max() + 1)[cell] for cell in cells]
            total = rng.dirichlet(np.ones(len(drawn))) ** 0.5 @ drawn
            return np.asarray((total - total.mean()) / total.std())

        return shape.main * part(1) + shape.pairs * part(2) + shape.own * part(len(axes))

    def _luck(self, rng: np.random.Generator, count: int) -> FloatArray:
        """Draws [count, checkpoints]: what seeds add to their designs' logits."""
        lasting = 0.75 * rng.standard_normal((count, 1)) - _FALL * (
            rng.random((count, 1)) < _FALL_CHANCE
        )
        passing = 0.66 * rng.standard_normal((count, self._logits.shape[1]))
        return self._shape.seeds * (lasting + passing)

    def _train(self, design: int, games: int, doublings: int = 0) -> None:
        rates = expit(self._logits[design] + self._luck(self._rng, 1)[0])[
            : len(_GROWTH) + doublings
        ]
        for number, wins in enumerate(self._rng.binomial(games, rates), 1):
            self._rows.append((len(self._designs), number, wins / games, games))
        self._designs.append(design)


# How often each claim may be wrong, by what the answer says of it.
CLAIMS = {
    "the headline's interval": 0.08,  # it says 95%, and must hold 92% of the time
    "the interval of the pick's `expected`": 0.08,
    "the margin": 0.1,
    "the set that may be best": 0.05,
    "a sure winner": 0.05,
    "a target that is surely reached": 0.05,
    "an idle axis matters": 0.05,
    "an axis is free to choose": 0.05,
}


def judge(study: MadeUpStudy, standings: Standings) -> dict[str, float]:
    """Returns the headline's error and the pick's regret, and whether each of CLAIMS is wrong."""
    truths, pick, headline = study.truth[:, -1], standings.pick, standings.headline
    expected, regret = (
        standings.expected(pick, standings.objective_stage),
        truths.max() - truths[pick],
    )
    may_be_best = ranking.may_be_best(standings.chances, pick)
    # The hardest target: one that the best design just misses.
    lows = standings.assured(standings.order, standings.objective_stage)
    names, features = list(_AXES), standings.model.features
    means = {a: effects.level_means(features, standings.draws, a, RATES) for a in features.codings}
    by_axis = effects.axis_effects({names[axis]: each[..., -1] for axis, each in means.items()})
    is_whole = len(truths) == np.prod([len(values) for values in _AXES.values()])
    ranges = {name: np.ptp(study.designs.assign(t=truths).groupby(name).t.mean()) for name in names}
    wrong = [
        not headline.low <= truths[pick] <= headline.high,
        not expected.low <= truths[pick] <= expected.high,
        regret > standings.margin + 1e-9,
        truths[may_be_best].max() < truths.max(),
        may_be_best.sum() == 1 and (truths >= truths[pick]).sum() > 1,
        lows.max() > truths.max(),
        study.idle_axis in by_axis and by_axis[study.idle_axis].matters,
        is_whole
        and any(
            e.is_small(RATES) and not e.matters and ranges[n] > effects.FREE_POINTS * RATES.point
            for n, e in by_axis.items()
        ),
    ]
    sizes = {"bias": headline.value - truths[pick], "regret": regret}
    sizes |= {"half-width": (headline.high - headline.low) / 2, "margin": standings.margin}
    return sizes | dict(zip(CLAIMS, map(float, wrong), strict=True))


def calibrate(shape: Shape, seeds: range, *, with_finals: bool) -> Mapping[str, dict[str, float]]:
    """Returns the means of `judge` over studies of `shape`, by when they were judged."""
    verdicts = defaultdict(list)
    for seed in seeds:
        study = MadeUpStudy(shape, seed)
        verdicts["before finals"].append(judge(study, standings := study.standings()))
        if with_finals:
            verdicts["after finals"].append(judge(study, study.play_finals(standings)))
    return {
        when: {key: fmean(each[key] for each in found) for key in found[0]}
        for when, found in verdicts.items()
    }


def compare() -> Iterator[Comparison]:
    """Yields the headline's bias and each claim's errors, for each shape."""
    for number, (name, shape) in enumerate(SHAPES.items()):
        seeds = range(1000 * number, 1000 * number + STUDIES)
        for when, found in calibrate(shape, seeds, with_finals=True).items():
            where = f"{name.capitalize()}, {when}"
            sizes = (f"{key} {100 * found[key]:.1f}" for key in found if key not in CLAIMS)
            print(f"{where}, in points: {', '.join(sizes)}")
            bias = 100 * abs(found["bias"])
            yield Comparison(f"{where}: the headline's bias", bias, "the limit", 1.5, 0, 1)
            for claim, limit in CLAIMS.items():
                what = f"{where}: percent wrong, {claim}"
                yield Comparison(what, 100 * found[claim], "the limit", 100 * limit, 0, 1)
