"""Compiles a game's own Numba functions into search. Its states lie inside ours."""

from typing import Any

import numba
import numpy as np

from engines.arrays import Floats, Rules, State, States
from engines.games.foreign.faults import BrokenRule
from engines.games.foreign.functions import Functions
from engines.games.foreign.state import (
    BAD_MOVES,
    GUESS,
    LEGAL,
    OUTCOME,
    PLY,
    SIDE,
    WORD_BITS,
    WORDS,
    Bridge,
    words_for,
)


def bridge(game: Functions) -> Bridge:
    # Numba takes these as constants, which it would not do with attributes.
    actions, own_part = game.ACTIONS, LEGAL + words_for(game.ACTIONS)
    moves_of, after, side_of = game.legal_moves, game.play, game.side_to_move
    outcome_of, seen_in, guess_at = game.outcome, game.observe, game.heuristic or _no_guess

    def describe(own: State, state: State) -> None:
        if len(own) != len(state) - own_part:
            raise BrokenRule("a compiled game's states must all have one length")
        for slot in range(len(own)):
            state[own_part + slot] = own[slot]
        figures, outcome = state.view(np.float32), outcome_of(own)
        if outcome is not None:
            figures[OUTCOME], state[SIDE] = outcome + 0.0, 1 - state[SIDE]
            return
        figures[OUTCOME], figures[GUESS], state[SIDE] = np.nan, guess_at(own), side_of(own) == 1
        state[LEGAL:own_part], moves = 0, moves_of(own)
        for move in moves:
            if not 0 <= move < actions:
                raise BrokenRule(BAD_MOVES)
            state[LEGAL + move // WORD_BITS] |= 1 << move % WORD_BITS
        if not len(moves):
            raise BrokenRule(BAD_MOVES)

    def play(rules: Rules, state: State, move: int) -> None:
        state[PLY] += 1
        described(after(state[own_part:], move), state)

    def observe(states: States, planes: Floats) -> None:
        flat = planes.reshape(len(planes), -1)
        for row in range(len(states)):
            seen = seen_in(states[row, own_part:])
            if seen.size != flat.shape[1]:
                raise BrokenRule("observe must keep its shape")
            for slot, value in enumerate(seen.flat):
                flat[row, slot] = value

    described, root = numba.njit(describe), game.start()
    start = np.zeros(own_part + len(root), np.int32)
    start[WORDS] = words_for(actions)
    described(root, start)
    return Bridge(start, 0, numba.njit(play), lambda state: state[own_part:], numba.njit(observe))


@numba.njit  # type: ignore[untyped-decorator]
def _no_guess(state: Any) -> float:
    return 0.0
