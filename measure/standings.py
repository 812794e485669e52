"""Ranks a study's designs by the model of strength, from its data frames.

The report, the finals and the choice of leaders to rate all come here, so they agree on the pick.
A design is known by its number, and its parameters are in a frame of their own, because an imported
parameter may have the same name as a result.

Designs are ranked at the end of the budget. A play-off ranks them instead, as the model's last
stage, and so does a *horizon*: a multiple of the budget, to which their learning curves are
continued. The confirmation seeds that end a study are *held out* of the model, so they play no
part in the choice. Once other trials follow them, they count as any do.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from measure import ranking, results
from measure.features import Features
from measure.intervals import CLAIM_LEVEL, FloatArray, IntArray, t_quantile
from measure.learning_curves import LearningCurves
from measure.objective import is_share_name
from measure.results import StudyResults
from measure.scales import RATES, NumberScale, Scale, link_for
from measure.stages import distinct_games, find_stages
from measure.strength import StrengthDraws, StrengthModel, TrialResults, max_features

MARGIN_LEVEL = 0.9  # the probability with which the pick is within its margin of the best
_MARGIN_QUANTILE = 0.99  # higher, so that it holds even where one design is an outlier
_TAIL = 0.015  # of the draws beyond each end of a 95% interval, which must hold on unequal games
_SATURATED, _NEARLY_SATURATED = 0.97, 0.95  # the expected rates of the leader and the runner-up
_HORIZON_TOLERANCE = 0.05  # in doublings; a seed that ends so near the horizon has reached it
_MODEL_DOF = 6  # the weight of the model's variance between seeds, against held-out seeds' own


class Estimate(NamedTuple):
    """A figure, or an array of them, with its 95% interval."""

    value: Any
    low: Any
    high: Any

    @classmethod
    def of_logits(cls, draws: np.ndarray, scale: Scale) -> "Estimate":
        """Summarises `draws` [draws, ...] of logits, as values on a `scale`."""
        ends = np.quantile(draws, [_TAIL, 1 - _TAIL][:: scale.sign], axis=0)
        return cls(scale.mean(draws), *scale.value(ends.astype(float)))

    @staticmethod
    def interval(draws: FloatArray) -> list[float]:
        """Returns the ends of the 95% interval of `draws`, some of which may be infinite."""
        return list(np.quantile(draws, [_TAIL, 1 - _TAIL], method="nearest").tolist())


def are_saturated(rates: FloatArray) -> bool:
    """Returns whether the two highest of some designs' expected `rates` are too near 100%."""
    return bool((rates >= _SATURATED).any() and (rates >= _NEARLY_SATURATED).sum() > 1)


