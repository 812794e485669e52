"""Hive's encodings for a network: AZ-Hive's five grids here, and the graphs in `cells`.

A grid is a square window centred on the hive. Axial coordinates shear the hexagons onto it, so a
cell's six neighbours are the 3 × 3 block around it, less two corners:

    .  4  5
    3  x  0
    2  1  .

Pieces outside the window go unseen. Kinds are numbered from 1: ant, grasshopper, beetle, spider,
queen. The planes are AZ-Hive's, but what a stack shows is our reading, except for `original`:

                    a piece is                                   a stack shows
    original        own 1 to 5, the opponent's 10 down to 6      its numbers joined, top first
    symmetric       ±1 to ±5                                     its top
    simple          ±1, and queens ±10                           its top
    binary_planes   1 in the plane of its side and kind          every kind in it
    hybrid          1 in its side's queen plane, or 1 to 4       its queens, and each side's highest
                    in its side's other plane                    other piece

Both action encodings of a grid name a move by an anchor and a plane:

                    anchor                  plane
    absolute        the destination cell    the piece
    tile_relative   a reference piece       the piece × where it lands (six sides, or on top)

A dense head has an output for each pair. A convolutional head reads the plane at the anchor's cell.
If a reference piece is outside the window, it reads the destination, which is empty and so anchors
no other move. Moves that a head has no output for stay legal, and share the overflow logit.
"""

from typing import NamedTuple

import numpy as np

