"""The order in which a league's designs enter it, from their evaluations alone.

The fixtures follow from this, so it must not change as they are played.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reports.results import COUNTS, design_numbers, final_games, with_rates
from reports.schedule import finalist_count
from reports.study import SELECTION


class Seeding(NamedTuple):
    designs: list[list[int]]  # each one's complete trials, the best design first
    finalists: list[int]  # the ranks of those that all meet each other


def seeding(
    trials: pd.DataFrame, checkpoints: pd.DataFrame, matches: pd.DataFrame, axes: list[str]
) -> Seeding:
    """The finalists are the best design for each value of the first axis, then the next best."""
    games = final_games(trials, checkpoints, matches[matches.purpose == SELECTION])
    played = trials[trials.trial.isin(games.trial)]
    designs = pd.Series(design_numbers(played, axes), played.trial)
    scores = with_rates(games[COUNTS].groupby(games.trial.map(designs)).sum()).score
    order = scores.sort_values(ascending=False, kind="stable").index
    members = [designs.index[designs == design].tolist() for design in order]
    families = pd.Series(design_numbers(played, axes[:1]), played.trial)[[m[0] for m in members]]
    ranks = np.argsort(families.duplicated().to_numpy(), kind="stable").tolist()
    return Seeding(members, sorted(ranks[: finalist_count(families.nunique())]))
