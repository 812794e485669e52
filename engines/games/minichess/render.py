"""Draws a minichess board, with White at the bottom."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games.game import Game
from engines.games.minichess import SQUARES, WIDTH
from engines.games.minichess.state import (
    BLACK,
    BOARDS,
    PAWN,
    kind_at,
    promotion_of,
    source_of,
    target_of,
)
from engines.games.render import (
    FAINT,
    INK,
    Renderer,
    click_target,
    svg_canvas,
    svg_element,
    svg_text,
)

_SIZE, _MARGIN = 100, 32
_SHADES = ("#b58863", "#f0d9b5")
_GLYPHS = dict(zip(range(PAWN, BOARDS), "♟♞♝♜♛♚", strict=True))
_NAMES = dict(zip(_GLYPHS, ("pawn", "knight", "bishop", "rook", "queen", "king"), strict=True))
_AS_TEXT = "\N{VARIATION SELECTOR-15}"  # or a pawn may come out as an emoji


class MinichessRenderer(Renderer):
    def render(self, state: State) -> Element:
        shapes = [each for square in range(SQUARES) for each in _square(state, square)]
        for line in range(WIDTH):
            middle = (line + 0.5) * _SIZE
            shapes.append(svg_text(WIDTH - line, _MARGIN / 2, middle, 18, fill=FAINT))
            below = WIDTH * _SIZE + _MARGIN / 2
            shapes.append(svg_text("abcde"[line], _MARGIN + middle, below, 18, fill=FAINT))
        return svg_canvas(_MARGIN + WIDTH * _SIZE, _MARGIN + WIDTH * _SIZE, shapes)

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        return str(source_of(move)), str(target_of(move))

    def name(self, state: State, move: int) -> str | None:
        if not promotion_of(move):
            return None
        file = "abcde"[target_of(move) % WIDTH]
        return f"{_NAMES[promotion_of(move)]} on {file}{target_of(move) // WIDTH + 1}"


def build_renderer(game: Game) -> Renderer:
    return MinichessRenderer()


def _square(state: State, square: int) -> Iterator[Element]:
    rank, file = divmod(square, WIDTH)
    x, y = _MARGIN + file * _SIZE, (WIDTH - 1 - rank) * _SIZE
    yield svg_element("rect", x=x, y=y, width=_SIZE, height=_SIZE, fill=_SHADES[square % 2])
    if kind := kind_at(state, square):
        fill = INK if state[BLACK] >> square & 1 else "#fff"
        glyph = _GLYPHS[kind] + _AS_TEXT
        yield svg_text(glyph, x + _SIZE / 2, y + _SIZE / 2, 80, fill=fill, stroke=INK)
    yield click_target(square, "rect", x=x + 3, y=y + 3, width=_SIZE - 6, height=_SIZE - 6)
