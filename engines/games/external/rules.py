"""The kernels that all foreign games share, and the Game made of them."""

import functools
from xml.etree.ElementTree import Element

import numpy as np

from engines import ragged
from engines.arrays import Buffers, Moves, Rules, State
from engines.games.encoding import EncodedGrids, blank_grids
from engines.games.external.bridge import (
    GUESS,
    HANDLE,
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
from engines.games.external.validation import places
from engines.games.game import Game, Positions
from engines.games.kernels import link
from engines.games.notation import at_move, not_legal
from engines.games.render import Renderer, svg_canvas, svg_text
from engines.games.spec import GridShape
from engines.jit import kernel, lowest_bit
from engines.settings import Values

_START = HANDLE + 1  # the rules end with the first state


@functools.cache
def bridge_to(game: GameFunctions) -> Bridge:
    build = compiled_bridge if game.is_compiled else python_bridge
    with wrap_game_errors("compiling it"):
        bridge: Bridge = build(game)
    return bridge


def build_game(game: GameFunctions, values: Values) -> Game:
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
            transform=_transform,
        )
    return Game(
        kernels,
        endless_rules=rules(game.MAX_PLIES),  # a state has room for no more
        notation=_Notation(),
        state_size=len(bridge.start),
        max_moves=game.ACTIONS,
        symmetries=1,
        longest_turn=game.MAX_PLIES,
    )


class _Notation:
    """A move is its number, and a position is its moves in order, or `start`."""

    def parse_position(self, game: Game, text: str) -> State:
        states, words = game.start(1, np.random.default_rng(0)), text.replace(",", " ").split()
        for number, word in enumerate([] if text.strip().lower() == "start" else words, 1):
            with at_move(number):
                states = game.play(states, np.array([self.parse_move(game, states[0], word)]))
        state: State = states[0]
        return state

    def parse_move(self, game: Game, state: State, text: str) -> int:
        legal = list(map(str, game.positions(state[None]).moves))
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
    return np.float64(np.int32(state[GUESS]).view(np.float32))


@kernel
def _transform(state: State, moves: Moves, symmetry: int) -> None:
    pass


# A foreign game's planes are what it observes, and its actions are its moves.


class ExternalEncoding:
    def __init__(self, game: GameFunctions, shape: GridShape) -> None:
        self.shape, self._observe = shape, bridge_to(game).observe
        self._cells, self._planes = places(game, shape.height, shape.width)

    def encode(self, positions: Positions, buffers: Buffers) -> EncodedGrids:
        encoded, (states, moves, offsets) = blank_grids(self.shape, positions, buffers), positions
        self._observe(states, encoded.planes)
        encoded.rows[:], encoded.actions[:] = (
            ragged.repeat_rows(np.arange(len(states)), offsets),
            moves,
        )
        encoded.cells[:], encoded.action_planes[:] = self._cells[moves], self._planes[moves]
        return encoded


# Draws a foreign game as the text that it shows. Its moves are chosen by name.

_SIZE, _LETTER, _LINE = 20, 12.1, 26
_MOST_LINES, _MOST_LETTERS = 100, 200


class TextRenderer(Renderer):
    def __init__(self, game: GameFunctions) -> None:
        self._game, self._own = game, bridge_to(game).own_state

    def render(self, state: State) -> Element:
        shown = str(self._game.show(self._own(state))).expandtabs().splitlines()[:_MOST_LINES]
        lines = ["".join(map(_drawable, line[:_MOST_LETTERS])) for line in shown]
        style = {"text_anchor": "start", "font_family": "monospace"}
        texts = (svg_text(x, _SIZE, (n + 1) * _LINE, _SIZE, **style) for n, x in enumerate(lines))
        width = _LETTER * max(map(len, lines), default=0) + 2 * _SIZE
        return svg_canvas(width, (len(lines) + 1) * _LINE, texts)

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        return ()

    def name(self, state: State, move: int) -> str | None:
        return self._game.move_name(self._own(state), move) if self._game.move_name else None


def _drawable(letter: str) -> str:
    """SVG would close up spaces, and cannot hold a control character."""
    return letter if letter.isprintable() and letter != " " else "\N{NO-BREAK SPACE}"
