"""Light Gaussian processes: UCT that guesses at an untried point from the tried ones around it.

    tried x_i     its value + the usual bonus
    untried x     Σ value_i e^(−a d_i²) / Σ e^(−a d_i²)  +  G Π (1 − e^(−b d_i²))

A node keeps both sums and the product for every point of the grid, and corrects them when a value
has changed. A visit thus costs a pass over the grid, however many points have been tried.
"""

from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Array, State
from engines.compiled import helper, kernel
from engines.games.game import Game
from engines.games.kernels import Kernels
from engines.games.voronoi.state import WIDTH, tile_of
from engines.search.uct import Tree, Uct, random_move, reach_of, simulate
from engines.stopwatch import Pulse

_VALUES, _WEIGHTS, _NOVELTY = range(3)
_LEAST_EXPONENT = -600  # so that no weight is 0
_NOTE = np.dtype([("tile", np.int32), ("counted", np.float32)])  # its value in the sums, or NaN


class _Process(NamedTuple):
    """The two tables are laid out so that a tile's entries for a whole row lie side by side."""

    fields: Array  # [node, 3, tile]
    notes: Array  # _NOTE [edge]
    weights: Array  # [rows apart, columns apart + width − 1]
    novelties: Array  # the same
    bonus: float


class LightGaussianProcess(Uct):
    def __init__(
        self,
        game: Game,
        rng: np.random.Generator,
        pulse: Pulse,
        *,
        g: float,
        a: float,
        b: float,
        **terms: Any,
    ) -> None:
        super().__init__(game, rng, pulse, **terms)
        width = int(game.kernels.rules[WIDTH])
        squares = (np.arange(width)[:, None] ** 2 + np.arange(1 - width, width) ** 2) / width**2
        fewest_edges = max(1, width**2 - game.state_size)  # of a node
        nodes = min(len(self.tree.nodes), len(self.tree.edges) // fewest_edges)
        self._process = _Process(
            np.empty((nodes, 3, width**2)),
            np.empty(len(self.tree.edges), _NOTE),
            np.exp(np.maximum(-a * squares, _LEAST_EXPONENT)),
            -np.expm1(-b * squares),
            2.0 * g,  # values run from -1 to 1
        )

    def _simulate(self, root: State, most: int) -> int:
        return _simulate(self.game.kernels, self.tree, root, most, self._process)


@kernel
def _simulate(game: Kernels, tree: Tree, root: State, most: int, process: _Process) -> int:
    return simulate(game, tree, root, most, _best_edge, random_move, process)


@helper
def _best_edge(game: Kernels, tree: Tree, index: int, process: _Process) -> int:
    node, field = tree.nodes[index], process.fields[index]
    first: int = node["first_edge"]
    edges, notes = tree.edges[first : node["end_edge"]], process.notes[first : node["end_edge"]]
    if node["visits"] == 0:
        _clear(field, edges, notes, len(process.weights))
        return first
    best, highest, reach = 0, -np.inf, reach_of(tree, node)
    for number in range(len(edges)):
        edge, note = edges[number], notes[number]
        if edge["visits"]:
            if edge["value"] != note["counted"]:
                _count(process, field, note, edge["value"])
            if edge["value"] + reach * edge["spread"] > highest:
                best, highest = number, edge["value"] + reach * edge["spread"]
    values, weights, novelty = field[_VALUES], field[_WEIGHTS], field[_NOVELTY]
    for number in range(len(edges)):
        tile = np.uint32(notes[number]["tile"])
        bonus = process.bonus * novelty[tile]
        if values[tile] > (highest - bonus) * weights[tile] and not edges[number]["visits"]:
            best, highest = number, values[tile] / weights[tile] + bonus
    return first + best


@helper
def _clear(field: Array, edges: Array, notes: Array, width: int) -> None:
    for tile in range(width * width):
        field[_VALUES, tile], field[_WEIGHTS, tile], field[_NOVELTY, tile] = 0, 0, 1
    for number in range(len(edges)):
        notes[number]["tile"], notes[number]["counted"] = (
            tile_of(edges[number]["move"], width),
            np.nan,
        )


@helper
def _count(process: _Process, field: Array, note: Any, value: float) -> None:
    """Brings the sums up to date with a tried point's value."""
    width, is_new = len(process.weights), np.isnan(note["counted"])
    change = np.float64(value) - (0.0 if is_new else note["counted"])
    note["counted"] = value
    y, x = divmod(note["tile"], width)
    for row in range(width):
        weights = process.weights[abs(row - y), width - 1 - x :]
        values = field[_VALUES, row * width :]
        for column in range(width):
            values[column] += change * weights[column]
        if is_new:
            novelties = process.novelties[abs(row - y), width - 1 - x :]
            sums, products = field[_WEIGHTS, row * width :], field[_NOVELTY, row * width :]
            for column in range(width):
                sums[column] += weights[column]
                products[column] *= novelties[column]
