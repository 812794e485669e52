"""Where a convolutional head finds each of a foreign game's moves."""

from collections import Counter

import numpy as np

from engines.arrays import Indices
from engines.games.foreign.functions import Functions
from engines.games.shape import GridShape


def places(game: Functions, height: int, width: int) -> tuple[Indices, Indices]:
    """Each move's cell and plane. Moves that have no square are all read at the middle."""
    square = game.square or (lambda move: (height // 2, width // 2))
    cells = [row * width + column for row, column in map(square, range(game.ACTIONS))]
    taken, planes = Counter[int](), []
    for cell in cells:
        planes.append(taken[cell])
        taken[cell] += 1
    return np.array(cells, np.int64), np.array(planes, np.int64)


def shape_of(game: Functions, board: tuple[int, int, int]) -> GridShape:
    """Each head has one output more, which is the unused overflow."""
    _, planes = places(game, *board[:2])
    return GridShape(*board, int(game.ACTIONS) + 1, int(planes.max()) + 2)
