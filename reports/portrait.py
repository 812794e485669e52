"""The best design's games by colour: against its opponents and earlier selves, on any layout."""

import re

import pandas as pd

from measure.results import COUNT_COLUMNS, SELECTION, TRANSFER, final_matches, with_rates
from reports.pooling import PooledResults

_OWN_CHECKPOINT = "its checkpoint "
_COLUMNS = [
    "opponent",
    "side",
    *COUNT_COLUMNS,
    "games",
    "win_rate",
    "win_rate_low",
    "win_rate_high",
]
_COLUMNS += ["score", "seeds"]


def by_side(pools: PooledResults, best: pd.Index) -> pd.DataFrame:
    """Fresh games if an opponent has played any, and else those of the evaluation."""
    games = _games_of_best(pools, best)
    games = games[games.purpose != TRANSFER].assign(is_fresh=games.purpose != SELECTION)
    games = games[games.is_fresh == games.groupby("opponent").is_fresh.transform("any")]
    return _pooled(pools, games, ["is_fresh"])[[*_COLUMNS, "is_fresh"]]


def transfer(pools: PooledResults, best: pd.Index) -> pd.DataFrame:
    """Under each value of the study's transfer setting that the design was not trained with."""
    games, setting = _games_of_best(pools, best), pools.study.transfer_setting or "setting"
    games = games[games.purpose == TRANSFER]
    values = games.rules.astype(str).str.extract(rf"\b{re.escape(setting)}=(\S+)")[0]
    found = _pooled(pools, games.assign(**{setting: values}), [setting])
    return found.sort_values(setting, kind="stable")[[setting, *_COLUMNS]]


def _games_of_best(pools: PooledResults, best: pd.Index) -> pd.DataFrame:
    """Those of its trials' last checkpoints, but for the games against other trials."""
    study = pools.study
    games = final_matches(study.trials, study.checkpoints, study.matches)
    games = games[games.trial.map(pools.design_of).isin(best)]
    names = [
        opponent.replace(f"trial:{trial}@", _OWN_CHECKPOINT)
        for trial, opponent in zip(games.trial, games.opponent, strict=True)
    ]
    is_kept = [not name.startswith("trial:") for name in names]
    return games.assign(opponent=names).loc[is_kept]


def _pooled(pools: PooledResults, games: pd.DataFrame, more_keys: list[str]) -> pd.DataFrame:
    """The study's opponents first, then the ladder's, and then its own checkpoints in order."""
    groups = games.groupby(["opponent", "side", *more_keys])
    sums = groups[COUNT_COLUMNS].sum().assign(seeds=groups.trial.nunique()).reset_index()
    sums = with_rates(sums[sums[COUNT_COLUMNS].sum(axis=1) > 0])
    listed = list(pools.study.settings.get("evaluate.opponents", []))

    def place(name: str) -> float:
        if name.startswith(_OWN_CHECKPOINT):
            return len(listed) + 1 + int(name.removeprefix(_OWN_CHECKPOINT))
        return listed.index(name) if name in listed else len(listed)

    sums = sums.sort_values("opponent", key=lambda names: names.map(place), kind="stable")
    return sums.assign(side=[pools.study.sides[side] for side in sums.side])
