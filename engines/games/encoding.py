"""The interface between a game and a network. Positions are seen from the side to move."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from engines.arrays import Buffers, Floats, Indices
from engines.games.game import Positions
from engines.games.spec import EncodingShape, GridShape


class EncodedGrids(NamedTuple):
    """A batch of positions as planes, with the place of each legal move's logit.

    The last action and the last action plane are the overflow: one logit shared by the moves that
    the encoding has no place for. All other moves of a position have a logit each.
    """

    planes: Floats  # [positions, height, width, planes]
    features: Floats  # [positions, features]
    rows: Indices  # [moves]: the position that the move belongs to
    actions: Indices  # [moves]: a dense head's output
    cells: Indices  # [moves]: a convolutional head's cell, y * width + x
    action_planes: Indices  # [moves]: a convolutional head's plane


class EncodedCells(NamedTuple):
    """A batch of positions as one graph of cells. Every link goes both ways.

    A move's logit is the sum of two of the policy's outputs, its departure and its arrival. Each is
    an index `cell * action_planes + plane`.
    """

    features: Floats  # [cells, features]
    cell_pools: Indices  # [cells]: position * pools + the cell's pool in that position
    pool_offsets: Indices  # [positions * pools + 1]: a pool's cells are contiguous; may be empty
    neighbours: Indices  # [links]: cell i's are neighbours[link_offsets[i]:link_offsets[i + 1]]
    link_offsets: Indices  # [cells + 1]
    rows: Indices  # [moves]: the position that the move belongs to
    departures: Indices  # [moves]
    arrivals: Indices  # [moves]


class EncodedHands(NamedTuple):
    """A batch of positions as planes, with the pieces in the movers' hands in one list."""

    planes: Floats  # [positions, height, width, planes]
    features: Floats  # [positions, features]
    pieces: Floats  # [pieces, piece features]
    piece_rows: Indices  # [pieces]: the position that each belongs to
    piece_keys: Indices  # [pieces]: an identifier that is the same in every roster
    rows: Indices  # [moves]: the position that the move belongs to
    move_pieces: Indices  # [moves]: an index into `pieces`
    cells: Indices  # [moves]: y * width + x


Encoded: TypeAlias = EncodedGrids | EncodedCells | EncodedHands


class Encoding(Protocol):
    """A board representation with an action encoding."""

    @property
    def shape(self) -> EncodingShape:
        """The sizes that this encoding imposes on a network."""

    def encode(self, positions: Positions, buffers: Buffers) -> Encoded:
        """Encodes `positions` for a network. The result is valid until `buffers` is reused."""


@dataclass(frozen=True)
class GridEncoding:
    """An encoding that draws the board on planes, with a game's own `fill` function."""

    shape: GridShape
    fill: Callable[[Positions, EncodedGrids], None]  # is given zero planes and features

    def __deepcopy__(self, memo: object) -> "GridEncoding":
        return self  # a copy of a model shares its kernels

    def encode(self, positions: Positions, buffers: Buffers) -> EncodedGrids:
        count, shape = len(positions.states), self.shape
        encoded = EncodedGrids(
            buffers.take("planes", np.float32, count, shape.height, shape.width, shape.planes),
            buffers.take("features", np.float32, count, shape.features),
            *buffers.take("moves", np.int64, 4, len(positions.moves)),
        )
        encoded.planes.fill(0)
        encoded.features.fill(0)
        self.fill(positions, encoded)
        return encoded
