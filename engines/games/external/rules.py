"""An external game's kernels, notation, encoding and renderer. A state has this layout:

    PLY  SIDE  OUTCOME  HEURISTIC  WORDS  legal moves, a bit each  the game's own part

Playing a move fills in all of that, so `play` is the only kernel that calls the game. OUTCOME and
HEURISTIC hold the bits of a float32, and WORDS is the number of slots of legal moves.

For a game compiled with Numba, the last part is the game's own (native) state. For a game in plain
Python, whose states may be any objects, it is the list of moves so far.
"""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numba
import numpy as np

from engines import ragged
from engines.arrays import Floats, Moves, Rules, State, States
from engines.games import svg
from engines.games.display import Renderer, not_legal
from engines.games.encoding import EncodedGrids, GridEncoding
from engines.games.external import GameContractError, GameFunctions, wrap_game_errors
from engines.games.external.validation import action_positions, observation_planes
from engines.games.game import Game, Positions
from engines.games.kernels import link, no_symmetry
from engines.games.spec import GridShape
from engines.jit import calling_kernel, kernel, lowest_bit
from engines.settings import Values

PLY, SIDE, OUTCOME, HEURISTIC, WORDS, LEGAL = range(6)
WORD_BITS = 32
MAX_PLIES, HANDLE, START = range(3)  # the slots of `rules`; START begins the first state
_BAD_MOVES = "legal_moves must give at least one move, and only from 0 to ACTIONS - 1"

_DRAW_MARGIN = 1e-3  # alpha-zero-general writes a draw as 1e-4, since 0 is its unfinished game
_MAX_CACHED_STATES = 20_000
_MOVE_BYTES = 4

_FONT_SIZE, _LETTER_WIDTH, _LINE_HEIGHT = 20, 12.1, 26
_MAX_LINES, _MAX_COLUMNS = 100, 200


def _mask_words(actions: int) -> int:
    """Returns the number of state slots that hold a bit for each of `actions`."""
    return -(-actions // WORD_BITS)


def _ply_room(game: GameFunctions) -> int:
    """Returns the most plies that a state can hold."""
    return game.ply_room or game.MAX_PLIES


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
        self.start = np.zeros(self._history + _ply_room(game), np.int32)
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
        mask = legal.to_bytes(4 * self._words, "little")
        state[LEGAL : self._history] = np.frombuffer(mask, "<i4")


_INTERPRETERS: list[_Interpreter] = []  # by handle


def python_bridge(game: GameFunctions) -> Bridge:
    """Returns a bridge whose `play` kernel calls back into the plain Python of `game`."""
    _INTERPRETERS.append(interpreter := _Interpreter(game))
    handle = len(_INTERPRETERS) - 1
    return Bridge(
        interpreter.start, handle, _play_by_callback, interpreter.native_state, interpreter.observe
    )


def _play_in_python(handle: int, state: State, move: int) -> None:
    _INTERPRETERS[handle].play(state, move)


@calling_kernel
def _play_by_callback(rules: Rules, state: State, move: int) -> None:
    handle = int(rules[HANDLE])
    with numba.objmode():
        _play_in_python(handle, state, move)


@functools.cache
def bridge_to(game: GameFunctions) -> Bridge:
    """Returns the bridge to `game`, which is built once in each process."""
    with wrap_game_errors("compiling it"):
        return compiled_bridge(game) if game.is_compiled else python_bridge(game)


def build_game(game: GameFunctions, values: Values) -> Game:
    """Returns the Game that plays `game`, under the ply limit in `values`."""
    bridge = bridge_to(game)

    def rules(max_plies: int) -> Rules:
        limit = max_plies if max_plies < game.MAX_PLIES else _ply_room(game)
        return np.array([limit, bridge.handle, *bridge.start], float)

    with wrap_game_errors("compiling it"):
        kernels = link(
            rules(int(values.get("max_plies", game.MAX_PLIES))),
            reset=_reset,
            legal_moves=_legal_moves,
            play=bridge.play,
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
        symmetries=1,
        longest_turn=_ply_room(game),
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
        return 0.0 if state[PLY] >= rules[MAX_PLIES] else outcome
    return 0.0 if abs(outcome) < _DRAW_MARGIN else outcome


@kernel
def _heuristic(rules: Rules, state: State) -> float:
    return np.float64(np.int32(state[HEURISTIC]).view(np.float32))


def build_encoding(game: GameFunctions, shape: GridShape) -> GridEncoding:
    """Returns the encoding whose planes are the observations, and whose actions are the moves."""
    observe = bridge_to(game).observe
    cells, planes = action_positions(game, shape.height, shape.width)

    def fill(parameters: int, positions: Positions, encoded: EncodedGrids) -> None:
        states, moves, offsets = positions
        observe(states, encoded.planes)
        encoded.rows[:] = ragged.repeat_rows(np.arange(len(states)), offsets)
        encoded.actions[:] = moves
        encoded.cells[:], encoded.action_planes[:] = cells[moves], planes[moves]

    return GridEncoding(shape, fill, is_compiled=False)


class TextRenderer(Renderer):
    """Draws the text that a game's `show` returns. Moves are chosen by name."""

    def __init__(self, game: Game, functions: GameFunctions) -> None:
        super().__init__(game)
        self._functions, self._native_state = functions, bridge_to(functions).native_state

    def render(self, state: State) -> Element:
        text = str(self._functions.show(self._native_state(state)))
        shown = text.expandtabs().splitlines()[:_MAX_LINES]
        lines = ["".join(map(_drawable, line[:_MAX_COLUMNS])) for line in shown]
        style = {"text_anchor": "start", "font_family": "monospace"}
        texts = (
            svg.text(x, _FONT_SIZE, (n + 1) * _LINE_HEIGHT, _FONT_SIZE, **style)
            for n, x in enumerate(lines)
        )
        width = _LETTER_WIDTH * max(map(len, lines), default=0) + 2 * _FONT_SIZE
        return svg.canvas(width, (len(lines) + 1) * _LINE_HEIGHT, texts)

    def name(self, state: State, move: int) -> str | None:
        move_name = self._functions.move_name
        return move_name(self._native_state(state), move) if move_name else None


def _drawable(letter: str) -> str:
    """Replaces a space, which SVG would collapse, or a control character, which it cannot hold."""
    return letter if letter.isprintable() and letter != " " else "\N{NO-BREAK SPACE}"
