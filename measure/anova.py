"""What each axis does to a result, and which pairs of axes interact, on any part of a grid.

    a design's result = mean + Σ its levels' effects + Σ its interactions + misfit + noise

It is least squares with one row for each design, so a design that was repeated more often does not
count for more, and each axis is adjusted for the others. Effects sum to zero over an axis's levels.
"""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import null_space
from scipy.special import fdtrc

from measure.intervals import CONFIDENCE, t_quantile
from measure.regression import Vector

NOT_APPLICABLE = -1
Levels: TypeAlias = Mapping[str, Vector]  # by axis, each design's level, numbered from 0
Name: TypeAlias = tuple[str, ...]  # an axis, or a pair

_ALPHA = 1 - CONFIDENCE
_PAIRED_AXES = 10  # only the most telling are tried in pairs
_MAX_PAIRS, _MAX_CELLS = 6, 150
_TINY = 1e-9


class DesignResults(NamedTuple):
    """One entry for each design."""

    means: Vector
    variances: Vector  # of the noise that is known
    freedom: float = 0  # the degrees of freedom behind the seeds' part of that; 0 if it has none
    coverage: float = 0  # the share of the grid that these designs are
    trends: tuple[Vector, ...] = ()  # what else to adjust for, each about 1 in size


class Effect(NamedTuple):
    """Of an axis or a pair. Its cells are its levels, or the pairs of levels that occur."""

    cells: Vector  # [cells, axes]
    shifts: Vector  # [cells]
    covariance: Vector
    freedom: float  # 0 if nothing shows how much seeds differ
    p_value: float  # of no effect; NaN with no freedom
    matters: bool = False

    @property
    def radii(self) -> Vector:
        return t_quantile(self.freedom) * np.sqrt(self.covariance.diagonal().clip(0))

    @property
    def furthest(self) -> tuple[int, float]:
        """The cell that is furthest from 0, and a radius that allows for having picked it."""
        cell = int(np.abs(self.shifts).round(12).argmax())
        quantile = t_quantile(self.freedom, comparisons=len(self.shifts))
        return cell, float(quantile * math.sqrt(max(0, self.covariance[cell, cell])))

    @property
    def span(self) -> tuple[float, float]:
        """The best cell less the worst, and a radius that allows for having picked those two."""
        ends = [self.shifts.argmax(), self.shifts.argmin()]
        variance = max(0, [1, -1] @ self.covariance[np.ix_(ends, ends)] @ [1, -1])
        quantile = t_quantile(self.freedom, comparisons=math.comb(len(self.shifts), 2))
        return float(np.ptp(self.shifts)), float(quantile * math.sqrt(variance))


class _Term(NamedTuple):
    cells: Vector
    basis: Vector  # [cells, coefficients]
    columns: Vector  # [designs, coefficients]


class AnovaFit:
    def __init__(self, terms: Mapping[Name, _Term], results: DesignResults) -> None:
        self.terms, (means, known, seeds_freedom, coverage, trends) = terms, results
        columns = [term.columns for term in terms.values()]
        table = np.column_stack([np.ones(len(means)), *columns, *trends])
        solver = np.linalg.pinv(table.T @ table, _TINY, hermitian=True) @ table.T
        self._coefficients, self._is_fixed = solver @ means, (solver * table.T).sum(1) > 1 - 1e-6
        leverages = (table * solver.T).sum(1)
        self.spare = len(means) - round(leverages.sum())  # degrees of freedom
        self.fitted = table @ self._coefficients
        excess = np.square(means - self.fitted).sum() - (1 - leverages) @ known
        self.misfit = max(0.0, float(excess) / self.spare) if self.spare else 0.0
        # Where seeds are accounted for, the misfit is real. It then blurs an average over the grid
        # only as far as designs are missing from the grid.
        missing = 1 - coverage if seeds_freedom else 1
        self._covariance = (solver * (known + missing * self.misfit)) @ solver.T
        self.freedom: float = seeds_freedom or self.spare
        if seeds_freedom and self.spare:  # by Satterthwaite's rule
            parts = np.array([coverage * known.mean(), missing * (known.mean() + self.misfit)])
            self.freedom = parts.sum() ** 2 / (parts**2 / [seeds_freedom, self.spare]).sum()
        ends = 1 + np.cumsum([0, *(term.basis.shape[1] for term in terms.values())])
        self._places = dict(
            zip(terms, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)
        )

    @property
    def mean(self) -> float:
        """Over the whole grid."""
        return float(self._coefficients[0])

    def effect(self, name: Name) -> Effect | None:
        """None if these designs cannot separate it from the other terms."""
        (cells, basis, _), place = self.terms[name], self._places[name]
        if not basis.size or not self._is_fixed[place].all():
            return None
        values, covariance = self._coefficients[place], self._covariance[place, place]
        ratio = values @ np.linalg.solve(covariance, values) / len(values)
        p_value = float(fdtrc(len(values), self.freedom, ratio)) if self.freedom else math.nan
        return Effect(cells, basis @ values, basis @ covariance @ basis.T, self.freedom, p_value)

    def mean_and_radius(self) -> tuple[float, float]:
        return self.mean, float(t_quantile(self.freedom) * math.sqrt(self._covariance[0, 0]))

    def level_means(self, axis: str) -> tuple[Vector, Vector]:
        """Each level's mean over the rest of the grid, and the radius of its interval."""
        basis = self.terms[axis,].basis
        weights = np.zeros((len(basis), len(self._coefficients)))
        weights[:, 0], weights[:, self._places[axis,]] = 1, basis
        variances = ((weights @ self._covariance) * weights).sum(1).clip(0)
        return weights @ self._coefficients, t_quantile(self.freedom) * np.sqrt(variances)

    def p_value(self, name: Name) -> float:
        """1 if it cannot be tested."""
        effect = self.effect(name)
        return 1.0 if effect is None or not effect.freedom else effect.p_value


