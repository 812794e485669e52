"""The square of cells that a network sees, centred on the hive.

Axial coordinates shear the hexagons onto a square grid. A cell's six neighbours are then the
3 × 3 block around it, less two corners:

    .  4  5
    3  x  0
    2  1  .
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engines.arrays import Array, Buffers, Floats, State
from engines.games.encoding import EncodedCells, EncodedGrids, Encoding, blank_grids
from engines.games.game import Positions
from engines.games.hive import (
    BOARD_PLANES,
    CELL_SHAPE,
    PIECES,
    PIECES_PER_SIDE,
    PLACES_BY_A_PIECE,
    SPECIAL_ACTIONS,
    HiveEncodingSettings,
    grid_shape,
)
from engines.games.hive.rules import free_pieces
from engines.games.hive.state import (
    CELLS,
    DIRECTIONS,
    IN_HAND,
    KIND,
    KINDS,
    MAX_BORDER,
    NOBODY,
    ORIGIN,
    PASS,
    QUEEN,
    SLIDES,
    WRAP,
    Board,
    cell_of,
    coordinates,
    is_on_top,
    lay_out,
    level_of,
    mover,
    opposite,
    owner,
    piece_at,
    piece_of,
    queen_of,
    step,
)
from engines.games.spec import GridShape
from engines.jit import count_bits, helper, kernel, lowest_bit, scratch
from engines.settings import Values, settings_from

OUTSIDE = -1


class Window(NamedTuple):
    size: int
    left: int
    upper: int


@helper
def centred_window(state: State, size: int) -> Window:
    columns = rows = 0
    for piece in range(PIECES):
        if state[piece] != IN_HAND:
            q, r = coordinates(cell_of(state[piece]))
            columns |= 1 << q
            rows |= 1 << r
    if columns == 0:
        columns = rows = 1  # the origin, where the first piece goes
    return Window(size, _first_line(columns, size), _first_line(rows, size))


@helper
def _first_line(occupied: int, size: int) -> int:
    """Where to start so as to centre `occupied`, a run of bits that may wrap round the torus."""
    follows_another = occupied << 1 | occupied >> WRAP
    return lowest_bit(occupied & ~follows_another) - (size - count_bits(occupied)) // 2


@helper
def locate(window: Window, cell: int) -> int:
    """The cell's index y * size + x in the window, or OUTSIDE."""
    q, r = coordinates(cell)
    x, y = (q - window.left) & WRAP, (r - window.upper) & WRAP
    return y * window.size + x if x < window.size and y < window.size else OUTSIDE


# AZ-Hive's five board representations, seen from the side to move. See docs/hive.md.

BOARDS = tuple(BOARD_PLANES)
ORIGINAL, SYMMETRIC, SIMPLE, BINARY_PLANES, HYBRID = range(len(BOARDS))


