"""Draws a Voronoi diagram. The origin is at the top left."""

from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games.game import Game
from engines.games.picture import ANYWHERE, INK, PAPER, Artist, canvas, label, outline, shape, spot
from engines.games.voronoi.diagram import corners_of, measured
from engines.games.voronoi.state import COUNT, GAME_LENGTH, KOMI, SCALE, point_of, side_of, unpack

_SIZE, _CAPTION = 560, 36
_SITES, _CELLS = ("#c43c00", "#0072b2"), ("#f6c9b3", "#bcdcf0")  # by side


class _Artist(Artist):
    def __init__(self, game: Game) -> None:
        self._rules = game.kernels.rules

    def picture(self, state: State) -> Element:
        square = {"x": 0, "y": 0, "width": _SIZE, "height": _SIZE}
        cells, sites = [shape("rect", fill=PAPER, stroke=INK, **square)], []
        for site in range(state[COUNT]):
            side, corners = side_of(state, site), _SIZE * corners_of(state, site)
            x, y = (_SIZE * each / SCALE for each in unpack(point_of(state, site)))
            cells.append(shape("polygon", points=outline(corners), fill=_CELLS[side], stroke=INK))
            sites.append(shape("circle", cx=x, cy=y, r=11, fill=_SITES[side]))
            sites.append(label(site + 1, x, y, 12, fill=PAPER))
        caption = label(self._caption(state), _SIZE / 2, _SIZE + _CAPTION / 2, 15)
        shapes = [*cells, *sites, caption, spot(ANYWHERE, "rect", **square)]
        return canvas(_SIZE, _SIZE + _CAPTION, shapes)

    def spots(self, state: State, move: int) -> tuple[str, ...]:
        return ()

    def _caption(self, state: State) -> str:
        red, needed = (1 + measured(state)) / 2, (1 + self._rules[KOMI]) / 2
        left = int(self._rules[GAME_LENGTH]) - state[COUNT]
        held = f"has {red:.1%}, and " * bool(state[COUNT])
        return f"Red {held}needs over {needed:.1%}. Sites to come: {left}."


def artist(game: Game) -> Artist:
    return _Artist(game)
