"""An external game's kernels, notation and renderer. A state has this layout:

    PLY  SIDE  OUTCOME  HEURISTIC  WORDS  legal moves, a bit each  the game's own part

Playing a move fills in all of that, so `play` is the only kernel that calls the game. OUTCOME and
HEURISTIC hold the bits of a float32, and WORDS is the number of slots of legal moves.

For a game compiled with Numba, the last part is the game's own (native) state. For a game in plain
Python, whose states may be any objects, it is the list of moves so far. The bits of SIDE above the
lowest then hold the number of a symmetry, which is applied when those moves have been played.
"""

import functools
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import Element

import numba
import numpy as np

from engines import ragged
from engines.arrays import Indices, Moves, Rules, State
from engines.games import svg
from engines.games.display import Renderer, limit_reached, not_legal
from engines.games.external.functions import GameFunctions
from engines.games.external.validation import after_moves, move_tables
from engines.games.game import Game, Positions
from engines.games.kernels import link, no_symmetry
from engines.jit import calling_kernel, kernel, lowest_bit
from engines.settings import Values
from engines.user_code import ContractError, contract_error, require, wrap_errors

PLY, SIDE, OUTCOME, HEURISTIC, WORDS, LEGAL = range(6)
WORD_BITS = 32
PLY_LIMIT, HANDLE, START = range(3)  # the slots of `rules`; START begins the first state
_BAD_MOVES = "legal_moves must give at least one move, and only from 0 to ACTIONS - 1"

_DRAW_MARGIN = 1e-3  # alpha-zero-general writes a draw as 1e-4, since 0 is its unfinished game
_MAX_CACHED_STATES = 20_000
_MOVE_BYTES = 4

_FONT_SIZE, _LETTER_WIDTH, _LINE_HEIGHT = 20, 12.1, 26
_MAX_LINES, _MAX_COLUMNS = 100, 200


