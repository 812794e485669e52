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
    ONE_ROUND,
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

_SIZE = 560
_SITES, _CELLS = ("#c43c00", "#0072b2"), ("#f6c9b3", "#bcdcf0")  # by side


class VoronoiRenderer(Renderer):
    """Draws the diagram with its origin at the top left. A move is a click in the square."""

    def render(self, state: State) -> list[Element]:
        square = {"x": 0, "y": 0, "width": _SIZE, "height": _SIZE}
        cells, sites = [svg.element("rect", fill=svg.PAPER, stroke=svg.INK, **square)], []
        for site in range(state[SITE_COUNT]):
            side = side_of(state, site)
            outline = svg.polygon_points(_SIZE * corners_of(state, site))
            x, y = (_SIZE * each / SCALE for each in unpack(point_of(state, site)))
            cells.append(svg.element("polygon", points=outline, fill=_CELLS[side], stroke=svg.INK))
            sites.append(svg.element("circle", cx=x, cy=y, r=14, fill=_SITES[side]))
            sites.append(svg.text(site + 1, x, y, 18, fill=svg.PAPER))
        if not state[SITE_COUNT]:
            invitation = "Red's first site may go anywhere in this square."
            sites.append(svg.text(invitation, _SIZE / 2, _SIZE / 2, 20, fill=svg.FAINT))
        target = svg.click_target(ANYWHERE, "the square", "rect", **square)
        return [svg.canvas(_SIZE, _SIZE, [*cells, *sites, target])]

    def guide(self) -> list[str]:
        rules = self.game.kernels.rules
        order = "Red puts all its sites first" if rules[ONE_ROUND] else "The sides take turns"
        return [
            "Each point of the square belongs to the side whose site is nearest. After "
            f"{rules[GAME_LENGTH]:.0f} sites, Red wins with over {self._needed:.1%} of the area, "
            "and Blue wins if Red has less.",
            f"{order}. Click where yours should go, or type a point such as 0.25,0.6: across, "
            "then down.",
        ]

    def commentary(self, state: State) -> list[str]:
        if not (left := int(self.game.kernels.rules[GAME_LENGTH]) - state[SITE_COUNT]):
            return []
        held = f"{self._score(state)} " if state[SITE_COUNT] else ""
        return [f"{held}Sites to come: {left}."]

    def ending(self, state: State) -> str:
        return f"{self._score(state)} Red needed over {self._needed:.1%}."

    @property
    def _needed(self) -> float:
        return float(1 + self.game.kernels.rules[KOMI]) / 2

    def _score(self, state: State) -> str:
        red = (1 + compute_score(state)) / 2
        return f"Red has {red:.2%} of the area, and Blue {1 - red:.2%}."


build_renderer = VoronoiRenderer
