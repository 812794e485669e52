"""The rules of checkers: the layout of a position and a hop, and the kernels.

A bitboard is a set of dark squares, numbered as in PDN less one. Black starts at the top.

    .  0  .  1  .  2  .  3      A step down and left adds 4 in an even row, and 3 in an odd one.
    4  .  5  .  6  .  7  .      A step down and right adds 5, or 4.
    .  8  .  9  . 10  . 11      Two steps always add 7 or 9.
    ...
   28  . 29  . 30  . 31  .

The engine's move is one hop: a step, or a jump over one piece. A multi-jump is several hops with
the same side to move. A state stores its legal hops in MOVERS: for each direction, the bitboard of
the pieces that can go that way. So they are found once, though both the outcome and the move list
need them.
"""

import numpy as np

from engines.arrays import Moves, Rules, State
from engines.games.checkers import COLUMNS, PIECES_PER_SIDE, SQUARES, CheckersRules
from engines.games.display import Notation
from engines.games.game import Game
from engines.games.kernels import UNFINISHED, link, no_symmetry
from engines.jit import count_bits, helper, kernel, lowest_bit
from engines.settings import Values, settings_from

# The slots of a state. The first three are bitboards, and MOVERS starts four more.
BLACK, WHITE, KINGS, SIDE, PLY, QUIET_PLIES, MUST_JUMP, MOVERS = range(8)
DOWN_LEFT, DOWN_RIGHT, UP_LEFT, UP_RIGHT = range(DIRECTIONS := 4)
PIECE_NUMBERS = MOVERS + DIRECTIONS  # for each square, which of its side's pieces is there
STATE_SIZE = PIECE_NUMBERS + SQUARES
MAX_PLIES, MAX_QUIET_PLIES = range(2)  # the slots of `rules`

JUMP = DIRECTIONS * SQUARES  # a hop is source + SQUARES × direction, and this if it jumps
ALL = (1 << SQUARES) - 1
CROWNING_ROWS = (0xF0000000, 0x0000000F)  # by side
_EVEN_ROWS, _ODD_ROWS = 0x0F0F0F0F, 0xF0F0F0F0
_EVEN_INSIDE, _ODD_INSIDE = 0x07070707, 0xE0E0E0E0  # without the right edge; without the left
_STEPS = np.array([[4, 3], [5, 4], [-4, -5], [-3, -4]])  # by direction, and the row's parity

_BLACK_START, _WHITE_START = 0x00000FFF, 0xFFF00000
_KING_BONUS = 0.5  # in men
_HEURISTIC_SCALE = 20  # more than any lead


def build_game(values: Values, notation: Notation) -> Game:
    """Compiles checkers under the rule settings in `values`."""
    settings = settings_from(CheckersRules, values)
    rules = np.array([settings.max_plies, settings.quiet_plies], float)
    return Game(
        link(rules, reset, legal_moves, play, side_to_move, outcome, heuristic, no_symmetry),
        endless_rules=np.full(2, np.inf),
        notation=notation,
        state_size=STATE_SIZE,
        max_moves=DIRECTIONS * PIECES_PER_SIDE,
        symmetries=1,  # a mirror would put the pieces on light squares
        longest_turn=PIECES_PER_SIDE,
    )


@kernel
def reset(rules: Rules, state: State, seed: int) -> None:
    set_up(state, _BLACK_START, _WHITE_START, 0, BLACK)


@kernel
def legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    """Lists the stored hops. Two directions make a word, where bit i is the hop `first + i`."""
    count = 0
    for direction in range(0, DIRECTIONS, 2):
        first = direction * SQUARES + JUMP * state[MUST_JUMP]
        slot = MOVERS + direction
        hops = bitboard(state, slot) | bitboard(state, slot + 1) << SQUARES
        while hops:
            bit = lowest_bit(hops)
            hops ^= 1 << bit  # the word may be negative, so subtracting 1 could overflow
            moves[count] = first + bit
            count += 1
    return count


@kernel
def play(rules: Rules, state: State, move: int) -> None:
    """Makes a hop. A captured piece goes at once, since the jumper could never land there."""
    side, source, target = state[SIDE] & 1, source_of(move), target_of(move)
    is_king = state[KINGS] >> source & 1
    state[side] ^= 1 << source | 1 << target
    is_crowned = CROWNING_ROWS[side] >> target & ~is_king & 1
    state[KINGS] ^= is_king << source | (is_king | is_crowned) << target
    state[PIECE_NUMBERS + source], state[PIECE_NUMBERS + target] = 0, state[PIECE_NUMBERS + source]
    state[QUIET_PLIES] = (state[QUIET_PLIES] + 1) * is_king
    if move & JUMP:
        captured = neighbour(source, direction_of(move))
        state[1 - side] ^= 1 << captured
        state[KINGS] &= ~(1 << captured)
        state[PIECE_NUMBERS + captured] = state[QUIET_PLIES] = 0
        if not is_crowned and find_hops(state, 1 << target, False):
            return
    state[SIDE] = 1 - side
    state[PLY] += 1
    find_hops(state, bitboard(state, 1 - side), True)


