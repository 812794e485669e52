"""Hive's encodings as a graph of the cells that hold a piece or touch one, where every move ends.

With `cells`, a cell's features are the side and kind of its top piece, or that it is empty; how
many pieces lie below, and whether either queen does; whether its piece is pinned; and whether
nothing can slide in or out.

`mobility` adds what the rules let each side do, as if it were that side's turn: where it can place,
which pieces can move, and where to. Every cell also gets each side's pieces in hand, and the
neighbours of its queen.

The ply is no input. Nothing depends on direction, so all 12 symmetries of a position read the same.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Bytes, Floats, Moves, State
from engines.games.encoding import CellEncoding, EncodedCells
from engines.games.game import Positions
from engines.games.hive import (
    CELL_SHAPES,
    PIECES,
    PIECES_PER_SIDE,
)
from engines.games.hive.rules import (
    ANT,
    CELLS,
    DIRECTIONS,
    IN_HAND,
    KIND,
    KINDS,
    MAX_MOVES,
    ORIGIN,
    PASS,
    PLY,
    SLIDES,
    STATE_SIZE,
    Board,
    are_adjacent,
    cell_of,
    fill_board,
    free_pieces,
    is_on_top,
    list_moves,
    mover,
    owner,
    piece_of,
    queen_of,
    step,
)
from engines.games.kernels import copy_state
from engines.jit import clear, helper, kernel, scratch

# A cell's features. The first ten are its top piece: own kinds, then the opponent's.
OWN_QUEEN_BELOW, ENEMY_QUEEN_BELOW, PIECES_BELOW, PINNED, EMPTY, ENCLOSED = range(10, 16)
# Those that `mobility` adds. Each is a pair: the mover's, and then the opponent's.
CAN_PLACE = 16
ARRIVALS = 18  # how many of the side's pieces can move here
ATTACKED = 20  # whether one of them is not yet beside the other side's queen
DEPARTURES = 22  # how many moves the side's piece here has
BESIDE_QUEEN = 24
QUEEN_NEIGHBOURS, PIECES_IN_HAND, ANTS_IN_HAND = 26, 28, 30  # the same in every cell
ARRIVAL_SCALE, NEIGHBOUR_SCALE, HAND_SCALE, ANT_SCALE = 1 / 2, 1 / 4, 1 / 8, 1 / 4
DEPARTURE_SCALE = 1 / 3  # of their square root

# The policy's planes. The first three groups have one for each kind. A placement comes from no
# cell, so its departure is read at its destination.
PLACE, ARRIVE, LEAVE, LEAVE_HAND = range(0, 4 * KINDS, KINDS)

# The pools are the mover's queen, the opponent's queen, and all other cells.
_, _PLANES, _POOLS, _, _MAX_CELLS = CELL_SHAPES["cells"]
_LIST_SIZE = _MAX_CELLS + 1  # `_add_cell` writes before it knows whether to keep
_EVERY_PIECE = (1 << PIECES) - 1


def cell_encoding(board: str) -> CellEncoding:
    """Returns the encoding for one of the values of `board` in CELL_SHAPES."""
    return CellEncoding(CELL_SHAPES[board], _encode_cells if board == "cells" else _encode_mobility)


@kernel
def _encode_cells(parameters: int, positions: Positions, encoded: EncodedCells) -> None:
    _encode(positions, encoded, _add_nothing)


@kernel
def _encode_mobility(parameters: int, positions: Positions, encoded: EncodedCells) -> None:
    _encode(positions, encoded, _add_mobility)


@helper
def _encode(positions: Positions, encoded: EncodedCells, add_features: Callable[..., None]) -> None:
    """Fills `encoded`. The helper `add_features` is as `_add_mobility`."""
    first = encoded.pool_offsets[0] = encoded.link_offsets[0] = 0
    for row in range(len(positions.states)):
        state = positions.states[row]
        board = Board(scratch(CELLS, np.uint8), scratch(CELLS, np.uint8), scratch(CELLS, np.uint8))
        fill_board(state, board)
        cells = scratch(_LIST_SIZE, np.int16)
        numbers = scratch(CELLS, np.uint8)  # from 1, in the order of `cells`; 0 is not listed
        count = 0
        for pool in range(row * _POOLS, (row + 1) * _POOLS):
            listed, count = count, _add_pool(state, pool % _POOLS, cells, numbers, count)
            encoded.cell_pools[first + listed : first + count] = pool
            encoded.pool_offsets[pool + 1] = first + count
        features = encoded.features[first : first + count]
        _write_cell_features(state, board, cells, numbers, features)
        moves = positions.moves[positions.offsets[row] : positions.offsets[row + 1]]
        add_features(state, moves, numbers, features)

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


@helper
def _add_pool(state: State, pool: int, cells: NDArray[np.int16], numbers: Bytes, count: int) -> int:
    """Appends one pool's cells to `cells` [_LIST_SIZE], and returns the new count."""
    if pool < _POOLS - 1:
        queen = state[queen_of(mover(state) ^ pool)]
        return count if queen == IN_HAND else _add_cell(cell_of(queen), cells, numbers, count)
    for piece in range(PIECES):
        if state[piece] != IN_HAND:
            count = _add_cell(cell_of(state[piece]), cells, numbers, count)
    if count == 0:
        return _add_cell(ORIGIN, cells, numbers, count)
    for index in range(count):
        for direction in range(DIRECTIONS):
            count = _add_cell(step(cells[index], direction), cells, numbers, count)
    return count


