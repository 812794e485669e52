"""Hive's move generator. Each `_add_*` function appends to `moves` and returns the new count."""

import numpy as np

from engines.arrays import Array, Moves, Rules, State
from engines.compiled import helper, kernel, lowest_bit, scratch
from engines.games.hive.grid import ALL_DIRECTIONS, CELLS, DIRECTIONS, ORIGIN, SLIDES, step
from engines.games.hive.pins import free_pieces
from engines.games.hive.settings import PIECES, PIECES_PER_SIDE
from engines.games.hive.state import (
    ANT,
    BEETLE,
    GRASSHOPPER,
    IN_HAND,
    KIND,
    MAX_BORDER,
    PASS,
    PLY,
    QUEEN,
    Board,
    cell_of,
    is_on_top,
    lay_out,
    mover,
    owner,
    pack,
    queen_of,
    toggle_rings,
)

# Three ants may reach all the cells that border a hive, three more kinds may be placed on them
# all, and the other pieces have fewer than 50 moves between them.
MAX_MOVES = 384
_ONE_SIDE = (1 << PIECES_PER_SIDE) - 1  # White's pieces, as bits
_QUEEN_DUE_TURN = 3  # counted from 0

# `marks` says who last dealt with a cell, so it never needs clearing: piece + 1, or this.
_PLACEMENT_MARK = PIECES + 1


@kernel
def legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    board = Board(scratch(CELLS, np.uint8), scratch(CELLS, np.uint8), scratch(CELLS, np.uint8))
    marks = scratch(CELLS, np.uint8)
    lay_out(state, board)
    count = _add_placements(state, board, marks, moves)
    if state[queen_of(mover(state))] != IN_HAND:
        count = _add_movements(state, board, marks, moves, count)
    if count == 0:
        moves[0] = PASS
        return 1
    return count


@helper
def _add_placements(state: State, board: Board, marks: Array, moves: Moves) -> int:
    queen, turn = queen_of(mover(state)), state[PLY] // 2
    first = queen + 1 if turn == 0 else queen
    queen_is_due = turn >= _QUEEN_DUE_TURN and state[queen] == IN_HAND
    end = queen + 1 if queen_is_due else queen + PIECES_PER_SIDE
    cells = scratch(MAX_BORDER, np.int16)
    cell_count = -1  # found when the first piece needs it
    count = 0
    for piece in range(first, end):
        waits_for_twin = KIND[piece] == KIND[piece - 1] and state[piece - 1] == IN_HAND
        if state[piece] != IN_HAND or waits_for_twin:
            continue
        if cell_count < 0:
            cell_count = _find_placement_cells(state, board, marks, cells)
        for index in range(cell_count):
            moves[count + index] = pack(piece, cells[index])
        count += cell_count
    return count


@helper
def _find_placement_cells(state: State, board: Board, marks: Array, cells: Array) -> int:
    """The empty cells that touch a friend and no enemy. A stack has the colour of its top."""
    if state[PLY] == 0:
        cells[0] = ORIGIN
        return 1
    if state[PLY] == 1:
        for direction in range(DIRECTIONS):
            cells[direction] = step(ORIGIN, direction)
        return DIRECTIONS
    side = mover(state)
    for piece in range(PIECES):
        if owner(piece) != side and is_on_top(state, board, piece):
            for direction in range(DIRECTIONS):
                marks[step(cell_of(state[piece]), direction)] = _PLACEMENT_MARK
    count = 0
    for piece in range(queen_of(side), queen_of(side) + PIECES_PER_SIDE):
        if not is_on_top(state, board, piece):
            continue
        cell = cell_of(state[piece])
        empty = ~board.ring[cell] & ALL_DIRECTIONS
        while empty:
            beside = step(cell, lowest_bit(empty))
            empty &= empty - 1
            if marks[beside] != _PLACEMENT_MARK:
                marks[beside] = _PLACEMENT_MARK
                cells[count] = beside
                count += 1
    return count


@helper
def _add_movements(state: State, board: Board, marks: Array, moves: Moves, count: int) -> int:
    free = free_pieces(state, board, _ONE_SIDE << queen_of(mover(state)))
    while free:
        piece = lowest_bit(free)
        free &= free - 1
        cell = cell_of(state[piece])
        if KIND[piece] == QUEEN:
            count = _add_steps(piece, cell, SLIDES[board.ring[cell]], moves, count)
        elif KIND[piece] == BEETLE:
            count = _add_steps(piece, cell, _beetle_directions(board, cell), moves, count)
        elif KIND[piece] == GRASSHOPPER:
            count = _add_jumps(board, piece, cell, moves, count)
        else:
            toggle_rings(board, cell)  # a walker cannot lean on itself
            if KIND[piece] == ANT:
                count = _add_ant_walks(board, marks, piece, cell, moves, count)
            else:
                count = _add_spider_walks(board, marks, piece, cell, moves, count)
            toggle_rings(board, cell)
    return count


@helper
def _add_steps(piece: int, cell: int, directions: int, moves: Moves, count: int) -> int:
    while directions:
        moves[count] = pack(piece, step(cell, lowest_bit(directions)))
        count += 1
        directions &= directions - 1
    return count


@helper
def _beetle_directions(board: Board, cell: int) -> int:
    """A beetle crosses at the higher of its two levels. Two stacks above that make a gate."""
    directions = 0
    for direction in range(DIRECTIONS):
        left = board.height[step(cell, (direction + 5) % DIRECTIONS)]
        right = board.height[step(cell, (direction + 1) % DIRECTIONS)]
        level = max(board.height[cell] - 1, np.int64(board.height[step(cell, direction)]))
        keeps_contact = level > 0 or left > 0 or right > 0
        if keeps_contact and min(left, right) <= level:
            directions |= 1 << direction
    return directions


@helper
def _add_jumps(board: Board, piece: int, cell: int, moves: Moves, count: int) -> int:
    for direction in range(DIRECTIONS):
        if board.ring[cell] >> direction & 1:
            landing = step(cell, direction)
            while board.height[landing]:
                landing = step(landing, direction)
            moves[count] = pack(piece, landing)
            count += 1
    return count


@helper
def _add_ant_walks(
    board: Board, marks: Array, piece: int, cell: int, moves: Moves, count: int
) -> int:
    """A breadth-first search whose queue is the list of moves found."""
    marks[cell] = piece + 1
    expanded = count
    while True:
        slides = SLIDES[board.ring[cell]]
        while slides:
            reached = step(cell, lowest_bit(slides))
            slides &= slides - 1
            moves[count] = pack(piece, reached)  # kept only if new: cheaper than a branch
            count += marks[reached] != piece + 1
            marks[reached] = piece + 1
        if expanded == count:
            return count
        cell = cell_of(moves[expanded])
        expanded += 1


@helper
def _add_spider_walks(
    board: Board, marks: Array, piece: int, cell: int, moves: Moves, count: int
) -> int:
    """Exactly three slides, never to a cell of the same walk."""
    firsts = SLIDES[board.ring[cell]]
    while firsts:
        first = step(cell, lowest_bit(firsts))
        firsts &= firsts - 1
        seconds = SLIDES[board.ring[first]]
        while seconds:
            second = step(first, lowest_bit(seconds))
            seconds &= seconds - 1
            thirds = SLIDES[board.ring[second]] if second != cell else 0
            while thirds:
                third = step(second, lowest_bit(thirds))
                thirds &= thirds - 1
                if third != cell and third != first and marks[third] != piece + 1:
                    marks[third] = piece + 1
                    moves[count] = pack(piece, third)
                    count += 1
    return count
