"""A foreign game's planes are what it observes, and its actions are its moves."""

import numpy as np

from engines import ragged
from engines.buffers import Buffers
from engines.games.encoding import EncodedGrids, blank_grids
from engines.games.foreign.actions import places
from engines.games.foreign.functions import Functions
from engines.games.foreign.rules import bridge_to
from engines.games.game import Positions
from engines.games.shape import GridShape


class ForeignEncoding:
    def __init__(self, game: Functions, shape: GridShape) -> None:
        self.shape, self._observe = shape, bridge_to(game).observe
        self._cells, self._planes = places(game, shape.height, shape.width)

    def encode(self, positions: Positions, buffers: Buffers) -> EncodedGrids:
        encoded, (states, moves, offsets) = blank_grids(self.shape, positions, buffers), positions
        self._observe(states, encoded.planes)
        encoded.rows[:], encoded.actions[:] = ragged.spread(np.arange(len(states)), offsets), moves
        encoded.cells[:], encoded.action_planes[:] = self._cells[moves], self._planes[moves]
        return encoded
