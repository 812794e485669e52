"""Derives rates, rankings and totals from a study's data frames.

The frames are those that `export` gives: `trials`, `checkpoints`, `matches` and `ledger`. The
store, the sweep and the report all use these functions, so they agree on which design leads.
"""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from measure.intervals import FloatArray, IntArray, wilson_interval
from measure.league import finalist_count
from measure.meter import overall_method
from measure.objective import MINIMIZE, RATE_METRICS
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR

COUNT_COLUMNS = ["wins", "draws", "losses"]
DUPLICATES = "duplicates"  # the games among those that only copy another, and so add no evidence
TALLY_COLUMNS = [*COUNT_COLUMNS, DUPLICATES]
RATE_COLUMNS = list(RATE_METRICS)
SPEED_COLUMNS = ["games_per_second", "joules_per_game"]  # of the games that a player simulates
INHERITED_COSTS = ["node_hours", "energy_mwh", "train_node_hours"]  # from a trial's origin

# The values of a match's `purpose`.
SELECTION = "selection"  # a trial's own evaluation, by which designs are ranked
CONFIRMATION = "confirmation"  # a leader's evaluation again, on new openings
PLAYOFF = "playoff"  # games against stronger opponents, which then rank the designs
LADDER = "ladder"  # games for Elo ratings
TRANSFER = "transfer"  # games under rules that the design was not trained on
ORIGIN = "origin"  # the checkpoint that a trial starts from, under its old rules

RACE = "race"  # the first stage of the finals; the second is called CONFIRMATION too

ANCHOR = "random"  # the player that a ladder rates at 0 Elo
TRIAL_PREFIX = "trial:"


class StudyResults(NamedTuple):
    """What the model needs of a study. Rates are against the objective's opponent."""

    axes: Mapping[str, list[Any]]
    metric: str  # the column of the objective
    trials: pd.DataFrame  # those of the space and of the finals, with their parameters
    checkpoints: pd.DataFrame
    finals: pd.Series  # by trial, its stage of the finals: RACE or CONFIRMATION
    with_origin: Collection[int]  # the trials whose first checkpoint is already trained
    learns: bool  # if not, its seeds differ only in their games
    playoff: pd.DataFrame  # by trial, the tallies of those that have met all its opponents
    # By row of `checkpoints`, its training in any unit. None if that doubles with each checkpoint.
    training: pd.Series | None = None
    long_seeds: Mapping[int, int] = MappingProxyType({})  # by trial, its doublings of the budget
    horizon: float = 1  # the multiple of the budget at which the designs are ranked
    direction: str | None = None  # as in `Objective`

    @property
    def is_rate(self) -> bool:
        """Whether the objective is a rate, and all its results have their number of games."""
        if self.direction is None:
            return True
        if self.metric not in RATE_COLUMNS or self.sign < 0:
            return False
        rows = self.checkpoints.dropna(subset=self.metric)
        return bool(rows.games.notna().all() and rows[self.metric].between(0, 1).all())

    @property
    def sign(self) -> int:
        """The factor that makes a better value of the objective a higher one."""
        return -1 if self.direction == MINIMIZE else 1


def player_name(trial: int, checkpoint: int | None) -> str:
    """Returns the name of `trial` in a match: "trial:7@2", or with no `checkpoint` "trial:7"."""
    name = f"{TRIAL_PREFIX}{trial}"
    return name if pd.isna(checkpoint) else f"{name}@{checkpoint}"


def with_rates(frame: pd.DataFrame) -> pd.DataFrame:
    """Returns `frame` with the games, win rate, its interval and score that its counts give.

    A row whose counts are unknown keeps the games and rates that it already has.
    """

    def or_given(name: str, derived: pd.Series) -> pd.Series:
        return derived.fillna(frame[name].astype(float)) if name in frame else derived

    wins, draws, losses = (frame[count].astype(float) for count in COUNT_COLUMNS)
    games = or_given("games", wins + draws + losses)
    win_rate = or_given("win_rate", wins / games)
    share = distinct_share(frame.assign(games=games))
    wins_shown = wins.fillna(win_rate * games).to_numpy()
    low, high = wilson_interval(share * wins_shown, share * games.to_numpy())
    return frame.assign(
        games=games.astype("Int64"),
        win_rate=win_rate,
        win_rate_low=low,
        win_rate_high=high,
        score=or_given("score", (wins + draws / 2) / games),
    )


def distinct_share(frame: pd.DataFrame) -> FloatArray:
    """Returns the share of each row's games that are no duplicates, or 1 where that is unknown."""
    if DUPLICATES not in frame:
        return np.ones(len(frame))
    games = frame["games"] if "games" in frame else frame[COUNT_COLUMNS].sum(axis=1)
    return np.asarray((1 - frame[DUPLICATES].astype(float) / games.astype(float)).fillna(1))


def distinct_counts(frame: pd.DataFrame) -> pd.DataFrame:
    """Returns `frame` with its wins, draws and losses scaled down to its distinct games."""
    return frame.assign(**frame[COUNT_COLUMNS].astype(float).mul(distinct_share(frame), axis=0))