class Standings:
    """The designs of a `study`, by how strong new seeds of them are expected to be.

    `design_of` has each trial's design, and `parameters` each design's values. `rows`, `ends`,
    `end`, `doublings` and `is_spacing_known` are as in `Stages`, and each row has its `design`.
    `horizon` is the study's, or 1 if its results make no learning curve.
    Of the stages of `draws`, `objective_stage` is the one whose rates are expected of a design, and
    `ranking_stage` orders the designs. The two differ only after a play-off.
    """

    def __init__(self, study: StudyResults) -> None:
        self.study = study
        trials, axes = study.trials, list(study.axes)
        self.design_of = pd.Series(results.design_numbers(trials, axes), trials.trial)
        self.parameters = trials[axes][~self.design_of.duplicated().to_numpy()]
        self.parameters = self.parameters.reset_index(drop=True)
        is_confirmation = trials.trial.isin(
            study.finals.index[study.finals == results.CONFIRMATION]
        ).to_numpy(bool)
        is_held_out = np.logical_and.accumulate(is_confirmation[::-1])[::-1]
        self.held_out: list[int] = trials.trial[is_held_out].tolist()
        stages = find_stages(study, self.held_out)
        rows, ends, self.end, self.doublings, self.is_spacing_known = stages
        self.rows, self.ends = (f.assign(design=f.trial.map(self.design_of)) for f in (rows, ends))
        self._playoff = study.playoff[~study.playoff.index.isin(self.held_out)]
        self.horizon = study.horizon if stages.has_curves else 1
        self.has_horizon = self.horizon > 1
        self.has_playoff = len(self._playoff) > 0 and not self.has_horizon
        self.objective_stage = -1 if self.has_horizon else self.end
        self.ranking_stage = -1 if self.has_playoff else self.objective_stage

    @property
    def max_doublings(self) -> int:
        """The most doublings of the budget that a seed can have, and not pass the horizon."""
        return math.floor(math.log2(self.horizon) + _HORIZON_TOLERANCE)

    def reaches_horizon(self, doublings: Any) -> Any:
        """Returns whether seeds with so many `doublings` of the budget end at the horizon."""
        return abs(doublings - math.log2(self.horizon)) <= _HORIZON_TOLERANCE

    @property
    def ranked_ends(self) -> pd.DataFrame:
        """The last checkpoint of each complete trial that is not held out."""
        return self.rows[self.rows.is_last & ~self.rows.trial.isin(self.held_out)]

    @cached_property
    def codes(self) -> dict[str, list[Any]]:
        """The values of each axis that is not numeric. The model knows them by their positions."""
        codes = {}
        for name, column in self.parameters.items():
            if not pd.api.types.is_any_real_numeric_dtype(column):
                order = {value: place for place, value in enumerate(self.study.axes[name])}
                seen = column.dropna().unique().tolist()
                codes[name] = sorted(seen, key=lambda value: order.get(value, len(order)))
        return codes

    @cached_property
    def scale(self) -> Scale:
        """The scale of the objective, on which the held-out seeds have no bearing."""
        study, rows = self.study, self.rows[~self.rows.trial.isin(self.held_out)]
        if study.is_rate or rows.empty:
            return RATES
        values, stages = rows.strength.to_numpy(float), rows.stage.to_numpy(int)
        link = link_for(values, study.sign, is_share=is_share_name(study.metric))
        within = stages <= self.end  # long seeds are of the leaders alone
        return NumberScale.fit(values[within], stages[within], self.doublings, study.sign, link)

    @cached_property
    def model(self) -> StrengthModel:
        """The model of every result that is not held out. There must be one."""
        values = np.empty(self.parameters.shape)
        for axis, (name, column) in enumerate(self.parameters.items()):
            if name in self.codes:
                places = {value: place for place, value in enumerate(self.codes[name])}
                column = column.astype(object).map(places)
            values[:, axis] = column.to_numpy(float, na_value=np.nan)
        doublings = np.append(self.doublings, [self.doublings[-1] + 1] if self.has_playoff else [])
        is_ordered = ~self.parameters.columns.isin(self.codes)
        features = Features(values, is_ordered, max_features(len(doublings)))
        priors = self.scale.priors()
        priors = priors if self.study.learns else priors.without_seeds()
        observed = self.scale.observed(self._trial_results(len(doublings)))
        return StrengthModel(features, observed, priors=priors, doublings=doublings)

    @cached_property
    def curves(self) -> LearningCurves:
        """The model's learning curves, at any training."""
        learners = np.unique(self.rows.design[self.rows.stage < self.end].to_numpy(int))
        return LearningCurves(self.model, self.doublings, learners if len(learners) else self.tried)

    @cached_property
    def draws(self) -> StrengthDraws:
        """The model's draws, with one more stage at the horizon if there is one."""
        if not self.has_horizon:
            return self.model.draws
        at_horizon = self.curves.draws_at(math.log2(self.horizon))
        return StrengthDraws(*map(np.dstack, zip(self.model.draws, at_horizon, strict=True)))

    @cached_property
    def tried(self) -> IntArray:
        """The designs that have any result."""
        return np.unique(self.rows.design.to_numpy(int))

    @cached_property
    def order(self) -> IntArray:
        """The designs that have a complete trial of the space, best first."""
        ends = self.rows[self.rows.is_last & ~self.rows.trial.isin(self.study.finals.index)]
        designs = np.unique(ends.design.to_numpy(int))
        if not len(designs):
            return designs
        strengths = self.scale.sign * self.expected(designs, self.ranking_stage).value
        return designs[np.argsort(-strengths, kind="stable")]

    @property
    def pick(self) -> int:
        """The design to build. There must be one."""
        return int(self.order[0])

    @cached_property
    def ranking_draws(self) -> FloatArray:
        """[draws, designs]: the values that rank the designs, negated if lower ones are better."""
        logits = self.draws.designs[:, :, self.ranking_stage].astype(float)
        return np.asarray(self.scale.sign * self.scale.value(logits))

    @cached_property
    def chances(self) -> FloatArray:
        """[designs]: the chance of being the best of those that were tried."""
        chances = np.zeros(len(self.parameters))
        draws = self.draws.designs[:, self.tried, self.ranking_stage]
        chances[self.tried] = ranking.chances_of_best(draws)
        return chances

    @cached_property
    def margin(self) -> float:
        """How far the pick may lie below the best design tried, with probability MARGIN_LEVEL."""
        regrets = self.ranking_draws[:, self.tried].max(1) - self.ranking_draws[:, self.pick]
        return float(np.quantile(regrets, _MARGIN_QUANTILE))

    @property
    def is_saturated(self) -> bool:
        """Whether the leaders win too often for the objective's opponent to tell them apart."""
        if len(self.order) < 2 or not self.study.is_rate:  # without results there is no model
            return False
        return are_saturated(self.expected(self.order, self.objective_stage).value)

    def expected(self, designs: IntArray | int, stages: IntArray | int) -> Estimate:
        """Returns the mean strength of new seeds of `designs` at `stages`."""
        return Estimate.of_logits(self.draws.designs[:, designs, stages], self.scale)

    def assured(self, designs: IntArray, stages: IntArray | int) -> FloatArray:
        """Returns strengths that `designs` reach at `stages` with at least 95% probability."""
        draws = self.draws.designs[:, designs, stages]
        return np.asarray(self.scale.value(np.quantile(draws, 1 - CLAIM_LEVEL, axis=0)), float)

    def trial_variance(self, strength: float) -> float:
        """Returns the variance of a new trial's final result, from its seed and from its games."""
        games = np.median(self.rows.distinct_games[self.rows.stage == self.end])
        stage = len(self.doublings) - 1 if self.has_horizon else self.end
        of_seed = self.scale.seed_variance(self.model, strength, stage)
        return float(of_seed + self.scale.game_variance(strength, games))

    def held_out_rows(self, design: int) -> pd.DataFrame:
        """Returns the last checkpoints of the held-out seeds of `design` that reach the horizon."""
        ends = self.ends[self.reaches_horizon(self.ends.doublings)]
        return ends[(ends.design == design) & ends.trial.isin(self.held_out)]

    def confirmed(self, design: int) -> Estimate | None:
        """Returns the mean of the held-out seeds of `design`, or None with fewer than two.

        The seeds' own variance is pooled with the model's, since a few may well miss the long lower
        tail.
        """
        rows = self.held_out_rows(design)
        if (seeds := len(rows)) < 2:
            return None
        mean, games = float(rows.strength.mean()), float(rows.distinct_games.sum())
        usual, dof = self.trial_variance(self.scale.smoothed(mean, games)), _MODEL_DOF + seeds - 1
        squares = (seeds - 1) * float(rows.strength.var())
        variance = max(usual, (_MODEL_DOF * usual + squares) / dof) / seeds
        ends = self.scale.interval(mean, games, variance, t_quantile(dof))
        return Estimate(mean, *map(float, ends))

    @property
    def headline(self) -> Estimate:
        """The pick's strength: by its held-out seeds if it has them, and else by the model."""
        return self.confirmed(self.pick) or self.expected(self.pick, self.objective_stage)

    def _trial_results(self, stages: int) -> TrialResults:
        rows = self.rows[~self.rows.trial.isin(self.held_out)]
        trials, places = np.unique(rows.trial.to_numpy(int), return_inverse=True)
        rates, games = np.full((len(trials), stages), np.nan), np.zeros((len(trials), stages))
        rates[places, rows.stage], games[places, rows.stage] = rows.strength, rows.distinct_games
        if self.has_playoff:
            playoff = results.with_rates(self._playoff)
            places = np.searchsorted(trials, playoff.index.to_numpy(int))
            rates[places, -1], games[places, -1] = playoff.score, distinct_games(playoff, "score")
        return TrialResults(self.design_of[trials].to_numpy(int), rates, games)
