"""Draws a Voronoi diagram. The origin is at the top left."""

from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games.game import Game
from engines.games.render import (
    ANYWHERE,
    INK,
    PAPER,
    Renderer,
    click_target,
    polygon_points,
    svg_canvas,
    svg_element,
    svg_text,
)
from engines.games.voronoi.state import (
    COUNT,
    GAME_LENGTH,
    KOMI,
    SCALE,
    corners_of,
    measured,
    point_of,
    side_of,
    unpack,
)

_SIZE, _CAPTION = 560, 36
_SITES, _CELLS = ("#c43c00", "#0072b2"), ("#f6c9b3", "#bcdcf0")  # by side


class VoronoiRenderer(Renderer):
    def __init__(self, game: Game) -> None:
        self._rules = game.kernels.rules

    def render(self, state: State) -> Element:
        square = {"x": 0, "y": 0, "width": _SIZE, "height": _SIZE}
        cells, sites = [svg_element("rect", fill=PAPER, stroke=INK, **square)], []
        for site in range(state[COUNT]):
            side, corners = side_of(state, site), _SIZE * corners_of(state, site)
            x, y = (_SIZE * each / SCALE for each in unpack(point_of(state, site)))
            cells.append(
                svg_element(
                    "polygon", points=polygon_points(corners), fill=_CELLS[side], stroke=INK
                )
            )
            sites.append(svg_element("circle", cx=x, cy=y, r=11, fill=_SITES[side]))
            sites.append(svg_text(site + 1, x, y, 12, fill=PAPER))
        caption = svg_text(self._caption(state), _SIZE / 2, _SIZE + _CAPTION / 2, 15)
        shapes = [*cells, *sites, caption, click_target(ANYWHERE, "rect", **square)]
        return svg_canvas(_SIZE, _SIZE + _CAPTION, shapes)

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        return ()

    def _caption(self, state: State) -> str:
        red, needed = (1 + measured(state)) / 2, (1 + self._rules[KOMI]) / 2
        left = int(self._rules[GAME_LENGTH]) - state[COUNT]
        held = f"has {red:.1%}, and " * bool(state[COUNT])
        return f"Red {held}needs over {needed:.1%}. Sites to come: {left}."


def build_renderer(game: Game) -> Renderer:
    return VoronoiRenderer(game)
