"""Bayesian linear regression that also learns how large its effects and its noise are.

    y = Σ column × coefficient + noise

Each coefficient is normal, with its term's spread. The noise has a part of each row's own, and a
part that the rows of a group share. Two scales are unknown, that of the noise and that of the
effects, and the posterior is summed over a grid of both. So a few rows give wide answers, and a
term that no row has keeps its prior.
"""

import zlib
from collections.abc import Hashable, Mapping
from enum import Enum, auto
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = Any  # an array of float64; NumPy's own types lose track of it in arithmetic

DRAWS = 1000
# Each scale's prior is log-normal. Its grid's points and its spread are in doublings.
_NOISE_STEPS, _NOISE_SPREAD = np.arange(-3, 4.5, 0.5), 1.0
_EFFECT_STEPS, _EFFECT_SPREAD = np.arange(-2, 3.0), 1.0


class Scale(Enum):
    """What a term's spread is a multiple of."""

    ONE = auto()
    EFFECTS = auto()
    NOISE = auto()


class Term(NamedTuple):
    name: tuple[Hashable, ...]
    spread: float
    scale: Scale = Scale.ONE


Columns: TypeAlias = Mapping[Term, Vector]


class Noise(NamedTuple):
    """By row, in units of the noise's scale."""

    own: Vector
    shared: Vector
    groups: NDArray[np.intp]  # numbered from 0
    usual_scale: float  # the prior's median


class Posterior:
    def __init__(self, columns: Columns, targets: Vector, noise: Noise) -> None:
        terms = [term for term, column in columns.items() if column.any()]
        products = _products(np.column_stack([*(columns[t] for t in terms), targets]), noise)
        steps = np.array(list(product(_NOISE_STEPS, _EFFECT_STEPS)))
        grid = _scales(noise.usual_scale * 2 ** steps[:, 0], 2 ** steps[:, 1])
        spreads = _spreads(terms, grid)

        log_odds = -0.5 * ((steps / [_NOISE_SPREAD, _EFFECT_SPREAD]) ** 2).sum(1)
        factors = []
        for point, scale in enumerate(grid[Scale.NOISE]):
            factors.append(factor := _factor(products, spreads[:, point], scale))
            *pivots, misfit = factor.diagonal()
            log_odds[point] -= len(targets) * np.log(scale) + np.log(pivots).sum() + misfit**2 / 2

        odds = np.cumsum(np.exp(log_odds - log_odds.max()))
        points = np.searchsorted(odds, (np.arange(DRAWS) + 0.5) / DRAWS * odds[-1])
        points = np.random.default_rng(0).permutation(points)
        draws = np.array([_normals(term) for term in terms]).reshape(len(terms), DRAWS)
        for point in np.unique(points):
            factor, chosen = factors[point], points == point
            solved = np.linalg.solve(factor[:-1, :-1].T, factor[-1, :-1, None] + draws[:, chosen])
            draws[:, chosen] = spreads[:, point, None] * solved
        self._draws = dict(zip(terms, draws, strict=True))
        self._scales = {scale: values[points] for scale, values in grid.items()}

    @property
    def noise(self) -> Vector:
        """The noise's scale in each draw."""
        return self._scales[Scale.NOISE]

    def mean(self, columns: Columns) -> Vector:
        """By row."""
        known = (c * self._draws[term].mean() for term, c in columns.items() if term in self._draws)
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


def mode(columns: Columns, targets: Vector, noise: Noise) -> dict[Term, float]:
    """The likeliest coefficients if both scales are as usual: far quicker than a Posterior."""
    products = _products(np.column_stack([*columns.values(), targets]), noise)
    spreads = _spreads(list(columns), _scales(np.array([noise.usual_scale]), np.ones(1)))[:, 0]
    factor = _factor(products, spreads, noise.usual_scale)
    solved = spreads * np.linalg.solve(factor[:-1, :-1].T, factor[-1, :-1])
    return dict(zip(columns, solved.tolist(), strict=True))


def _products(table: Vector, noise: Noise) -> Vector:
    """Tᵀ Σ⁻¹ T. A group's Σ is a diagonal plus rank one, which Sherman–Morrison inverts."""
    whitened, shared = table / noise.own[:, None], noise.shared / noise.own
    strengths = 1 + np.bincount(noise.groups, shared**2)
    sums = np.zeros((len(strengths), table.shape[1]))
    np.add.at(sums, noise.groups, whitened * shared[:, None])
    products: Vector = whitened.T @ whitened - sums.T @ (sums / strengths[:, None])
    return products


def _factor(products: Vector, spreads: Vector, noise_scale: float) -> Vector:
    """The Cholesky factor L of the precision of the coefficients, in units of their spreads.

    The targets ride along as a last row. That comes out as Lᵀ × the mean, and then the misfit.
    """
    units = np.append(spreads, 1) / noise_scale
    precision = products * np.outer(units, units) + np.eye(len(units))
    return np.linalg.cholesky(precision).astype(float, copy=False)


def _scales(noise: Vector, effects: Vector) -> dict[Scale, Vector]:
    return {Scale.ONE: np.ones_like(noise), Scale.EFFECTS: effects, Scale.NOISE: noise}


def _spreads(terms: list[Term], scales: dict[Scale, Vector]) -> Vector:
    """[terms, points]."""
    spreads = np.array([term.spread * scales[term.scale] for term in terms])
    return spreads.reshape(len(terms), len(scales[Scale.ONE]))


def _normals(term: Term) -> Vector:
    """They come in opposite pairs, so that their mean is exact."""
    half = np.random.default_rng(zlib.crc32(repr(term.name).encode())).normal(size=DRAWS // 2)
    return np.concatenate([half, -half])
