"""Rates, rankings and fronts, from counts of games."""

import pandas as pd

from measure.intervals import wilson
from measure.pareto import front

COUNTS = ["wins", "draws", "losses"]


def with_rates(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds what follows from the columns `wins`, `draws` and `losses`."""
    wins, draws, losses = (frame[count].astype(float) for count in COUNTS)
    games = wins + draws + losses
    low, high = wilson(wins.to_numpy(), games.to_numpy())
    return frame.assign(
        games=games.astype("Int64"),
        win_rate=wins / games,
        win_rate_low=low,
        win_rate_high=high,
        score=(wins + draws / 2) / games,
    )


def best_designs(checkpoints: pd.DataFrame, axes: list[str], metric: str) -> pd.DataFrame:
    """Designs, best first, by the final checkpoints of their complete trials, pooled."""
    complete = checkpoints[checkpoints.state == "complete"]
    untrained = complete[complete.checkpoint == 0].set_index("trial").wins
    final = complete.drop_duplicates("trial", keep="last")
    final = final.assign(untrained_wins=final.trial.map(untrained), design=0)
    designs = final.groupby(["design", *axes], dropna=False, sort=False)  # even with no axes
    pooled = with_rates(designs[[*COUNTS, "untrained_wins"]].sum()).assign(
        untrained_win_rate=lambda frame: frame.untrained_wins / frame.games,
        node_hours=designs.node_hours.mean(),
        trials=[[int(trial) for trial in trials] for _, trials in designs.trial],
    )
    order = [metric, "score" if metric == "win_rate" else "win_rate"]
    ranked = pooled.reset_index().sort_values(order, ascending=False, kind="stable")
    return ranked.drop(columns=["design", "untrained_wins"])


def pareto_front(checkpoints: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The checkpoints that are stronger than all that had cost no more, cheapest first."""
    priced = checkpoints.dropna(subset="node_hours")
    return priced.iloc[front(priced.node_hours, priced[metric])]
