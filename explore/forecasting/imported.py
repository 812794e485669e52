"""Forecasts the cost of a space from the runs of an imported study.

Nothing is known of their work, so the logarithm of a run's node-hours is regressed on the
parameters that the study and the space share. Whatever else differed counts as noise.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from engines.settings import Value, Values
from engines.tables import identifier
from explore.errors import InputError
from explore.forecasting import totals
from explore.forecasting.projection import MAX_DESIGNS, weighted_total
from explore.space.grid import WeightedDesigns
from explore.space.reader import parse_space
from explore.space.space import Space
from explore.store.database import Database
from explore.store.frames import read_frames
from explore.store.schema import COMPLETE
from explore.store.study import StoredStudy
from measure.features import MAX_LEVELS
from measure.intervals import FloatArray
from measure.regression import (
    POSTERIOR_DRAWS,
    DesignMatrix,
    NoiseStructure,
    RegressionPosterior,
    RegressionTerm,
    trait_terms,
)
from measure.results import design_numbers, to_records
from measure.text import format_value, join_words
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR, format_duration

MIN_RUNS = 2  # one cannot be checked against anything
_MAX_RUNS = 1000  # that are fitted; more would only slow the fit
_BASE, _EFFECT_STD, _NOISE_STD = RegressionTerm(("base",), 10.0), 0.3, 0.05  # in log node-hours
_MAX_DOUBLINGS = 20  # of a number, that the regression follows one by one


class ImportedCosts:
    """The complete runs of an imported `study` that have a cost, as evidence on other spaces."""

    def __init__(self, database: Database, study: StoredStudy) -> None:
        self.study, trials = study, read_frames(database, study).trials
        self.runs = trials[(trials.state == COMPLETE) & (trials.node_hours > 0)]
        # The study's column for each parameter, by the name that a space would give it.
        self.columns = {_space_name(name): name for name in study.section("parameters")}

    def covers(self, space: Space) -> bool:
        """Returns whether it has enough runs, and a parameter for each of the axes of `space`."""
        return (
            len(self.runs) >= MIN_RUNS
            and bool(space.axes)
            and space.axes.keys() <= self.columns.keys()
        )

    def check(self) -> None:
        """Raises InputError unless the study has enough runs for a forecast."""
        if len(self.runs) < MIN_RUNS:
            raise InputError(
                f"study '{self.study.name}' has {len(self.runs)} of the {MIN_RUNS} complete runs "
                "with a cost that a forecast needs; import a table that has each run's time"
            )

    def own_space(self, overrides: Mapping[str, object]) -> Space:
        """Returns the space of every combination of the study's values, with any `overrides`."""
        self.check()
        axes = {_space_name(name): values for name, values in self.study.axes.items() if values}
        if wide := [name for name, values in axes.items() if len(values) > MAX_LEVELS]:
            raise InputError(
                f"study '{self.study.name}' has over {MAX_LEVELS} values of {wide[0]}, so it was "
                "no grid; name the space that is to be priced"
            )
        seeds = pd.Series(design_numbers(self.runs, list(self.study.axes))).value_counts()
        content = {
            "name": self.study.name,
            "agent": "command",
            "command": ["imported", *(f"{{{name}}}" for name in axes)],
            "parameters": axes,
            "repeats": math.ceil(seeds.median()),
            "budget": self._training_seconds or SECONDS_PER_HOUR * self.runs.node_hours.median(),
        }
        return parse_space(
            json.dumps(content, ensure_ascii=False), Path(self.study.name), overrides
        )

    def forecast(
        self, space: Space, assumptions: totals.ForecastAssumptions
    ) -> tuple[dict[str, Any], list[str]]:
        """Returns the figures of `forecast` for `space`, and its warnings."""
        self.check()
        model, factor = _CostRegression(self, space), self._budget_factor(space)
        designs = space.grid.weighted_designs(model.names, MAX_DESIGNS)
        counts = space.repeats * space.multiplier * designs.weights
        seconds = factor * SECONDS_PER_HOUR * model.mean_hours(designs, counts)
        total = weighted_total(seconds, counts, is_exact=designs.is_exact)
        watts = self._watts(assumptions)
        cost = totals.CostForecast(
            space.runs * space.multiplier,
            1,
            total,
            None if watts is None else watts * total,
            seconds.max(0),
        )
        figures = totals.cost_figures(cost, assumptions) | {
            "is_sampled": not designs.is_exact,
            "axes": totals.axis_effects(space.grid, model.names, MAX_DESIGNS, model.total_hours),
            "imported": {"study": self.study.name, "complete_trials": len(self.runs)},
        }
        return figures, [*model.warnings(), self._length_warning(factor)]

    @property
    def _training_seconds(self) -> float | None:
        seconds = self.runs.train_seconds
        return float(seconds.median()) if (seconds > 0).all() else None

    def _budget_factor(self, space: Space) -> float:
        """Returns how much longer a run of `space` trains, if both times are known, or else 1."""
        known, wanted = self._training_seconds, space.budget.seconds
        return wanted / known if known and wanted else 1

    def _length_warning(self, factor: float) -> str:
        if not math.isclose(factor, 1, rel_tol=0.01):
            return f"The imported costs are multiplied by {factor:.3g}, as the time of training is."
        usual = format_duration(SECONDS_PER_HOUR * float(self.runs.node_hours.median()))
        return (
            "A run is taken to train as the imported ones did, on the same hardware, whatever the "
            f"space's budget. Their median cost is {usual} of a node."
        )

    def _watts(self, assumptions: totals.ForecastAssumptions) -> float | None:
        """Returns a node's power before the profile's PUE: the runs' own, or else the profile's."""
        known, profile = self.runs.dropna(subset="energy_mwh"), assumptions.profile
        if known.empty:
            return profile.watts(1, profile.gpus or 0) if profile.name else None
        joules, hours = JOULES_PER_MWH * known.energy_mwh.sum(), known.node_hours.sum()
        return float(joules / (hours * SECONDS_PER_HOUR) / profile.pue)


