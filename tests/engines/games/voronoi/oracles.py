"""Voronoi cells by ways that share nothing with the engine's, and ways to reach the engine's."""

import itertools
from fractions import Fraction

import numba
import numpy as np
from scipy.spatial import ConvexHull, Voronoi

from engines.games.voronoi import VORONOI
from engines.games.voronoi.rules import SCALE, SITE_COUNT, cell, pack, point_of, side_of, unpack

_cell = numba.njit(lambda state, site: cell(state, site))


def state_of(points, **rules):
    """After these moves, given in billionths."""
    game = VORONOI.game({"game_length": 60, **rules})
    states = game.start(1, np.random.default_rng(0))
    for x, y in points:
        states = game.play(states, np.array([pack(x, y)]))
    return states[0]


def xy(point):
    return np.array(unpack(int(point))) / SCALE


def sites_of(state, side=None):
    chosen = [s for s in range(state[SITE_COUNT]) if side in (None, side_of(state, s))]
    return np.array([xy(point_of(state, site)) for site in chosen]).reshape(-1, 2)


def cells_of(state):
    """The engine's areas and centroids."""
    cells = [_cell(state, site) for site in range(state[SITE_COUNT])]
    return np.array([each.area for each in cells]), np.array([xy(each.centroid) for each in cells])


def scipy_cells(sites):
    """Of sites inside the square, whose mirror images close their cells at its edges."""
    flips = [sites * scale + shift for scale, shift in [((-1, 1), 0), ((1, -1), 0)]]
    diagram = Voronoi(np.vstack([sites, *flips, flips[0] + (2, 0), flips[1] + (0, 2)]))
    areas, centroids = [], []
    for site, region in zip(sites, diagram.point_region, strict=False):
        hull = ConvexHull(diagram.vertices[diagram.regions[region]])
        fans = hull.points[hull.simplices] - site  # triangles from the site to each edge
        areas.append(hull.volume)
        centroids.append(site + np.average(fans.sum(1) / 3, 0, np.abs(np.linalg.det(fans))))
    return np.array(areas), np.array(centroids)


def scipy_score(state):
    signs = [1 - 2 * side_of(state, site) for site in range(state[SITE_COUNT])]
    return scipy_cells(sites_of(state))[0] @ signs


def exact_areas(points):
    """In fractions: a cell's corners are the crossings of two borders that no other cuts off."""
    areas = []
    for x, y in points:
        borders = [(-1, 0, 0), (0, -1, 0), (1, 0, SCALE), (0, 1, SCALE)]  # ax + by ≤ c
        borders += [(2 * (u - x), 2 * (v - y), u * u + v * v - x * x - y * y) for u, v in points]
        corners = {
            (Fraction(c * e - b * f, det), Fraction(a * f - c * d, det))
            for (a, b, c), (d, e, f) in itertools.combinations(borders, 2)
            if (det := a * e - b * d)
            if all(
                (p * (c * e - b * f) + q * (a * f - c * d) - r * det) * det <= 0
                for p, q, r in borders
            )
        }
        first, *others = sorted(corners)
        others = [(u - first[0], v - first[1]) for u, v in others]
        others.sort(key=lambda step: (step[0] == 0, step[1] / (step[0] or 1)))
        twice = sum(a * d - b * c for (a, b), (c, d) in itertools.pairwise(others))
        areas.append(float(twice / 2 / SCALE**2))
    return np.array(areas)
