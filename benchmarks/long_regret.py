"""How well the first eighth of real training foretells the whole, on the long tables in studies/.

Each split deals every design's seeds anew. The forecast sees the first eighth of one seed, as a
default study would. The other seeds judge it at the full budget. As in `regret`, a pick's regret
goes by the model of strength, fitted to those seeds alone, since the highest of many plain means is
mostly lucky. An interval must hold their plain mean, so their noise counts against it.
"""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
import pandas as pd

from benchmarks import long_recordings
from benchmarks.comparison import Comparison
from engines.settings import Value
from measure.results import TALLY_COLUMNS, StudyResults, with_rates
from measure.standings import Estimate, Standings

SPLITS = 30
_MIN_COVERAGE = 90  # percent
_SMALL_REGRET = 20  # in Elo, which is enough however small the short-trial leader's is


def judge(game: str, seed: int) -> dict[str, float]:
    """Returns one split's coverage and half-width as rates, and its regrets and errors in Elo."""
    axes, rows = long_recordings.space_of(game).axes, with_rates(long_recordings.tables(game)[0])
    rows = rows.sort_values([*axes, "trial", "checkpoint"])  # so the models number designs alike
    runs = rows.drop_duplicates("trial").sample(frac=1, random_state=seed)
    is_seen = rows.trial.isin(runs.drop_duplicates([*axes]).trial)
    early = rows[is_seen & (rows.checkpoint <= long_recordings.SHORT_CHECKPOINT)]
    horizon = rows.train_seconds.max() / early.train_seconds.max()
    seen, judging = _standings(early, axes, horizon), _standings(rows[~is_seen], axes, 1)
    whole = _standings(rows[is_seen], axes, 1)

    forecast = _expected(seen, seen.objective_stage)
    means = judging.ends.groupby("design").strength.mean().to_numpy()
    pick, leader = seen.pick, _expected(seen, seen.end).value.argmax()
    scores = np.stack([_expected(judging, judging.end).value, means, forecast.value])
    modelled, observed, forecasts = long_recordings.elos_of(game, scores)
    return {
        "coverage": float(np.mean((forecast.low <= means) & (means <= forecast.high))),
        "half-width": np.mean(forecast.high - forecast.low) / 2,
        "the pick's regret": modelled.max() - modelled[pick],
        "the short-trial leader's regret": modelled.max() - modelled[leader],
        "the regret with that seed's whole training": modelled.max() - modelled[whole.pick],
        "the pick's plain mean": observed[pick],
        "the short-trial leader's plain mean": observed[leader],
        "error": np.mean(np.abs(forecasts - observed)),
        "bias": np.mean(forecasts - observed),
        "the pick's bias": forecasts[pick] - observed[pick],
    }


def compare() -> Iterator[Comparison]:
    """Prints each game's means over the splits, and yields the regret and the coverage."""
    for game in long_recordings.recorded_games():
        splits = [judge(game, seed) for seed in range(SPLITS)]
        found = {key: fmean(each[key] for each in splits) for key in splits[0]}
        coverage, half_width = 100 * found.pop("coverage"), 100 * found.pop("half-width")
        print(f"{game}: intervals are ±{half_width:.1f} points of the score against the ladder")
        print(f"{game}, in Elo: {', '.join(f'{key} {size:.0f}' for key, size in found.items())}")
        limit = max(_SMALL_REGRET, found["the short-trial leader's regret"] / 2)
        regret = found["the pick's regret"]
        yield Comparison(f"{game}: the pick's regret", regret, "the limit", limit, max_ratio=1)
        what = f"{game}: percent of intervals that hold"
        yield Comparison(what, coverage, "the limit", _MIN_COVERAGE, 1)


def _standings(rows: pd.DataFrame, axes: dict[str, list[Value]], horizon: float) -> Standings:
    """Returns the standings of `rows` by their score against the ladder."""
    trials = rows.drop_duplicates("trial")[["trial", "state", *axes]]
    no_finals, no_playoff = pd.Series(dtype=object), pd.DataFrame(columns=TALLY_COLUMNS)
    study = StudyResults(
        axes, "score", trials, rows, no_finals, with_origin=(), learns=True, playoff=no_playoff
    )
    return Standings(study._replace(horizon=horizon))


def _expected(standings: Standings, stage: int) -> Estimate:
    return standings.expected(standings.tried, stage)
