"""Runs an external game's functions on the engine's flat states.

    PLY  SIDE  OUTCOME  HEURISTIC  WORDS  legal moves, a bit each  the game's own part

Playing a move fills in all of that, so `play` is the only kernel that calls the game. OUTCOME and
HEURISTIC hold the bits of a float32, and WORDS is the number of slots of legal moves.

For a game compiled with Numba, the last part is the game's own (native) state. For a game in plain
Python, whose states may be any objects, it is the list of moves so far.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from engines.arrays import Floats, Rules, State, States
from engines.games.external.loader import GameContractError, GameFunctions
from engines.games.external.validation import observation_planes
from engines.jit import calling_kernel

PLY, SIDE, OUTCOME, HEURISTIC, WORDS, LEGAL = range(6)
WORD_BITS = 32
MAX_PLIES, HANDLE = range(2)  # the slots of `rules`
_BAD_MOVES = "legal_moves must give at least one move, and only from 0 to ACTIONS - 1"


_MAX_CACHED_STATES = 20_000
_MOVE_BYTES = 4


def _mask_words(actions: int) -> int:
    """Returns the number of state slots that hold a bit for each of `actions`."""
    return -(-actions // WORD_BITS)


class Bridge(NamedTuple):
    """The functions that connect one external game to the engine's states."""

    start: State  # the start position
    handle: int  # stored in the rules, so that `play` can find its interpreter
    play: Callable[..., None]  # the `play` kernel
    native_state: Callable[[State], Any]  # returns the state that the game's functions take
    observe: Callable[[States, Floats], None]  # fills [states, height, width, planes]


def compiled_bridge(game: GameFunctions) -> Bridge:
    """Compiles the Numba functions of `game` into a `play` kernel and a batch `observe`."""
    # Numba takes these as constants, which it would not do with attributes.
    actions, native_start = game.ACTIONS, LEGAL + _mask_words(game.ACTIONS)
    moves_of, next_state, side_of = game.legal_moves, game.play, game.side_to_move
    outcome_of, observation_of = game.outcome, game.observe
    heuristic_of = game.heuristic or _no_heuristic

    def fill_state(native: State, state: State) -> None:
        if len(native) != len(state) - native_start:
            raise GameContractError("a compiled game's states must all have one length")
        for slot in range(len(native)):
            state[native_start + slot] = native[slot]
        floats, outcome = state.view(np.float32), outcome_of(native)
        if outcome is not None:
            floats[OUTCOME], state[SIDE] = outcome + 0.0, 1 - state[SIDE]
            return
        floats[OUTCOME], floats[HEURISTIC] = np.nan, heuristic_of(native)
        state[SIDE] = side_of(native) == 1
        state[LEGAL:native_start], moves = 0, moves_of(native)
        for move in moves:
            if not 0 <= move < actions:
                raise GameContractError(_BAD_MOVES)
            state[LEGAL + move // WORD_BITS] |= 1 << move % WORD_BITS
        if not len(moves):
            raise GameContractError(_BAD_MOVES)

    def play(rules: Rules, state: State, move: int) -> None:
        state[PLY] += 1
        compiled_fill(next_state(state[native_start:], move), state)

    def observe(states: States, planes: Floats) -> None:
        flat = planes.reshape(len(planes), -1)
        for row in range(len(states)):
            observation = observation_of(states[row, native_start:])
            if observation.size != flat.shape[1]:
                raise GameContractError("observe must keep its shape")
            for slot, value in enumerate(observation.flat):
                flat[row, slot] = value

    compiled_fill, root = numba.njit(fill_state), game.start()
    start = np.zeros(native_start + len(root), np.int32)
    start[WORDS] = _mask_words(actions)
    compiled_fill(root, start)
    return Bridge(
        start, 0, numba.njit(play), lambda state: state[native_start:], numba.njit(observe)
    )


@numba.njit  # type: ignore[untyped-decorator]
def _no_heuristic(state: Any) -> float:
    return 0.0


class _Interpreter:
    """Plays a game written in plain Python, with an LRU cache of its native states."""

    def __init__(self, game: GameFunctions) -> None:
        self._game, self._root = game, game.start()
        self._cache: OrderedDict[bytes, Any] = OrderedDict()  # by the moves that lead to each
        self._words = _mask_words(game.ACTIONS)
        self._history = LEGAL + self._words  # the slot of the first move
        self.start = np.zeros(self._history + game.MAX_PLIES, np.int32)
        self.start[WORDS] = self._words
        self._fill_state(self._root, self.start)

    def play(self, state: State, move: int) -> None:
        state[self._history + state.item(PLY)] = move
        state[PLY] += 1
        self._fill_state(self.native_state(state), state)

    def native_state(self, state: State) -> Any:
        """Returns the game's own object for `state`, replayed from its nearest cached ancestor."""
        moves, cache = state[self._history : self._history + state.item(PLY)], self._cache
        key, known = moves.tobytes(), len(moves)
        while known and (nearest := key[: _MOVE_BYTES * known]) not in cache:
            known -= 1
        if known:
            cache.move_to_end(nearest)
        native = cache[nearest] if known else self._root
        for move in moves[known:].tolist():
            native = self._game.play(native, move)
        cache[key] = native
        if len(cache) > _MAX_CACHED_STATES:
            cache.popitem(last=False)
        return native

    def observe(self, states: States, planes: Floats) -> None:
        for row, state in enumerate(states):
            planes[row] = observation_planes(self._game.observe(self.native_state(state)))

    def _fill_state(self, native: Any, state: State) -> None:
        game, floats, legal = self._game, state.view(np.float32), 0
        if (outcome := game.outcome(native)) is not None:
            floats[OUTCOME], state[SIDE] = outcome, 1 - state.item(SIDE)
            return
        for move in game.legal_moves(native):
            legal |= 1 << int(move)
        if not legal or legal.bit_length() > game.ACTIONS:
            raise GameContractError(_BAD_MOVES)
        floats[OUTCOME], state[SIDE] = np.nan, game.side_to_move(native) == 1
        floats[HEURISTIC] = game.heuristic(native) if game.heuristic else 0
        state[LEGAL : self._history] = np.frombuffer(
            legal.to_bytes(4 * self._words, "little"), "<i4"
        )


_INTERPRETERS: list[_Interpreter] = []  # by handle


def python_bridge(game: GameFunctions) -> Bridge:
    """Returns a bridge whose `play` kernel calls back into the plain Python of `game`."""
    _INTERPRETERS.append(interpreter := _Interpreter(game))
    handle = len(_INTERPRETERS) - 1
    return Bridge(interpreter.start, handle, _play, interpreter.native_state, interpreter.observe)


def _play_in_python(handle: int, state: State, move: int) -> None:
    _INTERPRETERS[handle].play(state, move)


@calling_kernel
def _play(rules: Rules, state: State, move: int) -> None:
    handle = int(rules[HANDLE])
    with numba.objmode():
        _play_in_python(handle, state, move)
