"""Fits the model of strength to a strategy's history."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from explore.store.schema import FAILED
from explore.strategies.history import History, RunRecord
from measure.features import Features
from measure.intervals import FloatArray, IntArray, arcsine_variances
from measure.learning_curves import stage_weights
from measure.posterior import Posterior
from measure.scales import RATES, NumberScale, Scale, link_for
from measure.strength import PRIORS, Priors, StrengthModel, TrialResults, max_features

_MAX_MODELLED_RUNS = 600  # so that a choice stays quick
_REFIT_GROWTH = 1.3  # hyperparameters are fitted again when the games have grown by this factor
# A search is steered by firmer priors than a report. If a few results could show that designs are
# all alike, that the main effects explain them, or that the first stage foretells the last, it
# would stop looking. Under a vague common curve, the first results at a stage would tell only of
# that, and never seem worth their cost. `make bench ONLY="regret thrift"` tests these.
SEARCH_PRIORS = Priors(
    PRIORS.medians._replace(
        design_scale=2.2, own_std=0.16, pair_std=0.08, growth=0.35, slope_std=0.3
    ),
    PRIORS.log_stds._replace(
        design_scale=0.3,
        own_std=0.3,
        main_std=0.3,
        pair_std=0.3,
        growth=0.6,
        slope_std=0.5,
        decay=0.4,
    ),
    step_std=0.3,
    max_outlier_share=0,
)


class Surrogate(NamedTuple):
    """The model of some runs. It has a row for each of `designs`, and stage 1 has the index 0."""

    posterior: Posterior
    designs: IntArray  # [rows]: their indices in the history, in rising order
    records: list[RunRecord]  # [trials]
    final_weights: FloatArray  # [stages]: they sum a design's logits to what it is ranked by

    def row_of(self, record: RunRecord) -> int:
        """Returns the row of the design of `record`."""
        return int(self.designs.searchsorted(record.design))

    @property
    def final_logits(self) -> FloatArray:
        """[rows]: each design's strength at the last stage, or at the domain's horizon."""
        return self.posterior.means @ self.final_weights


class SurrogateFitter:
    """Fits surrogates to a `history`. It keeps the hyperparameters, which are slow to change."""

    def __init__(self, history: History, priors: Priors = PRIORS) -> None:
        self._history, self._priors, self._games_at_fit = history, priors, 0
        self._z_scores: FloatArray | None = None
        self._features: tuple[list[int], Features] | None = None  # with their designs

    def fit(self, candidates: Sequence[int] = ()) -> Surrogate:
        """Returns the model of `candidates` and the runs so far. One must have a result."""
        history, records = self._history, _runs_to_model(self._history.records)
        designs = sorted({*candidates, *(record.design for record in records)})
        if self._features is None or self._features[0] != designs:
            is_ordered = [axis.is_ordered for axis in history.domain.axes.values()]
            limit = max_features(history.domain.last_stage)
            self._features = designs, Features(history.points(designs), is_ordered, limit)
        games = sum(record.games for record in history.records)
        if refit := games > _REFIT_GROWTH * self._games_at_fit:
            self._games_at_fit = games
        scale, results = self._scaled(self._results(records, designs))
        model = StrengthModel(
            self._features[1],
            results,
            self._z_scores,
            refit=refit,
            priors=scale.priors(self._priors),
        )
        self._z_scores = model.z_scores
        horizon, weights = history.domain.horizon, np.eye(model.stages)[-1]
        if horizon > 1:
            weights = stage_weights(model, math.log2(horizon))
        return Surrogate(model.posterior, np.array(designs), records, weights)

    def _scaled(self, results: TrialResults) -> tuple[Scale, TrialResults]:
        """Returns the scale of `results`, and them as the model takes them."""
        if not (sign := self._history.domain.number_sign):
            return RATES, results
        values = sign * results.rates
        trials, stages = np.nonzero(~np.isnan(values))
        known, doublings = values[trials, stages], np.arange(values.shape[1], dtype=float)
        scale = NumberScale.fit(known, stages, doublings, sign, link_for(known, sign))
        return scale, scale.observed(results._replace(rates=values))

    def _results(self, records: list[RunRecord], designs: list[int]) -> TrialResults:
        """Returns the runs' results, with games but no rate for the steps that are under way.

        A failure counts as the worst result so far, so that its like is avoided.
        """
        domain = self._history.domain
        rates = np.full((len(records), 1 + domain.last_stage), np.nan)
        games, draws = np.zeros((2, *rates.shape))
        for row, record in enumerate(records):
            for stage, result in record.results.items():
                rates[row, stage], games[row, stage] = result.rate, result.games
                draws[row, stage] = result.draws
            if record.step:
                games[row, record.step.stage] += domain.round_games[0]
        has_failed = [record.state == FAILED for record in records]
        rates[has_failed, -1] = np.nanmin(rates[:, 1:])
        games[has_failed, -1] = domain.round_games[0]
        if not domain.number_sign:
            variances = arcsine_variances(np.nan_to_num(rates, nan=0.5), games.clip(1), draws)
            games = (games > 0) / (4 * variances)
        rows = np.searchsorted(designs, [record.design for record in records])
        return TrialResults(rows, rates[:, 1:], games[:, 1:])


def _runs_to_model(records: list[RunRecord]) -> list[RunRecord]:
    """Returns all runs, or of too many the unfinished, the best, and a spread of the rest."""
    if len(records) <= _MAX_MODELLED_RUNS:
        return records
    third = _MAX_MODELLED_RUNS // 3
    unfinished = [record for record in records if record.step or record.can_train]
    best = sorted((r for r in records if r.stage), key=lambda r: (-r.stage, -r.latest.rate))
    spread = records[:: len(records) // third + 1]
    return list(dict.fromkeys([*unfinished[-third:], *best[:third], *spread]))
