"""Forecasts a study's designs at other budgets: which is best, and what a strength would cost.

The strengths come from `measure.learning_curves`. A design's costs are those of its own training,
and are taken to grow in proportion to it.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from measure import ranking
from measure.backtest import Backtest, backtest
from measure.elo import ELO_PER_LOGIT, score_of
from measure.intervals import FloatArray, IntArray, interval_of
from measure.node import NodeProfile
from measure.stages import MIN_DOUBLINGS_SEEN
from measure.standings import Estimate
from measure.units import (
    JOULES_PER_MWH,
    MAX_DOUBLINGS,
    MIN_CURVE_CHECKPOINTS,
    SECONDS_PER_HOUR,
    TrainingLength,
    format_duration,
    format_number,
)
from reports.pooling import TRAINING_COSTS, PooledResults

DEFAULT_LENGTH = TrainingLength(multiple=8)
TARGET_DOUBLINGS = 10  # within which a target is sought
_SLACK = 0.1  # in doublings, before the first checkpoint, that count as at it
_MIN_RATE = 1e-9
_MAX_FRONTIER_ROWS = 24
_CROSSING_STEPS = 32  # in which a change of lead is sought, between two rows of the frontier


class TargetCost(NamedTuple):
    """The design whose expected strength reaches a target for the fewest node-hours.

    If none does within TARGET_DOUBLINGS, it is the design that is strongest there.
    """

    design: int
    doublings: Estimate  # of the budget; the value or an end is infinite if it is out of reach
    chance: float  # that it gets there within TARGET_DOUBLINGS

    @property
    def is_expected(self) -> bool:
        return math.isfinite(self.doublings.value)


class _LeadChange(NamedTuple):
    design: int
    doublings: float  # of its budget, at which it gets ahead
    overtakes: int
    chance_ahead: float
    ahead_at_node_hours: float


def obstacle(pooled: PooledResults) -> str | None:
    """Returns why the study cannot be extrapolated and what to run, or None if it can."""
    study, standings = pooled.study, pooled.standings
    if not study.learns:
        return "Its players learn nothing, so more training would change nothing."
    if not len(standings.order):
        if study.is_imported:
            return "It has no complete trial. Import some whose `state` is `complete`."
        return "It has no complete trial. `explore run` makes some."
    needed, stages = MIN_CURVE_CHECKPOINTS, standings.end + 1
    if study.is_imported:
        fix = (
            "Import the runs as a new study, with a row for a quarter, a half and all of each "
            "run's training, and its `checkpoint` and `node_hours` so far."
        )
    elif study.is_self_reported:
        fix = (
            "Have the command print and flush a result after a quarter, a half and all of its "
            "training: each is timed when its line arrives."
        )
    else:
        fix = "`explore run --extend-budget`, with four times the budget, adds two checkpoints."
    if stages < needed:
        return f"A learning curve needs {needed} trained checkpoints, and it has {stages}. {fix}"
    if not (standings.is_spacing_known and pooled.budget_costs.node_hours.notna().any()):
        return (
            f"The cost of its checkpoints is unknown, or hardly grows from each to the next. {fix}"
        )
    if -standings.doublings[0] < MIN_DOUBLINGS_SEEN:
        ratio = format_number(2 ** -standings.doublings[0])
        return f"Its last checkpoints cost only {ratio} times its first, and 2 is the least. {fix}"
    return None


def _log_classes(costs: pd.Series) -> FloatArray:
    """Returns log2 of `costs`. Those within 5% get one value, and an unknown one gets ∞."""
    return np.log2(ranking.cost_classes(costs.fillna(np.inf).to_numpy(float)))


class Extrapolation:
    """The forecasts for a study that has no `obstacle`, at a `length` of training.

    A time is that of a trial's training, or of a whole node if no design's is known. A design
    with no cost is forecast only at a multiple, and is on no frontier. No design is forecast before
    its own first checkpoint. Money is by `prices`, or else by the study's own node profile.
    """

    def __init__(
        self, pooled: PooledResults, length: TrainingLength, prices: NodeProfile | None = None
    ) -> None:
        self._standings, self.prices = pooled.standings, prices or pooled.study.node_profile
        self.length, self.curves, self._costs = length, self._standings.curves, pooled.budget_costs
        self._scale = self._standings.scale
        self._designs: IntArray = self._costs.index.to_numpy(int)
        self._log_hours = _log_classes(self._costs.node_hours)
        first_stages = self._standings.rows.groupby("design").stage.min()[self._designs]
        self._first_doublings = self.curves.doublings[first_stages.to_numpy(int)]
        self.doublings: FloatArray = np.full(len(self._designs), math.log2(length.multiple or 1))
        # What a game that is not won adds to the score, but not to a win rate.
        draws, losses = pooled.last_rows[["draws", "losses"]].sum()
        is_win_rate = pooled.study.metric == "win_rate"
        self._draw_credit = float(is_win_rate * draws / 2 / max(1, draws + losses))
        self._seconds = self._costs.train_seconds
        if self._seconds.isna().all():
            self._seconds = self._costs.node_hours * SECONDS_PER_HOUR
        if length.seconds:
            self.doublings = math.log2(length.seconds) - _log_classes(self._seconds)

    @property
    def range_fault(self) -> str | None:
        """Why there is no forecast at this length, or None if there is one."""
        if not self._is_in_range.any():
            first = format_number(2 ** self.curves.doublings[0])
            budget = format_duration(float(self._seconds.min()))
            return f"give from {first} to {2**MAX_DOUBLINGS:,} times the budget, which is {budget}"
        return None

    @property
    def left_out(self) -> int:
        """How many designs have no forecast at this length."""
        return int((~self._is_in_range).sum())

    @cached_property
    def designs(self) -> pd.DataFrame:
        """The designs at this length, best first, as `points` with their `chance_best`."""
        designs, doublings = self._designs[self._is_in_range], self.doublings[self._is_in_range]
        draws = self.curves.logits(designs, doublings)
        table = self._points(designs, doublings, draws)
        table = table.assign(chance_best=ranking.chances_of_best(draws))
        return table.sort_values("strength", ascending=self._scale.sign < 0, kind="stable")

    def points(self, designs: IntArray, doublings: FloatArray) -> pd.DataFrame:
        """Returns a row for each of `designs` at its own `doublings`.

        It has the `design`, its `strength` from `low` to `high`, its `multiple` of the budget, its
        costs and `money`, and `is_extrapolation`.
        """
        return self._points(designs, doublings, self.curves.logits(designs, doublings))

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """The strongest of `points` for each doubling of node-hours, up to the best design's."""
        priced = self.designs.dropna(subset="node_hours")
        last = self._log_hours_of(priced.iloc[0]) if len(priced) else self._log_hours.min()
        span = last - (self._log_hours + self._first_doublings).min() + _SLACK
        step = math.ceil(max(1, span) / _MAX_FRONTIER_ROWS)
        log_hours = last - np.arange(0, max(0, span) + 1e-9, step)[::-1]
        leaders = np.array([self._logits_for(each).argmax() for each in log_hours])
        return self.points(self._designs[leaders], log_hours - self._log_hours[leaders])

    @cached_property
    def lead_changes(self) -> pd.DataFrame:
        """Where the frontier passes to another design, as `points` of that design.

        Each has the design that it `overtakes`, and `chance_ahead`: the chance that it truly leads
        that one at `ahead_at_node_hours`, the frontier's last cost at which it is expected to.
        """
        log_hours = np.array([self._log_hours_of(row) for _, row in self.frontier.iterrows()])
        leaders = np.searchsorted(self._designs, self.frontier.design.to_numpy(int))
        changes = pd.DataFrame(
            [
                self._lead_change(leaders[[row + 1, row]], log_hours[row:])
                for row in np.flatnonzero(np.diff(leaders))
            ],
            columns=_LeadChange._fields,
        )
        points = self.points(changes.design.to_numpy(int), changes.doublings.to_numpy(float))
        return points.join(changes.drop(columns=["design", "doublings"]))

    def cheapest(self, target: float) -> TargetCost:
        """Returns the cheapest way to a `target` strength."""
        knots, level = self._knots[self._knots <= TARGET_DOUBLINGS], self._scale.logit(target)
        expected = self._expected_logits[:, : len(knots)]
        doublings = _first_crossings(knots, expected, level).clip(self._first_doublings)
        best = int(np.lexsort((-expected[:, -1], doublings + self._log_hours))[0])
        draws = self.curves.logits(np.full(len(knots), self._designs[best]), knots)
        crossings = _first_crossings(knots, draws.astype(float), level)
        crossings = crossings.clip(self._first_doublings[best])
        low, high = Estimate.interval(crossings)
        estimate = Estimate(doublings[best], min(low, doublings[best]), max(high, doublings[best]))
        return TargetCost(int(self._designs[best]), estimate, float(np.isfinite(crossings).mean()))

    def target_row(self, found: TargetCost) -> pd.DataFrame:
        """Returns one of `points`, with an interval for each cost and its `chance_reached`.

        A cost that is out of reach is null.
        """
        there = min(found.doublings.value, TARGET_DOUBLINGS)
        row = self.points(np.array([found.design]), np.array([there]))
        costs = row[["multiple", *TRAINING_COSTS, "money"]]
        for suffix, doublings in zip(("", "_low", "_high"), found.doublings, strict=True):
            ratio = 2 ** (doublings - there) if doublings < math.inf else math.nan
            row = row.assign(**(ratio * costs).add_suffix(suffix))
        return row.assign(chance_reached=found.chance)

    @property
    def elo_per_tenfold(self) -> Estimate:
        """What ten times the training gave the mean design, within the budget. For rates alone."""
        rates = expit(self.curves.means[:, [0, self._standings.end]])
        first, last = logit(rates + self._draw_credit * (1 - rates)).T
        slopes = ELO_PER_LOGIT * math.log2(10) * (last - first) / -self.curves.doublings[0]
        return Estimate(float(slopes.mean()), *interval_of(slopes).tolist())

    def rate_for(self, elo: float) -> float:
        """Returns the objective's rate for a lead of `elo` over its opponent."""
        return max(_MIN_RATE, (score_of(elo) - self._draw_credit) / (1 - self._draw_credit))

    @cached_property
    def backtest(self) -> Backtest:
        return backtest(self._standings)

    def _lead_change(self, pair: IntArray, log_hours: FloatArray) -> _LeadChange:
        """Returns how the first of a `pair` of rows passes the second.

        `log_hours` are the frontier's, from the last at which the second leads.
        """

        def where_ahead(tried: FloatArray) -> list[float]:
            return [each for each in tried if np.greater(*self._logits_for(each, pair))]

        between = np.linspace(log_hours[0], log_hours[1], _CROSSING_STEPS)
        first = min(where_ahead(between), default=log_hours[1])
        last = max(where_ahead(log_hours), default=log_hours[1])
        new, old = self._designs[pair]
        draws = self.curves.logits(self._designs[pair], last - self._log_hours[pair])
        chance = float(np.mean(draws[:, 0] > draws[:, 1]))
        return _LeadChange(new, first - self._log_hours[pair[0]], old, chance, 2**last)

    def _points(self, designs: IntArray, doublings: FloatArray, draws: np.ndarray) -> pd.DataFrame:
        strength, multiples = Estimate.of_logits(draws, self._scale), 2**doublings
        costs = self._costs.loc[designs].reset_index(drop=True).mul(multiples, axis=0)
        amounts = costs.node_hours * SECONDS_PER_HOUR, costs.energy_mwh * JOULES_PER_MWH
        money = self.prices.money(*amounts)
        table = pd.DataFrame(dict(zip(["strength", "low", "high"], strength, strict=True)))
        table = table.assign(design=designs, multiple=multiples, **costs)
        return table.assign(
            money=math.nan if money is None else money,
            is_extrapolation=doublings > self.curves.doublings[-1] + _SLACK,
        )

    @property
    def _is_in_range(self) -> np.ndarray:
        has_begun = self.doublings >= self._first_doublings - _SLACK
        return np.asarray(has_begun & (self.doublings <= MAX_DOUBLINGS))

    def _log_hours_of(self, point: pd.Series) -> float:
        """Returns log2 of a point's node-hours, in which those within 5% are the same."""
        own = self._log_hours[np.searchsorted(self._designs, point.design)]
        return float(own + math.log2(point.multiple))

    @cached_property
    def _knots(self) -> FloatArray:
        """The doublings at which every design's expected strength is worked out."""
        asked_for = min(MAX_DOUBLINGS, float(np.median(self.doublings)))
        spread = np.ptp(self._log_hours[np.isfinite(self._log_hours)])
        furthest = max(TARGET_DOUBLINGS, self.doublings.max() + spread)
        knots = self.curves.knots
        return np.union1d(knots[knots < furthest + 1], max(knots[0], asked_for))

    @cached_property
    def _expected_logits(self) -> FloatArray:
        """[designs, knots]: the logits of the expected strengths."""
        draws = (self.curves.logits(self._designs, knot) for knot in self._knots)
        return np.column_stack(list(map(self._scale.mean_logit, draws)))

    def _logits_for(self, log_hours: float, rows: IntArray | None = None) -> FloatArray:
        """Returns what the designs, or some `rows` of them, reach for so many node-hours.

        That is −∞ for a design whose first checkpoint costs more.
        """
        rows = np.arange(len(self._designs)) if rows is None else rows
        doublings, knots = log_hours - self._log_hours[rows], self._knots
        between = np.interp(doublings, knots, np.arange(len(knots)))
        before = np.minimum(between.astype(int), len(knots) - 2)
        first, second = (self._expected_logits[rows, before + step] for step in (0, 1))
        logits = first + (between - before) * (second - first)
        return np.where(doublings >= self._first_doublings[rows] - _SLACK, logits, -np.inf)


def _first_crossings(knots: FloatArray, curves: FloatArray, level: float) -> FloatArray:
    """Returns where each of `curves` [curves, knots] first reaches `level`, which may be ∞."""
    has_reached, rows = curves >= level, np.arange(len(curves))
    after = has_reached.argmax(1)
    before = np.maximum(0, after - 1)
    low, high = curves[rows, before], curves[rows, after]
    shares = np.divide(level - low, high - low, out=np.zeros(len(rows)), where=after > 0)
    crossings = knots[before] + shares * (knots[after] - knots[before])
    return np.where(has_reached.any(1), crossings, np.inf)
