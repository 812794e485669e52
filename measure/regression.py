"""Bayesian linear regression that also learns how large its effects and its noise are.

    y = Σ column × coefficient + noise

Each coefficient is normal, with its term's spread. The noise has a part of each row's own, and a
part that the rows of a group share. The scales of the noise, the effects and the drift are unknown,
and the posterior is summed over a lattice of them. So a few rows give wide answers, and a term that
no row has keeps its prior.
"""

import heapq
import math
import zlib
from collections.abc import Hashable, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = Any  # an array of float64; NumPy's own types lose track of it in arithmetic

POSTERIOR_DRAWS = 1000
# Each scale's prior is log-normal, with a spread of one doubling. The lattice has these steps, in
# doublings, and is searched as far as the odds are within so many factors of e of the best, but
# no further than so many doublings.
_STEPS = np.array([0.5, 1.0, 1.0])  # noise, effects, drift
_NEGLIGIBLE, _FURTHEST = 2.5, 6


class PriorScale(Enum):
    """What a term's spread is a multiple of."""

    ONE = auto()
    EFFECTS = auto()
    NOISE = auto()
    DRIFT = auto()  # usually that of the noise


class RegressionTerm(NamedTuple):
    name: tuple[Hashable, ...]
    spread: float
    scale: PriorScale = PriorScale.ONE


Columns: TypeAlias = Mapping[RegressionTerm, Vector]


class NoiseStructure(NamedTuple):
    """By row, in units of the noise's scale."""

    own: Vector
    shared: Vector
    groups: NDArray[np.intp]  # numbered from 0
    usual_scale: float  # the prior's median


class RegressionPosterior:
    def __init__(
        self, columns: Columns, targets: Vector, noise: NoiseStructure, *, quick: bool
    ) -> None:
        """A quick one looks only for the likeliest scales: enough for means, but not for draws."""
        terms = [term for term, column in columns.items() if column.any()]
        products = _products(np.column_stack([*(columns[t] for t in terms), targets]), noise)
        lattice = _search(
            terms, products, len(targets), noise.usual_scale, 0 if quick else _NEGLIGIBLE
        )
        log_odds = np.array([point.log_odds for point in lattice])
        odds = np.cumsum(np.exp(log_odds - log_odds.max()))
        chosen = np.searchsorted(
            odds, (np.arange(POSTERIOR_DRAWS) + 0.5) / POSTERIOR_DRAWS * odds[-1]
        )
        chosen = np.random.default_rng(0).permutation(chosen)
        draws = np.array([_normals(term) for term in terms]).reshape(len(terms), POSTERIOR_DRAWS)
        for number in np.unique(chosen):
            draws[:, chosen == number] = lattice[number].coefficients(draws[:, chosen == number])
        self._draws = dict(zip(terms, draws, strict=True))
        self._means = dict(zip(terms, draws.mean(1).tolist(), strict=True))
        self._scales = {
            s: np.array([point.scales[s] for point in lattice])[chosen] for s in PriorScale
        }

    @property
    def noise(self) -> Vector:
        """The noise's scale in each draw."""
        return self._scales[PriorScale.NOISE]

    def mean(self, columns: Columns) -> Vector:
        """By row."""
        known = (c * self._means[term] for term, c in columns.items() if term in self._means)
        return sum(known, np.zeros(len(next(iter(columns.values())))))

    def draw(self, columns: Columns) -> Vector:
        """[rows, DRAWS], without the noise. A draw means the same in every call."""
        coefficients = [
            self._draws[term]
            if term in self._draws
            else term.spread * self._scales[term.scale] * _normals(term)
            for term in columns
        ]
        drawn: Vector = np.array(list(columns.values())).T @ np.array(coefficients)
        return drawn


def posterior_mode(
    columns: Columns, targets: Vector, noise: NoiseStructure
) -> dict[RegressionTerm, float]:
    """The likeliest coefficients if all scales are as usual: far quicker than a Posterior."""
    products = _products(np.column_stack([*columns.values(), targets]), noise)
    point = _Point(list(columns), products, len(targets), noise.usual_scale, np.zeros(len(_STEPS)))
    return dict(zip(columns, point.coefficients(0)[:, 0].tolist(), strict=True))


