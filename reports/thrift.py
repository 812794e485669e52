"""What a study had found as it spent, and what its strategy saved."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from measure.intervals import wilson_interval
from measure.text import format_params, pluralize
from measure.units import format_energy, format_number
from reports.blocks import Statement, percent
from reports.data import StudyData


def leaders(study: StudyData) -> pd.DataFrame:
    """Each checkpoint that took the lead, in order, with the study's spend by then.

    The lead goes by the low end of the interval, so that a lucky few games do not take it.
    """
    rows = study.checkpoints.merge(study.timeline).sort_values("study_node_hours")
    games, strength = rows.games.astype(float), rows[study.metric].astype(float)
    low, high = wilson_interval(strength * games, games)
    rows = rows.assign(strength=strength, low=low, high=high)
    columns = ["study_node_hours", "trial", "checkpoint", "games", "strength", "low", "high"]
    return rows[rows.low > rows.low.cummax().shift(fill_value=-1)][columns].reset_index(drop=True)


def pick_row(study: StudyData) -> dict[str, Any] | None:
    """For JSON."""
    if not (pick := study.pick):
        return None
    low, high = pick.interval or (None, None)
    figures = {"strength": pick.strength, "strength_low": low, "strength_high": high}
    return {"strategy": study.strategy, "parameters": dict(pick.design), **figures}


def modelled_pick(study: StudyData) -> Iterator[Statement]:
    """If it rests on a model. Any other is the best design."""
    if (pick := study.pick) and pick.interval and study.axes:
        low, high = map(percent, pick.interval)
        yield Statement(
            "The strategy's pick",
            f"{format_params(pick.design)}. The model of {study.strategy}, which learns from like "
            f"designs and discounts luck, expects a {study.metric_words} of "
            f"{percent(pick.strength)} (95% interval {low} to {high}) over all its seeds.",
        )


def saving(study: StudyData) -> Iterator[Statement]:
    price, spent = study.full_space, study.status["node_hours"]
    if not (study.is_adaptive and price and spent):
        return
    share, most, least = (spent / price[f"node_hours{end}"] for end in ("", "_low", "_high"))
    text = (
        f"With {study.strategy}, the study tried {len(study.trials):,} of the grid's "
        f"{pluralize(price['runs'], 'run')}, for {percent(share)} of its forecast cost (90% interval "
        f"{percent(least)} to {percent(most)})."
    )
    saved = f"an estimated {format_number(price['node_hours'] - spent)} node-hours"
    if (mwh := (price["energy_mwh"] or 0) - (study.status["energy_mwh"] or 0)) > 0:
        saved += f" and {format_energy(mwh)}"
    yield Statement("Saved", f"{text} It saved {saved if share < 1 else 'nothing'}.")
