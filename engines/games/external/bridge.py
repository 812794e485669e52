"""How a foreign game's position is laid out.

    PLY  SIDE  OUTCOME  GUESS  WORDS  legal moves, a bit each  the game's own part

A move works all of that out at once, so that it is the only thing for which search has to call the
game. OUTCOME and GUESS hold the bits of a float32.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from engines.arrays import Floats, Rules, State, States
from engines.games.external.loader import GameContractError, GameFunctions
from engines.games.external.validation import planes_of
from engines.jit import calling_kernel

PLY, SIDE, OUTCOME, GUESS, WORDS, LEGAL = range(6)
WORD_BITS = 32
MAX_PLIES, HANDLE = range(2)  # the slots of `rules`
BAD_MOVES = "legal_moves must give at least one move, and only from 0 to ACTIONS - 1"


def words_for(actions: int) -> int:
    return -(-actions // WORD_BITS)


class Bridge(NamedTuple):
    """How one kind of foreign game keeps its part of a state."""

    start: State
    handle: int  # what its `play` finds in the rules
    play: Callable[..., None]  # a kernel
    own_state: Callable[[State], Any]  # as the game's functions take it
    observe: Callable[[States, Floats], None]  # fills [states, height, width, planes]


# Compiles a game's own Numba functions into search. Its states lie inside ours.


def compiled_bridge(game: GameFunctions) -> Bridge:
    # Numba takes these as constants, which it would not do with attributes.
    actions, own_part = game.ACTIONS, LEGAL + words_for(game.ACTIONS)
    moves_of, after, side_of = game.legal_moves, game.play, game.side_to_move
    outcome_of, seen_in, guess_at = game.outcome, game.observe, game.heuristic or _no_guess

    def describe(own: State, state: State) -> None:
        if len(own) != len(state) - own_part:
            raise GameContractError("a compiled game's states must all have one length")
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
                raise GameContractError(BAD_MOVES)
            state[LEGAL + move // WORD_BITS] |= 1 << move % WORD_BITS
        if not len(moves):
            raise GameContractError(BAD_MOVES)

    def play(rules: Rules, state: State, move: int) -> None:
        state[PLY] += 1
        described(after(state[own_part:], move), state)

    def observe(states: States, planes: Floats) -> None:
        flat = planes.reshape(len(planes), -1)
        for row in range(len(states)):
            seen = seen_in(states[row, own_part:])
            if seen.size != flat.shape[1]:
                raise GameContractError("observe must keep its shape")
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


# Lets compiled search play a game that is written in plain Python.
#
# Such a game's states are any objects. So ours hold the moves that lead to them, and the objects that
# were used last are kept at hand.

_MOST_KEPT = 20_000
_MOVE_BYTES = 4


class _Interpreter:
    def __init__(self, game: GameFunctions) -> None:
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
            raise GameContractError(BAD_MOVES)
        figures[OUTCOME], state[SIDE] = np.nan, game.side_to_move(own) == 1
        figures[GUESS] = game.heuristic(own) if game.heuristic else 0
        state[LEGAL : self._trail] = np.frombuffer(legal.to_bytes(4 * self._words, "little"), "<i4")


_INTERPRETERS: list[_Interpreter] = []  # by handle


def python_bridge(game: GameFunctions) -> Bridge:
    _INTERPRETERS.append(own := _Interpreter(game))
    return Bridge(own.start, len(_INTERPRETERS) - 1, _play, own.own_state, own.observe)


def _play_in_python(handle: int, state: State, move: int) -> None:
    _INTERPRETERS[handle].play(state, move)


@calling_kernel
def _play(rules: Rules, state: State, move: int) -> None:
    handle = int(rules[HANDLE])
    with numba.objmode():
        _play_in_python(handle, state, move)