@kernel
def side_to_move(state: State) -> int:
    return int(state[SIDE] & 1)


@kernel
def outcome(rules: Rules, state: State) -> float:
    """Returns the result. A side that cannot move has lost, even if a draw rule is met too."""
    movers = 0
    for direction in range(DIRECTIONS):
        movers |= state[MOVERS + direction]
    if not movers:
        return -1.0 if state[SIDE] == BLACK else 1.0
    is_drawn = state[PLY] >= rules[MAX_PLIES] or state[QUIET_PLIES] >= rules[MAX_QUIET_PLIES]
    return 0.0 if is_drawn else UNFINISHED


@kernel
def heuristic(rules: Rules, state: State) -> float:
    """Returns Black's lead in material."""
    black, white, kings = bitboard(state, BLACK), bitboard(state, WHITE), bitboard(state, KINGS)
    crowns = count_bits(black & kings) - count_bits(white & kings)
    return (count_bits(black) - count_bits(white) + _KING_BONUS * crowns) / _HEURISTIC_SCALE


@helper
def bitboard(state: State, slot: int) -> int:
    """Returns the bitboard in a slot, unsigned: an int32 keeps the last square in its sign bit."""
    squares: int = state[slot] & ALL
    return squares


@helper
def source_of(hop: int) -> int:
    """Returns the square that a hop starts from."""
    return hop & SQUARES - 1


@helper
def direction_of(hop: int) -> int:
    """Returns a hop's direction."""
    return hop // SQUARES & DIRECTIONS - 1


@helper
def neighbour(square: int, direction: int) -> int:
    """Returns the square one step from `square`, which must be on the board."""
    adjacent: int = square + _STEPS[direction, square // COLUMNS & 1]
    return adjacent


@helper
def target_of(hop: int) -> int:
    """Returns the square that a hop lands on."""
    adjacent = neighbour(source_of(hop), direction_of(hop))
    return neighbour(adjacent, direction_of(hop)) if hop & JUMP else adjacent


@helper
def find_hops(state: State, pieces: int, may_step: bool) -> bool:
    """Stores the jumps of `pieces`, or else their steps, and returns whether they have a jump."""
    side, kings = state[SIDE], bitboard(state, KINGS)
    enemies, empty = bitboard(state, 1 - side), ALL & ~(state[BLACK] | state[WHITE])
    down, up = (pieces, pieces & kings) if side == BLACK else (pieces & kings, pieces)
    jumpers = 0
    for direction in range(DIRECTIONS):
        allowed = down if direction < UP_LEFT else up
        victims = enemies & _sources_of(empty, direction)
        state[MOVERS + direction] = allowed & _sources_of(victims, direction)
        jumpers |= state[MOVERS + direction]
    state[MUST_JUMP] = jumpers != 0
    if may_step and not jumpers:
        for direction in range(DIRECTIONS):
            allowed = down if direction < UP_LEFT else up
            state[MOVERS + direction] = allowed & _sources_of(empty, direction)
    return jumpers != 0


@helper
def _sources_of(squares: int, direction: int) -> int:
    """Returns the squares from which a step in this direction leads to one of `squares`."""
    if direction == DOWN_LEFT:
        return squares >> 4 & _EVEN_ROWS | squares >> 3 & _ODD_INSIDE
    if direction == DOWN_RIGHT:
        return squares >> 5 & _EVEN_INSIDE | squares >> 4 & _ODD_ROWS
    if direction == UP_LEFT:
        return squares << 4 & _EVEN_ROWS | squares << 5 & _ODD_INSIDE
    return squares << 3 & _EVEN_INSIDE | squares << 4 & _ODD_ROWS


@helper
def oriented(side: int, square: int) -> int:
    """Returns a square's number as `side` sees it: White turns the board round."""
    return SQUARES - 1 - square if side else square


@helper
def set_up(state: State, black: int, white: int, kings: int, side: int) -> None:
    """Writes a position with these bitboards.

    Each side's pieces are numbered from 0, in the order in which it sees their squares.
    """
    for slot in range(STATE_SIZE):
        state[slot] = 0
    state[BLACK], state[WHITE], state[KINGS], state[SIDE] = black, white, kings, side
    for owner in (BLACK, WHITE):
        number = 0
        for square in range(SQUARES):
            if state[owner] >> oriented(owner, square) & 1:
                state[PIECE_NUMBERS + oriented(owner, square)] = number
                number += 1
    find_hops(state, bitboard(state, side), True)


@kernel
def write_position(state: State, black: int, white: int, kings: int, side: int) -> None:
    """Runs `set_up` for a caller in Python."""
    set_up(state, black, white, kings, side)
