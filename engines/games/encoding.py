"""The interface between a game and a network."""

from typing import NamedTuple, Protocol

import numpy as np

from engines.arrays import Floats, Indices
from engines.games.game import Positions
from engines.games.shape import Shape


class Encoded(NamedTuple):
    """Positions as a network reads them, seen from the side to move.

    All but `planes` have one entry for each legal move, and say where its logit is found.
    """

    planes: Floats  # [positions, height, width, planes]
    rows: Indices  # the position that the move belongs to
    actions: Indices  # a dense head's output
    cells: Indices  # a convolutional head's cell, y * width + x ...
    action_planes: Indices  # ... and its plane


class Encoding(Protocol):
    """A board representation with an action encoding.

    The last action and the last action plane are the overflow: the logit shared by the moves
    that the encoding has no place for. All other moves of a position have a logit each.
    """

    @property
    def shape(self) -> Shape: ...
    def encode(self, positions: Positions) -> Encoded: ...


def blank(shape: Shape, positions: Positions) -> Encoded:
    """Room for the encoding of `positions`, with empty planes."""
    planes = np.zeros((len(positions.states), shape.height, shape.width, shape.planes), np.float32)
    return Encoded(planes, *np.empty((4, len(positions.moves)), np.int64))
