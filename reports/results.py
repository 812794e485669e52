"""Rates and rankings, from counts of games."""

from typing import Any

import numpy as np
import pandas as pd

from measure.intervals import wilson

COUNTS = ["wins", "draws", "losses"]
INHERITED_COSTS = ["node_hours", "energy_mwh", "train_node_hours"]  # from a trial's origin
RATES = ["win_rate", "score"]
SPEEDS = ["games_per_second", "joules_per_game"]  # of the games that a search player simulates


def with_rates(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds what follows from the counts. Where they are unknown, games and rates stay as given."""

    def or_given(name: str, derived: pd.Series) -> pd.Series:
        return derived.fillna(frame[name].astype(float)) if name in frame else derived

    wins, draws, losses = (frame[count].astype(float) for count in COUNTS)
    games = or_given("games", wins + draws + losses)
    win_rate = or_given("win_rate", wins / games)
    low, high = wilson(wins.fillna(win_rate * games).to_numpy(), games.to_numpy())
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


def finals(checkpoints: pd.DataFrame) -> pd.DataFrame:
    """The last checkpoint of each complete trial."""
    return checkpoints[checkpoints.state == "complete"].drop_duplicates("trial", keep="last")


def final_games(
    trials: pd.DataFrame, checkpoints: pd.DataFrame, games: pd.DataFrame
) -> pd.DataFrame:
    """The matches in which a complete trial's last checkpoint is the agent."""
    last = finals(checkpoints)[["trial", "checkpoint"]]
    return games.merge(trials[["trial", "attempt"]].merge(last))


def pooled_rates(rows: pd.DataFrame, groups: Any) -> pd.DataFrame:
    """Counts and rates over all of each group's games, and the trials that played them."""
    games = rows.games.astype(float)
    sums = (
        rows[[*COUNTS, "games"]]
        .join(rows[RATES].mul(games, axis=0))
        .groupby(groups)
        .sum(skipna=False)
    )
    sums[RATES] = sums[RATES].div(sums.games.astype(float), axis=0)
    members, trials = rows.groupby(groups).indices, rows.trial.to_numpy(int)
    pooled = with_rates(sums).drop(columns=["win_rate_low", "win_rate_high"])
    return pooled.assign(trials=[trials[members[group]].tolist() for group in sums.index])


def ranked(designs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Best first. The other rate breaks a tie."""
    return designs.sort_values(sorted(RATES, key=metric.__ne__), ascending=False, kind="stable")


def leading_trials(checkpoints: pd.DataFrame, axes: list[str], metric: str) -> list[list[int]]:
    """Each design's complete trials, the best design first."""
    last = finals(checkpoints)
    return list(ranked(pooled_rates(last, design_numbers(last, axes)), metric).trials)


def thinned(values: Any, most: int) -> Any:
    """Evenly, with the first and the last."""
    return (
        values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]
    )


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows of plain values, with None for what is unknown."""
    return [dict(zip(frame.columns, row, strict=True)) for row in plain_rows(frame)]


def plain_rows(frame: pd.DataFrame) -> list[list[Any]]:
    rows: list[list[Any]] = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return rows
