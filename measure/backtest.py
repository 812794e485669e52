"""Tests extrapolation on a study's own results: its early checkpoints foretell its last ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from measure.intervals import FloatArray, Z, arcsine
from measure.stages import MIN_DOUBLINGS_SEEN
from measure.standings import Standings

_DOUBLINGS = 3  # that it looks ahead, if that leaves enough checkpoints to fit
_MAX_DESIGNS = 300
_MIN_RANKED = 5  # designs, for a correlation


class Backtest(NamedTuple):
    """How the forecasts of some designs' last results fared. Its fields are keys in JSON."""

    multiple: float  # of the training that the forecasts had seen
    designs: int
    coverage: float  # the share of the results in their 95% intervals, which allow for their noise
    mean_error: float  # of the objective, without its sign; it includes that noise
    bias: float  # above 0 if the forecasts were too high
    rank_correlation: float | None  # Spearman's, of forecasts and results
    pick_result: float  # of the design with the best forecast
    early_leader_result: float  # of the design that led at the last checkpoint seen


def backtest(standings: Standings) -> Backtest:
    """Fits the model to the early checkpoints alone. There must be three stages, and a pick."""
    end, doublings = standings.end, standings.doublings
    first = 2 if -doublings[2] >= MIN_DOUBLINGS_SEEN else 1  # so two or three stages are fitted
    cut = first + int(np.abs(doublings[first:end] + _DOUBLINGS).argmin())
    rows = standings.rows[~standings.rows.trial.isin(standings.study.finals.index)]
    designs = np.random.default_rng(0).permutation(standings.tried)
    designs = designs[np.argsort(~np.isin(designs, standings.order), kind="stable")]
    rows = rows[rows.design.isin(designs[:_MAX_DESIGNS])]
    early = _early_standings(standings, rows, cut)
    late = rows[rows.is_last].groupby(rows.trial.map(early.design_of))
    numbers, results = np.array(list(late.groups), int), late.strength.mean().to_numpy()

    draws, scale = early.curves.logits(numbers, -doublings[cut]).astype(float), early.scale
    forecasts, leads = scale.mean(draws), early.expected(numbers, early.end).value
    seeds, games = late.size().to_numpy(), late.distinct_games.sum().to_numpy()
    ranks = pd.DataFrame({"forecasts": forecasts, "results": results}).corr("spearman").iloc[0, 1]
    return Backtest(
        multiple=float(2 ** -doublings[cut]),
        designs=len(numbers),
        coverage=float(np.mean(np.abs(_z_scores(early, draws, results, seeds, games)) <= Z)),
        mean_error=float(np.abs(forecasts - results).mean()),
        bias=float((forecasts - results).mean()),
        rank_correlation=float(ranks) if len(numbers) >= _MIN_RANKED and pd.notna(ranks) else None,
        pick_result=float(results[(scale.sign * forecasts).argmax()]),
        early_leader_result=float(results[(scale.sign * leads).argmax()]),
    )


def _z_scores(
    early: Standings, draws: FloatArray, results: FloatArray, seeds: FloatArray, games: FloatArray
) -> FloatArray:
    """Returns how far the `results` of so many `seeds` and `games` lie from the logits' `draws`."""
    scale, model = early.scale, early.model
    if not early.study.is_rate:
        noise = model.posterior.prior.seeds[early.end, early.end] / seeds
        return np.asarray((scale.logit(results) - draws.mean(0)) / np.sqrt(draws.var(0) + noise))
    # On arcsines of rates, the noise of games is the same at any rate.
    forecasts = scale.mean(draws)
    of_seeds = model.seed_variance(forecasts, early.end) / scale.slope(forecasts)
    variances = arcsine(scale.value(draws)).var(0) + (of_seeds / seeds + 1 / games) / 4
    return np.asarray((arcsine(results) - arcsine(forecasts)) / np.sqrt(variances))


def _early_standings(standings: Standings, rows: pd.DataFrame, cut: int) -> Standings:
    """Returns the standings of the trials of `rows`, as if their budget ended at stage `cut`."""
    study, seen = standings.study, rows[rows.stage <= cut]
    is_complete = seen.trial.isin(seen.trial[seen.stage == cut])
    early = study._replace(
        trials=study.trials[study.trials.trial.isin(rows.trial)],
        checkpoints=study.checkpoints.loc[seen.index].assign(
            state=np.where(is_complete, "complete", "pruned")
        ),
        finals=study.finals.iloc[:0],
        playoff=study.playoff.iloc[:0],
        horizon=1,
    )
    return Standings(early)
