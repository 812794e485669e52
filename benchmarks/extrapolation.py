"""How often intervals hold at eight times the budget, on made-up studies whose truth is known.

The studies are those of `calibration`, with curves that go on for three more doublings. None of
these curves is drawn from the model. Each study is judged as it stands, and two shapes again
after long seeds in the finals.
"""

from collections.abc import Callable, Iterator
from statistics import fmean

import numpy as np
from scipy.special import expit

from benchmarks.calibration import MadeUpStudy, Shape
from benchmarks.comparison import Comparison
from measure.intervals import FloatArray
from measure.standings import Standings

STUDIES, _STUDIES_WITH_FINALS = 200, 100
_DOUBLINGS = np.arange(-2, 4)  # of the budget, at each checkpoint
_FINALS_SHARE = 1.0  # of the trials, which buys seven seeds of eight budgets
_MIN_COVERAGE = 92  # percent
Landscapes = Callable[[], FloatArray]  # each has a standard deviation of about 0.33 logits


def crossing(landscape: Landscapes, rng: np.random.Generator) -> FloatArray:
    """Returns straight curves, which pivot at a point past the budget: the early leaders lose."""
    slopes = rng.uniform(0.2, 0.5) + 0.4 * landscape()[:, None]
    return 0.7 * landscape()[:, None] + slopes * (_DOUBLINGS - rng.uniform(0, 2.5))


def levelling(landscape: Landscapes, rng: np.random.Generator) -> FloatArray:
    """Returns curves that each near a ceiling of their own, at a pace of their own."""
    ceilings, paces = 1 + landscape()[:, None], rng.uniform(0.3, 0.9) * np.exp(landscape()[:, None])
    return np.asarray(ceilings - 2 * np.exp(-paces * (_DOUBLINGS + 2)))


def stopping(landscape: Landscapes, rng: np.random.Generator) -> FloatArray:
    """Returns curves that are straight, and then flat from some point in the next two doublings."""
    slopes = rng.uniform(0.2, 0.5) + 0.3 * landscape()[:, None]
    return landscape()[:, None] + slopes * np.minimum(_DOUBLINGS, rng.uniform(0, 2))


def s_shaped(landscape: Landscapes, rng: np.random.Generator) -> FloatArray:
    """Returns curves that take off and level off, later for the designs with higher ceilings."""
    size = landscape()[:, None]
    midpoints = rng.uniform(-1.5, 1) + 1.5 * size + 1.5 * landscape()[:, None]
    return np.asarray(-1.5 + (3 + size) * expit(0.8 * (_DOUBLINGS - midpoints)))


def alike(landscape: Landscapes, rng: np.random.Generator) -> FloatArray:
    """Returns one straight curve for every design, which may be flat."""
    return 0 * landscape()[:, None] + float(rng.choice([0, 0.25, 0.5])) * _DOUBLINGS


SHAPES = {
    "crossing curves": Shape(curves=crossing),
    "curves that level off": Shape(curves=levelling),
    "curves that stop": Shape(curves=stopping),
    "S-shaped curves": Shape(curves=s_shaped),
    "no differences": Shape(curves=alike),
    "four designs that cross": Shape(curves=crossing, designs=4, repeats=3),
}
_WITH_FINALS = ("crossing curves", "curves that level off")


def judge(study: MadeUpStudy, standings: Standings) -> dict[str, float]:
    """Returns how often the claims at the horizon hold, and some sizes, all as rates."""
    truths, pick, headline = study.truth[:, -1], standings.pick, standings.headline
    designs = np.arange(len(truths))
    _, lows, highs = standings.expected(designs, standings.objective_stage)
    leader = standings.expected(designs, standings.end).value.argmax()
    regret = truths.max() - truths[pick]
    return {
        "all intervals": float(np.mean((lows <= truths) & (truths <= highs))),
        "the headline's interval": float(headline.low <= truths[pick] <= headline.high),
        "the margin": float(regret <= standings.margin + 1e-9),
        "half-width": float(np.mean(highs - lows) / 2),
        "bias": headline.value - truths[pick],
        "regret": regret,
        "the short-trial leader's regret": truths.max() - truths[leader],
    }


def calibrate(shape: Shape, seeds: range, *, with_finals: bool = False) -> dict[str, float]:
    """Returns the means of `judge` over studies of `shape`."""
    verdicts = []
    for seed in seeds:
        standings = (study := MadeUpStudy(shape, seed)).standings()
        if with_finals:
            standings = study.play_finals(standings, _FINALS_SHARE)
        verdicts.append(judge(study, standings))
    return {key: fmean(each[key] for each in verdicts) for key in verdicts[0]}


def compare() -> Iterator[Comparison]:
    """Yields how often the intervals and the margin hold, for each shape."""
    cases = [(name, STUDIES, False) for name in SHAPES]
    cases += [(name, _STUDIES_WITH_FINALS, True) for name in _WITH_FINALS]
    for number, (name, count, with_finals) in enumerate(cases, 40):
        seeds = range(1000 * number, 1000 * number + count)
        found = calibrate(SHAPES[name], seeds, with_finals=with_finals)
        where = f"{name[0].upper()}{name[1:]}{', after finals' if with_finals else ''}"
        limits = dict.fromkeys(["all intervals", "the headline's interval"], _MIN_COVERAGE)
        limits["the margin"] = 90
        sizes = (f"{key} {100 * found[key]:.1f}" for key in found if key not in limits)
        print(f"{where}, in points: {', '.join(sizes)}")
        for claim, limit in limits.items():
            what = f"{where}: percent that hold, {claim}"
            yield Comparison(what, 100 * found[claim], "the limit", limit, 1)
