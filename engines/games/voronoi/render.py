"""Draws a Voronoi diagram. The origin is at the top left."""

from xml.etree.ElementTree import Element

from engines.arrays import State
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
    GAME_LENGTH,
    KOMI,
    SCALE,
    SITE_COUNT,
    compute_score,
    corners_of,
    point_of,
    side_of,
    unpack,
)

_SIZE, _CAPTION = 560, 36
_SITES, _CELLS = ("#c43c00", "#0072b2"), ("#f6c9b3", "#bcdcf0")  # by side


class VoronoiRenderer(Renderer):
    """Draws the cells and the sites. A move is a click anywhere in the square."""

    def render(self, state: State) -> Element:
        square = {"x": 0, "y": 0, "width": _SIZE, "height": _SIZE}
        cells, sites = [svg_element("rect", fill=PAPER, stroke=INK, **square)], []
        for site in range(state[SITE_COUNT]):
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

    def _caption(self, state: State) -> str:
        rules = self.game.kernels.rules
        red, needed = (1 + compute_score(state)) / 2, (1 + rules[KOMI]) / 2
        left = int(rules[GAME_LENGTH]) - state[SITE_COUNT]
        held = f"has {red:.1%}, and " if state[SITE_COUNT] else ""
        return f"Red {held}needs over {needed:.1%}. Sites to come: {left}."


build_renderer = VoronoiRenderer
