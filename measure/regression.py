"""Bayesian linear regression that also learns how large its effects and its noise are.

    y = Σ column × coefficient + noise

Each coefficient has a normal prior. The noise has a part that is each row's own, and a part that
the rows of a group share. The scales of the noise, the effects and the drift are unknown, and the
posterior is summed over a lattice of them. So a few rows give wide intervals, and a term that no
row has keeps its prior.
"""

import heapq
import math
import zlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

import numpy as np

from measure.intervals import FloatArray, IntArray

POSTERIOR_DRAWS = 1000
# Each scale's prior is log-normal, with a standard deviation of one doubling. The lattice has
# these steps, in doublings of the noise, the effects and the drift.
_LATTICE_STEPS = np.array([0.5, 1.0, 1.0])
_MAX_DOUBLINGS = 6
_LOG_DENSITY_CUTOFF = 2.5  # the search leaves out points that lie further below the best


class PriorScale(Enum):
    """The learned scale that multiplies a term's prior standard deviation."""

    ONE = auto()
    EFFECTS = auto()
    NOISE = auto()
    DRIFT = auto()  # its prior is centred on the scale of the noise


class RegressionTerm(NamedTuple):
    """One coefficient and its prior. The name seeds its draws, so a new name changes results."""

    name: tuple[Hashable, ...]
    prior_std: float
    scale: PriorScale = PriorScale.ONE


DesignMatrix: TypeAlias = Mapping[RegressionTerm, FloatArray]  # each column is [rows]
Traits: TypeAlias = Mapping[str, bool | int | float | str]


class NoiseStructure(NamedTuple):
    """The standard deviations of each row's noise, in units of the learned noise scale."""

    own: FloatArray  # [rows], independent between rows
    shared: FloatArray  # [rows], the same draw for all rows of a group
    groups: IntArray  # [rows], numbered from 0
    prior_scale: float  # the median of the noise scale's prior


class RegressionPosterior:
    """Seeded draws from the posterior of the coefficients and the scales."""

    def __init__(
        self, columns: DesignMatrix, targets: FloatArray, noise: NoiseStructure, *, quick: bool
    ) -> None:
        """Fits `columns` to the observed `targets`, [rows].

        A `quick` fit looks only for the likeliest scales: enough for `mean`, but not for `draw`.
        """
        terms = [term for term, column in columns.items() if column.any()]
        gram = _gram_matrix(np.column_stack([*(columns[term] for term in terms), targets]), noise)
        cutoff = 0 if quick else _LOG_DENSITY_CUTOFF
        fits = _search_lattice(terms, gram, len(targets), noise.prior_scale, cutoff)

        # Systematic resampling gives each draw a point of the lattice.
        log_densities = np.array([fit.log_density for fit in fits])
        cumulative = np.cumsum(np.exp(log_densities - log_densities.max()))
        quantiles = (np.arange(POSTERIOR_DRAWS) + 0.5) / POSTERIOR_DRAWS
        chosen = np.searchsorted(cumulative, quantiles * cumulative[-1])
        chosen = np.random.default_rng(0).permutation(chosen)

        draws = np.array([_normals(term) for term in terms]).reshape(len(terms), POSTERIOR_DRAWS)
        for index in np.unique(chosen):
            draws[:, chosen == index] = fits[index].coefficients(draws[:, chosen == index])
        self._draws = dict(zip(terms, draws, strict=True))
        self._means = dict(zip(terms, draws.mean(1).tolist(), strict=True))
        self._scales = {s: np.array([fit.scales[s] for fit in fits])[chosen] for s in PriorScale}
        self.noise: FloatArray = self._scales[PriorScale.NOISE]  # its scale in each draw, [draws]

    def mean(self, columns: DesignMatrix) -> FloatArray:
        """Returns the posterior mean of each row of `columns`, [rows]."""
        means: FloatArray = np.zeros(len(next(iter(columns.values()))))
        for term, column in columns.items():
            if term in self._means:
                means += column * self._means[term]
        return means

    def draw(self, columns: DesignMatrix) -> FloatArray:
        """Returns draws of each row of `columns` without the noise, [rows, draws].

        A draw has the same coefficients in every call, so the results of two calls can be added.
        """
        coefficients = [
            self._draws[term]
            if term in self._draws
            else term.prior_std * self._scales[term.scale] * _normals(term)
            for term in columns
        ]
        draws: FloatArray = np.array(list(columns.values())).T @ np.array(coefficients)
        return draws


