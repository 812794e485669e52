"""Sorts a study's checkpoints into the stages of the model of strength, and spaces those stages.

The stages are the trained checkpoints up to the *end* of the budget, and then each doubling of the
budget that a *long seed* of the finals has reached.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from measure import results
from measure.intervals import FloatArray, arcsine_variances
from measure.results import StudyResults
from measure.strength import MAX_STAGES
from measure.units import MIN_CURVE_CHECKPOINTS

_MAX_LONG_STAGES = 4
_CUT_SHORT_BELOW = 0.75  # of the training of a design's longest trial
_MIN_GAP = 0.05  # in doublings, from stage to stage
_SAME_TRAINING = 0.2  # in doublings; a clock's jitter is less
MIN_DOUBLINGS_SEEN = 0.95  # from the first stage to the end, for a learning curve


class Stages(NamedTuple):
    """A study's results by stage. A row has its `trial`, `checkpoint`, `strength` and games."""

    rows: pd.DataFrame  # with `stage`, and `is_last` where a complete trial ends with the budget
    ends: pd.DataFrame  # the last of each complete trial, with its `doublings` of the budget
    end: int  # the stage at which the budget ends
    doublings: FloatArray  # [stages]: each one's training, with 0 at `end`
    is_spacing_known: bool  # if not, `doublings` only assumes that each stage has twice the last's

    @property
    def has_curves(self) -> bool:
        """Whether the stages are enough, and far enough apart, to continue a learning curve."""
        is_long = -self.doublings[0] >= MIN_DOUBLINGS_SEEN
        return bool(self.end + 1 >= MIN_CURVE_CHECKPOINTS and self.is_spacing_known and is_long)


def find_stages(study: StudyResults, held_out: Collection[int]) -> Stages:
    """Returns the stages of `study`. Its `held_out` trials make no stage of their own."""
    rows = study.checkpoints.dropna(subset=study.metric)
    training = 2.0 ** rows.checkpoint.astype(float) if study.training is None else study.training
    rows = rows[["trial", "checkpoint", "state"]].assign(
        strength=rows[study.metric].astype(float),
        distinct_games=distinct_games(rows, study.metric) if study.is_rate else 1.0,
        has_origin=rows.trial.isin(study.with_origin),
        is_last=~rows.trial.duplicated(keep="last") & (rows.state == "complete"),
        doublings=rows.trial.map(dict(study.long_seeds)).astype(float).fillna(0),
        log_training=np.log2(training.where(training > 0)).reindex(rows.index),
    )
    rows = rows[rows.is_last | ~results.is_untrained(rows)]
    short = _within_budget(rows[rows.doublings == 0])
    end = int(short.stage.max()) if len(short) else 0
    known = _spacing(short, end)
    doublings = np.arange(-end, 1.0) if known is None else known
    if len(long := rows[(rows.doublings > 0) & (rows.state == "complete")]):
        long, doublings = _past_budget(long, doublings, held_out)
        short = pd.concat([short, long]).sort_index()
    return Stages(short, rows[rows.is_last], end, doublings, known is not None)


def cut_short(study: StudyResults) -> pd.Series:
    """Returns whether each checkpoint is of a trial that is called complete, but stopped early.

    Such a trial has fewer checkpoints, and clearly less training, than another of its design.
    """
    rows = study.checkpoints
    lengths = pd.DataFrame({"number": rows.checkpoint.astype(float), "training": study.training})
    own = lengths.groupby(rows.trial).transform("max").where(rows.state == "complete", axis=0)
    longest = own.groupby(results.design_numbers(rows, list(study.axes))).transform("max")
    return (own.number < longest.number) & (own.training < _CUT_SHORT_BELOW * longest.training)


def distinct_games(rows: pd.DataFrame, metric: str) -> FloatArray:
    """Returns how many won or lost games would be as noisy. Identical games count once."""
    share = results.distinct_share(rows)
    halves = rows.draws.fillna(0).to_numpy(float) if metric == "score" else 0.0
    rates, games = rows[metric].to_numpy(float), share * rows.games.to_numpy(float)
    return 1 / (4 * arcsine_variances(rates, games, share * halves))


