"""Turns Hive positions into planes, and their moves into actions.

Both action encodings name a move by an anchor and a plane:

                    anchor                  plane
    absolute        the destination cell    the piece
    tile_relative   a reference piece       the piece × where it lands (six sides, or on top)

A dense head has an output for each pair. A convolutional head reads the plane at the anchor's cell.
If a reference piece is outside the window, it reads the destination, which is empty and so anchors
no other move.
"""

from dataclasses import dataclass

import numpy as np

from engines.arrays import State
from engines.buffers import Buffers
from engines.compiled import helper, kernel, scratch
from engines.games.encoding import EncodedGrids, Encoding, blank_grids
from engines.games.game import Positions
from engines.games.hive.cells import CellEncoding
from engines.games.hive.grid import CELLS, DIRECTIONS, ORIGIN, opposite, step
from engines.games.hive.planes import BOARDS, draw_pieces
from engines.games.hive.settings import (
    PIECES,
    PIECES_PER_SIDE,
    PLACES_BY_A_PIECE,
    SPECIAL_ACTIONS,
    HiveEncodingSettings,
    grid_shape,
)
from engines.games.hive.state import (
    NOBODY,
    PASS,
    Board,
    cell_of,
    lay_out,
    mover,
    piece_at,
    piece_of,
    queen_of,
)
from engines.games.hive.window import OUTSIDE, centred_window, locate
from engines.games.shape import GridShape
from engines.settings import Values, pick

ON_TOP = DIRECTIONS


@dataclass(frozen=True)
class GridEncoding:
    shape: GridShape
    board: int
    is_relative: bool

    def encode(self, positions: Positions, buffers: Buffers) -> EncodedGrids:
        encoded = blank_grids(self.shape, positions, buffers)
        _encode(positions, self.shape, self.board, self.is_relative, encoded)
        return encoded


def build_encoding(values: Values) -> Encoding:
    chosen = pick(HiveEncodingSettings, values)
    if chosen.board == "cells":
        return CellEncoding()
    is_relative = chosen.action_encoding == "tile_relative"
    return GridEncoding(grid_shape(chosen), BOARDS.index(chosen.board), is_relative)


@kernel
def _encode(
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
