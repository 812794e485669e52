"""Decides which designs get new seeds in the finals, and when those end.

In the *race*, seeds go to the leader and to the rivals that have most to gain on it, so a design
drops out as it falls behind. The race is settled when the pick's margin is within the tolerance.
In the *confirmation* the pick alone gets seeds, which the model never sees (Eimer, Lindauer and
Raileanu, "Hyperparameters in Reinforcement Learning and How To Tune Them", ICML 2023).

If the designs are ranked at a horizon, the seeds are *long*: their budget is doubled once or more.
Only seeds that reach the horizon can confirm the pick.
"""

import math
from typing import NamedTuple

import numpy as np

from measure.intervals import Z
from measure.results import CONFIRMATION, RACE
from measure.standings import Standings

# These two are in points of the objective's scale.
_TOLERANCE = 2  # on the pick's margin
_HALF_WIDTH = 3  # that the confirmation aims at, for the headline's interval
_MIN_CONFIRMATION_SEEDS = 5
_RACE_ROUNDS = 6  # about so many share the race's seeds; each needs a new fit
_MAX_SEEDS_FORESEEN = 2000
_MIN_VARIANCE = 1e-100  # of a design whose draws all lie at a bound of the scale
_MIN_LONG_SEEDS = 6  # one alone tells only of the curve that all designs share


class FinalsRound(NamedTuple):
    """The seeds to train next, all at once."""

    stage: str  # RACE or CONFIRMATION
    designs: list[int]  # one for each seed; none if the finals are over


def tolerance(standings: Standings) -> float:
    """Returns the margin within which the pick is as good as the best design."""
    return _TOLERANCE * standings.scale.point


def seed_doublings(standings: Standings, budgets: float, max_multiple: float) -> int:
    """Returns how often the budget of the next seeds is to be doubled.

    Most of the doubt about a horizon is in how curves go on, which short seeds leave as it is. So
    seeds are as long as lets these finals have several, and never get shorter. The finals may still
    spend so many `budgets`, and one seed has time for `max_multiple` of them.
    """
    played = _played_doublings(standings)
    multiple = min(max_multiple, (budgets + sum(2**each for each in played)) / _MIN_LONG_SEEDS)
    longest = max([math.floor(math.log2(max(1, multiple))), *played])
    return min(longest, standings.max_doublings)


def next_round(
    standings: Standings, affordable: int, workers: int, doublings: int = 0
) -> FinalsRound:
    """Returns the next round, if the finals may still have so many `affordable` seeds.

    Each has these `doublings` of the budget. The confirmation keeps the seeds that it needs, up to
    half of all that these finals have.
    """
    if len(standings.order) < 2 or affordable < 1:
        return FinalsRound(CONFIRMATION, [])
    played, reaches = (
        _played_doublings(standings).count(doublings),
        standings.reaches_horizon(doublings),
    )
    reserve = min(seeds_to_confirm(standings), max(2, (played + affordable) // 2)) if reaches else 0
    held_out = len(standings.held_out_rows(standings.pick))
    can_confirm = reaches and affordable + held_out >= 2  # if not, the race has the last seed
    if standings.margin > tolerance(standings) and (affordable > reserve or not can_confirm):
        share = (played + affordable - reserve) / _RACE_ROUNDS
        count = min(max(1, affordable - reserve), workers * max(1, round(share / workers)))
        return FinalsRound(RACE, _race_seeds(standings, count))
    wanted = seeds_to_confirm(standings) - held_out
    if wanted <= 0 and not is_confirmed(standings):
        wanted = workers
    if not can_confirm or has_failed(standings)[standings.pick]:
        wanted = 0
    return FinalsRound(CONFIRMATION, [standings.pick] * min(wanted, affordable))


def is_confirmed(standings: Standings) -> bool:
    """Returns whether held-out seeds give the pick's strength as closely as is aimed at."""
    confirmed = standings.confirmed(standings.pick)
    width = 2 * _HALF_WIDTH * standings.scale.point
    return confirmed is not None and confirmed.high - confirmed.low <= width


def seeds_to_confirm(standings: Standings) -> int:
    """Returns how many held-out seeds the pick is expected to need."""
    strength = standings.expected(standings.pick, standings.objective_stage).value
    variance, half_width = standings.trial_variance(strength), _HALF_WIDTH * standings.scale.point
    return max(_MIN_CONFIRMATION_SEEDS, 2 + math.ceil(variance * (Z / half_width) ** 2))


def seeds_to_settle(standings: Standings) -> int:
    """Returns an estimate of the seeds that the race and the confirmation still need.

    They are of the greatest length. It is rough: the race is taken to narrow the margin as the root
    of its seeds, among as many designs as now have a real chance.
    """
    seeds = seeds_to_confirm(standings) if standings.reaches_horizon(standings.max_doublings) else 0
    if standings.margin <= tolerance(standings):
        held_out = len(standings.held_out_rows(standings.pick))
        return 0 if is_confirmed(standings) or not seeds else max(2, seeds - held_out)
    draws, chances = standings.ranking_draws, standings.chances
    rivals = chances.sum() ** 2 / np.square(chances).sum()
    # What is known of a rival now is worth so many seeds.
    variance = _pick_variance(standings)
    worth = (variance / draws.var(0).clip(_MIN_VARIANCE)) @ chances
    more = rivals * worth * ((standings.margin / tolerance(standings)) ** 2 - 1)
    return seeds + min(_MAX_SEEDS_FORESEEN, math.ceil(more))


def _pick_variance(standings: Standings) -> float:
    """Returns the variance of a new trial of the pick, in what ranks the designs."""
    strength = standings.expected(standings.pick, standings.ranking_stage).value
    return max(_MIN_VARIANCE, standings.trial_variance(strength))


def _played_doublings(standings: Standings) -> list[int]:
    """Returns the doublings of each seed that the finals have had since the space's last trial."""
    study = standings.study
    trials, finals = study.trials.trial, study.finals.index
    latest = finals[finals > trials[~trials.isin(finals)].max()]
    return [study.long_seeds.get(trial, 0) for trial in latest]


def _race_seeds(standings: Standings, count: int) -> list[int]:
    """Returns the designs of `count` seeds. Each is the leader's or its chief rival's.

    It goes to the one that is less well known, as in LUCB (Kalyanakrishnan et al., 2012).
    """
    designs = standings.order[~has_failed(standings)[standings.order]]
    if not len(designs):
        return []
    draws = standings.ranking_draws[:, designs]
    gains = np.maximum(0, draws - draws[:, :1]).mean(0)
    noise = _pick_variance(standings)
    precisions, chosen = 1 / draws.var(0).clip(_MIN_VARIANCE), []
    added = np.zeros(len(designs))
    for _ in range(count):
        rival = int((gains * precisions / (precisions + added)).argmax())
        place = min((rival, 0), key=lambda each: precisions[each] + added[each])
        added[place] += 1 / noise
        chosen.append(int(designs[place]))
    return chosen


def has_failed(standings: Standings) -> np.ndarray:
    """Returns [designs]: whether a seed of each has failed in the finals. It then gets no more."""
    trials = standings.study.trials
    failed = trials.trial[
        (trials.state == "failed") & trials.trial.isin(standings.study.finals.index)
    ]
    return np.isin(np.arange(len(standings.parameters)), standings.design_of[failed])
