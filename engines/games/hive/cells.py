"""`board: cells`: only the hexagons that hold a piece or touch one, where every move ends.

Nothing here depends on direction, so all 12 symmetries of a position read the same.
"""

import numpy as np

from engines.arrays import Array, Floats, State
from engines.buffers import Buffers
from engines.compiled import helper, kernel, scratch
from engines.games.encoding import EncodedCells
from engines.games.game import Positions
from engines.games.hive.grid import CELLS, DIRECTIONS, ORIGIN, SLIDES, step
from engines.games.hive.pins import free_pieces
from engines.games.hive.settings import CELL_SHAPE, PIECES
from engines.games.hive.state import (
    IN_HAND,
    KIND,
    KINDS,
    MAX_BORDER,
    PASS,
    Board,
    cell_of,
    is_on_top,
    lay_out,
    mover,
    owner,
    piece_of,
    queen_of,
)

# A cell's features. The first ten are its top piece: own kinds, then the opponent's.
OWN_QUEEN_BELOW, ENEMY_QUEEN_BELOW, PIECES_BELOW, PINNED, EMPTY, SHUT_IN = range(10, 16)

# The policy's planes. The first three groups have one for each kind. A placement comes from no
# cell, so its departure is read at its destination.
PLACE, ARRIVE, LEAVE, LEAVE_HAND = range(0, 4 * KINDS, KINDS)

# The pools are the mover's queen, the opponent's queen, and all other cells.
_PLANES, _POOLS = CELL_SHAPE.action_planes, CELL_SHAPE.pools
_MAX_CELLS = PIECES + MAX_BORDER
_LIST_SIZE = _MAX_CELLS + 1  # `_list` writes before it knows whether to keep
_EVERY_PIECE = (1 << PIECES) - 1


class CellEncoding:
    shape = CELL_SHAPE

    def encode(self, positions: Positions, buffers: Buffers) -> EncodedCells:
        room = len(positions.states) * _MAX_CELLS
        encoded = EncodedCells(
            buffers.take("features", np.float32, room, CELL_SHAPE.features),
            buffers.take("cell_pools", np.int64, room),
            buffers.take("pool_offsets", np.int64, len(positions.states) * _POOLS + 1),
            buffers.take("neighbours", np.int64, room * DIRECTIONS),
            buffers.take("link_offsets", np.int64, room + 1),
            *buffers.take("moves", np.int64, 3, len(positions.moves)),
        )
        cells = _encode(positions, encoded)
        return encoded._replace(
            features=encoded.features[:cells],
            cell_pools=encoded.cell_pools[:cells],
            neighbours=encoded.neighbours[: encoded.link_offsets[cells]],
            link_offsets=encoded.link_offsets[: cells + 1],
        )


@kernel
def _encode(positions: Positions, encoded: EncodedCells) -> int:
    """Returns the number of cells."""
    first = encoded.pool_offsets[0] = encoded.link_offsets[0] = 0
    for row in range(len(positions.states)):
        state = positions.states[row]
        board = Board(scratch(CELLS, np.uint8), scratch(CELLS, np.uint8), scratch(CELLS, np.uint8))
        lay_out(state, board)
        cells = scratch(_LIST_SIZE, np.int16)
        numbers = scratch(CELLS, np.uint8)  # from 1, in the order of `cells`; 0 is not listed
        count = 0
        for pool in range(row * _POOLS, (row + 1) * _POOLS):
            listed, count = count, _list_pool(state, pool % _POOLS, cells, numbers, count)
            encoded.cell_pools[first + listed : first + count] = pool
            encoded.pool_offsets[pool + 1] = first + count
        _describe(state, board, cells, numbers, encoded.features[first : first + count])

        links = encoded.link_offsets[first]
        for index in range(count):
            for direction in range(DIRECTIONS):
                number = numbers[step(cells[index], direction)]
                encoded.neighbours[links] = first + number - 1  # kept only if listed
                links += number > 0
            encoded.link_offsets[first + index + 1] = links

        for index in range(positions.offsets[row], positions.offsets[row + 1]):
            departure, arrival = _outputs(state, numbers, positions.moves[index])
            encoded.rows[index] = row
            encoded.departures[index] = first * _PLANES + departure
            encoded.arrivals[index] = first * _PLANES + arrival
        first += count
    return first


@helper
def _list_pool(state: State, pool: int, cells: Array, numbers: Array, count: int) -> int:
    if pool < _POOLS - 1:
        queen = state[queen_of(mover(state) ^ pool)]
        return count if queen == IN_HAND else _list(cell_of(queen), cells, numbers, count)
    for piece in range(PIECES):
        if state[piece] != IN_HAND:
            count = _list(cell_of(state[piece]), cells, numbers, count)
    if count == 0:
        return _list(ORIGIN, cells, numbers, count)
    for index in range(count):
        for direction in range(DIRECTIONS):
            count = _list(step(cells[index], direction), cells, numbers, count)
    return count


@helper
def _list(cell: int, cells: Array, numbers: Array, count: int) -> int:
    """Adds a cell if it is new, with no branch to mispredict."""
    is_new: int = numbers[cell] == 0
    cells[count] = cell
    count += is_new
    numbers[cell] += is_new * count
    return count


@helper
def _describe(state: State, board: Board, cells: Array, numbers: Array, features: Floats) -> None:
    for index in range(len(features)):
        for feature in range(CELL_SHAPE.features):
            features[index, feature] = 0
        features[index, EMPTY] = board.height[cells[index]] == 0
        features[index, SHUT_IN] = SLIDES[board.ring[cells[index]]] == 0
    free = free_pieces(state, board, _EVERY_PIECE)
    for piece in range(PIECES):
        if state[piece] == IN_HAND:
            continue
        own, is_enemy = features[numbers[cell_of(state[piece])] - 1], owner(piece) ^ mover(state)
        if is_on_top(state, board, piece):
            own[is_enemy * KINDS + KIND[piece]] = 1
            own[PINNED] = not free >> piece & 1
        else:
            own[PIECES_BELOW] += 1
            own[OWN_QUEEN_BELOW + is_enemy] += piece == queen_of(owner(piece))


@helper
def _outputs(state: State, numbers: Array, move: int) -> tuple[int, int]:
    """The move's departure and arrival, among the outputs of its own position."""
    if move == PASS:
        return 0, 0  # it is the only move, so any logit will do
    piece, target = piece_of(move), (numbers[cell_of(move)] - 1) * _PLANES
    if state[piece] == IN_HAND:
        return target + LEAVE_HAND, target + PLACE + KIND[piece]
    source = (numbers[cell_of(state[piece])] - 1) * _PLANES
    return source + LEAVE + KIND[piece], target + ARRIVE + KIND[piece]