@helper
def _add_cell(cell: int, cells: NDArray[np.int16], numbers: Bytes, count: int) -> int:
    """Adds a cell if it is new, with no branch to mispredict."""
    is_new: int = numbers[cell] == 0
    cells[count] = cell
    count += is_new
    numbers[cell] += is_new * count
    return count


@helper
def _write_cell_features(
    state: State, board: Board, cells: NDArray[np.int16], numbers: Bytes, features: Floats
) -> None:
    clear(features)
    for index in range(len(features)):
        features[index, EMPTY] = board.height[cells[index]] == 0
        features[index, ENCLOSED] = SLIDES[board.neighbour_mask[cells[index]]] == 0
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
def _add_nothing(state: State, moves: Moves, numbers: Bytes, features: Floats) -> None:
    pass


@helper
def _add_mobility(state: State, moves: Moves, numbers: Bytes, features: Floats) -> None:
    """Adds to one position's `features` [cells, features], given its legal `moves`."""
    passed, replies = scratch(STATE_SIZE, np.int32), scratch(MAX_MOVES, np.int64)
    copy_state(state[:STATE_SIZE], passed)
    passed[PLY] += 1
    count = list_moves(passed, replies) if state[PLY] else 0
    for is_enemy in range(2):
        side = mover(state) ^ is_enemy
        _add_moves(state, replies[:count] if is_enemy else moves, is_enemy, numbers, features)
        neighbours = in_hand = ants = 0
        queen = state[queen_of(side)]
        if queen != IN_HAND:
            for direction in range(DIRECTIONS):
                cell = numbers[step(cell_of(queen), direction)] - 1
                features[cell, BESIDE_QUEEN + is_enemy] = 1
                neighbours += features[cell, EMPTY] == 0
        for piece in range(queen_of(side), queen_of(side) + PIECES_PER_SIDE):
            in_hand += state[piece] == IN_HAND
            ants += state[piece] == IN_HAND and KIND[piece] == ANT
        for cell in range(len(features)):
            own = features[cell, is_enemy:]
            own[DEPARTURES] = DEPARTURE_SCALE * np.sqrt(own[DEPARTURES])
            own[QUEEN_NEIGHBOURS] = NEIGHBOUR_SCALE * neighbours
            own[PIECES_IN_HAND], own[ANTS_IN_HAND] = HAND_SCALE * in_hand, ANT_SCALE * ants


@helper
def _add_moves(state: State, moves: Moves, is_enemy: int, numbers: Bytes, features: Floats) -> None:
    """Marks where one side's `moves` start and end."""
    queen = state[queen_of(mover(state) ^ is_enemy ^ 1)]  # the one that it attacks
    for move in moves:
        if move == PASS:
            continue
        source, target = state[piece_of(move)], numbers[cell_of(move)] - 1
        if source == IN_HAND:
            features[target, CAN_PLACE + is_enemy] = 1
            continue
        features[numbers[cell_of(source)] - 1, DEPARTURES + is_enemy] += 1
        features[target, ARRIVALS + is_enemy] += ARRIVAL_SCALE
        if queen == IN_HAND or not are_adjacent(cell_of(source), cell_of(queen)):
            features[target, ATTACKED + is_enemy] = 1


@helper
def _outputs(state: State, numbers: Bytes, move: int) -> tuple[int, int]:
    """Returns a move's departure and arrival, as indices among its own position's outputs."""
    if move == PASS:
        return 0, 0  # it is the only move, so any logit will do
    piece, target = piece_of(move), (numbers[cell_of(move)] - 1) * _PLANES
    if state[piece] == IN_HAND:
        return target + LEAVE_HAND, target + PLACE + KIND[piece]
    source = (numbers[cell_of(state[piece])] - 1) * _PLANES
    return source + LEAVE + KIND[piece], target + ARRIVE + KIND[piece]