def posterior_mode(
    columns: DesignMatrix, targets: FloatArray, noise: NoiseStructure
) -> dict[RegressionTerm, float]:
    """Returns the likeliest coefficients, with every scale fixed at its prior's median.

    It takes the arguments of `RegressionPosterior`, and is far quicker.
    """
    gram = _gram_matrix(np.column_stack([*columns.values(), targets]), noise)
    fit = _FixedScaleFit(list(columns), gram, len(targets), noise.prior_scale, np.zeros(3))
    return dict(zip(columns, fit.coefficients(0)[:, 0].tolist(), strict=True))


def indicator_terms(
    labels: Sequence[Hashable], prior_std: float, *prefix: Hashable
) -> dict[RegressionTerm, FloatArray]:
    """Returns a one-hot column for each distinct label, named by `prefix` and the label."""
    return {
        RegressionTerm((*prefix, str(label)), prior_std): np.array(
            [each == label for each in labels], float
        )
        for label in dict.fromkeys(labels)
    }


def trait_terms(
    rows: Sequence[Traits], prior_std: float, *prefix: Hashable
) -> dict[RegressionTerm, FloatArray]:
    """Returns columns for the rows' traits, named by `prefix` and the trait.

    A categorical trait is one-hot. A number is a random walk with drift, with a step for each
    doubling, so the further a value lies from those that were measured, the less is known of it.
    """
    columns: dict[tuple[Hashable, ...], FloatArray] = defaultdict(lambda: np.zeros(len(rows)))
    numbers: dict[str, FloatArray] = defaultdict(lambda: np.zeros(len(rows)))
    rows_by_names = defaultdict(list)
    for row, traits in enumerate(rows):
        rows_by_names[tuple(traits)].append(row)
    for names, indices in rows_by_names.items():
        table = zip(*(rows[row].values() for row in indices), strict=True)
        for trait, values in zip(names, table, strict=True):
            if isinstance(values[0], bool | str):
                for value in dict.fromkeys(values):
                    columns[trait, "is", value][indices] = [each == value for each in values]
            else:
                numbers[trait][indices] = np.abs(values)
    for trait, sizes in numbers.items():
        doublings = np.log2(1 + sizes)
        columns[trait, "drift"] = doublings / 2
        for step in range(int(np.ceil(doublings.max()))):
            columns[trait, "step", step] = np.clip(doublings - step, 0, 1)
    return {
        RegressionTerm((*prefix, *key), prior_std, PriorScale.EFFECTS): column
        for key, column in columns.items()
    }


