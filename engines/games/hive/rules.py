"""Hive's kernels, other than the move generator, and the Game made of them."""

import numpy as np

from engines.arrays import Moves, Rules, State
from engines.compiled import helper, kernel
from engines.games.game import Game
from engines.games.hive.grid import SYMMETRIES, are_adjacent, mapped
from engines.games.hive.moves import MAX_MOVES, legal_moves
from engines.games.hive.notation import UniversalHiveNotation
from engines.games.hive.settings import PIECES, HiveRules
from engines.games.hive.state import (
    IN_HAND,
    PASS,
    PLY,
    STATE_SIZE,
    cell_of,
    level_of,
    mover,
    pack,
    piece_of,
    queen_of,
)
from engines.games.kernels import UNFINISHED, link
from engines.settings import Values, pick

MAX_PLIES, NEIGHBOUR_VALUE, SURROUND = range(3)  # the slots of `rules`


def build_game(values: Values) -> Game:
    chosen = pick(HiveRules, values)
    neighbour_value = {"draw": 0, "queen_pressure": 1, "graded": chosen.grade}[chosen.at_limit]
    rules = np.array([chosen.max_plies, neighbour_value, chosen.surround], float)
    endless_rules = rules.copy()
    endless_rules[MAX_PLIES] = np.inf
    return Game(
        kernels=link(
            rules,
            reset=reset,
            legal_moves=legal_moves,
            play=play,
            side_to_move=side_to_move,
            outcome=outcome,
            heuristic=heuristic,
            transform=transform,
        ),
        endless_rules=endless_rules,
        notation=UniversalHiveNotation(),
        state_size=STATE_SIZE,
        max_moves=MAX_MOVES,
        symmetries=SYMMETRIES,
    )


@kernel
def reset(rules: Rules, state: State, seed: int) -> None:
    for piece in range(PIECES):
        state[piece] = IN_HAND
    state[PLY] = 0


@kernel
def play(rules: Rules, state: State, move: int) -> None:
    if move != PASS:
        cell = cell_of(move)
        height = 0
        for piece in range(PIECES):
            height += state[piece] != IN_HAND and cell_of(state[piece]) == cell
        state[piece_of(move)] = pack(height, cell)
    state[PLY] += 1


@kernel
def side_to_move(state: State) -> int:
    return mover(state)


@kernel
def outcome(rules: Rules, state: State) -> float:
    white, black = _queen_neighbours(state, 0), _queen_neighbours(state, 1)
    white_lost, black_lost = white >= rules[SURROUND], black >= rules[SURROUND]
    if white_lost or black_lost:
        return 0.0 if white_lost == black_lost else 1.0 if black_lost else -1.0
    if state[PLY] < rules[MAX_PLIES]:
        return UNFINISHED
    value: float = rules[NEIGHBOUR_VALUE] * (black - white)
    return max(-1.0, min(value, 1.0)) if value else 0.0


@kernel
def heuristic(rules: Rules, state: State) -> float:
    """How much nearer Black's queen is to being surrounded than White's."""
    value: float = (_queen_neighbours(state, 1) - _queen_neighbours(state, 0)) / rules[SURROUND]
    return value


@helper
def _queen_neighbours(state: State, side: int) -> int:
    queen = state[queen_of(side)]
    if queen == IN_HAND:
        return 0
    count = 0
    for piece in range(PIECES):
        is_on_ground = level_of(state[piece]) == 0  # IN_HAND's level is -1
        count += is_on_ground & are_adjacent(cell_of(queen), cell_of(state[piece]))
    return count


@kernel
def transform(state: State, moves: Moves, symmetry: int) -> None:
    for piece in range(PIECES):
        if state[piece] != IN_HAND:
            state[piece] = pack(level_of(state[piece]), mapped(cell_of(state[piece]), symmetry))
    for index in range(len(moves)):
        if moves[index] != PASS:
            moves[index] = pack(piece_of(moves[index]), mapped(cell_of(moves[index]), symmetry))