from engines.arrays import Floats, State
from engines.games.encoding import EncodedGrids, Encoding, GridEncoding
from engines.games.game import Positions
from engines.games.hive import (
    BOARD_PLANES,
    CELL_SHAPES,
    PIECES,
    PIECES_PER_SIDE,
    RELATIVE_POSITIONS,
    SPECIAL_ACTIONS,
    HiveEncodingSettings,
    grid_shape,
)
from engines.games.hive.cells import cell_encoding
from engines.games.hive.rules import (
    CELLS,
    DIRECTIONS,
    IN_HAND,
    KIND,
    KINDS,
    NO_PIECE,
    ORIGIN,
    PASS,
    QUEEN,
    WRAP,
    Board,
    cell_of,
    coordinates,
    fill_board,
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
from engines.jit import clear, count_bits, helper, kernel, lowest_bit, scratch
from engines.settings import Values, settings_from

OUTSIDE = -1
BOARDS = tuple(BOARD_PLANES)
ORIGINAL, SYMMETRIC, SIMPLE, BINARY_PLANES, HYBRID = range(len(BOARDS))
ON_TOP = DIRECTIONS


def build_encoding(values: Values) -> Encoding:
    """Returns the encoding that the settings in `values` choose."""
    settings = settings_from(HiveEncodingSettings, values)
    if settings.board in CELL_SHAPES:
        return cell_encoding(settings.board)
    shape, board_kind = grid_shape(settings), BOARDS.index(settings.board)
    is_relative = settings.action_encoding == "tile_relative"
    return GridEncoding(shape, _encode_grids, (shape, board_kind, is_relative))


@kernel
def _encode_grids(
    parameters: tuple[GridShape, int, bool], positions: Positions, encoded: EncodedGrids
) -> None:
    shape, board_kind, is_relative = parameters
    pass_action, pass_plane = shape.actions - SPECIAL_ACTIONS, shape.action_planes - SPECIAL_ACTIONS
    centre = shape.height // 2 * shape.width + shape.width // 2
    for row in range(len(positions.states)):
        state = positions.states[row]
        window = _centred_window(state, shape.width)
        _draw_pieces(state, window, board_kind, encoded.planes[row])
        board = Board(scratch(CELLS, np.uint8), scratch(CELLS, np.uint8), scratch(CELLS, np.uint8))
        fill_board(state, board)
        for index in range(positions.offsets[row], positions.offsets[row + 1]):
            move = positions.moves[index]
            action, cell, plane = pass_action, centre, pass_plane
            if move != PASS:
                plane = piece_of(move) - queen_of(mover(state))
                anchor = cell = _locate(window, cell_of(move))
                if is_relative:
                    anchor, anchor_cell, relative_position = _reference(state, board, move)
                    plane = plane * RELATIVE_POSITIONS + relative_position
                    if _locate(window, anchor_cell) != OUTSIDE:
                        cell = _locate(window, anchor_cell)
                action = anchor * pass_plane + plane if anchor != OUTSIDE else pass_action + 1
                if cell == OUTSIDE:
                    cell, plane = centre, pass_plane + 1
            encoded.rows[index] = row
            encoded.actions[index] = action
            encoded.cells[index] = cell
            encoded.action_planes[index] = plane


@helper
def _reference(state: State, board: Board, move: int) -> tuple[int, int, int]:
    """Returns the rank and cell of a move's reference piece, and where the move lands from there.

    A climb refers to the piece that it covers. Any other move refers to the neighbour of lowest
    rank. Ranks do not depend on directions, so every symmetry picks the same piece.
    """
    piece, target = piece_of(move), cell_of(move)
    if board.height[target]:
        return _rank(state, board.top[target]), target, ON_TOP
    best = PIECES, ORIGIN, ON_TOP
    for direction in range(DIRECTIONS):
        if not board.neighbour_mask[target] >> direction & 1:
            continue
        cell = step(target, direction)
        neighbour: int = board.top[cell] + 0
        if neighbour == piece:  # it is leaving, and may uncover another
            height = board.height[cell]
            neighbour = piece_at(state, cell, height - 2) if height > 1 else NO_PIECE
        if neighbour != NO_PIECE and _rank(state, neighbour) < best[0]:
            best = _rank(state, neighbour), cell, opposite(direction)
    if best[0] == PIECES:  # the first piece of the game refers to itself
        return _rank(state, piece), ORIGIN, ON_TOP
    return best


@helper
def _rank(state: State, piece: int) -> int:
    """Returns a piece's rank: the opponent's pieces, queen first, and then the mover's."""
    return (piece + PIECES_PER_SIDE * (1 - mover(state))) % PIECES


class _Window(NamedTuple):
    """The square of cells that a network sees: its side, and the q and r of its first cell."""

    size: int
    left: int
    top: int


@helper
def _centred_window(state: State, size: int) -> _Window:
    columns = rows = 0
    for piece in range(PIECES):
        if state[piece] != IN_HAND:
            q, r = coordinates(cell_of(state[piece]))
            columns |= 1 << q
            rows |= 1 << r
    if columns == 0:
        columns = rows = 1  # the origin, where the first piece goes
    return _Window(size, _first_line(columns, size), _first_line(rows, size))


@helper
def _first_line(occupied: int, size: int) -> int:
    """Returns the first row or column of a window that centres `occupied`.

    `occupied` is a run of bits that may wrap round the torus.
    """
    follows_another = occupied << 1 | occupied >> WRAP
    return lowest_bit(occupied & ~follows_another) - (size - count_bits(occupied)) // 2


@helper
def _locate(window: _Window, cell: int) -> int:
    """Returns a cell's index y * size + x in the window, or OUTSIDE."""
    q, r = coordinates(cell)
    x, y = (q - window.left) & WRAP, (r - window.top) & WRAP
    return y * window.size + x if x < window.size and y < window.size else OUTSIDE


@helper
def _draw_pieces(state: State, window: _Window, board: int, planes: Floats) -> None:
    """Fills `planes` [size, size, planes] from the ground up, so that upper pieces come last."""
    clear(planes)
    level = highest = 0
    while level <= highest:
        for piece in range(PIECES):
            if state[piece] == IN_HAND:
                continue
            highest = max(highest, level_of(state[piece]))
            index = _locate(window, cell_of(state[piece]))
            if level_of(state[piece]) == level and index != OUTSIDE:
                features = planes[index // window.size, index % window.size]
                _draw_piece(board, KIND[piece], owner(piece) ^ mover(state), features)
        level += 1


@helper
def _draw_piece(board: int, kind: int, is_enemy: int, features: Floats) -> None:
    number, sign = kind + 1, 1 - 2 * is_enemy
    if board == ORIGINAL:
        features[0] = _join_digits(11 - number if is_enemy else number, features[0])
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
def _join_digits(upper: int, lower: float) -> float:
    """Writes one number's digits before another's: a beetle (3) on a spider (4) is 34."""
    shift = 1
    while shift <= lower:
        shift *= 10
    return upper * shift + lower
