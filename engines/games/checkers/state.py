"""What a checkers state and hop hold, and which hops a position has.

A board is a set of dark squares, a bit each, numbered as in PDN less one. Black starts at the top.

    .  0  .  1  .  2  .  3      A step down and left adds 4 in an even row, and 3 in an odd one.
    4  .  5  .  6  .  7  .      A step down and right adds 5, or 4.
    .  8  .  9  . 10  . 11      Two steps always add 7 or 9.
    ...
   28  . 29  . 30  . 31  .

The engine's move is one hop: a step, or a jump over one piece. A multi-jump is several, with the
same side to move. A state carries its own hops, as for each direction the board of the pieces that
can go that way. So they are found once, though both the outcome and the move list need them.
"""

import numpy as np

from engines.arrays import State
from engines.games.checkers import COLUMNS, SQUARES
from engines.jit import helper

BLACK, WHITE, KINGS, SIDE, PLY, QUIET_PLIES, MUST_JUMP, MOVERS = range(8)
DOWN_LEFT, DOWN_RIGHT, UP_LEFT, UP_RIGHT = range(DIRECTIONS := 4)
NUMBERS = MOVERS + DIRECTIONS  # for each square, which of its side's pieces is there
STATE_SIZE = NUMBERS + SQUARES
MAX_PLIES, MAX_QUIET_PLIES = range(2)  # the slots of `rules`

JUMP = DIRECTIONS * SQUARES  # a hop is source + SQUARES × direction, and this if it jumps
ALL = (1 << SQUARES) - 1
CROWNING_ROWS = (0xF0000000, 0x0000000F)  # by side
_EVEN_ROWS, _ODD_ROWS = 0x0F0F0F0F, 0xF0F0F0F0
_EVEN_INSIDE, _ODD_INSIDE = 0x07070707, 0xE0E0E0E0  # without the right edge; without the left
_STEPS = np.array([[4, 3], [5, 4], [-4, -5], [-3, -4]])  # by direction, and the row's parity


@helper
def board(state: State, slot: int) -> int:
    """An int32 has its last square in its sign."""
    squares: int = state[slot] & ALL
    return squares


@helper
def source_of(hop: int) -> int:
    return hop & SQUARES - 1


@helper
def direction_of(hop: int) -> int:
    return hop // SQUARES & DIRECTIONS - 1


@helper
def neighbour(square: int, direction: int) -> int:
    beside: int = square + _STEPS[direction, square // COLUMNS & 1]
    return beside


@helper
def target_of(hop: int) -> int:
    beside = neighbour(source_of(hop), direction_of(hop))
    return neighbour(beside, direction_of(hop)) if hop & JUMP else beside


@helper
def find_hops(state: State, pieces: int, may_step: bool) -> bool:
    """Writes down these pieces' jumps, or else their steps. Returns whether they have a jump."""
    side, kings = state[SIDE], board(state, KINGS)
    enemies, empty = board(state, 1 - side), ALL & ~(state[BLACK] | state[WHITE])
    down, up = (pieces, pieces & kings) if side == BLACK else (pieces & kings, pieces)
    jumpers = 0
    for direction in range(DIRECTIONS):
        able = down if direction < UP_LEFT else up
        state[MOVERS + direction] = able & _before(enemies & _before(empty, direction), direction)
        jumpers |= state[MOVERS + direction]
    state[MUST_JUMP] = jumpers != 0
    if may_step and not jumpers:
        for direction in range(DIRECTIONS):
            able = down if direction < UP_LEFT else up
            state[MOVERS + direction] = able & _before(empty, direction)
    return jumpers != 0


@helper
def _before(squares: int, direction: int) -> int:
    """The squares from which a step in this direction leads to one of those."""
    if direction == DOWN_LEFT:
        return squares >> 4 & _EVEN_ROWS | squares >> 3 & _ODD_INSIDE
    if direction == DOWN_RIGHT:
        return squares >> 5 & _EVEN_INSIDE | squares >> 4 & _ODD_ROWS
    if direction == UP_LEFT:
        return squares << 4 & _EVEN_ROWS | squares << 5 & _ODD_INSIDE
    return squares << 3 & _EVEN_INSIDE | squares << 4 & _ODD_ROWS


@helper
def seen_by(side: int, square: int) -> int:
    """With that side's first row at the top: White turns the board round."""
    return SQUARES - 1 - square if side else square


@helper
def set_up(state: State, black: int, white: int, kings: int, side: int) -> None:
    """Each side's pieces are numbered from 0, in the order in which it sees their squares."""
    for slot in range(STATE_SIZE):
        state[slot] = 0
    state[BLACK], state[WHITE], state[KINGS], state[SIDE] = black, white, kings, side
    for owner in (BLACK, WHITE):
        number = 0
        for place in range(SQUARES):
            if state[owner] >> seen_by(owner, place) & 1:
                state[NUMBERS + seen_by(owner, place)] = number
                number += 1
    find_hops(state, board(state, side), True)
