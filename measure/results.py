"""Rates and rankings, from counts of games."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from measure.intervals import wilson_interval
from measure.league import finalist_count
from measure.meter import overall_method
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR

COUNT_COLUMNS = ["wins", "draws", "losses"]
INHERITED_COSTS = ["node_hours", "energy_mwh", "train_node_hours"]  # from a trial's origin
RATE_COLUMNS = ["win_rate", "score"]
SPEED_COLUMNS = [
    "games_per_second",
    "joules_per_game",
]  # of the games that a search player simulates


def with_rates(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds what follows from the counts. Where they are unknown, games and rates stay as given."""

    def or_given(name: str, derived: pd.Series) -> pd.Series:
        return derived.fillna(frame[name].astype(float)) if name in frame else derived

    wins, draws, losses = (frame[count].astype(float) for count in COUNT_COLUMNS)
    games = or_given("games", wins + draws + losses)
    win_rate = or_given("win_rate", wins / games)
    low, high = wilson_interval(wins.fillna(win_rate * games).to_numpy(), games.to_numpy())
    return frame.assign(
        games=games.astype("Int64"),
        win_rate=win_rate,
        win_rate_low=low,
        win_rate_high=high,
        score=or_given("score", (wins + draws / 2) / games),
    )


def design_numbers(rows: pd.DataFrame, axes: list[str]) -> Any:
    """From 0, in order of first appearance."""
    if not axes:
        return np.zeros(len(rows), np.intp)
    return rows[axes].groupby(axes, dropna=False, sort=False).ngroup().to_numpy()


def is_untrained(checkpoints: pd.DataFrame) -> pd.Series:
    """A first checkpoint is, unless its trial started from another's."""
    is_first = (checkpoints.checkpoint == 0).fillna(False).astype(bool)
    return is_first & ~checkpoints.has_origin if "has_origin" in checkpoints else is_first


def final_checkpoints(checkpoints: pd.DataFrame) -> pd.DataFrame:
    """The last checkpoint of each complete trial."""
    return checkpoints[checkpoints.state == "complete"].drop_duplicates("trial", keep="last")


def final_matches(
    trials: pd.DataFrame, checkpoints: pd.DataFrame, games: pd.DataFrame
) -> pd.DataFrame:
    """The matches in which a complete trial's last checkpoint is the agent."""
    last = final_checkpoints(checkpoints)[["trial", "checkpoint"]]
    return games.merge(trials[["trial", "attempt"]].merge(last))


def pooled_rates(rows: pd.DataFrame, groups: Any) -> pd.DataFrame:
    """Counts and rates over all of each group's games, and the trials that played them."""
    games = rows.games.astype(float)
    sums = (
        rows[[*COUNT_COLUMNS, "games"]]
        .join(rows[RATE_COLUMNS].mul(games, axis=0))
        .groupby(groups)
        .sum(skipna=False)
    )
    sums[RATE_COLUMNS] = sums[RATE_COLUMNS].div(sums.games.astype(float), axis=0)
    members, trials = rows.groupby(groups).indices, rows.trial.to_numpy(int)
    pooled = with_rates(sums).drop(columns=["win_rate_low", "win_rate_high"])
    return pooled.assign(trials=[trials[members[group]].tolist() for group in sums.index])


def rank_designs(designs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Best first. The other rate breaks a tie."""
    return designs.sort_values(
        sorted(RATE_COLUMNS, key=metric.__ne__), ascending=False, kind="stable"
    )


def leading_trials(checkpoints: pd.DataFrame, axes: list[str], metric: str) -> list[list[int]]:
    """Each design's complete trials, the best design first."""
    last = final_checkpoints(checkpoints)
    return list(rank_designs(pooled_rates(last, design_numbers(last, axes)), metric).trials)


def subsample(values: Any, most: int) -> Any:
    """Evenly, with the first and the last."""
    return (
        values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]
    )


def to_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows of plain values, with None for what is unknown."""
    return [dict(zip(frame.columns, row, strict=True)) for row in to_rows(frame)]


def to_rows(frame: pd.DataFrame) -> list[list[Any]]:
    rows: list[list[Any]] = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return rows


# A match's purposes.
SELECTION, CONFIRMATION, LADDER, TRANSFER = "selection", "confirmation", "ladder", "transfer"
ORIGIN = "origin"  # the checkpoint that a trial starts from, under its old rules
ANCHOR = "random"


def player_name(trial: int, checkpoint: int | None) -> str:
    return f"trial:{trial}" if pd.isna(checkpoint) else f"trial:{trial}@{checkpoint}"


# The order in which a league's designs enter it, from their evaluations alone.
#
# The fixtures follow from this, so it must not change as they are played.


class LeagueOrder(NamedTuple):
    designs: list[list[int]]  # each one's complete trials, the best design first
    finalists: list[int]  # the ranks of those that all meet each other


def league_order(
    trials: pd.DataFrame, checkpoints: pd.DataFrame, matches: pd.DataFrame, axes: list[str]
) -> LeagueOrder:
    """The finalists are the best design for each value of the first axis, then the next best."""
    games = final_matches(trials, checkpoints, matches[matches.purpose == SELECTION])
    played = trials[trials.trial.isin(games.trial)]
    designs = pd.Series(design_numbers(played, axes), played.trial)
    scores = with_rates(games[COUNT_COLUMNS].groupby(games.trial.map(designs)).sum()).score
    order = scores.sort_values(ascending=False, kind="stable").index
    members = [designs.index[designs == design].tolist() for design in order]
    families = pd.Series(design_numbers(played, axes[:1]), played.trial)[[m[0] for m in members]]
    ranks = np.argsort(families.duplicated().to_numpy(), kind="stable").tolist()
    return LeagueOrder(members, sorted(ranks[: finalist_count(families.nunique())]))


# What a study has cost.


class TotalCost(NamedTuple):
    node_hours: float | None  # None if any part is unknown, like the next
    energy_mwh: float | None
    energy_method: str | None

    @property
    def node_seconds(self) -> float | None:
        return None if self.node_hours is None else self.node_hours * SECONDS_PER_HOUR

    @property
    def joules(self) -> float | None:
        return None if self.energy_mwh is None else self.energy_mwh * JOULES_PER_MWH


def total_cost(ledger: pd.DataFrame) -> TotalCost:
    node_hours = None if ledger.node_hours.isna().any() else float(ledger.node_hours.sum())
    if ledger.energy_mwh.isna().any():
        return TotalCost(node_hours, None, None)
    return TotalCost(
        node_hours, float(ledger.energy_mwh.sum()), overall_method(ledger.energy_method)
    )
