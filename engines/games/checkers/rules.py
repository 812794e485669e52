"""The kernels of checkers."""

import numpy as np

from engines.arrays import Moves, Rules, State
from engines.games.checkers import PIECES_PER_SIDE, SQUARES, CheckersRules
from engines.games.checkers.notation import PdnNotation
from engines.games.checkers.state import (
    BLACK,
    CROWNING_ROWS,
    DIRECTIONS,
    JUMP,
    KINGS,
    MAX_PLIES,
    MAX_QUIET_PLIES,
    MOVERS,
    MUST_JUMP,
    PIECE_NUMBERS,
    PLY,
    QUIET_PLIES,
    SIDE,
    STATE_SIZE,
    WHITE,
    bitboard,
    direction_of,
    find_hops,
    neighbour,
    set_up,
    source_of,
    target_of,
)
from engines.games.game import Game
from engines.games.kernels import UNFINISHED, link, no_symmetry
from engines.jit import count_bits, kernel, lowest_bit
from engines.settings import Values, settings_from

_BLACK_START, _WHITE_START = 0x00000FFF, 0xFFF00000
_KING_BONUS = 0.5  # in men
_HEURISTIC_SCALE = 20  # more than any lead


def build_game(values: Values) -> Game:
    """Compiles checkers under the rule settings in `values`."""
    settings = settings_from(CheckersRules, values)
    return Game(
        kernels=link(
            np.array([settings.max_plies, settings.quiet_plies], float),
            reset=reset,
            legal_moves=legal_moves,
            play=play,
            side_to_move=side_to_move,
            outcome=outcome,
            heuristic=heuristic,
            transform=no_symmetry,
        ),
        endless_rules=np.full(2, np.inf),
        notation=PdnNotation(),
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
    """Lists the stored hops.

    Two directions' bitboards make one word, in which a bit's index is the hop less a constant.
    """
    count = 0
    for direction in range(0, DIRECTIONS, 2):
        first = direction * SQUARES + JUMP * state[MUST_JUMP]
        hops = (
            bitboard(state, MOVERS + direction) | bitboard(state, MOVERS + direction + 1) << SQUARES
        )
        while hops:
            bit = lowest_bit(hops)
            hops ^= 1 << bit  # the word may be negative, so subtracting 1 could overflow
            moves[count] = first + bit
            count += 1
    return count


@kernel
def play(rules: Rules, state: State, move: int) -> None:
    """Makes a hop.

    A captured piece is removed at once, which is safe because the jumper could never land on its
    square.
    """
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
