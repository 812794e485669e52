"""The interface between a game and a network. Positions are seen from the side to move."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from engines.arrays import Buffers, Floats, Indices
from engines.games.game import Positions
from engines.games.spec import CellShape, EncodingShape, GridShape, HandShape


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

MAX_LINKS = 6  # of a cell


@dataclass(frozen=True)
class Encoding(ABC):
    """A board representation with an action encoding.

    `fill(parameters, positions, encoded)` is the game's own. It writes the start of each array of
    `encoded`, which may have room for more positions, and holds whatever was there before.
    """

    shape: EncodingShape  # the sizes that this encoding imposes on a network
    fill: Callable[[Any, Positions, Any], None]
    parameters: Any = 0
    is_compiled: bool = True  # whether `fill` is a kernel

    def __deepcopy__(self, memo: object) -> Self:
        return self  # a copy of a model shares its kernels

    def encode(self, positions: Positions, buffers: Buffers) -> Encoded:
        """Encodes `positions` for a network. The result is valid until `buffers` is reused."""
        encoded = self.allocate(len(positions.states), len(positions.moves), buffers)
        self.fill(self.parameters, positions, encoded)
        return self._trimmed(encoded)

    @abstractmethod
    def allocate(self, positions: int, moves: int, buffers: Buffers) -> Encoded:
        """Returns room in `buffers` for so many `positions`, with so many `moves` among them."""

    def _trimmed(self, encoded: Any) -> Encoded:
        """Returns `encoded` without the room that its positions turned out not to need."""
        same: Encoded = encoded
        return same


@dataclass(frozen=True)
class GridEncoding(Encoding):
    """An encoding that draws the board on planes."""

    shape: GridShape

    def allocate(self, positions: int, moves: int, buffers: Buffers) -> EncodedGrids:
        return EncodedGrids(
            *_allocate_grids(self.shape, positions, buffers),
            *buffers.take("moves", np.int64, 4, moves),
        )


@dataclass(frozen=True)
class CellEncoding(Encoding):
    """An encoding that lists the board's cells."""

    shape: CellShape

    def allocate(self, positions: int, moves: int, buffers: Buffers) -> EncodedCells:
        cells = positions * self.shape.max_cells
        return EncodedCells(
            buffers.take("features", np.float32, cells, self.shape.features),
            buffers.take("cell_pools", np.int64, cells),
            buffers.take("pool_offsets", np.int64, positions * self.shape.pools + 1),
            buffers.take("neighbours", np.int64, cells * MAX_LINKS),
            buffers.take("link_offsets", np.int64, cells + 1),
            *buffers.take("moves", np.int64, 3, moves),
        )

    def _trimmed(self, encoded: EncodedCells) -> EncodedCells:
        cells = encoded.pool_offsets[-1]
        return encoded._replace(
            features=encoded.features[:cells],
            cell_pools=encoded.cell_pools[:cells],
            neighbours=encoded.neighbours[: encoded.link_offsets[cells]],
            link_offsets=encoded.link_offsets[: cells + 1],
        )


@dataclass(frozen=True)
class HandEncoding(Encoding):
    """An encoding with planes and a hand. The last move of a batch is one of its last piece's."""

    shape: HandShape

    def allocate(self, positions: int, moves: int, buffers: Buffers) -> EncodedHands:
        pieces = positions * self.shape.max_pieces
        return EncodedHands(
            *_allocate_grids(self.shape, positions, buffers),
            buffers.take("pieces", np.float32, pieces, len(self.shape.piece_features)),
            *buffers.take("hands", np.int64, 2, pieces),
            *buffers.take("moves", np.int64, 3, moves),
        )

    def _trimmed(self, encoded: EncodedHands) -> EncodedHands:
        pieces = encoded.move_pieces[-1] + 1
        return encoded._replace(
            pieces=encoded.pieces[:pieces],
            piece_rows=encoded.piece_rows[:pieces],
            piece_keys=encoded.piece_keys[:pieces],
        )


def _allocate_grids(
    shape: GridShape | HandShape, count: int, buffers: Buffers
) -> tuple[Floats, Floats]:
    planes = buffers.take("planes", np.float32, count, shape.height, shape.width, shape.planes)
    return planes, buffers.take("features", np.float32, count, shape.features)