class _CostRegression:
    """The regression of the `costs` of an import on the parameters that it shares with `space`."""

    def __init__(self, costs: ImportedCosts, space: Space) -> None:
        self._costs, self._space = costs, space
        runs = costs.runs.sample(min(len(costs.runs), _MAX_RUNS), random_state=0)
        shared = {n: column for n, column in costs.columns.items() if n in space.declarations}
        self._seen = {
            name: runs[column].dropna().drop_duplicates().tolist()
            for name, column in shared.items()
        }
        # Numbers are followed by their doublings from 1, so their unit is below the smallest.
        self._units = {
            name: max(min(sizes) / 4, max(sizes) / 2**_MAX_DOUBLINGS)
            for name, seen in self._seen.items()
            if _are_numbers([*seen, *space.values_of(name)])
            and (sizes := [abs(x) for x in seen if x])
        }
        self.names = [
            n for n, seen in self._seen.items() if n in self._units or 0 < len(seen) <= MAX_LEVELS
        ]
        rows = to_records(runs[[shared[name] for name in self.names]].set_axis(self.names, axis=1))
        rows, logs = rows or [{}] * len(runs), np.log(runs.node_hours.to_numpy(float))
        groups, ones = design_numbers(runs, list(costs.study.axes)), np.ones(len(runs))
        self._mean = float(logs.mean())
        noise = NoiseStructure(ones, ones, groups, _NOISE_STD)
        self.posterior = RegressionPosterior(
            self._terms(rows), logs - self._mean, noise, quick=False
        )

    def mean_hours(self, designs: WeightedDesigns, runs: FloatArray) -> FloatArray:
        """Returns [designs, draws]: the mean node-hours of so many `runs` [designs] of each."""
        logs = self._mean + self.posterior.draw(self._terms(self._values(designs)))
        noise, rng = self.posterior.noise, np.random.default_rng(5)
        for counts in (designs.weights, runs):  # each design has noise of its own, as has each run
            shares = 1 / counts.clip(1)[:, None]  # of its variance, that is left in their mean
            normals = rng.standard_normal((len(runs), POSTERIOR_DRAWS))
            logs = logs + noise * np.sqrt(shares) * normals + noise**2 * (1 - shares) / 2
        return np.asarray(np.exp(logs))

    def total_hours(self, designs: WeightedDesigns) -> float:
        """Returns the fit's weighted sum over `designs`."""
        logs = self._mean + self.posterior.mean(self._terms(self._values(designs)))
        return float(designs.weights @ np.exp(logs))

    def warnings(self) -> Iterable[str]:
        """Yields the settings of the space on which the import has no evidence."""
        if unknown := [name for name in self._space.axes if name not in self.names]:
            yield f"The import says nothing of {join_words(unknown)}, so that costs no more."
        for name in self.names:
            wanted, seen = self._space.values_of(name), self._seen[name]
            if name not in self._units:
                wanted, seen = [*map(format_value, wanted)], [*map(format_value, seen)]
            if text := totals.describe_outside(wanted, seen):
                yield f"{name}: {text}."

    def _values(self, designs: WeightedDesigns) -> list[Values]:
        return [{**self._space.grid.fixed, **design} for design in designs]

    def _terms(self, rows: Iterable[Mapping[str, Any]]) -> DesignMatrix:
        traits: list[dict[str, Value]] = [
            {
                name: row[name] / self._units[name]
                if name in self._units
                else format_value(row[name])
                for name in self.names
                if row.get(name) is not None
            }
            for row in rows
        ]
        return {_BASE: np.ones(len(traits))} | trait_terms(traits, _EFFECT_STD, "imported")


def _are_numbers(values: Iterable[Any]) -> bool:
    return not any(isinstance(value, bool | str) for value in values)


def _space_name(name: str) -> str:
    return re.sub(r"[^\w.]+", "_", identifier(name)).strip("._") or "_"
