"""What it costs to be as strong as before: from an old checkpoint, and from nothing."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from measure.cost_to_target import cost_to_reach
from measure.ranking import MeanEstimates, mean_over_seeds
from measure.results import COUNT_COLUMNS, ORIGIN, to_records, with_rates
from reports.pooling import PooledResults

INHERITED, AFRESH = "checkpoint", "nothing"  # the two starts
ENDS = ("", "_low", "_high")
_AXIS, _NOTHING = "init_from", "none"
_TRAINING = ["self_play", "train", "gate"]  # the ledger's phases
_COLUMNS = ["design", "start", "seeds", "trials"]
_COLUMNS += [f"{name}{end}" for name in ("old", "first", "last") for end in ENDS]
_COLUMNS += [f"{name}{end}" for name in ("node_hours", "energy_mwh") for end in ENDS]
_COLUMNS += ["trained_node_hours", "trained_energy_mwh"]


class Regaining:
    """Costs are those of a trial's own training. What its origin cost was spent before."""

    def __init__(self, pools: PooledResults) -> None:
        self._pools, self._study = pools, pools.study
        self._rows = pools.own_rows[pools.own_rows.trial.isin(pools.finals.trial)]

    @cached_property
    def table(self) -> pd.DataFrame:
        """For each design that has an origin a row, and one for its twin that has none.

        A cost is null if the old strength was not reached in the training that there was.
        """
        rows = [
            self._row(design, start, trials, old) for design, start, trials, old in self._starts()
        ]
        return pd.DataFrame(rows, columns=_COLUMNS)

    def curve(self, trials: list[int]) -> tuple[Any, MeanEstimates]:
        """Mean training costs, and strengths. A skipped checkpoint is as the one before it."""
        rows = self._rows[self._rows.trial.isin(trials)]
        grid = _with_variances(rows, self._study.metric).pivot(index="trial", columns="checkpoint")
        costs, strengths, variances = (
            grid[name].astype(float).ffill(axis=1).to_numpy()
            for name in ("train_node_hours", self._study.metric, "variance")
        )
        return np.nan_to_num(costs).mean(0), mean_over_seeds(strengths, variances)

    def _starts(self) -> Iterator[tuple[int, str, list[int], MeanEstimates]]:
        study, pools, metric = self._study, self._pools, self._study.metric
        games = study.matches[study.matches.purpose == ORIGIN]
        games = games[(games.opponent == study.opponent) & games.trial.isin(self._rows.trial)]
        if games.empty:
            return
        games = games.merge(study.trials[["trial", "attempt"]])
        olds = _with_variances(with_rates(games.groupby("trial")[COUNT_COLUMNS].sum()), metric)
        values = to_records(pools.parameters)
        afresh = {
            _but_for_start(values[design]): trials
            for design, trials in pools.designs.trials.items()
            if (values[design].get(_AXIS) or _NOTHING) == _NOTHING and _AXIS in values[design]
        }
        for design, rows in olds.groupby(pools.design_of):
            old = mean_over_seeds(rows[[metric]].to_numpy(), rows[["variance"]].to_numpy())
            yield design, INHERITED, rows.index.tolist(), old
            if twins := afresh.get(_but_for_start(values[design])):
                yield design, AFRESH, twins, old

    def _row(self, design: int, start: str, trials: list[int], old: MeanEstimates) -> list[Any]:
        costs, curve = self.curve(trials)
        ledger = self._study.ledger
        spent = ledger[ledger.trial.isin(trials) & ledger.phase.isin(_TRAINING)]
        mwh_an_hour = spent.energy_mwh.sum(skipna=False) / spent.node_hours.sum()
        hours = np.array(cost_to_reach(costs, curve, old))
        hours[np.isinf(hours)] = np.nan
        points = [(old, 0), (curve, 0), (curve, -1)]
        rates = [m.means[at] + edge * m.radii[at] for m, at in points for edge in (0, -1, 1)]
        return [
            *(design, start, len(trials), trials, *np.clip(rates, 0, 1)),
            *(*hours, *hours * mwh_an_hour, costs[-1], costs[-1] * mwh_an_hour),
        ]


def _but_for_start(values: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(value for name, value in values.items() if name != _AXIS)


def _with_variances(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Of a rate, from its games. Two more wins and losses keep that of a sweep above 0."""
    games = rows.games.astype(float)
    eased = (rows[metric] * games + 2) / (games + 4)
    return rows.assign(variance=eased * (1 - eased) / games)
