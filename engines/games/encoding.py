"""The interface between a game and a network. Positions are seen from the side to move."""

from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from engines.arrays import Buffers, Floats, Indices
from engines.games.game import Positions
from engines.games.spec import EncodingShape, GridShape


class EncodedGrids(NamedTuple):
    """The last four have one entry for each legal move, and say where its logit is found.

    The last action and the last action plane are the overflow: the logit shared by the moves
    that the encoding has no place for. All other moves of a position have a logit each.
    """

    planes: Floats  # [positions, height, width, planes]
    features: Floats  # [positions, features]
    rows: Indices  # the position that the move belongs to
    actions: Indices  # a dense head's output
    cells: Indices  # a convolutional head's cell, y * width + x ...
    action_planes: Indices  # ... and its plane


class EncodedCells(NamedTuple):
    """The cells of all positions in one list. Being a neighbour is mutual.

    A move's logit is the sum of two of the policy's outputs, each named by
    `cell * action_planes + plane`.
    """

    features: Floats  # [cells, features]
    cell_pools: Indices  # [cells]: the pool that each is in, position * pools + its number there
    pool_offsets: Indices  # [positions * pools + 1]: a pool's cells lie together, and may be none
    neighbours: Indices  # flat: cell i's are neighbours[link_offsets[i]:link_offsets[i + 1]]
    link_offsets: Indices  # [cells + 1]
    rows: Indices  # [moves]: the position that the move belongs to
    departures: Indices  # [moves]
    arrivals: Indices  # [moves]


class EncodedHands(NamedTuple):
    """Grids, with the pieces in all their movers' hands in one list."""

    planes: Floats  # [positions, height, width, planes]
    features: Floats  # [positions, features]
    pieces: Floats  # [pieces, piece features]
    piece_rows: Indices  # [pieces]: the position that each belongs to
    piece_keys: Indices  # [pieces]: which it is, by a number that holds in every roster
    rows: Indices  # [moves]: the position that the move belongs to
    move_pieces: Indices  # [moves]
    cells: Indices  # [moves]: y * width + x


Encoded: TypeAlias = EncodedGrids | EncodedCells | EncodedHands


class Encoding(Protocol):
    """A board representation with an action encoding."""

    @property
    def shape(self) -> EncodingShape: ...

    def encode(self, positions: Positions, buffers: Buffers) -> Encoded:
        """The result lives in `buffers`."""


def blank_grids(shape: GridShape, positions: Positions, buffers: Buffers) -> EncodedGrids:
    """Room for the encoding of `positions`, with empty planes and features."""
    count = len(positions.states)
    planes = buffers.take("planes", np.float32, count, shape.height, shape.width, shape.planes)
    features = buffers.take("features", np.float32, count, shape.features)
    planes.fill(0)
    features.fill(0)
    return EncodedGrids(planes, features, *buffers.take("moves", np.int64, 4, len(positions.moves)))