class _Point:
    """The regression with its scales fixed, at so many doublings from the usual."""

    def __init__(
        self,
        terms: list[RegressionTerm],
        products: Vector,
        rows: int,
        usual_noise: float,
        doublings: Vector,
    ) -> None:
        noise, effects, drift = (2**doublings * [usual_noise, 1, 1]).tolist()
        self.scales = {PriorScale.ONE: 1.0, PriorScale.EFFECTS: effects}
        self.scales |= {PriorScale.NOISE: noise, PriorScale.DRIFT: noise * drift}
        self._spreads = np.array([term.spread * self.scales[term.scale] for term in terms])
        # LLᵀ is the precision of the coefficients, in units of their spreads. The targets ride
        # along as a last row, which comes out as Lᵀ × the mean, and then the misfit.
        units = np.append(self._spreads, 1) / noise
        self._factor = np.linalg.cholesky(products * np.outer(units, units) + np.eye(len(units)))
        pivots, misfit = self._factor.diagonal()[:-1], self._factor[-1, -1]
        log_likelihood = -rows * np.log(noise) - np.log(pivots).sum() - misfit**2 / 2
        self.log_odds = float(log_likelihood - doublings @ doublings / 2)

    def coefficients(self, normals: Vector) -> Vector:
        """[terms, draws], from standard normals of that shape."""
        upper, centre = self._factor[:-1, :-1].T, self._factor[-1, :-1, None]
        return self._spreads[:, None] * np.linalg.solve(upper, centre + normals)


def _search(
    terms: list[RegressionTerm], products: Vector, rows: int, usual_noise: float, negligible: float
) -> list[_Point]:
    """Spreads out from the usual scales, the likeliest point first."""
    found: dict[tuple[int, ...], _Point] = {}
    frontier: list[tuple[float, tuple[int, ...]]] = [(-math.inf, (0, 0, 0))]
    best = -math.inf
    while frontier and -frontier[0][0] >= best - negligible:
        _, place = heapq.heappop(frontier)
        if place not in found:
            point = found[place] = _Point(terms, products, rows, usual_noise, _STEPS * place)
            best = max(best, point.log_odds)
            for step in (*np.eye(3, dtype=int), *-np.eye(3, dtype=int)):
                if np.abs(_STEPS * (place + step)).max() <= _FURTHEST:
                    heapq.heappush(frontier, (-point.log_odds, tuple((place + step).tolist())))
    return list(found.values())


def _products(table: Vector, noise: NoiseStructure) -> Vector:
    """Tᵀ Σ⁻¹ T. A group's Σ is a diagonal plus rank one, which Sherman–Morrison inverts."""
    whitened, shared = table / noise.own[:, None], noise.shared / noise.own
    strengths = 1 + np.bincount(noise.groups, shared**2)
    sums = np.zeros((len(strengths), table.shape[1]))
    np.add.at(sums, noise.groups, whitened * shared[:, None])
    products: Vector = whitened.T @ whitened - sums.T @ (sums / strengths[:, None])
    return products


def _normals(term: RegressionTerm) -> Vector:
    """They come in opposite pairs, so that their mean is exact."""
    half = np.random.default_rng(zlib.crc32(repr(term.name).encode())).normal(
        size=POSTERIOR_DRAWS // 2
    )
    return np.concatenate([half, -half])


# The cost of a whole grid from some of its runs, where nothing is known of them but their levels.
#
# Each level multiplies a run's cost by a factor, so the grid's total is a product of sums.


def missing_runs_cost(levels: Mapping[str, Vector], costs: Vector, repeats: int) -> Vector:
    """Draws of what it would take to bring each combination of the levels up to so many runs.

    No combination has more already. Levels are numbered from 0, and costs are above 0.
    """
    logs, ones = np.log(costs), np.ones(len(costs))
    base = RegressionTerm(("base",), 10.0)
    terms = {
        axis: [
            RegressionTerm((axis, level), 0.3, PriorScale.EFFECTS)
            for level in range(codes.max() + 1)
        ]
        for axis, codes in levels.items()
    }
    columns = {base: ones} | {
        term: (levels[axis] == level) * ones
        for axis, own in terms.items()
        for level, term in enumerate(own)
    }
    rows = np.column_stack([ones, *levels.values()])
    _, firsts, designs, counts = np.unique(
        rows, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    noise = NoiseStructure(own=ones, shared=ones, groups=designs.ravel(), usual_scale=0.05)
    posterior = RegressionPosterior(columns, logs - logs.mean(), noise, quick=False)

    whole = repeats * np.exp(posterior.draw({base: np.ones(1)})[0])
    for own in terms.values():
        whole *= np.exp(posterior.draw(dict(zip(own, np.eye(len(own)), strict=True)))).sum(0)
    done = counts @ np.exp(posterior.draw({term: each[firsts] for term, each in columns.items()}))
    # The noise has two parts, and a log-normal's mean lies above its median.
    return np.exp(logs.mean() + posterior.noise**2) * (whole - done).clip(0)
