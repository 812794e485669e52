"""Lets compiled search play a game that is written in plain Python.

Such a game's states are any objects. So ours hold the moves that lead to them, and the objects that
were used last are kept at hand.
"""

from collections import OrderedDict
from typing import Any

import numba
import numpy as np

from engines.arrays import Floats, Rules, State, States
from engines.compiled import calling_kernel
from engines.games.foreign.faults import BrokenRule
from engines.games.foreign.functions import Functions
from engines.games.foreign.state import (
    BAD_MOVES,
    GUESS,
    HANDLE,
    LEGAL,
    OUTCOME,
    PLY,
    SIDE,
    WORDS,
    Bridge,
    words_for,
)
from engines.games.foreign.survey import planes_of

_MOST_KEPT = 20_000
_MOVE_BYTES = 4


class _Interpreter:
    def __init__(self, game: Functions) -> None:
        self._game, self._root = game, game.start()
        self._kept: OrderedDict[bytes, Any] = OrderedDict()  # by moves, the latest last
        self._words = words_for(game.ACTIONS)
        self._trail = LEGAL + self._words
        self.start = np.zeros(self._trail + game.MAX_PLIES, np.int32)
        self.start[WORDS] = self._words
        self._describe(self._root, self.start)

    def play(self, state: State, move: int) -> None:
        state[self._trail + state.item(PLY)] = move
        state[PLY] += 1
        self._describe(self.own_state(state), state)

    def own_state(self, state: State) -> Any:
        moves, kept = state[self._trail : self._trail + state.item(PLY)], self._kept
        key, known = moves.tobytes(), len(moves)
        while known and (nearest := key[: _MOVE_BYTES * known]) not in kept:
            known -= 1
        if known:
            kept.move_to_end(nearest)
        own = kept[nearest] if known else self._root
        for move in moves[known:].tolist():
            own = self._game.play(own, move)
        kept[key] = own
        if len(kept) > _MOST_KEPT:
            kept.popitem(last=False)
        return own

    def observe(self, states: States, planes: Floats) -> None:
        for row, state in enumerate(states):
            planes[row] = planes_of(self._game.observe(self.own_state(state)))

    def _describe(self, own: Any, state: State) -> None:
        game, figures, legal = self._game, state.view(np.float32), 0
        if (outcome := game.outcome(own)) is not None:
            figures[OUTCOME], state[SIDE] = outcome, 1 - state.item(SIDE)
            return
        for move in game.legal_moves(own):
            legal |= 1 << int(move)
        if not legal or legal.bit_length() > game.ACTIONS:
            raise BrokenRule(BAD_MOVES)
        figures[OUTCOME], state[SIDE] = np.nan, game.side_to_move(own) == 1
        figures[GUESS] = game.heuristic(own) if game.heuristic else 0
        state[LEGAL : self._trail] = np.frombuffer(legal.to_bytes(4 * self._words, "little"), "<i4")


_INTERPRETERS: list[_Interpreter] = []  # by handle


def bridge(game: Functions) -> Bridge:
    _INTERPRETERS.append(own := _Interpreter(game))
    return Bridge(own.start, len(_INTERPRETERS) - 1, _play, own.own_state, own.observe)


def _play_in_python(handle: int, state: State, move: int) -> None:
    _INTERPRETERS[handle].play(state, move)


@calling_kernel
def _play(rules: Rules, state: State, move: int) -> None:
    handle = int(rules[HANDLE])
    with numba.objmode():
        _play_in_python(handle, state, move)
