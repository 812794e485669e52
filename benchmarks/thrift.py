"""How near the best each strategy comes for its spend, on made-up studies where that is known."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from benchmarks.comparison import Comparison
from benchmarks.recordings import GAMES, SEEDS, recording
from benchmarks.synthetic import StrengthStats, strength_stats, synthetic
from explore.strategies import strategy_class
from explore.strategies.replay import TabularBenchmark, replay_strategy
from measure.intervals import FloatArray

STUDIES = range(100)
_SPEND, _NEAR = 0.1, 0.03
_RIVAL_SPENDS = (0.05, 0.1, 0.2, 0.4, 0.8)
QUIET, MEASURED, SLOW = "seeds 2 points apart", "seeds as measured", "slow starters"


def compare() -> Iterator[Comparison]:
    """Yields thrifty's regret beside its rivals', for each game and kind of study."""
    for game in GAMES:
        stats = _stats(game)
        print(
            f"In {game}, at the end, designs are {100 * stats.design_points:.1f} points apart "
            f"and seeds {100 * stats.seed_points:.1f}."
        )
        for family in (QUIET, MEASURED, SLOW):
            yield from _compare_in(game, family, STUDIES)


def _compare_in(game: str, family: str, seeds: range) -> Iterator[Comparison]:
    where, is_target = f"Like {game}, {family}, {len(seeds)} studies", family == QUIET
    ours = regrets(game, family, "thrifty", _SPEND, seeds)
    near = f"{where}: thrifty's picks within 3 points for a tenth of the cost"
    yield Comparison(near, (ours <= _NEAR).sum(), "all", len(seeds), min_ratio=0.8 * is_target)
    for rival in ("random", "tpe", "halving"):
        theirs = 100 * regrets(game, family, rival, _SPEND, seeds).mean()
        yield Comparison(f"{where}: thrifty's mean regret", 100 * ours.mean(), rival, theirs)
    for rival in ("random", "tpe") if is_target else ():
        needed = 100 * _spend_for(ours.mean(), game, family, rival, seeds)
        what = f"{where}: the percentage that {rival} spends for that regret"
        yield Comparison(what, needed, "thrifty", 100 * _SPEND, min_ratio=2)


@cache
def regrets(game: str, family: str, strategy: str, spend: float, seeds: range) -> FloatArray:
    """Returns the regret in a study for each seed. Having no pick counts as the worst."""

    def regret(seed: int) -> float:
        study, truths = _study(game, family, seed)
        pick = replay_strategy(study, strategy_class(strategy), spend, seed).pick
        return float(
            truths.max() - (truths.min() if pick is None else truths[study.index_of(pick)])
        )

    return np.array([regret(seed) for seed in seeds])


@cache
def _stats(game: str) -> StrengthStats:
    return strength_stats(recording(game))


@cache
def _study(game: str, family: str, seed: int) -> tuple[TabularBenchmark, FloatArray]:
    stats, model = _stats(game), recording(game, SEEDS)
    spread = stats.seed_points if family == MEASURED else 0.02
    return synthetic(model, stats.with_slow_starters() if family == SLOW else stats, spread, seed)


def _spend_for(regret: float, game: str, family: str, strategy: str, seeds: range) -> float:
    """Returns the interpolated spend at which a strategy reaches `regret`, or the most tried."""
    before = None
    for spend in _RIVAL_SPENDS:
        if (found := regrets(game, family, strategy, spend, seeds).mean()) <= regret:
            return spend if before is None else spend / 2 ** ((regret - found) / (before - found))
        before = found
    return _RIVAL_SPENDS[-1]
