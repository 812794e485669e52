"""Draws a minichess board, with White at the bottom."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games.minichess import SQUARES, WIDTH
from engines.games.minichess.notation import SQUARE_NAMES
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

_SQUARE_SIZE, _MARGIN = 100, 32
_SHADES = ("#b58863", "#f0d9b5")
_GLYPHS = dict(zip(range(PAWN, BOARDS), "♟♞♝♜♛♚", strict=True))
_NAMES = dict(zip(_GLYPHS, ("pawn", "knight", "bishop", "rook", "queen", "king"), strict=True))
_AS_TEXT = "\N{VARIATION SELECTOR-15}"  # or a pawn may come out as an emoji


class MinichessRenderer(Renderer):
    """Draws the board. A move is a click on its source, then on its target."""

    def render(self, state: State) -> Element:
        shapes = [each for square in range(SQUARES) for each in _draw_square(state, square)]
        for line in range(WIDTH):
            middle = (line + 0.5) * _SQUARE_SIZE
            shapes.append(svg_text(WIDTH - line, _MARGIN / 2, middle, 18, fill=FAINT))
            below = WIDTH * _SQUARE_SIZE + _MARGIN / 2
            shapes.append(svg_text("abcde"[line], _MARGIN + middle, below, 18, fill=FAINT))
        return svg_canvas(_MARGIN + WIDTH * _SQUARE_SIZE, _MARGIN + WIDTH * _SQUARE_SIZE, shapes)

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        return str(source_of(move)), str(target_of(move))

    def name(self, state: State, move: int) -> str | None:
        if not promotion_of(move):
            return None
        return f"{_NAMES[promotion_of(move)]} on {SQUARE_NAMES[target_of(move)]}"


build_renderer = MinichessRenderer


def _draw_square(state: State, square: int) -> Iterator[Element]:
    rank, file = divmod(square, WIDTH)
    x, y = _MARGIN + file * _SQUARE_SIZE, (WIDTH - 1 - rank) * _SQUARE_SIZE
    yield svg_element(
        "rect", x=x, y=y, width=_SQUARE_SIZE, height=_SQUARE_SIZE, fill=_SHADES[square % 2]
    )
    if kind := kind_at(state, square):
        fill = INK if state[BLACK] >> square & 1 else "#fff"
        glyph = _GLYPHS[kind] + _AS_TEXT
        yield svg_text(glyph, x + _SQUARE_SIZE / 2, y + _SQUARE_SIZE / 2, 80, fill=fill, stroke=INK)
    yield click_target(
        square, "rect", x=x + 3, y=y + 3, width=_SQUARE_SIZE - 6, height=_SQUARE_SIZE - 6
    )