class Anova(NamedTuple):
    fit: AnovaFit  # of all the axes, and the pairs that matter
    axes: dict[str, Effect | None]
    pairs: dict[Name, Effect]  # the clearest first


def fit_main_effects(levels: Levels, results: DesignResults) -> AnovaFit:
    return AnovaFit({(axis,): _term(codes) for axis, codes in levels.items()}, results)


def fit_anova(levels: Levels, results: DesignResults) -> Anova:
    """Pairs join the fit one by one, while the clearest passes a Bonferroni test.

    An axis matters if it passes Benjamini and Hochberg's test. So each is wrongly said to matter
    at most one time in twenty, and if none does, so are all together.
    """
    fit = fit_main_effects(levels, results)
    telling = sorted(levels, key=lambda axis: fit.p_value((axis,)))[:_PAIRED_AXES]
    waiting: dict[Name, _Term] = {
        (first, second): _term(levels[first], levels[second])
        for first, second in itertools.combinations([a for a in levels if a in telling], 2)
        if (levels[first].max() + 1) * (levels[second].max() + 1) <= _MAX_CELLS
    }
    threshold = _ALPHA / max(1, len(waiting))
    for room in reversed(range(_MAX_PAIRS + 1)):
        tried = {
            n: AnovaFit({**fit.terms, n: term}, results).effect(n) for n, term in waiting.items()
        }
        pairs = {name: effect for name, effect in tried.items() if effect and effect.freedom}
        clearest = min(pairs, key=lambda name: pairs[name].p_value, default=None)
        if not room or clearest is None or pairs[clearest].p_value > threshold:
            break
        fit = AnovaFit({**fit.terms, clearest: waiting.pop(clearest)}, results)
    pairs |= {name: effect for name in fit.terms if len(name) > 1 and (effect := fit.effect(name))}

    p_values = np.sort([fit.p_value((axis,)) for axis in levels])
    passing = p_values[p_values <= _ALPHA * np.arange(1, len(levels) + 1) / max(1, len(levels))]
    return Anova(
        fit,
        {axis: _judged(fit.effect((axis,)), passing.max(initial=-1)) for axis in levels},
        {
            name: effect._replace(matters=effect.p_value <= threshold)
            for name, effect in sorted(pairs.items(), key=lambda entry: entry[1].p_value)
        },
    )


def _judged(effect: Effect | None, threshold: float) -> Effect | None:
    return effect and effect._replace(matters=bool(effect.p_value <= threshold))


def _term(*axes: Vector) -> _Term:
    """Spans what the cells can differ by, beyond a constant and, for a pair, its axes alone."""
    codes = np.column_stack(axes)
    applies = (codes != NOT_APPLICABLE).all(1)
    sizes = codes.max(0, initial=0) + 1
    numbers, rows = np.unique(np.ravel_multi_index(codes[applies].T, sizes), return_inverse=True)
    cells = np.column_stack(np.unravel_index(numbers, sizes))
    simpler = [np.ones(len(cells))]
    if len(axes) > 1:
        simpler += [levels == level for levels in cells.T for level in np.unique(levels)]
    basis = null_space(np.array(simpler, float)) if len(cells) else np.zeros((0, 0))
    columns = np.zeros((len(codes), basis.shape[1]))
    columns[applies] = basis[rows]
    return _Term(cells, basis, columns)
