"""The Voronoi game as text and as SVG."""

import re
from decimal import Decimal
from xml.etree.ElementTree import Element

import numpy as np

from engines.arrays import State
from engines.games import svg
from engines.games.display import ANYWHERE, NotationError, Renderer, quoted
from engines.games.game import Game
from engines.games.voronoi import VORONOI
from engines.games.voronoi.rules import (
    GAME_LENGTH,
    KOMI,
    SCALE,
    SITE_COUNT,
    compute_score,
    corners_of,
    pack,
    point_of,
    side_of,
    unpack,
)
from engines.settings import Values

_NUMBER = r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,60})?|\.[0-9]{1,60})(?:[eE][-+]?[0-9]{1,3})?"
_POINT = re.compile(rf"([(\[])?({_NUMBER}),({_NUMBER})(?(1)[)\]])")


class VoronoiNotation:
    """A move is a point, `0.25,0.6`, and a position is its moves in order, or `start`."""

    def parse_position(self, game: Game, text: str) -> State:
        if not (points := _split_points(text)):
            raise NotationError(f"{quoted(text)} holds no point; write 'start', or like 0.25,0.6")
        return game.replay([] if text.strip().lower() == "start" else points)

    def parse_move(self, game: Game, state: State, text: str) -> int:
        if not np.isnan(game.outcome(state)):
            raise NotationError(f"{quoted(text)} cannot be played; the game is over")
        if not (found := _POINT.fullmatch(_without_inner_spaces(text))):
            raise NotationError(f"{quoted(text)} is not a point; write x,y like 0.25,0.6")
        x, y = map(Decimal, found.groups()[1:])
        if not (0 <= x <= 1 and 0 <= y <= 1):
            raise NotationError(f"{quoted(text)} is outside the square; x and y run from 0 to 1")
        point = int(pack(round(x * SCALE), round(y * SCALE)))
        for site in range(state[SITE_COUNT]):
            if point_of(state, site) == point:
                colour = VORONOI.sides[side_of(state, site)]
                raise NotationError(
                    f"{quoted(text)} is occupied, by {colour}'s site of move {site + 1}; "
                    "points must differ within nine decimal places"
                )
        return point

    def format_move(self, state: State, move: int) -> str:
        return ",".join(f"{(Decimal(each) / SCALE).normalize():f}" for each in unpack(int(move)))


def build_notation(values: Values) -> VoronoiNotation:
    """Returns the Voronoi game's notation, which is the same under all rules."""
    return VoronoiNotation()


def _split_points(text: str) -> list[str]:
    """Splits points at spaces, semicolons, brackets, or a comma and a space after a point."""
    text = re.sub(rf"(?<![^\s;])({_NUMBER},{_NUMBER}), ", r"\1 ", " ".join(text.split()))
    return re.sub(r"([)\]]),?|;", r"\1 ", _without_inner_spaces(text)).split()


def _without_inner_spaces(text: str) -> str:
    """Removes the spaces beside commas and inside brackets."""
    return re.sub(r" ?(,) ?|([(\[]) | ([)\]])", r"\1\2\3", " ".join(text.replace("−", "-").split()))


# The position as SVG.

_SIZE, _CAPTION = 560, 36
_SITES, _CELLS = ("#c43c00", "#0072b2"), ("#f6c9b3", "#bcdcf0")  # by side


class VoronoiRenderer(Renderer):
    """Draws the diagram with its origin at the top left. A move is a click in the square."""

    def render(self, state: State) -> Element:
        square = {"x": 0, "y": 0, "width": _SIZE, "height": _SIZE}
        cells, sites = [svg.element("rect", fill=svg.PAPER, stroke=svg.INK, **square)], []
        for site in range(state[SITE_COUNT]):
            side = side_of(state, site)
            outline = svg.polygon_points(_SIZE * corners_of(state, site))
            x, y = (_SIZE * each / SCALE for each in unpack(point_of(state, site)))
            cells.append(svg.element("polygon", points=outline, fill=_CELLS[side], stroke=svg.INK))
            sites.append(svg.element("circle", cx=x, cy=y, r=11, fill=_SITES[side]))
            sites.append(svg.text(site + 1, x, y, 12, fill=svg.PAPER))
        caption = svg.text(self._caption(state), _SIZE / 2, _SIZE + _CAPTION / 2, 15)
        shapes = [*cells, *sites, caption, svg.click_target(ANYWHERE, "rect", **square)]
        return svg.canvas(_SIZE, _SIZE + _CAPTION, shapes)

    def _caption(self, state: State) -> str:
        komi, length = self.game.kernels.rules[[KOMI, GAME_LENGTH]]
        red, needed = (1 + compute_score(state)) / 2, (1 + komi) / 2
        left = int(length) - state[SITE_COUNT]
        held = f"has {red:.1%}, and " if state[SITE_COUNT] else ""
        return f"Red {held}needs over {needed:.1%}. Sites to come: {left}."


build_renderer = VoronoiRenderer