def _mask_words(actions: int) -> int:
    """Returns the number of state slots that hold a bit for each of `actions`."""
    return -(-actions // WORD_BITS)


def native_start(game: GameFunctions) -> int:
    """Returns the first slot of the game's own part of a state."""
    return LEGAL + _mask_words(game.ACTIONS)


def _ply_room(game: GameFunctions) -> int:
    """Returns the most plies that a state can hold."""
    return game.ply_room or game.MAX_PLIES


class Bridge(ABC):
    """Connects one external game to the engine's states."""

    start: State  # the start position
    handle = 0  # stored in the rules, so that `play_kernel` can find its bridge
    play_kernel: Callable[..., None]

    def __init__(self, game: GameFunctions) -> None:
        self._game, self._native_start = game, native_start(game)
        self._move_tables = move_tables(game)

    @abstractmethod
    def native_state(self, state: State) -> Any:
        """Returns the state that the game's functions take."""

    @abstractmethod
    def _map_state(self, state: State, symmetry: int) -> None:
        """Makes `native_state` give the image of `state` under a symmetry, counted from 1."""

    def transform(self, positions: Positions, symmetries: Indices) -> Positions:
        """Is the game's `Game.transform`. The states that it returns can only be encoded."""
        states = positions.states.copy()
        for row in np.flatnonzero(symmetries):
            self._map_state(states[row], symmetries[row])
        of_moves = ragged.repeat_rows(symmetries, positions.offsets)
        return Positions(states, self._move_tables[of_moves, positions.moves], positions.offsets)


class CompiledBridge(Bridge):
    """Compiles a game's Numba functions into a `play` kernel."""

    def __init__(self, game: GameFunctions) -> None:
        super().__init__(game)
        # Numba takes these as constants, which it would not do with attributes.
        actions, own = game.ACTIONS, self._native_start
        moves_of, next_state, side_of = game.legal_moves, game.play, game.side_to_move
        outcome_of, heuristic_of = game.outcome, game.heuristic or _no_heuristic

        def fill_state(native: State, state: State) -> None:
            if len(native) != len(state) - own:
                raise ContractError("a compiled game's states must all have one length")
            for slot in range(len(native)):
                state[own + slot] = native[slot]
            floats, outcome = state.view(np.float32), outcome_of(native)
            if outcome is not None:
                floats[OUTCOME], state[SIDE] = outcome + 0.0, 1 - state[SIDE]
                return
            floats[OUTCOME], floats[HEURISTIC] = np.nan, heuristic_of(native)
            state[SIDE] = side_of(native) == 1
            state[LEGAL:own], moves = 0, moves_of(native)
            for move in moves:
                if not 0 <= move < actions:
                    raise ContractError(_BAD_MOVES)
                state[LEGAL + move // WORD_BITS] |= 1 << move % WORD_BITS
            if not len(moves):
                raise ContractError(_BAD_MOVES)

        def play(rules: Rules, state: State, move: int) -> None:
            state[PLY] += 1
            compiled_fill(next_state(state[own:], move), state)

        compiled_fill, root = numba.njit(fill_state), game.start()
        self.start, self.play_kernel = np.zeros(own + len(root), np.int32), numba.njit(play)
        self.start[WORDS] = _mask_words(actions)
        compiled_fill(root, self.start)

    def native_state(self, state: State) -> Any:
        return state[self._native_start :]

    def _map_state(self, state: State, symmetry: int) -> None:
        native = self.native_state(state)
        native[:] = self._game.SYMMETRIES[symmetry - 1].map_state(native)


@numba.njit  # type: ignore[untyped-decorator]
def _no_heuristic(state: Any) -> float:
    return 0.0


class PythonBridge(Bridge):
    """Plays a game written in plain Python, with an LRU cache of its native states."""

    def __init__(self, game: GameFunctions) -> None:
        super().__init__(game)
        self._root = game.start()
        self._cache: OrderedDict[bytes, Any] = OrderedDict()  # by the moves that lead to each
        self.start = np.zeros(self._native_start + _ply_room(game), np.int32)
        self.start[WORDS] = _mask_words(game.ACTIONS)
        self._fill_state(self._root, self.start)
        self.handle, self.play_kernel = len(_PYTHON_BRIDGES), _play_by_callback
        _PYTHON_BRIDGES.append(self)

    def play(self, state: State, move: int) -> None:
        """Makes `move` in `state`."""
        state[self._native_start + state.item(PLY)] = move
        state[PLY] += 1
        try:
            self._fill_state(self.native_state(state), state)
        except Exception as error:
            raise self.error_at(state, "playing it", error) from error

    def native_state(self, state: State) -> Any:
        """Returns the game's own object for `state`, replayed from its nearest cached ancestor."""
        moves, cache = self._history(state), self._cache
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
        symmetry = state.item(SIDE) >> 1
        return self._game.SYMMETRIES[symmetry - 1].map_state(native) if symmetry else native

    def error_at(self, state: State, action: str, error: Exception) -> ContractError:
        """Returns the error for the user, with the moves that led to `state`."""
        where = after_moves(self._history(state).tolist())
        return ContractError(
            f"the game broke its contract {where}: {contract_error(action, error)}"
        )

    def _history(self, state: State) -> State:
        return state[self._native_start : self._native_start + state.item(PLY)]

    def _map_state(self, state: State, symmetry: int) -> None:
        state[SIDE] |= symmetry << 1

    def _fill_state(self, native: Any, state: State) -> None:
        game, floats, legal = self._game, state.view(np.float32), 0
        if (outcome := game.outcome(native)) is not None:
            floats[OUTCOME], state[SIDE] = outcome, 1 - state.item(SIDE)
            return
        for move in game.legal_moves(native):
            legal |= 1 << int(move)
        if not legal or legal.bit_length() > game.ACTIONS:
            require(False, _BAD_MOVES, of=game.legal_moves)
        floats[OUTCOME], state[SIDE] = np.nan, game.side_to_move(native) == 1
        floats[HEURISTIC] = game.heuristic(native) if game.heuristic else 0
        mask = legal.to_bytes(4 * (self._native_start - LEGAL), "little")
        state[LEGAL : self._native_start] = np.frombuffer(mask, "<i4")


_PYTHON_BRIDGES: list[PythonBridge] = []  # by handle


def _play_in_python(handle: int, state: State, move: int) -> None:
    _PYTHON_BRIDGES[handle].play(state, move)


@calling_kernel
def _play_by_callback(rules: Rules, state: State, move: int) -> None:
    handle = int(rules[HANDLE])
    with numba.objmode():
        _play_in_python(handle, state, move)


@functools.cache
def bridge_to(game: GameFunctions) -> Bridge:
    """Returns the bridge to `game`, which is built once in each process."""
    with wrap_errors("compiling it"):
        return CompiledBridge(game) if game.is_compiled else PythonBridge(game)


def build_game(game: GameFunctions, values: Values, own_rules: Values) -> Game:
    """Returns the Game of a variant that has these `own_rules`, under the ply limit in `values`."""
    bridge = bridge_to(game)

    def rules(max_plies: int) -> Rules:
        limit = max_plies if max_plies < game.MAX_PLIES else _ply_room(game)
        return np.array([limit, bridge.handle, *bridge.start], float)

    with wrap_errors("compiling it"):
        kernels = link(
            rules(int(values.get("max_plies", game.MAX_PLIES))),
            reset=_reset,
            legal_moves=_legal_moves,
            play=bridge.play_kernel,
            side_to_move=_side_to_move,
            outcome=_outcome,
            heuristic=_heuristic,
            transform=no_symmetry,
        )
    return Game(
        kernels,
        endless_rules=rules(game.MAX_PLIES),  # a state has room for no more
        notation=_NumberNotation(),
        state_size=len(bridge.start),
        max_moves=game.ACTIONS,
        symmetries=1 + len(game.SYMMETRIES),
        longest_turn=_ply_room(game),
        own_rules=own_rules,
        python_transform=bridge.transform,
    )


class _NumberNotation:
    """A move is its number, and a position is its moves in order, or `start`."""

    def parse_position(self, game: Game, text: str) -> State:
        is_start = text.strip().lower() == "start"
        return game.replay([] if is_start else text.replace(",", " ").split())

    def parse_move(self, game: Game, state: State, text: str) -> int:
        legal = list(map(str, game.legal_moves(state)))
        if text.strip() not in legal:
            raise not_legal(text, legal)
        return int(text)

    def format_move(self, state: State, move: int) -> str:
        return str(move)


@kernel
def _reset(rules: Rules, state: State, seed: int) -> None:
    for slot in range(len(state)):
        state[slot] = rules[START + slot]


@kernel
def _legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    count = 0
    for word in range(state[WORDS]):
        bits = state[LEGAL + word] & (1 << WORD_BITS) - 1
        while bits:
            moves[count] = word * WORD_BITS + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return count


@kernel
def _side_to_move(state: State) -> int:
    return int(state[SIDE] & 1)


@kernel
def _outcome(rules: Rules, state: State) -> float:
    outcome = np.float64(np.int32(state[OUTCOME]).view(np.float32))
    if np.isnan(outcome):
        return 0.0 if state[PLY] >= rules[PLY_LIMIT] else outcome
    return 0.0 if abs(outcome) < _DRAW_MARGIN else outcome


@kernel
def _heuristic(rules: Rules, state: State) -> float:
    return np.float64(np.int32(state[HEURISTIC]).view(np.float32))


class TextRenderer(Renderer):
    """Draws the text that a game's `show` returns. Moves are chosen by name."""

    def __init__(self, game: Game, functions: GameFunctions) -> None:
        super().__init__(game)
        self._functions, self._native_state = functions, bridge_to(functions).native_state

    def render(self, state: State) -> list[Element]:
        text = str(self._functions.show(self._native_state(state)))
        shown = text.expandtabs().splitlines()[:_MAX_LINES]
        lines = ["".join(map(_drawable, line[:_MAX_COLUMNS])) for line in shown]
        style = {"text_anchor": "start", "font_family": "monospace"}
        texts = (
            svg.text(x, _FONT_SIZE, (n + 1) * _LINE_HEIGHT, _FONT_SIZE, **style)
            for n, x in enumerate(lines)
        )
        width = _LETTER_WIDTH * max(map(len, lines), default=0) + 2 * _FONT_SIZE
        return [svg.canvas(width, (len(lines) + 1) * _LINE_HEIGHT, texts)]

    def ending(self, state: State) -> str:
        if np.isnan(outcome := state[OUTCOME].view(np.float32)):
            return limit_reached(state[PLY])
        return f"The game's own rules ended it, with an outcome of {outcome:g} for the first side."

    def name(self, state: State, move: int) -> str | None:
        move_name = self._functions.move_name
        return move_name(self._native_state(state), move) if move_name else None


def _drawable(letter: str) -> str:
    """Replaces a space, which SVG would collapse, or a control character, which it cannot hold."""
    return letter if letter.isprintable() and letter != " " else "\N{NO-BREAK SPACE}"
