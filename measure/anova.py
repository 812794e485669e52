"""Analysis of variance: each axis's effect, and which pairs interact, on any part of a grid.

    a design's result = mean + Σ its levels' effects + Σ its interactions + lack of fit + noise

The fit is least squares with one row for each design. So a design that was repeated more often
does not count for more, and each axis is adjusted for the others. An axis's effects sum to zero.
"""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import null_space
from scipy.special import fdtrc

from measure.intervals import INTERVAL_LEVEL, FloatArray, IntArray, t_quantile

MAX_LEVELS = 24  # an axis with more is left out of a fit
NOT_APPLICABLE = -1  # the level of an axis that does not apply to a design
Levels: TypeAlias = Mapping[str, IntArray]  # by axis, each design's level, numbered from 0
TermName: TypeAlias = tuple[str, ...]  # one axis for a main effect, or two for an interaction

_ALPHA = 1 - INTERVAL_LEVEL
_MAX_PAIRED_AXES = 10  # only the most significant axes are tried in pairs
_MAX_INTERACTIONS = 6
_MAX_INTERACTION_CELLS = 150
_RANK_TOLERANCE = 1e-9


class DesignResults(NamedTuple):
    """The results that a fit explains. Each array is [designs]."""

    means: FloatArray
    variances: FloatArray  # of the noise that is known
    seed_dof: float = 0  # of the seeds' part of those variances; 0 if they have no such part
    coverage: float = 0  # the share of the whole grid that these designs are
    covariates: tuple[FloatArray, ...] = ()  # what else to adjust for, each about 1 in size


class TermEffect(NamedTuple):
    """The effect of an axis or a pair. Its cells are its levels, or the pairs that occur."""

    cells: IntArray  # [cells, axes]: each cell's levels
    estimates: FloatArray  # [cells]: what each cell adds to the result
    covariance: FloatArray  # [cells, cells]
    dof: float  # 0 if nothing shows how much seeds differ
    p_value: float  # of the F test of no effect; NaN if `dof` is 0
    matters: bool = False  # whether it is significant, allowing for the number of tests

    @property
    def half_widths(self) -> FloatArray:
        """The half-width of each estimate's 95% interval."""
        return np.asarray(t_quantile(self.dof) * np.sqrt(self.covariance.diagonal().clip(0)))

    @property
    def largest_cell(self) -> tuple[int, float]:
        """The cell that is furthest from 0, and a half-width that allows for having picked it."""
        cell = int(np.abs(self.estimates).round(12).argmax())
        quantile = t_quantile(self.dof, comparisons=len(self.estimates))
        return cell, float(quantile * math.sqrt(max(0, self.covariance[cell, cell])))

    @property
    def best_minus_worst(self) -> tuple[float, float]:
        """The range of the estimates, and a half-width that allows for having picked its ends."""
        ends, signs = [self.estimates.argmax(), self.estimates.argmin()], np.array([1, -1])
        variance = max(0, signs @ self.covariance[np.ix_(ends, ends)] @ signs)
        quantile = t_quantile(self.dof, comparisons=math.comb(len(self.estimates), 2))
        return float(np.ptp(self.estimates)), float(quantile * math.sqrt(variance))


class _Term(NamedTuple):
    cells: IntArray  # [cells, axes]
    basis: FloatArray  # [cells, coefficients]
    columns: FloatArray  # [designs, coefficients]


class AnovaFit:
    """A least-squares fit of `terms`, which are main effects and interactions."""

    def __init__(self, terms: Mapping[TermName, _Term], results: DesignResults) -> None:
        means, known, seed_dof, coverage, covariates = results
        self.terms = terms
        columns = [term.columns for term in terms.values()]
        matrix = np.column_stack([np.ones(len(means)), *columns, *covariates])
        solver = np.linalg.pinv(matrix.T @ matrix, _RANK_TOLERANCE, hermitian=True) @ matrix.T
        self._coefficients = solver @ means
        self._is_estimable = (solver * matrix.T).sum(1) > 1 - 1e-6
        self.fitted: FloatArray = matrix @ self._coefficients  # [designs], as the terms predict

        leverages = (matrix * solver.T).sum(1)
        self.residual_dof: int = len(means) - round(leverages.sum())
        excess = float(np.square(means - self.fitted).sum() - (1 - leverages) @ known)
        # What the fit leaves unexplained, beyond the known noise.
        self.residual_variance = max(0.0, excess / self.residual_dof) if self.residual_dof else 0.0
        # Where seeds are accounted for, the residual is a real lack of fit. That blurs an average
        # over the grid only as far as designs are missing from the grid.
        missing = 1 - coverage if seed_dof else 1
        self._covariance = (solver * (known + missing * self.residual_variance)) @ solver.T
        self.dof: float = seed_dof or self.residual_dof  # of its tests and intervals
        if seed_dof and self.residual_dof:  # by Satterthwaite's rule
            noise = known.mean()
            parts = np.array([coverage * noise, missing * (noise + self.residual_variance)])
            self.dof = parts.sum() ** 2 / (parts**2 / [seed_dof, self.residual_dof]).sum()

        ends = 1 + np.cumsum([0, *(term.basis.shape[1] for term in terms.values())])
        self._slices = dict(zip(terms, map(slice, ends[:-1], ends[1:]), strict=True))
        self.mean = float(self._coefficients[0])  # over the whole grid

    @property
    def mean_half_width(self) -> float:
        """The half-width of the mean's 95% interval."""
        return float(t_quantile(self.dof) * math.sqrt(self._covariance[0, 0]))

    def effect(self, name: TermName) -> TermEffect | None:
        """Returns the effect of the term `name`, or None if it is confounded with the others."""
        (cells, basis, _), own = self.terms[name], self._slices[name]
        if not basis.size or not self._is_estimable[own].all():
            return None
        values, covariance = self._coefficients[own], self._covariance[own, own]
        f_statistic = values @ np.linalg.solve(covariance, values) / len(values)
        p_value = float(fdtrc(len(values), self.dof, f_statistic)) if self.dof else math.nan
        return TermEffect(cells, basis @ values, basis @ covariance @ basis.T, self.dof, p_value)

    def level_means(self, axis: str) -> tuple[FloatArray, FloatArray]:
        """Returns the mean of each level of `axis` over the rest of the grid, and half-widths."""
        basis = self.terms[axis,].basis
        weights = np.zeros((len(basis), len(self._coefficients)))
        weights[:, 0], weights[:, self._slices[axis,]] = 1, basis
        variances = ((weights @ self._covariance) * weights).sum(1).clip(0)
        return weights @ self._coefficients, t_quantile(self.dof) * np.sqrt(variances)

    def p_value(self, name: TermName) -> float:
        """Returns the p-value of the term `name`, or 1 if it cannot be tested."""
        effect = self.effect(name)
        return 1.0 if effect is None or not effect.dof else effect.p_value