def missing_runs_cost(
    levels: Mapping[str, IntArray], costs: FloatArray, repeats: int
) -> FloatArray:
    """Returns draws of the cost of the runs that a grid still lacks, [draws].

    This prices an imported study, of whose runs nothing is known but their levels. Each level
    multiplies a run's cost by a factor, so the grid's total is a product of sums.

    `levels` has each run's level on each axis, numbered from 0, and `costs` its cost, above 0; both
    are [runs]. Each combination of levels should have `repeats` runs, and none has more already.
    """
    logs, ones = np.log(costs), np.ones(len(costs))
    intercept = RegressionTerm(("base",), 10.0)
    terms = {
        axis: [RegressionTerm((axis, n), 0.3, PriorScale.EFFECTS) for n in range(codes.max() + 1)]
        for axis, codes in levels.items()
    }
    columns = {intercept: ones} | {
        term: (levels[axis] == level) * ones
        for axis, axis_terms in terms.items()
        for level, term in enumerate(axis_terms)
    }
    rows = np.column_stack([ones, *levels.values()])
    _, firsts, designs, counts = np.unique(
        rows, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    noise = NoiseStructure(own=ones, shared=ones, groups=designs.ravel(), prior_scale=0.05)
    posterior = RegressionPosterior(columns, logs - logs.mean(), noise, quick=False)

    whole = repeats * np.exp(posterior.draw({intercept: np.ones(1)})[0])
    for axis_terms in terms.values():
        each_level = dict(zip(axis_terms, np.eye(len(axis_terms)), strict=True))
        whole *= np.exp(posterior.draw(each_level)).sum(0)
    done = counts @ np.exp(posterior.draw({term: each[firsts] for term, each in columns.items()}))
    # The noise has two parts, and a log-normal's mean lies above its median.
    missing: FloatArray = np.exp(logs.mean() + posterior.noise**2) * (whole - done).clip(0)
    return missing


class _FixedScaleFit:
    """The regression with its three scales fixed, at `doublings` from their priors' medians."""

    def __init__(
        self,
        terms: list[RegressionTerm],
        gram: FloatArray,
        rows: int,
        prior_noise: float,
        doublings: FloatArray,
    ) -> None:
        noise, effects, drift = (2**doublings * [prior_noise, 1, 1]).tolist()
        self.scales = {
            PriorScale.ONE: 1.0,
            PriorScale.EFFECTS: effects,
            PriorScale.NOISE: noise,
            PriorScale.DRIFT: noise * drift,
        }
        self._stds = np.array([term.prior_std * self.scales[term.scale] for term in terms])
        # LLᵀ is the precision of the coefficients, in units of their priors. The targets are the
        # last row, which comes out as Lᵀ × the mean, and then the norm of the residual.
        units = np.append(self._stds, 1) / noise
        self._cholesky = np.linalg.cholesky(gram * np.outer(units, units) + np.eye(len(units)))
        pivots, residual = self._cholesky.diagonal()[:-1], self._cholesky[-1, -1]
        log_likelihood = -rows * np.log(noise) - np.log(pivots).sum() - residual**2 / 2
        self.log_density = float(log_likelihood - doublings @ doublings / 2)

    def coefficients(self, normals: FloatArray | float) -> FloatArray:
        """Turns standard normals, [terms, draws], into draws of the coefficients."""
        upper, centre = self._cholesky[:-1, :-1].T, self._cholesky[-1, :-1, None]
        draws: FloatArray = self._stds[:, None] * np.linalg.solve(upper, centre + normals)
        return draws


def _search_lattice(
    terms: list[RegressionTerm], gram: FloatArray, rows: int, prior_noise: float, cutoff: float
) -> list[_FixedScaleFit]:
    """Returns a fit for each likely point of the lattice, by best-first search from the origin."""
    fits: dict[tuple[int, ...], _FixedScaleFit] = {}
    frontier: list[tuple[float, tuple[int, ...]]] = [(-math.inf, (0, 0, 0))]
    best = -math.inf
    while frontier and -frontier[0][0] >= best - cutoff:
        _, point = heapq.heappop(frontier)
        if point in fits:
            continue
        fit = fits[point] = _FixedScaleFit(terms, gram, rows, prior_noise, _LATTICE_STEPS * point)
        best = max(best, fit.log_density)
        for step in (*np.eye(3, dtype=int), *-np.eye(3, dtype=int)):
            if np.abs(_LATTICE_STEPS * (point + step)).max() <= _MAX_DOUBLINGS:
                heapq.heappush(frontier, (-fit.log_density, tuple((point + step).tolist())))
    return list(fits.values())


def _gram_matrix(table: FloatArray, noise: NoiseStructure) -> FloatArray:
    """Returns Tᵀ Σ⁻¹ T. A group's Σ is a diagonal plus rank one, which Sherman–Morrison inverts."""
    whitened, shared = table / noise.own[:, None], noise.shared / noise.own
    denominators = 1 + np.bincount(noise.groups, shared**2)
    sums = np.zeros((len(denominators), table.shape[1]))
    np.add.at(sums, noise.groups, whitened * shared[:, None])
    gram: FloatArray = whitened.T @ whitened - sums.T @ (sums / denominators[:, None])
    return gram


def _normals(term: RegressionTerm) -> FloatArray:
    """Returns a term's standard normals, [draws], in antithetic pairs so that their mean is 0."""
    rng = np.random.default_rng(zlib.crc32(repr(term.name).encode()))
    half = rng.normal(size=POSTERIOR_DRAWS // 2)
    return np.concatenate([half, -half])