def _within_budget(rows: pd.DataFrame) -> pd.DataFrame:
    """Returns the `rows` that have a stage. Every complete trial ends at the last."""
    numbers = rows.checkpoint.astype(float).fillna(-1)
    last_number = numbers[rows.is_last].max() if rows.is_last.any() else numbers.max()
    numbers = _aligned(rows, numbers, last_number)
    rows = rows.loc[numbers.index]
    # A result with no checkpoint is an early one, unless its trial is complete.
    is_early = ~rows.is_last & ((numbers < last_number) | rows.checkpoint.isna())
    early = np.unique(numbers[is_early])
    early = early[results.subsample(np.arange(len(early)), MAX_STAGES - 1)]
    stages = pd.Series(np.searchsorted(early, numbers), rows.index).where(is_early, len(early))
    rows = rows.assign(stage=stages)[~is_early | numbers.isin(early)]
    return rows.drop_duplicates(["trial", "stage"], keep="last")


def _aligned(rows: pd.DataFrame, numbers: pd.Series, last_number: float) -> pd.Series:
    """Returns the checkpoint `numbers` of `rows`, as the trials that end at `last_number` count.

    A complete trial with fewer checkpoints has each early one renumbered by its share of the
    trial's training, or left out if it matches none.
    """
    ends = numbers[rows.is_last].set_axis(rows.trial[rows.is_last]).reindex(rows.trial).to_numpy()
    shares = _log_shares(rows)
    usual = shares[(ends == last_number) & ~rows.is_last].groupby(numbers).median().dropna()
    is_other = (ends < last_number) & ~rows.is_last & shares.notna()
    if usual.empty or not is_other.any():
        return numbers
    gaps = np.abs(shares[is_other].to_numpy()[:, None] - usual.to_numpy())
    nearest = pd.Series(usual.index[gaps.argmin(1)], rows.index[is_other])
    return numbers.mask(is_other, nearest.where(gaps.min(1) < _SAME_TRAINING)).dropna()


def _log_shares(rows: pd.DataFrame) -> pd.Series:
    """Returns log2 of each row's share of its complete trial's training."""
    last = rows.log_training[rows.is_last].set_axis(rows.trial[rows.is_last])
    return (rows.log_training - rows.trial.map(last)).mask(rows.is_last, 0)


def _spacing(rows: pd.DataFrame, end: int) -> FloatArray | None:
    """Returns each stage's doublings, from the median step of the trials, or None if unknown."""
    by_stage = rows.pivot(index="trial", columns="stage", values="log_training")
    steps = by_stage.reindex(columns=range(end + 1)).diff(axis=1).iloc[:, 1:]
    gaps = np.array([own.dropna().median() for _, own in steps.items()], float)
    if not (gaps >= _MIN_GAP).all():
        return None
    if (np.abs(gaps - gaps.round().clip(1)) < _SAME_TRAINING / 2).all():
        gaps = gaps.round()  # whole doublings, but for the clock
    return np.append(-gaps[::-1].cumsum()[::-1], 0)


def _past_budget(
    rows: pd.DataFrame, doublings: FloatArray, held_out: Collection[int]
) -> tuple[pd.DataFrame, FloatArray]:
    """Returns the long seeds' `rows` that lie at a stage, and `doublings` with their new stages."""
    positions = (rows.doublings + _log_shares(rows)).dropna()
    modelled = positions[~rows.trial.isin(held_out)]
    whole = modelled.round()[(modelled - modelled.round()).abs() < _SAME_TRAINING]
    later = np.unique(whole[whole > 0].to_numpy(int))
    doublings = np.append(doublings, results.subsample(later, _MAX_LONG_STAGES))
    gaps = np.abs(positions.to_numpy()[:, None] - doublings)
    rows = rows.loc[positions.index].assign(stage=gaps.argmin(1), is_last=False)
    rows = rows[gaps.min(1) < _SAME_TRAINING].drop_duplicates(["trial", "stage"], keep="last")
    return rows, doublings