@helper
def draw_pieces(state: State, window: Window, board: int, planes: Floats) -> None:
    """Fills `planes` [size, size, planes] from the ground up, so that upper pieces come last."""
    level = highest = 0
    while level <= highest:
        for piece in range(PIECES):
            if state[piece] == IN_HAND:
                continue
            highest = max(highest, level_of(state[piece]))
            index = locate(window, cell_of(state[piece]))
            if level_of(state[piece]) == level and index != OUTSIDE:
                features = planes[index // window.size, index % window.size]
                _draw(board, KIND[piece], owner(piece) ^ mover(state), features)
        level += 1


@helper
def _draw(board: int, kind: int, is_enemy: int, features: Floats) -> None:
    number, sign = kind + 1, 1 - 2 * is_enemy
    if board == ORIGINAL:
        features[0] = _joined(11 - number if is_enemy else number, features[0])
    elif board == SYMMETRIC:
        features[0] = sign * number
    elif board == SIMPLE:
        features[0] = sign * (10 if kind == QUEEN else 1)
    elif board == BINARY_PLANES:
        features[is_enemy * KINDS + kind] = 1
    elif kind == QUEEN:
        features[is_enemy] = 1
    else:
        features[2 + is_enemy] = number


@helper
def _joined(upper: int, lower: float) -> float:
    """Writes one number before another: a beetle (3) on a spider (4) is 34."""
    shift = 1
    while shift <= lower:
        shift *= 10
    return upper * shift + lower


# Turns Hive positions into planes, and their moves into actions.
#
# Both action encodings name a move by an anchor and a plane:
#
#                     anchor                  plane
#     absolute        the destination cell    the piece
#     tile_relative   a reference piece       the piece × where it lands (six sides, or on top)
#
# A dense head has an output for each pair. A convolutional head reads the plane at the anchor's cell.
# If a reference piece is outside the window, it reads the destination, which is empty and so anchors
# no other move.

ON_TOP = DIRECTIONS


@dataclass(frozen=True)
class GridEncoding:
    shape: GridShape
    board: int
    is_relative: bool

    def encode(self, positions: Positions, buffers: Buffers) -> EncodedGrids:
        encoded = blank_grids(self.shape, positions, buffers)
        _encode_grids(positions, self.shape, self.board, self.is_relative, encoded)
        return encoded


def build_encoding(values: Values) -> Encoding:
    chosen = settings_from(HiveEncodingSettings, values)
    if chosen.board == "cells":
        return CellEncoding()
    is_relative = chosen.action_encoding == "tile_relative"
    return GridEncoding(grid_shape(chosen), BOARDS.index(chosen.board), is_relative)


@kernel
def _encode_grids(
    positions: Positions,
    shape: GridShape,
    board_kind: int,
    is_relative: bool,
    encoded: EncodedGrids,
) -> None:
    pass_action, pass_plane = shape.actions - SPECIAL_ACTIONS, shape.action_planes - SPECIAL_ACTIONS
    centre = shape.height // 2 * shape.width + shape.width // 2
    for row in range(len(positions.states)):
        state = positions.states[row]
        window = centred_window(state, shape.width)
        draw_pieces(state, window, board_kind, encoded.planes[row])
        board = Board(scratch(CELLS, np.uint8), scratch(CELLS, np.uint8), scratch(CELLS, np.uint8))
        lay_out(state, board)
        for index in range(positions.offsets[row], positions.offsets[row + 1]):
            move = positions.moves[index]
            action, cell, plane = pass_action, centre, pass_plane
            if move != PASS:
                plane = piece_of(move) - queen_of(mover(state))
                anchor = cell = locate(window, cell_of(move))
                if is_relative:
                    anchor, anchor_cell, place = _reference(state, board, move)
                    plane = plane * PLACES_BY_A_PIECE + place
                    if locate(window, anchor_cell) != OUTSIDE:
                        cell = locate(window, anchor_cell)
                action = anchor * pass_plane + plane if anchor != OUTSIDE else pass_action + 1
                if cell == OUTSIDE:
                    cell, plane = centre, pass_plane + 1
            encoded.rows[index] = row
            encoded.actions[index] = action
            encoded.cells[index] = cell
            encoded.action_planes[index] = plane


@helper
def _reference(state: State, board: Board, move: int) -> tuple[int, int, int]:
    """The rank and cell of the move's reference piece, and where the move lands from there.

    A climb refers to the piece that it covers. Any other move refers to the neighbour of lowest
    rank. Ranks do not depend on directions, so every symmetry picks the same piece.
    """
    piece, target = piece_of(move), cell_of(move)
    if board.height[target]:
        return _rank(state, board.top[target]), target, ON_TOP
    best = PIECES, ORIGIN, ON_TOP
    for direction in range(DIRECTIONS):
        if not board.ring[target] >> direction & 1:
            continue
        cell = step(target, direction)
        neighbour: int = board.top[cell] + 0
        if neighbour == piece:  # it is leaving, and may uncover another
            height = board.height[cell]
            neighbour = piece_at(state, cell, height - 2) if height > 1 else NOBODY
        if neighbour != NOBODY and _rank(state, neighbour) < best[0]:
            best = _rank(state, neighbour), cell, opposite(direction)
    if best[0] == PIECES:  # the first piece of the game refers to itself
        return _rank(state, piece), ORIGIN, ON_TOP
    return best


@helper
def _rank(state: State, piece: int) -> int:
    """0 for the opponent's queen, then the opponent's other pieces, then the mover's."""
    return (piece + PIECES_PER_SIDE * (1 - mover(state))) % PIECES


# `board: cells`: only the hexagons that hold a piece or touch one, where every move ends.
#
# Nothing here depends on direction, so all 12 symmetries of a position read the same.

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
        cells = _encode_cells(positions, encoded)
        return encoded._replace(
            features=encoded.features[:cells],
            cell_pools=encoded.cell_pools[:cells],
            neighbours=encoded.neighbours[: encoded.link_offsets[cells]],
            link_offsets=encoded.link_offsets[: cells + 1],
        )


@kernel
def _encode_cells(positions: Positions, encoded: EncodedCells) -> int:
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