class Anova(NamedTuple):
    """The effects of all the axes, and of their pairs."""

    fit: AnovaFit  # of all the axes, and the pairs that matter
    axes: dict[str, TermEffect | None]  # None for an axis that is confounded with others
    pairs: dict[TermName, TermEffect]  # the most significant first


def fit_main_effects(levels: Levels, results: DesignResults) -> AnovaFit:
    """Fits `results` with a main effect for each axis of `levels`, and no interactions."""
    return AnovaFit({(axis,): _make_term(codes) for axis, codes in levels.items()}, results)


def fit_anova(levels: Levels, results: DesignResults) -> Anova:
    """Fits `results` with the axes of `levels` and their clearest interactions, and tests each.

    Pairs join the fit one by one, while the most significant passes a Bonferroni test. An axis
    matters if it passes Benjamini and Hochberg's test. So each is wrongly said to matter at most
    one time in twenty, and if none matters, so are all together. Near a rate of 100% two good
    values cannot add up, and that shows as an interaction too.
    """
    fit = fit_main_effects(levels, results)
    paired = sorted(levels, key=lambda axis: fit.p_value((axis,)))[:_MAX_PAIRED_AXES]
    candidates: dict[TermName, _Term] = {
        (first, second): _make_term(levels[first], levels[second])
        for first, second in itertools.combinations([a for a in levels if a in paired], 2)
        if (levels[first].max() + 1) * (levels[second].max() + 1) <= _MAX_INTERACTION_CELLS
    }
    pair_threshold = _ALPHA / max(1, len(candidates))
    for room in reversed(range(_MAX_INTERACTIONS + 1)):
        pairs = {
            name: effect
            for name, term in candidates.items()
            if (effect := AnovaFit({**fit.terms, name: term}, results).effect(name)) and effect.dof
        }
        clearest = min(pairs, key=lambda name: pairs[name].p_value, default=None)
        if not room or clearest is None or pairs[clearest].p_value > pair_threshold:
            break
        fit = AnovaFit({**fit.terms, clearest: candidates.pop(clearest)}, results)
    pairs |= {name: effect for name in fit.terms if len(name) > 1 and (effect := fit.effect(name))}
    pairs = dict(sorted(pairs.items(), key=lambda entry: entry[1].p_value))

    p_values = np.sort([fit.p_value((axis,)) for axis in levels])
    passing = p_values[p_values <= _ALPHA * np.arange(1, len(levels) + 1) / max(1, len(levels))]
    axes = {axis: fit.effect((axis,)) for axis in levels}
    return Anova(
        fit,
        {axis: each and _tested(each, passing.max(initial=-1)) for axis, each in axes.items()},
        {name: _tested(each, pair_threshold) for name, each in pairs.items()},
    )


def _tested(effect: TermEffect, threshold: float) -> TermEffect:
    return effect._replace(matters=bool(effect.p_value <= threshold))


def _make_term(*axes: IntArray) -> _Term:
    """Returns a basis for how cells differ, beyond a constant and, for a pair, its main effects."""
    codes = np.column_stack(axes)
    applies = (codes != NOT_APPLICABLE).all(1)
    sizes = codes.max(0, initial=0) + 1
    numbers, rows = np.unique(np.ravel_multi_index(codes[applies].T, sizes), return_inverse=True)
    cells = np.column_stack(np.unravel_index(numbers, sizes))
    lower_order = [np.ones(len(cells))]
    if len(axes) > 1:
        lower_order += [levels == level for levels in cells.T for level in np.unique(levels)]
    basis = null_space(np.array(lower_order, float)) if len(cells) else np.zeros((0, 0))
    columns = np.zeros((len(codes), basis.shape[1]))
    columns[applies] = basis[rows]
    return _Term(cells, basis, columns)
