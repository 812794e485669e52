"""The kernels of checkers, and the Game made of them."""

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
    NUMBERS,
    PLY,
    QUIET_PLIES,
    SIDE,
    STATE_SIZE,
    WHITE,
    board,
    direction_of,
    find_hops,
    neighbour,
    set_up,
    source_of,
    target_of,
)
from engines.games.game import Game
from engines.games.kernels import UNFINISHED, link
from engines.jit import count_bits, kernel, lowest_bit
from engines.settings import Values, settings_from

_BLACK_START, _WHITE_START = 0x00000FFF, 0xFFF00000
_CROWN_WORTH = 0.5  # in men
_MORE_THAN_ANY_LEAD = 20


def build_game(values: Values) -> Game:
    chosen = settings_from(CheckersRules, values)
    return Game(
        kernels=link(
            np.array([chosen.max_plies, chosen.quiet_plies], float),
            reset=reset,
            legal_moves=legal_moves,
            play=play,
            side_to_move=side_to_move,
            outcome=outcome,
            heuristic=heuristic,
            transform=transform,
        ),
        endless_rules=np.full(2, np.inf),
        notation=PdnNotation(),
        state_size=STATE_SIZE,
        max_moves=DIRECTIONS * PIECES_PER_SIDE,
        symmetries=1,
        longest_turn=PIECES_PER_SIDE,
    )


@kernel
def reset(rules: Rules, state: State, seed: int) -> None:
    set_up(state, _BLACK_START, _WHITE_START, 0, BLACK)


@kernel
def legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    """Two directions' boards make one word, in which a bit's place is nearly its hop."""
    count = 0
    for direction in range(0, DIRECTIONS, 2):
        first = direction * SQUARES + JUMP * state[MUST_JUMP]
        hops = board(state, MOVERS + direction) | board(state, MOVERS + direction + 1) << SQUARES
        while hops:
            bit = lowest_bit(hops)
            hops ^= 1 << bit  # the word may be negative, so subtracting 1 could overflow
            moves[count] = first + bit
            count += 1
    return count


@kernel
def play(rules: Rules, state: State, move: int) -> None:
    """A captured piece goes at once. The jumper could never land on its square, so that is safe."""
    side, source, target = state[SIDE] & 1, source_of(move), target_of(move)
    is_king = state[KINGS] >> source & 1
    state[side] ^= 1 << source | 1 << target
    is_crowned = CROWNING_ROWS[side] >> target & ~is_king & 1
    state[KINGS] ^= is_king << source | (is_king | is_crowned) << target
    state[NUMBERS + source], state[NUMBERS + target] = 0, state[NUMBERS + source]
    state[QUIET_PLIES] = (state[QUIET_PLIES] + 1) * is_king
    if move & JUMP:
        captured = neighbour(source, direction_of(move))
        state[1 - side] ^= 1 << captured
        state[KINGS] &= ~(1 << captured)
        state[NUMBERS + captured] = state[QUIET_PLIES] = 0
        if not is_crowned and find_hops(state, 1 << target, False):
            return
    state[SIDE] = 1 - side
    state[PLY] += 1
    find_hops(state, board(state, 1 - side), True)


@kernel
def side_to_move(state: State) -> int:
    return int(state[SIDE] & 1)


@kernel
def outcome(rules: Rules, state: State) -> float:
    """A side that cannot move has lost, even if a draw rule is met too."""
    movers = 0
    for direction in range(DIRECTIONS):
        movers |= state[MOVERS + direction]
    if not movers:
        return -1.0 if state[SIDE] == BLACK else 1.0
    is_drawn = state[PLY] >= rules[MAX_PLIES] or state[QUIET_PLIES] >= rules[MAX_QUIET_PLIES]
    return 0.0 if is_drawn else UNFINISHED


@kernel
def heuristic(rules: Rules, state: State) -> float:
    """Black's lead in material."""
    black, white, kings = board(state, BLACK), board(state, WHITE), board(state, KINGS)
    crowns = count_bits(black & kings) - count_bits(white & kings)
    return (count_bits(black) - count_bits(white) + _CROWN_WORTH * crowns) / _MORE_THAN_ANY_LEAD


@kernel
def transform(state: State, moves: Moves, symmetry: int) -> None:
    """There is only the identity: a mirror would put the pieces on light squares."""
