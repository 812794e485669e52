"""The Voronoi game's notation."""

import re
from decimal import Decimal

import numpy as np

from engines.arrays import State
from engines.games.game import Game
from engines.games.notation import NotationError, quoted
from engines.games.voronoi import VORONOI
from engines.games.voronoi.state import SCALE, SITE_COUNT, pack, point_of, side_of, unpack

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


def _split_points(text: str) -> list[str]:
    """Splits points at spaces, semicolons, brackets, or a comma and a space after a point."""
    text = re.sub(rf"(?<![^\s;])({_NUMBER},{_NUMBER}), ", r"\1 ", " ".join(text.split()))
    return re.sub(r"([)\]]),?|;", r"\1 ", _without_inner_spaces(text)).split()


def _without_inner_spaces(text: str) -> str:
    """Removes the spaces beside commas and inside brackets."""
    return re.sub(r" ?(,) ?|([(\[]) | ([)\]])", r"\1\2\3", " ".join(text.replace("−", "-").split()))