def design_numbers(rows: pd.DataFrame, axes: list[str]) -> IntArray:
    """Numbers the distinct values of `axes` in `rows` from 0, in order of first appearance."""
    if not axes:
        return np.zeros(len(rows), np.intp)
    return np.asarray(rows[axes].groupby(axes, dropna=False, sort=False).ngroup())


def is_untrained(checkpoints: pd.DataFrame) -> pd.Series:
    """Returns whether each of `checkpoints` is untrained: the first of a trial with no origin."""
    is_first = (checkpoints.checkpoint == 0).fillna(False).astype(bool)
    return is_first & ~checkpoints.has_origin if "has_origin" in checkpoints else is_first


def final_checkpoints(checkpoints: pd.DataFrame) -> pd.DataFrame:
    """Returns the last of `checkpoints` for each complete trial."""
    return checkpoints[checkpoints.state == "complete"].drop_duplicates("trial", keep="last")


def final_matches(
    trials: pd.DataFrame, checkpoints: pd.DataFrame, matches: pd.DataFrame
) -> pd.DataFrame:
    """Returns the `matches` that complete `trials` played at the last of their `checkpoints`."""
    last = final_checkpoints(checkpoints)[["trial", "checkpoint"]]
    return matches.merge(trials[["trial", "attempt"]].merge(last))


def pooled_rates(rows: pd.DataFrame, groups: pd.Series | IntArray) -> pd.DataFrame:
    """Returns by `groups` the counts, rates over all games and `trials` of checkpoints `rows`."""
    weighted = rows[RATE_COLUMNS].mul(rows.games.astype(float), axis=0)
    sums = rows[[*COUNT_COLUMNS, "games"]].join(weighted).groupby(groups).sum(skipna=False)
    sums[RATE_COLUMNS] = sums[RATE_COLUMNS].div(sums.games.astype(float), axis=0)
    members, trials = rows.groupby(groups).indices, rows.trial.to_numpy(int)
    pooled = with_rates(sums).drop(columns=["win_rate_low", "win_rate_high"])
    return pooled.assign(trials=[trials[members[group]].tolist() for group in sums.index])


class LeagueOrder(NamedTuple):
    """The order in which designs enter a league."""

    designs: list[list[int]]  # each design's complete trials, the best design first
    finalists: list[int]  # the ranks of the designs that play a round robin


def league_order(
    trials: pd.DataFrame, checkpoints: pd.DataFrame, matches: pd.DataFrame, axes: list[str]
) -> LeagueOrder:
    """Ranks the designs on `axes` by their evaluations alone, so a league never reorders them.

    The finalists are the best design for each value of the first axis, and then the next best.
    `matches` are those of the `trials` and their `checkpoints`, against all opponents.
    """
    games = final_matches(trials, checkpoints, matches[matches.purpose == SELECTION])
    played = trials[trials.trial.isin(games.trial)]
    designs = pd.Series(design_numbers(played, axes), played.trial)
    scores = with_rates(games[COUNT_COLUMNS].groupby(games.trial.map(designs)).sum()).score
    order = scores.sort_values(ascending=False, kind="stable").index
    members = [designs.index[designs == design].tolist() for design in order]
    families = pd.Series(design_numbers(played, axes[:1]), played.trial)[[m[0] for m in members]]
    ranks = np.argsort(families.duplicated().to_numpy(), kind="stable").tolist()
    return LeagueOrder(members, sorted(ranks[: finalist_count(families.nunique())]))


class TotalCost(NamedTuple):
    """The sum of a ledger's entries."""

    node_hours: float | None  # None if any entry's is unknown
    energy_mwh: float | None  # None if any entry's is unknown
    energy_method: str | None  # "measured", "estimated" or "mixed"

    @property
    def node_seconds(self) -> float | None:
        return None if self.node_hours is None else self.node_hours * SECONDS_PER_HOUR

    @property
    def joules(self) -> float | None:
        return None if self.energy_mwh is None else self.energy_mwh * JOULES_PER_MWH


def total_cost(ledger: pd.DataFrame) -> TotalCost:
    """Returns the node time and the energy of all the entries of `ledger`."""
    node_hours = None if ledger.node_hours.isna().any() else float(ledger.node_hours.sum())
    if ledger.energy_mwh.isna().any():
        return TotalCost(node_hours, None, None)
    method = overall_method(ledger.energy_method)
    return TotalCost(node_hours, float(ledger.energy_mwh.sum()), method)


def subsample(values: IntArray, limit: int) -> IntArray:
    """Returns at most `limit` evenly spaced `values`, including the first and the last."""
    if len(values) <= limit:
        return values
    sample: IntArray = values[np.linspace(0, len(values) - 1, limit).astype(int)]
    return sample


def to_rows(frame: pd.DataFrame) -> list[list[Any]]:
    """Returns the rows of `frame` as lists of plain values, with None for what is unknown."""
    return list(frame.astype(object).where(frame.notna(), None).to_numpy().tolist())


def to_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Returns the rows of `frame` as dicts of plain values, with None for what is unknown."""
    return [dict(zip(frame.columns, row, strict=True)) for row in to_rows(frame)]
