"""Draws a checkers board as PDN numbers it, with Black at the top."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games.checkers import COLUMNS, SQUARES
from engines.games.checkers.state import BLACK, KINGS, WHITE, source_of, target_of
from engines.games.game import Game
from engines.games.render import (
    INK,
    PAPER,
    Renderer,
    click_target,
    svg_canvas,
    svg_element,
    svg_text,
)

_SIZE = 70
_WHOLE = 2 * COLUMNS * _SIZE
_LIGHT, _DARK, _GOLD = "#efe6cf", "#6f8f68", "#d99a00"


class CheckersRenderer(Renderer):
    def render(self, state: State) -> Element:
        shapes = (each for square in range(SQUARES) for each in _square(state, square))
        board = svg_element("rect", width=_WHOLE, height=_WHOLE, fill=_LIGHT)
        return svg_canvas(_WHOLE, _WHOLE, [board, *shapes])

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        return str(source_of(move) + 1), str(target_of(move) + 1)


def build_renderer(game: Game) -> Renderer:
    return CheckersRenderer()


def _square(state: State, square: int) -> Iterator[Element]:
    row, column = divmod(square, COLUMNS)
    x, y = (2 * column + 1 - row % 2) * _SIZE, row * _SIZE
    middle = x + _SIZE / 2, y + _SIZE / 2
    yield svg_element("rect", x=x, y=y, width=_SIZE, height=_SIZE, fill=_DARK)
    yield svg_text(square + 1, x + 11, y + 11, 11, fill=PAPER)
    for side, fill in ((BLACK, INK), (WHITE, PAPER)):
        if state[side] >> square & 1:
            yield svg_element("circle", cx=middle[0], cy=middle[1], r=25, fill=fill, stroke=INK)
    if state[KINGS] >> square & 1:
        yield svg_text("♛", *middle, 34, fill=_GOLD)
    yield click_target(square + 1, "rect", x=x + 2, y=y + 2, width=_SIZE - 4, height=_SIZE - 4)
