"""An external game's kernels, notation, encoding and renderer, all built on its bridge."""

import functools
from xml.etree.ElementTree import Element

import numpy as np

from engines import ragged
from engines.arrays import Buffers, Moves, Rules, State
from engines.games.encoding import EncodedGrids, blank_grids
from engines.games.external.bridge import (
    HANDLE,
    HEURISTIC,
    LEGAL,
    MAX_PLIES,
    OUTCOME,
    PLY,
    SIDE,
    WORD_BITS,
    WORDS,
    Bridge,
    compiled_bridge,
    python_bridge,
)
from engines.games.external.loader import GameFunctions, wrap_game_errors
from engines.games.external.validation import action_positions
from engines.games.game import Game, Positions
from engines.games.kernels import link, no_symmetry
from engines.games.notation import not_legal
from engines.games.render import Renderer, svg_canvas, svg_text
from engines.games.spec import GridShape
from engines.jit import kernel, lowest_bit
from engines.settings import Values

_START = HANDLE + 1  # the rules end with the first state


_FONT_SIZE, _LETTER_WIDTH, _LINE_HEIGHT = 20, 12.1, 26
_MAX_LINES, _MAX_COLUMNS = 100, 200


@functools.cache
def bridge_to(game: GameFunctions) -> Bridge:
    """Returns the bridge to `game`, which is built once in each process."""
    with wrap_game_errors("compiling it"):
        return compiled_bridge(game) if game.is_compiled else python_bridge(game)


def build_game(game: GameFunctions, values: Values) -> Game:
    """Returns the Game that plays `game`, under the ply limit in `values`."""
    bridge = bridge_to(game)

    def rules(max_plies: int) -> Rules:
        return np.array([min(max_plies, game.MAX_PLIES), bridge.handle, *bridge.start], float)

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
        longest_turn=game.MAX_PLIES,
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
        state[slot] = rules[_START + slot]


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
    return 0.0 if np.isnan(outcome) and state[PLY] >= rules[MAX_PLIES] else outcome


@kernel
def _heuristic(rules: Rules, state: State) -> float:
    return np.float64(np.int32(state[HEURISTIC]).view(np.float32))


class ExternalEncoding:
    """Uses a game's observations as planes, and its move numbers as actions."""

    def __init__(self, game: GameFunctions, shape: GridShape) -> None:
        self.shape, self._observe = shape, bridge_to(game).observe
        self._cells, self._planes = action_positions(game, shape.height, shape.width)

    def encode(self, positions: Positions, buffers: Buffers) -> EncodedGrids:
        encoded, (states, moves, offsets) = blank_grids(self.shape, positions, buffers), positions
        self._observe(states, encoded.planes)
        encoded.rows[:] = ragged.repeat_rows(np.arange(len(states)), offsets)
        encoded.actions[:] = moves
        encoded.cells[:], encoded.action_planes[:] = self._cells[moves], self._planes[moves]
        return encoded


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
            svg_text(x, _FONT_SIZE, (n + 1) * _LINE_HEIGHT, _FONT_SIZE, **style)
            for n, x in enumerate(lines)
        )
        width = _LETTER_WIDTH * max(map(len, lines), default=0) + 2 * _FONT_SIZE
        return svg_canvas(width, (len(lines) + 1) * _LINE_HEIGHT, texts)

    def name(self, state: State, move: int) -> str | None:
        move_name = self._functions.move_name
        return move_name(self._native_state(state), move) if move_name else None


def _drawable(letter: str) -> str:
    """Replaces a space, which SVG would collapse, or a control character, which it cannot hold."""
    return letter if letter.isprintable() and letter != " " else "\N{NO-BREAK SPACE}"
