"""Tests extrapolation on a study's own results: its early checkpoints foretell its last ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from measure.intervals import Z, arcsine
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
    mean_error: float  # of the rate, without its sign; it includes that noise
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
    numbers, results = np.array(list(late.groups), int), late.rate.mean().to_numpy()

    draws = expit(early.curves.logits(numbers, -doublings[cut]).astype(float))
    forecasts = draws.mean(0)
    # Intervals are in arcsines of rates, where the noise of games is the same at any rate.
    of_seeds = early.model.seed_variance(forecasts, early.end) / (forecasts * (1 - forecasts))
    noise = (of_seeds / late.size() + 1 / late.distinct_games.sum()).to_numpy() / 4
    misses = np.abs(arcsine(results) - arcsine(forecasts))
    ranks = pd.DataFrame({"forecasts": forecasts, "results": results}).corr("spearman").iloc[0, 1]
    return Backtest(
        multiple=float(2 ** -doublings[cut]),
        designs=len(numbers),
        coverage=float(np.mean(misses <= Z * np.sqrt(arcsine(draws).var(0) + noise))),
        mean_error=float(np.abs(forecasts - results).mean()),
        bias=float((forecasts - results).mean()),
        rank_correlation=float(ranks) if len(numbers) >= _MIN_RANKED and pd.notna(ranks) else None,
        pick_result=float(results[forecasts.argmax()]),
        early_leader_result=float(results[early.expected(numbers, early.end).value.argmax()]),
    )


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
